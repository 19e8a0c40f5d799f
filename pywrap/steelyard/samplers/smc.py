"""Waste-free SMC (Dau and Chopin 2022), for posteriors that no proposal fits.

The particles form islands that never exchange any, and share only temperatures and proposals. Each island is a
replicate, so the spread between them gives true standard errors however slowly the chains mix.
"""

import math

import numpy as np

from ..errors import InferenceError
from ..results import logsumexp, systematic_resample
from .context import RunContext
from .density import Density
from .diagnostics import compute_variance_factor
from .draws import PosteriorDraws
from .initialization import initialize_population
from .kernels import KernelScheduler
from .ridges import extend_along_ridge, is_ridge
from .tempering import Population

_ADVICE = "Sum or integrate out latent unknowns that depend strongly on each other, or narrow the priors"


class IslandSMC(Population):
    """Particle j belongs to island j % island_count. `thinning_multiplier` lengthens the chains."""

    def __init__(self, density: Density, chain_count: int, thinning_multiplier: int, context: RunContext) -> None:
        super().__init__(density, context.settings.chain_length * chain_count, context)
        self.scheduler = KernelScheduler(density.dimension, context, min_frequency=0.12)
        self._chain_count, self._thinning_multiplier = chain_count, thinning_multiplier
        self._island_count, self._min_squared_jump = context.settings.island_count, 0.1
        self._log_evidences, self._tempering_biases = np.zeros((2, self._island_count))

    def restart(self, density: Density, state: np.ndarray, log_evidence: float) -> None:
        super().restart(density, state, log_evidence)
        self._log_evidences[:], self._tempering_biases[:] = log_evidence, 0.0

    def select_ess_fraction(self) -> float:
        settings = self.context.settings
        return settings.ess_fraction if self._thinning_multiplier == 1 else settings.slow_ess_fraction

    def resample_and_move(self, step: float, weights: np.ndarray, log_mean: float) -> None:
        """Resample the starts of a few chains, and keep the states along them."""
        island_count, dimension = self._island_count, self.density.dimension
        island_weights = weights.reshape(-1, island_count) / weights.mean()
        with np.errstate(divide="ignore"):
            self._log_evidences += log_mean + np.log(island_weights.mean(axis=0))
        log_likelihood = np.where(weights > 0, self.log_likelihood, 0.0)
        mean = weights @ log_likelihood / weights.sum()
        before_moves = (island_weights * (log_likelihood.reshape(-1, island_count) - mean)).mean(axis=0)
        chains = self.state.take(self._resample_islands(island_weights), axis=1)
        self.adapt_proposal(chains)
        if self.temperature == 1.0 and is_ridge(self.mixture, 1, self.context):
            self.mixture = extend_along_ridge(self.density, self.mixture, chains, self.log_evidence, self.context)
        length = self.context.settings.chain_length * (4 if self.temperature == 1.0 else 1)
        thinning_interval = self._thinning_multiplier * min(math.ceil(1.0 / self._min_squared_jump), 6 + dimension)
        states, cumulative_squared_jump = [], np.zeros(dimension)
        for _ in range(length):
            for _ in range(thinning_interval):
                move = self.scheduler.apply_next_kernel(self.density, self.mixture, chains, self.temperature)
                cumulative_squared_jump += move.mean_squared_jump
            states.append(chains.copy())
        self._min_squared_jump = float(cumulative_squared_jump.min()) / (length * thinning_interval) + 1e-9
        self.state = np.hstack(states)
        after_moves = (self.log_likelihood - mean).reshape(2, -1, island_count)[1].mean(axis=0)
        self._tempering_biases += step * (after_moves - before_moves)

    def _resample_islands(self, weights: np.ndarray) -> np.ndarray:
        """Systematic resampling within each island. An island of weight 0 copies the heaviest, and keeps weight 0."""
        count, generator = self._chain_count // self._island_count, self.context.streams.generator
        indices = np.empty((count, self._island_count), dtype=np.int64)
        for island in range(self._island_count):
            source = island if weights[:, island].any() else int(weights.sum(axis=0).argmax())
            indices[:, island] = (
                systematic_resample(weights[:, source], count, generator.random(), 1) * self._island_count + source
            )
        return indices.ravel()

    def find_nonstationary_coordinate(self) -> int | None:
        """A coordinate whose mean still drifts along the last chains."""
        settings, points = self.context.settings, self.state[: self.density.dimension]
        quarters = points.reshape(len(points), 4, -1, self._island_count).mean(axis=2)
        drifts = (quarters[:, 2:].mean(axis=1) - quarters[:, 0]) / points.std(axis=1)[:, None]
        drift, error = np.abs(drifts.mean(axis=1)), drifts.std(axis=1, ddof=1) / math.sqrt(self._island_count)
        is_drifting = (drift > settings.max_drift) & (drift > settings.z_score_threshold * error)
        return int((drift * is_drifting).argmax()) if is_drifting.any() else None

    def has_tempering_bias(self) -> bool:
        """Whether the moves kept raising the log likelihood, so that all islands lagged behind the temperature.

        The log evidence is the integral of the mean log likelihood over the temperature, and is too low by that rise.
        """
        settings, biases = self.context.settings, self._tempering_biases
        error = biases.std(ddof=1) / math.sqrt(self._island_count)
        return bool(biases.mean() > max(settings.max_tempering_bias, settings.z_score_threshold * error))

    def collect_draws(self, initial_variance: float) -> PosteriorDraws:
        """The particles, each island weighted by its evidence."""
        islands = np.arange(self.state.shape[1]) % self._island_count
        log_evidence = logsumexp(self._log_evidences) - math.log(self._island_count)
        variance = np.var(np.exp(self._log_evidences - log_evidence), ddof=1) / self._island_count + initial_variance
        quantities = self.density.compute_quantities(self.state, self.context.threads)
        return PosteriorDraws(quantities, self._log_evidences[islands], log_evidence, math.sqrt(variance), islands)


