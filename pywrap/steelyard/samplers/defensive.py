"""Replaces the prior, as the start of tempering, by a defensive mixture of the prior and the modes."""

import math
from typing import Any

import numpy as np

from ..random_streams import Key
from .context import RunContext
from .density import Density
from .mixtures import Mixture


class DefensiveDensity:
    """The posterior of `density`, factored as q * (prior * likelihood / q) with q the defensive mixture.

    Tempering from q has particles in every component of `mixture` from the start, and gives the same evidence. The
    members are those of `Density`. The coordinates are fixed, since `mixture` depends on them.
    """

    can_refit = has_gradient = False

    def __init__(self, density: Density, mixture: Mixture, context: RunContext) -> None:
        self._density, self._mixture, self._context = density, mixture, context
        self._prior_weight = context.settings.defensive_prior_weight

    def __getattr__(self, name: str) -> Any:
        return getattr(self._density, name)

    def evaluate(self, state: np.ndarray, threads: int) -> None:
        dimension = self._density.dimension
        self._density.evaluate(state, threads)
        scratch = state[: dimension + 3].copy()
        self._mixture.fill_log_density(scratch, threads)
        log_prior = np.fmax(state[dimension], -math.inf)
        log_defensive = np.logaddexp(
            log_prior + math.log(self._prior_weight), scratch[-1] + math.log1p(-self._prior_weight)
        )
        state[dimension + 1] += log_prior - log_defensive
        state[dimension] = log_defensive

    def draw_prior(self, points: np.ndarray, key: Key, threads: int) -> None:
        streams, (dimension, count) = self._context.streams, points.shape
        self._density.draw_prior(points, key, threads)
        scratch = np.empty((dimension + 3, count))
        self._mixture.propose("independent", scratch, scratch, 1.0, *streams.create_key(), threads)
        np.copyto(points, scratch[:dimension], where=streams.generator.random(count) >= self._prior_weight)

    def relax_constraints(self, prior_points: np.ndarray) -> None:
        """The modes satisfy the constraints, so rejection is enough."""
