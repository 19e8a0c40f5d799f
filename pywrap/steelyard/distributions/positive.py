"""Positive transforms of the Normal and Cauchy families."""

import math
from typing import Any

import numpy as np

from ..graph import RandomNodeFactory, Shape
from . import special
from .base import StrictlyPositiveDistribution, TailDistribution
from .expressions import (
    INF,
    LOG_2,
    LOG_ROOT_2PI,
    SMALLEST,
    clamp_positive,
    clamp_with_log,
    clip_below,
    log,
    log1p_square,
    mask_invalid,
    restrict_support,
    select,
)
from .parameters import POSITIVE, REAL


class LogNormal(StrictlyPositiveDistribution):
    """The distribution of exp(Y), where Y is Normal(mu, sigma).

    Examples
    --------
    >>> print(f"{LogNormal(0, 1).mean():.4f}")
    1.6487
    """

    mu: Any
    sigma: Any

    def __init__(self, mu: Any = 0.0, sigma: Any = 1.0) -> None:
        self._store_parameters(mu=(mu, REAL), sigma=(sigma, POSITIVE))

    def location_scale(self) -> tuple[Any, Any]:
        return self.mu, self.sigma

    def logpdf(self, x: Any) -> Any:
        (sigma, log_sigma), log_x = clamp_with_log(self.sigma), log(x)
        value = -0.5 * np.square((log_x - self.mu) / sigma) - log_x - (log_sigma + LOG_ROOT_2PI)
        return restrict_support(x, SMALLEST, INF, value)

    def _compute_tail(self, x: Any, upper: bool, logarithm: bool) -> Any:
        log_x = log(clip_below(x, 0.0))
        z = (self.mu - log_x if upper else log_x - self.mu) / clamp_positive(self.sigma)
        return special.log_ndtr(z) if logarithm else special.ndtr(z)

    def _unstandardize(self, z: Any, upper: bool) -> Any:
        return np.exp(self.mu + clamp_positive(self.sigma) * (-z if upper else z))

    def _compute_quantile(self, q: Any, upper: bool) -> Any:
        return self._unstandardize(special.ndtri(q), upper)

    def _invert_log_tail(self, log_level: Any, upper: bool) -> Any:
        return self._unstandardize(special.ndtri_exp(log_level), upper)

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        return np.exp(self.mu + mask_invalid(self.sigma) * noise.normal(shape))

    def mean(self) -> Any:
        return np.exp(self.mu + 0.5 * np.square(mask_invalid(self.sigma)))

    def std(self) -> Any:
        variance = np.square(mask_invalid(self.sigma))
        return np.exp(self.mu + variance) * np.sqrt(-np.expm1(-variance))


class HalfNormal(TailDistribution):
    """The distribution of |Y|, where Y is Normal(0, sigma).

    Examples
    --------
    >>> print(f"{HalfNormal(1).ppf(0.95):.4f}")
    1.9600
    """

    support = (0.0, INF)
    sigma: Any

    def __init__(self, sigma: Any = 1.0) -> None:
        self._store_parameters(sigma=(sigma, POSITIVE))

    def location_scale(self) -> tuple[Any, Any]:
        return clamp_with_log(self.sigma)[1], 1.0

    def logpdf(self, x: Any) -> Any:
        sigma, log_sigma = clamp_with_log(self.sigma)
        return restrict_support(x, 0.0, INF, -0.5 * np.square(x / sigma) - (log_sigma + (LOG_ROOT_2PI - LOG_2)))

    def _compute_tail(self, x: Any, upper: bool, logarithm: bool) -> Any:
        z = clip_below(x, 0.0) / clamp_positive(self.sigma)
        below, above = lambda: special.erf(z * math.sqrt(0.5)), lambda: special.erfc(z * math.sqrt(0.5))
        if not logarithm:
            return above() if upper else below()
        if upper:
            return select(z < 0.5, lambda: np.log1p(-below()), lambda: special.log_ndtr(-z) + LOG_2)
        return select(z < 0.5, lambda: np.log(below()), lambda: np.log1p(-above()))

    def _compute_quantile(self, q: Any, upper: bool) -> Any:
        return clamp_positive(self.sigma) * (math.sqrt(2.0) * (abs(special.erfcinv(q)) if upper else special.erfinv(q)))

    def _invert_log_tail(self, log_level: Any, upper: bool) -> Any:
        if upper:
            return clamp_positive(self.sigma) * abs(special.ndtri_exp(log_level - LOG_2))
        return self.ppf(np.exp(log_level))

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        return mask_invalid(self.sigma) * abs(noise.normal(shape))

    def mean(self) -> Any:
        return mask_invalid(self.sigma) * math.sqrt(2.0 / math.pi)

    def std(self) -> Any:
        return mask_invalid(self.sigma) * math.sqrt(1.0 - 2.0 / math.pi)


class HalfCauchy(TailDistribution):
    """The distribution of |Y|, where Y is Cauchy(0, scale). Its median is `scale`.

    Examples
    --------
    >>> print(HalfCauchy(5).cdf(5))
    0.5
    """

    support = (0.0, INF)
    scale: Any

    def __init__(self, scale: Any = 1.0) -> None:
        self._store_parameters(scale=(scale, POSITIVE))

    def location_scale(self) -> tuple[Any, Any]:
        return clamp_with_log(self.scale)[1], 1.0

    def logpdf(self, x: Any) -> Any:
        scale, log_scale = clamp_with_log(self.scale)
        return restrict_support(x, 0.0, INF, -1.0 * log1p_square(x / scale) - (log_scale + math.log(0.5 * math.pi)))

    def _compute_tail(self, x: Any, upper: bool, logarithm: bool) -> Any:
        z = abs(clip_below(x, 0.0)) / clamp_positive(self.scale)
        z = 1.0 / z if upper else z
        if not logarithm:
            return np.arctan(z) / (0.5 * math.pi)
        smaller = np.arctan(np.minimum(z, 1.0 / z)) / (0.5 * math.pi)
        return select(z > 1.0, np.log1p(-smaller), np.log(smaller))

    def _compute_quantile(self, q: Any, upper: bool) -> Any:
        slope = np.tan(0.5 * math.pi * np.minimum(q, 1.0 - q))
        return clamp_positive(self.scale) * select(q <= 0.5 if upper else q > 0.5, 1.0 / slope, slope)

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        return mask_invalid(self.scale) * abs(noise.normal(shape) / noise.normal(shape))

    def mean(self) -> Any:
        return clamp_positive(self.scale) * INF

    def std(self) -> Any:
        return self.mean()
