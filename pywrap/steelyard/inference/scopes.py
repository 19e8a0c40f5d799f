"""Decides, for `update`, whether each unknown is shared by all batches or local to one.

An unknown is shared by default, as it is when the model function is called with all the data at once. The exception
is one with an element for each point, whose size would grow with the data. It might also be an effect that each
batch measures again, so the user must declare which it is.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import ModelError
from ..graph import Node, find_ancestors, get_shape
from ..modelling import Model, Term, Unknown
from ..modelling.hashing import Hasher, hash_trailing_axes, hash_values
from ..observations import Report
from ..observations.points import get_points_shape

LOCAL, SHARED = "local", "shared"
_MAX_TESTED_ELEMENTS = 16
# From this many points, a length that differs by one also counts, as for the increments or states of a time series.
_MIN_SERIES_LENGTH = 4


def resolve_scopes(old: Model, new: Model, local: Any, shared: Any) -> dict[str, str | None]:
    """The scope of each unknown of `new`. It is None for one that occurs for the first time and is not declared."""
    earlier = {unknown.name: unknown for unknown in old.unknowns}
    scopes: dict[str, str | None] = dict.fromkeys(unknown.name for unknown in new.unknowns)
    for scope, names in ((LOCAL, local), (SHARED, shared)):
        for name in _parse_names(names, scope):
            if name not in scopes:
                raise ModelError(f"update: {scope}= has {name!r:.60}, but the model's unknowns are {list(scopes)[:20]}")
            if scopes[name] not in (None, scope):
                raise ModelError(f"update: {name!r} is in both local= and shared=")
            if name in earlier and earlier[name].scope not in (None, scope):
                raise ModelError(f"update: {scope}= has {name!r}, but it was {earlier[name].scope} in earlier updates")
            scopes[name] = scope
    for name in scopes.keys() & earlier.keys():
        # The labels of an unknown say which of its elements recur.
        has_groups = any(not axis.is_fixed for axis in earlier[name].coords)
        scopes[name] = scopes[name] or earlier[name].scope or (SHARED if has_groups else None)
    if undecided := [name for name, scope in scopes.items() if scope is None and name in earlier]:
        (old_arrays, old_loops), (new_arrays, new_loops) = (_find_per_point_unknowns(m, undecided) for m in (old, new))
        per_point = old_arrays & new_arrays | old_loops | new_loops
        if ambiguous := [name for name in undecided if name in per_point]:
            names = f"{ambiguous[:20]}{' and more' * (len(ambiguous) > 20)}"
            raise ModelError(
                f"update: the model has a value of {names} for each point. Pass local={names} if the points of each "
                f"batch have new values, or shared={names} if each batch measures the same ones again"
            )
        scopes |= dict.fromkeys(undecided, SHARED)
    return scopes


def _parse_names(names: Any, argument: str) -> list[str]:
    names = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(name, str) for name in names):
        raise ModelError(f"update: {argument}= must hold the names of unknowns, not {names!r:.60}")
    return names


class _Points(NamedTuple):
    """`count` points: the statements of a loop, or the first axis of one observation or of one factor's `node`."""

    count: int  # type: ignore[assignment]
    terms: Sequence[Term]
    node: Node | None = None

    def compute_hashes(self, hasher: Hasher) -> np.ndarray:
        if len(self.terms) > 1:
            return np.array([hasher.hash_statement(term) for term in self.terms])
        term = self.terms[0]
        if term.dist is None:
            hashes = hasher.hash_node(self.node)
        else:
            observed = hasher.hash_node(term.observed) if type(term.observed) is Node else 0.0
            hashes = hash_values(
                np.zeros(_get_shape(term)),
                hasher.hash_distribution(term.dist),
                hash_trailing_axes(observed, len(term.dist.event_shape)),
            )
        return hash_trailing_axes(hashes.reshape(self.count, -1), 1)


def _get_shape(term: Term) -> tuple[int, ...]:
    assert term.dist is not None
    return term.dist.batch_shape if isinstance(term.observed, Report) else get_points_shape(term.dist, term.observed)


def _group_by_line(statements: Iterable[Any]) -> list[list[Any]]:
    groups = defaultdict(list)
    for statement in statements:
        groups[statement.label.rpartition(" at line ")[2]].append(statement)
    return list(groups.values())


def _list_points(terms: list[Term]) -> list[_Points]:
    points = []
    for group in _group_by_line(terms):
        if len(group) > 1:
            points.append(_Points(len(group), group))
        for term in group:
            if term.dist is None:
                values = [value for value, _ in term.parts if type(value) is Node]
                values += [node.args[0] for node in find_ancestors(values) if node.op == "sum"]
                points += [_Points(len(value), [term], value) for value in values if get_shape(value)]
            elif (shape := _get_shape(term)) or len(group) == 1:
                points.append(_Points(shape[0] if shape else 1, [term]))
    return points


def _find_per_point_unknowns(model: Model, names: list[str]) -> tuple[set[str], set[str]]:
    """Those of `names` that have an element for each point; and those that a loop makes for each point."""
    terms = [term for term in model.terms if term.parts and not (term.prior or term.is_derived)]
    all_points, candidates = _list_points(terms), set(names)
    arrays, loops = set[str](), set[str]()
    for unknown in model.unknowns:
        if unknown.name in candidates:
            shape = unknown.node.shape
            if not shape and all(points.count == 1 for points in all_points) and _is_latent(unknown, terms):
                arrays.add(unknown.name)
            if any(_match_points(model, all_points, length, [unknown], axis) for axis, length in enumerate(shape)):
                arrays.add(unknown.name)
    for group in _group_by_line(unknown for unknown in model.unknowns if unknown.name in candidates):
        if len(group) > 1 and _match_points(model, all_points, len(group), group, None):
            loops.update(unknown.name for unknown in group)
    return arrays, loops


def _is_latent(unknown: Unknown, terms: list[Term]) -> bool:
    """Whether the terms depend on the unknown, and on the unknowns of its prior only through it."""
    parents = {id(node) for node in find_ancestors([unknown.draw]) if node.op == "input"}
    used = {id(node) for node in find_ancestors(value for term in terms for value, _ in term.parts)} if parents else ()
    return id(unknown.node) in used and parents.isdisjoint(used)


def _match_points(
    model: Model, all_points: list[_Points], length: int, unknowns: list[Unknown], axis: int | None
) -> bool:
    """Whether `length` elements (the `unknowns`, or the slices of one along `axis`) correspond to a set of points.

    They do if each affects a different subset of the points, and one affects a single point. That holds for
    independent latent values and for the increments of a series, but not for coefficients or the effects of groups.
    """
    matching = [p for p in all_points if abs(p.count - length) <= (p.count >= _MIN_SERIES_LENGTH)]
    if not matching:
        return False
    hashers = []
    for index in np.unique(np.linspace(0, length - 1, _MAX_TESTED_ELEMENTS).round().astype(int)):
        unknown = unknowns[index if axis is None else 0]
        offsets = np.ones(()) if axis is None else np.indices(unknown.node.shape, sparse=True)[axis] == index
        hashers.append(Hasher(model, (unknown, offsets)))
    reference = Hasher(model)
    for points in matching:
        affected = np.array([points.compute_hashes(hasher) for hasher in hashers]) != points.compute_hashes(reference)
        sizes = affected.sum(axis=1)
        if (
            1 in sizes
            and np.count_nonzero(sizes == 0) <= (length > points.count)
            and np.count_nonzero(affected.any(axis=0)) <= length
            and len({row.tobytes() for row in affected}) == len(affected)
        ):
            return True
    return False
