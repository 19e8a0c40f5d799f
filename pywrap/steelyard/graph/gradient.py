"""The node that asks the compiler for a gradient."""

from typing import Any

import numpy as np

from .node import Node, get_size


def build_gradient(value: Any, variable: Node) -> Any:
    """The derivatives of a scalar `value` in an input that no binding replaces, in the shape of that input."""
    if get_size(value) != 1 or variable.op != "input":
        raise ValueError(f"a gradient needs a scalar and an input, not {value!r} and {variable!r}")
    if type(value) is not Node:
        return np.zeros(variable.shape) if variable.shape else 0.0
    return Node("gradient", (value, variable), variable.shape)
