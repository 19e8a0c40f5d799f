"""Reads the keys and items of a batch, one at a time."""

from collections.abc import Hashable, Iterable, Iterator, Set, Sized
from functools import partial
from itertools import chain, islice
from typing import Any

from ..modelling import Model
from .model_items import try_call

_EXPECTED_FORMS = "models must be a sequence, a mapping or a generator of models, or of (key, model) pairs"


class ModelIterator:
    """Iterates over (key, item).

    Attributes
    ----------
    total : int or None
        The number of items, if it is known.
    is_keyed : bool
        If False, the keys are 0, 1, 2 and so on.
    is_lazy : bool
        Whether reading an item may run the user's code, which may overwrite the data of earlier items.
    """

    def __init__(self, models: Any) -> None:
        if type(models) is Model:
            raise TypeError(f"{_EXPECTED_FORMS}; for one model, use sy.infer")
        is_iterable = isinstance(models, Iterable) and getattr(models, "shape", None) != ()
        if not is_iterable or isinstance(models, str | bytes) or hasattr(models, "columns"):
            raise TypeError(f"{_EXPECTED_FORMS}, not a {type(models).__name__}")
        self.total = len(models) if isinstance(models, Sized) else None
        self.is_lazy = type(models) not in (list, tuple, dict)
        self._pairs: Iterator[Any]
        if hasattr(models, "keys"):
            self.is_keyed, self._pairs = True, _iterate_mapping(models)
            return
        items = iter(models)
        head = list(islice(items, 1))
        self.is_keyed = bool(head) and _is_pair(head[0])
        if isinstance(models, Set) and head and not self.is_keyed:
            raise TypeError(f"{_EXPECTED_FORMS}, not a set, which has no order")
        self._pairs = chain(head, items) if self.is_keyed else enumerate(chain(head, items))

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        for index, pair in enumerate(self._pairs):
            if self.is_keyed and not _is_pair(pair):
                raise TypeError(f"models began with a (key, model) pair, but item {index} is {pair!r:.60}")
            key, item = pair
            # A lambda is called now, since it may reference a loop variable that is about to change.
            yield key, try_call(item) if callable(item) and not isinstance(item, partial) else item


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], Hashable) and type(item[0]) is not Model


def _iterate_mapping(mapping: Any) -> Iterator[tuple[Any, Any]]:
    """A mapping may build its models on demand, and fail for some. A pandas Series counts as a mapping."""
    for key in mapping.keys():  # noqa: SIM118
        yield key, try_call(partial(mapping.__getitem__, key))
