"""Families with a vector for a value or for a parameter."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import steelyard as sy
from distributions.families import create_unknown, evaluate_rows, mp
from steelyard import graph

COV = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
CASES = {
    "Dirichlet": (sy.Dirichlet, lambda a: stats.dirichlet(a), [[2, 3, 1.5], [0.4, 1, 6]]),
    "MultivariateNormal": (
        lambda m: sy.MultivariateNormal(m, COV),
        lambda m: stats.multivariate_normal(m, COV),
        [[1, -2, 0.5], [0, 3, 1]],
    ),
}
each_case = pytest.mark.parametrize(("build", "reference", "parameters"), CASES.values(), ids=CASES)


@each_case
@pytest.mark.parametrize("rows", [1, 2, 40])
def test_logpdf_for_every_argument_kind(build, reference, parameters, rows):
    x = reference(parameters[0]).rvs(rows, random_state=0).reshape(rows, 3)
    expected = np.array([[reference(p).logpdf(row) for row in x] for p in parameters])
    assert_allclose(build(parameters[0]).logpdf(x), expected[0])
    assert_allclose(build(parameters).logpdf(x[:, None]), expected.T)
    assert_allclose(sy.log_likelihood(build(parameters), x), expected.sum(axis=1))
    vector, matrix, points = create_unknown((3,)), create_unknown((rows, 3)), create_unknown((rows, 3))
    assert_allclose(evaluate_rows(build(vector).logpdf(x), {vector: parameters}), expected)
    assert_allclose(evaluate_rows(build(vector).logpdf(x[0]), {vector: parameters}), expected[:, 0])
    assert_allclose(evaluate_rows(build(parameters[0]).logpdf(vector), {vector: x}), expected[0])
    assert_allclose(evaluate_rows(build(vector).logpdf(points), {vector: parameters, points: [x, x]}), expected)
    assert_allclose(evaluate_rows(build(matrix).logpdf(x), {matrix: [[p] * rows for p in parameters]}), expected)
    assert np.isnan(evaluate_rows(build(vector).logpdf(x), {vector: [[1, np.nan, 1]]})).all()
    assert np.isnan(build(parameters[0]).logpdf([0.5, np.nan, 0.2]))


@each_case
def test_draws_and_moments(build, reference, parameters):
    dist, n = build(parameters), 20_000
    assert (dist.batch_shape, dist.event_shape) == ((2,), (3,))
    vector = create_unknown((3,))
    for i, p in enumerate(parameters):
        frozen = reference(p)
        mean, cov = (frozen.mean(), frozen.cov()) if callable(frozen.mean) else (frozen.mean, frozen.cov)
        sd = np.sqrt(np.diag(cov))
        assert_allclose([dist.mean()[i], dist.std()[i]], [mean, sd])
        for draws in (
            dist.sample((n, 2), rng=0)[:, i],
            build(p).sample(n, rng=1),
            evaluate_rows(
                build(vector).draw(graph.RandomNodeFactory(), (10,)), {vector: [p] * (n // 10)}, rng=2
            ).reshape(n, 3),
        ):
            assert np.all(abs(draws.mean(axis=0) - mean) < 4.5 * sd / np.sqrt(n))
            products = (draws - mean)[:, :, None] * (draws - mean)[:, None]
            assert np.all(abs(products.mean(axis=0) - cov) < 4.5 * products.std(axis=0) / np.sqrt(n))
    assert build(parameters[0]).sample(rng=0).shape == (3,)


def test_dirichlet_edges():
    assert_array_equal(sy.Dirichlet([2, 2, 2]).logpdf([[0.5, 0.6, -0.1], [0.2, 0.2, 0.2], [0, 0.5, 0.5]]), -np.inf)
    assert_allclose(sy.Dirichlet([1, 1, 1]).logpdf([0, 0, 1]), np.log(2))
    draws = sy.Dirichlet([1e-5, 3e-5]).sample(4000, rng=0)
    assert_allclose(draws.sum(axis=1), 1)
    assert abs(draws[:, 0].mean() - 0.25) < 4.5 * np.sqrt(0.25 * 0.75 / 4000)
    alpha, x, node = [1e14, 1e14, 2e14], [0.25 + 2**-26, 0.25, 0.5 - 2**-26], create_unknown((3,))
    expected = mp.loggamma(sum(alpha)) + sum(
        (a - 1) * mp.log(v) - mp.loggamma(a) for a, v in zip(alpha, x, strict=True)
    )
    results = [sy.Dirichlet(alpha).logpdf(x), evaluate_rows(sy.Dirichlet(node).logpdf(x), {node: [alpha]})[0]]
    assert_allclose(results, float(expected), atol=1e-7)
    assert np.isnan(evaluate_rows(sy.Dirichlet(node).logpdf(x), {node: [[1, -0.5, 2]]}))


@pytest.mark.parametrize("length", [1, 5, 200])
def test_categorical_of_any_length(length):
    probs = np.random.default_rng(0).dirichlet(np.ones(length))
    if length > 1:
        probs[[0, -1]] = 0
    probs /= probs.sum()
    dist, k, node, point = sy.Categorical(probs), np.flatnonzero(probs), create_unknown((length,)), create_unknown()
    assert_allclose(dist.cdf(k), np.cumsum(probs)[k])
    assert_array_equal(dist.ppf(dist.cdf(k) - 1e-12), k)
    assert_allclose(
        evaluate_rows(sy.Categorical(node).logpdf(np.tile(k, 2)), {node: [probs]})[0], np.log(probs[np.tile(k, 2)])
    )
    assert_allclose(evaluate_rows(dist.logpdf(point), {point: k}), np.log(probs[k]))
    for draws in (
        dist.sample(5000, rng=0),
        evaluate_rows(sy.Categorical(node).draw(graph.RandomNodeFactory(), ()), {node: [probs] * 5000}, rng=0),
    ):
        counts = np.bincount(draws.astype(int), minlength=length)
        assert np.all(counts[probs == 0] == 0)
        assert np.max(abs(np.cumsum(counts) / 5000 - np.cumsum(probs))) < 2.2 / np.sqrt(5000)
    assert np.isnan(evaluate_rows(sy.Categorical(node).logpdf(k[0]), {node: [probs * 0.9]}))


def test_mixture_of_vectors():
    parts = [stats.multivariate_normal(mean, COV) for mean in ([0, 0, 0], [5, 5, 5])]
    dist = sy.Mixture(parts, [0.2, 0.8])
    x = dist.sample(4000, rng=0)
    assert_allclose(dist.logpdf(x), np.log(0.2 * parts[0].pdf(x) + 0.8 * parts[1].pdf(x)))
    assert_allclose([dist.mean(), dist.std()], [[4] * 3, np.sqrt(np.diag(COV) + 4)])
    assert np.all(abs(x.mean(axis=0) - 4) < 4.5 * dist.std() / np.sqrt(4000))
    dist.check_data(x)


def test_mixture_of_different_supports():
    dist = sy.Mixture([sy.Uniform(0, 1), sy.Uniform(2, 4), sy.Cauchy(0, 1)], [0.5, 0.5, 0])
    assert_allclose(dist.logpdf([0.5, 1.5, 3]), [np.log(0.5), -np.inf, np.log(0.25)])
    assert_allclose(dist.ppf([0.25, 0.5, 0.75]), [0.5, 1, 3])
    assert_allclose(dist.mean(), 1.75)
    inflated = sy.Mixture([sy.Poisson(0), stats.poisson(4)], [0.25, 0.75])
    assert_allclose(inflated.logpdf(0), np.log(0.25 + 0.75 * np.exp(-4)))
    assert inflated.ppf([0.2, 0.27]).tolist() == [0, 1]
