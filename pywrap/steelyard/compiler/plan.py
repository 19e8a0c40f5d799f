"""Compiles values, and evaluates them for many particles."""

import gc
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from .. import _core
from .._core.threads import get_thread_count
from ..errors import ModelError
from ..graph import Node, as_array, get_shape, get_size, suspend_trace
from ..graph.reductions import get_grid_indices
from ..memory import check_memory
from ..random_streams import Key, create_key
from .passes import run_graph_passes, run_program_passes

BLOCK_SIZE, NARROW_BLOCK_SIZE = 128, 16

# Python callbacks get at most about this many particles, and this many numbers, at a time.
_CALLBACK_PARTICLES = 2**16
_CALLBACK_NUMBERS = 2**20
# The time for a lane of a narrow block, relative to a lane of a wide one.
_NARROW_LANE_COST = 1.3
# Past this, a wide block's registers overflow the level 2 cache, and a narrow block is faster at any particle count.
_MAX_WIDE_REGISTERS = 2048
_DRAWS = frozenset(("uniform", "normal", "gamma", "poisson", "binomial"))


class Plan:
    """Compiled values. A particle's draws depend on the key, its index and the inputs alone.

    Parameters
    ----------
    values : sequence of nodes, floats or arrays
    bindings : dict, optional
        Nodes to compute in place of inputs.
    rewrites : dict, optional
        A cache to share between plans over the same nodes.

    Raises
    ------
    NotDifferentiableError
        If a value is a gradient that does not exist.
    """

    def __init__(
        self,
        values: Sequence[Any],
        bindings: dict[Node, Any] | None = None,
        rewrites: dict[Node, Any] | None = None,
    ) -> None:
        rewrites = {} if rewrites is None else rewrites
        self.shapes = [get_shape(value) for value in values]
        self.width = sum(map(get_size, values))
        self._last = _Stage(values, bindings, rewrites)
        # Each callback's arguments are a stage of their own, which comes after those that it uses.
        stages: dict[int, tuple[Node, _Stage]] = {}
        compiled: dict[int, _Stage] = {}
        pending = self._last.get_callbacks()
        while pending:
            node = pending[-1]
            if id(node) not in compiled:
                args = {id(arg): arg for arg in node.args if type(arg) is Node}
                stage = compiled[id(node)] = _Stage([*args.values()], bindings, rewrites)
                pending += [other for other in stage.get_callbacks() if id(other) not in stages]
            else:
                stages[id(node)] = pending.pop(), compiled[id(node)]
        self._callback_stages = [*stages.values()]
        self._stages = [*(stage for _, stage in self._callback_stages), self._last]
        # Random streams are defined on wide blocks.
        self._needs_wide_block = any(stage.has_draws for stage in self._stages)

    @property
    def cost(self) -> float:
        """The work for a wide block, in units of about 10 ns. A callback counts as a slow library call."""
        callbacks = sum(node.size for node, _ in self._callback_stages)
        return sum(stage.assembly.get_program(_core.evaluator).cost for stage in self._stages) + 500.0 * callbacks

    @property
    def calls_back(self) -> bool:
        return bool(self._callback_stages)

    def __str__(self) -> str:
        return "\n\n".join(str(stage.assembly) for stage in self._stages)

    def run(
        self,
        particles: int,
        inputs: Mapping[Node, np.ndarray] | None = None,
        key: Key = (0, 0),
        threads: int = 1,
        first: int = 0,
    ) -> list[np.ndarray]:
        """Evaluate particles `first` onwards, where `first` is a multiple of BLOCK_SIZE.

        Inputs are float64 arrays of shape (particles,) or (particles, size). Each result has particles
        on its first axis, and each of its elements is contiguous across particles.
        """
        check_memory(particles, self.width)
        results = [_allocate_columns(particles, shape) for shape in self.shapes]
        self.fill(particles, inputs or {}, results, key, threads, first)
        return [_reshape_columns(result, shape) for result, shape in zip(results, self.shapes, strict=True)]

    def fill(
        self, particles: int, inputs: Mapping[Node, Any], results: list[Any], key: Key, threads: int, first: int
    ) -> None:
        """`run`, into arrays that are shaped like the inputs."""
        self.bind(particles, inputs, results, threads, key, first)()

    def bind(
        self,
        particles: int,
        inputs: Mapping[Node, Any],
        results: list[Any],
        threads: int = 1,
        key: Key = (0, 0),
        first: int = 0,
    ) -> Callable[[], None]:
        """`fill` as a callable, which reads the current contents of the input arrays each time, with no setup."""
        arrays = {id(node): array for node, array in inputs.items()}
        if self._callback_stages:
            return partial(self._run_with_callbacks, particles, arrays, results, threads, key, first)
        return self._last.bind(particles, arrays, results, threads, key, first, self._needs_wide_block)

    def _run_with_callbacks(
        self, particles: int, inputs: dict[int, Any], results: list[Any], threads: int, key: Key, first: int
    ) -> None:
        width = sum(get_size(value) for node, _ in self._callback_stages for value in (node, *node.args))
        step = min(_CALLBACK_PARTICLES, max(1, _CALLBACK_NUMBERS // width // BLOCK_SIZE) * BLOCK_SIZE)
        for start in range(0, particles, step):
            rows, count = slice(start, start + step), min(step, particles - start)
            known = {node_id: array[rows] for node_id, array in inputs.items()}
            options = threads, key, first + start, self._needs_wide_block
            for node, stage in self._callback_stages:
                columns = {id(arg): _allocate_columns(count, arg.shape) for arg in stage.values}
                stage.bind(count, known, [*columns.values()], *options)()
                args = [_reshape_columns(columns[id(a)], a.shape) if type(a) is Node else a for a in node.args]
                known[id(node)] = _check_callback_result(node, node.attributes(*args), count)
            self._last.bind(count, known, [result[rows] for result in results], *options)()


class _Stage:
    """One run of the core."""

    def __init__(self, values: Sequence[Any], bindings: dict[Node, Any] | None, rewrites: dict[Node, Any]) -> None:
        with _pause_garbage_collection():
            tape = run_graph_passes(values, bindings, rewrites)
            self.values, self.assembly = values, run_program_passes(tape)
        self.has_draws = not _DRAWS.isdisjoint([entry[0] for entry in tape.entries])
        self._inputs, self._constants = tape.inputs, tape.constants
        self._indices = tape.indices + [get_grid_indices(*grid) for grid in self.assembly.grids]
        self._executables: dict[Any, Any] = {}

    def get_callbacks(self) -> list[Node]:
        return [node for node in self._inputs if node.op == "apply"]

    def _select_evaluator(self, particles: int, needs_wide_block: bool) -> Any:
        narrow, wide = (math.ceil(particles / size) * size for size in (NARROW_BLOCK_SIZE, BLOCK_SIZE))
        prefers_narrow = _NARROW_LANE_COST * narrow < wide or self.assembly.register_count > _MAX_WIDE_REGISTERS
        return _core.narrow_evaluator if prefers_narrow and not needs_wide_block else _core.evaluator

    def bind(
        self,
        particles: int,
        inputs: dict[int, Any],
        results: list[Any],
        threads: int,
        key: Key,
        first: int,
        needs_wide_block: bool,
    ) -> Callable[[], None]:
        try:
            arrays = [inputs[id(node)] for node in self._inputs]
        except KeyError:
            missing = next(node for node in self._inputs if id(node) not in inputs)
            raise ModelError(f"the unknown {missing} belongs to another call of a model") from None
        evaluator = self._select_evaluator(particles, needs_wide_block)
        if (executable := self._executables.get(evaluator)) is None:
            lane_count = evaluator.BLOCK_SIZE * min(threads, math.ceil(particles / evaluator.BLOCK_SIZE))
            check_memory(lane_count, self.assembly.register_count, "use fewer threads, or a smaller model")
            executable = self.assembly.get_program(evaluator).bind(self._constants, self._indices)
            self._executables[evaluator] = executable
        return executable.bind(arrays + results, particles, *key, first // BLOCK_SIZE, threads)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """The passes allocate many long-lived objects, and collections that free none take half their time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _allocate_columns(particles: int, shape: tuple[int, ...]) -> np.ndarray:
    return np.empty((math.prod(shape), particles)).T if shape else np.empty(particles)


def _reshape_columns(columns: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return columns if len(shape) < 2 else np.moveaxis(columns.T.reshape(*shape, -1), -1, 0)


def _check_callback_result(node: Node, result: Any, particles: int) -> np.ndarray:
    name = getattr(node.attributes, "__name__", "the function")
    array = as_array(result, f"the result of {name}")
    if array.shape != (particles, *node.shape):
        raise ModelError(
            f"apply: {name} returned shape {array.shape} for {particles} particles, "
            f"where {(particles, *node.shape)} was expected; keep particles on the first axis"
        )
    return array.reshape(particles, -1)


def evaluate_nodes(
    values: Sequence[Any],
    particles: int,
    *,
    inputs: Mapping[Node, Any] | None = None,
    bindings: dict[Node, Any] | None = None,
    rng: Any = None,
    purpose: str = "",
    threads: int | None = None,
) -> list[np.ndarray]:
    """An array for each value, with particles on the first axis, as the inputs have."""
    with suspend_trace():
        arrays = {node: np.require(a, float, "A").reshape(particles, node.size) for node, a in (inputs or {}).items()}
    return Plan(values, bindings).run(particles, arrays, create_key(rng, purpose), get_thread_count(threads))
