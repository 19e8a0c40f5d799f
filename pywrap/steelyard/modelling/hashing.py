"""Elementwise structural hashes of data, distributions and expressions.

A hash is a float64 in [1, 2) with 52 pseudo-random bits. It is the same in every process. Each element has its own,
so an array hashes to the same values as its elements do one at a time.
"""

import hashlib
import math
from collections.abc import Mapping
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from ..distributions import Distribution
from ..distributions.callbacks import get_symbolic_parameters
from ..distributions.parameters import get_attributes
from ..distributions.scipy_adapter import ScipyDistribution
from ..graph import Node, find_ancestors, rebuild_node
from ..graph.operations import OPERATIONS
from ..observations import Empirical, Sampler
from ..observations.observed_distribution import ObservedDistribution, StackedDistribution
from ..observations.sampler import SamplerSnapshot
from .model import Constraint, Model, Term, Unknown

# Numbers are rounded to about 11 digits, so that the order of a computation does not change their hash.
_IGNORED_BITS = 16
_QUANTILE_LEVELS = np.array([0.001, 0.05, 0.3, 0.5, 0.7, 0.95, 0.999])
_HASHED_DRAWS = 64


def is_rearrangement_or_sum(node: Node) -> bool:
    """Whether the operation only moves or adds up elements. Applied to hashes, it keeps track of each element."""
    operation = OPERATIONS[node.op]
    return operation.linear and not operation.elementwise


def hash_values(*arrays: Any) -> np.ndarray:
    """Hash the corresponding elements of arrays that broadcast together, with the finaliser of SplitMix64."""
    state = np.zeros(1, np.uint64)
    for array in arrays:
        bits = (np.atleast_1d(np.asarray(array, float)) + 0.0).view(np.uint64)  # The addition turns -0.0 into 0.0.
        state = state + ((bits + (1 << _IGNORED_BITS - 1)) >> _IGNORED_BITS) + 0x9E3779B97F4A7C15
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9
        state = (state ^ state >> 27) * 0x94D049BB133111EB
        state ^= state >> 31
    hashes = (state >> 12 | 0x3FF << 52).view(float)
    return hashes if any(map(np.ndim, arrays)) else hashes.reshape(())


@lru_cache(maxsize=1024)
def hash_text(text: str) -> float:
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=6).digest()
    return 1.0 + int.from_bytes(digest) / 2.0**48


def hash_trailing_axes(array: Any, axis_count: int) -> np.ndarray:
    """One hash for each subarray that spans the last `axis_count` axes."""
    array = np.asarray(array, float)
    if not axis_count:
        return array
    split = max(array.ndim - axis_count, 0)
    rows = array.reshape(*array.shape[:split], math.prod(array.shape[split:]))
    # An exclusive or is exact, where a sum would round differently for different memory layouts.
    bits = np.bitwise_xor.reduce(hash_values(rows, np.arange(rows.shape[-1])).view(np.uint64), axis=-1)
    return np.asarray(bits | np.uint64(0x3FF << 52)).view(float)


def get_public_attributes(owner: Any) -> dict[str, Any]:
    """The attributes that define an object, without private ones and lazily cached properties."""
    return {
        name: value
        for name, value in sorted(get_attributes(owner).items())
        if not name.startswith("_") and not _is_cached_property(getattr(type(owner), name, None))
    }


def _is_cached_property(member: Any) -> bool:
    return hasattr(member, "__get__") and not hasattr(member, "__set__")


