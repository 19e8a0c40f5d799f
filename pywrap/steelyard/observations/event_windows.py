"""The likelihood of a delay between two events, each known only to lie in a window.

The first event is uniform in its window. The probability that the second falls in its own is a double integral of
the delay's density. The cdf integrates over the wider window, and quadrature over the narrower one.
"""

from typing import Any, NamedTuple

import numpy as np

from ..distributions import Distribution
from ..distributions.expressions import INF
from ..graph import as_value, broadcast_to
from .bin_probabilities import compute_log_sum
from .points import select_points
from .row_terms import RowTerm
from .tail_extrapolation import extrapolate_upper_tail

# Each of the three panels of a window has this many Gauss-Legendre nodes.
_NODE_COUNT = 12
# The fraction of a window, next to the lower bound of the support, in which the nodes are graded.
_GRADED_FRACTION = 0.2


class EventWindows(NamedTuple):
    """Arrays of one shape. `end_upper` is at most `observed_until`, which is inf without truncation."""

    start_lower: np.ndarray
    start_upper: np.ndarray
    end_lower: np.ndarray
    end_upper: np.ndarray
    observed_until: np.ndarray


def build_window_terms(
    dist: Distribution, windows: EventWindows, is_used: np.ndarray
) -> tuple[np.ndarray, list[RowTerm]]:
    """Which rows have two windows of positive width, and the terms for those and for the other rows' corrections.

    A row with an exact event is an ordinary interval for the delay, whose term is left to the caller.
    """
    start_lower, start_upper, end_lower, end_upper, until = (np.broadcast_to(part, is_used.shape) for part in windows)
    start_width, end_width = start_upper - start_lower, end_upper - end_lower
    narrow_width = np.minimum(start_width, end_width)
    is_doubly_censored = is_used & (narrow_width > 0)
    # An exact end has a density, which is the probability of the interval divided by the width of the start window.
    is_scaled = is_used & (start_width > 0)
    ratios = np.where(end_width > 0, narrow_width, 1.0)[is_scaled] / start_width[is_scaled]
    terms = [RowTerm(np.log(ratios), np.asarray(is_scaled))] if ratios.size else []

    lower = end_lower - start_upper
    upper = np.where(end_width >= start_width, end_upper - start_upper, end_lower - start_lower)
    terms += _build_averaged_terms(dist, lower, upper, narrow_width, is_doubly_censored)
    lower = np.full(is_used.shape, -INF)
    normalizers = _build_averaged_terms(dist, lower, until - start_upper, start_width, is_used & (until < INF))
    # Where the normalizer is 0, so is the numerator, and the likelihood must be -inf rather than NaN.
    terms += [term._replace(value=np.where(term.value == -INF, 0.0, -term.value)) for term in normalizers]
    return is_doubly_censored, terms


def _build_averaged_terms(
    dist: Distribution, lower: np.ndarray, upper: np.ndarray, width: np.ndarray, is_used: np.ndarray
) -> list[RowTerm]:
    """Terms for the log of the mean of P(lower + u < X <= upper + u) over 0 <= u <= width, in the used rows."""
    terms = []
    has_lower, has_upper = lower > -INF, upper < INF
    groups = {
        "log_probability": has_lower & has_upper,
        "logsf": ~has_upper & has_lower,
        "logcdf": ~has_lower & has_upper,
    }
    for method, is_member in groups.items():
        if not (selected := np.asarray(is_member & is_used)).any():
            continue
        rows, indices = np.stack([np.asarray(column)[selected] for column in (lower, upper, width)]), None
        if dist.batch_shape:
            family = select_points(dist, selected)
        else:
            # Windows of whole days repeat.
            rows, inverse = np.unique(rows, axis=1, return_inverse=True)
            family, indices = dist, inverse.ravel()
        offsets, log_weights = _create_rule(rows[0], rows[1], rows[2], family._get_constant_support()[0])
        bounds = [bound + offsets for bound in rows[:2] if np.isfinite(bound).all()]
        values = broadcast_to(as_value(getattr(extrapolate_upper_tail(family), method)(*bounds)), offsets.shape)
        terms.append(RowTerm(compute_log_sum(values + log_weights), selected, indices))
    return terms


def _create_rule(lower: np.ndarray, upper: np.ndarray, width: np.ndarray, minimum: Any) -> tuple[Any, Any]:
    """Offsets and log weights, of shape (nodes, rows), for a mean over [0, width].

    The integrand is not smooth where a bound crosses the support's `minimum`, so a panel starts there, with its
    nodes graded cubically.
    """
    with np.errstate(all="ignore"):
        start = np.where(width > 0, np.fmax((minimum - upper) / width, 0.0), 0.0)
        crossing = (minimum - lower) / width
    start = np.where(start < 1.0, start, 0.0)
    has_crossing = (crossing > start) & (crossing < 1.0)
    origin = np.where(has_crossing, crossing, start)
    graded_end = origin + _GRADED_FRACTION * (1.0 - origin)
    first, second = np.where(has_crossing, [origin, graded_end], [graded_end, 0.5 * (graded_end + 1.0)])
    edges = np.stack([start, first, second, np.ones(len(width))])[:, None]
    powers = np.stack([np.full(len(width), 3.0), np.where(has_crossing, 3.0, 1.0), np.ones(len(width))])[:, None]
    nodes, weights = (0.5 * column[:, None] for column in np.polynomial.legendre.leggauss(_NODE_COUNT))
    nodes, lengths = nodes + 0.5, np.diff(edges, axis=0)
    fractions = edges[:-1] + lengths * nodes**powers
    weights = np.maximum(lengths * weights * powers * nodes ** (powers - 1.0), 1e-300)
    return width * fractions.reshape(-1, len(width)), np.log(weights).reshape(-1, len(width))
