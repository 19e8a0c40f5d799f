"""`LogDensity` is normalised and consistent in every system of coordinates."""

import numpy as np
import pytest
from scipy import special, stats

import steelyard as sy
from steelyard.density.likelihood import get_likelihood
from steelyard.density.log_density import get_log_density
from steelyard.samplers.context import RunContext

OBSERVED = np.array([0.3, -1.0, 1.4])


@sy.model
def centered_hierarchy():
    mu, tau = sy.sample("mu", sy.Normal(0, 1)), sy.sample("tau", sy.LogNormal(0, 0.3))
    sy.observe(sy.Normal(sy.sample("theta", sy.Normal(mu, tau), size=3), 0.7), OBSERVED)


@sy.model
def noncentered_hierarchy():
    mu, tau = sy.sample("mu", sy.Normal(0, 1)), sy.sample("tau", sy.LogNormal(0, 0.3))
    sy.observe(sy.Normal(mu + tau * sy.sample("z", sy.Normal(0.5, 2), size=3), 0.7), OBSERVED)


@sy.model
def latent_covariate():
    slope, noise = sy.sample("slope", sy.Normal(1, 0.2)), sy.sample("noise", sy.LogNormal(0, 0.3))
    sy.observe(sy.Normal(0.2 + slope * sy.sample("x", sy.Normal(0, 2), size=3)[::-1], noise), OBSERVED)


@sy.model
def random_walk():
    drift, noise = sy.sample("drift", sy.LogNormal(0, 0.3)), sy.sample("noise", sy.LogNormal(0, 0.3))
    levels = [0.0]
    for index in range(3):
        levels.append(sy.sample(f"level{index}", sy.Normal(levels[-1], drift)))
    sy.observe(sy.Normal(np.stack(levels[1:]), noise), OBSERVED)


@sy.model
def unknown_shapes():
    shape = sy.sample("shape", sy.LogNormal(0, 0.5))
    sy.observe(sy.Poisson(sy.sample("rate", sy.Gamma(shape, rate=0.5))), 3)
    sy.observe(sy.Normal(0, sy.sample("sd", sy.InverseGamma(shape + 2, 3))), 1)
    sy.observe(sy.Binomial(5, sy.sample("p", sy.Beta(shape, 2))), 2)
    sy.observe(sy.Categorical(sy.sample("parts", sy.Dirichlet(shape * np.array([1, 2, 3])))), [0, 2])


@sy.model
def discrete_unknowns():
    rate = sy.sample("rate", sy.Beta(2, 2))
    flags, count = sy.sample("flags", sy.Bernoulli(rate), size=3), sy.sample("count", sy.Poisson(4))
    sy.observe(sy.Normal(flags * count, 1), OBSERVED)


MODELS = [centered_hierarchy, noncentered_hierarchy, latent_covariate, random_walk, unknown_shapes, discrete_unknowns]


def evaluate_points(density, points):
    state = np.empty((density.row_count, points.shape[1]))
    state[: density.dimension] = points
    density.evaluate(state, 1)
    return state


def create_densities(model):
    """The base density, an adaptive one with a posterior sample, and their refit."""
    context = RunContext(generator := np.random.default_rng(0))
    base = get_log_density(get_likelihood(model))
    adaptive = base.with_adaptive_coordinates(dequantize=True)
    state = context.draw_prior(adaptive, 2**14)
    state = state.take(generator.choice(2**14, 512, p=special.softmax(state[base.dimension + 1])), axis=1)
    with np.errstate(all="ignore"):
        return base, adaptive, state, adaptive.refit(state, -1.0, generator, 1)


@pytest.mark.parametrize("model", MODELS)
def test_refit_preserves_the_particles_and_the_original_density(model):
    base, adaptive, state, refit = create_densities(model())
    dimension, mapped = base.dimension, evaluate_points(refit.density, refit.points)
    np.testing.assert_allclose(mapped[dimension], state[dimension] + refit.log_prior_change, atol=1e-7)
    np.testing.assert_allclose(mapped[dimension + 1], state[dimension + 1], atol=1e-7)
    np.testing.assert_array_equal(evaluate_points(adaptive, state[:dimension])[dimension], state[dimension])


