"""Every family beside SciPy: drawn from, and as a likelihood with one parameter, t, unknown.

Where all points share t, most families fold. Where t = exp(slope · x) differs for each point, none does.
"""

from functools import partial

import numpy as np
from scipy import special, stats

import peers
import steelyard as sy
from harness import Job, measure_best_time, scale_size

from .likelihoods import get_log_likelihoods

TITLE = "Every family: 500,000 draws; likelihoods of 2,000 particles × 1,000 points"
DRAWS, PARTICLES, POINTS = scale_size(500_000, 5000), scale_size(2000, 50), scale_size(1000, 40)
COVARIANCE = np.array([[2.0, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 1]])


class Gumbel(sy.Distribution):
    def __init__(self, loc):
        self.loc = loc

    def logpdf(self, x):
        return self.loc - x - np.exp(self.loc - x)

    def ppf(self, q):
        return self.loc - np.log(-np.log(q))


def build_vector(t):
    return np.stack([t, 1 + t, 2 * t], axis=-1)


def wrap_scipy_family(name, parameters):
    """The log density and the draws of a family of SciPy's, unfrozen because freezing is slow."""
    family = getattr(stats, name)
    logpdf = family.logpmf if isinstance(family, stats.rv_discrete) else family.logpdf
    return lambda x, t: logpdf(x, *parameters(t)), lambda rng, n: family.rvs(*parameters(1), size=n, random_state=rng)


def compute_dirichlet_logpdf(x, t):
    alpha = build_vector(t)
    return ((alpha - 1) * np.log(x) - special.gammaln(alpha)).sum(axis=-1) + special.gammaln(alpha.sum(axis=-1))


FAMILIES = {
    "Normal": (lambda t: sy.Normal(t, 2), *wrap_scipy_family("norm", lambda t: (t, 2))),
    "StudentT": (lambda t: sy.StudentT(4, t, 2), *wrap_scipy_family("t", lambda t: (4, t, 2))),
    "Cauchy": (lambda t: sy.Cauchy(t, 2), *wrap_scipy_family("cauchy", lambda t: (t, 2))),
    "Laplace": (lambda t: sy.Laplace(t, 2), *wrap_scipy_family("laplace", lambda t: (t, 2))),
    "Logistic": (lambda t: sy.Logistic(t, 2), *wrap_scipy_family("logistic", lambda t: (t, 2))),
    "LogNormal": (lambda t: sy.LogNormal(0, t), *wrap_scipy_family("lognorm", lambda t: (t,))),
    "HalfNormal": (sy.HalfNormal, *wrap_scipy_family("halfnorm", lambda t: (0, t))),
    "HalfCauchy": (sy.HalfCauchy, *wrap_scipy_family("halfcauchy", lambda t: (0, t))),
    "Exponential": (lambda t: sy.Exponential(scale=t), *wrap_scipy_family("expon", lambda t: (0, t))),
    "Gamma": (lambda t: sy.Gamma(2.5, scale=t), *wrap_scipy_family("gamma", lambda t: (2.5, 0, t))),
    "InverseGamma": (lambda t: sy.InverseGamma(3, t), *wrap_scipy_family("invgamma", lambda t: (3, 0, t))),
    "Weibull": (lambda t: sy.Weibull(t, 2), *wrap_scipy_family("weibull_min", lambda t: (t, 0, 2))),
    "Pareto": (lambda t: sy.Pareto(t, 2), *wrap_scipy_family("pareto", lambda t: (t, 0, 2))),
    "Uniform": (lambda t: sy.Uniform(0, t), *wrap_scipy_family("uniform", lambda t: (0, t))),
    "Beta": (lambda t: sy.Beta(2 * t, 3), *wrap_scipy_family("beta", lambda t: (2 * t, 3))),
    "Bernoulli": (lambda t: sy.Bernoulli(t / 3), *wrap_scipy_family("bernoulli", lambda t: (t / 3,))),
    "Binomial": (lambda t: sy.Binomial(20, t / 3), *wrap_scipy_family("binom", lambda t: (20, t / 3))),
    "BetaBinomial": (
        lambda t: sy.BetaBinomial(20, 2 * t, 3),
        *wrap_scipy_family("betabinom", lambda t: (20, 2 * t, 3)),
    ),
    "Poisson": (lambda t: sy.Poisson(4 * t), *wrap_scipy_family("poisson", lambda t: (4 * t,))),
    "NegativeBinomial": (
        lambda t: sy.NegativeBinomial(4 * t, 3),
        *wrap_scipy_family("nbinom", lambda t: (3, 3 / (3 + 4 * t))),
    ),
    "DiscreteUniform": (
        lambda t: sy.DiscreteUniform(0, np.floor(9 * t)),
        *wrap_scipy_family("randint", lambda t: (0, np.floor(9 * t) + 1)),
    ),
    "Categorical": (
        lambda t: sy.Categorical(np.stack([t / 4, 0.75 - t / 3, 0.25 + t / 12], axis=-1)),
        lambda x, t: np.log(np.array([0, 0.75, 0.25])[x] + np.array([1 / 4, -1 / 3, 1 / 12])[x] * t),
        lambda rng, n: rng.choice(3, n, p=[1 / 4, 5 / 12, 1 / 3]),
    ),
    "Dirichlet": (
        lambda t: sy.Dirichlet(build_vector(t)),
        compute_dirichlet_logpdf,
        lambda rng, n: rng.dirichlet(build_vector(1), n),
    ),
    "MultivariateNormal": (
        lambda t: sy.MultivariateNormal(build_vector(t), COVARIANCE),
        lambda x, t: stats.multivariate_normal.logpdf(x - build_vector(t), cov=COVARIANCE).reshape(len(t), -1),
        lambda rng, n: rng.multivariate_normal(build_vector(1), COVARIANCE, n, method="cholesky"),
    ),
    "Truncated Normal": (
        lambda t: sy.Truncated(sy.Normal(t, 2), lower=0),
        lambda x, t: stats.norm.logpdf(x, t, 2) - special.log_ndtr(t / 2),
        lambda rng, n: 1 - 2 * special.ndtri(special.ndtr(0.5) * rng.random(n)),
    ),
    "Mixture of Normals": (
        lambda t: sy.Mixture([sy.Normal(t, 1), sy.Normal(-2, 2)]),
        lambda x, t: np.log(0.5 * (stats.norm.pdf(x, t) + stats.norm.pdf(x, -2, 2))),
        lambda rng, n: np.where(rng.random(n) < 0.5, 1 + (z := rng.normal(size=n)), 2 * z - 2),
    ),
    "A user's Gumbel": (Gumbel, *wrap_scipy_family("gumbel_r", lambda t: (t,))),
}


