"""Samples each mode with chains of its own, and weights the modes by their evidence.

A classifier of the model's quantities partitions the space, and each set of chains is confined to its own part. So
the parts are strata: no mass is counted twice, whether or not a chain could cross between them.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ...parallel.blas import limit_blas_threads
from ...results import logsumexp
from ..context import RunContext
from ..density import Density
from ..draws import PosteriorDraws
from ..modes import Modes
from .annealing import GROUP_COUNT, Evidence, estimate_evidence
from .basins import ADVICE, Stratum, warm_up_strata
from .chains import CHAIN_COUNT, ConvergenceError
from .partition import fit_signature, is_in_part
from .sampling import ChainDraws, sample_chains
from .warmup import Warmup

# The effective draws, and the error of the log evidence, with which each stratum's weight is first estimated.
_PILOT_ESS, _PILOT_ERROR = 400, 0.3
_MAX_ROUNDS = 4


def sample_hamiltonian(
    density: Density,
    modes: Modes,
    search: Callable[[], Modes],
    ess: int,
    evidence: bool,
    context: RunContext,
    work_limit: float = math.inf,
) -> PosteriorDraws:
    """Draws with at least `ess` effective ones, from chains that start at the `modes` of the base density.

    `search` finds the modes again from new starts. Raises ConvergenceError if that would take the run's work
    past `work_limit`, or if the chains do not converge.
    """
    settings, initial_work = context.settings, context.budget.work
    required_error = settings.required_annealing_errors[density.dimension > settings.max_laplace_dimension]
    with limit_blas_threads():
        strata = warm_up_strata(density, modes, search, context, work_limit)
        if len(strata) > 1:
            return _sample_strata(strata, ess, required_error)
        draws, estimate = sample_chains(strata[0].warmup, ess), Evidence(math.nan, np.array([math.nan]))
        if evidence:
            optional_work = settings.annealing_work_fraction * (context.budget.work - initial_work)
            estimate = estimate_evidence(strata[0].warmup, draws.points, required_error, optional_work)
    families = _get_families(draws, draws.batch_count)
    quantities = _split_values(draws.values.reshape(len(draws.values), -1), draws.shapes)
    return PosteriorDraws(quantities, np.zeros(len(families)), estimate.log_evidence, estimate.error, families)


def _get_families(draws: ChainDraws, batch_count: int) -> np.ndarray:
    """A label for each batch of each chain, in the order of the draws."""
    batches = np.arange(draws.values.shape[1]) * batch_count // draws.values.shape[1]
    return (CHAIN_COUNT * batches[:, None] + np.arange(CHAIN_COUNT)).ravel()


def _split_values(values: np.ndarray, shapes: list[tuple[int, ...]]) -> list[np.ndarray]:
    parts = np.split(values, np.cumsum([math.prod(shape) for shape in shapes[:-1]], dtype=int))
    return [np.moveaxis(part.reshape(*shape, -1), -1, 0) for part, shape in zip(parts, shapes, strict=True)]


def _sample_stratum(warmup: Warmup, ess: float, error: float) -> tuple[ChainDraws, Evidence]:
    chains = warmup.chains
    draws = sample_chains(warmup, ess)
    tuning = chains.density, chains.kernel.positions.copy(), chains.metric
    step_size, duration = chains.step_size, chains.duration
    evidence = estimate_evidence(warmup, draws.points, error, 0.0)
    chains.step_size, chains.duration = step_size, duration
    chains.restart(*tuning)
    return draws, evidence


def _confine_chains(strata: list[Stratum]) -> None:
    signatures = [fit_signature(stratum.values) for stratum in strata]
    for index, stratum in enumerate(strata):
        chains = stratum.warmup.chains
        chains.region, positions = partial(is_in_part, signatures, index), chains.kernel.positions
        inside = np.flatnonzero(chains.region(chains.density, positions))
        chains.restart(chains.density, positions[:, np.resize(inside, CHAIN_COUNT)], chains.metric)


def _sample_strata(strata: list[Stratum], ess: int, required_error: float) -> PosteriorDraws:
    """Each stratum gets the draws, and the precision of its evidence, that its weight calls for."""
    settings = strata[0].warmup.settings
    _confine_chains(strata)
    results = [_sample_stratum(stratum.warmup, _PILOT_ESS, _PILOT_ERROR) for stratum in strata]
    target_ess = 1.5 * settings.ess_margin * ess
    for _ in range(_MAX_ROUNDS):
        log_evidences = np.array([evidence.log_evidence for _, evidence in results])
        weights = np.exp(log_evidences - logsumexp(log_evidences))
        if weights @ [stratum.basin.hit_count < 1.5 for stratum in strata] > settings.max_unseen_mass:
            raise ConvergenceError(
                f"the search found {len(strata)} modes, some of them only once, so there may be more. {ADVICE}"
            )
        kept = np.flatnonzero(weights > settings.min_mode_mass)
        # An error e in a log weight w moves the mean of its indicator by e (w (1 - w))**1/2 of that indicator's sd.
        errors = np.minimum(
            (2 * target_ess * weights * np.maximum(1 - weights, 1e-12)) ** -0.5, required_error / np.sqrt(weights)
        )
        results = [
            _sample_stratum(
                strata[i].warmup, max(2 * target_ess * weights[i], _PILOT_ESS), min(errors[i], _PILOT_ERROR)
            )
            for i in kept
        ]
        strata = [strata[i] for i in kept]
        draws, reached_ess = _combine_strata(results)
        if reached_ess >= settings.ess_margin * ess:
            return draws
        target_ess *= min(1.5 * settings.ess_margin * ess / reached_ess, 4.0)
    raise ConvergenceError(
        f"{len(strata)} modes gave only {reached_ess:,.0f} effective draws, as their weights are uncertain"
    )


def _combine_strata(results: list[tuple[ChainDraws, Evidence]]) -> tuple[PosteriorDraws, float]:
    """The draws and their effective number. Each family's weights are its own group's estimate of the evidence."""
    log_evidences = np.array([evidence.log_evidence for _, evidence in results])
    log_evidence = float(logsumexp(log_evidences))
    fractions = np.exp(log_evidences - log_evidence)
    parts = []
    for (draws, evidence), fraction in zip(results, fractions, strict=True):
        families = _get_families(draws, GROUP_COUNT // CHAIN_COUNT)
        replicates = np.maximum(1.0 + GROUP_COUNT * evidence.influences, 0.01)
        weights = replicates[families] * (fraction / replicates[families].sum())
        parts.append((draws.values.reshape(len(draws.values), -1), weights, families))
    values, weights, families = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
    memberships = weights[:, None] * (families[:, None] == np.arange(GROUP_COUNT))
    centered = values - (values @ weights)[:, None]
    variances = np.square(centered) @ weights
    squared_errors = np.square(centered @ memberships).sum(axis=1) / variances * GROUP_COUNT / (GROUP_COUNT - 1)
    is_variable = variances > 1e-26 * np.square(values[:, 0])
    reached_ess = 1.0 / np.max(squared_errors, initial=weights @ weights, where=is_variable & (variances < math.inf))
    error = math.hypot(*(fraction * evidence.error for (_, evidence), fraction in zip(results, fractions, strict=True)))
    quantities = _split_values(values, results[0][0].shapes)
    return PosteriorDraws(quantities, np.log(weights), log_evidence, error, families), float(reached_ess)
