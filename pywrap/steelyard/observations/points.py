"""Matches an array of points with the parameters of a distribution."""

from typing import Any

import numpy as np

from ..distributions import Distribution
from ..errors import ModelError
from ..graph import Node, Shape, broadcast_to, get_shape, push_down_index


def get_points_shape(dist: Distribution, points: Any) -> Shape:
    """Parameters may be shared among points, but an array of points is never repeated to fit them."""
    shape, batch, event = get_shape(points), dist.batch_shape, dist.event_shape
    if event:
        if shape[-len(event) :] != event:
            raise ModelError(f"each point must have shape {event}, but the data have shape {shape}")
        shape = shape[: -len(event)]
    if shape == batch or not batch or not shape:
        return shape or batch
    padded = (1,) * (len(batch) - len(shape)) + shape
    if any(b not in (1, s) for b, s in zip(batch[::-1], padded[::-1], strict=False)):
        raise ModelError(
            f"the data have shape {shape} but the distribution's parameters have shape {batch}; "
            "make them match, with np.ravel for a column"
        )
    return padded


def select_points(dist: Distribution, selected: np.ndarray) -> Distribution:
    """The distribution of the points where `selected` is true. Shared parameters are unchanged."""

    def select_parameter(parameter: Any, event_ndim: int) -> Any:
        shape = get_shape(parameter)
        event = shape[len(shape) - event_ndim :]
        if shape == event:
            return parameter
        # Formulas must still see a link such as exp, to stay exact where its value overflows.
        is_per_point = type(parameter) is Node and shape == selected.shape and not event
        indexed = push_down_index(parameter, np.flatnonzero(selected)) if is_per_point else None
        return broadcast_to(parameter, selected.shape + event)[selected] if indexed is None else indexed

    return dist.map_parameters(select_parameter)
