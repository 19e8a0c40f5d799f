"""Log probabilities of the bins into which thresholds divide a distribution's support."""

from typing import Any

import numpy as np

from ..distributions import Distribution
from ..distributions.expressions import HUGE, INF, LOG_2
from ..distributions.parameters import get_attributes
from ..errors import ModelError
from ..graph import Node, as_value, broadcast_to, build_operation, concat, take
from .tail_extrapolation import extract_log_tail, extrapolate_upper_tail, has_only_cdf

# A difference of tails keeps ten digits for a bin whose width is at least this fraction of its distance from 0.
_MIN_RELATIVE_WIDTH = 1e-6
# Up to this many probabilities of a discrete family are summed, which is quicker than its cdf.
_MAX_SUMMED_VALUES = 256

_support_cache: dict[type, tuple[float, float]] = {}


def check_univariate(dist: Distribution, report: str) -> None:
    """Raise ModelError unless `dist` is a single univariate distribution."""
    if dist.event_shape or dist.batch_shape not in ((), (1,)):
        raise ModelError(
            f"a {report} describes one sample from one univariate distribution, but {dist!r} has shape "
            f"{dist.batch_shape + dist.event_shape}; loop over the groups and observe a {report} for each"
        )


def get_constant_support(dist: Distribution) -> tuple[float, float]:
    """Constant bounds that contain the support of one distribution at any value of the unknowns."""
    # A user's support is found by trying `ppf`, which a batch of fits should do only once.
    is_cacheable = type(dist).support is Distribution.support and all(
        type(p) is Node for p in get_attributes(dist).values()
    )
    if is_cacheable and type(dist) in _support_cache:
        return _support_cache[type(dist)]
    minimum, maximum = (end if type(end) is float else float(np.ravel(end)[0]) for end in dist._get_constant_support())
    if is_cacheable:
        _support_cache[type(dist)] = minimum, maximum
    return minimum, maximum


def compute_log_sum(values: Any) -> Any:
    """The log of the sum of exp(values) over the first axis."""
    shift = np.maximum(np.maximum.reduce(values), -1e300)
    with np.errstate(divide="ignore"):
        return shift + np.log(np.add.reduce(np.exp(values - shift)))


def compute_log_bin_probabilities(
    dist: Distribution, thresholds: np.ndarray, bin_indices: np.ndarray, extrapolate: bool = False
) -> Any:
    """log P(thresholds[i] < X <= thresholds[i + 1]) for each i in `bin_indices`, with each tail computed once.

    The thresholds increase, and are infinite where they lie outside the support. With `extrapolate`, the upper tail
    of a family that defines only `cdf` stays accurate below the precision of 1 - cdf.
    """
    if dist.discrete and dist._is_integer_valued:
        minimum, maximum = get_constant_support(dist)
        first_values, last_values = (
            np.maximum(thresholds[bin_indices] + 1.0, minimum),
            np.minimum(thresholds[bin_indices + 1], maximum),
        )
        if (
            summed_count := int(np.count_nonzero(last_values < first_values[0] + _MAX_SUMMED_VALUES))
            if first_values[0] > -INF
            else 0
        ) == len(bin_indices):
            return _sum_log_probabilities(dist, first_values, last_values)
        if summed_count and not dist._summed_tails:
            rest = _subtract_tails(dist, thresholds, bin_indices[summed_count:])
            return concat([_sum_log_probabilities(dist, first_values[:summed_count], last_values[:summed_count]), rest])
    return _subtract_tails(dist, thresholds, bin_indices, extrapolate and not dist.discrete)


