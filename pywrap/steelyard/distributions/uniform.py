"""The uniform families."""

import math
from typing import Any

import numpy as np

from ..graph import Node, RandomNodeFactory, Shape, get_shape
from .base import TailDistribution
from .expressions import (
    HUGE,
    INF,
    build_log_indicator,
    clamp_positive,
    log,
    mask_invalid,
    propagate_nan,
    restrict_support,
    select,
)
from .parameters import INTEGER, REAL, raise_if_any


class UniformBase(TailDistribution):
    lower: Any
    upper: Any

    @property
    def support(self) -> tuple[Any, Any]:
        return self.lower, self.upper

    def _compute_width(self) -> Any:
        raise NotImplementedError

    def _split_width(self, x: Any) -> tuple[Any, Any]:
        """How much of the width is at or below x, and how much is above."""
        raise NotImplementedError

    def logpdf(self, x: Any) -> Any:
        value = build_log_indicator(x, self.lower, self.upper) - log(self._compute_width())
        if type(x) is Node or np.isnan(x).any() or get_shape(value) != get_shape(x):
            value = value + propagate_nan(x)
        return restrict_support(x, -INF, INF, value, integer=True) if self.discrete else value

    def _compute_tail(self, x: Any, upper: bool, logarithm: bool) -> Any:
        width = self._compute_width()
        tail, other = (np.clip(fraction / width, 0.0, 1.0) for fraction in self._split_width(x)[:: -1 if upper else 1])
        return select(tail > 0.5, np.log1p(-other), np.log(tail)) if logarithm else tail


class Uniform(UniformBase):
    """The uniform distribution on [lower, upper].

    Examples
    --------
    >>> print(Uniform(2, 6).cdf(3))
    0.25
    """

    def __init__(self, lower: Any = 0.0, upper: Any = 1.0) -> None:
        self._store_parameters(lower=(lower, REAL), upper=(upper, REAL))
        lower, upper = self.lower, self.upper
        if type(lower) is float and type(upper) is float and 0.0 < upper - lower < INF:
            return
        if type(lower) is not Node and type(upper) is not Node:
            raise_if_any(lower >= upper, "Uniform: lower must be below upper, but they are {} and {}{at}", lower, upper)
            too_wide = 0.5 * upper - 0.5 * lower > 0.5 * HUGE
            raise_if_any(too_wide, "Uniform: the width from {} to {}{at} overflows; rescale", lower, upper)

    def _compute_width(self) -> Any:
        return clamp_positive(self.upper - self.lower)

    def _split_width(self, x: Any) -> tuple[Any, Any]:
        return x - self.lower, self.upper - x

    def _compute_quantile(self, q: Any, upper: bool) -> Any:
        width = mask_invalid(self.upper - self.lower)
        start, end, step = (self.upper, self.lower, -width) if upper else (self.lower, self.upper, width)
        return select(q > 0.5, end - step * (1.0 - q), start + step * q)

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        return self.lower + mask_invalid(self.upper - self.lower) * noise.uniform(shape)

    def mean(self) -> Any:
        return self.lower + 0.5 * self._compute_width()

    def std(self) -> Any:
        return self._compute_width() / math.sqrt(12.0)


class DiscreteUniform(UniformBase):
    """Equal probabilities on the integers from `lower` to `upper`, both included.

    Examples
    --------
    >>> print(DiscreteUniform(1, 6).mean())
    3.5
    """

    discrete = True

    def __init__(self, lower: Any, upper: Any) -> None:
        self._store_parameters(lower=(lower, INTEGER), upper=(upper, INTEGER))
        message = "DiscreteUniform: lower must not be above upper, but they are {} and {}{at}"
        raise_if_any(self.lower > self.upper, message, self.lower, self.upper)

    def _compute_width(self) -> Any:
        lower, upper = (mask_invalid(end, -HUGE, HUGE, integer=True) for end in self.support)
        return mask_invalid(upper - lower) + 1.0

    def _split_width(self, x: Any) -> tuple[Any, Any]:
        x = np.floor(x)
        return x - self.lower + 1.0, self.upper - x

    def _compute_quantile(self, q: Any, upper: bool) -> Any:
        width = self._compute_width()
        # The product may round across an integer, so the neighbours are tested with the arithmetic of cdf and sf.
        steps = np.rint(q * width)
        if upper:
            x = self.upper - select(steps / width > q, steps - 1.0, steps)
        else:
            x = self.lower + select(steps / width < q, steps, steps - 1.0)
        return np.maximum(x, self.lower)

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        return self.lower + np.floor(self._compute_width() * noise.uniform(shape))

    def mean(self) -> Any:
        return self.lower + 0.5 * (self._compute_width() - 1.0)

    def std(self) -> Any:
        return np.sqrt((np.square(self._compute_width()) - 1.0) / 12.0)
