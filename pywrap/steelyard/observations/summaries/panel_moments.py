"""The probability of each panel of a quadrature grid, and the moments of a point within it."""

from typing import Any

import numpy as np

from ...distributions import Distribution, Gamma
from ...distributions.expressions import HUGE, INF
from ...graph import Node, as_value, broadcast_to, concat
from ..bin_probabilities import compute_log_interval_probabilities
from .interval_integrals import get_legendre_rule
from .quadrature_grid import QuadratureGrid

# Four nodes integrate a power of x to four digits on a panel whose edges have at most this ratio.
_MAX_EDGE_RATIO = 3.5


def compute_panel_moments(dist: Distribution, grid: QuadratureGrid, order: int) -> tuple[Any, list[Any]]:
    """Each panel's log probability, and in it the mean of z, z**2, ..., where z = (x - center) / scale.

    The cdf gives the probabilities and the density only the shape within a panel, so a spike or a kink
    between the nodes causes little error.
    """
    starts, ends, shift = grid.edges[:-1], grid.edges[1:], grid.shift
    is_shifted = type(shift) is Node or shift != 0.0
    if dist.discrete:
        offsets, weights = np.transpose([_compute_summation_rule(size) for size in ends - starts], (1, 2, 0))
        starts, ends = starts + shift, ends + shift
        x = starts + (1.0 + offsets)
    else:
        nodes, weights = (column[:, None] for column in get_legendre_rule(4))
        starts, ends, (lower_bound, upper_bound) = starts + shift, ends + shift, dist.support
        if is_shifted or Node in (type(lower_bound), type(upper_bound)):
            starts, ends = np.clip(starts, lower_bound, upper_bound), np.clip(ends, lower_bound, upper_bound)
        x = starts + (ends - starts) * nodes
    logs = np.clip(broadcast_to(as_value(dist.logpdf(x)), x.shape), -HUGE, HUGE)
    logs = np.where(logs == logs, logs, -HUGE)  # A user's formula may be NaN on the edge of its support.
    max_logs = np.maximum.reduce(logs)
    terms = np.exp(np.where(weights > 0, logs - max_logs, -INF)) * weights
    mass, z = np.add.reduce(terms), (x - shift - grid.center) / grid.scale
    if is_shifted:
        log_masses = dist.log_probability(starts, ends)
    elif type(dist) is Gamma and grid.is_outermost is not None:
        # The cdf would cost ten times all the rest. The density is smooth, and such an sd rules out a narrow peak.
        count = np.flatnonzero(ends > _MAX_EDGE_RATIO * starts)[-1] + 1
        exact = compute_log_interval_probabilities(dist, starts[:count], ends[:count])
        log_masses = concat([exact, (max_logs + np.log(mass * (ends - starts)))[count:]])
    else:
        log_masses = compute_log_interval_probabilities(dist, grid.edges[:-1], grid.edges[1:])
    moments = []
    for _ in range(order):
        terms = terms * z
        moments.append(np.add.reduce(terms) / mass)
    return log_masses, moments


def _compute_summation_rule(size: float) -> tuple[np.ndarray, np.ndarray]:
    """Four of the integers from 0 to size - 1, with weights that sum a cubic over all of them."""
    if size <= 4:
        return np.minimum(np.arange(4.0), size - 1.0), 1.0 * (np.arange(4) < size)
    near = np.rint(get_legendre_rule(4)[0][:2] * size - 0.5)
    outer, inner = np.square(near - 0.5 * (size - 1.0))
    fraction = ((size * size - 1.0) / 12.0 - inner) / (outer - inner)
    return np.append(near, size - 1.0 - near[::-1]), np.array([fraction, 1.0 - fraction, 1.0 - fraction, fraction])
