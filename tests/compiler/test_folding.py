"""Sums over data give exact values, and leave the data loop where they can."""

import mpmath
import numpy as np
import pytest

import oracle
import steelyard as sy
from steelyard import compiler
from steelyard.graph import Node, build_weighted_sum

RNG = np.random.default_rng(0)
A, B, V = Node.input("a"), Node.input("b"), Node.input("v", (3,))
INPUTS = {A: RNG.normal(size=9), B: RNG.uniform(0.5, 2, 9), V: RNG.normal(size=(9, 3))}


def build_sums(n):
    rng = np.random.default_rng(1)
    y, x, design, group = rng.normal(size=n), rng.normal(size=n), rng.normal(size=(n, 3)), rng.integers(3, size=n)
    counts = rng.integers(5, size=n)
    return {
        "mean": sy.Normal(A, B).logpdf(y),
        "known mean": np.square(y / B),
        "line": sy.Normal(A + V[0] * x, B).logpdf(y),
        "matrix": sy.Normal(design @ V + A, B).logpdf(y),
        "groups": sy.Normal(V[group] + A, B).logpdf(y),
        "groups and slope": sy.Normal(V[group] + A * x, np.exp(x)).logpdf(y),
        "precision": -0.5 * B * (y - A) ** 2 + np.log(B),
        "gamma": sy.Gamma(B, rate=np.exp(A)).logpdf(np.exp(y)),
        "poisson": sy.Poisson(B).logpdf(counts),
        "poisson by group": sy.Poisson(np.exp(V)[group]).logpdf(counts),
        "repeated counts": sy.NegativeBinomial(B, np.exp(A)).logpdf(counts),
        "uniform": sy.Uniform(A - 4, 3 * B).logpdf(y),
    }


@pytest.mark.parametrize("name", build_sums(10))
@pytest.mark.parametrize("weighted", [False, True])
def test_cost_does_not_grow_with_the_data(name, weighted):
    few, many = (
        build_weighted_sum(build_sums(n)[name], np.linspace(1, 2, n) if weighted else 1.0) for n in (200, 20_000)
    )
    assert compiler.Plan([many]).cost == compiler.Plan([few]).cost
    for value in (few, many):
        found = compiler.evaluate_nodes([value], 9, inputs=INPUTS)[0]
        np.testing.assert_allclose(found, oracle.evaluate(value, INPUTS, 9), rtol=1e-10)


@pytest.mark.parametrize("slope", [False, True])
def test_data_offset_by_1e8(slope):
    x = RNG.normal(size=100_000)
    y = 1e8 + RNG.normal(size=len(x)) + slope * x
    mean = A + B * x if slope else A
    found = compiler.evaluate_nodes([sy.Normal(mean, 1).logpdf(y).sum()], 1, inputs={A: [1e8 + 0.01], B: [1.0]})[0]
    residuals = y.astype(np.longdouble) - (1e8 + 0.01) - slope * x
    assert found[0] == pytest.approx(float(-0.5 * (residuals**2 + np.log(2 * np.pi)).sum()), abs=1e-4)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_squares_out_of_range(scale):
    y = RNG.normal(size=6)
    expected = sy.Normal(0.3, 1.5).logpdf(y).sum() - 6 * np.log(scale)
    assert sy.log_likelihood(sy.Normal([0.3 * scale] * 2, [1.5 * scale] * 2), y * scale) == pytest.approx(expected)


@pytest.mark.parametrize("size", [1e-300, 1e-15, 1.0, 1e30, 1e300])
def test_products_neither_overflow_nor_round_away(instruction_set, size):
    data = RNG.uniform(1, 2, 1001)
    values = [np.log1p(A * data).sum(), np.log(A * data).sum(), np.logaddexp(-A * data, 0.0).sum()]
    found = compiler.evaluate_nodes(values, 1, inputs={A: [size]})
    exact = [mpmath.log1p, mpmath.log, lambda x: mpmath.log1p(mpmath.exp(-x))]
    for value, function in zip(found, exact, strict=True):
        assert value[0] == pytest.approx(float(mpmath.fsum(function(mpmath.mpf(size * x)) for x in data)), rel=1e-12)


def test_models_of_one_structure_share_a_program():
    plans = [compiler.Plan([sy.StudentT(4, A, B).logpdf(RNG.normal(size=50)).sum()]) for _ in range(2)]
    assert plans[0]._last.assembly is plans[1]._last.assembly
    assert "sum_log1p" in str(plans[0])


def test_equal_nodes_are_computed_once():
    assert str(compiler.Plan([np.exp(A + 1) * np.exp(A + 1)])).count("exp") == 1
