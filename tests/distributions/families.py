"""The table of univariate families: textbook formulas in mpmath, and the parameters to try them at."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import mpmath
import numpy as np
from scipy import stats

import steelyard as sy
from steelyard import compiler, graph

mp = mpmath.mp.clone()
mp.dps = 50
log, exp, lgamma, pi = mp.log, mp.exp, mp.loggamma, mp.pi


@dataclass(eq=False)
class Family:
    name: str
    build: Callable
    logpdf: Callable  # (x, *parameters), inside the support
    tails: Callable  # (x, *parameters) -> cdf, sf; neither by subtracting from 1 where it is small
    scipy: Callable
    ordinary: list  # Two or more parameter sets.
    invalid: tuple  # An invalid value for each parameter.
    extreme: list = field(default_factory=list)
    integer_indices: tuple = ()  # The parameters that are integers, and so have no derivative.


def log_beta(a, b):
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def log_choose(n, k):
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def compute_beta_tails(a, b, x, y):
    return mp.betainc(a, b, 0, x, regularized=True), mp.betainc(b, a, 0, y, regularized=True)


def compute_gamma_tails(a, y):
    above = mp.gammainc(a, y, mp.inf, regularized=True)
    return mp.gammainc(a, 0, y, regularized=True) if y < a else 1 - above, above


def build_symmetric_tails(cdf):
    return lambda x, *p: (cdf((x - p[-2]) / p[-1], *p[:-2]), cdf((p[-2] - x) / p[-1], *p[:-2]))


def compute_t_cdf(z, df):
    tail = mp.betainc(df / 2, 0.5, 0, df / (df + z * z), regularized=True) / 2
    return tail if z < 0 else 1 - tail


def build_hazard_tails(hazard):
    return lambda *args: (-mp.expm1(-hazard(*args)), exp(-hazard(*args)))


def build_summed_tails(logpdf, last):
    @functools.cache
    def compute_terms(*p):
        return [exp(logpdf(mp.mpf(k), *p)) for k in range(int(last(*p)) + 1)]

    def tails(x, *p):
        terms = compute_terms(*p)
        return mp.fsum(terms[: int(x) + 1]), mp.fsum(terms[int(x) + 1 :])

    return tails


def compute_normal_logpdf(x, mu, sigma):
    return -(((x - mu) / sigma) ** 2) / 2 - log(sigma) - log(2 * pi) / 2


def compute_gamma_logpdf(x, a, rate):
    return (a - 1) * log(x) - rate * x + a * log(rate) - lgamma(a)


def compute_binomial_logpdf(k, n, p):
    return log_choose(n, k) + k * log(p) + (n - k) * mp.log1p(-p)


def compute_binomial_logit_logpdf(k, n, t):
    return log_choose(n, k) - k * mp.log1p(exp(-t)) - (n - k) * mp.log1p(exp(t))


def compute_beta_binomial_logpdf(k, n, a, b):
    return log_choose(n, k) + log_beta(a + k, b + n - k) - log_beta(a, b)


def compute_categorical_logpdf(k, p, q):
    return log([p, q, 1 - p - q][int(k)])


def compute_normal_mass(lower, upper):
    return mp.ncdf(-lower) - mp.ncdf(-upper) if lower > 0 else mp.ncdf(upper) - mp.ncdf(lower)


def compute_truncated_normal_tails(x, mu, sigma, lower, upper):
    with mp.workdps(400 if abs(x - lower) < 1e-25 else 50):  # Enough digits for 1e-300 from the bound.
        lower, x, upper = ((value - mu) / sigma for value in (lower, x, upper))
        return [compute_normal_mass(*bounds) / compute_normal_mass(lower, upper) for bounds in ((lower, x), (x, upper))]


def compute_poisson_logpdf(k, rate):
    return k * log(rate) - rate - lgamma(k + 1)


def compute_poisson_tail(lower, rate):
    return mp.gammainc(lower, 0, rate, regularized=True) if lower > 0 else mp.mpf(1)


def stack_columns(*entries):
    shape = np.broadcast_shapes(*map(np.shape, entries))
    return np.stack([np.broadcast_to(entry, shape) for entry in entries], axis=-1)


def expit(t):
    return 1 / (1 + np.exp(-t))


def build_scipy_table(logpmf, values):
    return stats.rv_discrete(values=(values, [float(exp(logpmf(mp.mpf(int(k))))) for k in values]))


LOC_SCALE = [(1.5, 2.0), (-3.0, 0.25)]
EXTREME_LOC_SCALE = [(0.0, 1e-200), (1e8, 1.0), (0.0, 1e200)]
INVALID_LOC_SCALE = (np.nan, -1.0)

FAMILIES = [
    Family(
        "Normal",
        sy.Normal,
        compute_normal_logpdf,
        build_symmetric_tails(mp.ncdf),
        stats.norm,
        LOC_SCALE,
        INVALID_LOC_SCALE,
        EXTREME_LOC_SCALE,
    ),
    Family(
        "StudentT",
        sy.StudentT,
        lambda x, v, m, s: -log_beta(v / 2, 0.5) - log(v * s * s) / 2 - (v + 1) / 2 * mp.log1p(((x - m) / s) ** 2 / v),
        build_symmetric_tails(compute_t_cdf),
        stats.t,
        [(4.5, 1.0, 2.0), (1.5, -1.0, 0.5), (300.0, 0.0, 1.0)],
        (-3.0, *INVALID_LOC_SCALE),
        [(0.1, 0.0, 1.0), (1e6, 0.0, 1.0), (1e15, 0.0, 1.0), (1e30, 2.0, 3.0)],
    ),
    Family(
        "Cauchy",
        sy.Cauchy,
        lambda x, m, s: -log(pi * s * (1 + ((x - m) / s) ** 2)),
        build_symmetric_tails(lambda z: mp.atan2(1, -z) / pi),
        stats.cauchy,
        LOC_SCALE,
        INVALID_LOC_SCALE,
        EXTREME_LOC_SCALE,
    ),
    Family(
        "Laplace",
        sy.Laplace,
        lambda x, m, s: -abs(x - m) / s - log(2 * s),
        build_symmetric_tails(lambda z: exp(z) / 2 if z < 0 else 1 - exp(-z) / 2),
        stats.laplace,
        LOC_SCALE,
        INVALID_LOC_SCALE,
        EXTREME_LOC_SCALE,
    ),
    Family(
        "Logistic",
        sy.Logistic,
        lambda x, m, s: -log(4 * s * mp.cosh((x - m) / s / 2) ** 2),
        build_symmetric_tails(lambda z: 1 / (1 + exp(-z))),
        stats.logistic,
        LOC_SCALE,
        INVALID_LOC_SCALE,
        EXTREME_LOC_SCALE,
    ),
    Family(
        "LogNormal",
        sy.LogNormal,
        lambda x, m, s: compute_normal_logpdf(log(x), m, s) - log(x),
        lambda x, *p: build_symmetric_tails(mp.ncdf)(log(x), *p),
        lambda m, s: stats.lognorm(s, scale=np.exp(m)),
        LOC_SCALE,
        INVALID_LOC_SCALE,
        [(0.0, 1e-4), (100.0, 10.0)],
    ),
    Family(
        "HalfNormal",
        sy.HalfNormal,
        lambda x, s: compute_normal_logpdf(x, 0, s) + log(2),
        lambda x, s: (mp.erf(x / s / mp.sqrt(2)), 2 * mp.ncdf(-x / s)),
        lambda s: stats.halfnorm(0, s),
        [(2.0,), (0.3,)],
        (-1.0,),
        [(1e-200,), (1e200,)],
    ),
    Family(
        "HalfCauchy",
        sy.HalfCauchy,
        lambda x, s: -log(pi / 2 * s * (1 + (x / s) ** 2)),
        lambda x, s: (mp.atan2(x, s) * 2 / pi, mp.atan2(s, x) * 2 / pi),
        lambda s: stats.halfcauchy(0, s),
        [(2.0,), (0.3,)],
        (-1.0,),
        [(1e-200,), (1e200,)],
    ),
    Family(
        "Exponential",
        lambda r: sy.Exponential(rate=r),
        lambda x, r: log(r) - r * x,
        build_hazard_tails(lambda x, r: r * x),
        lambda r: stats.expon(0, 1 / r),
        [(2.0,), (0.3,)],
        (-1.0,),
        [(1e-200,), (1e200,)],
    ),
    Family(
        "Exponential-scale",
        lambda s: sy.Exponential(scale=s),
        lambda x, s: -log(s) - x / s,
        build_hazard_tails(lambda x, s: x / s),
        lambda s: stats.expon(0, s),
        [(2.0,), (0.3,)],
        (-1.0,),
    ),
    Family(
        "Weibull",
        sy.Weibull,
        lambda x, k, s: log(k / s) + (k - 1) * log(x / s) - (x / s) ** k,
        build_hazard_tails(lambda x, k, s: (x / s) ** k),
        lambda k, s: stats.weibull_min(k, scale=s),
        [(2.5, 3.0), (0.7, 0.5), (1.0, 2.0)],
        (-1.0, -1.0),
        [(0.05, 1.0), (1e4, 1e5)],
    ),
    Family(
        "Pareto",
        sy.Pareto,
        lambda x, a, s: log(a / x) - a * log(x / s),
        build_hazard_tails(lambda x, a, s: a * log(x / s)),
        lambda a, s: stats.pareto(a, scale=s),
        [(3.5, 2.0), (1.5, 0.5)],
        (-1.0, -1.0),
        [(0.05, 1e-10), (1e9, 1e5)],
    ),
    Family(
        "Gamma",
        lambda a, r: sy.Gamma(a, rate=r),
        compute_gamma_logpdf,
        lambda x, a, r: compute_gamma_tails(a, r * x),
        lambda a, r: stats.gamma(a, scale=1 / r),
        [(3.0, 2.0), (0.4, 0.5), (1.0, 2.0), (700.0, 3.0)],
        (-0.5, -1.0),
        [(0.02, 1e-3), (3e5, 2.0), (1e12, 1e-3), (1e15, 1e15)],
    ),
    Family(
        "Gamma-scale",
        lambda a, s: sy.Gamma(a, scale=s),
        lambda x, a, s: compute_gamma_logpdf(x, a, 1 / s),
        lambda x, a, s: compute_gamma_tails(a, x / s),
        lambda a, s: stats.gamma(a, scale=s),
        [(3.0, 2.0), (0.4, 0.5)],
        (-0.5, -1.0),
    ),
    Family(
        "InverseGamma",
        sy.InverseGamma,
        lambda x, a, s: compute_gamma_logpdf(1 / x, a, s) - 2 * log(x),
        lambda x, a, s: compute_gamma_tails(a, s / x)[::-1],
        lambda a, s: stats.invgamma(a, scale=s),
        [(4.5, 2.0), (0.6, 0.5), (500.0, 1e12)],
        (-0.5, -1.0),
        [(0.02, 1e-3), (1e12, 3.0), (1e15, 1e15)],
    ),
    Family(
        "Beta",
        sy.Beta,
        lambda x, a, b: (a - 1) * log(x) + (b - 1) * mp.log1p(-x) - log_beta(a, b),
        lambda x, a, b: compute_beta_tails(a, b, x, 1 - x),
        stats.beta,
        [(2.0, 5.0), (0.5, 0.7), (1.0, 8.0), (400.0, 250.0)],
        (-0.5, -0.5),
        [(0.02, 3.0), (178079.0, 172680.0), (1e12, 3e12), (2.0, 1e15), (0.5, 5e5)],
    ),
    Family(
        "Uniform",
        sy.Uniform,
        lambda x, a, b: -log(b - a),
        lambda x, a, b: ((x - a) / (b - a), (b - x) / (b - a)),
        lambda a, b: stats.uniform(a, b - a),
        [(-1.0, 3.0), (0.0, 0.5)],
        (5.0, -5.0),
        [(1e8, 1e8 + 1), (-1e300, 1e300)],
    ),
    Family(
        "DiscreteUniform",
        sy.DiscreteUniform,
        lambda x, a, b: -log(b - a + 1),
        lambda x, a, b: ((x - a + 1) / (b - a + 1), (b - x) / (b - a + 1)),
        lambda a, b: stats.randint(a, b + 1),
        [(1.0, 6.0), (-3.0, 45.0)],
        (0.5, -9.0),
        [(4.0, 4.0), (-1e12, 1e12)],
        integer_indices=(0, 1),
    ),
    Family(
        "Poisson",
        sy.Poisson,
        compute_poisson_logpdf,
        lambda k, r: compute_gamma_tails(k + 1, r)[::-1],
        stats.poisson,
        [(3.5,), (0.2,), (900.0,)],
        (-1.0,),
        [(1e-12,), (178078.0,), (1e12,), (1e15,)],
    ),
    Family(
        "NegativeBinomial",
        sy.NegativeBinomial,
        lambda k, m, r: log_choose(k + r - 1, k) + k * log(m / (m + r)) - r * mp.log1p(m / r),
        lambda k, m, r: compute_beta_tails(r, k + 1, r / (m + r), m / (m + r)),
        lambda m, r: stats.nbinom(r, r / (m + r)),
        [(6.0, 2.5), (1.5, 0.4), (300.0, 200.0)],
        (-1.0, -0.5),
        [(54.6, 1e10), (54.6, 6e16), (54.6, 1e25), (3.0, 1e-3), (1e12, 2.0), (1e12, 1e13), (1e7, 1e25)],
    ),
    Family(
        "Bernoulli",
        sy.Bernoulli,
        lambda k, p: compute_binomial_logpdf(k, 1, p),
        lambda k, p: (1, 0) if k else (1 - p, p),
        stats.bernoulli,
        [(0.3,), (0.9,)],
        (1.5,),
        [(1e-200,), (1 - 1e-12,)],
    ),
    Family(
        "Bernoulli-logit",
        lambda t: sy.Bernoulli(logit=t),
        lambda k, t: compute_binomial_logit_logpdf(k, 1, t),
        lambda k, t: (1, 0) if k else (1 / (1 + exp(t)), 1 / (1 + exp(-t))),
        lambda t: stats.bernoulli(expit(t)),
        [(0.4,), (-2.0,)],
        (np.nan,),
        [(-800.0,), (800.0,)],
    ),
    Family(
        "Binomial",
        sy.Binomial,
        compute_binomial_logpdf,
        build_summed_tails(compute_binomial_logpdf, lambda n, p: n),
        stats.binom,
        [(12.0, 0.3), (7.0, 0.9), (250.0, 0.01)],
        (2.5, -0.1),
        [(350757.0, 0.5077), (1e12, 0.3), (1e12, 3e-12), (1e12, 1 - 3e-12), (0.0, 0.5)],
        integer_indices=(0,),
    ),
    Family(
        "Binomial-logit",
        lambda n, t: sy.Binomial(n, logit=t),
        compute_binomial_logit_logpdf,
        build_summed_tails(compute_binomial_logit_logpdf, lambda n, t: n),
        lambda n, t: stats.binom(n, expit(t)),
        [(12.0, 0.4), (7.0, -2.0), (5.0, 0.0)],
        (-1.0, np.nan),
        [(1e12, 0.5), (20.0, 800.0), (1e15, 33.0)],
        integer_indices=(0,),
    ),
    Family(
        "BetaBinomial",
        sy.BetaBinomial,
        compute_beta_binomial_logpdf,
        build_summed_tails(compute_beta_binomial_logpdf, lambda n, a, b: n),
        stats.betabinom,
        [(12.0, 2.0, 3.0), (27.0, 0.4, 0.6), (120.0, 300.0, 2.0)],
        (2.5, -0.5, -0.5),
        [(20.0, 1e15, 3e15), (20.0, 1e-5, 1e-5), (20.0, 1e25, 2.0), (2e5, 2.0, 3.0), (2e5, 1e25, 2e25)],
        integer_indices=(0,),
    ),
    Family(
        "Categorical",
        lambda p, q: sy.Categorical(stack_columns(p, q, 1 - p - q)),
        compute_categorical_logpdf,
        build_summed_tails(compute_categorical_logpdf, lambda p, q: 2),
        lambda *p: build_scipy_table(lambda k: compute_categorical_logpdf(k, *p), [0, 1, 2]),
        [(0.25, 0.125), (0.5, 0.375)],
        (-0.1, 1.5),
        [(1e-200, 0.5)],
    ),
    Family(
        "Truncated-Normal",
        lambda m, s, a, b: sy.Truncated(sy.Normal(m, s), a, b),
        lambda x, m, s, a, b: compute_normal_logpdf(x, m, s) - log(compute_normal_mass((a - m) / s, (b - m) / s)),
        compute_truncated_normal_tails,
        lambda m, s, a, b: stats.truncnorm((a - m) / s, (b - m) / s, m, s),
        [(1.0, 2.0, 0.0, 4.0), (0.5, 1.0, 1.0, np.inf), (0.0, 1.0, -np.inf, 2.0)],
        (np.nan, -1.0, 9.0, -9.0),
        [(0.0, 1.0, -40.0, -39.0), (0.0, 1.0, 100.0, np.inf), (0.0, 1e20, 1.0, 2.0), (0.0, 1e6, 1.0, 2.0)],
    ),
    Family(
        "Truncated-Poisson",
        lambda r, a: sy.Truncated(sy.Poisson(r), lower=a),
        lambda k, r, a: compute_poisson_logpdf(k, r) - log(compute_poisson_tail(a, r)),
        lambda k, r, a: [
            (compute_poisson_tail(a, r) - compute_poisson_tail(k + 1, r)) / compute_poisson_tail(a, r),
            compute_poisson_tail(k + 1, r) / compute_poisson_tail(a, r),
        ],
        lambda r, a: build_scipy_table(
            lambda k: compute_poisson_logpdf(k, r) - log(compute_poisson_tail(a, r)), np.arange(int(a), 60)
        ),
        [(2.5, 1.0), (6.0, 3.0)],
        (-1.0, np.nan),
        [(1e-20, 1.0), (50.0, 1000.0)],
        integer_indices=(1,),
    ),
    Family(
        "Mixture",
        lambda w, m, s: sy.Mixture([sy.Normal(0, 1), sy.Normal(m, s)], stack_columns(w, 1 - w)),
        lambda x, w, m, s: log(w * exp(compute_normal_logpdf(x, 0, 1)) + (1 - w) * exp(compute_normal_logpdf(x, m, s))),
        lambda x, w, m, s: [w * mp.ncdf(u * x) + (1 - w) * mp.ncdf(u * (x - m) / s) for u in (1, -1)],
        None,
        [(0.25, 3.0, 0.5), (0.75, -1.0, 2.0)],
        (1.5, np.nan, -1.0),
        [(0.3, 1e3, 1e-3)],
    ),
]


def evaluate_exactly(function, *args):
    return function(*map(mp.mpf, map(float, args)))


def differentiate_exactly(function, index, *args):
    """The partial derivative of an mpmath function, by a central difference with a relative step of 1e-16."""
    args = [mp.mpf(float(arg)) for arg in args]
    step = (abs(args[index]) or 1) * mp.mpf(10) ** -16
    lower, upper = (function(*args[:index], args[index] + offset, *args[index + 1 :]) for offset in (-step, step))
    return (upper - lower) / (2 * step)


def create_unknown(shape=()):
    return graph.Node.input("unknown", shape)


def evaluate_rows(value, inputs, **options):
    """A node's value for each row of the inputs."""
    particles = len(next(iter(inputs.values()))) if inputs else 1
    inputs = {node: np.asarray(array, float) for node, array in inputs.items()}
    return compiler.evaluate_nodes([value], particles, inputs=inputs, **options)[0]
