"""The fingerprint of a model: a digest of its statements, data and user-defined code.

It omits line numbers, so that a script may be edited around its model, and the module paths and bytecode of
Steelyard's classes and named functions. A change to the graph that a model traces to does change it.
"""

from contextlib import suppress
from typing import Any, NamedTuple

from ..compiler import BLOCK_SIZE
from ..density.likelihood import get_likelihood
from ..distributions.scipy_adapter import ScipyRandomVariable
from ..graph import Node, find_ancestors
from ..inference.draws import draw_prior
from ..modelling import Model
from ..modelling.callbacks import Callback
from .content_hash import ContentHasher

# A label has a line number. A term's `parts` determine its likelihood, whereas `dist` and `observed` fill caches.
_OMITTED_FIELDS = frozenset(("label", "dist", "observed"))


class Fingerprint(NamedTuple):
    """`is_complete` is False if the model references an object whose contents cannot be read, such as a lock."""

    digest: bytes
    is_complete: bool


class _ModelHasher(ContentHasher):
    """Omits the labels and caches of the wrappers that hold a user's objects."""

    def get_contents(self, value: Any) -> Any:
        if type(value) is Callback:
            self.has_user_code = True
            return value.function, value.constants
        if type(value) is ScipyRandomVariable:
            return value._variable
        return super().get_contents(value)


def _list_model_parts(model: Model, nodes: list[Node]) -> list[Any]:
    parts: list[Any] = [(node.op, node.args, node.shape, node.attributes, node.boolean) for node in nodes]
    for statement in model.statements:
        omitted = _OMITTED_FIELDS if getattr(statement, "coords", ()) else _OMITTED_FIELDS | {"coords"}
        fields = tuple(field for field in statement._asdict().items() if field[0] not in omitted)
        parts.append((fields, getattr(statement, "dist", None) is None))
    return parts


def compute_fingerprint(model: Model) -> Fingerprint | None:
    """A digest of everything that a fit depends on; None if encoding fails, as for very deeply nested objects."""
    nodes = find_ancestors(model.get_roots())
    parts, hasher = _list_model_parts(model, nodes), _ModelHasher(nodes)
    if any(node.op in ("apply", "given") for node in nodes):
        parts.append(_compute_draws_digest(model))
    try:
        return Fingerprint(hasher.compute_digest(parts), hasher.is_complete)
    except Exception:
        return None


def references_user_code(model: Model) -> bool:
    """Whether fitting `model` may run the user's code, which can read data that the model has not copied."""
    nodes = find_ancestors(model.get_roots())
    hasher = _ModelHasher(nodes)
    try:
        hasher.encode_value(_list_model_parts(model, nodes))
    except Exception:
        return True
    return hasher.has_user_code


def _compute_draws_digest(model: Model) -> bytes:
    """A digest of some prior draws, to cover callbacks that read external state. It is empty for random callbacks."""
    with suppress(Exception):
        repeats = [draw_prior(get_likelihood(model), BLOCK_SIZE, (0, 0), 1) for _ in range(2)]
        first, second = (ContentHasher().compute_digest([*draws.arrays, draws.log_weights]) for draws in repeats)
        return first if first == second else b""
    return b""
