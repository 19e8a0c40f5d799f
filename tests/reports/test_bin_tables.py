"""Histograms in the forms in which they are exported and published."""

import io
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import steelyard as sy

INF = np.inf


def assert_lognormal_likelihood(report, edges, counts):
    expected = np.log(np.diff(stats.lognorm(0.8, scale=np.exp(1.5)).cdf(edges))) @ counts
    assert_allclose(sy.log_likelihood(sy.LogNormal(1.5, 0.8), report), expected)


@pytest.mark.parametrize(
    "values",
    [[0.2, 0.51, 0.265, 0.025], [20, 51, 26.5, 2.5], [33.3, 33.3, 33.3, 0], [0.33, 0.34, 0.17, 0.17], [0.1, 0.2, 0, 0]],
)
def test_fractions_need_a_sample_size(values):
    edges = [0, 5, 10, 20, INF]
    with pytest.raises(sy.ModelError, match=r"percentages.*n=.*weighted counts"):
        sy.Binned(edges, values)
    assert_lognormal_likelihood(sy.Binned(edges, values, n=200), edges, 200 * np.divide(values, sum(values)))


@pytest.mark.parametrize("counts", [[20, 51, 27, 2], [1, 0, 0, 0], [31, 48.5, 0, 4], [50.25, 49.25, 0, 0]])
def test_counts_are_not_mistaken_for_fractions(counts):
    assert_array_equal(sy.Binned([0, 5, 10, 20, INF], counts).counts, counts)


def test_densities_are_not_read_as_counts():
    points = np.random.default_rng(0).uniform(0, 0.1, 50)
    with pytest.raises(sy.ModelError, match=r"np\.diff\(edges\)"):
        sy.Binned(*np.histogram(points, [0, 0.01, 0.03, 0.1], density=True)[::-1], n=50)
    densities, edges = np.histogram(points, density=True)
    with pytest.raises(sy.ModelError, match="n="):
        sy.Binned(edges, densities)
    assert_allclose(sy.Binned(edges, densities, n=50).counts, np.histogram(points)[0])


@pytest.mark.parametrize(
    ("arguments", "options", "edges", "counts"),
    [
        (
            [{"0.1": 61.2, "0.25": 140.6, "0.5": 171.4, "1": 171.1, "+Inf": 174.3}],
            {},
            [0.1, 0.25, 0.5, 1],
            [61.2, 79.4, 30.8, 0, 2.9],
        ),
        ([{"2": 400, "5": 1002, "9": 1001, "+Inf": 1000}], {"total": 1003}, [2, 5, 9], [400, 602, 0, 0]),
        ([[2, 3, 9, 9, 9, 14], [20, 50, 98, 98, 98, 100]], {"total": 100}, [2, 3, 9, 14], [20, 30, 48, 2, 0]),
        ([["+Inf", "4", "+Inf", "4"], [9, 5, 9, 5]], {}, [4], [5, 4]),
        ([{"1": 5, "1.0": 7, "2.5": 20, "+Inf": 22}], {}, [1, 2.5], [12, 8, 2]),
        ([{"1": 15, "1.0": 15, "2.5": 20, "+Inf": 22}], {}, [1, 2.5], [15, 5, 2]),
        ([{"0": 3, "5": 52, "10": 71, "25": 88, "+Inf": 93}], {}, [5, 10, 25], [52, 19, 17, 5]),
        ([["2", None, "+Inf"], [8, None, 30]], {}, [2], [8, 22]),
        ([{"-1": 0, "0.0": 8, "2": 8, "+Inf": 30}], {}, [2], [8, 22]),
        ([{"2": 0.25, "5": 0.75, "+Inf": 1}], {"n": 40}, [2, 5], [10, 20, 10]),
    ],
)
def test_cumulative_counts(arguments, options, edges, counts):
    assert_lognormal_likelihood(sy.Binned.from_cumulative(*arguments, **options), [0, *edges, INF], counts)


def test_the_zero_bucket_is_kept_where_the_family_can_fill_it():
    report = sy.Binned.from_cumulative({"0": 3, "2": 10, "+Inf": 12})
    for dist, reference in (sy.Poisson(2), stats.poisson(2)), (sy.Normal(1, 2), stats.norm(1, 2)):
        expected = np.log(np.diff([0, *reference.cdf([0, 2]), 1])) @ [3, 7, 2]
        assert_allclose(sy.log_likelihood(dist, report), expected)


