"""Hamiltonian Monte Carlo and annealing, on densities written in NumPy and on models with exact answers."""

import numpy as np
import pytest
from scipy import special, stats

import steelyard as sy
from samplers.numpy_density import NumpyDensity, create_context
from steelyard import _core
from steelyard.samplers.hamiltonian import ConvergenceError, sample_hamiltonian
from steelyard.samplers.hamiltonian.metric import fit_metric
from steelyard.samplers.modes import Modes
from steelyard.samplers.settings import DEFAULT_SETTINGS

NO_ROWS = np.empty(0, dtype=int)


class GradientDensity(NumpyDensity):
    discrete_bounds, scale_rows = np.empty((2, 0)), NO_ROWS

    def bind_gradient(self, points, values, gradients, threads):
        return super().bind_gradient(points, np.empty(points.shape[1]) if values is None else values, gradients, 1, 1.0)


def create_modes(points):
    points = np.array(points, dtype=float)
    zeros = np.zeros(len(points))
    return Modes(points, zeros, np.ones(points.shape), zeros, zeros + 8, zeros == 0, True)


def create_gaussian(precision):
    """A unit Normal prior times exp(-xᵀ precision x / 2), its covariance, and its log evidence."""
    density = GradientDensity(
        len(precision), 1.0, lambda x: -0.5 * np.sum(x * (precision @ x), axis=0), lambda x: -precision @ x
    )
    covariance = np.linalg.inv(precision + np.eye(len(precision)))
    return density, covariance, 0.5 * np.linalg.slogdet(covariance)[1]


def run_sampler(density, modes, seed, ess=1000):
    draws = sample_hamiltonian(density, modes, lambda: modes, ess, True, create_context(seed))
    return draws, sy.WeightedSample({"x": draws.quantities[0]}, log_weights=draws.log_weights, families=draws.families)


def get_structured_precision(structure, dimension):
    rng = np.random.default_rng(0)
    if structure == "dense":
        design = rng.normal(size=(20, 20)) * np.geomspace(0.1, 100, 20)
    elif structure == "low rank":
        design = 10 * rng.normal(size=(3, dimension))
    elif structure == "chain":
        design = 10 * np.diff(np.eye(dimension), axis=0)
    else:
        design = 0.5 * np.tri(dimension)
    return design.T @ design


@pytest.mark.parametrize(
    ("structure", "max_ratio"), [("dense", 1.3), ("low rank", 5), ("chain", 3), ("running sum", 4)]
)
def test_the_metric_whitens_a_gaussian(structure, max_ratio):
    density, covariance, _ = create_gaussian(get_structured_precision(structure, 300))
    dimension = len(covariance)
    draws = np.linalg.cholesky(covariance) @ np.random.default_rng(1).normal(size=(dimension, 800))
    metric, _ = fit_metric(
        draws, -np.linalg.solve(covariance, draws), np.ones(dimension), NO_ROWS, 0.0, DEFAULT_SETTINGS
    )
    root = metric.scales[:, None] * metric.stretch_points(np.eye(dimension), 0.5)
    for (child, parent), slope in zip(metric.edges, metric.slopes, strict=True):
        root[child] += slope * root[parent]
    deviations = np.linalg.svd(np.linalg.solve(root, np.linalg.cholesky(covariance)), compute_uv=False)
    assert np.linalg.cond(covariance) ** 0.5 > 15
    assert deviations.max() / deviations.min() < max_ratio

    # The core's Gaussian is the same one.
    kernel = _core.hamiltonian.Kernel(density.dimension, 0, 0)
    kernel.set_metric(np.ones(dimension), *metric)
    kernel.evaluate = lambda: None
    kernel.set_positions(draws[:, :16])
    whitened = np.linalg.solve(root, draws[:, :16] - metric.center[:, None])
    np.testing.assert_allclose(kernel.reference_energies, 0.5 * np.square(whitened).sum(axis=0), rtol=1e-8)
    references = np.hstack([kernel.draw_reference() for _ in range(50)])
    assert stats.kstest(np.linalg.solve(root, references - metric.center[:, None]).ravel(), "norm").pvalue > 1e-3


