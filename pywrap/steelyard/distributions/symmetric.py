"""Symmetric location-scale families on the real line.

At the centre, each `select` takes the branch that matches the derivative of `abs` (+1 at 0) and of `minimum` (that
of its first argument at a tie).
"""

import math
from typing import Any

import numpy as np

from ..graph import Node, RandomNodeFactory, Shape
from . import special
from .base import TailDistribution
from .expressions import (
    INF,
    LOG_2,
    LOG_ROOT_2PI,
    NAN,
    clamp_positive,
    clamp_shape,
    clamp_with_log,
    expit,
    get_range,
    log,
    log1mexp,
    log1p_square,
    mask_invalid,
    propagate_nan,
    select,
    softplus,
)
from .gamma import draw_log_gamma
from .incomplete import convert_logit_to_tail
from .kernels import compute_log_rising_ratio
from .parameters import POSITIVE, REAL


class SymmetricDistribution(TailDistribution):
    """loc + scale * Z. A family gives the lower tail of Z, its inverse, and the standard deviation."""

    support = (-INF, INF)
    _standard_std: float
    loc: Any
    scale: Any

    def __init__(self, loc: Any = 0.0, scale: Any = 1.0) -> None:
        self._store_parameters(loc=(loc, REAL), scale=(scale, POSITIVE))

    def location_scale(self) -> tuple[Any, Any]:
        return self.loc, self.scale

    def _compute_standard_cdf(self, z: Any, logarithm: bool) -> Any:
        raise NotImplementedError

    def _compute_standard_ppf(self, q: Any) -> Any:
        raise NotImplementedError

    def _compute_tail(self, x: Any, upper: bool, logarithm: bool) -> Any:
        loc, scale = self.location_scale()
        return self._compute_standard_cdf((loc - x if upper else x - loc) / clamp_positive(scale), logarithm)

    def _unstandardize(self, z: Any, upper: bool = False) -> Any:
        loc, scale = self.location_scale()
        return loc - clamp_positive(scale) * z if upper else loc + clamp_positive(scale) * z

    def _compute_quantile(self, q: Any, upper: bool) -> Any:
        return self._unstandardize(self._compute_standard_ppf(q), upper)

    def mean(self) -> Any:
        return self._unstandardize(0.0 * self._standard_std)

    def std(self) -> Any:
        loc, scale = self.location_scale()
        return mask_invalid(scale) * self._standard_std + propagate_nan(loc)


class Normal(SymmetricDistribution):
    """The Normal distribution with mean `mu` and standard deviation `sigma`.

    Examples
    --------
    >>> print(f"{Normal(100, 15).cdf(130):.4f}")
    0.9772
    """

    _standard_std = 1.0
    mu: Any
    sigma: Any

    def __init__(self, mu: Any = 0.0, sigma: Any = 1.0) -> None:
        self._store_parameters(mu=(mu, REAL), sigma=(sigma, POSITIVE))

    def location_scale(self) -> tuple[Any, Any]:
        return self.mu, self.sigma

    def logpdf(self, x: Any) -> Any:
        sigma, log_sigma = clamp_with_log(self.sigma)
        return -0.5 * np.square((x - self.mu) / sigma) - (log_sigma + LOG_ROOT_2PI)

    def _compute_standard_cdf(self, z: Any, logarithm: bool) -> Any:
        return special.log_ndtr(z) if logarithm else special.ndtr(z)

    def _compute_standard_ppf(self, q: Any) -> Any:
        return special.ndtri(q)

    def _invert_log_tail(self, log_level: Any, upper: bool) -> Any:
        return self._unstandardize(special.ndtri_exp(log_level), upper)

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        return self.mu + mask_invalid(self.sigma) * noise.normal(shape)


