"""Lets pandas, Polars and masked data be the left operand of an unknown.

`frame @ beta` in pandas, `series * b` in Polars and `masked * b` raise instead of trying the unknown's reflected
operator. A model's arguments are therefore passed as subclasses that do try it, and are otherwise the same.
"""

from functools import cache, wraps
from types import MethodType
from typing import Any

from ..graph import Node

_CONTAINERS = ("Series", "DataFrame", "MaskedArray")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor", *_COMPARISONS)
# Their results are wrapped too, but a Node is not their operand.
_OTHER_OPERATORS = ("getitem", "neg", "abs", "invert", "radd", "rsub", "rmul", "rtruediv", "rpow", "array_ufunc")
_POLARS_NAMESPACES = ("arr", "bin", "cat", "dt", "list", "str", "struct")


def wrap_container(value: Any) -> Any:
    """A Series, DataFrame or masked array as an instance of its subclass. Other values are returned unchanged."""
    kind: Any = type(value)
    if kind.__name__ in _CONTAINERS and kind.__module__.partition(".")[0] in ("numpy", "pandas", "polars"):
        return _create_subclass(kind)(value)
    return value


@cache
def _create_subclass(kind: Any) -> type:
    is_polars = kind.__module__.startswith("polars")

    def create_operator(name: str, defers: bool) -> Any:
        inherited = getattr(kind, name)

        def apply_operator(self: Any, *args: Any, **kwargs: Any) -> Any:
            if defers and type(args[0]) is Node:
                return NotImplemented
            return wrap_container(inherited(self, *args, **kwargs))

        return apply_operator

    names = _OPERATORS + (_OTHER_OPERATORS if is_polars else ("getitem",))
    members = {f"__{n}__": create_operator(f"__{n}__", n in _OPERATORS) for n in names if hasattr(kind, f"__{n}__")}
    # pandas makes the results of its methods with `_constructor`. Polars has no such hook.
    if is_polars:
        members["__getattribute__"] = lambda self, name: _wrap_attribute(object.__getattribute__(self, name), name)
    else:
        members["_constructor"] = property(type)
    return type(f"Model{kind.__name__}", (kind,), {**members, "__module__": kind.__module__})


def _wrap_attribute(attribute: Any, name: str) -> Any:
    """A public method of a Polars object, changed to wrap its result."""
    if type(attribute) is MethodType and not name.startswith("_"):
        return wraps(attribute)(lambda *args, **kwargs: wrap_container(attribute(*args, **kwargs)))
    return _Namespace(attribute) if name in _POLARS_NAMESPACES else attribute


class _Namespace:
    """A proxy for `series.dt` and the like."""

    def __init__(self, namespace: Any) -> None:
        self._namespace = namespace

    def __getattr__(self, name: str) -> Any:
        return _wrap_attribute(getattr(self._namespace, name), name)

    def __getitem__(self, key: Any) -> Any:
        return wrap_container(self._namespace[key])
