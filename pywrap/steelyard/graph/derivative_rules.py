"""The derivatives that are too long for a row of the table of operations.

An elementwise operation gives its partial derivative as a tuple of factors, so that scalar factors can stay outside
the loop over data. A linear operation gives its transpose: from an adjoint of the node's size, the argument's
adjoint, as (offset, values) for a range of its elements. All nodes here are flat.
"""

from typing import Any

import numpy as np

from .node import Node, get_size
from .reductions import broadcast_axis, cumulative_sum, dot, dot_transposed, segment_sum, sum_axis
from .shapes import create_elementwise, gather, take
from .ufunc_derivatives import get_ufunc_partial

Factors = tuple[Any, ...]
AdjointRange = tuple[int, Any]


def _expit(x: Node) -> Any:
    return create_elementwise("expit", (x,))


def differentiate_product(node: Node, index: int) -> Factors:
    """Also for a sum of products, whose arguments come in pairs."""
    return (node.args[index ^ 1],)


def differentiate_quotient(node: Node, index: int) -> Factors:
    with np.errstate(all="ignore"):
        reciprocal = np.divide(1.0, node.args[1])
    return (-1.0, node, reciprocal) if index else (reciprocal,)


def differentiate_logaddexp(node: Node, index: int) -> Factors:
    # Not exp(x - result): without a use for each term's value, the sum stays a likelihood product.
    own, other = node.args[index], node.args[1 - index]
    return (_expit(own - other),)


def differentiate_expit(node: Node, index: int) -> Factors:
    return node, _expit(-node.args[0])


def differentiate_extremum(node: Node, index: int) -> Factors:
    """At a tie, the first argument gets the derivative."""
    return (node != node.args[0] if index else node == node.args[0],)


def differentiate_where(node: Node, index: int) -> Factors:
    condition = node.args[0]
    if index == 1:
        return (condition if type(condition) is Node and condition.boolean else condition != 0.0,)
    return (condition == 0.0 if index else 0.0,)


def differentiate_ufunc(node: Node, index: int) -> Factors | None:
    partial = get_ufunc_partial(node.attributes, index)
    with np.errstate(all="ignore"):
        return None if partial is None else (partial(node, *node.args),)


def transpose_take(node: Node, adjoint: Any, index: int) -> AdjointRange:
    indices = np.ravel(node.attributes)
    first, length = int(indices.min()), int(np.ptp(indices)) + 1
    if length == node.size and (length == 1 or (np.diff(indices) == 1).all()):
        return first, adjoint
    if length == 1:
        return first, Node("reduce", (1.0, adjoint), (), node.size) if type(adjoint) is Node else float(adjoint.sum())
    return first, segment_sum(adjoint, indices - first if first else indices, (length,))


def transpose_concat(node: Node, adjoint: Any, index: int) -> AdjointRange:
    start, stop = node.attributes[index : index + 2]
    return 0, take(adjoint, np.arange(start, stop) if stop - start > 1 else int(start))


def transpose_broadcast(node: Node, adjoint: Any, index: int) -> AdjointRange:
    return 0, sum_axis(adjoint, node.attributes, node.args[0].shape)


def transpose_sum_axis(node: Node, adjoint: Any, index: int) -> AdjointRange:
    return 0, broadcast_axis(adjoint, node.attributes, node.args[0].shape)


def transpose_segment_sum(node: Node, adjoint: Any, index: int) -> AdjointRange:
    return 0, take(adjoint, node.attributes)


def transpose_cumulative_sum(node: Node, adjoint: Any, index: int) -> AdjointRange:
    reversal = np.arange(node.size).reshape(-1, node.attributes)[:, ::-1].ravel()
    return 0, take(cumulative_sum(take(adjoint, reversal), node.attributes), reversal)


def transpose_dot(node: Node, adjoint: Any, index: int) -> AdjointRange:
    matrix = node.args[0]
    # A row with a missing value has no finite product, so it can only be on the unused side of a `where`.
    if not np.isfinite(matrix.sum()):
        matrix = np.where(np.isfinite(matrix), matrix, 0.0)
    return 0, dot_transposed(matrix, adjoint)


def transpose_dot_transposed(node: Node, adjoint: Any, index: int) -> AdjointRange:
    return 0, dot(node.args[0], adjoint, node.args[1].shape)


def transpose_gather(node: Node, adjoint: Any, index: int) -> AdjointRange | None:
    table, indices = node.args
    return None if index else (0, Node("gather_transposed", (indices, adjoint), (get_size(table),)))


def transpose_gather_transposed(node: Node, adjoint: Any, index: int) -> AdjointRange | None:
    return (0, gather(adjoint, node.args[0])) if index else None
