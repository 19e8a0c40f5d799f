"""Looks for posterior mass that a proposal does not cover, with draws that do not come from that proposal.

Importance weights cannot show a region that no draw has reached. A point is uncovered if its weight would be so large
that the draws made are unlikely to have reached it.
"""

import math
from typing import NamedTuple

import numpy as np

from .. import _core
from ..compiler import BLOCK_SIZE
from ..results import systematic_resample
from ..results.weights import compute_totals, normalize
from . import mixtures
from .context import RunContext, round_up_to_block
from .density import Density
from .kernels import LOCAL_KERNELS, KernelScheduler
from .laplace import LaplaceApproximations
from .mixtures import Mixture

# The scales, relative to the proposal, at which draws look for a wide component about a narrow mode.
_INFLATION_FACTORS = np.array([4.0, 16.0, 64.0, 256.0])
_MAX_INFLATED_COMPONENTS = 4
# The points of a grid along one axis, and their distance in standard deviations of the proposal.
_GRID_SIZE, _GRID_SPACING = 8, 1.5


class WeightedDraws(NamedTuple):
    """An evaluated state of independent draws. The mean of their weights estimates the evidence."""

    state: np.ndarray
    log_weights: np.ndarray


def draw_from_mixture(
    density: Density, mixture: Mixture, count: int, context: RunContext, check: bool = True
) -> WeightedDraws:
    state = np.empty((density.row_count, count))
    mixture.propose("independent", state, state, 1.0, *context.streams.create_key(), context.threads)
    context.evaluate(density, state, check)
    return WeightedDraws(state, _core.population.compute_log_ratios(state, density.dimension, 1.0))


def compute_log_weights(mixture: Mixture, state: np.ndarray, threads: int) -> np.ndarray:
    """The log ratio of the unnormalised posterior to `mixture` at each particle of an evaluated state."""
    mixture.fill_log_density(state, threads)
    return _core.population.compute_log_ratios(state, mixture.centers.shape[1], 1.0)


def estimate_log_uncovered_mass(mixture: Mixture, draws: WeightedDraws, max_log_weight: float, threads: int) -> float:
    """The log of the unnormalised mass where the log weight under `mixture` exceeds `max_log_weight`."""
    is_uncovered = compute_log_weights(mixture, draws.state, threads) > max_log_weight
    if not is_uncovered.any():
        return -math.inf
    return compute_totals(draws.log_weights[is_uncovered], 1).log_sum - math.log(len(is_uncovered))


def draw_inflated(density: Density, mixture: Mixture, context: RunContext) -> WeightedDraws:
    """Draws from much wider copies of the first components."""
    centers, factors = mixture.centers[:_MAX_INFLATED_COMPONENTS], mixture.factors[:_MAX_INFLATED_COMPONENTS]
    inflated = mixtures.create_mixture(
        np.concatenate([centers] * len(_INFLATION_FACTORS)),
        np.multiply.outer(_INFLATION_FACTORS, factors).reshape(-1, *factors.shape[1:]),
        np.ones(len(_INFLATION_FACTORS) * len(centers)),
    )
    return draw_from_mixture(density, inflated, 2 * BLOCK_SIZE, context, check=False)


def resample_draws(draws: WeightedDraws, count: int, context: RunContext) -> np.ndarray:
    """A state of `count` equally weighted particles."""
    indices = systematic_resample(normalize(draws.log_weights), count, context.streams.generator.random(), 1)
    return draws.state.take(indices, axis=1)


def scan_axes(density: Density, mixture: Mixture, draws: WeightedDraws, context: RunContext) -> WeightedDraws:
    """A Gibbs step along each axis from a few resampled draws, on a grid in a random window.

    It reaches at once the long tail of one coordinate, which a multivariate t covers only with all others inflated
    too. The weights of the grid points sum to 1 for each axis.
    """
    dimension, generator, count = density.dimension, context.streams.generator, BLOCK_SIZE // _GRID_SIZE
    particles = resample_draws(draws, BLOCK_SIZE, context)
    labels = mixtures.assign_components(mixture, particles, context.threads)
    columns = generator.integers(BLOCK_SIZE, size=(dimension, count, 1)).repeat(_GRID_SIZE, axis=2)
    rows = np.arange(dimension)[:, None, None]
    offsets = np.arange(_GRID_SIZE) - generator.integers(_GRID_SIZE, size=(dimension, count, 1))
    deviations = np.linalg.norm(mixture.factors, axis=2)[labels[columns], rows]
    state = particles.take(columns.ravel(), axis=1)
    state[rows, np.arange(columns.size).reshape(columns.shape)] += _GRID_SPACING * deviations * offsets
    context.evaluate(density, state, check=False)
    log_densities = np.fmax(state[dimension] + state[dimension + 1], -math.inf).reshape(-1, _GRID_SIZE)
    log_weights = log_densities - np.logaddexp.reduce(log_densities, axis=1, keepdims=True) - math.log(count)
    return WeightedDraws(state, np.fmax(log_weights, -math.inf).ravel())