class StudentT(SymmetricDistribution):
    """Student's t distribution with `df` degrees of freedom, centre `mu` and scale `sigma`.

    Examples
    --------
    >>> print(f"{StudentT(10, 0, 1).ppf(0.975):.4f}")
    2.2281
    """

    df: Any
    mu: Any
    sigma: Any

    def __init__(self, df: Any, mu: Any = 0.0, sigma: Any = 1.0) -> None:
        self._store_parameters(df=(df, POSITIVE), mu=(mu, REAL), sigma=(sigma, POSITIVE))

    def location_scale(self) -> tuple[Any, Any]:
        return self.mu, self.sigma

    def standard(self) -> "StudentT":
        return StudentT(self.df, 0.0, 1.0)

    @staticmethod
    def _compute_log_mode_density(df: Any) -> Any:
        """The log density of Z at 0."""
        return compute_log_rising_ratio(0.5 * df, 0.5) - LOG_ROOT_2PI

    def logpdf(self, x: Any) -> Any:
        df, (sigma, log_sigma) = clamp_shape(self.df), clamp_with_log(self.sigma)
        width = clamp_positive(sigma * np.sqrt(df))
        # The probability beyond 1e154 scales is about 10**(-154 df), which a prior with small df does reach.
        may_overflow = type(x) is Node and not x.depends_on_given and get_range(df)[0] < 0.25
        return -0.5 * (df + 1.0) * log1p_square((x - self.mu) / width, may_overflow) + (
            self._compute_log_mode_density(df) - log_sigma
        )

    def _compute_tail(self, x: Any, upper: bool, logarithm: bool) -> Any:
        z = (x - self.mu) / clamp_positive(self.sigma)
        return convert_logit_to_tail(special.stdtr_logit(clamp_shape(self.df), z), upper, logarithm)

    def _compute_standard_ppf(self, q: Any) -> Any:
        df, tail = clamp_shape(self.df), np.minimum(q, 1.0 - q)
        # Once z**2 dwarfs df, the tail is a power law: peak * df**((df - 1) / 2) * |z|**-df.
        log_ratio = (self._compute_log_mode_density(df) - 0.5 * log(df) - np.log(tail)) / df
        distance = select(log_ratio > 18.0, lambda: np.sqrt(df) * np.exp(log_ratio), lambda: -special.stdtrit(df, tail))
        return select(q > 0.5, distance, -distance)

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        half = 0.5 * clamp_shape(self.df)
        if get_range(half)[0] >= 1.0:
            scale_factor = np.sqrt(half / noise.gamma(half, shape))
        else:
            scale_factor = np.exp(0.5 * (log(half) - draw_log_gamma(noise, half, shape)))
        return self._unstandardize(noise.normal(shape) * scale_factor)

    def mean(self) -> Any:
        return self._unstandardize(select(self.df > 1.0, 0.0, NAN))

    def std(self) -> Any:
        df = clamp_shape(self.df)
        unit = select(df > 2.0, lambda: np.sqrt(df / (df - 2.0)), select(df > 1.0, INF, NAN))
        return clamp_positive(self.sigma) * unit + propagate_nan(self.mu)


class Cauchy(SymmetricDistribution):
    """The Cauchy distribution with median `loc` and quartiles `scale` away from it.

    Examples
    --------
    >>> print(Cauchy(0, 2).cdf(2))
    0.75
    """

    _standard_std = NAN

    def logpdf(self, x: Any) -> Any:
        scale, log_scale = clamp_with_log(self.scale)
        return -1.0 * log1p_square((x - self.loc) / scale) - (log_scale + math.log(math.pi))

    def _compute_standard_cdf(self, z: Any, logarithm: bool) -> Any:
        if not logarithm:
            return np.arctan2(1.0, -z) / math.pi
        tail = np.arctan2(1.0, abs(z)) / math.pi
        return select(z >= 0.0, lambda: np.log1p(-tail), lambda: np.log(tail))

    def _compute_standard_ppf(self, q: Any) -> Any:
        tail = np.minimum(q, 1.0 - q)
        central = tail > 0.25
        slope = np.tan(math.pi * select(central, 0.5 - tail, tail))
        distance = select(central, slope, 1.0 / slope)
        return select(q > 0.5, distance, -distance)

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        return self._unstandardize(noise.normal(shape) / noise.normal(shape))


class Laplace(SymmetricDistribution):
    """The Laplace distribution, with density exp(-|x - loc| / scale) / (2 scale).

    Examples
    --------
    >>> print(f"{Laplace(0, 1).sf(3):.4f}")
    0.0249
    """

    _standard_std = math.sqrt(2.0)

    def logpdf(self, x: Any) -> Any:
        scale, log_scale = clamp_with_log(self.scale)
        return (-1.0 / scale) * abs(x - self.loc) - (log_scale + LOG_2)

    def _compute_standard_cdf(self, z: Any, logarithm: bool) -> Any:
        tail = 0.5 * np.exp(-abs(z))
        return select(z >= 0.0, np.log1p(-tail), z - LOG_2) if logarithm else select(z >= 0.0, 1.0 - tail, tail)

    def _compute_standard_ppf(self, q: Any) -> Any:
        z = np.log(2.0 * np.minimum(q, 1.0 - q))
        return select(q > 0.5, -z, z)

    def _invert_log_tail(self, log_level: Any, upper: bool) -> Any:
        z = select(log_level > -LOG_2, -LOG_2 - np.log(-np.expm1(log_level)), log_level + LOG_2)
        return self._unstandardize(z, upper)


class Logistic(SymmetricDistribution):
    """The logistic distribution, with cdf 1 / (1 + exp(-(x - loc) / scale)).

    Examples
    --------
    >>> print(f"{Logistic(0, 1).ppf(0.75):.4f}")
    1.0986
    """

    _standard_std = math.pi / math.sqrt(3.0)

    def logpdf(self, x: Any) -> Any:
        scale, log_scale = clamp_with_log(self.scale)
        z = (-1.0 / scale) * abs(x - self.loc)
        return z - 2.0 * softplus(z) - log_scale

    def _compute_standard_cdf(self, z: Any, logarithm: bool) -> Any:
        return -softplus(-z) if logarithm else expit(z)

    def _compute_standard_ppf(self, q: Any) -> Any:
        return np.log(q / (1.0 - q))

    def _invert_log_tail(self, log_level: Any, upper: bool) -> Any:
        return self._unstandardize(log_level - log1mexp(log_level), upper)
