"""The evidence, by annealing both ways between a Gaussian fitted to the chains' draws and the posterior.

Forward runs start from the Gaussian and reverse runs from posterior draws. Bennett's acceptance ratio combines their
log weights. With no intermediate stage it is bridge sampling (Meng and Wong 1996), which is tried first.
"""

import math
from typing import NamedTuple

import numpy as np

from ...distributions import special
from .chains import CHAIN_COUNT, Chains, ConvergenceError
from .warmup import Warmup, refit_metric

# Runs are grouped by their chain and by the half of it that they start from. The groups are independent.
GROUP_COUNT = 2 * CHAIN_COUNT
# With fewer feasible draws from the Gaussian than one in this many, the estimate is abandoned.
_MAX_REJECTIONS = 2000
# Annealing's squared error is about this times the gap with no stages, over the number of transitions of all chains.
_VARIANCE_FACTOR = 2.0


class Evidence(NamedTuple):
    """`influences` are the errors that each group contributes, so that their squares sum to the variance."""

    log_evidence: float
    influences: np.ndarray

    @property
    def error(self) -> float:
        return float(np.linalg.norm(self.influences))


class Annealer:
    """Runs of the chains along the path from their metric's Gaussian to their density."""

    def __init__(self, chains: Chains, points: np.ndarray) -> None:
        self.chains, metric, density = chains, chains.metric, chains.density
        # Runs come in pairs, with one start from each half of the chains.
        half = points.shape[1] // 2
        order = chains.context.streams.generator.permutation(half)
        self._points, self._starts = points, np.column_stack([order, order + half]).ravel()
        self._rows = density.discrete_rows
        edges = density.discrete_bounds + np.array([[-0.5], [0.5]])
        self._levels = special.ndtr((edges - metric.center[self._rows]) / metric.scales[self._rows])
        self._log_normalizer = metric.log_normalizer + float(np.log(self._levels[1] - self._levels[0]).sum())
        self._draw_count = self._feasible_count = 0

    @property
    def start_count(self) -> int:
        return len(self._starts)

    def _draw_feasible_points(self) -> np.ndarray:
        chains, kernel, metric, rows = self.chains, self.chains.kernel, self.chains.metric, self._rows
        feasible: list[np.ndarray] = []
        for _ in range(_MAX_REJECTIONS):
            points = kernel.draw_reference()
            lower, upper = self._levels
            levels = chains.context.streams.generator.uniform(lower, upper, (CHAIN_COUNT, len(rows)))
            points[rows] += (metric.scales[rows] * special.ndtri(levels)).T
            self._move_to(points)
            is_feasible = np.isfinite(kernel.log_densities)
            self._draw_count += CHAIN_COUNT
            self._feasible_count += int(is_feasible.sum())
            if is_feasible.all():
                return points
            feasible += list(points.T[is_feasible])
            if len(feasible) >= CHAIN_COUNT:
                self._move_to(points := np.transpose(feasible[:CHAIN_COUNT]))
                return points
        raise ConvergenceError(
            "a Gaussian fitted to the draws rarely satisfies the constraints, so the evidence is unknown"
        )

    def _move_to(self, points: np.ndarray) -> None:
        self.chains.kernel.set_positions(points)
        self.chains.charge_evaluations(1)

    def run(self, first: int, count: int, stage_count: int) -> np.ndarray:
        """Log weights with axes (forward or reverse, run, chain), from runs `first` onwards."""
        chains, kernel = self.chains, self.chains.kernel
        # Stages are closer together at the ends, where the tails of one density differ most from the other's.
        temperatures = np.square(np.sin(np.linspace(0.0, 0.5 * math.pi, stage_count + 2)))
        increments, log_weights = np.diff(temperatures), np.zeros((2, count, CHAIN_COUNT))
        for index in range(count):
            for direction, order in enumerate((slice(None), slice(None, None, -1))):
                if direction:
                    self._move_to(self._points[:, self._starts[(first + index) % self.start_count]])
                else:
                    self._draw_feasible_points()
                jitters, total = chains.draw_jitters(stage_count), log_weights[direction, index]
                for stage, increment in enumerate(increments[order]):
                    if stage:
                        chains.advance(jitters[stage - 1], temperatures[order][stage])
                    total += increment * (kernel.log_densities + kernel.reference_energies)
        return log_weights

    def estimate_evidence(self, log_weights: np.ndarray) -> Evidence:
        forward, reverse = log_weights
        lower, upper = np.quantile(log_weights, [0.0, 1.0])
        for _ in range(60):
            estimate = 0.5 * (lower + upper)
            terms = special.expit(np.array([forward - estimate, estimate - reverse]))
            lower, upper = (estimate, upper) if terms[0].sum() > terms[1].sum() else (lower, estimate)
        deviations = terms / terms.sum(axis=(1, 2), keepdims=True) - 1.0 / forward.size
        influences = (deviations[0] - deviations[1]).reshape(-1, GROUP_COUNT).sum(axis=0)
        # With little overlap the terms are all small, and their spread understates the error.
        variance = max(
            influences @ influences * GROUP_COUNT / (GROUP_COUNT - 1), (1.0 / terms.mean() - 2.0) / forward.size
        )
        fraction = self._feasible_count / self._draw_count
        variance += (1.0 - fraction) / self._feasible_count
        influences *= np.sqrt(variance / max(influences @ influences, 1e-300))
        return Evidence(estimate + self._log_normalizer + math.log(fraction), influences)


