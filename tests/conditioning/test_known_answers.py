"""Models with an observed distribution whose posterior and evidence are known."""

import math

import numpy as np
import pytest
from scipy import special

import steelyard as sy
from steelyard.density.likelihood import get_likelihood

ROUTES = {"importance": lambda m: sy.importance(m, 300_000, rng=1), "infer": lambda m: sy.infer(m, ess=20_000, rng=1)}
LEVELS = [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1]
SAMPLES = {
    1: (19667, 142218, [164, 308, 891, 2081, 6049, 25130, 1424815]),
    2: (38505, 228625, [162, 315, 863, 1740, 5239, 41718, 1809578]),
}


@pytest.fixture(params=ROUTES)
def fit(request):
    return ROUTES[request.param]


def assert_posterior_matches(posterior, name, mean, sd, log_evidence=None, rounding=1e-6):
    assert posterior.mean(name) == pytest.approx(mean, abs=4 * posterior.mcse(name) + rounding)
    assert posterior.std(name) == pytest.approx(sd, abs=6 * sd / math.sqrt(posterior.ess) + rounding)
    if log_evidence is not None:
        assert posterior.log_evidence == pytest.approx(log_evidence, abs=4 * posterior.log_evidence_se + 10 * rounding)


@sy.model
def build_model(prior, likelihood, observed, n=1):
    sy.observe(likelihood(sy.sample("x", prior)), observed, n=n)


def test_the_mean_is_taken_on_the_log_scale(fit):
    posterior = fit(build_model(sy.Normal(0, 1), lambda x: sy.Normal(x, 1), sy.Normal(2, 0.5), 10))
    assert_posterior_matches(posterior, "x", 20 / 11, 11**-0.5, -13.456515)


def test_bernoulli_observed_as_bernoulli(fit):
    posterior = fit(build_model(sy.Uniform(0, 1), sy.Bernoulli, sy.Bernoulli(0.3), 10))
    assert_posterior_matches(posterior, "x", 1 / 3, sy.Beta(4, 8).std(), special.betaln(4, 8))


def test_uniform_observed_as_uniform(fit):
    posterior = fit(build_model(sy.Exponential(rate=1), lambda b: sy.Uniform(0, b), sy.Uniform(0, 2), 3))
    assert_posterior_matches(posterior, "x", 2.491208, 0.533938, -4.888416)
    assert posterior["x"][posterior.weights > 0].min() >= 2


@pytest.mark.parametrize(
    ("noise", "mean", "sd", "log_evidence"),
    [
        (lambda: sy.sample("z", sy.Normal(0, 1)), 1.401809, 0.795690, -2.224939),
        (lambda: sy.given(sy.Normal(0, 1)), 1.776639, 0.787524, -3.033679),
        (lambda: 0, 1.776639, 0.787524, -2.533679),
    ],
    ids=["naive", "stochastic", "transformed"],
)
def test_three_readings(fit, noise, mean, sd, log_evidence):
    posterior = fit(build_model(sy.Gamma(2, rate=2), lambda x: sy.Normal(x + noise(), 1), 3))
    assert_posterior_matches(posterior, "x", mean, sd, log_evidence)


@sy.model
def build_population_model(sample, flat):
    mean, sd, quantiles = SAMPLES[sample]
    m = sy.sample("m", sy.Normal(mean, sd / 10))
    s2 = np.exp(sy.sample("log_s2", sy.Uniform(16, 34))) if flat else sy.sample("s2", sy.InverseGamma(50, 50 * sd**2))
    sy.require(m > 0)
    sigma = sy.record("sigma", np.sqrt(np.log1p(s2 / m**2)))
    mu = sy.record("mu", np.log(m) - sigma**2 / 2)
    sy.observe(sy.LogNormal(mu, sigma), sy.PiecewiseUniform(LEVELS, quantiles), n=100)


@pytest.mark.parametrize(
    ("sample", "flat", "m", "mu", "sigma", "log_evidence"),
    [
        (1, False, (21871, 2149), (8.1045, 0.1804), (1.9403, 0.0488), -1001.098),
        (2, False, (28030, 2912), (8.1248, 0.1927), (2.0541, 0.0490), -1009.182),
        (1, True, (16726, 5065), (8.0425, 0.1768), (1.8065, 0.1290), None),
        (2, True, (23714, 8735), (8.0766, 0.1937), (1.9626, 0.1449), None),
    ],
)
def test_new_york(fit, sample, flat, m, mu, sigma, log_evidence):
    model = build_population_model(sample, flat)
    posterior = fit(model)
    assert_posterior_matches(posterior, "m", *m, rounding=0.5)
    assert_posterior_matches(posterior, "mu", *mu, log_evidence, rounding=5e-5)
    assert_posterior_matches(posterior, "sigma", *sigma, rounding=5e-5)
    assert not get_likelihood(model).approximate


@pytest.mark.parametrize(
    ("likelihood", "observed", "message"),
    [
        (lambda x: sy.Normal(x, 1), sy.Cauchy(0, 1), "diverges"),
        (lambda x: sy.LogNormal(x, 1), sy.Normal(5, 0.1), "mass outside the support"),
    ],
)
def test_undefined_expectation_raises(fit, likelihood, observed, message):
    with pytest.raises(sy.ModelError, match=f"observe at line.*{message}"):
        fit(build_model(sy.Normal(0, 1), likelihood, observed))
