"""Edges of supports, huge parameters, and scales that have rounded to 0 or infinity."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import steelyard as sy
from distributions.families import (
    compute_beta_binomial_logpdf,
    compute_binomial_logpdf,
    compute_gamma_logpdf,
    compute_normal_mass,
    compute_poisson_logpdf,
    create_unknown,
    evaluate_exactly,
    evaluate_rows,
    log_beta,
    mp,
)
from steelyard import _core, graph
from steelyard.compiler import fold_sums

INF = np.inf


@pytest.mark.parametrize(
    ("build", "parameters", "x", "expected"),
    [
        (sy.Beta, (1, 8), 0, np.log(8)),
        (sy.Beta, (8, 1), 1, np.log(8)),
        (sy.Beta, (1, 8e9), 0, np.log(8e9)),
        (sy.Beta, (0.5, 2), 0, INF),
        (sy.Beta, (2e6, 3e6), 1, -INF),
        (lambda a, r: sy.Gamma(a, rate=r), (1, 2), 0, np.log(2)),
        (lambda a, r: sy.Gamma(a, rate=r), (0.5, 1), 0, INF),
        (lambda a, r: sy.Gamma(a, rate=r), (1e9, 1), 0, -INF),
        (sy.InverseGamma, (2, 1), 0, -INF),
        (sy.LogNormal, (0, 1), 0, -INF),
        (sy.Weibull, (1, 2), 0, -np.log(2)),
        (sy.Weibull, (0.5, 2), 0, INF),
        (sy.Weibull, (2, 2), 0, -INF),
        (sy.Pareto, (3, 2), 2, np.log(1.5)),
        (sy.Pareto, (3, 2), 0, -INF),
        (sy.Uniform, (0, 2), 2, -np.log(2)),
        (sy.Binomial, (5, 0), 0, 0),
        (sy.Binomial, (5, 0), 1, -INF),
        (sy.Binomial, (5, 1), 5, 0),
        (sy.Binomial, (0, 0.5), 0, 0),
        (sy.Binomial, (1e12, 0), 0, 0),
        (sy.Binomial, (1e12, 1), 5e11, -INF),
        (sy.Bernoulli, (0,), 0, 0),
        (sy.Bernoulli, (1,), 0, -INF),
        (lambda t: sy.Bernoulli(logit=t), (INF,), 1, 0),
        (lambda t: sy.Binomial(3, logit=t), (-INF,), 0, 0),
        (sy.Poisson, (0,), 0, 0),
        (sy.Poisson, (0,), 1, -INF),
        (sy.Poisson, (0,), 1e9, -INF),
        (sy.NegativeBinomial, (0, 2), 0, 0),
        (sy.NegativeBinomial, (0, 2), 1, -INF),
        (sy.NegativeBinomial, (np.exp(4), 1e10), 39, -5.229910283573),
        (sy.NegativeBinomial, (np.exp(4), 6e16), 39, -5.229910293788),
        (sy.NegativeBinomial, (np.exp(4), 1e300), 39, -5.229910293788),
        (sy.StudentT, (1e15, 0, 1), 1, -1.418938533205),
        (sy.StudentT, (1e300, 0, 1), 1, -1.418938533205),
        (lambda a, b: sy.Truncated(sy.Normal(0, 1), a, b), (-40, -39), -39.9, -31.840781968827),
        (lambda p: sy.Categorical([p, 1 - p]), (1,), 1, -INF),
    ],
)
def test_boundary_values(build, parameters, x, expected):
    nodes, point = [create_unknown() for _ in parameters], create_unknown()
    inputs = {node: [value] for node, value in zip(nodes, parameters, strict=True)}
    results = [
        build(*parameters).logpdf(x),
        evaluate_rows(build(*parameters).logpdf(point), {point: [x]})[0],
        evaluate_rows(build(*nodes).logpdf(x), inputs)[0],
        evaluate_rows(build(*nodes).logpdf(point), {**inputs, point: [x]})[0],
        evaluate_rows(graph.build_weighted_sum(build(*nodes).logpdf([x] * 4)), inputs)[0] / 4,
    ]
    assert_allclose(results, expected, rtol=0, atol=1e-11)


SCALED = {
    "Normal": lambda s: sy.Normal(0, s),
    "StudentT": lambda s: sy.StudentT(0.5, 0, s),
    "Cauchy": lambda s: sy.Cauchy(0, s),
    "Laplace": lambda s: sy.Laplace(0, s),
    "Logistic": lambda s: sy.Logistic(0, s),
    "LogNormal": lambda s: sy.LogNormal(0, s),
    "HalfNormal": sy.HalfNormal,
    "HalfCauchy": sy.HalfCauchy,
    "Exponential": lambda s: sy.Exponential(scale=s),
    "Gamma rate": lambda s: sy.Gamma(2, rate=s),
    "Gamma shape": lambda s: sy.Gamma(s, rate=1),
    "InverseGamma": lambda s: sy.InverseGamma(2, s),
    "Weibull scale": lambda s: sy.Weibull(2, s),
    "Weibull shape": lambda s: sy.Weibull(s, 1),
    "Pareto": lambda s: sy.Pareto(s, 1),
    "Uniform": lambda s: sy.Uniform(0, s),
    "Poisson": sy.Poisson,
    "NegativeBinomial": lambda s: sy.NegativeBinomial(s, 2),
    "BetaBinomial": lambda s: sy.BetaBinomial(9, s, 2),
    "Truncated": lambda s: sy.Truncated(sy.Normal(0, s), lower=1),
}


@pytest.mark.parametrize("name", SCALED)
@pytest.mark.parametrize("transform", [lambda v: v, lambda v: v**-0.5, lambda v: np.exp(np.log(v + 0.0) * 0.9)])
def test_scale_underflow_and_overflow_give_negligible_weight(name, transform):
    node, x = create_unknown(), [2.0, 3.0, 5.0, 8.0]
    value = SCALED[name](transform(node)).logpdf(x)
    bounds = [1e-320, 1e308] if transform(node).op == "exp" else [0.0, INF]
    assert np.all(evaluate_rows(graph.build_weighted_sum(value), {node: bounds}) < -2 * 300)
    assert np.all(evaluate_rows(value, {node: bounds}) < -300)


def test_log_space_values_keep_their_density():
    u = create_unknown()
    for dist, expected in [
        (sy.Gamma(0.001, rate=0.001), lambda u: compute_gamma_logpdf(mp.exp(u), mp.mpf(0.001), mp.mpf(0.001))),
        (sy.LogNormal(0, 1000), lambda u: -((u / 1000) ** 2) / 2 - u - mp.log(1000 * mp.sqrt(2 * mp.pi))),
    ]:
        assert_allclose(
            evaluate_rows(dist.logpdf(np.exp(u)), {u: [-2000.0]}), float(evaluate_exactly(expected, -2000)), rtol=1e-13
        )
    assert_allclose(evaluate_rows(sy.Beta(0.5, 0.5).logpdf(special.expit(u)), {u: [-900, 900]}), 450 - np.log(np.pi))
    assert_allclose(evaluate_rows(sy.Poisson(np.exp(u)).logpdf(2), {u: [-900]}), -1800 - np.log(2))
    assert_allclose(evaluate_rows(sy.Bernoulli(special.expit(u)).logpdf(0), {u: [900]}), -900)


@pytest.mark.parametrize(("df", "x"), [(0.01, 1e200), (0.1, -1e300)])
def test_student_prior_with_small_df_is_finite_where_the_square_overflows(df, x):
    point = create_unknown()
    expected = -(df + 1) / 2 * mp.log1p(mp.mpf(x) ** 2 / df) - log_beta(mp.mpf(df) / 2, 0.5) - mp.log(df) / 2
    assert_allclose(evaluate_rows(sy.StudentT(df).logpdf(point), {point: [x]}), float(expected), rtol=1e-13)


def test_beta_binomial_tail_of_unknowns_does_not_underflow():
    a, parameters = create_unknown(), (90, 1e7, 2)
    terms = [mp.exp(evaluate_exactly(compute_beta_binomial_logpdf, k, *parameters)) for k in range(4)]
    value = sy.BetaBinomial(90, a, 2).logcdf([3, 0, 3])
    expected = [float(mp.log(tail)) for tail in (sum(terms), terms[0], sum(terms))]
    assert_allclose(evaluate_rows(value, {a: [1e7]})[0], expected, rtol=1e-11)


def test_probit_is_accurate_in_the_tails():
    eta, x = create_unknown((2,)), np.array([0.0, 1.0])
    expected = float(mp.log(mp.ncdf(-50)))
    assert_allclose(evaluate_rows(sy.Bernoulli(special.ndtr(eta)).logpdf(x), {eta: [[50, -50]]}), expected)
    assert_allclose(evaluate_rows(sy.Binomial(1, special.ndtr(eta)).logpdf(x), {eta: [[50, -50]]}), expected)


def integrate_tail(logpdf, x, direction):
    """The log of a tail by quadrature, in units of the density's decay length at x."""
    x = mp.mpf(float(x))
    length = 1 / abs(mp.diff(logpdf, x, h=x * mp.mpf(10) ** -20))
    area = mp.quad(
        lambda t: mp.exp(logpdf(x + direction * length * t) - logpdf(x)),
        [0, 8, 40],
        method="gauss-legendre",
        maxdegree=3,
    )
    return float(logpdf(x) + mp.log(area * length))


