"""Improper priors, whose density has an infinite integral."""

from typing import Any

from .base import Distribution
from .expressions import HUGE, INF, propagate_nan, restrict_support


class Flat(Distribution):
    """The improper prior with log density 0 on the real line.

    It has no draws, so a model that uses it needs `infer` and has no evidence.

    Examples
    --------
    >>> print(Flat().logpdf(-3.5))
    0.0
    """

    proper = False
    support = (-INF, INF)

    def logpdf(self, x: Any) -> Any:
        return restrict_support(x, -HUGE, HUGE, propagate_nan(x))


class HalfFlat(Distribution):
    """The improper prior with log density 0 on [0, inf).

    It has no draws, so a model that uses it needs `infer` and has no evidence.

    Examples
    --------
    >>> HalfFlat().logpdf([-1, 2])
    array([-inf,   0.])
    """

    proper = False
    support = (0.0, INF)

    def logpdf(self, x: Any) -> Any:
        return restrict_support(x, 0.0, HUGE, propagate_nan(x))
