"""Weighted quantiles, highest-density intervals and histograms."""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .arrays import as_count, as_floats
from .quantity import Quantity

MAX_BINS = 10**7
MAX_SORTED_SIZE = 4096
# A cumulative weight that is below its level only by rounding error counts as reaching it.
ROUNDING_FACTOR = 1 - 2e-15


def check_prob(prob: float) -> float:
    if not isinstance(prob, Real) or not 0 < prob <= 1:
        raise ValueError(f"prob must be above 0 and at most 1, such as 0.95 for 95%, not {prob!r:.60}")
    return float(prob)


def get_interval_levels(prob: float) -> np.ndarray:
    # Rounding makes 0.95 give exactly the levels 0.025 and 0.975, which matters at a step of the CDF.
    tail = (1 - check_prob(prob)) / 2
    tail = round(tail, 15) if tail > 1e-9 else tail
    return np.array([tail, 1 - tail])


def as_levels(q: ArrayLike) -> np.ndarray:
    levels = as_floats(q, "q")
    is_invalid = ~((levels >= 0) & (levels <= 1))
    if is_invalid.any():
        raise ValueError(f"q must be from 0 to 1, such as 0.25 for 25%, not {levels[is_invalid][0]}")
    return levels


def compute_quantiles(quantity: Quantity, levels: np.ndarray) -> np.ndarray:
    """The inverted CDF, with a row for each of a vector of levels and a column for each element."""
    result = np.empty((len(levels), quantity.width))
    is_interior = (levels > 0) & (levels < 1)
    select = _select_by_sorting if len(quantity.weights) <= MAX_SORTED_SIZE else _select_by_buckets
    for element in range(quantity.width):
        if is_interior.any():
            result[is_interior, element] = select(quantity, element, levels[is_interior] * ROUNDING_FACTOR)
        if not is_interior.all():
            result[~is_interior, element] = np.where(levels[~is_interior] == 0, *quantity.find_bounds(element))
    return result


