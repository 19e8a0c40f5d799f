"""The core's own elementary and special functions, against mpmath."""

import math

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from steelyard import compiler, graph

NAMES = ("exp", "expm1", "log", "log1p")
ULPS = {"exp": 1.5, "expm1": 3.0, "log": 2.0, "log1p": 2.0}
TINY, NORMAL, HUGE = 5e-324, np.finfo(float).tiny, np.finfo(float).max
LOG_HUGE = 709.782712893384


def evaluate_function(name, values):
    x = graph.Node.input("x")
    values = np.array(values, dtype=float)
    (result,) = compiler.evaluate_nodes([getattr(np, name)(x)], len(values), inputs={x: values})
    return result


def assert_accurate(name, values):
    with mpmath.workprec(120):
        for x, result in zip(values, evaluate_function(name, values).tolist(), strict=True):
            exact = getattr(mpmath, name)(mpmath.mpf(float(x)))
            assert abs(result - exact) / math.ulp(float(exact)) <= ULPS[name], x


def draw_uniform(low, high):
    return np.random.default_rng(0).uniform(low, high, 300)


def draw_log_uniform(low, high):
    return 10.0 ** draw_uniform(low, high)


def add_neighbors(points):
    return np.concatenate([np.nextafter(points, -np.inf), points, np.nextafter(points, np.inf)])


# Where the argument reductions step from one power of two to the next.
EXP_STEPS = add_neighbors((np.r_[-1074:-1015:3, -60:60, 1020:1024] + 0.5) * math.log(2))
LOG_STEPS = add_neighbors(np.outer([1, math.sqrt(2)], 2.0 ** np.r_[-1023, -1022, -3:4, 50:63, 1023]).ravel())
NEAR_ZERO = np.r_[
    draw_log_uniform(-323, 0), -draw_log_uniform(-323, 0), draw_log_uniform(-18, 0), -draw_log_uniform(-18, 0)
]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("exp", np.r_[draw_uniform(-708, 709), draw_uniform(-2, 2), NEAR_ZERO, EXP_STEPS, LOG_HUGE]),
        ("exp", draw_uniform(-746, -708)),
        ("expm1", np.r_[draw_uniform(-50, 709), draw_uniform(-2, 2), NEAR_ZERO, EXP_STEPS, LOG_HUGE]),
        ("log", np.r_[draw_log_uniform(-307, 308), draw_uniform(0, 3), 1 + NEAR_ZERO, LOG_STEPS, HUGE]),
        ("log", np.r_[draw_log_uniform(-323, -307), TINY, add_neighbors([NORMAL, 1e-300])]),
        ("log1p", np.r_[draw_log_uniform(0, 308), draw_uniform(-1, 3), NEAR_ZERO, draw_log_uniform(-15, 0) - 1, HUGE]),
        ("log1p", LOG_STEPS[LOG_STEPS > 0.1] - 1),
    ],
)
def test_error_is_a_few_ulp(name, values):
    assert_accurate(name, values)


@pytest.mark.parametrize(
    ("name", "cases"),
    [
        ("exp", [(0.0, 1.0), (-0.0, 1.0), (-745.13, TINY), (-745.14, 0.0), (-HUGE, 0.0), (-np.inf, 0.0)]),
        ("expm1", [(0.0, 0.0), (-0.0, -0.0), (-TINY, -TINY), (-38.0, -1.0), (-HUGE, -1.0), (-np.inf, -1.0)]),
        ("log", [(1.0, 0.0), (0.0, -np.inf), (-0.0, -np.inf), (-TINY, np.nan), (-np.inf, np.nan)]),
        ("log1p", [(0.0, 0.0), (-0.0, -0.0), (-TINY, -TINY), (-1.0, -np.inf), (-1 - 2**-52, np.nan)]),
        ("log1p", [(-2.0, np.nan), (-HUGE, np.nan), (-np.inf, np.nan)]),
    ],
)
def test_special_values_are_exact(name, cases):
    values, expected = zip(*cases, (np.inf, np.inf), (np.nan, np.nan), (-np.nan, np.nan), strict=True)
    # Unlike ==, repr tells -0.0 from 0.0 and matches NaN.
    assert repr(evaluate_function(name, values).tolist()) == repr(list(expected))


