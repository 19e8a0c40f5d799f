"""The diagnostics of a weighted sample."""

import math
from functools import cached_property

import numpy as np

from . import moments
from .parent_diagnostics import NO_PARENT
from .pareto import estimate_pareto_k
from .quantity import Quantity, UndefinedStatisticError
from .statistics import Statistics
from .storage import Evidence


class Diagnostics(Statistics):
    """The part of `WeightedSample` that measures how reliable its statistics are."""

    _parent_diagnostics = NO_PARENT
    _evidence: Evidence | None = None

    @property
    def ess(self) -> float:
        """The effective sample size: Kish's (Σw)² / Σw².

        With families it is the smallest variance / sampling variance of the mean over the stored quantities,
        if that is less. A resampled sample reports at most its parent's ESS.
        """
        kish_ess = min(self._weights.totals.ess, self._parent_diagnostics.ess)
        return kish_ess if self._families is None else min(kish_ess, self._cluster_ess)

    @cached_property
    def _cluster_ess(self) -> float:
        return max(min(map(self._compute_least_ess, map(self._get_quantity, self._values)), default=math.inf), 1.0)

    def _compute_least_ess(self, quantity: Quantity) -> float:
        """The smallest (sd / sampling error)² of the elements for which that is defined."""
        try:
            _, sd, sampling_error, _ = moments.compute_moments(quantity, self._clusters)
        except UndefinedStatisticError:
            if quantity.width == 1:
                return math.inf
            return min(self._compute_least_ess(quantity.get_element(index)) for index in range(quantity.width))
        is_defined = (sd > 0) & (sd < math.inf) & (sampling_error > 0)
        ratio = float(np.min(sd[is_defined] / sampling_error[is_defined], initial=math.inf))
        return ratio * ratio

    @property
    def pareto_k(self) -> float:
        """The shape of the weights' upper tail. Above 0.7, rare huge weights can make errors look too small.

        It is -inf if the largest weights are tied, and inf if too few are distinct to fit a tail. A resampled
        sample keeps its parent's.
        """
        return max(self._own_pareto_k, self._parent_diagnostics.pareto_k)

    @cached_property
    def _own_pareto_k(self) -> float:
        return estimate_pareto_k(self._weights.raw, self._weights.shift is not None)

    @property
    def heavy_tailed(self) -> bool:
        """Whether `pareto_k` is above 0.7 and the largest weight makes up over a twentieth of Σw².

        A narrow likelihood gives a large k too, but its weights are bounded, so its errors are valid.
        """
        has_dominant_weight = self._weights.totals.squares < 20
        return self._parent_diagnostics.heavy_tailed or (has_dominant_weight and 0.7 < self._own_pareto_k < math.inf)

    @property
    def collapsed(self) -> bool:
        """Whether a few particles hold nearly all the weight: an ESS under 50 and under a tenth of `len`."""
        return self._parent_diagnostics.collapsed or self.ess < min(50, len(self) / 10)