def _compute_gap(log_weights: np.ndarray) -> float:
    return float(np.median(log_weights[1]) - np.median(log_weights[0]))


def estimate_evidence(warmup: Warmup, points: np.ndarray, required_error: float, optional_work: float) -> Evidence:
    """The evidence of the chains' region, from their stationary `points` with axes (coordinate, iteration, chain).

    It reaches `required_error`, and the preferred error too if that takes at most `optional_work`.
    """
    chains, settings, budget = warmup.chains, warmup.settings, warmup.chains.context.budget
    budget.set_activity("annealing for the evidence")
    # The Gaussian must be independent of the draws that the reverse runs start from.
    split, duration = points.shape[1] // 3, chains.duration
    refit_metric(chains, chains.density, points[:, :split].reshape(len(points), -1), rank_cost=0.0)
    chains.duration, chains.max_length_factor = min(chains.duration, duration), 1
    annealer, initial_work = Annealer(chains, points[:, split:]), budget.work
    preferred_error = min(settings.preferred_annealing_error, required_error)
    gap = max(_compute_gap(annealer.run(0, 4, 0)), 0.1)
    if gap < settings.max_bridge_gap:
        evidence = annealer.estimate_evidence(annealer.run(0, annealer.start_count, 0))
        transition_count = CHAIN_COUNT * (optional_work - (budget.work - initial_work)) / chains.estimate_work(1)
        can_improve = (
            evidence.error > preferred_error and transition_count * evidence.error**2 > 2 * _VARIANCE_FACTOR * gap
        )
        if evidence.error <= required_error and not can_improve:
            return evidence
    chains.restart(chains.density, points[:, -1], chains.metric)
    warmup.tune_step_size()
    stage_count = max(math.ceil(gap / settings.target_annealing_gap), 2)
    # Runs that choose the number of stages are discarded only if it was far too small.
    while chains.has_budget_for(4 * stage_count):
        log_weights = annealer.run(0, 2, stage_count)
        if (gap := _compute_gap(log_weights)) <= 3 * settings.target_annealing_gap:
            break
        stage_count = math.ceil(stage_count * min(gap / settings.target_annealing_gap, 16.0))
    else:
        raise ConvergenceError(f"annealing for the evidence needs {stage_count:,} stages or more; pass evidence=False")
    while True:
        evidence, count = annealer.estimate_evidence(log_weights), log_weights.shape[1]
        if not math.isfinite(evidence.error):
            raise ConvergenceError("annealing for the evidence gave no finite weights; pass evidence=False")
        affordable = (optional_work - (budget.work - initial_work)) / chains.estimate_work(2 * stage_count)
        required, preferred = (
            count * ((evidence.error / each) ** 2 - 1.0) for each in (required_error, preferred_error)
        )
        if required <= 0 and min(preferred, affordable) < max(2, 0.2 * count):
            return evidence
        extra_count = 2 * math.ceil(0.5 * min(max(1.1 * required, min(preferred, affordable)), 8 * count))
        if not chains.has_budget_for(2 * stage_count * extra_count):
            raise ConvergenceError(
                f"the log evidence has a standard error of {evidence.error:.2g}; pass evidence=False"
            )
        log_weights = np.concatenate([log_weights, annealer.run(count, extra_count, stage_count)], axis=1)
