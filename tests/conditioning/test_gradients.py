"""Gradients of log-likelihoods with `given`s, against closed forms and central differences."""

import numpy as np
import pytest
from scipy import special, stats

import steelyard as sy
from steelyard.density.likelihood import get_likelihood
from steelyard.graph import build_gradient

PARTICLES = np.random.default_rng(0).uniform(0.5, 1.5, (5, 2))
TABLE = np.random.default_rng(1).gamma(2, size=(40, 2))
LEVELS = [0.1, 0.3, 0.5, 0.9]


@sy.model
def build_model(add_term):
    add_term(sy.sample("x", sy.Normal(0, 1), 2))


def compile_log_weight(add_term):
    """Return a function from particles to their log weights and gradients."""
    model = build_model(add_term)
    likelihood, node = get_likelihood(model), model.unknowns[0].node
    plan = likelihood.build_plan([likelihood.log_weight, build_gradient(likelihood.log_weight, node)])
    return lambda particles: plan.run(len(particles), {node: particles})


def assert_matches_central_differences(add_term):
    evaluate, step = compile_log_weight(add_term), 1e-6
    differences = [evaluate(PARTICLES + offset)[0] - evaluate(PARTICLES - offset)[0] for offset in step * np.eye(2)]
    expected = np.transpose(differences) / (2 * step)
    assert np.isfinite(expected).all()
    assert np.abs(expected).max() > 0.01
    np.testing.assert_allclose(evaluate(PARTICLES)[1], expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("observed", "mean", "variance"),
    [
        (sy.Gamma(3, rate=2), 1.5, 0.75),
        (sy.Poisson(4), 4, 4),
        (sy.Empirical([1, 2, 4], [2, 1, 1]), 2, 1.5),
        (sy.PiecewiseUniform([0, 1], [0, 6]), 3, 3),
        (sy.Forecast(LEVELS, stats.norm(2, 3).ppf(LEVELS)), 2, 9),
    ],
)
def test_folded_normal_likelihood(observed, mean, variance):
    mu, sigma = PARTICLES.T
    expected = 7 * np.column_stack([(mean - mu) / sigma**2, ((mean - mu) ** 2 + variance) / sigma**3 - 1 / sigma])
    evaluate = compile_log_weight(lambda x: sy.observe(sy.Normal(x[0], x[1]), observed, n=7))
    np.testing.assert_allclose(evaluate(PARTICLES)[1], expected, rtol=1e-8)


def test_folded_gamma_likelihood():
    shape, rate = PARTICLES.T
    expected = np.column_stack([0.3 + np.log(rate) - special.digamma(shape), shape / rate - np.exp(0.3 + 0.125)])
    evaluate = compile_log_weight(lambda x: sy.observe(sy.Gamma(x[0], rate=x[1]), sy.LogNormal(0.3, 0.5)))
    np.testing.assert_allclose(evaluate(PARTICLES)[1], expected, rtol=1e-8)


def test_expectation_that_does_not_fold():
    # E cos(a + b z) = cos(a) exp(-b**2 / 2) for a standard Normal z.
    a, b = PARTICLES.T
    expected = -np.exp(-0.5 * b**2)[:, None] * np.column_stack([np.sin(a), b * np.cos(a)])
    evaluate = compile_log_weight(lambda x: sy.factor(np.cos(x[0] + x[1] * sy.given(sy.Normal(0, 1)))))
    np.testing.assert_allclose(evaluate(PARTICLES)[1], expected, atol=1e-3)


LIKELIHOODS = {
    "normal": lambda x: sy.Normal(x[0], x[1]),
    "student": lambda x: sy.StudentT(3 * x[1], x[0], x[1]),
    "laplace": lambda x: sy.Laplace(x[0], x[1]),
    "weibull": lambda x: sy.Weibull(x[0], x[1]),
    "mixture": lambda x: sy.Mixture([sy.Normal(x[0], 1), sy.Exponential(rate=x[1])]),
}
OBSERVED = {
    "uniform": sy.Uniform(0.2, 3),
    "empirical": sy.Empirical(TABLE[:, 0]),
    "sampler": sy.Sampler(lambda rng, size: rng.gamma(2, size=size)),
    "forecast": sy.Forecast(LEVELS, [0.5, 1, 1, 3], lower=0),
    "vector": sy.Gamma([2, 3, 4], rate=2),
    "list": [sy.Gamma(2, rate=1), 0.7, sy.Empirical([1, 2])],
}


@pytest.mark.parametrize("observed", OBSERVED)
@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_observed_distributions(likelihood, observed):
    assert_matches_central_differences(lambda x: sy.observe(LIKELIHOODS[likelihood](x), OBSERVED[observed], n=3))


def observe_regression(x):
    covariate, response = sy.given(sy.Empirical(TABLE))
    sy.observe(sy.Logistic(x[0] + x[1] * covariate, 1), response)


def observe_with_constraint(x):
    z = sy.given(sy.Uniform(0, 0.4))
    sy.require(z < x[0])
    sy.factor(x[1] * np.log(x[0] - z))


TERMS = {
    "columns": observe_regression,
    "constraint": observe_with_constraint,
    "support bound": lambda x: sy.observe(sy.Uniform(-x[0], x[1]), sy.Uniform(0, 0.4)),
    "pareto bound": lambda x: sy.observe(sy.Pareto(x[0], x[1]), sy.Pareto(3, 2)),
    "truncated": lambda x: sy.observe(sy.Truncated(sy.Normal(x[0], 1), upper=x[1]), sy.Uniform(0, 0.4)),
    "paired student nodes": lambda x: sy.observe(sy.StudentT(3, x[0], x[1]), sy.Normal(0, 1)),
    "noisy covariates": lambda x: sy.observe(sy.Bernoulli(logit=sy.given(sy.Normal(TABLE[:4], 0.3)) @ x), [0, 1, 1, 0]),
    "sobol points": lambda x: sy.factor(np.cos(x[0] + x[1] * sy.given(sy.Normal(np.zeros(12), 0.3)).sum())),
    "index": lambda x: sy.factor(np.sin(sy.take(x, sy.given(sy.Bernoulli(0.3))))),
    "multivariate": lambda x: sy.observe(sy.MultivariateNormal(x, np.eye(2)), sy.MultivariateNormal([0, 1], np.eye(2))),
    "dirichlet": lambda x: sy.observe(sy.Dirichlet(x), sy.Dirichlet([2, 3])),
    "count forecast": lambda x: sy.observe(
        sy.NegativeBinomial(x[0], x[1]), sy.Forecast(LEVELS, [0, 0, 2, 90], lower=0, discrete=True)
    ),
    "forecast density": lambda x: sy.factor(sy.Forecast([0, 0.3, 0.5, 0.9], [0, 1, 1.2, 3]).logpdf(x)),
    "forecast tail": lambda x: sy.factor(sy.Forecast(LEVELS, [0, 1, 1.2, 3], lower=0).logsf(x)),
    "forecast quantile": lambda x: sy.factor(sy.Forecast(LEVELS, [0, 1, 1, 3], lower=0).ppf(x / 2)),
}


@pytest.mark.parametrize("name", TERMS)
def test_terms_with_givens(name):
    assert_matches_central_differences(TERMS[name])