def _estimate_precision(draws: PosteriorDraws, island_count: int) -> tuple[float, float]:
    """From the spread between islands, the least ESS of a mean and the largest squared relative error of a variance."""
    weights = np.exp(draws.log_weights[:island_count] - draws.log_evidence) / island_count
    concentration = weights @ weights
    mean_errors, variance_errors = [concentration * island_count / len(draws.log_weights)], [0.0]
    for array in draws.quantities:
        for values in array.reshape(len(array), -1).T:
            values = values.reshape(-1, island_count)
            deviations = values - values.mean(axis=0) @ weights
            squares = np.square(deviations).mean(axis=0)
            if 1e-24 * values[0, 0] ** 2 < (variance := squares @ weights) < math.inf:
                mean_errors.append(np.sum((weights * deviations.mean(axis=0)) ** 2) / variance / (1 - concentration))
                variance_errors.append(np.sum((weights * (squares / variance - 1)) ** 2) / (1 - concentration))
    return max(1 / max(mean_errors), 1.0) if concentration < 0.99 else 1.0, max(variance_errors)


def _diagnose_convergence(smc: IslandSMC, draws: PosteriorDraws) -> str | None:
    """A sign of an error that all islands share, and that their spread therefore hides."""
    if (row := smc.find_nonstationary_coordinate()) is not None:
        return f"the chains of SMC were still drifting in {smc.density.get_name(row)!r} at the end"
    if smc.has_tempering_bias():
        return "the chains of SMC lagged behind the temperature, so the evidence would be too low"
    if (bound := smc.context.evidence_bound).exceeds(draws.log_evidence, draws.log_evidence_se):
        return (
            f"SMC missed a part of it that was seen earlier: its log evidence is {draws.log_evidence:.2f}, and earlier "
            f"draws showed at least {bound.log_evidence:.2f}"
        )
    return None


def run_smc(density: Density, ess: int, evidence: bool, context: RunContext) -> PosteriorDraws:
    """Run with more and more chains until `ess` is reached, and with `evidence` until that is precise too."""
    settings, budget = context.settings, context.budget
    chain_count, thinning_multiplier, target_ess = settings.initial_chain_count, 1, ess * settings.ess_margin
    while True:
        initial_count = budget.evaluation_count
        smc = IslandSMC(density, chain_count, thinning_multiplier, context)
        initial_variance = initialize_population(smc, context.draw_prior(density, smc.size))
        smc.run_tempering()
        draws = smc.collect_draws(initial_variance)
        if (diagnosis := _diagnose_convergence(smc, draws)) is not None:
            if thinning_multiplier > 1:
                raise InferenceError(f"no proposal fits the posterior, and {diagnosis}. {_ADVICE}")
            thinning_multiplier = 4
            continue
        # Later runs must find the mass that this one found.
        context.evidence_bound.update(draws.log_evidence, max(draws.log_evidence_se, 1e-3) ** -2)
        reached_ess, variance_error = _estimate_precision(draws, settings.island_count)
        used_count, required_factor = budget.evaluation_count - initial_count, target_ess / reached_ess
        requested_factor = max(
            compute_variance_factor(variance_error, reached_ess, target_ess, settings),
            evidence * (draws.log_evidence_se / settings.log_evidence_error) ** 2,
        )
        growth_factor = math.ceil(min(1.4 * requested_factor, 16))
        can_grow = budget.has_budget_for(2 * growth_factor * used_count, density.cost)
        max_growth = settings.max_smc_state_size / smc.state.size
        if requested_factor <= 1 or (required_factor <= 1 and (not can_grow or max_growth < 2)):
            return draws
        if (
            not budget.has_budget_for(max(required_factor, 2) * used_count, density.cost)
            or max(required_factor, 2) > max_growth
        ):
            raise InferenceError(
                f"no proposal fits the posterior, and SMC reached {reached_ess:,.0f} effective particles of the "
                f"{ess:,} asked for in {used_count:,} evaluations. Ask for a smaller ess, order exchangeable "
                "components with sy.require, narrow the priors, or use fewer unknowns"
            )
        while growth_factor > 2 and not budget.has_budget_for(1.1 * growth_factor * used_count, density.cost):
            growth_factor -= 1
        chain_count *= min(growth_factor, int(max_growth))
