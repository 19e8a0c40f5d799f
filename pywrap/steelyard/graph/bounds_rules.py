"""Interval arithmetic. A rule takes a node and a function that gives the bounds of an argument."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .node import Node


class Bounds(NamedTuple):
    """Every element is NaN or lies in [lower, upper], and is an integer if `integer`."""

    lower: float = -math.inf
    upper: float = math.inf
    integer: bool = False


BoundsRule = Callable[[Node, Callable[[Any], Bounds]], Bounds]

UNBOUNDED = Bounds()
_ROUNDING_UFUNCS = (np.ceil, np.rint, np.trunc, np.floor_divide)
_MAX_INSPECTED_ARGS = 16


def create_constant_rule(*bounds: Any) -> BoundsRule:
    result = Bounds(*bounds)
    return lambda node, get_bounds: result


def create_interval_rule(
    function: Callable[..., tuple[float, float]], args: slice = slice(None), keeps_integers: bool = True
) -> BoundsRule:
    """A rule from a function of the bounds of `node.args[args]`."""

    def apply_rule(node: Node, get_bounds: Callable[[Any], Bounds]) -> Bounds:
        if len(node.args) > _MAX_INSPECTED_ARGS:
            return UNBOUNDED
        parts = [get_bounds(arg) for arg in node.args[args]]
        lower, upper = function(*parts)
        integer = keeps_integers and all(part.integer for part in parts)
        return Bounds(lower if lower == lower else -math.inf, upper if upper == upper else math.inf, integer)

    return apply_rule


def bound_union(*parts: Bounds) -> tuple[float, float]:
    return min(part.lower for part in parts), max(part.upper for part in parts)


def bound_product(a: Bounds, b: Bounds) -> tuple[float, float]:
    corners = [x * y if x and y else 0.0 for x in a[:2] for y in b[:2]]
    return min(corners), max(corners)


def bound_quotient(a: Bounds, b: Bounds) -> tuple[float, float]:
    return 0.0 if a.lower >= 0 and b.lower >= 0 else -math.inf, math.inf


def bound_sum(term: Bounds) -> tuple[float, float]:
    """Of any number of such terms."""
    return 0.0 if term.lower >= 0 else -math.inf, 0.0 if term.upper <= 0 else math.inf


def bound_ufunc(node: Node, get_bounds: Callable[[Any], Bounds]) -> Bounds:
    return Bounds(integer=node.attributes in _ROUNDING_UFUNCS)
