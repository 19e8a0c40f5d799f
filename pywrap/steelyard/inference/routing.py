"""Chooses the route of `infer`, and reaches the effective sample size or raises."""

import math
from typing import Any

import numpy as np

from .._core.threads import get_thread_count
from ..compiler import BLOCK_SIZE
from ..density.likelihood import Likelihood
from ..density.log_density import LogDensity, get_log_density
from ..density.transforms import get_unconstrained_size
from ..errors import InferenceError
from ..graph import get_size
from ..memory import check_memory
from ..modelling import Model
from ..parallel.progress import ProgressBar
from ..random_streams import create_generator
from ..results.fit_result import FitResult, create_fit_result
from ..results.weights import compute_totals
from ..samplers.context import RunContext, round_up_to_block
from ..samplers.density import Density
from ..samplers.diagnostics import compute_sample_size_factor, estimate_pareto_k
from ..samplers.draws import PosteriorDraws
from ..samplers.hamiltonian import ConvergenceError, sample_hamiltonian
from ..samplers.importance import sample_from_modes, select_min_draw_count
from ..samplers.initialization import find_feasible_points, initialize_population
from ..samplers.laplace import fit_laplace_approximations
from ..samplers.modes import Modes, create_empty_modes, find_modes
from ..samplers.smc import run_smc
from ..samplers.tempered_sampling import sample_by_tempering, select_population_size
from ..samplers.tempering import Population
from .draws import draw_prior, name_values
from .refinement import run_with_refinement
from .resampling import resample_result
from .zero_weights import drop_zero_weight_particles

MAX_DIMENSION = 100_000


def fit_model(
    model: Model,
    ess: int,
    rng: Any,
    threads: int | None = None,
    progress: bool | None = None,
    *,
    evidence: bool = True,
    resample: bool = True,
) -> FitResult:
    """Draws and the evidence, with at least `ess` effective particles. See `infer`."""
    generator, threads = create_generator(rng, "infer"), get_thread_count(threads)
    with ProgressBar(progress, "particles") as progress_bar:
        result = run_with_refinement(
            model,
            lambda likelihood: _fit_likelihood(likelihood, ess, evidence, RunContext(generator, threads, progress_bar)),
        )
    return resample_result(result, ess, generator) if resample else drop_zero_weight_particles(result)


@np.errstate(all="ignore")
def _fit_likelihood(likelihood: Likelihood, ess: int, evidence: bool, context: RunContext) -> FitResult:
    model = likelihood.model
    dimension = sum(map(get_unconstrained_size, model.unknowns))
    if dimension > MAX_DIMENSION:
        raise InferenceError(f"infer takes at most {MAX_DIMENSION:,} unknowns, and this model has {dimension:,}")
    width = dimension + 2 + sum([get_size(quantity.node) for quantity in model.quantities])
    check_memory(ess, 4 * width, "ask for a smaller ess")
    improper_names = [unknown.name for unknown in model.unknowns if not unknown.prior.proper]
    evidence = evidence and not improper_names
    try:
        route, draws = _run_samplers(likelihood, dimension, ess, evidence, context)
    except InferenceError as error:
        if not improper_names or "improper" in str(error):
            raise
        raise InferenceError(
            f"{error}. The prior of {improper_names[0]!r} is improper, so the posterior may be too"
        ) from None
    return create_fit_result(
        name_values(model, draws.quantities),
        draws.log_weights,
        route=route,
        log_evidence=draws.log_evidence if evidence else math.nan,
        log_evidence_se=draws.log_evidence_se if evidence else math.nan,
        families=draws.families,
        threads=context.threads,
    )


def _run_samplers(
    likelihood: Likelihood, dimension: int, ess: int, evidence: bool, context: RunContext
) -> tuple[str, PosteriorDraws]:
    """The first route that passes its checks, from the cheapest, and its draws."""
    settings = context.settings
    if dimension == 0:
        if (draws := _sample_prior(likelihood, ess, round_up_to_block(settings.ess_margin * ess), context)) is None:
            raise InferenceError("the model has no unknowns, and its likelihood is 0 or varies too much between calls")
        return "prior", draws
    density = get_log_density(likelihood)
    prior_state = context.draw_prior(density, _select_screening_size(density, ess, context))
    prior_totals = compute_totals(prior_state[dimension + 1], 1)
    prior_efficiency = prior_totals.ess / prior_state.shape[1]
    modes = _search_for_modes(density, prior_state, context)
    if prior_efficiency > settings.prior_efficiency and not density.uses_reference:
        max_log_likelihood = prior_totals.log_sum + math.log(settings.max_prior_weight / prior_state.shape[1])
        if _compute_max_log_likelihood(density, modes, context) < max_log_likelihood:
            count = max(
                1.05 * settings.ess_margin * ess / prior_efficiency, select_min_draw_count(density.cost, ess, context)
            )
            if (draws := _sample_prior(likelihood, ess, round_up_to_block(count), context)) is not None:
                return "prior", draws

    is_small = dimension <= settings.max_laplace_dimension
    approximations = fit_laplace_approximations(density, modes, context) if is_small and len(modes.points) else None
    has_weak_data = prior_efficiency >= settings.weak_data_efficiency
    if approximations is not None and modes.is_complete:
        draws = sample_from_modes(density, approximations, prior_state, ess, context, has_weak_data)
        if draws is not None:
            return "proposal", draws

    def run_tempering() -> PosteriorDraws | Density:
        if dimension > settings.max_tempering_dimension:
            raise InferenceError(
                f"this model has {dimension:,} unknowns, and without a gradient infer takes at most "
                f"{settings.max_tempering_dimension}. Sum or integrate out discrete unknowns, and avoid sy.apply"
            )
        fitted = approximations or (fit_laplace_approximations(density, modes, context) if len(modes.points) else None)
        adaptive = density.with_adaptive_coordinates(dequantize=True, inspect_likelihood=not has_weak_data)
        return sample_by_tempering(density, adaptive, fitted, modes.is_complete, ess, context)

    # Trajectories are rejected at a constraint, so they mix slowly where the mass lies against one.
    is_constrained = is_small and prior_state[dimension + 1].min() == -math.inf and not modes.is_converged[:1].any()
    is_tempering_faster = dimension <= settings.min_hamiltonian_dimension or (is_small and has_weak_data)
    tempered = run_tempering() if is_tempering_faster else None
    if not (isinstance(tempered, PosteriorDraws) or is_constrained):
        draws = _sample_hamiltonian(density, modes, not has_weak_data, ess, evidence, context)
        if draws is not None:
            return "hmc", draws
    tempered = run_tempering() if tempered is None else tempered
    if isinstance(tempered, PosteriorDraws):
        return "proposal", tempered
    return "smc", run_smc(tempered, ess, evidence, context)


