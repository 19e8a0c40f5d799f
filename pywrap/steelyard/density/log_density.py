"""A model's prior and likelihood as an immutable density over unconstrained coordinates."""

import bisect
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..compiler import BLOCK_SIZE, NotDifferentiableError, Plan
from ..graph import (
    Node,
    RandomNodeFactory,
    as_value,
    build_gradient,
    build_operation,
    compute_bounds,
    concat,
    find_ancestors,
    get_shape,
    get_size,
)
from ..random_streams import Key
from .constraints import build_violation
from .failures import build_invalid_weight_error, build_overflow_indicator, build_zero_weights_error
from .likelihood import Likelihood
from .parameterization import AdaptiveParameterization, Parameterization
from .partial_centering import find_relative_rows, find_unbounded_rows, fit_pseudo_observations, match_gradients
from .transforms import compute_conditional

# Pseudo-observations are fitted to a subsample of at most about this many particles.
_MAX_FITTED_PARTICLES = 1024
# The cost of drawing, copying and scoring one coordinate of a block, in the compiler's units.
_COORDINATE_COST = 40.0
# The work of differentiating and compiling one node of the graph.
_NODE_COMPILE_WORK = 1e4
# Above this, compiling a gradient without its value costs more than it saves.
_MAX_SECOND_COMPILE_WORK = 2e7
# A density that has not decayed by this value is taken to be improper.
_MAX_IMPROPER_VALUE = 1e30


class Refit(NamedTuple):
    """A density with refitted coordinates, and the same particles in those coordinates."""

    density: "LogDensity"
    points: np.ndarray
    log_prior_change: np.ndarray


class _Plans:
    """The plans of one parameterization, each compiled when first used. Refitted densities share them."""

    def __init__(self, parameterization: Parameterization, log_likelihood: Any) -> None:
        self._parameterization, self._log_likelihood = parameterization, log_likelihood
        self._likelihood = parameterization.likelihood
        self.quantity_nodes = [quantity.node for quantity in self._likelihood.model.quantities]
        self.prior_weight = Node.input("prior weight")

    def compile(self, values: Sequence[Any]) -> Plan:
        return self._likelihood.build_plan(values, self._parameterization.bindings)

    @cached_property
    def density(self) -> Plan:
        """The log prior and log likelihood. Callbacks may be random, so with any, the quantities are stored too."""
        log_prior, log_likelihood = self._parameterization.log_prior, self._log_likelihood
        is_zero = build_operation(
            "or", build_operation("eq", log_likelihood, -math.inf), build_operation("eq", abs(log_prior), math.inf)
        )
        # A NaN prior makes the likelihood NaN, so that one check finds either.
        values = [log_prior, build_operation("where", is_zero, -math.inf, log_likelihood + 0.0 * log_prior)]
        plan = self.compile(values)
        return self.compile([*values, concat(self.quantity_nodes)]) if plan.calls_back else plan

    @cached_property
    def gradient(self) -> Plan | None:
        if self.density.calls_back:
            return None
        value = self.prior_weight * self._parameterization.log_prior + self._log_likelihood
        try:
            return self.compile([value, build_gradient(value, self._parameterization.points)])
        except NotDifferentiableError:
            return None

    @cached_property
    def gradient_alone(self) -> Plan:
        log_density = self._parameterization.log_prior + self._log_likelihood
        return self.compile([build_gradient(log_density, self._parameterization.points)])

    @cached_property
    def quantities(self) -> Plan:
        return self.compile(self.quantity_nodes)

    @cached_property
    def overflow(self) -> Plan:
        parameterization = self._parameterization
        values = [parameterization.log_prior, self._log_likelihood, *parameterization.bindings.values()]
        return self.compile([build_overflow_indicator(values)])

    @cached_property
    def prior(self) -> Plan:
        noise, values, points = RandomNodeFactory(first_stream=2**30), {}, []
        for transform in self._parameterization.transforms:
            values[transform.unknown.node], coordinates = transform.draw(noise)
            points.append(as_value(coordinates))
        return self._likelihood.build_plan([concat(points)], values)

    @cached_property
    def base_map(self) -> Plan:
        adaptive: Any = self._parameterization
        return self._likelihood.build_plan([concat(adaptive.mapped_coordinates)], adaptive.base.bindings)

    @cached_property
    def centering(self) -> Plan:
        adaptive: Any = self._parameterization
        parts = zip(*((each.score, each.location, each.scale) for each in adaptive.centerings.values()), strict=True)
        return self.compile([concat(list(part)) for part in parts])

    @cached_property
    def base_masses(self) -> dict[int, Plan]:
        adaptive: Any = self._parameterization
        return {index: self.compile(each.base_masses) for index, each in adaptive.dequantizers.items()}