@pytest.mark.parametrize("z", [-200, -33, -8, -5, 5, 33, 200])
@pytest.mark.parametrize("size", [1e6, 1e12])
def test_tails_with_huge_shapes(size, z):
    a, node, name = mp.mpf(size), create_unknown(), "logsf" if z > 0 else "logcdf"
    for build, logpdf in [
        (lambda a: sy.Gamma(a, rate=1), lambda x: compute_gamma_logpdf(x, a, 1)),
        (lambda a: sy.Beta(a, 3 * a), lambda x: (a - 1) * mp.log(x) + (3 * a - 1) * mp.log1p(-x) - log_beta(a, 3 * a)),
        (sy.StudentT, lambda x: -(a + 1) / 2 * mp.log1p(x * x / a) - log_beta(a / 2, 0.5) - mp.log(a) / 2),
    ]:
        dist = build(size)
        x = dist.mean() + z * dist.std()
        expected = integrate_tail(logpdf, x, int(np.sign(z)))
        assert_allclose(getattr(dist, name)(x), expected, rtol=1e-9)
        assert_allclose(evaluate_rows(getattr(build(node), name)(x), {node: [size]}), expected, rtol=1e-8)


@pytest.mark.parametrize(("a", "b"), [(1e3, 1e12), (1e9, 1e3), (5, 30), (30, 5), (1e3, 30)])
def test_beta_quantiles_where_scipy_is_inaccurate(a, b):
    q = np.array([0.4, 1e-6, 1e-200, 1e-300])
    assert_allclose(sy.Beta(a, b).logcdf(sy.Beta(a, b).ppf(q)), np.log(q), rtol=1e-8)


