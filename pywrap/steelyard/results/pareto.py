"""The shape of the weights' upper tail.

Vehtari, Simpson, Gelman, Yao and Gabry (2024), "Pareto smoothed importance sampling", with the
estimator of Zhang and Stephens (2009).
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .weights import Weights, as_vector

MIN_TAIL_LENGTH = 5


def pareto_k(log_weights: ArrayLike) -> float:
    """Fit a generalised Pareto distribution to the largest weights and return its shape.

    Parameters
    ----------
    log_weights : array_like

    Returns
    -------
    float
        Above 0.7, importance sampling converges too slowly to trust. -inf if the largest weight is shared
        by five particles or by all of positive weight (two at least), and inf if there are too few to fit.

    Examples
    --------
    >>> levels = (np.arange(100_000) + 0.5) / 100_000
    >>> round(pareto_k(-0.5 * np.log(levels)), 2)
    0.5
    """
    return estimate_pareto_k(as_vector(log_weights, "log_weights"), is_logarithmic=True)


def estimate_pareto_k(raw: np.ndarray, is_logarithmic: bool) -> float:
    """`pareto_k` of a float64 vector of log weights, or of linear weights unless `is_logarithmic`."""
    zero_weight = -math.inf if is_logarithmic else 0.0
    largest = _select_largest(raw, _compute_tail_length(len(raw)) + 1)
    if not (len(largest) and math.isfinite(largest[-1])):
        Weights.from_log(raw)  # Raises the error that names the entry.
    if largest[0] == zero_weight:
        # Under a constraint, only the particles of positive weight count towards the sample size.
        largest = largest[largest > zero_weight]
        largest = largest[-_compute_tail_length(len(largest)) - 1 :]
    if len(largest) > 1 and largest[-min(len(largest), MIN_TAIL_LENGTH)] == largest[-1]:
        return -math.inf
    if is_logarithmic:
        largest = _core.weights.scale_weights(largest, largest[-1], 1.0, 1)
    exceedances = largest[largest > largest[0]] - largest[0]
    return _fit_shape(exceedances) if len(exceedances) >= MIN_TAIL_LENGTH else math.inf


def _compute_tail_length(size: int) -> int:
    return max(math.ceil(min(0.2 * size, 3 * math.sqrt(size))), MIN_TAIL_LENGTH - 1)


def _select_largest(values: np.ndarray, count: int) -> np.ndarray:
    """The `count` largest values, in ascending order, with NaN last."""
    stride = count // 32 | 1
    if stride > 8:
        # A strided subsample gives a threshold that about 2 * count values exceed, so that only those are sorted.
        threshold = np.partition(values[::stride], -64)[-64]
        above = values[~(values <= threshold)]
        if len(above) >= count:
            values = above
        elif len(above) + np.count_nonzero(values == threshold) >= count:
            values = np.concatenate([np.full(count - len(above), threshold), above])
    if len(values) > 4 * count:
        values = np.partition(values, -count)[-count:]
    return np.sort(values)[-count:]


def _fit_shape(exceedances: np.ndarray) -> float:
    """The shape from sorted exceedances, through the posterior mean of -shape / scale on a grid."""
    size = len(exceedances)
    exceedances = exceedances / exceedances[-1]
    grid_size = 30 + math.isqrt(size)
    quartile = max(exceedances[int(size / 4 + 0.5) - 1], 1e-300)
    slopes = (np.sqrt(grid_size / (np.arange(grid_size) + 0.5)) - 1) / (3 * quartile) - 1
    slopes[slopes == 0] = 1e-12  # The profile likelihood has a removable singularity there.
    shapes = _core.weights.compute_mean_log1p(slopes, exceedances)
    profile = size * (np.log(slopes / shapes) - shapes)
    posterior = np.exp(profile - profile.max())
    slope = (posterior * slopes).sum(keepdims=True) / posterior.sum()
    shape = float(_core.weights.compute_mean_log1p(slope, exceedances)[0])
    # A weak prior, worth ten points at 0.5, regularises short tails.
    return (size * shape + 5) / (size + 10)