def test_the_kernel_rejects_invalid_arguments():
    kernel, ones, empty = _core.hamiltonian.Kernel(3, 0, 0), np.ones(3), np.empty(0)
    with pytest.raises(ValueError, match="edge 0"):
        kernel.set_metric(ones, ones, ones, empty, empty, np.array([[3, 0]]), np.ones(1))
    with pytest.raises(ValueError, match="3 entries"):
        kernel.set_metric(ones, ones[:2], ones, empty, empty, NO_ROWS, empty)
    with pytest.raises(ValueError, match="row must be"):
        kernel.update_integer(3, 0, 1, 1.0)


def test_skewed_coordinates_have_no_bias_and_true_errors():
    """Each exp(x) is Gamma(2), since the likelihood cancels the prior."""
    density = GradientDensity(
        30, 1.0, lambda x: np.sum(2 * x - np.exp(x) + x * x / 2, axis=0), lambda x: 2 - np.exp(x) + x
    )
    log_evidence, scores, evidence_scores, tail_masses = -15 * np.log(2 * np.pi), [], [], []
    for seed in range(10):
        draws, sample = run_sampler(density, create_modes([np.zeros(30)]), seed)
        assert sample.ess >= 1000
        scores += [*(sample.mean("x") - special.digamma(2)) / sample.mcse("x")]
        evidence_scores.append((draws.log_evidence - log_evidence) / draws.log_evidence_se)
        tail_masses.append(np.mean(sample["x"] < np.log(stats.gamma.ppf(0.01, 2))))
    assert abs(np.mean(scores)) < 4 / np.sqrt(len(scores))
    assert 0.85 < np.std(scores) < 1.15
    assert abs(np.mean(evidence_scores)) < 4 / np.sqrt(10)
    assert np.std(evidence_scores) < 2
    assert abs(np.mean(tail_masses) - 0.01) < 4 * np.std(tail_masses) / np.sqrt(9)


@pytest.mark.parametrize("seed", range(2))
def test_separate_modes_are_weighted_by_their_evidence(seed):
    """The modes differ in width, so their densities say nothing of their masses, which are 0.2 and 0.8."""
    means, sds = np.array([-2.0, 2.0]), np.array([0.1, 0.3])

    def compute_terms(x):
        return np.log([[0.2], [0.8]]) + stats.norm.logpdf(x, means[:, None, None], sds[:, None, None]).sum(axis=1)

    def compute_gradient(x):
        slopes = (means[:, None, None] - x) / sds[:, None, None] ** 2
        return np.sum(special.softmax(compute_terms(x), axis=0)[:, None] * slopes, axis=0) + x

    density = GradientDensity(10, 1.0, None, compute_gradient)
    density.log_likelihood = lambda x: np.logaddexp(*compute_terms(x)) - density.compute_log_prior(x)
    draws, sample = run_sampler(density, create_modes(np.outer(means, np.ones(10))), seed, ess=300)
    is_left = sample["x"][:, 0] < 0
    assert sample.ess >= 300
    assert abs(sample.mean(is_left) - 0.2) < 4.5 * sample.mcse(is_left) + 1e-4
    assert abs(draws.log_evidence) < 4.5 * draws.log_evidence_se + 1e-4


def test_a_density_that_no_step_size_suits_is_refused():
    def compute_log_likelihood(x):
        return -0.5 * np.square(x[1:] * np.exp(6 * x[0])).sum(axis=0) + 30 * x[0]

    def compute_gradient(x):
        precision = np.exp(12 * x[0])
        return np.vstack([30 - 6 * np.square(x[1:]).sum(axis=0) * precision, -x[1:] * precision])

    density, modes = GradientDensity(6, 3.0, compute_log_likelihood, compute_gradient), create_modes([np.zeros(6)])
    with pytest.raises(ConvergenceError, match=r"diverged|steps|drifting|effective draws|budget"):
        sample_hamiltonian(density, modes, lambda: modes, 1000, False, create_context(), work_limit=1e6)


