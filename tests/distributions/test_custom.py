"""Users' own families, and SciPy's."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import steelyard as sy
from distributions.families import create_unknown, evaluate_rows
from steelyard import graph
from steelyard.distributions import as_distribution


class Dagum(sy.Distribution):
    def __init__(self, a, scale, p):
        self.a, self.scale, self.p = a, scale, p

    def logpdf(self, x):
        t = self.a * np.log(x / self.scale)
        return np.log(self.a * self.p / x) + self.p * t - (self.p + 1) * np.logaddexp(0, t)

    def cdf(self, x):
        return (1 + (x / self.scale) ** -self.a) ** -self.p


class InvertibleDagum(Dagum):
    def ppf(self, q):
        return self.scale * (q ** (-1 / self.p) - 1) ** (-1 / self.a)


@dataclass(frozen=True, slots=True)
class Geometric(sy.Distribution):
    p: float
    label: str = "tries"
    discrete = True
    support = (1, np.inf)

    def logpdf(self, k):
        return np.log(self.p) + (k - 1) * np.log1p(-self.p)

    def logsf(self, k):
        return k * np.log1p(-self.p)

    def ppf(self, q):
        return np.maximum(np.ceil(np.log1p(-q) / np.log1p(-self.p)), 1)


class Power(sy.Distribution):
    def __init__(self, shape, upper):
        self.shape, self.upper = shape, upper
        self.support = (0, upper)

    def logpdf(self, x):
        return np.log(self.shape / x) + self.shape * np.log(x / self.upper)

    def cdf(self, x):
        return (x / self.upper) ** self.shape

    def ppf(self, q):
        return self.upper * q ** (1 / self.shape)


def test_logpdf_and_cdf_define_interval_probabilities():
    edges, reference = np.array([0, 1, 2.5, 10, np.inf]), stats.burr(3, 0.7, scale=2)
    expected = np.log(np.diff(reference.cdf(edges)))
    assert_allclose(Dagum(3, 2, 0.7).log_probability(edges[:-1], edges[1:]), expected)
    nodes = create_unknown(), create_unknown(), create_unknown()
    value = Dagum(*nodes).log_probability(edges[:-1], edges[1:])
    assert_allclose(evaluate_rows(value, dict(zip(nodes, [[3], [2], [0.7]], strict=True)))[0], expected)
    assert_allclose(Dagum(3, 2, 0.7).logpdf([1, 2]), reference.logpdf([1, 2]))
    assert_allclose(sy.Truncated(Dagum(3, 2, 0.7), lower=1).logpdf(2), reference.logpdf(2) - reference.logsf(1))


class NormalByCdf(sy.Distribution):
    def __init__(self, mu):
        self.mu = mu

    def logpdf(self, x):
        return -0.5 * np.square(x - self.mu) - 0.5 * np.log(2 * np.pi)

    def cdf(self, x):
        return special.ndtr(x - self.mu)

    def ppf(self, q):
        return self.mu + special.ndtri(q)


class MinimumOfUniforms(sy.Distribution):
    support = (0, 1)

    def __init__(self, count):
        self.count = count

    def logpdf(self, x):
        return np.log(self.count) + (self.count - 1) * np.log1p(-x)

    def cdf(self, x):
        return 1 - (1 - x) ** self.count


@pytest.mark.parametrize(
    ("build", "reference", "parameters", "lower"),
    [
        (NormalByCdf, stats.norm, [0, -4.5, -7.5, -30], 0.5),
        (lambda a: Dagum(a, 1, 1), lambda a: stats.burr12(a, 1), [0.1, 0.5, 1.1, 9], 1e14),
        (MinimumOfUniforms, lambda count: stats.beta(1, count), [1, 1.5, 2.5, 40], 1 - 1e-5),
    ],
)
def test_truncation_far_in_a_tail_that_has_only_a_cdf(build, reference, parameters, lower):
    x, node, parameters = lower * (1 + 1e-6), create_unknown(), np.array(parameters, float)
    expected = reference(parameters).logpdf(x) - reference(parameters).logsf(lower)
    assert_allclose(sy.Truncated(build(parameters), lower).logpdf(x), expected, rtol=0, atol=1e-7)
    actual = evaluate_rows(sy.Truncated(build(node), lower).logpdf(x), {node: parameters})
    assert_allclose(actual, expected, rtol=0, atol=1e-7)


def test_quantiles_far_in_a_tail_that_has_only_a_cdf():
    q = [0.01, 0.5, 0.99]
    assert_allclose(sy.Truncated(NormalByCdf(0), 12).ppf(q), stats.truncnorm(12, np.inf).ppf(q), rtol=1e-9)


def test_a_missing_method_is_named():
    class OnlyDensity(sy.Distribution):
        def logpdf(self, x):
            return -abs(x) - np.log(2)

    with pytest.raises(sy.ModelError, match=r"Dagum needs a method ppf\(self, q\)"):
        Dagum(3, 2, 0.7).sample(3)
    with pytest.raises(sy.ModelError, match=r"OnlyDensity needs a method cdf\(self, x\)"):
        sy.Truncated(OnlyDensity(), lower=0)
    assert OnlyDensity().support == (-np.inf, np.inf)


def test_support_moments_and_draws_derive_from_ppf():
    dist, reference = InvertibleDagum(3, 2, 0.7), stats.burr(3, 0.7, scale=2)
    assert dist.support == InvertibleDagum(create_unknown(), create_unknown(), create_unknown()).support == (0, np.inf)
    assert_allclose([dist.mean(), dist.std()], [reference.mean(), reference.std()], rtol=1e-5)
    assert InvertibleDagum(2, 2, 0.7).std() == InvertibleDagum(0.9, 2, 0.7).mean() == np.inf
    assert stats.kstest(dist.sample(5000, rng=0), reference.cdf).pvalue > 1e-4
    assert repr(dist) == "InvertibleDagum(a=3, scale=2, p=0.7)"
    with pytest.raises(sy.ModelError, match="value -1 at index 1"):
        dist.check_data(np.array([1.0, -1.0]))
    with pytest.raises(sy.ModelError, match="draw that is NaN"):
        InvertibleDagum(3, 2, -0.7).sample(10, rng=0)


def test_a_frozen_dataclass_with_slots():
    p = np.array([0.2, 0.6])
    dist, reference = pickle.loads(pickle.dumps(Geometric(p))), stats.geom(p)
    assert_allclose(sy.log_likelihood(dist, [1, 4]), reference.logpmf([[1], [4]]).sum(axis=0))
    assert_allclose([dist.cdf(3), dist.mean(), dist.std()], [reference.cdf(3), reference.mean(), reference.std()])
    assert_allclose(dist.log_probability(-3, 2.5), reference.logcdf(2))
    assert dist.sample((7, 2), rng=0).dtype == np.int64
    assert dist.map_parameters(lambda p, ndim: p / 2).label == "tries"


@pytest.mark.parametrize("form", [list, np.array, pd.Series])
def test_parameters_in_any_form(form):
    dist = Power(form([2, 3]), 4)
    assert dist.batch_shape == (2,)
    assert_allclose(sy.log_likelihood(dist, 1.0), stats.powerlaw([2, 3], scale=4).logpdf(1))
    assert dist.sample((5, 2), rng=0).shape == (5, 2)


def test_a_declared_support_bounds_the_formulas():
    assert_allclose(Power(2, 4).log_probability([-1, 2], [2, 9]), np.log([0.25, 0.75]))
    assert_array_equal(Power(2, 4).logpdf([-1, 5]), -np.inf)
    assert_allclose(sy.log_likelihood(Power(2, np.array([2.0, 4.0])), 3), [-np.inf, np.log(6 / 16)])
    shape, upper = create_unknown(), create_unknown()
    value = Power(shape, upper).log_probability([-1, 2], [2, 9])
    assert_allclose(evaluate_rows(value, {shape: [2], upper: [4]})[0], np.log([0.25, 0.75]))


def test_custom_family_as_prior_and_likelihood():
    @sy.model
    def count_trials():
        sy.observe(Geometric(sy.sample("p", Power(2, 1))), [1, 3, 2])

    post = sy.importance(count_trials(), 20_000, rng=0)
    assert abs(post.mean("p") - 5 / 9) < 4.5 * post.mcse("p")


SCIPY_CASES = {
    "frozen": (lambda: stats.gamma(2.5, scale=2), sy.Gamma(2.5, scale=2)),
    "discrete": (lambda: stats.binom(7, 0.3), sy.Binomial(7, 0.3)),
    "arrays": (lambda: stats.norm([0, 1], 2), sy.Normal([0, 1], 2)),
    "table": (lambda: stats.rv_discrete(values=([0, 1, 2], [0.2, 0.3, 0.5])), sy.Categorical([0.2, 0.3, 0.5])),
    "histogram": (lambda: stats.rv_histogram(([2, 2], [0, 1.5, 3])), sy.Uniform(0, 3)),
    "new": (lambda: stats.Normal(mu=1, sigma=2), sy.Normal(1, 2)),
    "new arrays": (lambda: stats.Normal(mu=[0, 1], sigma=2), sy.Normal([0, 1], 2)),
    "new discrete": (lambda: stats.Binomial(n=7, p=0.3), sy.Binomial(7, 0.3)),
    "transformed": (lambda: stats.exp(stats.Normal()), sy.LogNormal(0, 1)),
    "made": (lambda: 2 * stats.make_distribution(stats.gamma)(a=2.5), sy.Gamma(2.5, scale=2)),
    "mixture": (
        lambda: stats.Mixture([stats.Normal(), stats.Normal(mu=3, sigma=1)], weights=[0.3, 0.7]),
        sy.Mixture([sy.Normal(0, 1), sy.Normal(3, 1)], [0.3, 0.7]),
    ),
}


@pytest.mark.parametrize(("create_scipy", "builtin"), SCIPY_CASES.values(), ids=SCIPY_CASES)
def test_scipy_objects_match_builtin_families(create_scipy, builtin):
    try:
        dist = as_distribution(create_scipy())
    except AttributeError:
        pytest.skip("this SciPy lacks the newer interface")
    dist = pickle.loads(pickle.dumps(dist))
    assert (dist.discrete, dist.batch_shape) == (builtin.discrete, builtin.batch_shape)
    assert_allclose(np.ravel(dist.support)[[0, -1]], builtin.support)
    x, q, point = np.array([-1, 1, 1.5, 2]), np.array([0, 0.1, 0.6, 1]), create_unknown()
    for name, at in [*((name, x) for name in ("logpdf", "cdf", "sf", "logcdf", "logsf")), ("ppf", q), ("isf", q)]:
        expected = getattr(builtin, name)(at[:, None])
        assert_allclose(getattr(dist, name)(at[:, None]), expected, atol=1e-12, err_msg=name)
        assert_allclose(evaluate_rows(getattr(dist, name)(point), {point: at}).reshape(4, -1), expected, atol=1e-12)
    assert_allclose([dist.mean(), dist.std()], [builtin.mean(), builtin.std()], atol=1e-12)
    assert_allclose(sy.Truncated(dist, 1, 2).logpdf(2), sy.Truncated(builtin, 1, 2).logpdf(2))
    size = (500, *builtin.batch_shape)
    for draws in dist.sample(size, rng=0), evaluate_rows(dist.draw(graph.RandomNodeFactory(), size), {}, rng=0)[0]:
        assert np.all(abs(draws.mean(axis=0) - builtin.mean()) < 4.5 * builtin.std() / np.sqrt(500))


def test_scipy_parameters_may_be_particles():
    assert_allclose(sy.log_likelihood(stats.norm([0, 1], 2), [1, 3]), sy.log_likelihood(sy.Normal([0, 1], 2), [1, 3]))


def test_scipy_table_of_fractions():
    dist = as_distribution(stats.rv_discrete(values=([0.5, 1.5, 2.25], [0.2, 0.3, 0.5])))
    truncated = sy.Truncated(dist, lower=1.5)
    assert set(dist.sample(100, rng=0)) == {0.5, 1.5, 2.25}
    assert set(truncated.sample(100, rng=0)) == {1.5, 2.25}
    assert_allclose(truncated.logpdf(1.5), np.log(3 / 8))
    assert_array_equal(truncated.ppf([0.3, 0.4]), [1.5, 2.25])
    assert_allclose(truncated.mean(), (1.5 * 3 + 2.25 * 5) / 8)
    dist.check_data(2.25)
    with pytest.raises(sy.ModelError, match="value 1"):
        dist.check_data(1.0)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        (sy.Normal, "Normal is a family"),
        (stats.norm, "norm is a family"),
        (stats.norm(0, -1), r"norm\(0, -1\) are invalid"),
        (3.0, "of type float"),
        ("Normal", "of type str"),
        (None, "of type NoneType"),
    ],
)
def test_non_distributions_are_rejected(argument, message):
    with pytest.raises(sy.ModelError, match=message):
        as_distribution(argument)
