"""Leave-one-out cross-validation by Pareto-smoothed importance sampling, with repairs where that is unreliable."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._core.threads import get_thread_count
from ..compiler import Plan
from ..errors import InferenceError
from ..graph import Node, broadcast_to
from ..modelling import Model
from ..observations import Censored, Report
from ..random_streams import create_generator
from ..results import WeightedSample
from ..results.arrays import as_count
from .local_effects import PROBE_COUNT, find_local_effects, integrate_local_effects
from .observed_terms import Inputs, draw_inputs, get_inputs
from .pointwise import PointwiseLikelihood

# Fits a model, with the evidence if the second argument is true.
Refit = Callable[[Model, bool, np.random.Generator], Any]

_MAX_PARETO_K = 0.7
# With many observations the Monte Carlo error of elpd is far below its standard error, so fewer particles suffice.
_MAX_FULL_VALUES, _MIN_SUBSAMPLE_SIZE = 2**25, 4096
_INTEGRATION_DRAW_COUNTS = (32, 256)
# Above this error, two posteriors overlap too little for bridge sampling, and their evidences are tried.
_MAX_BRIDGE_ERROR = 0.1


class LooResult(NamedTuple):
    """The result of `Posterior.compute_loo`. Each array has an entry for each observation.

    Attributes
    ----------
    elpd, se : float
        The sum of `pointwise`, and its standard error over data sets; NaN for a single observation.
    p_loo : float
        The effective number of parameters.
    pointwise, mcse : ndarray
        The log density of each observation given all the others, and its Monte Carlo error.
    pareto_k : ndarray
        Of the importance ratios that gave `pointwise`; 0 after a refit.
    initial_pareto_k : ndarray
        Before any repair. It is high for an influential observation.
    method : ndarray of str
        "psis", "integrated" or "refit".
    labels : list of str
    """

    elpd: float
    se: float
    p_loo: float
    pointwise: np.ndarray
    mcse: np.ndarray
    pareto_k: np.ndarray
    initial_pareto_k: np.ndarray
    method: np.ndarray
    labels: list[str]

    def __repr__(self) -> str:
        methods = ", ".join(
            f"{n:,} {name}" for name, n in zip(*np.unique(self.method, return_counts=True), strict=True)
        )
        return f"LOO: elpd {self.elpd:.2f} ± {self.se:.2f}, p_loo {self.p_loo:.1f}; observations: {methods}"


def compute_sum_error(values: np.ndarray) -> float:
    """The standard error of a sum of independent, identically distributed values."""
    return math.sqrt(len(values) * values.var(ddof=1)) if len(values) > 1 else math.nan


def compute_loo(
    sample: WeightedSample, model: Model, name: str | None, rng: Any, max_refits: int, refit: Refit
) -> LooResult:
    """See `Posterior.compute_loo`."""
    max_refits = 0 if isinstance(max_refits, int) and max_refits == 0 else as_count(max_refits, "max_refits", 10**9)
    pointwise, generator = PointwiseLikelihood(sample, model, name), create_generator(rng, "compute_loo")
    inputs, weights, ess = _select_particles(sample, model, pointwise.row_count)
    log_weights, size = np.log(weights), len(weights)
    # Dependent particles need a longer tail, and have a larger error.
    variance_factor = max(1 / (weights @ weights) / ess, 1.0)
    tail_length = int(min(0.2 * size, math.ceil(3 * math.sqrt(size * variance_factor))))
    max_k = min(1 - 1 / math.log10(max(size, 2)), _MAX_PARETO_K)

    def smooth(values: np.ndarray) -> np.ndarray:
        return _core.weights.compute_psis_loo(
            np.ascontiguousarray(values.T), log_weights, tail_length, get_thread_count()
        )

    estimates = np.vstack([smooth(values) for _, values in pointwise.evaluate_chunks(inputs, size)])
    elpd, pareto_k, mcse, log_density = estimates.T
    probes = draw_inputs(sample, model, PROBE_COUNT)
    is_bounding = _find_bounding_rows(pointwise, probes)
    initial_k, method = pareto_k.copy(), np.full(len(elpd), "psis", "U10")
    if not (pareto_k <= max_k).all():
        masks, has_effect = find_local_effects(pointwise, probes, generator)
        # The estimate of k is noisy, so all rows with an effect of their own are integrated once any needs it.
        is_pending = has_effect & (has_effect & ~(pareto_k <= max_k)).any()
        for draw_count in _INTEGRATION_DRAW_COUNTS:
            for rows in pointwise.split_rows(np.flatnonzero(is_pending), size):
                values = integrate_local_effects(pointwise.build_values(rows), masks, inputs, draw_count, generator)
                estimates[rows, :3], method[rows] = smooth(values)[:, :3], "integrated"
            is_pending &= ~(pareto_k <= max_k)
    mcse *= math.sqrt(variance_factor)
    (rows,) = np.nonzero(~(pareto_k <= max_k) | ~np.isfinite(elpd) | is_bounding)
    if len(rows) > max_refits:
        raise InferenceError(
            f"importance sampling is unreliable (Pareto k above {max_k:.2f}) for {len(rows):,} observations, such as "
            f"{pointwise.labels[rows[0]]}. Each needs a refit, but max_refits is {max_refits}; increase it"
        )
    for row in rows.tolist():
        elpd[row], mcse[row] = _estimate_by_refit(sample, pointwise, row, refit, generator)
        pareto_k[row], method[row] = 0.0, "refit"
    totals = float(elpd.sum()), compute_sum_error(elpd), float((log_density - elpd).sum())
    return LooResult(*totals, elpd.copy(), mcse.copy(), pareto_k.copy(), initial_k, method, pointwise.labels)


def _select_particles(sample: WeightedSample, model: Model, row_count: int) -> tuple[Inputs, np.ndarray, float]:
    """The unknowns, weights and effective number of the particles of positive weight, or of a subsample."""
    (particles,) = np.nonzero(sample.weights)
    size = max(_MAX_FULL_VALUES // row_count, _MIN_SUBSAMPLE_SIZE)
    if len(particles) > 2 * size:
        return draw_inputs(sample, model, size), np.full(size, 1 / size), 1 / (1 / size + 1 / sample.ess)
    return get_inputs(sample, model, particles), sample.weights[particles], sample.ess


def _find_bounding_rows(pointwise: PointwiseLikelihood, probes: dict[Node, np.ndarray]) -> np.ndarray:
    """The rows nearest to an unknown bound of the support, like the maximum under Uniform(0, b).

    Without such a row the posterior extends to where it has no particle, which Pareto k cannot detect.
    """
    is_bounding = np.zeros(pointwise.row_count, bool)
    for index, term in enumerate(pointwise.terms):
        assert term.dist is not None
        observed, shape = term.observed, pointwise.counts[index].shape
        for side, bound in enumerate(() if term.dist.event_shape else term.dist._get_declared_support()):
            if type(bound) is not Node or bound.depends_on_given:
                continue
            values = (observed.upper, observed.lower)[side] if isinstance(observed, Censored) else observed
            if isinstance(values, Report) or type(values) is Node:
                is_bounding[pointwise.offsets[index]] = True
                continue
            (bounds,) = Plan([broadcast_to(bound, shape)]).run(PROBE_COUNT, probes)
            gaps = abs(bounds - values).reshape(PROBE_COUNT, -1)[:, pointwise.indices[index]]
            is_bounding[pointwise.offsets[index] + gaps.argmin(axis=1)] = True
    return is_bounding


def _estimate_by_refit(
    sample: Any, pointwise: PointwiseLikelihood, row: int, refit: Refit, generator: np.random.Generator
) -> tuple[float, float]:
    """The row's log predictive density, which is the log ratio of the evidences with and without it, and its error."""
    model, plan = pointwise.remove_row(row), Plan([pointwise.build_values(np.array([row]))])
    try:
        fits = sample, refit(model, False, generator)
    except InferenceError as error:
        raise InferenceError(f"the refit without {pointwise.labels[row]} failed: {error}") from None
    log_likelihoods = [
        np.where(fit.weights > 0, plan.run(len(fit), get_inputs(fit, model))[0].ravel(), -np.inf) for fit in fits
    ]
    estimate = _solve_bridge(fits, log_likelihoods)
    if not estimate[1] <= _MAX_BRIDGE_ERROR and math.isfinite(sample.log_evidence):
        fit = refit(model, True, generator)
        if (evidence_error := math.hypot(sample.log_evidence_se, fit.log_evidence_se)) < estimate[1]:
            return sample.log_evidence - fit.log_evidence, evidence_error
    return estimate


@np.errstate(all="ignore")
def _solve_bridge(fits: tuple[Any, Any], log_likelihoods: list[np.ndarray]) -> tuple[float, float]:
    """Bridge sampling between the full and the reduced posterior (Meng and Wong 1996), solved by bisection."""
    finite = np.concatenate([values[np.isfinite(values)] for values in log_likelihoods])
    lower, upper = max(finite.min(), log_likelihoods[0].max() - 1e6) - 40.0, finite.max() + 40.0
    for _ in range(50):
        middle = 0.5 * (lower + upper)
        terms = [
            1 / (1 + np.exp(sign * (values - middle))) for sign, values in zip((1, -1), log_likelihoods, strict=True)
        ]
        means = [float(fit.weights @ values) for fit, values in zip(fits, terms, strict=True)]
        lower, upper = (middle, upper) if means[0] < means[1] else (lower, middle)
    if not min(means) > 0:
        return float(middle), math.inf
    errors = [fit.mcse(values) / mean for fit, values, mean in zip(fits, terms, means, strict=True)]
    # With under a few effective particles in the overlap, the error is itself unreliable.
    has_overlap = means[0] * min(fit.ess for fit in fits) > 5
    return float(middle), math.hypot(*errors) if has_overlap else math.inf
