"""The density of a sample's mean, given its histogram.

Given the counts, the points are independent within their bins. The sum over the inner bins is close to Gaussian.
In each of the two outermost occupied bins one point may dominate, so that bin is divided into panels, and its sum is
a mixture over which panel holds its most extreme point. Each component is taken as Gaussian, with its exact mean and
variance, which are finite however heavy the tails are.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..distributions import Distribution, special
from ..distributions.expressions import INF
from ..errors import ModelError
from ..graph import Node, as_value, broadcast_to, build_weighted_sum, take
from .bin_probabilities import compute_log_sum, get_constant_support
from .tail_extrapolation import extrapolate_upper_tail

MAX_BINS_WITH_MEAN = 1000
_OUTER_PANEL_COUNT, _INNER_PANEL_COUNT, _NODE_COUNT = 32, 4, 4
# In a histogram with more inner bins than this, each is one panel.
_MAX_DIVIDED_BINS = 48
# Conditional probabilities are raised to this floor before they are divided by.
_MIN_PROBABILITY = 1e-60
_LOG_ZERO = -1e200


class _Panels(NamedTuple):
    """Each panel's log probability given its bin, and the mean and variance of a point in the panel."""

    log_probabilities: Any
    means: Any
    variances: Any


class _GaussianMixture(NamedTuple):
    log_weights: Any
    means: Any
    variances: Any


def check_mean(lower: np.ndarray, upper: np.ndarray, counts: np.ndarray, mean: float, resolution: float) -> None:
    """Raise ModelError unless points from `lower` to `upper`, in these numbers, can have this rounded mean."""
    occupied = counts > 0
    if not occupied.any():
        raise ModelError("Binned: mean is given, but all counts are 0")
    minimum, maximum = (float(bounds[occupied] @ counts[occupied] / counts.sum()) for bounds in (lower, upper))
    tolerance = 0.5 * resolution + 1e-12 * abs(mean)
    if not minimum - tolerance <= mean <= maximum + tolerance:
        raise ModelError(
            f"Binned: mean is {mean:.10g}, but the counts allow only {minimum:.6g} to {maximum:.6g}; "
            "it must be the mean of the same sample, in the unit of the edges"
        )


def build_log_mean_density(
    dist: Distribution, edges: tuple[np.ndarray, np.ndarray], counts: np.ndarray, mean: float, resolution: float
) -> Any:
    """The log density of `mean`, rounded to `resolution`, given counts[i] points in (edges[0][i], edges[1][i]]."""
    if dist.discrete and not dist._is_integer_valued:
        raise ModelError(f"Binned: mean= needs a continuous or integer-valued family, not {dist!r}")
    minimum, maximum = get_constant_support(dist)
    lattice_step, n = float(dist.discrete), float(counts.sum())
    lower, upper = np.maximum(edges[0], minimum - lattice_step), np.minimum(edges[1], maximum)
    check_mean(lower + lattice_step, upper, counts, mean, resolution)
    half_width = 0.5 * max(n * resolution, lattice_step)

    (occupied,) = counts.nonzero()
    first, last = occupied[0], occupied[-1]
    bounds = np.concatenate([lower[occupied], upper[occupied], [mean]])
    spread = float(np.ptp(bounds[np.isfinite(bounds)])) or abs(mean) or 1.0
    # No point can be farther into its bin than when all others are at the opposite edges of theirs.
    margin, default = half_width + lattice_step + 1e-9 * spread, (n + 1e3) * spread
    max_above = 1.05 * (counts[occupied] @ (mean - lower[occupied]) + margin) / min(counts[last], 1.0)
    max_below = 1.05 * (counts[occupied] @ (upper[occupied] - mean) + margin) / min(counts[first], 1.0)
    top = min(upper[last], lower[last] + max_above if max_above < INF else max(bounds[bounds < INF]) + default)
    bottom = max(lower[first], upper[first] - max_below if max_below < INF else min(bounds[bounds > -INF]) - default)

    if first == last:
        # The edges say nothing about the scale, so the panels spread in both directions from the mean.
        center = min(max(mean, bottom), top)
        grids = [_create_grid(center, end, 1e-6 * spread, True) for end in (bottom, top)]
        starts, ends = (np.column_stack([grid[part] for grid in grids]).ravel() for part in (slice(-1), slice(1, None)))
        order = np.argsort(abs(ends - center), kind="stable")
        panels = _compute_panels(dist, starts[order], ends[order], lower[first], upper[first], mean)
        return _compute_log_density(_split_by_extreme(panels, n), half_width, spread) + math.log(n)

    mixtures = []
    for index, start, end in ((first, upper[first], bottom), (last, lower[last], top)):
        grid = _create_grid(start, end, 0.01 * spread / len(occupied), end in (lower[index], upper[index]))
        panels = _compute_panels(dist, grid[:-1], grid[1:], lower[index], upper[index], mean)
        # On the bounded side of a right-skewed family no point dominates, and one component is 32 times cheaper.
        is_bounded_side = index == first and minimum > -INF and maximum == INF
        mixtures.append((_merge_panels if is_bounded_side else _split_by_extreme)(panels, float(counts[index])))
    log_weights, means, variances = (left[:, None] + right for left, right in zip(*mixtures, strict=True))
    if len(counts) > 2:
        inner_mean, inner_variance = _sum_inner_bins(dist, lower, upper, counts, mean)
        means, variances = means + inner_mean, variances + inner_variance
    return _compute_log_density(_GaussianMixture(log_weights, means, variances), half_width, spread) + math.log(n)


