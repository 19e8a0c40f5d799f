"""The family that `scipy.stats.poisson_binom` is converted to, since its parameter is a vector."""

from typing import Any

import numpy as np

from ..errors import ModelError
from ..graph import RandomNodeFactory, Shape
from .base import TailDistribution, format_value
from .categorical import Categorical
from .parameters import INTEGER, PROBABILITY, check_parameter, require_vector

# The table of probabilities takes time in proportion to the square of the number of trials.
MAX_TRIALS = 20_000


class PoissonBinomial(TailDistribution):
    """`loc` plus the number of successes in independent trials, with probabilities along the last axis of `p`."""

    discrete = True
    loc: Any

    def __init__(self, p: Any, loc: Any = 0.0) -> None:
        p = check_parameter(p, PROBABILITY, "poisson_binom: p")
        require_vector(p, "poisson_binom: p")
        trial_count = p.shape[-1]
        if trial_count > MAX_TRIALS:
            raise ModelError(f"poisson_binom: p has {trial_count:,} entries, past the limit of {MAX_TRIALS:,}")
        table = np.zeros((*p.shape[:-1], trial_count + 1))
        table[..., 0] = 1.0
        for index in range(trial_count):
            successes = table[..., : index + 1] * p[..., index, None]
            table[..., : index + 1] *= 1.0 - p[..., index, None]
            table[..., 1 : index + 2] += successes
        self.counts = Categorical(table)
        self._store_parameters(loc=(loc, INTEGER))
        self._formatted_p = format_value(p)

    @property
    def support(self) -> tuple[Any, Any]:
        return self.loc, self.loc + self.counts.support[1]

    def logpdf(self, x: Any) -> Any:
        return self.counts.logpdf(x - self.loc)

    def _compute_tail(self, x: Any, upper: bool, logarithm: bool) -> Any:
        return self.counts._compute_tail(x - self.loc, upper, logarithm)

    def _compute_quantile(self, q: Any, upper: bool) -> Any:
        return self.loc + self.counts._compute_quantile(q, upper)

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        return self.loc + self.counts.draw(noise, shape)

    def mean(self) -> Any:
        return self.loc + self.counts.mean()

    def std(self) -> Any:
        return self.counts.std() + 0.0 * self.loc

    def __repr__(self) -> str:
        return f"poisson_binom({self._formatted_p}, loc={format_value(self.loc)})"
