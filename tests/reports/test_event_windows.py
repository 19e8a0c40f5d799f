"""Doubly censored delays, against closed forms in mpmath."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import steelyard as sy

INF = np.inf


def integrate_lognormal_cdf(x, sigma):
    z = (mp.log(x) - 1.5) / sigma
    return x * mp.ncdf(z) - mp.exp(1.5 + sigma**2 / 2) * mp.ncdf(z - sigma)


def integrate_gamma_cdf(x, shape):
    lower = mp.gammainc(shape, 0, x / 2, regularized=True), mp.gammainc(shape + 1, 0, x / 2, regularized=True)
    return x * lower[0] - 2 * shape * lower[1]


FAMILIES = {
    "LogNormal": (lambda sigma: sy.LogNormal(1.5, sigma), integrate_lognormal_cdf, [0.2, 0.5, 2.0]),
    "Gamma": (lambda shape: sy.Gamma(shape, scale=2), integrate_gamma_cdf, [0.3, 1.0, 6.0]),
}
# Separate, overlapping, equal, nested, far and open windows, then some that are truncated.
ROWS = [
    (0, 3, 6, 7, INF),
    (0, 1, 2, 9, INF),
    (0, 9, 4, 5, INF),
    (0, 4, 2, 7, INF),
    (5, 6, 5, 6, INF),
    (2, 3, 0, 8, INF),
    (0, 1, 60, 61, INF),
    (0, 14, 3, INF, INF),
    (0, 14, -INF, 16, INF),
    (0, 1, 4, 5, 6),
    (0, 9, 4, 5, 7),
    (0, 2, 3, INF, 8),
]


def compute_log_probability(integrate_cdf, parameter, row):
    start_lower, start_upper, end_lower, end_upper, until = map(mp.mpf, row)

    def compute_end_cdf(time):
        if mp.isinf(time):
            return int(time > 0)
        first, second = (
            integrate_cdf(time - start, mp.mpf(parameter)) if time > start else 0
            for start in (start_lower, start_upper)
        )
        return (first - second) / (start_upper - start_lower)

    with mp.workdps(80):
        mass = compute_end_cdf(min(end_upper, until)) - compute_end_cdf(end_lower)
        return float(mp.log(mass / compute_end_cdf(until)))


@pytest.mark.parametrize("name", FAMILIES)
def test_windows_match_the_closed_form(name):
    build, integrate_cdf, parameters = FAMILIES[name]
    expected = np.array([[compute_log_probability(integrate_cdf, p, row) for row in ROWS] for p in parameters])
    actual = [sy.log_likelihood(build(parameters), sy.Censored.from_windows(*row)) for row in ROWS]
    assert_allclose(np.transpose(actual), expected, atol=1e-7, rtol=0)

    # A parameter and a count for each row.
    report, counts = sy.Censored.from_windows(*np.transpose(ROWS)), np.arange(len(ROWS))
    choices = np.arange(len(ROWS)) % 3
    actual = sy.log_likelihood(build(np.take(parameters, choices)[None]), report, n=counts)
    assert_allclose(actual, expected[choices, np.arange(len(ROWS))] @ counts, atol=1e-6)


def test_exact_events_repeated_rows_and_masks():
    reference, start_lower = stats.weibull_min(2, scale=5), np.ma.masked_invalid([1, 1, 0, 0, np.nan])
    report = sy.Censored.from_windows(start_lower, [1, 1, 2, 2, 0], [4, 4, 7, 7, 0], [4, 6, 7, 7, 0], [9, *[INF] * 4])
    interval, density = reference.cdf(5) - reference.cdf(3), (reference.cdf(7) - reference.cdf(5)) / 2
    expected = reference.logpdf(3) - reference.logcdf(8) + np.log(interval) + 2 * np.log(density)
    assert_allclose(sy.log_likelihood(sy.Weibull(2, 5), report), expected)


def test_the_posterior_of_a_truncated_delay():
    generator = np.random.default_rng(0)
    start = generator.uniform(0, 12, 400)
    end = start + generator.exponential(5, 400)
    start, end = np.floor(start[end < 12]), np.floor(end[end < 12])

    @sy.model
    def fit_rate():
        delays = sy.Censored.from_windows(start, start + 1, end, end + 1, observed_until=12)
        sy.observe(sy.Exponential(rate=sy.sample("rate", sy.Uniform(0.01, 1))), delays)

    rate = np.linspace(0.01, 1, 500)[:, None]

    def compute_end_cdf(time):
        delay = time - start
        return np.where(delay > 0, 1 - np.exp(-rate * delay) * np.expm1(rate) / rate, 0)

    density = np.prod(8 * (compute_end_cdf(end + 1) - compute_end_cdf(end)) / compute_end_cdf(12), axis=1)
    posterior = sy.infer(fit_rate(), rng=0)
    assert abs(posterior.mean("rate") - density @ rate.ravel() / density.sum()) < 4 * posterior.mcse("rate")


def test_a_delay_that_the_parameters_exclude_has_probability_zero():
    report = sy.Censored.from_windows(0, 1, 2, 3, observed_until=4)
    assert sy.log_likelihood(sy.Uniform([0.0, 6.0], 9), report)[1] == -INF


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((3, 1, 5, 6), "start_lower = 3 is after start_upper = 1"),
        ((0, 1, [5, 8], [6, 9], 7), "end_lower = 8 is after observed_until = 7 at index 1"),
        ((0, 1, 5, 6, 5), "last day included"),
        ((-INF, 1, 5, 6), "start_lower must be finite"),
        ((0, 1, 5, np.nan), "end_upper must be a number"),
        (([0, 1], 2, [5, 6, 7], 9), "shape"),
        ((5, 6, 1, 2), "cannot produce"),
    ],
)
def test_invalid_windows_raise(arguments, message):
    with pytest.raises(sy.ModelError, match=message):
        sy.log_likelihood(sy.Exponential(scale=2), sy.Censored.from_windows(*arguments))


def test_errors_that_name_an_alternative():
    with pytest.raises(sy.ModelError, match=r"continuous time.*day numbers"):
        sy.log_likelihood(sy.Poisson(2), sy.Censored.from_windows(0, 1, 3, 4))

    @sy.model
    def fit_exposure():
        sy.observe(sy.Exponential(scale=2), sy.Censored(6 - sy.sample("exposure", sy.Uniform(0, 3)), 7))

    with pytest.raises(sy.ModelError, match="from_windows"):
        fit_exposure()
