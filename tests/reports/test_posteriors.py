"""Reports give the right posterior and evidence by both methods of inference."""

import numpy as np
import pytest
from scipy import stats

import steelyard as sy

RATES = np.linspace(0, 8, 8001)[1:]
REFERENCE = stats.expon(scale=1 / RATES)


def compute_median_cdf(cdf):
    return stats.binom.sf(10, 21, cdf)


# A family with one rate, a report, and its likelihood at each of RATES.
CASES = {
    "median": (
        sy.Exponential,
        sy.Summary(21, {0.5: 0.83}, resolution=0),
        stats.beta.pdf(REFERENCE.cdf(0.83), 11, 11) * REFERENCE.pdf(0.83),
    ),
    "zero median": (sy.Exponential, sy.Summary(21, {0.5: 0}, resolution=1), compute_median_cdf(REFERENCE.cdf(0.5))),
    "mean": (
        sy.Exponential,
        sy.Summary(21, mean=1.27, resolution=0),
        stats.gamma.pdf(1.27, 21, scale=1 / (21 * RATES)),
    ),
    "integer median": (
        sy.Poisson,
        sy.Summary(21, {0.5: 2}),
        compute_median_cdf(stats.poisson.cdf(2, RATES)) - compute_median_cdf(stats.poisson.cdf(1, RATES)),
    ),
    "bins": (
        sy.Exponential,
        sy.Binned([0, 1, 2, np.inf], [7.5, 0, 3]),
        REFERENCE.cdf(1) ** 7.5 * REFERENCE.sf(2) ** 3,
    ),
    "censored": (
        sy.Exponential,
        sy.Censored([0.4, 1, 2], [0.4, 3, np.inf]),
        REFERENCE.pdf(0.4) * (REFERENCE.sf(1) - REFERENCE.sf(3)) * REFERENCE.sf(2),
    ),
}
METHODS = {"importance": lambda m: sy.importance(m, 50_000, rng=0), "infer": lambda m: sy.infer(m, ess=4000, rng=0)}


@sy.model
def build_rate_model(family, report):
    sy.observe(family(rate=sy.sample("rate", sy.Uniform(0, 8))), report)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", CASES)
def test_posterior_and_evidence(case, method):
    family, report, likelihood = CASES[case]
    post = METHODS[method](build_rate_model(family, report))
    assert abs(post.mean("rate") - np.average(RATES, weights=likelihood)) < 4 * post.mcse("rate")
    assert abs(post.log_evidence - np.log(likelihood.mean())) < 4 * post.log_evidence_se


@sy.model
def build_lognormal_model(summary):
    mu, sigma = sy.sample("mu", sy.Normal(0, 100)), sy.sample("sigma", sy.LogNormal(0, 3))
    sy.observe(sy.LogNormal(mu, sigma), summary)


def test_a_full_rounded_table_under_wide_priors():
    summary = sy.Summary(200, {0: 0, 0.25: 1, 0.5: 3, 0.75: 5, 1: 41}, mean=4.4, sd=5.3)
    mu, sigma = (axis.ravel() for axis in np.meshgrid(np.linspace(0.4, 1.5, 60), np.linspace(0.6, 1.5, 60)))
    prior = stats.norm(0, 100).pdf(mu) * stats.lognorm(3).pdf(sigma)
    weights = prior * np.exp(sy.log_likelihood(sy.LogNormal(mu, sigma), summary))
    post = sy.infer(build_lognormal_model(summary), rng=0)
    for name, grid in (("mu", mu), ("sigma", sigma)):
        assert abs(post.mean(name) - np.average(grid, weights=weights)) < 4 * post.mcse(name)
