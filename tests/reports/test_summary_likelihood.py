"""The likelihood of a Summary, against closed forms, enumeration and simulation."""

from collections import Counter
from itertools import combinations_with_replacement

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import steelyard as sy
from summary_coverage import estimate_coverage

QUARTILES, FIVE = (0.25, 0.5, 0.75), (0, 0.25, 0.5, 0.75, 1)


@pytest.mark.parametrize("n", [21, 20, 1000, 10**9])
@pytest.mark.parametrize("levels", [(0.5,), (1,), QUARTILES, FIVE], ids=str)
def test_exact_quantiles_have_a_dirichlet_distribution(n, levels):
    values, means = [-3.1 + 6.3 * level for level in levels], [0.2, -30.0, 30.0]
    expected = []
    with mp.workdps(300):
        ranks = [0, *(1 + (n - 1) * mp.mpf(level) for level in levels), n + 1]
        for mean in means:
            entries = np.diff([0, *(mp.ncdf(x, mean, 1) for x in values), 1])
            terms = [(k - 1) * mp.log(p) - mp.loggamma(k) for k, p in zip(np.diff(ranks), entries, strict=True)]
            expected.append(float(mp.loggamma(n + 1) + sum(terms) + sum(mp.log(mp.npdf(x, mean, 1)) for x in values)))
    actual = sy.log_likelihood(sy.Normal(means, 1), sy.Summary(n, dict(zip(levels, values, strict=True)), resolution=0))
    assert_allclose(actual, expected, 1e-10, 1e-14 * n)


def test_quantiles_that_fix_every_point_give_the_likelihood_of_the_points():
    x, scales = np.array([0.31, 1.27, 2.93]), np.array([1.0, 2.0, 5.0])
    summary = sy.Summary(3, {q: np.quantile(x, q) for q in FIVE}, x.mean(), x.std(ddof=1), resolution=0)
    expected = np.log(6) + stats.expon(scale=scales[:, None]).logpdf(x).sum(axis=1)
    assert_allclose(sy.log_likelihood(sy.Exponential(scale=scales), summary), expected)


def test_normal_mean_and_sd_are_sufficient():
    x = np.random.default_rng(0).normal(3, 2, 30)
    mu, sigma, mean, sd = np.array([3, 2.5, 4]), np.array([2, 1.5, 3]), x.mean(), x.std(ddof=1)
    expected = stats.norm(mu, sigma / 30**0.5).logpdf(mean) + stats.chi(29, scale=sigma / 29**0.5).logpdf(sd)
    assert_allclose(sy.log_likelihood(sy.Normal(mu, sigma), sy.Summary(30, mean=mean, sd=sd)), expected)
    actual = sy.log_likelihood(sy.Normal(mu, sigma), sy.Summary(30, {q: np.quantile(x, q) for q in FIVE}, mean, sd))
    assert_allclose(np.diff(actual), np.diff(expected))


def test_means_with_a_closed_form():
    s = np.array([0.2, 0.3])
    cases = [
        (sy.Gamma(2, scale=s), stats.gamma(40, scale=s).logpdf),
        (sy.Poisson(s), stats.poisson(20 * s).logpmf),
        (sy.Binomial(3, s), stats.binom(60, s).logpmf),
    ]
    for dist, log_sum in cases:
        assert_allclose(sy.log_likelihood(dist, sy.Summary(20, mean=0.35, resolution=0)), log_sum(7) + np.log(20))


def test_every_table_of_nine_integers():
    distribution, probabilities = stats.binom(3, 0.4), Counter()
    for x in combinations_with_replacement(range(4), 9):
        probabilities[x[::2]] += stats.multinomial.pmf(np.bincount(x, minlength=4), 9, distribution.pmf(range(4)))
    for values, probability in probabilities.items():
        actual = sy.log_likelihood(sy.Binomial(3, [0.4]), sy.Summary(9, dict(zip(FIVE, values, strict=True))))
        assert_allclose(actual, np.log(probability), atol=1e-3, err_msg=str(values))


def test_an_sd_rounded_to_zero_allows_any_below_half_a_step():
    # The sds are 0.22 and 0.39, and the means 0.05 and 0.15.
    summary = sy.Summary(3000, {0.5: 0}, mean=0, sd=0, resolution=1)
    assert abs(np.diff(sy.log_likelihood(sy.Poisson([0.05, 0.15]), summary))) < 1
    sigma = np.array([0.3, 0.6])
    actual = sy.log_likelihood(sy.Normal(0, sigma), sy.Summary(10, sd=0, resolution=1))
    assert_allclose(actual, stats.chi(9, scale=sigma / 3).logcdf(0.5))


