"""Subscripts of nodes, and indexing by unknowns."""

from typing import Any

import numpy as np

from ..errors import ModelError
from .bounds import compute_bounds
from .conversion import as_array, as_value, format_index
from .node import Node, active_trace, get_shape, get_size
from .shapes import gather, rearrange, reshape, take


def build_subscript(value: Node, key: Any) -> Any:
    if type(key) in (int, np.int64) and len(value.shape) == 1 and -value.size <= key < value.size:
        return take(value, int(key) % value.size)
    keys = key if isinstance(key, tuple) else (key,)
    if type(keys[0] if keys else None) is Node and not any(type(part) is Node for part in keys[1:]):
        return index_by(value[(slice(None), *keys[1:])], keys[0])
    if len(keys) == 2 and type(keys[1]) is Node and value.ndim == 2:
        if not isinstance(keys[0], slice):
            rows = index_by(np.arange(value.shape[0]), keys[0])
            columns = index_by(np.arange(value.shape[1]), keys[1])
            return index_by(value.ravel(), rows * value.shape[1] + columns)
        return np.moveaxis(index_by(value[keys[0]].T, keys[1]), -1, 0)
    keys = tuple(map(_convert_key, keys))
    return rearrange(lambda indices: indices[0][keys], [value])


def _convert_key(key: Any) -> Any:
    if key is None or key is Ellipsis or isinstance(key, slice):
        return key
    indices = _convert_indices(key)
    check_category_codes(key, indices)
    return indices


def check_category_codes(key: Any, indices: np.ndarray) -> None:
    """Reject -1 where it may be the code of a missing category, which NumPy would read as the last element."""
    if indices.dtype.kind == "b" or not indices.size or indices.min() != -1:
        return
    # pandas stores codes in narrow integers. Other indices without repeats can select the last element, as in
    # [0, 2, -1], np.array([0, -1]) or np.arange(n) - 1.
    if type(key) in (int, list, tuple, range):
        is_selection = len(np.unique(indices)) == indices.size
    elif isinstance(key, np.ndarray | np.generic) and key.dtype == np.int64:
        is_selection = indices.size <= 2 or bool(np.all(np.diff(indices.ravel()) == 1))
    else:
        is_selection = False
    if not is_selection:
        raise ModelError(
            f"an index is -1{format_index(indices.argmin(), indices.shape)}, which is pandas' code for a missing "
            "category. Drop those rows or give them a category of their own; for the last element, write index % n"
        )


def _convert_indices(key: Any) -> np.ndarray:
    if type(key) is int or (type(key) is np.ndarray and key.dtype.kind in "bi"):
        return np.asarray(key)
    numbers = as_array(key, "an index")
    if np.asarray(key).dtype.kind == "b" and not np.isnan(numbers).any():
        return numbers != 0
    invalid = np.flatnonzero(~(np.abs(numbers) < 2**53) | (numbers != np.floor(numbers)))
    if invalid.size:
        location = format_index(invalid[0], numbers.shape)
        value = numbers.flat[invalid[0]]
        hint = "; drop the rows whose category is missing" if value != value else ""
        raise ModelError(f"an index must be a whole number, but is {value:g}{location}{hint}")
    return numbers.astype(np.int64)


def index_by(table: Any, index: Any) -> Any:
    """``table[index]``, where the index may be an unknown and the table a list or an array.

    An unknown index that is out of range or not an integer gives NaN in a record, and an error wherever
    another statement or a comparison uses the result.

    Examples
    --------
    >>> import steelyard as sy
    >>> @sy.model
    ... def prize():
    ...     door = sy.sample("door", sy.Categorical([0.5, 0.25, 0.25]))
    ...     sy.record("won", sy.take([0, 10, 100], door))
    >>> sorted(set(sy.importance(prize(), 1000, rng=0)["won"].tolist()))
    [0.0, 10.0, 100.0]
    """
    table = as_value(table, "the table")
    shape = get_shape(table)
    if not shape or 0 in shape:
        raise ModelError(f"only an array with entries can be indexed, but the table has shape {shape}")
    if type(index) is not Node:
        return rearrange(lambda indices: indices[0][_convert_key(index)], [table])
    if index.boolean:
        raise ModelError("a condition on unknowns cannot select elements; write np.where(condition, a, b)")
    result = _gather_rows(table, index)
    if (trace := active_trace.get()) is not None:
        lower, upper, is_integer = compute_bounds(index)
        if not (is_integer and -shape[0] <= lower and upper < shape[0]):
            trace.register_lookup(result, index, shape[0])
    return result


def _gather_rows(table: Any, index: Any) -> Any:
    shape = get_shape(table)
    index = np.where(index < 0, index + shape[0], index)
    if len(shape) > 1:
        row = np.arange(get_size(table) // shape[0]).reshape(shape[1:])
        integer_index = np.where(np.floor(index) == index, index, np.nan)
        index = reshape(integer_index, index.shape + (1,) * row.ndim) * row.size + row
    return gather(table, index)
