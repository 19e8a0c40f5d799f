"""Converts a table with a labelled row for each bin to edges and counts."""

import math
import re
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from ..distributions.expressions import INF
from ..distributions.parameters import format_number, raise_if_any
from ..errors import ModelError
from .bin_columns import as_column, count_decimals, list_entries, parse_column, split_labels
from .bin_labels import BinLabel, parse_label

# The default `precision` of `pandas.cut`.
_CUT_PRECISION = 3
# The rounding of a label may move a cumulative count by this many standard errors.
_MAX_ROUNDING_EFFECT = 0.25
# What a published table prints in place of a count: "*", "(D)", "Suppressed", "<10", a blank.
_SUPPRESSION_MARKER = re.compile(r"\D*|\s*(?:<=?|≤)\s*\d+\s*")


def convert_labelled_counts(
    table: Any, labels: Any, exact_edges: Any, allow_missing: bool
) -> tuple[np.ndarray, np.ndarray, str | None, bool]:
    """The edges, the counts, the closed side, and whether the edges may have been rounded.

    The count is NaN for a suppression marker and for a range that no row covers.
    """
    categories = getattr(getattr(table, "index", None), "categories", ()) if labels is None else ()
    if labels is None:
        labels, table = split_labels(table, "from_intervals needs a Series, a mapping from label to count, or labels=")
    labels, entries = list_entries(labels), list_entries(table)
    if not isinstance(labels, list) or all(isinstance(label, Real) for label in labels):
        raise ModelError("Binned: labels must be pandas Intervals or text; for numeric edges use Binned(edges, counts)")
    if isinstance(entries, list):
        entries = [_replace_marker(entry, allow_missing) for entry in entries]
    counts = parse_column(entries, "counts")
    if len(labels) != len(counts):
        raise ModelError(f"Binned: there are {len(labels)} labels but {len(counts)} counts")
    raise_if_any(counts < 0, "Binned: counts must be finite and not negative, but one is {}{at}", counts)

    totals: dict[BinLabel, float] = {}
    for text, count in zip(labels, counts.tolist(), strict=True):
        if not count > 0 and _is_blank(text):
            continue
        label = parse_label(text)
        if label in totals and math.isnan(totals[label] + count):
            raise ModelError(f"Binned: the bin from {label.lower:g} to {label.upper:g} repeats, with a missing count")
        totals[label] = totals.get(label, 0.0) + count
    # A categorical index from `pandas.cut` still lists the bins whose rows were dropped.
    dropped = {parse_label(label) for label in categories if hasattr(label, "closed")} - totals.keys()
    rows = sorted([*totals, *dropped], key=lambda row: row[:2])
    if not rows:
        raise ModelError("Binned: all labels are blank")
    _check_units(rows)

    bounds, closed = _resolve_bounds(rows)
    edge_list, count_list = [bounds[0][0]], []
    for row, (lower, upper) in zip(rows, bounds, strict=True):
        if lower < edge_list[-1] or not lower < upper:
            raise ModelError(
                f"Binned: the interval from {format_number(row.lower)} to {format_number(row.upper)} is empty or "
                "overlaps another; drop subtotals, or use sy.Censored"
            )
        for end, count in [(lower, None)] * (lower > edge_list[-1]) + [(upper, totals.get(row))]:
            if count is None and not allow_missing:
                raise ModelError(
                    f"Binned: no row covers the range from {format_number(edge_list[-1])} to {format_number(end)}. "
                    "If its count is 0, add the row or pass suppressed=(0, 0); if its count was withheld, pass the "
                    "limits on it, such as suppressed=(1, 9), or (0, np.inf) if there are none"
                )
            edge_list.append(end)
            count_list.append(math.nan if count is None else count)

    edges = np.array(edge_list) if exact_edges is None else _match_edges(edge_list, exact_edges, closed)
    if closed == "right" and rows[0].includes_lower is not False:
        edges[0] = np.nextafter(edges[0], -INF)
    return edges, np.array(count_list), closed, exact_edges is None and any(row.is_generated for row in rows)


def _is_blank(label: Any) -> bool:
    if isinstance(label, str):
        return not label.strip()
    return label is None or type(label).__name__ == "NAType" or (isinstance(label, float) and math.isnan(label))


def _check_units(rows: list[BinLabel]) -> None:
    units = frozenset().union(*(row.units for row in rows))
    if len(units) > 1:
        raise ModelError(
            f"Binned: the labels mix the units {sorted(units)}; convert them, or use Binned(edges, counts)"
        )
    ranges = [row for row in rows if row.lower < row.upper]
    if units and ranges and not any(row.units for row in ranges):
        raise ModelError(
            f"Binned: {min(units)!r} follows a single number, and may be its unit or mark an open range; "
            "write the label like '20' or '20 or more'"
        )


