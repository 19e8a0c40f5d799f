"""Weighted draws from a model's prior, and the arrays that a result keeps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..density.failures import build_invalid_weight_error
from ..density.likelihood import Likelihood
from ..graph import Node
from ..modelling import Model, Unknown, check_all_observed
from ..random_streams import Key
from ..results.weights import Totals, compute_totals


class Draws(NamedTuple):
    """Particles as the evaluator returns them: a float64 array for each of the model's quantities."""

    arrays: Sequence[np.ndarray]
    log_weights: np.ndarray
    totals: Totals


def draw_prior(likelihood: Likelihood, particles: int, key: Key, threads: int, first: int = 0) -> Draws:
    """Particles `first` onwards, weighted by the likelihood. `first` is a multiple of the block size."""
    model = likelihood.model
    if (plan := model.compiled.get(("prior", likelihood.level))) is None:
        check_all_observed(model)
        values = [*(quantity.node for quantity in model.quantities), likelihood.log_weight]
        plan = likelihood.build_plan(values, {unknown.node: unknown.draw for unknown in model.unknowns})
        model.compiled["prior", likelihood.level] = plan
    *arrays, log_weights = plan.run(particles, None, key, threads, first)
    sums = compute_totals(log_weights, threads)
    if sums.invalid:
        raise build_invalid_weight_error(likelihood, get_unknown_inputs(model, arrays, [sums.peak_index]))
    return Draws(arrays, log_weights, sums)


def get_unknown_inputs(model: Model, arrays: Sequence[np.ndarray], rows: Any = slice(None)) -> dict[Node, np.ndarray]:
    """Some rows of the unknowns, as the inputs of a plan. `arrays` has one array for each quantity."""
    return {
        quantity.node: np.asarray(array[rows], dtype=float).reshape(-1, quantity.node.size)
        for quantity, array in zip(model.quantities, arrays, strict=True)
        if type(quantity) is Unknown
    }


def name_values(model: Model, arrays: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """The values of a result. Discrete unknowns become int64 and conditions bool."""
    values = {}
    for quantity, array in zip(model.quantities, arrays, strict=True):
        if type(quantity) is Unknown and quantity.prior.discrete:
            array = as_integers(array)
        elif getattr(quantity.node, "boolean", False):
            array = array.astype(bool)
        values[quantity.name] = array
    return values


def as_integers(array: np.ndarray) -> np.ndarray:
    """Integer values as int64, unless some are too large for it. NaN, which only has weight 0, becomes 0."""
    if not (array.min() > -(2.0**63) and array.max() < 2.0**63):
        if (np.abs(array) >= 2.0**63).any():
            return array
        array = np.nan_to_num(array)
    return array.astype(np.int64)
