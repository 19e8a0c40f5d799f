"""Fits a Gaussian to draws and their gradients: the metric of the chains, and the reference of annealing.

The covariance Σ that minimises the Fisher divergence solves Σ cov(gradient) Σ = cov(draws). For a Gaussian target that
is exact from any few draws, converged or not. It is fitted as a forest of regressions, a diagonal and a
low-rank correction, each to what the one before leaves.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ..settings import Settings
from .forest import NO_EDGES, Edges, fit_differences, fit_forest

_POWER_ITERATIONS = 2
# Scales and directions are fitted in turn, until the corrections to the scales are within this ratio of each other.
_MAX_ALTERNATIONS, _MAX_SCALE_RATIO = 4, 1.6


class Metric(NamedTuple):
    """The covariance is T S (I + U (diag(eigenvalues) - I) Uᵀ) S Tᵀ, for S = diag(scales) and U = directions.

    For each row (child, parent) of `edges` in turn, T adds the parent times its slope to the child.
    """

    center: np.ndarray
    scales: np.ndarray
    directions: np.ndarray
    eigenvalues: np.ndarray
    edges: np.ndarray
    slopes: np.ndarray

    @property
    def log_normalizer(self) -> float:
        log_scales = np.log(self.scales * math.sqrt(2 * math.pi))
        return float(log_scales.sum() + 0.5 * np.log(self.eigenvalues).sum())

    def stretch_points(self, points: np.ndarray, power: float) -> np.ndarray:
        """Multiply by a power of I + U (diag(eigenvalues) - I) Uᵀ."""
        if not len(self.eigenvalues):
            return points.copy()
        return points + (self.directions * (self.eigenvalues**power - 1.0)) @ (self.directions.T @ points)


def create_diagonal_metric(center: np.ndarray, scales: np.ndarray) -> Metric:
    return Metric(center, scales, np.empty((len(center), 0)), np.empty(0), *NO_EDGES)


def fit_metric(
    draws: np.ndarray,
    gradients: np.ndarray,
    fallback_scales: np.ndarray,
    discrete_rows: np.ndarray,
    rank_cost: float,
    settings: Settings,
) -> tuple[Metric, float]:
    """The metric, and the largest standard deviation that remains after whitening by it.

    Even and odd columns of `draws` and `gradients` come from different chains. `rank_cost` is the cost of one
    direction in a leapfrog step, relative to that of a gradient.
    """
    center = draws.mean(axis=1)
    draws = draws - center[:, None]
    fit = partial(_fit_residuals, fallback_scales, discrete_rows, rank_cost, settings)
    fits = [fit(center, draws.copy(), gradients.copy(), NO_EDGES)]
    # One stiff direction also gives neighbours equal gradients, so running sums have to prove the better fit.
    if len((differences := fit_differences(draws, gradients := gradients.copy(), settings))[1]):
        fits.append(fit(center, draws, gradients, differences))
    metric, whitened, _ = min(fits, key=lambda each: each[2])
    return metric, _estimate_largest_deviation(whitened)


def _fit_residuals(
    fallback_scales: np.ndarray,
    discrete_rows: np.ndarray,
    rank_cost: float,
    settings: Settings,
    center: np.ndarray,
    draws: np.ndarray,
    gradients: np.ndarray,
    last_edges: Edges,
) -> tuple[Metric, np.ndarray, float]:
    """The metric, the whitened draws and the Fisher divergence. It overwrites the centred `draws` and `gradients`."""
    edges, slopes = map(np.concatenate, zip(fit_forest(draws, gradients, settings), last_edges, strict=True))
    mean_gradient = gradients.mean(axis=1)
    gradients -= mean_gradient[:, None]
    factors = _fit_scales(draws, gradients)
    factors[discrete_rows] = np.maximum(_compute_deviations(draws[discrete_rows]), 0.3)
    factors = np.where((factors > 0) & (factors < math.inf), factors, fallback_scales)
    scales, draws[discrete_rows] = np.ones(len(center)), 0.0
    # A stiff direction distorts the scales of the coordinates that it involves, so the two are fitted in turn.
    for _ in range(_MAX_ALTERNATIONS):
        scales = scales * factors
        draws /= factors[:, None]
        gradients *= factors[:, None]
        directions, eigenvalues = _fit_directions(draws, gradients, settings)
        kept = _select_directions(eigenvalues, len(center), rank_cost)
        directions = np.ascontiguousarray(directions[:, kept])
        directions[discrete_rows] = 0.0
        metric = Metric(center, scales, directions, eigenvalues[kept], edges, slopes)
        whitened, whitened_gradients = metric.stretch_points(draws, -0.5), metric.stretch_points(gradients, 0.5)
        factors = _fit_scales(whitened, whitened_gradients)
        factors = np.where((factors > 0) & (factors < math.inf), factors, 1.0)
        if len(eigenvalues) == len(center) or factors.max() < _MAX_SCALE_RATIO * factors.min():
            break
    # The gradient has mean 0, so it is a control variate for the centre.
    correction = metric.stretch_points(scales * mean_gradient, 1.0)
    shifts = (scales * np.where(np.abs(correction) < 1.0, correction, 0.0)).tolist()
    for (child, parent), slope in zip(edges.tolist(), slopes.tolist(), strict=True):
        shifts[child] += slope * shifts[parent]
    whitened_gradients += whitened
    return metric._replace(center=center + shifts), whitened, float(np.vdot(whitened_gradients, whitened_gradients))


def _fit_scales(draws: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    deviations = _compute_deviations(draws)
    # Where the density is flat but for its jumps, the gradient says nothing of the scale.
    return np.minimum(np.sqrt(deviations / _compute_deviations(gradients)), 4.0 * deviations)


def _compute_deviations(centered: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", centered, centered) / centered.shape[1])


def _find_principal_subspace(points: np.ndarray, rank: int) -> np.ndarray:
    """An orthonormal basis near the leading principal components, by subspace iteration."""
    basis = points[:, np.linspace(0, points.shape[1] - 1, rank).astype(int)]
    for _ in range(_POWER_ITERATIONS):
        basis = points @ np.linalg.qr(points.T @ basis)[0]
    return np.linalg.qr(basis)[0]


def _fit_directions(draws: np.ndarray, gradients: np.ndarray, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvectors and the increasing eigenvalues of Σ, in the whole space or in a subspace."""
    dimension, count = draws.shape
    if dimension <= min(settings.max_dense_dimension, count // 2):
        basis = np.eye(dimension)
    else:
        # Half the chains choose the subspace and the others measure it, or noise would pass for structure.
        rank = min(settings.max_metric_rank, count // 16, dimension // 2)
        halves = [np.ascontiguousarray(points[:, ::2]) for points in (draws, gradients)]
        basis = np.linalg.qr(np.hstack([_find_principal_subspace(half, rank) for half in halves]))[0]
        draws, gradients = (basis.T @ np.ascontiguousarray(points[:, 1::2]) for points in (draws, gradients))
    # The ridge makes the eigenvalue 1 in a direction where neither varies.
    ridge = 1e-6 * np.eye(len(draws))
    draw_root, gradient_root = (
        np.asarray(np.linalg.qr(np.vstack([each.T, ridge]), mode="r")) for each in (draws, gradients)
    )
    _, products, rotation = np.linalg.svd(gradient_root @ draw_root.T)
    vectors, roots, _ = np.linalg.svd(draw_root.T @ rotation.T / np.sqrt(products))
    # No direction is wider than its draws show, as one of constant gradient would be.
    variances = np.square(draw_root @ vectors).sum(axis=0) / draws.shape[1]
    eigenvalues = np.minimum(np.square(roots), np.maximum(16.0 * variances, 1.0))
    order = np.argsort(eigenvalues)
    return basis @ vectors[:, order], np.maximum(eigenvalues[order], 1e-13)


def _select_directions(eigenvalues: np.ndarray, dimension: int, rank_cost: float) -> np.ndarray:
    """The indices of the smallest and largest eigenvalues whose correction minimises the cost of a trajectory.

    A trajectory's length is proportional to the largest sd, and its step size to (Σ sd**-4)**-1/4.
    """
    count = len(eigenvalues)
    if rank_cost == 0:
        return np.flatnonzero(np.abs(np.log(eigenvalues)) > 0.25)
    small_count = int(np.searchsorted(eigenvalues, 1.0))
    small, large = np.arange(small_count + 1)[:, None], np.arange(count - small_count + 1)
    stiffness = dimension + np.append(np.cumsum((eigenvalues[:small_count] ** -2 - 1.0)[::-1])[::-1], 0.0)
    lengths = np.sqrt(np.append(eigenvalues[small_count:][::-1], 1.0))
    costs = (1.0 + rank_cost * (small + large)) * stiffness[:, None] ** 0.25 * lengths
    best_small, best_large = np.unravel_index(costs.argmin(), costs.shape)
    return np.concatenate([np.arange(best_small), np.arange(count - best_large, count)])


def _estimate_largest_deviation(whitened: np.ndarray) -> float:
    """Along a coordinate, or along the leading direction of the other half of the chains."""
    halves = [np.ascontiguousarray(whitened[:, start::2]) for start in (0, 1)]
    projections = [_find_principal_subspace(a, 1).T @ b for a, b in (halves, halves[::-1])]
    along_coordinates = np.minimum(*map(_compute_deviations, halves)).max()
    return float(max(1.0, along_coordinates, _compute_deviations(np.hstack(projections))[0]))
