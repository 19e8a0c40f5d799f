"""The density of a sample's mean and standard deviation, given its order statistics.

Given those, the other points are independent within their segments, so their sum and sum of squares are close
to Gaussian, unless one far point dominates. So the distribution is split by the ring of the grid that holds the
outermost point, and each part is taken as Gaussian, with its exact mean and covariance. Those are finite
however heavy the tails are.

If the sd is so large that one point accounts for most of it, the mean depends on the skewed sum of the others.
The outermost point is then integrated over panel by panel, and the split by rings applies to the remaining points.
"""

import math
from typing import Any

import numpy as np

from ...distributions import Distribution
from ...distributions.expressions import INF, LOG_ROOT_2PI
from ...errors import ModelError
from ...graph import build_weighted_sum, concat, take
from .interval_integrals import PositionDistribution, compute_truncated_moments
from .order_statistics import OrderStatistics
from .panel_moments import compute_panel_moments
from .quadrature_grid import SMALL_SPREAD_MESSAGE, QuadratureGrid, round_up
from .summary_statistics import SummaryStatistics

# The pairs of sums, 0 of z and 1 of z**2, that a covariance is kept for.
_PAIRS = ((0, 0), (0, 1), (1, 1))
# Index arrays are padded to a multiple of this length, so that similar summaries share a program.
_PADDING_MULTIPLE = 8


def build_moment_likelihood(
    dist: Distribution,
    statistics: SummaryStatistics,
    order_statistics: OrderStatistics,
    grid: QuadratureGrid,
    positions: PositionDistribution | None,
) -> Any:
    """The log density of whichever of the mean and sd is reported, given that every point is on the grid."""
    sums = 1 if statistics.sd is None else 2
    pairs = _PAIRS[: 2 * sums - 1]
    log_masses, moments = compute_panel_moments(dist, grid, 2 * sums)
    panel, segment, fractions = _compute_piece_fractions(order_statistics, grid, log_masses, positions)
    moments = [take(moment, panel) for moment in moments]
    counts, ring = order_statistics.counts.copy(), grid.rings[panel]
    if grid.is_outermost is not None:
        outer_segment = len(counts) - 1 if grid.rings[-1] > grid.rings[0] else 0
        counts[outer_segment] -= 1.0
    ring_indices, log_weights, means, covariances = _compute_ring_moments(
        counts, segment, ring, fractions, moments, pairs
    )
    if grid.is_outermost is not None:
        # A term for each piece that may hold the outermost point, and each ring of the next point. If both are in
        # one ring, either is the outermost with probability 1/2.
        is_candidate = (segment == outer_segment) & (grid.is_outermost[panel] | (ring == ring.max()))
        piece, position = np.nonzero(is_candidate[:, None] & (ring_indices <= ring[:, None]))
        multiplicity = (counts[outer_segment] + 1.0) * np.where(ring_indices[position] == ring[piece], 0.5, 1.0)
        log_weights = take(log_weights, position) + take(np.log(fractions + 1e-300), piece) + np.log(multiplicity)
        means = [take(mean, position) + take(moments[k], piece) for k, mean in enumerate(means)]
        covariances = [
            take(covariance, position) + take(moments[a + b + 1] - moments[a] * moments[b], piece)
            for covariance, (a, b) in zip(covariances, pairs, strict=True)
        ]

    z = (order_statistics.values - grid.center) / grid.scale
    variances = _compute_rounding_variances(statistics, order_statistics) / grid.scale**2 * (not dist.discrete)
    means = [mean + float(np.sum(z ** (k + 1) + k * variances)) for k, mean in enumerate(means)]
    noise = _compute_rounding_covariance(order_statistics, grid, variances, bool(dist.discrete))
    widths = _compute_interval_widths(statistics, grid.scale)
    if grid.is_outermost is not None:
        # The sampling error is of the order of the values here, so their rounding only adds its variance.
        noise, widths = noise + np.diag(np.square(widths) / 12.0), np.zeros(2)
    covariances = [covariance + noise[pair] for covariance, pair in zip(covariances, pairs, strict=True)]
    if positions is not None:
        member = 1.0 * (segment == np.arange(len(order_statistics.counts))[:, None])
        loadings = []
        for k in range(sums):
            inside, powers = member @ (fractions * moments[k]), z ** (k + 1)
            slopes = order_statistics.counts[:-1] * positions.lower_gain * (powers - inside[:-1])
            loadings.append(
                positions.compute_loadings(
                    slopes + order_statistics.counts[1:] * positions.upper_loss * (inside[1:] - powers)
                )
            )
        extra = [build_weighted_sum(positions.variances * loadings[a] * loadings[b]) for a, b in pairs]
        covariances = [covariance + addend for covariance, addend in zip(covariances, extra, strict=True)]

    logs = log_weights + _build_gaussian_log_density(statistics, grid.scale, means, covariances, noise, widths)
    max_log = np.maximum(np.maximum.reduce(logs), -1e300)
    return max_log + np.log(build_weighted_sum(np.exp(logs - max_log)))


