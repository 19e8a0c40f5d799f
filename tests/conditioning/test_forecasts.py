"""Forecast: the tails, tied quantiles, counts and rounding errors in the input."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import steelyard as sy

LEVELS = np.array([0.01, 0.025, *np.arange(1, 20) * 0.05, 0.975, 0.99])
QUARTILES = np.array([0.25, 0.5, 0.75])
# Point masses of 0.3 at 0 and 0.2 at 2.
TIED = ([0.1, 0.3, 0.5, 0.7, 0.9], [0, 0, 2, 2, 6])


@sy.model
def build_mean_model(create_likelihood, observed, n):
    sy.observe(create_likelihood(sy.sample("mean", sy.Gamma(2, rate=0.01))), observed, n=n)


def get_outbreak_quantiles(outbreak_probability, lower, upper):
    """Return quantiles, mean and sd of Uniform(2, 12), replaced with some probability by Uniform(lower, upper)."""
    weights, lowers, uppers = np.array([[1 - outbreak_probability, outbreak_probability], [2, lower], [12, upper]])
    values = np.interp(LEVELS, [0, weights[0], weights[0] + 1e-12, 1], [2, 12, lower, upper])
    mean = weights @ (lowers + uppers) / 2
    return values, mean, np.sqrt(weights @ (lowers**2 + lowers * uppers + uppers**2) / 3 - mean**2)


@pytest.mark.parametrize("bounds", [{"lower": 0}, {"lower": 0, "upper": 1e7}, {}])
@pytest.mark.parametrize("outbreak", [(0.02, 80, 160), (0.015, 3000, 4000), (0.04, 500, 900)])
def test_jump_between_quantiles_does_not_inflate_moments(outbreak, bounds):
    values, mean, sd = get_outbreak_quantiles(*outbreak)
    forecast = sy.Forecast(LEVELS, values, **bounds)
    # The quantiles do not locate a jump between two levels, which alone changes the mean by up to 50%.
    assert forecast.mean() == pytest.approx(mean, rel=0.5)
    assert forecast.std() == pytest.approx(sd, rel=0.5)
    np.testing.assert_allclose(forecast.ppf(LEVELS), values)


def test_posterior_is_not_dominated_by_forecast_tail():
    values, mean, _ = get_outbreak_quantiles(0.02, 80, 160)
    model = build_mean_model(sy.Poisson, sy.Forecast(LEVELS, values, lower=0, discrete=True), 200)
    assert sy.infer(model, rng=0).mean("mean") == pytest.approx(mean, rel=0.05)
    assert sy.Forecast(1 - LEVELS[::-1], -values[::-1], upper=0).mean() == pytest.approx(-mean, rel=0.05)


@pytest.mark.parametrize(
    ("source", "levels"),
    [
        (stats.gamma(0.1), np.array([0.1, 0.5, 0.9])),
        (stats.weibull_min(0.5), QUARTILES),
        (stats.nbinom(0.3, 0.02), QUARTILES),
        (stats.nbinom(0.05, 0.02), np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])),
        (stats.poisson(0.3), LEVELS),
    ],
)
def test_skewed_quantiles_give_moments_of_the_right_magnitude(source, levels):
    forecast = sy.Forecast(levels, source.ppf(levels), lower=0)
    assert 0.5 < forecast.mean() / source.mean() < 2
    assert 1 / 3 < forecast.std() / source.std() < 2  # Quartiles give little evidence of a long tail.


@pytest.mark.parametrize(("sigma", "levels"), [(4, LEVELS), (3, QUARTILES), (2.5, [0.05, 0.95]), (1, [0.5, 0.6])])
def test_lognormal_quantiles_keep_their_tail(sigma, levels):
    forecast = sy.Forecast(levels, stats.lognorm(sigma).ppf(levels), lower=0)
    assert forecast.mean() == pytest.approx(np.exp(sigma**2 / 2))


@settings(max_examples=40)
@given(st.lists(st.floats(0, 30), min_size=23, max_size=23), st.floats(10, 1e9))
def test_tail_mean_after_any_jump_is_near_the_last_quantile(steps, jump):
    values = np.cumsum(steps) + 1
    values[-1] *= jump
    forecast = sy.Forecast(LEVELS, values, lower=0)
    assert forecast.isf(0.01 * (np.arange(1000) + 0.5) / 1000).mean() < 2 * values[-1]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("direction", [-np.inf, np.inf])
def test_quantiles_that_differ_by_one_ulp_are_tied(dtype, direction):
    values = np.array(TIED[1], dtype)
    values[3] = np.nextafter(values[3], dtype(direction))
    assert np.diff(sy.Forecast(TIED[0], values, lower=0).cdf([2 - 1e-6, 2 + 1e-6])) == pytest.approx(0.2, abs=1e-5)


def test_rounding_errors_at_bounds_are_accepted():
    cancelled = 0.3 - 0.1 - 0.2
    assert cancelled < 0
    for values in ([0, cancelled, 2, 2, 6], [cancelled, 0, 2, 2, 6]):
        assert sy.Forecast(TIED[0], values, lower=0).cdf(0) == pytest.approx(0.3)
    probs = np.append(0, np.cumsum(np.full(20, 0.05)))
    assert probs[-1] > 1
    assert sy.PiecewiseUniform(probs, np.arange(21)).mean() == pytest.approx(10)
    with pytest.raises(sy.ModelError, match="must not decrease"):
        sy.Forecast(QUARTILES, 1e9 + np.array([0, 2, 1.999]))


def test_pool_with_point_masses_is_observed():
    second = sy.PiecewiseUniform([0, 0.5, 1], [0, 0, 4])
    pool = sy.Mixture([sy.Forecast(*TIED, lower=0), second], [0.6, 0.4])
    # Beyond level 0.7 the forecast is the LogNormal through its last two quantiles, with sigma limited to 1.
    z7, z9 = special.ndtri([0.7, 0.9])
    body = integrate.quad(lambda z: 2 * 3 ** ((z - z7) / (z9 - z7)) * stats.norm.pdf(z), z7, z9)[0]
    mean = 0.6 * (0.2 * 1 + 0.2 * 2 + body + 6 * np.exp(0.5 - z9) * special.ndtr(1 - z9)) + 0.4 * 1
    scales = np.array([1.0, 3.0])
    np.testing.assert_allclose(sy.log_likelihood(sy.Exponential(scale=scales), pool), -np.log(scales) - mean / scales)
    assert pool.cdf(0) == pytest.approx(0.38)
    assert pool.ppf([0.1, 0.37]).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("create_likelihood", "cause"),
    [
        (lambda mean: sy.LogNormal(mean, 1), "point mass of 0.3 at 0.*LogNormal"),
        (lambda mean: sy.Gamma(2, scale=mean), "point mass of 0.3 at 0.*Gamma"),
        (lambda mean: sy.Weibull(mean, 1), "point mass of 0.3 at 0.*Weibull"),
    ],
)
def test_error_names_the_member_with_mass_at_zero(create_likelihood, cause):
    pool = sy.Mixture([sy.Forecast(QUARTILES, [1, 2, 4], lower=0), sy.Forecast(*TIED, lower=0)])
    with pytest.raises(sy.ModelError, match=f"component 1 of the Mixture.*{cause}"):
        build_mean_model(create_likelihood, pool, 1)


def test_error_names_the_continuous_member_under_a_count_likelihood():
    pool = sy.Mixture([sy.Poisson(2), sy.Forecast(*TIED, lower=0)])
    with pytest.raises(sy.ModelError, match=r"component 1 of the Mixture.*discrete=True"):
        build_mean_model(sy.Poisson, pool, 1)


def test_count_forecast_has_the_given_quantiles_and_unit_mass():
    source, counts = stats.nbinom(0.6, 0.1), np.arange(20_000)
    forecast = sy.Forecast(LEVELS, source.ppf(LEVELS), lower=0, discrete=True)
    masses = np.exp(forecast.logpdf(counts))
    np.testing.assert_array_equal(forecast.ppf(LEVELS), source.ppf(LEVELS))
    np.testing.assert_allclose(masses.cumsum(), forecast.cdf(counts))
    assert masses.sum() == pytest.approx(1)
    assert np.abs(masses.cumsum() - source.cdf(counts)).max() < 0.05  # The spacing of the levels.
    assert forecast.logpdf([-1, 0.5]).tolist() == [-np.inf, -np.inf]
    assert np.isfinite(forecast.logpdf(1e9))
    assert forecast.sample(3, rng=0).dtype == np.int64


@pytest.mark.parametrize("mean", [0.5, 40, 3000])
def test_count_forecast_is_observed_under_a_count_likelihood(mean):
    forecast = sy.Forecast(LEVELS, stats.nbinom(2, 2 / (2 + mean)).ppf(LEVELS), lower=0, discrete=True)
    counts, sizes = np.arange(200_000), np.array([1.9, 2.1])
    expected = stats.nbinom(sizes[:, None], sizes[:, None] / (sizes[:, None] + mean)).logpmf(counts)
    expected = expected @ np.diff(forecast.cdf(counts), prepend=0)
    np.testing.assert_allclose(sy.log_likelihood(sy.NegativeBinomial(mean, sizes), forecast), expected, atol=1e-3)


def test_pool_of_count_forecasts_is_a_likelihood():
    forecasts = [
        sy.Forecast([0, 0.5, 1], [0, 0, 4], discrete=True),
        sy.Forecast([0, 0.25, 0.75, 1], [0, 2, 2, 4], discrete=True),
    ]
    masses = np.array([[9, 2, 2, 2, 1], [1, 2, 10, 2, 1]]) / 16
    counts = [0, 0, 0, 0, 2, 4, 1, 0]

    @sy.model
    def build_pool_model():
        weight = sy.sample("weight", sy.Uniform(0, 1))
        sy.observe(sy.Mixture(forecasts, [weight, 1 - weight]), counts)

    posterior = sy.infer(build_pool_model(), rng=0)
    evidence = integrate.quad(lambda w: (w * masses[0] + (1 - w) * masses[1])[counts].prod(), 0, 1)[0]
    assert posterior.log_evidence == pytest.approx(np.log(evidence), abs=4 * posterior.log_evidence_se)


@pytest.mark.parametrize(
    "dist",
    [
        sy.Forecast(QUARTILES, [-1, 0.5, 4]),
        sy.Forecast([0.1, 0.3, 0.5, 0.9], [0, 1, 2, 5], lower=0, upper=9),
        sy.Forecast(*TIED, lower=0, discrete=True),
        sy.Forecast([0, 1], [0, 3]),
        sy.PiecewiseUniform([0, 0.5, 0.5, 1], [0, 1, 2, 4]),
        sy.PiecewiseUniform(np.linspace(0, 1, 200), np.linspace(0, 2, 200) ** 2),
    ],
)
def test_compiled_methods_equal_numerical_ones(dist):
    names = ("cdf", "logsf", "ppf", "isf", *["logpdf"] * (not dist._has_atoms))

    def get_argument(name, u):
        return u if name in ("ppf", "isf") else np.floor(24 * u - 4) / 2

    @sy.model
    def build_model():
        u = sy.sample("u", sy.Uniform(0, 1))
        for name in names:
            sy.record(name, getattr(dist, name)(get_argument(name, u)))

    posterior = sy.importance(build_model(), 500, rng=0)
    for name in names:
        expected = getattr(dist, name)(get_argument(name, posterior["u"]))
        np.testing.assert_allclose(posterior[name], expected, rtol=1e-10, atol=1e-13)


def test_intervals_include_point_masses_at_their_bounds():
    forecast = sy.Forecast(*TIED, lower=0)
    pool = sy.Mixture([forecast, sy.Uniform(0, 10)])
    for interval, probability, uniform_probability in (
        (sy.Censored(upper=0), 0.3, 0),
        (sy.Censored(2, 6), 0.4, 0.4),
        (sy.Censored(0, 2), 0.7, 0.2),
        (sy.Censored(lower=2), 0.5, 0.8),
    ):
        assert sy.log_likelihood(forecast, interval) == pytest.approx(np.log(probability))
        assert sy.log_likelihood(pool, interval) == pytest.approx(np.log((probability + uniform_probability) / 2))
    assert sy.Truncated(forecast, 2, 6).cdf(2) == pytest.approx(0.5)
    assert sy.Truncated(forecast, 2, 6).ppf(0.4) == 2


def test_error_names_the_member_without_a_density():
    pool = sy.Mixture([sy.Normal(0, 1), sy.Forecast(*TIED, lower=0)])
    assert sy.log_likelihood(pool, 1) == pytest.approx(np.log((stats.norm.pdf(1) + 0.1) / 2))
    with pytest.raises(sy.ModelError, match=r"component 1 of the Mixture.*no density at 2.*point mass of 0\.2"):
        sy.log_likelihood(pool, [1, 2])
