"""The items of a batch: a model, a `partial` that builds one, or the exception that was raised in its place."""

import copy
import math
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from ..errors import InferenceError, ModelError
from ..modelling import Model
from ..parallel.serialization import SerializationError, serialize

# A larger argument may be a table that every item shares, so a copy for each would exhaust memory.
_MAX_COPIED_ELEMENTS = 2**13


class SerializedItem(NamedTuple):
    payload: bytes


def build_model(item: Any) -> Model:
    """The item's model. It is a copy, so that the user's does not accumulate compiled programs."""
    model = item() if isinstance(item, partial) else item
    if type(model) is not Model:
        raise ModelError(f"expected a Model, made by calling a function decorated with @sy.model, not {model!r:.60}")
    return Model(model.name, model.statements)


def try_call(function: Callable[[], Any]) -> Any:
    """The result of `function`, or a copy of the exception that it raises."""
    try:
        return function()
    except Exception as error:
        return copy_without_traceback(error)


def copy_without_traceback(error: Exception) -> Exception:
    """A copy that can be pickled, without the frames that reference the fit's arrays."""
    try:
        result = copy.copy(error)
        result.__traceback__ = result.__cause__ = result.__context__ = None
        serialize(result)
    except Exception:
        result = RuntimeError(f"{type(error).__name__}: {error}")
    if not isinstance(error, ModelError | InferenceError):
        result.add_note("Raised at:\n" + "".join(traceback.format_tb(error.__traceback__, -3)).rstrip())
    return result


def snapshot_item(item: Any, should_serialize: bool) -> Any:
    """An equivalent of `item` that later changes to its data do not affect: its pickle, or else its model."""
    if should_serialize:
        with suppress(SerializationError):
            return SerializedItem(serialize(item))
    return try_call(item) if isinstance(item, partial) else item


def copy_small_arguments(factory: partial[Any]) -> partial[Any]:
    """`factory` with its own copies of the small arrays, tables, lists and dicts among its arguments."""
    keywords = {name: _copy_small_value(value) for name, value in factory.keywords.items()}
    return partial(factory.func, *map(_copy_small_value, factory.args), **keywords)


def _copy_small_value(value: Any, depth: int = 0) -> Any:
    if type(value) in (list, tuple, dict) and depth < 2 and len(value) <= _MAX_COPIED_ELEMENTS:
        if type(value) is dict:
            return {key: _copy_small_value(element, depth + 1) for key, element in value.items()}
        return type(value)([_copy_small_value(element, depth + 1) for element in value])
    with suppress(Exception):
        if hasattr(type(value), "__array__") and math.prod(value.shape) <= _MAX_COPIED_ELEMENTS:
            return copy.copy(value)
    return value
