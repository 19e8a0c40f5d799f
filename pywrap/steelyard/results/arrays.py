"""Converts user input to the arrays that the kernels read."""

import math
from collections.abc import Container, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..graph.conversion import get_mask


def as_numbers(argument: Any, label: str) -> np.ndarray:
    """An aligned, native array of float64, int64 or bool, copied only if necessary. Missing entries are NaN."""
    try:
        array = np.asarray(argument)
        if array.dtype.kind == "O" and not any(isinstance(entry, str | bytes) for entry in array.flat):
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{label} must be a rectangular array of numbers: {error}") from None
    kind = array.dtype.kind
    if kind not in "fiub":
        raise ValueError(f"{label} must hold real numbers, not entries of type {array.dtype}")
    if (mask := get_mask(argument, array.shape)) is not None:
        return np.where(mask, np.nan, array.astype(np.float64))
    if kind == "u" and array.size and array.max() >= 2**63:
        kind = "f"
    array = array.astype(np.float64 if kind == "f" else np.bool_ if kind == "b" else np.int64, copy=False)
    return array if array.flags.aligned else array.copy()


def as_floats(argument: ArrayLike, label: str) -> np.ndarray:
    """A C-contiguous float64 array, copied only if necessary."""
    return np.asarray(as_numbers(argument, label), np.float64, order="C")


def as_particle_rows(argument: ArrayLike, label: str, size: int) -> np.ndarray:
    """`argument` as numbers with one row for each of `size` particles."""
    array = as_numbers(argument, label)
    if array.ndim == 0 or len(array) != size:
        hint = "; transpose it" if size in array.shape else ""
        raise ValueError(f"{label} must have one row for each of the {size:,} particles, not shape {array.shape}{hint}")
    return array


def as_particle_vector(argument: ArrayLike, label: str, size: int) -> np.ndarray:
    """`argument` as a vector with one number for each of `size` particles."""
    array = as_particle_rows(argument, label, size)
    if array.size != size:
        raise ValueError(f"{label} must have one number for each particle, not shape {array.shape}")
    return array.reshape(size)


def copy_values(values: Mapping[str, ArrayLike] | Any, size: int | None = None) -> dict[str, np.ndarray]:
    """Checked copies of a mapping's arrays or a data frame's columns, each element's particles contiguous."""
    if not isinstance(values, Mapping) and not hasattr(values, "columns"):
        raise TypeError(f"values must map names to arrays, as in {{'x': draws}}, not be a {type(values).__name__}")
    copies = {}
    for name in values if isinstance(values, Mapping) else values.columns:
        if not isinstance(name, str):
            raise TypeError(f"the names of quantities must be strings, not {name!r}")
        array = as_numbers(values[name], repr(name))
        if size is None and array.ndim == 0:
            raise ValueError(f"{name!r} must have one row for each particle, not be a single number")
        size = len(array) if size is None else size
        copies[str(name)] = move_particle_axis_first(
            move_particle_axis_last(as_particle_rows(array, repr(name), size)).copy()
        )
    return copies


def move_particle_axis_last(array: np.ndarray) -> np.ndarray:
    return array.transpose(*range(1, array.ndim), 0)


def move_particle_axis_first(array: np.ndarray) -> np.ndarray:
    return array.transpose(-1, *range(array.ndim - 1))


def as_columns(array: np.ndarray) -> np.ndarray:
    """A matrix with a row for each particle and a column for each element."""
    return array.reshape(len(array), math.prod(array.shape[1:]))


def find_unused_name(name: str, used_names: Container[str]) -> str:
    """`name`, with underscores added while it is in `used_names`: a scalar may be called `b[0]` beside a vector `b`."""
    while name in used_names:
        name += "_"
    return name


def as_read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.setflags(write=False)
    return view


def as_count(argument: Any, label: str, limit: int) -> int:
    """An integer from 1 to `limit`. An integral float such as 1e6 is accepted."""
    is_number = isinstance(argument, Real) and not isinstance(argument, bool)
    if not is_number or not 1 <= argument < math.inf or argument % 1:
        raise ValueError(f"{label} must be a positive integer, not {argument!r:.60}")
    if argument > limit:
        raise ValueError(f"{label} must not exceed the limit of {limit:,}, but is {argument!s:.60}")
    return int(argument)


def as_flag(argument: Any, label: str) -> bool:
    if not isinstance(argument, bool | np.bool_) and not (isinstance(argument, int) and argument in (0, 1)):
        raise TypeError(f"{label} must be True or False, not {argument!r:.60}")
    return bool(argument)
