"""The one node type of the expression graph."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn, TypeAlias

import numpy as np

from ..errors import ModelError

MAX_ELEMENTS = 2**28
# NumPy broadcasts up to 32 axes, and particles and quadrature nodes take one each.
MAX_AXES = 30

# The trace of the model function that is running, if one is.
active_trace: ContextVar[Any] = ContextVar("trace", default=None)

Shape: TypeAlias = tuple[int, ...]
# A node's argument. Whatever depends on data alone is a number or an array that NumPy has computed.
Value: TypeAlias = "Node | float | np.ndarray"


# The implementations of NumPy's dispatch protocols and of Python's operators, which modules above this one register.
_HANDLERS: dict[Any, Callable[..., Any]] = {}


def register_handler(protocol: Any, handler: Callable[..., Any]) -> None:
    """Implement `protocol`: an operation's name, `np.ufunc`, "array_function", "loc", `operator.getitem` or `hash`."""
    _HANDLERS[protocol] = handler


@contextmanager
def suspend_trace() -> Iterator[None]:
    """Leave the running model function, for library code that hashes nodes or runs another model."""
    token = active_trace.set(None)
    try:
        yield
    finally:
        active_trace.reset(token)


def _create_operator(op: str, reflected: bool = False) -> Callable[[Node, Any], Node]:
    def apply_operator(self: Node, other: Any) -> Any:
        return _HANDLERS[op](other, self) if reflected else _HANDLERS[op](self, other)

    return apply_operator


def _create_method(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Node]:
    def call_function(self: Node, *args: Any, **kwargs: Any) -> Any:
        return function(*args, self) if reflected else function(self, *args, **kwargs)

    return call_function


def _create_raising_method(message: str) -> Callable[..., NoReturn]:
    def raise_error(self: Node, *args: Any, **kwargs: Any) -> NoReturn:
        raise ModelError(message)

    return raise_error


