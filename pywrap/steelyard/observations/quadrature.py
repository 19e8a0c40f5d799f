"""Quadrature rules: weighted nodes that approximate one univariate distribution."""

import functools
import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from ..distributions import Distribution, Truncated, special
from ..distributions.scipy_adapter import ScipyDistribution
from .tabulated import Tabulated

# The limits on the magnitude of a node, so that its logarithm and its square are finite.
MIN_MAGNITUDE, MAX_MAGNITUDE = 1e-300, 1e150
# The normal score of a node is _SINH_SCALE * sinh(s / _SINH_SCALE), for s in steps of _STEP / 2**level.
_STEP, _SINH_SCALE = 0.55, 3.0
_MAX_FINITE_SUM, _MAX_OFFSET = 2**16, 2.0**52


class QuadratureResolution(NamedTuple):
    """The node spacing and the tail depth of a quadrature rule.

    Attributes
    ----------
    level : float
        Each unit halves the spacing of the nodes.
    depth : float
        The nodes extend to a tail probability of 10**-depth.
    conservative : bool
        Whether the nodes stay inside the limits that float64 or a quantile function imposes. A reference rule
        sets this, so that an integral which depends on such a limit is detected as not converging.
    order : int
        If not 0, a smooth distribution uses the Gauss-Hermite rule of this order instead.
    """

    level: float
    depth: float
    conservative: bool = False
    order: int = 0


class QuadratureRule(NamedTuple):
    """`nodes` has axes (node, variable, column), and `weights` (node, variable) or (node, 1).

    Each variable's weights sum to 1. All nodes lie in the support, even those of weight 0.
    """

    nodes: np.ndarray
    weights: np.ndarray
    exact: bool = False


def build_quantile_rule(dist: Distribution, resolution: QuadratureResolution, breakpoints: Any = ()) -> QuadratureRule:
    """Return a rule in the normal score t = ndtri(cdf(z)), where tails and singular bounds become Gaussian decay.

    The trapezoid rule converges exponentially there (Trefethen and Weideman 2014, "The exponentially
    convergent trapezoidal rule"). At the levels `breakpoints` the quantile function is not smooth.
    """
    level, depth = resolution.level, min(resolution.depth, 240.0 if resolution.conservative else 300.0)
    if len(breakpoints):
        score, weights = _build_panel_rule(level, depth, breakpoints)
    else:
        score, weights = (
            _get_hermite_rule(resolution.order) if resolution.order else _build_trapezoid_rule(level, depth)
        )
    tail, middle = special.ndtr(-abs(score)), int(np.searchsorted(score, 0.0, "right"))
    below, lower_count = _compute_tail_nodes(dist, tail[:middle][::-1], False, resolution.conservative)
    above, upper_count = _compute_tail_nodes(dist, tail[middle:], True, resolution.conservative)
    nodes = clip_to_support(dist, np.concatenate([below[::-1], above]), resolution.conservative)
    weights = weights[middle - lower_count : middle + upper_count]
    return QuadratureRule(nodes.reshape(len(weights), -1, 1), (weights / weights.sum())[:, None])


def clip_to_support(dist: Distribution, values: np.ndarray, conservative: bool = False) -> np.ndarray:
    """Move quantiles that were rounded to a bound without mass into the interior of the support."""
    margin = 8.0 if conservative else 1.0
    limits = []
    mass_at_bounds = dist._has_mass_at_bounds if isinstance(dist, Tabulated) else (False, False)
    for bound, has_mass, sign in zip(dist.support, mass_at_bounds, (1.0, -1.0), strict=True):
        bound = np.clip(bound, -MAX_MAGNITUDE / margin, MAX_MAGNITUDE / margin)
        limits.append(bound if has_mass else bound + sign * margin * np.maximum(np.spacing(abs(bound)), MIN_MAGNITUDE))
    return np.clip(values, *limits)


def _compute_half_width(depth: float) -> float:
    return _SINH_SCALE * math.asinh(-special.ndtri(10.0**-depth) / _SINH_SCALE)


