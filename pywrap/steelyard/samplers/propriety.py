"""Scales for coordinates whose prior is improper and so has none, and a check that the posterior is proper."""

import math

import numpy as np

from ..errors import InferenceError
from .context import RunContext
from .density import Density
from .optimization import Optima, compute_log_densities, maximize_density

# The distances at which the density is probed along an axis, and the fall in log density that defines its scale.
_DISTANCES = 10.0 ** np.arange(0, 31, 2)
_LOG_DENSITY_FALL = 1.0
# A scale that grows by this factor may have stalled the optimiser, which then restarts, at most this many times.
_RESTART_RATIO, _MAX_RESTARTS = 1e3, 3


def rescale_improper_coordinates(
    density: Density, optima: Optima, scales: np.ndarray, context: RunContext
) -> tuple[Optima, np.ndarray]:
    """The optima and the scales, after restarts with the scales that the density shows about the best optimum.

    Raises InferenceError if the density does not decay along the axis of a coordinate.
    """
    # Each probe evaluates the whole density, so a very long vector is probed only at its start.
    rows, scales = density.improper_rows[: context.settings.max_tempering_dimension], scales.copy()
    limits = density.improper_limits[: len(rows)]
    for _ in range(_MAX_RESTARTS):
        best = int(optima.log_densities.argmax())
        if optima.log_densities[best] == -math.inf:
            break
        point, log_density = optima.points[best], optima.log_densities[best]
        distances = [
            _probe_axis(density, point, log_density, *pair, context) for pair in zip(rows, limits, strict=True)
        ]
        is_stalled = np.array(distances) > _RESTART_RATIO * scales[rows]
        if not is_stalled.any():
            break
        scales[rows[is_stalled]] = np.compress(is_stalled, distances) / 10
        optima = maximize_density(density, optima.points, np.ones(len(optima.points)), scales, context)
    return optima, scales


def check_particles(density: Density, state: np.ndarray) -> None:
    """Raise InferenceError if the particles of a coordinate with an improper prior have diverged."""
    has_diverged = np.mean(np.abs(state[density.improper_rows]) > density.improper_limits[:, None], axis=1) > 0.01
    if has_diverged.any():
        raise _build_error(density, density.improper_rows[has_diverged.argmax()], "grows without bound")


def _build_error(density: Density, row: int, direction: str) -> InferenceError:
    return InferenceError(
        f"the posterior is improper: its mass does not vanish as {density.get_name(row)!r} {direction}. Give it a "
        "proper prior, or add data that bound it"
    )


def _probe_axis(
    density: Density, point: np.ndarray, log_density: float, row: int, limit: float, context: RunContext
) -> float:
    """The distance from `point` at which the density has fallen on both sides, along one axis."""
    points = np.tile(point, (2 * len(_DISTANCES), 1))
    points[:, row] = np.clip(point[row] + np.concatenate([_DISTANCES, -_DISTANCES]), -limit, limit)
    has_fallen = compute_log_densities(density, points, context).reshape(2, -1) < log_density - _LOG_DENSITY_FALL
    if abs(point[row]) >= limit or not has_fallen[:, -1].all():
        is_increasing = point[row] > 0 if abs(point[row]) >= limit else not has_fallen[0, -1]
        raise _build_error(density, row, "increases" if is_increasing else "decreases")
    return float(_DISTANCES[has_fallen.all(axis=0).argmax()])
