"""Fills a population with prior draws of positive likelihood, however few plain draws have it."""

import math

import numpy as np

from ..compiler import BLOCK_SIZE
from ..errors import InferenceError
from .context import RunContext, round_up_to_block
from .density import Density
from .modes import estimate_prior_scales
from .tempering import Population


def initialize_population(population: Population, prior_state: np.ndarray) -> float:
    """Start `population` at temperature 0 from evaluated prior draws. Returns the variance that this adds to log Z."""
    density, settings, target_count = population.density, population.context.settings, population.size // 2
    if np.count_nonzero(prior_state[density.dimension + 1] > -math.inf) >= target_count:
        population.restart(density, prior_state, 0.0)
        return 0.0
    feasible, draw_count = _reject_draws(population, density, prior_state, settings.first_rejection_work, True)
    if feasible.shape[1] < target_count:
        relaxed = density.relax_constraints(prior_state)
        if relaxed is not None and _temper_constraints(population, relaxed, prior_state.shape[1]):
            return 0.0
        if feasible.shape[1] or relaxed is None:
            feasible, draw_count = _reject_draws(population, density, prior_state, settings.last_rejection_work, False)
    if not (count := feasible.shape[1]):
        raise density.build_zero_density_error(prior_state, draw_count)
    if count < max(16, 2 * density.dimension):
        raise InferenceError(
            f"only {count} of {draw_count:,} prior draws have a positive likelihood. Narrow the priors, or write the "
            "constraint as an inequality in sy.require, which can be approached gradually"
        )
    # Padding of weight zero fills the last block, and counts among the rejected draws.
    size = round_up_to_block(count)
    population.restart(density, feasible.take(np.arange(size) % count, axis=1), math.log(size / draw_count))
    population.log_likelihood[count:] = -math.inf
    return 1.0 / count - 1.0 / draw_count


def _reject_draws(
    population: Population, density: Density, state: np.ndarray, work: float, stop_early: bool
) -> tuple[np.ndarray, int]:
    """The prior draws of positive likelihood, until there are enough or `work` is spent, and the number drawn."""
    context, target_count = population.context, population.size // 2
    max_draw_count = max(work / density.cost * BLOCK_SIZE, 16 * population.size)
    batches, draw_count, feasible_count = [], 0, 0
    while True:
        batches.append(state[:, state[density.dimension + 1] > -math.inf])
        draw_count, feasible_count = draw_count + state.shape[1], feasible_count + batches[-1].shape[1]
        exceeds_budget = stop_early and (feasible_count + 3) * max_draw_count < target_count * draw_count
        if feasible_count >= target_count or draw_count >= max_draw_count or exceeds_budget:
            return np.ascontiguousarray(np.hstack(batches)), draw_count
        state = context.draw_prior(density, min(draw_count, round_up_to_block(2**18 / density.row_count)))


def _temper_constraints(population: Population, relaxed: Density, draw_count: int) -> bool:
    """Temper on the constraints' violation until half the particles satisfy them. False if they never do."""
    density, context = population.density, population.context
    population.restart(relaxed, context.draw_prior(relaxed, draw_count), 0.0)
    while np.mean(population.log_likelihood == 0.0) < 0.5:
        is_negligible = population.log_evidence < context.settings.min_log_feasible_fraction
        if is_negligible or population.log_likelihood.max() == -math.inf:
            return False
        population.advance_temperature(4.0 * population.temperature + 100.0)
    population.replace_likelihood(density)
    return bool(np.mean(population.log_likelihood > -math.inf) > 0.05)


def find_feasible_points(density: Density, prior_state: np.ndarray, context: RunContext) -> np.ndarray:
    """An evaluated state with points of positive likelihood, by descending the constraints' violation.

    The points are starts for a search, and not draws from any distribution.
    """
    relaxed, state = density.relax_constraints(prior_state), prior_state[:, :BLOCK_SIZE].copy()
    if relaxed is not None and relaxed.has_gradient:
        points, scales = state[: density.dimension], estimate_prior_scales(density, state)[:, None]
        values, gradients = np.empty(BLOCK_SIZE), np.empty_like(points)
        evaluate = relaxed.bind_gradient(points, values, gradients, context.threads, np.zeros(BLOCK_SIZE))
        for step in range(context.settings.max_feasibility_steps):
            evaluate()
            context.budget.charge_evaluations(BLOCK_SIZE, relaxed.cost)
            if np.mean(values == 0.0) >= 0.5:
                break
            lengths = context.streams.generator.random(points.shape) / math.sqrt(1 + step)
            points += lengths * scales * np.sign(np.nan_to_num(gradients))
        context.evaluate(density, state)
    if state[density.dimension + 1].max() == -math.inf:
        raise density.build_zero_density_error(prior_state, prior_state.shape[1])
    return state
