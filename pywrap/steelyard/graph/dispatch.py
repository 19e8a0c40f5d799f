"""Registers the implementations of `Node`'s operators and protocols."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import ModelError
from .bounds import compute_bounds
from .conversion import as_value
from .elementwise import build_operation
from .functions import call_function
from .indexing import build_subscript
from .node import Node, register_handler
from .shapes import reshape
from .ufuncs import call_ufunc


def _create_binary_handler(op: str) -> Callable[[Any, Any], Any]:
    def apply_operator(a: Any, b: Any) -> Any:
        if type(a) is not Node:
            a = a if type(a) is float else as_value(a)
        elif type(b) is not Node and type(b) is not float:
            b = as_value(b)
        return build_operation(op, a, b)

    return apply_operator


def _check_hashable(node: Node) -> None:
    """Nodes hash by identity, so in a model `k in {0, 1}` or `table.get(k)` would silently find nothing."""
    if compute_bounds(node).integer:
        raise ModelError(
            "an unknown has many values at once, so it cannot be looked up in a dict, a set or a pandas "
            "index. Write sy.take(table, k) for table[k], and np.isin(k, [0, 1]) for `k in {0, 1}`"
        )


for _op in ("add", "sub", "mul", "div", "lt", "le", "eq", "ne"):
    register_handler(_op, _create_binary_handler(_op))
register_handler("neg", lambda node: build_operation("neg", node))
register_handler("reshape", reshape)
register_handler("array_function", call_function)
register_handler(np.ufunc, call_ufunc)
register_handler(operator.getitem, build_subscript)
register_handler(hash, _check_hashable)
