"""Reconciles quantiles that depend on the same points of the sample, or that cross within their rounding."""

import numpy as np

from ...distributions.parameters import format_number
from ...errors import ModelError
from .quantile_definitions import METHOD_HINT
from .rounding import is_multiple
from .summary_statistics import SummaryStatistics

# A group of quantiles is solved for its points up to this condition number.
_MAX_CONDITION_NUMBER = 1e3


def merge_quantiles(statistics: SummaryStatistics, levels: np.ndarray) -> SummaryStatistics:
    """Tie the values that decrease or share a rank, if their rounding allows it, and keep one for each rank."""
    ranks, values, steps = statistics.ranks, statistics.values.copy(), statistics.resolution.quantiles
    is_new_rank = np.diff(ranks, prepend=0.0) > 0.0
    if is_new_rank.all() and (values[1:] > values[:-1]).all():
        return statistics
    # Intervals that only touch, such as those of 4 and 3 at a step of 1, have no value in common.
    is_float32 = (values.astype(np.float32) == values) & (values % 1.0 != 0.0) if abs(values).max() < 1e38 else False
    radii = 0.5 * steps * (1.0 - 1e-6) + np.where(is_float32 & (steps < 2e-6 * abs(values)), 1e-7, 1e-15) * abs(values)
    are_disjoint = (values - radii)[:, None] > values + radii
    for i, j in np.argwhere(are_disjoint & (levels[:, None] < levels))[:1]:
        raise ModelError(
            f"Summary: quantiles cannot decrease, but go from {format_number(values[i])} at level {levels[i]:g} "
            f"to {format_number(values[j])} at level {levels[j]:g}. Correct them, or give resolution= if they are "
            "rounded more than their digits show"
        )
    for i, j in np.argwhere(are_disjoint & (ranks[:, None] == ranks))[:1]:
        raise ModelError(
            f"Summary: no sample of n = {statistics.n:.0f} has these quantiles: levels {levels[j]:g} and {levels[i]:g} "
            f"are both at rank {ranks[i]:g}, but have the values {format_number(values[j])} and "
            f"{format_number(values[i])}. Correct n, or {METHOD_HINT}"
        )
    is_ordered = np.maximum.accumulate(values)[:-1] < np.minimum.accumulate(values[::-1])[::-1][1:]
    for group in np.split(np.arange(len(values)), np.flatnonzero(is_ordered & is_new_rank[1:]) + 1):
        if np.ptp(values[group]):
            # A value that is a multiple of the largest step is the center of the interval that holds them all.
            step = steps[group].max()
            centers = group[is_multiple(values[group], step)] if step else group[:0]
            values[group] = np.mean(values[centers if len(centers) else group])
    merged = statistics.replace_quantiles(ranks, values, steps)
    return merged.replace_quantiles(ranks[is_new_rank], values[is_new_rank], merged.resolution.quantiles[is_new_rank])


def solve_shared_points(
    statistics: SummaryStatistics, lower_bound: float, upper_bound: float, is_integer: bool
) -> SummaryStatistics:
    """Replace each group of quantiles that determines the points on which it depends by those points.

    The 95% quantile of 20 points is 0.95 x[19] + 0.05 x[20], so with the maximum it gives x[19].
    """
    below, above = np.floor(statistics.ranks), np.ceil(statistics.ranks)
    starts = np.flatnonzero(below[1:] > above[:-1]) + 1
    if len(starts) + 1 >= len(below):
        return statistics
    float_error, max_step = statistics.float_error, statistics.resolution.quantiles.max()
    columns = (statistics.ranks, statistics.values, statistics.resolution.quantiles)
    groups = zip(*(np.split(column, starts) for column in columns), strict=True)
    parts = zip(*(_solve_group(r, v, s, float_error) for r, v, s in groups), strict=True)
    ranks, values, steps, tolerance, amplification = map(np.concatenate, parts)
    if np.isnan(values).any() or (values[1:] + tolerance[1:] < values[:-1] - tolerance[:-1]).any():
        raise ModelError(
            f"Summary: no sample of n = {statistics.n:.0f} has these quantiles, which share points when n is so small. "
            f"Correct n; or give resolution= if they are rounded more than their digits show; or {METHOD_HINT}"
        )
    # Rounding may have put a solved point outside the support, or past a neighbor with a smaller error.
    nearest = np.clip(np.rint(values) if is_integer else values, lower_bound, upper_bound)
    values = np.where((amplification > 1.0 + 1e-9) & (abs(nearest - values) <= tolerance), nearest, values)
    for j in np.argsort(amplification, kind="stable"):
        values[:j], values[j + 1 :] = np.minimum(values[:j], values[j]), np.maximum(values[j + 1 :], values[j])
    for j in np.flatnonzero(np.diff(values) <= float_error * amplification[1:]):
        values[j + 1] = values[j]
    return statistics.replace_quantiles(ranks, values, np.full(len(steps), max_step) if is_integer else steps)


def _solve_group(
    ranks: np.ndarray, values: np.ndarray, steps: np.ndarray, float_error: float
) -> tuple[np.ndarray, ...]:
    """Ranks, values (NaN if there is no solution), steps, maximum errors, and the growth of an error."""
    points = np.arange(np.floor(ranks[0]), np.ceil(ranks[-1]) + 1.0)
    weights = np.maximum(1.0 - abs(ranks[:, None] - points), 0.0)
    ones, errors = np.ones(len(ranks)), 0.5 * steps + float_error
    if len(ranks) == 1 or len(ranks) < len(points) or np.linalg.cond(weights) > _MAX_CONDITION_NUMBER:
        return ranks, values, steps, errors, ones
    inverse = np.linalg.pinv(weights)
    solution = values[0] + inverse @ (values - values[0])
    max_residuals = abs(weights @ inverse - np.diag(ones)) @ errors + float_error
    if (abs(weights @ solution - values) > max_residuals).any():
        return ranks, np.nan * ones, steps, errors, ones
    amplification = abs(inverse).sum(axis=1)
    # The step whose rounding error has the same variance as the solution's error.
    solved_steps = np.linalg.norm(inverse * steps, axis=1)
    is_reported = ranks == np.floor(ranks)
    indices = (ranks[is_reported] - points[0]).astype(int)
    solution[indices], solved_steps[indices], amplification[indices] = values[is_reported], steps[is_reported], 1.0
    return points, solution, solved_steps, abs(inverse) @ errors, amplification
