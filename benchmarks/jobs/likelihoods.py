"""Likelihoods that do not fold.

Steelyard builds the model, draws and weights. The peers are given its particles and only weight them. They hoist
what depends on the data alone, and skip the guards against overflow that these particles do not need.
"""

from functools import cache, partial

import numpy as np
from scipy import special

import peers
import steelyard as sy
from harness import Job, scale_size

TITLE = "Likelihoods that do not fold (particles × points)"
GROUPS = 10


def gammaln(xp, x):
    return (special if xp is np else peers.import_jax().scipy.special).gammaln(x)


def sample_coefficients():
    return sy.sample("beta", sy.Normal(0, 0.5), size=4)


def simulate_predictors(rng, n):
    x = np.column_stack([np.ones(n), rng.normal(size=(n, 3))])
    return x, x @ [0.8, 0.5, -0.3, 0.2]


def compute_count_statistics(x, y):
    return (y @ x)[None], np.array([-special.gammaln(y + 1).sum()])


# Each case has `simulate_data`, `define_model`, the peers' form of the data, and their formula.
class Student:
    title, kernel = "Student t", "sum_student_terms"

    def simulate_data(rng, n):
        return (rng.standard_t(4, n),)

    def define_model(y):
        sy.observe(sy.StudentT(4, sy.sample("mu", sy.Normal(0, 1)), sy.sample("sigma", sy.LogNormal(0, 0.5))), y)

    def precompute_data(y):
        return (y,)

    def compute_log_likelihood(xp, p, y):
        scale = 0.5 / p[:, 1:]
        return len(y) * xp.log(0.75 * scale[:, 0]) - 2.5 * xp.log1p(((y - p[:, :1]) * scale) ** 2).sum(axis=1)


class Logistic:
    title, kernel = "Logistic regression", "sum_logistic_terms"

    def simulate_data(rng, n):
        x, eta = simulate_predictors(rng, n)
        return x, rng.binomial(1, special.expit(eta))

    def define_model(x, y):
        sy.observe(sy.Bernoulli(logit=x @ sample_coefficients()), y)

    def precompute_data(x, y):
        return (x * (1 - 2 * y)[:, None],)

    def compute_log_likelihood(xp, p, signed):
        return -xp.log(1 + xp.exp(p @ signed.T)).sum(axis=1)


class Poisson:
    title, kernel = "Poisson regression", "sum_poisson_terms"

    def simulate_data(rng, n):
        x, eta = simulate_predictors(rng, n)
        return x, rng.poisson(np.exp(eta))

    def define_model(x, y):
        sy.observe(sy.Poisson(np.exp(x @ sample_coefficients())), y)

    def precompute_data(x, y):
        return x, *compute_count_statistics(x, y)

    def compute_log_likelihood(xp, p, x, xy, constant):
        return constant + p @ xy[0] - xp.exp(p @ x.T).sum(axis=1)


class NegativeBinomial:
    title, kernel = "Negative binomial regression", "sum_negative_binomial_terms"

    def simulate_data(rng, n):
        x, eta = simulate_predictors(rng, n)
        return x, rng.negative_binomial(3, 3 / (3 + np.exp(eta)))

    def define_model(x, y):
        sy.observe(sy.NegativeBinomial(np.exp(x @ sample_coefficients()), sy.sample("r", sy.LogNormal(1, 0.5))), y)

    def precompute_data(x, y):
        xy, constant = compute_count_statistics(x, y)
        return x, y * 1.0, xy, *np.array(np.unique(y, return_counts=True), float), constant

    def compute_log_likelihood(xp, p, x, y, xy, distinct, counts, constant):
        beta, r = p[:, :4], p[:, 4:]
        gammas = gammaln(xp, distinct + r) @ counts + len(y) * (r * xp.log(r) - gammaln(xp, r))[:, 0]
        return constant + gammas + beta @ xy[0] - ((y + r) * xp.log(r + xp.exp(beta @ x.T))).sum(axis=1)


