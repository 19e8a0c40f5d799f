"""Turns the data that users hold into float64 values that nobody else can change."""

from collections.abc import Mapping, Set
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from ..errors import ModelError
from ..index_order import has_index
from .node import Node, active_trace, check_size


def format_index(flat: Any, shape: tuple[int, ...]) -> str:
    """The index of an entry, for a message: " at index 3", or nothing for a scalar."""
    index = tuple(int(i) for i in np.unravel_index(int(flat), shape))
    return f" at index {index[0] if len(index) == 1 else index}" if index else ""


def as_array(data: Any, what: str = "a value") -> np.ndarray:
    """A new C-ordered float64 array. Missing entries (None, pd.NA, masked) become NaN."""
    if isinstance(data, Mapping | Set):
        raise ModelError(f"{what} must be a number or an array of numbers, not a {type(data).__name__}")
    if isinstance(data, range):
        check_size((len(data),))
    if has_index(data) and (trace := active_trace.get()) is not None:
        trace.register_indexed_data(data)
    try:
        array = np.asarray(data)
    except ModelError:
        raise
    except (ValueError, TypeError) as error:
        raise ModelError(f"{what} must be a number or a rectangular array of numbers: {error}") from None
    check_size(array.shape)
    if array.dtype.kind == "O":
        numbers = [_convert_entry(entry, what, i, array.shape) for i, entry in enumerate(array.flat)]
        array = np.array(numbers, dtype=float).reshape(array.shape)
    elif array.dtype.kind not in "fiub":
        kind = {"c": "complex numbers", "M": "dates", "m": "durations"}.get(array.dtype.kind, "text")
        example = f", such as {array.flat[0]!s:.40}" if array.size else ""
        raise ModelError(f"{what} must hold real numbers, but holds {kind}{example}; convert it first")
    array = np.array(array, dtype=float, order="C")
    if (mask := get_mask(data, array.shape)) is not None:
        array[mask] = np.nan
    return array


def get_mask(data: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    """The masked entries, if any. `np.asarray` drops the mask of a masked array, and of those in a list."""
    if hasattr(data, "_mask"):
        return np.ma.getmaskarray(data) if np.ma.is_masked(data) else None
    if len(shape) < 2 or type(data) not in (list, tuple):
        return None
    masks = [get_mask(row, shape[1:]) for row in data]
    if all(mask is None for mask in masks):
        return None
    return np.stack([np.zeros(shape[1:], bool) if mask is None else mask for mask in masks])


def _convert_entry(entry: Any, what: str, flat: int, shape: tuple[int, ...]) -> float:
    if entry is None or type(entry).__name__ == "NAType":
        return np.nan
    if isinstance(entry, Real | Decimal | np.bool_):
        try:
            return float(entry)
        except OverflowError:
            raise ModelError(f"{what} is too large for a float64{format_index(flat, shape)}") from None
    raise ModelError(f"{what} must hold real numbers, but holds {entry!r:.60}{format_index(flat, shape)}")


def as_value(data: Any, what: str = "a value") -> Any:
    """A node, a float or a new float64 array. A list that holds nodes is stacked."""
    kind = type(data)
    if kind is Node or kind is float:
        return data
    if kind is np.float64 or (kind is int and abs(data) < 1e300):
        return float(data)
    if (kind is list or kind is tuple) and contains_node(data):
        return np.stack([as_value(entry, what) for entry in data])
    array = as_array(data, what)
    return array if array.ndim else float(array)


def contains_node(entries: Any, depth: int = 8) -> bool:
    """Whether a list or tuple has a node in it, or in those that it holds."""
    kinds = set(map(type, entries))
    if Node in kinds:
        return True
    nested = (entry for entry in entries if type(entry) in (list, tuple))
    return bool(depth and kinds & {list, tuple}) and any(contains_node(entry, depth - 1) for entry in nested)
