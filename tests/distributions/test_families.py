"""Every univariate family, through one set of checks."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import steelyard as sy
from distributions.cases import (
    DEEP_LEVELS,
    LEVELS,
    TAILS,
    each_family,
    get_central_points,
    get_tail_points,
    parametrize_cases,
)
from distributions.families import create_unknown, evaluate_exactly, evaluate_rows, mp
from steelyard import graph


def build_with_unknowns(family, parameters):
    nodes = [create_unknown() for _ in parameters]
    return family.build(*nodes), {node: [value] for node, value in zip(nodes, parameters, strict=True)}


@parametrize_cases("ordinary", "extreme")
def test_logpdf_matches_mpmath(family, parameters):
    dist = family.build(*parameters)
    x = get_tail_points(dist)
    expected = np.array([float(evaluate_exactly(family.logpdf, value, *parameters)) for value in x])
    # With a shape or a count of 1e15, rounding x itself moves the answer by 1e-16 * sqrt(1e15).
    tolerance = {"rtol": 1e-11, "atol": 2e-12} if parameters in family.ordinary else {"rtol": 2e-9, "atol": 5e-8}
    assert_allclose(dist.logpdf(x), expected, **tolerance)
    assert_allclose([dist.logpdf(value) for value in x.tolist()], expected, **tolerance)

    is_moderate = np.isin(x, get_central_points(dist))
    x, expected, point = x[is_moderate], expected[is_moderate], create_unknown()
    symbolic, inputs = build_with_unknowns(family, parameters)
    assert_allclose(evaluate_rows(symbolic.logpdf(x), inputs)[0], expected, **tolerance)
    assert_allclose(evaluate_rows(graph.build_weighted_sum(symbolic.logpdf(x)), inputs)[0], expected.sum(), **tolerance)
    assert_allclose(evaluate_rows(dist.logpdf(point), {point: x}), expected, **tolerance)


@parametrize_cases("ordinary")
def test_tails_match_mpmath(family, parameters):
    dist = family.build(*parameters)
    x = get_tail_points(dist)
    pairs = [evaluate_exactly(family.tails, value, *parameters) for value in x]
    symbolic, inputs = build_with_unknowns(family, parameters)
    for name in TAILS:
        ordered = [pair[::-1] if "sf" in name else pair for pair in pairs]
        if "log" in name:
            expected = [float(mp.log(tail) if tail < 0.5 else mp.log1p(-other)) for tail, other in ordered]
        else:
            expected = [float(tail) for tail, _ in ordered]
        assert_allclose(getattr(dist, name)(x), expected, rtol=1e-10, atol=1e-300, err_msg=name)
        is_moderate = abs(x) < 1e150
        compiled = evaluate_rows(getattr(symbolic, name)(x), inputs)[0]
        assert_allclose(compiled[is_moderate], np.array(expected)[is_moderate], rtol=1e-10, atol=1e-300, err_msg=name)


@parametrize_cases("ordinary", "extreme")
@pytest.mark.parametrize("upper", [False, True], ids=["ppf", "isf"])
def test_quantiles_invert_the_tails(family, parameters, upper):
    dist, q = family.build(*parameters), np.append(LEVELS, DEEP_LEVELS)
    x = dist.isf(q) if upper else dist.ppf(q)
    tail, outward = (dist.sf, 1) if upper else (dist.cdf, -1)
    if dist.discrete:
        assert np.all(tail(x) <= q if upper else tail(x) >= q)
        assert np.all(tail(x - 1) > q if upper else tail(x - 1) < q)
        return
    finite = np.isfinite(x)
    assert np.all(tail(outward * 1e300 + 0 * q)[~finite] >= q[~finite])
    x, q = x[finite], q[finite]
    # A quantile that is a location plus an offset is good to the rounding of the location.
    tolerance = outward * (1e-15 * np.maximum(abs(x), abs(dist.ppf(0.5)) * np.isinf(dist.support[0])) + 1e-300)
    assert np.all(tail(x + 4 * tolerance) <= q * (1 + 1e-8)), tail(x) / q
    assert np.all(tail(x - 4 * tolerance) >= q * (1 - 1e-8)), tail(x) / q


@parametrize_cases("ordinary")
def test_support_and_beyond(family, parameters):
    dist = family.build(*parameters)
    lower, upper = dist.support
    assert_array_equal(dist.ppf([0, 1, -0.1, 1.1, np.nan]), [lower, upper, np.nan, np.nan, np.nan])
    assert_array_equal(dist.isf([1, 0, -0.1, 1.1, np.nan]), [lower, upper, np.nan, np.nan, np.nan])
    x, point = np.array([-np.inf, lower - 0.5, upper + 0.5, np.inf, np.nan]), create_unknown()
    cdf = np.array([0, 0, 1, 1, np.nan])
    with np.errstate(divide="ignore"):
        expected_values = {"cdf": cdf, "sf": 1 - cdf, "logcdf": np.log(cdf), "logsf": np.log(1 - cdf)}
    symbolic, inputs = build_with_unknowns(family, parameters)
    for name, expected in {**expected_values, "logpdf": [-np.inf] * 4 + [np.nan]}.items():
        method = getattr(dist, name)
        assert_array_equal(method(x), expected, err_msg=name)
        assert_array_equal([method(value) for value in x.tolist()], expected, err_msg=name)
        assert_array_equal(evaluate_rows(method(point), {point: x}), expected, err_msg=name)
        assert_array_equal(evaluate_rows(getattr(symbolic, name)(x), inputs)[0], expected, err_msg=name)
    if dist.discrete:
        k = get_central_points(dist)
        assert_array_equal(dist.cdf(k + 0.7), dist.cdf(k))
        assert_array_equal(dist.ppf(dist.cdf(k)), k)
        assert np.all(dist.logpdf(k + 0.5) == -np.inf)


@parametrize_cases("ordinary")
def test_moments_match_scipy(family, parameters):
    dist = family.build(*parameters)
    if family.scipy is None:
        mean, std = sy.Distribution.mean(dist), sy.Distribution.std(dist)
    else:
        mean, std = family.scipy(*parameters).mean(), family.scipy(*parameters).std()
    assert_allclose([dist.mean(), dist.std()], [mean, std], rtol=1e-8 if family.scipy else 1e-6, atol=1e-12)
    mean, std = dist.mean(), dist.std()
    symbolic, inputs = build_with_unknowns(family, parameters)
    assert_allclose(
        evaluate_rows(np.stack([symbolic.mean(), symbolic.std()]), inputs)[0], [mean, std], rtol=1e-8, atol=1e-12
    )


@each_family
def test_every_combination_of_argument_kinds(family):
    """Each argument as a constant, an unknown, data, or an unknown for each datum."""
    table = np.array(family.ordinary[:2])
    x = np.array([family.build(*row).ppf(0.6) for row in table])
    table = np.column_stack([table, x])
    combinations = list(itertools.product(("constant", "unknown", "data", "vector"), repeat=table.shape[1]))
    for combination in combinations[:: 1 if len(combinations) <= 64 else 7 if len(combinations) <= 256 else 23]:
        arguments, numbers, inputs = [], [], {}
        for kind, column in zip(combination, table.T, strict=True):
            numbers.append(column[0] if kind in ("constant", "unknown") else column)
            arguments.append(numbers[-1] if kind in ("constant", "data") else create_unknown(np.shape(numbers[-1])))
            if kind in ("unknown", "vector"):
                inputs[arguments[-1]] = [numbers[-1]]
        rows = np.column_stack(np.broadcast_arrays(*numbers))
        expected = np.array([family.build(*row[:-1]).logpdf(row[-1]) for row in rows])
        value = family.build(*arguments[:-1]).logpdf(arguments[-1])
        assert np.size(value) == len(rows)
        both = np.append(value, graph.build_weighted_sum(value))
        assert_allclose(
            evaluate_rows(both, inputs)[0],
            [*expected, expected.sum()],
            rtol=1e-11,
            atol=1e-13,
            err_msg=str(combination),
        )


@each_family
def test_invalid_parameters(family):
    """Refused as constants, and NaN for the particle as unknowns."""
    valid = family.ordinary[0]
    x = get_central_points(family.build(*valid))[-2:]
    rows = [valid]
    for i, invalid_value in enumerate(family.invalid):
        for value in (invalid_value, np.nan):
            rows.append((*valid[:i], value, *valid[i + 1 :]))
            with pytest.raises(sy.ModelError):
                family.build(*rows[-1])
            with pytest.raises(sy.ModelError, match=r"index \(?1"):
                family.build(*np.array([valid, rows[-1]]).T)
    for shape in ((), x.shape):
        nodes = [create_unknown(shape) for _ in valid]
        inputs = {node: np.multiply.outer(v, np.ones(shape)) for node, v in zip(nodes, np.array(rows).T, strict=True)}
        dist = family.build(*nodes)
        values = {
            "sum": graph.build_weighted_sum(dist.logpdf(x)),
            "draw": dist.draw(graph.RandomNodeFactory(), shape),
            **{name: getattr(dist, name)(x) for name in ("logpdf", *TAILS)},
            "ppf": dist.ppf(0.4),
        }
        for name, value in values.items():
            nan = np.isnan(evaluate_rows(value, inputs, rng=0)).reshape(len(rows), -1)
            assert not nan[0].any() and nan[1:].all(), (name, nan)


def assert_follows(dist, draws):
    """Counts between the distribution's own quantiles, which the tests above have checked."""
    edges = np.unique(dist.ppf(np.array([0.001, 0.01, *np.linspace(0.05, 0.95, 10), 0.99, 0.999])))
    edges = edges[np.isfinite(edges) & (dist.discrete or abs(edges) > 1e-300)]
    observed = np.bincount(np.searchsorted(edges, draws), minlength=len(edges) + 1)
    probabilities = np.diff([0, *dist.cdf(edges), 1]).clip(0, 1)
    smaller_tail = np.minimum(
        stats.binom.cdf(observed, len(draws), probabilities), stats.binom.sf(observed - 1, len(draws), probabilities)
    )
    assert smaller_tail.min() > 1e-6, (observed, probabilities * len(draws))


