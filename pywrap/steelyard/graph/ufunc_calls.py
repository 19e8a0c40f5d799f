"""Calls of a ufunc's own float64 loop."""

from functools import partial
from typing import Any

import numpy as np

from ..errors import ModelError
from .node import Node
from .reductions import compute_constant
from .shapes import broadcast_to, create_elementwise, get_common_shape

MAX_OPERANDS = 4


def build_ufunc_call(ufunc: np.ufunc, *args: Any) -> Any:
    if not any(type(arg) is Node for arg in args):
        return compute_constant(ufunc, *args)
    if ufunc.signature is None and ufunc.nin <= MAX_OPERANDS and "d" * ufunc.nin + "->d" in ufunc.types:
        return create_elementwise("ufunc", args, ufunc)
    if ufunc.signature is None and "d" * ufunc.nin + "->" + "d" * ufunc.nout in ufunc.types:
        outputs = [build_ufunc_callback(ufunc, index, args) for index in range(ufunc.nout)]
        return tuple(outputs) if ufunc.nout > 1 else outputs[0]
    raise ModelError(f"{ufunc.__name__} has no loop over real numbers; wrap the call in sy.apply")


def build_ufunc_callback(ufunc: np.ufunc, index: int, args: tuple[Any, ...]) -> Node:
    """One output of a ufunc with too many inputs or outputs for an instruction."""
    shape = get_common_shape(args)
    args = tuple(broadcast_to(arg, shape) if type(arg) is Node else arg for arg in args)
    return Node("apply", args, shape, partial(_compute_output, ufunc, index))


def _compute_output(ufunc: np.ufunc, index: int, *args: Any) -> Any:
    return ufunc(*args)[index] if ufunc.nout > 1 else ufunc(*args)
