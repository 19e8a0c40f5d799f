"""Nodes for quantities that are known to follow a distribution."""

import copy
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from ..distributions import (
    Beta,
    Categorical,
    Dirichlet,
    Distribution,
    Mixture,
    MultivariateNormal,
    Normal,
    Truncated,
    as_distribution,
    is_distribution_type,
)
from ..distributions.callbacks import get_symbolic_parameters
from ..distributions.parameters import format_number, raise_if_any
from ..errors import ModelError
from ..graph import Node, RandomNodeFactory, find_ancestors, multiply_zero_absorbing, rebuild_node
from .empirical import Empirical
from .forecast import Forecast
from .knots import Knots
from .observed_distribution import (
    REPLICATES,
    DrawSelection,
    ObservedDistribution,
    StackedDistribution,
    convert_scipy_table,
)
from .quadrature import MIN_MAGNITUDE
from .sampler import Sampler, SamplerSnapshot


def is_observed_distribution(value: Any) -> bool:
    """Whether the value is a distribution, or a list that contains one."""
    types = set(map(type, value)) if _is_list(value) else [type(value)]
    return any(map(is_distribution_type, types))


def _is_list(value: Any) -> bool:
    is_object_vector = getattr(getattr(value, "dtype", None), "kind", None) == "O" and value.ndim == 1
    return is_object_vector or isinstance(value, list | tuple)


def build_given(dist: Any, under: Distribution | None = None) -> Any:
    """Return the node for z ← `dist`. `under` is the likelihood, if `dist` is observed directly."""
    if _is_list(dist) and is_observed_distribution(dist):
        return _build_stacked_given(dist, under)
    dist = as_distribution(dist)
    if get_symbolic_parameters(dist):
        raise ModelError(
            f"an observed distribution must be known, but the parameters of {dist!r} are not. Shift or scale a known "
            "one, as in mu + sigma * sy.given(sy.Normal(0, 1)), or make the quantity an unknown with sy.sample"
        )
    if 0 in dist.batch_shape:
        raise ModelError(f"the parameters of {dist!r} have no elements")
    dist = _create_snapshot(dist)
    node = _build_given_node(dist, {})
    if under is not None and node.op == "given":
        _check_support(dist, under)
    return node


def _create_snapshot(dist: Distribution) -> Distribution:
    """Return a copy of whatever is mutable in `dist`, since a Model must not change after it is built."""
    if isinstance(dist, Sampler):
        return dist.create_snapshot()
    if isinstance(dist, Mixture):
        return Mixture(map(_create_snapshot, dist.components), dist.weights)
    if isinstance(dist, Truncated) or not dist._is_builtin():
        return dist.map_parameters(lambda parameter, _: copy.copy(parameter))
    return dist


def _build_stacked_given(dists: Any, under: Distribution | None) -> Any:
    nodes = []
    for index, dist in enumerate(dists):
        try:
            nodes.append(build_given(Empirical([dist]) if isinstance(dist, Real) else as_distribution(dist), under))
        except ModelError as error:
            raise ModelError(f"at index {index} of the list: {error}") from None
        if nodes[-1].shape != nodes[0].shape:
            raise ModelError(
                f"the distributions in a list must give values of one shape, but the first gives {nodes[0].shape} "
                f"and that at index {index} gives {nodes[-1].shape}"
            )
    if any(node.op != "given" or node.attributes.variable_count > 1 for node in nodes):
        return np.stack(nodes)
    return Node("given", (), (len(nodes), *nodes[0].shape), StackedDistribution([node.attributes for node in nodes]))


def _build_given_node(dist: Any, normals: dict[tuple[int, ...], Node]) -> Any:
    """Vectors with a density are written in terms of independent scalars, which have rules of their own."""
    shape = dist.batch_shape + dist.event_shape
    if type(dist) is MultivariateNormal:
        if shape not in normals:
            normals[shape] = _build_given_node(Normal(np.zeros(shape), 1.0), normals)
        return dist.mu + _correlate_normals(normals[shape], np.linalg.cholesky(dist.cov))
    if type(dist) is Dirichlet and dist.event_shape > (1,):
        # Stick-breaking: each element is a Beta fraction of the remainder after the earlier ones.
        remaining_alpha = np.cumsum(dist.alpha[..., ::-1], axis=-1)[..., -2::-1]
        fractions, ones = (
            _build_given_node(Beta(dist.alpha[..., :-1], remaining_alpha), normals),
            np.ones((*dist.batch_shape, 1)),
        )
        remainders = np.concatenate([ones, np.cumprod(1.0 - fractions, axis=-1)], axis=-1)
        return np.maximum(remainders * np.concatenate([fractions, ones], axis=-1), MIN_MAGNITUDE)
    observed = ObservedDistribution(dist)
    if not dist.event_shape or all(type(part) in (Empirical, SamplerSnapshot) for part, _ in observed.parts):
        return Node("given", (), shape, observed)
    if not isinstance(dist, Mixture):
        raise ModelError(f"{dist!r} is multivariate and has no rule for averages; wrap its draws in sy.Sampler")
    weights = np.broadcast_to(dist.weights, (*dist.batch_shape, len(dist.components)))
    choice = _build_given_node(Categorical(weights), normals)[..., None]
    # Only one component is chosen at a time, so they can share their normal variables.
    parts = [np.where(choice == k, _build_given_node(part, normals), 0.0) for k, part in enumerate(dist.components)]
    return sum(parts[1:], parts[0])


