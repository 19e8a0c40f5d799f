"""The mode search and the Laplace approximations, on densities written in NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samplers.numpy_density import NumpyDensity, create_context, create_mixture_density
from steelyard import _core
from steelyard.samplers.laplace import fit_laplace_approximations
from steelyard.samplers.modes import find_modes


def search_density(density, seed=0):
    context = create_context(seed)
    return find_modes(density, context.draw_prior(density, 512), context), context


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 8), st.integers(-3, 6), st.booleans(), st.integers(0, 100))
def test_a_normal_posterior_is_recovered_at_any_scale(dimension, exponent, has_gradient, seed):
    generator = np.random.default_rng(seed)
    design = generator.normal(size=(dimension + 3, dimension)) * 10.0 ** generator.uniform(-1, 1, dimension)
    observed, prior_sd = generator.normal(size=(dimension + 3, 1)), 10.0**exponent
    density = NumpyDensity(
        dimension,
        prior_sd,
        lambda points: -0.5 * np.square(observed - design @ points).sum(axis=0),
        (lambda points: design.T @ (observed - design @ points)) if has_gradient else None,
    )
    modes, context = search_density(density)
    approximations = fit_laplace_approximations(density, modes, context)
    precision = design.T @ design + np.eye(dimension) / prior_sd**2
    (center,), (factor,) = approximations.centers, approximations.factors
    expected_center = np.linalg.solve(precision, design.T @ observed[:, 0])
    np.testing.assert_allclose(np.linalg.solve(factor, center - expected_center), 0, atol=1e-4)
    np.testing.assert_allclose(factor.T @ precision @ factor, np.eye(dimension), atol=1e-4)


def test_starts_that_agree_end_the_search():
    modes, _ = search_density(create_mixture_density(3, 10.0, [1.0], [2.0], [0.1])[0])
    assert (modes.hit_counts.tolist(), modes.is_complete) == ([32], True)


@pytest.mark.parametrize("seed", range(3))
def test_unequal_modes_get_their_masses(seed):
    density, masses, _ = create_mixture_density(2, 10.0, [0.9, 0.08, 0.02], [-6.0, 5.0, 12.0], [0.1, 0.3, 0.1])
    modes, context = search_density(density, seed)
    log_masses = fit_laplace_approximations(density, modes, context).log_masses
    assert modes.is_complete
    np.testing.assert_allclose(log_masses - log_masses[0], np.log(masses / masses[0]), atol=1e-3)


def test_a_mode_far_outside_the_prior_is_found():
    def compute_log_likelihood(points):
        return 500 / (1 + np.square(points[0] - 20))

    modes, _ = search_density(NumpyDensity(1, 1.0, compute_log_likelihood))
    assert modes.points[0, 0] == pytest.approx(20, abs=0.05)


def test_a_funnel_ends_the_search_and_is_singular():
    def compute_log_likelihood(points):
        return np.sum(-0.5 * np.square(points[1:] * np.exp(-points[0])) - points[0], axis=0)

    density = NumpyDensity(6, 30.0, compute_log_likelihood)
    modes, context = search_density(density)
    assert context.budget.evaluation_count < 200_000
    assert not fit_laplace_approximations(density, modes, context).is_regular.any()


def test_a_mode_against_a_constraint_gets_the_scale_of_its_mass():
    density = NumpyDensity(1, 10.0, lambda points: np.where(points[0] < 1, 50 * points[0], -np.inf))
    modes, context = search_density(density)
    approximations = fit_laplace_approximations(density, modes, context)
    assert not modes.is_converged[0]
    assert approximations.centers[0, 0] == pytest.approx(1 - 1 / 50, abs=1 / 50)
    assert 0.1 / 50 < approximations.factors[0, 0, 0] < 2 / 50


def test_a_continuum_of_modes_is_reported_as_incomplete():
    density = NumpyDensity(5, 1.0, lambda points: -0.5 * np.square((np.linalg.norm(points, axis=0) - 2) / 0.003))
    assert not search_density(density)[0].is_complete


def test_high_dimension_needs_no_hessian():
    precisions = np.geomspace(0.1, 10, 3000)[:, None]
    density = NumpyDensity(
        3000,
        10.0,
        lambda points: -0.5 * np.sum(precisions * np.square(points - 1), axis=0),
        lambda points: precisions * (1 - points),
    )
    (point,) = search_density(density)[0].points
    posterior_precisions = precisions[:, 0] + 0.01
    assert np.abs((point - precisions[:, 0] / posterior_precisions) * np.sqrt(posterior_precisions)).max() < 0.1


@pytest.mark.parametrize(
    ("starts", "prior_weights", "scales"), [((0, 2), 0, 2), ((3,), 3, 1), ((3, 2), 2, 2), ((3, 2), 3, 1)]
)
def test_the_optimizer_rejects_mismatched_arrays(starts, prior_weights, scales):
    with pytest.raises(ValueError, match="needs"):
        _core.population.QuasiNewton(np.ones(starts), np.ones(prior_weights), np.ones(scales), 4, 5, True, 4, 50, 1e-3)
