"""Any univariate distribution, restricted to an interval."""

import copy
from typing import Any

import numpy as np

from ..errors import ModelError
from ..graph import Node, RandomNodeFactory, Shape, as_value
from .base import TailDistribution
from .callbacks import get_symbolic_parameters
from .categorical import compute_log_probabilities
from .expressions import (
    INF,
    LOG_2,
    NAN,
    build_log_indicator,
    is_symbolic,
    log1mexp,
    propagate_nan,
    restrict_support,
    select,
)
from .intervals import evaluate_log_tail
from .mixture import Mixture
from .multivariate import split_columns
from .parameters import EXTENDED, raise_if_any
from .scipy_adapter import as_distribution
from .tail_quadrature import add_tail_quadrature


class Truncated(TailDistribution):
    """`dist`, given that its value lies between `lower` and `upper`, both included.

    Parameters
    ----------
    dist : distribution
        Steelyard's or SciPy's, continuous or discrete.
    lower, upper : array_like, optional
        The bounds, which may be unknowns. By default there is none.

    Examples
    --------
    >>> from steelyard import Normal
    >>> print(f"{Truncated(Normal(0, 1), lower=-40, upper=-39).logpdf(-39.9):.6f}")
    -31.840782
    """

    lower: Any
    upper: Any

    def __init__(self, dist: Any, lower: Any = None, upper: Any = None) -> None:
        self.dist: Any = as_distribution(dist)._restrict_to_support()
        if self.dist.event_shape:
            raise ModelError(f"Truncated takes a univariate distribution, not {self.dist!r}; use sy.require")
        if not self.dist.proper:
            raise ModelError(
                f"Truncated: {self.dist!r} is improper. Write sy.Uniform(lower, upper) for two bounds, and "
                "lower + sy.sample(name, sy.HalfFlat()) for one"
            )
        lower, upper = -INF if lower is None else lower, INF if upper is None else upper
        self._store_parameters(lower=(lower, EXTENDED), upper=(upper, EXTENDED))
        _ = self.batch_shape
        if not is_symbolic(self.lower, self.upper):
            message = "Truncated: lower must be below upper, but they are {} and {}{at}"
            invalid_mask = self.lower > self.upper if self.discrete else self.lower >= self.upper
            raise_if_any(invalid_mask, message, self.lower, self.upper)
            if not get_symbolic_parameters(self.dist):
                message = "Truncated: the distribution has no probability between {} and {}{at}; widen the bounds"
                raise_if_any(~np.greater(self._compute_log_mass(), -INF), message, self.lower, self.upper)

    discrete = property(lambda self: self.dist.discrete)
    _atoms = property(lambda self: self.dist._atoms)
    _has_atoms = property(lambda self: self.dist._has_atoms)
    _is_integer_valued = property(lambda self: self.dist._is_integer_valued)

    def _intersect_support(self, support: Any, lower: Any, upper: Any) -> tuple[Any, Any]:
        if self.discrete and self._is_integer_valued:
            lower, upper = np.ceil(lower), np.floor(upper)
        return _select_tighter_bound(np.maximum, lower, support[0], -INF), _select_tighter_bound(
            np.minimum, upper, support[1], INF
        )

    @property
    def support(self) -> tuple[Any, Any]:
        return self._intersect_support(self.dist.support, self.lower, self.upper)

    def _get_constant_support(self) -> tuple[Any, Any]:
        lower, upper = (
            -INF if is_symbolic(self.lower) else self.lower,
            INF if is_symbolic(self.upper) else self.upper,
        )
        return self._intersect_support(self.dist._get_constant_support(), lower, upper)

    def _compute_log_mass(self) -> Any:
        with np.errstate(all="ignore"):
            mass = add_tail_quadrature(self.dist).log_probability(self._get_predecessor(self.lower), self.upper)
        return select(self.lower > self.upper, NAN, mass) if is_symbolic(self.lower, self.upper) else mass

    def _divide_by_mass(self, log_value: Any) -> Any:
        """A log probability or density, divided by the mass. A particle that leaves no mass gets -inf."""
        mass = self._compute_log_mass()
        return log_value - select(mass == -INF, INF, mass)

    def logpdf(self, x: Any) -> Any:
        value = self._divide_by_mass(self.dist.logpdf(x))
        if is_symbolic(self.lower, self.upper):
            return value + build_log_indicator(x, self.lower, self.upper)
        return restrict_support(x, self.lower, self.upper, value)

    def log_probability(self, lower: Any, upper: Any) -> Any:
        lower = _select_tighter_bound(np.maximum, lower, self._get_predecessor(self.lower), -INF)
        upper = _select_tighter_bound(np.minimum, upper, self.upper, INF)
        return np.minimum(self._divide_by_mass(add_tail_quadrature(self.dist).log_probability(lower, upper)), 0.0)

    def _compute_tail(self, x: Any, upper: bool, logarithm: bool) -> Any:
        below, above = lambda: self.log_probability(-INF, x), lambda: self.log_probability(x, INF)
        value = above() if upper else below()
        if not logarithm:
            return np.exp(value)
        return select(value > -LOG_2, lambda: log1mexp(below() if upper else above()), value)

    def _compute_quantile(self, q: Any, upper: bool) -> Any:
        if self.discrete or self._has_atoms:
            return super()._compute_quantile(q, upper)
        dist, mass, (minimum, maximum) = add_tail_quadrature(self.dist), self._compute_log_mass(), self.support
        fractions = np.log(q), np.log1p(-q)
        left, right = fractions[::-1] if upper else fractions
        below = np.logaddexp(evaluate_log_tail(dist, self.lower, False), left + mass)
        above = np.logaddexp(evaluate_log_tail(dist, self.upper, True), right + mass)
        # The smaller tail is the accurate one. The other is capped so that it never triggers a search.
        x = select(
            below < above,
            lambda: dist._invert_log_tail(np.minimum(below, -LOG_2), False),
            lambda: dist._invert_log_tail(np.minimum(above, -LOG_2), True),
        )
        x = self._refine_near_bound(self.lower, 1.0, left + mass, x)
        x = self._refine_near_bound(self.upper, -1.0, right + mass, x)
        x = select(left == -INF, minimum, select(right == -INF, maximum, np.clip(x, minimum, maximum)))
        return x + propagate_nan(select(mass == -INF, NAN, mass))

    def _refine_near_bound(self, bound: Any, direction: float, log_probability: Any, x: Any) -> Any:
        """x, or where it is too near the bound for a tail to resolve the distance, a step by the midpoint rule."""
        if type(bound) is float and abs(bound) == INF:
            return x
        dist = add_tail_quadrature(self.dist)
        tail = np.minimum(evaluate_log_tail(dist, bound, False), evaluate_log_tail(dist, bound, True))

        def apply_midpoint_rule() -> Any:
            first_step = np.exp(log_probability - self.dist.logpdf(bound))
            step = np.exp(log_probability - self.dist.logpdf(bound + 0.5 * direction * first_step))
            return select(abs(step - first_step) < 1e-3 * first_step, bound + direction * step, x)

        return select(log_probability - tail < -11.0, apply_midpoint_rule, x)

    def _compute_moment(self, order: int) -> Any:
        if not isinstance(self.dist, Mixture):
            return super().mean() if order == 1 else super().std()
        # The quantiles of a mixture are nearly discontinuous between its modes, so quadrature is inaccurate.
        parts = [copy.copy(self) for _ in self.dist.components]
        for part, component in zip(parts, self.dist.components, strict=True):
            part.dist = component
        masses = (part._compute_log_mass() - self._compute_log_mass() for part in parts)
        fractions = [
            np.exp(w + mass)
            for w, mass in zip(split_columns(compute_log_probabilities(self.dist.weights)), masses, strict=True)
        ]

        def compute_average(values: Any) -> Any:
            return sum(
                select(fraction == 0.0, 0.0, fraction * v) for fraction, v in zip(fractions, values, strict=True)
            )

        mean = compute_average(means := [part.mean() for part in parts])
        if order == 1:
            return mean
        return np.sqrt(
            compute_average(np.square(p.std()) + np.square(m - mean) for p, m in zip(parts, means, strict=True))
        )

    def mean(self) -> Any:
        return self._compute_moment(1)

    def std(self) -> Any:
        return self._compute_moment(2)

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        mass = self._compute_log_mass()
        if type(mass) is Node or np.min(mass) < -10.0:
            return super().draw(noise, shape)
        # With this much probability in the interval, one plain quantile is accurate.
        start = np.exp(evaluate_log_tail(self.dist, self._get_predecessor(self.lower), False))
        level = np.minimum(start + np.exp(mass) * noise.uniform(shape), 1.0 - 2.0**-53)
        return np.clip(self.dist.ppf(level), *self.support)


def _select_tighter_bound(ufunc: Any, a: Any, b: Any, unbounded: float) -> Any:
    if isinstance(a, float) and a == unbounded:
        return as_value(b)
    return as_value(a if isinstance(b, float) and b == unbounded else ufunc(a, b))
