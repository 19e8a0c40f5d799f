"""Turns a sampler's weighted draws into equally weighted particles in random order."""

import math

import numpy as np

from ..memory import check_memory
from ..random_streams import create_generator
from ..results.fit_result import FitResult
from ..results.parent_diagnostics import ParentDiagnostics
from ..results.weights import Weights
from ..samplers.diagnostics import compute_relative_errors
from .zero_weights import drop_zero_weight_particles

# Rounding each weight to a number of copies adds less variance with more copies. The count doubles this many times.
_MAX_DOUBLINGS = 4


def resample_result(result: FitResult, ess: int, generator: np.random.Generator) -> FitResult:
    """Systematic resampling to enough particles that `ess` of them are still effective.

    Copies of a draw form a family, so the sample's `ess` and `mcse` describe the particles returned.
    """
    result = drop_zero_weight_particles(result)
    weights, families, parent = result.weights, result.families, result.parent_diagnostics
    # The order depends on the draws too, or the rows of two similar fits with one seed would be correlated.
    fingerprint = b"".join([array[-4:].tobytes()[:256] for array in result.values.values()][:16]).hex()
    generator = create_generator(generator, f"resample {fingerprint} {weights.totals.ess}")
    if weights.raw.min() == weights.raw.max():
        rows = generator.permutation(len(weights))
        families = None if families is None else families[rows]
    else:
        rows = generator.permutation(_select_rows(result, ess, generator))
        families = rows if families is None else families[rows]
        sample = result._replace(families=None).to_sample()
        parent = ParentDiagnostics(weights.totals.ess, sample.pareto_k, False, sample.heavy_tailed)
    return FitResult(
        {name: array.T.take(rows, axis=-1).T for name, array in result.values.items()},
        Weights.equal(len(rows), weights.threads),
        families,
        None if result.weight_error is None else result.weight_error[rows],
        parent,
        result.evidence,
    )


def _select_rows(result: FitResult, ess: int, generator: np.random.Generator) -> np.ndarray:
    weights, width = result.weights, 2 + sum(array[0].size for array in result.values.values())
    if result.families is not None:
        # Interleaved chains could fall in step with the evenly spaced positions.
        order = result.families.argsort(kind="stable")
        ordered = Weights(weights.raw[order], weights.shift, weights.totals, weights.threads)
        return order[ordered.resample(len(weights), generator.random())]
    count = math.ceil(2 * weights.totals.ess)
    for _ in range(_MAX_DOUBLINGS + 1):
        check_memory(count, width, "ask for a smaller ess, or pass resample=False")
        rows = weights.resample(count, generator.random())
        fractions = np.bincount(rows, minlength=len(weights)) / count
        concentration = float(fractions @ fractions)
        mean_error = compute_relative_errors(list(result.values.values()), fractions, 1 / concentration)[0]
        if ess * mean_error <= 1 - concentration:
            break
        count *= 2
    return rows
