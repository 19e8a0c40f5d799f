"""Which variables of a vector `given` each element of a value depends on.

An element's expectation needs the joint distribution of its own variables only. So variables that never
occur in the same element can share one axis of a quadrature rule.
"""

from collections.abc import Sequence

import numpy as np

from ..graph import Node, find_ancestors, get_size, is_elementwise
from ..graph.reductions import get_grid_indices

_NO_VARIABLES = np.full((1, 0), -1)
# Above this number of entries, a table is replaced by one row with all its variables.
_MAX_TABLE_SIZE = 2**22
_MAX_COLORED_VARIABLES = 32


def find_givens(roots: Sequence[Node]) -> list[Node]:
    return [node for node in find_ancestors(roots, lambda node: node.depends_on_given) if node.op == "given"]


def find_variable_dependencies(roots: Sequence[Node], given: Node) -> list[np.ndarray]:
    """Return for each root a table of variable indices, padded with -1: one row per element, or one row for all."""
    tables = {given: (np.arange(given.size) // given.attributes.column_count)[:, None]}
    for node in find_ancestors(roots, lambda node: node.depends_on_given and node is not given):
        arg_tables = [tables.get(arg, _NO_VARIABLES) if type(arg) is Node else _NO_VARIABLES for arg in node.args]
        if not any(arg_table.size for arg_table in arg_tables):
            continue
        if is_elementwise(node) or node.op == "reshape":
            tables[node] = _merge_rowwise(arg_tables)
        elif node.op == "take":
            tables[node] = arg_tables[0] if len(arg_tables[0]) == 1 else arg_tables[0][np.ravel(node.attributes)]
        elif node.op == "concat" and node.size * (width := max(p.shape[1] for p in arg_tables)) <= _MAX_TABLE_SIZE:
            table = tables[node] = np.full((node.size, width), -1)
            for start, arg, arg_table in zip(node.attributes, node.args, arg_tables, strict=False):
                table[start : start + get_size(arg), : arg_table.shape[1]] = arg_table
        elif node.op in ("sum_axis", "segment_sum") and len(arg_tables[0]) > 1:
            segments = get_grid_indices(*node.attributes) if node.op == "sum_axis" else node.attributes
            # Every segment of a traced sum has the same length.
            members = np.argsort(segments, kind="stable").reshape(node.size, -1)
            tables[node] = _merge_rowwise([arg_tables[0][column] for column in members.T])
        elif node.op == "gather":
            tables[node] = _merge_rowwise([_merge_all_rows(arg_tables[:1]), arg_tables[1]])
        else:
            tables[node] = _merge_all_rows(arg_tables)
    return [tables.get(root, _NO_VARIABLES) for root in roots]


def _merge_all_rows(tables: Sequence[np.ndarray]) -> np.ndarray:
    variables = np.unique(np.concatenate([table.ravel() for table in tables]))
    return variables[variables >= 0][None]


def _merge_rowwise(tables: Sequence[np.ndarray]) -> np.ndarray:
    tables = list({id(table): table for table in tables if table.size}.values())
    if len(tables) == 1:
        return tables[0]
    rows = max(map(len, tables))
    if rows * sum(table.shape[1] for table in tables) > max(_MAX_TABLE_SIZE, 4 * rows):
        return _merge_all_rows(tables)
    table = np.sort(np.hstack([np.broadcast_to(table, (rows, table.shape[1])) for table in tables]), axis=1)
    table[:, :-1][table[:, :-1] == table[:, 1:]] = -1
    table.sort(axis=1)
    return table[:, (table >= 0).any(axis=0)]


def assign_axes(tables: Sequence[np.ndarray], variable_count: int) -> np.ndarray:
    """Return an axis index per variable, by greedy graph coloring: the variables of a row get distinct axes."""
    axes = np.zeros(variable_count, dtype=int)
    multivariate_tables = [table for table in tables if table.shape[1] > 1]
    if any(table.shape[1] > _MAX_COLORED_VARIABLES for table in multivariate_tables):
        used = _merge_all_rows(multivariate_tables)[0]
        axes[used] = np.arange(len(used))
        return axes
    neighbours: dict[int, set[int]] = {}
    for row in (row for table in multivariate_tables for row in np.unique(table, axis=0).tolist()):
        for variable in row:
            neighbours.setdefault(variable, set()).update(row)
    neighbours.pop(-1, None)
    colors: dict[int, int] = {}
    for variable in sorted(neighbours):
        used_colors = {colors.get(other) for other in neighbours[variable]}
        axes[variable] = colors[variable] = next(axis for axis in range(variable_count) if axis not in used_colors)
    return axes
