"""Data that arrive online.

The earlier terms are merged into their sufficient statistics, and the whole is fitted again. So an update
equals one fit of everything, cannot degenerate, and can find a mode that the earlier data had ruled out.
"""

from itertools import count
from typing import Any

import numpy as np

from ..density.likelihood import get_likelihood
from ..errors import ModelError
from ..graph import Node, RandomNodeFactory, find_ancestors
from ..graph.interning import Interner
from ..labels import Coords
from ..modelling import Constraint, Model, Record, Term, Unknown, check_all_observed
from ..modelling.coords import get_lengths
from ..modelling.hashing import Hasher
from ..modelling.model import Statement, list_parameters
from .label_matching import find_label_indices, select_elements
from .merging import merge_constraints, merge_terms
from .scopes import LOCAL, resolve_scopes


def combine_models(old: Model, new: Model, local: Any = (), shared: Any = ()) -> Model:
    """One model of both sets of data, in which the newer records replace the older. See `Posterior.update`."""
    get_likelihood(new)  # Rejects anything but a valid model.
    check_all_observed(new)
    scopes = resolve_scopes(old, new, local, shared)
    if LOCAL in scopes.values():
        old, new = _separate_local_unknowns(old, new, {name for name, scope in scopes.items() if scope == LOCAL})
    if coords := _unite_labels(old, new):
        old, new = _extend_unknowns(old, coords), _extend_unknowns(new, coords)
    intern = Interner()
    unknowns = _merge_unknowns(old, new, scopes, intern)
    records = {r.name: _map_nodes(r, intern) for r in (*old.quantities, *new.quantities) if type(r) is Record}
    for record in old.quantities:
        if type(record) is Record and record.coords:
            records[record.name] = _unite_records(_map_nodes(record, intern), records[record.name])
    if clash := records.keys() & {unknown.name for unknown in unknowns}:
        raise ModelError(f"update: {clash.pop()!r} is an unknown in one model and a record in the other")

    earlier, later = _resolve_repeats(old, new)
    terms = [s for s in earlier if type(s) is Term and s.prior is False]
    constraints = [s for s in earlier if type(s) is Constraint and not s.prior]
    unmerged = [s for s in earlier if s.prior or (s.prior is None and type(s) is Term)]
    # An earlier observation whose name does not recur can still be predicted.
    names = {term.name for term in new.terms} | {None}
    named = [term._replace(parts=()) for term in terms if term.dist is not None and term.name not in names]
    merged: list[Statement] = [*merge_terms(terms, new.terms, intern), *merge_constraints(constraints, intern)]
    later = [_map_nodes(statement, intern) for statement in later]
    return Model(new.name, [*unknowns, *merged, *unmerged, *later, *named, *records.values()])


def _map_nodes(statement: Any, intern: Interner) -> Any:
    if type(statement) is Term:
        return statement._replace(
            parts=tuple((intern(value), weights) for value, weights in statement.parts),
            dist=statement.dist and statement.dist.map_parameters(intern),
            observed=intern(statement.observed),
        )
    if type(statement) is Constraint:
        return statement._replace(condition=intern(statement.condition))
    if type(statement) is Unknown:
        statement = statement._replace(prior=statement.prior.map_parameters(intern), draw=intern(statement.draw))
    return statement._replace(node=intern(statement.node))


def _unite_labels(old: Model, new: Model) -> dict[str, Coords]:
    """The earlier labels and then the new ones, for each shared unknown whose labels differ between the models."""
    earlier, united = {unknown.name: unknown for unknown in old.unknowns}, {}
    for unknown in new.unknowns:
        before = earlier.get(unknown.name)
        if before and before.coords != unknown.coords and find_label_indices(unknown, before.coords, before.node.shape):
            united[unknown.name] = tuple(
                first._replace(labels=tuple(dict.fromkeys(first.labels + second.labels)))
                for first, second in zip(before.coords, unknown.coords, strict=True)
            )
    return united


