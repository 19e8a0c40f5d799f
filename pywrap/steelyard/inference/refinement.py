"""Checks that the nodes which approximate observed distributions are fine enough for the posterior."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from ..density.cubature import GAUSS_ORDERS, MAX_DRAWS, MAX_NODES, Accuracy
from ..density.likelihood import Likelihood, get_likelihood
from ..errors import InferenceError, ModelError
from ..modelling import Model
from ..results.fit_result import FitResult
from ..results.weights import Weights
from .draws import draw_prior, get_unknown_inputs
from .quadrature_error import LogWeightErrors, QuadratureErrorEstimator, ValidationParticles, estimate_errors

PILOT_PARTICLES = 1024
MAX_LEVEL = 16
# From this many particles, fewer nodes save more time than it takes to try them.
_LARGE_RUN_PARTICLES = 2**17
_MAX_FEATURES = 48
# Fractions of the limits on nodes up to which the tight tolerances are pursued.
_QUADRATURE_BUDGET_FRACTION, _RANDOM_BUDGET_FRACTION = 1 / 4, 1 / 32
# Tolerances on the posterior sd of log weight errors: for cheap nodes, for expensive ones, and at the node limit.
_TIGHT_TOLERANCE, _LOOSE_TOLERANCE, _LIMIT_TOLERANCE = 0.01, 0.03, 0.1


def run_with_refinement(model: Model, run: Callable[[Likelihood], FitResult], particles: int = 0) -> FitResult:
    """The result of `run`, on that many `particles` if known, at a level that more nodes would not change."""
    likelihood = get_likelihood(model)
    if likelihood.approximate:
        likelihood = _select_pilot_level(likelihood, particles)
    while True:
        result = run(likelihood)
        if not likelihood.approximate:
            return result
        test_particles = ValidationParticles.from_weights(
            result.weights, {unknown.node: result.values[unknown.name] for unknown in model.unknowns}
        )
        finer, errors = select_level(likelihood, test_particles, result.weights.select_thread_count())
        if finer is likelihood:
            is_significant = errors.spread > 0.05 / math.sqrt(result.weights.totals.ess)
            evidence_error = math.hypot(result.evidence.log_evidence_se, errors.evidence)
            return result._replace(
                weight_error=_extrapolate_weight_error(result, test_particles, errors) if is_significant else None,
                evidence=result.evidence._replace(log_evidence_se=evidence_error),
            )
        del result
        likelihood = model.compiled.setdefault(finer.level, finer)


def _select_pilot_level(likelihood: Likelihood, particles: int) -> Likelihood:
    """The level that a few prior draws require, which usually saves a full run at a level that is too low."""
    model, cache_key = likelihood.model, ("pilot", particles >= _LARGE_RUN_PARTICLES)
    if cache_key not in model.compiled:
        try:
            draws = draw_prior(likelihood, PILOT_PARTICLES, (0, 0), 1)
        except ModelError:
            return likelihood  # The run raises this again if its own particles reach the same region.
        # Draws that have all missed the posterior do not show the level that it requires.
        if draws.totals.ess > 1.5:
            weights = Weights.from_log(draws.log_weights, 1, draws.totals)
            likelihood = select_initial_level(
                likelihood,
                ValidationParticles.from_weights(weights, get_unknown_inputs(model, draws.arrays)),
                1,
                particles,
            )
        model.compiled[cache_key] = model.compiled.setdefault(likelihood.level, likelihood)
    return model.compiled[cache_key]


def select_initial_level(
    likelihood: Likelihood, test_particles: ValidationParticles, threads: int, particles: int
) -> Likelihood:
    """The level at which to try a run of that many `particles`, from the test particles of a smaller one."""
    likelihood, _ = select_level(likelihood, test_particles, threads, tentative=True)
    if particles < _LARGE_RUN_PARTICLES or (estimator := _get_estimator(likelihood)).accuracy.random:
        return likelihood
    initial, finer = estimator.compute_log_weights(test_particles, threads)
    for level in GAUSS_ORDERS:
        coarse = Likelihood(likelihood.model, level)
        if _get_node_budget_fraction(coarse) >= _get_node_budget_fraction(likelihood):
            break
        (current,) = coarse.build_plan([coarse.log_weight]).run(
            len(test_particles.rows), test_particles.inputs, threads=threads
        )
        # The full run reaches further out, so a margin is left.
        if estimate_errors(np.array([current, finer]), initial, test_particles).max_error > 0.5 * _compute_tolerance(
            estimator.count
        ):
            break
        likelihood = coarse
    return likelihood


def select_level(
    likelihood: Likelihood, test_particles: ValidationParticles, threads: int, tentative: bool = False
) -> tuple[Likelihood, LogWeightErrors]:
    """The first likelihood from this one on that is accurate at the test particles, and its errors.

    If `tentative`, a search that becomes expensive returns the likelihood that it began with.
    """
    model, first, initial, bias_history = likelihood.model, likelihood, None, []
    while True:
        estimator = _get_estimator(likelihood)
        log_weights, accuracy = estimator.compute_log_weights(test_particles, threads), estimator.accuracy
        initial = log_weights[0] if initial is None else initial
        errors = estimate_errors(log_weights, initial, test_particles)
        bias_history.append(errors.bias)
        if likelihood is not first and np.mean(log_weights[0, test_particles.masses > 0] > -math.inf) < 0.5:
            return likelihood, errors  # A bound has moved past the test particles, so a new run is needed.
        if not accuracy.random and errors.max_error <= _compute_tolerance(estimator.count):
            return likelihood, errors
        if likelihood.level < 0:
            likelihood, bias_history = Likelihood(model, 0), []
            continue
        at_limit = accuracy.node_budget_fraction > 0.5 or likelihood.level >= MAX_LEVEL
        is_expensive = at_limit or accuracy.node_budget_fraction > (
            _RANDOM_BUDGET_FRACTION if accuracy.random else _QUADRATURE_BUDGET_FRACTION
        )
        if tentative and is_expensive and not accuracy.random:
            return first, errors
        if not accuracy.random and _is_diverging(bias_history, is_expensive):
            if tentative:
                return first, errors
            raise _build_divergence_error(likelihood)
        error_ratio = _compute_error_ratio(errors, accuracy, is_expensive, at_limit)
        if (error_ratio <= 1.0 and (is_expensive or accuracy.random)) or (tentative and is_expensive):
            return likelihood, errors
        if at_limit:
            raise _build_convergence_error(likelihood, errors)
        # Noise falls no faster than 1 / nodes, so levels can be skipped; quadrature may converge at once.
        max_step = (
            math.log2((0.6 if is_expensive else _RANDOM_BUDGET_FRACTION) / max(accuracy.node_budget_fraction, 1e-9))
            + 1.0
        )
        step = max(int(min(math.log2(error_ratio) + 1.0, max_step, 3.0)), 1) if accuracy.random else 1
        likelihood = Likelihood(model, likelihood.level + step)


def _get_estimator(likelihood: Likelihood) -> QuadratureErrorEstimator:
    estimator = likelihood.model.compiled.get("error_estimator")
    if estimator is None or estimator.likelihood is not likelihood:
        estimator = likelihood.model.compiled["error_estimator"] = QuadratureErrorEstimator(likelihood)
    return estimator


def _get_node_budget_fraction(likelihood: Likelihood) -> float:
    return sum(accuracy.node_budget_fraction for _, accuracy in likelihood.inexact)


def _compute_tolerance(count: float) -> float:
    """A quarter of the documented bound on log weight differences: 0.001 at n = 1, rising to 0.01 at n = 10,000."""
    return 0.25 * min(0.001 * max(count, 1.0) ** 0.25, 0.01)


def _compute_error_ratio(errors: LogWeightErrors, accuracy: Accuracy, is_expensive: bool, at_limit: bool) -> float:
    """By what factor the errors are too large for nodes that cannot meet the tolerance of quadrature."""
    if not is_expensive:
        return max(errors.spread, 0.5 * errors.evidence) / _TIGHT_TOLERANCE
    # Noise in the evidence grows with n and is reported. A bias is a sign that the rule has not converged.
    return max(errors.spread, 0.0 if accuracy.random and at_limit else abs(errors.bias)) / (
        _LIMIT_TOLERANCE if at_limit else _LOOSE_TOLERANCE
    )


def _is_diverging(biases: list[float], is_expensive: bool) -> bool:
    """Whether successive levels shift the expectation in one direction, by amounts that do not decrease."""
    recent = biases[-4:]
    if len(recent) < 4 or not all(abs(bias) > 1e-4 for bias in recent):
        return False
    ratios = [math.inf if math.isinf(later) else later / earlier for earlier, later in pairwise(recent)]
    # A slow start can look like growth, so that counts only late. Equal steps are unmistakable.
    return all(ratio > 0.9 if is_expensive else abs(ratio - 1.0) < 0.03 for ratio in ratios)


def _format_labels(likelihood: Likelihood) -> str:
    ranked = sorted(likelihood.inexact, key=lambda pair: -pair[1].node_budget_fraction)
    return " or ".join(statement.label for statement, _ in ranked[:3])


def _build_divergence_error(likelihood: Likelihood) -> ModelError:
    return ModelError(
        f"{_format_labels(likelihood)}: the expectation diverges, or rests on values further out in the observed "
        "distribution than float64 can tell apart. Use a likelihood with heavier tails, such as sy.StudentT, or "
        "truncate the observed distribution"
    )


def _build_convergence_error(likelihood: Likelihood, errors: LogWeightErrors) -> InferenceError:
    return InferenceError(
        f"{_format_labels(likelihood)}: the average over the observed distribution has not settled at the limit of "
        f"{MAX_NODES:,} nodes or {MAX_DRAWS:,} draws (fewer for vectors and sy.apply); its error still moves log "
        f"weights by {max(errors.spread, abs(errors.bias)):.2g}. The expectation may diverge, or a Sampler may need "
        "its lower= and upper=. Otherwise lower n, smooth any jump in the term, or pass fixed draws as sy.Empirical"
    )


def _extrapolate_weight_error(
    result: FitResult, test_particles: ValidationParticles, errors: LogWeightErrors
) -> np.ndarray:
    """An error for every particle, linear in its quantities, that shifts each mean as far as the components do."""
    arrays = [array.reshape(len(array), -1) for array in result.values.values()]
    columns = [array[:, i] for array in arrays for i in range(min(array.shape[1], _MAX_FEATURES))]
    roots = np.sqrt(test_particles.masses)
    with np.errstate(all="ignore"):
        features = np.array([np.where(roots > 0, column[test_particles.rows], 0.0) for column in columns], float)
        centres = features @ test_particles.masses
        features = (features - centres[:, None]) * roots
        scales = np.linalg.norm(features, axis=1)
        used = np.flatnonzero((scales > 0) & (scales < math.inf))[:_MAX_FEATURES]
        weight_error = np.zeros(len(result.weights))
        if used.size:
            features = features[used] / scales[used, None]
            shifts = features @ (errors.components * roots).T
            # One vector cannot hold several independent errors: it takes their sizes, with the signs of the largest.
            sizes = np.copysign(np.linalg.norm(shifts, axis=1), np.linalg.svd(shifts, full_matrices=False)[0][:, 0])
            slopes = np.linalg.lstsq(features @ features.T, sizes, rcond=1e-3)[0] / scales[used]
            for i, slope in zip(used, slopes, strict=True):
                weight_error += slope * (columns[i] - centres[i])
    return np.nan_to_num(weight_error, copy=False, posinf=0.0, neginf=0.0)
