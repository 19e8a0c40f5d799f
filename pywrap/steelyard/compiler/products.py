"""Prepares sums of weighted logarithms for the likelihood product, which takes neighbours of equal weight together."""

from typing import Any

import numpy as np

from ..graph import Node, get_shape, push_down_index

LOGARITHMS = ("log", "log1p", "logaddexp")
# Sorting pays if there are this many data for each distinct weight.
_MIN_RUN_LENGTH = 24


def match_weighted_term(term: Node) -> tuple[Any, Node] | None:
    """The two factors of a term that is a weight for each datum times a logarithm or an exponential."""
    if term.op == "mul":
        for weight, other in (term.args, term.args[::-1]):
            if type(other) is Node and other.op in (*LOGARITHMS, "exp") and get_shape(weight) == other.shape:
                return np.ravel(weight) if type(weight) is np.ndarray else weight, other
    return None


def sort_by_weight(weight: Any, term: Node) -> tuple[Any, Node]:
    """The same sum of weight * term, with the data sorted by weight if the term is a logarithm and weights repeat."""
    columns = [arg for arg in (weight.args if type(weight) is Node else [weight]) if type(arg) is np.ndarray]
    if term.op not in LOGARITHMS or len(columns) != 1 or not _MIN_RUN_LENGTH <= columns[0].size == term.size:
        return weight, term
    key = columns[0].ravel()
    if len(np.unique(key[:4096])) * _MIN_RUN_LENGTH > len(key[:4096]):
        return weight, term
    order = np.argsort(key)
    pair = push_down_index(weight, order) if type(weight) is Node else key[order], push_down_index(term, order)
    return (weight, term) if any(part is None for part in pair) else pair
