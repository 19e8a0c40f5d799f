"""Merges the statements of earlier batches, so that a model does not grow with each update."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..compiler import fold_sums
from ..density.expectation import get_exact_parts
from ..errors import ModelError
from ..graph import Node, build_operation, get_size
from ..graph.interning import Interner
from ..modelling import Constraint, Term, build_likelihood_terms
from .observed_data import compute_term_digest

_TERM_LABEL, _CONSTRAINT_LABEL = "the earlier observations", "the earlier constraints"
_MAX_POOLED_POINTS = 4096


def merge_terms(terms: Sequence[Term], later: Sequence[Term], intern: Interner) -> list[Term]:
    """A few terms with the same sum. The first holds the digest of all their data."""
    pools, others = _pool_points(terms, later, intern)
    return [
        Term(_TERM_LABEL, None, _fold_terms(others, intern), None, compute_term_digest(terms), is_derived=True),
        *pools,
    ]


def _pool_points(terms: Sequence[Term], later: Sequence[Term], intern: Interner) -> tuple[list[Term], list[Term]]:
    """Small batches of points under a distribution that recurs, joined into one observation each; and the other terms.

    A term for each batch would make the graph grow with every update wherever the terms do not fold.
    """
    point = Node.input("a point")
    densities = [_build_density_key(term, point, intern) for term in (*terms, *later)]
    use_counts = Counter(densities)
    pools: dict[int, list[Any]] = {}
    others = []
    for term, density in zip(terms, densities, strict=False):
        if density is not None and use_counts[density] > 1:
            pools.setdefault(density, []).append(term)
        else:
            others.append(term)
    joined = []
    for pool in pools.values():
        points = np.concatenate([np.ravel(term.observed) for term in pool])
        counts = np.concatenate([np.resize(term.parts[0][1], get_size(term.observed)) for term in pool])
        dist, n = pool[0].dist.map_parameters(intern), 1 if np.all(counts == 1) else counts
        joined.append(Term(_TERM_LABEL, None, *build_likelihood_terms(dist, points, n), is_derived=True))
    return joined, others


def _build_density_key(term: Term, point: Node, intern: Interner) -> int | None:
    """A key that is the same for all terms of a few points under one distribution."""
    density = None
    if _has_few_points(term) and term.dist is not None:
        # A user's own logpdf may take numbers only.
        with suppress(ModelError, TypeError):
            density = intern(term.dist.logpdf(point))
    return id(density) if type(density) is Node else None


def _has_few_points(term: Term) -> bool:
    if term.dist is None or type(term.observed) not in (float, np.ndarray) or len(term.parts) != 1:
        return False
    value, size = term.parts[0][0], get_size(term.observed)
    has_all_points = type(value) is Node and not value.depends_on_given and value.size == size
    return has_all_points and size < _MAX_POOLED_POINTS and not (term.dist.batch_shape or term.dist.event_shape)


def _fold_terms(terms: list[Term], intern: Interner) -> tuple[tuple[Any, Any], ...]:
    exact, approximate = [], []
    for term in terms:
        for value, weights in term.parts:
            has_given = type(value) is Node and value.depends_on_given
            parts = get_exact_parts(value, weights) if has_given else [(value, weights)]
            if parts is None:
                approximate.append((value, weights))
            else:
                exact += [(intern(part), part_weights) for part, part_weights in parts]
    return ((fold_sums(exact, deep=True), 1.0), *approximate)


def merge_constraints(constraints: Sequence[Constraint], intern: Interner) -> list[Constraint]:
    """One constraint for each value of `prior`, and those that depend on a `given`."""
    merged = [c for c in constraints if c.condition.depends_on_given]
    for prior in (None, False):
        conditions = [c.condition for c in constraints if c.prior is prior and not c.condition.depends_on_given]
        if conditions:
            barriers = [(build_operation("where", intern(each), 0.0, -math.inf), 1.0) for each in conditions]
            merged.append(Constraint(_CONSTRAINT_LABEL, fold_sums(barriers, deep=True).args[0], prior))
    return merged
