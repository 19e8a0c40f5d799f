"""Chains that advance together, and the tuning of their step size."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ... import _core
from ...errors import InferenceError
from ..context import RunContext
from ..density import Density
from .metric import Metric

CHAIN_COUNT = 16
# A value with its gradient costs about this many values.
_GRADIENT_COST = 2.0
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
# Below this work for a wide block, no loop of the model is long enough for threads to divide.
_MIN_THREADED_COST = 4000

# Whether each column of some points belongs to the region that the chains sample.
Region = Callable[[Density, np.ndarray], np.ndarray]


class ConvergenceError(InferenceError):
    """The chains did not converge. The message names what was seen."""


class Trace(NamedTuple):
    """`draws` has axes (coordinate, kept iteration, chain), and the others (iteration, chain)."""

    draws: np.ndarray
    log_densities: np.ndarray
    energy_errors: np.ndarray

    @property
    def points(self) -> np.ndarray:
        return self.draws.reshape(len(self.draws), -1)

    def compute_divergence_rate(self, max_error: float) -> float:
        return float(np.mean(~(self.energy_errors < max_error)))


def compute_acceptance_probabilities(energy_errors: np.ndarray) -> np.ndarray:
    """A trajectory that ends outside a constraint counts as accepted, since a smaller step would not help it."""
    return np.exp(-np.fmin(np.maximum(energy_errors, 0.0), 50.0))


class Chains:
    """CHAIN_COUNT chains on a density, or on one region of it.

    Attributes
    ----------
    step_size, duration : float
        The mean step, and the mean length of a trajectory, in units of the metric's standard deviations.
    max_length_factor : int
        Some trajectories are longer by powers of 2 up to this, to cross a heavy tail in one go.
    """

    def __init__(
        self, density: Density, positions: np.ndarray, metric: Metric, context: RunContext, work_limit: float
    ) -> None:
        self.context, self.work_limit = context, work_limit
        self.kernel = _core.hamiltonian.Kernel(density.dimension, *context.streams.create_key())
        self.step_size, self.duration = 0.5 * density.dimension**-0.25, math.pi / 2
        self.max_length_factor = 1
        self.region: Region | None = None
        self._mask = np.ones(density.dimension)
        self._mask[density.discrete_rows] = 0.0
        self._integers = list(zip(density.discrete_rows.tolist(), *density.discrete_bounds.tolist(), strict=True))
        self._iteration = self._integer_index = 0
        self._threads = 0
        self.restart(density, positions, metric)

    def restart(self, density: Density, positions: np.ndarray, metric: Metric) -> None:
        self.density, self.metric = density, metric
        self.kernel.set_metric(self._mask, *metric)
        self.kernel.proposed_positions[...] = positions
        self._threads = self._threads or self._select_thread_count()
        self.kernel.evaluate_gradients = self._bind_density(None, self._threads)
        evaluate = self._bind_density(self.kernel.proposed_log_densities, self._threads)

        def evaluate_in_region() -> None:
            evaluate()
            is_inside = self.region(density, self.kernel.proposed_positions)  # type: ignore[misc]
            self.kernel.proposed_log_densities[~is_inside] = -math.inf

        self.kernel.evaluate = evaluate if self.region is None else evaluate_in_region
        self.kernel.set_positions(positions)

    def _bind_density(self, values: np.ndarray | None, threads: int) -> Callable[[], None]:
        kernel = self.kernel
        return self.density.bind_gradient(kernel.proposed_positions, values, kernel.proposed_gradients, threads)

    def _select_thread_count(self) -> int:
        """Threads meet after every loop, which pays only if their cores are free. The results are the same."""
        counts = [1, self.context.threads]
        if counts[1] == 1 or self.density.cost < _MIN_THREADED_COST:
            return 1
        seconds = []
        for count in counts:
            evaluate = self._bind_density(None, count)
            evaluate()
            start = time.perf_counter()
            for _ in range(8):
                evaluate()
            seconds.append(time.perf_counter() - start)
        return counts[seconds[1] < seconds[0]]

    @property
    def step_count(self) -> float:
        return min(max(self.duration / self.step_size, 1.0), self.context.settings.max_leapfrog_steps)

    def estimate_work(self, iteration_count: float) -> float:
        """In the units of the budget."""
        steps = self.step_count * (1.0 + 0.5 * math.log2(self.max_length_factor)) + min(
            len(self._integers), max(self.step_count, 4)
        )
        return iteration_count * steps * _GRADIENT_COST * self.density.cost * CHAIN_COUNT / 128

    def has_budget_for(self, iteration_count: float) -> bool:
        budget, work = self.context.budget, self.estimate_work(iteration_count)
        return budget.work + work <= self.work_limit and budget.has_budget_for(
            128 * work / self.density.cost, self.density.cost
        )

    def draw_jitters(self, iteration_count: int) -> np.ndarray:
        """Factors on the step size, for each iteration and chain."""
        uniforms = self.context.streams.generator.random((iteration_count, CHAIN_COUNT))
        fractions = uniforms / self.context.settings.short_step_probability
        return np.where(fractions < 1.0, np.exp(-4.0 * fractions), 0.85 + 0.3 * uniforms)

    def advance(self, jitters: np.ndarray, temperature: float = 1.0, max_step_count: float = math.inf) -> None:
        """One trajectory, and then Metropolis steps for some of the discrete coordinates."""
        self._iteration += 1
        # A low-discrepancy jitter of the length avoids resonance with any one frequency.
        length = min(self.step_count, max_step_count) * (0.5 + self._iteration * _GOLDEN_RATIO % 1.0)
        # The largest power of 2 that divides the iteration gives each length the same share of the work.
        length *= min(self._iteration & -self._iteration, self.max_length_factor)
        step_count = max(round(length), 1)
        max_error = self.context.settings.divergent_energy_error
        self.kernel.run_trajectory(jitters * min(self.step_size, self.duration), step_count, temperature, max_error)
        update_count = min(len(self._integers), max(step_count, 4))
        for _ in range(update_count):
            self._integer_index = (self._integer_index + 1) % len(self._integers)
            row, lower, upper = self._integers[self._integer_index]
            self.kernel.update_integer(row, lower, upper, temperature)
        self.charge_evaluations(step_count + update_count)

    def charge_evaluations(self, count: int) -> None:
        self.context.budget.charge_evaluations(count * CHAIN_COUNT, _GRADIENT_COST * self.density.cost)

    def run(
        self,
        kept_count: int,
        thinning_interval: int = 1,
        acceptance_rate: float | None = None,
        max_step_count: float = math.inf,
    ) -> Trace:
        """Keep every `thinning_interval`-th state. With an `acceptance_rate`, the step size is tuned to it."""
        kernel, iteration_count = self.kernel, kept_count * thinning_interval
        trace = Trace(
            np.empty((self.density.dimension, kept_count, CHAIN_COUNT)), *np.empty((2, iteration_count, CHAIN_COUNT))
        )
        # While tuning, a chain that diverges takes shorter steps, so that it leaves a region of high curvature.
        factors = np.ones(CHAIN_COUNT)
        for iteration, jitters in enumerate(self.draw_jitters(iteration_count)):
            self.advance(jitters if acceptance_rate is None else jitters * factors, 1.0, max_step_count)
            trace.log_densities[iteration], trace.energy_errors[iteration] = kernel.log_densities, kernel.energy_errors
            if (iteration + 1) % thinning_interval == 0:
                trace.draws[:, iteration // thinning_interval] = kernel.positions
            if acceptance_rate is not None:
                self._tune_step_size(acceptance_rate, iteration)
                is_divergent = ~(kernel.energy_errors < self.context.settings.divergent_energy_error)
                factors = np.where(is_divergent, 0.5 * factors, np.minimum(1.3 * factors, 1.0))
        return trace

    def _tune_step_size(self, acceptance_rate: float, iteration: int) -> None:
        """Robbins-Monro on the logarithm. The rate of rejection is about proportional to the square of the step."""
        probabilities = compute_acceptance_probabilities(self.kernel.energy_errors)
        # The least of the chains is left out: if it is stuck, it is replaced.
        rate = (probabilities.sum() - probabilities.min() * (iteration < 8)) / (CHAIN_COUNT - (iteration < 8))
        excess = (1.0 - rate) / (1.0 - acceptance_rate) - 1.0
        gain = 1.0 if rate < 0.2 or iteration == 0 else 1.0 / (1.0 + 0.25 * iteration)
        self.step_size *= math.exp(-gain * (0.5 * excess if excess < 0 else min(0.35 * excess, 1.3)))
        self.step_size = min(self.step_size, 2.0 * self.duration)
