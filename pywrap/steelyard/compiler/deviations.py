"""Sums of absolute deviations from one unknown centre, by a binary search in place of the data loop."""

from typing import Any

import numpy as np

from ..graph import Node, get_size, take
from ..graph.searching import count_below
from ..graph.shapes import gather
from .squares import match_affine

# Below this many data the loop is as fast.
_MIN_LENGTH = 64


def fold_absolute_deviations(residual: Node, weights: Any) -> Node | None:
    """The sum of weights * |residual|, if the residual is data plus a scalar."""
    form = match_affine(residual, residual.size, False) if residual.size >= _MIN_LENGTH else None
    if form is None or not form.parts or get_size(form.offset) == 1:
        return None
    if any(indices is None or get_size(indices) > 1 or get_size(scale) > 1 for _, indices, scale in form.parts):
        return None
    order = np.argsort(form.offset, kind="stable")
    data, weights = form.offset[order], np.broadcast_to(weights, len(order))[order]
    # Measured from the median, the two parts of the sum do not cancel.
    median = float(data[np.searchsorted(np.cumsum(weights), 0.5 * weights.sum())])
    data = data - median
    centre = -median - sum(take(source, index) * float(scale) for source, index, scale in form.parts)
    below = count_below(np.append(data, data[-1]), centre)
    # With k data below the centre c, the sum is c * (weight below - weight above) - (the same for weight * datum).
    slopes, moments = (
        np.append(0.0, np.cumsum(column)) - np.append(np.cumsum(column[::-1])[::-1], 0.0)
        for column in (weights, weights * data)
    )
    return centre * gather(slopes, below) - gather(moments, below)
