"""The upper tail of a family that defines only `cdf`, where 1 - cdf has lost its precision."""

from typing import Any

import numpy as np

from ..distributions import Distribution, special
from ..distributions.expressions import INF, is_operation, select
from ..graph import Node, as_value, build_operation

# At this value, 1 - cdf has five significant digits.
_MIN_TAIL_PROBABILITY = 1e-11
_RELATIVE_STEP = 1e-4
# Operations whose result keeps its relative precision near 0: always, and if their arguments do.
_PRECISE_OPERATIONS = frozenset(("exp", "expit"))
_PRECISION_PRESERVING_OPERATIONS = frozenset(("mul", "div", "times", "neg", "square", "sqrt", "log1p", "expm1"))
_MAX_DEPTH = 8


def has_only_cdf(dist: Distribution) -> bool:
    return not (dist._overrides_method("logsf") or dist._overrides_method("logcdf") or dist._overrides_method("sf"))


def extrapolate_upper_tail(dist: Distribution) -> Distribution:
    return _TailExtrapolation(dist) if has_only_cdf(dist) and not dist.discrete else dist


def extract_log_tail(cdf: Any) -> tuple[Any, bool] | None:
    """The log of one tail, and whether it is the upper one, if the expression of a vector `cdf` contains it.

    Most closed forms are exp(g), 1 - exp(g) or a power of 1 + h, where g or h is precise in the upper tail although
    the cdf has rounded to 1. Using that expression costs no more than the cdf does.
    """
    if type(cdf) is not Node or cdf.size == 1:
        return None
    if cdf.op == "neg" and is_operation(cdf.args[0], "expm1"):
        return cdf.args[0].args[0], True
    if cdf.op == "sub" and _is_constant(cdf.args[0], 1.0):
        return (_build_log(cdf.args[1]), True) if _is_precise(cdf.args[1]) else None
    log_cdf = _build_log(cdf)
    return (log_cdf, False) if _is_precise(log_cdf) else None


def _is_constant(value: Any, number: float) -> bool:
    return type(value) is float and value == number


def _is_ufunc(value: Any, name: str) -> bool:
    """Whether `value` is a call of NumPy's or SciPy's ufunc of this name."""
    return is_operation(value, "ufunc") and value.attributes is getattr(np if hasattr(np, name) else special, name)


def _build_log(value: Any) -> Any:
    """log(value), without forming the value if it is a normal cdf, a reciprocal, or a power of 1 + h or 1 - h."""
    if is_operation(value, "div") and _is_constant(value.args[0], 1.0):
        return -_build_log(value.args[1])
    if _is_ufunc(value, "ndtr"):
        return special.log_ndtr(value.args[0])
    if _is_ufunc(value, "power") and is_operation(log_base := build_operation("log", value.args[0]), "log1p"):
        return value.args[1] * log_base
    return build_operation("log", value)


def _is_precise(value: Any, depth: int = _MAX_DEPTH) -> bool:
    """Whether no cancellation can precede a value near 0. Scalars are parameters, and arrays are data."""
    if type(value) is not Node or value.size == 1 or value.op in _PRECISE_OPERATIONS:
        return True
    if _is_ufunc(value, "log_ndtr"):
        return True
    if value.op == "logaddexp":
        return any(_is_constant(argument, 0.0) for argument in value.args)
    if _is_ufunc(value, "power"):
        base = value.args[0]
        is_increment = is_operation(base, "add") and any(_is_constant(argument, 1.0) for argument in base.args)
        return is_increment or (depth > 0 and _is_precise(base, depth - 1))
    is_preserving = depth > 0 and value.op in _PRECISION_PRESERVING_OPERATIONS
    return is_preserving and all(_is_precise(argument, depth - 1) for argument in value.args)


class _TailExtrapolation(Distribution):
    def __init__(self, dist: Distribution) -> None:
        self.dist = dist

    def logpdf(self, x: Any) -> Any:
        return self.dist.logpdf(x)

    def cdf(self, x: Any) -> Any:
        return self.dist.cdf(x)

    def logcdf(self, x: Any) -> Any:
        return _build_log(as_value(self.cdf(x)))

    def logsf(self, x: Any) -> Any:
        tail = np.maximum(1.0 - self.cdf(x), 0.0)

        def extrapolate_from_density() -> Any:
            # With r = -d log f / dx, the tail is f / (r + r' / r): exact for exponential and power tails,
            # and within 0.1% for a Normal one this far out.
            step = _RELATIVE_STEP * np.where(x == 0.0, 1.0, abs(x))
            log_density, log_density_1, log_density_2 = (self.logpdf(x + k * step) for k in (0.0, 1.0, 2.0))
            curvature = 2.0 * log_density_1 - log_density - log_density_2
            rate = log_density - log_density_1 - 0.5 * curvature
            value = log_density - np.log((rate + curvature / rate) / step)
            return np.where((value > -INF) & (value < np.log(10.0 * _MIN_TAIL_PROBABILITY)), value, np.log(tail))

        return select(tail < _MIN_TAIL_PROBABILITY, extrapolate_from_density, lambda: np.log(tail))
