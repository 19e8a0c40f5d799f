"""Tables as they are printed: what is read, and what is refused."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import steelyard as sy

FIVE = (0, 0.25, 0.5, 0.75, 1)
METHODS = """inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen weibull linear
median_unbiased normal_unbiased lower higher midpoint nearest""".split()  # noqa: SIM905
FAMILIES = {
    "Normal": lambda s: sy.Normal(50, 10 * s),
    "LogNormal": lambda s: sy.LogNormal(1, s),
    "Gamma": lambda s: sy.Gamma(0.5, scale=4 * s),
    "StudentT": lambda s: sy.StudentT(3, 0, s),
    "Poisson": lambda s: sy.Poisson(0.7 * s),
    "BetaBinomial": lambda s: sy.BetaBinomial(27, s, 3),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_tables_of_real_samples_fit_unchanged(family):
    rng, create = np.random.default_rng(1), FAMILIES[family]
    for _ in range(20):
        n, digits = rng.choice([3, 8, 20, 50, 400]), rng.choice([1, 2, 12])
        x = create(1.0).sample(n, rng)
        entries = np.round([*np.quantile(x, FIVE), x.mean(), x.std(ddof=1)], digits)
        entries[rng.permutation(7)[: rng.integers(6)]] = np.nan
        summary = sy.Summary(n, dict(zip(FIVE, entries, strict=False)), *entries[5:])
        logs = sy.log_likelihood(create(np.array([1, 0.5, 2])), summary)
        # A likelihood ratio against the truth passes exp(9) with a probability of at most exp(-9).
        assert np.isfinite(logs).all() and logs.max() - logs[0] < 9, summary


@pytest.mark.parametrize("family", ["LogNormal", "BetaBinomial"])
def test_no_statistic_is_dropped(family):
    def compute_log_ratio(entries):
        summary = sy.Summary(41, dict(zip(FIVE, entries, strict=False)), *entries[5:])
        return np.diff(sy.log_likelihood(FAMILIES[family](np.array([0.8, 1.2])), summary))[0]

    entries = np.array([1, 3, 5, 9, 22, 6.9, 5.1])
    for change in np.diag([1, 1, 1, 1, 1, 0.2, 0.3]):
        assert abs(compute_log_ratio(entries + change) - compute_log_ratio(entries)) > 1e-3, change


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, np.ma.masked], ids=["None", "nan", "NA", "masked"])
def test_missing_statistics(missing):
    summary = sy.Summary(30.0, {0: missing, 0.5: 2}, missing, 1.5, resolution=missing)
    assert (summary.n, summary.quantiles, summary.mean, summary.sd) == (30, {0.5: 2}, None, 1.5)


def test_rounded_quantiles_that_share_points():
    # Of 20 points the top two are 12 and 15, so the 95% quantile is 12.15.
    dist = sy.Poisson([6.0, 8.0])
    printed, exact = (sy.Summary(20, {0.5: 7, 0.95: value, 1: 15}) for value in (12.2, 12.15))
    assert_allclose(sy.log_likelihood(dist, printed), sy.log_likelihood(dist, exact))
    # Taken as exact, these would put the largest point at 2.
    rounded = sy.Summary(3, {0.5: 0, 0.75: 1}, resolution=1)
    assert np.isfinite(sy.log_likelihood(sy.Beta([1.0, 2.0], 2), rounded)).all()
    tied = sy.Summary(6, {0.5: 0, 0.75: 0, 0.95: 0, 1: 1})
    assert np.isfinite(sy.log_likelihood(sy.Exponential(scale=[0.2, 0.5]), tied)).all()


@pytest.mark.parametrize("n", [1, 2, 7, 11, 20, 103])
def test_describe(n):
    x = np.random.default_rng(n).gamma(2, size=n)
    column = [*x, None]
    frames = pd.DataFrame({"x": column, "y": 1.0}, dtype=float), pl.DataFrame({"name": "a", "x": column})
    summaries = [sy.Summary.from_describe(frame.describe(percentiles=[0.1, 0.5, 0.975]), "x") for frame in frames]
    summaries += [sy.Summary.from_describe(frame["x"].describe()) for frame in frames]
    summaries.append(sy.Summary.from_describe(frames[0].groupby("y")["x"].describe().loc[1.0]))
    summaries.append(sy.Summary.from_describe(frames[1]["x"].describe(interpolation="lower"), interpolation="lower"))
    for summary in summaries:
        assert summary.n == n and len(summary.quantiles) >= min(n, 4)
        assert_allclose([*summary.quantiles.values()], np.quantile(x, [*summary.quantiles]))
        assert summary.mean == pytest.approx(x.mean())
        assert summary.sd == (pytest.approx(x.std(ddof=1)) if n > 1 else None)
        assert np.isfinite(sy.log_likelihood(sy.Gamma([2.0], scale=1), summary))


@pytest.mark.parametrize("n", [2, 3, 4, 5, 6, 7, 30])
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_describe_in_single_precision(library, n):
    dist = sy.Gamma([2.0, 3.0], scale=2)
    for x in np.random.default_rng(n).gamma(3, 2, (5, n)).astype(np.float32):
        single, double = (sy.Summary.from_describe(library.Series(v).describe()) for v in (x, x.astype(float)))
        assert_allclose(*(np.diff(sy.log_likelihood(dist, summary)) for summary in (single, double)), atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=20, derandomize=True, deadline=None)
@given(n=st.integers(1, 200), seed=st.integers(0, 2**32))
def test_ranks_follow_numpy(method, n, seed):
    rng = np.random.default_rng(seed)
    levels, x = np.unique(rng.choice(np.r_[0:101, 0:101:25] / 100, 8)), rng.normal(size=n)
    summary = sy.Summary(n, dict(zip(levels, np.quantile(x, levels, method=method), strict=True)), method=method)
    assert_allclose(summary.ranks, np.quantile(np.arange(1.0, n + 1), levels, method=method))


@pytest.mark.parametrize(
    ("method", "n", "quantiles", "points"),
    [
        (
            "inverted_cdf",
            30,
            {0.5: 212.4, 0.75: 340.9, 0.9: 505.3, 0.95: 688.1, 0.98: 1190.6, 0.99: 1190.6, 1: 1190.6},
            {15: 212.4, 23: 340.9, 27: 505.3, 29: 688.1, 30: 1190.6},
        ),
        ("weibull", 11, {0.25: 98.1, 0.5: 170.2, 0.75: 412.7}, {3: 98.1, 6: 170.2, 9: 412.7}),
    ],
    ids=["nearest rank", "SPSS"],
)
def test_other_quantile_definitions(method, n, quantiles, points):
    sigmas, values = np.array([0.6, 0.9, 1.3]), np.array([*points.values()])
    reference = stats.lognorm(sigmas[:, None], scale=200)
    probabilities = np.diff(reference.cdf(values), prepend=0, append=1)
    expected = stats.dirichlet(np.diff([0, *points, n + 1])).logpdf(probabilities.T)
    expected += (reference.logpdf(values) + np.log(0.1)).sum(axis=1)
    actual = sy.log_likelihood(sy.LogNormal(np.log(200), sigmas), sy.Summary(n, quantiles, method=method))
    assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize(("n", "se", "step"), [(25, 0.4, 0.1), (900, 0.07, 0.01)])
def test_a_standard_error_is_rounded_before_it_is_scaled(n, se, step):
    sigma = se * n**0.5 * np.array([0.9, 1, 1.1])
    ends = stats.chi(n - 1, scale=sigma / (n * (n - 1)) ** 0.5).cdf([[se - step / 2], [se + step / 2]])
    actual = sy.log_likelihood(sy.Normal(0, sigma), sy.Summary(n, se=se))
    assert_allclose(np.diff(actual), np.diff(np.log(ends[1] - ends[0])))


def test_a_consistent_se_beside_the_sd_adds_nothing():
    dist = sy.Normal(54, [11.0, 13.0])
    both, sd_only = sy.Summary(40, mean=54.2, sd=12.3, se=1.95), sy.Summary(40, mean=54.2, sd=12.3)
    assert_allclose(sy.log_likelihood(dist, both), sy.log_likelihood(dist, sd_only))


@pytest.mark.parametrize(
    ("n", "levels"), [(15, [0.05, 0.1, 0.25, 0.3, 0.5, 0.7, 0.75, 0.9]), (6, np.arange(1, 20) / 20), (9, [0.01, 0.99])]
)
def test_exact_describe_of_small_samples(n, levels):
    sigmas = np.array([0.7, 1.5])
    for seed in range(40):
        x = np.random.default_rng(seed).normal(size=n)
        summary = sy.Summary.from_describe(pd.Series(x).describe(levels))
        if seed < 5:
            expected = stats.norm(0, sigmas[:, None]).logpdf(x).sum(axis=1)
            assert_allclose(np.diff(sy.log_likelihood(sy.Normal(0, sigmas), summary)), np.diff(expected))


@pytest.mark.parametrize("reader", [pd, pl], ids=["pandas", "polars"])
@pytest.mark.parametrize("n", [6, 50])
def test_describe_through_a_csv_file(reader, n):
    x = np.random.default_rng(0).gamma(2, size=n)
    frame, polars_frame = pd.DataFrame({"name": "a", "x": x, 7: x}), pl.DataFrame({"name": "a", "x": x})
    nearest_ranks = np.floor((n - 1) * np.array(FIVE) + 0.5).astype(int)
    linear, nearest = np.quantile(x, FIVE), np.sort(x)[nearest_ranks]
    cases = [
        (frame.describe().to_csv(), 7, linear),
        (frame.describe(include="all").to_csv(), "x", linear),
        (frame["x"].describe().to_csv(), None, linear),
        (frame.describe().T.to_csv(), "x", linear),
        (frame.groupby("name")["x"].describe().to_csv(), "a", linear),
        (polars_frame.describe().write_csv(), "x", nearest),
        (polars_frame["x"].describe().write_csv(), None, nearest),
    ]
    options = [{}, {"index_col": 0}, {"dtype": str}] if reader is pd else [{}, {"infer_schema": False}]
    for text, column, values in cases:
        for keywords in options:
            summary = sy.Summary.from_describe(reader.read_csv(io.StringIO(text), **keywords), column)
            assert_allclose([summary.n, summary.mean, summary.sd], [n, x.mean(), x.std(ddof=1)])
            assert_allclose([*summary.quantiles.values()], values)
            assert_allclose(np.quantile(x, [*summary.quantiles]), values)


def test_polars_describe_with_nan_is_rejected():
    column = pl.Series([np.nan, 1.5, 2.5, 4.0, 7.5, 9.0])
    saved = pd.read_csv(io.StringIO(column.to_frame().describe().write_csv()))
    for description in (column.describe(), column.cast(pl.Float32).to_frame().describe(), saved):
        with pytest.raises(sy.ModelError, match=r"includes NaN in the count.*fill_nan"):
            sy.Summary.from_describe(description)
    assert sy.Summary.from_describe(column.fill_nan(None).describe()).n == 5


@pytest.mark.parametrize(("levels", "label"), [([0.00135, 0.5, 0.99865], "0.1%"), ([0.5, 0.97725], "97.7%")])
def test_rounded_level_labels(levels, label):
    x = pd.Series(np.random.default_rng(0).normal(size=100_000))
    with pytest.raises(sy.ModelError, match=f"{label} is either exact or rounded.*percentiles="):
        sy.Summary.from_describe(x.describe(levels))
    assert [*sy.Summary.from_describe(x.describe(levels), percentiles=levels).quantiles] == [0, *levels, 1]
    with pytest.raises(sy.ModelError, match="no level that rounds"):
        sy.Summary.from_describe(x.describe(levels), percentiles=[0.3])
    # The rounding cannot matter in a small sample, and Polars shows six digits.
    assert sy.Summary.from_describe(x[:300].describe(levels)).n == 300
    assert_allclose([*sy.Summary.from_describe(pl.Series(x).describe(levels)).quantiles], [0, *levels, 1], atol=1e-5)


@pytest.mark.parametrize(
    ("create", "message"),
    [
        (lambda: sy.Summary(10), "every statistic is missing"),
        (lambda: sy.Summary(0, mean=1), "n must be a whole number"),
        (lambda: sy.Summary(10.5, mean=1), "n must be a whole number"),
        (lambda: sy.Summary(1e13, mean=1), "n must be a whole number"),
        (lambda: sy.Summary(1, mean=1, sd=1), "no sd"),
        (lambda: sy.Summary(10, sd=-1), "sd must not be negative"),
        (lambda: sy.Summary(10, mean=np.inf), "mean must be finite"),
        (lambda: sy.Summary(10, mean=[1, 2]), "one number"),
        (lambda: sy.Summary(10, mean=1, resolution=-1), "resolution must be positive"),
        (lambda: sy.Summary(10, se=-1), "se must not be negative"),
        (lambda: sy.Summary(100, sd=12, se=4), "implies sd .* = 40, but sd = 12"),
        (lambda: sy.Summary(50, {0: 1, 1: 10}, se=2.5), "standard deviation.*sd= in place of se="),
        (lambda: sy.Summary(10, {0.5: 1}, method="spss"), 'NumPy.*SPSS is "weibull"'),
        (lambda: sy.Summary(30, {0.9: 505.3, 0.95: 688.1, 0.99: 1190.6, 1: 1190.6}), "inverted_cdf"),
        (lambda: sy.Summary(30, {0.99: 700, 1: 900}, method="inverted_cdf"), "both at rank 30"),
        (lambda: sy.Summary(101, {0.99: 480, 1: 469}, resolution=10), "cannot decrease"),
        (lambda: sy.Summary.from_describe(pd.Series([1, 2]).describe().reset_index(drop=True).to_frame()), "index"),
        (lambda: sy.Summary.from_describe(pd.Series([1.0, 2.3, 7.1]).describe([1 / 3, 0.5])), "33.3% may be rounded"),
        (lambda: sy.Summary(10, [1, 2, 3]), "map levels to values"),
        (lambda: sy.Summary(10, {25: 1, 75: 2}), "one is 25"),
        (lambda: sy.Summary(10, {0.25: 3, 0.5: 2}), "from 3 at level 0.25 to 2"),
        (lambda: sy.Summary(9999, dict(zip(np.linspace(0, 1, 1002), range(1002), strict=True))), "limit of 1,001"),
        (lambda: sy.Summary(50, {0: 1, 0.5: 2, 1: 10}, mean=9), "mean = 9"),
        (lambda: sy.Summary(50, {0.25: 10, 0.75: 30}, sd=2), "sd = 2.*standard error.*se="),
        (lambda: sy.Summary(50, {0: 1, 1: 10}, sd=8), "sd = 8.*at most"),
        (lambda: sy.Summary(2, {0: 1.1, 0.5: 1.5, 1: 9.3}), "no sample of n = 2"),
        (lambda: sy.Summary(50, {0: -3, 0.5: 2}), "Poisson cannot produce the quantile -3"),
        (lambda: sy.Summary(50, {0.5: 2, 1: 7.5}), "Poisson cannot produce the quantile 7.5"),
        (lambda: sy.Summary(10, mean=1.5, sd=20), "no Poisson sample.*sd = 20"),
        (lambda: sy.Summary.from_describe(pd.Series(["a", "b"]).describe()), "column of numbers"),
        (lambda: sy.Summary.from_describe(pd.DataFrame({"a": [1], "b": [2]}).describe()), "column="),
    ],
)
def test_invalid_input_is_rejected(create, message):
    with pytest.raises(sy.ModelError, match=message):
        sy.log_likelihood(sy.Poisson([1.0, 2.0]), create())


def test_a_spread_below_the_precision_of_the_values_is_named():
    with pytest.raises(sy.ModelError, match="spread is too small"):
        sy.log_likelihood(sy.Normal([1.0, 2.0], 1), sy.Summary(9, quantiles={0.5: 1.0}, sd=1e-320))
