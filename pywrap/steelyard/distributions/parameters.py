"""Validation of constant parameters and data, and traversal of a distribution's parameters."""

from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..errors import ModelError
from ..graph import Node, as_value
from ..graph.conversion import format_index
from .expressions import HUGE, INF, SMALLEST

# Probabilities that were rounded to float32 still sum to 1 within this.
SUM_TOLERANCE = 1e-6


class Domain(NamedTuple):
    lower: float
    upper: float
    integer: bool
    description: str


REAL = Domain(-HUGE, HUGE, False, "finite")
EXTENDED = Domain(-INF, INF, False, "a number or ±inf")
POSITIVE = Domain(SMALLEST, HUGE, False, "positive and finite")
NONNEGATIVE = Domain(0.0, HUGE, False, "finite and at least 0")
PROBABILITY = Domain(0.0, 1.0, False, "between 0 and 1")
COUNT = Domain(0.0, 2.0**53, True, "a whole number from 0 to 2**53")
INTEGER = Domain(-(2.0**53), 2.0**53, True, "a whole number within ±2**53")


class UnnamedParameterError(ModelError, TypeError):
    """A parameter that has to be named was given by position."""


def raise_if_any(invalid_mask: Any, message: str, *values: Any) -> None:
    """Raise for the first true entry of `invalid_mask`. `message` has a {} for each value, and an {at}."""
    if type(invalid_mask) is Node or invalid_mask is False or not np.any(invalid_mask):
        return
    first, shape = np.argmax(invalid_mask), np.shape(invalid_mask)
    formatted = (format_number(np.broadcast_to(value, shape).flat[first]) for value in values)
    raise ModelError(message.format(*formatted, at=format_index(first, shape)))


def format_number(value: Any) -> str:
    return repr(float(value)).removesuffix(".0")


def check_parameter(value: Any, domain: Domain, label: str) -> Any:
    """A parameter as a node, or as a float or a new array within the domain."""
    value = as_value(value, label)
    range_suffices = type(value) is np.ndarray and value.size and not domain.integer
    if range_suffices and domain.lower <= value.min() and value.max() <= domain.upper:
        return value
    if type(value) is not Node:
        valid_mask = np.logical_and(value >= domain.lower, value <= domain.upper)
        valid_mask = valid_mask & (np.floor(value) == value) if domain.integer else valid_mask
        raise_if_any(~valid_mask, f"{label} must be {domain.description}, but is {{}}{{at}}", value)
    return value


def require_exactly_one(family: str, **choices: Any) -> None:
    (first, a), (second, b) = choices.items()
    if (a is None) == (b is None):
        raise ModelError(f"{family} takes exactly one of {first}= and {second}=")


def require_vector(value: Any, label: str) -> None:
    if not np.ndim(value) or not np.shape(value)[-1]:
        raise ModelError(f"{label} must be a vector with at least one entry, but has shape {np.shape(value)}")


def require_unit_sum(value: Any, label: str) -> None:
    if type(value) is not Node:
        sums = np.sum(value, axis=-1)
        raise_if_any(abs(sums - 1.0) > SUM_TOLERANCE, f"{label} must sum to 1, not {{}}{{at}}; divide by the sum", sums)


def get_attributes(owner: Any) -> dict[str, Any]:
    """The attributes of an object, from its dictionary and its slots."""
    state = object.__getstate__(owner)
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else dict(state or {})  # type: ignore[call-overload]


def map_attribute(value: Any, function: Callable[[Any, int], Any], ndim: int) -> Any:
    """An attribute with `function` applied to the parameters in it."""
    kind = type(value)
    if kind is float or kind is Node:
        return function(value, ndim)
    if hasattr(kind, "map_parameters"):
        return value.map_parameters(function)
    if kind is dict:
        return {key: map_attribute(entry, function, ndim) for key, entry in value.items()}
    if (kind is tuple and not ndim) or (kind in (list, tuple) and any(hasattr(v, "logpdf") for v in value)):
        return kind(map_attribute(entry, function, ndim) for entry in value)
    if kind is bool or not (isinstance(value, Real | list | tuple) or hasattr(kind, "__array__")):
        return value
    try:
        numbers = value if kind is np.ndarray and value.dtype == float and value.ndim else as_value(value)
    except ModelError:
        return value  # For example, strings.
    result = function(numbers, ndim)
    # An unchanged integer keeps its type, which the family may rely on.
    return value if result is numbers and type(numbers) is float else result
