"""Importance sampling, tempering and SMC, on densities written in NumPy."""

import numpy as np
import pytest
from scipy import special, stats

from samplers.numpy_density import NumpyDensity, compute_normal_log_density, create_context, create_mixture_density
from steelyard.errors import InferenceError
from steelyard.samplers.defensive import DefensiveDensity
from steelyard.samplers.importance import AdaptiveImportanceSampler, sample_from_modes
from steelyard.samplers.initialization import initialize_population
from steelyard.samplers.kernels import KERNELS, KernelScheduler
from steelyard.samplers.laplace import LaplaceApproximations
from steelyard.samplers.mixtures import create_mixture
from steelyard.samplers.smc import IslandSMC, run_smc
from steelyard.samplers.tempered_sampling import sample_by_tempering


def create_approximations(dimension, means, sds):
    centers, factors = np.outer(means, np.ones(dimension)), np.multiply.outer(sds, np.eye(dimension))
    return LaplaceApproximations(centers, factors, np.zeros(len(means)), np.ones(len(means), dtype=bool))


def compute_probability(draws, threshold):
    return special.softmax(draws.log_weights) @ (draws.quantities[0][:, 0] < threshold)


@pytest.mark.parametrize("kernel", KERNELS)
def test_each_kernel_leaves_the_density_invariant(kernel):
    context, density = create_context(), NumpyDensity(2, 1.0, lambda points: 0.0 * points[0])
    state = context.draw_prior(density, 8192)
    mixture = create_mixture(np.array([[-1.0, 0.5], [1.0, 0.0]]), np.multiply.outer([0.7, 1.5], np.eye(2)), np.ones(2))
    scheduler, initial = KernelScheduler(2, context), state[0].copy()
    for _ in range(10):
        scheduler.apply_kernel(kernel, density, mixture, state, 1.0)
    assert np.mean(state[0] != initial) > 0.5
    assert min(stats.kstest(row, "norm").pvalue for row in state[:2]) > 1e-3


def test_the_evidence_from_modes_is_unbiased_with_true_errors():
    density, _, log_evidence = create_mixture_density(3, 10.0, [0.7, 0.3], [-4.0, 4.0], [0.1, 0.3])
    modes, scores = create_approximations(3, [-4.0, 4.1], [0.12, 0.25]), []
    for seed in range(40):
        context = create_context(seed)
        draws = sample_from_modes(density, modes, context.draw_prior(density, 512), 500, context)
        scores.append((draws.log_evidence - log_evidence) / draws.log_evidence_se)
    assert abs(np.mean(scores)) < 3.5 / np.sqrt(40)
    assert 0.6 < np.std(scores) < 1.4


@pytest.mark.parametrize("seed", range(5))
def test_a_wide_component_under_a_narrow_mode_is_not_missed(seed):
    density, _, log_evidence = create_mixture_density(3, 1000.0, [0.5, 0.5], [0.0, 0.0], [0.01, 1.0])
    context = create_context(seed)
    modes = create_approximations(3, [0.0], [0.01])
    draws = sample_from_modes(density, modes, context.draw_prior(density, 512), 1000, context)
    assert draws is None or draws.log_evidence == pytest.approx(log_evidence, abs=4 * draws.log_evidence_se)


@pytest.mark.parametrize("seed", range(5))
def test_a_proposal_that_misses_the_neck_of_a_funnel_is_rejected(seed):
    def compute_log_likelihood(points):
        return compute_normal_log_density(points[1:], 0.0, np.exp(points[0])) - density.compute_log_prior(points[1:])

    density, context = NumpyDensity(6, 1.5, compute_log_likelihood), create_context(seed)
    mixture = create_mixture(np.eye(6)[:1] * 0.7, np.diag([0.7, 2, 2, 2, 2, 2])[None], np.ones(1))
    assert AdaptiveImportanceSampler(density, mixture, 1000, context).run(0.5, 0.0, 0.0, 1) is None


def test_a_poor_proposal_is_abandoned_after_one_batch():
    density, context = create_mixture_density(10, 10.0, [1.0], [0.0], [1.0])[0], create_context()
    modes = create_approximations(10, [5.0], [1.0])
    assert sample_from_modes(density, modes, context.draw_prior(density, 512), 4000, context) is None
    assert context.budget.evaluation_count < 6000


def test_tempering_includes_a_mode_that_its_population_never_reaches():
    density, masses, log_evidence = create_mixture_density(4, 10.0, [0.5, 0.5], [-3.0, 3.0], [1.0, 1e-4])
    modes = create_approximations(4, [3.0], [1e-4])
    draws = sample_by_tempering(density, density, modes, True, 1000, create_context())
    assert draws.log_evidence == pytest.approx(log_evidence, abs=4 * draws.log_evidence_se)
    assert compute_probability(draws, 2.9) == pytest.approx(masses[0], abs=4 * np.sqrt(0.25 / 1000))


def test_smc_from_a_defensive_mixture_corrects_the_weights_of_the_modes():
    density, masses, log_evidence = create_mixture_density(2, 10.0, [0.2, 0.8], [-3.0, 3.0], [1.0, 1e-4])
    context, modes = create_context(), create_approximations(2, [-3.0, 3.0], [1.0, 1e-4])
    mixture = create_mixture(modes.centers, modes.factors, np.array([0.9, 0.1]))
    draws = run_smc(DefensiveDensity(density, mixture, context), 1000, True, context)
    assert draws.log_evidence == pytest.approx(log_evidence, abs=4 * draws.log_evidence_se)
    assert compute_probability(draws, 2.9) == pytest.approx(masses[0], abs=4 * np.sqrt(0.16 / 1000))


@pytest.mark.parametrize("is_lagging", [False, True])
def test_smc_detects_chains_that_lag_behind_the_temperature(is_lagging):
    density, context = create_mixture_density(1, 100.0, [1.0], [3.0], [1.0])[0], create_context()
    smc = IslandSMC(density, 1024, 1, context)
    initialize_population(smc, context.draw_prior(density, smc.size))
    smc.run_tempering()
    if is_lagging:
        smc.state[0] = 3 + 2 * (smc.state[0] - 3)
        context.evaluate(density, smc.state)
    smc.resample_and_move(0.5, np.ones(smc.state.shape[1]), 0.0)
    assert smc.has_tempering_bias() == is_lagging


def test_smc_raises_if_earlier_draws_found_more_mass():
    (density, _, log_evidence), context = create_mixture_density(1, 3.0, [1.0], [0.0], [1.0]), create_context()
    context.evidence_bound.update(log_evidence + 1, 1000)
    with pytest.raises(InferenceError, match="seen earlier"):
        run_smc(density, 1000, True, context)
