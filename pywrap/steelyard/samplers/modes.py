"""A multi-start search for the modes of a density, with a stopping rule."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from .. import _core
from ..results.weights import compute_totals
from .context import RunContext, round_up_to_block
from .density import Density
from .optimization import Optima, compute_log_densities, maximize_density, maximize_with_discrete
from .propriety import rescale_improper_coordinates

# The standard deviation of the uniform jitter of a discrete coordinate.
JITTER_DEVIATION = 12**-0.5
# The hill-valley test looks this far from the lower optimum. An irrational fraction avoids periodic modes.
_TEST_FRACTION = (3 - math.sqrt(5)) / 2


class Modes(NamedTuple):
    """Distinct local optima, in rows, in descending order of `log_masses`.

    Attributes
    ----------
    points, log_densities : ndarray
    deviations : ndarray
        Approximate conditional standard deviations.
    log_masses : ndarray
        Rough estimates from `deviations`; in high dimension, the log densities.
    hit_counts : ndarray
        The number of starts that ended at each.
    is_converged : ndarray
        False for an optimum against a constraint, or one that was still rising, as in the neck of a funnel.
    is_complete : bool
        False if modes that the search has not seen probably hold some of the mass.
    """

    points: np.ndarray
    log_densities: np.ndarray
    deviations: np.ndarray
    log_masses: np.ndarray
    hit_counts: np.ndarray
    is_converged: np.ndarray
    is_complete: bool = False

    def select_rows(self, rows: np.ndarray | slice) -> "Modes":
        return Modes(*(array[rows] for array in self[:-1]), self.is_complete)  # type: ignore[call-arg, arg-type]


def create_empty_modes(dimension: int) -> Modes:
    matrix, vector = np.empty((0, dimension)), np.empty(0)
    return Modes(matrix, vector, matrix, vector, vector, np.empty(0, dtype=bool))


def find_modes(density: Density, prior_state: np.ndarray, context: RunContext) -> Modes:
    """The relevant modes that rounds of local optimisation reach. `prior_state` holds evaluated prior draws.

    The result is empty if the likelihood is random, or is 0 at every start.
    """
    settings, budget, dimension = context.settings, context.budget, density.dimension
    budget.set_activity("searching for modes")
    modes, initial_work = create_empty_modes(dimension), budget.work
    if _is_random(density, prior_state, context):
        return modes
    scales, configurations = (
        estimate_prior_scales(density, prior_state),
        _enumerate_configurations(density, prior_state, context),
    )
    has_free_discrete = len(density.discrete_rows) > 0 and configurations is None
    is_large = dimension > settings.max_laplace_dimension
    round_size = settings.first_start_count // (2 if is_large else 1)
    round_size = max(
        round_size, 0 if configurations is None else settings.configuration_start_count * len(configurations)
    )
    start_count, state = 0, prior_state
    while True:
        starts, prior_weights = _select_starts(density, state, round_size, scales, configurations, context)
        optima = maximize_density(density, starts, prior_weights, scales, context)
        if len(density.improper_rows) and not start_count:
            optima, scales = rescale_improper_coordinates(density, optima, scales, context)
        if has_free_discrete and not is_large:
            optima = maximize_with_discrete(density, optima, scales, context)
        modes, start_count = _merge_optima(density, modes, optima, scales, context), start_count + len(starts)
        if not len(modes.points):
            return modes
        relevant = _select_relevant(density, modes, context)
        work = budget.work - initial_work
        if has_free_discrete or is_large:
            # Neighbouring configurations, or points on a long ridge, would count as new modes without end.
            should_continue = not is_large and start_count == round_size and _is_multimodal(density, modes)
        else:
            should_continue = _should_continue(density, modes, relevant, start_count, work, context)
            # Optima against constraints never converge, but several of them are separate regions of the support.
            is_disconnected = len(relevant.points) > 1 and prior_state[dimension + 1].min() == -math.inf
            should_continue = should_continue or (is_disconnected and start_count < settings.multimodal_start_count)
        multimodal_count = min(
            settings.multimodal_start_count, math.ceil(settings.multimodal_work * start_count / work)
        )
        round_size = start_count if has_free_discrete or is_large else max(start_count, multimodal_count - start_count)
        round_size = min(round_size, settings.max_round_start_count)
        if not should_continue or work * (1 + round_size / start_count) > settings.search_work:
            unseen_mass = _estimate_unseen_mass(relevant)
            return relevant._replace(is_complete=not has_free_discrete and unseen_mass < settings.max_unseen_mass)
        draw_count = min(settings.screening_ratio * round_size // 2, settings.max_state_size // density.row_count)
        state = context.draw_prior(density, round_up_to_block(draw_count))
        if np.count_nonzero(state[dimension + 1] > -math.inf) < round_size:
            state = np.hstack([state, prior_state])


def _is_random(density: Density, state: np.ndarray, context: RunContext) -> bool:
    """Whether a second evaluation gives other values. Only a density that stores quantities can be random."""
    row = density.dimension + 1
    if density.row_count == row + 2:
        return False
    original = state.take(np.argsort(-state[row])[:32], axis=1)
    repeated = original.copy()
    context.evaluate(density, repeated, check=False)
    return not np.allclose(repeated[row], original[row], rtol=1e-9, atol=1e-6)


def estimate_prior_scales(density: Density, prior_state: np.ndarray) -> np.ndarray:
    """The prior's spread in each coordinate, from quantiles, since it may have no moments."""
    ordered = np.sort(prior_state[: density.dimension, :128], axis=1)
    scales = 0.5 * (ordered[:, 107] - ordered[:, 20])
    return np.where((scales > 0) & (scales < math.inf), scales, 1.0)


