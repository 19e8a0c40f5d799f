"""Whether weighted draws are reliable, and whether there are enough of them."""

from collections.abc import Sequence

import numpy as np

from .. import _core
from ..results import pareto_k
from ..results.weights import Totals, Weights
from .settings import Settings


def compute_weight_ratio(totals: Totals) -> float:
    """The largest weight over the size-biased mean weight, Σw² / Σw."""
    return totals.ess / (1 + totals.rest)


def estimate_pareto_k(log_weights: np.ndarray, totals: Totals, settings: Settings) -> float:
    """Pareto k if the largest weight stands out or few draws are effective, and otherwise 0."""
    is_needed = compute_weight_ratio(totals) >= settings.dominant_weight_ratio or totals.ess < 100
    return pareto_k(log_weights) if is_needed else 0.0


def compute_relative_errors(quantities: Sequence[np.ndarray], weights: np.ndarray, ess: float) -> tuple[float, float]:
    """Over all elements, the largest squared error of a mean over the variance, and of a variance over its square.

    The draws are independent. `weights` sum to 1, and their squares to 1 / `ess`.
    """
    errors = [(0.0, 0.0)]
    for array in quantities:
        rows = np.ascontiguousarray(array.reshape(len(array), -1).T, dtype=float)
        errors.append(_core.population.compute_relative_errors(rows, weights, ess))
    return max(error for error, _ in errors), max(error for _, error in errors)


def compute_sample_size_factor(
    quantities: Sequence[np.ndarray], log_weights: np.ndarray, totals: Totals, target_ess: float, settings: Settings
) -> float:
    """The factor by which independent weighted draws must grow; at most 1 if there are enough.

    Kish's ESS overstates the precision of a quantity whose tail is heavy or holds the large weights.
    """
    if totals.ess < 0.9 * target_ess:
        return target_ess / max(totals.ess, 1.0)
    weights = Weights.from_log(log_weights, 1, totals).compute_normalized()
    mean_error, variance_error = compute_relative_errors(quantities, weights, totals.ess)
    return max(target_ess * mean_error, compute_variance_factor(variance_error, totals.ess, target_ess, settings))


def compute_variance_factor(variance_error: float, ess: float, target_ess: float, settings: Settings) -> float:
    """The growth factor that reaches `target_ess`, and makes a variance with this squared relative error precise."""
    error_ratio, factor = target_ess * variance_error / 2, target_ess / ess
    # A large `target_ess` already gives a rare event enough draws.
    max_factor = min(max(settings.rare_event_ess / target_ess, 4.0), settings.max_sample_size_factor)
    return max(
        factor,
        min(error_ratio / settings.variance_error_ratio, 4.0 * factor),
        min(error_ratio / settings.rare_variance_error_ratio, max_factor * factor),
    )