def _compute_piece_fractions(
    order_statistics: OrderStatistics, grid: QuadratureGrid, log_masses: Any, positions: PositionDistribution | None
) -> tuple[Any, Any, Any]:
    """The panel and the segment of each piece that they have in common, and its fraction of the segment.

    The last pieces may be padding, whose segment is -1.
    """
    midpoints = 0.5 * (grid.edges[1:] + grid.edges[:-1])
    starts, ends = np.append(-INF, order_statistics.lower), np.append(order_statistics.upper, INF)
    segment, panel = np.nonzero(
        (starts[:, None] < midpoints) & (midpoints < ends[:, None]) & (order_statistics.counts > 0)[:, None]
    )
    if not len(panel):
        raise ModelError(SMALL_SPREAD_MESSAGE)
    piece_count, panel_count = len(panel), len(midpoints)
    padded_count = panel_count + round_up(max(piece_count - panel_count, 0), _PADDING_MULTIPLE)
    piece_indices = np.minimum(np.arange(padded_count), piece_count - 1)
    segment, panel = segment[piece_indices], panel[piece_indices]
    logs = np.maximum(take(log_masses, panel), -1e300)
    if positions is not None:
        # The position within an interval is not observed, so a segment takes its mean fraction of each panel there.
        cut_fractions = concat([0.0, 1.0, positions.mean])
        first = np.where(midpoints[panel] < np.append(-INF, order_statistics.upper)[segment], segment + 1, 0)
        last = np.where(midpoints[panel] > np.append(order_statistics.lower, INF)[segment], segment + 2, 1)
        logs = logs + np.log(np.maximum(take(cut_fractions, last) - take(cut_fractions, first), 1e-12))
    _, firsts, group, sizes = np.unique(
        segment[:piece_count], return_index=True, return_inverse=True, return_counts=True
    )
    padded = firsts + np.minimum(np.arange(round_up(sizes.max(), _PADDING_MULTIPLE))[:, None], sizes - 1)
    group = group[piece_indices]
    masses = np.exp(logs - take(np.maximum.reduce(take(logs, padded)), group))
    is_padding = np.arange(len(panel)) >= piece_count
    membership = 1.0 * ((group == np.arange(len(sizes))[:, None]) & ~is_padding)
    return panel, np.where(is_padding, -1, segment), masses / take(membership @ masses, group)


