"""Answers for models whose many unknowns integrate out, given a few."""

from functools import partial

import numpy as np

from scoring import register_problem

TEXTBOOK = {}
problem = partial(register_problem, TEXTBOOK)


def compute_gamma_moments(shape, rate):
    return shape / rate, shape / rate**2


def compute_beta_moments(a, b):
    return a / (a + b), a * b / ((a + b) ** 2 * (a + b + 1))


def integrate_exchangeable_means(estimates, variance, tau, prior_sd):
    """For estimates ~ N(theta, variance), theta ~ N(mu, tau²) and mu ~ N(0, prior_sd²).

    Returns the log density of the estimates, then the mean and variance of mu, and of theta.
    """
    n, marginal_variance = len(estimates), variance + tau**2
    mu_variance = 1 / (n / marginal_variance + prior_sd**-2)
    mu = mu_variance * estimates.sum() / marginal_variance
    squares = estimates @ estimates / marginal_variance - mu**2 / mu_variance
    log_densities = -0.5 * (n * np.log(2 * np.pi * marginal_variance) + np.log(prior_sd**2 / mu_variance) + squares)
    shrinkage = variance / marginal_variance
    return (
        log_densities,
        (mu, mu_variance),
        (estimates + shrinkage * (mu - estimates), shrinkage * tau**2 + shrinkage**2 * mu_variance),
    )
