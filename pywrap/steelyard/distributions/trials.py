"""Successes in a number of trials."""

import math
from typing import Any

import numpy as np

from ..errors import ModelError
from ..graph import Node, RandomNodeFactory, Shape, multiply_zero_absorbing, take
from . import special
from .callbacks import call_numerically
from .counts import CountDistribution, compute_log_poisson, is_large_count
from .expressions import (
    HUGE,
    INF,
    clamp_shape,
    expit,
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
from .gamma import draw_beta
from .incomplete import compute_beta_tail, compute_rounded_beta_tail, convert_logit_to_tail
from .kernels import compute_log_beta_density, compute_log_gamma_density, compute_log_rising_ratio, log_choose
from .parameters import COUNT, EXTENDED, POSITIVE, PROBABILITY, require_exactly_one

MAX_TRIALS = 10**7
_MAX_TRACED_TERMS = 2**15
_LOG_ZERO = -1e300


def _varies_by_datum(value: Any) -> bool:
    return type(value) is Node and value.size > 1 and value.op != "take"


def _compute_log_binomial(k: Any, n: Any, p: Any, q: Any, log_p: Any, log_q: Any) -> Any:
    """The saddle-point form: two Poisson counts, given their sum."""
    log_normalizer = compute_log_gamma_density(n + 1.0, n, log(n))
    return compute_log_poisson(k, n, p, log_p) + compute_log_poisson(n - k, n, q, log_q) - log_normalizer


class TrialDistribution(CountDistribution):
    """A family with a success probability, given as `p` or as `logit`."""

    p: Any = None
    logit: Any = None

    def _store_probability(self, p: Any, logit: Any, **others: Any) -> None:
        require_exactly_one(type(self).__name__, p=p, logit=logit)
        if logit is None:
            self._store_parameters(**others, p=(p, PROBABILITY))
        else:
            self._store_parameters(**others, logit=(logit, EXTENDED))

    def _get_logit(self) -> Any:
        """The logit, if it is known without a logarithm."""
        return self.p.args[0] if is_operation(self.p, "expit") else self.logit

    def _get_probit(self) -> Any:
        """z, if p is Φ(z), which rounds to 1 from z = 8.3."""
        return self.p.args[0] if is_operation(self.p, "ufunc") and self.p.attributes.__name__ == "ndtr" else None

    def _compute_probabilities(self) -> tuple[Any, Any]:
        if (logit := self._get_logit()) is not None:
            return expit(logit), expit(-logit)
        p = mask_invalid(self.p, 0.0, 1.0)
        return p, 1.0 - p

    def _compute_log_probabilities(self) -> tuple[Any, Any]:
        if (logit := self._get_logit()) is not None:
            return -softplus(-logit), -softplus(logit)
        if (probit := self._get_probit()) is not None:
            return special.log_ndtr(probit), special.log_ndtr(-probit)
        return log(self.p), np.log1p(-self.p)


class Bernoulli(TrialDistribution):
    """1 with probability `p`, and otherwise 0. Give `p`, or `logit`, which is log(p / (1 - p)).

    Examples
    --------
    >>> print(Bernoulli(logit=0).mean())
    0.5
    """

    support = (0.0, 1.0)

    def __init__(self, p: Any = None, *, logit: Any = None) -> None:
        self._store_probability(p, logit)

    def logpdf(self, x: Any) -> Any:
        logit = self._get_logit()
        if _varies_by_datum(logit):
            value = -softplus((1.0 - 2.0 * x) * logit)
        elif _varies_by_datum(probit := self._get_probit()):
            value = special.log_ndtr((2.0 * x - 1.0) * probit)
        elif logit is None and _varies_by_datum(self.p):
            value = np.log((1.0 - x) + (2.0 * x - 1.0) * mask_invalid(self.p, 0.0, 1.0))
        else:
            log_p, log_q = self._compute_log_probabilities()
            value = multiply_zero_absorbing(x, log_p) + multiply_zero_absorbing(1.0 - x, log_q)
        return restrict_support(x, 0.0, 1.0, value, integer=True)

    def _compute_interior_tail(self, k: Any, upper: bool, logarithm: bool) -> Any:
        if not logarithm:
            return self._compute_probabilities()[not upper] + propagate_nan(k)
        return (
            self._compute_log_probabilities()[not upper]
            + propagate_nan(self._compute_probabilities()[0])
            + propagate_nan(k)
        )

    def _compute_quantile(self, q: Any, upper: bool) -> Any:
        success, failure = self._compute_probabilities()
        return select(q < success if upper else q > failure, 1.0, 0.0) + propagate_nan(q + success)

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        # Unlike a comparison, this keeps a NaN.
        return np.floor(np.minimum(self._compute_probabilities()[0] + noise.uniform(shape), 1.0))

    def mean(self) -> Any:
        return self._compute_probabilities()[0]

    def std(self) -> Any:
        p, q = self._compute_probabilities()
        return np.sqrt(p * q)


class Binomial(TrialDistribution):
    """The number of successes in `n` trials. Give their probability as `p`, or as `logit`.

    Examples
    --------
    >>> print(Binomial(4, 0.5).cdf(1))
    0.3125
    """

    n: Any

    def __init__(self, n: Any, p: Any = None, *, logit: Any = None) -> None:
        self._store_probability(p, logit, n=(n, COUNT))

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, self.n

    def logpdf(self, x: Any) -> Any:
        n, logit = mask_invalid(self.n, 0.0, HUGE, integer=True), self._get_logit()
        # Terms cancel only when successes and failures are both many.
        smaller_count = n if type(x) is Node else x if type(n) is Node else np.minimum(x, n - x)
        if is_large_count(smaller_count, x, n, self.p, logit) and not (type(x) is Node and x.depends_on_given):
            value = _compute_log_binomial(x, n, *self._compute_probabilities(), *self._compute_log_probabilities())
        elif _varies_by_datum(logit):
            # One softplus gives both log probabilities.
            linear = multiply_zero_absorbing(select(logit < 0.0, x, x - n), logit)
            value = linear - n * softplus(-abs(logit)) + log_choose(n, x)
        else:
            log_p, log_q = self._compute_log_probabilities()
            value = multiply_zero_absorbing(x, log_p) + multiply_zero_absorbing(n - x, log_q) + log_choose(n, x)
        return restrict_support(x, 0.0, n, value, integer=True)

    def _compute_interior_tail(self, k: Any, upper: bool, logarithm: bool) -> Any:
        failures = np.maximum(mask_invalid(self.n, 0.0, HUGE, integer=True) - k, 1.0)
        if not logarithm and not is_symbolic(failures, self.p, self.logit):
            return compute_rounded_beta_tail(k + 1.0, failures, *self._compute_probabilities(), not upper)
        if (logit := self._get_logit()) is None:
            logit = np.subtract(*self._compute_log_probabilities())
        return compute_beta_tail(k + 1.0, failures, logit, not upper, logarithm)

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        return noise.binomial(self.n, self.p if self.logit is None else expit(self.logit), shape)

    def mean(self) -> Any:
        return mask_invalid(self.n, 0.0, HUGE, integer=True) * self._compute_probabilities()[0]

    def std(self) -> Any:
        return np.sqrt(self.mean() * self._compute_probabilities()[1])


class BetaBinomial(CountDistribution):
    """Binomial(n, p), where p is Beta(a, b).

    Examples
    --------
    >>> print(f"{BetaBinomial(9, 1, 1).cdf(2):.4f}")
    0.3000
    """

    _summed_tails = True
    n: Any
    a: Any
    b: Any

    def __init__(self, n: Any, a: Any, b: Any) -> None:
        self._store_parameters(n=(n, COUNT), a=(a, POSITIVE), b=(b, POSITIVE))

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, self.n

    def _get_valid_parameters(self) -> tuple[Any, Any, Any]:
        return mask_invalid(self.n, 0.0, HUGE, integer=True), clamp_shape(self.a), clamp_shape(self.b)

    def logpdf(self, x: Any) -> Any:
        n, a, b = self._get_valid_parameters()
        failures = n - x
        if is_large_count(n, x, a, b):
            # Bayes' rule, at the posterior mean of p: likelihood times prior over posterior. Above the cap the
            # family is binomial to the last digit.
            shrink = np.minimum(1e12 * np.maximum(n, 1e6) / (a + b), 1.0)
            a, b = a * shrink, b * shrink
            p, q = (a + x) / (a + b + n), (b + failures) / (a + b + n)
            point = p, q, log(p), log(q)
            value = (
                _compute_log_binomial(x, n, *point)
                + compute_log_beta_density(a, b, *point)
                - compute_log_beta_density(a + x, b + failures, *point)
            )
        else:
            log_odds = log(a) - log(b)
            binomial = log_choose(n, x) - x * softplus(-log_odds) - failures * softplus(log_odds)
            value = (
                binomial
                + compute_log_rising_ratio(a, x)
                + compute_log_rising_ratio(b, failures)
                - compute_log_rising_ratio(a + b, n)
            )
        return restrict_support(x, 0.0, n, value, integer=True)

    def _compute_interior_tail(self, k: Any, upper: bool, logarithm: bool) -> Any:
        logit = self._build_tail_logit(k) if is_symbolic(self.a, self.b) and not is_symbolic(self.n) else None
        if logit is None:
            logit = call_numerically(_sum_tail_logit, self, k)
        return convert_logit_to_tail(logit, upper, logarithm)

    def _compute_quantile(self, q: Any, upper: bool) -> Any:
        _check_trials(0.0 if is_symbolic(self.n) else get_range(self.n)[1])
        return super()._compute_quantile(q, upper)

    def _build_tail_logit(self, k: Any) -> Any:
        """log(cdf(k) / sf(k)) as sums over all the values, or None if the table of terms would be too large."""
        if not (self.batch_shape or is_symbolic(k)) and (distinct := np.unique(k)).size < np.size(k):
            logit = self._build_tail_logit(distinct)
            return None if logit is None else take(logit, np.searchsorted(distinct, k))
        shape = np.broadcast_shapes(self.batch_shape, np.shape(k))
        value_count = get_range(self.n)[1] + 1.0
        if not 1.0 <= value_count * math.prod(shape) <= _MAX_TRACED_TERMS:
            return None
        values = np.arange(value_count).reshape((-1,) + (1,) * len(shape))
        # A finite floor keeps the derivative of logaddexp defined where both of its terms are excluded.
        terms = np.maximum(self.logpdf(values), _LOG_ZERO)
        below, above = (np.logaddexp.reduce(select(mask, terms, _LOG_ZERO)) for mask in (values <= k, values > k))
        return below - above + propagate_nan(k)

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        return noise.binomial(self.n, draw_beta(noise, self.a, self.b, shape), shape)

    def mean(self) -> Any:
        n, a, b = self._get_valid_parameters()
        return n * (a / (a + b))

    def std(self) -> Any:
        n, a, b = self._get_valid_parameters()
        return np.sqrt(self.mean() * (b / (a + b)) * ((a + b + n) / (a + b + 1.0)))


def _check_trials(n: float) -> None:
    if n > MAX_TRIALS:
        raise ModelError(
            f"the cdf of BetaBinomial is a sum over n, limited to {MAX_TRIALS:,}, but n is {n:.0f}; "
            "use a Beta distribution for the proportion of successes"
        )


def _sum_tail_logit(dist: BetaBinomial, k: Any) -> Any:
    """log(cdf(k) / sf(k)) for constants, from a table of all the probabilities."""
    shape = np.broadcast_shapes(dist.batch_shape, np.shape(k))
    last = np.max(np.where(np.isfinite(dist.n), dist.n, 0.0), initial=1.0)
    _check_trials(last)
    # The table is built in chunks, so that many distributions at once take little memory.
    step = max(2**20 // max(math.prod(dist.batch_shape), 1), 1)
    below, above = np.full(shape, -INF), np.full(shape, -INF)
    for start in range(0, int(last) + 1, step):
        values = np.arange(start, min(start + step, last + 1)).reshape((-1,) + (1,) * len(shape))
        terms = dist.logpdf(values)
        log_zero = np.full((1, *terms.shape[1:]), -INF)
        prefix_sums = np.logaddexp.accumulate(np.concatenate([log_zero, terms]))
        suffix_sums = np.logaddexp.accumulate(np.concatenate([log_zero, terms[::-1]]))[::-1]
        split_index = np.clip(np.nan_to_num(np.broadcast_to(k, shape)) + 1 - start, 0, len(terms)).astype(int)[None]
        below = np.logaddexp(below, np.take_along_axis(prefix_sums, split_index, 0)[0])
        above = np.logaddexp(above, np.take_along_axis(suffix_sums, split_index, 0)[0])
    return below - above + propagate_nan(k + dist.mean())