def _subtract_tails(
    dist: Distribution, thresholds: np.ndarray, bin_indices: np.ndarray, extrapolate: bool = False
) -> Any:
    points = thresholds.tolist()
    needed = sorted({*bin_indices.tolist(), *(bin_indices + 1).tolist()})
    inner = [i for i in needed if -INF < points[i] < INF]
    if not inner:
        return np.zeros(len(bin_indices))
    if not dist.discrete and any(
        points[i + 1] - points[i] < _MIN_RELATIVE_WIDTH * abs(points[i]) for i in bin_indices.tolist()
    ):
        dist = extrapolate_upper_tail(dist) if extrapolate else dist
        return dist.log_probability(thresholds[bin_indices], thresholds[bin_indices + 1])

    # Each table of tails has its values at -inf and inf on either side.
    table_index = np.where(thresholds > 0, len(inner) + 1, 0)
    table_index[inner] = np.arange(1, len(inner) + 1)
    at, start, end = thresholds[inner], table_index[bin_indices], table_index[bin_indices + 1]
    if has_only_cdf(dist):
        cdf = dist.cdf(at)
        if (extracted := extract_log_tail(cdf)) is not None:
            log_tail, is_upper = extracted
            table = concat([0.0, log_tail, -INF] if is_upper else [-INF, log_tail, 0.0])
            larger, smaller = (start, end) if is_upper else (end, start)
            return _subtract_logs(take(table, larger), take(table, smaller))
        if not extrapolate:
            table = concat([0.0, cdf, 1.0])
            return build_operation("log", build_operation("max", take(table, end) - take(table, start), 0.0))
        dist = extrapolate_upper_tail(dist)
    below, above = concat([-INF, dist.logcdf(at), 0.0]), concat([0.0, dist.logsf(at), -INF])
    before = take(below, start)
    right = before > -LOG_2
    near = np.where(right, take(above, start), take(below, end))
    far = np.where(right, take(above, end), before)
    return _subtract_logs(near, far)


def _subtract_logs(near: Any, far: Any) -> Any:
    """log(exp(near) - exp(far))."""
    with np.errstate(all="ignore"):
        # Rounding may have put the tails out of order. A NaN stays one.
        return near + np.log(np.maximum(-np.expm1(far - np.maximum(near, -HUGE)), 0.0))


def _sum_log_probabilities(dist: Distribution, first_values: np.ndarray, last_values: np.ndarray) -> Any:
    """The log probability of each range of integers. The ranges are sorted and do not overlap."""
    values = np.arange(first_values[0], last_values[-1] + 1.0)
    logs = broadcast_to(as_value(dist.logpdf(values)), values.shape)
    padded = (
        np.minimum(first_values + np.arange((last_values - first_values).max() + 1.0)[:, None], last_values)
        - first_values[0]
    ).astype(int)
    log_maximum = np.maximum(np.maximum.reduce(take(logs, padded)), -1e300)
    member = (first_values[:, None] <= values) & (values <= last_values[:, None])
    with np.errstate(all="ignore"):
        terms = np.exp(np.minimum(logs - take(log_maximum, member.argmax(axis=0)), 0.0))
        return log_maximum + np.log((1.0 * member) @ terms)


def compute_log_interval_probabilities(dist: Distribution, starts: np.ndarray, ends: np.ndarray) -> Any:
    """log P(start < X <= end) for intervals that do not overlap; -inf for those that are empty."""
    minimum, maximum = get_constant_support(dist)
    starts = np.where(starts <= dist._get_predecessor(minimum), -INF, np.where(starts >= maximum, INF, starts))
    ends = np.where(ends <= dist._get_predecessor(minimum), -INF, np.where(ends >= maximum, INF, ends))
    is_nonempty = starts < ends
    if not is_nonempty.any():
        return np.full(len(starts), -INF)
    thresholds = np.union1d(starts[is_nonempty], ends[is_nonempty])
    bin_indices, index = np.unique(thresholds.searchsorted(starts[is_nonempty]), return_inverse=True)
    table_index = np.full(len(starts), len(bin_indices))
    table_index[is_nonempty] = index
    return take(concat([compute_log_bin_probabilities(dist, thresholds, bin_indices), -INF]), table_index)
