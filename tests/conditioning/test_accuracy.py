"""Expectations against adaptive quadrature, plain sums and closed forms."""

import math

import numpy as np
import pytest
from scipy import special, stats

import steelyard as sy
from node_errors import (
    LIKELIHOODS,
    OBSERVED,
    build_location_scale_model,
    compute_largest_error,
    integrate_log_likelihood,
)
from steelyard.density.likelihood import get_likelihood


@pytest.mark.parametrize(
    ("family", "observed"),
    [
        *[("student", name) for name in ("normal", "heavy", "knots", "laplace")],
        *[("laplace", name) for name in ("normal", "heavy", "gamma")],
        *[("weibull", name) for name in ("gamma", "lognormal", "knots")],
        *[("mixture", name) for name in ("normal", "knots")],
    ],
)
@pytest.mark.parametrize(("n", "tolerance"), [(1, 0.001), (10_000, 0.01)])
def test_differences_of_log_weight_across_the_posterior(family, observed, n, tolerance):
    assert compute_largest_error(family, observed, n) < tolerance


@pytest.mark.parametrize("keep", [None, 1000])
def test_large_run_uses_low_order_gauss_rule_when_accurate(keep):
    @sy.model
    def build_count_model():
        sy.observe(sy.Poisson(np.exp(sy.sample("slope", sy.Normal(0, 0.3)) * sy.given(sy.Normal(1, 0.5)))), 1, n=20)

    model = build_count_model()
    posterior = sy.importance(model, 2**17, rng=0, keep=keep)
    assert model.compiled["error_estimator"].likelihood.level < 0
    grid = np.linspace(-3, 3, 2001)
    log_densities = 20 * (grid - np.exp(grid + grid**2 / 8)) + stats.norm(0, 0.3).logpdf(grid)
    assert posterior.mean("slope") == pytest.approx(
        special.softmax(log_densities) @ grid, abs=4 * posterior.mcse("slope")
    )
    assert posterior.log_evidence == pytest.approx(
        special.logsumexp(log_densities) + np.log(0.003), abs=4 * posterior.log_evidence_se
    )


@pytest.mark.parametrize(
    ("family", "observed"), [("weibull", "lognormal"), ("student", "normal"), ("mixture", "gamma")]
)
@pytest.mark.parametrize(("n", "width", "tolerance"), [(1, 0.4, 0.001), (10_000, 0.03, 0.01)])
def test_log_likelihood_of_many_user_particles(family, observed, n, width, tolerance):
    a, b = np.random.default_rng(0).uniform(-width, width, (2, 2**17)) + np.array([[0.2], [1.5]])
    actual = sy.log_likelihood(LIKELIHOODS[family][0](a, b), OBSERVED[observed][0], n=n)
    rows = np.argsort(-actual)[: np.count_nonzero(actual > actual.max() - 8)]
    rows = rows[np.linspace(0, len(rows) - 1, 20).astype(int)]
    np.testing.assert_allclose(
        actual[rows], n * integrate_log_likelihood(family, observed, a[rows], b[rows]), 0, tolerance / 2
    )


def test_low_order_rule_is_rejected_for_particles_outside_the_pilot():
    x = np.full(2**17, 0.1)
    x[1] = 6.0

    class ExponentialTilt(sy.Distribution):
        def __init__(self, rate):
            self.rate = rate

        def logpdf(self, z):
            return np.exp(self.rate * z)

    np.testing.assert_allclose(sy.log_likelihood(ExponentialTilt(x), sy.Normal(0, 0.5)), np.exp(x**2 / 8), atol=1e-3)


def test_lists_of_distributions_and_numbers():
    mu, histogram = np.array([0.0, 1.5]), stats.rv_histogram(([1, 3], [0, 1, 2]))
    observed = [0.5, sy.Normal(1, 2), stats.poisson(3), histogram.freeze(), sy.Empirical([1, 3])]
    means, variances = np.array([[0.5, 1, 3, 1.25, 2], [0, 4, 3, 0.1875 + 1 / 12, 1]])
    n = np.arange(1, 6)
    expected = (stats.norm.logpdf(means - mu[:, None]) - variances / 2) @ n
    np.testing.assert_allclose(sy.log_likelihood(sy.Normal(mu, 1), observed, n=n), expected, atol=1e-6)
    with pytest.raises(sy.ModelError, match="index 1"):
        sy.log_likelihood(sy.Normal(mu, 1), [sy.Normal(0, 1), np.nan])


