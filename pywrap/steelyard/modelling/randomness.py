"""Detects random numbers that a model function draws for itself, which would be constants for all particles.

Reading NumPy's global state takes as long as tracing a small model, so it is read only for a function whose code, or
whose helpers' code, refers to a source of random numbers.
"""

import dis
import pickle
import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any

import numpy as np

GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, random.Random)
_RANDOM_NAMES = frozenset(("random", "rvs", "default_rng", "RandomState"))
_LIBRARIES = sys.stdlib_module_names | {"steelyard", "numpy", "scipy", "pandas", "polars"}


class RandomSources:
    """The generators that a function can reach through its globals, closure, defaults and helper functions."""

    def __init__(self, function: Any) -> None:
        self.generators: list[Any] = []
        self._has_random_names = self.creates_unseeded_generator = False
        pending, seen = [function], set()
        while pending:
            value = pending.pop()
            if id(value) in seen:
                continue
            seen.add(id(value))
            if isinstance(value, GENERATOR_TYPES):
                self.generators.append(value)
            elif type(value) is FunctionType:
                pending += self._scan_function(value)
            elif type(value) is partial:
                pending += [value.func, *value.args, *value.keywords.values()]
            elif callable(value) and not isinstance(value, type):
                pending += [getattr(value, "__self__", None), getattr(value, "__func__", None)]

    @property
    def has_any(self) -> bool:
        return self._has_random_names or bool(self.generators)

    def _scan_function(self, function: FunctionType) -> list[Any]:
        if wrapped := vars(function).get("__wrapped__"):
            return [wrapped]
        if str(function.__module__).partition(".")[0] in _LIBRARIES:
            return []
        names = set(_iterate_names(function.__code__))
        self._has_random_names |= not names.isdisjoint(_RANDOM_NAMES)
        self.creates_unseeded_generator |= _calls_without_arguments(function.__code__, "default_rng")
        values = [function.__globals__[name] for name in names & function.__globals__.keys()]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # The variable is not assigned yet.
                values.append(cell.cell_contents)
        return [*values, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]


def _iterate_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _iterate_names(constant)


def _calls_without_arguments(code: CodeType, name: str) -> bool:
    if name not in code.co_names:
        return False
    instructions = [each for each in dis.get_instructions(code) if each.opname not in ("PUSH_NULL", "PRECALL")]
    return any(load.argval == name and call.opname == "CALL" and not call.arg for load, call in pairwise(instructions))


class RandomStateMonitor:
    """Notes whether the global generators, or any of `generators`, advance between `start` and `stop`."""

    def __init__(self, generators: Iterable[Any]) -> None:
        self.has_advanced = False
        self._generators = [generator for generator in generators if type(generator) is not random.SystemRandom]
        self.start()

    def _read_states(self) -> bytes:
        return pickle.dumps((np.random.get_state(legacy=False), random.getstate(), self._generators))

    def start(self) -> None:
        self._states = self._read_states()

    def stop(self) -> None:
        self.has_advanced |= self._states != self._read_states()