@pytest.mark.parametrize(
    ("labels", "edges"),
    [
        (pd.IntervalIndex.from_arrays([0, 20, 30], [19, 29, INF], closed="both"), [0, 20, 30, INF]),
        (["0-19", "20-29", "30-44"], [0, 20, 30, 45]),
        (["Under $20,000", "$20,000 to $199,999", "$200,000 or more"], [-INF, 2e4, 2e5, INF]),
        (["Less than $10,000.00", "$10,000.00 - $14,999.99", "$15,000 and over"], [-INF, 1e4, 1.5e4, INF]),
        (["$1 under $5,000", "$5,000 under $10,000", "$10,000 or more"], [1, 5e3, 1e4, INF]),
        (["Under 1 year", "1\u20134 years", "5 years and over"], [-INF, 1, 5, INF]),
        (["Aged 15 and under", "Aged 16 to 64", "65+ years"], [-INF, 16, 65, INF]),
        (["<18.5", "18.5\u201324.9", "\u226525"], [-INF, 18.5, 25, INF]),
        (["50-59", "60-69", "Over 69"], [50, 60, 70, INF]),
        (["50-59", "60-69", "over 70"], [50, 60, 70, INF]),
        ([0, " 1 ", "2 or more"], [0, 1, 2, INF]),
        (["£10-19k", "£20k-£49k", "£50k+"], [1e4, 2e4, 5e4, INF]),
        (["0 - 10 000 €", "10 000 - 20 000 €", "> 20\u00a0000 €"], [0, 1e4, 2e4, INF]),
        (["-10 to -6", "-5--1", "0-4"], [-10, -5, 0, 5]),
        (["0-10 ms", "10-20 ms", "20-40 ms"], [0, 10, 20, 40]),
        (["(-inf, 0.5]", "(0.5, 1e3]", "(1e3, inf]"], [-INF, 0.5, 1e3, INF]),
    ],
)
def test_published_labels(labels, edges):
    report = sy.Binned.from_intervals(pd.Series([9, 31, 42], labels).iloc[[2, 0, 1]])
    assert_allclose(report.edges, edges, atol=1e-300)
    assert_array_equal(report.counts, [9, 31, 42])


@pytest.mark.parametrize(
    ("labels", "options", "first", "second"),
    [
        (["0-1", "2-4"], {}, [0, 1], [2, 3, 4]),
        (["Under 2", "2-4"], {}, [0, 1], [2, 3, 4]),
        (["2 or fewer", "2-4"], {}, [0, 1, 2], [3, 4]),
        (["0-2", "over 2 to 4"], {}, [0, 1, 2], [3, 4]),
        (["0-2", "2-4"], {"closed": "left"}, [0, 1], [2, 3]),
        (["(-0.001, 2.0]", "(2.0, 4.0]"], {"edges": [0, 2, 4]}, [0, 1, 2], [3, 4]),
    ],
)
def test_labels_under_a_discrete_family(labels, options, first, second):
    pmf, report = stats.poisson(3).pmf, sy.Binned.from_intervals([4, 7], labels=labels, **options)
    expected = 4 * np.log(pmf(first).sum()) + 7 * np.log(pmf(second).sum())
    assert_allclose(sy.log_likelihood(sy.Poisson(3), report), expected)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 10**7), min_size=2, max_size=8, unique=True), st.sampled_from(["-", " to ", " \u2013 "]))
def test_formatted_bands_round_trip(edges, separator):
    edges = sorted(edges)
    bands = [f"${lower:,}{separator}${upper - 1:,}" for lower, upper in pairwise(edges)]
    labels = [f"Under ${edges[0]:,}", *bands, f"${edges[-1]:,} or more"]
    assert_array_equal(sy.Binned.from_intervals(dict.fromkeys(labels, 3)).edges, [-INF, *edges, INF])


def test_a_table_from_a_csv_file():
    text = 'band,households\nUnder 5,<10\n5-9,"1,204"\n10-14,\n,\n15+,*\n'
    pandas_table, polars_table = pd.read_csv(io.StringIO(text), index_col=0), pl.read_csv(io.StringIO(text))
    for report in (
        sy.Binned.from_intervals(pandas_table["households"], suppressed=(1, 9)),
        sy.Binned.from_intervals(polars_table["households"], labels=polars_table["band"], suppressed=(1, 9)),
    ):
        assert_array_equal(report.edges, [-INF, 5, 10, 15, INF])
        assert_array_equal(report.counts, [np.nan, 1204, np.nan, np.nan])


