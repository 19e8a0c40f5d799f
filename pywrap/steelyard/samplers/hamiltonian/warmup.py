"""Warm-up: windows of iterations, after each of which the coordinates, the metric and the trajectory are refitted."""

import math
from collections.abc import Iterator

import numpy as np

from ..context import RunContext
from ..density import Density
from .chains import CHAIN_COUNT, Chains, ConvergenceError, Trace, compute_acceptance_probabilities
from .convergence import compute_batch_means, estimate_autocorrelation_time, find_drifting_row
from .metric import fit_metric

# A window keeps at most this many iterations of each chain, and at least the second.
_MAX_KEPT_COUNT, _MIN_KEPT_COUNT = 64, 8
# The cost of one direction of the metric for one coordinate, in the compiler's units.
_DIRECTION_COST = 0.6


def compute_gradients(density: Density, points: np.ndarray, context: RunContext) -> np.ndarray:
    """With 0 in place of a gradient that has overflowed."""
    gradients = np.empty_like(points)
    density.bind_gradient(points, None, gradients, context.threads)()
    context.budget.charge_evaluations(points.shape[1], 2.0 * density.cost)
    return np.nan_to_num(gradients, copy=False, posinf=0.0, neginf=0.0)


def _center_chains(points: np.ndarray) -> np.ndarray:
    """The points with each chain moved to the mean of all."""
    by_chain = points.reshape(len(points), -1, CHAIN_COUNT)
    means = by_chain.mean(axis=1, keepdims=True)
    return (by_chain - (means - means.mean(axis=2, keepdims=True))).reshape(points.shape)


def refit_metric(
    chains: Chains, density: Density, points: np.ndarray, rank_cost: float | None = None, is_pooled: bool = True
) -> None:
    """Fit the metric and the duration to `points` of `density`, and restart the chains from the last of them.

    Unless `is_pooled`, the chains may be in different modes, and only the variation within each counts.
    """
    context = chains.context
    rank_cost = _DIRECTION_COST * density.dimension / density.cost if rank_cost is None else rank_cost
    gradients = compute_gradients(density, points, context)
    draws, gradients = (points, gradients) if is_pooled else map(_center_chains, (points, gradients))
    metric, deviation = fit_metric(
        draws, gradients, chains.metric.scales, density.discrete_rows, rank_cost, context.settings
    )
    chains.duration = 0.5 * math.pi * deviation
    chains.restart(density, points[:, -CHAIN_COUNT:], metric)


