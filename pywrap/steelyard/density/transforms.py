"""Maps each unknown to unconstrained coordinates. These are the base coordinates, which have no fitted parameters.

A positive unknown is represented by its logarithm and a bounded one by its logit. An unknown whose prior has an
unknown location or scale is represented by its standard score, which is the non-centred form. A discrete unknown is
its coordinate rounded to the nearest integer.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..distributions import Beta, Cauchy, Dirichlet, Distribution, Gamma, InverseGamma, StudentT
from ..errors import ModelError
from ..graph import (
    Node,
    RandomNodeFactory,
    Shape,
    as_value,
    broadcast_to,
    build_operation,
    build_weighted_sum,
    multiply_zero_absorbing,
)
from ..graph.elementwise import softplus
from ..modelling import Unknown

# The graph of a stick-breaking transform grows with the number of categories.
_MAX_STICK_COUNT = 128


class TransformResult(NamedTuple):
    """An unknown as a function of its coordinates."""

    value: Any
    log_prior: Any  # Of the coordinates, so it includes the Jacobian.
    # The proper density that `draw` samples, if that is not the prior.
    log_reference: Any = None


class LocationScale(NamedTuple):
    location: Any
    scale: Any


class PseudoObservation(NamedTuple):
    """A Normal factor that represents the data's effect on an unknown."""

    precision: Any
    center: Any


def compute_conditional(location: Any, scale: Any, precision: Any, center: Any) -> tuple[Any, Any]:
    """The mean and variance of a standard Normal score (x - location) / scale, given a pseudo-observation of x."""
    variance = 1.0 / (1.0 + multiply_zero_absorbing(precision, np.square(scale)))
    return multiply_zero_absorbing(precision, (center - location) * scale) * variance, variance


def get_unconstrained_size(unknown: Unknown) -> int:
    """The number of coordinates."""
    node = unknown.node
    return node.size - node.size // node.shape[-1] if unknown.prior.simplex else node.size


class Transform:
    """The base coordinates of one unknown.

    Attributes
    ----------
    shape : tuple of int
        Of the coordinates.
    standardization : LocationScale or None
        If not None, the unconstrained value is location + scale * coordinate, and one of the two is unknown.
    """

    def __init__(self, unknown: Unknown) -> None:
        self.unknown, self._prior = unknown, unknown.prior
        self.shape: Shape = unknown.node.shape
        if unknown.prior.simplex:
            self.shape = (*self.shape[:-1], self.shape[-1] - 1)
            self._prior = _get_stick_prior(unknown.prior) or unknown.prior
        self._standard_prior: Distribution | None = None
        self.standardization = None
        if (exact := _get_location_scale(self._prior)) is None:
            self.standardization = _approximate_location_scale(self._prior)
        elif Node in map(type, exact):
            self.standardization, self._standard_prior = exact, self._prior.standard()

    def constrain(self, coordinates: Any) -> TransformResult:
        """The unknown at `coordinates`, which have the shape `shape`."""
        prior = self._prior
        if prior.discrete:
            integer = np.floor(coordinates + 0.5)
            return TransformResult(_clip_to_support(prior, integer), _sum_log_density(prior, integer))
        if not prior.proper:
            value, log_jacobian = constrain_to_support(prior, coordinates)
            log_prior = _sum_log_density(prior, value) + build_weighted_sum(log_jacobian)
            if not self.is_unbounded:
                # Where the value has overflowed, the Jacobian would go on growing while the likelihood is constant.
                log_prior = np.where(build_weighted_sum(coordinates > 700.0) > 0.0, -math.inf, log_prior)
            return TransformResult(value, log_prior, _sum_log_density(self._get_reference(), coordinates))
        if prior.simplex:
            return _constrain_simplex(prior, coordinates, self.shape)
        unconstrained, log_scale = coordinates, 0.0
        if self.standardization is not None:
            location, scale = self.standardization
            unconstrained = location + scale * coordinates
            if (standard := self._standard_prior) is not None:
                # The density of the score is exact even where location + scale * score rounds to the location.
                standard_value, log_jacobian = constrain_to_support(standard, coordinates)
                log_prior = build_weighted_sum(standard.logpdf(standard_value) + log_jacobian)
                return TransformResult(constrain_to_support(standard, unconstrained)[0], log_prior)
            log_scale = np.log(scale)
        value, log_jacobian = constrain_to_support(prior, unconstrained)
        log_prior = _sum_log_density(prior, value) + build_weighted_sum(log_jacobian + log_scale)
        return TransformResult(_break_sticks(unconstrained) if self.unknown.prior.simplex else value, log_prior)

    def draw(self, noise: RandomNodeFactory) -> tuple[Any, Any]:
        """A draw from the prior, or from the reference density if there is one, and its coordinates."""
        prior = self._prior
        if not prior.proper:
            coordinates = self._get_reference().draw(noise, self.shape)
            return self.constrain(coordinates).value, coordinates
        if (standard := self._standard_prior) is not None:
            coordinates = unconstrain(standard, standard.draw(noise, self.shape))
            return self.constrain(coordinates).value, coordinates
        value = self.unknown.draw if prior is self.unknown.prior else prior.draw(noise, self.shape)
        if prior.discrete:
            return value, value + 0.999999 * (noise.uniform(self.shape) - 0.5)
        if prior.simplex:
            logs = np.maximum(np.log(value), -1e300)
            return value, logs[..., :-1] - logs[..., -1:]
        coordinates = unconstrain(prior, value)
        if self.unknown.prior.simplex:
            value = _break_sticks(coordinates)
        if self.standardization is not None:
            coordinates = (coordinates - self.standardization.location) / self.standardization.scale
        return value, coordinates

    def _get_reference(self) -> Distribution:
        """The density of the coordinates that replaces an improper prior as the start of tempering.

        Its tails are polynomial, so that subtracting its logarithm from the likelihood loses no precision.
        """
        return Cauchy(0.0, 1.0) if self.is_unbounded else StudentT(4.0, 0.0, 2.0)

    @property
    def is_unbounded(self) -> bool:
        return all(bound is None for bound in get_support_bounds(self._prior))

    @property
    def is_approximately_standardized(self) -> bool:
        return self.standardization is not None and self._standard_prior is None

    @property
    def fixed_location_scale(self) -> LocationScale | None:
        """The constant location and scale of a prior over all real numbers, if it has them."""
        pair = _get_location_scale(self._prior)
        return pair if pair is not None and self.standardization is None and self.is_unbounded else None


