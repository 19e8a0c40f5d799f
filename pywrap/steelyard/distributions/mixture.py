"""Finite mixtures."""

import copy
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any, ClassVar

import numpy as np

from ..errors import ModelError
from ..graph import Node, RandomNodeFactory, Shape, as_value, get_shape, get_size, multiply_zero_absorbing
from .base import TailDistribution
from .categorical import compute_log_probabilities, draw_category, normalize_probabilities
from .expressions import INF, LOG_2, propagate_nan, select
from .multivariate import split_columns
from .parameters import PROBABILITY, raise_if_any, require_unit_sum
from .scipy_adapter import as_distribution


class Mixture(TailDistribution):
    """A draw from ``components[k]`` with probability ``weights[k]``.

    Parameters
    ----------
    components : sequence of distributions
        Steelyard's or SciPy's; all discrete or all continuous, with values of one shape.
    weights : array_like, optional
        They sum to 1 along the last axis, and may be unknowns. Equal by default.

    Examples
    --------
    >>> from steelyard import Poisson
    >>> zero_inflated = Mixture([Poisson(0), Poisson(4)], [0.25, 0.75])
    >>> print(zero_inflated.mean())
    3.0
    """

    parameter_ndim: ClassVar[dict[str, int]] = {"weights": 1}
    weights: Any

    def __init__(self, components: Iterable[Any], weights: Any = None) -> None:
        if not np.iterable(components):
            raise ModelError(f"Mixture: components must be a list of distributions, not {components!r:.60}")
        self.components: tuple[Any, ...] = tuple(map(as_distribution, components))
        count = len(self.components)
        if not count:
            raise ModelError("Mixture: components must hold at least one distribution")
        for component in self.components:
            if not component.proper:
                raise ModelError(f"Mixture: the component {component!r} is improper, so its weight has no meaning")
        # Tables and samplers are mixed in order to be observed, which needs no density.
        if not any(hasattr(component, "_any_kind") for component in self.components):
            self._check_kinds()
        if len({component.event_shape for component in self.components}) > 1:
            raise ModelError("Mixture: the components must give values of one shape")
        self._store_parameters(weights=(np.full(count, 1.0 / count) if weights is None else weights, PROBABILITY))
        if get_shape(self.weights)[-1:] != (count,):
            raise ModelError(
                f"Mixture: weights must have one entry for each of the {count} components, but has shape "
                f"{get_shape(self.weights)}"
            )
        require_unit_sum(self.weights, "Mixture: weights")
        _ = self.batch_shape

    discrete = property(lambda self: all(component.discrete for component in self.components))
    event_shape = property(lambda self: self.components[0].event_shape)
    _is_integer_valued = property(lambda self: all(component._is_integer_valued for component in self.components))
    _has_atoms = property(lambda self: any(each.discrete or each._has_atoms for each in self.components))
    simplex = property(lambda self: all(component.simplex for component in self.components))

    @property
    def support(self) -> tuple[Any, Any]:
        lowers, uppers = zip(*(component.support for component in self.components), strict=True)
        return _reduce_bounds(np.minimum, lowers, -INF), _reduce_bounds(np.maximum, uppers, INF)

    def _check_kinds(self) -> None:
        if len({bool(component.discrete) for component in self.components}) > 1:
            raise ModelError(
                "Mixture: components must be all discrete or all continuous, since a probability and a "
                "density cannot be added. Observe the two kinds of value in separate statements"
            )

    def _compute_log_average(self, log_values: Iterable[Any]) -> Any:
        return reduce(
            np.logaddexp, map(_add_scalar, split_columns(compute_log_probabilities(self.weights)), log_values)
        )

    def _compute_average(self, values: Iterable[Any], event: bool = False) -> Any:
        weights = split_columns(normalize_probabilities(self.weights))
        weights = [np.expand_dims(w, -1) for w in weights] if event and self.event_shape else weights
        return sum(select(w == 0.0, 0.0 * w, w * value) for w, value in zip(weights, values, strict=True))

    def logpdf(self, x: Any) -> Any:
        self._check_kinds()
        return self._compute_log_average(self._iterate_log_densities(x))

    def _iterate_log_densities(self, x: Any) -> Iterator[Any]:
        for index, component in enumerate(self.components):
            try:
                yield component.logpdf(x)
            except ModelError as error:
                raise ModelError(f"component {index} of the Mixture: {error}") from None

    def _restrict_to_support(self) -> "Mixture":
        prior = copy.copy(self)
        prior.components = tuple(component._restrict_to_support() for component in self.components)
        return prior

    def log_probability(self, lower: Any, upper: Any) -> Any:
        return self._compute_log_average(component.log_probability(lower, upper) for component in self.components)

    def _compute_tail(self, x: Any, upper: bool, logarithm: bool) -> Any:
        if not logarithm:
            return np.minimum(self._compute_average(p.sf(x) if upper else p.cdf(x) for p in self.components), 1.0)
        value = self._compute_log_average(p.logsf(x) if upper else p.logcdf(x) for p in self.components)
        return select(value > -LOG_2, lambda: np.log1p(-self._compute_tail(x, not upper, False)), value)

    def check_data(self, x: Any) -> None:
        if self.event_shape:
            min(self.components, key=lambda component: component.simplex).check_data(x)
        else:
            raise_if_any(self._get_impossible_mask(x), "no component of the Mixture can produce the value {}{at}", x)

    def _get_impossible_mask(self, x: Any) -> Any:
        return reduce(np.logical_and, (component._get_impossible_mask(x) for component in self.components))

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        choice = draw_category(noise, self.weights, shape)
        choice = choice[..., None] if self.event_shape else choice
        draws = [component.draw(noise, shape) for component in self.components]
        # A component with invalid parameters makes the draw NaN even when it is not selected.
        value = sum(multiply_zero_absorbing(choice == k, draw) for k, draw in enumerate(draws))
        return value + propagate_nan(choice)

    def mean(self) -> Any:
        return self._compute_average((component.mean() for component in self.components), event=True)

    def std(self) -> Any:
        mean = self.mean()
        squares = (np.square(component.std()) + np.square(component.mean() - mean) for component in self.components)
        return select(abs(mean) == INF, INF, np.sqrt(self._compute_average(squares, event=True)))


def _reduce_bounds(ufunc: Any, bounds: tuple[Any, ...], limit: float) -> Any:
    return (
        limit if any(type(bound) is float and bound == limit for bound in bounds) else as_value(reduce(ufunc, bounds))
    )


def _add_scalar(scalar: Any, value: Any) -> Any:
    """scalar + value, joined to the part of `value` that does not vary with the datum, if it has one."""
    if type(value) is Node and value.op in ("add", "sub") and get_size(scalar) == 1 < value.size:
        first, second = value.args
        if get_size(second) == 1:
            return first + (scalar + second if value.op == "add" else scalar - second)
    return scalar + value
