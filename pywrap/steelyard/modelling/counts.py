"""The argument `n` of `observe` and `factor`."""

import math
from typing import Any

import numpy as np

from ..errors import ModelError
from ..graph import Node, Shape, as_value, get_shape, get_size, take
from ..graph.conversion import format_index


def check_counts(n: Any, shape: Shape) -> Any:
    """`n` as a float, or as an array of the points' shape."""
    counts = as_value(n, "n")
    if type(counts) is float and 0 <= counts < math.inf:
        return counts
    if type(counts) is Node:
        raise ModelError("n must be data; for an unknown multiple write sy.factor(n * dist.logpdf(value))")
    valid = (np.asarray(counts) >= 0) & np.isfinite(counts)
    if not valid.all():
        invalid_index = np.argmin(valid)
        location = format_index(invalid_index, valid.shape)
        raise ModelError(f"n must be finite and not negative, but is {np.ravel(counts)[invalid_index]:g}{location}")
    if counts.size == 1:
        return float(counts.flat[0])
    if counts.shape != shape:
        raise ModelError(f"n must be a number or have the points' shape {shape}, but has shape {counts.shape}")
    return counts


def build_weighted_parts(value: Any, n: Any) -> tuple[tuple[Any, Any], ...]:
    """The parts of a term that counts each element of `value` `n` times."""
    counts = check_counts(n, get_shape(value))
    if type(counts) is float:
        return ((value, counts),) if counts and get_size(value) else ()
    nonzero_indices = np.flatnonzero(counts)
    return ((take(value, nonzero_indices), counts.ravel()[nonzero_indices]),) if nonzero_indices.size else ()
