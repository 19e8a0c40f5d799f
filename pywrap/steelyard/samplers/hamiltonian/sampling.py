"""Runs warmed-up chains until their draws reach an effective sample size."""

import math
from typing import NamedTuple

import numpy as np

from ...memory import check_memory
from ..diagnostics import compute_variance_factor
from ..settings import Settings
from .chains import CHAIN_COUNT, Chains, ConvergenceError
from .convergence import MAX_BATCH_COUNT, compute_batch_means, find_drifting_row, has_correlated_batches
from .partition import stack_quantities
from .warmup import Warmup

# Annealing starts from up to this many iterations of each chain, and from at least the second.
_MAX_POINT_COUNT, _MIN_POINT_COUNT = 256, 12
# At first, draws are kept this often in the autocorrelation time of the warm-up, which is a rough estimate.
_DRAWS_PER_AUTOCORRELATION_TIME = 3.0


class ChainDraws(NamedTuple):
    """`values` has axes (element of a quantity, iteration, chain), and `points` (coordinate, iteration, chain)."""

    values: np.ndarray
    shapes: list[tuple[int, ...]]
    points: np.ndarray
    # The number of batches of each chain that are independent.
    batch_count: int = 1


def sample_chains(warmup: Warmup, ess: float) -> ChainDraws:
    """Draws with at least `ess` effective ones for every quantity. Drift and divergences restart the warm-up."""
    settings = warmup.settings
    for _ in range(settings.max_restart_count):
        if isinstance(result := _try_sampling(warmup, ess), ChainDraws):
            return result
        for _ in warmup.iterate_windows(len(settings.warmup_windows) + 1):
            pass
    raise ConvergenceError(result)


def _try_sampling(warmup: Warmup, ess: float) -> ChainDraws | str:
    """The draws, or a description of why they must be discarded."""
    chains, settings = warmup.chains, warmup.settings
    chains.context.budget.set_activity("running Hamiltonian chains")
    thinning_interval = max(int(warmup.autocorrelation_time / _DRAWS_PER_AUTOCORRELATION_TIME), 1)
    kept_count = _round_up_to_batches(1.25 * ess * warmup.autocorrelation_time / thinning_interval / CHAIN_COUNT)
    kept_count = min(kept_count, _round_up_to_batches(1.5 * ess / CHAIN_COUNT))
    if isinstance(draws := _draw_values(chains, kept_count, thinning_interval), float):
        return warmup.shorten_steps(draws)
    while True:
        means = compute_batch_means(draws.values)
        row = find_drifting_row(means.merge_batches(4).scores, 2 * settings.max_drift, settings.convergence_test_level)
        if row is not None:
            return "the chains were still drifting after their warm-up"
        batch_count = 2 ** int(math.log2(np.clip(ess / CHAIN_COUNT / settings.min_batch_length, 1, MAX_BATCH_COUNT)))
        while has_correlated_batches(means.merge_batches(batch_count).scores, settings.convergence_test_level):
            batch_count //= 2
        mean_errors, variance_errors = means.merge_batches(batch_count).estimate_squared_errors()
        kept_count = draws.values.shape[1]
        trajectory_count = kept_count * thinning_interval * CHAIN_COUNT
        reached_ess = 1.0 / max(mean_errors.max(), 1.0 / (kept_count * CHAIN_COUNT))
        factor = compute_variance_factor(variance_errors.max(), reached_ess, 1.001 * ess, settings)
        factor = min(factor, settings.max_chain_variance_factor * ess / reached_ess)
        if factor <= 1.0 or (
            reached_ess > 1.001 * ess and not chains.has_budget_for(factor * kept_count * thinning_interval)
        ):
            return draws._replace(batch_count=batch_count)
        if not chains.has_budget_for((min(factor, ess / reached_ess) - 1.0) * kept_count * thinning_interval):
            coordinate_errors = compute_batch_means(draws.points, 1).estimate_squared_errors()[0]
            raise ConvergenceError(
                f"{trajectory_count:,} trajectories gave {reached_ess:,.0f} effective draws, "
                f"and the chains disagreed most in {chains.density.get_name(int(coordinate_errors.argmax()))!r}"
            )
        if trajectory_count > settings.slow_autocorrelation_time * reached_ess:
            chains.max_length_factor = settings.max_length_factor if _has_heavy_tail(draws.points, settings) else 1
        values, factor = draws.values, min(1.1 * factor, 4.0)
        while factor * values.shape[1] * CHAIN_COUNT > 3 * ess and values.shape[1] >= 2 * MAX_BATCH_COUNT:
            values, thinning_interval = values[:, values.shape[1] % 2 :][:, 1::2], 2 * thinning_interval
        extra_count = _round_up_to_batches(factor * values.shape[1]) - values.shape[1]
        if isinstance(extra := _draw_values(chains, extra_count, thinning_interval), float):
            return warmup.shorten_steps(extra)
        draws = draws._replace(values=np.concatenate([values, extra.values], axis=1))


def _has_heavy_tail(points: np.ndarray, settings: Settings) -> bool:
    squares = np.square(points - points.mean(axis=(1, 2), keepdims=True))
    return bool(
        np.any(np.square(squares).mean(axis=(1, 2)) > settings.heavy_tail_kurtosis * squares.mean(axis=(1, 2)) ** 2)
    )


def _round_up_to_batches(iteration_count: float) -> int:
    return max(math.ceil(iteration_count / MAX_BATCH_COUNT), 2) * MAX_BATCH_COUNT


def _draw_values(chains: Chains, kept_count: int, thinning_interval: int) -> ChainDraws | float:
    """The draws, or the rate of divergences as soon as that is too high. Only a sample of the coordinates is kept."""
    context, density = chains.context, chains.density
    chunk_count = min(max(context.settings.max_state_size // 8 // chains.kernel.positions.size, 8), 32)
    point_count = np.clip(
        8 * context.settings.max_state_size // chains.kernel.positions.size, _MIN_POINT_COUNT, _MAX_POINT_COUNT
    )
    stride = math.ceil(kept_count / point_count)
    max_divergence_count = context.settings.max_divergence_rate * kept_count * thinning_interval * CHAIN_COUNT + 4
    values, points, divergence_count = None, [], 0
    for start in range(0, kept_count, chunk_count):
        trace = chains.run(min(chunk_count, kept_count - start), thinning_interval)
        quantities = density.compute_quantities(trace.points, context.threads)
        rows = stack_quantities(quantities)
        if values is None:
            check_memory(kept_count * CHAIN_COUNT, 3 * len(rows), "ask for a smaller ess")
            values = np.empty((len(rows), kept_count, CHAIN_COUNT))
        values[:, start : start + chunk_count] = rows.reshape(len(rows), -1, CHAIN_COUNT)
        points.append(trace.draws[:, -start % stride :: stride].copy())
        divergence_count += int(np.count_nonzero(~(trace.energy_errors < context.settings.divergent_energy_error)))
        if divergence_count > max_divergence_count:
            return divergence_count / ((start + trace.draws.shape[1]) * thinning_interval * CHAIN_COUNT)
    assert values is not None
    return ChainDraws(values, [array.shape[1:] for array in quantities], np.concatenate(points, axis=1))
