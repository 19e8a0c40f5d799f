"""The simplification pass: rewrites that make a data loop cheaper, and that need a node's surroundings."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..graph import Node, build_operation, get_size, is_operation, push_down_index, take
from ..graph.reductions import broadcast_axis, dot, match_broadcast

# A longer vector is recomputed where it is used, since its registers would not fit the cache.
MAX_MATERIALIZED = 1024
# Unless it is used many times over, as an effect is by the rows of its group; then this is the limit.
_MAX_MATERIALIZED_IF_REPEATED = 2**17


def _multiply_by_reciprocal(node: Node) -> Any:
    """Turn a division in the data loop into a product. It is kept for squares, where a rounding is harmless."""
    if node.op == "div" and node.size > 1:
        a, b = node.args
        if get_size(a) > 1 and (get_size(b) == 1 or type(b) is not Node or b.op == "take"):
            return build_operation("mul", a, _build_reciprocal(b))
    return node


def _build_reciprocal(value: Any) -> Any:
    if is_operation(value, "take") and value.size > 1:
        return take(1.0 / value.args[0], np.reshape(value.attributes, value.shape))
    return build_operation("div", 1.0, value)


def _simplify_square(node: Node) -> Any:
    inner = _multiply_by_reciprocal(node.args[0])
    return node if inner is node.args[0] else build_operation("square", inner)


def _simplify_division(node: Node) -> Any:
    return _multiply_by_reciprocal(node) if is_operation(node.args[0], "square") else node


def _move_signs_into_matrix(node: Node) -> Any:
    """logaddexp(a, signs * (X @ beta)) with the signs inside X, as a logistic regression has it."""
    first, second = node.args
    if is_operation(second, "mul"):
        signs, product = second.args
        matches = is_operation(product, "dot") and np.shape(signs) == product.shape
        if matches and type(signs) is np.ndarray and np.all(np.abs(signs) == 1.0):
            matrix = product.args[0] * signs.reshape(-1, 1)
            return build_operation("logaddexp", first, dot(matrix, product.args[1], signs.shape))
    return node


def _simplify_take(node: Node) -> Any:
    """A broadcast where the indices are regular, and f(x[i]) for f(x)[i] where f(x) is too long to materialise."""
    source = node.args[0]
    if node.size > source.size and (grid := match_broadcast(node)) is not None:
        return broadcast_axis(source, grid, node.shape)
    limit = MAX_MATERIALIZED if node.size <= source.size else _MAX_MATERIALIZED_IF_REPEATED
    indexed = push_down_index(source, node.attributes) if source.size > limit else None
    return node if indexed is None else indexed


SIMPLIFICATION_RULES: dict[str, Callable[[Node], Any]] = {
    "square": _simplify_square,
    "div": _simplify_division,
    "logaddexp": _move_signs_into_matrix,
    "take": _simplify_take,
}
