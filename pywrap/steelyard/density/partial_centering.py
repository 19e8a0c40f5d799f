"""Removes the funnels of hierarchical priors by partial centring (Papaspiliopoulos, Roberts and Sköld 2007).

Let x have an unknown prior location and scale. Approximate the data's effect on x by a pseudo-observation: a Normal
factor with a `precision` and a `center`. Given the location and scale, x is then Normal, and its standard score under
that Normal is the coordinate. Precision 0 gives the non-centred form, and a large precision the centred form. For
Normal data the coordinate is independent of the location and scale.
"""

from typing import Any

import numpy as np

from ..graph import broadcast_to, multiply_zero_absorbing
from .transforms import LocationScale, PseudoObservation, Transform, compute_conditional

_FISHER_ITERATIONS = 7
# Rows are fitted in chunks of about this many values, which bounds the temporary arrays.
_CHUNK_SIZE = 2**16
# The regression on other coordinates needs several particles for each regressor.
_PARTICLES_PER_REGRESSOR, _MAX_REGRESSORS = 8, 128
# A skewed row is centred only if the data reduce the variance of its score below this.
_MAX_CENTERED_VARIANCE = 0.4
# Below this ratio of variances, a pseudo-observation describes the deviation from the location.
_MAX_RELATIVE_VARIANCE = 0.05


class PartialCentering:
    """The affine map from partially centred coordinates to the base coordinates of one unknown.

    Parameters
    ----------
    transform : Transform
        It has a `standardization` or a `fixed_location_scale`.
    fitted : PseudoObservation
        Input nodes for the values that `fit_pseudo_observations` gives.
    is_relative : node
        An input that is 1 where `fitted` describes the deviation from the location, and otherwise 0.
    term : LocationScale or None
        If the likelihood uses the unknown as term.location + term.scale * unknown, `fitted` describes that sum.

    Attributes
    ----------
    offset, stretch : node
        The base coordinate is offset + stretch * coordinate.
    location, scale, score : node
        The quantity that `fitted` describes is location + scale * score.
    """

    def __init__(
        self,
        transform: Transform,
        coordinates: Any,
        fitted: PseudoObservation,
        is_relative: Any,
        term: LocationScale | None,
    ) -> None:
        fixed = transform.fixed_location_scale
        location, scale = transform.standardization or fixed  # type: ignore[misc]
        offset, stretch = fixed or (0.0, 1.0)
        if term is not None:
            location, scale = term.location + multiply_zero_absorbing(location, term.scale), scale * term.scale
        mean, variance = compute_conditional(np.where(is_relative > 0.0, 0.0, location), scale, *fitted)
        self.score = mean + (sd := np.sqrt(variance)) * coordinates
        self.base_coordinates = offset + stretch * self.score
        self.offset, self.stretch = offset + stretch * mean, broadcast_to(stretch * sd, transform.shape)
        self.location, self.scale = broadcast_to(location, transform.shape), broadcast_to(scale, transform.shape)


