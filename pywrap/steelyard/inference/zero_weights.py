"""Particles of weight zero, whose values may be NaN or outside the range that the model's constraints guarantee."""

import math

import numpy as np

from ..modelling import Model, Record
from ..results.fit_result import FitResult
from ..results.weights import Weights


def drop_zero_weight_particles(result: FitResult) -> FitResult:
    """The same posterior and evidence, without the particles whose log weight is -inf."""
    weights = result.weights
    if weights.raw.min() > -math.inf:
        return result
    rows = np.flatnonzero(weights.raw > -math.inf)
    families, errors = (None if array is None else array[rows] for array in (result.families, result.weight_error))
    return result._replace(
        values={name: array.T.take(rows, axis=-1).T for name, array in result.values.items()},
        weights=Weights.from_log(weights.raw[rows], weights.threads),
        families=families,
        weight_error=errors,
    )


def fill_undefined(model: Model, values: dict[str, np.ndarray], log_weights: np.ndarray, peak_index: int) -> None:
    """Where a record is NaN on a particle of weight zero, write the value at `peak_index`.

    No statistic changes, and the array can then serve as the parameter of a distribution.
    """
    for quantity in model.quantities:
        array = values[quantity.name]
        if type(quantity) is Record and array.dtype == float and array.size and math.isnan(array.min()):
            undefined = np.isnan(array.T)
            undefined &= log_weights == -math.inf
            np.copyto(array.T, array[peak_index : peak_index + 1].T.copy(), where=undefined)
