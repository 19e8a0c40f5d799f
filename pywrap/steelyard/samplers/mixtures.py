"""Fits a mixture of Student t distributions to weighted particles, adding components where they improve it."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core

if TYPE_CHECKING:
    from .._core.population import Mixture
else:
    Mixture = Any

WeightedComponent = tuple[Mixture, float]

# A gain in mean log density that does not repay the cost of a more complex mixture.
_MIN_GAIN = 0.005
# Standard scores are clipped here before moments are taken, so that no outlier dominates them.
_MAX_SCORE = 6.0
# A coordinate is warped if its skewness exceeds this many standard errors. The warp is invertible for |skew| < 1.
_SKEWNESS_Z_SCORE, _MAX_SKEW = 2.5, 0.8
# A component is split if its non-normality is at least this fraction of the largest.
_SPLIT_FRACTION = 0.3
# A new component is fitted to particles above this log weight, or else above this quantile of the log weights.
_OUTLIER_LOG_WEIGHT, _OUTLIER_QUANTILE = 4.0, 0.85


def create_mixture(centers: np.ndarray, factors: np.ndarray, weights: np.ndarray) -> Mixture:
    """A mixture without warps. In more dimensions a t needs more degrees of freedom to stay close to a Normal."""
    return _core.population.Mixture(centers, np.ascontiguousarray(factors), weights, 6.0 + 3.0 * centers.shape[1], None)


def compute_cholesky_factors(rows: np.ndarray) -> np.ndarray:
    """The Cholesky factor of rows.T @ rows, for a matrix or a stack of them, without squaring its condition number."""
    upper: Any = np.linalg.qr(rows, mode="r")
    return upper.mT * np.sign(upper.diagonal(axis1=-2, axis2=-1))[..., None, :]


def fit_component(state: np.ndarray, weights: np.ndarray, dimension: int, threads: int) -> Mixture:
    """One component. It starts from quantiles, since a heavy-tailed prior may have no moments."""
    ordered = np.sort(state[:dimension, np.flatnonzero(weights > 0.01 * weights.mean())[:128]], axis=1)
    lower, median, upper = (ordered[:, int(level * ordered.shape[1])] for level in (0.16, 0.5, 0.84))
    spread = np.maximum(0.5 * (upper - lower), 1e-12 * np.abs(median) + 1e-150)
    return run_em(create_mixture(median[None].copy(), np.diag(spread)[None], np.ones(1)), state, weights, 2, threads)


def fit_clusters(state: np.ndarray, labels: np.ndarray, dimension: int, threads: int) -> Mixture:
    """A component for each cluster of equally weighted particles that is large enough to determine one."""
    counts = np.bincount(labels)
    large = np.flatnonzero(counts >= min(dimension + 2, counts.max()))
    components = [fit_component(state, (labels == label).astype(float), dimension, threads) for label in large]
    return join_components(components[0], list(zip(components, counts[large] / len(labels), strict=True)))


def join_components(template: Mixture, components: Sequence[WeightedComponent]) -> Mixture:
    """A mixture with the warps of `template`."""
    centers, factors, weights = zip(*((each.centers, each.factors, weight) for each, weight in components), strict=True)
    return _replace_components(template, np.concatenate(centers), np.concatenate(factors), np.array(weights))


def get_components(mixture: Mixture) -> list[WeightedComponent]:
    """Each component as a mixture of its own, with its weight."""
    return [
        (_replace_components(mixture, center[None], factor[None], np.ones(1)), weight)
        for center, factor, weight in zip(mixture.centers, mixture.factors, mixture.weights, strict=True)
    ]


def _replace_components(mixture: Mixture, centers: np.ndarray, factors: np.ndarray, weights: np.ndarray) -> Mixture:
    return _core.population.Mixture(centers, factors, weights, mixture.df, mixture.warps)


def assign_components(mixture: Mixture, state: np.ndarray, threads: int) -> np.ndarray:
    """The index of the likeliest component for each particle."""
    if len(mixture.weights) == 1:
        return np.zeros(state.shape[1], dtype=int)
    scratch, log_densities = state[: mixture.centers.shape[1] + 3].copy(), []
    for component, weight in get_components(mixture):
        component.fill_log_density(scratch, threads)
        log_densities.append(scratch[-1] + np.log(weight))
    return np.argmax(log_densities, axis=0)


def compute_tail_weights(state: np.ndarray, dimension: int, temperature: float) -> np.ndarray:
    """Weights that favour low densities, since a proposal fitted stage by stage would otherwise lose the tails."""
    log_density, rank = state[dimension] + temperature * state[dimension + 1], -state.shape[1] // 8
    typical = np.partition(log_density, rank)[rank] - 0.9 * math.sqrt(dimension)
    power = min(0.3, 0.5 / math.sqrt(dimension)) * (1.0 if temperature == 1.0 else 0.5)
    return np.exp(np.fmax(np.fmin(power * (typical - log_density), 2.0), -2.0))


def run_em(mixture: Mixture, state: np.ndarray, weights: np.ndarray, step_count: int, threads: int) -> Mixture:
    for _ in range(step_count):
        mixture = mixture.refit(state, weights, threads)
    return mixture


def refit_mixture(mixture: Mixture, state: np.ndarray, weights: np.ndarray, threads: int) -> Mixture:
    """The mixture refitted to particles that have moved, with its warps recentred on them."""
    mixture = mixture.refit(state, weights, threads)
    if mixture.warps is None:
        return mixture
    centers, factors, warps = _core.population.recenter_warps(
        mixture.centers, mixture.factors, mixture.weights, mixture.warps, mixture.spreads
    )
    return _core.population.Mixture(centers, factors, mixture.weights, mixture.df, warps).refit(state, weights, threads)


def extend_mixture(
    mixture: Mixture, state: np.ndarray, weights: np.ndarray, log_ratios: np.ndarray, max_count: int, threads: int
) -> Mixture | None:
    """A skewed mixture, or one with up to `max_count` components, if it fits clearly better. Otherwise None.

    `log_ratios` has each particle's log ratio of the normalised target to the mixture.
    """
    count, dimension = mixture.centers.shape
    ess = weights.sum() ** 2 / (weights @ weights)
    best, best_fit = None, run_em(mixture, state, weights, 2, threads).fit + _MIN_GAIN
    # Each candidate pays Akaike's penalty, doubled because resampled particles are not independent.
    if (warps := _fit_warps(mixture, state, weights / weights.sum(), ess)) is not None:
        skewed = _core.population.Mixture(mixture.centers, mixture.factors, mixture.weights, mixture.df, warps)
        skewed = run_em(skewed, state, weights, 3, threads)
        if (fit := skewed.fit - 2 * np.count_nonzero(warps[:, 2]) / ess) > best_fit:
            best, best_fit = skewed, fit
    aic_penalty = (dimension + 1) * (dimension + 2) / ess
    if count >= max_count or (best is not None and aic_penalty > 0.2):
        return best
    components, labels = get_components(mixture), assign_components(mixture, state, threads)
    for candidates in (
        _split_components(components, labels, state, weights, threads),
        _add_outlier_component(components, labels, state, weights, log_ratios, threads),
    ):
        if count < len(candidates) <= max_count:
            larger = run_em(join_components(mixture, candidates), state, weights, 5, threads)
            fit = larger.fit - aic_penalty * (len(larger.weights) - count)
            if fit > best_fit and len(larger.weights) > count:
                best, best_fit = larger, fit
    return best


def _fit_warps(mixture: Mixture, state: np.ndarray, weights: np.ndarray, ess: float) -> np.ndarray | None:
    """Warps under which the third moment of each clearly skewed coordinate vanishes; None if none is needed."""
    points = state[: len(mixture.spreads)]
    warps = np.column_stack([mixture.weights @ mixture.centers, mixture.spreads, np.zeros(len(points))])
    for step in range(3):
        unskewed = _core.population.unskew_points(points, warps) if step else points
        scores = np.clip((unskewed - warps[:, :1]) / warps[:, 1:2], -_MAX_SCORE, _MAX_SCORE)
        scores -= (scores @ weights)[:, None]
        squares = scores * scores
        skewness = (squares * scores) @ weights / (squares @ weights + 1e-12) ** 1.5
        if step == 0 and not (is_skewed := np.abs(skewness) > _SKEWNESS_Z_SCORE * np.sqrt(6 / ess)).any():
            return None if mixture.warps is None else warps
        warps[:, 2] = np.clip(warps[:, 2] + is_skewed * skewness / 1.6, -_MAX_SKEW, _MAX_SKEW)
    return warps


def _fit_subset(
    component: Mixture, state: np.ndarray, weights: np.ndarray, mask: np.ndarray, threads: int
) -> WeightedComponent:
    subset_weights = weights * mask
    return run_em(component, state, subset_weights, 2, threads), subset_weights.sum() / weights.sum()


def _split_components(
    components: list[WeightedComponent], labels: np.ndarray, state: np.ndarray, weights: np.ndarray, threads: int
) -> list[WeightedComponent]:
    """The components, with the least Normal ones split in two."""
    dimension, splits = components[0][0].centers.shape[1], []
    for index, (component, weight) in enumerate(components):
        members = np.flatnonzero((labels == index) & (weights > 0))
        member_weights = weights[members] / weights[members].sum()
        if len(members) and 1 / (member_weights @ member_weights) > 4 * (dimension + 4):
            non_normality, is_above = _find_split(component, state[:dimension, members], member_weights)
            if 0 < is_above.sum() < len(members):
                splits.append((non_normality * weight, index, members[is_above], members[~is_above]))
    replacements = [[component] for component in components]
    for non_normality, index, *halves in splits:
        if non_normality >= _SPLIT_FRACTION * max(split[0] for split in splits):
            masks = [np.bincount(half, minlength=len(weights)) for half in halves]
            replacements[index] = [_fit_subset(components[index][0], state, weights, mask, threads) for mask in masks]
    return [component for replacement in replacements for component in replacement]


def _find_split(component: Mixture, points: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The largest non-normality along an axis or a principal direction, and which points are above the mean there."""
    scaled = np.clip((points - component.centers[0][:, None]) / component.spreads[:, None], -_MAX_SCORE, _MAX_SCORE)
    directions = np.linalg.svd(component.factors[0] / component.spreads[:, None])[0][:, :2]
    projections = np.vstack([scaled, directions.T @ scaled])
    projections -= (projections @ weights)[:, None]
    squares = projections * projections
    variance = squares @ weights + 1e-300
    skewness, kurtosis = (squares * projections) @ weights / variance**1.5, (squares * squares) @ weights / variance**2
    # Kurtosis - skewness**2 is 3 for a Normal and 1 for two points. A curved ridge or a funnel shows instead in the
    # dependence of the other projections' squares on this one.
    coskewness = (projections * weights) @ squares.T / np.sqrt(variance)[:, None] / variance
    non_normality = np.maximum(3 - kurtosis + skewness**2, 0) ** 2
    non_normality += 0.5 * np.mean(coskewness**2, axis=1) * min(len(points), 4)
    best = np.argmax(np.nan_to_num(non_normality))
    return float(non_normality[best]), projections[best] > 0


def _add_outlier_component(
    components: list[WeightedComponent],
    labels: np.ndarray,
    state: np.ndarray,
    weights: np.ndarray,
    log_ratios: np.ndarray,
    threads: int,
) -> list[WeightedComponent]:
    """The components, and a new one for the particles that they cover worst."""
    is_outlier = (log_ratios > _OUTLIER_LOG_WEIGHT) & (weights > 0)
    if is_outlier.sum() < 2:
        is_outlier = (log_ratios > np.quantile(log_ratios[weights > 0], _OUTLIER_QUANTILE)) & (weights > 0)
    if not is_outlier.any():
        return []
    parent = np.argmax(np.bincount(labels[is_outlier], weights[is_outlier]))
    added = _fit_subset(components[parent][0], state, weights, is_outlier & (labels == parent), threads)
    return [*((component, weight * (1 - added[1]) + 1e-6) for component, weight in components), added]
