"""Integrates the Dirichlet density over the intervals in which rounded order statistics lie.

Order statistic j lies at the fraction s[j] of its interval's probability. The integrand on the unit cube is a chain:
the product over segments i of (before[i] (1 - s[i - 1]) + gap[i] + after[i] s[i]) ** counts[i].
"""

import math
import operator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ...graph import build_weighted_sum, concat, take

# Up to this degree in one s, a fixed rule is affordable. Past it the factors are close to Gaussian.
_MAX_QUADRATURE_DEGREE = 100
_SWEEP_COUNT = 3
# The filter ignores a density that has fallen by exp(-_DEPTH).
_LOG_DENSITY_CUTOFF = 10.0


class Spacings(NamedTuple):
    """For each segment, the coefficients of its factor in the integrand, and its exponent."""

    before: Any
    gap: Any
    after: Any
    counts: np.ndarray
    tied: np.ndarray

    def compute_lengths(self, fractions: Any) -> Any:
        return self.before * (1.0 - concat([1.0, fractions])) + self.gap + self.after * concat([fractions, 0.0])


class PositionDistribution(NamedTuple):
    """The distribution of s: s[j] - mean[j] = gains[j] (s[j + 1] - mean[j + 1]) + noise of variances[j].

    A unit of s[j] increases the probability of the segment below by the fraction `lower_gain[j]`, and
    decreases that of the segment above by the fraction `upper_loss[j]`.
    """

    mean: Any
    gains: list[Any]
    variances: Any
    lower_gain: Any
    upper_loss: Any

    def compute_loadings(self, slopes: Any) -> Any:
        """The coefficient of each independent noise in the sum of slopes * s."""
        result = [slopes[0]]
        for j, gain in enumerate(self.gains):
            result.append(slopes[j + 1] + gain * result[-1])
        return concat(result)


