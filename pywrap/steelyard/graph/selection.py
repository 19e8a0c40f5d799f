"""Moves an index from an elementwise expression to the data that it is made of."""

from typing import Any

import numpy as np

from .node import Node, get_size, is_operation
from .operations import is_elementwise
from .reductions import dot
from .shapes import broadcast_to, take
from .traversal import find_ancestors, rebuild_node

_MAX_RECOMPUTED = 200


def push_down_index(source: Node, indices: Any) -> Any:
    """f(x)[indices] as f(x[indices]), or None if the source is not a short elementwise expression."""
    remaining = iter(range(_MAX_RECOMPUTED, -(2**62), -1))

    def is_recomputed(node: Node) -> bool:
        return (is_elementwise(node) or node.op == "reshape") and node.size == source.size and next(remaining) > 0

    subgraph = find_ancestors([source], is_recomputed)
    if next(remaining) <= 0 or not (subgraph or source.op == "dot"):
        return None
    indexed: dict[int, Any] = {}

    def apply_index(value: Any) -> Any:
        if get_size(value) == 1:
            return value if type(value) is float else take(value, 0)
        if id(value) in indexed:
            return indexed[id(value)]
        if is_operation(value, "dot"):
            return dot(np.atleast_2d(value.args[0][indices]), value.args[1], np.shape(indices))
        part = take(value, indices)
        if is_operation(part, "take") and part.size > 1 and part.attributes.min() == part.attributes.max():
            return take(part, 0)  # As a scalar, it lets equal columns be recognised.
        return part

    for node in subgraph:
        args = [apply_index(arg) for arg in node.args]
        indexed[id(node)] = args[0] if node.op == "reshape" else rebuild_node(node, args)
    return broadcast_to(apply_index(source), np.shape(indices))
