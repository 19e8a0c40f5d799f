"""`observe`: the log-likelihood of points, of an observed distribution or of a report."""

import math
from typing import Any

import numpy as np

from ..distributions import Distribution, as_distribution
from ..errors import ModelError
from ..graph import Node, as_value, broadcast_to, get_shape, get_size
from ..graph.conversion import format_index
from ..observations import Report, build_given, is_observed_distribution
from ..observations.points import get_points_shape, select_points
from .coords import parse_coords
from .counts import build_weighted_parts, check_counts
from .model import Term
from .tracing import begin_statement


def observe(dist: Any, value: Any, *, n: Any = 1, name: str | None = None, coords: Any = None) -> None:
    """Add `n` times the log-likelihood of `value` under `dist`.

    Parameters
    ----------
    dist : distribution
    value : number, array, distribution or report
        Independent points, of which masked ones are left out; a distribution that the observable is
        known to follow; or a `Summary`, `Binned` or `Censored`. None marks a value to predict.
    n : number or array, optional
        How many times the value counts. With an array of points or of intervals it may hold a count for each.
    name : str, optional
        A name for messages and for `Posterior.predict`.
    coords : mapping of str to labels, optional
        The name and labels of each leading axis of the observations.
    """
    trace, label = begin_statement("observe", name)
    try:
        trace.alignment.begin_observation()
        parts, dist, observed = build_likelihood_terms(dist, value, n)
        if value is None and name is None:
            raise ModelError("the value is None, which marks a value to predict and needs name=")
        axes = () if coords is None else parse_coords(coords, _get_observed_shape(dist, observed), allow_repeats=True)
        trace.add(Term(label, name, parts, dist, observed, as_value(n), False, False, axes))
        trace.alignment.end_term(dist)
    except ModelError as error:
        raise ModelError(f"{label}: {error}") from None


def _get_observed_shape(dist: Distribution, observed: Any) -> tuple[int, ...] | None:
    """None for a value to predict whose parameters do not determine its shape."""
    if observed is None:
        return dist.batch_shape + dist.event_shape if dist.batch_shape else None
    if isinstance(observed, Report):
        return np.broadcast_shapes(observed.get_counts_shape(dist), dist.batch_shape)
    return get_points_shape(dist, observed) + dist.event_shape


def build_likelihood_terms(dist: Any, value: Any, n: Any) -> tuple[tuple[tuple[Any, Any], ...], Distribution, Any]:
    """The parts of the term, then the distribution and the value after conversion."""
    dist = as_distribution(dist)
    if not dist.proper:
        raise ModelError(f"{dist!r} is improper, so it can be a prior but not a likelihood")
    if type(value) not in (float, int, Node):
        if value is None:
            return (), dist, None
        if isinstance(value, Report):
            count = check_counts(n, value.get_counts_shape(dist))
            if type(count) is not float:
                value, count = value.scale_counts(count), 1.0
            return tuple((part, count * weights) for part, weights in value.build_log_terms(dist) if count), dist, value
        if is_observed_distribution(value):
            value = build_given(value, under=dist)
    points = as_value(value, "the data")
    shape = get_points_shape(dist, points)
    if type(points) is Node:
        return build_weighted_parts(dist.logpdf(points), n), dist, points
    counts = check_counts(n, shape)
    if type(points) is float and type(counts) is float and math.isfinite(points):
        dist.check_data(points)
        return build_weighted_parts(_build_log_density(dist, points), counts), dist, points
    is_included = np.broadcast_to(np.asarray(counts) > 0, shape)
    if isinstance(value, np.ma.MaskedArray):
        is_included = is_included & ~np.ma.getmaskarray(value).any(axis=tuple(range(-len(dist.event_shape), 0)))
    if not is_included.any():
        return (), dist, points
    if is_included.all():
        _check_points(dist, points)
        return build_weighted_parts(_build_log_density(dist, points), counts), dist, points
    included_points, part = (
        np.broadcast_to(points, shape + dist.event_shape)[is_included],
        select_points(dist, is_included),
    )
    try:
        _check_points(part, included_points)
    except ModelError as error:
        raise ModelError(f"{error} (counting only the points that are not masked and have n > 0)") from None
    return (
        build_weighted_parts(
            _build_log_density(part, included_points), counts if type(counts) is float else counts[is_included]
        ),
        dist,
        points,
    )


def _build_log_density(dist: Distribution, points: Any) -> Any:
    value = as_value(dist.logpdf(points), "the result of logpdf")
    if dist.event_shape or get_size(value) >= get_size(points):
        return value
    # A flat density may ignore its argument, and still counts once for each point.
    return broadcast_to(value, get_shape(points))


def _check_points(dist: Distribution, points: Any) -> None:
    finite = np.isfinite(points)
    if not finite.all():
        first = np.argmin(finite)
        entry, where = np.ravel(points)[first], format_index(first, finite.shape)
        if entry != entry:
            raise ModelError(
                f"the data are missing (NaN){where}; drop the entry, or leave it out with np.ma.masked_invalid"
            )
        raise ModelError(f"the data are {entry}{where}; observe sy.Censored for a value known only by a bound")
    dist.check_data(points)