def _sample_hamiltonian(
    density: LogDensity, modes: Modes, inspect_likelihood: bool, ess: int, evidence: bool, context: RunContext
) -> PosteriorDraws | None:
    """Draws by Hamiltonian Monte Carlo, or None if the model has no gradient or tempering is likelier to succeed."""
    settings, dimension = context.settings, density.dimension
    is_small = dimension <= settings.max_laplace_dimension
    # Tempering moves between many modes, and between values of discrete unknowns, where a trajectory cannot.
    if is_small and (len(density.discrete_rows) or modes.is_converged.sum() > 1 or not modes.is_complete):
        return None
    if not len(modes.points) or not density.has_gradient:
        return None
    can_temper = dimension <= settings.max_tempering_dimension
    work_limit = context.budget.work + settings.hamiltonian_work_per_coordinate * dimension if can_temper else math.inf
    adaptive = density.with_adaptive_coordinates(dequantize=False, inspect_likelihood=inspect_likelihood)

    def search_again() -> Modes:
        return _search_for_modes(density, context.draw_prior(density, 4 * BLOCK_SIZE), context)

    try:
        draws = sample_hamiltonian(adaptive, modes, search_again, ess, evidence, context, work_limit)
        if context.evidence_bound.exceeds(draws.log_evidence, draws.log_evidence_se):
            raise ConvergenceError("earlier draws showed more evidence than the chains found")
    except ConvergenceError as error:
        if can_temper:
            return None
        raise InferenceError(f"Hamiltonian Monte Carlo did not converge: {error}") from None
    return draws


def _select_screening_size(density: LogDensity, ess: int, context: RunContext) -> int:
    settings = context.settings
    min_count = min(max(ess / 4, 512), 1024)
    count = min(max(settings.screening_work / density.cost * BLOCK_SIZE * min_count / 1024, min_count), 4 * min_count)
    return round_up_to_block(min(count, settings.max_state_size / density.row_count))


def _search_for_modes(density: LogDensity, prior_state: np.ndarray, context: RunContext) -> Modes:
    """The modes, from prior draws of positive likelihood. If few are at hand, the constraints are tempered first."""
    is_large = density.dimension > context.settings.max_tempering_dimension
    if is_large and not density.has_gradient:
        return create_empty_modes(density.dimension)
    feasible_count = np.count_nonzero(prior_state[density.dimension + 1] > -math.inf)
    if feasible_count < context.settings.first_start_count and not is_large:
        population = Population(density, select_population_size(density.dimension, 0), context)
        initialize_population(population, prior_state)
        prior_state = population.state[:, context.streams.generator.permutation(population.state.shape[1])]
    elif not feasible_count:
        prior_state = find_feasible_points(density, prior_state, context)
    return find_modes(density, prior_state, context)


def _compute_max_log_likelihood(density: LogDensity, modes: Modes, context: RunContext) -> float:
    if not len(modes.points):
        return -math.inf
    state = np.empty((density.row_count, len(modes.points)))
    state[: density.dimension] = modes.points.T
    context.evaluate(density, state, check=False)
    return float(state[density.dimension + 1].max())


def _sample_prior(likelihood: Likelihood, ess: int, count: int, context: RunContext) -> PosteriorDraws | None:
    """Prior draws weighted by the likelihood, if they pass the checks."""
    settings = context.settings
    for _ in range(4):
        quantities, log_weights, totals = draw_prior(likelihood, count, context.streams.create_key(), context.threads)
        is_efficient = totals.ess >= 0.25 * settings.prior_efficiency * count
        if not is_efficient or estimate_pareto_k(log_weights, totals, settings) > settings.strict_pareto_k:
            break
        factor = compute_sample_size_factor(quantities, log_weights, totals, settings.ess_margin * ess, settings)
        if factor <= 1:
            error = math.sqrt(max(1 / totals.ess - 1 / count, 0.0))
            return PosteriorDraws(list(quantities), log_weights, totals.log_sum - math.log(count), error)
        count = math.ceil(1.2 * count * factor)
    return None
