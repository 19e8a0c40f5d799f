"""Rearrangements. Every one is a `take` of flat indices from a value, or from several joined."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import ModelError
from .node import Node, Shape, check_size, format_node, get_shape, get_size


def get_flat_indices(value: Any) -> np.ndarray:
    return np.arange(get_size(value)).reshape(get_shape(value))


def reshape(value: Any, shape: Any) -> Any:
    if type(value) is not Node:
        result = np.reshape(value, shape)
        return result if result.ndim else float(result)
    if type(shape) is tuple and shape == value.shape:
        return value
    try:
        shape = np.broadcast_to(0, value.shape).reshape(shape).shape
    except (ValueError, TypeError) as error:
        raise ModelError(f"{format_node(value)}: {error}") from None
    if value.op == "take":
        return Node("take", value.args, shape, value.attributes, value.boolean)
    return Node("reshape", value.args if value.op == "reshape" else (value,), shape, None, value.boolean)


def take(value: Any, indices: Any) -> Any:
    """value.ravel()[indices], for constant indices from 0 to value.size - 1."""
    if type(value) is not Node:
        result = np.ravel(value)[indices]
        return result if result.ndim else float(result)
    shape = get_shape(indices)
    if 0 in shape:
        return np.zeros(shape)
    check_size(shape)
    flat = np.ravel(indices) if get_size(indices) > 1 else int(np.ravel(indices)[0] if shape else indices)
    boolean = value.boolean
    while value.op in ("take", "reshape") and value.size > 1:
        if value.op == "take":
            flat = value.attributes[flat] if type(flat) is not int else int(value.attributes[flat])
        value = value.args[0]
    if value.op == "concat":
        low, high = (flat, flat) if type(flat) is int else (np.min(flat), np.max(flat))
        part = int(value.attributes.searchsorted(low, "right")) - 1
        if high < value.attributes[part + 1]:
            return take(value.args[part], np.reshape(flat - value.attributes[part], shape))
    if get_size(flat) == value.size and (value.size == 1 or np.array_equal(flat, np.arange(value.size))):
        return reshape(value, shape)
    return Node("take", (value,), shape, flat, boolean)


def concat(parts: Sequence[Any]) -> Any:
    """The elements of all the parts, as one vector."""
    if not any(type(part) is Node for part in parts):
        return np.concatenate([np.ravel(part) for part in parts])
    parts = [part for part in parts if get_size(part)]
    if len(parts) == 1:
        return reshape(parts[0], (parts[0].size,))
    offsets = np.cumsum([0, *map(get_size, parts)])
    boolean = all(type(part) is Node and part.boolean for part in parts)
    parts = [part if type(part) is Node or get_size(part) > 1 else float(np.ravel(part)[0]) for part in parts]
    return Node("concat", tuple(parts), (int(offsets[-1]),), offsets, boolean)


def broadcast_to(value: Any, shape: Shape) -> Any:
    if get_shape(value) == shape:
        return value
    check_size(shape)
    if type(value) is not Node:
        return np.array(np.broadcast_to(value, shape), order="C")
    return take(value, np.broadcast_to(get_flat_indices(value), shape))


def rearrange(function: Callable[[list[np.ndarray]], Any], values: Sequence[Any]) -> Any:
    """What a NumPy function that only moves elements gives for these values."""
    starts = np.cumsum([0, *map(get_size, values)])
    try:
        indices = function([get_flat_indices(value) + start for value, start in zip(values, starts, strict=False)])
    except (ValueError, IndexError, TypeError, OverflowError) as error:
        descriptions = ", ".join(f"{format_node(value, 2)} of shape {get_shape(value)}" for value in values[:3])
        raise ModelError(f"{descriptions}: {error}") from None
    joined = values[0] if len(values) == 1 else concat(values)
    return [take(joined, part) for part in indices] if isinstance(indices, list | tuple) else take(joined, indices)


def get_common_shape(args: tuple[Any, ...], shape: Shape = ()) -> Shape:
    for arg in args:
        if type(arg) is not float and arg.shape != shape and arg.shape:
            try:
                shape = np.broadcast_shapes(shape, arg.shape) if shape else arg.shape
            except ValueError:
                raise ModelError(f"the shapes {shape} and {arg.shape} do not broadcast together") from None
    return shape


def create_elementwise(
    op: str, args: tuple[Any, ...], attributes: Any = None, boolean: bool = False, shape: Shape = ()
) -> Any:
    """An elementwise node, not simplified, with its arguments broadcast against each other and against `shape`."""
    shape = get_common_shape(args, shape)
    if 0 in shape:
        return np.zeros(shape)
    return Node(op, tuple([_broadcast_operand(arg, shape) for arg in args]), shape, attributes, boolean)


def _broadcast_operand(arg: Any, shape: Shape) -> Any:
    if type(arg) is float:
        return arg
    if arg.size == 1:
        return arg if type(arg) is Node else float(arg.flat[0])
    return broadcast_to(arg, shape)


def gather(table: Any, index: Any) -> Any:
    """table.ravel()[index] for a flat index that varies; NaN where there is no such element."""
    if type(index) is not Node:
        valid = (index >= 0) & (index < get_size(table)) & (np.floor(index) == index)
        return take(concat([table, np.nan]), np.where(valid, index, get_size(table)).astype(np.int64))
    if get_size(table) == 1:
        return np.where(index == 0, reshape(table, ()), np.nan)
    return Node("gather", (table, index), index.shape)
