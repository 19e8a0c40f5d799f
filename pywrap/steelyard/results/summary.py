"""The table that a weighted sample prints."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .arrays import find_unused_name
from .diagnostics import Diagnostics
from .quantiles import compute_quantiles, get_interval_levels
from .quantity import Quantity, UndefinedStatisticError
from .table import Table, format_to_precision

MAX_DISPLAYED_ROWS = 30
COLUMNS = ("mean", "sd", "lower", "upper", "mcse")


class SummaryTable(Table):
    """A row for each scalar or element, with its mean, sd, equal-tailed interval and the mean's error."""

    def format_row(self, row: dict[str, Any]) -> list[str]:
        # The interval, unlike the sd, is not inflated by a heavy tail.
        scale = min(row["sd"], row["upper"] - row["lower"] or math.inf)
        precision = max(scale / 300, min(row["mcse"], scale / 30))
        bounds = [row["lower"], row["upper"]]
        has_integer_bounds = all(abs(bound) < 1e12 and bound.is_integer() for bound in bounds) and scale < 1e6
        return [
            format_to_precision(row["mean"], max(precision, row["sd"] / 1e4)),
            format_to_precision(row["sd"], max(precision, row["sd"] / 1e4)),
            *(
                f"{bound:,.0f}" if has_integer_bounds else format_to_precision(bound, min(precision, abs(bound) / 3.3))
                for bound in bounds
            ),
            format_to_precision(row["mcse"], row["mcse"] / 3.3),
        ]


def iterate_displayed_elements(quantities: list[Quantity], limit: int) -> Iterator[Quantity]:
    """At most `limit` elements. Long vectors are truncated first, so that every quantity has a row."""
    quantities = [quantity for quantity in quantities if quantity.width][:limit]
    widths = [quantity.width for quantity in quantities]
    width_limit = max(n for n in range(limit + 1) if sum(min(width, n) for width in widths) <= limit)
    for quantity in quantities:
        yield from map(quantity.get_element, range(min(quantity.width, width_limit)))


def compute_summary_values(sample: Diagnostics, quantity: Quantity, levels: np.ndarray) -> np.ndarray:
    """A row of COLUMNS for each element."""
    moments = sample._compute_moments(quantity)
    return np.array([moments.mean, moments.sd, *compute_quantiles(quantity, levels), moments.mcse]).T


def build_summary_table(sample: Diagnostics, prob: float = 0.95, is_brief: bool = False) -> SummaryTable:
    """The full table, or if `is_brief` a truncated one for a repr, with a note for each undefined statistic."""
    levels = get_interval_levels(prob)
    quantities = [sample._get_quantity(name) for name in sample.names]
    notes = [f"lower and upper bound the central {100 * prob:.10g}% interval; mcse is the error of the mean."]
    if is_brief:
        hidden_count = sum(quantity.width for quantity in quantities)
        quantities = list(iterate_displayed_elements(quantities, MAX_DISPLAYED_ROWS))
        if hidden_count := hidden_count - len(quantities):
            notes.insert(0, f"... and {hidden_count:,} more rows, which summary() shows.")
    rows: dict[str, dict[str, Any]] = {}
    for quantity in quantities:
        try:
            summary_values = compute_summary_values(sample, quantity, levels).tolist()
        except UndefinedStatisticError as error:
            if not is_brief:
                raise
            notes.append(f"Warning: {error}.")
            continue
        for element, row in enumerate(summary_values):
            rows[find_unused_name(quantity.format_label(element), rows)] = dict(zip(COLUMNS, row, strict=True))
    return SummaryTable("quantity", COLUMNS, rows, _format_heading(sample), notes + _format_warnings(sample))


def _format_heading(sample: Diagnostics) -> str:
    heading = f"{type(sample).__name__} of {len(sample):,} particles: {format_weight_diagnostics(sample)}"
    if sample._evidence is None:
        return heading
    evidence, error = sample._evidence, sample._evidence.log_evidence_se
    if math.isnan(evidence.log_evidence):
        return f"{heading}\nRoute: {evidence.route}; no log evidence"
    evidence_text = format_to_precision(evidence.log_evidence, max(error / 3.3, 1e-6))
    return f"{heading}\nRoute: {evidence.route}; log evidence {evidence_text} ± {error:.2g}"


def format_weight_diagnostics(sample: Diagnostics) -> str:
    k = sample.pareto_k
    if k == -math.inf:
        tail = "bounded weights"
    elif k == math.inf:
        tail = "too few distinct weights for a Pareto k"
    else:
        is_harmless = k > 0.7 and not (sample.heavy_tailed or sample.collapsed)
        tail = f"Pareto k {k:.2f}" + (" (harmless: no weight dominates)" if is_harmless else "")
    ess = f"{sample.ess:,.0f}" if sample.ess >= 10 else f"{sample.ess:.1f}"
    return f"ESS {ess}, {tail}"


def _format_warnings(sample: Diagnostics) -> list[str]:
    if sample.collapsed:
        return [
            f"Warning: the sample has collapsed onto a few particles (ESS {sample.ess:.1f}), so these "
            "figures and their errors are unreliable. Use infer(), or many more particles."
        ]
    if sample.heavy_tailed:
        return [
            "Warning: the weights have a heavy tail (Pareto k above 0.7), so the errors may be much larger "
            "than shown. Use infer(), or a wider proposal."
        ]
    return []