@pytest.mark.parametrize(("center", "scale"), [(1.25, 0.01), (0.0125, 0.0001)])
def test_rounded_cut_labels_need_exact_edges_only_where_they_matter(center, scale):
    points = pd.Series(np.random.default_rng(0).normal(center, scale, 20_000))
    edges = center + scale * np.array([-INF, -1.25, -0.75, -0.25, 0.25, 0.75, 1.25, INF])
    counts = pd.cut(points, edges).value_counts()
    for table in counts, counts.rename(index=str).to_dict():
        with pytest.raises(sy.ModelError, match=r"exact, or rounded.*edges="):
            sy.Binned.from_intervals(table)
        report = sy.Binned.from_intervals(table, edges=edges)
        assert_array_equal(report.edges, edges)
        assert_array_equal(report.counts, np.histogram(points, edges)[0])
    assert sy.Binned.from_intervals(pd.cut((points[:2000] - center) / scale, 10).value_counts()).counts.sum() == 2000
    exact = pd.cut(points / center, [0, 0.99, 1, 1.01, 2], include_lowest=True).value_counts()
    assert sy.Binned.from_intervals(exact).counts.sum() == 20_000


def test_a_missing_row_is_not_a_count_of_zero():
    cut = pd.cut(pd.Series([1, 6, 6, 12]), [0, 5, 10, 20]).value_counts().sort_index()
    for table, index in (cut.iloc[1:], 0), ({"0-4": 1, "10-19": 1}, 1):
        with pytest.raises(sy.ModelError, match=r"no row covers.*is 0.*withheld"):
            sy.Binned.from_intervals(table)
        assert np.isnan(sy.Binned.from_intervals(table, suppressed=(1, 9)).counts[index])
        assert sy.Binned.from_intervals(table, suppressed=(0, 0)).counts[index] == 0


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sy.Binned([0, 1, 2], [1, 2], n=0), "n must be positive"),
        (lambda: sy.Binned([0, 1, 2], [0, 0], n=5), "sum to 0"),
        (lambda: sy.Binned.from_cumulative({1: 100, 2: 90, INF: 120}), "cannot fall"),
        (lambda: sy.Binned.from_cumulative({1: 100, 2: 97, 3: 94, INF: 120}), "from 100 to 94"),
        (lambda: sy.Binned.from_cumulative({1: 0.2, 2: 0.7}, total=200), "fractions.*n=.*counts"),
        (lambda: sy.Binned.from_cumulative([1, 1, INF], [4, 5, 9]), "several series.*percentile table"),
        (lambda: sy.Binned.from_cumulative({"1": 4, "1.0": 4, "+Inf": 9}), "several series.*percentile table"),
        (lambda: sy.Binned.from_cumulative({-1: 2, 0: 4, INF: 9}), "cannot put a point"),
        (lambda: sy.Binned.from_intervals({"0-9": 1, "10+": 2, "Total": 3}), "'Total'"),
        (lambda: sy.Binned.from_intervals({"0-4": 1, "5-Sep": 2}), "'5-Sep'"),
        (lambda: sy.Binned.from_intervals({"0-9": 1, "5-9": 2, "10+": 3}), "overlaps"),
        (lambda: sy.Binned.from_intervals({"Under 6 months": 1, "6-9 years": 2}), "units"),
        (lambda: sy.Binned.from_intervals({"1.000-1.999": 1, "2.000+": 2}), "decimal point or a thousands"),
        (lambda: sy.Binned.from_intervals({"0-4": 1.204, "5+": 912}), "thousands separator or a decimal point"),
        (lambda: sy.Binned.from_intervals({"0-4": 1, "5 upwards": 2}), "unit or mark an open range"),
        (lambda: sy.Binned.from_intervals({"0-4": 1, "5+": 2, None: 3}), "None"),
        (lambda: sy.Binned.from_intervals({"1 " + "a/a" * 60 + "!": 1}), "not a pandas Interval"),
        (lambda: sy.Binned.from_intervals({"<=5": 1, ">=5": 2}), "both include 5"),
        (lambda: sy.Binned.from_intervals({"0-2": 1, "2-4": 2}), r'closed="left".*closed="right"'),
        (lambda: sy.Binned.from_intervals({"0-2": 1, "3-4": "*"}), r"'\*'"),
        (lambda: sy.Binned.from_intervals({"0-2": 1, "3-4": 2}, edges=[0, 7, 9]), "does not match"),
        (lambda: sy.Binned.from_intervals(pd.Series([4, 5])), "labels must be"),
    ],
)
def test_invalid_or_ambiguous_tables_raise(build, message):
    with pytest.raises(sy.ModelError, match=message):
        sy.log_likelihood(sy.Poisson(2), build())