class LogDensity:
    """The unnormalised posterior density of a model's coordinates. It implements `samplers.density.Density`.

    Points are C-ordered float64 matrices with a row for each coordinate and a column for each particle. A state is
    such a matrix with `row_count` rows: the coordinates, the log prior, the log likelihood, a row for the sampler's
    log proposal density, and the stored quantities of a model with callbacks.
    """

    def __init__(
        self,
        parameterization: Parameterization,
        plans: _Plans,
        parameters: dict[Node, np.ndarray],
        base: "LogDensity | None",
    ) -> None:
        self._parameterization, self._plans = parameterization, plans
        self._parameters, self._base = parameters, base
        self._variants: dict[tuple[bool, bool], LogDensity] = {}
        self.dimension = parameterization.dimension

    @cached_property
    def row_count(self) -> int:
        return self.dimension + 1 + self._plans.density.width

    @cached_property
    def cost(self) -> float:
        """The work of evaluating a block of particles, in the compiler's units."""
        return self._plans.density.cost + _COORDINATE_COST * self.dimension

    @cached_property
    def discrete_rows(self) -> np.ndarray:
        """The indices of the coordinates of discrete unknowns. Unless dequantised, each is a value plus a jitter."""
        return self._find_rows(lambda unknown: unknown.prior.discrete)

    @cached_property
    def discrete_bounds(self) -> np.ndarray:
        """Two rows with the lower and upper bound of the value of each of `discrete_rows`."""
        nodes = [each.unknown.node for each in self._parameterization.transforms if each.unknown.prior.discrete]
        bounds = np.reshape([compute_bounds(node)[:2] for node in nodes], (-1, 2))
        return np.repeat(bounds, [node.size for node in nodes], axis=0).T

    @cached_property
    def scale_rows(self) -> np.ndarray:
        """The indices of the coordinates of the positive unknowns on which the partial centring depends."""
        if not isinstance(adaptive := self._parameterization, AdaptiveParameterization):
            return np.empty(0, dtype=np.int64)
        scales = [each.scale for each in adaptive.centerings.values()]
        parents = {id(node) for node in find_ancestors(scales)}
        return self._find_rows(
            lambda unknown: (
                id(unknown.node) in parents and compute_bounds(unknown.node).lower >= 0 and not unknown.prior.discrete
            )
        )

    @cached_property
    def improper_rows(self) -> np.ndarray:
        """The indices of the coordinates whose prior is improper."""
        return self._find_rows(lambda unknown: not unknown.prior.proper)

    @cached_property
    def improper_limits(self) -> np.ndarray:
        """For each of `improper_rows`, the coordinate at which the value, or its distance from a bound, is 1e30."""
        transforms = [each for each in self._parameterization.transforms if not each.unknown.prior.proper]
        limits = [_MAX_IMPROPER_VALUE if each.is_unbounded else math.log(_MAX_IMPROPER_VALUE) for each in transforms]
        return np.repeat(limits, [math.prod(each.shape) for each in transforms])

    @property
    def uses_reference(self) -> bool:
        """Whether the log prior is a reference density, with its ratio to the model's prior in the log likelihood."""
        return type(self._parameterization.log_correction) is Node

    def _find_rows(self, predicate: Callable[[Any], bool]) -> np.ndarray:
        pairs = zip(self._parameterization.transforms, self._parameterization.rows, strict=True)
        ranges = [np.arange(rows.start, rows.stop) for transform, rows in pairs if predicate(transform.unknown)]
        return np.concatenate(ranges) if ranges else np.empty(0, dtype=np.int64)

    def get_name(self, row: int) -> str:
        """The name of the unknown to which a coordinate belongs."""
        index = bisect.bisect_right(self._parameterization.rows, row, key=lambda rows: rows.stop)
        return self._parameterization.transforms[index].unknown.name

    def _get_inputs(self, points: np.ndarray, node: Node | None = None) -> dict[Node, np.ndarray]:
        inputs = {node: np.broadcast_to(row, (points.shape[1], len(row))) for node, row in self._parameters.items()}
        inputs[self._parameterization.points if node is None else node] = points[: self.dimension].T
        return inputs

    def _run_plan(self, plan: Plan, points: np.ndarray, threads: int = 1) -> list[np.ndarray]:
        return plan.run(points.shape[1], self._get_inputs(points), threads=threads)

    def evaluate(self, state: np.ndarray, threads: int) -> None:
        """Fill in the log prior and the log likelihood. The latter is NaN or +inf where the model is invalid."""
        plan, dimension = self._plans.density, self.dimension
        results = [state[dimension], state[dimension + 1], state[dimension + 3 :].T][: len(plan.shapes)]
        plan.fill(state.shape[1], self._get_inputs(state), results, (0, 0), threads, 0)

    @property
    def has_gradient(self) -> bool:
        """Whether `bind_gradient` is available. The first use compiles the gradient."""
        return self._plans.gradient is not None

    @cached_property
    def gradient_compile_work(self) -> float:
        """An estimate of the work of compiling the gradient, whether or not that has been done."""
        parameterization = self._parameterization
        return _NODE_COMPILE_WORK * len(
            find_ancestors([parameterization.log_prior, parameterization.likelihood.log_weight])
        )

    def bind_gradient(
        self,
        points: np.ndarray,
        values: np.ndarray | None,
        gradients: np.ndarray,
        threads: int,
        prior_weights: np.ndarray | None = None,
    ) -> Callable[[], None]:
        """A function that fills `values` and `gradients` from the current contents of `points`.

        The value is prior_weight * log prior + log likelihood, with weight 1 by default. It is -inf or NaN where the
        density is 0. The gradient of a discrete coordinate is 0. Without `values`, the weight is 1.
        """
        if values is None and self.gradient_compile_work > _MAX_SECOND_COMPILE_WORK:
            values = np.empty(points.shape[1])
        if values is None:
            return self._plans.gradient_alone.bind(points.shape[1], self._get_inputs(points), [gradients.T], threads)
        plan: Any = self._plans.gradient
        weights = np.ones(points.shape[1]) if prior_weights is None else prior_weights
        inputs = self._get_inputs(points) | {self._plans.prior_weight: weights}
        return plan.bind(points.shape[1], inputs, [values, gradients.T], threads)

    def draw_prior(self, points: np.ndarray, key: Key, threads: int) -> None:
        """Fill `points` with independent draws whose density is the log prior that `evaluate` gives."""
        if self._base is None:
            self._plans.prior.fill(points.shape[1], {}, [points.T], key, threads, 0)
        else:
            self._base.draw_prior(points, key, threads)
            points[:] = self.map_from_base(points, threads)

    def compute_quantities(self, state: np.ndarray, threads: int) -> list[np.ndarray]:
        """An array for each of the model's quantities, with particles on the first axis.

        Without callbacks, `state` needs only the rows of the coordinates.
        """
        if not self._plans.density.calls_back:
            return self._run_plan(self._plans.quantities, state, threads)
        nodes = self._plans.quantity_nodes
        parts = np.split(state[self.dimension + 3 :], np.cumsum([get_size(node) for node in nodes[:-1]]))
        return [
            np.moveaxis(part.reshape(*get_shape(node), -1), -1, 0).copy("K")
            for part, node in zip(parts, nodes, strict=True)
        ]

    def check_invalid_points(self, points: np.ndarray) -> None:
        """Raise ModelError unless the NaN or +inf at each of `points` comes from overflow far out in a tail."""
        invalid = np.flatnonzero(self._run_plan(self._plans.overflow, points)[0] == 0)
        if len(invalid):
            unknowns = self._compute_unknowns(points.take(invalid[:1], axis=1))
            raise build_invalid_weight_error(self._parameterization.likelihood, unknowns)

    def build_zero_density_error(self, points: np.ndarray, draw_count: int) -> Exception:
        """The error for `draw_count` prior draws of likelihood 0, of which `points` are some."""
        unknowns = self._compute_unknowns(points)
        return build_zero_weights_error(self._parameterization.likelihood, unknowns, draw_count, "")

    def _compute_unknowns(self, points: np.ndarray) -> dict[Node, np.ndarray]:
        nodes = list(self._parameterization.bindings)
        arrays = self._run_plan(self._plans.compile(nodes), points)
        return {node: array.reshape(len(array), -1) for node, array in zip(nodes, arrays, strict=True)}

    def relax_constraints(self, prior_points: np.ndarray) -> "LogDensity | None":
        """The density whose log likelihood is minus the constraints' violation, or None if that is not measurable."""
        parameterization, points = self._parameterization, prior_points[:, : 4 * BLOCK_SIZE]
        violation = build_violation(
            parameterization.likelihood, lambda nodes: self._run_plan(self._plans.compile(nodes), points)
        )
        if violation is None:
            return None
        return LogDensity(parameterization, _Plans(parameterization, -violation), self._parameters, self._base)

    def with_coordinates_of(self, other: "LogDensity") -> "LogDensity":
        """This density with the fitted parameters of `other`, which was derived from it."""
        return LogDensity(self._parameterization, self._plans, other._parameters, self._base)

    def with_adaptive_coordinates(self, *, dequantize: bool, inspect_likelihood: bool = True) -> "LogDensity":
        """The base density in coordinates that `refit` can adapt; the same object if there is nothing to adapt.

        Parameters
        ----------
        dequantize : bool
            Whether discrete unknowns get coordinates that suit a continuous proposal.
        inspect_likelihood : bool
            Whether terms that are written non-centred are partially centred too. That does not pay for weak data.
        """
        key = dequantize, inspect_likelihood
        if key not in self._variants:
            adaptive = AdaptiveParameterization(self._parameterization, *key)
            self._variants[key] = self if adaptive.equals_base else _create_log_density(adaptive, self)
        return self._variants[key]

    def map_from_base(self, base_points: np.ndarray, threads: int) -> np.ndarray:
        """The coordinates in this density of points in the base density."""
        if self._base is None:
            return base_points[: self.dimension]
        inputs = self._get_inputs(base_points, self._base._parameterization.points)
        return self._plans.base_map.run(base_points.shape[1], inputs, threads=threads)[0].T

    @property
    def can_refit(self) -> bool:
        return bool(self._parameters)

    def refit(
        self, points: np.ndarray, tolerance: float, rng: np.random.Generator, threads: int, use_gradients: bool = False
    ) -> Refit | None:
        """Fit the partial centring and dequantisation to equally weighted particles.

        The result is None unless some shrinkage factor or probability is wrong by more than `tolerance`.
        """
        if not isinstance(adaptive := self._parameterization, AdaptiveParameterization):
            return None
        parameters, mapped = dict(self._parameters), points[: self.dimension].copy()
        log_prior_change, has_changed = np.zeros(points.shape[1]), False
        for index, dequantizer in adaptive.dequantizers.items():
            arrays = self._run_plan(self._plans.base_masses[index], points, threads)
            base_masses = np.array([array.reshape(len(array), -1).T for array in arrays])
            rows, node = adaptive.rows[index], dequantizer.factors
            if (result := dequantizer.refit(parameters[node], points[rows], base_masses, tolerance, rng)) is not None:
                parameters[node], mapped[rows], change = result
                log_prior_change, has_changed = log_prior_change + change, True
        if (
            adaptive.centerings
            and (result := self._refit_centering(adaptive, points, tolerance, threads, use_gradients)) is not None
        ):
            parameters[adaptive.pseudo_observations], mapped[adaptive.centered_rows], change = result
            log_prior_change, has_changed = log_prior_change + change, True
        if not has_changed:
            return None
        return Refit(LogDensity(adaptive, self._plans, parameters, self._base), mapped, log_prior_change)

    def _refit_centering(
        self,
        adaptive: AdaptiveParameterization,
        points: np.ndarray,
        tolerance: float,
        threads: int,
        use_gradients: bool,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        score, location, scale = (array.T for array in self._run_plan(self._plans.centering, points, threads))
        is_relative = find_relative_rows(score, location, scale)
        location = np.where(is_relative, 0.0, location)
        *previous, was_relative = self._parameters[adaptive.pseudo_observations].reshape(3, -1, 1)
        previous_variance = compute_conditional(location, scale, *previous)[1]
        if use_gradients:
            gradients = np.empty((2, *points.shape))
            self.bind_gradient(points, None, gradients[0], threads)()
            self.bind_gradient(points, np.empty(points.shape[1]), gradients[1], threads, np.zeros(points.shape[1]))()
            stretch = scale * np.sqrt(previous_variance)
            fitted = match_gradients(location + scale * score, stretch, *gradients[:, adaptive.centered_rows])
        else:
            # An odd stride visits every chain when their number is a power of 2.
            columns = slice(None, None, (points.shape[1] // _MAX_FITTED_PARTICLES) | 1)
            others = [each for index, each in enumerate(adaptive.rows) if index not in adaptive.centerings]
            others.sort(key=lambda each: each.stop - each.start)
            regressors = np.concatenate([points[:0, columns], *(points[each, columns] for each in others)])
            fitted = fit_pseudo_observations(score[:, columns], location[:, columns], scale[:, columns], regressors)
        transforms = [adaptive.transforms[index] for index in adaptive.centerings]
        is_skewed = np.repeat(
            [each.is_approximately_standardized for each in transforms], [math.prod(each.shape) for each in transforms]
        )
        fitted[:, find_unbounded_rows(score, scale, is_skewed)] = 0.0
        mean, variance = compute_conditional(location, scale, *fitted[..., None])
        mapped = (score - mean) / np.sqrt(variance)
        changes = np.where(
            is_relative == was_relative, np.abs(variance - previous_variance), 1.0 - previous_variance * variance
        )
        if not (changes.mean(axis=1).max() > tolerance and np.isfinite(mapped).all()):
            return None
        return np.append(fitted, is_relative), mapped, 0.5 * np.log(variance / previous_variance).sum(axis=0)


def _create_log_density(parameterization: Parameterization, base: LogDensity | None) -> LogDensity:
    plans = _Plans(parameterization, parameterization.likelihood.log_weight + parameterization.log_correction)
    return LogDensity(parameterization, plans, parameterization.initial_parameters, base)


def get_log_density(likelihood: Likelihood) -> LogDensity:
    """The density of a model in its base coordinates, which `transforms` describes."""
    cache, key = likelihood.model.compiled, ("log density", likelihood.level)
    if key not in cache:
        cache[key] = _create_log_density(Parameterization(likelihood), None)
    return cache[key]
