"""Rounded statistics: the step that is inferred from their digits, and the likelihood of their intervals."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import steelyard as sy
from steelyard.observations.summaries.rounding import resolve_resolution

QUARTILES, FIVE = (0.25, 0.5, 0.75), (0, 0.25, 0.5, 0.75, 1)


def compute_interval_probability(distribution, n, ranks, lower, upper):
    """P(lower < the point at each rank <= upper), from the number of points below each edge in turn."""
    counts, previous = np.arange(n + 1), -np.inf
    probabilities = 1.0 * (counts == 0)
    for edge in np.unique([lower, upper]):
        fraction = 1 - distribution.sf(edge) / distribution.sf(previous)
        # Only counts within 4 sqrt(n) of their expectation are kept, which is at least 8 standard deviations.
        start = np.flatnonzero(probabilities)[:, None]
        end = np.flatnonzero(abs(counts - n * distribution.cdf(edge)) < 4 * n**0.5 + 20)
        kept = probabilities[start[:, 0]] @ stats.binom.pmf(end - start, n - start, fraction)
        probabilities = np.bincount(end, kept, n + 1)
        for rank, low, high in zip(ranks, lower, upper, strict=True):
            probabilities *= (counts >= rank) if edge >= high else (counts < rank) if edge <= low else 1
        previous = edge
    return probabilities.sum()


def compute_expected_logs(distributions, n, levels, values, steps):
    ranks, radii = np.rint(1 + (n - 1) * np.array(levels)), np.divide(steps, 2)
    lower, upper = np.subtract(values, radii), np.add(values, radii)
    return np.log([compute_interval_probability(entry, n, ranks, lower, upper) for entry in distributions])


@pytest.mark.parametrize("n", [21, 101, 401])
@pytest.mark.parametrize(("scale", "values"), [(4.0, (0, 1, 3, 6, 21)), (0.8, (0, 0, 1, 1, 4)), (0.4, (0, 0, 0, 1, 2))])
def test_rounded_quantiles_with_ties_and_zeros(n, scale, values):
    scales = scale * np.exp(np.array([-2, 0, 2]) / np.sqrt(n))
    expected = compute_expected_logs([stats.expon(scale=s) for s in scales], n, FIVE, values, 1)
    for resolution in (1, None):
        summary = sy.Summary(n, dict(zip(FIVE, values, strict=True)), resolution=resolution)
        # Past 100 points between three order statistics, a Gaussian approximation replaces quadrature.
        assert_allclose(
            sy.log_likelihood(sy.Exponential(scale=scales), summary), expected, atol=0.005 if n < 200 else 0.15
        )


@pytest.mark.parametrize(
    ("n", "values", "step", "sigmas", "tolerance"),
    [
        (4001, (3, 5, 8), 1, (0.6, 0.73, 0.9), 0.15),
        (801, (120, 190, 310), 10, (0.65, 0.7, 0.76), 0.15),
        (41, (1.21, 2.9, 5.3), 0.01, (0.8, 1.1, 1.5), 0.001),
        (41, (1.8, 3.1, 5.3), 0.1, (0.6, 0.8, 1.1), 0.02),
    ],
)
def test_quartiles_are_rounded_to_the_digits_shown(n, values, step, sigmas, tolerance):
    expected = compute_expected_logs([stats.lognorm(s, scale=values[1]) for s in sigmas], n, QUARTILES, values, step)
    summary = sy.Summary(n, dict(zip(QUARTILES, values, strict=True)))
    assert_allclose(sy.log_likelihood(sy.LogNormal(np.log(values[1]), sigmas), summary), expected, atol=tolerance)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((4, 7.2, 11), 0.1),
        ((10, 20, 30), 1),
        ((21000, 35000, 60000), 1000),
        ((0.0021, 0.0035, 0.006), 1e-4),
        ((0.52, 3.4, 27), (0.01, 0.1, 1)),
        ((2, 9, 12.5, 16.25, 31), 1),
        ((41, 190, 230, 310, 478), (1, 10, 10, 10, 1)),
        ((0.1 + 0.2, 0.7, 1.1 + 2.2), 0.1),
        (np.float32([0.3, 0.7, 3.3]), 0.1),
        ((1700000000123, 1700000000456, 1700000000789), 1),
        (np.sqrt([2, 4, 5]), 0),
    ],
    ids=str,
)
def test_inferred_quantile_steps(values, expected):
    ranks = 1 + 99 * np.array(FIVE if len(values) == 5 else QUARTILES)
    assert_allclose(resolve_resolution(ranks, np.array(values, float), 100, {}, None)[0], expected)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.integers(-3, 6))
def test_the_inferred_step_is_never_finer_than_the_printed_one(seed, decimals):
    # Three digits in each value: the rule needs three trailing zeros, and two significant digits.
    values = np.sort(np.random.default_rng(seed).choice(np.arange(100, 1000), 3, replace=False)) / 10.0**decimals
    steps = resolve_resolution(np.array([25.0, 50, 75]), values, 100, {}, None)[0]
    assert (steps >= 0.999 * 10.0**-decimals).all()


@pytest.mark.parametrize(
    ("mean", "sd", "steps"),
    [(54, 12.3, (0.1, 0.1)), (52000, 31000, (1000, 1000)), (100, 10, (1, 1)), (5, 2**0.5 / 1.1, (1, 0))],
)
def test_normal_mean_and_sd_are_rounded_to_the_digits_shown(mean, sd, steps):
    n, mu, sigma = 20_000, mean + steps[0] * np.array([0, 0.5]), sd + steps[1] * np.array([0, -0.5])
    radii = np.multiply.outer(steps, [[-0.5], [0.5]])
    mean_term = np.diff(stats.norm(mu, sigma / n**0.5).cdf(mean + radii[0]), axis=0)[0] / steps[0]
    chi = stats.chi(n - 1, scale=sigma / (n - 1) ** 0.5)
    sd_term = np.diff(chi.cdf(sd + radii[1]), axis=0)[0] / steps[1] if steps[1] else chi.pdf(sd)
    actual = sy.log_likelihood(sy.Normal(mu, sigma), sy.Summary(n, mean=mean, sd=sd))
    assert_allclose(actual, np.log(mean_term * sd_term), atol=1e-6)


def test_a_rounded_mean_and_sd_of_a_large_sample_are_intervals():
    # The sampling errors are 0.005 and 0.005, so the probability is 1 inside the intervals and 1/2 on an edge.
    mean, sd = np.array([[10, 2.3], [10.03, 2.27], [10.05, 2.3], [10, 2.25], [10.08, 2.3]]).T
    logs = sy.log_likelihood(sy.Logistic(mean, sd * 3**0.5 / np.pi), sy.Summary(200_000, mean=10, sd=2.3))
    assert_allclose(0.01 * np.exp(logs), [1, 1, 0.5, 0.5, 0], atol=0.02)


@pytest.mark.parametrize(("step", "values"), [(2, (2, 6, 12)), (10, (0, 10, 10))])
def test_rounded_integers_allow_both_rules_for_halves(step, values):
    n, rates, points = 41, np.array([0.12, 0.17]), np.arange(40)
    expected = 0
    for rounded in (step * np.rint(points / step), step * np.floor(points / step + 0.5)):
        lower, upper = np.transpose([points[rounded == value][[0, -1]] + [-0.5, 0.5] for value in values])
        expected += 0.5 * np.array(
            [compute_interval_probability(stats.nbinom(1.5, p), n, (11, 21, 31), lower, upper) for p in rates]
        )
    summary = sy.Summary(n, dict(zip(QUARTILES, values, strict=True)), resolution=step)
    actual = sy.log_likelihood(sy.NegativeBinomial(1.5 * (1 - rates) / rates, 1.5), summary)
    assert_allclose(actual, np.log(expected), atol=0.01)


@pytest.mark.parametrize(
    ("quantiles", "resolution", "values", "step"),
    [
        ({0.5: 190, 0.75: 230, 0.9: 310, 0.99: 480, 1: 478}, 10, (190, 230, 310, 480, 480), 10),
        ({0.5: 190, 0.75: 230, 0.9: 310, 0.99: 480, 1: 478}, None, (190, 230, 310, 480, 480), 10),
        ({0: 103, 0.01: 100, 0.02: 100, 0.5: 200}, 25, (100, 100, 100, 200), 25),
        ({0.25: 150.3, 0.5: 190.1, 0.51: np.nextafter(190.1, 0)}, None, (150.3, 190.1, 190.1), 0.1),
    ],
)
def test_quantiles_that_cross_within_their_rounding_are_tied(quantiles, resolution, values, step):
    sigmas = np.array([0.3, 0.4])
    expected = compute_expected_logs([stats.lognorm(s, scale=190) for s in sigmas], 101, [*quantiles], values, step)
    actual = sy.log_likelihood(sy.LogNormal(np.log(190), sigmas), sy.Summary(101, quantiles, resolution=resolution))
    assert_allclose(actual, expected, atol=0.02)


@pytest.mark.parametrize("resolution", [None, 0])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_exact_quantiles_that_decrease_by_one_ulp_count_as_equal_points(resolution, dtype):
    x, scales = dtype(np.pi), np.array([2.0, 5.0])
    summary = sy.Summary(11, {0.5: x, 0.6: np.nextafter(x, dtype(0))}, resolution=resolution)
    reference = stats.expon(scale=scales)
    expected = 5 * reference.logcdf(x) + 2 * reference.logpdf(x) + 4 * reference.logsf(x)
    assert_allclose(np.diff(sy.log_likelihood(sy.Exponential(scale=scales), summary)), np.diff(expected), atol=1e-3)


@pytest.mark.parametrize(("value", "n"), [(3, 3), (0.1, 7)])
def test_equal_values_allow_any_sd_far_below_the_step(value, n):
    x, step = np.full(n, value), min(value, 1)
    summary = sy.Summary(n, dict.fromkeys(FIVE, value), x.mean(), x.std(ddof=1))
    # The probability is 1, and the mean and sd count by their mean density.
    logs = sy.log_likelihood(sy.Normal(value, step * np.array([0.01, 0.1])), summary)
    assert_allclose(logs, -2 * np.log(step), atol=0.15)


def test_the_rounding_of_a_maximum_applies_to_an_unknown_bound():
    summary = sy.Summary(21, {0.5: 5.03, 1: 9.87})
    bounds = (9.867, 9.9)
    expected = compute_expected_logs([stats.uniform(0, b) for b in bounds], 21, (0.5, 1), (5.03, 9.87), 0.01)
    assert_allclose(sy.log_likelihood(sy.Uniform(0, bounds), summary), expected, atol=0.005)
