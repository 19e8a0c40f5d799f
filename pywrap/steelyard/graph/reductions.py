"""Sums, other reductions, matrix products, and the transposes that their gradients need.

An operation on axes sees its argument as a grid: a C-ordered matrix of (rows, columns).
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..errors import ModelError
from . import shapes
from .node import Node, Shape, get_shape, get_size, is_operation

# Longer vectors are summed in a loop, not held in registers for a `dot`.
_MAX_COEFFICIENTS = 4096
# An axis up to this length is unrolled, which exposes each of its terms to folding.
_MAX_UNROLLED = 8
# Below this size an index array is faster than a nested loop.
_MIN_GRID_SIZE = 64


def compute_constant(function: Callable[..., Any], *args: Any) -> Any:
    """A NumPy function of constants, as a float or a float64 array."""
    with np.errstate(all="ignore"):
        result = np.asarray(function(*args), dtype=float)
    return result if result.ndim else float(result)


def build_weighted_sum(value: Any, weights: Any = 1.0) -> Any:
    """The sum of weights * value, for a positive weight or one for each element."""
    if type(value) is not Node:
        return compute_constant(lambda: np.sum(value * weights))
    if value.size == 1:
        return shapes.reshape(value, ()) * (weights if type(weights) is float else float(weights.flat[0]))
    return Node("sum", (value, weights), ())


def get_grid_indices(rows: int, columns: int, axis: int) -> np.ndarray:
    """For each element of a grid, its index along the axis other than `axis`."""
    return np.repeat(np.arange(rows), columns) if axis else np.tile(np.arange(columns), rows)


def match_broadcast(node: Node) -> tuple[int, int, int] | None:
    """(rows, columns, axis), if a `take` repeats its whole source along that axis of a grid."""
    length, indices = node.args[0].size, node.attributes
    repeats = node.size // length
    if node.size < _MIN_GRID_SIZE or length == 1 or repeats < 2 or repeats * length != node.size:
        return None
    axis = int(indices[1] == 0)
    grid = (length, repeats, axis) if axis else (repeats, length, axis)
    is_plausible = indices[0] == 0 and indices[-1] == length - 1
    return grid if is_plausible and np.array_equal(indices, get_grid_indices(*grid)) else None


def broadcast_axis(value: Any, grid: tuple[int, int, int], shape: Shape) -> Any:
    """`value` repeated along the axis of a grid (rows, columns, axis)."""
    if type(value) is not Node:
        return np.ravel(value)[get_grid_indices(*grid)].reshape(shape)
    return Node("broadcast", (value,), shape, grid, value.boolean)


def sum_axis(value: Any, grid: tuple[int, int, int], shape: Shape) -> Any:
    """The sums along the axis of a grid (rows, columns, axis)."""
    if type(value) is not Node:
        return compute_constant(lambda: np.reshape(value, grid[:2]).sum(axis=grid[2]).reshape(shape))
    return Node("sum_axis", (value,), shape, grid)


def segment_sum(value: Any, segments: np.ndarray, shape: Shape) -> Any:
    """For each flat index of the result, the sum of the elements whose entry in `segments` equals it."""
    if type(value) is not Node:
        return compute_constant(lambda: np.bincount(segments, np.ravel(value), math.prod(shape)).reshape(shape))
    return Node("segment_sum", (value,), shape, segments)


def cumulative_sum(value: Any, length: int) -> Any:
    """The running sum within each run of `length` consecutive elements."""
    if type(value) is not Node:
        return compute_constant(lambda: np.reshape(value, (-1, length)).cumsum(axis=1).reshape(np.shape(value)))
    return Node("cumulative_sum", (value,), value.shape, length)


def _get_reduction_indices(value: Node, axis: Any, keepdims: bool) -> tuple[np.ndarray, Shape]:
    """Flat indices with one row for each result, and the shape of the results."""
    axes = range(value.ndim) if axis is None else sorted(normalize_axis_tuple(axis, value.ndim))
    kept = [i for i in range(value.ndim) if i not in axes]
    shape = tuple(1 if i in axes else n for i, n in enumerate(value.shape) if keepdims or i in kept)
    return shapes.get_flat_indices(value).transpose(*kept, *axes).reshape(math.prod(shape), -1), shape


def sum_axes(value: Node, axis: Any = None, *, keepdims: bool = False) -> Any:
    """`np.sum`."""
    if axis is None and not keepdims:
        return build_weighted_sum(value)
    indices, shape = _get_reduction_indices(value, axis, keepdims)
    count, length = indices.shape
    if count <= _MAX_UNROLLED and count < length:
        return shapes.reshape(shapes.concat([build_weighted_sum(shapes.take(value, row)) for row in indices]), shape)
    if length <= _MAX_UNROLLED:
        return shapes.reshape(sum((shapes.take(value, column) for column in indices.T), 0.0), shape)
    if indices[0, -1] == length - 1:
        product = _match_matrix_product(value, count, length)
        return sum_axis(value, (count, length, 1), shape) if product is None else dot(*product, shape)
    if indices[-1, 0] == count - 1:
        return sum_axis(value, (length, count, 0), shape)
    segments = np.empty(value.size, np.int64)
    segments[indices] = np.arange(count)[:, None]
    return segment_sum(value, segments, shape)


def _match_matrix_product(value: Node, rows: int, columns: int) -> tuple[np.ndarray, Node] | None:
    """(matrix, vector), if the value is `matrix * vector`. Its row sums are then a `dot`, which folds."""
    if value.op == "mul" and columns <= _MAX_COEFFICIENTS:
        for matrix, other in (value.args, value.args[::-1]):
            if type(matrix) is np.ndarray and is_operation(other, "take") and other.size == value.size:
                indices = other.attributes.reshape(rows, columns)
                if (indices == indices[0]).all():
                    return matrix.reshape(rows, columns), shapes.take(other.args[0], indices[0])
    return None


def reduce_axes(combine: Any, value: Node, axis: Any = None, keepdims: bool = False) -> Any:
    """Reduce with a ufunc: by halves if the order does not matter, and otherwise from the left."""
    if combine is np.add:
        return sum_axes(value, axis, keepdims=keepdims)
    indices, shape = _get_reduction_indices(value, axis, keepdims)
    partial, remainders = shapes.take(value, indices), []
    if combine.identity is None and combine not in (np.minimum, np.maximum, np.fmin, np.fmax):
        return shapes.reshape(functools.reduce(combine, partial.T), shape)
    if indices.shape[1] == 1 and combine in (np.hypot, np.logical_and, np.logical_or, np.logical_xor):
        remainders.append(float(combine.identity))  # These change even a single element.
    while (width := partial.shape[1]) > 1:
        remainders += [partial[:, -1:]] * (width % 2)
        partial = combine(partial[:, : width // 2], partial[:, width // 2 : width - width % 2])
    for column in remainders:
        partial = combine(partial, column)
    return shapes.reshape(partial, shape)


def accumulate_axis(combine: Callable[[Any, Any], Any], value: Any, axis: int | None = None) -> Any:
    value, axis = (value.ravel(), 0) if axis is None else (value, normalize_axis_index(axis, value.ndim))
    if combine is np.add and value.shape[axis] > _MAX_UNROLLED:
        return np.moveaxis(cumulative_sum(np.moveaxis(value, axis, -1), value.shape[axis]), -1, axis)
    results: list[Any] = []
    for part in np.moveaxis(value, axis, 0):
        results.append(combine(results[-1], part) if results else part)
    return np.stack(results, axis=axis)


def dot(matrix: np.ndarray, vector: Any, shape: Shape) -> Any:
    """matrix @ vector.ravel() for a constant matrix, in the given shape."""
    if type(vector) is not Node:
        return compute_constant(lambda: (matrix @ np.ravel(vector)).reshape(shape))
    if vector.size == 1:
        return shapes.reshape(matrix[:, 0] * shapes.reshape(vector, ()), shape)
    return Node("dot", (np.ascontiguousarray(matrix), vector), shape) if len(matrix) else np.zeros(shape)


def dot_transposed(matrix: np.ndarray, vector: Any) -> Any:
    """vector.ravel() @ matrix. Unlike `dot` on the transpose, it does not hold the vector in registers."""
    if type(vector) is not Node:
        return compute_constant(lambda: np.ravel(vector) @ matrix)
    return Node("dot_transposed", (matrix, vector), matrix.shape[1:])


def matmul(a: Any, b: Any) -> Any:
    left, right = get_shape(a), get_shape(b)
    if not left or not right or left[-1] != right[-min(2, len(right))]:
        raise ModelError(f"@ cannot multiply the shapes {left} and {right}")
    if type(a) is not Node and len(right) <= 2 and right[0] <= _MAX_COEFFICIENTS and get_size(b):
        matrix = a.reshape(-1, left[-1])
        if len(right) == 1:
            return dot(matrix, b, left[:-1])
        if right[1] <= max(len(matrix), _MAX_UNROLLED):
            return np.stack([dot(matrix, column, left[:-1]) for column in b.T], axis=-1)
    elif type(b) is not Node and len(left) <= 2 and len(right) <= 2 and left[-1] <= _MAX_COEFFICIENTS:
        return np.transpose(matmul(b.T, a.T))
    if len(right) == 1:
        return np.sum(a * b, axis=-1)
    if len(left) == 1:
        return np.sum(a[:, None] * b, axis=-2)
    return np.sum(a[..., None, :] * np.swapaxes(b, -1, -2)[..., None, :, :], axis=-1)
