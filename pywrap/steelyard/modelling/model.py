"""A traced model: its statements, as nodes."""

import pickle
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..distributions import Distribution
from ..errors import ModelError
from ..graph import Node, find_ancestors, format_node, get_shape
from ..labels import Coords
from ..parallel.serialization import serialize

_MAX_PRINTED = 40


class Unknown(NamedTuple):
    """`node` is the input that the rest of the model uses, and `draw` a draw from the prior."""

    label: str
    name: str
    node: Node
    prior: Distribution
    draw: Node
    scope: str | None = None  # "local" or "shared", once `update` has determined it.
    coords: Coords = ()

    def __str__(self) -> str:
        return f"{self.name}{list(self.node.shape) or ''} ~ {self.prior!r}"


class Term(NamedTuple):
    """An `observe` or a `factor`. It adds the weighted sum of each (value, weights) in `parts`."""

    label: str
    name: str | None
    parts: tuple[tuple[Any, Any], ...]
    dist: Distribution | None = None
    observed: Any = None
    n: Any = 1.0  # As given to `observe`, for plots. The weights in `parts` include it.
    prior: bool | None = False  # As given to `factor`.
    # Whether it was made from other statements. If so, `observed` may be the digest of their data.
    is_derived: bool = False
    coords: Coords = ()

    def __str__(self) -> str:
        if self.dist is None:
            return f"factor {', '.join(format_node(value) for value, _ in self.parts)}{' (prior)' * bool(self.prior)}"
        is_array = type(self.observed) in (float, Node) or get_shape(self.observed)
        observed = format_node(self.observed) if is_array else repr(self.observed)
        return f"observe {f'{self.name} = ' if self.name else ''}{observed} ~ {self.dist!r}"


class Constraint(NamedTuple):
    """Every element of `condition` must hold."""

    label: str
    condition: Any
    prior: bool | None = None

    def __str__(self) -> str:
        return f"require {format_node(self.condition)}{' (prior)' * bool(self.prior)}"


class Record(NamedTuple):
    label: str
    name: str
    node: Any
    coords: Coords = ()

    def __str__(self) -> str:
        return f"{self.name} = {format_node(self.node)}"


Statement = Unknown | Term | Constraint | Record


class Model:
    """A model with its data, made by calling a function decorated with `model`.

    It is immutable, picklable and reusable, and prints its statements.
    """

    __slots__ = ("compiled", "constraints", "name", "quantities", "statements", "terms", "unknowns")
    name: str
    statements: tuple[Statement, ...]
    unknowns: tuple[Unknown, ...]
    terms: tuple[Term, ...]
    constraints: tuple[Constraint, ...]
    quantities: tuple[Unknown | Record, ...]
    compiled: dict[Any, Any]  # Cached likelihoods and plans.

    def __init__(self, name: str, statements: Iterable[Statement]) -> None:
        statements = tuple(statements)
        assign = super().__setattr__
        assign("name", name)
        assign("statements", statements)
        assign("unknowns", tuple([s for s in statements if type(s) is Unknown]))
        assign("terms", tuple([s for s in statements if type(s) is Term]))
        assign("constraints", tuple([s for s in statements if type(s) is Constraint]))
        assign("quantities", tuple([s for s in statements if type(s) in (Unknown, Record)]))
        assign("compiled", {})

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a Model is immutable; call the model function again with other data")

    def __repr__(self) -> str:
        lines = [str(statement) for statement in self.statements[:_MAX_PRINTED]]
        if len(self.statements) > _MAX_PRINTED:
            lines.append(f"... and {len(self.statements) - _MAX_PRINTED:,} more statements")
        return "\n  ".join([f"Model {self.name}:", *lines])

    def get_prior_statements(self) -> list[Term | Constraint]:
        """The constraints and factors that have `prior=True`."""
        return [c for c in self.constraints if c.prior] + [term for term in self.terms if term.prior]

    def get_roots(self) -> list[Any]:
        """Every value that a statement holds."""
        values = [value for term in self.terms for value, _ in term.parts]
        values += [unknown.draw for unknown in self.unknowns]
        return values + [c.condition for c in self.constraints] + [q.node for q in self.quantities]

    def __reduce__(self) -> tuple[Any, ...]:
        # `serialize` carries the functions and classes that were defined in a notebook or `__main__`.
        return pickle.loads, (serialize(self),)

    def __reduce_by_value__(self) -> tuple[Any, ...]:
        # Arguments are pickled before the nodes that use them, or a deep graph would overflow the stack.
        return _restore_model, (find_ancestors(self.get_roots()), self.name, self.statements)


def _restore_model(nodes: list[Node], name: str, statements: Iterable[Statement]) -> Model:
    return Model(name, statements)


def check_all_observed(model: Model) -> None:
    """Raise if the model has a value to predict, and so cannot be fitted."""
    for term in model.terms if type(model) is Model else ():
        if term.observed is None and term.dist is not None:
            raise ModelError(
                f"{term.label}: the value is None, which marks a value to predict. Fit the model with data, "
                "and pass this one to predict(name, model=...) or sy.sample_prior"
            )


def list_parameters(dist: Distribution) -> list[Any]:
    parameters: list[Any] = []

    def append_parameter(parameter: Any, event_ndim: int) -> Any:
        parameters.append(parameter)
        return parameter

    dist.map_parameters(append_parameter)
    return parameters
