"""Table lookup and binary search, on nodes and constants alike."""

from typing import Any

import numpy as np

from .elementwise import multiply_zero_absorbing
from .node import Node, get_shape
from .shapes import gather

# Up to this many edges, a comparison with each is faster than a binary search.
_MAX_LINEAR_SEARCH = 32


def _propagate_nan(x: Any) -> Any:
    return multiply_zero_absorbing(0.0, x) if type(x) is Node else np.minimum(abs(x), 0.0)


def get_entry(table: Any, index: Any) -> Any:
    """table[..., index] elementwise, for an integer index within range; NaN for NaN."""
    *batch, length = get_shape(table)
    flat = index + length * np.arange(np.prod(batch)).reshape(batch) if batch else index
    if Node in (type(table), type(index)):
        if type(flat) is not Node and not np.isnan(flat).any():
            return table.ravel()[flat]
        return gather(table, flat)
    return table.ravel()[np.nan_to_num(flat).astype(np.intp)] + _propagate_nan(flat)


def count_below(edges: Any, threshold: Any) -> Any:
    """How many of the increasing `edges`, excluding the last, are below `threshold`."""
    length = get_shape(edges)[-1]
    count = _propagate_nan(edges[..., -1] + threshold)
    if length <= _MAX_LINEAR_SEARCH:
        return sum((edges[..., i] < threshold for i in range(length - 1)), count)
    for power in reversed(range((length - 1).bit_length())):
        candidate = np.minimum(count + 2.0**power, length - 1.0)
        count = np.where(get_entry(edges, candidate - 1.0) < threshold, candidate, count)[()]
    return count