@settings(max_examples=200)
@given(st.floats(-12, 12), st.floats(-12, 12), st.floats(-3, 4), st.sampled_from([-1, 1]))
def test_beta_log_odds_are_inverted_for_any_shapes(log_a, log_b, log_logit, sign):
    a, b, logit = 10**log_a, 10**log_b, sign * 10**log_logit
    t = _core.special.betainc_logit_inverse(a, b, logit)
    step = 1e-12 * max(abs(t), 1)
    assert _core.special.betainc_logit(a, b, t - step) < logit + 1e-12
    assert _core.special.betainc_logit(a, b, t + step) > logit - 1e-12


def test_narrow_intervals_keep_precision():
    for lower, width in [(0.3, 1e-13), (-7.0, 1e-9), (35.0, 1e-12), (1.0, 1e-5)]:
        expected = float(mp.log(evaluate_exactly(compute_normal_mass, lower, lower + width)))
        assert_allclose(sy.Normal(0, 1).log_probability(lower, lower + width), expected, rtol=1e-10)
    # Little probability is not the same as little width.
    assert_allclose(np.exp(sy.Beta(1e-7, 1e-7).log_probability(0.1, 0.9)), 1e-7 * np.log(9), rtol=1e-5)


@pytest.mark.parametrize(
    ("dist", "lower", "upper"),
    [
        (sy.Gamma(3, rate=1), 2000, INF),
        (sy.Gamma(500, rate=1), 0, 10),
        (sy.Beta(900, 900), 0.95, 1),
        (sy.StudentT(1000), -INF, -100),
        (sy.Exponential(rate=1), 5000, 5001),
        (sy.Weibull(400, 1), 0, 0.01),
        (sy.LogNormal(0, 0.1), 1000, INF),
        (sy.HalfNormal(1), 50, INF),
        (sy.Laplace(0, 1), -INF, -3000),
        (sy.Logistic(0, 1), 3000, INF),
    ],
    ids=repr,
)
def test_truncation_where_the_mass_underflows(dist, lower, upper):
    truncated, q = sy.Truncated(dist, lower, upper), np.array([0.01, 0.5, 0.99])
    assert dist.log_probability(lower, upper) < -750
    x = truncated.ppf(q)
    assert_allclose(truncated.cdf(x), q, rtol=1e-7)
    nodes, weights = np.polynomial.legendre.leggauss(40)
    half = (x[2] - x[0]) / 2
    assert_allclose(half * weights @ np.exp(truncated.logpdf(x[0] + half * (1 + nodes))), 0.98, rtol=1e-7)
    assert abs(np.mean(truncated.sample(400, rng=0) < x[1]) - 0.5) < 4.5 * 0.025


def test_truncation_without_mass():
    with pytest.raises(sy.ModelError, match="no probability between -2 and -1"):
        sy.Truncated(sy.Exponential(rate=1), -2, -1)
    with pytest.raises(sy.ModelError, match=r"no probability between 0\.2 and 0\.8"):
        sy.Truncated(sy.Poisson(1), 0.2, 0.8)
    end = create_unknown()
    assert_array_equal(evaluate_rows(sy.Truncated(sy.Uniform(0, end), lower=1).logpdf(1.5), {end: [0.5, 2]}), [-INF, 0])


