"""The empirical cdf of censored values that were recorded only if they lay between limits of their own."""

from typing import NamedTuple

import numpy as np

from ..random_streams import create_generator

# These sizes and the tolerance suffice for a plot.
_MAX_CELLS, _MAX_ROWS, _MAX_ITERATIONS, _TOLERANCE = 200, 5000, 300, 1e-5


class TruncatedSample(NamedTuple):
    """Row i says that lower <= value + offset <= upper, and exists only if entry < value and value + offset <= limit.

    The offset is uniform from 0 to `start_width`: it is the time of the first event within its window.
    """

    lower: np.ndarray
    upper: np.ndarray
    entry: np.ndarray
    limit: np.ndarray
    start_width: np.ndarray
    counts: np.ndarray

    @property
    def is_right_censored(self) -> bool:
        """Whether delayed entry and right censoring are all that hide the values."""
        is_exact_or_open = (self.lower == self.upper) | (self.upper == np.inf)
        return bool(is_exact_or_open.all() and (self.limit == np.inf).all() and not self.start_width.any())


def estimate_product_limit(
    entries: np.ndarray, exits: np.ndarray, has_event: np.ndarray, counts: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """A start time, and the corners of the product-limit cdf given survival past it, as values and levels.

    A row is at risk at t if entry < t <= exit. The start is the first entry, unless all who are at risk at some time
    have the event while others have yet to enter. The cdf would then reach 1, so it starts at the next entry instead.
    """

    def count_before(bounds: np.ndarray) -> np.ndarray:
        order = bounds.argsort()
        return np.append(0, counts[order].cumsum())[bounds[order].searchsorted(times)]

    # A row that exits on entering was never at risk.
    counts = counts * (entries < exits)
    times, time_indices = np.unique(exits[has_event], return_inverse=True)
    event_counts = np.bincount(time_indices, counts[has_event], len(times))
    risk_counts = count_before(entries) - count_before(exits)
    hazards = np.divide(event_counts, risk_counts, np.zeros(len(times)), where=event_counts > 0).clip(0, 1)
    # The end of follow-up is often sparse too, so only an early empty risk set moves the start.
    is_exhausted = (hazards > 1 - 1e-9) & (times < np.median(entries))
    start = float(entries[entries >= times[is_exhausted].max(initial=-np.inf)].min())
    times, hazards = times[times > start], hazards[times > start]
    levels = np.append(0, 1 - np.cumprod(1 - hazards)).repeat(2)
    values = np.concatenate([[start], times.repeat(2), [exits.max()]])
    return start, values[np.isfinite(values)], levels[np.isfinite(values)]


def estimate_truncated_cdf(sample: TruncatedSample) -> tuple[np.ndarray, np.ndarray]:
    """The values and levels of the maximum likelihood cdf that is linear between the bounds in the data.

    It is conditional on a value between the first entry and the last limit. For integers, pass `lower` minus 1.
    """
    rows, row_indices = np.unique(np.column_stack(sample[:5]), axis=0, return_inverse=True)
    fractions = np.bincount(row_indices.ravel(), sample.counts) / sample.counts.sum()
    if len(rows) > _MAX_ROWS:
        draw_counts = create_generator(0, "plot_fit rows").multinomial(_MAX_ROWS, fractions)
        rows, fractions = rows[draw_counts > 0], draw_counts[draw_counts > 0] / _MAX_ROWS
    lower, upper, entry, limit, width = rows.T[..., None]
    bounds = np.concatenate([lower - width, lower, upper - width, upper, entry, limit - width, limit])
    edges = np.unique(bounds[np.isfinite(bounds)])
    if len(edges) > _MAX_CELLS:
        edges = edges[np.linspace(0, len(edges) - 1, _MAX_CELLS).round().astype(int)]
    if not len(edges):
        return edges, edges
    # Cell j runs from edges[j - 1] to edges[j], and the first and last are unbounded.
    margin = max(np.abs(edges).max(), 1.0)
    midpoints = np.concatenate([[edges[0] - margin], (edges[:-1] + edges[1:]) / 2, [edges[-1] + margin]])

    def compute_probability_below(bound: np.ndarray) -> np.ndarray:
        """P(value + offset <= bound), for each row and each cell."""
        return np.where(width > 0, ((bound - midpoints) / np.where(width > 0, width, 1)).clip(0, 1), midpoints <= bound)

    selection = (midpoints > entry) * compute_probability_below(limit)
    likelihood = (midpoints > entry) * (compute_probability_below(upper) - compute_probability_below(lower))
    # An exact value, or an interval that contains no midpoint, goes to the cell of its upper bound.
    (narrow_rows,) = np.nonzero(~likelihood.any(axis=1))
    likelihood[narrow_rows, edges.searchsorted((upper - width / 2)[narrow_rows, 0])] = 1
    selection = np.maximum(selection, likelihood)
    masses = 1.0 * likelihood.any(axis=0)
    for _ in range(_MAX_ITERATIONS):
        # At the maximum, each cell's observed and expected rates of rows are equal (Turnbull 1976).
        observed_rates = fractions / (likelihood @ masses) @ likelihood
        expected_rates = fractions / (selection @ masses) @ selection
        new_masses = masses * observed_rates / np.where(expected_rates > 0, expected_rates, 1)
        masses, previous_masses = new_masses / new_masses.sum(), masses
        if np.abs(masses - previous_masses).sum() < _TOLERANCE:
            break
    return edges, masses.cumsum()[:-1]
