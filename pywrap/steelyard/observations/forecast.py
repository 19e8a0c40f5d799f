"""A distribution from a forecaster's quantiles: piecewise Normal on a transformed scale, with limited tails."""

from typing import Any

import numpy as np

from ..distributions import special
from ..distributions.expressions import INF, LOG_ROOT_2PI, expit, select
from ..distributions.parameters import EXTENDED, check_parameter, raise_if_any
from ..errors import ModelError
from .knots import Knots, look_up, validate_knots
from .quadrature import QuadratureResolution, QuadratureRule, build_rounded_rule

# The sigma of a LogNormal tail that is accepted without evidence from the other quantiles.
_DEFAULT_MAX_LOG_SLOPE = 1.0
# A quantile may pass a bound by this fraction of the largest magnitude, as rounding error.
_BOUND_TOLERANCE = 2e-15


class Forecast(Knots):
    """The distribution with a forecaster's or an expert's quantiles, and tails beyond them.

    Between neighbouring quantiles it is the Normal distribution that passes through both. With one bound, that holds
    for the logarithm of the distance from it, and with two for the logit. Each tail continues the outermost pair,
    but is no wider than the other quantiles support. So the quantiles of a Normal give that Normal, and with
    ``lower=0`` three or more quantiles of a LogNormal give that LogNormal.

    Parameters
    ----------
    probs : array_like
        At least two increasing levels between 0 and 1. A level of 0 or 1 sets a bound.
    values : array_like
        The quantile at each level. A repeated value is a point mass, equal to the difference of its levels. A value
        at a bound is a point mass that includes the tail; from there to the next quantile the density is constant.
    lower, upper : float, optional
        The bounds of the support.
    discrete : bool
        Whether the quantity is a count. It is then rounded to the nearest integer, so that each count has a
        probability, whether or not quantiles are tied.

    Examples
    --------
    >>> demand = Forecast([0.1, 0.5, 0.9], [50, 100, 200], lower=0)
    >>> print(f"{demand.ppf(0.99):.0f}")
    352
    >>> cases = Forecast([0.1, 0.5, 0.7, 0.9], [0, 0, 1, 3], lower=0, discrete=True)
    >>> print(f"{cases.cdf(0):.1f}")
    0.6
    """

    _atom_hint = "For counts, pass discrete=True to sy.Forecast; otherwise observe such values as sy.Censored intervals"

    def __init__(self, probs: Any, values: Any, lower: Any = None, upper: Any = None, discrete: bool = False) -> None:
        probs, values = validate_knots("Forecast", probs, values)
        raise_if_any(np.diff(probs, prepend=-1) == 0, "Forecast: probs must increase, but {} is repeated{at}", probs)
        lower = -INF if lower is None else check_parameter(lower, EXTENDED, "Forecast: lower")
        upper = INF if upper is None else check_parameter(upper, EXTENDED, "Forecast: upper")
        if type(lower) is not float or type(upper) is not float:
            raise ModelError("Forecast: lower and upper must be single numbers")
        if not isinstance(discrete, bool | np.bool_):
            raise ModelError(f"Forecast: discrete must be True or False, not {discrete!r:.60}")
        tolerance = _BOUND_TOLERANCE * abs(values).max()
        message = "Forecast: the value {}{at} is not between lower, {}, and upper, {}"
        raise_if_any((values < lower - tolerance) | (values > upper + tolerance), message, values, lower, upper)
        self.probs, self.values = probs, values = probs, np.clip(values, lower, upper)
        self.lower = float(values[0]) if probs[0] == 0 else lower
        self.upper = float(values[-1]) if probs[-1] == 1 else upper
        if discrete:
            self.discrete = True
        is_interior = (probs > 0) & (probs < 1)
        first, last = (values[0], values[0]) if values[0] == values[-1] else (self.lower, self.upper)
        self._set_knots(np.r_[0.0, probs[is_interior], 1.0], np.r_[first, values[is_interior], last])
        self._fit_segments()

    @np.errstate(all="ignore")
    def _fit_segments(self) -> None:
        """Set the line of each Normal segment: the transformed value as a function of the normal score."""
        scores, transformed = special.ndtri(self._probs), self._transform(self._values)
        slopes = np.diff(transformed) / np.diff(scores)
        self._is_normal = np.isfinite(slopes) & (slopes > 0)
        # Without a pair of quantiles to give a slope, a tail is uniform up to its bound, or else standard Normal.
        has_slope = self._is_normal.any()
        slopes[[0, -1]] = slopes[self._is_normal][[0, -1]] if has_slope else 1.0
        if has_slope:
            for index, step, bound, opposite in ((0, -1, self.lower, self.upper), (-1, 1, self.upper, self.lower)):
                outward = step * scores[1:-1][::step], step * transformed[1:-1][::step]
                slopes[index] = min(slopes[index], _compute_max_slope(*outward, abs(bound) < INF, abs(opposite) < INF))
        self._is_normal[[0, -1]] = (
            np.isfinite(transformed[[1, -2]])
            & ~np.array(self._has_mass_at_bounds)
            & (has_slope | np.isinf(self._values[[0, -1]]))
        )
        anchors = np.maximum(np.arange(len(slopes)), 1)
        self._segment_lines = scores[anchors], transformed[anchors], slopes

    def _transform(self, x: Any) -> Any:
        """Map `x` to the scale on which the segments are Normal."""
        if self.upper == INF:
            return x if self.lower == -INF else np.log(x - self.lower)
        return (np.log(x - self.lower) if self.lower > -INF else 0.0) - np.log(self.upper - x)

    def _invert_transform(self, transformed: Any) -> Any:
        if self.upper == INF:
            return transformed if self.lower == -INF else self.lower + np.exp(transformed)
        if self.lower == -INF:
            return self.upper - np.exp(-transformed)
        distance = (self.upper - self.lower) * expit(-abs(transformed))
        return select(transformed < 0, self.lower + distance, self.upper - distance)

    def _compute_score(self, segment: Any, x: Any) -> Any:
        score, transformed, slope = (look_up(column, segment) for column in self._segment_lines)
        return score + (self._transform(x) - transformed) / slope

    def _compute_segment_quantile(self, segment: Any, q: Any, upper: bool) -> Any:
        score, transformed, slope = (look_up(column, segment) for column in self._segment_lines)
        value = self._invert_transform(transformed + slope * ((-1.0 if upper else 1.0) * special.ndtri(q) - score))
        return self._select_normal(segment, value, lambda: Knots._compute_segment_quantile(self, segment, q, upper))

    def _compute_segment_tail(self, segment: Any, x: Any, upper: bool, logarithm: bool) -> Any:
        score = (-1.0 if upper else 1.0) * self._compute_score(segment, x)
        value = special.log_ndtr(score) if logarithm else special.ndtr(score)
        return self._select_normal(
            segment, value, lambda: Knots._compute_segment_tail(self, segment, x, upper, logarithm)
        )

    def _compute_segment_log_density(self, segment: Any, x: Any) -> Any:
        bounds = [bound for bound in (self.lower, self.upper) if abs(bound) < INF]
        value = -0.5 * np.square(self._compute_score(segment, x))
        value = value - look_up(np.log(self._segment_lines[2]) + LOG_ROOT_2PI, segment)
        if bounds:
            jacobian = sum(1.0 / abs(x - bound) for bound in bounds)
            value = select(jacobian == INF, -INF, value + np.log(jacobian))
        return self._select_normal(segment, value, lambda: Knots._compute_segment_log_density(self, segment, x))

    def _select_normal(self, segment: Any, normal_value: Any, compute_uniform_value: Any) -> Any:
        if self._is_normal.all():
            return normal_value
        return select(look_up(self._is_normal, segment) != 0, normal_value, compute_uniform_value)

    def build_rule(self, resolution: QuadratureResolution) -> QuadratureRule:
        if not self.discrete:
            return super().build_rule(resolution)
        continuous = Forecast(self.probs, self.values, self.lower, self.upper)
        return build_rounded_rule(self, continuous, resolution, self._compute_breakpoints(resolution.level))

    def _compute_moments(self) -> tuple[float, float]:
        rule = self.build_rule(QuadratureResolution(4.0, 300.0))
        nodes, weights = rule.nodes.ravel(), rule.weights.ravel()
        mean = weights @ nodes
        return mean, np.sqrt(weights @ np.square(nodes - mean))

    def mean(self) -> Any:
        return self._compute_moments()[0]

    def std(self) -> Any:
        return self._compute_moments()[1]


