"""NumPy's and SciPy's ufuncs on nodes."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..errors import ModelError
from . import conversion, elementwise, reductions
from .bounds import compute_bounds
from .elementwise import softplus
from .node import Node
from .ufunc_calls import build_ufunc_call, build_ufunc_callback


def call_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = ufunc.__name__
    if method == "__call__" and not kwargs:
        if not is_library_ufunc(ufunc):
            return build_ufunc_call(ufunc, *map(conversion.as_value, inputs))
        if name.startswith(("bitwise_", "invert")):
            return _build_bitwise(name, inputs)
        args = [conversion.as_value(value) for value in inputs]
        if name in _NATIVE:
            return elementwise.build_operation(_NATIVE[name], *args)
        result = _COMPOSED[name](*args) if name in _COMPOSED else None
        return build_ufunc_call(ufunc, *args) if result is None else result
    if method in ("reduce", "accumulate") and set(kwargs) <= {"axis", "keepdims"}:
        build = reductions.reduce_axes if method == "reduce" else reductions.accumulate_axis
        return build(ufunc, inputs[0], **{"axis": 0, **kwargs})
    if method == "outer" and not kwargs:
        a, b = map(conversion.as_value, inputs)
        return ufunc(np.reshape(a, np.shape(a) + (1,) * np.ndim(b)), b)
    if "out" in kwargs:
        raise ModelError("an array cannot hold unknowns: write `a = a + b` for `a += b`, and leave out `out=`")
    raise ModelError(f"{name}.{method}({', '.join(kwargs)}) cannot be traced; wrap the call in sy.apply")


def is_library_ufunc(ufunc: np.ufunc) -> bool:
    """Whether it is NumPy's or SciPy's own. Another package's ufunc may have the same name."""
    name = ufunc.__name__
    return getattr(np, name, None) is ufunc or getattr(sys.modules.get("scipy.special"), name, None) is ufunc


def is_condition(value: Any) -> bool:
    if type(value) is Node:
        return value.boolean
    if type(value) in (list, tuple):
        return bool(value) and all(map(is_condition, value))
    return type(value) is bool or str(getattr(value, "dtype", "")).lower().startswith("bool")


def _build_bitwise(name: str, inputs: tuple[Any, ...]) -> Any:
    if not all(map(is_condition, inputs)):
        raise ModelError(
            "& | ^ ~ combine conditions; put each comparison in parentheses: (a < b) & (c < d). For a power, write **"
        )
    return getattr(np, "logical_not" if name == "invert" else name.replace("bitwise", "logical"))(*inputs)


def _build_power(base: Any, exponent: Any) -> Any:
    if type(exponent) is float and exponent in _POWERS:
        return _POWERS[exponent](base)
    # Integer powers stay with the library, where 10**2 is exactly 100.
    if compute_bounds(base).lower >= 0 and not compute_bounds(exponent).integer:
        log = elementwise.build_operation("log", base)
        product = (
            elementwise.multiply_zero_absorbing(exponent, log)
            if type(base) is Node
            else elementwise.multiply_zero_absorbing(log, exponent)
        )
        return elementwise.build_operation("exp", product)
    return None


_POWERS: dict[float, Callable[[Any], Any]] = {
    -2.0: lambda x: 1.0 / np.square(x),
    -1.0: lambda x: 1.0 / x,
    -0.5: lambda x: 1.0 / np.sqrt(x),
    0.5: np.sqrt,
    1.0: lambda x: x * 1.0,
    2.0: np.square,
    3.0: lambda x: np.square(x) * x,
    4.0: lambda x: np.square(np.square(x)),
}


def _build_x_log_y(op: str, minimum: float, x: Any, y: Any) -> Any:
    # SciPy's xlogy(0, -1) is 0, where `times` would pass the NaN on.
    if compute_bounds(y).lower >= minimum or (type(x) is not Node and np.all(x)):
        return elementwise.multiply_zero_absorbing(x, elementwise.build_operation(op, y))
    return elementwise.multiply_zero_absorbing(
        x, elementwise.build_operation(op, np.where((x == 0) & (y < minimum), 1.0, y))
    )


_NATIVE = {
    **{name: name for name in ("add", "square", "sqrt", "exp", "expm1", "log", "log1p", "floor", "expit")},
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "negative": "neg",
    "logaddexp": "logaddexp",
    "absolute": "abs",
    "fabs": "abs",
    "minimum": "min",
    "maximum": "max",
    "less": "lt",
    "less_equal": "le",
    "equal": "eq",
    "not_equal": "ne",
    "logical_and": "and",
    "logical_or": "or",
}

# Each returns None where the library's loop should serve.
_COMPOSED: dict[str, Callable[..., Any]] = {
    "greater": lambda a, b: elementwise.build_operation("lt", b, a),
    "greater_equal": lambda a, b: elementwise.build_operation("le", b, a),
    "logical_not": lambda x: x == 0.0,
    "logical_xor": lambda a, b: (a != 0.0) != (b != 0.0),
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == np.inf,
    "isfinite": lambda x: abs(x) < np.inf,
    "signbit": lambda x: np.copysign(1.0, x) < 0.0,
    "positive": lambda x: x,
    "reciprocal": lambda x: 1.0 / x,
    "power": _build_power,
    "float_power": _build_power,
    "ldexp": lambda x, k: x * np.exp2(k),
    "frexp": lambda x: tuple(build_ufunc_callback(np.frexp, index, (x,)) for index in (0, 1)),
    "matmul": lambda a, b: reductions.matmul(a, b),
    "vecdot": lambda a, b: np.sum(a * b, axis=-1),
    "log_expit": lambda x: -softplus(-x),
    "logit": lambda x: x.args[0] if x.op == "expit" else None,
    "xlogy": partial(_build_x_log_y, "log", 0.0),
    "xlog1py": partial(_build_x_log_y, "log1p", -1.0),
}
