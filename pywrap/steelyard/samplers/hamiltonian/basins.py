"""Finds the distinct basins among a search's optima, and warms up chains in each.

An optimum that has not converged, as on the ridge of a hierarchy, is rarely a mode of its own. So one chain starts at
each optimum, and the chains that meet are one basin.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..context import RunContext
from ..density import Density
from ..marginal_modes import find_marginal_modes
from ..modes import Modes
from .chains import CHAIN_COUNT, Chains, ConvergenceError
from .metric import create_diagonal_metric
from .partition import are_confused, compute_values
from .warmup import Warmup

ADVICE = "If they are relabellings of each other, order the components with sy.require"
# Chains from different optima are compared from this warm-up window on.
_FIRST_COMPARED_WINDOW = 3


class Basin(NamedTuple):
    """Chains that have met. `means` and `deviations` describe each one's quantities, in its column."""

    chains: Chains
    positions: np.ndarray
    means: np.ndarray
    deviations: np.ndarray
    log_density: float
    hit_count: float


class Stratum(NamedTuple):
    """Converged chains, the points and quantities of their last window, and a summary of that window."""

    warmup: Warmup
    points: np.ndarray
    values: np.ndarray
    basin: Basin


def _map_modes(density: Density, modes: Modes, context: RunContext) -> Modes:
    """Modes of the base density, in the coordinates of `density`."""
    base_points = np.ascontiguousarray(modes.points.T)
    points = density.map_from_base(base_points, 1)
    # A small step in each base coordinate shows how far the map stretches it.
    steps = 1e-3 * modes.deviations.T * context.streams.generator.choice([-1.0, 1.0], points.shape)
    steps[density.discrete_rows] = 0.0
    deviations = 1e3 * np.abs(density.map_from_base(base_points + steps, 1) - points)
    return modes._replace(points=points.T, deviations=deviations.T)


def _start_chains(density: Density, modes: Modes, context: RunContext, work_limit: float) -> Chains:
    points = modes.points[np.arange(CHAIN_COUNT) % len(modes.points)].T
    scales = np.median(modes.deviations, axis=0)
    scales = np.where((scales > 0) & (scales < math.inf), scales, 1.0)
    return Chains(density, points, create_diagonal_metric(points[:, 0].copy(), scales), context, work_limit)


@np.errstate(all="ignore")
def _merge_basins(basins: list[Basin], max_distance: float) -> list[Basin]:
    """Single-linkage clusters, the densest first. Chains are linked unless a quantity, or all, separate them."""
    means = np.hstack([basin.means for basin in basins])
    deviations = np.hstack([basin.deviations for basin in basins])
    deviations = np.maximum(deviations, np.median(deviations, axis=1, keepdims=True) + 1e-9 * np.abs(means))
    owners = np.repeat(np.arange(len(basins)), [basin.means.shape[1] for basin in basins])
    labels = np.arange(len(basins))
    for column, owner in enumerate(owners):
        scores = (means - means[:, column, None]) / np.maximum(deviations, deviations[:, column, None])
        squares = np.nan_to_num(np.square(scores), posinf=0.0)
        # For a few quantities the first limit decides, and for many the second.
        is_linked = (squares.max(axis=0) < max_distance**2) & (squares.sum(axis=0) < len(scores) + max_distance**2)
        labels[np.isin(labels, labels[owners[is_linked]])] = labels[owner]
    merged = []
    for label in np.unique(labels):
        members = [basins[index] for index in np.flatnonzero(labels == label)]
        best = max(members, key=lambda basin: basin.log_density)
        merged.append(
            best._replace(
                positions=np.hstack([basin.positions for basin in members if basin.chains is best.chains]),
                means=np.hstack([basin.means for basin in members]),
                deviations=np.hstack([basin.deviations for basin in members]),
                hit_count=sum(basin.hit_count for basin in members),
            )
        )
    return sorted(merged, key=lambda basin: -basin.log_density)


def _select_diverse_rows(modes: Modes) -> np.ndarray:
    """Up to CHAIN_COUNT optima: the best, and then each time the farthest from those so far."""
    scores = modes.points / np.median(modes.deviations, axis=0)
    rows, distances = [0], np.full(len(scores), math.inf)
    while len(rows) < min(CHAIN_COUNT, len(scores)):
        distances = np.fmin(distances, np.square(scores - scores[rows[-1]]).sum(axis=1))
        distances[rows[-1]] = -1.0
        rows.append(int(distances.argmax()))
    return np.sort(rows)


