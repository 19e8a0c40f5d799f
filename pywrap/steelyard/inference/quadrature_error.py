"""Measures, on a few particles, how far the nodes of one level are from the true expectations."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from ..density.cubature import Accuracy
from ..density.expectation import count_observations
from ..density.likelihood import Likelihood
from ..graph import Node
from ..observations.observed_distribution import REPLICATES
from ..results.weights import Weights

_BULK_COUNT, _TAIL_COUNT, _TYPICAL_COUNT, _MAX_EXTREMES = 160, 64, 32, 16
_MAX_SCANNED, _MAX_SELECTED = 2**15, 2**12
# Log weights _MAX_DEFICIT below the largest are ignored; past _STRICT_DEFICIT the tolerance grows.
_MAX_DEFICIT, _STRICT_DEFICIT = 24.0, 8.0
_NODES_PER_COUNT, _MIN_SEARCHED = 16, 2**14
# An enlarged set of random nodes has found a rare event if it moves log weights by this many standard errors.
_Z_SCORE_THRESHOLD = 4.0


class ValidationParticles(NamedTuple):
    """Particles at which to measure.

    `masses` weights them to represent the posterior. Those without mass come from its tails, or are
    `typical` of a user's own particles. `log_weight_deficits` is the largest log weight minus that of each.
    """

    rows: np.ndarray
    inputs: Mapping[Node, np.ndarray]
    masses: np.ndarray
    log_weight_deficits: np.ndarray
    typical: np.ndarray

    @classmethod
    def from_weights(
        cls, weights: Weights, values: Mapping[Node, np.ndarray], typical: int = 0, extra_indices: Sequence[int] = ()
    ) -> Self:
        step = -(-len(weights) // _MAX_SCANNED)
        bulk_indices, typical_indices = (
            weights.resample(_BULK_COUNT, 0.5),
            np.linspace(0, len(weights) - 1, typical).astype(int),
        )
        log_weight_deficits = _compute_deficits(weights, slice(None, None, step))
        # A power of the weights reaches about twice as many standard deviations out.
        tempered_cdf = np.cumsum(np.where(log_weight_deficits < _MAX_DEFICIT, np.exp(-0.25 * log_weight_deficits), 0.0))
        tail_indices = step * np.searchsorted(
            tempered_cdf, (np.arange(_TAIL_COUNT) + 0.5) / _TAIL_COUNT * tempered_cdf[-1]
        )
        rows = np.unique(np.concatenate([bulk_indices, tail_indices, typical_indices, np.array(extra_indices, int)]))
        inputs = {node: np.asarray(array[rows], float).reshape(-1, node.size) for node, array in values.items()}
        masses = np.bincount(np.searchsorted(rows, bulk_indices), minlength=len(rows)) / _BULK_COUNT
        return cls(rows, inputs, masses, _compute_deficits(weights, rows), np.searchsorted(rows, typical_indices))

    @classmethod
    def from_log_likelihoods(cls, log_likelihoods: np.ndarray, values: Mapping[Node, np.ndarray]) -> Self:
        """Test particles among a user's own particles, from an even selection, its extremes and the maximum."""
        step = -(-len(log_likelihoods) // _MAX_SELECTED)
        rows = np.append(np.arange(0, len(log_likelihoods), step), log_likelihoods.argmax())
        selected = {node: array[rows] for node, array in values.items()}
        near = np.flatnonzero(log_likelihoods[rows] >= log_likelihoods[rows[-1]] - _STRICT_DEFICIT)
        columns = [array[near, :_MAX_EXTREMES] for array in selected.values()]
        extreme_indices = [
            row for array in columns for pick in (np.argmin, np.argmax) for row in near[pick(array, axis=0)]
        ]
        return cls.from_weights(Weights.from_log(log_likelihoods[rows], 1), selected, _TYPICAL_COUNT, extreme_indices)


def _compute_deficits(weights: Weights, rows: slice | np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return -np.log(weights.raw[rows]) if weights.shift is None else weights.shift - weights.raw[rows]


class LogWeightErrors(NamedTuple):
    """The error of the log weights at the test particles.

    Attributes
    ----------
    components : ndarray
        Independent sources of error, one in each row, with a column for each test particle.
    worst : float
        The largest deterministic error. It counts for less where the weight is negligible.
    bias : float
        Its posterior mean, with a sign. It is infinite if finer nodes give all test particles weight zero.
    spread : float
        The posterior sd of all error, which bounds the shift of any posterior mean in units of its sd.
    evidence : float
        The error of the log evidence.
    """

    components: np.ndarray
    max_error: float
    bias: float
    spread: float
    evidence: float


class QuadratureErrorEstimator:
    """A likelihood, with those that it is compared to.

    They are one with finer quadrature and, for random nodes, the replicates and perhaps one with many more nodes.
    `count` is how many observations the approximate terms represent.
    """

    def __init__(self, likelihood: Likelihood) -> None:
        model, level = likelihood.model, likelihood.level
        self.likelihood, self.accuracy = likelihood, Accuracy()
        for _, accuracy in likelihood.inexact:
            self.accuracy |= accuracy
        variants = [likelihood, Likelihood(model, level, extra=3 if self.accuracy.node_budget_fraction < 0.5 else 1)]
        variants += [Likelihood(model, level, replicate=i) for i in range(REPLICATES * self.accuracy.random)]
        terms = [statement for statement, _ in likelihood.inexact if hasattr(statement, "parts")]
        self.count = sum(count_observations(*part) for term in terms for part in term.parts)
        if self.accuracy.random:
            # Replicates agree, wrongly, when all of them have missed a rare event. It matters from about 1 / count.
            required_steps = math.ceil(
                math.log2(max(_NODES_PER_COUNT * self.count, _MIN_SEARCHED) * self.accuracy.probability_resolution)
            )
            if (steps := min(required_steps, int(-math.log2(self.accuracy.node_budget_fraction)))) > 0:
                variants.append(Likelihood(model, level + steps))
        self.plans = [variant.build_plan([variant.log_weight]) for variant in variants]

    def compute_log_weights(self, test_particles: ValidationParticles, threads: int) -> np.ndarray:
        return np.array(
            [plan.run(len(test_particles.rows), test_particles.inputs, threads=threads)[0] for plan in self.plans]
        )


@np.errstate(all="ignore")
def estimate_errors(
    log_weights: np.ndarray, initial: np.ndarray, test_particles: ValidationParticles
) -> LogWeightErrors:
    """Compare an estimator's log weights. `initial` is their first row at the level of the test particles' run."""
    (current, finer), replicates, enlarged = (
        log_weights[:2],
        log_weights[2 : 2 + REPLICATES],
        log_weights[2 + REPLICATES :],
    )
    # Test particles whose weight is negligible at this level no longer represent the posterior.
    shift = np.nan_to_num(current - initial, nan=-math.inf, posinf=0.0, neginf=-math.inf)
    decrease = np.nan_to_num(np.maximum(np.median(shift[test_particles.masses > 0]) - shift, 0.0), nan=math.inf)
    masses = np.where(decrease < _MAX_DEFICIT, test_particles.masses, 0.0)
    masses, log_weight_deficits = masses / max(masses.sum(), 1e-300), test_particles.log_weight_deficits + decrease
    error = finer - current
    error[abs(error) < 1e-13 * abs(current)] = 0.0
    is_nonfinite = ~np.isfinite(error)
    max_error = np.where(is_nonfinite, math.inf, abs(error)) / np.maximum(log_weight_deficits / _STRICT_DEFICIT, 1.0)
    max_error = max_error[log_weight_deficits < _MAX_DEFICIT].max(initial=0.0)
    if (typical := test_particles.typical[~is_nonfinite[test_particles.typical]]).size:
        max_error = max(max_error, 0.25 * np.median(abs(error[typical])))
    noise = (replicates - replicates.sum(axis=0) / REPLICATES) / math.sqrt(REPLICATES * (REPLICATES - 1))
    components = np.vstack([error, noise, enlarged - current])
    components[~np.isfinite(components) | (masses == 0)] = 0.0
    if masses[~is_nonfinite].sum() < 0.5:
        return LogWeightErrors(components, math.inf, -math.inf, math.inf, math.inf)
    means = components @ masses
    variances = np.square(components - means[:, None]) @ masses
    if len(enlarged) and all(each[-1] <= _Z_SCORE_THRESHOLD**2 * each[:-1].sum() for each in (variances, means**2)):
        components, means, variances = components[:-1], means[:-1], variances[:-1]  # The replicates have counted it.
    spread = math.sqrt(variances.sum())
    # Cutting off a fraction of the posterior moves a mean by about twice that fraction of its sd.
    truncated_mass = masses[is_nonfinite].sum()
    return LogWeightErrors(
        components,
        float(max_error),
        means[0] - truncated_mass,
        spread + 2.0 * truncated_mass,
        math.hypot(*means, truncated_mass),
    )
