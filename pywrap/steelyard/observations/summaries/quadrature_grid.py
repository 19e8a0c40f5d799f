"""A quadrature grid, fixed by the reported statistics, over the range in which the sample must lie."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...distributions import Distribution
from ...distributions.expressions import INF
from ...distributions.inversion import search_quantile
from ...errors import ModelError
from .order_statistics import OrderStatistics
from .summary_statistics import SummaryStatistics

# A ring is the set of panels between two radii. The ratio of successive radii, and the usual limit on their number.
_RING_RATIO, _MAX_RING_COUNT = 1.4, 16
# The default number of rings is kept up to this ratio.
_MAX_RING_RATIO = 1.55
# The number of panels is padded to a multiple of this, so that similar summaries share a program.
_PANEL_MULTIPLE = 4
# Panels shrink this many times at most towards the center or a bound of the support.
_MAX_SUBDIVISIONS = 16
# With no sd, the grid extends to this multiple of the quantiles' range.
_MAX_RELATIVE_DISTANCE = 1e6
# The outermost point dominates if n - 1 times the variance is this fraction of the squared sum, from the bound.
_MIN_DOMINANCE = 0.08
# Its segment must hold this many points, so that part of one remains when it is taken out.
_MIN_OUTER_COUNT = 1.2
# The number of panels that are graded towards the largest value that a dominant point can have.
_GRADED_PANEL_COUNT = 10
# With no spread at all, the grid covers this range of multiples of the mean.
_UNKNOWN_SCALE = 1e-7, 1e9
# A grid that follows the median moves in steps of this fraction of the sd.
_SHIFT_RESOLUTION = 1e-3
# Below this scale, the square of the scale underflows.
_MIN_SCALE = 1e-150

SMALL_SPREAD_MESSAGE = "Summary: the spread is too small relative to the values for float64; center and scale the data"


class QuadratureGrid(NamedTuple):
    """Panels (edges[i], edges[i + 1]], each with the number of its ring, counted outwards from the center.

    If no location is reported, `shift` is near the distribution's median and the other fields are relative to it.
    """

    edges: np.ndarray
    rings: np.ndarray
    center: float
    scale: float
    shift: Any
    # Panels that may hold the outermost point, if that point is integrated over separately.
    is_outermost: np.ndarray | None = None


def round_up(count: int, multiple: int) -> int:
    return int(count + -count % multiple)


def build_grid(
    statistics: SummaryStatistics,
    order_statistics: OrderStatistics,
    dist: Distribution,
    lower_bound: float,
    upper_bound: float,
) -> QuadratureGrid:
    """Every point lies in (lower_bound, upper_bound]."""
    for bound, sign in ((lower_bound + bool(dist.discrete), 1.0), (upper_bound, -1.0)):
        if _has_dominant_point(statistics, order_statistics, bound, sign):
            return _build_one_sided_grid(statistics, order_statistics, bound, sign, lower_bound, upper_bound, dist)
    shift: Any = 0.0
    if statistics.mean is not None:
        center = statistics.mean
    elif len(statistics.values):
        center = float(statistics.values[np.argmin(abs(statistics.ranks - 0.5 * statistics.n))])
    else:
        center, lower_bound, upper_bound = 0.0, -INF, INF
        median = dist.ppf(0.5) if dist._overrides_method("ppf") else search_quantile(dist, 0.5, False, False)
        # The shift need only be near the median. Rounded, it needs no derivative of the quantile function.
        spacing = 1.0 if dist.discrete else _SHIFT_RESOLUTION * ((statistics.sd or 0.0) + statistics.resolution.sd)
        shift = np.floor(median / spacing) * spacing
    step = float(statistics.resolution.quantiles.max(initial=float(dist.discrete)))
    scale, radius, finest = _estimate_scales(statistics, order_statistics, center, step)
    scale = max(scale, float(dist.discrete))
    if scale < _MIN_SCALE or (center + scale == center and statistics.sd is not None):
        raise ModelError(SMALL_SPREAD_MESSAGE)

    start, end = max(lower_bound, center - radius), min(upper_bound, center + radius)
    if statistics.mean is not None:
        # No point can exceed the sum of all points.
        max_multiple, tolerance = 1.05 * statistics.n, statistics.resolution.mean + step
        start = (
            max(start, upper_bound - max_multiple * (upper_bound - center + tolerance)) if upper_bound < INF else start
        )
        end = min(end, lower_bound + max_multiple * (center - lower_bound + tolerance)) if lower_bound > -INF else end
    if len(order_statistics.values):
        start = (
            max(lower_bound, min(start, order_statistics.lower[0] - scale))
            if order_statistics.counts[0]
            else order_statistics.lower[0]
        )
        end = (
            min(upper_bound, max(end, order_statistics.upper[-1] + scale))
            if order_statistics.counts[-1]
            else order_statistics.upper[-1]
        )

    # Rings start where the outermost segments that hold points do.
    nonempty = np.flatnonzero(order_statistics.counts)
    left = np.clip(min(center, np.append(order_statistics.lower, INF)[nonempty[0]]), start, end)
    right = np.clip(max(center, np.append(-INF, order_statistics.upper)[nonempty[-1]]), start, end)
    distances = _compute_ring_radii(0.5 * scale, max(left - start, end - right), _get_default_ring_count(statistics))
    edges = [
        np.array([start, left, center, right, end]),
        order_statistics.lower,
        order_statistics.upper,
        left - distances,
        right + distances,
    ]
    near = _compute_graded_widths(max(right - center, center - left, distances[0]), finest)
    edges += [center - near, center + near]
    for bound, sign, far in ((lower_bound, 1.0, right), (upper_bound, -1.0, left)):
        # A density may be infinite at a bound of its support, or concentrated near it.
        if abs(center - bound) < 4.0 * max(scale, statistics.sd or 0.0, abs(far - center)) or start <= bound <= end:
            size = statistics.sd or (scale if len(order_statistics.values) > 1 else INF)
            closest = min(size, abs(center - bound)) / (3.0 * math.sqrt(statistics.n))
            edges.append(bound + sign * _compute_graded_widths(abs(far - bound) + distances[0], closest))
    if dist.discrete:
        edges, start, end = [np.floor(part) for part in edges], math.floor(start), math.floor(end)
    unique_edges = np.unique(np.clip(np.concatenate(edges), start, end))
    if not dist.discrete:
        unique_edges = _pad_edges(unique_edges, center, scale)
    midpoints = 0.5 * (unique_edges[1:] + unique_edges[:-1])
    rings = distances.searchsorted(np.maximum(left - midpoints, midpoints - right))
    return QuadratureGrid(unique_edges, rings, center, scale, shift)


def _has_dominant_point(
    statistics: SummaryStatistics, order_statistics: OrderStatistics, bound: float, sign: float
) -> bool:
    """Whether a few unreported points, far from `bound` in the direction of `sign`, account for most of the sd."""
    n, outer_count = statistics.n, order_statistics.counts[-1 if sign > 0.0 else 0]
    if statistics.mean is None or not statistics.sd or outer_count < _MIN_OUTER_COUNT:
        return False
    distance = sign * (statistics.mean - bound)
    return statistics.sd >= distance > 0.0 and (n - 1.0) * statistics.sd**2 >= _MIN_DOMINANCE * (n * distance) ** 2


def _build_one_sided_grid(
    statistics: SummaryStatistics,
    order_statistics: OrderStatistics,
    bound: float,
    sign: float,
    lower_bound: float,
    upper_bound: float,
    dist: Distribution,
) -> QuadratureGrid:
    """A grid whose rings are counted from `bound`. The lengths below are distances from that bound."""
    assert statistics.mean is not None and statistics.sd is not None
    n, resolution = statistics.n, statistics.resolution
    mean, sd = sign * (statistics.mean - bound), statistics.sd
    reported = sign * (np.append(order_statistics.lower, order_statistics.upper) - bound)
    # The outermost point is at most Samuelson's bound, and at least the sum of squares divided by the sum.
    end = mean + resolution.mean + (sd + resolution.sd) * (n - 1.0) / math.sqrt(n)
    end = max(end, 1.01 * reported.max(initial=0.0)) + bool(dist.discrete)
    total = n * (mean + resolution.mean)
    squares = n * max(mean - resolution.mean, 0.0) ** 2 + (n - 1.0) * max(sd - resolution.sd, 0.0) ** 2
    start = squares / total
    if 2.0 * squares > total**2:
        # It is then smallest when one other point holds the rest of the sum.
        start = max(start, 0.5 * (total + math.sqrt(2.0 * squares - total**2)))
    start = min(start, 0.999 * end)
    # The first ring ends at half the mean that the other points have when the outermost is largest.
    first_radius = max(0.5 * (n * mean - end) / n, 1e-3 * mean)
    radii = np.geomspace(first_radius, end, _MAX_RING_COUNT + 1)
    graded = end - (end - start) * 0.6 ** np.arange(_GRADED_PANEL_COUNT)
    distances = np.concatenate([first_radius * np.array([0.1, 0.3]), radii, graded])
    edges = np.append(bound + sign * distances, [lower_bound if sign > 0.0 else upper_bound])
    edges = np.concatenate(
        [np.floor(edges) if dist.discrete else edges, order_statistics.lower, order_statistics.upper]
    )
    edges = np.unique(np.clip(edges, lower_bound, upper_bound))
    midpoints = sign * (0.5 * (edges[1:] + edges[:-1] + bool(dist.discrete)) - bound)
    is_outermost = midpoints >= min(start, midpoints.max())
    return QuadratureGrid(edges, radii.searchsorted(midpoints), statistics.mean, sd, 0.0, is_outermost)


def _estimate_scales(
    statistics: SummaryStatistics, order_statistics: OrderStatistics, center: float, step: float
) -> tuple[float, float, float]:
    """The sample's spread, how far a point can be from the center, and how narrow its bulk may be."""
    n, gaps = statistics.n, np.diff(order_statistics.values)
    # For the quartiles this is about one interquartile range.
    scale = 0.5 * n * float(np.min(gaps / (order_statistics.counts[1:-1] + 1.0), where=gaps > 0, initial=INF))
    # Heavy tails make the sd and the outer quantiles far wider than the bulk.
    has_central_quantiles = np.count_nonzero(abs(statistics.ranks - 0.5 * n) <= 0.4 * n + 1.0) > 1
    if statistics.sd is not None:
        sd = statistics.sd + 0.5 * statistics.resolution.sd
        # Samuelson's bound on the distance from the mean, or else the bound on the range.
        radius = sd * (math.sqrt(n - 1.0) if statistics.mean is not None else math.sqrt(2.0 * n) + 2.0)
        scale, radius, finest = min(scale, sd), 1.05 * radius + statistics.resolution.mean + step, sd / math.sqrt(n)
    elif scale < INF:
        radius, finest = _MAX_RELATIVE_DISTANCE * (gaps.sum() + abs(center - order_statistics.values[0])), scale / n
    else:
        size = max(abs(center), abs(statistics.values).max(initial=0.0), step) or 1.0
        scale, radius, finest = _UNKNOWN_SCALE[0] * size, _UNKNOWN_SCALE[1] * size, _UNKNOWN_SCALE[0] * size
    return scale, radius, INF if has_central_quantiles else finest