def _describe_chains(chains: Chains, points: np.ndarray, hit_counts: np.ndarray) -> list[Basin]:
    """A basin for each chain, from the points of its last window."""
    values = compute_values(chains.density, points).reshape(-1, points.shape[1] // CHAIN_COUNT, CHAIN_COUNT)
    positions, means, deviations = chains.kernel.positions.copy(), values.mean(axis=1), values.std(axis=1)
    return [
        Basin(chains, positions[:, [j]], means[:, [j]], deviations[:, [j]], log_density, hit_counts[j])
        for j, log_density in enumerate(chains.kernel.log_densities.tolist())
    ]


def _find_basins(density: Density, modes: Modes, context: RunContext, work_limit: float) -> list[Basin]:
    """The basins of up to CHAIN_COUNT optima."""
    chains, settings = _start_chains(density, modes, context, work_limit), context.settings
    rows = np.arange(CHAIN_COUNT) % len(modes.points)
    hit_counts = modes.hit_counts[rows] / np.bincount(rows)[rows]
    warmup = Warmup(chains)
    for index in range(len(settings.warmup_windows)):
        points = warmup.run_separate_window(index)
        if index >= _FIRST_COMPARED_WINDOW:
            basins = _merge_basins(_describe_chains(chains, points, hit_counts), settings.max_basin_distance)
            if len(basins) == 1:
                break
    return basins


def _add_basin(strata: list[Stratum], basin: Basin, first_window: int) -> None:
    """Credit the basin's hits to the stratum that its chains are in or arrive in, or else make it a new one."""
    context, source = basin.chains.context, basin.chains
    distance = context.settings.max_basin_distance
    matches = [i for i, each in enumerate(strata) if len(_merge_basins([each.basin, basin], distance)) == 1]
    if not matches:
        positions = basin.positions[:, np.arange(CHAIN_COUNT) % basin.positions.shape[1]]
        chains = Chains(source.density, positions, source.metric, context, source.work_limit)
        chains.step_size, chains.duration = source.step_size, source.duration
        warmup = Warmup(chains)
        for points in warmup.iterate_windows(first_window):
            values = compute_values(chains.density, points)
            if matches := [i for i, each in enumerate(strata) if are_confused(values, each.values, context.settings)]:
                break
    if matches:
        known = strata[matches[0]].basin
        strata[matches[0]] = strata[matches[0]]._replace(
            basin=known._replace(hit_count=known.hit_count + basin.hit_count)
        )
    else:
        (converged,) = _merge_basins(_describe_chains(chains, points, np.zeros(CHAIN_COUNT)), math.inf)
        strata.append(Stratum(warmup, points, values, converged._replace(hit_count=basin.hit_count)))


def _drop_stray_chains(stratum: Stratum, modes: Modes) -> Basin | None:
    """The stratum's basin without the chains whose scales are nearer to one of `modes`, or None if there are none."""
    chains = stratum.warmup.chains
    rows, positions = chains.density.scale_rows, chains.kernel.positions
    centers = np.vstack([np.median(stratum.points[rows], axis=1), modes.points[:, rows]])
    is_kept = np.square(positions[rows].T - centers[:, None]).sum(axis=2).argmin(axis=0) == 0
    if is_kept.all() or not is_kept.any():
        return None
    return stratum.basin._replace(positions=positions[:, is_kept])


def warm_up_strata(
    density: Density, modes: Modes, search: Callable[[], Modes], context: RunContext, work_limit: float
) -> list[Stratum]:
    """Converged chains for each basin. If there are several, `search` is repeated until none is rarely reached."""
    settings = context.settings
    strata: list[Stratum] = []
    for _ in range(settings.max_basin_round_count):
        rows = _select_diverse_rows(modes)
        if len(modes.points) == 1 and not strata:
            chains = _start_chains(density, _map_modes(density, modes, context), context, work_limit)
            empty = np.empty((0, 1))
            _add_basin(strata, Basin(chains, chains.kernel.positions, empty, empty, 0.0, math.inf), 0)
            break
        for basin in _find_basins(density, _map_modes(density, modes.select_rows(rows), context), context, work_limit):
            best = max([stratum.basin.log_density for stratum in strata], default=-math.inf)
            if basin.log_density > best - settings.relevant_log_mass - density.dimension / 2:
                has_all_chains = basin.positions.shape[1] > CHAIN_COUNT // 2
                _add_basin(strata, basin, _FIRST_COMPARED_WINDOW + (2 if has_all_chains else -1))
            if len(strata) > settings.max_stratum_count:
                raise ConvergenceError(f"the posterior has over {settings.max_stratum_count} separate modes. {ADVICE}")
        modes = modes.select_rows(np.delete(np.arange(len(modes.points)), rows))
        is_complete = min(stratum.basin.hit_count for stratum in strata) >= settings.min_basin_hit_count
        if len(strata) == 1 or (is_complete and not len(modes.points)):
            break
        modes = modes if len(modes.points) else search()
    density = strata[0].warmup.chains.density
    if len(density.scale_rows) and len((modes := find_marginal_modes(density, strata[0].points, context)).points):
        basins = _find_basins(density, modes, context, work_limit)
        if (remainder := _drop_stray_chains(strata[0], modes)) is not None:
            basins.insert(0, remainder)
            del strata[0]
        for basin in basins:
            _add_basin(strata, basin, _FIRST_COMPARED_WINDOW - 1)
    return strata