class Weibull:
    title, kernel = "Weibull", "sum_weibull_terms"

    def simulate_data(rng, n):
        return (rng.weibull(1.5, n),)

    def define_model(y):
        sy.observe(sy.Weibull(sy.sample("shape", sy.LogNormal(0, 0.3)), sy.sample("scale", sy.LogNormal(0, 0.3))), y)

    def precompute_data(y):
        return np.log(y), np.ones(len(y))

    def compute_log_likelihood(xp, p, log_y, node_weights):
        shape, shift = p[:, 0], p[:, 0] * xp.log(p[:, 1])
        powers = xp.exp(shape[:, None] * log_y - shift[:, None]) @ node_weights
        return node_weights.sum() * (xp.log(shape) - shift) + (shape - 1) * (node_weights @ log_y) - powers


class Mixture:
    title, kernel = "Mixture of two Normals", "sum_mixture_terms"

    def simulate_data(rng, n):
        return (rng.normal(np.where(rng.random(n) < 0.3, -2, 2)),)

    def define_model(y):
        mu, sigma = sy.sample("mu", sy.Normal([-2, 2], 0.5)), sy.sample("sigma", sy.LogNormal(0, 0.2))
        share = sy.sample("share", sy.Beta(2, 2))
        sy.observe(sy.Mixture([sy.Normal(mu[0], sigma), sy.Normal(mu[1], sigma)], [share, 1 - share]), y)

    precompute_data = Student.precompute_data

    def compute_log_likelihood(xp, p, y):
        scale, share = -0.5 / p[:, 2:3] ** 2, p[:, 3:]
        density = share * xp.exp(scale * (y - p[:, :1]) ** 2) + (1 - share) * xp.exp(scale * (y - p[:, 1:2]) ** 2)
        return xp.log(density).sum(axis=1) - len(y) * xp.log(p[:, 2] * np.sqrt(2 * np.pi))


class Hierarchy:
    title, kernel = "Logistic hierarchy by theta[group]", "sum_hierarchy_terms"

    def simulate_data(rng, n):
        group, x = rng.integers(GROUPS, size=n), rng.normal(size=n)
        return group, x, rng.binomial(1, special.expit(rng.normal(size=GROUPS)[group] + 0.5 * x))

    def define_model(group, x, y):
        theta = sy.sample("theta", sy.Normal(0, sy.sample("tau", sy.HalfNormal(1))), size=GROUPS)
        sy.observe(sy.Bernoulli(logit=theta[group] + sy.sample("slope", sy.Normal(0, 1)) * x), y)

    def precompute_data(group, x, y):
        # Column 0 of the particles is tau.
        return group + 1, x, 1.0 - 2 * y

    def compute_log_likelihood(xp, p, group, x, sign):
        return -xp.log(1 + xp.exp(sign * (p[:, group] + p[:, -1:] * x))).sum(axis=1)


def prepare_importance(case, particles, points, **options):
    """The call that builds the model and runs it."""
    model, data = sy.model(case.define_model), case.simulate_data(np.random.default_rng(0), points)
    return lambda: sy.importance(model(*data), particles, rng=0, **options)


def get_log_likelihoods(result):
    if isinstance(result, sy.Posterior):
        return result.log_weights + result.log_evidence + np.log(len(result))
    return np.asarray(result)


def build_job(case, particles, points, **options):
    p, n = scale_size(particles, 300), scale_size(points, 200)

    @cache
    def get_arguments():
        posterior = prepare_importance(case, p, n)()
        columns = np.column_stack([posterior[name] for name in posterior.names])
        return columns, *case.precompute_data(*case.simulate_data(np.random.default_rng(0), n))

    sides = {"Steelyard": partial(prepare_importance, case, p, n)} | peers.build_peer_sides(
        case.compute_log_likelihood, case.kernel, get_arguments
    )
    name = f"{case.title}, {particles:,} × {points:,}"
    return Job(name, sides, answer=get_log_likelihoods, atol=1e-9, work=(p * n, "term"), **options)


JOBS = [
    *(build_job(case, 30_000, 1000, at_least=10, quick=True) for case in (Student, Logistic)),
    *(
        build_job(case, 30_000, 1000, at_least=4, quick=True)
        for case in (Poisson, NegativeBinomial, Weibull, Mixture, Hierarchy)
    ),
    *(build_job(Student, *size) for size in [(10**7, 1), (10**6, 10), (1000, 1000), (1000, 100_000), (100, 10**6)]),
]
