"""Walks over graphs. None recurses, so depth is no limit. They key nodes by `id`, so they work during tracing."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .elementwise import build_operation
from .node import Node, get_size
from .operations import OPERATIONS
from .shapes import reshape


def find_ancestors(roots: Iterable[Any], within: Callable[[Node], bool] | None = None) -> list[Node]:
    """The nodes that the roots depend on, themselves included, each after its arguments.

    The walk does not enter nodes for which `within` is false.
    """
    order: list[Node] = []
    visited: set[int] = set()
    stack: list[tuple[Any, Any]] = [(None, iter(roots))]
    while stack:
        for arg in stack[-1][1]:
            if type(arg) is Node and id(arg) not in visited and (within is None or within(arg)):
                visited.add(id(arg))
                stack.append((arg, iter(arg.args)))
                break
        else:
            order.append(stack.pop()[0])
    return order[:-1]


def rebuild_node(node: Node, args: Sequence[Any]) -> Any:
    """The operation of `node` on other arguments; a constant if they all are.

    Elementwise operations take any shapes that broadcast. The others need the original shapes.
    """
    operation = OPERATIONS[node.op]
    if operation.numpy is not None:
        return build_operation(node.op, *args)
    if operation.rebuild is not None:
        return operation.rebuild(node, args)
    return Node(node.op, tuple(args), node.shape, node.attributes, node.boolean)


def vectorize_graph(roots: Sequence[Node], values: dict[Node, np.ndarray]) -> list[Any]:
    """The roots at each row of `values`, with the rows on a new first axis.

    `values` has an array (rows, *node.shape) for enough nodes to separate the roots from every `given`.
    What depends on nothing else becomes an array too.
    """
    rows = len(next(iter(values.values())))
    vectorized: dict[int, Any] = {id(node): array for node, array in values.items()}
    for node in find_ancestors(roots, lambda node: node.depends_on_given and id(node) not in vectorized):
        varies = [type(arg) is Node and arg.depends_on_given for arg in node.args]
        args = [vectorized[id(arg)] if flag else arg for arg, flag in zip(node.args, varies, strict=True)]
        rule = OPERATIONS[node.op].vectorize or _vectorize_elementwise
        vectorized[id(node)] = reshape(rule(node, args, varies, rows), (rows, *node.shape))
    return [vectorized[id(root)] for root in roots]


def _vectorize_elementwise(node: Node, args: list[Any], varies: list[bool], rows: int) -> Any:
    operands = []
    for arg, original, flag in zip(args, node.args, varies, strict=True):
        shape = node.shape if get_size(original) > 1 else (1,) * node.ndim * flag
        operands.append(arg if type(arg) is float else reshape(arg, (rows,) * flag + shape))
    return rebuild_node(node, operands)
