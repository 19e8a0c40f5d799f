"""Builds the elementwise operations that the core has its own instructions for."""

from typing import Any

from .node import Node
from .operations import OPERATIONS
from .reductions import compute_constant
from .shapes import create_elementwise


def build_operation(op: str, *args: Any) -> Any:
    """The simplified result of an elementwise operation on nodes, floats and float64 arrays."""
    operation: Any = OPERATIONS[op]
    is_symbolic = has_shape = False
    for arg in args:
        if type(arg) is Node:
            is_symbolic = True
            if arg.shape:
                has_shape = True
        elif type(arg) is not float:
            has_shape = True
    if not is_symbolic:
        return compute_constant(operation.numpy, *args)
    if operation.simplify is not None and (simplified := operation.simplify(*args)) is not None:
        return simplified
    if not has_shape:
        return Node(op, args, (), None, operation.boolean)
    last, is_unary = args[-1], len(args) == 1 or (op == "logaddexp" and type(args[0]) is float)
    if is_unary and last.op in ("take", "broadcast") and last.args[0].size < last.size:
        # f(theta[group]) is f(theta)[group], which costs one f for each group.
        rebuild: Any = OPERATIONS[last.op].rebuild
        return rebuild(last, [build_operation(op, *args[:-1], last.args[0])])
    return create_elementwise(op, args, None, operation.boolean)


def multiply_zero_absorbing(a: Any, b: Any) -> Any:
    """a * b, except that 0 times an infinity is 0. NaN in `b` stays NaN.

    Takes nodes, floats and float64 arrays. It is the product that `x * log(y)` needs at 0.
    """
    return build_operation("times", float(a) if isinstance(a, float) else a, float(b) if isinstance(b, float) else b)


def softplus(x: Any) -> Any:
    return build_operation("logaddexp", 0.0, x)
