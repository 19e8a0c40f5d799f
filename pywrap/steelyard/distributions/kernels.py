"""The gamma and beta densities, to which every family with a shape or a count reduces.

Their textbook forms subtract terms of size a log a, which cancels every digit at a = 1e15. The forms
here are the saddle-point ones of Loader (2000), "Fast and accurate computation of binomial probabilities".
"""

import math
from typing import Any

import numpy as np

from ..graph import Node, get_size, multiply_zero_absorbing
from . import special
from .expressions import HUGE, INF, LOG_ROOT_2PI, get_range, is_symbolic, log, select

# From here two terms of Stirling's series are as good as the textbook form: both err by 1e-13.
STIRLING_THRESHOLD = 100.0
# Up to here the textbook form errs by 1e-10, and on nodes it is kept because it is faster.
SADDLE_POINT_THRESHOLD = 1e5


def log_gamma(a: Any) -> Any:
    return math.lgamma(a) if isinstance(a, float) and 0.0 < a < 1e305 else special.gammaln(a)


def is_below_stirling_threshold(value: Any) -> Any:
    """value < SERIES, as a constant if that is known."""
    if type(value) is Node:
        minimum, maximum = get_range(value)
        if maximum < SADDLE_POINT_THRESHOLD or minimum >= STIRLING_THRESHOLD:
            return bool(minimum < STIRLING_THRESHOLD)
    return value < STIRLING_THRESHOLD


def _compute_stirling_error(a: Any) -> Any:
    """log Γ(a) - (a - 1/2) log a + a - log √(2π), for a >= SERIES."""
    return (1 / 12 - (1 / 360) / (a * a)) / a


def compute_log_rising_ratio(a: Any, k: Any) -> Any:
    """log(Γ(a + k) / (Γ(a) a**k)), which tends to 0 as a grows."""
    end = a + k
    return select(
        is_below_stirling_threshold(a),
        lambda: log_gamma(end) - log_gamma(a) - k * log(a),
        lambda: (end - 0.5) * np.log1p(k / a) - k + (_compute_stirling_error(end) - _compute_stirling_error(a)),
    )


def log_choose(n: Any, k: Any) -> Any:
    if not is_symbolic(n, k):
        k = np.minimum(k, n - k)
    rest = n - k + 1.0
    if get_range(n)[1] < (SADDLE_POINT_THRESHOLD if is_symbolic(rest) else STIRLING_THRESHOLD):
        return log_gamma(n + 1.0) - log_gamma(k + 1.0) - log_gamma(rest)
    return compute_log_rising_ratio(rest, k) + k * log(rest) - log_gamma(k + 1.0)


def compute_log_gamma_density(a: Any, y: Any, log_y: Any) -> Any:
    """(a - 1) log y - y - log Γ(a), for finite y. The Poisson log probability of k is this at a = k + 1."""
    k = a - 1.0

    def compute_saddle_point_form() -> Any:
        # The rounding error of the ratio cancels between its two uses.
        ratio = np.minimum(y / k, HUGE)
        log_ratio = select(ratio < 1e-300, lambda: log_y - log(k), lambda: np.log(ratio))
        return k * (log_ratio - (ratio - 1.0)) - (0.5 * log(k) + LOG_ROOT_2PI + _compute_stirling_error(k))

    return select(
        is_below_stirling_threshold(k),
        lambda: multiply_zero_absorbing(k, log_y) - y - log_gamma(a),
        compute_saddle_point_form,
    )


def compute_log_beta_density(a: Any, b: Any, x: Any, y: Any, log_x: Any, log_y: Any) -> Any:
    """(a - 1) log x + (b - 1) log y - log B(a, b), where y = 1 - x."""
    n = a + b
    log_n = log(n)
    constant = log_n - compute_log_gamma_density(n, n, log_n)
    return (
        compute_log_gamma_density(a, n * x, log_n + log_x)
        + compute_log_gamma_density(b, n * y, log_n + log_y)
        + constant
    )


def log_beta(a: Any, b: Any) -> Any:
    """log B(a, b), for a formula that does not need the saddle-point form."""
    if is_symbolic(a, b):
        return special.betaln(a, b)
    minimum, maximum = np.minimum(a, b), np.maximum(a, b)
    return log_gamma(minimum) - minimum * log(maximum) - compute_log_rising_ratio(maximum, minimum)


def find_centre(x: Any, *parameters: Any) -> float | None:
    """A value near all the positive data x, about which a sum over them folds without cancelling."""
    if type(x) is Node or not is_symbolic(*parameters) or any(get_size(p) > 1 for p in parameters):
        return None
    minimum, maximum = get_range(x)
    if not 0.0 < minimum <= maximum <= 2.0 * minimum < INF:
        return None
    # Rounded, so that similar batches of data share a centre and their terms merge.
    middle = float(0.5 * minimum + 0.5 * maximum)
    return (
        middle - math.remainder(middle, 2.0 ** (math.frexp(maximum - minimum)[1] - 1)) if maximum > minimum else middle
    )


def needs_stable_form(shapes: tuple[Any, ...], x: Any, *others: Any) -> bool:
    """Whether a density with these shapes needs the saddle-point form at x, not the foldable textbook form."""
    if not is_symbolic(x, *shapes, *others):
        return max(get_range(a)[1] for a in shapes) >= STIRLING_THRESHOLD
    if min(get_range(a)[1] for a in shapes) < SADDLE_POINT_THRESHOLD:
        return False
    if not is_symbolic(*shapes):
        return True
    # An unknown shape can be huge and still fit only if the points lie close together, or are unknown too.
    return not x.depends_on_given if type(x) is Node else find_centre(x, *shapes, *others) is not None
