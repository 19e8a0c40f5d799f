"""Whether any sample has the reported mean and standard deviation, given its quantiles."""

import math

import numpy as np

from ...distributions.expressions import INF
from .summary_statistics import SummaryStatistics


def find_contradiction(
    statistics: SummaryStatistics, lower_bound: float, upper_bound: float, from_se: bool
) -> str | None:
    """Why no sample within the bounds has these statistics. The conditions are necessary ones."""
    if statistics.mean is None and statistics.sd is None:
        return None
    n, resolution = statistics.n, statistics.resolution
    counts, lower, upper = _compute_block_bounds(statistics, lower_bound, upper_bound)
    float_error = statistics.float_error
    low, high = counts @ lower / n, counts @ upper / n
    if statistics.mean is not None:
        tolerance = 0.5 * resolution.mean + float_error
        if not low - tolerance <= statistics.mean <= high + tolerance:
            return f"mean = {statistics.mean:.10g}, but it can only lie between {low:.6g} and {high:.6g}"
        min_mean, max_mean = low, high
        low, high = np.clip([statistics.mean - tolerance, statistics.mean + tolerance], low, high)
        # No point can exceed its bound by more than the sum exceeds the sum of the bounds.
        upper = np.minimum(upper, lower + n * (high - min_mean)) if min_mean > -INF else upper
        lower = np.maximum(lower, upper - n * (max_mean - low)) if max_mean < INF else lower
    if statistics.sd is not None:
        tolerance = 0.5 * resolution.sd + 1e-9 * statistics.sd + float_error
        subject = f"sd = se * sqrt(n) = {statistics.sd:.6g}" if from_se else f"sd = {statistics.sd:.10g}"
        min_sd = math.sqrt(_minimize_sum_of_squares(counts, lower, upper, low, high) / (n - 1.0))
        if statistics.sd + tolerance < min_sd:
            hint = "" if from_se else " (is it a standard error?). If so, give it as se= in place of sd="
            return f"{subject}, but it must be at least {min_sd:.6g}{hint}"
        max_sd = math.sqrt(_bound_sum_of_squares(counts, lower, upper, low, high) / (n - 1.0))
        if statistics.sd - tolerance > max_sd:
            hint = " (is it a standard deviation?). If so, give it as sd= in place of se=" if from_se else ""
            return f"{subject}, but it can be at most {max_sd:.6g}{hint}"
    return None


def _compute_block_bounds(
    statistics: SummaryStatistics, lower_bound: float, upper_bound: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sizes of runs of sorted points that have the same bounds, and those bounds."""
    below, above = np.floor(statistics.ranks), np.ceil(statistics.ranks)
    step = statistics.resolution.quantiles
    firsts = np.unique(np.concatenate([[1.0, statistics.n + 1.0], above, below + 1.0]))
    lower = np.maximum.accumulate(np.append(lower_bound, statistics.values - 0.5 * step))[
        above.searchsorted(firsts[:-1], "right")
    ]
    upper = np.minimum.accumulate(np.append(statistics.values + 0.5 * step, upper_bound)[::-1])[::-1]
    upper = upper[below.searchsorted(firsts[:-1])]
    return np.diff(firsts), np.clip(lower, lower_bound, upper_bound), np.clip(upper, lower_bound, upper_bound)


def _minimize_sum_of_squares(
    counts: np.ndarray, lower: np.ndarray, upper: np.ndarray, low: float, high: float
) -> float:
    """The minimum for a mean from `low` to `high`, where every point is as near one level as its bounds allow."""
    levels = np.unique(np.concatenate([lower, upper, [low, high]]))
    if not (levels := levels[np.isfinite(levels)]).size:
        return 0.0
    radius = counts.sum() * (levels[-1] - levels[0])
    levels = np.concatenate([[levels[0] - radius], levels, [levels[-1] + radius]])
    means = np.clip(levels[:, None], lower, upper) @ counts / counts.sum()
    mean = np.clip(np.interp(0.0, levels - means, levels), low, high)
    points = np.clip(np.interp(mean, means, levels), lower, upper)
    return float(counts @ np.square(points - counts @ points / counts.sum()))


def _bound_sum_of_squares(counts: np.ndarray, lower: np.ndarray, upper: np.ndarray, low: float, high: float) -> float:
    """A bound on the sum of squares, from the chords of the parabola: the top points are raised first."""
    if not np.isfinite(upper - lower).all():
        return INF
    n, center = counts.sum(), 0.5 * (low + high)
    lower, upper = lower[::-1] - center, upper[::-1] - center
    capacities, slopes = counts[::-1] * (upper - lower), lower + upper
    start = counts[::-1] @ lower
    total_increase = np.clip(capacities[slopes > 0].sum(), n * (low - center) - start, n * (high - center) - start)
    increases = np.clip(total_increase - (np.cumsum(capacities) - capacities), 0.0, capacities)
    return max(float(counts[::-1] @ np.square(lower) + increases @ slopes), 0.0) * (1.0 + 1e-9)
