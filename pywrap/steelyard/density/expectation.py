"""Replaces each `given` by fixed weighted nodes, which all particles share."""

import math
from typing import Any

import numpy as np

from ..errors import ModelError
from ..graph import Node, build_operation, get_size, is_operation, multiply_zero_absorbing, vectorize_graph
from ..graph.shapes import reshape
from ..graph.summands import Summand, split_sum, walk_summands
from .cubature import Accuracy, ProductRule, RefinementLevel
from .dependence import find_givens
from .moments import compute_sigma_points
from .supports import build_finite_condition, build_support_condition, match_guard

WeightedValue = tuple[Any, Any]


def expand_expectation(
    value: Node, weights: Any, refinement: RefinementLevel, folding_only: bool = False
) -> tuple[list[WeightedValue], Accuracy]:
    """Return pairs (value, weights) without `given`s, whose weighted sums add up to the term's expectation.

    With `folding_only`, the expansion stops at the first approximate summand, and the result is incomplete.
    """
    summands, conditions = _split_summands(value, weights)
    allowed: Any = 1.0
    accuracy = Accuracy()
    for condition in conditions:
        is_satisfied, new_accuracy = build_support_condition(condition, refinement)
        allowed, accuracy = build_operation("and", allowed, is_satisfied), accuracy | new_accuracy
    # Summands over the same givens share a rule, so that their quadrature errors cancel where the summands do.
    groups: dict[frozenset[Node], list[Summand]] = {}
    for summand in summands:
        groups.setdefault(frozenset(find_givens([summand.value])), []).append(summand)
    expanded = groups.pop(frozenset(), [])
    for group in groups.values():
        if folding_only and accuracy.approximate:
            break
        vectorized, new_accuracy = _average_summands(_merge_summands(group), refinement)
        expanded, accuracy = expanded + vectorized, accuracy | new_accuracy
    if type(allowed) is not Node:
        return [(summand.value, summand.weights) for summand in expanded], accuracy
    parts = [
        (build_operation("where", allowed, value, -math.inf) if guarded else value, part_weights)
        for value, _, part_weights, _, guarded in expanded
    ]
    return [*parts, (build_operation("where", allowed, 0.0, -math.inf), 1.0)], accuracy


def get_exact_parts(value: Any, weights: Any) -> list[WeightedValue] | None:
    """Return parts without `given`s if the term's expectation is exact, or folds to full accuracy; otherwise None."""
    if type(value) is not Node or not value.depends_on_given:
        return [(value, weights)]
    parts, accuracy = expand_expectation(value, weights, RefinementLevel(), folding_only=True)
    return None if accuracy.approximate else parts


def count_observations(value: Any, weights: Any) -> float:
    """Return the number of observations that a weighted value represents."""
    return weights * get_size(value) if type(weights) is float else float(np.sum(weights))


def _split_summands(root: Node, root_weights: Any) -> tuple[list[Summand], list[Node]]:
    """Return the term's summands, which may each depend on fewer givens, and the conditions for it to exceed -inf."""
    conditions: list[Node] = []

    def split_term(summand: Summand) -> list[Summand] | None:
        value, scale = summand.value, summand.scale
        if not value.depends_on_given:
            return None
        is_positive = type(scale) is float and scale > 0
        if is_positive and (guard := match_guard(value)) is not None:
            conditions.append(guard[0])
            return [summand._replace(value=guard[1], guarded=True)]
        if (parts := split_sum(summand)) is not None:
            return parts
        if (factor := _match_common_factor(value)) is not None:
            return [summand.with_value(factor[1], scale * factor[0])]
        if is_positive and type(condition := build_finite_condition(value)) is Node:
            conditions.append(condition)
        return None

    summands = walk_summands([Summand(root, 1.0, root_weights, root.size)], split_term)
    return [_apply_scale(summand) for summand in summands], conditions


def _apply_scale(summand: Summand) -> Summand:
    value, scale = summand.value, summand.scale
    is_negation = type(scale) is float and scale == -1.0
    return summand.with_value(
        build_operation("neg", value) if is_negation else build_operation("mul", scale, value), 1.0
    )