def check_thousands_separators(counts: np.ndarray) -> None:
    """Raise ModelError if the counts look like integers whose thousands were separated by periods."""
    fractional = counts[counts % 1.0 > 0]
    if max(map(count_decimals, fractional.tolist()), default=0) == 3 and fractional.min() > 1 and counts.max() < 1000:
        raise ModelError(
            f"Binned: in the count {fractional[0]:.3f}, the period may be a thousands separator or a decimal point; "
            f"read the table with thousands='.', or for weighted counts pass n={counts.sum():.6g}"
        )


def _replace_marker(entry: Any, allow_missing: bool) -> Any:
    return math.nan if isinstance(entry, str) and allow_missing and _SUPPRESSION_MARKER.fullmatch(entry) else entry


def _resolve_bounds(rows: list[BinLabel]) -> tuple[list[tuple[float, float]], str | None]:
    """The edges of each row, and the side on which the bins are closed, or None if the labels do not say."""
    step = min(row.step for row in rows)
    distances = [
        (following.lower - row.upper) / step
        for row, following in pairwise(rows)
        if row.includes_upper is not False and following.includes_lower is not False
    ]
    if 0.0 not in distances and any(abs(distance - 1.0) < 0.01 for distance in distances):
        return _extend_inclusive_bounds(rows, step), "left"

    sides = set()
    for row, following in pairwise(rows):
        if row.upper == following.lower:
            if row.includes_upper and following.includes_lower:
                raise ModelError(
                    f"Binned: two intervals both include {format_number(row.upper)}; close them all on the left or "
                    "all on the right"
                )
            sides |= {"left"} if row.includes_upper is False or following.includes_lower else set()
            sides |= {"right"} if following.includes_lower is False or row.includes_upper else set()
    if not sides:
        sides = {"right" if row.includes_upper else "left" for row in rows if row.is_generated}
    closed = sides.pop() if len(sides) == 1 else None
    if closed == "left" and rows[-1].includes_upper is not False:
        closed = "histogram"
    return [row[:2] for row in rows], closed


def _extend_inclusive_bounds(rows: list[BinLabel], step: float) -> list[tuple[float, float]]:
    """Bands such as 0-19 and 20-29, as the half-open intervals [0, 20) and [20, 30)."""
    decimals = count_decimals(float(f"{step:.0e}"))
    bounds: list[tuple[float, float]] = []
    for row in rows:
        lower = row.lower
        # After 60-69, tables print both "over 69" and "over 70" for the band that starts at 70.
        if row.includes_lower is False and not (bounds and lower == bounds[-1][1]):
            lower = round(lower + step, decimals)
        bounds.append((lower, row.upper if row.includes_upper is False else round(row.upper + step, decimals)))
    return bounds


def _match_edges(label_edges: list[float], exact_edges: Any, closed: str | None) -> np.ndarray:
    """`exact_edges`, after checking that each differs from its label only in the last digit."""
    edges = as_column(exact_edges, "edges").copy()
    if len(edges) != len(label_edges):
        raise ModelError(f"Binned: the labels describe {len(label_edges)} edges, but edges= has {len(edges)}")
    tolerances = [1.5 * 10.0 ** -count_decimals(edge) for edge in label_edges]
    message = "Binned: edges= has {}{at}, which does not match the label's {}"
    raise_if_any(~np.isclose(edges, label_edges, 0.0, tolerances), message, edges, label_edges)
    if closed == "right" and label_edges[0] < edges[0]:
        edges[0] = np.nextafter(edges[0], -INF)  # `pandas.cut` lowers this label for include_lowest=True.
    return edges


def check_label_rounding(edges: np.ndarray, counts: np.ndarray) -> None:
    """Raise ModelError if `pandas.cut` may have rounded the edges by enough to affect a fit.

    It keeps `precision` decimal places, or that many significant digits below 1. Edges that all show fewer digits
    are exact. The first edge is no evidence, since include_lowest=True alters it.
    """
    inner = edges[1:-1]
    is_rounded = inner != 0.0
    leading_zeros = np.maximum(-np.floor(np.log10(np.where(is_rounded, abs(inner), 1.0))) - 1.0, 0.0)
    precision = np.max([count_decimals(edge) for edge in inner] - leading_zeros, initial=0.0)
    counts = np.nan_to_num(counts)
    if precision < _CUT_PRECISION or not counts.any():
        return
    errors = 0.5 * 10.0 ** -(precision + leading_zeros) * is_rounded
    densities, cumulative = counts / np.diff(edges), np.cumsum(counts)[:-1]
    moved_counts = errors * np.maximum(densities[:-1], densities[1:])
    standard_errors = np.sqrt(np.maximum(cumulative * (1.0 - cumulative / counts.sum()), 1.0))
    message = (
        "Binned: the edge {} may be exact, or rounded by up to {} as pandas.cut rounds its labels, which would "
        "change the fit at this sample size; pass the exact values as edges= (see retbins= in pandas.cut)"
    )
    raise_if_any(moved_counts > _MAX_ROUNDING_EFFECT * standard_errors, message, inner, errors.round(20))
