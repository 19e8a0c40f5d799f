"""Adaptive importance sampling from a Student t mixture (Cappé et al. 2008), with checks for missed mass."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np

from .. import _core
from ..compiler import BLOCK_SIZE
from ..results import systematic_resample
from ..results.weights import Totals, compute_totals, normalize
from . import coverage, mixtures, ridges
from .context import RunContext, round_up_to_block
from .coverage import WeightedDraws
from .density import Density
from .diagnostics import compute_sample_size_factor, compute_weight_ratio, estimate_pareto_k
from .draws import PosteriorDraws
from .jitter import NORMAL_JITTER_DEVIATION, NormalJitterDensity
from .laplace import LaplaceApproximations
from .mixtures import Mixture


def select_min_draw_count(cost: float, ess: int, context: RunContext) -> float:
    """The number of draws that costs little beside the work already done, and is made even if `ess` needs fewer."""
    settings = context.settings
    work = settings.extra_work_fraction * (context.budget.work + settings.setup_work)
    return min(work / (cost + settings.draw_cost) * BLOCK_SIZE, settings.max_extra_factor * ess)


def sample_from_modes(
    density: Density,
    modes: LaplaceApproximations,
    prior_state: np.ndarray,
    ess: int,
    context: RunContext,
    has_weak_data: bool = False,
) -> PosteriorDraws | None:
    """Weighted draws from a mixture at the modes, or None as soon as it is clear that no such mixture fits.

    With `has_weak_data`, tempering is cheaper than refitting, so the first mixture must already be efficient.
    """
    settings, factors = context.settings, modes.factors.copy()
    if len(factors) > settings.max_mode_count:
        return None
    if len(rows := density.discrete_rows):
        jittered = NormalJitterDensity(density)
        density, prior_state = (
            cast("Density", jittered),
            jittered.replace_jitter(prior_state, context.streams.generator),
        )
        factors[:, rows, rows] = NORMAL_JITTER_DEVIATION
    mixture = mixtures.create_mixture(modes.centers, factors, normalize(modes.log_masses))
    test_draws = [
        WeightedDraws(prior_state, prior_state[density.dimension + 1]),
        coverage.draw_inflated(density, mixture, context),
    ]
    sampler = AdaptiveImportanceSampler(density, mixture, ess, context, test_draws=test_draws)
    min_initial_efficiency = settings.sufficient_efficiency if has_weak_data else settings.min_initial_efficiency
    return sampler.run(0.85, min_initial_efficiency, settings.min_mode_efficiency, settings.max_mode_attempts)


class AdaptiveImportanceSampler:
    """Refits a mixture to its own weighted draws until they pass the checks.

    Parameters
    ----------
    density : Density
    mixture : Mixture
        The first proposal. The attribute holds the latest.
    ess : int
    context : RunContext
    particles : ndarray, optional
        A state of equally weighted posterior particles from another method. The proposal must cover them.
    test_draws : sequence of WeightedDraws, optional
        Draws from wider distributions. The proposal must cover the mass that they find.
    """

    def __init__(
        self,
        density: Density,
        mixture: Mixture,
        ess: int,
        context: RunContext,
        particles: np.ndarray | None = None,
        test_draws: Sequence[WeightedDraws] = (),
    ) -> None:
        self.mixture, self._density, self._context, self._settings = mixture, density, context, context.settings
        self._target_ess, self._test_draws = ess * context.settings.ess_margin, test_draws
        self._particles = np.empty((density.row_count, 0)) if particles is None else particles
        self._chain_states = np.empty((density.row_count, 0))
        self._mode_count = len(mixture.weights) if particles is None else 1
        self._max_pareto_k = context.settings.max_pareto_k
        self._min_draw_count = select_min_draw_count(density.cost, ess, context)

    def run(
        self, expected_efficiency: float, min_initial_efficiency: float, min_efficiency: float, max_attempts: int
    ) -> PosteriorDraws | None:
        """The draws, or None if the proposal is below an efficiency or fails the checks in `max_attempts` fits."""
        density, context, settings = self._density, self._context, self._settings
        context.budget.set_activity("importance sampling")
        efficiency, stall_count = expected_efficiency, 0
        max_pilot_count = max(16 * self._particles.shape[1], 4096 + 4 * density.dimension**2)
        for attempt in range(max_attempts):
            count = round_up_to_block(min(1.02 * self._target_ess / max(efficiency, 0.3), max_pilot_count))
            count = max(count, round_up_to_block(512 + 32 * density.dimension + 16 * len(self.mixture.weights)))
            pilot = draws = coverage.draw_from_mixture(density, self.mixture, count, context)
            totals = compute_totals(draws.log_weights, 1)
            context.evidence_bound.update(totals.log_sum - math.log(count), totals.ess)
            stall_count += attempt > 0 and totals.ess / count < 1.2 * efficiency
            efficiency = totals.ess / count
            if efficiency <= (min_efficiency / 2 if attempt else min_initial_efficiency):
                break
            has_heavy_tail = estimate_pareto_k(draws.log_weights, totals, settings) >= self._max_pareto_k
            extra_work = self._target_ess / efficiency / BLOCK_SIZE * density.cost
            is_cheap = efficiency > settings.min_mode_efficiency and extra_work < settings.refit_work * len(
                self.mixture.weights
            )
            is_settled = efficiency > settings.sufficient_efficiency or stall_count or attempt == max_attempts - 1
            is_settled = is_settled or (is_cheap and bool(attempt or self._particles.size))
            is_ridge = ridges.is_ridge(self.mixture, self._mode_count, context)
            is_efficient = efficiency > max(min_efficiency, settings.min_ridge_efficiency * is_ridge)
            is_affordable = context.budget.has_budget_for(2 * self._target_ess / efficiency, density.cost)
            if is_settled and is_efficient and is_affordable and not has_heavy_tail:
                result = self._complete_with_tails(draws, totals, is_ridge)
                if isinstance(result, PosteriorDraws):
                    return result
                draws = result
            if is_settled or has_heavy_tail:
                self._max_pareto_k = settings.strict_pareto_k
            if attempt == max_attempts - 1 or (stall_count > 1 and not is_efficient):
                break
            if not attempt:
                # EM drops components that get few particles, so later fits must cover what the first one found.
                self._test_draws = [*self._test_draws, pilot]
            # A first fit at the modes is usually too narrow or too symmetric, and needs no more components.
            self._refit_proposal(draws, settings.max_component_count if attempt or self._particles.size else 0)
        return None

    def _complete_with_tails(
        self, draws: WeightedDraws, totals: Totals, is_ridge: bool
    ) -> PosteriorDraws | WeightedDraws:
        """`_complete_sample`, from a mixture that is extended into its tails. EM would drop the added components."""
        density, context, mixture, count = self._density, self._context, self.mixture, len(draws.log_weights)
        log_evidence = totals.log_sum - math.log(count)
        scale_rows = density.scale_rows[: context.settings.max_followed_scale_count].tolist()
        is_simple = len(mixture.weights) == 1 and totals.ess > context.settings.hierarchy_efficiency * count
        if is_ridge or (scale_rows and not is_simple):
            particles = coverage.resample_draws(draws, context.settings.chain_count, context)
            rows = () if is_ridge else scale_rows
            self.mixture = ridges.extend_along_ridge(density, mixture, particles, log_evidence, context, rows)
        if compute_weight_ratio(totals) >= context.settings.bounded_weight_ratio:
            self.mixture = coverage.extend_along_axes(density, self.mixture, draws, log_evidence, context)
        if self.mixture is not mixture:
            draws = coverage.draw_from_mixture(density, self.mixture, count, context)
            totals = compute_totals(draws.log_weights, 1)
        min_efficiency = context.settings.min_ridge_efficiency if is_ridge else context.settings.min_tempered_efficiency
        result, self.mixture = self._complete_sample(draws, totals, min_efficiency / 2), mixture
        return result

    def _complete_sample(
        self, draws: WeightedDraws, totals: Totals, min_efficiency: float
    ) -> PosteriorDraws | WeightedDraws:
        """Draw until enough particles are effective. If they then fail a check, return them for the next fit.

        Below `min_efficiency` a heavy draw has found a gap in the mixture, which a refit fills sooner than more draws.
        """
        density, context, settings, target_ess = self._density, self._context, self._settings, self._target_ess
        draw_count = len(draws.log_weights)
        efficiency = totals.ess / draw_count
        # Rejection control (Liu, Chen and Wong 1998) discards most of the light draws, and keeps the rest unbiased.
        min_log_weight = totals.log_sum - math.log(totals.ess) + math.log(0.2)
        max_draw_count = max(2 * settings.max_sample_size_factor * target_ess / efficiency, self._min_draw_count)
        batches: list[WeightedDraws] = []
        batch_quantities: list[list[np.ndarray]] = []
        quantities: list[np.ndarray] = []
        while True:
            if efficiency < settings.rejection_control_efficiency:
                is_kept = draws.log_weights - min_log_weight > np.log(
                    context.streams.generator.random(len(draws.log_weights))
                )
                draws = WeightedDraws(draws.state[:, is_kept], np.maximum(draws.log_weights[is_kept], min_log_weight))
            batches.append(draws)
            log_weights = _concatenate_particles([batch.log_weights for batch in batches])
            totals = compute_totals(log_weights, 1)
            if totals.ess >= 0.9 * target_ess:
                new_batches = batches[len(batch_quantities) :]
                batch_quantities += [density.compute_quantities(batch.state, context.threads) for batch in new_batches]
                quantities = [_concatenate_particles(parts) for parts in zip(*batch_quantities, strict=True)]
            factor = compute_sample_size_factor(quantities, log_weights, totals, target_ess, settings)
            required_count = max(factor * draw_count, self._min_draw_count)
            if not draw_count < required_count <= max_draw_count or totals.ess < min_efficiency * draw_count:
                break
            max_batch_count = max(settings.max_state_size / density.row_count, draw_count / 8)
            count = round_up_to_block(min(1.03 * required_count - draw_count, max_batch_count))
            draws, draw_count = coverage.draw_from_mixture(density, self.mixture, count, context), draw_count + count
        log_evidence = totals.log_sum - math.log(draw_count)
        error = math.sqrt(max(1 / totals.ess - 1 / draw_count, 0.0))
        is_reliable = required_count <= draw_count and not context.evidence_bound.exceeds(log_evidence, error)
        is_reliable = is_reliable and estimate_pareto_k(log_weights, totals, settings) < self._max_pareto_k
        max_log_weight = log_evidence + math.log(max(draw_count / settings.uncovered_draw_count, 30.0))
        if is_reliable and self._covers_posterior(batches[0], totals, log_evidence, max_log_weight):
            return PosteriorDraws(quantities, log_weights, log_evidence, error)
        context.evidence_bound.update(log_evidence, totals.ess)
        state = np.hstack([batch.state for batch in batches])
        return WeightedDraws(state, log_weights + math.log(len(log_weights) / draw_count))

    def _covers_posterior(
        self, draws: WeightedDraws, totals: Totals, log_evidence: float, max_log_weight: float
    ) -> bool:
        """Whether the test draws, particles, axes and chains all show little mass above `max_log_weight`."""
        mixture, settings, threads = self.mixture, self._settings, self._context.threads
        max_log_mass = log_evidence + math.log(settings.max_uncovered_mass)
        for test_draws in self._test_draws:
            if coverage.estimate_log_uncovered_mass(mixture, test_draws, max_log_weight, threads) > max_log_mass:
                return False

        def is_covered(state: np.ndarray) -> bool:
            uncovered_count = np.count_nonzero(coverage.compute_log_weights(mixture, state, threads) > max_log_weight)
            return uncovered_count <= settings.max_uncovered_mass * state.shape[1]

        if self._particles.shape[1] and not is_covered(self._particles):
            return False
        if compute_weight_ratio(totals) < settings.bounded_weight_ratio:
            return True
        density, context = self._density, self._context
        starts = coverage.resample_draws(draws, settings.chain_count, context)
        grid, log_weights = coverage.scan_axes(density, mixture, draws, context)
        log_weights[coverage.compute_log_weights(mixture, grid, threads) <= max_log_weight] = -math.inf
        has_long_tail = np.exp(log_weights).sum() > settings.max_uncovered_mass / 2
        if has_long_tail:
            # These chains give the next fit particles in that tail.
            starts[:, ::4] = coverage.resample_draws(
                WeightedDraws(grid, log_weights), settings.chain_count // 4, context
            )
        self._chain_states = coverage.run_chains(density, mixture, starts, context)
        return not has_long_tail and is_covered(self._chain_states)

    def _refit_proposal(self, draws: WeightedDraws, max_count: int) -> None:
        """Fit the mixture to its own weighted draws, the particles and the Markov chains together."""
        context, dimension, threads = self._context, self._density.dimension, self._context.threads
        count, fit_count = len(draws.log_weights), max(self._particles.shape[1], 1024 + 2 * dimension**2)
        log_weights = np.pad(draws.log_weights, (0, -count % BLOCK_SIZE), constant_values=-math.inf)
        # Tempered weights keep a single heavy draw from dominating the fit.
        min_ess = min(fit_count, int(np.count_nonzero(log_weights > -math.inf))) / 4
        _, weights, _, ess = _core.population.find_temperature_step(log_weights, min_ess, 1.0)
        size = round_up_to_block(min(2 * ess, 8 * fit_count))
        indices = systematic_resample(weights, size, context.streams.generator.random(), 1)
        state = np.ascontiguousarray(np.hstack([draws.state[:, indices], self._particles, self._chain_states]))
        weights = mixtures.compute_tail_weights(state, dimension, 1.0)
        weights[:size] *= min(1.0, ess / size)
        self.mixture = mixtures.run_em(self.mixture, state, weights, 3, threads)
        log_evidence = compute_totals(draws.log_weights, 1).log_sum - math.log(count)
        for _ in range(2 if max_count else 1):
            log_ratios = coverage.compute_log_weights(self.mixture, state, threads) - log_evidence
            if (
                extended := mixtures.extend_mixture(self.mixture, state, weights, log_ratios, max_count, threads)
            ) is None:
                break
            self.mixture = extended


def _concatenate_particles(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Batches of one quantity, with each element still contiguous across particles."""
    return arrays[0] if len(arrays) == 1 else np.concatenate([array.T for array in arrays], axis=-1).T
