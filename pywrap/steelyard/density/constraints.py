"""A measure of how far a particle is from satisfying a model's constraints, for samplers to temper on."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..compiler import fold_sums
from ..graph import Node, build_operation, build_weighted_sum, find_ancestors
from ..graph.summands import Summand, split_sum, walk_summands
from .likelihood import Likelihood


def build_violation(likelihood: Likelihood, evaluate: Callable[[Sequence[Any]], list[np.ndarray]]) -> Any:
    """A node that is 0 where the likelihood is positive, and elsewhere the distance from there, in prior spreads.

    `evaluate` computes nodes at prior draws. The result is None if no condition is a comparison of numbers.
    """
    conditions = _find_conditions(likelihood)
    nodes = find_ancestors(conditions, lambda node: node.boolean)
    margins = {node: margin for node in nodes if (margin := _build_margin(node)) is not None}
    if not margins:
        return None
    distances: dict[Any, Any] = {}
    for node, sample in zip(margins, evaluate([margin.mean() for margin in margins.values()]), strict=True):
        finite = sample[np.isfinite(sample)]
        spread = (float(np.ptp(np.quantile(finite, [0.16, 0.84]))) if len(finite) else 0.0) or 1.0
        distances[node] = build_operation("where", node, 0.0, np.maximum(margins[node] / spread, 0.0) + 0.01)
    for node in nodes:
        if node.op in ("and", "or") and all(type(arg) is Node and arg.boolean for arg in node.args):
            op = "add" if node.op == "and" else "min"
            distances[node] = build_operation(op, *(distances[arg] for arg in node.args))
        elif node not in distances:
            distances[node] = 1.0 - node
    total = sum(build_weighted_sum(distances.get(node, node == 0.0)) for node in conditions)
    return build_operation("where", total == total, total, math.inf)


def _find_conditions(likelihood: Likelihood) -> list[Node]:
    """The constraints, and the conditions without which a term is -inf."""
    conditions = [condition for _, condition in likelihood.conditions]

    def split_term(summand: Summand) -> list[Summand] | None:
        node, args = summand.value, summand.value.args
        if node.op == "sum":
            # Folding reduces a bound on every point to a bound on the extreme one.
            return [summand.with_value(fold_sums([args]), summand.scale)]
        if node.op == "mul" and any(type(arg) is float and arg > 0 for arg in args):
            return [summand.with_value(arg, summand.scale) for arg in args]
        if node.op == "where" and summand.scale > 0 and -math.inf in (arg for arg in args if type(arg) is float):
            is_guard = type(args[2]) is float and args[2] == -math.inf
            conditions.append(args[0] if is_guard else build_operation("eq", args[0], 0.0))
            return [summand.with_value(args[1], summand.scale)] if is_guard else []
        return split_sum(summand)

    # Only the signs of the summands matter here, and the walk collects the conditions.
    list(walk_summands([Summand(value, 1.0, 1.0, 1) for _, value in likelihood.terms], split_term))
    return [condition for condition in conditions if type(condition) is Node]


def _build_margin(node: Node) -> Any:
    """For a comparison of numbers, the amount by which it fails. Otherwise None."""
    if node.op not in ("lt", "le", "eq") or any(type(arg) is Node and arg.boolean for arg in node.args):
        return None
    return abs(node.args[0] - node.args[1]) if node.op == "eq" else node.args[0] - node.args[1]
