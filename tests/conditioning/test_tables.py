"""PiecewiseUniform, Forecast and Empirical as distributions, and their argument validation."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import steelyard as sy

LEVELS, Q = [0.1, 0.25, 0.5, 0.9], np.array([1e-12, 0.01, 0.1, 0.3, 0.5, 0.77, 0.999])


@pytest.mark.parametrize(
    ("dist", "reference"),
    [
        (
            sy.PiecewiseUniform([0, 0.2, 0.7, 1], [-1, 0, 4, 5]),
            stats.rv_histogram(([2, 5, 3], [-1, 0, 4, 5]), density=False),
        ),
        (sy.Forecast(LEVELS, stats.norm(3, 2).ppf(LEVELS)), stats.norm(3, 2)),
        (sy.Forecast(LEVELS, stats.lognorm(0.7, 1).ppf(LEVELS), lower=1), stats.lognorm(0.7, 1)),
        (sy.Forecast(LEVELS, stats.johnsonsb(1, 2).ppf(LEVELS), lower=0, upper=1), stats.johnsonsb(1, 2)),
        (sy.Forecast([0, 0.5, 1], [0, 1, 2]), stats.uniform(0, 2)),
    ],
)
def test_against_scipy(dist, reference):
    x = np.append(reference.ppf(Q[1:]) + 1e-9, [-50, 50])
    for name, argument in (("ppf", Q), ("isf", Q[1:] + 1e-9), ("cdf", x), ("sf", x), ("logpdf", x)):
        np.testing.assert_allclose(
            getattr(dist, name)(argument), getattr(reference, name)(argument), rtol=1e-8, atol=1e-14
        )
    # SciPy integrates the moments of johnsonsb to an absolute error of 1.5e-8, and its variance is only 0.013.
    assert (dist.mean(), dist.std() ** 2) == pytest.approx((reference.mean(), reference.var()), rel=1e-7, abs=1.5e-8)
    assert stats.kstest(dist.sample(5000, rng=0), reference.cdf).pvalue > 0.001


def test_a_forecast_with_an_upper_bound_mirrors_one_with_a_lower():
    values = np.array([1, 2, 2.5, 9])
    mirrored = sy.Forecast(1 - np.array(LEVELS[::-1]), -values[::-1], upper=0)
    np.testing.assert_allclose(-mirrored.isf(Q), sy.Forecast(LEVELS, values, lower=0).ppf(Q), rtol=1e-9)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(1, 99), st.integers(0, 6)), min_size=2, max_size=6, unique_by=lambda pair: pair[0]),
    st.sampled_from([None, 0, -1]),
    st.sampled_from([None, 6, 8]),
)
def test_forecasts_with_ties_and_bounds(knots, lower, upper):
    probs, values = np.sort(knots, axis=0).T / [[100], [1]]
    forecast = sy.Forecast(probs, values, lower=lower, upper=upper)
    np.testing.assert_allclose(forecast.ppf(probs), values, atol=1e-9)
    q = np.linspace(0.001, 0.999, 200)
    x = forecast.ppf(q)
    np.testing.assert_allclose(forecast.isf(1 - q), x, atol=1e-7, rtol=1e-7)
    offset = 1e-9 * np.maximum(abs(x), 1)
    assert np.all((forecast.cdf(x - offset) <= q + 1e-9) & (forecast.cdf(x + offset) >= q - 1e-9))
    midpoints = forecast.ppf((np.arange(20_000) + 0.5) / 20_000)
    expected = -np.log(np.pi) - np.log1p(midpoints**2).mean()
    assert sy.log_likelihood(sy.Cauchy(0, 1), forecast) == pytest.approx(expected, abs=0.002, rel=0.001)


def test_ties_are_atoms_and_repeated_levels_are_gaps():
    dist = sy.PiecewiseUniform([0, 0, 0.25, 0.5, 0.5, 1], [-9, 0, 0, 1, 3, 5])
    assert dist.support == (0, 5)
    np.testing.assert_allclose(dist.cdf([-1e-9, 0, 2, 4]), [0, 0.25, 0.5, 0.75])
    np.testing.assert_allclose(dist.ppf([0.1, 0.375, 0.5, 0.75]), [0, 0.5, 1, 4])
    assert sy.log_likelihood(sy.Laplace(-1, 1), dist) == pytest.approx(-np.log(2) - 1 - 2.125, abs=1e-5)
    with pytest.raises(sy.ModelError, match=r"no density at 0, .*point mass of 0.25"):
        dist.logpdf([0.5, 0])
    assert dist.logpdf(0.5) == pytest.approx(np.log(0.25))


def test_a_table_can_be_a_prior():
    @sy.model
    def build_model():
        sy.observe(sy.Bernoulli(sy.sample("p", sy.PiecewiseUniform([0, 0.5, 1], [0, 0.5, 1]))), [1] * 30 + [0] * 10)

    posterior = sy.infer(build_model(), rng=0)
    assert posterior.log_evidence == pytest.approx(special.betaln(31, 11), abs=4 * posterior.log_evidence_se)


def test_empirical_methods():
    dist = sy.Empirical([3, 1, 3, 7, 9], [1, 2, 1, 4, 0])
    np.testing.assert_allclose(dist.cdf([0, 1, 3.5, 7, np.nan]), [0, 0.25, 0.5, 1, np.nan])
    np.testing.assert_array_equal(dist.ppf([0, 0.25, 0.3, 1]), [1, 1, 3, 7])
    np.testing.assert_array_equal(dist.isf([0, 0.5, 0.6, 1]), [7, 3, 3, 1])
    np.testing.assert_allclose(np.exp(dist.logpdf([1, 2, 3, 9])), [0.25, 0, 0.25, 0])
    assert (dist.mean(), dist.std()) == pytest.approx((4.5, 6.75**0.5))
    assert dist.sample(10_000, rng=0).mean() == pytest.approx(4.5, abs=0.104)
    assert sy.Empirical([0.5, 1.5]).sample((2, 3), rng=0).shape == (2, 3)


TABLE = np.array([[1, 2], [3, 5], [4, 4]])


@pytest.mark.parametrize(
    "values",
    [
        TABLE.tolist(),
        TABLE.astype(">f4"),
        np.asfortranarray(TABLE),
        pd.DataFrame(TABLE, columns=["a", "b"]),
        pl.DataFrame({"a": TABLE[:, 0], "b": TABLE[:, 1]}),
        np.ma.masked_invalid(np.vstack([TABLE, [np.nan, 1]])),
    ],
)
def test_empirical_accepts_common_table_types(values):
    expected = stats.laplace(2, 1).logpdf(TABLE).sum(axis=1).mean()
    assert sy.log_likelihood(sy.Laplace(2, 1), sy.Empirical(values)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("create", "message"),
    [
        (
            lambda: sy.PiecewiseUniform([0, 0.5, 1], [1, 3, 2]),
            "values must not decrease, but go from 3 to 2 at index 2",
        ),
        (lambda: sy.PiecewiseUniform([0, 0.6, 0.5, 1], [1, 2, 3, 4]), "probs must not decrease.*index 2"),
        (lambda: sy.PiecewiseUniform([0, 25, 75, 100], [1, 2, 3, 4]), "25 at index 1; divide percentages by 100"),
        (lambda: sy.PiecewiseUniform([0.25, 0.75], [1, 2]), "sy.Forecast"),
        (lambda: sy.PiecewiseUniform([0, 1], [1, np.inf]), "finite.*index 1"),
        (lambda: sy.PiecewiseUniform([0, 1], [1, 2, 3]), "2 probs and 3 values"),
        (lambda: sy.Forecast([25, 75], [1, 2]), "25 at index 0"),
        (lambda: sy.Forecast([0.5], [1]), "at least two"),
        (lambda: sy.Forecast([0.5, 0.5], [1, 2]), "repeated at index 1"),
        (lambda: sy.Forecast([0.1, 0.9], [-1, 2], lower=0), "-1 at index 0 is not between"),
        (lambda: sy.Forecast([0.1, 0.9], [1, 2], lower=np.nan), "lower"),
        (lambda: sy.Empirical([1, None, 3]), "finite.*index 1"),
        (lambda: sy.Empirical([]), "at least one"),
        (lambda: sy.Empirical([1, 2], [1, -1]), "-1 at index 1"),
        (lambda: sy.Empirical([1, 2], [0, 0]), "weight 0"),
        (lambda: sy.Empirical([1, 2], [1]), "2 points but 1 weights"),
        (lambda: sy.Empirical(["a"]), "text"),
        (lambda: sy.Empirical(pd.Series([1, 2]), pd.Series([3, 1], [1, 0])), "different orders"),
        (lambda: sy.Forecast(pd.Series([0.1, 0.9]), pd.Series([1, 3], [1, 0])), "different orders"),
    ],
)
def test_invalid_table_raises(create, message):
    with pytest.raises(sy.ModelError, match=message):
        create()
