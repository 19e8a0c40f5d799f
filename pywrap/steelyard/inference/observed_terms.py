"""The observations of a model, and the posterior draws at which they are evaluated after a fit."""

from typing import Any

import numpy as np

from ..errors import ModelError
from ..graph import Node
from ..labels import format_element_index
from ..modelling import Model, Term
from ..modelling.counts import check_counts
from ..observations import Censored, Report
from ..observations.points import get_points_shape
from ..random_streams import create_generator
from ..results import WeightedSample, systematic_resample
from .predict import find_observations

Inputs = dict[Node, np.ndarray]


def select_observations(model: Model, name: str | None) -> list[Term]:
    """The `observe` statements called `name`, or all of them, without those that have no data."""
    terms = model.terms if name is None else find_observations(model, name)
    return [term for term in terms if term.dist is not None and term.parts]


def get_term_labels(terms: list[Term]) -> list[str]:
    """Statements that share a name, as in a loop, are numbered."""
    names = [term.name or term.label for term in terms]
    indices: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        indices.setdefault(name, []).append(index)
    for name, group in indices.items():
        for number, index in enumerate(group if len(group) > 1 else ()):
            names[index] = f"{name}[{number}]"
    return names


def format_row_label(term: Term, label: str, flat_index: int, shape: tuple[int, ...]) -> str:
    """`label` with the row's subscripts, which are the statement's `coords` where it has any."""
    return f"{label}[{format_element_index(term.coords, np.unravel_index(flat_index, shape))}]" if shape else label


def get_row_counts(term: Term) -> np.ndarray:
    """How many times each point or interval counts, 0 if it is masked. A histogram or a summary is a single row."""
    dist, observed = term.dist, term.observed
    assert dist is not None
    if isinstance(observed, Report):
        # A report already includes an `n` that has a count for each entry.
        count = float(np.ravel(term.n)[0]) if np.size(term.n) == 1 else 1.0
        counts = observed.counts if isinstance(observed, Censored) else 1.0
        return np.broadcast_to(count * counts, observed.get_counts_shape(dist))
    shape = get_points_shape(dist, observed)
    counts = np.broadcast_to(check_counts(term.n, shape), shape)
    if type(observed) is Node:
        return counts
    return np.where(np.isnan(observed).any(axis=tuple(range(-len(dist.event_shape), 0))), 0.0, counts)


def get_inputs(sample: WeightedSample, model: Model, rows: Any = slice(None)) -> Inputs:
    """Some particles' unknowns, as the inputs of a plan."""
    if missing := [unknown.name for unknown in model.unknowns if unknown.name not in sample.names]:
        raise ModelError(f"the sample has no values of the model's unknowns {missing[:20]}")
    return {
        unknown.node: np.asarray(sample[unknown.name][rows], dtype=float).reshape(-1, unknown.node.size)
        for unknown in model.unknowns
    }


def draw_inputs(sample: WeightedSample, model: Model, size: int) -> Inputs:
    """`size` equally weighted draws, which are the same in each call."""
    # A shuffle keeps evenly spaced indices from aliasing with interleaved chains.
    order = create_generator(0, "draws after a fit").permutation(len(sample))
    return get_inputs(sample, model, order[systematic_resample(sample.weights[order], size, 0.5)])
