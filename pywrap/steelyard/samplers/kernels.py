"""Metropolis-Hastings kernels that leave a tempered density invariant, and a scheduler that tunes and mixes them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .. import _core
from ..random_streams import Key
from .context import RunContext
from .density import Density
from .mixtures import Mixture

# A kernel fills the coordinates of `proposed`, and the log proposal rows of both states. The acceptance ratio is the
# ratio of density / proposal at the proposed point to that at the current point.
Kernel = Callable[[Mixture, np.ndarray, np.ndarray, float, Key, int], None]


def propose_independent(
    mixture: Mixture, state: np.ndarray, proposed: np.ndarray, scale: float, key: Key, threads: int
) -> None:
    """Draws from the mixture."""
    mixture.fill_log_density(state, threads)
    mixture.propose("independent", state, proposed, scale, *key, threads)


def propose_pcn(
    mixture: Mixture, state: np.ndarray, proposed: np.ndarray, scale: float, key: Key, threads: int
) -> None:
    """A preconditioned Crank-Nicolson step (Cotter et al. 2013) for one component."""
    mixture.propose("pcn", state, proposed, scale, *key, threads)


def propose_random_walk(
    mixture: Mixture, state: np.ndarray, proposed: np.ndarray, scale: float, key: Key, threads: int
) -> None:
    """A step with the covariance of one component."""
    mixture.propose("random_walk", state, proposed, scale, *key, threads)


def propose_single_coordinate(
    mixture: Mixture, state: np.ndarray, proposed: np.ndarray, scale: float, key: Key, threads: int
) -> None:
    """A step in one random coordinate, which discrete unknowns need."""
    mixture.propose("single_coordinate", state, proposed, scale, *key, threads)


LOCAL_KERNELS: tuple[Kernel, ...] = (propose_pcn, propose_random_walk, propose_single_coordinate)
KERNELS: tuple[Kernel, ...] = (propose_independent, *LOCAL_KERNELS)


class MoveInfo(NamedTuple):
    """The log ratios are of the tempered density to the proposal. Jumps are in units of each coordinate's spread."""

    acceptance_rate: float
    current_log_ratios: np.ndarray
    proposed_log_ratios: np.ndarray
    mean_squared_jump: np.ndarray


class KernelScheduler:
    """Moves states in place. Each kernel is chosen with at least `min_frequency`."""

    def __init__(
        self, dimension: int, context: RunContext, kernels: tuple[Kernel, ...] = KERNELS, min_frequency: float = 0.05
    ) -> None:
        self._context, self._min_frequency = context, min_frequency
        self._scales = dict.fromkeys(kernels, 2.0 / math.sqrt(dimension))
        self._scales[propose_single_coordinate] = 2.0
        self._selection_deficits = dict.fromkeys(kernels, 0.0)
        self._mean_squared_jumps: dict[Kernel, np.ndarray] = {}

    def reset_statistics(self) -> None:
        self._mean_squared_jumps.clear()

    def apply_kernel(
        self, kernel: Kernel, density: Density, mixture: Mixture, state: np.ndarray, temperature: float
    ) -> MoveInfo:
        """One Metropolis-Hastings step of every particle, which also tunes the kernel's scale."""
        context, core, proposed = self._context, _core.population, np.empty_like(state)
        kernel(mixture, state, proposed, self._scales[kernel], context.streams.create_key(), context.threads)
        context.evaluate(density, proposed)
        current_ratios, new_ratios = [
            core.compute_log_ratios(each, density.dimension, temperature) for each in (state, proposed)
        ]
        rate, jump = core.accept_proposals(
            state, proposed, current_ratios, new_ratios, mixture.spreads, *context.streams.create_key()
        )
        adjustment = math.exp(2.0 * (rate - context.settings.target_acceptance))
        self._scales[kernel], self._mean_squared_jumps[kernel] = min(self._scales[kernel] * adjustment, 5.0), jump
        return MoveInfo(rate, current_ratios, new_ratios, jump)

    def apply_next_kernel(self, density: Density, mixture: Mixture, state: np.ndarray, temperature: float) -> MoveInfo:
        """Apply one kernel. Each is chosen in proportion to how far it moves the slowest coordinates."""
        kernel = next((kernel for kernel in self._scales if kernel not in self._mean_squared_jumps), None)
        if kernel is None:
            jumps = np.array([self._mean_squared_jumps[kernel] for kernel in self._scales]) + 1e-12
            scores = jumps @ jumps.sum(axis=0) ** -2
            scores = np.square(scores / scores.max())
            frequencies = self._min_frequency + (1 - len(scores) * self._min_frequency) * scores / scores.sum()
            for kernel, frequency in zip(self._scales, frequencies, strict=True):
                self._selection_deficits[kernel] += frequency
            kernel = max(self._selection_deficits, key=self._selection_deficits.__getitem__)
            self._selection_deficits[kernel] -= 1.0
        return self.apply_kernel(kernel, density, mixture, state, temperature)