@sy.model
def fit_effects(y, extra):
    """With effects of prior N(0, 1) observed under unit noise, each y is N(shift, 2)."""
    effects = sy.sample("effects", sy.Normal(0, 1), size=len(y))
    shift = 0.1 * sy.sample("k", sy.DiscreteUniform(0, 5)) if extra == "discrete" else 0.0
    if extra == "constraint":
        sy.require(effects[0] > y[0] / 2)
    sy.observe(sy.Normal(effects + shift, 1), y)


@pytest.mark.parametrize("extra", ["none", "discrete", "constraint"])
def test_infer_takes_hundreds_of_unknowns(extra):
    y = np.random.default_rng(0).normal(0.2, 2**0.5, 220)
    shifts = 0.1 * np.arange(6 if extra == "discrete" else 1)
    log_joint = stats.norm.logpdf(y, shifts[:, None], 2**0.5).sum(axis=1) - np.log(len(shifts))
    means = (y - special.softmax(log_joint) @ shifts) / 2
    means[0] += (extra == "constraint") / np.sqrt(np.pi)
    posterior = sy.infer(fit_effects(y, extra), ess=500, rng=0)
    scores = (posterior.mean("effects") - means) / posterior.mcse("effects")
    assert posterior.route == "hmc"
    assert posterior.ess >= 500
    assert np.abs(scores).max() < 5
    assert 0.75 < scores.std() < 1.25
    log_evidence = special.logsumexp(log_joint) + np.log(0.5) * (extra == "constraint")
    assert abs(posterior.log_evidence - log_evidence) < 4.5 * posterior.log_evidence_se + 1e-6


def test_one_seed_gives_the_same_bytes_at_any_thread_count():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(800, 70)), rng.integers(2, size=800)
    model = sy.model(lambda: sy.observe(sy.Bernoulli(logit=x @ sy.sample("beta", sy.Normal(0, 1), size=70)), y))()
    first, second = (sy.infer(model, ess=100, rng=0, threads=threads, evidence=False) for threads in (1, 2))
    assert first.route == "hmc"
    assert np.isnan(first.log_evidence)
    assert first["beta"].tobytes() == second["beta"].tobytes()


@pytest.mark.parametrize("conflict", ["groups", "prior"])
def test_both_modes_of_a_group_scale_are_found(conflict):
    """Given tau the model is Gaussian, so one quadrature over log tau gives the exact posterior."""
    noise = np.random.default_rng(0).normal(size=100)
    noise = (noise - noise.mean()) / noise.std()
    if conflict == "groups":
        errors, mean_sd = np.where(np.arange(100) < 12, 0.05, 4.0), 10.0
        y = noise * np.where(errors < 1, 0.05, 7.0)
    else:
        errors, mean_sd, y = np.full(100, 0.5), 1.0, 25.0 + noise

    @sy.model
    def fit_hierarchy():
        mu, tau = sy.sample("mu", sy.Normal(0, mean_sd)), sy.sample("tau", sy.HalfCauchy(2))
        sy.observe(sy.Normal(sy.sample("theta", sy.Normal(mu, tau), size=100), errors), y)

    log_scales, step = np.linspace(-16, 5, 600, retstep=True)
    precisions = 1 / (np.exp(2 * log_scales)[:, None] + errors**2)
    total = precisions.sum(axis=1) + mean_sd**-2
    log_joint = stats.norm.logpdf(y, 0, precisions**-0.5).sum(axis=1) + (precisions @ y) ** 2 / (2 * total)
    log_joint += stats.halfcauchy.logpdf(np.exp(log_scales), scale=2) + log_scales - 0.5 * np.log(total * mean_sd**2)
    is_peak = (log_joint[1:-1] > log_joint[:-2]) & (log_joint[1:-1] > log_joint[2:])
    assert np.count_nonzero(is_peak & (log_joint[1:-1] > log_joint.max() - 12)) == 2

    posterior = sy.infer(fit_hierarchy(), ess=300, rng=0)
    values = np.log(posterior["tau"])
    assert abs(posterior.mean(values) - special.softmax(log_joint) @ log_scales) < 4.5 * posterior.mcse(values)
    assert abs(posterior.log_evidence - special.logsumexp(log_joint) - np.log(step)) < 4.5 * posterior.log_evidence_se