def _compute_ring_moments(
    counts: np.ndarray, segment: np.ndarray, ring: np.ndarray, fractions: Any, moments: list[Any], pairs: Any
) -> tuple[np.ndarray, Any, list[Any], list[Any]]:
    """Ring indices, the log probability that each ring holds the outermost point, and the moments of the sums."""
    # A ring that excludes all of some segment is merged with the next.
    start = max(ring[segment == i].min() for i in np.unique(segment[segment >= 0]))
    ring_indices, ring = np.unique(np.maximum(ring, start), return_inverse=True)
    # A row stands for the part of one segment up to one ring. It applies until the segment's next row.
    row_segment, row_ring = np.unique(np.stack([segment, ring])[:, segment >= 0], axis=1)
    # Padding repeats the first row, with a count of 0.
    row_count = len(ring_indices) + round_up(len(row_ring) - len(ring_indices), _PADDING_MULTIPLE)
    row_indices = np.arange(row_count) - (row_count - len(row_ring))
    row_segment, row_ring = row_segment[np.maximum(row_indices, 0)], row_ring[np.maximum(row_indices, 0)]
    row_counts = counts[row_segment] * (row_indices >= 0)
    same = row_segment[:, None] == segment
    within, new = 1.0 * (same & (ring <= row_ring[:, None])), 1.0 * (same & (ring == row_ring[:, None]))
    rings = np.arange(ring.max() + 1)[:, None]
    following = np.where(np.diff(row_segment, append=-1) == 0, np.roll(row_ring, -1), INF)
    active_counts = row_counts * ((row_ring <= rings) & (rings < following))
    added = (row_counts * (row_ring == rings))[1:]

    def compute_ring_probabilities(fractions: Any) -> tuple[Any, Any, Any]:
        """The rows' masses, log P(no point is past a ring), and then the probability that one is in it."""
        masses = within @ fractions
        log_ratios = np.log1p((new @ fractions) / np.maximum((within - new) @ fractions, 1e-300))
        return masses, active_counts @ np.log(masses), -np.expm1(-(added @ log_ratios))

    _, log_inside, ring_probability = compute_ring_probabilities(fractions + 1e-300)
    # The differences below would cancel for a very unlikely ring. They depend only on its shape, so floor its mass.
    fractions = np.maximum(fractions, max(1e-4 / counts.sum(), 1e-10))
    masses, _, floored_probability = compute_ring_probabilities(fractions)
    raw = [(within @ (fractions * moment)) / masses for moment in moments]
    means = [active_counts @ raw[k] for k in range(len(raw) // 2)]
    covariances = [active_counts @ (raw[a + b + 1] - raw[a] * raw[b]) for a, b in pairs]
    if len(rings) == 1:
        return ring_indices, log_inside, means, covariances

    # No point past this ring, less no point past the ring before.
    odds = concat([0.0, 1.0 / floored_probability - 1.0])
    previous = np.maximum(rings.ravel() - 1, 0)
    steps = [mean - take(mean, previous) for mean in means]
    covariances = [
        covariance + odds * (covariance - take(covariance, previous) - (1.0 + odds) * steps[a] * steps[b])
        for covariance, (a, b) in zip(covariances, pairs, strict=True)
    ]
    means = [mean + odds * step for mean, step in zip(means, steps, strict=True)]
    return ring_indices, log_inside + concat([0.0, np.log(ring_probability)]), means, covariances


def _compute_rounding_variances(statistics: SummaryStatistics, order_statistics: OrderStatistics) -> np.ndarray:
    widths = order_statistics.upper - order_statistics.lower
    if len(widths) == len(statistics.values) and not widths.any():
        widths = statistics.resolution.quantiles  # Narrow intervals are replaced by their midpoints.
    return np.square(widths) / 12.0


def _compute_rounding_covariance(
    order_statistics: OrderStatistics, grid: QuadratureGrid, variances: np.ndarray, discrete: bool
) -> np.ndarray:
    """The covariance that rounded quantiles, and the points on either side of a fractional rank, add to the sums."""
    # The square of a uniform error has 0.8 times its squared variance as variance.
    scale, square_variance = grid.scale, 0.8 * float(np.square(variances).sum())
    rank_fractions = np.cumsum(order_statistics.counts)[:-1] % 1.0
    if len(rank_fractions) > 1:
        spacings = np.diff(order_statistics.values) / (order_statistics.counts[1:-1] + 1.0)
        spacings = np.maximum(np.append(spacings, 0.0), np.append(0.0, spacings))
        variances = variances + rank_fractions * (1.0 - rank_fractions) * np.square(spacings / scale)
    slopes = np.stack([np.ones(len(rank_fractions)), 2.0 * (order_statistics.values - grid.center) / scale])
    noise = (slopes * variances) @ slopes.T
    # Sums of integers have a probability of at most 1.
    lattice = discrete / (2.0 * math.pi) / scale ** np.array([2.0, 4.0])
    return noise + np.diag(lattice + np.array([0.0, square_variance]) + 1e-8)


def _compute_interval_widths(statistics: SummaryStatistics, scale: float) -> np.ndarray:
    """The widths of the intervals to which the rounded mean and sd confine the sum and the centered sum of squares."""
    mean_step = statistics.resolution.mean * (statistics.mean is not None)
    variance_step = statistics.compute_variance_interval()[1] * (statistics.sd is not None)
    return np.array([statistics.n * mean_step, (statistics.n - 1.0) * variance_step / scale]) / scale


def _build_gaussian_log_density(
    statistics: SummaryStatistics,
    scale: float,
    means: list[Any],
    covariances: list[Any],
    noise: np.ndarray,
    widths: np.ndarray,
) -> Any:
    """The log density of the mean and sd, averaged over their rounding, from the moments of the sums of z and z**2."""
    n, sum_variance = statistics.n, np.maximum(covariances[0], noise[0, 0])
    value: Any = 0.0
    # The moments of the first sum, given the reported mean.
    posterior_mean, posterior_variance = means[0], sum_variance
    if statistics.mean is not None:
        value, posterior_mean, posterior_variance = _condition_on_interval(means[0], sum_variance, float(widths[0]))
        value = value + math.log(n / scale)
    if statistics.sd is None:
        return value
    # The centered sum of squares is the second sum less the square of the first / n, which is linearized.
    slope = covariances[1] / sum_variance
    center = means[1] + slope * (posterior_mean - means[0]) - (np.square(posterior_mean) + posterior_variance) / n
    min_variance = 1e-6 * abs(covariances[2]) + (noise[1, 1] - noise[0, 1] ** 2 / noise[0, 0])
    variance = np.maximum(covariances[2] - slope * covariances[1], min_variance)
    if statistics.mean is None or widths[0]:
        variance = variance + np.square(slope - posterior_mean * (2.0 / n)) * posterior_variance
    middle, _, variance_slope = statistics.compute_variance_interval()
    target, width = (n - 1.0) * middle / scale**2, float(widths[1])
    if statistics.sd < 0.5 * statistics.resolution.sd and width:
        # The interval starts at 0, so the Gaussian's mass below 0 belongs in it.
        target, width, value = 0.0, 2.0 * width, value + math.log(2.0)
    log_density = _condition_on_interval(center - target, variance, width)[0]
    return value + log_density + math.log((n - 1.0) * variance_slope / scale**2)


def _condition_on_interval(mean: Any, variance: Any, width: float) -> tuple[Any, Any, Any]:
    """The log of a Gaussian's mean density on [-width / 2, width / 2], and its mean and variance in that interval."""
    log_normalizer = LOG_ROOT_2PI + 0.5 * np.log(variance)
    if not width:
        return -0.5 * np.square(mean) / variance - log_normalizer, 0.0, 0.0
    log_mass, unit_mean, unit_variance = compute_truncated_moments(mean / width, width**2 / variance, 0.0, -0.5)
    return log_mass - log_normalizer, width * unit_mean, width**2 * unit_variance
