"""Infers the step to which each statistic was rounded from the digits that it shows.

A float does not keep trailing zeros, so the values of one kind are read together: 4 beside 7.2 is 4.0.
"""

import math
from collections.abc import Mapping
from decimal import Decimal

import numpy as np

from .summary_statistics import Resolution, SummaryStatistics

# An interval narrower than this fraction of its value would be lost to floating point.
_MIN_RELATIVE_STEP = 1e-12
# A coarser step is inferred if it explains this many trailing zeros, which have a probability of 1 in 1,000 otherwise.
_MIN_TRAILING_ZEROS = 3


@np.errstate(all="ignore")
def is_multiple(value: np.ndarray | float, step: np.ndarray | float) -> np.ndarray:
    steps = np.asarray(value) / step
    return abs(steps - np.rint(steps)) <= 1e-9 + np.minimum(2e-7 * abs(steps), 1e-3)


def resolve_resolution(
    ranks: np.ndarray,
    values: np.ndarray,
    n: float,
    moments: Mapping[str, float],
    resolution: float | Mapping[str, float] | None,
) -> tuple[np.ndarray, dict[str, float]]:
    """The steps of the quantiles and of the `moments` (mean, sd or se): as in `resolution`, or else inferred."""
    stated = {"quantiles": resolution} if isinstance(resolution, float) else resolution or {}
    step = stated.get("quantiles")
    steps = _infer_quantile_steps(ranks, values, n) if step is None else np.full(len(values), step)
    moment_values = np.array([*moments.values()])
    if resolution == 0.0 or not moments:
        moment_steps = np.zeros(len(moments))
    elif step and is_multiple(moment_values, step).all():
        moment_steps = np.full(len(moments), step)
    else:
        moment_steps = np.minimum(_infer_moment_steps(moment_values), step or math.inf)
        finest = steps.min(initial=math.inf)
        if len(moments) == 1 and math.isclose(moment_steps[0], 10.0 * finest):
            # One value in ten ends in a zero, and a mean is rarely printed with fewer digits than the quantiles.
            moment_steps[0] = finest
    return steps, {
        name: stated.get(name, float(inferred)) for name, inferred in zip(moments, moment_steps, strict=True)
    }


def widen_degenerate_values(statistics: SummaryStatistics, lower_bound: float, upper_bound: float) -> SummaryStatistics:
    """Give the smallest usable step to exact values that have no density: ties, an sd of 0, a bound of the support."""
    values, (steps, mean_step, sd_step) = statistics.values, statistics.resolution
    bounds = (lower_bound, upper_bound)
    size = max(abs(values).max(initial=0.0), abs(statistics.mean or 0.0), statistics.sd or 0.0)
    min_step = _MIN_RELATIVE_STEP * (size or 1.0)
    if len(values) and (steps.any() or values[0] in bounds or values[-1] in bounds or not np.diff(values).all()):
        steps = np.maximum(steps, np.where(steps == 0.0, min_step, _MIN_RELATIVE_STEP * abs(values)))
    if statistics.sd == 0.0 or statistics.mean in bounds:
        mean_step, sd_step = max(mean_step, min_step), max(sd_step, min_step)
    return statistics._replace(resolution=Resolution(steps, mean_step, sd_step))


def _find_digit_exponents(values: np.ndarray, spread: float) -> tuple[np.ndarray, np.ndarray]:
    """The powers of ten of the first and last nonzero digits of each nonzero value."""
    # Digits past the twelfth are floating-point error, unless the values differ only there.
    digit_count = 15 if 0.0 < spread < 1e-6 * abs(values).max() else 12
    first, last = [], []
    for value in values.tolist():
        is_float32 = 1e-37 < abs(value) < 1e38 and value % 1.0 and float(np.float32(value)) == value
        number = Decimal(str(np.float32(value)) if is_float32 else f"{value:.{digit_count}g}")
        digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
        first.append(number.adjusted())
        last.append(first[-1] - len(digits) + 1)
    return np.array(first), np.array(last)


def _infer_quantile_steps(ranks: np.ndarray, values: np.ndarray, n: float) -> np.ndarray:
    is_nonzero = values != 0.0
    if not is_nonzero.any():
        return np.ones(len(values))
    nonzero, spread = values[is_nonzero], float(np.ptp(values))
    first, last = _find_digit_exponents(nonzero, spread)
    finest = min(last.min(), 0)
    # The alternatives to a common number of decimals: tens or thousands; a number of significant digits;
    # and rounded percentiles beside a minimum and maximum that are not. Each keeps two significant digits.
    max_exponent = max(first.max() - 1, 0)
    candidates = [np.full(len(last), min(last.min(), max_exponent))]
    candidates.append(np.maximum(first - max((first - last).max(), 1), finest))
    if (is_inner := ((ranks > 1.0) & (ranks < n))[is_nonzero]).any():
        candidates.append(np.where(is_inner, min(last[is_inner].min(), max(first[is_inner].max() - 1, 0)), finest))
    distinct = np.unique(nonzero, return_index=True)[1]
    zero_counts = [(candidate - finest)[distinct].sum() for candidate in candidates]
    exponents = np.full(len(values), finest)
    if max(zero_counts) >= _MIN_TRAILING_ZEROS:
        exponents[is_nonzero] = candidates[int(np.argmax(zero_counts))]
        exponents[~is_nonzero] = exponents[is_nonzero].min()

    # A quartile of 16.25 among integers is interpolated between two of them, and is no sign of finer data.
    is_tied = np.append(False, values[1:] == values[:-1])
    for exponent in range(min(finest + 5, 0), finest, -1):
        is_on_grid = ~is_nonzero
        is_on_grid[is_nonzero] = last >= exponent
        if 2 * is_on_grid.sum() >= len(values):
            offsets = (ranks % 1.0)[:, None] * 10.0**exponent * np.arange(10.0)
            is_interpolated = is_multiple(values[:, None] - offsets, 10.0**exponent).any(axis=1) & ~is_tied
            if (is_on_grid | is_interpolated).all():
                exponents = np.maximum(exponents, exponent)
                break
    steps = 10.0**exponents
    is_exact = steps.max() <= min(1e-8 * abs(values).max(), 1e-5 * spread or math.inf)
    return 0.0 * steps if is_exact else steps


def _infer_moment_steps(values: np.ndarray) -> np.ndarray:
    is_nonzero = values != 0.0
    if not is_nonzero.any():
        return np.ones(len(values))
    first, last = _find_digit_exponents(values[is_nonzero], abs(values[is_nonzero]).min())
    finest = min(last.min(), 0)
    # Tens or thousands for all, with two significant digits; or else each value's own decimals.
    common = min(last.min(), first.min() - 1)
    own = np.minimum(last, 0)
    exponents = np.full(len(values), common if common * len(last) >= _MIN_TRAILING_ZEROS else finest)
    exponents[is_nonzero] = np.where(own - finest >= _MIN_TRAILING_ZEROS, own, exponents[is_nonzero])
    steps = 10.0**exponents
    is_exact = steps <= np.minimum(1e-8 * abs(values), 1e-7 * abs(values[is_nonzero]).min())
    return np.where(is_exact, 0.0, steps)