@parametrize_cases("ordinary", "extreme")
def test_draws_follow_the_distribution(family, parameters):
    dist = family.build(*parameters)
    draws = dist.sample(20_000, rng=1)
    assert draws.dtype == (np.int64 if dist.discrete else np.float64)
    assert dist.support[0] <= draws.min() and draws.max() <= dist.support[1]
    assert_follows(dist, draws)
    symbolic, inputs = build_with_unknowns(family, parameters)
    inputs = {node: np.full(2000, value) for node, value in inputs.items()}
    assert_follows(dist, evaluate_rows(symbolic.draw(graph.RandomNodeFactory(), ()), inputs, rng=2))


@each_family
def test_array_parameters_broadcast(family):
    singles = [family.build(*row) for row in family.ordinary[:2]]
    dist = pickle.loads(pickle.dumps(family.build(*np.array(family.ordinary[:2]).T)))
    assert dist.batch_shape == (2,) and dist.event_shape == ()
    x = np.concatenate([get_central_points(single) for single in singles])
    for name, at in [*((name, x) for name in ("logpdf", *TAILS)), ("ppf", LEVELS), ("isf", LEVELS)]:
        expected = np.column_stack([getattr(single, name)(at) for single in singles])
        assert_allclose(getattr(dist, name)(at[:, None]), expected, rtol=1e-11, atol=1e-15, err_msg=name)
    assert_allclose(dist.mean(), [single.mean() for single in singles], rtol=1e-11)
    assert_allclose(dist.std(), [single.std() for single in singles], rtol=1e-11)
    assert dist.sample(rng=0).shape == (2,)
    for single, draws in zip(singles, dist.sample((2000, 2), rng=3).T, strict=True):
        assert_follows(single, draws)
    expected = [single.logpdf(x[-1]) for single in singles]
    assert_allclose(sy.log_likelihood(dist, x[-1]), expected, rtol=1e-11)


@parametrize_cases("ordinary")
def test_interval_probabilities(family, parameters):
    dist = family.build(*parameters)
    x = get_tail_points(dist)
    x = x[abs(x) < 1e150]
    tails = [(0, 1), *(evaluate_exactly(family.tails, value, *parameters) for value in x), (1, 0)]
    expected = [float(mp.log(b[0] - a[0] if a[0] < 0.5 else a[1] - b[1])) for a, b in itertools.pairwise(tails)]
    edges = np.array([-np.inf, *x, np.inf])
    symbolic, inputs = build_with_unknowns(family, parameters)
    assert_allclose(dist.log_probability(edges[:-1], edges[1:]), expected, rtol=1e-9, atol=1e-12)
    assert_allclose(
        evaluate_rows(symbolic.log_probability(edges[:-1], edges[1:]), inputs)[0], expected, rtol=1e-9, atol=1e-12
    )
    assert_array_equal(dist.log_probability(x, x), -np.inf)
    assert dist.log_probability(-np.inf, np.inf) == pytest.approx(0, abs=1e-15)
