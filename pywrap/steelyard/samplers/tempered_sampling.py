"""Sampling without gradients: tempering learns a proposal for importance sampling, or a start for SMC if none fits."""

from typing import cast

import numpy as np

from .context import RunContext, round_up_to_block
from .coverage import add_uncovered_modes
from .defensive import DefensiveDensity
from .density import Density
from .draws import PosteriorDraws
from .importance import AdaptiveImportanceSampler
from .initialization import initialize_population
from .laplace import LaplaceApproximations, fit_laplace_approximations
from .marginal_modes import find_marginal_modes
from .mixtures import Mixture
from .ridges import extend_along_ridge, is_ridge
from .tempering import Population


def select_population_size(dimension: int, ess: int) -> int:
    """A covariance in d dimensions takes a few times d**2 / 2 particles to learn."""
    return round_up_to_block(min(max(ess / 4, 512), 1024) + dimension * min(1.5 * dimension, 100))


def sample_by_tempering(
    base: Density,
    density: Density,
    modes: LaplaceApproximations | None,
    is_complete: bool,
    ess: int,
    context: RunContext,
) -> PosteriorDraws | Density:
    """Weighted draws of `density` that include the `modes` of `base`; or, if no proposal fits, the density for SMC.

    `is_complete` says whether the search is likely to have found every mode.
    """
    settings, size = context.settings, select_population_size(density.dimension, ess)
    is_multimodal = modes is not None and np.count_nonzero(modes.is_regular) > 1
    # A proposal, or a start for SMC, would repeat the omissions of an incomplete list. Independent islands do not.
    # Discrete unknowns are the exception, since moves connect their many optima.
    if is_multimodal and not is_complete and not len(density.discrete_rows):
        return density
    for factor in (1, 4):
        population = Population(density, factor * size, context)
        initialize_population(population, context.draw_prior(density, population.size))
        population.run_tempering()
        population.equilibrate()
        for _ in range(2):
            population.refit_proposal(np.ones(population.state.shape[1]))
        mixture, log_evidence = _add_marginal_modes(population), population.log_normalizer
        if modes is not None:
            mixture = add_uncovered_modes(base, population.density, mixture, modes, log_evidence, context)
        sampler = AdaptiveImportanceSampler(population.density, mixture, ess, context, particles=population.state)
        draws = sampler.run(
            population.acceptance_rate**1.3, 0.0, settings.min_tempered_efficiency, settings.max_tempered_attempts
        )
        if draws is not None:
            return draws
        if population.size > settings.max_enlarged_size:
            break
    if not (is_complete and (is_multimodal or mixture is not population.mixture)):
        return density
    if is_ridge(mixture, 1, context):
        mixture = extend_along_ridge(population.density, mixture, population.state, log_evidence, context)
    return cast("Density", DefensiveDensity(population.density, mixture, context))


def _add_marginal_modes(population: Population) -> Mixture:
    """The population's mixture, with components for the other modes of a hierarchy's hyperparameters.

    If there are any, the population changes to the coordinates in which they were found.
    """
    density, context = population.density, population.context
    if not len(density.scale_rows) or len(density.discrete_rows):
        return population.mixture
    # Gradients give the precision of the data even where complete pooling hides it from the particles.
    points = population.state[: density.dimension]
    refit = density.refit(points, -1.0, context.streams.generator, context.threads, density.has_gradient)
    density, points = (density, points) if refit is None else refit[:2]
    modes = find_marginal_modes(density, points, context)
    if not len(modes.points):
        return population.mixture
    if refit is not None:
        population.change_coordinates(population.state, *refit)
    approximations = fit_laplace_approximations(density, modes, context)
    return add_uncovered_modes(density, density, population.mixture, approximations, population.log_normalizer, context)
