"""NumPy's array functions on nodes."""

import math
import operator
from collections.abc import Callable
from functools import partial
from functools import reduce as fold_left
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..errors import ModelError
from . import conversion, elementwise, reductions, shapes, ufuncs
from .indexing import index_by
from .node import Node, check_size, get_shape, get_size


def call_function(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    name = function.__name__
    label = f"{function.__module__.replace('numpy', 'np')}.{name}"
    is_supported = name in _COMPOSED or name in _REARRANGING or name in _JOINING
    if not is_supported or function.__module__.partition(".")[0] != "numpy":
        raise ModelError(f"{label} cannot be traced on unknowns; wrap the call in sy.apply")
    if not args:
        raise ModelError(f"{label} is traced only with its first argument given by position")
    try:
        if name in _REARRANGING:
            value = conversion.as_value(args[0])
            if name in ("tile", "repeat"):
                _check_copies(name, value, *args[1:], **kwargs)
            return shapes.rearrange(lambda indices: function(*indices, *args[1:], **kwargs), [value])
        if name in _JOINING:
            parts = [conversion.as_value(part) for part in args[0]]
            return shapes.rearrange(lambda indices: function(indices, *args[1:], **kwargs), parts)
        return _COMPOSED[name](*args, **kwargs)
    except ModelError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise ModelError(f"{label} cannot be traced with these arguments ({error}); use sy.apply") from None


def _check_copies(name: str, value: Any, *args: Any, **kwargs: Any) -> None:
    """Refuse a `tile` or `repeat` that is past the limit, before NumPy fills the memory with its indices."""
    counts = conversion.as_array(args[0] if args else kwargs.get("reps", kwargs.get("repeats")), f"np.{name}'s count")
    if not np.isfinite(counts).all():
        raise ValueError("the count must be finite")
    if counts.size:
        copies = math.prod(map(int, counts.flat)) if name == "tile" else counts.mean()
        check_size((int(get_size(value) * copies),))


def _build_where(condition: Any, a: Any, b: Any) -> Any:
    if ufuncs.is_condition(a) and ufuncs.is_condition(b):
        return np.logical_or(np.logical_and(condition, a), np.logical_and(np.logical_not(condition), b))
    return elementwise.build_operation("where", *map(conversion.as_value, (condition, a, b)))


def _build_clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for bound, limit in ((a_min, np.maximum), (min, np.maximum), (a_max, np.minimum), (max, np.minimum)):
        x = x if bound is None else limit(x, bound)
    return x


def _build_mean(x: Node, axis: Any = None, *, keepdims: bool = False) -> Any:
    sums = reductions.sum_axes(x, axis, keepdims=keepdims)
    return sums / (x.size // get_size(sums))


def _build_var(x: Node, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    squares = reductions.sum_axes(np.square(x - _build_mean(x, axis, keepdims=True)), axis, keepdims=keepdims)
    if not (degrees_of_freedom := x.size // get_size(squares) - ddof) > 0:
        raise ValueError("ddof must be less than the number of elements")
    return squares / degrees_of_freedom


def _build_diff(x: Any, n: int = 1, axis: int = -1) -> Any:
    if operator.index(n) < 0:
        raise ValueError("n must not be negative")
    for _ in range(min(n, x.shape[normalize_axis_index(axis, x.ndim)])):
        x = np.delete(x, 0, axis) - np.delete(x, -1, axis)
    return x


def _build_sort(x: Any, axis: int | None = -1) -> Any:
    """By a network of exchanges between neighbours, so NaN spreads."""
    if axis is None:
        x, axis = x.ravel(), 0
    if x.shape[normalize_axis_index(axis, x.ndim)] > 100:
        raise ModelError("np.sort is traced for up to 100 elements; wrap the call in sy.apply")
    parts = list(np.moveaxis(x, axis, 0))
    for sweep in range(len(parts)):
        for i in range(sweep % 2, len(parts) - 1, 2):
            parts[i : i + 2] = np.minimum(parts[i], parts[i + 1]), np.maximum(parts[i], parts[i + 1])
    return np.stack(parts, axis=axis)


def _build_dot(a: Any, b: Any) -> Any:
    a, b = conversion.as_value(a), conversion.as_value(b)
    if np.ndim(b) > 2:
        raise TypeError("the second argument has more than two axes")
    return reductions.matmul(a, b) if np.ndim(a) and np.ndim(b) else a * b


def _build_take(x: Node, indices: Any, axis: int | None = None) -> Any:
    return x.ravel()[indices] if axis is None else x[(slice(None),) * normalize_axis_index(axis, x.ndim) + (indices,)]


def _build_select(conditions: Any, choices: Any, default: Any = 0.0) -> Any:
    pairs = reversed(list(zip(conditions, choices, strict=True)))
    return fold_left(lambda rest, pair: np.where(pair[0], pair[1], rest), pairs, default)


def _build_choose(index: Any, choices: Any) -> Any:
    if type(index) is Node:
        # As a subscript, an index out of range is reported even if a comparison would hide the NaN.
        index = index_by(np.arange(len(choices)), np.where(index < 0, np.nan, index))
    return _build_select([index == k for k in range(len(choices))], choices, np.nan)


def _build_round(x: Node, decimals: int = 0) -> Any:
    if abs(operator.index(decimals)) > 308:
        raise ValueError("decimals must be from -308 to 308")
    return np.rint(x * 10.0**decimals) / 10.0**decimals


def _build_isin(x: Any, options: Any) -> Any:
    x, options = conversion.as_value(x), conversion.as_value(options)
    return np.any(np.expand_dims(x, -1) == np.ravel(options), axis=-1)


def _build_append(a: Any, b: Any, axis: int | None = None) -> Any:
    return shapes.rearrange(
        lambda indices: np.append(indices[0], indices[1], axis), [*map(conversion.as_value, (a, b))]
    )


_REARRANGING = {"transpose", "swapaxes", "moveaxis", "squeeze", "expand_dims", "atleast_1d", "atleast_2d", "ravel"}
_REARRANGING |= {"broadcast_to", "flip", "roll", "repeat", "tile", "delete", "diagonal", "split", "copy"}
_REARRANGING |= {"reshape", "take_along_axis"}
_JOINING = {"stack", "concatenate", "hstack", "vstack", "column_stack"}

_COMPOSED: dict[str, Callable[..., Any]] = {
    "shape": lambda x: x.shape,
    "ndim": lambda x: x.ndim,
    "size": lambda x: x.size,
    "zeros_like": lambda x, dtype=None: np.zeros(x.shape, dtype),
    "ones_like": lambda x, dtype=None: np.ones(x.shape, dtype),
    "full_like": lambda x, fill_value: np.ones(get_shape(x)) * fill_value,
    "where": _build_where,
    "select": _build_select,
    "choose": _build_choose,
    "clip": _build_clip,
    "round": _build_round,
    "around": _build_round,
    "isin": _build_isin,
    "take": _build_take,
    "append": _build_append,
    "diff": _build_diff,
    "sort": _build_sort,
    "sum": lambda *args, **kwargs: reductions.sum_axes(*args, **kwargs),
    "mean": _build_mean,
    "var": _build_var,
    "std": lambda *args, **kwargs: np.sqrt(_build_var(*args, **kwargs)),
    "norm": lambda x, *, axis=None: np.sqrt(np.sum(np.square(x), axis=axis)),
    "any": lambda x, axis=None, *, keepdims=False: reductions.sum_axes(x != 0.0, axis, keepdims=keepdims) > 0.0,
    "all": lambda x, axis=None, *, keepdims=False: reductions.sum_axes(x == 0.0, axis, keepdims=keepdims) == 0.0,
    **{
        name: partial(lambda ufunc, x, axis=None, **options: ufunc.reduce(x, axis=axis, **options), ufunc)
        for names, ufunc in (("prod", np.multiply), ("max amax", np.maximum), ("min amin", np.minimum))
        for name in names.split()
    },
    "cumsum": lambda x, axis=None: reductions.accumulate_axis(np.add, x, axis),
    "cumprod": lambda x, axis=None: reductions.accumulate_axis(np.multiply, x, axis),
    "dot": _build_dot,
    "outer": lambda a, b: np.multiply.outer(np.ravel(a), np.ravel(b)),
    "polyval": lambda p, x: fold_left(lambda value, coefficient: value * x + coefficient, p),
}
