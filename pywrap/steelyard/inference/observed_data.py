"""Computes the digest of the data that a model observes."""

import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from ..compiler import evaluate_nodes
from ..errors import ModelError
from ..graph import Node, find_ancestors, get_size
from ..modelling import Constraint, Model, Term
from ..modelling.counts import check_counts
from ..modelling.hashing import Hasher, get_public_attributes, hash_text, hash_values
from ..observations import Censored, Empirical, Report
from ..observations.observed_distribution import StackedDistribution
from ..observations.points import get_points_shape
from ..results.data_digest import DataDigest

_POINTS, _INTERVALS, _DISTRIBUTIONS = "points", "censored values", "observed distributions"
_MAX_LABELS = 3
# A constraint that this many prior draws all meet changes the log evidence by less than about 0.001.
_VACUITY_DRAWS = 4096


def compute_data_digest(model: Model) -> DataDigest:
    digest = compute_term_digest(model.terms)._replace(has_events=any(c.prior is False for c in model.constraints))
    undeclared: list[Term | Constraint] = [term for term in model.terms if term.prior is None and term.parts]
    undeclared += [c for c in model.constraints if c.prior is None and not _is_vacuous(c, model)]
    if not undeclared:
        return digest
    hasher = Hasher(model)
    declared = model.get_prior_statements()
    return digest._replace(
        undeclared_labels=tuple(dict.fromkeys(statement.label for statement in undeclared))[:_MAX_LABELS],
        undeclared_checksum=math.fsum(map(hasher.hash_statement, undeclared + declared)),
    )


def _is_vacuous(constraint: Constraint, model: Model) -> bool:
    """Whether the prior meets the constraint anyway, so that `prior=` makes no difference."""
    if not constraint.condition.depends_on_given:
        bindings = {unknown.node: unknown.draw for unknown in model.unknowns}
        with suppress(ModelError):  # An improper prior has no draws.
            return bool(evaluate_nodes([constraint.condition.all()], _VACUITY_DRAWS, bindings=bindings, rng=0)[0].all())
    return False


def compute_term_digest(terms: Iterable[Term]) -> DataDigest:
    """The digest of those terms that are observations."""
    builder = _DigestBuilder()
    for term in terms:
        if type(term.observed) is DataDigest:
            builder.add_digest(term.observed)
        elif term.prior is False and term.parts and not term.is_derived:
            builder.add_term(term)
    return builder.build()


class _DigestBuilder:
    """Collects (values, counts) for each kind of observation. All of a kind are then hashed in one call."""

    def __init__(self) -> None:
        self._entries: dict[str, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
        self._counts: dict[str, float] = defaultdict(float)
        self._checksum = self._opaque_count = 0.0
        self._hasher = Hasher()

    def _add(self, kind: str, values: Any, counts: Any) -> None:
        values, counts = np.broadcast_arrays(values, counts)
        self._entries[kind].append((values.ravel(), counts.ravel()))

    def add_digest(self, digest: DataDigest) -> None:
        for kind, count in digest.counts.items():
            self._counts[kind] += count
        self._checksum += digest.checksum
        self._opaque_count += digest.opaque_count

    def add_term(self, term: Term) -> None:
        dist, observed = term.dist, term.observed
        if dist is None:
            for value, weights in term.parts:
                # A scalar may be the sum of any number of log-likelihoods.
                size = get_size(value)
                self._opaque_count += float(np.broadcast_to(weights, size).sum()) if size > 1 else math.inf
        elif isinstance(observed, Report):
            # A report already includes counts for its separate entries.
            count = float(np.ravel(term.n)[0]) if np.size(term.n) == 1 else 1.0
            if isinstance(observed, Censored):
                self._add_censored(observed, np.full(observed.get_counts_shape(dist), count), dist.discrete)
            else:
                kind = f"{type(observed).__name__} reports"
                self._add(kind, self._hasher.hash_object(get_public_attributes(observed)), count)
        else:
            # Vectors count as their elements, so that a multivariate model is comparable with an independent one.
            shape, event_ndim = get_points_shape(dist, observed), len(dist.event_shape)
            counts = np.broadcast_to(check_counts(term.n, shape), shape).reshape(shape + (1,) * event_ndim)
            if type(observed) is Node:
                self._add_node(observed, np.broadcast_to(counts, shape + dist.event_shape))
            else:
                is_masked = np.isnan(observed).any(axis=tuple(range(-event_ndim, 0)), keepdims=True)
                self._add(_POINTS, observed, np.where(is_masked, 0.0, counts))

    def _add_censored(self, report: Censored, counts: np.ndarray, is_discrete: bool) -> None:
        columns = get_public_attributes(report)
        columns["is_lower_open"] = report.is_lower_open & is_discrete
        counts = counts * columns.pop("counts") * ((report.lower > -math.inf) | (report.upper < math.inf))
        is_exact = (report.lower == report.upper) & (report.windows is None)
        self._add(_POINTS, report.lower, counts * is_exact)
        self._add(_INTERVALS, self._hasher.hash_object(columns, 0), counts * ~is_exact)

    def _add_node(self, node: Node, counts: np.ndarray) -> None:
        if any(ancestor.op == "input" for ancestor in find_ancestors([node])):
            self._opaque_count += float(counts.sum())
            return
        indices = np.broadcast_to(np.arange(node.size).reshape(node.shape), counts.shape)
        counts = np.bincount(indices.ravel(), counts.ravel(), node.size)
        if node.op == "given":
            # An empirical distribution has the likelihood of its points, counted in proportion to their weights.
            members = node.attributes.members if isinstance(node.attributes, StackedDistribution) else [node.attributes]
            for member, member_counts in zip(members, counts.reshape(len(members), -1), strict=True):
                if type(member.dist) is Empirical:
                    weights = member.dist.weights
                    self._add(_POINTS, member.dist.values.reshape(len(weights), -1), np.outer(weights, member_counts))
                    member_counts[:] = 0.0
        self._add(_DISTRIBUTIONS, self._hasher.hash_node(node).ravel(), counts)

    def build(self) -> DataDigest:
        counts, checksum = self._counts.copy(), self._checksum
        for kind, entries in self._entries.items():
            values, weights = map(np.concatenate, zip(*entries, strict=True))
            counts[kind] += float(weights.sum())
            checksum += float(np.sum(weights * (hash_values(hash_text(kind), values) - 1.5)))
        return DataDigest({kind: counts[kind] for kind in sorted(counts) if counts[kind]}, checksum, self._opaque_count)
