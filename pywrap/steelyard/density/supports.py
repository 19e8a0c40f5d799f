"""Conditions that must hold on the whole support of the `given`s, including the bounds that no node reaches."""

import math
from typing import Any

import numpy as np

from ..distributions.expressions import HUGE, SMALLEST
from ..errors import ModelError
from ..graph import Node, build_operation, build_weighted_sum, format_node, vectorize_graph
from .cubature import Accuracy, ProductRule, RefinementLevel
from .moments import match_quadratic

_MAX_DEPTH = 100


def build_all(condition: Any) -> Any:
    """Return whether every element is true, in a form in which bounds on data fold to their extremes."""
    if type(condition) is Node and not condition.shape:
        return condition
    return build_operation("eq", build_weighted_sum(build_operation("where", condition, 0.0, -math.inf)), 0.0)


def match_guard(node: Node) -> tuple[Node, Any] | None:
    """Return (condition, value) if the node is that value where a condition on givens holds and -inf elsewhere."""
    if node.op == "where" and type(node.args[0]) is Node and node.args[0].depends_on_given:
        condition, first, second = node.args
        if type(second) is float and second == -math.inf:
            return condition, first
        if type(first) is float and first == -math.inf:
            return condition == 0.0, second
    if node.op == "log" and node.args[0].boolean:
        return node.args[0], 0.0
    return None


def build_finite_condition(value: Any, depth: int = _MAX_DEPTH) -> Any:
    """Return a condition that is false only where a log density is -inf, as outside all mixture components."""
    if type(value) is not Node or not value.depends_on_given or not depth:
        return 1.0
    if (guard := match_guard(value)) is not None:
        return build_operation("and", guard[0], build_finite_condition(guard[1], depth - 1))
    if value.op in ("sub", "reshape"):
        return build_finite_condition(value.args[0], depth - 1)
    if value.op == "logaddexp" or (value.op == "add" and depth < _MAX_DEPTH and value.args[0] is not value.args[1]):
        parts = [
            build_finite_condition(arg, depth - 1 if value.op == "logaddexp" else min(depth - 1, 6))
            for arg in value.args
        ]
        if value.op == "add":
            return build_operation("and", *parts)
        return build_operation("or", *parts) if all(type(part) is Node for part in parts) else 1.0
    return 1.0


def _split_clauses(condition: Node) -> list[tuple[Any, bool]]:
    """Return pairs (clause, expected truth value) whose conjunction is equivalent to `condition`."""
    clauses, stack, seen = [], [(condition, True)], set()
    while stack:
        node, expected = stack.pop()
        if type(node) is Node and (node, expected) in seen:
            continue
        seen.add((node if type(node) is Node else None, expected))
        if type(node) is Node and node.op == ("and" if expected else "or"):
            stack += [(arg, expected) for arg in node.args]
        elif _is_negation(node):
            stack.append((node.args[0], not expected))
        else:
            clauses.append((node, expected))
    return clauses


def _is_negation(node: Any) -> bool:
    if type(node) is not Node or node.op != "eq" or type(node.args[1]) is not float:
        return False
    return node.args[1] == 0.0 and node.args[0].boolean


def _build_strict_violation(node: Any, expected: bool, depth: int = _MAX_DEPTH) -> Any:
    """Return where `node` differs from `expected`, other than through a tie, a NaN, an underflow or an overflow.

    The bound of a continuous support has no mass, so only a strict violation there excludes positive probability.
    """
    if type(node) is not Node or not node.depends_on_given:
        return build_operation("eq" if expected else "ne", node, 0.0)
    if depth and _is_negation(node):
        return _build_strict_violation(node.args[0], not expected, depth - 1)
    if depth and node.op in ("and", "or"):
        parts = [_build_strict_violation(arg, expected, depth - 1) for arg in node.args]
        return build_operation("or" if (node.op == "and") == expected else "and", *parts)
    if node.op in ("lt", "le"):
        low, high = node.args[::-1] if expected else node.args
        if type(low) is float and low == HUGE:
            return 0.0
        return build_operation("lt", low, 0.0 if type(high) is float and high == SMALLEST else high)
    if node.op == ("eq" if expected else "ne"):
        return build_operation("or", build_operation("lt", *node.args), build_operation("lt", *node.args[::-1]))
    return 0.0


def _build_all_equal(value: Any, expected: bool) -> Any:
    """Return whether every element equals `expected`. A negated comparison with data is reversed, so that it folds."""
    if not expected and type(value) is Node and value.op == "lt":
        data = [arg for arg in value.args if type(arg) is not Node]
        if data and not np.isnan(data[0]).any():
            return build_all(build_operation("le", *value.args[::-1]))
    return build_all(value if expected else build_operation("eq", value, 0.0))


def build_support_condition(condition: Node, refinement: RefinementLevel) -> tuple[Any, Accuracy]:
    """Return a scalar without `given`s that is true if all of `condition` holds over their whole support."""
    result: Any = 1.0
    accuracy = Accuracy()
    for clause, expected in _split_clauses(condition):
        if type(clause) is not Node or not clause.depends_on_given:
            result = build_operation("and", result, _build_all_equal(clause, expected))
            continue
        product_rule = ProductRule([clause])
        depends_on_unknown = any(
            type(arg) is Node and not arg.depends_on_given for node in product_rule.subgraph for arg in node.args
        )
        values, _, rule_accuracy = product_rule.build_nodes(refinement)
        checks = [_build_all_equal(vectorize_graph([clause], values)[0], expected)]
        if (
            rule_accuracy.approximate
            and type(violation := _build_strict_violation(clause, expected)) is Node
            and violation.depends_on_given
        ):
            checks.append(
                _build_all_equal(
                    vectorize_graph([violation], product_rule.build_corners(refinement, complete=depends_on_unknown))[
                        0
                    ],
                    False,
                )
            )
        if any(type(check) is not Node and not check for check in checks):
            raise ModelError(
                f"{product_rule} has mass outside the support: {format_node(clause, 3):.200} must be "
                f"{'true' if expected else 'false'} for all its values. Truncate it, or choose another likelihood"
            )
        for check in checks:
            result = build_operation("and", result, check)
        if depends_on_unknown and (product_rule.random or not _is_extremal_at_corners(clause)):
            accuracy |= rule_accuracy
    return result, accuracy


def _is_extremal_at_corners(clause: Node) -> bool:
    """Whether both sides of a comparison are linear in the givens, so that their difference is extremal at a corner."""
    if clause.op not in ("lt", "le"):
        return False
    form = match_quadratic([side for side in clause.args if type(side) is Node and side.depends_on_given])
    return form is not None and not form.squared and all(node.op == "given" for node in form.statistics)
