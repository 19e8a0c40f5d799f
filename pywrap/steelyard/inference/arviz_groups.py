"""The observed data, pointwise log-likelihood and replicates, as ArviZ's groups of arrays."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import ModelError
from ..graph import Node
from ..modelling import Model, Term
from ..observations import Binned, Censored, Report, Summary
from ..results import WeightedSample
from ..results.arrays import find_unused_name
from .observed_terms import get_row_counts, select_observations
from .pointwise import compute_log_likelihood


def get_observed_columns(term: Term) -> dict[str, Any]:
    """The data of one statement, by the suffix of their variable's name."""
    observed = term.observed
    if isinstance(observed, Binned):
        return {"_edges": observed.edges, "_counts": observed.counts}
    if isinstance(observed, Censored):
        return {"_lower": observed.lower, "_upper": observed.upper}
    if isinstance(observed, Summary):
        columns = {"_n": observed.n, "_mean": observed.mean, "_sd": observed.sd, "_se": observed.se}
        columns |= {f"_q{level:g}": value for level, value in observed.quantiles.items()}
        return {suffix: value for suffix, value in columns.items() if value is not None}
    if isinstance(observed, Report) or type(observed) is Node:
        return {}
    assert term.dist is not None
    points = np.broadcast_to(observed, get_row_counts(term).shape + term.dist.event_shape)
    is_integer = term.dist.discrete and (points % 1 == 0).all() and (abs(points) < 2**53).all()
    return {"": points.astype(np.int64) if is_integer else points}


def _join_arrays(arrays: list[Any]) -> np.ndarray:
    """Stacked as `predict` does, or flattened if their shapes differ."""
    if len(set(map(np.shape, arrays))) > 1:
        return np.concatenate([np.ravel(array) for array in arrays])
    return np.stack(arrays) if len(arrays) > 1 else np.array(arrays[0])


def get_observation_coords(model: Model) -> dict[str, dict[str, list[Any]]]:
    """The labelled leading axes of each name that belongs to a single statement."""
    name_counts = Counter(term.name for term in model.terms)
    terms = [term for term in model.terms if term.name and name_counts[term.name] == 1]
    return {str(term.name): {axis.name: list(axis.labels) for axis in term.coords} for term in terms}


def build_observation_groups(
    draws: WeightedSample, model: Model, log_likelihood: bool, predict: Callable[[str], np.ndarray] | None
) -> dict[str, dict[str, np.ndarray]]:
    """Arrays by group and variable. Statements without a name form one variable, "observed"."""
    terms = select_observations(model, None)
    default_name = find_unused_name("observed", {term.name: None for term in terms if term.name})
    variables: dict[str, list[Term]] = {}
    for term in terms:
        variables.setdefault(term.name or default_name, []).append(term)
    groups: dict[str, dict[str, np.ndarray]] = {"observed_data": {}}
    for name, members in variables.items():
        tables = [get_observed_columns(term) for term in members]
        for suffix in dict.fromkeys(suffix for table in tables for suffix in table):
            groups["observed_data"][name + suffix] = _join_arrays([table.get(suffix, np.nan) for table in tables])
    if log_likelihood:
        values, groups["log_likelihood"] = compute_log_likelihood(draws, model, None), {}
        row_counts = [np.count_nonzero(get_row_counts(term)) for term in terms]
        variable_indices = {name: index for index, name in enumerate(variables)}
        owners = np.repeat([variable_indices[term.name or default_name] for term in terms], row_counts)
        for name, index in variable_indices.items():
            columns, points = values[:, owners == index], groups["observed_data"].get(name, np.empty(0))
            is_aligned = points.ndim and points.size == columns.shape[1]
            groups["log_likelihood"][name] = columns.reshape(-1, *points.shape) if is_aligned else columns
    if predict is not None:
        if not (names := [name for name in variables if name != default_name]):
            raise ModelError("posterior_predictive=True needs a named observation; pass name= to sy.observe")
        groups["posterior_predictive"] = {name: predict(name) for name in names}
    return {group: arrays for group, arrays in groups.items() if arrays}