def _enumerate_configurations(density: Density, prior_state: np.ndarray, context: RunContext) -> np.ndarray | None:
    """A row for each joint value of the discrete coordinates; None if there are none, or too many."""
    if not len(density.discrete_rows):
        return None
    lower, upper = density.discrete_bounds
    settings, totals = context.settings, compute_totals(prior_state[density.dimension + 1], 1)
    has_weak_data = totals.ess >= settings.weak_data_efficiency * prior_state.shape[1]
    if not np.prod(upper - lower + 1) <= (
        settings.weak_data_configuration_count if has_weak_data else settings.max_configuration_count
    ):
        return None
    return np.array(list(itertools.product(*map(np.arange, lower, upper + 1))))


def _select_starts(
    density: Density,
    state: np.ndarray,
    count: int,
    scales: np.ndarray,
    configurations: np.ndarray | None,
    context: RunContext,
) -> tuple[np.ndarray, np.ndarray]:
    """Starts and their prior weights: half are screened draws, and the rest plain draws of positive likelihood."""
    log_likelihood = state[density.dimension + 1]
    screened = _screen_draws(density, state, count // 2, scales, context)
    plain = np.flatnonzero(log_likelihood > -math.inf)[: count - len(screened)]
    columns = np.concatenate([screened[log_likelihood[screened] > -math.inf], plain])
    starts = state[: density.dimension, np.resize(columns, count)].T
    indices = np.arange(count)
    if configurations is not None:
        starts[:, density.discrete_rows] = configurations[indices % len(configurations)]
        indices //= len(configurations)
    elif len(density.discrete_rows):
        starts[:, density.discrete_rows] = np.floor(starts[:, density.discrete_rows] + 0.5)
    return starts, np.where(indices % 4 == 3, context.settings.flattened_prior_weight, 1.0)


def _screen_draws(
    density: Density, state: np.ndarray, count: int, scales: np.ndarray, context: RunContext
) -> np.ndarray:
    """The columns of the likeliest draws. In low dimension, half are instead those farthest from any likelier draw.

    Such a draw is on the slope of a peak of its own, as in nearest-better clustering (Preuss 2010).
    """
    settings, log_likelihood = context.settings, state[density.dimension + 1]
    candidate_count = min(
        max(settings.isolated_candidate_count // min(density.dimension, 2), 2 * count), len(log_likelihood)
    )
    order = np.argpartition(-log_likelihood, candidate_count - 1)[:candidate_count]
    order = order[np.argsort(-log_likelihood[order])]
    if density.dimension > settings.max_isolated_dimension:
        return order[:count]
    points = np.ascontiguousarray(state[: density.dimension, order].T / scales)
    distances = np.square(points[1:] - points[_core.population.find_nearest_predecessors(points)]).sum(axis=1)
    return np.concatenate([order[: count // 2], order[1:][np.argsort(-distances)[: count - count // 2]]])


def _merge_optima(density: Density, modes: Modes, optima: Optima, scales: np.ndarray, context: RunContext) -> Modes:
    """Hill-valley clustering (Maree et al. 2018): an optimum joins the nearest better one if no valley is between."""
    settings, discrete_rows = context.settings, density.discrete_rows
    known = modes.points, modes.log_densities, modes.deviations, modes.is_converged, modes.hit_counts
    arrays = [np.concatenate(pair) for pair in zip(known, (*optima, np.ones(len(optima.points))), strict=True)]
    order = np.argsort(-arrays[1])[: np.count_nonzero(arrays[1] > -math.inf)]
    if not len(order):
        return modes
    points, values, deviations, is_converged, hit_counts = (array[order] for array in arrays)
    scaled = points / scales
    scaled[:, discrete_rows] *= 1e6
    nearest = _core.population.find_nearest_predecessors(scaled)
    offsets = points[nearest] - points[1:]
    tests = np.concatenate([points * (1 + 1e-14), points[1:] + _TEST_FRACTION * offsets])
    tested = compute_log_densities(density, tests, context)
    is_noise = np.abs(tested[: len(points)] - values) > settings.max_rounding_noise + 1e-12 * np.abs(values)
    is_noise &= tested[: len(points)] > -math.inf
    # An optimum that has not converged only needs a path that does not descend.
    line = values[1:] + _TEST_FRACTION * (values[nearest] - values[1:]) * is_converged[1:]
    is_merged = (tested[len(points) :] > line - settings.valley_depth) & ~offsets[:, discrete_rows].any(axis=1)
    roots = np.arange(len(points))
    roots[1:][is_merged] = nearest[is_merged]
    for _ in range(len(points).bit_length()):
        roots = roots[roots]
    hit_counts = np.bincount(roots, hit_counts, len(points))
    deviations[:, discrete_rows] = JITTER_DEVIATION
    log_masses = values
    if density.dimension <= settings.max_laplace_dimension:
        log_masses = _estimate_log_masses(values, deviations)
    kept = np.flatnonzero((hit_counts > 0) & ~is_noise)
    kept = kept[: 2 * settings.max_mode_count]
    kept = kept[np.argsort(-log_masses[kept])]
    return Modes(points, values, deviations, log_masses, hit_counts, is_converged).select_rows(kept)


def _is_multimodal(density: Density, modes: Modes) -> bool:
    """Whether some configuration of the discrete coordinates has a second converged optimum."""
    configurations = modes.points[modes.is_converged][:, density.discrete_rows]
    return len(configurations) > len({row.tobytes() for row in configurations})


def _select_relevant(density: Density, modes: Modes, context: RunContext) -> Modes:
    """The modes that are near the best in estimated mass or in density, with more accurate estimates."""
    settings, dimension = context.settings, density.dimension
    margin = settings.relevant_log_mass + dimension / 2
    is_high = modes.log_densities >= modes.log_densities.max() - margin
    modes = modes.select_rows(is_high | (modes.log_masses >= modes.log_masses[0] - margin))
    if len(modes.points) == 1 or dimension > settings.max_laplace_dimension:
        return modes
    deviations = modes.deviations.copy()
    rows = np.flatnonzero(modes.is_converged)[: settings.max_state_size // (2 * dimension * density.row_count)]
    deviations[rows] = _measure_deviations(density, modes.select_rows(rows), context)
    log_masses = _estimate_log_masses(modes.log_densities, deviations)
    return modes._replace(deviations=deviations, log_masses=log_masses).select_rows(np.argsort(-log_masses))


def _measure_deviations(density: Density, modes: Modes, context: RunContext) -> np.ndarray:
    """Conditional deviations from second differences. Those from gradients can be wrong by orders of magnitude."""
    deviations, step = modes.deviations.copy(), context.settings.laplace_step
    rows = np.delete(np.arange(density.dimension), density.discrete_rows)
    axes = np.eye(density.dimension)[rows]
    for _ in range(context.settings.max_laplace_iterations if len(rows) and len(deviations) else 0):
        points = modes.points[:, None] + step * deviations[:, None] * np.concatenate([axes, -axes])
        values = compute_log_densities(density, points.reshape(-1, density.dimension), context)
        falls = (modes.log_densities[:, None, None] - values.reshape(len(points), 2, -1)).sum(axis=1)
        factors = np.where(np.isfinite(falls), np.clip(step / np.sqrt(np.abs(falls)), 0.03, 10.0), 0.5)
        deviations[:, rows] *= factors
        if np.abs(np.log(factors)).max() < 1.0:
            break
    return deviations


def _estimate_log_masses(log_densities: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    return log_densities + np.log(deviations * math.sqrt(2 * math.pi)).sum(axis=1)


def _estimate_unseen_mass(modes: Modes) -> float:
    """The Horvitz-Thompson estimate of the mass in modes that no start has reached, relative to the mass seen."""
    masses = np.exp(modes.log_masses - modes.log_masses[0])
    return float(masses @ (modes.is_converged / np.expm1(np.minimum(modes.hit_counts, 100.0))) / masses.sum())


def _should_continue(
    density: Density, modes: Modes, relevant: Modes, start_count: int, work: float, context: RunContext
) -> bool:
    settings = context.settings
    if len(modes.points) == 1 or not _is_multimodal(density, modes) or start_count >= settings.max_start_count:
        return False
    if start_count < settings.multimodal_start_count and work < settings.multimodal_work / 2:
        return True
    singleton_count = np.count_nonzero(modes.is_converged & (modes.hit_counts == 1))
    is_rugged = singleton_count > max(settings.max_new_optimum_fraction * start_count, 2)
    if start_count < settings.rugged_start_count and is_rugged:
        return True
    is_countable = len(relevant.points) <= settings.max_mode_count
    return is_countable and _estimate_unseen_mass(relevant) > settings.target_unseen_mass
