"""Givens in every type of expression, against an enumeration of their finitely many values."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import steelyard as sy
from steelyard.density.expectation import get_exact_parts
from steelyard.density.likelihood import get_likelihood
from steelyard.graph import Node

RNG = np.random.default_rng(0)
X, PARTICLES = RNG.normal(size=(5, 3)), RNG.normal(size=(4, 3))
PROBABILITIES, ROWS, WEIGHTS = np.array([0.2, 0.5, 0.9]), RNG.normal(size=(3, 2)), np.array([0.1, 0.6, 0.3])


def compute_log_weights(model, particles):
    likelihood = get_likelihood(model)
    plan = likelihood.build_plan([likelihood.log_weight])
    return plan.run(len(particles), {model.unknowns[0].node: particles})[0], likelihood


def take_element(table, index):
    return np.asarray(table)[int(index)] if isinstance(index, float) else sy.take(table, index)


def apply_function(fn, *args):
    return fn(*(np.asarray(arg)[None] for arg in args))[0] if type(args[-1]) is not Node else sy.apply(fn, *args)


@sy.model
def build_factor_model(expression):
    x = sy.sample("x", sy.Normal(0, 1), 3)
    a, b = sy.given(sy.Empirical(ROWS, WEIGHTS))
    sy.factor(expression(x, sy.given(sy.Bernoulli(PROBABILITIES)), a, b, sy.given(sy.Categorical(WEIGHTS))), n=1.5)


def enumerate_expectation(expression):
    total = np.zeros(len(PARTICLES))
    for *bits, row, k in itertools.product(*[(0.0, 1.0)] * 3, range(3), range(3)):
        weight = np.where(bits, PROBABILITIES, 1 - PROBABILITIES).prod() * WEIGHTS[row] * WEIGHTS[k]
        total += [1.5 * weight * np.sum(expression(x, np.array(bits), *ROWS[row], float(k))) for x in PARTICLES]
    return total


EXPRESSIONS = {
    "elementwise": lambda x, z, a, b, k: np.sin(x * z),
    "givens alone": lambda x, z, a, b, k: np.sin(z + a) * b,
    "neighbours": lambda x, z, a, b, k: np.cos(x[0] + z[1:] - 2 * z[:-1]),
    "repeated": lambda x, z, a, b, k: np.cos((x + z)[[0, 0, 2, 1, 2]] + X[:, 0]),
    "stacked": lambda x, z, a, b, k: np.sin(np.concatenate([z * x, np.stack([a, x[0], 2.0]), x]) + x[1]),
    "dot": lambda x, z, a, b, k: special.expit(X @ (x * z) + a),
    "dot of two rows": lambda x, z, a, b, k: np.sin(X @ (x * take_element(ROWS[:, 0], np.minimum(k, 1.0)))),
    "sum": lambda x, z, a, b, k: np.tanh(np.sum(x * z) + b),
    "sum over an axis": lambda x, z, a, b, k: np.tanh(np.sum(X * np.sin(z + x), axis=1)),
    "gather of unknowns": lambda x, z, a, b, k: take_element(x, k) * a,
    "gather of both": lambda x, z, a, b, k: np.exp(take_element(x * z, k)),
    "gather by an unknown": lambda x, z, a, b, k: take_element(z + a, (x[0] > 0) * 2.0) ** 2,
    "where": lambda x, z, a, b, k: np.where(a < x, z, b * x),
    "split": lambda x, z, a, b, k: x[0] * (np.sin(x + a) - np.sum(np.cos(x * z)) + k) / 3 - np.exp(x * b),
    "square": lambda x, z, a, b, k: np.square(x * z + a * x[0] - np.exp(b) + k),
    "square of a sum": lambda x, z, a, b, k: np.square(X @ (x * z) + np.sin(z).sum()),
    "square of two statistics": lambda x, z, a, b, k: (x * z + 1) * (np.exp(z) - x),
    "square of two sizes": lambda x, z, a, b, k: np.square(x * z + np.exp(z[0] * z[1])),
    "cube": lambda x, z, a, b, k: (x + a) ** 3,
    "student": lambda x, z, a, b, k: -2.0 * np.log1p(np.square(x - z)),
    "apply": lambda x, z, a, b, k: apply_function(lambda x, z, a: np.sort(x * z, axis=1)[:, 1:] * a[:, None], x, z, a),
    "apply to givens alone": lambda x, z, a, b, k: x[0] * apply_function(lambda z: np.median(z, axis=1), z),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_finite_givens_are_exact(name):
    actual, likelihood = compute_log_weights(build_factor_model(EXPRESSIONS[name]), PARTICLES)
    np.testing.assert_allclose(actual, enumerate_expectation(EXPRESSIONS[name]), rtol=1e-10, atol=1e-12)
    assert not likelihood.approximate


UNARY = [np.sin, np.square, np.negative, np.sum, abs, lambda v: 0.5 * v, lambda v: np.ravel(v)[::-1]]
BINARY = [np.add, np.subtract, np.multiply, np.maximum]
TREES = st.recursive(
    st.integers(0, 4),
    lambda trees: st.tuples(st.sampled_from(UNARY), trees) | st.tuples(st.sampled_from(BINARY), trees, trees),
    max_leaves=8,
)


@settings(max_examples=100)
@given(TREES)
def test_random_expressions(tree):
    def expression(*leaves, tree=tree):
        return leaves[tree] if type(tree) is int else tree[0](*(expression(*leaves, tree=part) for part in tree[1:]))

    np.testing.assert_allclose(
        compute_log_weights(build_factor_model(expression), PARTICLES)[0], enumerate_expectation(expression), 1e-9, 1e-9
    )


@sy.model
def build_scalar_model(term):
    term(sy.sample("x", sy.Normal(0, 1)))


def test_many_givens_in_a_normal_mean_are_exact():
    y, x = RNG.normal(size=300), np.array([-1.0, 0.5])
    model = build_scalar_model(
        lambda x: sy.observe(sy.Normal(x + sy.given(sy.Gamma(np.arange(1, 31), rate=100)).sum(), 2), y)
    )
    actual, likelihood = compute_log_weights(model, x)
    expected = stats.norm(x[:, None] + 4.65, 2).logpdf(y).sum(axis=1) - 300 * 0.0465 / 8
    np.testing.assert_allclose(actual, expected, rtol=1e-12)
    assert not likelihood.approximate


def test_group_means_under_a_vector_of_distributions_cost_the_same_for_more_points():
    @sy.model
    def build_grouped_model(size):
        mu = sy.sample("mu", sy.Normal(0, 1), 3)
        sy.observe(sy.Normal(mu[np.arange(size) % 3], 1), sy.Normal(np.sin(np.arange(size)), 0.5))

    (actual, small), (_, large) = (compute_log_weights(build_grouped_model(size), PARTICLES) for size in (30, 3000))
    expected = stats.norm(PARTICLES[:, np.arange(30) % 3]).logpdf(np.sin(np.arange(30))).sum(axis=1) - 30 * 0.125
    np.testing.assert_allclose(actual, expected, rtol=1e-12)
    assert small.build_plan([small.log_weight]).cost == large.build_plan([large.log_weight]).cost


@pytest.mark.parametrize(("count", "random"), [(2, False), (12, True)])
def test_several_continuous_givens(count, random):
    # The mean of cos(x + z) over a standard Normal z is cos(x) / sqrt(e).
    model = build_scalar_model(
        lambda x: sy.factor(np.cos(x + sy.given(sy.Normal(np.zeros(count), count**-0.5)).sum()), n=5)
    )
    posterior, grid = sy.infer(model, rng=0), np.linspace(-9, 9, 2001)
    density = stats.norm.pdf(grid) * np.exp(5 * np.cos(grid) / np.sqrt(np.e))
    assert posterior.log_evidence == pytest.approx(
        np.log(np.trapezoid(density, grid)), abs=4 * posterior.log_evidence_se
    )
    assert posterior.mean("x") == pytest.approx(0, abs=4 * posterior.mcse("x"))
    assert posterior.log_evidence_se < 0.03
    assert get_likelihood(model).inexact[0][1].random == random


def test_rows_of_noisy_covariates_share_their_axes():
    centers, x = RNG.normal(size=(40, 2)), np.array([0.3, 0.6])
    model = build_scalar_model(lambda x: sy.factor(np.cos(x * sy.given(sy.Normal(centers, 0.5)).sum(axis=1))))
    actual, likelihood = compute_log_weights(model, x)
    expected = np.cos(np.outer(x, centers.sum(axis=1))).sum(axis=1) * np.exp(-0.25 * x**2)
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    assert not likelihood.inexact[0][1].random


def test_callback_receives_integer_givens_as_integers():
    table = np.array([1.0, 10.0, 100.0])
    model = build_scalar_model(
        lambda x: sy.factor(sy.apply(lambda x, k: x * table[k], x, sy.given(sy.Categorical(WEIGHTS))))
    )
    assert compute_log_weights(model, np.array([2.0]))[0] == pytest.approx(2 * table @ WEIGHTS)


def test_exact_parts():
    def get_parts(likelihood):
        return get_exact_parts(
            *build_scalar_model(lambda x: sy.observe(likelihood(x), sy.Gamma(2, rate=1))).terms[0].parts[0]
        )

    assert not any(getattr(value, "depends_on_given", False) for value, _ in get_parts(lambda x: sy.LogNormal(x, 1)))
    assert get_parts(lambda x: sy.StudentT(3, x, 1)) is None


def test_a_stream_of_observed_distributions():
    def build_batch_model(mean):
        return build_scalar_model(lambda x: sy.observe(sy.Normal(x, 1), sy.Normal(mean, 0.5), n=2))

    posterior = sy.infer(build_batch_model(0), rng=0)
    for mean in (1, 2, 3):
        posterior = posterior.update(build_batch_model(mean), rng=mean)
    assert posterior.mean("x") == pytest.approx(12 / 9, abs=4 * posterior.mcse("x"))