def _align_design_matrix(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """The operands of a matrix product, with the columns of a data frame matched to the coefficients' labels."""
    is_design = len(operands) == 2 and hasattr(operands[0], "columns") and type(operands[1]) is Node
    if is_design and (trace := active_trace.get()) is not None:
        return trace.get_labels().align_design_matrix(*operands), operands[1]
    return operands


class Node:
    """A value that varies with the particle or with a `given`. It is immutable.

    `op` names a row of `operations.OPERATIONS`, which says what `args` and `attributes` hold.
    The operands of elementwise nodes, draws and ufuncs have the size of the node, or size 1.
    """

    __slots__ = ("args", "attributes", "boolean", "depends_on_given", "op", "shape", "size")
    __pandas_priority__ = 5000  # Makes `series * node` call our operator.

    def __init__(
        self, op: str, args: tuple[Any, ...], shape: Shape, attributes: Any = None, boolean: bool = False
    ) -> None:
        self.op = op
        self.args = args
        self.shape = shape
        self.size = check_size(shape) if shape else 1
        self.attributes = attributes
        self.boolean = boolean
        self.depends_on_given = op == "given"
        for arg in args:
            if type(arg) is Node and arg.depends_on_given:
                self.depends_on_given = True

    @classmethod
    def input(cls, name: str, shape: Shape = (), bounds: Any = None) -> Node:
        """A leaf whose value is supplied for each particle, and is promised to lie within `bounds`."""
        return cls("input", (), shape, (name, bounds))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> Node:
        return self.transpose()

    @property
    def loc(self) -> Any:
        """Indexing by the labels given as `coords`, as in `effect.loc[frame["firm"]]`."""
        return _HANDLERS["loc"](self)

    def reshape(self, *shape: Any) -> Any:
        return _HANDLERS["reshape"](self, shape[0] if len(shape) == 1 else shape)

    def astype(self, kind: Any) -> Any:
        try:
            kind = np.dtype(kind).kind
        except (TypeError, ValueError):
            kind = "?"
        if kind == "b":
            return self != 0.0
        if kind not in "iuf":
            raise ModelError("an unknown can be converted only to float, int or bool")
        return np.trunc(self) if kind in "iu" else Node("reshape", (self,), self.shape)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def copy(self, *_: Any) -> Node:
        return self

    __copy__ = __deepcopy__ = copy

    def __hash__(self) -> int:
        if active_trace.get() is not None:
            _HANDLERS[hash](self)
        return id(self) >> 4

    def __reduce__(self) -> tuple[Any, ...]:
        return Node, (self.op, self.args, self.shape, self.attributes, self.boolean)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar unknown has no length; give `sample` a size to make it a vector")
        return self.shape[0]

    def __iter__(self) -> Iterator[Node]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return _HANDLERS[operator.getitem](self, key)

    def __neg__(self) -> Any:
        return _HANDLERS["neg"](self)

    def __pos__(self) -> Node:
        return self

    def __repr__(self) -> str:
        return format_node(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        inputs = _align_design_matrix(inputs) if ufunc is np.matmul else inputs
        return _HANDLERS[np.ufunc](ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        args = _align_design_matrix(args) if function is np.dot else args
        return _HANDLERS["array_function"](function, args, kwargs)

    __add__, __radd__ = _create_operator("add"), _create_operator("add", True)
    __sub__, __rsub__ = _create_operator("sub"), _create_operator("sub", True)
    __mul__, __rmul__ = _create_operator("mul"), _create_operator("mul", True)
    __truediv__, __rtruediv__ = _create_operator("div"), _create_operator("div", True)
    __lt__, __gt__ = _create_operator("lt"), _create_operator("lt", True)
    __le__, __ge__ = _create_operator("le"), _create_operator("le", True)
    __eq__, __ne__ = _create_operator("eq"), _create_operator("ne")  # type: ignore[assignment]
    __pow__, __rpow__ = _create_method(np.power), _create_method(np.power, True)
    __mod__, __rmod__ = _create_method(np.mod), _create_method(np.mod, True)
    __floordiv__, __rfloordiv__ = _create_method(np.floor_divide), _create_method(np.floor_divide, True)
    __divmod__ = _create_method(np.divmod)
    __matmul__, __rmatmul__ = _create_method(np.matmul), _create_method(np.matmul, True)
    __and__ = __rand__ = _create_method(np.bitwise_and)
    __or__ = __ror__ = _create_method(np.bitwise_or)
    __xor__ = __rxor__ = _create_method(np.bitwise_xor)
    __invert__, __abs__ = _create_method(np.invert), _create_method(np.absolute)
    __round__ = round = _create_method(np.round)
    sum, prod, cumsum = _create_method(np.sum), _create_method(np.prod), _create_method(np.cumsum)
    mean, var, std = _create_method(np.mean), _create_method(np.var), _create_method(np.std)
    min, max, any, all = _create_method(np.min), _create_method(np.max), _create_method(np.any), _create_method(np.all)
    dot, clip, squeeze, cumprod = (
        _create_method(np.dot),
        _create_method(np.clip),
        _create_method(np.squeeze),
        _create_method(np.cumprod),
    )
    ravel = flatten = _create_method(np.ravel)

    __bool__ = _create_raising_method(
        "an unknown has many values at once, so `if`, `while`, `and`, `or`, `not`, `min`, `max` and "
        "`a < x < b` cannot use it. Write np.where(condition, a, b) to choose, & | ~ to combine conditions, "
        "np.minimum or np.maximum, or sy.require(condition) to constrain"
    )
    __float__ = _create_raising_method(
        "an unknown has many values at once, so `float` and the `math` functions cannot use it. Write the "
        "NumPy function (np.log for math.log) and np.stack to collect values, or wrap the code in sy.apply"
    )
    __int__ = __index__ = _create_raising_method(
        "an unknown has many values at once, so it cannot be a Python integer, a slice bound or a list "
        "index. Write sy.take(table, k) for table[k], np.where(t < k, a, b) for a split, or use sy.apply"
    )
    __array__ = _create_raising_method(
        "an unknown cannot become a NumPy array. Write np.stack([a, b]) for np.array([a, b]), "
        "sy.take(table, k) for table[k], frame.to_numpy() @ beta for frame @ beta, and a Steelyard distribution "
        "for a SciPy one whose parameters are unknown; wrap any other code in sy.apply"
    )
    __setitem__ = _create_raising_method(
        "an unknown cannot be assigned to; collect values with np.stack or use np.where"
    )


def is_operation(value: Any, op: str) -> bool:
    return type(value) is Node and value.op == op


def check_size(shape: Shape) -> int:
    size = math.prod(shape)
    if size > MAX_ELEMENTS:
        raise ModelError(
            f"an expression of shape {shape} is past the limit of {MAX_ELEMENTS:,} elements; "
            "check that a column has not been broadcast against a row"
        )
    if len(shape) > MAX_AXES:
        raise ModelError(f"an expression with {len(shape)} axes is past the limit of {MAX_AXES}")
    return size


def get_shape(value: Value) -> Shape:
    return getattr(value, "shape", ())


def get_size(value: Value) -> int:
    return getattr(value, "size", 1)


_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "lt": "<", "le": "<=", "eq": "==", "ne": "!="}
_INFIX |= {"and": "&", "or": "|", "dot": "@"}


def format_node(value: Any, depth: int = 4, nested: bool = False) -> str:
    """A short formula for messages and printed models."""
    if type(value) is not Node:
        return f"<array {value.shape}>" if get_shape(value) else f"{value:g}"
    op = value.op
    if op == "input":
        return str(value.attributes[0])
    if op == "given":
        return f"given({value.attributes!r})"
    if depth == 0:
        return "..."
    if op == "reshape":
        return format_node(value.args[0], depth, nested)
    parts = [format_node(arg, depth - 1, op in _INFIX or op == "take") for arg in value.args[:4]]
    if op == "take":
        return f"{parts[0]}[{value.attributes if value.size == 1 else '...'}]"
    if op in _INFIX:
        return ("({})" if nested else "{}").format(f" {_INFIX[op]} ".join(parts))
    name = getattr(value.attributes, "__name__", op)
    return f"{name}({', '.join(parts[:1] if op == 'sum' else parts)}{', ...' * (len(value.args) > 4)})"
