"""Folds the conditions of a sum over data: a bound on each datum becomes a bound on the extreme one."""

from typing import Any

import numpy as np

from ..graph import Node, build_operation, find_ancestors, get_size
from ..graph.shapes import reshape


def fold_conditions(conditions: list[Node]) -> Any:
    """Whether every element of every condition holds."""
    extremes: dict[tuple[Node, str, bool], float] = {}
    result: Any = 1.0
    for node in dict.fromkeys(conditions + find_ancestors(conditions, lambda node: node.op == "and")):
        for part in node.args if node.op == "and" else (node,):
            if type(part) is not Node:
                result = build_operation("and", result, float(np.all(part)))
            elif part.op in ("lt", "le") and [get_size(a) for a in part.args if type(a) is Node] == [1]:
                data_first = type(part.args[1]) is Node
                data, bound = part.args if data_first else part.args[::-1]
                key, reduce = (bound, part.op, data_first), np.max if data_first else np.min
                extreme = reduce(data)
                extremes[key] = float(reduce([extreme, extremes.get(key, extreme)]))
            elif part.size == 1 and part.op != "and":
                result = build_operation("and", result, reshape(part, ()))
            elif part.op != "and":
                result = build_operation("and", result, Node("reduce", (1.0, part == 0.0), (), part.size) == 0.0)
    for (bound, op, data_first), extreme in extremes.items():
        result = build_operation(
            "and", result, build_operation(op, *(extreme, reshape(bound, ()))[:: 1 if data_first else -1])
        )
    return result
