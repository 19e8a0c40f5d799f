"""The joint distribution of some order statistics of a sample.

At their values u = cdf(x) it is Dirichlet: n! times, for each segment, (its probability)**count / count!.
Fractional ranks take the same form (Stigler 1977, "Fractional order statistics, with applications").
"""

import math
from typing import Any

import numpy as np

from ...distributions import Distribution
from ...distributions.expressions import INF
from ...graph import as_value, broadcast_to, build_weighted_sum, concat, take
from ..bin_probabilities import compute_log_interval_probabilities
from .interval_integrals import (
    PositionDistribution,
    Spacings,
    has_low_degree,
    integrate_by_filtering,
    integrate_by_quadrature,
)
from .order_statistics import OrderStatistics

_MIN_LOG = -1e300


def build_quantile_likelihood(
    dist: Distribution, order_statistics: OrderStatistics, lower_bound: float, upper_bound: float
) -> Any:
    """The log density of the exact order statistics and probability of the others, with all points in bounds."""
    return _build_likelihood(dist, order_statistics, lower_bound, upper_bound, False)[0]


def build_likelihood_and_positions(
    dist: Distribution, order_statistics: OrderStatistics, lower_bound: float, upper_bound: float
) -> tuple[Any, PositionDistribution | None]:
    """The same, and the distribution of the positions within the intervals (None if all are exact)."""
    return _build_likelihood(dist, order_statistics, lower_bound, upper_bound, True)


def _build_likelihood(
    dist: Distribution, order_statistics: OrderStatistics, lower_bound: float, upper_bound: float, needs_positions: bool
) -> tuple[Any, Any]:
    counts, exact = order_statistics.counts, order_statistics.exact
    n = counts.sum() + len(exact)
    value = math.lgamma(n + 1.0) - sum(math.lgamma(count + 1.0) for count in counts)
    if exact.any():
        value = value + build_weighted_sum(_build_log_density(dist, order_statistics.values[exact], n))
    starts, ends = np.append(lower_bound, order_statistics.upper), np.append(order_statistics.lower, upper_bound)
    if exact.all():
        return value + _sum_weighted_logs(
            compute_log_interval_probabilities(dist, starts[counts != 0], ends[counts != 0]), counts[counts != 0]
        ), None

    size = len(counts)
    log_masses = compute_log_interval_probabilities(
        dist, np.append(starts, order_statistics.lower), np.append(ends, order_statistics.upper)
    )
    value = value + build_weighted_sum(take(log_masses, size + np.flatnonzero(~exact)))
    # A segment spans the interval before it, a gap and the interval after it. A tie has one interval and no gap.
    log_masses, empty_index = concat([log_masses, -INF]), 2 * size - 1
    interval_indices = size + np.arange(size - 1)
    before, gap = take(log_masses, np.append(empty_index, interval_indices)), take(log_masses, np.arange(size))
    after = take(log_masses, np.where(order_statistics.tied, empty_index, np.append(interval_indices, empty_index)))
    log_totals = np.logaddexp(np.logaddexp(before, after), gap)
    value = value + _sum_weighted_logs(take(log_totals, np.flatnonzero(counts)), counts[counts != 0])
    log_totals = np.maximum(log_totals, _MIN_LOG)
    before, gap, after = (np.maximum(np.exp(part - log_totals), 1e-100) for part in (before, gap, after))
    spacings = Spacings(
        before, gap - order_statistics.tied, after + order_statistics.tied, counts, order_statistics.tied
    )
    if has_low_degree(spacings) and not needs_positions:
        return value + integrate_by_quadrature(spacings), None

    # Unconstrained, an order statistic would lie where the cdf equals its rank / (n + 1).
    masses = np.exp(log_masses)
    is_below = (
        np.tril(np.ones((size - 1, size))),
        np.tril(np.ones((size - 1, size - 1)), -1) * ~order_statistics.tied[1:],
    )
    expected = np.cumsum(counts + 1.0)[:-1] / (n + 1.0)
    start = (expected - np.hstack([*is_below, np.zeros((size - 1, 1))]) @ masses) / np.maximum(
        take(masses, interval_indices), 1e-300
    )
    integral, positions = integrate_by_filtering(spacings, np.clip(start, 0.0, 1.0))
    return value + (integrate_by_quadrature(spacings) if has_low_degree(spacings) else integral), positions


def _build_log_density(dist: Distribution, values: np.ndarray, n: float) -> Any:
    if not dist.discrete:
        return broadcast_to(as_value(dist.logpdf(values)), values.shape)
    # A rank falls between two integers over a range of the cdf that is 1 / n long where the points
    # are dense, and about as long as the probability of one integer where they are sparse.
    near = np.logaddexp(dist.logpdf(np.floor(values)), dist.logpdf(np.ceil(values))) - math.log(4.0)
    return -np.logaddexp(math.log(n), -near)


def _sum_weighted_logs(logs: Any, counts: np.ndarray) -> Any:
    if not len(counts):
        return 0.0
    return (
        build_weighted_sum(logs, counts)
        if counts.min() > 0.0
        else build_weighted_sum(np.where(logs == -INF, -INF, logs * counts))
    )