@pytest.mark.parametrize("name", ["exp", "expm1"])
def test_overflow_starts_where_it_should(name):
    assert (evaluate_function(name, [np.nextafter(LOG_HUGE, np.inf), 710, 1e4, 1e18, HUGE]) == np.inf).all()


@pytest.mark.parametrize("name", NAMES)
@settings(derandomize=True, deadline=None, max_examples=30)
@given(values=st.lists(st.floats(), min_size=1, max_size=40))
def test_any_double_agrees_with_numpy(name, values):
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(values)
    np.testing.assert_allclose(evaluate_function(name, values), expected, rtol=1e-15, atol=TINY)


def test_softplus(instruction_set):
    x, values = (
        graph.Node.input("x"),
        np.r_[draw_uniform(-708, 0), draw_uniform(-3, 3), draw_uniform(-40, 40), NEAR_ZERO],
    )
    (results,) = compiler.evaluate_nodes([np.logaddexp(0, x)], len(values), inputs={x: values})
    with mpmath.workprec(120):
        for value, result in zip(values.tolist(), results.tolist(), strict=True):
            exact = mpmath.log1p(mpmath.exp(value))
            assert abs(result - exact) <= 4 * math.ulp(float(exact)), value


@pytest.mark.parametrize(
    ("function", "exact", "values"),
    [
        (
            special.gammaln,
            mpmath.loggamma,
            np.r_[draw_uniform(0, 12), draw_log_uniform(-290, 140), 1, 2, add_neighbors([8.0])],
        ),
        (special.ndtr, mpmath.ncdf, np.r_[draw_uniform(-37, 9), draw_uniform(-2, 2), 0]),
        (
            special.log_ndtr,
            lambda z: mpmath.log(mpmath.ncdf(z)) if z < 0 else mpmath.log1p(-mpmath.ncdf(-z)),
            np.r_[draw_uniform(-40, 37), draw_uniform(-2, 2), -draw_log_uniform(0, 11), 0],
        ),
    ],
    ids=["gammaln", "ndtr", "log_ndtr"],
)
def test_special_functions(instruction_set, function, exact, values):
    x = graph.Node.input("x")
    (results,) = compiler.evaluate_nodes([function(x)], len(values), inputs={x: values})
    with mpmath.workprec(120):
        expected = np.array([float(exact(mpmath.mpf(value))) for value in values.tolist()])
    if function is special.gammaln:
        allowed = np.maximum(1e-14, 3 * np.spacing(np.abs(expected)))
    else:
        allowed = (6 + np.minimum(values**2, 1400) * (np.abs(expected) < 1)) * np.spacing(np.abs(expected))
    assert (np.abs(results - expected) <= allowed).all(), np.max(np.abs(results - expected) / allowed)
    odd = np.array([np.nan, np.inf, -np.inf, -1.5, 0.0, 1e200, 3.0])
    np.testing.assert_array_equal(compiler.evaluate_nodes([function(x)], 7, inputs={x: odd})[0], function(odd))


def test_betaln(instruction_set):
    a, b = graph.Node.input("a"), graph.Node.input("b")
    first, second = draw_log_uniform(-6, 4), draw_log_uniform(-6, 4)[::-1].copy()
    (results,) = compiler.evaluate_nodes([special.betaln(a, b)], len(first), inputs={a: first, b: second})
    with mpmath.workprec(120):
        expected = [float(mpmath.log(mpmath.beta(*pair))) for pair in zip(first.tolist(), second.tolist(), strict=True)]
    assert (np.abs(results - expected) <= 3e-14 + 6 * np.spacing(np.abs(special.gammaln(first + second)))).all()
