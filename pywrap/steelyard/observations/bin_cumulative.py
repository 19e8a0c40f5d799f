"""Converts cumulative counts, such as Prometheus' `le` buckets, to counts in bins."""

from typing import Any

import numpy as np

from ..distributions.expressions import INF
from ..distributions.parameters import format_number, raise_if_any
from ..errors import ModelError
from .bin_columns import as_scalar, list_entries, parse_column

# A decrease is repaired up to the count's Poisson error, clipped to these fractions of the count.
_MIN_TOLERANCE, _MAX_TOLERANCE = 0.01, 0.05


def convert_cumulative_counts(labels: Any, counts: Any, total: Any) -> tuple[np.ndarray, np.ndarray]:
    """The edges and counts of bins that are closed on the right."""
    labels = list_entries(labels)
    bounds, counts = parse_column(labels, "bounds"), parse_column(counts, "counts")
    if len(bounds) != len(counts):
        raise ModelError(f"Binned: there are {len(bounds)} bounds but {len(counts)} cumulative counts")
    is_blank = (bounds != bounds) & (counts != counts)
    if is_blank.any() and not is_blank.all():
        labels = [label for label, blank in zip(labels, is_blank, strict=False) if not blank]
        bounds, counts = bounds[~is_blank], counts[~is_blank]
    raise_if_any(bounds != bounds, "Binned: bounds are missing (NaN){at}")
    message = "Binned: cumulative counts must be finite and not negative, but one is {}{at}"
    raise_if_any(~((counts >= 0) & (counts < INF)), message, counts)
    order = np.argsort(bounds)
    if len(set(bounds.tolist())) < len(bounds):
        bounds, counts = _merge_repeated_bounds(labels, bounds, counts)
    else:
        bounds, counts = bounds[order], counts[order]

    if total is not None:
        total = as_scalar(total, "total")
        if bounds[-1] < INF:
            if counts.max() <= 1.0 < 0.5 * total and (counts % 1.0).any():
                raise ModelError(
                    f"Binned: the cumulative values are at most 1 but total is {format_number(total)}. For fractions, "
                    "pass total=1 and the sample size as n=; for counts, add the total as the +Inf bucket"
                )
            bounds, counts = np.append(bounds, INF), np.append(counts, total)
        message = "Binned: total is {} but the count up to inf is {}"
        raise_if_any(abs(counts[-1] - total) > _compute_tolerance(counts[-1]), message, total, counts[-1])
    if bounds[-1] < INF:
        raise ModelError(
            f"Binned: the last bound is {format_number(bounds[-1])}, so the count above it is unknown; "
            "add the +Inf bucket or give total="
        )

    # Buckets that are not scraped atomically can decrease. `histogram_quantile` takes the running maximum too.
    repaired = np.maximum.accumulate(counts)
    message = (
        "Binned: cumulative counts cannot fall, but go from {} to {} at the bound {}. For counts in each bin, use "
        "Binned(edges, counts); for cumulative counts, check that all series have the same bounds"
    )
    raise_if_any(repaired - counts > _compute_tolerance(repaired), message, repaired, counts, bounds)
    return np.append(-INF, bounds), np.diff(repaired, prepend=0.0)


def _compute_tolerance(counts: Any) -> Any:
    return np.clip(np.sqrt(counts), _MIN_TOLERANCE * counts, _MAX_TOLERANCE * counts)


def _merge_repeated_bounds(labels: Any, bounds: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort the rows and drop copies. Labels such as "1" and "1.0" are separate series, which Prometheus adds up."""
    spellings = labels if isinstance(labels, list) and len(labels) == len(bounds) else [None] * len(bounds)
    series: dict[float, dict[str, float]] = {}
    for label, bound, count in zip(spellings, bounds.tolist(), counts.tolist(), strict=True):
        previous = series.setdefault(bound, {}).setdefault(label.strip() if isinstance(label, str) else "", count)
        if previous != count:
            raise _create_ambiguity_error(bound, previous, count)
    merged: list[float] = []
    next_count = 0.0
    for bound in sorted(series, reverse=True):
        first, *others = series[bound].values()
        if first and others and set(others) == {first}:
            if not merged or first + sum(others) <= next_count:
                raise _create_ambiguity_error(bound, first, first)
            others = []
        next_count = first + sum(others)
        merged.append(next_count)
    return np.array(sorted(series)), np.array(merged[::-1])


def _create_ambiguity_error(bound: float, first: float, second: float) -> ModelError:
    return ModelError(
        f"Binned: the bound {format_number(bound)} comes twice, with counts {format_number(first)} and "
        f"{format_number(second)}. If the rows belong to several series, select one or add up the counts of each "
        "bound; if they belong to one percentile table, keep the largest count"
    )
