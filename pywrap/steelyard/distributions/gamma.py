"""The families that are built from gamma variables."""

from typing import Any

import numpy as np

from ..graph import RandomNodeFactory, Shape, multiply_zero_absorbing
from . import special
from .base import StrictlyPositiveDistribution, TailDistribution
from .expressions import (
    HUGE,
    INF,
    SMALLEST,
    clamp_positive,
    clamp_shape,
    clamp_with_log,
    compute_reciprocal,
    expit,
    get_range,
    is_symbolic,
    log,
    log1mexp,
    mask_invalid,
    restrict_support,
)
from .incomplete import compute_beta_tail, compute_gamma_tail, compute_rounded_beta_tail, exceeds_scipy_range
from .kernels import (
    compute_log_beta_density,
    compute_log_gamma_density,
    find_centre,
    log_beta,
    log_gamma,
    needs_stable_form,
)
from .parameters import POSITIVE, UnnamedParameterError, check_parameter, require_exactly_one


def draw_log_gamma(noise: RandomNodeFactory, a: Any, shape: Shape) -> Any:
    """The logarithm of a Gamma(a) draw, which for small a is finite though the draw would round to 0."""
    if get_range(a)[0] >= 1.0:
        return np.log(noise.gamma(a, shape))
    # Gamma(a) is Gamma(a + 1) * U**(1 / a).
    return np.log(noise.gamma(a + 1.0, shape)) + np.log(noise.uniform(shape)) / np.maximum(a, 1e-300)


def draw_beta(noise: RandomNodeFactory, a: Any, b: Any, shape: Shape) -> Any:
    a, b = clamp_shape(a), clamp_shape(b)
    if min(get_range(a)[0], get_range(b)[0]) >= 1.0:
        first = noise.gamma(a, shape)
        return first / (first + noise.gamma(b, shape))
    return expit(draw_log_gamma(noise, a, shape) - draw_log_gamma(noise, b, shape))


def resolve_rate(family: str, positional: tuple[Any, ...], rate: Any, scale: Any) -> Any:
    if positional:
        raise UnnamedParameterError(
            f"{family}: name the parameter, as rate= or scale= (1 / rate); conventions differ on its order"
        )
    require_exactly_one(family, rate=rate, scale=scale)
    return rate if scale is None else compute_reciprocal(check_parameter(scale, POSITIVE, f"{family}: scale"))


class Gamma(TailDistribution):
    """The gamma distribution, with mean shape / rate. Name either `rate` or `scale`, which is 1 / rate.

    Examples
    --------
    >>> print(Gamma(3, rate=2).mean(), Gamma(3, scale=2).mean())
    1.5 6.0
    """

    support = (0.0, INF)
    shape: Any
    rate: Any

    def __init__(self, shape: Any, *positional: Any, rate: Any = None, scale: Any = None) -> None:
        self._store_parameters(shape=(shape, POSITIVE), rate=(resolve_rate("Gamma", positional, rate, scale), POSITIVE))

    def logpdf(self, x: Any) -> Any:
        a, (rate, log_rate) = clamp_shape(self.shape), clamp_with_log(self.rate)
        if not needs_stable_form((a,), x, rate):
            value = multiply_zero_absorbing(a - 1.0, log(x)) - rate * x + a * log_rate - log_gamma(a)
        else:
            centre = find_centre(x, a, rate)
            point = x if centre is None else centre
            value = compute_log_gamma_density(a, np.minimum(rate * point, HUGE), log_rate + log(point)) + log_rate
            if centre is not None and np.ndim(x):
                value = value + (a - 1.0) * np.log1p((x - centre) / centre) - rate * (x - centre)
        return restrict_support(x, 0.0, HUGE, value)

    def _compute_tail(self, x: Any, upper: bool, logarithm: bool) -> Any:
        return compute_gamma_tail(
            clamp_shape(self.shape), clamp_positive(self.rate) * np.maximum(x, 0.0), upper, logarithm
        )

    def _compute_quantile(self, q: Any, upper: bool) -> Any:
        if exceeds_scipy_range(self.shape):
            return super()._compute_quantile(q, upper)
        inverse = special.gammainccinv if upper else special.gammaincinv
        return inverse(clamp_shape(self.shape), q) / clamp_positive(self.rate)

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        if get_range(self.shape)[0] >= 1.0:
            return noise.gamma(self.shape, shape) / mask_invalid(self.rate)
        return np.exp(draw_log_gamma(noise, clamp_shape(self.shape), shape) - log(self.rate))

    def mean(self) -> Any:
        return mask_invalid(self.shape) / mask_invalid(self.rate)

    def std(self) -> Any:
        return np.sqrt(self.shape) / mask_invalid(self.rate)


