"""The differentiation pass: reverse mode, from a graph of flat nodes to a graph.

Every product of the chain rule is a `masked_mul`, so a zero adjoint stops whatever NaN or infinity lies behind it.
Scalar factors are kept apart from an adjoint's vector and applied after the sum over data. They then cost nothing
for each datum, and a loop's adjoints need not wait for a scalar that depends on its value.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..errors import ModelError
from ..graph import OPERATIONS, Node, as_value, broadcast_to, build_operation, concat, find_ancestors, get_size


class NotDifferentiableError(ModelError):
    """A value depends on the variable through an operation that has no derivative."""


class Adjoint(NamedTuple):
    """constant * the product of `scalars` * vector. The vector is 1.0, or has an element for each of the node's."""

    constant: float
    scalars: tuple[Node, ...]
    vector: Any


def differentiate_graph(value: Any, variable: Node) -> Any:
    """The flat gradient of the scalar `value` in the input `variable`."""
    nodes = find_ancestors([value], lambda node: not node.boolean)
    active = {id(variable)}
    for node in nodes:
        if node.op == "apply" or not active.isdisjoint(map(id, node.args)):
            active.add(id(node))
    # For each node, the contributions to each range (offset, size) of its elements.
    contributions: dict[int, dict[tuple[int, int], list[Adjoint]]] = defaultdict(lambda: defaultdict(list))
    if id(value) in active:
        contributions[id(value)][0, 1].append(Adjoint(1.0, (), 1.0))
    for node in reversed(nodes):
        if node is variable or id(node) not in contributions:
            continue
        adjoint = _add_ranges(contributions.pop(id(node)), node.size)
        if node.op == "apply" or not (OPERATIONS[node.op].partial or OPERATIONS[node.op].transpose):
            raise _build_error(node)
        for index, arg in enumerate(node.args):
            if id(arg) in active and (found := _propagate(node, adjoint, index)) is not None:
                contributions[id(arg)][found[0]].append(found[1])
    shape = (variable.size,) if variable.size > 1 else ()
    if id(variable) not in contributions:
        return broadcast_to(0.0, shape)
    return broadcast_to(_build_value(_add_ranges(contributions[id(variable)], variable.size)), shape)


def _build_error(node: Node) -> NotDifferentiableError:
    name = getattr(node.attributes, "__name__", node.op)
    cause = f"the Python function {name}" if node.op == "apply" else name
    return NotDifferentiableError(f"the model has no gradient, because it depends on unknowns through {cause}")


def _propagate(node: Node, adjoint: Adjoint, index: int) -> tuple[tuple[int, int], Adjoint] | None:
    """The range of argument `index` that the node's adjoint contributes to, and the contribution, unless it is 0."""
    operation, size = OPERATIONS[node.op], node.args[index].size
    if operation.transpose is not None:
        vector = broadcast_to(adjoint.vector, node.shape)
        if node.size == 1 and operation.linear:
            # A scalar adjoint is all scalar factors, and one element of a vector's needs them.
            adjoint, vector = Adjoint(1.0, (), 1.0), _build_value(adjoint)
        if (transposed := operation.transpose(node, vector, index)) is None:
            return None
        offset, vector = transposed
        return (offset, get_size(vector)), _multiply(adjoint._replace(vector=1.0), [vector])
    if (factors := operation.partial(node, index)) is None:  # type: ignore[misc]
        raise _build_error(node)
    factors = tuple(map(as_value, factors))
    if any(type(factor) is float and factor == 0.0 for factor in factors):
        return None
    length = node.attributes if node.op in ("reduce", "masked_reduce") else node.size
    return (0, size), _multiply(adjoint, factors) if size == length else _sum_product(adjoint, factors, length)


def _multiply(adjoint: Adjoint, factors: Iterable[Any]) -> Adjoint:
    constant, scalars, vector = adjoint
    for factor in factors:
        if type(factor) is float:
            constant = constant * factor if constant and factor else 0.0
        elif factor.size == 1:
            scalars = (*scalars, factor)
        else:
            vector = factor if type(vector) is float else build_operation("masked_mul", vector, factor)
    return Adjoint(constant, scalars, vector)


