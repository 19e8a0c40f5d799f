"""The distribution of a `given`, with the quadrature rules and points that approximate it."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..distributions import Distribution, Laplace, Mixture
from ..errors import ModelError
from ..graph import Bounds
from .empirical import Empirical
from .knots import Knots, PiecewiseUniform
from .quadrature import (
    MAX_MAGNITUDE,
    QuadratureResolution,
    QuadratureRule,
    build_binned_rule,
    build_quantile_rule,
    build_summation_rule,
    clip_to_support,
)
from .sampler import SamplerSnapshot

# The number of independent replicates of random nodes. Their variance estimates the error.
REPLICATES = 8
_MAX_CACHED_VALUES = 2**16


class DrawSelection(NamedTuple):
    """Which of a Sampler's common draws to use: the first `size` of a sequence, or one replicate of those.

    `stream`, the axis of a product rule, and `component`, the index in a mixture, select the sequence.
    """

    size: int
    replicate: int | None = None
    stream: int = 0
    binned: bool = False
    component: int = 0

    def select_from(self, sampler: SamplerSnapshot) -> np.ndarray:
        draws = sampler.get_common_draws(self.size, self.stream, self.component).reshape(self.size, -1)
        return draws if self.replicate is None else draws[self.replicate :: REPLICATES]


class ObservedDistribution:
    """`variable_count` independent variables, one per batch element, each of `column_count` numbers.

    A mixture is flattened into `parts`: pairs (distribution, mixture weight for each variable).
    """

    def __init__(self, dist: Distribution) -> None:
        self.dist, self.batch = dist, dist.batch_shape
        self.variable_count, self.column_count = math.prod(self.batch), math.prod(dist.event_shape)
        self.parts = self._flatten_mixture(dist, np.ones(1))
        self.random = any(type(part) is SamplerSnapshot for part, _ in self.parts)
        self._rules: dict[Any, QuadratureRule] = {}

    def __repr__(self) -> str:
        return repr(self.dist)

    def __reduce__(self) -> tuple[Any, ...]:
        return ObservedDistribution, (self.dist,)

    def _flatten_mixture(self, dist: Any, mixture_weight: np.ndarray) -> list[tuple[Any, np.ndarray]]:
        if not isinstance(dist, Mixture):
            return [(convert_scipy_table(dist), mixture_weight)]
        weights = np.moveaxis(dist.weights / dist.weights.sum(axis=-1, keepdims=True), -1, 0)
        parts = []
        for component, weight in zip(dist.components, weights, strict=True):
            weight = np.broadcast_to(weight, self.batch).ravel() if weight.size > 1 else weight.ravel()
            parts += self._flatten_mixture(component, mixture_weight * weight) if weight.any() else []
        return parts

    @cached_property
    def bounds(self) -> Bounds:
        lowers, uppers = zip(*(part.support for part, _ in self.parts), strict=True)
        is_integer = not self.random and all(part.discrete and part._is_integer_valued for part, _ in self.parts)
        return Bounds(float(min(map(np.min, lowers))), float(max(map(np.max, uppers))), is_integer)

    def _broadcast_variables(self, array: np.ndarray, part: Distribution) -> np.ndarray:
        """Broadcast the second axis of `array` from the variables of `part` to those of this distribution."""
        if array.shape[1] not in (1, self.variable_count):
            return array[:, np.broadcast_to(np.arange(array.shape[1]).reshape(part.batch_shape), self.batch).ravel()]
        return np.broadcast_to(array, (len(array), self.variable_count, *array.shape[2:]))

    def _concatenate_parts(self, arrays: list[np.ndarray]) -> np.ndarray:
        """Concatenate the parts' points. Where a part has weight 0, substitute a point of the heaviest part."""
        if len(arrays) == 1:
            return self._broadcast_variables(arrays[0], self.parts[0][0])
        arrays = [self._broadcast_variables(array, part) for array, (part, _) in zip(arrays, self.parts, strict=True)]
        mixture_weights = np.array(
            [np.broadcast_to(mixture_weight, self.variable_count) for _, mixture_weight in self.parts]
        )
        fallback = np.array([array[0] for array in arrays])[
            mixture_weights.argmax(axis=0), np.arange(self.variable_count)
        ]
        return np.concatenate(
            [np.where(s[:, None] > 0, a, fallback) for a, s in zip(arrays, mixture_weights, strict=True)]
        )

    def build_rule(self, resolution: QuadratureResolution, draws: DrawSelection) -> QuadratureRule:
        key = (resolution, draws if self.random else None)
        if (rule := self._rules.get(key)) is None:
            rules = [
                _build_part_rule(part, resolution, draws._replace(component=i))
                for i, (part, _) in enumerate(self.parts)
            ]
            weights = [
                mixture_weight
                * (item.weights if item.weights.shape[1] == 1 else self._broadcast_variables(item.weights, part))
                for item, (part, mixture_weight) in zip(rules, self.parts, strict=True)
            ]
            width = max(item.shape[1] for item in weights)
            rule = QuadratureRule(
                self._concatenate_parts([item.nodes for item in rules]),
                np.concatenate([np.broadcast_to(item, (len(item), width)) for item in weights]),
                all(item.exact for item in rules),
            )
            if np.isnan(rule.nodes).any():
                raise ModelError(f"the quantiles of {self!r} are NaN; check its parameters and its ppf")
            if rule.nodes.size <= _MAX_CACHED_VALUES or (rule.exact and not self._rules):
                self._rules[key] = rule
        return rule

    def compute_extremes(self, draws: DrawSelection, extrapolate: bool) -> np.ndarray:
        """Return the bounds of the support, with axes (point, variable, column), clipped to MAX_MAGNITUDE.

        For a Sampler they are its extreme draws or, if `extrapolate`, an estimate of the range of further draws.
        """
        return self._concatenate_parts(
            [
                _compute_part_extremes(part, draws._replace(component=i), extrapolate)
                for i, (part, _) in enumerate(self.parts)
            ]
        )

    def transform_uniforms(self, uniforms: np.ndarray, draws: DrawSelection) -> np.ndarray:
        """Map `uniforms` (point, variable) to points (point, variable, column) that follow the distribution."""
        result, start = np.empty((*uniforms.shape, self.column_count)), np.zeros(1)
        for i, (part, mixture_weight) in enumerate(self.parts):
            levels = np.clip((uniforms - start) / np.maximum(mixture_weight, 1e-300), 2.0**-40, 1.0 - 2.0**-40)
            if type(part) is SamplerSnapshot:
                values = draws._replace(component=i).select_from(part)[:, None]
            elif part.event_shape:
                values = part.values[np.searchsorted(np.cumsum(part.weights)[:-1], levels)]
            else:
                values = part.ppf(levels.reshape(-1, *self.batch))
                values = (values if part.discrete else clip_to_support(part, values)).reshape(*levels.shape, 1)
            np.copyto(result, values, where=((uniforms >= start) & (mixture_weight > 0))[..., None])
            start = start + mixture_weight
        return result


