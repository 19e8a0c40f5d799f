"""Makes an unknown index that is out of range an error wherever a statement depends on its result.

Such a lookup gives NaN, which a comparison would turn into False. So each expression that depends on one gets a
shadow expression, which is NaN where the invalid result is used and finite elsewhere. A statement's shadow becomes a
term that adds NaN to the log weight. A `require` that excludes those particles masks it, like any other NaN.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..graph import Node, broadcast_to, find_ancestors, rebuild_node
from .hashing import is_rearrangement_or_sum
from .model import Constraint, Record, Statement, Term, Unknown, list_parameters


class Lookup(NamedTuple):
    """`result` is table[index], for a table of `length` rows."""

    result: Node
    row_index: Node
    length: int


class _Shadow(NamedTuple):
    node: Any
    hides_nan: bool


def add_index_guards(statements: Sequence[Statement], lookups: Sequence[Lookup]) -> list[Statement]:
    """The statements, with a guard term before each one that depends on any of the lookups."""
    values = [_get_values(statement) for statement in statements]
    shadows = _build_shadows([value for group in values for value in group], lookups)
    guarded: list[Statement] = []
    for statement, group in zip(statements, values, strict=True):
        found = [shadows[id(value)] for value in group if id(value) in shadows]
        # A record shows its NaN to the user.
        if found and (type(statement) is not Record or found[0].hides_nan):
            total = sum(shadow.node.sum() for shadow in found)
            label = f"{statement.label}, where an unknown index is out of range or not an integer,"
            parts = ((np.where(total != total, np.nan, 0.0), 1.0),)
            is_prior = isinstance(statement, Term | Constraint) and bool(statement.prior)
            guarded.append(Term(label, None, parts, prior=is_prior, is_derived=True))
            if type(statement) is Constraint:
                statement = statement._replace(condition=statement.condition | (total != total))
        guarded.append(statement)
    return guarded


def _get_values(statement: Statement) -> list[Any]:
    if isinstance(statement, Term):
        return [value for value, _ in statement.parts]
    if isinstance(statement, Unknown):
        return list_parameters(statement.prior)
    return [statement.condition if isinstance(statement, Constraint) else statement.node]


def _build_shadows(roots: list[Any], lookups: Sequence[Lookup]) -> dict[int, _Shadow]:
    lookup_by_id = {id(lookup.result): lookup for lookup in lookups}
    shadows: dict[int, _Shadow] = {}
    for node in find_ancestors(roots):
        inherited = [shadows.get(id(arg)) for arg in node.args]
        lookup = lookup_by_id.get(id(node))
        if lookup is None and not any(inherited):
            continue
        shadow = _propagate_shadows(node, [each and each.node for each in inherited]) if any(inherited) else 0.0
        if lookup is not None:
            index, length = lookup.row_index, lookup.length
            own = np.where((index >= -length) & (index < length) & (np.floor(index) == index), 0.0, np.nan)
            shadow = shadow + own.reshape(index.shape + (1,) * (node.ndim - index.ndim))
        if type(shadow) is Node:
            hides_nan = node.boolean or node.op == "apply" or any(each.hides_nan for each in inherited if each)
            shadows[id(node)] = _Shadow(broadcast_to(shadow, node.shape), hides_nan)
    return shadows


def _propagate_shadows(node: Node, shadows: list[Any]) -> Any:
    """The shadow of a node, from those of its arguments, which are None where there is none."""
    if is_rearrangement_or_sum(node):
        zeros = [np.zeros(arg.shape) if type(arg) is Node else arg for arg in node.args]
        return rebuild_node(node, [zero if each is None else each for each, zero in zip(shadows, zeros, strict=True)])
    shadows = [0.0 if each is None else each if each.shape == node.shape else each.sum() for each in shadows]
    if node.op == "where":
        return shadows[0] + np.where(node.args[0], shadows[1], shadows[2])
    total = sum(shadows)
    if node.op in ("and", "or"):
        # One valid operand can determine the result, as in `(k < 3) & (table[k] > 0)`.
        for arg, shadow in zip(node.args, shadows, strict=True):
            total = np.where((shadow == shadow) & (arg == 0.0 if node.op == "and" else arg != 0.0), 0.0, total)
    return total
