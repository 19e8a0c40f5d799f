"""Gives discrete coordinates a Normal jitter, which a mixture with a component for each value matches closely."""

import math
from typing import Any

import numpy as np

from .density import Density

# The jitter leaves its unit interval with probability 6e-7, which is ignored.
NORMAL_JITTER_DEVIATION = 0.1


class NormalJitterDensity:
    """`density`, with a Normal in place of the uniform jitter about each integer. The members are those of `Density`.

    Both jitters are independent of the values, so the posterior and the evidence are unchanged.
    """

    def __init__(self, density: Density) -> None:
        self._density = density

    def __getattr__(self, name: str) -> Any:
        return getattr(self._density, name)

    def evaluate(self, state: np.ndarray, threads: int) -> None:
        self._density.evaluate(state, threads)
        self._add_log_jitter(state)

    def replace_jitter(self, state: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """The particles of an evaluated state of the original density, as a state of this one."""
        state, rows = state.copy(), self._density.discrete_rows
        state[rows] = generator.normal(np.floor(state[rows] + 0.5), NORMAL_JITTER_DEVIATION)
        self._add_log_jitter(state)
        return state

    def _add_log_jitter(self, state: np.ndarray) -> None:
        coordinates = state[self._density.discrete_rows]
        scores = (coordinates - np.floor(coordinates + 0.5)) / NORMAL_JITTER_DEVIATION
        log_normalizer = len(scores) * math.log(NORMAL_JITTER_DEVIATION * math.sqrt(2 * math.pi))
        state[self._density.dimension] -= 0.5 * np.square(scores).sum(axis=0) + log_normalizer
