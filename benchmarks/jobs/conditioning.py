"""Conditioning on a distribution, through `log_likelihood`, on particles as wide as the posterior.

The peers average over the Gauss rule that suits the case, with the fewest nodes that give differences of log weight
within the tolerance, found beforehand and untimed. Steelyard finds its own nodes within the timed call.
"""

from functools import cache, partial

import numpy as np
from scipy import special

import peers
import steelyard as sy
from harness import Job, scale_size

from .likelihoods import Weibull

TITLE = "Conditioning on a distribution"
LEVELS = np.array([0, 0.05, 0.25, 0.5, 0.75, 0.95, 1])
TOWNS = np.array([164, 308, 891, 2081, 6049, 25130, 1424815.0])
POINTS = np.random.default_rng(0).normal(size=5000)


def build_hermite_rule(order, sd=1.0):
    z, node_weights = special.roots_hermitenorm(order)
    return sd * z, node_weights / node_weights.sum()


def build_log_population_rule(order):
    """Gauss-Legendre in log z on each segment, where the integrand is smooth."""
    t, w = special.roots_legendre(order)
    log_values = np.log(TOWNS)[:-1, None] + np.diff(np.log(TOWNS))[:, None] * (t + 1) / 2
    node_weights = w * np.exp(log_values)
    return log_values.ravel(), (node_weights * (np.diff(LEVELS) / node_weights.sum(axis=1))[:, None]).ravel()


def compute_student_terms(xp, p, z, node_weights):
    scale = 0.5 / p[:, 1:]
    return (
        node_weights.sum() * xp.log(0.75 * scale[:, 0]) - 2.5 * xp.log1p(((z - p[:, :1]) * scale) ** 2) @ node_weights
    )


def compute_normal_terms(xp, p, z, node_weights):
    return -0.5 * ((z - p[:, :1]) ** 2 @ node_weights) / p[:, 1] ** 2 - node_weights.sum() * xp.log(p[:, 1])


def evaluate_normal_statistics(xp, p, statistics):
    n, mean, variance = statistics[0]
    return -n * (0.5 * (variance + (mean - p[:, 0]) ** 2) / p[:, 1] ** 2 + xp.log(p[:, 1]))


def subtract_mean(log_values):
    return np.asarray(log_values) - np.mean(log_values)


# The likelihood, the observed distribution, the posterior's centre, the peers' formula and kernel, and their rule.
CASES = {
    "Student t given a Normal": (
        *(partial(sy.StudentT, 4), lambda: sy.Normal(0, 1), (0, 0.85)),
        *(compute_student_terms, "sum_student_nodes", build_hermite_rule),
    ),
    "Weibull given a LogNormal": (
        *(sy.Weibull, lambda: sy.LogNormal(0, 0.5), (2, 1.28)),
        *(Weibull.compute_log_likelihood, "sum_weibull_terms", partial(build_hermite_rule, sd=0.5)),
    ),
    "LogNormal given New York's quantiles (folds)": (
        *(sy.LogNormal, lambda: sy.PiecewiseUniform(LEVELS, TOWNS), (8.1, 1.9)),
        *(compute_normal_terms, "sum_normal_nodes", build_log_population_rule),
    ),
    "Normal given an Empirical of 5,000 points (folds)": (
        *(sy.Normal, lambda: sy.Empirical(POINTS), (0, 1)),
        *(compute_normal_terms, "sum_normal_nodes", lambda order: (POINTS, np.full(len(POINTS), 1 / len(POINTS)))),
    ),
}


def build_job(name, n, particles, statistics=False, **options):
    family, observed, centre, formula, kernel, rule = CASES[name]
    tolerance = 0.001 if n < 10_000 else 0.01

    @cache
    def draw_particles():
        noise = np.random.default_rng(0).uniform(-1, 1, (scale_size(particles, 500), 2)) * min(3 / np.sqrt(n), 0.7)
        return np.column_stack([centre[0] + centre[1] * noise[:, 0], centre[1] * np.exp(noise[:, 1])])

    def integrate_with_rule(order, p):
        z, node_weights = rule(order)
        return subtract_mean(peers.evaluate_in_chunks(formula, p, z, n * node_weights))

    @cache
    def get_arguments():
        if statistics:
            z, node_weights = rule(50)
            return draw_particles(), np.array([[n, node_weights @ z, node_weights @ (z - node_weights @ z) ** 2]])
        subset = draw_particles()[:5000]
        exact = integrate_with_rule(200, subset)
        order = next(k for k in range(1, 200) if np.abs(integrate_with_rule(k, subset) - exact).max() < 0.9 * tolerance)
        z, node_weights = rule(order)
        return draw_particles(), z, n * node_weights

    def prepare_steelyard():
        first, second = draw_particles().T.copy()
        return lambda: sy.log_likelihood(family(first, second), observed(), n=n)

    form = (evaluate_normal_statistics, "evaluate_normal_statistics") if statistics else (formula, kernel)
    return Job(
        f"{name}, n = {n:,}, {particles:,} particles" + ", peers handed sufficient statistics" * statistics,
        {"Steelyard": prepare_steelyard} | peers.build_peer_sides(*form, get_arguments),
        answer=lambda log_values: subtract_mean(log_values[:5000]),
        expected=lambda: integrate_with_rule(200, draw_particles()[:5000]),
        atol=tolerance,
        **options,
    )


STUDENT, WEIBULL, NEW_YORK, EMPIRICAL = CASES
JOBS = [
    build_job(STUDENT, 1, 10**6, at_least=10, quick=True),
    build_job(STUDENT, 10_000, 10**6, at_least=10),
    build_job(WEIBULL, 10_000, 10**6, at_least=10),
    build_job(NEW_YORK, 100, 10**6, at_least=100, quick=True),
    build_job(EMPIRICAL, 100, 100_000, at_least=100),
    build_job(NEW_YORK, 100, 10**6, statistics=True),
]