def test_fine_rounding_tends_to_the_density():
    quantiles, dist = {0.25: 1.2, 0.5: 2.9, 0.75: 5.3}, sy.Gamma([1.0, 1.5], scale=3)
    for n in (41, 401):
        rounded = sy.log_likelihood(dist, sy.Summary(n, quantiles, resolution=1e-4))
        assert_allclose(
            rounded - 3 * np.log(1e-4), sy.log_likelihood(dist, sy.Summary(n, quantiles, resolution=0)), atol=1e-3
        )


@pytest.mark.parametrize("sigma", [0.6, 0.8, 1.0])
def test_mean_and_sd_given_the_quantiles_against_simulation(sigma):
    # Given five order statistics of 41 points, nine more lie independently in each gap.
    values, distribution = np.array([0.2137, 0.5911, 1.0173, 1.7219, 5.5307]), stats.lognorm(sigma)
    cdf = distribution.cdf(values)
    u = np.random.default_rng(0).uniform(np.repeat(cdf[:-1], 9), np.repeat(cdf[1:], 9), (100_000, 36))
    x = np.hstack([distribution.ppf(u), np.tile(values, (len(u), 1))])
    means, sds = x.mean(axis=1), x.std(axis=1, ddof=1)
    mean, sd, quantiles = 1.3617, 1.1309, dict(zip(FIVE, values, strict=True))
    near_mean, near_sd = abs(means - mean) < 0.01, abs(sds - sd) < 0.02

    def compute_log_likelihood(**moments):
        return sy.log_likelihood(sy.LogNormal(0, [sigma]), sy.Summary(41, quantiles, **moments))

    # The Gaussian mixture approximation allows 0.15 in the log on top of the simulation's error.
    for moments, near, size in [
        ({"mean": mean}, near_mean, 0.02),
        ({"sd": sd}, near_sd, 0.04),
        ({"mean": mean, "sd": sd}, near_mean & near_sd, 0.02 * 0.04),
    ]:
        actual = compute_log_likelihood(**moments) - compute_log_likelihood()
        assert_allclose(actual, np.log(near.mean() / size), atol=0.15 + 3 / np.sqrt(near.sum()))


@pytest.mark.parametrize(
    ("create", "draw", "shapes", "n", "mean", "sd"),
    [
        (lambda a, s: sy.Gamma(a, scale=s), np.random.Generator.gamma, (0.025, 0.06, 0.12), 20, 5.1, 18.4),
        (lambda a, s: sy.Weibull(a, s), np.random.Generator.weibull, (0.15, 0.25, 0.4), 12, 310.5, 850.5),
    ],
    ids=["Gamma", "Weibull"],
)
def test_a_large_coefficient_of_variation_against_simulation(create, draw, shapes, n, mean, sd):
    # In a scale family, the likelihood integrated over the log scale is proportional to the density of sd / mean.
    rng, scales, log_errors, counts = np.random.default_rng(0), mean * np.exp(np.linspace(-30, 25, 1000)), [], []
    for shape in shapes:
        x = draw(rng, shape, size=(40_000, n))
        counts.append(np.count_nonzero(abs(np.log(x.std(axis=1, ddof=1) / x.mean(axis=1) * mean / sd)) < 0.02))
        likelihoods = np.exp(sy.log_likelihood(create(shape, scales), sy.Summary(n, mean=mean, sd=sd)))
        log_errors.append(np.log(np.trapezoid(likelihoods, np.log(scales)) * mean * sd * 0.04 * len(x) / counts[-1]))
    assert (np.abs(log_errors) < 0.25 + 3 / np.sqrt(counts)).all()
    assert np.ptp(log_errors) < 0.1 + 3 / np.sqrt(min(counts))


def test_a_dominant_point_below_an_upper_bound_mirrors_one_above_a_lower_bound():
    a, b = np.array([0.05, 0.1, 0.2]), 3.0
    lower = sy.log_likelihood(sy.Beta(a, b), sy.Summary(20, mean=0.021, sd=0.072))
    assert_allclose(sy.log_likelihood(sy.Beta(b, a), sy.Summary(20, mean=0.979, sd=0.072)), lower, atol=1e-4)


@pytest.mark.parametrize(
    ("family", "n", "report"),
    [("Normal", 20, "3"), ("LogNormal", 100, "5+"), ("Gamma", 1000, "bins"), ("Weibull", 20, "7")],
)
def test_a_slice_of_the_coverage_table(family, n, report):
    replicates = 300
    assert_allclose(estimate_coverage(family, n, report, replicates), 0.95, atol=3 * np.sqrt(0.95 * 0.05 / replicates))