class StackedDistribution(ObservedDistribution):
    """A vector of variables, each with its own distribution of any type."""

    def __init__(self, members: list[ObservedDistribution]) -> None:
        self.members, self.variable_count, self.column_count = members, len(members), members[0].column_count
        self.parts = [part for member in members for part in member.parts]
        self.random = any(member.random for member in members)

    def __repr__(self) -> str:
        return f"the list [{self.members[0]!r}{', ...' * (self.variable_count > 1)}]"

    def __reduce__(self) -> tuple[Any, ...]:
        return StackedDistribution, (self.members,)

    def build_rule(self, resolution: QuadratureResolution, draws: DrawSelection) -> QuadratureRule:
        nodes, weights, exact = zip(*(member.build_rule(resolution, draws) for member in self.members), strict=True)
        return QuadratureRule(_stack_variables(nodes), _stack_variables(weights, 0.0), all(exact))

    def compute_extremes(self, draws: DrawSelection, extrapolate: bool) -> np.ndarray:
        return _stack_variables([member.compute_extremes(draws, extrapolate) for member in self.members])

    def transform_uniforms(self, uniforms: np.ndarray, draws: DrawSelection) -> np.ndarray:
        return np.hstack(
            [member.transform_uniforms(uniforms[:, i, None], draws) for i, member in enumerate(self.members)]
        )