def _sum_product(adjoint: Adjoint, factors: tuple[Any, ...], length: int) -> Adjoint:
    """The adjoint of a scalar that was broadcast to `length` elements."""
    vectors = [factor for factor in (adjoint.vector, *factors) if get_size(factor) > 1]
    adjoint = _multiply(adjoint._replace(vector=1.0), [factor for factor in factors if get_size(factor) == 1])
    if not any(type(vector) is Node for vector in vectors):
        with np.errstate(all="ignore"):
            product = _multiply(Adjoint(1.0, (), 1.0), vectors).vector
            return _multiply(adjoint, [float(np.sum(product) if vectors else length)])
    head = _multiply(Adjoint(1.0, (), 1.0), vectors[:-1]).vector
    return _multiply(adjoint, [Node("masked_reduce" if vectors[1:] else "reduce", (head, vectors[-1]), (), length)])


def _build_value(adjoint: Adjoint) -> Any:
    result: Any = adjoint.constant
    for factor in (*adjoint.scalars, adjoint.vector):
        result = build_operation("masked_mul", result, factor)
    return result


def _factor_out(adjoints: list[Adjoint]) -> tuple[tuple[Node, ...], list[Adjoint]]:
    """The leading scalar factors that all the adjoints share, and the adjoints without them."""
    count, first = 0, adjoints[0].scalars
    while all(len(scalars) > count and scalars[count] is first[count] for _, scalars, _ in adjoints):
        count += 1
    return first[:count], [adjoint._replace(scalars=adjoint.scalars[count:]) for adjoint in adjoints]


def _add_values(adjoints: list[Adjoint]) -> Any:
    total = _build_value(adjoints[0])
    for adjoint in adjoints[1:]:
        if adjoint.constant == -1.0:
            total = build_operation("sub", total, _build_value(adjoint._replace(constant=1.0)))
        else:
            total = build_operation("add", total, _build_value(adjoint))
    return total


def _add_ranges(ranges: dict[tuple[int, int], list[Adjoint]], size: int) -> Adjoint:
    """The sum of all contributions to a node of this size."""
    adjoints = [adjoint for group in ranges.values() for adjoint in group]
    if size == 1:
        # Multiplied out, or each use of a deep expression would repeat its whole chain of factors.
        constant = adjoints[0].constant if len(adjoints) == 1 else 1.0
        value = _add_values([adjoints[0]._replace(constant=1.0)] if len(adjoints) == 1 else adjoints)
        return _multiply(Adjoint(constant, (), 1.0), [value])
    if len(adjoints) == 1 and (0, size) in ranges:
        constant, scalars, vector = adjoints[0]
        if len(scalars) > 2:
            scalars = (scalars[0], _build_value(Adjoint(1.0, scalars[1:], 1.0)))
        return Adjoint(constant, scalars, vector)
    common, remainders = _factor_out(adjoints)
    remaining = iter(remainders)
    values = {key: _add_values([next(remaining) for _ in group]) for key, group in ranges.items()}
    total: Any = 0.0
    for layer in _arrange_layers(values):
        parts, end = [], 0
        for offset, length in layer:
            parts += [np.zeros(offset - end), broadcast_to(values[offset, length], (length,))]
            end = offset + length
        is_dense = layer == [(0, size)]
        total = build_operation("add", total, values[0, size] if is_dense else concat([*parts, np.zeros(size - end)]))
    return _multiply(Adjoint(1.0, common, 1.0), [total])


def _arrange_layers(ranges: Iterable[tuple[int, int]]) -> list[list[tuple[int, int]]]:
    """The ranges (offset, size), as few lists of disjoint ranges in increasing order."""
    layers: list[list[tuple[int, int]]] = []
    for offset, size in sorted(ranges):
        if (layer := next((layer for layer in layers if sum(layer[-1]) <= offset), None)) is None:
            layers.append(layer := [])
        layer.append((offset, size))
    return layers
