"""The log probability of an interval, from a family's two tails."""

from typing import Any

import numpy as np

from ..graph import Node
from .expressions import INF, LOG_2, get_range, log1mexp, select


def evaluate_log_tail(dist: Any, x: Any, upper: bool) -> Any:
    """logsf or logcdf, without evaluating the formula at constant infinities."""
    function = dist.logsf if upper else dist.logcdf
    if type(x) is Node:
        return function(x)
    return select(np.isinf(x), lambda: np.where((x > 0) == upper, -INF, 0.0)[()], lambda: function(x))


def compute_log_probability(dist: Any, lower: Any, upper: Any) -> Any:
    is_unbounded_below = type(lower) is not Node and lower == -INF
    is_unbounded_above = type(upper) is not Node and upper == INF
    if np.all(is_unbounded_below) or np.all(is_unbounded_above):
        value = (
            evaluate_log_tail(dist, upper, False)
            if np.all(is_unbounded_below)
            else evaluate_log_tail(dist, lower, True)
        )
        shape = np.broadcast_shapes(np.shape(lower), np.shape(upper), dist.batch_shape)
        return value if np.shape(value) == shape else value + np.zeros(shape)

    # P = exp(log_larger) - exp(log_smaller), in whichever tail is the smaller.
    below = evaluate_log_tail(dist, lower, False)
    use_upper_tail = below > -LOG_2
    log_larger = select(
        use_upper_tail, lambda: evaluate_log_tail(dist, lower, True), lambda: evaluate_log_tail(dist, upper, False)
    )
    log_smaller = select(use_upper_tail, lambda: evaluate_log_tail(dist, upper, True), below)
    log_ratio = select(log_larger == -INF, INF, np.maximum(log_larger - log_smaller, 0.0))
    difference = log_larger + log1mexp(-log_ratio)
    if dist.discrete or dist._has_atoms:
        return difference

    # The difference cancels on a narrow interval. There the midpoint rule is used instead, provided
    # that it agrees with the difference to within the rounding error of the latter.
    def apply_midpoint_rule() -> Any:
        width = upper - lower
        width = width if get_range(width)[0] >= 0 else np.maximum(width, 0.0)
        midpoint = dist.logpdf(lower + 0.5 * width) + np.log(width)
        agrees = abs(np.exp(midpoint - log_larger) + np.expm1(-log_ratio)) < 1e-14 * (1.0 - log_larger)
        return select(agrees, midpoint, difference)

    return select(log_ratio < 1e-4, apply_midpoint_rule, difference)