@pytest.mark.parametrize("model", MODELS)
def test_map_from_base_preserves_the_quantities(model):
    base, _, _, refit = create_densities(model())
    state = RunContext(np.random.default_rng(1)).draw_prior(base, 128)
    actual = refit.density.compute_quantities(refit.density.map_from_base(state, 1), 1)
    for array, expected in zip(actual, base.compute_quantities(state, 1), strict=True):
        np.testing.assert_allclose(array, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("model", MODELS)
def test_every_parameterization_integrates_to_the_evidence(model):
    expected = sy.importance(model(), 200_000, rng=0)
    base, adaptive, _, refit = create_densities(model())
    for density in (base, adaptive, refit.density):
        state, dimension = RunContext(np.random.default_rng(1)).draw_prior(density, 2**13), base.dimension
        weights = special.softmax(state[dimension + 1])
        covariance = np.cov(state[:dimension], aweights=weights)
        proposal = stats.multivariate_t(state[:dimension] @ weights, covariance, df=5, seed=0)
        points = proposal.rvs(2**15)
        log_weights = evaluate_points(density, points.T)[dimension : dimension + 2].sum(axis=0) - proposal.logpdf(
            points
        )
        ratios = np.exp(np.nan_to_num(log_weights, nan=-np.inf) - expected.log_evidence)
        error = np.hypot(stats.sem(ratios), expected.log_evidence_se)
        assert error < 0.05
        assert ratios.mean() == pytest.approx(1, abs=4 * error)


@pytest.mark.parametrize("model", [latent_covariate, random_walk])
def test_normal_observations_remove_the_funnel_of_the_noise(model):
    density = get_log_density(get_likelihood(model()))
    points = np.tile([[0.8], [0.0], [1.0], [-0.5], [2.0]], 2)
    points[1] = -8, -12
    log_density = evaluate_points(density, points)[5:7].sum(axis=0) - stats.norm.logpdf(points[1], 0, 0.3)
    assert log_density[0] == pytest.approx(log_density[1], abs=0.01)


def test_centering_of_a_large_hierarchy_finds_the_precision_of_the_data():
    generator, size = np.random.default_rng(0), 3000
    observed = generator.normal(0, 1.1, size)

    @sy.model
    def model():
        tau = sy.sample("tau", sy.LogNormal(0, 1))
        sy.observe(sy.Normal(sy.sample("theta", sy.Normal(0, tau), size=size), 0.5), observed)

    density = get_log_density(get_likelihood(model())).with_adaptive_coordinates(dequantize=False)
    tau = np.exp(generator.normal(0, 0.5, 128))
    variance = 1 / (tau**-2 + 4)
    theta = generator.normal(4 * observed[:, None] * variance, np.sqrt(variance))
    refit = density.refit(np.vstack([np.log(tau), theta / tau]), 0.1, generator, 1)
    assert np.median(refit.points[1:].std(axis=1)) == pytest.approx(1, abs=0.1)


def test_crossed_effects_with_two_means_are_centered_on_their_deviations():
    generator = np.random.default_rng(0)
    observed = generator.normal(0, 1, 6)

    @sy.model
    def model():
        offset, mu, tau = (sy.sample(name, sy.Normal(0, 100)) for name in ("offset", "mu", "log_tau"))
        sy.observe(sy.Normal(offset + sy.sample("x", sy.Normal(mu, np.exp(tau)), size=6), 0.01), observed)

    density = get_log_density(get_likelihood(model())).with_adaptive_coordinates(dequantize=False)
    mu, log_tau = generator.normal(0, 70, 512), generator.normal(0, 0.4, 512)
    deviations = generator.normal(observed[:, None], 0.01, (6, 512))
    points = np.vstack([-mu, mu, log_tau, deviations / np.exp(log_tau)])
    refit = density.refit(points, 0.1, generator, 1)
    np.testing.assert_allclose(refit.points[3:].std(axis=1), 1, atol=0.2)
    np.testing.assert_allclose(
        density.compute_quantities(points, 1)[3], refit.density.compute_quantities(refit.points, 1)[3]
    )
