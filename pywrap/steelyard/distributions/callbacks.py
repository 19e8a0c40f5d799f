"""Evaluates iterative algorithms on nodes, through an `apply` node that calls back into Python."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..graph import Node, Shape


def get_symbolic_parameters(dist: Any) -> list[tuple[Node, int]]:
    """The parameters that are nodes, each with its number of event axes."""
    parameters: list[tuple[Node, int]] = []
    dist.map_parameters(lambda p, ndim: parameters.append((p, ndim)) if type(p) is Node else None)
    return parameters


def call_numerically(function: Callable[..., Any], dist: Any, *args: Any) -> Any:
    """``function(dist, *args)``, elementwise. `function` receives only floats and arrays, never nodes."""
    unknowns = get_symbolic_parameters(dist) + [(arg, 0) for arg in args if type(arg) is Node]
    if not unknowns:
        with np.errstate(all="ignore"):
            return function(dist, *args)
    shape = np.broadcast_shapes(dist.batch_shape, *map(np.shape, args))
    callback = partial(_call_with_arrays, function, dist, args, shape)
    callback.__name__ = type(dist).__name__  # type: ignore[attr-defined]
    return Node("apply", tuple(node for node, _ in unknowns), shape, callback)


def _call_with_arrays(function: Callable[..., Any], dist: Any, args: Any, shape: Shape, *arrays: np.ndarray) -> Any:
    remaining_arrays = iter(arrays)

    def substitute_array(value: Any, ndim: int = 0) -> Any:
        if type(value) is not Node:
            return value
        array = next(remaining_arrays)
        return array.reshape(len(array), *[1] * (len(shape) + ndim - value.ndim), *array.shape[1:])

    with np.errstate(all="ignore"):
        result = function(dist.map_parameters(substitute_array), *map(substitute_array, args))
    return np.broadcast_to(result, (len(arrays[0]), *shape))