def _compute_scores(s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the normal scores, and the density of s up to a constant."""
    score = _SINH_SCALE * np.sinh(s / _SINH_SCALE)
    return score, np.exp(-0.5 * score * score) * np.cosh(s / _SINH_SCALE)


def _build_trapezoid_rule(level: float, depth: float) -> tuple[np.ndarray, np.ndarray]:
    half_width = _compute_half_width(depth)
    return _compute_scores(np.linspace(-half_width, half_width, 2 * math.ceil(half_width * 2.0**level / _STEP)))


@functools.cache
def _get_hermite_rule(order: int) -> tuple[np.ndarray, np.ndarray]:
    return np.polynomial.hermite_e.hermegauss(order)


@functools.cache
def _get_legendre_rule(order: int) -> tuple[np.ndarray, np.ndarray]:
    points, weights = np.polynomial.legendre.leggauss(order)
    return 0.5 * (points + 1.0), weights


def _build_panel_rule(level: float, depth: float, breakpoints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Gauss-Legendre panels between the breakpoints, scaled to the exact probability of each segment."""
    order, half_width = min(3 + int(2 * level), 9), _compute_half_width(depth)
    inner = _SINH_SCALE * np.arcsinh(special.ndtri(breakpoints) / _SINH_SCALE)
    edges = np.concatenate([[min(-half_width, inner[0] - 0.5)], inner, [max(half_width, inner[-1] + 0.5)]])
    widths = np.diff(edges)
    counts = np.ceil(np.maximum(widths * 2.0**level / (_STEP * order * 0.7), 2.0 ** (level - 3))).astype(int)
    segment = np.repeat(np.arange(len(counts)), counts)
    panel_index = np.arange(len(segment)) - (np.cumsum(counts) - counts)[segment]
    points, weights = _get_legendre_rule(order)
    score, density = _compute_scores(
        edges[segment, None] + (widths / counts)[segment, None] * (panel_index[:, None] + points)
    )
    weights = density * weights
    masses = np.diff(breakpoints, prepend=0.0, append=1.0) / np.bincount(segment, weights.sum(axis=1))
    return score.ravel(), (weights * masses[segment, None]).ravel()


def _compute_tail_nodes(
    dist: Distribution, tail: np.ndarray, upper: bool, conservative: bool
) -> tuple[np.ndarray, int]:
    """Return the quantiles at decreasing probabilities `tail`, up to the first inaccurate one, and their count."""
    quantile, column = dist.isf if upper else dist.ppf, tail.reshape(-1, *[1] * len(dist.batch_shape))
    if _has_accurate_quantiles(dist):
        return quantile(column), len(tail)
    # External quantile functions often lose precision in a tail, so below 1e-10 each result is verified by the cdf.
    count = int(np.count_nonzero(tail > 1e-10))
    parts = [quantile(column[:count])]
    while count < len(tail) and dist._overrides_method("isf" if upper else "ppf"):
        next_levels = column[count : np.count_nonzero(tail >= tail[count] ** 2)]
        parts.append(_compute_verified_quantiles(dist, next_levels, upper))
        count += len(parts[-1])
        if len(parts[-1]) < len(next_levels):
            break
    if not dist._overrides_method("isf" if upper else "ppf"):
        parts.append(quantile(column[count : (count := int(np.count_nonzero(tail > 1e-15)))]))
    if conservative and count < len(tail):
        count = int(np.count_nonzero(tail > tail[count] ** 0.8))
    return np.concatenate(parts)[:count], count


def _has_accurate_quantiles(dist: Any) -> bool:
    """Whether `ppf` and `isf` are built-in formulas, which are accurate at every tail probability."""
    if not dist._is_builtin() or isinstance(dist, ScipyDistribution):
        return False
    return not isinstance(dist, Truncated) or _has_accurate_quantiles(dist.dist)


def _compute_verified_quantiles(dist: Distribution, tail: np.ndarray, upper: bool) -> np.ndarray:
    """Return the longest prefix of the quantiles at `tail` that is consistent with the cdf or the density."""
    quantile = dist.isf if upper else dist.ppf
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            values = quantile(tail)
            is_valid = np.isfinite(values)
            if any(map(dist._overrides_method, ("cdf", "sf", "logcdf", "logsf"))):
                is_consistent = abs((dist.logsf if upper else dist.logcdf)(values) - np.log(tail)) < 0.01
                if not (is_consistent.all() or dist.discrete) and dist._overrides_method("logpdf"):
                    # The cdf may be the inaccurate one, so compare the quantile's derivative with the density.
                    width = abs(quantile(1.01 * tail) - quantile(0.99 * tail))
                    is_consistent |= abs(dist.logpdf(values) + np.log(width / (0.02 * tail))) < 0.01
                is_valid &= is_consistent
        except (ArithmeticError, ValueError, RuntimeError):
            return np.empty((0, *dist.batch_shape))
    return values[: int(np.logical_and.accumulate(is_valid.reshape(len(tail), -1).all(axis=1)).sum())]


def build_summation_rule(dist: Distribution, resolution: QuadratureResolution) -> QuadratureRule | None:
    """Return a node for each integer up to negligible tails, or a sinh-spaced subset if they are too many.

    The tails are located with `logpdf` alone, since an extreme discrete quantile can take unbounded time.
    Return None if the weights do not sum to 1, as for widely separated modes.
    """
    shape = dist.batch_shape

    def flatten(value: Any) -> np.ndarray:
        return np.broadcast_to(value, shape).ravel()

    def compute_log_mass(values: np.ndarray) -> np.ndarray:
        return dist.logpdf(values.reshape(-1, *shape)).reshape(values.shape)

    lower_bound, upper_bound = map(flatten, dist.support)
    first, last, scale = lower_bound, upper_bound, None
    span = np.max(upper_bound - lower_bound)
    if span > 64 and (span > _MAX_FINITE_SUM or not hasattr(dist, "probs")):
        low, center, high = dist.ppf(np.reshape([0.25, 0.5, 0.75], (3, *[1] * len(shape)))).reshape(3, -1)
        depth = max(resolution.depth + 6.0, 30.0 * (span <= _MAX_FINITE_SUM))
        offsets = np.unique(np.ceil(np.geomspace(1.0, _MAX_OFFSET ** (0.8 if resolution.conservative else 1.0), 160)))[
            :, None
        ]
        limits = []
        for sign in (-1.0, 1.0):
            is_significant = compute_log_mass(np.clip(center + sign * offsets, lower_bound, upper_bound)) + np.log(
                offsets
            ) > -depth * math.log(10)
            offset_index = np.max(np.where(is_significant, np.arange(1, len(offsets) + 1)[:, None], 0), axis=0)
            limits.append(
                np.clip(
                    center + sign * offsets[np.minimum(offset_index, len(offsets) - 1), 0], lower_bound, upper_bound
                )
            )
        first, last = limits
        if np.max(last - first) > (_MAX_FINITE_SUM if span <= _MAX_FINITE_SUM else 512 * 2.0**resolution.level):
            scale = np.maximum(0.5 * (high - low), 1.0)
    if scale is None:
        values = np.minimum(first + np.arange(np.max(last - first) + 1.0)[:, None], last)
    else:
        start, stop = np.arcsinh((first - center) / scale), np.arcsinh((last - center) / scale)
        count = math.ceil(np.max(stop - start) * 16 * 2.0**resolution.level) + 2
        values = np.clip(center + np.rint(scale * np.sinh(np.linspace(start, stop, count))), first, last)
        values[0], values[-1] = first, last
    # These widths sum the linear interpolant over the integers between the nodes.
    padded = np.concatenate([values[:1] - 1.0, values, values[-1:] + 1.0])
    widths = 0.5 * (padded[2:] - padded[:-2])
    # A finite bound is a node whatever its weight, since the term may be infinite there.
    bounds = [np.where(np.isfinite(bound), bound, values[0]) for bound in (lower_bound, upper_bound)]
    values, widths = np.vstack([values, *bounds]), np.vstack([widths, np.zeros((2, len(lower_bound)))])
    logs = compute_log_mass(values)
    weights = np.exp(logs) * widths
    if np.any(abs(weights.sum(axis=0) - 1.0) > (1e-5 if scale is None else 0.05)):
        return None
    values = np.where(logs > -np.inf, values, np.take_along_axis(values, weights.argmax(axis=0)[None], 0))
    if len(lower_bound) == 1:
        distinct, groups = np.unique(values.ravel(), return_inverse=True)
        values, weights = distinct[:, None], np.bincount(groups, weights.ravel())[:, None]
    return QuadratureRule(values[..., None], weights / weights.sum(axis=0), scale is None and span <= _MAX_FINITE_SUM)


def build_rounded_rule(
    dist: Distribution, continuous: Distribution, resolution: QuadratureResolution, breakpoints: np.ndarray
) -> QuadratureRule:
    """Return a rule with integer nodes for `dist`, which is `continuous` rounded to the nearest integer.

    Integers in a window around the median get their exact probabilities. Outside it, each node of a rule for
    `continuous` is divided between its two neighbouring integers in the ratio that preserves the mean.
    """
    half_width, median = min(math.ceil(32 * 2.0**resolution.level), _MAX_FINITE_SUM // 2), dist.ppf(0.5)
    first, last = max(median - half_width, dist.support[0]), min(median + half_width, dist.support[1])
    values = first + np.arange(last - first + 1.0)
    weights, is_exact = np.exp(dist.logpdf(values)), (first, last) == dist.support
    if not is_exact:
        cut_levels = dist.cdf(np.array([first - 1.0, last]))
        breakpoints = np.union1d(breakpoints, cut_levels[(cut_levels > 1e-12) & (cut_levels < 1.0 - 1e-12)])
        rule = build_quantile_rule(continuous, resolution._replace(order=0), breakpoints)
        nodes = rule.nodes.ravel()
        is_outside = (nodes <= first - 0.5) | (nodes > last + 0.5)
        nodes, outer_weights = np.clip(nodes[is_outside], *dist.support), rule.weights.ravel()[is_outside]
        floors = np.floor(nodes)
        values = np.concatenate([values, floors, floors + 1.0])
        weights = np.concatenate([weights, outer_weights * (1.0 - (nodes - floors)), outer_weights * (nodes - floors)])
    values, weights = values[weights > 0], weights[weights > 0]
    return QuadratureRule(values[:, None, None], (weights / weights.sum())[:, None], is_exact)


def build_binned_rule(draws: np.ndarray, level: float) -> QuadratureRule:
    """Compress a vector of draws to two nodes per bin, which match the bin's mass, mean, variance and skewness."""
    values, counts = np.unique(draws, return_counts=True)
    weights, bin_count = counts / len(draws), math.ceil(12 * 2.0**level)
    if len(values) > 4 * bin_count and not np.array_equal(values, np.floor(values)):
        half_width = _compute_half_width(math.log10(len(draws)))
        cut_levels = special.ndtr(_compute_scores(np.linspace(-half_width, half_width, bin_count + 1)[:-1])[0])
        starts = np.unique(np.append(0, np.searchsorted(np.cumsum(weights), cut_levels[1:])))
        sizes = np.diff(starts, append=len(values))
        masses = np.add.reduceat(weights, starts)
        mean = np.add.reduceat(weights * values, starts) / masses
        offsets = values - np.repeat(mean, sizes)
        variance, third = (np.add.reduceat(weights * offsets**power, starts) / masses for power in (2, 3))
        shift = 0.5 * third / np.maximum(variance, MIN_MAGNITUDE)
        half_gap = np.maximum(np.sqrt(shift * shift + variance), MIN_MAGNITUDE)
        pairs = np.clip([mean + shift - half_gap, mean + shift + half_gap], values[starts], values[starts + sizes - 1])
        values, weights = pairs.ravel(), (0.5 * masses * [1.0 + shift / half_gap, 1.0 - shift / half_gap]).ravel()
    return QuadratureRule(values[:, None, None], weights[:, None])