def _extend_unknowns(model: Model, united: dict[str, Coords]) -> Model:
    """The model in which each unknown of `united` has those labels, and the statements select their own."""
    streams = [node.attributes[1] for node in find_ancestors([u.draw for u in model.unknowns]) if node.op == "random"]
    intern, random_nodes, statements = Interner(), RandomNodeFactory(max(streams, default=0)), []
    for statement in model.statements:
        if type(statement) is not Unknown or united.get(statement.name, statement.coords) == statement.coords:
            statements.append(_map_nodes(statement, intern))
            continue
        coords, prior = united[statement.name], statement.prior.map_parameters(intern)
        shape = get_lengths(coords) + statement.node.shape[len(coords) :]
        if len(prior.batch_shape + prior.event_shape) > len(shape) - len(coords):
            raise ModelError(
                f"update: {statement.label} has a prior with parameters for each label, so each batch must pass it "
                "the same coords in the same order; list all the labels in each batch"
            )
        node = Node.input(statement.name, shape, statement.node.attributes[1])
        indices = [axis.find_indices(own.labels) for axis, own in zip(coords, statement.coords, strict=True)]
        intern.canonical_nodes[statement.node] = intern(select_elements(node, indices))
        draw = prior.draw(random_nodes, shape[: len(shape) - len(prior.event_shape)])
        statements.append(statement._replace(node=node, prior=prior, draw=draw, coords=coords))
    return Model(model.name, statements)


def _unite_records(earlier: Record, later: Record) -> Record:
    """`later`, with the rows of `earlier` whose labels it lacks, in the order that `_unite_labels` gives."""
    if not later.coords or earlier.coords[1:] != later.coords[1:] or earlier.node.shape[1:] != later.node.shape[1:]:
        return later
    first, second = earlier.coords[0], later.coords[0]
    if first.name != second.name or first.labels == second.labels:
        return later
    # `find_indices` returns the last occurrence, so the later rows take precedence.
    both = first._replace(labels=first.labels + second.labels)
    axis = first._replace(labels=tuple(dict.fromkeys(both.labels)))
    node = np.concatenate([earlier.node, later.node])[both.find_indices(axis.labels)]
    return later._replace(node=node, coords=(axis, *later.coords[1:]))


def _separate_local_unknowns(old: Model, new: Model, local_names: set[str]) -> tuple[Model, Model]:
    """The models, changed so that they have no local unknown's name or node in common."""
    used_names = {quantity.name for quantity in (*old.quantities, *new.quantities)}

    def rename_local(statement: Statement) -> Statement:
        if type(statement) is not Unknown or statement.name not in local_names:
            return statement
        name = next(name for batch in count(1) if (name := f"{statement.name}@{batch}") not in used_names)
        coords = tuple(axis._replace(name=axis.name + name[len(statement.name) :]) for axis in statement.coords)
        return statement._replace(name=name, scope=LOCAL, coords=coords)

    # The same Model may be passed twice, so the local unknowns get new nodes.
    intern = Interner()
    for unknown in new.unknowns:
        if unknown.name in local_names:
            intern.canonical_nodes[unknown.node] = Node.input(
                unknown.name, unknown.node.shape, unknown.node.attributes[1]
            )
    renamed = Model(old.name, map(rename_local, old.statements))
    return renamed, Model(new.name, [_map_nodes(statement, intern) for statement in new.statements])