def test_heavy_tails_under_a_heavy_tailed_likelihood():
    # The cross-entropy of two Cauchy distributions is log(pi * ((s + t)**2 + (m - l)**2) / s).
    loc, scale = np.linspace(-0.05, 0.05, 7), np.linspace(1.9, 2.1, 7)
    expected = -1e4 * np.log(np.pi * ((scale + 2) ** 2 + loc**2) / scale)
    np.testing.assert_allclose(
        sy.log_likelihood(sy.Cauchy(loc, scale), sy.Cauchy(0, 2), n=1e4), expected, atol=0.005, rtol=0
    )


SHAPE, RATE = np.array([0.5, 2.0, 7.0]), np.array([0.3, 1.0, 2.0])


@pytest.mark.parametrize(
    ("observed", "mean", "mean_log"),
    [
        (sy.Gamma(0.05, rate=2), 0.025, special.digamma(0.05) - math.log(2)),
        (sy.LogNormal(1, 3), math.exp(5.5), 1.0),
        (sy.Pareto(1.5, 1), 3.0, 2 / 3),
        (sy.Uniform(0, 1), 0.5, -1.0),
        (stats.expon(), 1.0, -np.euler_gamma),
        (
            sy.PiecewiseUniform([0, 1], [1e-3, 1e6]),
            5e5 + 5e-4,
            (1e6 * math.log(1e6) + 1e-3 * math.log(1e3)) / (1e6 - 1e-3) - 1,
        ),
        (sy.Forecast([0.1, 0.5, 0.7], stats.lognorm(2).ppf([0.1, 0.5, 0.7]), lower=0), math.exp(2), 0.0),
        (sy.Mixture([sy.Uniform(0, 1), sy.Empirical([1.5])], [0.25, 0.75]), 1.25, 0.75 * math.log(1.5) - 0.25),
    ],
)
def test_a_likelihood_that_folds_is_exact_and_has_no_loop(observed, mean, mean_log):
    expected = (SHAPE - 1) * mean_log - RATE * mean + SHAPE * np.log(RATE) - special.gammaln(SHAPE)
    np.testing.assert_allclose(sy.log_likelihood(sy.Gamma(SHAPE, rate=RATE), observed), expected, rtol=1e-9)
    likelihood = get_likelihood(build_location_scale_model(lambda a, b: sy.Gamma(b, rate=np.exp(a)), observed))
    assert not likelihood.approximate
    assert "loop" not in str(likelihood.build_plan([likelihood.log_weight]))


def test_normal_likelihood_keeps_precision_far_from_zero():
    mu = 1e8 + np.array([-1.0, 0.5])
    expected = stats.norm(mu).logpdf(1e8) - 0.5 / 3
    for observed in (sy.Uniform(1e8 - 1, 1e8 + 1), sy.PiecewiseUniform([0, 1], [1e8 - 1, 1e8 + 1])):
        np.testing.assert_allclose(sy.log_likelihood(sy.Normal(mu, 1), observed), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("observed", "reference", "last", "rtol"),
    [
        (sy.Binomial(300, 0.02), stats.binom(300, 0.02), 300, 1e-12),
        (sy.DiscreteUniform(2, 900), stats.randint(2, 901), 900, 1e-12),
        (sy.Categorical([0, 0.3, 0, 0.7]), stats.rv_discrete(values=([1, 3], [0.3, 0.7])), 3, 1e-12),
        (stats.hypergeom(30, 12, 9), stats.hypergeom(30, 12, 9), 9, 1e-12),
        (*[stats.rv_discrete(values=([1, 90_000], [0.3, 0.7]))] * 2, 90_000, 1e-10),
        (sy.Poisson(4), stats.poisson(4), 100, 1e-9),
        (sy.NegativeBinomial(300, 0.5), stats.nbinom(0.5, 0.5 / 300.5), 30_000, 1e-4),
        (stats.zipf(3.5), stats.zipf(3.5), 300_000, 1e-4),
    ],
)
def test_discrete_distributions_are_summed(observed, reference, last, rtol):
    mean, size, k = np.array([3.0, 200.0]), np.array([1.5, 0.4]), np.arange(last + 1)[:, None]
    expected = np.sum(reference.pmf(k) * stats.nbinom(size, size / (size + mean)).logpmf(k), axis=0)
    np.testing.assert_allclose(sy.log_likelihood(sy.NegativeBinomial(mean, size), observed), expected, rtol=rtol)


