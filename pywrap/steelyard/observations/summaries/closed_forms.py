"""The families for which the distribution of a sample's mean, or of its mean and sd, has a closed form."""

import math
from typing import Any

import numpy as np

from ...distributions import Bernoulli, Binomial, Distribution, Exponential, Gamma, Normal, Poisson
from ...distributions.expressions import mask_invalid
from .summary_statistics import SummaryStatistics


def build_closed_form(dist: Any, statistics: SummaryStatistics) -> Any:
    """The log density of the reported mean and sd alone, averaged over their rounding. None if it is not known."""
    n, mean, sd, resolution = statistics.n, statistics.mean, statistics.sd, statistics.resolution
    if type(dist) is Normal:
        value: Any = 0.0
        if mean is not None:
            value = _build_log_mean_density(Normal(dist.mu, dist.sigma / math.sqrt(n)), mean, resolution.mean)
        if sd is not None:
            variance = Gamma(0.5 * (n - 1.0), rate=0.5 * (n - 1.0) / np.square(mask_invalid(dist.sigma)))
            middle, width, slope = statistics.compute_variance_interval()
            value = value + _build_log_mean_density(variance, middle, width) + math.log(slope)
        return value
    if mean is None or sd is not None or (distribution := _get_sum_distribution(dist, n)) is None:
        return None
    if not dist.discrete:
        return _build_log_mean_density(distribution, n * mean, n * resolution.mean) + math.log(n)
    step = max(n * resolution.mean, 1.0)
    if step == 1.0:
        return distribution.logpdf(np.rint(n * mean)) + math.log(n)
    return _build_log_mean_density(distribution, n * mean - 1e-9 * step, step) + math.log(n)


def _build_log_mean_density(distribution: Distribution, x: float, step: float) -> Any:
    return (
        distribution.log_probability(x - 0.5 * step, x + 0.5 * step) - math.log(step)
        if step
        else distribution.logpdf(x)
    )


def _get_sum_distribution(dist: Any, n: float) -> Distribution | None:
    if type(dist) in (Exponential, Gamma):
        return Gamma(n * getattr(dist, "shape", 1.0), rate=dist.rate)
    if type(dist) in (Bernoulli, Binomial):
        return Binomial(n * getattr(dist, "n", 1.0), dist.p, logit=dist.logit)
    return Poisson(n * dist.rate) if type(dist) is Poisson else None
