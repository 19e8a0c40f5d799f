"""At any shape, index or axis, the result equals NumPy's or SciPy's, or both raise."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import special, stats

import steelyard as sy
from steelyard.compiler import evaluate_nodes
from steelyard.graph import Node

SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, max_side=3)
SMALL_INTEGERS = st.integers(-4, 4)
AXES = st.none() | st.integers(-3, 3) | st.tuples(SMALL_INTEGERS, SMALL_INTEGERS)
SLICE_BOUNDS = st.none() | SMALL_INTEGERS
KEY = st.one_of(
    SMALL_INTEGERS,
    st.sampled_from([None, ...]),
    st.builds(slice, SLICE_BOUNDS, SLICE_BOUNDS, SLICE_BOUNDS),
    st.lists(SMALL_INTEGERS, max_size=3),
    st.lists(st.booleans(), min_size=1, max_size=3),
)
limit_examples = settings(max_examples=50)


def generate_values(shape, seed=0):
    return np.random.default_rng(seed).uniform(0.5, 2, shape)


def assert_matches_numpy(function, *shapes):
    values = [generate_values((2, *shape), seed) for seed, shape in enumerate(shapes)]
    nodes = [Node.input("x", shape) for shape in shapes]
    try:
        expected = np.array([function(*(value[i, ...] for value in values)) for i in range(2)])
    except (ValueError, IndexError, TypeError):
        with pytest.raises(sy.ModelError):
            function(*nodes)
        return
    result = function(*nodes)
    assert np.shape(result) == expected.shape[1:]
    if expected.size:
        (result,) = evaluate_nodes([result], 2, inputs=dict(zip(nodes, values, strict=True)))
        np.testing.assert_allclose(result, expected, rtol=1e-12, atol=1e-14)


@settings(max_examples=300)
@given(SHAPES, KEY | st.lists(KEY, max_size=3).map(tuple))
def test_indices(shape, key):
    assert_matches_numpy(lambda x: x[key], shape)


@pytest.mark.parametrize(
    "function",
    [np.sum, np.mean, np.std, np.max, np.prod, np.cumsum, np.sort, np.diff, np.flip, np.squeeze, np.expand_dims],
    ids=lambda function: function.__name__,
)
@limit_examples
@given(shape=SHAPES.filter(len), axis=AXES)
def test_axes(function, shape, axis):
    assert_matches_numpy(lambda x: function(x, axis=axis), shape)


@pytest.mark.parametrize("ufunc", [np.subtract, np.divide, np.hypot, np.logical_or, np.fmax], ids=lambda f: f.__name__)
@pytest.mark.parametrize("length", [1, 4, 5])
def test_reductions_keep_numpys_order(ufunc, length):
    assert_matches_numpy(lambda x: ufunc.reduce(-x, axis=1), (2, length))


PAIRS = {
    "add": np.add,
    "power": np.power,
    "matmul": np.matmul,
    "outer": np.outer,
    "append": np.append,
    "isin": lambda a, b: np.isin(np.floor(2 * a), np.floor(2 * b)),
    "stack": lambda a, b: np.stack([a, b], axis=-1),
    "concatenate": lambda a, b: np.concatenate([a, b]),
    "where": lambda a, b: np.where(a > 1, b, 0),
    "data on the left": lambda a, b: generate_values(a.shape) @ b,
    "data on the right": lambda a, b: a @ generate_values(b.shape),
    "reshape": lambda a, b: a.reshape(b.shape),
    "tile": lambda a, b: np.tile(a, b.shape),
    "broadcast_to": lambda a, b: np.broadcast_to(a, b.shape),
}


@pytest.mark.parametrize("name", PAIRS)
@limit_examples
@given(first=SHAPES, second=SHAPES)
def test_pairs_of_shapes(name, first, second):
    assert_matches_numpy(PAIRS[name], first, second)


@limit_examples
@given(SHAPES.filter(len), AXES)
def test_logsumexp_of_numbers_and_of_unknowns(shape, axis):
    try:
        expected = special.logsumexp(generate_values(shape), axis=axis)
    except ValueError:
        with pytest.raises(ValueError, match="axis"):
            sy.logsumexp(generate_values(shape), axis)
    else:
        np.testing.assert_allclose(sy.logsumexp(generate_values(shape), axis), expected)
        assert_matches_numpy(lambda x: sy.logsumexp(x, axis), shape)


@settings(max_examples=150)
@given(SHAPES, SHAPES, SHAPES)
def test_observe_counts_each_point_once_or_raises(mean_shape, data_shape, count_shape):
    mu, y, n = generate_values(mean_shape), generate_values(data_shape, 1), generate_values(count_shape, 2)

    @sy.model
    def model():
        sy.observe(sy.Normal(sy.sample("t", sy.Normal(0, 0.1)) + mu, 3), y, n=n)

    try:
        posterior = sy.importance(model(), 3, rng=0)
    except sy.ModelError as error:
        assert "shape" in str(error)
        assert not mean_shape == data_shape == count_shape
        return
    terms = np.array([stats.norm.logpdf(y, t + mu, 3) for t in posterior["t"]])
    assert terms[0].size == (y.size if data_shape else mu.size)
    totals = np.array([np.sum(term * n) for term in terms])
    assert posterior.log_evidence == pytest.approx(special.logsumexp(totals) - np.log(3))


@limit_examples
@given(SHAPES, SHAPES, SHAPES)
def test_distributions_broadcast_as_scipys_do(first, second, third):
    a, b, x = generate_values(first), generate_values(second, 1), generate_values(third, 2)
    try:
        shape = np.broadcast_shapes(first, second, third)
    except ValueError:
        with pytest.raises(sy.ModelError, match="broadcast"):
            sy.Gamma(a, scale=b).cdf(x)
        return
    dist = sy.Gamma(a, scale=b)
    np.testing.assert_allclose(dist.logpdf(x), stats.gamma.logpdf(x, a, scale=b), atol=1e-13, strict=True)
    np.testing.assert_allclose(dist.cdf(x), stats.gamma.cdf(x, a, scale=b), strict=True)
    assert np.shape(dist.sample(shape, rng=0)) == shape


@limit_examples
@given(st.integers(1, 4), SHAPES, SHAPES)
def test_statistics_take_one_row_for_each_particle(size, shape, levels):
    weights, x, q = generate_values(size), generate_values(shape, 1), generate_values(levels, 2) / 2
    sample = sy.WeightedSample({"unused": np.zeros(size)}, weights=weights)
    if shape[:1] != (size,):
        with pytest.raises(ValueError, match="one row for each"):
            sample.mean(x)
        return
    np.testing.assert_allclose(sample.mean(x), np.average(x, 0, weights), strict=True)
    expected = np.quantile(x, q.ravel(), 0, weights=weights, method="inverted_cdf").reshape(levels + shape[1:])
    np.testing.assert_allclose(sample.quantile(x, q), expected, strict=True)
