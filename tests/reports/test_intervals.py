"""Binned and Censored, against tail probabilities in 400 digits."""

import mpmath as mp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import steelyard as sy

INF = np.inf


class OnlyCdf(sy.Distribution):
    support = (0, INF)

    def __init__(self, scale):
        self.scale = scale

    def logpdf(self, x):
        return -x / self.scale - np.log(self.scale)

    def cdf(self, x):
        return -np.expm1(-x / self.scale)


def compute_student_cdf(x, s):
    t = x / s / mp.sqrt(3)
    return 0.5 + (t / (1 + t * t) + mp.atan(t)) / mp.pi


# Each has one parameter s, a cdf, and edges that reach far into both tails.
FAMILIES = {
    "Normal": (lambda s: sy.Normal(0, s), lambda x, s: mp.ncdf(x / s), [-40, -39, -1, 0, 1e-9, 2, 39, 39.001]),
    "LogNormal": (lambda s: sy.LogNormal(0, s), lambda x, s: mp.ncdf(mp.log(x) / s), [1e-15, 1e-14, 1, 1e14, 1e15]),
    "Gamma": (
        lambda s: sy.Gamma(5, scale=s),
        lambda x, s: mp.gammainc(5, 0, x / s, regularized=True),
        [1e-70, 1e-69, 4, 4 + 1e-8, 800, 801],
    ),
    "Weibull": (lambda s: sy.Weibull(2, s), lambda x, s: -mp.expm1(-((x / s) ** 2)), [1e-170, 1e-169, 1, 28, 29]),
    "Logistic": (lambda s: sy.Logistic(0, s), lambda x, s: 1 / (1 + mp.exp(-x / s)), [-801, -800, 0, 800, 801]),
    "StudentT": (lambda s: sy.StudentT(3, 0, s), compute_student_cdf, [-1e30, -1e29, 0, 1e29, 1e30]),
    "Poisson": (
        lambda s: sy.Poisson(500 * s),
        lambda x, s: mp.gammainc(mp.floor(x) + 1, 500 * s, regularized=True),
        [0.5, 3.5, 480.5, 490.5, 1400.5, 1402.5],
    ),
    "OnlyCdf": (OnlyCdf, lambda x, s: -mp.expm1(-x / s), [1e-30, 1e-29, 1, 60, 61, 700]),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_far_tails(name):
    build, cdf, inner = FAMILIES[name]
    edges, scales = np.array([-INF, *inner, INF]), np.array([1.0, 1.3])
    with mp.workdps(400):
        cdfs = np.array([[0, *(cdf(mp.mpf(x), mp.mpf(s)) for x in inner), 1] for s in scales])
        expected = np.array([[float(mp.log(p)) for p in row] for row in np.diff(cdfs)])
    for i, counts in enumerate(np.eye(len(edges) - 1)):
        assert_allclose(sy.log_likelihood(build(scales), sy.Censored(*edges[i : i + 2])), expected[:, i], 1e-8, 1e-8)
        assert_allclose(sy.log_likelihood(build(scales), sy.Binned(edges, counts)), expected[:, i], 1e-8, 1e-8)
    counts = 0.5 * np.arange(1, len(edges))
    assert_allclose(sy.log_likelihood(build(scales), sy.Binned(edges, counts)), expected @ counts, 1e-8)


@pytest.mark.parametrize("last", [9, 200])
def test_a_full_histogram_under_a_family_with_only_a_cdf(last):
    edges, counts = np.array([*range(9), last, INF]), np.array([400, 150, 50, 20, 8, 3, 1, 1, 0, 1])
    expected = counts @ (np.log(-np.expm1(-np.diff(edges))) - edges[:-1])
    assert_allclose(sy.log_likelihood(OnlyCdf(np.ones(1)), sy.Binned(edges, counts)), expected)


def test_empty_bins_may_lie_outside_the_support():
    actual = sy.log_likelihood(sy.Uniform(0, [2.0, 4.0, 0.5]), sy.Binned([-5, 0, 1, 3, 9], [0, 2, 1.5, 0]))
    assert_allclose(actual, [3.5 * np.log(0.5), 2 * np.log(0.25) + 1.5 * np.log(0.5), -INF])
    assert sy.log_likelihood(sy.Normal(0, 1), sy.Binned([0, 1, 2], [0, 0])) == 0


@pytest.mark.parametrize(
    ("closed", "first", "second"),
    [("histogram", [0, 1], [2, 3, 4, 5]), ("left", [0, 1], [2, 3, 4]), ("right", [1, 2], [3, 4, 5])],
)
def test_integers_on_an_edge(closed, first, second):
    pmf = stats.poisson(3).pmf
    actual = sy.log_likelihood(sy.Poisson([3.0]), sy.Binned([0, 2, 5], [4, 7], closed=closed))
    assert_allclose(actual, 4 * np.log(pmf(first).sum()) + 7 * np.log(pmf(second).sum()))


X = np.random.default_rng(0).exponential(2, 50)
EDGES = [0, 1, 2.5, INF]
COUNTS = np.histogram(X, EDGES)[0]
BUCKETS = {"+Inf": 50, "1": (X <= 1).sum(), "2.5": (X <= 2.5).sum()}
FORMS = {
    "pandas": lambda: sy.Binned(pd.Series(EDGES), pd.Series(COUNTS, index=[7, 3, 5])),
    "polars": lambda: sy.Binned(pl.Series(EDGES, dtype=pl.Float64), pl.Series(COUNTS)),
    "column": lambda: sy.Binned(EDGES, COUNTS[:, None]),
    "buckets": lambda: sy.Binned.from_cumulative(BUCKETS),
    "series of buckets": lambda: sy.Binned.from_cumulative(pd.Series(BUCKETS)),
    "buckets as text": lambda: sy.Binned.from_cumulative(pd.Series(BUCKETS).astype(str)),
    "total as text": lambda: sy.Binned.from_cumulative(["1", "2.5"], COUNTS.cumsum()[:2].astype(str), total="50"),
    "keys and values": lambda: sy.Binned.from_cumulative(BUCKETS.keys(), BUCKETS.values()),
    "polars text": lambda: sy.Binned.from_cumulative(*pl.DataFrame([[*BUCKETS], [*BUCKETS.values()]]).cast(str)),
    "total": lambda: sy.Binned.from_cumulative([1, 2.5], COUNTS.cumsum()[:2], total=50),
    "cut": lambda: sy.Binned.from_intervals(pd.cut(pd.Series(X), EDGES).value_counts()),
    "censored": lambda: sy.Censored(np.repeat(EDGES[:-1], COUNTS), np.repeat(EDGES[1:], COUNTS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_one_histogram(form):
    expected = COUNTS @ np.log(np.diff(stats.expon(scale=2).cdf(EDGES)))
    assert_allclose(sy.log_likelihood(sy.Exponential(scale=[2.0]), FORMS[form]()), expected)


def test_censored_integers_include_both_bounds():
    reference = stats.poisson(3)
    expected = np.log([reference.pmf(2), reference.pmf([1, 2, 3]).sum(), reference.sf(4), reference.cdf(1)]).sum()
    assert_allclose(sy.log_likelihood(sy.Poisson([3.0]), sy.Censored([2, 1, 5, -INF], [2, 3, INF, 1])), expected)


def test_censored_takes_parameters_counts_and_a_mask_for_each_entry():
    lower = np.ma.array([1, 2, np.nan, 3], mask=[0, 0, 1, 0])
    rates, n = np.array([[1, 2, 3, 4], [0.5, 0.1, 1, 2]]), [2, 1, 5, 3]
    actual = sy.log_likelihood(sy.Exponential(rate=rates), sy.Censored(lower, [1, 4, 9, INF]), n=n)
    a, b, _, d = rates.T
    assert_allclose(actual, 2 * (np.log(a) - a) + np.log(np.exp(-2 * b) - np.exp(-4 * b)) - 9 * d)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sy.Binned([0, 1], [1, 2]), "need 3 edges"),
        (lambda: sy.Binned(*np.histogram(X)), "counts first"),
        (lambda: sy.Binned([0, 2, 1], [1, 2]), "2 is followed by 1"),
        (lambda: sy.Binned([0, 1, None], [1, 2]), "missing"),
        (lambda: sy.Binned([0, 1, 2], [1, -2]), "-2.* 1"),
        (lambda: sy.Binned([0, 1, 2], [1, np.nan]), "nan|NaN"),
        (lambda: sy.Binned([0, 1, 2], np.ma.array([1, 2], mask=[0, 1])), "nan|NaN"),
        (lambda: sy.Binned([-2, -1, 2], [1, 2]), "from -2 to -1.*cannot put a point"),
        (lambda: sy.Binned.from_cumulative({1: 5, 2: 4, INF: 9}), "cannot fall.*bound 2"),
        (lambda: sy.Binned.from_cumulative({1: 5, 2: 6}), "total="),
        (lambda: sy.Binned.from_cumulative([1, INF, 1, INF], [5, 9, 4, 7]), "bound 1 comes twice"),
        (lambda: sy.Binned.from_cumulative(pd.DataFrame({"le": [INF], "n": [5]})), "two columns.*DataFrame"),
        (lambda: sy.Binned.from_cumulative({"1": "few", "+Inf": "9"}), "counts.*'few'"),
        (lambda: sy.Binned.from_cumulative({"1": "NaN", "+Inf": "9"}), "finite"),
        (lambda: sy.Censored([3, 8], [1, 0]), "from_events"),
        (lambda: sy.Censored.from_events([3, 8], [1, 2]), "event must be.*is 2 at index 1"),
        (lambda: sy.Censored.from_events([3, 8], [1, None]), "event must be.*index 1"),
        (lambda: sy.Censored.from_events([np.nan, 8], [1, 0]), "duration must be finite.*index 0"),
        (lambda: sy.Censored.from_events([3, 8], [1]), "shape"),
        (lambda: sy.Binned.from_cumulative({1: 5, INF: 6}, total=7), "total is 7"),
        (lambda: sy.Censored([1, 3], [2, 2]), "lower = 3 and upper = 2"),
        (lambda: sy.Censored([1, 3], [2, np.nan]), "upper is missing"),
        (lambda: sy.Censored([1, 3], [2, 4, 5]), "shape"),
        (lambda: sy.Censored(upper=-1), "cannot produce"),
    ],
)
def test_invalid_input_raises(build, message):
    with pytest.raises(sy.ModelError, match=message):
        sy.log_likelihood(sy.Exponential(scale=[1.0, 2.0]), build())


def test_round_off_in_cumulative_counts_is_not_a_decrease():
    counts = sy.Binned.from_cumulative({1: 0.1 + 0.2 + 0.3, 2: 0.3 + 0.2 + 0.1, INF: 2.0}).counts
    assert counts[1] == 0
    assert_allclose(counts, [0.6, 0, 1.4])


@pytest.mark.parametrize(
    "column", [list, np.bool_, pl.Series, lambda x: pd.Series(x, dtype="boolean")], ids=["list", "bool", "pl", "pd"]
)
def test_events_count_by_the_density_and_the_rest_by_survival(column):
    lifetimes, expected = sy.Censored.from_events([2, 5, 7.5], column([1, 0, 1])), stats.weibull_min(1.5, scale=4)
    assert_allclose(
        sy.log_likelihood(sy.Weibull(1.5, 4), lifetimes), expected.logpdf([2, 7.5]).sum() + expected.logsf(5)
    )


def test_a_masked_duration_or_event_is_left_out():
    duration, event = np.ma.masked_invalid([2, np.nan, 7, 3]), np.ma.masked_invalid([1, 1, np.nan, 0])
    assert_allclose(sy.log_likelihood(sy.Exponential(rate=1), sy.Censored.from_events(duration, event)), -5)


@pytest.mark.parametrize(
    ("dist", "reference", "durations"),
    [
        (sy.Poisson(4), stats.poisson(4), [4, 0, 4, 2.5]),
        (sy.Binomial(9, 0.3), stats.binom(9, 0.3), [1, 0, 6, 8]),
    ],
)
def test_no_event_under_a_discrete_family_excludes_the_duration(dist, reference, durations):
    expected = reference.logpmf(durations[0]) + reference.logsf(durations[1:]).sum()
    assert_allclose(sy.log_likelihood(dist, sy.Censored.from_events(durations, [1, 0, 0, 0])), expected)


def test_delayed_entry_conditions_on_survival_to_entry():
    entry, reference = np.array([0.0, 3, 4]), stats.weibull_min(2, scale=5)
    lifetimes = sy.Censored.from_events([2, 6, 4], [1, 0, 0])
    expected = reference.logpdf(2) + reference.logsf([6, 4]).sum() - reference.logsf(entry).sum()
    assert_allclose(sy.log_likelihood(sy.Truncated(sy.Weibull(2, 5), lower=entry[None]), lifetimes), expected)


def test_columns_with_indexes_in_different_orders_raise():
    first = pd.Series([0.0, 1.0], ["a", "b"])
    second = first.iloc[::-1]
    for build in (
        lambda: sy.Censored(first, second + 5),
        lambda: sy.Censored.from_events(first, second),
        lambda: sy.Censored.from_windows(first, 2, 5, second + 6),
        lambda: sy.Binned.from_cumulative(first, second, total=9),
        lambda: sy.Binned.from_intervals(first, labels=pd.Series(["0-4", "5-9"], second.index)),
    ):
        with pytest.raises(sy.ModelError, match="different orders"):
            build()
