"""How each operation that is not elementwise gains a leading axis of `rows` entries.

A rule takes the node, its new arguments and, for each of them, whether it has that axis.
"""

from typing import Any

import numpy as np

from ..errors import ModelError
from .conversion import as_array
from .node import Node, get_size
from .reductions import cumulative_sum, segment_sum
from .shapes import concat, gather, reshape, take


def _get_row_offsets(rows: int, size: int) -> np.ndarray:
    return np.arange(rows)[:, None] * size


def vectorize_take(node: Node, args: list[Any], varies: list[bool], rows: int) -> Any:
    return take(args[0], _get_row_offsets(rows, node.args[0].size) + np.ravel(node.attributes))


def vectorize_concat(node: Node, args: list[Any], varies: list[bool], rows: int) -> Any:
    offsets = np.cumsum([0, *map(get_size, args)])
    indices = [
        offset + _get_row_offsets(rows, get_size(part) * flag) + np.arange(get_size(part))
        for offset, part, flag in zip(offsets, node.args, varies, strict=False)
    ]
    return take(concat(args), np.hstack(indices))


def vectorize_gather(node: Node, args: list[Any], varies: list[bool], rows: int) -> Any:
    (table, index), size = args, get_size(node.args[0])
    index = reshape(index, (rows if varies[1] else 1, node.size))
    if varies[0]:
        index = np.where((index >= 0) & (index < size), index, np.nan) + _get_row_offsets(rows, size).astype(float)
    return gather(table, index)


def _multiply_rows(matrix: np.ndarray, vectors: Any) -> Any:
    """vectors @ matrix.T, by a program that grows with the shorter side."""
    if type(vectors) is not Node or len(vectors) <= matrix.shape[1]:
        with np.errstate(all="ignore"):
            return vectors @ matrix.T if type(vectors) is not Node else np.stack([matrix @ row for row in vectors])
    return sum((vectors[:, j, None] * matrix[:, j] for j in range(matrix.shape[1])), 0.0)


def vectorize_dot(node: Node, args: list[Any], varies: list[bool], rows: int) -> Any:
    return _multiply_rows(args[0], reshape(args[1], (rows, node.args[1].size)))


def vectorize_sum(node: Node, args: list[Any], varies: list[bool], rows: int) -> Any:
    with np.errstate(all="ignore"):
        return np.sum(reshape(args[0], (rows, node.args[0].size)) * args[1], axis=1)


def vectorize_sum_axis(node: Node, args: list[Any], varies: list[bool], rows: int) -> Any:
    *grid, axis = node.attributes
    stacked = reshape(args[0], (rows, *grid))
    with np.errstate(all="ignore"):
        return np.sum(stacked, axis=axis + 1)


def vectorize_segment_sum(node: Node, args: list[Any], varies: list[bool], rows: int) -> Any:
    return segment_sum(args[0], (_get_row_offsets(rows, node.size) + node.attributes).ravel(), (rows, node.size))


def vectorize_cumulative_sum(node: Node, args: list[Any], varies: list[bool], rows: int) -> Any:
    return cumulative_sum(args[0], node.attributes)


class _VectorizedCallback:
    """A callback that gets particles x rows on its first axis."""

    def __init__(self, node: Node, varies: list[bool], rows: int, fixed: list[bool]) -> None:
        self.function, self.shape, self.rows = node.attributes, node.shape, rows
        self.__name__ = getattr(node.attributes, "__name__", "apply")
        # For each argument: whether it is passed per particle at all, and which axes it arrives with.
        self.layout = list(zip([type(arg) is Node for arg in node.args], fixed, varies, strict=True))

    def __call__(self, *args: Any) -> np.ndarray:
        counts = [len(arg) for arg, (_, fixed, _) in zip(args, self.layout, strict=True) if not fixed]
        particles, flat = max(counts, default=1), []
        for arg, (symbolic, fixed, varies) in zip(args, self.layout, strict=True):
            if symbolic:
                arg = arg[None] if fixed else arg if varies else arg[:, None]
                arg = np.broadcast_to(arg, (particles, self.rows, *arg.shape[2:])).reshape(-1, *arg.shape[2:])
            flat.append(arg)
        result = as_array(self.function(*flat), f"the result of {self.__name__}")
        if result.shape != (particles * self.rows, *self.shape):
            raise ModelError(f"apply: {self.__name__} returned shape {result.shape}; keep particles on the first axis")
        return result.reshape(particles, self.rows, *self.shape)


def vectorize_apply(node: Node, args: list[Any], varies: list[bool], rows: int) -> Any:
    fixed = [type(arg) is not Node for arg in args]
    callback = _VectorizedCallback(node, varies, rows, fixed)
    return callback(*args)[0] if all(fixed) else Node("apply", tuple(args), (rows, *node.shape), callback)
