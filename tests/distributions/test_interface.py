"""Arguments, messages, sizes and the hooks that inference uses."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import steelyard as sy
from distributions.families import create_unknown
from steelyard.distributions import as_distribution


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sy.Normal(0, -1), "Normal: sigma must be positive and finite, but is -1$"),
        (lambda: sy.Normal([0, None], 1), "Normal: mu must be finite, but is nan at index 1"),
        (lambda: sy.Normal("0", 1), "Normal: mu must hold real numbers"),
        (lambda: sy.Normal(10**400, 1), "too large"),
        (lambda: sy.Normal([0, 1], [1, 2, 3]), "do not broadcast"),
        (lambda: sy.Normal([0, 1], 1).logpdf([1, 2, 3]), "broadcast"),
        (lambda: sy.NegativeBinomial(-1, 1), "NegativeBinomial: mean must"),
        (lambda: sy.Exponential(2), "rate= or scale="),
        (lambda: sy.Gamma(2, 3), "rate= or scale="),
        (lambda: sy.Gamma(2), "exactly one of rate= and scale="),
        (lambda: sy.Gamma(2, scale=0), "Gamma: scale must be positive"),
        (lambda: sy.Bernoulli(0.5, logit=0), "exactly one of p= and logit="),
        (lambda: sy.Binomial(0.5, 10), "Binomial: n must be a whole number"),
        (lambda: sy.Uniform(1, 1), "lower must be below upper, but they are 1 and 1"),
        (lambda: sy.Uniform(-1e308, 1e308), "overflows"),
        (lambda: sy.Categorical([0.5, 0.25]), r"must sum to 1, not 0\.75"),
        (lambda: sy.Categorical(1), "must be a vector"),
        (lambda: sy.Dirichlet([]), "must be a vector"),
        (lambda: sy.Dirichlet([1, 1]).cdf([0.5, 0.5]), "multivariate"),
        (lambda: sy.Dirichlet([1, 1]).logpdf([0.2, 0.3, 0.5]), "length 2"),
        (lambda: sy.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "least eigenvalue is -1"),
        (lambda: sy.MultivariateNormal([0, 0], [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: sy.MultivariateNormal([0, 0, 0], np.eye(2)), "mean has shape"),
        (lambda: sy.MultivariateNormal([0, 0], create_unknown((2, 2))), "must be constant"),
        (lambda: sy.Truncated(sy.Dirichlet([1, 1]), 0), "univariate"),
        (lambda: sy.Mixture([]), "at least one"),
        (lambda: sy.Mixture(sy.Normal(0, 1)), "list of distributions"),
        (lambda: sy.Mixture([sy.Normal(0, 1), sy.Poisson(1)]), "all discrete or all continuous"),
        (lambda: sy.Mixture([sy.Normal(0, 1)], [0.5, 0.5]), "one entry for each"),
        (lambda: sy.BetaBinomial(1e12, 1, 1).ppf(0.5), "limited to"),
        (lambda: sy.Normal(0, 1).sample(10**13), "past the limit"),
        (lambda: sy.Normal(0, 1).sample(-1), "negative"),
        (lambda: sy.Normal(0, 1).sample(2.5), "integer"),
        (lambda: sy.Normal([0, 1], 1).sample((2, 3)), "do not broadcast to size"),
        (lambda: sy.Normal(create_unknown(), 1).sample(), r"sy\.sample\(name, dist\)"),
        (lambda: sy.Poisson(1e30).sample(), "too large for an int64"),
    ],
)
def test_errors_name_the_cause(build, message):
    with pytest.raises(sy.ModelError, match=message):
        build()


@pytest.mark.parametrize(
    ("dist", "data", "message"),
    [
        (sy.Poisson(create_unknown()), [1, 2.5], r"value 2\.5 at index 1: it gives whole numbers from 0 to inf"),
        (sy.Poisson(create_unknown()), [1, -1], "value -1 at index 1"),
        (sy.LogNormal(create_unknown(), 1), [1, -3], "value -3 at index 1"),
        (sy.LogNormal(create_unknown(), 1), [1, 0], "value 0 at index 1"),
        (sy.Normal(create_unknown(), 1), [1, np.inf], "value inf at index 1"),
        (sy.Binomial([5, 3], create_unknown()), [4, 4], "value 4 at index 1: it gives whole numbers from 0 to 3"),
        (sy.Binomial(create_unknown(), 0.5), [400, -1], "value -1 at index 1"),
        (sy.Pareto(2, create_unknown()), [1, -1], "value -1 at index 1"),
        (sy.Uniform(0, create_unknown()), [100, -1], "value -1 at index 1"),
        (sy.Categorical(create_unknown((3,))), [2, 3], "value 3 at index 1"),
        (sy.Truncated(sy.Poisson(create_unknown()), 1, create_unknown()), [50, 0], "value 0 at index 1"),
        (sy.Mixture([sy.Uniform(0, 1), sy.Uniform(2, create_unknown())]), [7, 1.5], r"value 1\.5 at index 1"),
        (sy.Dirichlet(create_unknown((2,))), [[0.5, 0.5], [0.5, 0.25]], r"sum to 1, not 0\.75 at index 1"),
    ],
    ids=str,
)
def test_impossible_data_are_named(dist, data, message):
    with pytest.raises(sy.ModelError, match=message):
        dist.check_data(np.array(data, float))
    dist.check_data(np.array([data[0]] * 2, float) if not dist.batch_shape else np.zeros(2))


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        pd.Series,
        pl.Series,
        np.float32,
        np.uint8,
        lambda v: np.array(v, ">f8"),
        lambda v: np.repeat(v, 2)[::2],
    ],
)
def test_data_in_any_form(form):
    x, n = np.array([1.0, 2.0, 3.0]), np.array([4.0, 5.0, 6.0])
    assert_array_equal(sy.Binomial(form([4, 5, 6]), 0.3).logpdf(form([1, 2, 3])), sy.Binomial(n, 0.3).logpdf(x))


def test_sample_with_array_parameters_works_inside_a_model():
    @sy.model
    def build_model():
        sy.record("counts", sy.sample("x", sy.Uniform(0, 1)) + sy.Binomial([3, 5], 1).sample(rng=0))

    assert_array_equal(np.floor(sy.importance(build_model(), 10, rng=0)["counts"]), [[3, 5]] * 10)


def test_parameters_are_copied():
    mu = np.zeros(2)
    dist = sy.Normal(mu, 1)
    mu += 1
    dist.mean()[0] = 5
    assert_array_equal(dist.mean(), 0)
    dist = sy.Poisson([1, 2])
    dist.mean()[0] = 5
    assert_array_equal(dist.mean(), [1, 2])


def test_empty_arguments():
    for dist in sy.Normal(0, 1), sy.Gamma(2, rate=1), sy.Beta(2, 3), sy.Poisson(2), sy.Truncated(sy.Normal(0, 1), 0):
        for method in dist.logpdf, dist.cdf, dist.logsf, dist.ppf:
            assert method([]).shape == (0,)
        assert dist.sample((0, 3)).shape == (0, 3)


def test_sizes_and_seeds():
    assert type(sy.Normal(0, 1).sample(rng=0)) is float
    assert type(sy.Poisson(2).sample(rng=0)) is int
    dist = sy.Normal(np.arange(3)[:, None] * 100, [1e-9, 2e-9])
    assert_allclose(dist.sample((4, 3, 2), rng=0), np.broadcast_to(dist.mean(), (4, 3, 2)), atol=1e-7)
    assert_array_equal(dist.sample(rng=5), dist.sample(rng=np.random.default_rng(5)))
    assert not np.array_equal(dist.sample(rng=5), dist.sample(rng=6))


def test_large_draws_are_independent_and_take_little_memory():
    dist = sy.Normal(np.arange(600_000.0), 1)
    tracemalloc.start()
    draws = dist.sample((6, 600_000), rng=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < draws.nbytes + 20e6
    noise = draws - dist.mu
    assert np.max(abs(noise @ noise.T / 600_000 - np.eye(6))) < 4.5 * np.sqrt(2 / 600_000)


def test_map_parameters_reaches_components():
    seen = []
    dist = sy.Mixture([sy.Truncated(sy.Poisson([1, 2]), upper=9), sy.Categorical([0.5, 0.5])])
    copy = dist.map_parameters(lambda p, ndim: seen.append((np.shape(p), ndim)) or p * 2)
    assert seen == [((2,), 0), ((), 0), ((), 0), ((2,), 1), ((2,), 1)]
    assert (copy.components[0].upper, dist.components[0].upper) == (18, 9)


def test_location_scale():
    assert sy.StudentT(3, 1, 2).location_scale() == sy.LogNormal(1, 2).location_scale() == (1, 2)
    assert sy.HalfCauchy(4).location_scale() == sy.Exponential(scale=4).location_scale() == (np.log(4), 1)
    assert sy.Gamma(2, rate=1).location_scale() is None


def test_repr():
    assert repr(sy.NegativeBinomial(3, create_unknown())) == "NegativeBinomial(mean=3, dispersion=unknown)"
    assert repr(sy.Bernoulli(logit=np.zeros(99))) == "Bernoulli(logit=<array (99,)>)"


def test_plain_densities_do_not_load_scipy():
    code = "import sys, steelyard as sy; sy.Binomial(4, .5).logpdf(1); assert 'scipy.special' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("dist", [sy.Normal(0, 1), sy.Uniform(0, 1), as_distribution(stats.norm())], ids=repr)
def test_sample_is_independent_of_other_calls_with_the_same_seed(dist):
    size = 5000
    prior_draws = sy.importance(sy.model(lambda: sy.sample("x", dist))(), size, rng=0)["x"]
    for other in prior_draws, np.random.default_rng(0).normal(size=size):
        assert abs(np.corrcoef(dist.sample(size, rng=0), other)[0, 1]) < 4.5 / np.sqrt(size)
