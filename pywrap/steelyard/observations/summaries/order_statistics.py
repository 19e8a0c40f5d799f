"""The interval that contains each reported order statistic, and the number of points between them."""

from typing import NamedTuple

import numpy as np

from ...distributions import Distribution
from ...distributions.expressions import INF
from ...distributions.parameters import raise_if_any
from ...graph import Node
from .rounding import is_multiple
from .summary_statistics import SummaryStatistics

# The midpoint rule replaces the integral over an interval up to this fraction of the sampling error. At z standard
# errors from the maximum likelihood, its error in the log is this squared, times (z**2 - 1) / 24.
_MAX_MIDPOINT_STEP = 0.25


class OrderStatistics(NamedTuple):
    """Order statistics, each in an interval (lower, upper] that is a single point if it is exact.

    Intervals do not overlap, but the first and last ranks of a tie share one. k order statistics divide the
    sample into k + 1 segments, and `counts` holds the number of points strictly inside each.
    """

    values: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    counts: np.ndarray

    @property
    def exact(self) -> np.ndarray:
        return self.lower == self.upper

    @property
    def tied(self) -> np.ndarray:
        """For each segment, whether the order statistics at both ends are in one interval."""
        return np.concatenate([[False], self.values[1:] == self.values[:-1], [False]])[: len(self.counts)]

    def clip_counts(self) -> "OrderStatistics":
        """Remove negative counts, which arise from fractional ranks less than 1 apart, and keep the total."""
        if self.counts.min() >= 0.0:
            return self
        counts = np.maximum(self.counts, 0.0)
        return self._replace(counts=counts * max(self.counts.sum(), 0.0) / max(counts.sum(), 1e-300))

    def clip_intervals(self, lower_bound: float, upper_bound: float) -> "OrderStatistics":
        return self._replace(lower=np.maximum(self.lower, lower_bound), upper=np.minimum(self.upper, upper_bound))


def build_order_statistics(
    statistics: SummaryStatistics, dist: Distribution, lower_bound: float, upper_bound: float, half_to_even: bool
) -> OrderStatistics:
    """The bounds are those of the support. `half_to_even` is the rounding rule for an integer halfway between steps."""
    ranks, values, steps = statistics.ranks, statistics.values, statistics.resolution.quantiles
    kind = "whole numbers" if dist.discrete else "values"
    message = (
        f"{type(dist).__name__} cannot produce the quantile {{}}: it gives {kind} from {{}} to {{}}. "
        "Correct the quantile or choose another family"
    )
    if dist.discrete:
        values, lower, upper = _compute_integer_intervals(values, steps, half_to_even)
        is_between = lower == upper
        is_repeated = np.append(False, (upper[1:] == upper[:-1]) & is_between[:-1])[: len(values)]
        is_invalid = is_between & ((ranks == 1.0) | (ranks == statistics.n) | is_repeated | (steps > 1.0))
        raise_if_any(is_invalid, message, values, lower_bound, upper_bound)
    elif not steps.any() or _has_narrow_intervals(statistics, dist, lower_bound, upper_bound):
        lower = upper = values
    else:
        lower, upper = _separate_intervals(values, values - 0.5 * steps, values + 0.5 * steps)
    exclusive_bound = lower_bound - bool(dist.discrete)
    raise_if_any((upper <= exclusive_bound) | (lower >= upper_bound), message, values, lower_bound, upper_bound)

    # Only the first and last ranks of a tie are informative, and at a bound of the support only one of them.
    first, last = np.diff(values, prepend=-INF) > 0, np.diff(values, append=INF) > 0
    kept = (first & (last | (lower > exclusive_bound))) | (last & (upper < upper_bound))
    counts = np.diff(ranks[kept], prepend=0.0, append=statistics.n + 1.0) - 1.0
    order_statistics = OrderStatistics(values[kept], lower[kept], upper[kept], counts).clip_intervals(
        exclusive_bound, upper_bound
    )
    return order_statistics if order_statistics.exact.all() else order_statistics.clip_counts()


def _has_narrow_intervals(
    statistics: SummaryStatistics, dist: Distribution, lower_bound: float, upper_bound: float
) -> bool:
    """Whether the likelihood is almost linear within every rounding interval."""
    ranks, values, steps = statistics.ranks, statistics.values, statistics.resolution.quantiles
    if len(values) < 2:
        return False
    # Next to k spacings, the standard error is their sum / sqrt(k); for the minimum or maximum, one spacing.
    is_extreme = (ranks < 2.0) | (ranks > statistics.n - 1.0)
    gaps = np.diff(np.concatenate([[lower_bound], values, [upper_bound]]))
    spacing_counts = np.maximum(np.diff(np.concatenate([[0.0], ranks, [statistics.n + 1.0]])), 1.0)
    powers = np.where(is_extreme, 1.0, 0.5)
    scales = np.minimum(gaps[:-1] / spacing_counts[:-1] ** powers, gaps[1:] / spacing_counts[1:] ** powers)
    if (steps > _MAX_MIDPOINT_STEP * scales).any():
        return False
    # The likelihood jumps where an unknown bound of the support passes the minimum or maximum.
    return not (is_extreme.any() and Node in map(type, dist.support))


def _separate_intervals(values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give a common edge to the intervals of distinct values that overlap, or that touch to within float error."""
    tolerance = 1e-6 * np.minimum((upper - lower)[1:], (upper - lower)[:-1])
    for j in np.flatnonzero((upper[:-1] > lower[1:] - tolerance) & (values[:-1] < values[1:])):
        edge = min(max(0.5 * (values[j] + values[j + 1]), lower[j + 1]), upper[j])
        upper[values == values[j]] = lower[values == values[j + 1]] = edge
    return lower, upper


def _compute_integer_intervals(values: np.ndarray, steps: np.ndarray, half_to_even: bool) -> tuple[np.ndarray, ...]:
    """Values and intervals (lower, upper] for a family on the integers.

    A value such as 5.5 means that the rank falls where the sample passes from 5 or less to 6 or more. Its interval
    is empty.
    """
    is_integer, is_coarse = is_multiple(values, 1.0), steps > 1.0
    values = np.where(is_integer, np.rint(values), values)
    upper = np.floor(values)
    if not is_coarse.any():
        return values, upper - is_integer, upper
    # A quarter moves an edge past the integer on it: down to round halves up, or away from the even multiples.
    widths = np.maximum(steps, 1.0)
    is_even = is_multiple(values, 2.0 * widths)
    shifts = np.where(is_even, 0.25, -0.25) if half_to_even else -0.25
    has_halves = is_multiple(widths, 2.0) & is_multiple(values, widths)
    lower = values - 0.5 * widths - has_halves * (shifts if half_to_even else 0.25)
    lower, upper = _separate_intervals(values, lower, values + 0.5 * widths + has_halves * shifts)
    return values, np.ceil(lower) - 1.0, np.ceil(upper) - 1.0