def _stack_variables(arrays: Sequence[np.ndarray], fill_value: float | None = None) -> np.ndarray:
    """Stack arrays of one variable each. Shorter ones are padded with `fill_value`, or with their middle row."""
    result = np.empty((max(map(len, arrays)), len(arrays), *arrays[0].shape[2:]))
    for i, array in enumerate(arrays):
        result[: len(array), i] = array[:, 0]
        result[len(array) :, i] = array[len(array) // 2, 0] if fill_value is None else fill_value
    return result


def convert_scipy_table(dist: Any) -> Any:
    """Convert SciPy's discrete tables and histograms to types whose rules use the exact values and edges."""
    family: Any = None if dist.batch_shape else getattr(dist, "family", None)
    if hasattr(family, "pk"):
        return Empirical(family.xk + (dist.support[0] - family.xk[0]), family.pk)
    if hasattr(family, "_hbins"):
        edges = np.interp(family._hbins, family._hbins[[0, -1]], dist.support)
        return PiecewiseUniform(np.maximum.accumulate(np.clip(dist.cdf(edges), 0.0, 1.0)), edges)
    return dist


def _build_part_rule(dist: Any, resolution: QuadratureResolution, draws: DrawSelection) -> QuadratureRule:
    if type(dist) is Empirical:
        return QuadratureRule(dist.values.reshape(len(dist.values), 1, -1), dist.weights[:, None], True)
    if type(dist) is SamplerSnapshot:
        values = draws.select_from(dist)
        if draws.binned and not dist.event_shape:
            # The bins' error decreases faster than the draws' noise, so they need only half the levels.
            return build_binned_rule(values[:, 0], 0.5 * resolution.level)
        return QuadratureRule(values[:, None], np.full((len(values), 1), 1.0 / len(values)))
    if isinstance(dist, Knots):
        return dist.build_rule(resolution)
    if dist.discrete and (rule := build_summation_rule(dist, resolution)) is not None:
        return rule
    return build_quantile_rule(dist, resolution, np.array([0.5]) if type(dist) is Laplace else ())


def _find_extreme_draws(values: np.ndarray, sign: float, bound: float | None, extrapolate: bool) -> np.ndarray:
    """Return for each column the row in which it is greatest after multiplying by `sign`."""
    rows = values[(sign * values).argmax(axis=0)]
    if bound is None and extrapolate:
        # The distance to the bound of a support is about the spacing of the most extreme draws.
        last = rows.diagonal()
        extrapolated = 2.0 * last - sign * np.partition(sign * values, -8, axis=0)[-8]
        np.fill_diagonal(rows, np.where(extrapolated * last > 0, extrapolated, 0.5 * last))  # 0 is often a bound.
    elif bound is not None:
        np.fill_diagonal(rows, bound)
    return rows


def _compute_part_extremes(dist: Any, draws: DrawSelection, extrapolate: bool) -> np.ndarray:
    if type(dist) is SamplerSnapshot:
        values = draws.select_from(dist)
        rows = [
            _find_extreme_draws(values, sign, bound, extrapolate)
            for sign, bound in ((-1.0, dist.lower), (1.0, dist.upper))
        ]
        return np.clip(np.concatenate(rows)[:, None], -MAX_MAGNITUDE, MAX_MAGNITUDE)
    if dist.event_shape:
        return dist.values[:, None]
    extremes = np.array([np.broadcast_to(bound, dist.batch_shape) for bound in dist.support], dtype=float)
    if dist.discrete and type(dist) is not Empirical:
        # A family's bounds may have no mass at these parameters, as in Poisson(0) or Categorical([0, 1]).
        nodes = _build_part_rule(dist, QuadratureResolution(0.0, 6.0), draws).nodes
        node_range = np.array([nodes.min(axis=0), nodes.max(axis=0)]).reshape(extremes.shape)
        outer_neighbors = node_range + np.reshape([-1.0, 1.0], (2, *[1] * len(dist.batch_shape)))
        extremes = np.where(dist.logpdf(outer_neighbors) > -np.inf, extremes, node_range)
    return np.clip(extremes, -MAX_MAGNITUDE, MAX_MAGNITUDE).reshape(2, -1, 1)