def build_jobs(name, family, logpdf, draw):
    job = partial(Job, method=partial(measure_best_time, time_budget=0.05))
    x, t = np.linspace(0, 1, POINTS), np.linspace(1, 1.5, PARTICLES)
    y = draw(np.random.default_rng(0), POINTS)
    thresholds = np.quantile(y.reshape(POINTS, -1)[:, 0], [0.1, 0.5, 0.9])

    @sy.model
    def model():
        sy.observe(family(np.exp(sy.sample("slope", sy.Uniform(0, 0.4)) * x)), y)

    def prepare_scipy_sum(parameter, particles):
        def sum_log_densities(_, p, y):
            return logpdf(y, parameter(p[:, None])).sum(axis=1)

        # Larger chunks than usual, as each call of SciPy's has a high fixed cost.
        return partial(peers.evaluate_in_chunks, sum_log_densities, particles, y, chunk=4 * peers.CHUNK)

    sides = {
        "Steelyard": lambda: lambda: family(1.0).sample(DRAWS, rng=0),
        "SciPy": lambda: partial(draw, np.random.default_rng(1), DRAWS),
    }
    compute_empirical_cdf = lambda draws: (draws.reshape(DRAWS, -1)[:, :1] <= thresholds).mean(axis=0)  # noqa: E731
    yield job(f"{name}: draws", sides, answer=compute_empirical_cdf, atol=3.5 / np.sqrt(DRAWS))
    sides = {
        "Steelyard": lambda: lambda: sy.log_likelihood(family(t), y),
        "SciPy": lambda: prepare_scipy_sum(lambda t: t, t),
    }
    yield job(f"{name}: shared parameter", sides, atol=1e-9)
    prepare_importance = lambda: sy.importance(model(), PARTICLES, rng=0)  # noqa: E731
    sides = {
        "Steelyard": lambda: prepare_importance,
        "SciPy": lambda: prepare_scipy_sum(lambda slope: np.exp(slope * x), prepare_importance()["slope"]),
    }
    yield job(f"{name}: parameter per point", sides, answer=get_log_likelihoods, atol=1e-9)


JOBS = [job for name, forms in FAMILIES.items() for job in build_jobs(name, *forms)]
