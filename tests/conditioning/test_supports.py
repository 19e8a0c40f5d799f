"""Support constraints are exact, and undefined expectations raise ModelError."""

import numpy as np
import pytest
from scipy import stats

import steelyard as sy
from steelyard.density.likelihood import get_likelihood

JUST_BELOW_TWO = 2 - 1e-12


@sy.model
def build_scalar_model(term):
    term(sy.sample("x", sy.Normal(2, 1)))


def get_finite_mask(term, *x):
    model = build_scalar_model(term)
    likelihood = get_likelihood(model)
    plan = likelihood.build_plan([likelihood.log_weight])
    return np.isfinite(plan.run(len(x), {model.unknowns[0].node: np.array(x, float)})[0]).tolist()


def build_uniform_given(lower=0, upper=1):
    return sy.given(sy.Uniform(lower, upper))


@pytest.mark.parametrize(
    "observed",
    [
        sy.Uniform(0, 2),
        stats.beta(2, 40, scale=2),
        sy.Truncated(sy.Exponential(rate=100), upper=2),
        sy.PiecewiseUniform([0, 1 - 1e-9, 1], [0, 1, 2]),
        sy.Forecast([0.25, 0.75], [0.1, 0.11], lower=0, upper=2),
        sy.Empirical([1, 2, 3], [1, 1e-200, 0]),
        sy.Categorical([0.5, 0.25, 0.25, 0]),
        sy.Sampler(lambda rng, size: rng.random(size), lower=0, upper=2),
        sy.Mixture([sy.Uniform(0, 1), sy.Uniform(1, 2), sy.Uniform(0, 3)], [0.999, 0.001, 0]),
        sy.Uniform([0, 0.5], [1, 2]),
    ],
)
def test_upper_bound_of_support_constrains_unknown(observed):
    actual = sy.log_likelihood(sy.Uniform(0, [JUST_BELOW_TWO, 2, 4]), observed)
    np.testing.assert_allclose(
        actual, np.prod(getattr(observed, "batch_shape", ())) * np.array([-np.inf, *-np.log([2, 4])])
    )


@pytest.mark.parametrize(
    "term",
    [
        lambda x: sy.require(build_uniform_given(0, 2) < x),
        lambda x: sy.require(~(build_uniform_given(0, 2) >= x)),
        lambda x: sy.require((build_uniform_given() + build_uniform_given() < x) & (x > 0)),
        lambda x: sy.require(abs(build_uniform_given(-2, 1)) < x),
        lambda x: sy.require(np.sum(sy.given(sy.Uniform(np.zeros(4), 1)) * [1, 1, -1, -1]) < x),
        lambda x: sy.require(sy.given(sy.Dirichlet([9, 9, 9])) @ np.array([0, 2, 1]) < x),
        lambda x: sy.require(2 * np.tanh(sy.given(sy.Normal(0, 1e-3))) < x),
        lambda x: sy.observe(sy.Uniform(-3, x), 2 - 4 * build_uniform_given()),
        lambda x: sy.observe(sy.Exponential(rate=1), x - build_uniform_given(0, 2)),
        lambda x: sy.observe(sy.Pareto(2, 3 - x), sy.Pareto(3, 1)),
        lambda x: sy.observe(sy.Truncated(sy.StudentT(3, 0, 1), upper=x), sy.Uniform(0, 2)),
        lambda x: sy.observe(sy.Mixture([sy.Uniform(0, 1), sy.Uniform(0, x)]), sy.Uniform(0, 2)),
        lambda x: sy.factor(np.log(build_uniform_given(0, 2) < x)),
    ],
)
def test_support_bounds_propagate_through_arithmetic(term):
    assert get_finite_mask(term, JUST_BELOW_TWO, 2, 2.5) == [False, True, True]


def test_atom_at_bound_violates_strict_inequality():
    assert get_finite_mask(lambda x: sy.require(sy.given(sy.Binomial(500, 0.01)) < x), 500, 500.5) == [False, True]