class ObservedTransform(Transform):
    """The standard score of an unbounded location-scale unknown, given an exact pseudo-observation of it.

    The prior of that score is itself a funnel, so samplers start from a reference density: the prior's standard form.
    """

    def __init__(self, unknown: Unknown, observation: PseudoObservation) -> None:
        super().__init__(unknown)
        self._standard_prior = unknown.prior.standard()
        location, scale = unknown.prior.location_scale()  # type: ignore[misc]
        self._mean, variance = compute_conditional(location, scale, *observation)
        self._sd = broadcast_to(np.sqrt(variance), self.shape)
        self.standardization = LocationScale(location + scale * self._mean, scale * self._sd)

    def constrain(self, coordinates: Any) -> TransformResult:
        value, log_reference, _ = super().constrain(coordinates)
        log_prior = self.unknown.prior.standard().logpdf(self._mean + self._sd * coordinates) + np.log(self._sd)
        return TransformResult(value, build_weighted_sum(log_prior), log_reference)


def _sum_log_density(prior: Distribution, value: Any) -> Any:
    return build_weighted_sum(as_value(prior.logpdf(value)))


def _get_location_scale(prior: Distribution) -> LocationScale | None:
    # A user's subclass may override the density and still inherit `location_scale`.
    pair = prior.location_scale() if type(prior).__module__.startswith("steelyard") else None
    return None if pair is None else LocationScale(*pair)


def _approximate_log_gamma_moments(shape: Any) -> tuple[Any, Any]:
    """The mean and variance of the log of a Gamma(shape, 1) variable: digamma and trigamma, to a few percent."""
    shape = np.maximum(shape, 1e-100)  # Keeps the variance finite.
    return np.log(shape + 0.5) - 1.0 / shape, 1.0 / np.square(shape) + 1.0 / (shape + 0.5)


def _approximate_location_scale(prior: Distribution) -> LocationScale | None:
    """The approximate mean and sd of the unconstrained value, for a gamma or beta prior with an unknown shape.

    The log of a gamma variable has a tail of length 1 / shape, so an unknown shape makes a funnel.
    """
    if type(prior) is Beta and Node in (type(prior.a), type(prior.b)):
        (mean_a, variance_a), (mean_b, variance_b) = map(_approximate_log_gamma_moments, (prior.a, prior.b))
        return LocationScale(mean_a - mean_b, np.sqrt(variance_a + variance_b))
    if (type(prior) is Gamma or type(prior) is InverseGamma) and type(prior.shape) is Node:
        mean, variance = _approximate_log_gamma_moments(prior.shape)
        location = mean - np.log(prior.rate) if isinstance(prior, Gamma) else np.log(prior.scale) - mean
        return LocationScale(location, np.sqrt(variance))
    return None


