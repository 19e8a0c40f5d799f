"""Finds hierarchies that are written non-centred, as `location + scale * z`.

Where the data determine such a term, z and the scale lie on a thin curved ridge, which partial centring straightens.
A wrong match costs only speed, since any choice gives a valid change of coordinates.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..graph import Node, compute_bounds, concat, find_ancestors, get_size, take
from ..modelling import Unknown
from .transforms import LocationScale, ObservedTransform, Transform


def find_noncentered_terms(transforms: Sequence[Transform], log_likelihood: Any) -> dict[Node, LocationScale]:
    """The location and the scale, for each element, of every vector that the likelihood multiplies by a scale."""
    vectors = [each.unknown.node for each in transforms if each.unknown.node.size > 1 and each.fixed_location_scale]
    if not vectors or len(transforms) == len(vectors) or type(log_likelihood) is not Node:
        return {}
    # The coordinates of an observed unknown may already depend on any other.
    observed = [each.unknown.node for each in transforms if type(each) is ObservedTransform]
    search = _TermSearch([each.unknown for each in transforms], vectors + observed, log_likelihood)
    return {vector: term for vector in vectors if (term := search.find_term(vector)) is not None}


def find_dependent_nodes(unknowns: Sequence[Unknown], sources: Iterable[Node], roots: Sequence[Any]) -> set[Node]:
    """The sources, and the unknowns and ancestors of `roots` that depend on a source or on a callback.

    The coordinates of a source must not be defined in terms of these.
    """
    dependent_nodes, visited = set(sources), set()

    def mark_ancestors(values: Sequence[Any]) -> None:
        for node in find_ancestors(values, lambda node: node not in visited):
            visited.add(node)
            if node.op == "apply" or any(type(arg) is Node and arg in dependent_nodes for arg in node.args):
                dependent_nodes.add(node)

    # The draw of an improper prior is a callback that raises, and has no parents.
    for unknown in (unknown for unknown in unknowns if unknown.prior.proper):
        mark_ancestors([unknown.draw])
        if type(unknown.draw) is Node and unknown.draw in dependent_nodes:
            dependent_nodes.add(unknown.node)
    mark_ancestors(roots)
    return dependent_nodes


class _TermSearch:
    def __init__(self, unknowns: list[Unknown], sources: list[Node], log_likelihood: Node) -> None:
        self._dependent_nodes = find_dependent_nodes(unknowns, sources, [log_likelihood])
        self._users: dict[Node, list[Node]] = defaultdict(list)
        for node in find_ancestors([log_likelihood]):
            for arg in node.args:
                if type(arg) is Node:
                    self._users[arg].append(node)

    def find_term(self, vector: Node) -> LocationScale | None:
        locations: list[Any] = [0.0]
        scales: list[Any] = [1.0]
        indices = np.zeros((2, vector.size), dtype=np.int64)
        for view in [vector, *(node for node in self._users[vector] if node.op in ("take", "reshape"))]:
            elements = np.ravel(view.attributes) if view.op == "take" else np.arange(vector.size)
            sizes = {1, view.size} if len(np.unique(elements)) == len(elements) else {1}
            scale: Any = 1.0
            product = view
            while (step := self._find_operand("mul", product, sizes)) is not None:
                scale, product = scale * step[0], step[1]
            if product is not view and not indices[1, elements].all():
                location = (self._find_operand("add", product, sizes) or [0.0])[0]
                for row, (parts, part) in enumerate([(locations, location), (scales, scale)]):
                    indices[row, elements] = sum(map(get_size, parts)) + np.arange(get_size(part))
                    parts.append(part)
        if len(scales) == 1:
            return None
        indices = indices.reshape(2, *vector.shape)
        # A term may be NaN or infinite where the model does not use it, and the coordinates must stay finite there.
        finite = [np.where(abs(values) < 1e100, values, 0.0) for values in (concat(locations), concat(scales))]
        return LocationScale(take(finite[0], indices[0]), take(finite[1], indices[1]))

    def _find_operand(self, op: str, node: Node, sizes: set[int]) -> tuple[Node, Node] | None:
        """An expression of other unknowns that `op` combines with `node`, and their result."""
        for user in self._users[node]:
            if user.op == op and user.size == node.size:
                other = user.args[user.args[0] is node]
                is_usable = type(other) is Node and other not in self._dependent_nodes and other.size in sizes
                if is_usable and (op == "add" or _is_scale(other)):
                    return other.ravel(), user
        return None


def _is_scale(node: Node) -> bool:
    bounds = compute_bounds(node)
    return bounds.lower >= 0 and not bounds.integer