def test_discrete_truncation_includes_its_bounds():
    dist = sy.Truncated(sy.Binomial(4, 0.5), 0.5, 3)
    assert dist.support == (1, 3)
    assert_allclose(np.exp(dist.logpdf(range(5))), np.array([0, 4, 6, 4, 0]) / 14)
    assert sy.Truncated(sy.Poisson(2), 3, 3).sample(5, rng=0).tolist() == [3] * 5


def test_moments_of_a_truncated_mixture():
    dist = sy.Truncated(sy.Mixture([sy.Uniform(0, 2), sy.Uniform(100, 101), sy.Uniform(-5, -4)]), lower=1)
    mean = 1.5 / 3 + 100.5 * 2 / 3
    assert_allclose([dist.mean(), dist.std()], [mean, np.sqrt(1 / 12 + 99**2 * 2 / 9)], rtol=1e-9)


def test_moments_that_diverge():
    assert sy.Truncated(sy.Cauchy(0, 1), lower=0).mean() == INF
    assert sy.Truncated(sy.StudentT(2), lower=0).std() == INF
    assert_allclose(sy.Truncated(sy.StudentT(2), lower=0).mean(), np.sqrt(2), rtol=1e-9)
    assert np.isnan(sy.Truncated(sy.Cauchy(0, 1)).mean())


@settings(max_examples=60)
@given(st.floats(0, 15), st.floats(-8, 8), st.floats(0.001, 0.999))
def test_counts_of_any_size(digits, z, p):
    n = np.floor(10**digits)
    k = np.clip(np.floor(n * p + z * np.sqrt(n * p * (1 - p))), 0, n)
    node, tolerance = create_unknown(), 1e-9 + 5e-15 * np.sqrt(n)
    for build, value, expected in [
        (lambda p: sy.Binomial(n, p), p, evaluate_exactly(compute_binomial_logpdf, k, n, p)),
        (sy.Poisson, n * p, evaluate_exactly(compute_poisson_logpdf, k, n * p)),
    ]:
        results = [build(value).logpdf(k), evaluate_rows(build(node).logpdf(k), {node: [value]})[0]]
        assert_allclose(results, float(expected), rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("build", "parameters"),
    [
        (sy.Normal, (1, 2)),
        (sy.LogNormal, (1, 2)),
        (lambda s: sy.Normal(1, s), (2,)),
        (lambda s: sy.LogNormal(1, s), (2,)),
        (sy.HalfNormal, (2,)),
        (sy.Uniform, (1, 2)),
        (sy.DiscreteUniform, (1, 9)),
        (sy.Pareto, (3, 2)),
        (sy.Beta, (2, 3)),
        (sy.Beta, (2e12, 3e12)),
        (sy.InverseGamma, (3, 2)),
        (sy.InverseGamma, (3e12, 2)),
        (lambda a, r: sy.Gamma(a, rate=r), (3, 2)),
        (lambda a, r: sy.Gamma(a, rate=r), (3e12, 2)),
        (lambda s: sy.Exponential(scale=s), (2,)),
        (sy.Poisson, (3,)),
        (sy.Poisson, (1e12,)),
        (lambda r: sy.Poisson(np.linspace(1, 9, 300) * r), (3,)),
        (lambda m: sy.NegativeBinomial(m, 2), (3,)),
        (sy.Bernoulli, (0.3,)),
        (lambda t: sy.Bernoulli(logit=t), (0.3,)),
        (lambda p: sy.Binomial(np.arange(300), p), (0.3,)),
        (lambda p: sy.Binomial(1e12 + np.arange(300), p), (0.3,)),
        (lambda p, q: sy.Categorical([p, q, 1 - p - q]), (0.2, 0.3)),
        (lambda a, b: sy.Dirichlet([a, b, 2]), (2, 3)),
        (lambda a, b: sy.MultivariateNormal([a, b], [[2, 1], [1, 3]]), (1e8, 3)),
        (lambda m, s, a: sy.Truncated(sy.Normal(m, s), lower=a), (1, 2, 0)),
    ],
)
def test_likelihoods_fold(build, parameters):
    """No data loop is left, and the sum is that of the plain values."""
    x, nodes = build(*parameters).sample(300, rng=0), [create_unknown() for _ in parameters]
    total = graph.build_weighted_sum(build(*nodes).logpdf(x))
    assert max(node.size for node in graph.find_ancestors([fold_sums([(build(*nodes).logpdf(x), 1.0)])])) < 10
    inputs = {node: [value] for node, value in zip(nodes, parameters, strict=True)}
    assert_allclose(evaluate_rows(total, inputs), build(*parameters).logpdf(x).sum(), rtol=1e-8)