def _create_grid(start: float, end: float, finest_width: float, refine_end: bool) -> np.ndarray:
    """Edges from `start` to `end` that are geometric near `start` and, if `refine_end`, near `end` too."""
    lowest = min(math.log(finest_width / max(abs(end - start), finest_width)), -6.0)
    fractions = special.expit(np.linspace(lowest, 7.0 if refine_end else 2.0, _OUTER_PANEL_COUNT - 1))
    return np.concatenate([[start], start + (end - start) * fractions, [end]])


def _sum_inner_bins(
    dist: Distribution, lower: np.ndarray, upper: np.ndarray, counts: np.ndarray, center: float
) -> tuple[Any, Any]:
    """The mean and variance of the sum of x - center over all occupied bins but the first and the last."""
    (occupied,) = counts.nonzero()
    weights = counts.copy()
    weights[occupied[[0, -1]]] = 0.0
    weights, lower, upper = weights[1:-1], lower[1:-1], upper[1:-1]
    fractions = np.linspace(0.0, 1.0, 1 + (_INNER_PANEL_COUNT if len(weights) <= _MAX_DIVIDED_BINS else 1))[:, None]
    is_positive = lower > 0
    ratios = np.where(is_positive, upper, 1.0) / np.where(is_positive, lower, 1.0)
    grid = np.where(is_positive, lower * ratios**fractions, lower + (upper - lower) * fractions)
    grid[0], grid[-1] = lower, upper
    panels = _compute_panels(dist, grid[:-1], grid[1:], lower, upper, center)
    means, variances = _pool_moments(panels)
    return build_weighted_sum(means * weights), build_weighted_sum(variances * weights)


def _pool_moments(panels: _Panels) -> tuple[Any, Any]:
    """The mean and variance of a point in the union of the panels along the first axis."""
    probabilities = np.exp(panels.log_probabilities) + _MIN_PROBABILITY
    probabilities = probabilities / np.add.reduce(probabilities)
    means = np.add.reduce(probabilities * panels.means)
    return means, np.add.reduce(probabilities * (panels.variances + np.square(panels.means - means)))


def _merge_panels(panels: _Panels, count: float) -> _GaussianMixture:
    """The sum of `count` points, as one component."""
    mean, variance = _pool_moments(panels)
    log_weight = count * compute_log_sum(panels.log_probabilities)
    return _GaussianMixture(*(broadcast_to(as_value(x), (1,)) for x in (log_weight, count * mean, count * variance)))


