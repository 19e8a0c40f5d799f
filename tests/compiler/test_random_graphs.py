"""Random graphs give the oracle's values and gradients."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import oracle
from steelyard import compiler, graph
from steelyard.graph import Node, build_gradient, find_ancestors

UNARY = [
    *(np.negative, np.abs, np.square, np.sqrt, np.exp, np.expm1, np.log, np.log1p, np.floor, np.tanh),
    *(special.expit, special.gammaln, np.sum, np.max),
    lambda x: np.log1p(np.square(x)).sum(),
    lambda x: np.log(np.abs(x)).sum(),
    lambda x: np.ravel(x)[-1],
    lambda x: np.flip(x),
    # NaN, and then an infinity, on the unused side.
    lambda x: np.where(x > 0.1, np.sqrt(x - 0.1), -x),
    lambda x: np.where(x < 0, np.tanh(x), np.log(np.maximum(x, 0.0) * x)),
]
BINARY = [
    *(np.add, np.add, np.subtract, np.subtract, np.multiply, np.multiply, np.divide),
    *(np.logaddexp, np.minimum, np.maximum, np.arctan2, np.less, np.equal, graph.multiply_zero_absorbing),
    lambda a, b: np.sum(a * b),
    lambda a, b: np.logaddexp(a, b).sum(),
]
TERNARY = [
    lambda a, b, c: np.where(a <= b, c, a),
    lambda a, b, c: np.square((a - b) / c).sum(),
    lambda a, b, c: np.sum(c * np.log1p(np.square(a - b))),
    lambda a, b, c: np.where((a >= b) & (a <= c + 3), -b, -np.inf).sum(),
]
SPECIAL = [0.0, np.inf, -np.inf, np.nan, 1.0]
# Both block sizes, with full and partial blocks.
PARTICLE_COUNTS = st.sampled_from([1, 16, 17, 127, 128, 129, 257])


def to_float(value):
    return value.astype(float) if isinstance(value, Node) and value.boolean else value


def create_inputs(rng, particles, offset, special_rate=0.15):
    a, b, v = Node.input("a"), Node.input("b"), Node.input("v", (5,))
    inputs = {node: rng.normal(size=(particles, *node.shape)) for node in (a, b, v)}
    inputs[a] += offset
    for array in inputs.values():
        is_special = rng.random(array.shape) < special_rate / array[0].size
        array[is_special] = rng.choice(SPECIAL, is_special.sum())
    return inputs


def create_graph(rng, inputs, length, offset, step_count):
    """Mixes of data alone are left out: NumPy computes those."""
    a, b, v = inputs
    counts = rng.poisson(1.0, length).astype(float)
    pool = [a, b, rng.normal(size=length) + offset, counts, 2.5, rng.normal(size=(length, 5)) @ v]
    pool += [v[rng.integers(5, size=length)], v[np.floor(b)]]
    results = []
    while len(results) < step_count:
        arity = rng.choice([1, 2, 2, 3])
        args = [pool[-1 - min(rng.geometric(0.2) - 1, rng.integers(len(pool)))] for _ in range(arity)]
        args[-1] = pool[rng.integers(len(pool))]
        if any(isinstance(arg, Node) for arg in args[: 2 if arity == 3 else None]):
            functions = (UNARY, BINARY, TERNARY)[arity - 1]
            pool.append(to_float(functions[rng.integers(len(functions))](*args)))
            results.append(pool[-1])
    return results


def create_graph_with_axes(rng, inputs, shape, step_count):
    """Smooth, bounded functions of broadcasts, sums over axes, transposes, slices and running sums."""
    a, _, v = inputs
    pool = [a]
    for axis in range(len(shape)):
        vector_shape = [length if i == axis else 1 for i, length in enumerate(shape)]
        pool += [(rng.normal(size=(shape[axis], 5)) @ v).reshape(vector_shape)]
        pool += [v[rng.integers(5, size=vector_shape)]]
    pool.append((rng.normal(size=(np.prod(shape), 5)) @ v).reshape(shape))
    functions = [
        lambda x, y, axis: np.tanh(x * y),
        lambda x, y, axis: np.logaddexp(x, y) - rng.normal(size=shape),
        lambda x, y, axis: special.expit(x - y).mean(axis=axis, keepdims=True),
        lambda x, y, axis: np.log(np.exp(np.tanh(x + y)).sum(axis=axis, keepdims=True)),
        lambda x, y, axis: np.tanh(x - x.mean(axis=axis, keepdims=True)),
        lambda x, y, axis: np.tanh(np.cumsum(x, axis=axis)) + y,
        lambda x, y, axis: np.tanh(np.flip(x, axis) + np.tanh(x * y).T.mean(axis=0).mean()),
        lambda x, y, axis: np.log1p(np.square(x - y)).mean() * x,
    ]
    for _ in range(step_count):
        x, y = pool[-1 - min(rng.geometric(0.5) - 1, len(pool) - 2)], pool[rng.integers(len(pool))]
        pool.append(functions[rng.integers(len(functions))](x, y, rng.integers(len(shape))))
    return pool[-2:]


def has_exempt_fold(value):
    """Folded squares and supports may give NaN for an infinity, or the reverse."""
    sums = [node for node in find_ancestors([value]) if node.op == "sum"]
    return any(node.op in ("square", "where") for node in find_ancestors(sums))


@np.errstate(all="ignore")
def compare_with_oracle(actual, compute_expected, rng):
    """Returns the expected values, where the actual ones match, and where rounding alone changes finiteness."""
    expected = compute_expected(None)
    others = np.array([compute_expected(rng) for _ in range(6)])
    # Rounding is amplified by as much as the graph amplifies the oracle's own jitter.
    tolerance = 100 * np.abs(others - expected).max(axis=0) + 1e-12 * np.abs(expected) + 1e-12
    is_same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    unstable = ((others != expected) & ~(np.isfinite(others) & np.isfinite(expected))).any(axis=0)
    unstable &= ~(np.isnan(others).all(axis=0) & np.isnan(expected))
    return expected, is_same | (np.abs(actual - expected) <= tolerance), unstable


def find_non_finite_sums(value, inputs, particles):
    is_non_finite = np.zeros(particles, bool)
    for node in find_ancestors([value]):
        if node.op == "sum":
            expected = ~np.isfinite(oracle.evaluate(node, inputs, particles))
            # A sum that divides by an earlier one is finite if that gave an infinity for NaN.
            actual = compiler.evaluate_nodes([node], particles, inputs=inputs)[0]
            assert not np.isfinite(actual[expected & ~is_non_finite]).any()
            is_non_finite |= expected
    return is_non_finite


@settings(max_examples=150)
@given(
    seed=st.integers(0, 2**32),
    particles=PARTICLE_COUNTS,
    length=st.sampled_from([2, 7, 8, 9, 33, 50, 1100]),
    offset=st.sampled_from([0.0, 1e8]),
)
def test_values(instruction_set, seed, particles, length, offset):
    rng = np.random.default_rng(seed)
    particles = min(particles, 9) if length > 1000 else particles
    inputs = create_inputs(rng, particles, offset)
    values = create_graph(rng, inputs, length, offset, step_count=8)[-3:]
    for value, actual in zip(values, compiler.evaluate_nodes(values, particles, inputs=inputs), strict=True):
        expected, matches, excused = compare_with_oracle(
            actual, lambda jitter, value=value: oracle.evaluate(value, inputs, particles, jitter), rng
        )
        if has_exempt_fold(value):
            excused = excused | find_non_finite_sums(value, inputs, particles).reshape(-1, *[1] * np.ndim(value))
        mismatches = ~(matches | excused)
        assert not mismatches.any(), (value, actual[mismatches][:3], expected[mismatches][:3])


def check_gradients(value, inputs, particles, rng):
    """Compare wherever the value and the oracle's gradient are finite. Returns how many nonzero entries that was."""
    gradients = compiler.evaluate_nodes([build_gradient(value, node) for node in inputs], particles, inputs=inputs)
    is_defined = np.isfinite(oracle.evaluate(value, inputs, particles))
    if has_exempt_fold(value):
        is_defined &= ~find_non_finite_sums(value, inputs, particles)
    checked_count = 0
    for node, gradient in zip(inputs, gradients, strict=True):
        actual = gradient.reshape(particles, -1)
        expected, matches, unstable = compare_with_oracle(
            actual, lambda jitter, node=node: oracle.differentiate(value, node, inputs, particles, jitter), rng
        )
        checked = is_defined[:, None] & np.isfinite(expected) & ~unstable
        assert matches[checked].all(), (value, node, actual[checked & ~matches][:3], expected[checked & ~matches][:3])
        checked_count += np.count_nonzero(expected[checked])
    return checked_count


