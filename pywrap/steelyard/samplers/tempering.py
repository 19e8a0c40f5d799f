"""Adaptive tempering of a population from the prior to the posterior, which learns a mixture proposal."""

import math

import numpy as np

from .. import _core
from ..errors import InferenceError
from ..results import systematic_resample
from ..results.weights import compute_totals
from . import mixtures
from .context import RunContext
from .density import Density
from .kernels import KernelScheduler, propose_independent
from .propriety import check_particles


class Population:
    """Equally weighted particles of prior * likelihood**temperature.

    `density` is replaced whenever its coordinates are refitted. `log_evidence` is rough, since every particle
    influences the proposal that moves it. `log_normalizer` estimates the same from the latest independent proposals.
    """

    def __init__(self, density: Density, size: int, context: RunContext) -> None:
        self.density, self.size, self.context = density, size, context
        self.scheduler = KernelScheduler(density.dimension, context)
        self.state = np.empty((density.row_count, 0))
        self.temperature = self.log_evidence = self.log_normalizer = self.acceptance_rate = self._efficiency = 0.0
        self.mixture: mixtures.Mixture = None  # type: ignore[assignment]
        self._stage_count = self._next_extension_stage = 0
        self._is_enlarged = False

    def restart(self, density: Density, state: np.ndarray, log_evidence: float) -> None:
        """Start from prior draws, which represent a fraction exp(log_evidence) of the prior."""
        self.density, self.state, self.temperature, self.log_evidence = density, state, 0.0, log_evidence
        self.mixture = None  # type: ignore[assignment]

    def replace_likelihood(self, density: Density) -> None:
        """Continue from temperature 0 under another likelihood, with the same particles and coordinates."""
        self.density, self.temperature = density.with_coordinates_of(self.density), 0.0
        self.context.evaluate(self.density, self.state, check=True)

    @property
    def log_likelihood(self) -> np.ndarray:
        return self.state[self.density.dimension + 1]

    def run_tempering(self) -> None:
        while self.temperature < 1.0:
            self.advance_temperature(1.0)

    def equilibrate(self) -> None:
        """If the population lags behind the temperature, move it until its log likelihood stops drifting."""
        settings = self.context.settings
        if abs(self.log_normalizer - self.log_evidence) < settings.max_log_evidence_gap:
            return
        for _ in range(settings.max_equilibration_stages):
            previous_mean, weights = self.log_likelihood.mean(), np.ones(self.state.shape[1])
            self.refit_proposal(weights)
            self.resample_and_move(0.0, weights, 0.0)
            if (
                abs(self.log_likelihood.mean() - previous_mean)
                < settings.max_log_likelihood_drift * self.log_likelihood.std()
            ):
                break

    def advance_temperature(self, max_temperature: float) -> None:
        """One stage: raise the temperature as far as the weights allow, then resample and move."""
        self._stage_count += 1
        if self._stage_count > self.context.settings.max_stage_count:
            raise InferenceError(
                f"the temperature is only {self.temperature:.3g} after {self._stage_count - 1:,} stages, so the "
                "likelihood may be unbounded; check that no scale can shrink to 0 on a data point"
            )
        finite_count = int(np.count_nonzero(self.log_likelihood > -math.inf))
        target_ess, max_step = (
            self.select_ess_fraction() * min(finite_count, self.size),
            max_temperature - self.temperature,
        )
        step, weights, log_mean, _ = _core.population.find_temperature_step(self.log_likelihood, target_ess, max_step)
        self.temperature = max_temperature if step == max_step else self.temperature + step
        self.context.budget.set_activity(f"tempering, at {min(self.temperature, 1.0):.2g} of the likelihood")
        self.log_evidence += log_mean
        self.refit_proposal(weights)
        self.resample_and_move(step, weights, log_mean)
        if len(self.density.improper_rows):
            check_particles(self.density, self.state)
        self._check_resolution()

    def select_ess_fraction(self) -> float:
        settings = self.context.settings
        if self._is_enlarged:
            return settings.slow_ess_fraction
        is_easy = self.acceptance_rate > settings.good_acceptance and self.size > 100 * self.density.dimension
        return settings.fast_ess_fraction if is_easy else settings.ess_fraction

    def _check_resolution(self) -> None:
        factors, centers = self.mixture.factors, self.mixture.centers
        is_resolved = factors.diagonal(axis1=1, axis2=2) > 1e-14 * np.abs(centers) + 1e-140
        if not is_resolved.all(axis=1).any():
            raise InferenceError(
                f"the posterior of {self.density.get_name(int(is_resolved[0].argmin()))!r} is narrower than float64 "
                "can resolve, or has infinite density at a point. Centre and scale the data, and check for an equality "
                "in require or a scale that can shrink to 0"
            )

    def refit_proposal(self, weights: np.ndarray) -> None:
        """Fit the mixture to the particles under `weights`, with extra weight on the tails."""
        dimension, threads = self.density.dimension, self.context.threads
        weights = weights * mixtures.compute_tail_weights(self.state, dimension, self.temperature)
        if self.mixture is None:
            self.mixture = mixtures.fit_component(self.state, weights, dimension, threads)
        else:
            self.mixture = mixtures.refit_mixture(self.mixture, self.state, weights, threads)

    def resample_and_move(self, step: float, weights: np.ndarray, log_mean: float) -> None:
        """Independent proposals move most particles. Local kernels follow where they do not."""
        settings, dimension = self.context.settings, self.density.dimension
        indices = systematic_resample(weights, self.size, self.context.streams.generator.random(), 1)
        self.state = self.state.take(indices, axis=1)
        unmoved_fraction = self.adapt_proposal(self.state)
        for _ in range(2):
            if (
                unmoved_fraction > 1 - settings.good_acceptance
                and self.acceptance_rate > settings.enlarging_acceptance / 2
            ):
                move = self.scheduler.apply_kernel(
                    propose_independent, self.density, self.mixture, self.state, self.temperature
                )
                unmoved_fraction *= 1.0 - move.acceptance_rate
        is_small = dimension > 2 and self.size < settings.max_enlarged_size
        if self.acceptance_rate < settings.enlarging_acceptance and is_small and not self._is_enlarged:
            self._is_enlarged, self.size = True, 4 * self.size
        if unmoved_fraction > 1 - settings.poor_acceptance or self._efficiency < self.acceptance_rate / 4:
            cumulative_squared_jump = np.zeros(dimension)
            for _ in range(12 + dimension):
                move = self.scheduler.apply_next_kernel(self.density, self.mixture, self.state, self.temperature)
                cumulative_squared_jump += move.mean_squared_jump
                if cumulative_squared_jump.min() > settings.min_squared_jump:
                    break

    def adapt_proposal(self, state: np.ndarray) -> float:
        """Move by independent proposals; if they do poorly, refit the coordinates and then extend the mixture.

        Returns the fraction of particles left unmoved.
        """
        settings, threads, is_final = self.context.settings, self.context.threads, self.temperature == 1.0
        is_poor, log_normalizer = self._move_independently(state)
        unmoved_fraction = 1.0 - self.acceptance_rate
        should_refit = is_poor or (is_final and self.acceptance_rate < settings.final_acceptance)
        if self.density.can_refit and should_refit and self._refit_coordinates(state, is_final):
            is_poor, log_normalizer = self._move_independently(state)
            unmoved_fraction *= 1.0 - self.acceptance_rate
        if is_poor and (is_final or self._stage_count >= self._next_extension_stage):
            self.mixture.fill_log_density(state, threads)
            log_ratios = _core.population.compute_log_ratios(state, self.density.dimension, self.temperature)
            log_ratios -= max(log_normalizer, np.median(log_ratios) - 1)
            weights = np.ones(state.shape[1])
            extended = mixtures.extend_mixture(
                self.mixture, state, weights, log_ratios, settings.max_component_count, threads
            )
            if extended is None:
                self._next_extension_stage = self._stage_count + 3
            else:
                self.mixture = extended
                self._move_independently(state)
                unmoved_fraction *= 1.0 - self.acceptance_rate
        return unmoved_fraction

    def _refit_coordinates(self, state: np.ndarray, is_final: bool) -> bool:
        context = self.context
        tolerance = context.settings.final_refit_tolerance if is_final else context.settings.refit_tolerance
        if (refit := self.density.refit(state, tolerance, context.streams.generator, context.threads)) is None:
            return False
        self.change_coordinates(state, *refit)
        return True

    def change_coordinates(
        self, state: np.ndarray, density: Density, points: np.ndarray, log_prior_change: np.ndarray
    ) -> None:
        """Continue with a refitted `density`, in whose coordinates the particles of `state` are `points`."""
        dimension, threads = density.dimension, self.context.threads
        labels = mixtures.assign_components(self.mixture, state, threads)
        self.density, state[:dimension] = density, points
        state[dimension] += log_prior_change
        self.mixture = mixtures.fit_clusters(state, labels, dimension, threads)
        self.scheduler.reset_statistics()

    def _move_independently(self, state: np.ndarray) -> tuple[bool, float]:
        """Whether draws from the mixture move the particles poorly, and their estimate of the log normaliser."""
        settings, count = self.context.settings, state.shape[1]
        move = self.scheduler.apply_kernel(propose_independent, self.density, self.mixture, state, self.temperature)
        totals = compute_totals(move.proposed_log_ratios, 1)
        self.acceptance_rate, self._efficiency = move.acceptance_rate, totals.ess / count
        log_normalizer = self.log_normalizer = totals.log_sum - math.log(count)
        stuck_count = np.count_nonzero(move.current_log_ratios > log_normalizer + settings.max_log_ratio)
        return bool(move.acceptance_rate < settings.poor_acceptance or stuck_count > 1), log_normalizer
