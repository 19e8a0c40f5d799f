"""Families given by their cumulative hazard."""

import math
from typing import Any

import numpy as np

from ..graph import RandomNodeFactory, Shape, multiply_zero_absorbing
from .base import TailDistribution
from .expressions import (
    HUGE,
    INF,
    SMALLEST,
    build_log_indicator,
    clamp_positive,
    clamp_shape,
    clamp_with_log,
    clip_below,
    get_range,
    is_symbolic,
    log,
    log1mexp,
    mask_invalid,
    restrict_support,
    select,
)
from .gamma import resolve_rate
from .kernels import log_gamma
from .parameters import POSITIVE


class HazardDistribution(TailDistribution):
    """A family given by its cumulative hazard H(x) = -log sf(x), which is Exponential(rate=1)."""

    def _compute_hazard(self, x: Any) -> Any:
        raise NotImplementedError

    def _invert_hazard(self, hazard: Any) -> Any:
        raise NotImplementedError

    def _compute_tail(self, x: Any, upper: bool, logarithm: bool) -> Any:
        logsf = -self._compute_hazard(x)
        if upper:
            return logsf if logarithm else np.exp(logsf)
        return log1mexp(logsf) if logarithm else -np.expm1(logsf)

    def _compute_quantile(self, q: Any, upper: bool) -> Any:
        return self._invert_hazard(0.0 - (np.log(q) if upper else np.log1p(-q)))

    def _invert_log_tail(self, log_level: Any, upper: bool) -> Any:
        return self._invert_hazard(-(log_level if upper else log1mexp(log_level)))

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        return self._invert_hazard(-np.log(noise.uniform(shape)))


class Exponential(HazardDistribution):
    """The exponential distribution. Name either `rate` or `scale`, which is the mean, 1 / rate.

    Examples
    --------
    >>> print(Exponential(rate=4).mean())
    0.25
    """

    support = (0.0, INF)
    rate: Any

    def __init__(self, *positional: Any, rate: Any = None, scale: Any = None) -> None:
        self._store_parameters(rate=(resolve_rate("Exponential", positional, rate, scale), POSITIVE))

    def location_scale(self) -> tuple[Any, Any]:
        return -clamp_with_log(self.rate)[1], 1.0

    def standard(self) -> "Exponential":
        return Exponential(rate=1.0)

    def logpdf(self, x: Any) -> Any:
        rate, log_rate = clamp_with_log(self.rate)
        return restrict_support(x, 0.0, INF, log_rate - rate * x)

    def _compute_hazard(self, x: Any) -> Any:
        return clamp_positive(self.rate) * clip_below(x, 0.0)

    def _invert_hazard(self, hazard: Any) -> Any:
        return hazard / clamp_positive(self.rate)

    def mean(self) -> Any:
        return 1.0 / mask_invalid(self.rate)

    def std(self) -> Any:
        return self.mean()


class Weibull(HazardDistribution):
    """The Weibull distribution, with sf exp(-(x / scale)**shape).

    Examples
    --------
    >>> print(f"{Weibull(2, 10).sf(10):.4f}")
    0.3679
    """

    support = (0.0, INF)
    shape: Any
    scale: Any

    def __init__(self, shape: Any, scale: Any) -> None:
        self._store_parameters(shape=(shape, POSITIVE), scale=(scale, POSITIVE))

    def logpdf(self, x: Any) -> Any:
        k, log_scale, log_x = clamp_shape(self.shape), clamp_with_log(self.scale)[1], log(x)
        hazard = np.exp(k * (log_x - log_scale))
        return restrict_support(
            x, 0.0, HUGE, multiply_zero_absorbing(k - 1.0, log_x) - hazard + (log(k) - k * log_scale)
        )

    def _compute_hazard(self, x: Any) -> Any:
        return np.exp(self._compute_log_hazard(x))

    def _compute_log_hazard(self, x: Any) -> Any:
        return clamp_shape(self.shape) * (log(clip_below(x, 0.0)) - clamp_with_log(self.scale)[1])

    def logcdf(self, x: Any) -> Any:
        log_hazard = self._compute_log_hazard(x)
        return select(log_hazard < -40.0, log_hazard, lambda: log1mexp(-np.exp(log_hazard)))

    def _invert_log_hazard(self, log_hazard: Any) -> Any:
        return np.exp(log(self.scale) + log_hazard / clamp_shape(self.shape))

    def _invert_hazard(self, hazard: Any) -> Any:
        return self._invert_log_hazard(np.log(hazard))

    def _invert_log_tail(self, log_level: Any, upper: bool) -> Any:
        is_deep_tail = not upper and log_level < -40.0
        return select(is_deep_tail, self._invert_log_hazard(log_level), super()._invert_log_tail(log_level, upper))

    def mean(self) -> Any:
        return np.exp(log(self.scale) + log_gamma(1.0 + 1.0 / clamp_shape(self.shape)))

    def std(self) -> Any:
        t = 1.0 / clamp_shape(self.shape)
        # log(1 + cv**2). For a large shape the difference cancels, and its series in ζ(2), ζ(3), ζ(4) is used.
        series = t * t * (math.pi**2 / 6 - t * (2 * 1.2020569031595942 - t * 3.5 * math.pi**4 / 90))
        log_second_moment = select(t < 3e-4, series, lambda: log_gamma(1.0 + 2.0 * t) - 2.0 * log_gamma(1.0 + t))
        return self.mean() * np.sqrt(np.expm1(log_second_moment))


class Pareto(HazardDistribution):
    """The Pareto distribution on [scale, inf), with sf (scale / x)**shape.

    Examples
    --------
    >>> print(Pareto(3, 2).mean())
    3.0
    """

    _widest_support = (0.0, INF)
    shape: Any
    scale: Any

    def __init__(self, shape: Any, scale: Any) -> None:
        self._store_parameters(shape=(shape, POSITIVE), scale=(scale, POSITIVE))

    @property
    def support(self) -> tuple[Any, Any]:
        return self.scale, INF

    def logpdf(self, x: Any) -> Any:
        a = clamp_shape(self.shape)
        # Measured from a constant near the scale, the terms that grow with the shape do not cancel.
        unit = self.scale if not is_symbolic(self.scale) else 1.0 if is_symbolic(x) else get_range(x)[0]
        unit = unit if np.ndim(unit) or 0.0 < unit < INF else 1.0
        offset = _compute_log_ratio(clamp_positive(self.scale), unit) if is_symbolic(self.scale) else 0.0
        value = (-1.0 - a) * _compute_log_ratio(x, unit) + (a * offset + log(a) - log(unit))
        return restrict_support(x, SMALLEST, INF, value + build_log_indicator(x, self.scale, INF))

    def _compute_hazard(self, x: Any) -> Any:
        scale = clamp_positive(self.scale)
        return clamp_shape(self.shape) * _compute_log_ratio(np.maximum(x, scale), scale)

    def _invert_hazard(self, hazard: Any) -> Any:
        return clamp_positive(self.scale) * np.exp(hazard / clamp_shape(self.shape))

    def mean(self) -> Any:
        a = clamp_shape(self.shape)
        return clamp_positive(self.scale) * (a / np.maximum(a - 1.0, 0.0))

    def std(self) -> Any:
        a = clamp_shape(self.shape)
        return self.mean() / np.sqrt(a) / np.sqrt(np.maximum(a - 2.0, 0.0))


def _compute_log_ratio(a: Any, b: Any) -> Any:
    """log(a / b), exact for a near b and finite when the ratio is not."""
    step = (a - b) / b
    return select(abs(step) < 0.5, lambda: np.log1p(step), lambda: log(a) - log(b))
