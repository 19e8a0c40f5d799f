"""Rearranges a sum over data so that as little as possible is left in the data loop.

Terms without data leave the loop, data times an unknown becomes one coefficient, bounds on data become
bounds on their extremes, and squares become sufficient statistics. The rules hold for infinities and
NaN, except as `squares` and `linear` say, and except that a point outside the support hides NaN at other points.
"""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from ..graph import Node, build_operation, get_size, take
from ..graph.shapes import reshape
from ..graph.summands import Summand, split_sum, walk_summands
from .conditions import fold_conditions
from .deviations import fold_absolute_deviations
from .linear import fold_linear_sum
from .products import match_weighted_term, sort_by_weight
from .repeats import merge_equal_rows
from .squares import Affine, fold_squares, match_affine


def fold_sums(terms: Iterable[tuple[Any, Any]], deep: bool = False) -> Any:
    """The sum of build_weighted_sum(value, weights) over the terms.

    With `deep`, scalar expressions and earlier folds are split too, so that terms over the same nodes merge.
    """
    conditions: list[Node] = []
    unguarded, guarded = SumBuilder(deep), SumBuilder(deep)
    summands = [Summand(value, 1.0, weights, get_size(value)) for value, weights in terms]
    with np.errstate(all="ignore"):
        for value, factor, weights, length, is_guarded in walk_summands(summands, partial(_split, deep, conditions)):
            if type(weights) is float:
                factor, weights = factor * weights, 1.0
            (guarded if is_guarded else unguarded).add_summand(value, factor, weights, length)
        result, masked = unguarded.build_sum(), guarded.build_sum()
    return result + build_operation("where", fold_conditions(conditions), masked, -math.inf) if conditions else result


def _split(deep: bool, conditions: list[Node], summand: Summand) -> list[Summand] | None:
    """Simpler summands with the same sum, if a rule applies. Every scale is a finite float other than 0."""
    node, factor, weights, length, guarded = summand
    if length == 1 and not deep:
        return None
    if (parts := split_sum(summand)) is not None:
        return parts
    op, args = node.op, node.args
    if op == "reduce" and type(weights) is float:
        pairs = zip(args[::2], args[1::2], strict=True)
        return [_to_summand(scale, term, factor * weights, node.attributes, guarded) for scale, term in pairs]
    if op == "where" and factor > 0 and type(args[0]) is Node and type(args[2]) is float and args[2] == -math.inf:
        conditions.append(args[0])
        return [Summand(args[1], factor, weights, length, True)]
    if op == "take" and args[0].size < length:
        source, sums = _sum_weights_by_group(node, weights)
        return [Summand(source, factor, sums, source.size, guarded)]
    if op == "times" and type(args[0]) is np.ndarray and args[1].size > 1:
        return _split_data_product(np.ravel(args[0]) * weights, args[1], factor, guarded)
    if (product := _split_factor(node, length)) is not None and type(product[0]) is float:
        return [summand.with_value(product[1], factor * product[0])]
    return None


def _to_summand(scale: Any, term: Node, factor: float, length: int, guarded: bool) -> Summand:
    if type(scale) is np.ndarray and (np.all(scale > 0) or np.all(scale < 0)):
        return Summand(term, factor * float(np.sign(scale.flat[0])), abs(scale), length, guarded)
    scale = scale.reshape(term.shape) if type(scale) is np.ndarray else scale
    return Summand(term * scale, factor, 1.0, length, guarded)


def _split_data_product(data: np.ndarray, node: Node, factor: float, guarded: bool) -> list[Summand] | None:
    """Σ times(data, node), as a coefficient for each group or unknown."""
    if node.op == "take" and node.args[0].size < node.size and np.all(data >= 0):
        source, sums = _sum_weights_by_group(node, data)
        return [Summand(build_operation("times", sums, source), factor, 1.0, source.size, guarded)]
    if (folded := fold_linear_sum(data, node)) is None:
        return None
    values = [folded[0], *(build_operation("times", sums, source) for sums, source in folded[1])]
    return [Summand(value, factor, 1.0, get_size(value), guarded) for value in values]


