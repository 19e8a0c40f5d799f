"""Weighted means, standard deviations and Monte Carlo errors."""

import math
from typing import NamedTuple

import numpy as np

from .. import _core
from .quantity import Quantity, UndefinedStatisticError
from .weights import Weights


class Clusters:
    """Mutually independent groups of particles, which the public API calls families."""

    def __init__(self, cluster_ids: np.ndarray, weights: Weights) -> None:
        is_dense = cluster_ids.min() >= 0 and cluster_ids.max() < 4 * len(cluster_ids)
        codes = cluster_ids if is_dense else np.unique(cluster_ids, return_inverse=True)[1]
        self.codes, self.weights = np.ascontiguousarray(codes, np.int64), weights.compute_normalized()
        cluster_weights = np.bincount(self.codes, self.weights)
        self.count = len(cluster_weights)
        # Centring on the sample's own mean removes this fraction of the variance: 1 / C for C equal clusters.
        self.concentration = float(np.einsum("i,i", cluster_weights, cluster_weights))

    def compute_variance_of_mean(self, columns: np.ndarray, means: np.ndarray) -> np.ndarray:
        """For each column, Σ over clusters of (Σ w (x - mean))², with the small-sample factor."""
        if self.concentration > 1 - 1e-9:
            return np.full(len(means), math.inf)
        squares = _core.weights.sum_cluster_squares(self.weights, self.codes, self.count, columns, means)
        return squares / (1 - self.concentration)


class Moments(NamedTuple):
    """For each element: its mean, its sd, and two sources of error in the mean."""

    mean: np.ndarray
    sd: np.ndarray
    sampling_error: np.ndarray
    quadrature_error: np.ndarray

    @property
    def mcse(self) -> np.ndarray:
        return np.hypot(self.sampling_error, self.quadrature_error)


def _compute_unchecked_means(columns: np.ndarray, weights: Weights) -> np.ndarray:
    # Deviations from one particle's value make a constant exact, and avoid cancellation under a large offset.
    centres = columns[weights.totals.peak_index].astype(np.float64)
    sums = _core.weights.sum_first_moments(
        weights.raw, weights.shift, columns, centres, weights.select_thread_count(len(centres))
    )
    return centres + sums / weights.total


def _rescale_element(quantity: Quantity, element: int, magnitude: float) -> tuple[Quantity, float]:
    """An element divided by a power of two near `magnitude`, so that its sums neither overflow nor underflow."""
    scale = math.ldexp(0.5, math.frexp(magnitude)[1])
    with np.errstate(over="ignore"):
        return Quantity(quantity.format_label(element), quantity.columns[:, element] / scale, quantity.weights), scale


def compute_means(quantity: Quantity) -> np.ndarray:
    """The mean of each element."""
    result = _compute_unchecked_means(quantity.columns, quantity.weights)
    if all(map(math.isfinite, result.tolist())):
        return result
    for element in np.flatnonzero(~np.isfinite(result)).tolist():
        minimum, maximum = quantity.find_bounds(element)
        if minimum == -math.inf and maximum == math.inf:
            raise UndefinedStatisticError(
                f"{quantity.format_label(element)!r} is both -inf and +inf on particles of positive weight, "
                "so it has no mean; use quantile() or interval()"
            )
        if math.isinf(minimum) or math.isinf(maximum):
            result[element] = minimum if math.isinf(minimum) else maximum
        else:
            scaled, scale = _rescale_element(quantity, element, max(-minimum, maximum))
            result[element] = scale * _compute_unchecked_means(scaled.columns, scaled.weights)[0]
    return result


def compute_moments(
    quantity: Quantity, clusters: Clusters | None = None, weight_error: np.ndarray | None = None
) -> Moments:
    """The moments of each element. An infinite value of positive weight makes the sd and the error infinite."""
    weights, columns, mean = quantity.weights, quantity.columns, compute_means(quantity)
    squares, sampling_error, quadrature_error = _core.weights.sum_second_moments(
        weights.raw, weights.shift, columns, mean, weight_error, weights.select_thread_count(len(mean))
    )
    result = Moments(
        mean,
        np.sqrt(squares / weights.total),
        np.sqrt(sampling_error) / weights.total,
        quadrature_error / weights.total,
    )
    if clusters is not None:
        result.sampling_error[:] = np.sqrt(clusters.compute_variance_of_mean(columns, mean))
    for element, sd in enumerate(result.sd.tolist()):
        if 1e-100 < sd < 1e100:
            continue
        minimum, maximum = quantity.find_bounds(element)
        magnitude = max(-minimum, maximum)
        if magnitude == math.inf:
            result.sd[element] = result.sampling_error[element] = math.inf
            result.quadrature_error[element] = 0.0
        elif minimum < maximum and not 1 <= magnitude < 2:
            scaled, scale = _rescale_element(quantity, element, magnitude)
            for column, scaled_column in zip(result, compute_moments(scaled, clusters, weight_error), strict=True):
                column[element] = scale * scaled_column.item()
    if weights.totals.ess < 1.001:
        result.sampling_error[:] = math.inf  # A single particle gives no estimate of the variance.
    return result


def compute_covariance(quantities: list[Quantity]) -> np.ndarray:
    """The covariance matrix of all elements of the quantities, in order."""
    weights, centres = quantities[0].weights, [compute_means(quantity) for quantity in quantities]
    for quantity, centre in zip(quantities, centres, strict=True):
        if np.isinf(centre).any():
            raise UndefinedStatisticError(
                f"{quantity.format_label(int(np.isinf(centre).argmax()))!r} is infinite on a particle of positive "
                "weight, so it has no covariance; transform or clip it"
            )
    centre = np.concatenate(centres)[:, None]
    result = np.zeros((len(centre), len(centre)))
    block_size = max(256, 2**16 // max(len(centre), 1))
    for start in range(0, len(weights), block_size):
        rows = slice(start, start + block_size)
        root_weights = np.sqrt(weights.compute_normalized(rows))
        block = np.concatenate([quantity.columns[rows].T for quantity in quantities])
        block = (np.where(root_weights > 0, block, centre) - centre) * root_weights
        result += block @ block.T
    return result
