"""Subexpressions that accept floats, arrays and nodes, and create no redundant nodes."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ..graph import (
    Node,
    as_value,
    build_operation,
    compute_bounds,
    get_shape,
    is_operation,
    multiply_zero_absorbing,
    take,
)

INF, NAN = math.inf, math.nan
SMALLEST, TINY, HUGE = math.ulp(0.0), sys.float_info.min, sys.float_info.max
LOG_2, LOG_HUGE, LOG_ROOT_2PI = math.log(2.0), math.log(HUGE), 0.5 * math.log(2.0 * math.pi)


def is_symbolic(*values: Any) -> bool:
    return Node in map(type, values)


def get_range(value: Any) -> tuple[float, float]:
    """Lower and upper bounds on every element that is not NaN."""
    if isinstance(value, float):
        return value, value
    if type(value) is not Node:
        return np.fmin.reduce(value, None, initial=INF), np.fmax.reduce(value, None, initial=-INF)
    if value.op == "exp":
        # Formulas use its logarithm, which stays finite when the value rounds to 0 or infinity.
        return SMALLEST, HUGE
    if value.op == "random" and value.attributes[0] == "uniform":
        return 0.0, 1.0
    return compute_bounds(value)[:2]


def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    """np.where, whose branches may be functions. A constant condition calls only those it needs."""
    if type(condition) is not Node:
        count = np.count_nonzero(condition) if type(condition) is np.ndarray else None
        if count is None or count in (0, condition.size):
            value = if_true if (condition if count is None else count) else if_false
            value = value() if callable(value) else value
            if count is None or get_shape(value) == condition.shape:
                return value
            return np.where(condition, value, value)
    if_true = if_true() if callable(if_true) else if_true
    if_false = if_false() if callable(if_false) else if_false
    if type(condition) is Node:
        return build_operation("where", condition, as_value(if_true), as_value(if_false))
    return np.where(condition, if_true, if_false)


def logical_or(a: Any, b: Any) -> Any:
    return b if a is False else a if b is False else a | b


def is_outside(x: Any, lower: Any, upper: Any, integer: bool = False) -> Any:
    """Whether x is out of [lower, upper], or is fractional although `integer` is set. False for NaN."""
    minimum, maximum = get_range(x)
    below = False if type(lower) is float and minimum >= lower else x < lower
    above = False if type(upper) is float and maximum <= upper else x > upper
    if not integer or (type(x) is Node and compute_bounds(x).integer):
        return logical_or(below, above)
    return logical_or(logical_or(below, above), np.floor(x) < x)


def restrict_support(x: Any, lower: Any, upper: Any, log_density: Any, integer: bool = False) -> Any:
    """`log_density` on [lower, upper] and -inf elsewhere."""
    return select(is_outside(x, lower, upper, integer), -INF, log_density)


def build_log_indicator(x: Any, lower: Any, upper: Any) -> Any:
    """0 on [lower, upper] and -inf elsewhere, in the form that folds to the minimum and maximum of the data."""
    if is_symbolic(lower, upper):
        x = as_value(x)
        return build_operation(
            "where", build_operation("and", build_operation("le", lower, x), build_operation("le", x, upper)), 0.0, -INF
        )
    return restrict_support(x, lower, upper, 0.0)


def propagate_nan(x: Any) -> Any:
    """0 in the shape of x, and NaN where x is, for a formula that does not otherwise use x."""
    return multiply_zero_absorbing(0.0, x) if type(x) is Node else np.minimum(abs(x), 0.0)


def clip_below(x: Any, lower: float) -> Any:
    return x if get_range(x)[0] >= lower else np.maximum(x, lower)


def log(x: Any) -> Any:
    if type(x) is Node:
        return build_operation("log", x)
    return math.log(x) if isinstance(x, float) and x > 0 else np.log(x)


def softplus(x: Any) -> Any:
    return build_operation("logaddexp", 0.0, x) if type(x) is Node else np.logaddexp(0.0, x)


def expit(x: Any) -> Any:
    if type(x) is Node:
        return build_operation("expit", x)
    return np.exp(np.minimum(x, 0.0)) / (1.0 + np.exp(-abs(x)))


def log1mexp(x: Any) -> Any:
    """log(1 - exp(x)) for x <= 0, split as in Mächler (2012), "Accurately computing log(1 - exp(-|a|))"."""
    return select(x > -LOG_2, lambda: np.log(-np.expm1(x)), lambda: np.log1p(-np.exp(x)))


def log1p_square(z: Any, may_overflow: bool = False) -> Any:
    """log(1 + z**2). On a node it is infinite beyond |z| = 1e154, unless `may_overflow` is set."""
    if type(z) is Node and not may_overflow:
        return np.log1p(np.square(z))  # The compiler fuses this form into a running product.
    return select(abs(z) > 1e150, lambda: 2.0 * np.log(abs(z)), lambda: np.log1p(np.square(z)))


def apply_per_group(function: Callable[[Any], Any], value: Any) -> Any:
    """An elementwise function of `theta[group]`, computed once for each group."""
    if is_operation(value, "take") and value.args[0].size < value.size:
        return take(function(value.args[0]), value.attributes.reshape(value.shape))
    return function(value)


def mask_invalid(value: Any, lower: float = 0.0, upper: float = INF, integer: bool = False) -> Any:
    """A parameter, replaced by NaN where it is out of range. An array may hold particles that were not validated."""
    if type(value) is float:
        return value
    return apply_per_group(lambda element: select(is_outside(element, lower, upper, integer), NAN, element), value)


def clamp_positive(value: Any, minimum: float = TINY, maximum: float = HUGE) -> Any:
    """A parameter clamped to [minimum, maximum], or NaN if it is negative."""
    if type(value) is float:
        return value

    def clamp(element: Any) -> Any:
        lower, upper = compute_bounds(element)[:2] if type(element) is Node else get_range(element)
        result = element if lower >= minimum else build_operation("max", element, minimum)
        result = result if upper <= maximum else build_operation("min", result, maximum)
        return result if lower >= 0 else build_operation("where", element < 0.0, NAN, result)

    return apply_per_group(clamp, value)


def clamp_shape(value: Any) -> Any:
    """`clamp_positive` with a narrower range, so that sums of shapes and their log-gamma do not overflow."""
    return clamp_positive(value, 1e-300, 1e300)


def clamp_with_log(value: Any) -> tuple[Any, Any]:
    """`clamp_positive(value)` and its logarithm, which is finite."""
    clamped = clamp_positive(value)
    exact = is_operation(value, "exp") or (is_operation(value, "take") and value.args[0].op == "exp")
    return clamped, log(value if exact else clamped)


def compute_reciprocal(value: Any) -> Any:
    return np.exp(-value.args[0]) if is_operation(value, "exp") else build_operation("div", 1.0, value)
