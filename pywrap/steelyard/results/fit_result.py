"""The record that every fitting method returns, and that a `Posterior` wraps."""

import math
from typing import NamedTuple

import numpy as np

from .moments import compute_means
from .parent_diagnostics import NO_PARENT, ParentDiagnostics
from .quantity import Quantity
from .sample import WeightedSample
from .storage import Evidence
from .weights import Totals, Weights


class FitResult(NamedTuple):
    """Weighted draws of a model's quantities, with the evidence."""

    values: dict[str, np.ndarray]
    weights: Weights
    families: np.ndarray | None
    weight_error: np.ndarray | None
    parent_diagnostics: ParentDiagnostics
    evidence: Evidence

    def to_sample(self) -> WeightedSample:
        """A sample that shares these arrays, for computing statistics."""
        return WeightedSample._from_parts(*self[:5])


def create_fit_result(
    values: dict[str, np.ndarray],
    log_weights: np.ndarray,
    *,
    route: str,
    log_evidence: float | None = None,
    log_evidence_se: float | None = None,
    families: np.ndarray | None = None,
    weight_error: np.ndarray | None = None,
    threads: int | None = None,
    totals: Totals | None = None,
) -> FitResult:
    """Wrap the arrays without copying them. The parameters are those of `Posterior`."""
    weights = Weights.from_log(log_weights, threads, totals)
    if log_evidence is None:
        log_evidence = weights.totals.log_sum - math.log(len(log_weights))
    if log_evidence_se is None:
        log_evidence_se = _estimate_log_mean_weight_error(weights, weight_error)
    evidence = Evidence(route, float(log_evidence), float(log_evidence_se))
    return FitResult(values, weights, families, weight_error, NO_PARENT, evidence)


def _estimate_log_mean_weight_error(weights: Weights, weight_error: np.ndarray | None) -> float:
    # By the delta method, var log mean(w) = var(w) / (N mean(w)²) = (N / ESS - 1) / (N - 1).
    size = len(weights)
    variance = max(size / weights.totals.ess - 1, 0.0) / (size - 1) if size > 1 else math.inf
    if weight_error is not None:
        variance += compute_means(Quantity("weight_error", weight_error, weights)).item() ** 2
    return math.sqrt(variance)
