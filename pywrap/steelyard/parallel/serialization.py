"""Serializes tasks for other processes, including the functions and classes of a notebook or `__main__`.

A class whose `__reduce__` calls `serialize` also defines `__reduce_by_value__`, which returns a reduce tuple for use
inside `serialize`. Its instances then share one pickler, and so one copy of each user-defined class.
"""

import io
import pickle
import sys
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any

import cloudpickle


class SerializationError(pickle.PickleError):
    """A value could not be serialized for a worker, or deserialized by it."""


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        value_type = type(value)
        if hasattr(value_type, "__reduce_by_value__"):
            return value.__reduce_by_value__()
        if value_type is ContextVar:
            # A decorated function of `__main__` is pickled with its decorator's globals: sy.model's, np.errstate's.
            return _import_attribute, _find_defining_module(value)
        if is_scipy_random_variable(value):
            # The default calls `__new__` without arguments, which turns Normal(mu=1, sigma=2) into a StandardNormal.
            return _allocate_instance, (value_type,), vars(value)
        return super().reducer_override(value)


def is_scipy_random_variable(value: Any) -> bool:
    """Whether `value` is like `scipy.stats.Normal()`. None exists until `scipy.stats` is imported."""
    module = sys.modules.get("scipy.stats._probability_distribution")
    return module is not None and module._ProbabilityDistribution in type(value).__mro__


def _allocate_instance(instance_type: type) -> Any:
    return object.__new__(instance_type)


def _import_attribute(module_name: str, name: str) -> Any:
    return getattr(import_module(module_name), name)


@cache
def _find_defining_module(variable: ContextVar[Any]) -> tuple[str, str]:
    """The name of an importable module that has `variable` as a global, and the name of that global."""
    for module_name, module in list(sys.modules.items()):
        for name, value in list(getattr(module, "__dict__", {}).items()):
            if value is variable and module_name != "__main__":
                return module_name, name
    raise pickle.PicklingError(f"{variable!r} is not a global of any importable module")


def serialize(value: Any) -> bytes:
    """The pickle of `value`. Raises `SerializationError` if it has none."""
    try:
        _Pickler(file := io.BytesIO()).dump(value)
    except Exception as error:
        raise SerializationError(
            f"the model cannot be sent to a worker or pickled ({error}); keep open files, locks and connections out "
            "of the functions that it uses, or run it without an executor"
        ) from error
    return file.getvalue()


def deserialize(payload: bytes) -> Any:
    """The inverse of `serialize`, in a worker."""
    try:
        return pickle.loads(payload)
    except Exception as error:
        raise SerializationError(
            f"a worker cannot load the model ({error!r}); install the same modules on the workers, or see "
            "cloudpickle.register_pickle_by_value"
        ) from error


def call_serialized(payload: bytes) -> bytes:
    """In a worker: the serialized result of a serialized (function, task)."""
    function, task = deserialize(payload)
    return serialize(function(task))