class SumBuilder:
    """Collects summands by kind: constants, multiples of scalars, squares, and what needs a loop."""

    def __init__(self, deep: bool) -> None:
        self.deep = deep
        self.constant = 0.0
        # Signs are kept apart: for an infinite x, 2x - x is NaN.
        self.coefficients: dict[tuple[Node, str, int], float] = {}
        self.squares: dict[tuple[Any, ...], list[tuple[Affine, Any]]] = {}
        self.loops: dict[int, list[Any]] = {}

    def build_sum(self) -> Any:
        result: Any = self.constant
        for (node, op, _), coefficient in self.coefficients.items():
            result = result + build_operation(op.strip("r"), *(node, coefficient)[:: -1 if op == "rtimes" else 1])
        for (outer, op, inner, sign), parts in self.squares.items():
            for residual, weights in fold_squares(parts):
                square = build_operation("square", residual if inner is None else build_operation(op, residual, inner))
                if get_size(square) > 1:
                    square = Node("reduce", (sign * weights, square), (), square.size)
                else:
                    square = reshape(square, ()) * float(sign * np.sum(weights))
                result = result + (square if outer is None else outer * square)
        for length, pairs in self.loops.items():
            result = result + Node("reduce", tuple(pairs), (), length)
        return result

    def add_summand(self, value: Any, factor: float, weights: Any, length: int) -> None:
        """Add factor * Σ weights * value, where the weights are 1.0 or an array."""
        if type(value) is not Node:
            self.constant += factor * float(np.sum(value if type(weights) is float else np.ravel(value) * weights))
        elif length == 1 and not self.deep:
            self.add_multiple(value, "mul", 1.0, factor, weights)
        elif value.op == "times" and type(value.args[1]) is not Node and value.args[0].size == 1:
            self.add_multiple(value.args[0], "times", value.args[1], factor, weights)
        elif value.op == "times" and type(value.args[0]) is not Node and value.args[1].size == 1:
            self.add_multiple(value.args[1], "rtimes", value.args[0], factor, weights)
        else:
            self.add_product(value, factor, weights, length)

    def add_product(self, node: Node, factor: float, weights: Any, length: int) -> None:
        """Take the factors without a data axis off a term, and collect the remainder."""
        scale, rest = None, node
        while type(rest) is Node and (split := _split_factor(rest, length)) is not None:
            part, rest = split
            if type(part) is float:
                factor *= part
            else:
                scale = part if scale is None else scale * part
        if type(rest) is not Node:
            self.add_multiple(scale, "mul", rest, factor, weights)
        elif rest.op == "square" and self.add_square(rest.args[0], scale, factor, weights, length):
            pass
        elif rest.op == "abs" and (deviations := fold_absolute_deviations(rest.args[0], weights)) is not None:
            self.add_multiple(deviations if scale is None else scale * deviations, "mul", 1.0, factor, 1.0)
        elif length == 1:
            self.add_multiple(rest if scale is None else scale * rest, "mul", 1.0, factor, weights)
        else:
            rest, weights = merge_equal_rows(rest, weights)
            if type(weights) is not float and scale is not None:
                rest, scale = scale * rest, None
            scale = factor * weights if scale is None else scale * factor
            if type(scale) is float and (split := match_weighted_term(rest)) is not None:
                scale, rest = split[0] if scale == 1.0 else split[0] * scale, split[1]
            pair = sort_by_weight(scale, rest) if get_size(scale) > 1 else (scale, rest)
            self.loops.setdefault(rest.size, []).extend(pair)

    def add_multiple(self, node: Any, op: str, data: Any, factor: float, weights: Any) -> None:
        """A scalar node times data. For "rtimes" the data are the first operand of `times`."""
        if type(data) is float and type(weights) is float:
            sums = [data * factor]
        else:
            data = np.ravel(data) * weights
            minimum, maximum = data.min(), data.max()
            if minimum > 0 or maximum < 0:
                sums = [float(data.sum()) * factor]
            else:
                sums = [float(np.maximum(data, 0).sum()) * factor] * (not maximum <= 0)
                sums += [float(np.minimum(data, 0).sum()) * factor] * bool(minimum < 0)
                sums += [0.0] * (not sums or (op == "mul" and not data.all()))
        for coefficient in sums:
            key = (
                node,
                "mul" if op == "rtimes" and coefficient else op,
                (coefficient > 0) - (coefficient < 0),
            )
            self.coefficients[key] = self.coefficients.get(key, 0.0) + coefficient

    def add_square(self, residual: Any, outer: Any, factor: float, weights: Any, length: int) -> bool:
        op, inner = residual.op, None
        if op == "div" and type(residual.args[1]) is Node and residual.args[1].size == 1:
            residual, inner = residual.args
        elif op == "mul" and all(type(arg) is Node for arg in residual.args):
            a, b = residual.args
            residual, inner = (a, b) if b.size == 1 else (b, a) if a.size == 1 else (residual, None)
        form = match_affine(residual, length, self.deep)
        if form is not None:
            key = (outer, op if inner is not None else "", inner, math.copysign(1.0, factor))
            self.squares.setdefault(key, []).append((form, abs(factor) * weights))
        return form is not None


def _split_factor(node: Node, length: int) -> tuple[Any, Any] | None:
    """(factor, rest) for a product whose factor has no data axis."""
    if node.op in ("neg", "reshape"):
        return -1.0 if node.op == "neg" else 1.0, node.args[0]
    if node.op not in ("mul", "div"):
        return None
    for part, rest in (node.args[::-1], node.args)[: 2 if node.op == "mul" else 1]:
        if type(part) is float:
            usable = 1e-100 < abs(part) < 1e100
        elif length > 1:
            usable = part.size == 1
        else:
            usable = type(rest) is Node and rest.op == "square"
        if usable:
            return part if node.op == "mul" else 1.0 / part, rest
    return None


def _sum_weights_by_group(node: Node, weights: Any) -> tuple[Node, Any]:
    """The elements that a `take` uses, and the sum of the weights of each."""
    used = np.flatnonzero(np.bincount(node.attributes))
    sums = np.bincount(node.attributes, np.broadcast_to(weights, node.size))[used]
    return take(node.args[0], used), sums if len(sums) > 1 else float(sums[0])