def _get_stick_prior(prior: Distribution) -> Beta | None:
    """The independent stick-breaking fractions of a Dirichlet with unknown concentrations."""
    if type(prior) is not Dirichlet or type(prior.alpha) is not Node:
        return None
    if not 1 < prior.alpha.shape[-1] <= _MAX_STICK_COUNT:
        return None
    return Beta(prior.alpha[..., :-1], np.cumsum(prior.alpha[..., :0:-1], axis=-1)[..., ::-1])


def _break_sticks(logits: Any) -> Any:
    """The simplex whose stick-breaking fractions have these logits."""
    zeros = np.zeros((*logits.shape[:-1], 1))
    log_remainders = np.concatenate([zeros, np.cumsum(-softplus(logits), axis=-1)], axis=-1)
    return np.exp(log_remainders + np.concatenate([-softplus(-logits), zeros], axis=-1))


def _constrain_simplex(prior: Distribution, coordinates: Any, shape: Shape) -> TransformResult:
    """The coordinates are the logs of the parts over the last part."""
    logits = np.concatenate([coordinates, np.zeros((*shape[:-1], 1))], axis=-1)
    logs = logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)
    value = np.exp(logs)
    return TransformResult(value, _sum_log_density(prior, value) + build_weighted_sum(logs))


def get_support_bounds(prior: Distribution) -> tuple[Any, Any]:
    """The bounds of the continuous range, each None if it is infinite. Integer k occupies [k, k + 1)."""
    lower, upper = map(as_value, prior.support)
    bounds = []
    for bound in (lower, upper + 1.0 if prior.discrete else upper):
        finite = type(bound) is Node or (math.isfinite(bound) if type(bound) is float else np.isfinite(bound))
        if type(finite) is not bool and finite.any() != finite.all():
            raise ModelError("the prior is bounded for some elements only; sample those separately")
        bounds.append(bound if (finite if type(finite) is bool else finite.all()) else None)
    return bounds[0], bounds[1]


def _clip_to_support(prior: Distribution, integer: Any) -> Any:
    """The nearest supported integer. The rest of the model relies on the bounds even where the prior is 0."""
    lower, upper = get_support_bounds(prior)
    integer = integer if lower is None else np.maximum(integer, lower)
    return integer if upper is None else np.minimum(integer, upper - 1.0)


def constrain_to_support(prior: Distribution, unconstrained: Any) -> tuple[Any, Any]:
    """The value in the prior's continuous range, and log |d value / d unconstrained|."""
    lower, upper = get_support_bounds(prior)
    if lower is None and upper is None:
        return unconstrained, 0.0
    if lower is None or upper is None:
        return lower + np.exp(unconstrained) if upper is None else upper - np.exp(unconstrained), unconstrained
    span = upper - lower
    if type(span) is float and min(-lower, upper) > 1e6:
        # An offset from either bound would lose the digits of a value near 0.
        value = (0.5 * lower + 0.5 * upper) + 0.5 * span * np.tanh(0.5 * unconstrained)
    else:
        value = lower + span * build_operation("expit", unconstrained)
    return value, build_operation("log", span) - (unconstrained + 2.0 * softplus(-unconstrained))


def constrain_to_integer(prior: Distribution, unconstrained: Any) -> TransformResult:
    """A discrete unknown as the floor of a continuous one, whose density is constant between integers."""
    value, log_jacobian = constrain_to_support(prior, unconstrained)
    integer = _clip_to_support(prior, np.floor(value))
    return TransformResult(integer, _sum_log_density(prior, integer) + build_weighted_sum(log_jacobian))


def unconstrain(prior: Distribution, value: Node) -> Any:
    """The inverse of `constrain_to_support`. A value that has rounded to a bound is moved just inside it."""
    lower, upper = get_support_bounds(prior)
    if lower is None and upper is None:
        return value
    logs = [
        distance.args[0] if distance.op == "exp" else np.maximum(np.log(distance), -740.0)
        for distance in (None if lower is None else value - lower, None if upper is None else upper - value)
        if distance is not None
    ]
    if len(logs) == 1:
        return logs[0]
    return value.args[0] if value.op == "expit" and type(lower) is type(upper) is float else logs[0] - logs[1]