@pytest.mark.parametrize("length", [2, 9, 33, 1100])
def test_gradients(instruction_set, length):
    checked_counts = []
    for seed in range(12 if length > 1000 else 24):
        rng = np.random.default_rng([seed, length])
        particles = 3 if length > 1000 else (17, 128)[seed % 2]
        inputs = create_inputs(rng, particles, 0.0)
        values = create_graph(rng, inputs, length, 0.0, step_count=6)
        checked_counts += [check_gradients(np.sum(value), inputs, particles, rng) for value in values[-2:]]
    # Many random graphs are NaN or constant throughout; the rest must be enough to test something.
    assert np.count_nonzero(checked_counts) >= len(checked_counts) / 3


@pytest.mark.parametrize("shape", [(40, 9), (10, 35), (70, 3), (9, 10, 11)])
def test_axes(instruction_set, shape):
    for seed in range(12):
        rng = np.random.default_rng([seed, *shape])
        particles = 110 if seed % 6 == 0 else 2
        inputs = create_inputs(rng, particles, 0.0, special_rate=0.0)
        values = create_graph_with_axes(rng, inputs, shape, step_count=5)
        for value, actual in zip(values, compiler.evaluate_nodes(values, particles, inputs=inputs), strict=True):
            np.testing.assert_allclose(actual, oracle.evaluate(value, inputs, particles), rtol=1e-10, atol=1e-11)
        total = np.sum(values[-1] * rng.normal(size=values[-1].shape))
        (gradient,) = compiler.evaluate_nodes(
            [build_gradient(total, variable := [*inputs][2])], particles, inputs=inputs
        )
        np.testing.assert_allclose(gradient, oracle.differentiate(total, variable, inputs, particles), 1e-8, 1e-9)


@pytest.mark.parametrize("unused", [np.nan, np.inf, -np.inf, 0.0])
@pytest.mark.parametrize("size", [1, 50])
def test_the_unused_side_of_where_does_not_reach_the_gradient(instruction_set, unused, size):
    x, other = Node.input("x"), Node.input("other")
    data = np.where(np.arange(size) % 2, unused, 2.0)
    design = np.column_stack([data, data])
    vector = np.where(data == 2.0, np.log(x * data) + design @ np.stack([x, x]), 0.0)
    value = np.sum(vector) + np.sum(np.where(x * np.ones(size) < 0, np.sqrt(x * other) / other, x))
    inputs = {x: np.array([0.5, 4.0]), other: np.full(2, unused)}
    in_x, in_other = compiler.evaluate_nodes([build_gradient(value, x), build_gradient(value, other)], 2, inputs=inputs)
    np.testing.assert_allclose(in_x, np.sum(data == 2.0) * (1 / inputs[x] + 4) + size, rtol=1e-13)
    assert (in_other == 0).all()