def _match_common_factor(node: Node) -> tuple[Any, Node] | None:
    """Return (factor, sum) if `node` is a sum multiplied or divided by a scalar that depends on no given."""
    if node.op in ("mul", "div"):
        for operand, factor in (node.args, node.args[::-1])[: 2 if node.op == "mul" else 1]:
            is_sum = (
                type(operand) is Node
                and operand.depends_on_given
                and operand.op in ("add", "sub", "sum", "neg", "where")
            )
            if is_sum and get_size(factor) == 1 and not getattr(factor, "depends_on_given", False):
                factor = reshape(factor, ())
                return factor if node.op == "mul" else build_operation("div", 1.0, factor), operand
    return None


def _merge_summands(summands: list[Summand]) -> list[Summand]:
    """Add the summands that have equal shapes and weights, so that they share a loop."""
    merged: dict[Any, Summand] = {}
    for summand in summands:
        value, _, weights, _, guarded = summand
        key = (value.shape, weights if type(weights) is float else id(weights), guarded)
        if key in merged:
            first = merged[key].value
            summand = summand._replace(value=first - value.args[0] if value.op == "neg" else first + value)
        merged[key] = summand
    return list(merged.values())


def _average_summands(summands: list[Summand], refinement: RefinementLevel) -> tuple[list[Summand], Accuracy]:
    roots = [summand.value for summand in summands]
    count = max(summand.sum_weights() for summand in summands)
    if (sigma_points_result := compute_sigma_points(roots, refinement, count)) is not None:
        values, accuracy = sigma_points_result
        node_count = len(next(iter(values.values())))
        node_weights = [np.full((node_count, 1), 1.0 / node_count)] * len(roots)
    else:
        values, node_weights, accuracy = ProductRule(roots).build_nodes(refinement)
    if len(roots) == 1 and (paired := _pair_symmetric_nodes(roots[0], values, node_weights[0])) is not None:
        vectorized, node_weights = [paired], [node_weights[0][: len(paired)]]
    else:
        vectorized = vectorize_graph(roots, values)
    averages = []
    for summand, value, node_weight in zip(summands, vectorized, node_weights, strict=True):
        if type(value) is not Node and not np.all(value < math.inf):
            raise ModelError("the term is NaN or +inf for some values of its givens; truncate their distributions")
        if type(summand.weights) is float and node_weight.min() == node_weight.max():
            weights = summand.weights * float(node_weight[0, 0])  # Equal weights let a sum of logs become a product.
        else:
            weights = np.maximum(
                np.broadcast_to(node_weight * summand.weights, (len(node_weight), summand.value.size)).ravel(), 1e-305
            )
        averages.append(Summand(value, 1.0, weights, get_size(value), summand.guarded))
    return averages, accuracy


def _pair_symmetric_nodes(root: Node, values: dict[Node, np.ndarray], node_weights: np.ndarray) -> Any:
    """Rewrite a multiple of log1p(x**2), as in Student's t, with one logarithm per pair of nodes of a symmetric rule.

    Return None if `root` or the rule does not have that form.
    """
    half, (factor, term) = len(node_weights) // 2, root.args if root.op == "mul" else (1.0, root)
    if (
        not is_operation(term, "log1p")
        or not is_operation(term.args[0], "square")
        or getattr(factor, "depends_on_given", False)
    ):
        return None
    if (
        len(node_weights) % 2
        or node_weights.min() == node_weights.max()
        or np.any(abs(node_weights - node_weights[::-1]) > 1e-11 * node_weights)
    ):
        return None
    if term.shape != root.shape or any(abs(array).max() > 1e20 for array in values.values()):
        return None  # The product of two such squares could overflow.
    a, b = (vectorize_graph(term.args, {g: v[::step][:half].copy() for g, v in values.items()})[0] for step in (1, -1))
    return build_operation("mul", factor, build_operation("log1p", a + multiply_zero_absorbing(b, 1.0 + a)))
