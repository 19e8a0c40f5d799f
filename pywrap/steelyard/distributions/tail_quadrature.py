"""A precise upper tail for a continuous family that defines only `cdf`.

The mass of a `Truncated` divides the density of every point, so its rounding error is multiplied by their number.
"""

from typing import Any

import numpy as np

from .base import Distribution
from .expressions import INF, select

# Below this, 1 - cdf has fewer than ten significant digits.
_MIN_TAIL_PROBABILITY = 1e-6
_RELATIVE_STEP = 1e-8

# The exp-sinh rule on (0, inf), which suits both exponential and power-law decay.
_GRID = np.arange(-28, 33) / 8.0
_NODES = np.exp(0.5 * np.pi * np.sinh(_GRID))
_WEIGHTS = _NODES * 0.5 * np.pi * np.cosh(_GRID) / 8.0


def add_tail_quadrature(dist: Distribution) -> Distribution:
    """`dist`, or an equivalent with a precise `logsf` if its own is derived as log(1 - cdf)."""
    if dist.discrete or dist._is_builtin() or any(map(dist._overrides_method, ("logsf", "logcdf", "sf"))):
        return dist
    return _QuadratureTail(dist)


class _QuadratureTail(Distribution):
    def __init__(self, dist: Distribution) -> None:
        self.dist = dist

    support = property(lambda self: self.dist.support)

    def logpdf(self, x: Any) -> Any:
        return self.dist.logpdf(x)

    def cdf(self, x: Any) -> Any:
        return self.dist.cdf(x)

    def ppf(self, q: Any) -> Any:
        return self.dist.ppf(q)

    def logsf(self, x: Any) -> Any:
        tail = np.maximum(1.0 - self.cdf(x), 0.0)

        def refine_tail() -> Any:
            log_tail = self._integrate_density(x + np.zeros(np.shape(tail)) if np.shape(tail) != np.shape(x) else x)
            # The rule assumes a density that decays smoothly, so it must agree with what 1 - cdf resolves.
            agrees = abs(np.exp(log_tail) - tail) < 1e-14 + 1e-6 * tail
            return select(agrees, log_tail, np.log(tail))

        return select(tail < _MIN_TAIL_PROBABILITY, refine_tail, np.log(tail))

    def _integrate_density(self, x: Any) -> Any:
        """The log of the integral of the density from x to the upper bound, in units of its decay length at x."""
        upper = self.dist._get_declared_support()[1]
        width = INF if type(upper) is float and upper == INF else upper - x
        step = _RELATIVE_STEP * np.minimum(select(x == 0.0, 1.0, abs(x)), width)
        log_density = self.logpdf(x)
        length = np.minimum(step / abs(log_density - self.logpdf(x + step)), width)
        nodes, weights = (array.reshape((-1,) + (1,) * np.ndim(x)) for array in (_NODES, _WEIGHTS))
        # Maps the nodes into a finite width.
        shrinkage = 1.0 / (1.0 + nodes * (length / width))
        ratios = np.exp(self.logpdf(x + length * (nodes * shrinkage)) - log_density)
        terms = select(ratios < INF, ratios, 0.0) * (weights * np.square(shrinkage))
        return log_density + np.log(length * np.sum(terms, axis=0))