class Hasher:
    """Hashes the expressions of one model. An unknown is identified by its name and its prior.

    `perturbation` is an unknown and an array that is mixed into the hashes of its elements. The hashes that change as
    a result are those of the elements that depend on the nonzero entries.
    """

    def __init__(self, model: Model | None = None, perturbation: tuple[Unknown, np.ndarray] | None = None) -> None:
        # The node is stored with its hashes, so that its id is not reused.
        self._hashes: dict[int, tuple[Node, np.ndarray]] = {}
        for unknown in model.unknowns if model else ():
            node, prior = unknown.node, unknown.prior
            prior_hashes = self.hash_distribution(prior)
            prior_hashes = prior_hashes.reshape(prior_hashes.shape + (1,) * len(prior.event_shape))
            offsets = perturbation[1] if perturbation and perturbation[0] is unknown else 0.0
            indices = np.arange(node.size).reshape(node.shape)
            self._hashes[id(node)] = node, hash_values(hash_text(unknown.name), indices, prior_hashes, offsets)

    def hash_node(self, value: Any) -> Any:
        """An array of the value's shape. A constant is its own hash."""
        if type(value) is not Node:
            return value
        for node in find_ancestors([value], lambda node: id(node) not in self._hashes):
            self._hashes[id(node)] = node, np.reshape(self._hash_operation(node), node.shape)
        return self._hashes[id(value)][1]

    def _hash_operation(self, node: Node) -> Any:
        args = [self._hashes[id(arg)][1] if type(arg) is Node else arg for arg in node.args]
        if is_rearrangement_or_sum(node):
            with np.errstate(all="ignore"):
                return rebuild_node(node, [arg if np.ndim(arg) else float(arg) for arg in args])
        if node.op == "given":
            return self._hash_given(node.attributes)
        operands = [np.ravel(arg) if np.size(arg) in (1, node.size) else self.hash_object(arg) for arg in args]
        function = node.attributes[0] if node.op == "input" else node.attributes
        return hash_values(np.full(node.size, hash_text(node.op)), self.hash_object(function), *operands)

    def _hash_given(self, observed: ObservedDistribution) -> np.ndarray:
        if isinstance(observed, StackedDistribution):
            return np.stack([self._hash_given(member).ravel() for member in observed.members])
        hashes = np.broadcast_to(self.hash_distribution(observed.dist), observed.dist.batch_shape)
        return hash_values(hashes[..., None], np.arange(math.prod(observed.dist.event_shape)))

    def hash_distribution(self, dist: Distribution) -> np.ndarray:
        """An array that broadcasts to the batch shape."""
        if isinstance(dist, Sampler):
            snapshot = dist if isinstance(dist, SamplerSnapshot) else dist.create_snapshot()
            return self.hash_object(snapshot.get_common_draws(_HASHED_DRAWS))
        if type(dist) is Empirical:
            return hash_values(dist.weights @ hash_values(hash_trailing_axes(dist.values, dist.values.ndim - 1)))
        batch_shape = dist.batch_shape
        if isinstance(dist, ScipyDistribution) and not get_symbolic_parameters(dist):
            return hash_values(*dist.ppf(_QUANTILE_LEVELS.reshape(-1, *(1,) * len(batch_shape))))
        hashes = [
            self.hash_object(value, dist.parameter_ndim.get(name, 0) if batch_shape else None)
            for name, value in get_public_attributes(dist).items()
            if not hasattr(Distribution, name)
        ]
        return hash_values(hash_text(type(dist).__qualname__), *hashes)

    def hash_object(self, value: Any, event_ndim: int | None = None) -> np.ndarray:
        """One hash; or, with `event_ndim`, one for each subarray of that many axes."""
        if isinstance(value, Distribution):
            return self.hash_distribution(value)
        if isinstance(value, Mapping):
            value = tuple(value.items())
        if isinstance(value, tuple | list) and not (value and all(isinstance(entry, Real) for entry in value)):
            return hash_values(0.0, *(self.hash_object(entry, event_ndim) for entry in value))
        if isinstance(value, tuple):
            return hash_values(0.0, *value)  # The same as a tuple of arrays gives for each of its elements.
        if type(value) is Node or isinstance(value, Real | list) or hasattr(value, "__array__"):
            array = np.asarray(self.hash_node(value))
            if array.dtype.kind in "biuf":
                return hash_trailing_axes(array, array.ndim if event_ndim is None else event_ndim)
        if value is None or isinstance(value, str):
            return np.asarray(hash_text(repr(value)))
        name = hash_text(getattr(value, "__name__", type(value).__qualname__))
        return hash_values(name, self.hash_object(getattr(value, "constants", None)))  # Those of an `apply`.

    def hash_statement(self, statement: Term | Constraint) -> float:
        """One number for what a statement adds to the log weight. Those of a term's elements add up."""
        if isinstance(statement, Constraint):
            return math.fsum(np.unique(hash_values(self.hash_node(statement.condition), 1.0)))
        return math.fsum(np.sum(hash_values(self.hash_node(value)).ravel() * n) for value, n in statement.parts)

    def hash_model(self, model: Model) -> list[float]:
        """One number for each statement."""
        return [
            self.hash_statement(s) if isinstance(s, Term | Constraint) else float(self.hash_object(s.node))
            for s in model.statements
        ]