class InverseGamma(StrictlyPositiveDistribution):
    """The distribution of scale / G, where G is Gamma(shape, rate=1).

    Examples
    --------
    >>> print(InverseGamma(3, 4).mean())
    2.0
    """

    shape: Any
    scale: Any

    def __init__(self, shape: Any, scale: Any) -> None:
        self._store_parameters(shape=(shape, POSITIVE), scale=(scale, POSITIVE))

    def logpdf(self, x: Any) -> Any:
        a, (scale, log_scale) = clamp_shape(self.shape), clamp_with_log(self.scale)
        if not needs_stable_form((a,), x, scale):
            value = (-1.0 - a) * log(x) - scale * (1.0 / x) + a * log_scale - log_gamma(a)
        else:
            centre = find_centre(x, a, scale)
            point = x if centre is None else centre
            value = compute_log_gamma_density(a + 2.0, np.minimum(scale / point, HUGE), log_scale - log(point))
            value = value + (log(a) + np.log1p(a) - log_scale)
            if centre is not None and np.ndim(x):
                step = (x - centre) / centre
                value = value - (a + 1.0) * np.log1p(step) + scale * (step / x)
        return restrict_support(x, SMALLEST, INF, value)

    def _compute_tail(self, x: Any, upper: bool, logarithm: bool) -> Any:
        y = clamp_positive(self.scale) / abs(np.maximum(x, 0.0))
        return compute_gamma_tail(clamp_shape(self.shape), y, not upper, logarithm)

    def _compute_quantile(self, q: Any, upper: bool) -> Any:
        if exceeds_scipy_range(self.shape):
            return super()._compute_quantile(q, upper)
        inverse = special.gammaincinv if upper else special.gammainccinv
        return clamp_positive(self.scale) / inverse(clamp_shape(self.shape), q)

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        if get_range(self.shape)[0] >= 1.0:
            return mask_invalid(self.scale) / noise.gamma(self.shape, shape)
        return np.exp(log(self.scale) - draw_log_gamma(noise, clamp_shape(self.shape), shape))

    def mean(self) -> Any:
        return clamp_positive(self.scale) / np.maximum(mask_invalid(self.shape) - 1.0, 0.0)

    def std(self) -> Any:
        return self.mean() / np.sqrt(np.maximum(self.shape - 2.0, 0.0))


class Beta(TailDistribution):
    """The beta distribution on [0, 1], with mean a / (a + b).

    Examples
    --------
    >>> print(Beta(2, 4).sf(0.5))
    0.1875
    """

    support = (0.0, 1.0)
    a: Any
    b: Any

    def __init__(self, a: Any, b: Any) -> None:
        self._store_parameters(a=(a, POSITIVE), b=(b, POSITIVE))

    def logpdf(self, x: Any) -> Any:
        a, b = clamp_shape(self.a), clamp_shape(self.b)
        if not needs_stable_form((a, b), x):
            value = (
                multiply_zero_absorbing(a - 1.0, log(x))
                + multiply_zero_absorbing(b - 1.0, np.log1p(-x))
                - log_beta(a, b)
            )
        else:
            centre = find_centre(x, a, b) if get_range(x)[1] < 1.0 else None
            point = x if centre is None else centre
            value = compute_log_beta_density(a, b, point, 1.0 - point, log(point), np.log1p(-point))
            if centre is not None and np.ndim(x):
                step = x - centre
                value = value + (a - 1.0) * np.log1p(step / centre) + (b - 1.0) * np.log1p(step / (centre - 1.0))
        return restrict_support(x, 0.0, 1.0, value)

    def _compute_tail(self, x: Any, upper: bool, logarithm: bool) -> Any:
        a, b, x = clamp_shape(self.a), clamp_shape(self.b), np.clip(x, 0.0, 1.0)
        if not logarithm and not is_symbolic(a, b, x):
            return compute_rounded_beta_tail(a, b, x, 1.0 - x, upper)
        return compute_beta_tail(a, b, log(x) - np.log1p(-x), upper, logarithm)

    def _compute_quantile(self, q: Any, upper: bool) -> Any:
        return self._invert_logit(log(q) - np.log1p(-q), upper)

    def _invert_log_tail(self, log_level: Any, upper: bool) -> Any:
        return self._invert_logit(log_level - log1mexp(log_level), upper)

    def _invert_logit(self, logit: Any, upper: bool) -> Any:
        a, b = clamp_shape(self.a), clamp_shape(self.b)
        return expit(special.betainc_logit_inverse(a, b, -logit if upper else logit))

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        return draw_beta(noise, self.a, self.b, shape)

    def mean(self) -> Any:
        a, b = clamp_shape(self.a), clamp_shape(self.b)
        return a / (a + b)

    def std(self) -> Any:
        a, b = clamp_shape(self.a), clamp_shape(self.b)
        return np.sqrt(a) * np.sqrt(b) / (a + b) / np.sqrt(a + b + 1.0)