def _compute_graded_widths(size: float, min_width: float) -> np.ndarray:
    """size / 3, size / 9, ..., down to `min_width`."""
    sizes = size / 3.0 ** np.arange(1.0, _MAX_SUBDIVISIONS + 1.0)
    return sizes[sizes >= min_width]


def _pad_edges(edges: np.ndarray, center: float, scale: float) -> np.ndarray:
    """Halve the widest panels, relative to their distance from the center, until the count is a padded size."""
    midpoints = 0.5 * (edges[1:] + edges[:-1])
    order = np.argsort(-np.diff(edges) / (scale + abs(midpoints - center)))
    return np.union1d(edges, midpoints[order[: -len(midpoints) % _PANEL_MULTIPLE]])


def _get_default_ring_count(statistics: SummaryStatistics) -> int:
    """A count that depends on n and not on the values, so that summaries of one shape share a program."""
    count = math.log(2.0 * math.sqrt(statistics.n) + 1.0) / math.log(_RING_RATIO)
    has_extremes = len(statistics.ranks) > 1 and statistics.ranks[0] == 1.0 and statistics.ranks[-1] == statistics.n
    return min(2 * math.ceil(count * (0.375 if has_extremes else 0.5)), _MAX_RING_COUNT)


def _compute_ring_radii(first: float, last: float, default_count: int) -> np.ndarray:
    if last <= 0.0:
        return np.array([first])
    span = math.log1p(last / first)
    count = default_count
    if span > default_count * math.log(_MAX_RING_RATIO):
        count = max(_MAX_RING_COUNT, round_up(math.ceil(span), _PANEL_MULTIPLE))
    distances = first * np.expm1(span * np.arange(1.0, count) / count)
    return np.append(distances, 1.001 * last)
