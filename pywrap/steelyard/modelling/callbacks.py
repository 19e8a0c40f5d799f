"""`apply`: code that cannot be traced."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import ModelError
from ..graph import Node, as_array, as_value, compute_bounds, find_ancestors
from ..graph.conversion import contains_node
from ..graph.node import suspend_trace
from .prior_sample_cache import PriorSampleCache
from .tracing import begin_statement

# Each `apply` starts a program that recomputes its arguments, so a chain of them takes quadratic time.
MAX_APPLIES = 1000

_LEAF_OPS = ("input", "given", "take")
# Rows 1 to 3 of the prior draws keep their indices, and the other rows change.
_REGROUPED_ROWS = np.array([1, 1, 2, 3, 1, 1, 1])
# A random function repeats two different results this often with a chance below 1e-9.
_REPEAT_COUNT = 16


def apply(fn: Callable[..., Any], *args: Any) -> Any:
    """Call `fn` on NumPy arrays: the fallback for code that cannot be traced, such as a simulator.

    Each argument that depends on an unknown or a `given` arrives as an array with particles on the first
    axis, and the others arrive as they are. `fn` returns one array with particles on the first axis. It
    is called here, on a few prior draws, to find the shape of its result and to check that it treats each
    particle on its own. It is never called on particles that fail a `require` written before it.

    Examples
    --------
    >>> import steelyard as sy
    >>> @sy.model
    ... def middle():
    ...     x = sy.sample("x", sy.Normal(0, 1), size=3)
    ...     sy.record("median", sy.apply(lambda x: np.median(x, axis=1), x))
    >>> sy.importance(middle(), 1000, rng=0)["median"].shape
    (1000,)
    """
    trace, label = begin_statement("apply")
    if not callable(fn):
        raise ModelError(f"{label}: the first argument must be a function, not {fn!r:.60}")
    args = tuple(
        as_value(arg) if _is_symbolic(arg) else np.copy(arg) if type(arg) is np.ndarray else arg for arg in args
    )
    nodes = [arg for arg in args if type(arg) is Node]
    if not nodes:
        return fn(*args)
    prior_cache = trace.prior_cache = trace.prior_cache or PriorSampleCache()
    prior_cache.apply_count += 1
    if prior_cache.apply_count > MAX_APPLIES:
        raise ModelError(f"{label}: a model may use apply {MAX_APPLIES:,} times; move the loop into the function")
    # A function of givens alone is called once for all particles, so no constraint applies to it.
    is_particle_independent = all(node.depends_on_given for node in nodes) and all(
        node.op != "input" for node in find_ancestors(nodes)
    )
    callback = Callback(label, fn, args)
    # The function may draw random numbers, unlike the model function around it.
    if trace.monitor:
        trace.monitor.stop()
    with suspend_trace():
        prior_cache.add_statements(trace.statements)
        operands = (1.0 if is_particle_independent else prior_cache.allowed, *nodes)
        shape = callback.find_shape(prior_cache.get_draws(operands, label))
    if trace.monitor:
        trace.monitor.start()
    return Node("apply", operands, shape, callback)


def _is_symbolic(arg: Any) -> bool:
    return type(arg) is Node or (type(arg) in (list, tuple) and contains_node(arg))


class Callback:
    """The user's function, called on the particles that are allowed. The others get NaN."""

    def __init__(self, label: str, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.label, self.function = label, function
        self.__name__ = getattr(function, "__name__", "apply")
        self.constants = {index: arg for index, arg in enumerate(args) if type(arg) is not Node}
        self.types = [
            bool if arg.boolean else np.int64 if arg.op in _LEAF_OPS and compute_bounds(arg).integer else float
            for arg in args
            if type(arg) is Node
        ]
        self.shape: tuple[int, ...] | None = None

    def find_shape(self, arrays: list[np.ndarray]) -> tuple[int, ...]:
        """The shape of one particle's result. Refuses a function that mixes particles, as `x / x.sum()` does."""

        def compute_results(rows: np.ndarray) -> np.ndarray:
            return self.call_function([array[rows] for array in arrays])

        groups = np.arange(len(_REGROUPED_ROWS)), _REGROUPED_ROWS
        first = compute_results(groups[0])
        self.shape = first.shape[1:]
        second = compute_results(groups[1])
        if _differ_beyond_tolerance(first[1:4], second[1:4]) and all(
            np.array_equal(compute_results(rows), before, equal_nan=True)
            for _ in range(_REPEAT_COUNT)
            for rows, before in zip(groups, (first, second), strict=True)
        ):
            raise ModelError(
                f"{self.label}: what {self.__name__} gives one particle depends on the others. Particles are on "
                "the first axis, so give axis=1 to sum, mean, max, sort and the like; and seed a random "
                "generator outside the function"
            )
        return self.shape

    def call_function(self, arrays: list[np.ndarray]) -> np.ndarray:
        args: list[Any] = [np.ascontiguousarray(array, dtype) for array, dtype in zip(arrays, self.types, strict=True)]
        for index, constant in self.constants.items():
            args.insert(index, constant)
        with np.errstate(all="ignore"):
            try:
                result = self.function(*args)
            except Exception as error:
                shapes = ", ".join(str(array.shape) for array in arrays)
                error.add_note(f"{self.label} passed many particles at once, on the first axis of shapes {shapes}.")
                raise
        result = as_array(result, f"{self.label}: the result")
        if result.shape[:1] != (len(arrays[0]),) or self.shape not in (None, result.shape[1:]):
            raise ModelError(
                f"{self.label}: {self.__name__} returned shape {result.shape} for {len(arrays[0])} particles; "
                "it must return one array, with particles on the first axis and the same other axes each time"
            )
        return result

    def __call__(self, allowed: Any, *arrays: np.ndarray) -> np.ndarray:
        if np.all(allowed):
            return self.call_function(list(arrays))
        result = np.full((len(allowed), *(self.shape or ())), np.nan)
        if len(rows := np.flatnonzero(allowed)):
            result[rows] = self.call_function([array[rows] for array in arrays])
        return result


@np.errstate(all="ignore")
def _differ_beyond_tolerance(first: np.ndarray, second: np.ndarray) -> bool:
    """The tolerance allows for a solver that chooses one step size for all the particles."""
    finite = np.isfinite(first) & np.isfinite(second)
    a, b = (np.where(finite, each, 0.0).reshape(len(each), each[0].size) for each in (first, second))
    return bool((abs(a - b) > 1e-5 + 0.01 * abs(a).max(axis=1, keepdims=True, initial=0.0)).any())