def find_relative_rows(score: np.ndarray, location: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Whether each row's deviation from its location varies far less than its value, as a column.

    In `a[i] + b[j]` with an unknown mean for each, the data determine only the deviations and the sum of the means.
    """
    deviations = scale * score
    return (deviations.var(axis=1) < _MAX_RELATIVE_VARIANCE * (location + deviations).var(axis=1))[:, None]


def fit_pseudo_observations(
    score: np.ndarray, location: np.ndarray, scale: np.ndarray, regressors: np.ndarray
) -> np.ndarray:
    """The precisions and the centres, as two rows, from equally weighted particles in the columns of each argument.

    `regressors` holds the other coordinates, the most important first. In `mu + x[group]` the data determine each x
    only given mu. Such an x is left centred, since its ridge with mu is then straight.
    """
    particle_count = score.shape[1]
    regressors = regressors[: min(particle_count // _PARTICLES_PER_REGRESSOR, _MAX_REGRESSORS)]
    basis = np.linalg.qr((regressors - regressors.mean(axis=1, keepdims=True)).T)[0]
    result, step = np.empty((2, len(score), 1)), max(_CHUNK_SIZE // particle_count, 1)
    for start in range(0, len(score), step):
        rows = slice(start, start + step)
        values = location[rows] + scale[rows] * score[rows]
        precision, center = _maximize_likelihood(values, location[rows], scale[rows])
        mean = values.mean(axis=1, keepdims=True)
        conditional_precision = 1.0 / np.var(values - (values - mean) @ basis @ basis.T, axis=1, keepdims=True)
        small_scale = np.quantile(scale[rows], 0.1, axis=1, keepdims=True)
        is_determined = (conditional_precision > 4 * precision) & (conditional_precision * small_scale**2 > 5)
        is_determined &= np.isfinite(conditional_precision)
        result[:, rows] = np.where(is_determined, [conditional_precision, mean], [precision, center])
    return result[..., 0]


def find_unbounded_rows(score: np.ndarray, scale: np.ndarray, is_skewed: np.ndarray) -> np.ndarray:
    """The indices of the rows to leave non-centred, among those whose prior has an exponential tail.

    A count of 0 does not bound that tail, and no Normal factor represents it, so the score stays wide at large scales.
    """
    rows = np.flatnonzero(is_skewed)
    if not len(rows):
        return rows
    is_large = scale[rows] >= np.quantile(scale[rows], 0.75, axis=1, keepdims=True)
    return rows[np.var(score[rows], axis=1, where=is_large) > _MAX_CENTERED_VARIANCE]


def match_gradients(
    values: np.ndarray, stretch: np.ndarray, gradients: np.ndarray, likelihood_gradients: np.ndarray
) -> np.ndarray:
    """The precisions and the centres, as two rows, of the likelihood's mean curvature and slope in each of `values`.

    The gradients are in coordinates, whose derivative `stretch` the values have. By Stein's identity, the mean
    curvature is the covariance of the likelihood's gradient with the posterior's.
    """
    weights = np.square(stretch)
    total = weights.sum(axis=1)
    slopes = likelihood_gradients - stretch * (np.einsum("ij,ij->i", stretch, likelihood_gradients) / total)[:, None]
    precision = np.einsum("ij,ij->i", slopes, gradients) / total
    center = np.einsum("ij,ij->i", weights, values) + np.einsum("ij,ij->i", stretch, likelihood_gradients) / precision
    return np.where((precision > 0) & np.isfinite(precision * center), [precision, center / total], 0.0)


def _maximize_likelihood(values: np.ndarray, location: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pseudo-observations under which `values` are likeliest, by Fisher scoring."""
    median = np.median(values, axis=1, keepdims=True)
    values, location, squares = values - median, location - median, scale * scale
    precision = 1.0 / np.mean(values * values, axis=1, keepdims=True)
    for _ in range(_FISHER_ITERATIONS):
        shrinkage = 1.0 / (1.0 + precision * squares)
        variance, prior_part = squares * shrinkage, location * shrinkage
        total = variance.sum(axis=1, keepdims=True)
        natural_mean = (values - prior_part).sum(axis=1, keepdims=True) / total
        mean = prior_part + natural_mean * variance
        # Without the clipping, a heavy-tailed prior would be fitted as an absence of data.
        residual = np.clip(values - mean, -4 * (sd := np.sqrt(variance)), 4 * sd)
        offset = mean - (mean * variance).sum(axis=1, keepdims=True) / total
        slope = (0.5 * (variance - residual * residual) - offset * residual).sum(axis=1, keepdims=True)
        information = (variance * (0.5 * variance + offset * offset)).sum(axis=1, keepdims=True)
        center = median + natural_mean / precision
        previous, precision = precision, np.clip(precision + slope / information, precision / 4, precision * 4)
    is_informed = np.isfinite(center) & (previous * np.median(squares, axis=1, keepdims=True) > 0.01)
    return np.where(is_informed, previous, 0.0), np.where(is_informed, center, 0.0)