def compute_cumulative_weights(quantity: Quantity, element: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The values of positive weight in ascending order, and the cumulative weight up to and including each."""
    weights = _core.weights.scale_weights(
        quantity.weights.raw, quantity.weights.shift, 1.0, quantity.weights.select_thread_count()
    )
    values = quantity.columns[:, element]
    if not weights.all():
        values, weights = values[weights > 0], weights[weights > 0]
    order = values.argsort()
    if math.isnan(values[order[-1]]):
        quantity.raise_nan_error(element)
    return values[order].astype(np.float64, copy=False), weights[order].cumsum()


def _select_by_sorting(quantity: Quantity, element: int, levels: np.ndarray) -> np.ndarray:
    values, cumulative = compute_cumulative_weights(quantity, element)
    return values[cumulative.searchsorted(levels * cumulative[-1])]


def _select_by_buckets(quantity: Quantity, element: int, levels: np.ndarray) -> np.ndarray:
    """One pass sums the weight in 8,193 buckets, and a second collects those that hold a level."""
    weights, values = quantity.weights, quantity.columns[:, element]
    arguments = (weights.raw, weights.shift, values, *_estimate_bucket_scale(values))
    mass = _core.weights.sum_bucket_weights(*arguments, weights.select_thread_count())
    if mass[-1] > 0:
        quantity.raise_nan_error(element)
    cumulative_mass = mass.cumsum()
    targets = np.maximum(levels * cumulative_mass[-1], 5e-324)
    buckets = cumulative_mass.searchsorted(targets)
    is_selected = np.zeros(len(mass), bool)
    is_selected[buckets] = True

    members = _core.weights.collect_bucket_members(*arguments, is_selected, weights.select_thread_count())
    bucket, value, weight = members.take(members[:, 1].argsort(), axis=0).T
    cumulative = np.concatenate([[0.0], weight.cumsum()])
    first, stop = bucket.searchsorted(buckets), bucket.searchsorted(buckets, "right")
    mass_in_bucket = targets - np.where(buckets > 0, cumulative_mass[buckets - 1], 0.0)
    return value[np.clip(cumulative.searchsorted(cumulative[first] + mass_in_bucket) - 1, first, stop - 1)]


def _estimate_bucket_scale(values: np.ndarray) -> tuple[float, float]:
    """A centre and scale that spread the particles over many buckets. They affect only the speed."""
    subsample = values[:: len(values) // 255 | 1].astype(np.float64)
    subsample = np.sort(subsample[np.abs(subsample) < 1e300])
    if not len(subsample):
        return 0.0, 1.0
    centre = float(subsample[len(subsample) // 2])
    distances = np.sort(np.abs(subsample[subsample != centre] - centre))
    return centre, max(float(distances[len(distances) // 8]), 1e-300) if len(distances) else 1.0


def find_shortest_intervals(quantity: Quantity, prob: float) -> np.ndarray:
    """The rows low and high of each element's shortest interval that holds at least `prob`."""
    if prob == 1:
        return compute_quantiles(quantity, np.array([0.0, 1.0]))
    result = np.empty((2, quantity.width))
    for element in range(quantity.width):
        values, cumulative = compute_cumulative_weights(quantity, element)
        mass_below = np.concatenate([[0.0], cumulative[:-1]])
        upper_indices = cumulative.searchsorted((mass_below + prob * cumulative[-1]) * ROUNDING_FACTOR)
        lower_indices = np.flatnonzero(upper_indices < len(values))
        upper_indices = np.maximum(upper_indices[lower_indices], lower_indices)
        with np.errstate(over="ignore", invalid="ignore"):
            widths = np.where(
                values[upper_indices] == values[lower_indices], 0.0, values[upper_indices] - values[lower_indices]
            )
        # Discrete values give several intervals of one width. The one of greatest mass is the densest.
        shortest = np.flatnonzero(widths == widths.min())
        low, high = values[lower_indices[shortest]], values[upper_indices[shortest]]
        interval_masses = cumulative[values.searchsorted(high, "right") - 1] - mass_below[values.searchsorted(low)]
        result[:, element] = low[interval_masses.argmax()], high[interval_masses.argmax()]
    return result


def build_bin_edges(quantity: Quantity, bins: int | ArrayLike) -> np.ndarray:
    """Checked edges, or that many equal bins over the values of positive weight."""
    if isinstance(bins, str | Real):
        count, (low, high) = as_count(bins, "bins", MAX_BINS), quantity.find_bounds()
        if not math.isfinite(high - low):
            raise ValueError(f"{quantity.name!r} runs from {low} to {high}; give the edges of the bins")
        edges = np.linspace(low, high, count + 1)
        if not (edges[:-1] < edges[1:]).all():
            margin = max(0.5, 4 * count * math.ulp(high))
            edges = np.linspace(low - margin, high + margin, count + 1)
        return edges
    edges = as_floats(bins, "bins").copy()
    if edges.ndim != 1 or not 2 <= len(edges) <= MAX_BINS + 1 or not (edges[:-1] < edges[1:]).all():
        raise ValueError(f"bins must be a number of bins, or from 2 to {MAX_BINS + 1:,} strictly increasing edges")
    return edges


def compute_bin_masses(quantity: Quantity, edges: np.ndarray) -> np.ndarray:
    """The probability of each bin. Bins hold their left edge, and the last holds its right edge too."""
    weights = quantity.weights
    bounds = np.concatenate([[-math.inf], edges[:-1], [math.nextafter(edges[-1], math.inf), math.inf]])
    mass = _core.weights.compute_histogram(
        weights.raw, weights.shift, quantity.columns, bounds, weights.select_thread_count()
    )
    if mass[-1] > 0:
        quantity.raise_nan_error()
    if edges[-1] == math.inf:
        mass[-3] += mass[-2]
    return mass[1:-2] / weights.total
