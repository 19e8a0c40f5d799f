"""Computes a term once for each distinct row of its data, with the rows' weights added up."""

from typing import Any

import numpy as np

from ..graph import Node, find_ancestors, is_elementwise, push_down_index

_MIN_LENGTH = 16
# Rows are counted in a prefix first, so that data without repeats cost almost nothing.
_PREFIX_LENGTH = 64
# Weights cost a likelihood product some of its speed, so a cheap term has to shrink by more than a costly one.
_MIN_RATIOS = {"ufunc": 1.5, "logaddexp": 2.0, "exp": 2.0}
_MIN_CHEAP_RATIO = 8.0


def merge_equal_rows(node: Node, weights: Any) -> tuple[Node, Any]:
    """A shorter term and its weights with the same weighted sum, if enough rows are equal; otherwise the arguments."""
    if node.size < _MIN_LENGTH:
        return node, weights
    subgraph = find_ancestors([node], lambda other: other.size == node.size and is_elementwise(other))
    if (columns := _find_columns(subgraph, node.size)) is None:
        return node, weights
    min_ratio = min([_MIN_RATIOS.get(other.op, _MIN_CHEAP_RATIO) for other in subgraph])
    # Equal rows have equal hashes, and the check below guards against the converse failing.
    hashes = np.zeros(node.size, np.uint64)
    for column in columns:
        hashes = (hashes ^ (hashes >> np.uint64(29)) ^ column.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    if len(np.unique(hashes)) * min_ratio > node.size:
        return node, weights
    _, first, groups = np.unique(hashes, return_index=True, return_inverse=True)
    if len(first) == 1:
        first, groups = np.arange(2), np.arange(node.size) % 2
    is_exact = all(np.array_equal(column[first][groups], column, equal_nan=True) for column in columns)
    if not is_exact or type(merged := push_down_index(node, first)) is not Node:
        return node, weights
    return merged, np.bincount(groups, np.broadcast_to(weights, node.size))


def _find_columns(subgraph: list[Node], length: int) -> list[np.ndarray] | None:
    """The data and indices on which a row's value depends; None if one of them rules out repeats."""
    inner = set(map(id, subgraph))
    columns: list[np.ndarray] = []
    for arg in {id(arg): arg for node in subgraph for arg in node.args if id(arg) not in inner}.values():
        if type(arg) is np.ndarray:
            columns.append(arg.ravel())
        elif type(arg) is Node and arg.size > 1:
            if arg.op not in ("take", "dot"):
                return None
            columns += [arg.attributes.astype(np.int64, copy=False)] if arg.op == "take" else list(arg.args[0].T)
    count = min(length, _PREFIX_LENGTH)
    # In a long column, repeats may be too far apart for the prefix to have any, unless it holds measurements.
    is_distinct = (
        len(np.unique(column[:count])) == count and (length == count or (column[:count] % 1).any())
        for column in columns
    )
    return None if not columns or any(is_distinct) else columns