class Warmup:
    """Adapts chains until they are stationary and do not diverge.

    Attributes
    ----------
    autocorrelation_time : float
        In iterations, in the last window.
    """

    def __init__(self, chains: Chains) -> None:
        self.chains, self.settings = chains, chains.context.settings
        self.autocorrelation_time = 1.0
        self._rate_index, self._duration_factor = 0, 1.0

    @property
    def acceptance_rate(self) -> float:
        return self.settings.hamiltonian_acceptance_rates[self._rate_index]

    def iterate_windows(self, first_window: int = 0) -> Iterator[np.ndarray]:
        """Run to convergence, and yield the points of each window in the chains' current coordinates."""
        windows, chains = self.settings.warmup_windows, self.chains
        chains.context.budget.set_activity("warming up Hamiltonian chains")
        length, problem = 0, ""
        for index in range(first_window, self.settings.max_warmup_window_count):
            length = windows[min(index, len(windows) - 1)] << max(index + 1 - len(windows), 0) // 2
            if not chains.has_budget_for(length * (index >= len(windows))):
                break
            trace, thinning_interval = self._run_window(length, index)
            trace = self._replace_stray_chains(trace)
            problem = self._diagnose_window(trace, index >= len(windows) - 2)
            points = self._refit(trace)
            yield points
            if index >= len(windows) - 1 and not problem:
                self.autocorrelation_time = thinning_interval * estimate_autocorrelation_time(trace.draws)
                self.tune_step_size()
                return
        raise ConvergenceError(problem or "a trajectory needs more work than the budget allows")

    def run_separate_window(self, index: int) -> np.ndarray:
        """The points of one window of chains that may be in different modes."""
        trace, _ = self._run_window(self.settings.warmup_windows[index], index)
        self._diagnose_window(trace, is_late=False)
        return self._refit(trace, is_pooled=False)

    def tune_step_size(self) -> None:
        self.chains.run(1, 16, self.acceptance_rate)

    def shorten_steps(self, divergence_rate: float) -> str:
        """Raise the acceptance rate. Returns a description of the divergences, or raises it if none is higher."""
        problem = f"{divergence_rate:.1%} of trajectories diverged, with an acceptance rate of {self.acceptance_rate}"
        if self._rate_index == len(self.settings.hamiltonian_acceptance_rates) - 1:
            raise ConvergenceError(problem)
        self._rate_index += 1
        return problem

    def _run_window(self, length: int, index: int) -> tuple[Trace, int]:
        chains = self.chains
        limit = max(
            min(_MAX_KEPT_COUNT, 4 * self.settings.max_state_size // chains.kernel.positions.size), _MIN_KEPT_COUNT
        )
        thinning_interval = math.ceil(length / limit)
        # Early metrics are poor, and long trajectories would be wasted on them.
        trace = chains.run(length // thinning_interval // 2 * 2, thinning_interval, self.acceptance_rate, 8 << index)
        return trace, thinning_interval

    def _replace_stray_chains(self, trace: Trace) -> Trace:
        """Overwrite the draws of a chain that is stuck, or far below the others, with those of another."""
        half = len(trace.log_densities) // 2
        values = trace.log_densities[half:]
        means, spread = values.mean(axis=0), np.median(values.std(axis=0)) + 1.0
        rates = compute_acceptance_probabilities(trace.energy_errors[half:]).mean(axis=0)
        is_stray = ~(means > np.nanquantile(means, 0.7, method="lower") - self.settings.stray_chain_deviations * spread)
        is_stray |= rates < 0.15 * np.median(rates)
        if is_stray.any() and not is_stray.all():
            trace.draws[..., is_stray] = trace.draws[..., np.resize(np.flatnonzero(~is_stray), is_stray.sum())]
        return trace

    def _diagnose_window(self, trace: Trace, is_late: bool) -> str:
        """Adapt to constraints and divergences, and return what shows that the chains are not ready."""
        chains, settings = self.chains, self.settings
        settled = trace._replace(energy_errors=trace.energy_errors[len(trace.energy_errors) // 4 :])
        infeasible_rate = float(np.mean(settled.energy_errors == -math.inf))
        factor = (settings.max_infeasible_rate + 0.05) / (infeasible_rate + 0.05)
        self._duration_factor = min(self._duration_factor * min(factor, 2.0), 1.0)
        if not is_late:
            return ""
        if chains.step_count >= settings.max_leapfrog_steps:
            return f"a trajectory needs over {settings.max_leapfrog_steps:,} steps, as on a discontinuous density"
        if infeasible_rate > 2 * settings.max_infeasible_rate:
            return f"{infeasible_rate:.0%} of trajectories ended outside a constraint"
        scores = compute_batch_means(trace.draws, 2).scores
        if (row := find_drifting_row(scores, settings.max_warmup_drift, settings.convergence_test_level)) is not None:
            return f"the chains were still drifting in {chains.density.get_name(row)!r}"
        divergence_rate = settled.compute_divergence_rate(settings.divergent_energy_error)
        if divergence_rate > settings.max_divergence_rate + 3.0 / settled.energy_errors.size:
            return self.shorten_steps(divergence_rate)
        return ""

    def _refit(self, trace: Trace, is_pooled: bool = True) -> np.ndarray:
        chains, context = self.chains, self.chains.context
        density, points = chains.density, trace.points
        if density.can_refit:
            tolerance = self.settings.final_refit_tolerance
            refit = density.refit(points, tolerance, context.streams.generator, context.threads, use_gradients=True)
            density, points = (density, points) if refit is None else refit[:2]
        refit_metric(chains, density, points, is_pooled=is_pooled)
        chains.duration *= self._duration_factor
        return points
