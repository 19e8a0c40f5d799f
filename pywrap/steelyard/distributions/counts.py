"""Unbounded count distributions."""

from typing import Any, ClassVar

import numpy as np

from ..graph import Node, RandomNodeFactory, Shape, get_size, multiply_zero_absorbing
from .base import TailDistribution
from .expressions import (
    HUGE,
    INF,
    LOG_HUGE,
    clamp_shape,
    get_range,
    is_operation,
    is_symbolic,
    log,
    mask_invalid,
    propagate_nan,
    restrict_support,
    select,
    softplus,
)
from .gamma import draw_log_gamma
from .incomplete import compute_beta_tail, compute_gamma_tail, compute_rounded_beta_tail
from .kernels import (
    SADDLE_POINT_THRESHOLD,
    STIRLING_THRESHOLD,
    compute_log_beta_density,
    compute_log_gamma_density,
    compute_log_rising_ratio,
    find_centre,
    log_gamma,
)
from .methods import TAIL_LIMITS
from .parameters import NONNEGATIVE, POSITIVE


def is_large_count(count: Any, *others: Any) -> bool:
    """Whether a formula in this count and these other values needs the saddle-point form."""
    return type(count) is not Node and get_range(count)[1] >= (
        SADDLE_POINT_THRESHOLD if is_symbolic(*others) else STIRLING_THRESHOLD
    )


def compute_log_rate(rate: Any) -> Any:
    """log(rate), clamped when `rate` has overflowed, so that the term -rate dominates."""
    value = log(rate)
    bounded = is_operation(rate, "take") and rate.args[0].op == "exp"
    return value if bounded or get_range(rate)[1] <= HUGE else np.minimum(value, LOG_HUGE)


def compute_log_poisson(k: Any, exposure: Any, rate: Any, log_rate: Any) -> Any:
    """The Poisson(exposure * rate) log probability of counts k that may be huge."""
    centre = None if is_symbolic(k, exposure) else find_centre(np.divide(k, exposure), rate)
    if centre is None:
        return compute_log_gamma_density(k + 1.0, exposure * rate, log(exposure) + log_rate)
    expected, ratio = exposure * centre, np.minimum(rate / centre, HUGE)
    log_ratio = select(ratio < 1e-300, log_rate - log(centre), np.log(ratio))
    return compute_log_gamma_density(k + 1.0, expected, log(expected)) + k * log_ratio - expected * (ratio - 1.0)


class CountDistribution(TailDistribution):
    """A family on 0, 1, 2, ..., whose formula for the tails holds at integers below the upper bound."""

    discrete = True
    support: Any = (0.0, INF)
    _widest_support = (0.0, INF)

    def _compute_interior_tail(self, k: Any, upper: bool, logarithm: bool) -> Any:
        raise NotImplementedError

    def _compute_tail(self, x: Any, upper: bool, logarithm: bool) -> Any:
        k, last = np.floor(x), self.support[1]
        before, after = k < 0.0, k >= last
        value = self._compute_interior_tail(select(before | after, 0.0, k), upper, logarithm)
        value_below, value_above = TAIL_LIMITS["log" * logarithm + ("sf" if upper else "cdf")]
        return select(
            before,
            lambda: value_below + propagate_nan(value),
            select(after, lambda: value_above + propagate_nan(value), value),
        )


