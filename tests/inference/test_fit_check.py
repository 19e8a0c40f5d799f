import numpy as np
import pytest
from scipy import stats

import steelyard as sy
from steelyard.inference.fit_check import compute_fit_p_value

EDGES = np.array([-np.inf, *np.linspace(-2, 2, 9), np.inf])


@sy.model
def normal(data, n=1):
    sy.observe(sy.Normal(sy.sample("mu", sy.Normal(0, 3)), sy.sample("sigma", sy.LogNormal(0, 1))), data, n=n, name="y")


@sy.model
def regression(x, y):
    beta = sy.sample("beta", sy.Normal(0, 10), size=2)
    sy.observe(sy.Normal(beta[0] + beta[1] * x, sy.sample("sigma", sy.LogNormal(0, 2))), y, name="y")


@sy.model
def poisson(y, n=1):
    sy.observe(sy.Poisson(sy.sample("rate", sy.LogNormal(1, 1))), y, n=n, name="y")


def run_check(model, seed=0):
    return sy.infer(model, ess=400, rng=seed).check_fit()


def create_censored(values, rng):
    limits = rng.normal(0.5, 1, len(values))
    return sy.Censored.from_events(np.minimum(values, limits), values <= limits)


OBSERVATIONS = {
    "points": lambda values, rng: values,
    "bins": lambda values, rng: sy.Binned(EDGES, np.histogram(values, EDGES)[0]),
    "censored": create_censored,
    "summary": lambda values, rng: sy.Summary(len(values), {q: np.quantile(values, q) for q in np.linspace(0, 1, 5)}),
}


@pytest.mark.parametrize("kind", OBSERVATIONS)
def test_p_values_of_a_correct_model_are_uniform(kind):
    generators = map(np.random.default_rng, range(40))
    p_values = [run_check(normal(OBSERVATIONS[kind](rng.normal(size=201), rng))).p_value for rng in generators]
    assert stats.kstest(p_values, "uniform").pvalue > 0.001


@pytest.mark.parametrize("kind", OBSERVATIONS)
def test_skewed_data_are_rejected(kind):
    rng = np.random.default_rng(0)
    assert run_check(normal(OBSERVATIONS[kind](rng.exponential(size=501) - 1, rng))).p_value < 1e-4


def test_bins_match_pearsons_test_with_fitted_parameters():
    counts = np.histogram(np.random.default_rng(0).normal(size=5000), EDGES)[0]
    post = sy.infer(normal(sy.Binned(EDGES, counts)), rng=0)
    expected = 5000 * np.diff(stats.norm.cdf(EDGES, post.mean("mu"), post.mean("sigma")))
    check = post.check_fit("y")
    assert check.p_value == pytest.approx(stats.chisquare(counts, expected, ddof=2).pvalue, abs=0.04)
    assert check.residuals["y: 2 to inf", "expected"] == pytest.approx(expected[-1], rel=0.02)
    assert compute_fit_p_value(post, post.model) == check.p_value


def test_a_small_third_mode_is_detected_and_located():
    @sy.model
    def latency(table):
        mu, sigma = sy.sample("mu", sy.Normal([3, 5], 1)), sy.sample("sigma", sy.LogNormal(-1, 0.5), size=2)
        share = sy.sample("share", sy.Beta(2, 2))
        sy.observe(sy.Mixture([sy.LogNormal(mu[i], sigma[i]) for i in range(2)], [share, 1 - share]), table)

    rng, edges = np.random.default_rng(0), np.array([0, *np.geomspace(5, 2000, 24), np.inf])
    values = np.concatenate([rng.lognormal(3, 0.35, 4000), rng.lognormal(4.6, 0.4, 925), rng.lognormal(6.5, 0.25, 75)])
    check = run_check(latency(sy.Binned(edges, np.histogram(values, edges)[0])))
    assert check.p_value < 1e-6
    assert float(check.worst.split(": ")[-1].split(" to ")[0]) > 400


def test_curvature_and_an_outlier_are_located():
    x, noise = np.random.default_rng(0).normal(size=(2, 1500))
    assert run_check(regression(x, 2 * x + 0.3 * x**2 + noise)).worst == "y: curvature in location"
    noise[1234] = 7
    check = run_check(regression(x, 2 * x + noise))
    assert check.p_value < 1e-4
    assert check.worst == "y[1234]: most extreme point"


def test_frequency_tables_are_checked():
    rng = np.random.default_rng(0)
    assert run_check(poisson(*np.unique(rng.poisson(3, 2000), return_counts=True))).p_value > 0.001
    assert run_check(poisson(*np.unique(rng.negative_binomial(6, 2 / 3, 2000), return_counts=True))).p_value < 1e-6


def test_masked_points_are_ignored():
    values = np.append(np.random.default_rng(0).normal(size=100), 50.0)
    assert run_check(normal(np.ma.masked_greater(values, 10))).p_value > 0.001


def test_truncated_windows_are_checked():
    @sy.model
    def delays(report):
        sy.observe(sy.Exponential(scale=sy.sample("mean", sy.LogNormal(1, 1))), report)

    rng = np.random.default_rng(0)
    starts = rng.uniform(0, 10, 600)
    p_values = []
    for ends in (starts + rng.exponential(4, 600), starts + rng.gamma(5, 0.8, 600)):
        first, second = np.floor(starts[ends < 12]), np.floor(ends[ends < 12])
        p_values.append(run_check(delays(sy.Censored.from_windows(first, first + 1, second, second + 1, 12))).p_value)
    assert p_values[0] > 0.001 > p_values[1]


def test_a_saturated_model_has_no_p_value():
    check = run_check(normal(sy.Summary(500, mean=0.123456, sd=1.234567)))
    assert np.isnan(check.p_value)
    assert "cannot be tested" in repr(check)


def test_an_observed_distribution_has_no_check():
    post = sy.infer(normal(sy.Normal(0, 1), n=20), ess=400, rng=0)
    assert np.isnan(compute_fit_p_value(post, post.model))
    with pytest.raises(sy.ModelError, match="check_fit needs"):
        post.check_fit()
    with pytest.raises(sy.ModelError, match="no observation is named 'z'"):
        post.check_fit("z")


def test_few_points_have_a_p_value():
    p_values = np.array([run_check(normal(np.random.default_rng(seed).normal(size=10))).p_value for seed in range(20)])
    assert (p_values > 0.001).all()


def test_points_observed_in_a_loop_are_one_sample():
    @sy.model
    def looped(values):
        mu = sy.sample("mu", sy.Normal(0, 3))
        for value in values:
            sy.observe(sy.Normal(mu, 1), value, name="y")

    values = np.random.default_rng(0).normal(size=30)
    assert run_check(looped(values)).p_value > 0.001
    check = run_check(looped(3 * values))
    assert check.p_value < 1e-6
    assert "y: spread" in check.residuals
