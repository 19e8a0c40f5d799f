"""The walk over the summands of a weighted sum, which folding, expectations and constraints share."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .node import Node, get_size
from .reductions import get_grid_indices


class Summand(NamedTuple):
    """scale * sum(weights * value) over `length` elements, to which a scalar value is broadcast.

    The weights are positive constants. `guarded` says that the summand counts only where some condition holds.
    """

    value: Any
    scale: Any
    weights: Any
    length: int
    guarded: bool = False

    def with_value(self, value: Any, scale: Any) -> "Summand":
        return Summand(value, scale, self.weights, self.length, self.guarded)

    def sum_weights(self) -> float:
        return self.weights * self.length if type(self.weights) is float else float(np.sum(self.weights))


def split_sum(summand: Summand) -> list[Summand] | None:
    """The summands of an addition, a subtraction, a negation, a reshape or a sum; None for any other node."""
    node, scale = summand.value, summand.scale
    op, args = node.op, node.args
    if op == "add" or op == "sub":
        return [summand.with_value(args[0], scale), summand.with_value(args[1], scale if op == "add" else -scale)]
    if op == "neg" or op == "reshape":
        return [summand.with_value(args[0], -scale if op == "neg" else scale)]
    if op == "sum":
        count = summand.sum_weights()
        return [Summand(args[0], scale, args[1] if count == 1.0 else count * args[1], args[0].size, summand.guarded)]
    if op == "sum_axis" or op == "segment_sum":
        weights = summand.weights
        if type(weights) is not float:
            weights = np.ravel(weights)[get_grid_indices(*node.attributes) if op == "sum_axis" else node.attributes]
        return [Summand(args[0], scale, weights, args[0].size, summand.guarded)]
    return None


def walk_summands(summands: Iterable[Summand], split: Callable[[Summand], list[Summand] | None]) -> Iterator[Summand]:
    """The summands that are left, in order, when `split` is applied to nodes until it returns None.

    An addition is split only once, or `x = x + x` in a loop would take exponential time.
    """
    stack = list(summands)[::-1]
    additions: dict[int, Node] = {}
    while stack:
        summand = stack.pop()
        value = summand.value
        if get_size(value) < summand.length:
            summand = Summand(value, summand.scale, summand.sum_weights(), 1, summand.guarded)
        if type(value) is not Node or id(value) in additions or (parts := split(summand)) is None:
            yield summand
            continue
        if value.op == "add" or value.op == "sub":
            additions[id(value)] = value
        stack += parts[::-1]
