"""What is known of a value before any particle is drawn."""

import math
from functools import partial
from typing import Any

import numpy as np

from .bounds_rules import UNBOUNDED, Bounds
from .node import Node
from .operations import OPERATIONS

_BOOLEAN = Bounds(0.0, 1.0, True)


def compute_bounds(value: Any, depth: int = 5) -> Bounds:
    """Bounds that are certain but not tight: only `depth` operations are looked through."""
    if type(value) is not Node:
        if type(value) is float:
            return Bounds(value, value, value.is_integer()) if value == value else UNBOUNDED
        if not np.size(value) or math.isnan(lower := float(np.min(value))):
            return UNBOUNDED
        upper = float(np.max(value))
        return Bounds(lower, upper, bool(np.floor(upper) == upper and np.all(np.floor(value) == value)))
    if value.boolean:
        return _BOOLEAN
    rule = OPERATIONS[value.op].bounds
    return UNBOUNDED if rule is None else rule(value, partial(compute_bounds, depth=depth - 1) if depth else _ignore)


def _ignore(value: Any) -> Bounds:
    return UNBOUNDED
