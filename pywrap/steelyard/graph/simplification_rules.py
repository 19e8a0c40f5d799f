"""Rewrites that are made as a node is built.

Each takes an operation's arguments, at least one of them a node, and returns None where it does not apply.
Each holds for infinities and NaN too.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .node import Node, is_operation
from .shapes import broadcast_to, create_elementwise, get_common_shape, take


def _is_number(value: Any, number: float) -> bool:
    return type(value) is float and value == number


def create_identity_rule(identity: float, commutes: bool) -> Callable[[Any, Any], Any]:
    def drop_identity(a: Any, b: Any) -> Any:
        if type(b) is float:
            return a if b == identity and not a.boolean else None
        return b if commutes and _is_number(a, identity) and not b.boolean else None

    return drop_identity


def create_logical_rule(identity: bool) -> Callable[[Any, Any], Any]:
    def drop_identity(a: Any, b: Any) -> Any:
        node, other = (a, b) if type(a) is Node else (b, a)
        if type(other) is Node or not node.boolean or not np.all((other != 0) == identity):
            return None
        return broadcast_to(node, get_common_shape((node, other)))

    return drop_identity


def simplify_log(x: Node) -> Any:
    # These keep the logarithm exact where the value itself would round to 0, 1 or infinity.
    if x.op == "exp":
        return x.args[0]
    if x.op == "expit":
        return -np.logaddexp(0.0, -x.args[0])
    if x.op == "take" and (exact := simplify_log(x.args[0])) is not None:
        return take(exact, np.reshape(x.attributes, x.shape))
    if x.op == "sub" and _is_number(x.args[0], 1.0):
        return np.log1p(-x.args[1])
    if x.op == "add" and (_is_number(x.args[0], 1.0) or _is_number(x.args[1], 1.0)):
        return np.log1p(x.args[_is_number(x.args[0], 1.0)])
    return None


def simplify_log1p(x: Node) -> Any:
    if x.op == "exp":
        return np.logaddexp(0.0, x.args[0])
    return -np.logaddexp(0.0, x.args[0].args[0]) if x.op == "neg" and is_operation(x.args[0], "expit") else None


def simplify_division(a: Any, b: Any) -> Any:
    if _is_number(a, 1.0) and b.op == "add":
        for one, other in (b.args, b.args[::-1]):
            if _is_number(one, 1.0) and is_operation(other, "exp"):
                return create_elementwise("expit", (-other.args[0],))
    return a if _is_number(b, 1.0) and not a.boolean else None


def simplify_where(condition: Any, a: Any, b: Any) -> Any:
    if type(condition) is Node or (np.any(condition) and not np.all(condition)):
        return None
    return broadcast_to(a if np.any(condition) else b, get_common_shape((condition, a, b)))


def simplify_times(a: Any, b: Any) -> Any:
    return a * b if type(a) is float and a != 0 else None


def simplify_masked_product(a: Any, b: Any) -> Any:
    node, other = (a, b) if type(a) is Node else (b, a)
    if type(other) is not float or not 0 < abs(other) < math.inf:
        return None
    return node if other == 1.0 else node * other