@cache
def get_legendre_rule(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(size)
    return 0.5 + 0.5 * nodes, 0.5 * weights


def _compute_degree(spacings: Spacings) -> float:
    return float((spacings.counts[1:] + spacings.counts[:-1]).max())


def has_low_degree(spacings: Spacings) -> bool:
    return _compute_degree(spacings) <= _MAX_QUADRATURE_DEGREE


def integrate_by_quadrature(spacings: Spacings) -> Any:
    """The log of the integral, one variable at a time. This many nodes integrate s**degree to three digits."""
    node_count = 1.4 * math.sqrt(_compute_degree(spacings)) + 2 + 3 * bool(spacings.tied.any())
    # A multiple of 4, so that samples of similar sizes share a program.
    nodes, weights = get_legendre_rule(4 * math.ceil(node_count / 4))
    last = len(spacings.counts) - 1
    message: Any = None
    sums = []
    for i, count in enumerate(spacings.counts.tolist()):
        if spacings.tied[i]:
            kernel = np.tril(abs(nodes[:, None] - nodes) ** count, -1)
            # The rule misses the kink on the diagonal, so the diagonal is set to integrate a constant exactly.
            deficit = nodes ** (count + 1.0) / (count + 1.0) - kernel @ weights
            message = (kernel + np.diag(np.maximum(deficit, 0.0) / weights)) @ message
        elif count:
            length = spacings.gap[i] + (spacings.before[i] * (1.0 - nodes) if i else 0.0)
            if i < last:
                length = length + spacings.after[i] * (nodes[:, None] if i else nodes)
            factor = np.exp(count * np.log(length))
            message = np.add.reduce(factor * message, axis=-1) if i else factor
        else:
            message = 1.0
        message = message * weights if i < last else message
        sums.append(build_weighted_sum(message) + 1e-300)
        message = message / sums[-1]
    return build_weighted_sum(np.log(concat(sums)))


def integrate_by_filtering(spacings: Spacings, start: Any) -> tuple[Any, PositionDistribution]:
    """The log of the integral, with its logarithm taken as quadratic about its maximum in the cube.

    The Gaussian chain is then truncated to one interval after another, and kept Gaussian by matching moments
    (Mendell and Elston 1974). The result is exact in the limits of narrow intervals and of large counts.
    """
    # A factor of degree under 1 has no useful quadratic, so a remainder of it is held constant.
    degrees = np.where(spacings.counts < 1.0, spacings.tied, spacings.counts)
    mode = _find_mode(spacings, degrees, start)
    lengths = np.maximum(spacings.compute_lengths(mode), 1e-100)
    lower_gain, upper_loss = (spacings.after / lengths)[:-1], (spacings.before / lengths)[1:]
    lower_slopes, upper_slopes = degrees[:-1] * lower_gain, degrees[1:] * upper_loss
    slopes, from_before, from_after = lower_slopes - upper_slopes, lower_slopes * lower_gain, upper_slopes * upper_loss

    size = len(degrees) - 1
    precisions: list[Any] = [0.0] * size
    carried_fraction: Any = 1.0
    for j in reversed(range(size)):
        backward_precision = from_after[j] * carried_fraction + 1e-9
        precisions[j] = from_before[j] + backward_precision
        carried_fraction = backward_precision / precisions[j]

    means: list[Any] = []
    variances: list[Any] = []
    steps, logs = [], []
    for j, precision in enumerate(precisions):
        center, variance = 0.0, 1.0 / precision
        if j:
            slope = lower_slopes[j] * upper_loss[j - 1] * variance
            center, covariance = slope * means[-1], slope * variances[-1]
            conditional_variance, variance = variance, variance + slope * covariance
            steps.append((center, covariance / variance, variances[-1] * (conditional_variance / variance)))
        log_mass, mean, truncated_variance = compute_truncated_moments(center, 1.0 / variance, slopes[j], -mode[j])
        logs.append(log_mass - 0.5 * np.log(precision * variance))
        means.append(mean)
        variances.append(truncated_variance)

    for j, (center, gain, variance) in reversed(list(enumerate(steps))):
        means[j], variances[j] = means[j] + gain * (means[j + 1] - center), variance
    fractions = np.clip(mode + concat(means), 0.0, 1.0)
    mean_lengths = np.maximum(spacings.compute_lengths(fractions), 1e-100)
    value = build_weighted_sum(concat(logs)) + build_weighted_sum(degrees * np.log(lengths))
    if (fractional_indices := np.flatnonzero(spacings.counts != degrees)).size:
        value = value + build_weighted_sum(
            (spacings.counts - degrees)[fractional_indices]
            * np.log(take(np.maximum(mean_lengths, lengths), fractional_indices))
        )
    mean_lengths = np.maximum(mean_lengths, 0.5 * lengths)
    lower_gain, upper_loss = (spacings.after / mean_lengths)[:-1], (spacings.before / mean_lengths)[1:]
    return value, PositionDistribution(
        fractions, [gain for _, gain, _ in steps], concat(variances), lower_gain, upper_loss
    )


def _find_mode(spacings: Spacings, degrees: np.ndarray, fractions: Any) -> Any:
    """Coordinate ascent on the integrand, alternating between the even and the odd variables."""
    size = len(degrees) - 1
    lower_weight = (degrees[:-1] + 1e-9) / (degrees[:-1] + degrees[1:] + 2e-9)
    up, down = lower_weight / spacings.before[1:], (1.0 - lower_weight) / spacings.after[:-1]
    for sweep in range(2 * _SWEEP_COUNT if size > 1 else 1):
        lengths = spacings.compute_lengths(fractions)
        best = np.clip(fractions + (up * lengths[1:] - down * lengths[:-1]), 0.0, 1.0)
        fractions = np.where(np.arange(size) % 2 == sweep % 2, best, fractions)
    return fractions


def compute_truncated_moments(center: Any, precision: Any, slope: Any, start: Any) -> tuple[Any, Any, Any]:
    """The log integral, mean and variance of exp(slope x - precision (x - center)**2 / 2) on [start, start + 1].

    Quadrature around the mode stays accurate in a narrow interval and a far tail, unlike a difference of cdfs.
    """
    end = start + 1.0
    peak = np.clip(center + slope / precision, start, end)
    offset = peak - center
    peak_slope = slope - precision * offset
    radius = (
        2.0
        * _LOG_DENSITY_CUTOFF
        / (abs(peak_slope) + np.sqrt(np.square(peak_slope) + 2.0 * _LOG_DENSITY_CUTOFF * precision))
    )
    first = np.maximum(start - peak, -radius)
    width = np.minimum(end - peak, radius) - first
    nodes, weights = get_legendre_rule(12)
    half = 0.5 * precision
    if np.ndim(width):
        # One expression for each node, so that the compiler fuses them into one loop over the elements.
        linear, quadratic = width * (peak_slope - precision * first), half * np.square(width)
        constant = first * (peak_slope - half * first)
        terms = [np.exp(constant + node * (linear - node * quadratic)) for node in nodes.tolist()]
        sums = [sum(map(operator.mul, terms, (weights * nodes**power).tolist())) for power in range(3)]
    else:
        x = first + width * nodes
        sums = (weights * nodes ** np.arange(3.0)[:, None]) @ np.exp(x * (peak_slope - half * x))
    mean = sums[1] / sums[0]
    log_mass = np.log(width * sums[0]) + (slope * peak - half * np.square(offset))
    return log_mass, peak + first + width * mean, np.square(width) * (sums[2] / sums[0] - np.square(mean))
