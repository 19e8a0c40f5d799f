"""Normal approximations at modes, from finite differences in whitened coordinates."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .context import RunContext
from .density import Density
from .mixtures import compute_cholesky_factors
from .modes import JITTER_DEVIATION, Modes
from .optimization import compute_log_densities

# The multiples of the optimiser's deviation at which the axes of a singular mode are probed.
_PROBE_FACTORS = 3.0 ** np.arange(-4, 12)


class LaplaceApproximations(NamedTuple):
    """A Normal for each mode, in descending order of mass.

    `factors` are Cholesky factors. `is_regular` is false for a singular mode, which is against a constraint, on a flat
    ridge or in the neck of a funnel; its factor is diagonal and its mass is only a rough estimate.
    """

    centers: np.ndarray
    factors: np.ndarray
    log_masses: np.ndarray
    is_regular: np.ndarray


@lru_cache(maxsize=16)
def _create_stencil(dimension: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows 0, then each e_i and e_i + e_j for i < j, then their negatives; and the indices i and j."""
    first, second = np.triu_indices(dimension, 1)
    identity = np.eye(dimension)
    half = np.concatenate([identity, identity[first] + identity[second]])
    return np.concatenate([np.zeros((1, dimension)), half, -half]), first, second


def fit_laplace_approximations(density: Density, modes: Modes, context: RunContext) -> LaplaceApproximations:
    """The approximations at the modes that hold any of the mass.

    Each iteration takes a Newton step and whitens by the Hessian, which resolves correlations that differences along
    the axes would lose to rounding.
    """
    settings, dimension = context.settings, density.dimension
    count = min(len(modes.points), 2 * settings.max_mode_count, max(16 * settings.max_state_size // dimension**3, 1))
    modes = modes.select_rows(slice(count))
    identity = np.eye(dimension)
    continuous = np.delete(identity, density.discrete_rows, axis=1)
    centers, values = modes.points.copy(), modes.log_densities.copy()
    bases = modes.deviations[:, :, None] * continuous
    is_regular = np.full(count, not continuous.size)
    active = np.flatnonzero(~is_regular)
    for _ in range(settings.max_laplace_iterations):
        if not len(active):
            break
        centers[active], bases[active], values[active], is_regular[active] = _take_newton_step(
            density, centers[active], bases[active], context
        )
        active = active[~is_regular[active] & (values[active] > modes.log_densities[active] - 1.0)]
    jitter = np.broadcast_to(
        JITTER_DEVIATION * identity[density.discrete_rows], (count, dimension - bases.shape[2], dimension)
    )
    factors = compute_cholesky_factors(np.concatenate([bases.mT, jitter], axis=1))
    if not is_regular.all():
        singular = ~is_regular
        centers[singular], deviations = _probe_axes(density, modes.select_rows(singular), context)
        values[singular], factors[singular] = modes.log_densities[singular], deviations[:, :, None] * identity
    log_masses = values + np.log(factors.diagonal(axis1=1, axis2=2) * math.sqrt(2 * math.pi)).sum(axis=1)
    kept = _select_distinct(centers, factors, log_masses, settings.min_mode_mass)
    return LaplaceApproximations(centers[kept], factors[kept], log_masses[kept], is_regular[kept])


def _take_newton_step(
    density: Density, centers: np.ndarray, bases: np.ndarray, context: RunContext
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """New centres and bases, the log densities at the old centres, and whether each has converged."""
    settings, (count, dimension, size) = context.settings, bases.shape
    (stencil, first, second), step = _create_stencil(size), settings.laplace_step
    points = centers[:, None] + stencil @ (step * bases.mT)
    values = compute_log_densities(density, points.reshape(-1, dimension), context).reshape(count, -1)
    is_finite = values.min(axis=1) > -math.inf
    differences = np.where(is_finite[:, None], values[:, 1:] - values[:, :1], 0.0).reshape(count, 2, -1)
    gradients = (differences[:, 0, :size] - differences[:, 1, :size]) / (2 * step)
    curvatures = np.clip(differences.sum(axis=1) / -(step * step), -1e100, 1e100)
    precisions = curvatures[:, :size, None] * np.eye(size)
    precisions[:, second, first] = 0.5 * (curvatures[:, size:] - curvatures[:, first] - curvatures[:, second])
    eigenvalues, eigenvectors = np.linalg.eigh(precisions)
    ratio = settings.max_curvature_ratio
    is_converged = (eigenvalues[:, 0] > 1 / ratio) & (eigenvalues[:, -1] < ratio)
    # Where a neighbour has zero density, the stencil shrinks and the centre stays.
    rotations = eigenvectors * np.where(is_finite[:, None], np.clip(abs(eigenvalues), 1e-6, 1e6) ** -0.5, 0.25)[:, None]
    newton_steps = gradients[:, None] @ rotations
    lengths = np.sqrt(np.square(newton_steps).sum(axis=2, keepdims=True))
    bases = bases @ rotations
    centers = centers + (newton_steps / np.maximum(lengths, 1.0) @ bases.mT)[:, 0]
    return centers, bases, values[:, 0], is_converged & (lengths[:, 0, 0] < 0.5)


def _probe_axes(density: Density, modes: Modes, context: RunContext) -> tuple[np.ndarray, np.ndarray]:
    """Centres and deviations for singular modes, from how far the density stays high on each side of each axis."""
    centers, deviations = modes.points.copy(), modes.deviations.copy()
    for row in np.delete(np.arange(density.dimension), density.discrete_rows):
        distances = modes.deviations[:, row, None, None] * _PROBE_FACTORS
        points = np.repeat(modes.points, 2 * len(_PROBE_FACTORS), axis=0)
        points[:, row] += (distances * [[1.0], [-1.0]]).ravel()
        values = compute_log_densities(density, points, context).reshape(len(centers), 2, -1)
        is_high = np.logical_and.accumulate(values > modes.log_densities[:, None, None] - 1.0, axis=2)
        above, below = np.maximum((distances * is_high).max(axis=2), distances[..., 0]).T
        centers[:, row] += 0.5 * (above - below)
        deviations[:, row] = 0.6 * (above + below)
    return centers, deviations


def _select_distinct(centers: np.ndarray, factors: np.ndarray, log_masses: np.ndarray, min_mass: float) -> list[int]:
    """The heaviest approximations, without those that repeat a heavier one of similar width."""
    order = np.argsort(-log_masses)
    remaining, kept = order[log_masses[order] >= log_masses[order[0]] + math.log(min_mass)], []
    while len(remaining):
        index, remaining = remaining[0], remaining[1:]
        kept.append(index)
        if len(remaining):
            scores = np.linalg.solve(factors[index], (centers[remaining] - centers[index]).T)
            is_repeated = (np.square(scores).sum(axis=0) < 0.5) & (log_masses[remaining] > log_masses[index] - 1.0)
            remaining = remaining[~is_repeated]
    return kept
