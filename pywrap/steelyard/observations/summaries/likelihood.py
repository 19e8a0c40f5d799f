"""A summary's log-likelihood: that of its quantiles, and then that of its mean and sd given them."""

import math
from typing import Any

import numpy as np

from ...distributions import Distribution, Normal
from ...errors import ModelError
from ...graph import build_weighted_sum
from .closed_forms import build_closed_form
from .moment_likelihood import build_moment_likelihood
from .order_statistics import OrderStatistics, build_order_statistics
from .quadrature_grid import build_grid
from .quantile_likelihood import build_likelihood_and_positions, build_quantile_likelihood
from .rounding import is_multiple
from .summary_statistics import SummaryStatistics

# A Normal's mean and sd are taken as sufficient if they are rounded to at most this fraction of their sampling errors.
_MAX_SUFFICIENT_STEP = 0.5


@np.errstate(all="ignore")
def build_log_likelihood(
    dist: Distribution, statistics: SummaryStatistics, lower_bound: float, upper_bound: float
) -> Any:
    """A probability in the rounded quantiles, and a density in everything else."""
    if not len(statistics.ranks) and (value := build_closed_form(dist, statistics)) is not None:
        return build_weighted_sum(value)
    if type(dist) is Normal and _has_sufficient_moments(statistics):
        # The quantiles add the same term at any value of the parameters.
        fitted = Normal(statistics.mean, statistics.sd)
        joint = _build_general_likelihood(fitted, statistics, lower_bound, upper_bound)
        return build_weighted_sum(build_closed_form(dist, statistics)) + (joint - build_closed_form(fitted, statistics))
    return _build_general_likelihood(dist, statistics, lower_bound, upper_bound)


def _has_sufficient_moments(statistics: SummaryStatistics) -> bool:
    if statistics.mean is None or not statistics.sd:
        return False
    step = max(statistics.resolution.mean, math.sqrt(2.0) * statistics.resolution.sd)
    return step <= _MAX_SUFFICIENT_STEP * statistics.sd / math.sqrt(statistics.n)


def _build_general_likelihood(
    dist: Distribution, statistics: SummaryStatistics, lower_bound: float, upper_bound: float
) -> Any:
    # Software rounds halves either up or to the even multiple. Where that matters, both rules are equally likely.
    steps = statistics.resolution.quantiles
    has_halves = dist.discrete and bool(((steps > 1.0) & is_multiple(steps, 2.0)).any())
    values, errors = [], []
    for half_to_even in (False, True)[: 1 + has_halves]:
        try:
            order_statistics = build_order_statistics(statistics, dist, lower_bound, upper_bound, half_to_even)
        except ModelError as error:
            errors.append(error)
            continue
        exclusive_bound = lower_bound - bool(dist.discrete)
        value = _build_joint_likelihood(dist, statistics, order_statistics, exclusive_bound, upper_bound)
        if not dist.discrete and steps.any() and order_statistics.exact.all():
            value = value + float(np.log(steps).sum())  # The midpoint rule.
        values.append(value)
    if not values:
        raise errors[0]
    return (np.logaddexp(*values) if len(values) == 2 else values[0]) - has_halves * math.log(2.0)


def _build_joint_likelihood(
    dist: Distribution,
    statistics: SummaryStatistics,
    order_statistics: OrderStatistics,
    lower_bound: float,
    upper_bound: float,
) -> Any:
    """Every point lies in (lower_bound, upper_bound]."""
    if (statistics.mean is None and statistics.sd is None) or order_statistics.counts.sum() < 1e-9:
        return build_quantile_likelihood(dist, order_statistics, lower_bound, upper_bound)
    grid = build_grid(statistics, order_statistics.clip_counts(), dist, lower_bound, upper_bound)
    start, end = grid.edges[0], grid.edges[-1]
    if statistics.mean is None and not len(statistics.ranks):
        start, end = (np.clip(edge + grid.shift, lower_bound, upper_bound) for edge in (start, end))
        value, positions = statistics.n * build_weighted_sum(dist.log_probability(start, end)), None
    else:
        value, positions = build_likelihood_and_positions(dist, order_statistics, start, end)
    conditional = build_moment_likelihood(dist, statistics, order_statistics.clip_counts(), grid, positions)
    return np.where(value == -math.inf, -math.inf, value + conditional)
