"""The fused sums along the data, against mpmath, where their quick forms hold and where they give way."""

import mpmath
import numpy as np
import pytest

import oracle
from steelyard import compiler
from steelyard.compiler import Plan
from steelyard.graph import Node, multiply_zero_absorbing

A, B = Node.input("a"), Node.input("b")
# The term as a graph, and in mpmath.
TERMS = {
    "sum_exp": (lambda y: np.exp(A * y), lambda a, b, y: mpmath.exp(a * y)),
    "sum_log": (lambda y: np.log(abs(A * y)), lambda a, b, y: mpmath.log(abs(a * y))),
    "sum_log1p": (lambda y: np.log1p(abs(A * y)), lambda a, b, y: mpmath.log1p(abs(a * y))),
    "sum_log1p_square": (lambda y: np.log1p(((y - B) * A) ** 2), lambda a, b, y: mpmath.log1p(((y - b) * a) ** 2)),
    "sum_softplus": (lambda y: np.logaddexp(0, A * y - 30), lambda a, b, y: mpmath.log1p(mpmath.exp(a * y - 30))),
    "sum_logaddexp": (
        lambda y: np.logaddexp(A * y, B * y),
        lambda a, b, y: max(a * y, b * y) + mpmath.log1p(mpmath.exp(-abs((a - b) * y))),
    ),
}


def evaluate_value(value, **inputs):
    arrays = {node: np.array(inputs[name], float) for name, node in (("a", A), ("b", B)) if name in inputs}
    return compiler.evaluate_nodes([value], len(inputs["a"]), inputs=arrays)[0]


@pytest.mark.parametrize("weights", ["none", "runs", "distinct"])
@pytest.mark.parametrize("length", [3, 8, 101])
@pytest.mark.parametrize("name", TERMS)
def test_against_mpmath(instruction_set, name, length, weights):
    rng = np.random.default_rng(length)
    y = rng.uniform(0.5, 1, length)
    w = {"none": np.ones(length), "runs": rng.integers(1, 4, length) * 1.0, "distinct": rng.random(length)}[weights]
    term, exact = TERMS[name]
    value = np.sum(term(y) if weights == "none" else w * term(y))
    assert f"{name} " in str(Plan([value]))
    for a in (1e-12, 0.3, -5.0, 690.0, -900.0, *([] if name == "sum_exp" else [1e30, 1e140])):
        with mpmath.workdps(40):
            parts = [wi * exact(mpmath.mpf(a), mpmath.mpf(0.2), mpmath.mpf(yi)) for wi, yi in zip(w, y, strict=True)]
            expected, size = float(sum(parts)), float(sum(map(abs, parts)))
        # An exponent's own rounding is amplified by its size.
        tolerance = 4e-16 * (10 + (min(abs(a), 900) + 30) * (name in ("sum_exp", "sum_softplus")))
        assert evaluate_value(value, a=[a], b=[0.2])[0] == pytest.approx(expected, rel=0, abs=tolerance * size + 1e-305)


@pytest.mark.parametrize("name", TERMS)
def test_odd_particles_leave_their_neighbours_right(instruction_set, name):
    y = np.linspace(0.5, 1, 21)
    value, a = np.sum(TERMS[name][0](y)), [0.3, np.inf, -np.inf, np.nan, 0.0, 1e300, -720.0]
    with np.errstate(all="ignore"):
        expected = oracle.evaluate(value, {A: np.array(a), B: np.full(7, 0.2)}, 7)
    np.testing.assert_allclose(evaluate_value(value, a=a, b=[0.2] * 7), expected, rtol=1e-12, atol=1e-305)


def test_counts_times_a_linear_predictor_leave_the_loop():
    rng, v = np.random.default_rng(0), Node.input("v", (3,))
    x, y, group = rng.normal(size=(200, 3)), rng.poisson(1.0, 200) * 1.0, rng.integers(3, size=200)
    value, beta = np.sum(multiply_zero_absorbing(y, x @ v + v[group] * x[:, 0] + 1.5)), rng.normal(size=(5, 3))
    assert "loop(200)" not in str(Plan([value]))
    expected = (beta @ x.T + beta[:, group] * x[:, 0] + 1.5) @ y
    np.testing.assert_allclose(compiler.evaluate_nodes([value], 5, inputs={v: beta})[0], expected, rtol=1e-12)
