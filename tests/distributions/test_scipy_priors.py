"""SciPy families with a vector parameter, a circular support, or no quantile formula."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import steelyard as sy
from steelyard import compiler, graph
from steelyard.distributions import as_distribution


def enumerate_success_counts(p):
    pmf = np.zeros(len(p) + 1)
    for outcome in itertools.product([0, 1], repeat=len(p)):
        pmf[sum(outcome)] += np.prod(np.where(outcome, p, 1 - np.array(p)))
    return pmf


def fit_by_importance(prior, observe):
    return sy.importance(sy.model(lambda: observe(sy.sample("x", prior)))(), 20_000, rng=0)


@pytest.mark.parametrize(("p", "loc"), [([0.1, 0.5, 0.9], 0), ([0.02, 0.3, 0.3, 0.75, 0.6], -2)])
def test_poisson_binomial_is_one_scalar_distribution(p, loc):
    frozen, pmf = stats.poisson_binom(p, loc=loc), enumerate_success_counts(p)
    dist, values = pickle.loads(pickle.dumps(as_distribution(frozen))), loc + np.arange(len(pmf))
    assert dist.batch_shape == () and dist.support == (loc, loc + len(p))
    assert_allclose(sy.log_likelihood(frozen, values), np.log(pmf).sum())
    assert_allclose(dist.cdf(values), np.cumsum(pmf))
    assert_array_equal(dist.ppf(np.cumsum(pmf) - 1e-9), values)
    assert_allclose([dist.mean(), dist.std() ** 2], [loc + sum(p), np.dot(p, 1 - np.array(p))])
    post = fit_by_importance(frozen, lambda count: sy.observe(sy.Normal(count, 0.5), 1.0))
    assert post["x"].ndim == 1
    assert abs(post.log_evidence - np.log(pmf @ stats.norm(values, 0.5).pdf(1))) < 4.5 * post.log_evidence_se


def test_poisson_binomial_rows_are_a_batch():
    p = [[0.1, 0.5, 0.9], [0.2, 0.2, 0.7]]
    dist = as_distribution(stats.poisson_binom(p=p))
    assert_allclose(np.exp(dist.logpdf(2)), [enumerate_success_counts(row)[2] for row in p])
    assert np.all(abs(dist.sample((4000, 2), rng=0).mean(axis=0) - np.sum(p, axis=1)) < 4.5 * dist.std() / 63)


@pytest.mark.parametrize(("kappa", "loc", "direction"), [(1.0, 0.0, 2.9), (3.0, 5.0, 0.2)])
def test_von_mises_prior_has_one_period(kappa, loc, direction):
    prior, concentration = stats.vonmises(kappa, loc=loc), 40.0

    @sy.model
    def build_model():
        sy.factor(concentration * (np.cos(sy.sample("angle", prior) - direction) - 1))

    post = sy.infer(build_model(), rng=0)
    resultant = abs(kappa * np.exp(1j * loc) + concentration * np.exp(1j * direction))
    expected = np.log(special.i0(resultant) / special.i0(kappa)) - concentration
    assert abs(post.log_evidence - expected) < 4.5 * post.log_evidence_se
    assert np.max(abs(post["angle"] - loc)) <= np.pi
    assert np.max(abs(as_distribution(prior).sample(1000, rng=0) - loc)) <= np.pi


def test_von_mises_data_may_lie_in_any_period():
    angles, locations = np.array([0.1, 6.0, -9.0]), np.array([0.0, 3.0])
    expected = np.sum(2 * np.cos(angles[:, None] - locations) - np.log(2 * np.pi * special.i0(2)), axis=0)
    assert_allclose(sy.log_likelihood(stats.vonmises(2, loc=locations), angles), expected)


def test_mixture_of_von_mises_priors_is_normalized():
    prior = sy.Mixture([stats.vonmises(2, loc=0), stats.vonmises(1, loc=3)])._restrict_to_support()
    x = np.linspace(*prior.support, 20_001)
    assert_allclose(np.trapezoid(np.exp(prior.logpdf(x)), x), 1, atol=1e-4)


@pytest.mark.parametrize(
    "frozen",
    [
        stats.exponnorm(1.5, 3, 2),
        stats.foldnorm(c=[0.5, 40], scale=0.1),
        stats.vonmises_line(4, loc=3),
        stats.argus(1),
        stats.betabinom(9, 2.5, 0.6, loc=1),
        stats.skellam(15, 8),
    ],
    ids=lambda frozen: frozen.dist.name,
)
def test_families_without_a_quantile_formula(frozen, monkeypatch):
    dist, q = as_distribution(frozen), np.array([[1e-7], [0.3], [0.999]])
    expected_ppf, expected_isf = frozen.ppf(q), frozen.isf(q)
    if not dist.discrete:
        monkeypatch.setattr(stats.rv_continuous, "_ppf", None)
    assert_allclose([dist.ppf(q), dist.isf(q)], [expected_ppf, expected_isf], rtol=1e-8)
    monkeypatch.setattr(stats.rv_discrete, "_ppf", None)
    plan = compiler.Plan([dist.draw(graph.RandomNodeFactory(), dist.batch_shape)])
    (draws,) = plan.run(20_000, key=(1, 2))
    for quantile in expected_ppf[1], expected_isf[1]:
        assert np.all(abs(np.mean(draws <= quantile, axis=0) - frozen.cdf(quantile)) < 4.5 * 0.5 / np.sqrt(20_000))
    assert_array_equal(plan.run(130, key=(1, 2), first=256)[0], draws[256:386])