def test_poisson_with_large_rate():
    # The entropy of a Poisson is log(2 pi e rate) / 2 - 1 / (12 rate) + ...
    step = np.array([-3e-5, 0.0, 1e-5])
    expected = -0.5 * np.log(2 * np.pi * np.e * 1e9) - 1e9 * (step - np.log1p(step))
    np.testing.assert_allclose(sy.log_likelihood(sy.Poisson(1e9 * (1 + step)), sy.Poisson(1e9)), expected, atol=1e-4)


@pytest.mark.parametrize("length", [3, 9])
def test_dirichlet_observed_as_dirichlet(length):
    alpha, particles = 1.0 + np.arange(length), np.outer([0.9, 1.1], 1.0 + np.arange(length))
    mean_log = special.digamma(alpha) - special.digamma(alpha.sum())
    expected = (
        (particles - 1) @ mean_log + special.gammaln(particles.sum(axis=1)) - special.gammaln(particles).sum(axis=1)
    )
    actual = sy.log_likelihood(sy.Dirichlet(particles), sy.Dirichlet(alpha))
    np.testing.assert_allclose(actual, expected, atol=1e-7 if length == 3 else 0.02)


def test_multivariate_normals():
    cov, observed_cov, mean = (
        np.array([[2, 0.5], [0.5, 1]]),
        np.array([[1, -0.3], [-0.3, 0.4]]),
        np.array([[0, 1.0], [2, -1]]),
    )

    def compute_expected(center):
        return stats.multivariate_normal(center, cov).logpdf(mean) - 0.5 * np.trace(np.linalg.solve(cov, observed_cov))

    first, second = sy.MultivariateNormal([1, 2], observed_cov), stats.multivariate_normal([0, -1], observed_cov)
    likelihood = sy.MultivariateNormal(mean, cov)
    np.testing.assert_allclose(sy.log_likelihood(likelihood, first), compute_expected([1, 2]), rtol=1e-12)
    mixed = sy.log_likelihood(likelihood, sy.Mixture([first, second], [0.2, 0.8]))
    np.testing.assert_allclose(mixed, 0.2 * compute_expected([1, 2]) + 0.8 * compute_expected([0, -1]), rtol=1e-6)


def test_a_family_without_isf():
    class Gumbel(sy.Distribution):
        def ppf(self, q):
            return -np.log(-np.log(q))

    expected = stats.norm(1, 2).logpdf(np.euler_gamma) - np.pi**2 / 48
    assert sy.log_likelihood(sy.Normal(1, 2), Gumbel()) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("weighted", [False, True])
def test_absolute_deviations_fold_to_a_search(weighted):
    rng = np.random.default_rng(0)
    y = 1e8 + np.round(rng.normal(size=500), 1)
    n, loc = rng.random(500) if weighted else 1, np.concatenate([y[:20], 1e8 + 3 * rng.normal(size=50), [0, 1e300]])
    expected = np.sum(n * (-abs(y - loc[:, None]) / 2 - np.log(4)), axis=1)
    np.testing.assert_allclose(sy.log_likelihood(sy.Laplace(loc, 2), y, n=n), expected, rtol=1e-12)
    likelihood = get_likelihood(build_location_scale_model(sy.Laplace, y, n))
    assert "loop" not in str(likelihood.build_plan([likelihood.log_weight]))


def test_scipy_tail_nodes_extend_beyond_cdf_precision():
    # Under a log-logistic of shape 8, E[z**k] = (πk/8) / sin(πk/8) and E[log z] = 0.
    shape = np.array([4.0, 4.5, 5.0])
    exact = 40 * (np.log(shape) - np.pi * shape / 8 / np.sin(np.pi * shape / 8))
    np.testing.assert_allclose(sy.log_likelihood(sy.Weibull(shape, 1), stats.fisk(8), n=40), exact, atol=1e-3)
