"""Quantiles by search, for the families and the tails that have no formula."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..graph import Node
from .callbacks import call_numerically, get_symbolic_parameters
from .expressions import INF, NAN, select

# Below this, a probability is near enough to underflow that only its logarithm is accurate.
LOG_UNDERFLOW_THRESHOLD = -660.0


def search_quantile(dist: Any, level: Any, upper: bool, logarithm: bool) -> Any:
    """The smallest x of the support at which cdf has risen to `level`, or sf has fallen to it if `upper`."""
    return call_numerically(partial(_search_numerically, upper=upper, logarithm=logarithm), dist, level)


def _search_numerically(dist: Any, level: Any, upper: bool, logarithm: bool) -> Any:
    tail = getattr(dist, "log" * logarithm + ("sf" if upper else "cdf"))
    sign = -1.0 if upper else 1.0
    shape = np.broadcast_shapes(np.shape(level), dist.batch_shape)
    level = np.broadcast_to(level, shape)
    minimum, maximum = (np.broadcast_to(select_bound, shape) for select_bound in dist.support)
    zero_level, unit_level = (-INF, 0.0) if logarithm else (0.0, 1.0)
    is_at_minimum, is_at_maximum = (
        (level >= unit_level, level <= zero_level) if upper else (level <= zero_level, level >= unit_level)
    )
    is_interior = (level > zero_level) & (level < unit_level)
    level = np.where(is_interior, level, level[is_interior][0] if is_interior.any() else -1.0 if logarithm else 0.5)

    def has_reached(x: Any, level: Any = level) -> Any:
        return ~np.less(sign * tail(x), sign * level)  # True for NaN, so that the search terminates.

    def search_table(first: float, last: float) -> Any:
        table = np.maximum.accumulate(sign * tail(np.arange(first, last)))
        return first + np.searchsorted(table, sign * level)

    if not (dist.discrete and dist._is_integer_valued):
        x = _bisect_floats(has_reached, minimum, maximum)
    elif dist._summed_tails and not dist.batch_shape:
        x = search_table(*dist.support)
    elif dist.batch_shape or level.size < 64:
        x = _bisect_integers(has_reached, minimum, maximum)
    else:
        # Many levels of one distribution are looked up in a table.
        extremes = np.array([level.min(), level.max()])
        span = np.sort(_bisect_integers(partial(has_reached, level=extremes), minimum.flat[:2], maximum.flat[:2]))
        x = (
            search_table(*span)
            if span[1] - span[0] < 8 * level.size
            else _bisect_integers(has_reached, minimum, maximum)
        )
    x = np.where(is_at_minimum, minimum, np.where(is_at_maximum, maximum, np.where(is_interior, x, NAN)))
    return np.where(np.isnan(tail(x)), NAN, x)[()]


def _bisect_integers(has_reached: Callable[[Any], Any], minimum: Any, maximum: Any) -> Any:
    """Exponential search from 0 and then bisection, so that the cost grows with the logarithm of the answer."""
    low, high = minimum - 1.0, maximum
    x = np.clip(0.0, minimum, maximum)
    while True:
        is_reached = has_reached(x)
        low, high = np.where(is_reached, low, x), np.where(is_reached, x, high)
        step = np.maximum(4.0, np.where(abs(x) < 1e9, 4.0 * abs(x), abs(x) * np.floor(np.sqrt(abs(x)))))
        middle = np.floor(0.5 * np.maximum(low, x - 2.0 * step) + 0.5 * np.minimum(high, x + 2.0 * step))
        unfinished = (low < middle) & (middle < high)
        if not unfinished.any():
            return high
        x = np.where(unfinished, middle, x)


def _bisect_floats(has_reached: Callable[[Any], Any], minimum: Any, maximum: Any) -> Any:
    """Bisect the bit patterns of the floats between the bounds, which takes 64 steps at any scale."""

    def convert_bits(bits: Any) -> Any:
        """Convert between a float's bits and an integer that sorts as the float does."""
        return np.asarray(np.where(bits < 0, np.iinfo(np.int64).min - bits, bits))

    low, high = (
        convert_bits(np.array(select_bound, dtype=float).view(np.int64)) for select_bound in (minimum, maximum)
    )
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        is_reached = has_reached(convert_bits(middle).view(float))
        low, high = np.where(is_reached, low, middle), np.where(is_reached, middle, high)
    return convert_bits(high).view(float)


def invert_log_tail(dist: Any, log_level: Any, upper: bool) -> Any:
    return call_numerically(partial(_invert_log_tail, upper=upper), dist, log_level)


def _invert_log_tail(dist: Any, log_level: Any, upper: bool) -> Any:
    # An isf that is derived as ppf(1 - q) loses its precision long before q underflows.
    limit = -15.0 if upper and not dist._overrides_method("isf") else LOG_UNDERFLOW_THRESHOLD
    return select(
        (log_level < limit) & (log_level > -INF),
        lambda: _search_numerically(dist, log_level, upper, True),
        lambda: (dist.isf if upper else dist.ppf)(np.exp(log_level)),
    )


def derive_support(dist: Any) -> tuple[Any, Any]:
    """ppf(0) and ppf(1), as constants if two different test values of the unknowns give the same result."""
    if not get_symbolic_parameters(dist):
        lower, upper = dist.ppf(0.0), dist.ppf(1.0)
        return select(np.isnan(lower), -INF, lower), select(np.isnan(upper), INF, upper)

    def evaluate_support(start: float, step: float) -> tuple[Any, Any]:
        values = itertools.count(start, step)
        return derive_support(
            dist.map_parameters(lambda p, _: np.full(p.shape, next(values))[()] if type(p) is Node else p)
        )

    def select_bound(q: float, a: Any, b: Any) -> Any:
        if not np.array_equal(a, b):
            return dist.ppf(q)
        return float(np.ravel(a)[0]) if np.unique(a).size == 1 else a

    lower, upper = map(select_bound, (0.0, 1.0), evaluate_support(0.31, 0.07), evaluate_support(1.73, 0.59))
    return lower, upper
