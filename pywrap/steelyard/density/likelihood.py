"""A model's terms and constraints, as one log weight for each particle."""

import math
from collections.abc import Sequence
from typing import Any

from ..compiler import Plan
from ..errors import ModelError
from ..graph import Node, build_operation, build_weighted_sum, multiply_zero_absorbing
from ..modelling import Model
from .cubature import Accuracy, RefinementLevel
from .expectation import expand_expectation
from .supports import build_all, build_support_condition

_EXACT = Accuracy()


class Likelihood:
    """The scalar nodes of a model's statements, with `given`s averaged by the rules of one `level`.

    `extra` and `replicate` vary the rules, as in `RefinementLevel`, to estimate their error.

    Attributes
    ----------
    terms : list of (label, node)
        Each statement's log-likelihood. An unknown counts as 0, or as NaN if its prior was invalid.
    conditions : list of (label, node)
        Each constraint's elementwise condition.
    log_weight : node
        Their sum where all constraints hold, and -inf elsewhere.
    approximate : bool
        Whether a higher level can give different values.
    inexact : list of (statement, Accuracy)
        The statements whose quadrature is approximate.
    """

    def __init__(self, model: Model, level: int, extra: int = 0, replicate: int | None = None) -> None:
        self.model, self.level = model, level
        self.inexact: list[tuple[Any, Accuracy]] = []
        self.rewrites: dict[Node, Any] = model.compiled.setdefault("rewrites", {})
        if level or extra or replicate is not None:
            self.rewrites = dict(self.rewrites)  # A copy, so that the model does not retain every trial rule.
        refinement = RefinementLevel(level, extra, replicate)
        self.terms: list[tuple[str, Any]] = [
            (unknown.label, build_weighted_sum(multiply_zero_absorbing(0.0, unknown.node)))
            for unknown in model.unknowns
            if _may_be_invalid(unknown.prior)
        ]
        self.terms += [(term.label, self._compile_statement(term, refinement)) for term in model.terms]
        self.conditions = [
            (constraint.label, self._compile_statement(constraint, refinement)) for constraint in model.constraints
        ]
        self.approximate = bool(self.inexact)
        self.log_weight: Any = sum([value for _, value in self.terms], 0.0)
        if self.conditions:
            allowed: Any = 1.0
            for _, condition in self.conditions:
                allowed = build_operation("and", allowed, build_all(condition))
            self.log_weight = build_operation("where", allowed, self.log_weight, -math.inf)

    def _compile_statement(self, statement: Any, refinement: RefinementLevel) -> Any:
        exact = self.model.compiled.setdefault("exact", {})
        if (result := exact.get(id(statement))) is None:
            try:
                result, accuracy = _eliminate_givens(statement, refinement)
            except ModelError as error:
                raise ModelError(f"{statement.label}: {error}") from None
            if accuracy.approximate:
                self.inexact.append((statement, accuracy))
            elif not refinement.extra:
                exact[id(statement)] = result
        return result

    def build_plan(self, values: Sequence[Any], bindings: dict[Node, Any] | None = None) -> Plan:
        return Plan(values, bindings, self.rewrites)


def _eliminate_givens(statement: Any, refinement: RefinementLevel) -> tuple[Any, Accuracy]:
    accuracy = _EXACT
    if hasattr(statement, "condition"):
        condition = statement.condition
        return build_support_condition(condition, refinement) if condition.depends_on_given else (condition, accuracy)
    result: Any = 0.0
    for value, weights in statement.parts:
        if type(value) is Node and value.depends_on_given:
            parts, part_accuracy = expand_expectation(value, weights, refinement)
            result, accuracy = result + sum(build_weighted_sum(*part) for part in parts), accuracy | part_accuracy
        else:
            result = result + build_weighted_sum(value, weights)
    return result, accuracy


def get_likelihood(model: Model, level: int = 0) -> Likelihood:
    if type(model) is not Model:
        hint = "; call the model function with its data first" if callable(model) else ""
        raise ModelError(f"expected a Model, not {model!r:.60}{hint}")
    if level not in model.compiled:
        model.compiled[level] = Likelihood(model, level)
    return model.compiled[level]


def _may_be_invalid(prior: Any) -> bool:
    """Built-in families validate constant parameters on construction."""
    return not prior._is_builtin() or any(type(value) is not float for value in vars(prior).values())
