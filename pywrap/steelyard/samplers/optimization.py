"""Local maximisation of a density from many starts at once."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from ..compiler import BLOCK_SIZE, NARROW_BLOCK_SIZE
from .context import RunContext
from .density import Density

# The cost of a gradient, relative to that of a value.
_GRADIENT_COST = 3.0
# The work of L-BFGS for a block of starts, for each stored pair and coordinate.
_UPDATE_COST = 40.0
# Each start tries this many changes of a discrete coordinate at a time.
_NEIGHBOR_COUNT = 16
_DISCRETE_ALTERNATIONS = 3


class Optima(NamedTuple):
    """The end of each start, in rows. `deviations` are approximate conditional standard deviations."""

    points: np.ndarray
    log_densities: np.ndarray
    deviations: np.ndarray
    is_converged: np.ndarray


def compute_log_densities(density: Density, points: np.ndarray, context: RunContext) -> np.ndarray:
    """The log prior plus log likelihood of each row of `points`, with -inf in place of NaN."""
    dimension = density.dimension
    state = np.empty((density.row_count, len(points)))
    state[:dimension] = points.T
    context.evaluate(density, state, check=False)
    return np.fmax(state[dimension] + state[dimension + 1], -math.inf)


def _should_use_gradient(density: Density, start_count: int, context: RunContext) -> bool:
    """Whether finite differences would bring the run's work above that of compiling the gradient."""
    dimension = density.dimension
    extra_count = start_count * (15 + 5 * dimension) * (2 * dimension + 1 - _GRADIENT_COST)
    work = context.budget.work + extra_count / BLOCK_SIZE * density.cost
    return extra_count > 0 and work > density.gradient_compile_work and density.has_gradient


def maximize_density(
    density: Density,
    starts: np.ndarray,
    prior_weights: np.ndarray,
    scales: np.ndarray,
    context: RunContext,
    tolerance: float | None = None,
) -> Optima:
    """Run L-BFGS from each row of `starts`, first with its weight on the log prior and then with weight 1.

    `scales` has a typical length for each coordinate. Discrete coordinates stay fixed.
    """
    dimension, settings = density.dimension, context.settings
    uses_gradient = _should_use_gradient(density, len(starts), context)
    is_small = dimension <= settings.max_laplace_dimension
    memory = min(2 * dimension + 2, 24) if is_small else 6
    lane_size = 2 * dimension * (memory if uses_gradient else memory + dimension)
    scales = scales.copy()
    scales[density.discrete_rows] = 0.0
    optimizer = _core.population.QuasiNewton(
        starts,
        prior_weights,
        scales,
        min(max(settings.max_state_size // lane_size, NARROW_BLOCK_SIZE if uses_gradient else 1), BLOCK_SIZE),
        density.row_count,
        not uses_gradient,
        memory,
        min(90 + 15 * dimension, settings.max_iterations) if is_small else settings.max_large_iterations,
        tolerance or settings.optimizer_tolerance,
    )
    evaluate = (_bind_gradient if uses_gradient else _bind_stencil)(density, optimizer, context)
    update_cost = _UPDATE_COST * memory * dimension / (1 if uses_gradient else 2 * dimension + 1)
    cost, column_count = density.cost * (_GRADIENT_COST if uses_gradient else 1.0) + update_cost, optimizer.column_count
    while column_count:
        evaluate(column_count)
        context.budget.charge_evaluations(column_count, cost)
        column_count = optimizer.advance()
    # Where rounding is large, a line search stops whether or not it has reached an optimum.
    is_converged = optimizer.is_converged & (1e-14 * np.abs(optimizer.values) < settings.max_rounding_noise)
    return Optima(optimizer.optima, optimizer.values, optimizer.deviations, is_converged)


def _bind_stencil(density: Density, optimizer: Any, context: RunContext) -> Callable[[int], None]:
    return lambda column_count: density.evaluate(optimizer.trials[:, :column_count], context.threads)


def _bind_gradient(density: Density, optimizer: Any, context: RunContext) -> Callable[[int], None]:
    calls: dict[int, Callable[[], None]] = {}

    def evaluate(column_count: int) -> None:
        count = -(-column_count // NARROW_BLOCK_SIZE) * NARROW_BLOCK_SIZE
        if count not in calls:
            calls[count] = density.bind_gradient(
                optimizer.trials[:, :count],
                optimizer.trial_values[:count],
                optimizer.trial_gradients[:, :count],
                context.threads,
                optimizer.trial_prior_weights[:count],
            )
        calls[count]()

    return evaluate


def maximize_with_discrete(density: Density, optima: Optima, scales: np.ndarray, context: RunContext) -> Optima:
    """Alternate a stochastic coordinate ascent on the discrete coordinates with L-BFGS on the others."""
    rows, generator = density.discrete_rows, context.streams.generator
    start_count = len(optima.points)
    for _ in range(_DISCRETE_ALTERNATIONS):
        points, log_densities = optima.points.copy(), optima.log_densities.copy()
        for _ in range(min(2 + 2 * len(rows), 64)):
            neighbors = np.repeat(points, _NEIGHBOR_COUNT, axis=0)
            changed_rows = generator.choice(rows, len(neighbors))
            lengths = np.floor(np.maximum(3.0 * scales[changed_rows], 1.0) ** generator.random(len(neighbors)))
            neighbors[np.arange(len(neighbors)), changed_rows] += generator.choice([-1.0, 1.0], len(lengths)) * lengths
            values = compute_log_densities(density, neighbors, context)
            best = values.reshape(start_count, -1).argmax(axis=1) + _NEIGHBOR_COUNT * np.arange(start_count)
            is_improved = values[best] > log_densities
            points[is_improved], log_densities[is_improved] = neighbors[best[is_improved]], values[best[is_improved]]
        if np.array_equal(points, optima.points):
            break
        optima = maximize_density(density, points, np.ones(start_count), scales, context)
    return optima