class Poisson(CountDistribution):
    """The Poisson distribution with mean `rate`.

    Examples
    --------
    >>> print(Poisson(3).ppf(0.95))
    6.0
    """

    rate: Any

    def __init__(self, rate: Any) -> None:
        self._store_parameters(rate=(rate, NONNEGATIVE))

    def logpdf(self, x: Any) -> Any:
        exposure: Any = 1.0
        rate = self.rate
        if is_operation(rate, "mul"):
            # Known exposures times one unknown rate fold, once the logarithm of the product is split.
            for known, unknown in (rate.args, rate.args[::-1]):
                if type(known) is np.ndarray and known.min() > 0.0:
                    exposure, rate = known, unknown
        log_rate = compute_log_rate(rate)
        if is_large_count(x, rate) or (
            is_symbolic(x) and not x.depends_on_given and get_range(self.rate)[1] >= SADDLE_POINT_THRESHOLD
        ):
            value = compute_log_poisson(x, exposure, rate, log_rate)
        else:
            known = log_gamma(x + 1.0) if type(exposure) is float else log_gamma(x + 1.0) - x * log(exposure)
            value = multiply_zero_absorbing(x, log_rate) - self.rate - known
        return restrict_support(x, 0.0, HUGE, value, integer=True)

    def _compute_interior_tail(self, k: Any, upper: bool, logarithm: bool) -> Any:
        return compute_gamma_tail(k + 1.0, mask_invalid(self.rate), not upper, logarithm)

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        return noise.poisson(self.rate, shape)

    def mean(self) -> Any:
        return mask_invalid(self.rate) + 0.0

    def std(self) -> Any:
        return np.sqrt(self.rate)


class NegativeBinomial(CountDistribution):
    """Counts with the given mean, and variance mean + mean**2 / dispersion.

    Examples
    --------
    >>> print(NegativeBinomial(4, 0.5).std())
    6.0
    """

    _parameter_names: ClassVar[dict[str, str]] = {"mu": "mean"}
    mu: Any
    dispersion: Any

    def __init__(self, mean: Any, dispersion: Any) -> None:
        self._store_parameters(mu=(mean, NONNEGATIVE), dispersion=(dispersion, POSITIVE))

    def _get_trial_parameters(self) -> tuple[Any, Any, Any]:
        """The dispersion, and the success and failure probabilities of the underlying trials."""
        mean = np.minimum(mask_invalid(self.mu), 1e300)
        # Above this dispersion the family equals Poisson to the precision of the incomplete beta function.
        phi = np.minimum(clamp_shape(self.dispersion), np.minimum(1e18 * np.maximum(mean, 1.0), 1e300))
        return phi, phi / (mean + phi), mean / (mean + phi)

    def logpdf(self, x: Any) -> Any:
        if is_large_count(x, self.mu, self.dispersion) or (is_symbolic(x) and is_large_count(self.mu, x)):
            phi, p, q = self._get_trial_parameters()
            log_p = log(phi) - log(self.mu + phi)
            value = compute_log_beta_density(phi, x + 1.0, p, q, log_p, log(q)) + log_p - log(x + phi)
        else:
            phi, log_mean = clamp_shape(self.dispersion), compute_log_rate(self.mu)
            log1p_ratio = softplus(log_mean - log(phi))
            if get_size(log1p_ratio) == 1:
                value = multiply_zero_absorbing(x, log_mean - log1p_ratio) - phi * log1p_ratio
            else:
                value = multiply_zero_absorbing(x, log_mean) + (-x - phi) * log1p_ratio
            value = value + compute_log_rising_ratio(phi, x) - log_gamma(x + 1.0)
        return restrict_support(x, 0.0, HUGE, value, integer=True)

    def _compute_interior_tail(self, k: Any, upper: bool, logarithm: bool) -> Any:
        phi, p, q = self._get_trial_parameters()
        if not logarithm and not is_symbolic(p, k):
            return compute_rounded_beta_tail(phi, k + 1.0, p, q, upper)
        return compute_beta_tail(phi, k + 1.0, log(p) - log(q), upper, logarithm)

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        phi = clamp_shape(self.dispersion)
        if get_range(phi)[0] >= 1.0:
            return noise.poisson(self.mu * (noise.gamma(phi, shape) / phi), shape)
        return noise.poisson(np.exp(log(self.mu) - log(phi) + draw_log_gamma(noise, phi, shape)), shape)

    def mean(self) -> Any:
        return mask_invalid(self.mu) + propagate_nan(mask_invalid(self.dispersion))

    def std(self) -> Any:
        return np.sqrt(self.mu) * np.sqrt(1.0 + self.mu / clamp_shape(self.dispersion))