def _merge_unknowns(old: Model, new: Model, scopes: dict[str, str | None], intern: Interner) -> list[Unknown]:
    unknowns = {unknown.name: unknown for unknown in old.unknowns}
    streams = [node.attributes[1] for node in find_ancestors([u.draw for u in old.unknowns]) if node.op == "random"]
    random_nodes = RandomNodeFactory(max(streams, default=0))
    for unknown in new.unknowns:
        prior, scope = unknown.prior.map_parameters(intern), scopes[unknown.name]
        if (earlier := unknowns.get(unknown.name)) is None:
            shape = unknown.node.shape[: unknown.node.ndim - len(prior.event_shape)]
            unknowns[unknown.name] = unknown._replace(prior=prior, draw=prior.draw(random_nodes, shape), scope=scope)
        elif earlier.node.shape == unknown.node.shape and _are_equal(earlier.prior.map_parameters(intern), prior):
            intern.canonical_nodes[unknown.node] = earlier.node
            unknowns[unknown.name] = earlier._replace(scope=scope)
        else:
            raise ModelError(
                f"update: {unknown.label} was {earlier} and is now {unknown}. A shared unknown's shape and prior "
                f"cannot depend on the batch; pass local=[{unknown.name!r}] if it is new in each batch"
            )
    if old.unknowns and len(unknowns) == len(old.unknowns) + len(new.unknowns) > len(old.unknowns):
        raise ModelError("update: the new model shares no unknown with the old; call the same model with the next data")
    return list(unknowns.values())


def _are_equal(first: Any, second: Any) -> bool:
    return repr(first) == repr(second) and all(
        a is b if Node in (type(a), type(b)) else np.array_equal(a, b)
        for a, b in zip(list_parameters(first), list_parameters(second), strict=True)
    )


def _resolve_repeats(old: Model, new: Model) -> tuple[list[Any], list[Any]]:
    """The terms and constraints of each model, without the earlier copies of those that count once."""
    earlier: list[Any] = [*old.constraints, *old.terms]
    later: list[Any] = [*new.constraints, *new.terms]
    if all(statement.prior is False and type(statement) is Term for statement in earlier + later):
        return earlier, later
    old_hasher, new_hasher = Hasher(old), Hasher(new)
    indices_by_hash: dict[float, list[int]] = {}
    for index, statement in enumerate(earlier):
        if type(statement) is Constraint or (statement.prior is not False and statement.parts):
            indices_by_hash.setdefault(old_hasher.hash_statement(statement), []).append(index)
    old_names, old_labels = {unknown.name for unknown in old.unknowns}, {term.label for term in old.terms}
    new_inputs = {id(unknown.node) for unknown in new.unknowns if unknown.name not in old_names}
    observation_labels = {term.label for term in old.terms if term.prior is False}
    repeated = set()
    for index, statement in enumerate(later):
        is_term = type(statement) is Term
        if is_term and (statement.dist is not None or not statement.parts):
            continue
        if matches := indices_by_hash.get(new_hasher.hash_statement(statement)):
            match = matches.pop()
            prior = _reconcile_prior_flags(earlier[match], statement)
            if prior is None and is_term and statement.label not in observation_labels:
                raise ModelError(
                    f"update: {statement.label} is the same in both batches. Pass prior=True to it if it is part of "
                    "the prior and counts once, or prior=False if it is an observation and counts in each batch"
                )
            if is_term and not prior:
                earlier[match], prior = earlier[match]._replace(prior=False), False
            else:
                repeated.add(match)
            later[index] = statement._replace(prior=prior)
        elif new_inputs.isdisjoint(map(id, find_ancestors(Model(new.name, [statement]).get_roots()))):
            if statement.prior:
                raise ModelError(
                    f"update: {statement.label} has prior=True, but the earlier model has no such statement. The prior "
                    "of shared unknowns cannot depend on the batch; pass prior=False if it depends on the data"
                )
            if is_term and statement.label in old_labels:
                later[index] = statement._replace(prior=False)  # A factor that varies with the batch is an observation.
    observation_labels = {s.label for s in later if type(s) is Term and s.prior is False}
    earlier = [s._replace(prior=False) if s.prior is None and s.label in observation_labels else s for s in earlier]
    return [statement for index, statement in enumerate(earlier) if index not in repeated], later


def _reconcile_prior_flags(earlier: Term | Constraint, later: Term | Constraint) -> bool | None:
    if None not in (earlier.prior, later.prior) and earlier.prior != later.prior:
        raise ModelError(f"update: {later.label} has prior={later.prior}, but had prior={earlier.prior} before")
    return earlier.prior if later.prior is None else later.prior
