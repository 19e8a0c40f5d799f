"""The likelihood of bins whose counts are known only to lie in a range.

The multinomial probability is summed over the counts that the range allows. A sample size that is not stated has
the prior 1 / n, under which bins with no limit on their counts are the same as truncation.
"""

from typing import Any

import numpy as np

from ..distributions import Distribution, special
from ..distributions.expressions import INF
from ..errors import ModelError
from ..graph import as_array, build_weighted_sum, concat, take
from .bin_probabilities import compute_log_bin_probabilities, compute_log_sum

# The limit on the number of suppressed bins times the width of their range. The cost is quadratic in it.
MAX_SUPPRESSED_COUNTS = 1000
# A finite stand-in for log(0), which can be multiplied by a count of 0.
_LOG_ZERO = -1e200


def as_count_range(suppressed: Any) -> tuple[float, float]:
    """The validated `suppressed` argument."""
    limits = as_array(suppressed, "Binned: suppressed")
    if limits.shape == (2,):
        minimum, maximum = limits.tolist()
        if (0 <= minimum <= maximum and minimum.is_integer() and maximum.is_integer()) or (minimum, maximum) == (
            0,
            INF,
        ):
            return minimum, maximum
    raise ModelError(
        "Binned: suppressed must be the minimum and maximum of a withheld count, as integers such as (1, 9), "
        f"or (0, np.inf) for no limits, not {suppressed!r:.60}"
    )


def check_suppressed_counts(counts: np.ndarray, limits: tuple[float, float], sample_size: float | None) -> None:
    """Raise ModelError unless the likelihood of `counts`, which has NaN entries, can be computed."""
    known = counts[counts == counts]
    bin_count, (minimum, maximum) = len(counts) - len(known), limits
    if (known % 1.0).any():
        raise ModelError("Binned: with suppressed cells, the other counts must be integers, not fractions or weights")
    if maximum < INF and bin_count * (maximum - minimum) > MAX_SUPPRESSED_COUNTS:
        raise ModelError(
            f"Binned: {bin_count} suppressed cells times a range of {maximum - minimum:g} exceeds the limit of "
            f"{MAX_SUPPRESSED_COUNTS:,}; merge bins, or pass suppressed=(0, np.inf)"
        )
    lower, upper = known.sum() + bin_count * minimum, known.sum() + bin_count * maximum
    if sample_size is not None and not (lower <= sample_size <= upper and sample_size.is_integer()):
        raise ModelError(
            "Binned: with suppressed cells, n is the table's total and cannot rescale the counts; it must be an "
            f"integer from {lower:.10g} to {upper:.10g}, not {sample_size:.10g}"
        )


def build_suppressed_term(
    dist: Distribution, thresholds: np.ndarray, counts: np.ndarray, limits: tuple[float, float], n: float | None
) -> Any:
    """The log-likelihood that the NaN entries of `counts` add to the sum of count * log P(bin) over the others."""
    is_suppressed, known_total = counts != counts, float(np.nansum(counts))
    (indices,) = np.nonzero(is_suppressed & (thresholds[:-1] < thresholds[1:]))
    minimum, maximum = limits
    if maximum == INF and n is None:
        # The negative binomial series sums to (1 - P(suppressed)) ** -known_total.
        extended = np.concatenate([[-INF], thresholds, [INF]])
        (others,) = np.nonzero(~np.pad(is_suppressed, 1) & (extended[:-1] < extended[1:]))
        return -known_total * _compute_log_total(dist, extended, others) if known_total else 0.0
    remainder = None if n is None else n - known_total
    if not len(indices) or (remainder or 0.0) > len(indices) * maximum:
        return -INF if remainder else 0.0
    if maximum == INF:
        return remainder * _compute_log_total(dist, thresholds, indices) if remainder else 0.0

    log_probabilities = compute_log_bin_probabilities(dist, thresholds, indices, extrapolate=True)
    log_coefficients = _convolve_counts(np.maximum(log_probabilities, _LOG_ZERO), minimum, maximum)
    base = build_weighted_sum(log_probabilities, minimum) if minimum else 0.0
    totals = len(indices) * minimum + np.arange(len(indices) * (maximum - minimum) + 1.0)
    if remainder is not None:
        return base + take(log_coefficients, int(remainder - totals[0])) + float(special.gammaln(remainder + 1.0))
    log_weights = special.gammaln(np.maximum(known_total + totals, 1.0)) - special.gammaln(max(known_total, 1.0))
    return base + compute_log_sum(log_coefficients + log_weights)


def _compute_log_total(dist: Distribution, thresholds: np.ndarray, indices: np.ndarray) -> Any:
    log_probabilities = compute_log_bin_probabilities(dist, thresholds, indices, extrapolate=True)
    return compute_log_sum(log_probabilities)


def _convolve_counts(log_probabilities: Any, minimum: float, maximum: float) -> Any:
    """Entry m is the log of the sum of prod_j p[j] ** (k[j] - minimum) / k[j]! over k with sum(k - minimum) = m."""
    excess = np.arange(int(maximum - minimum) + 1)
    result: Any = None
    for j in range(log_probabilities.size):
        terms = take(log_probabilities, j) * (1.0 * excess) - special.gammaln(minimum + excess + 1.0)
        if result is None:
            result = terms
            continue
        offsets = np.arange(result.size + excess[-1]) - excess[:, None]
        indices = np.where((offsets >= 0) & (offsets < result.size), offsets, result.size)
        result = compute_log_sum(take(concat([result, _LOG_ZERO]), indices) + terms[:, None])
    return result