def extend_along_axes(
    density: Density, mixture: Mixture, draws: WeightedDraws, log_evidence: float, context: RunContext
) -> Mixture:
    """`mixture`, with a shifted and stretched copy of a component for each long tail that `scan_axes` finds."""
    settings, dimension, count = context.settings, density.dimension, len(mixture.weights)
    grid, log_weights = scan_axes(density, mixture, draws, context)
    is_uncovered = compute_log_weights(mixture, grid, context.threads) > log_evidence + settings.tail_log_ratio
    weights = np.exp(log_weights) * is_uncovered
    if weights.sum() < settings.min_tail_mass:
        return mixture
    # The points of one grid differ only along its axis, so they share the component of the heaviest.
    heaviest = log_weights.reshape(-1, _GRID_SIZE).argmax(axis=1) + np.arange(0, len(weights), _GRID_SIZE)
    labels = mixtures.assign_components(mixture, grid, context.threads)[heaviest].repeat(_GRID_SIZE)
    points = (
        grid[:dimension] if mixture.warps is None else _core.population.unskew_points(grid[:dimension], mixture.warps)
    )
    rows = np.arange(dimension).repeat(BLOCK_SIZE)
    offsets = points[rows, np.arange(len(rows))] - mixture.centers[labels, rows]
    weights *= np.abs(offsets) > settings.min_tail_score * np.linalg.norm(mixture.factors, axis=2)[labels, rows]
    tails = (2 * rows + (offsets > 0)) * count + labels
    masses, components = np.bincount(tails, weights), mixtures.get_components(mixture)
    for tail in np.argsort(-masses)[: min(np.count_nonzero(masses > settings.min_tail_mass), settings.max_tail_count)]:
        shift = np.zeros(dimension)
        shift[tail // count // 2] = np.average(offsets[tails == tail], weights=weights[tails == tail])
        factor = mixture.factors[tail % count]
        stretched = mixtures.compute_cholesky_factors(np.vstack([factor.T, 0.6 * shift]))
        component = mixtures.create_mixture(mixture.centers[None, tail % count] + shift, stretched[None], np.ones(1))
        components.append((component, min(settings.tail_weight_factor * masses[tail], 0.1)))
    return mixtures.join_components(mixture, components) if len(components) > count else mixture


def run_chains(density: Density, mixture: Mixture, state: np.ndarray, context: RunContext) -> np.ndarray:
    """The later states of Markov chains that move `state`, and diffuse into a neck or a ridge that it lacks."""
    states = []
    scheduler = KernelScheduler(density.dimension, context, LOCAL_KERNELS)
    for _ in range(3):
        for _ in range(4 + min(density.dimension // 4, 4)):
            scheduler.apply_next_kernel(density, mixture, state, 1.0)
        states.append(state.copy())
    return np.hstack(states[1:])


def add_uncovered_modes(
    base: Density,
    density: Density,
    mixture: Mixture,
    modes: LaplaceApproximations,
    log_evidence: float,
    context: RunContext,
) -> Mixture:
    """`mixture`, which approximates `density`, with a component for each mode of `base` that it does not cover."""
    settings, dimension, threads = context.settings, density.dimension, context.threads
    count, added = BLOCK_SIZE * (2 + dimension // 8), []
    center_state = np.empty((base.row_count, round_up_to_block(len(modes.centers))))
    center_state[:dimension] = np.resize(modes.centers, (center_state.shape[1], dimension)).T
    _map_and_evaluate(base, density, center_state, context)
    center_log_weights = compute_log_weights(mixture, center_state, threads)[: len(modes.centers)]
    is_covered = np.isfinite(center_log_weights) & (center_log_weights < log_evidence + settings.max_log_ratio / 2)
    for index in np.flatnonzero(~is_covered & (modes.log_masses > log_evidence - settings.relevant_log_mass)):
        component = mixtures.create_mixture(modes.centers[index, None], modes.factors[index, None], np.ones(1))
        state, log_weights = draw_from_mixture(base, component, count, context, check=False)
        if density is not base:
            _map_and_evaluate(base, density, state, context)
        draws = WeightedDraws(state, log_weights)
        log_mass = estimate_log_uncovered_mass(mixture, draws, log_evidence + settings.max_log_ratio, threads)
        if log_mass > log_evidence + math.log(settings.min_mode_mass * 10):
            if mixture.warps is not None:
                state[:dimension] = _core.population.unskew_points(state[:dimension], mixture.warps)
            weights = _core.population.find_temperature_step(log_weights, np.isfinite(log_weights).sum() / 2, 1.0)[1]
            added.append((mixtures.fit_component(state, weights, dimension, threads), log_mass))
    if not added:
        return mixture
    components = [(each, log_evidence + math.log(weight)) for each, weight in mixtures.get_components(mixture)] + added
    weights = normalize(np.array([log_mass for _, log_mass in components])) + 1e-12
    return mixtures.join_components(
        mixture, [(each, weight) for (each, _), weight in zip(components, weights, strict=True)]
    )


def _map_and_evaluate(base: Density, density: Density, state: np.ndarray, context: RunContext) -> None:
    """Replace the base coordinates in `state` by those of `density`. Any point outside a discrete support becomes 0."""
    if density is not base:
        state[: density.dimension] = np.nan_to_num(
            density.map_from_base(state, context.threads), posinf=0.0, neginf=0.0
        )
    context.evaluate(density, state, check=False)