def _compute_panels(
    dist: Distribution, first: np.ndarray, second: np.ndarray, bin_lower: Any, bin_upper: Any, center: float
) -> _Panels:
    """The panels between the edges `first` and `second`, in either order, with means relative to `center`.

    The cdf gives the probabilities, and the density only the shape within a panel.
    """
    starts, ends = np.minimum(first, second), np.maximum(first, second)
    if dist.discrete:
        starts, ends = np.floor(starts), np.floor(ends)
    is_empty = starts == ends
    # An empty panel is evaluated on a copy of another one, and then masked.
    starts, ends = (np.where(is_empty, edge.flat[np.argmin(is_empty)], edge) for edge in (starts, ends))
    tails = extrapolate_upper_tail(dist)
    log_bin = np.maximum(tails.log_probability(bin_lower, bin_upper), _LOG_ZERO)
    log_panel = np.maximum(tails.log_probability(starts, ends), _LOG_ZERO)
    log_probabilities = np.minimum(log_panel - log_bin, 0.0) + _LOG_ZERO * is_empty

    nodes, weights = np.polynomial.legendre.leggauss(_NODE_COUNT)
    nodes, weights = (column.reshape(-1, *(1,) * starts.ndim) for column in (0.5 + 0.5 * nodes, weights))
    if dist.discrete:
        offsets, weights = _create_summation_rule(nodes, ends - starts)
    else:
        if Node in map(type, support := dist.support):
            starts, ends = np.clip(starts, *support), np.clip(ends, *support)
        offsets = (ends - starts) * nodes
    log_densities = broadcast_to(as_value(dist.logpdf(starts + offsets)), offsets.shape)
    log_densities = np.where(log_densities > _LOG_ZERO, np.minimum(log_densities, -_LOG_ZERO), _LOG_ZERO)
    terms = np.exp(log_densities - np.maximum.reduce(log_densities)) * weights
    terms = terms / np.add.reduce(terms)
    means = np.add.reduce(terms * offsets)
    return _Panels(log_probabilities, means + (starts - center), np.add.reduce(terms * np.square(offsets - means)))


def _create_summation_rule(nodes: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Four integers from 1 to each size, with weights that average a cubic over all of them."""
    ranks = np.arange(1.0, 5.0).reshape(nodes.shape)
    is_exact, middle = sizes <= 4, 0.5 * (sizes + 1.0)
    distances = abs(np.ceil(np.minimum(nodes, 1.0 - nodes) * sizes) - middle)
    outer, inner = np.square(distances[:2])
    outer_weight = ((np.square(sizes) - 1.0) / 12.0 - inner) / np.where(is_exact, 1.0, outer - inner)
    weights = np.where(is_exact, ranks <= sizes, np.where(abs(ranks - 2.5) > 1, outer_weight, 1.0 - outer_weight))
    return np.where(is_exact, np.minimum(ranks, sizes), middle + np.sign(ranks - 2.5) * distances), weights


def _split_by_extreme(panels: _Panels, count: float) -> _GaussianMixture:
    """The sum of `count` points, with a component for each panel being the last that is occupied."""
    # A weighted count below 1 is one point with that weight.
    scale, count = min(count, 1.0), max(count, 1.0)
    probabilities = np.exp(panels.log_probabilities) + _MIN_PROBABILITY
    preceding = np.tri(probabilities.size, k=-1)
    origin = take(panels.means, 0)
    offsets = panels.means - origin
    mass = preceding @ probabilities + 1e-20 * _MIN_PROBABILITY
    mean = preceding @ (probabilities * offsets) / mass
    variance = preceding @ (probabilities * (panels.variances + np.square(offsets))) / mass - np.square(mean)

    # The number of points in the last panel is binomial, truncated at 0.
    fraction = probabilities / (mass + probabilities)
    occupancy = -np.expm1(-count * np.log1p(probabilities / mass))
    last_count = count * fraction / occupancy
    last_variance = last_count * (1.0 + (count - 1.0) * fraction - last_count)
    distance = offsets - mean
    floor_correction = panels.log_probabilities - np.log(probabilities)
    return _GaussianMixture(
        count * np.log(mass + probabilities) + np.log(occupancy) + floor_correction,
        scale * (count * (origin + mean) + last_count * distance),
        scale**2 * (last_count * panels.variances + (count - last_count) * variance + last_variance * distance**2),
    )


def _compute_log_density(mixture: _GaussianMixture, half_width: float, spread: float) -> Any:
    """The log of the mixture's mean density on [-half_width, half_width]."""
    sd = np.sqrt(np.maximum(mixture.variances, (1e-9 * spread) ** 2))
    # At this minimum width the difference of cdfs keeps its precision, and equals the density to six digits.
    width = np.maximum(2.0 * half_width / sd, 1e-4)
    upper = np.maximum(0.5 * width - abs(mixture.means) / sd, -1e6)
    log_upper = special.log_ndtr(upper)
    log_mass = log_upper + np.log(-np.expm1(special.log_ndtr(upper - width) - log_upper))
    return compute_log_sum((mixture.log_weights + log_mass - np.log(width * sd)).ravel())