def test_unbounded_distribution_violates_every_finite_bound():
    for dist in (sy.Exponential(rate=1e3), sy.Poisson(0.01)):
        assert get_finite_mask(lambda x, dist=dist: sy.require(sy.given(dist) < x), 1, 1e100) == [False, False]
    assert get_finite_mask(lambda x: sy.require(sy.given(sy.Poisson(0)) < x), 0, 1) == [False, True]
    with pytest.raises(sy.InferenceError, match="weight zero"):
        sy.importance(build_scalar_model(lambda x: sy.observe(sy.Uniform(x - 9, x), sy.Normal(0, 0.01))), 1000)


def test_overflow_at_infinite_bound_is_not_a_violation():
    assert get_finite_mask(lambda x: sy.observe(sy.Gamma(2, rate=1), x * np.exp(sy.given(sy.Normal(0, 1)))), 1) == [
        True
    ]


def test_a_bound_at_an_interior_maximum_is_refined():
    def term(x):
        sy.require(np.sin(build_uniform_given(0, 3)) < x)
        sy.factor(-1000 * x)

    posterior = sy.infer(build_scalar_model(term), rng=0)
    assert posterior.mean("x") == pytest.approx(1 + 1 / 999, abs=4 * posterior.mcse("x"))


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (lambda x: sy.observe(sy.Normal(x, 1), stats.cauchy()), "diverges"),
        (lambda x: sy.observe(sy.Normal(x, 1), sy.StudentT(2, 0, 1)), "diverges"),
        (lambda x: sy.observe(sy.Normal(x, 1), sy.Truncated(sy.StudentT(2, 0, 1), lower=0)), "diverges"),
        (lambda x: sy.observe(sy.Laplace(x, 100), sy.Cauchy(0, 1)), "diverges"),
        (lambda x: sy.observe(sy.Poisson(np.exp(x)), stats.zipf(1.8)), "diverges"),
        (lambda x: sy.observe(sy.InverseGamma(2, np.exp(x)), sy.Uniform(0, 1)), "diverges"),
        (lambda x: sy.observe(sy.Beta(2, np.exp(x)), sy.Beta(2, 0.1)), "float64"),
        (lambda x: sy.observe(sy.Poisson(np.exp(x)), sy.Gamma(2, rate=1)), "continuous"),
        (lambda x: sy.observe(sy.Poisson(np.exp(x)), 2 * build_uniform_given()), "outside the support"),
        (lambda x: sy.observe(sy.Poisson(np.exp(x)), sy.Empirical([1, 2.5])), "2.5"),
        (lambda x: sy.observe(sy.Uniform(-9, x), sy.Normal(0, 0.01)), "outside the support"),
        (lambda x: sy.observe(sy.Binomial(50, logit=x), sy.Poisson(0.1)), "outside the support"),
        (lambda x: sy.observe(sy.Gamma(2, rate=np.exp(x)), 100 + sy.given(sy.Normal(0, 1))), "outside the support"),
        (lambda x: sy.observe(sy.LogNormal(x, 1), sy.PiecewiseUniform([0, 0.1, 1], [0, 0, 1])), "outside the support"),
        (lambda x: sy.observe(sy.LogNormal(x, 1), sy.Forecast([0.1, 0.9], [100, 101])), "outside the support"),
        (lambda x: sy.factor(x * np.log(sy.given(sy.Normal(3, 1)))), "outside the domain"),
        (lambda x: sy.require(sy.given(sy.Normal(50, 1)) > 0), "outside the support"),
        (lambda x: sy.given(sy.Normal(x, 1)), "must be known"),
        (lambda x: sy.require(sy.given(sy.Uniform(np.zeros(20), 1)).sum() < x), "corners"),
    ],
)
def test_invalid_expectation_raises(term, message):
    with pytest.raises(sy.ModelError, match=f"at line.*{message}"):
        sy.importance(build_scalar_model(term), 2000, rng=0)