def _correlate_normals(normals: Node, cholesky_factor: np.ndarray) -> Any:
    if normals.ndim == 1:
        return cholesky_factor @ normals
    return sum((normals[..., i, None] * cholesky_factor[:, i] for i in range(len(cholesky_factor))), 0.0)


def _check_support(dist: Distribution, under: Distribution) -> None:
    """Raise ModelError if `dist` has mass outside the support of `under` at every value of the unknowns."""
    if isinstance(dist, Mixture):
        for index, component in enumerate(dist.components):
            try:
                if np.all(dist.weights[..., index] > 0):
                    _check_support(component, under)
            except ModelError as error:
                raise ModelError(f"component {index} of the Mixture: {error}") from None
        return
    dist = convert_scipy_table(dist)
    if isinstance(dist, Empirical):
        _check_points(dist.values, under, repr(dist))
    elif isinstance(dist, SamplerSnapshot):
        _check_points(dist.get_common_draws(64 * REPLICATES), under, repr(dist))
    elif under.discrete and not dist.discrete:
        hint = "pass discrete=True to sy.Forecast" if isinstance(dist, Forecast) else "observe a discrete distribution"
        raise ModelError(
            f"{dist!r} is continuous, so it has mass outside the support of the discrete {type(under).__name__}; "
            f"{hint}, or round it with np.rint(sy.given(...))"
        )
    elif (not dist.discrete or isinstance(dist, Knots)) and not under.event_shape:
        observed_bounds, bounds = dist.support, under._get_constant_support()
        if np.ndim(bounds[0]) == np.ndim(bounds[1]) == 0:
            message = (
                f"the observed {type(dist).__name__} has mass outside the support of {type(under).__name__}: it runs "
                "from {} to {}{at}, and the likelihood from {} to {}. Truncate it, or choose another likelihood"
            )
            invalid_mask = np.logical_or(observed_bounds[0] < bounds[0], observed_bounds[1] > bounds[1])
            raise_if_any(invalid_mask, message, *observed_bounds, *bounds)
        if isinstance(dist, Knots):
            _check_atoms(dist, under)


def _check_points(points: np.ndarray, under: Distribution, label: str) -> None:
    if points.shape[1:] == under.event_shape and not under.batch_shape:
        try:
            under.check_data(points)
        except ModelError as error:
            raise ModelError(f"{label} has mass outside the support of the likelihood: {error}") from None


def _check_atoms(dist: Knots, under: Distribution) -> None:
    """Raise ModelError if `dist` has a point mass at a bound where the log density of `under` is infinite."""
    for bound in dist.support:
        if abs(bound) < np.inf and (mass := dist.compute_point_mass(bound)) > 0:
            label = f"{dist!r}, whose quantiles put a point mass of {mass:.3g} at {format_number(bound)},"
            _check_points(np.array(bound), under, label)
            if _is_singular_bound(under, bound):
                raise ModelError(
                    f"{label} has no finite expected log-likelihood: the density of {type(under).__name__} is 0 or "
                    "infinite there. Choose a likelihood with a finite density at that value, or a discrete one"
                )


def _is_singular_bound(dist: Distribution, value: float) -> bool:
    """Whether `value` is a constant bound of the support at which the log density is infinite, as 0 is for Gamma."""
    if dist.discrete or not all(type(bound) is float for bound in dist.support) or value not in dist.support:
        return False

    def is_infinite(test_value: float) -> bool:
        instance = dist.map_parameters(lambda p, _: np.full(p.shape, test_value)[()] if type(p) is Node else p)
        return bool(np.isinf(instance.logpdf(value)).all())

    # A shape parameter changes the behaviour at a bound as it passes 1, so test a value on each side.
    return is_infinite(0.5) and is_infinite(1.5)


def substitute_typical_givens(values: Sequence[Any]) -> list[Any]:
    """Return `values` with each `given` replaced by one point of its support."""
    replaced: dict[int, Any] = {}
    for node in find_ancestors(values, lambda node: node.depends_on_given):
        if node.op == "given":
            typical = node.attributes.transform_uniforms(
                np.full((1, node.attributes.variable_count), 0.5), DrawSelection(1)
            ).reshape(node.shape)
            # It stays a node, so that callbacks receive it with an axis for the particles.
            replaced[id(node)] = typical + multiply_zero_absorbing(0.0, RandomNodeFactory().uniform(node.shape))
        else:
            replaced[id(node)] = rebuild_node(node, [replaced.get(id(arg), arg) for arg in node.args])
    return [replaced.get(id(value), value) for value in values]
