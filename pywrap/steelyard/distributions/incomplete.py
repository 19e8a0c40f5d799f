"""The tails of the gamma, beta and Student t distributions, from the log odds of their cdfs.

One compiled call gives both tails and their logarithms, which stay finite where the tails underflow.
"""

from typing import Any

import numpy as np

from . import special
from .expressions import expit, get_range, is_symbolic, select, softplus
from .kernels import SADDLE_POINT_THRESHOLD


def convert_logit_to_tail(logit: Any, upper: bool, logarithm: bool) -> Any:
    """A tail or its logarithm, from log(cdf / sf)."""
    if logarithm:
        return -softplus(logit if upper else -logit)
    return expit(-logit if upper else logit)


def exceeds_scipy_range(a: Any) -> bool:
    """Whether a is a constant so large that SciPy truncates the series of P(a, y) before it converges."""
    return not is_symbolic(a) and get_range(a)[1] > SADDLE_POINT_THRESHOLD


def compute_gamma_tail(a: Any, y: Any, upper: bool, logarithm: bool) -> Any:
    """P(a, y), or Q(a, y) if `upper`, for y >= 0."""
    # SciPy's is twice as fast, but has no logarithm and no derivative in a.
    if not (logarithm or is_symbolic(a) or is_symbolic(y) or exceeds_scipy_range(a)):
        return special.gammaincc(a, y) if upper else special.gammainc(a, y)
    return convert_logit_to_tail(special.gammainc_logit(a, y), upper, logarithm)


def compute_beta_tail(a: Any, b: Any, logit: Any, upper: bool, logarithm: bool) -> Any:
    """I_x(a, b) at x = expit(logit), or its complement if `upper`."""
    return convert_logit_to_tail(special.betainc_logit(a, b, logit), upper, logarithm)


def compute_rounded_beta_tail(a: Any, b: Any, x: Any, y: Any, upper: bool) -> Any:
    """A tail of constants, where y = 1 - x, by SciPy.

    It is slower but is within an ulp or two, so that a discrete quantile at a level such as 5 / 16 is exact.
    """
    if upper:
        a, b, x, y = b, a, y, x
    swap = x > y
    arguments = select(swap, b, a), select(swap, a, b), np.minimum(x, y)
    return select(swap, lambda: special.betaincc(*arguments), lambda: special.betainc(*arguments))