def _compute_max_slope(scores: np.ndarray, transformed: np.ndarray, has_bound: bool, has_opposite_bound: bool) -> float:
    """Return the largest slope that the quantiles support for the tail beyond the last of them.

    `scores` and `transformed` increase towards that tail. The evidence is the set of secants from the last quantile to
    each of the others, which are all equal if the quantiles are those of one Normal on the transformed scale.
    """
    secants = (transformed[-1] - transformed[:-1]) / (scores[-1] - scores[:-1])
    # Per unit of normal score, a tail advances by at most the range of all quantiles, unless every secant is steeper.
    max_slope = max(transformed[-1] - transformed[0], secants.min())
    if not has_opposite_bound:
        return float(max_slope)
    # Away from a bound the mean grows as exp(slope**2 / 2), so a steep slope needs secants that agree closely.
    # A single secant supports the slope at which the mean would leave a central interval between the two quantiles.
    supported = secants.min() * (1.0 - 2.0 * np.ptp(secants)) if len(secants) > 1 else scores[-1] - scores[0]
    # The logit changes 1 + exp(logit) times as fast as the logarithm of the distance from the opposite bound.
    default = _DEFAULT_MAX_LOG_SLOPE * (1.0 + np.exp(transformed[-1]) if has_bound else 1.0)
    return float(min(max_slope, np.fmax(default, supported)))
