"""Finds latent values that are each observed once, under Normal noise of unknown scale.

As that scale shrinks, each latent value is confined to a narrowing range about its observation: a funnel in the
likelihood. If the observation's mean is affine in the latent value, its factor is an exact pseudo-observation, and
standardising by it removes the funnel. A wrong match costs only speed, since any choice gives a valid change of
coordinates.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..compiler import Plan
from ..distributions import Normal
from ..graph import Node, as_value, broadcast_to, concat, find_ancestors, get_shape, get_size, rebuild_node, take
from ..modelling import Model, Term
from .noncentered import find_dependent_nodes
from .transforms import PseudoObservation, Transform


def find_normal_observations(model: Model, transforms: Sequence[Transform]) -> dict[Node, PseudoObservation]:
    """The exact pseudo-observation of each unknown whose elements are the latent means of one term."""
    observations: dict[Node, PseudoObservation] = {}
    coordinate_count = sum([unknown.node.size for unknown in model.unknowns])
    for term in (term for term in model.terms if _has_unknown_noise(term, coordinate_count)):
        ancestors = set(find_ancestors([term.dist.mu])) - observations.keys()  # type: ignore[union-attr]
        inputs = [
            each.unknown.node for each in transforms if each.unknown.node in ancestors and _is_location_scale(each)
        ]
        point_count = get_size(term.observed)
        # The latent values are one vector, or scalars that were sampled in a loop and stacked.
        groups = [[node] for node in inputs if node.size == point_count > 1]
        groups.append([node for node in inputs if node.size == 1][-point_count:])
        for latents in groups:
            if sum(node.size for node in latents) == point_count and (
                found := _match_term(model, term, latents, [*observations])
            ):
                observations |= found
                break
    return observations


def _is_location_scale(transform: Transform) -> bool:
    return bool(transform.standardization or transform.fixed_location_scale) and transform.is_unbounded


def _has_unknown_noise(term: Term, coordinate_count: int) -> bool:
    if type(term.dist) is not Normal or type(term.observed) is not np.ndarray or type(term.n) is not float:
        return False
    if not 1 < term.observed.size <= coordinate_count:
        return False
    parameters = term.dist.mu, term.dist.sigma
    is_unknown = all(type(parameter) is Node and not parameter.depends_on_given for parameter in parameters)
    return is_unknown and get_shape(term.dist.mu) == term.observed.shape and bool(np.isfinite(term.observed).all())


def _match_term(model: Model, term: Term, latents: list[Node], matched: list[Node]) -> dict[Node, PseudoObservation]:
    """The pseudo-observations of `latents`, if the mean of each point is affine in a different one of them.

    To avoid a cycle, they must not depend on `latents` or on the unknowns already `matched`.
    """
    mean, noise = term.dist.mu, term.dist.sigma  # type: ignore[union-attr]
    size = mean.size
    if any(node.op == "apply" for node in find_ancestors([mean])):
        return {}
    intercept = _substitute(mean, latents, np.zeros(size))
    slope = _substitute(mean, latents, np.ones(size)) - intercept
    if not find_dependent_nodes(model.unknowns, latents + matched, [intercept, slope, noise]).isdisjoint(
        value for value in (intercept, slope, noise) if type(value) is Node
    ):
        return {}
    # With the latent values set to 2, 3, 4, ..., an affine mean reveals which of them each point uses.
    labels = (_substitute(mean, latents, np.arange(size) + 2.0) - intercept) / slope
    inputs = {unknown.node: np.full((1, unknown.node.size), 0.7) for unknown in model.unknowns}
    labels = Plan([as_value(labels)]).run(1, inputs)[0].ravel() - 2.0
    order = np.argsort(labels)
    if not np.allclose(labels[order], np.arange(size), rtol=0.0, atol=1e-3):
        return {}
    precision, center = (
        concat([broadcast_to(np.where(abs(part) < 1e150, part, 0.0), mean.shape)])
        for part in (term.n * np.square(slope / noise), (term.observed - intercept) / slope)
    )
    indices = np.split(order, np.cumsum([node.size for node in latents[:-1]], dtype=int))
    return {
        node: PseudoObservation(*(take(part, rows.reshape(node.shape)) for part in (precision, center)))
        for node, rows in zip(latents, indices, strict=True)
    }


def _substitute(root: Node, inputs: list[Node], values: np.ndarray) -> Any:
    """`root` with consecutive parts of `values` in place of `inputs`."""
    parts = np.split(values, np.cumsum([node.size for node in inputs[:-1]], dtype=int))
    replaced = {node: as_value(part.reshape(node.shape)) for node, part in zip(inputs, parts, strict=True)}
    for node in find_ancestors([root]):
        if any(type(arg) is Node and arg in replaced for arg in node.args):
            args = [replaced.get(arg, arg) if type(arg) is Node else arg for arg in node.args]
            replaced[node] = rebuild_node(node, args)
    return replaced[root]
