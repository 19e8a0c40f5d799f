"""Runs a model function once, on nodes, and collects its statements."""

import inspect
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

from ..errors import ModelError
from ..graph import Node, RandomNodeFactory, find_ancestors
from ..graph.node import active_trace, register_handler
from .alignment import AlignmentCheck
from .coords import LabelIndexer, LabelRegistry
from .frames import wrap_container
from .hashing import Hasher
from .index_guards import Lookup, add_index_guards
from .model import Model, Record, Statement, Unknown
from .randomness import GENERATOR_TYPES, RandomSources, RandomStateMonitor

MAX_STATEMENTS = 1_000_000
# A function that may have drawn random numbers is traced this many more times, since discrete draws can repeat.
_RETRACE_COUNT = 16

Data = ParamSpec("Data")

register_handler("loc", LabelIndexer)


class Trace:
    __slots__ = ("alignment", "labels", "lookups", "monitor", "names", "prior_cache", "random_nodes", "statements")

    def __init__(self, monitor: RandomStateMonitor | None = None) -> None:
        self.statements: list[Statement] = []
        self.names: set[str] = set()
        self.random_nodes = RandomNodeFactory()
        self.prior_cache: Any = None  # The `PriorSampleCache`, which the first `apply` creates.
        self.monitor, self.alignment = monitor, AlignmentCheck()
        self.lookups: list[Lookup] = []
        self.labels: LabelRegistry | None = None

    def get_labels(self) -> LabelRegistry:
        """The registry of labels, which is created on first use."""
        self.labels = self.labels or LabelRegistry()
        return self.labels

    def register_indexed_data(self, data: Any) -> None:
        """Called by the graph for each pandas object that it converts."""
        self.alignment.add(data)

    def register_lookup(self, result: Node, index: Node, length: int) -> None:
        """Called by the graph for each lookup whose unknown index may be out of range."""
        # A distribution that draws from a table has a valid index by construction.
        if all(node.op != "random" for node in find_ancestors([index], lambda node: node.op != "input")):
            self.lookups.append(Lookup(result, index, length))

    def add(self, statement: Statement) -> None:
        if len(self.statements) == MAX_STATEMENTS:
            raise ModelError(f"a model may have {MAX_STATEMENTS:,} statements; pass arrays in place of the loop")
        self.statements.append(statement)

    def register_name(self, name: Any, label: str) -> None:
        """Reserve the name of an unknown or a record."""
        if not isinstance(name, str) or not name:
            raise ModelError(f"{label}: the first argument must be a name, as a non-empty string")
        if name in self.names:
            raise ModelError(f'{label}: the name is already taken; in a loop, write f"{name}{{i}}" or use size=')
        self.names.add(name)


def begin_statement(statement: str, name: Any = None) -> tuple[Trace, str]:
    """The trace in progress, and the label that identifies the calling statement in messages."""
    trace = active_trace.get()
    if trace is None:
        raise ModelError(f"sy.{statement} works only inside a function decorated with @sy.model")
    line = sys._getframe(2).f_lineno
    if name is None:
        return trace, f"{statement} at line {line}"
    if not isinstance(name, str):
        raise ModelError(f"{statement} at line {line}: the name must be a string, not {name!r:.60}")
    return trace, f"{statement} {name!r:.80} at line {line}"


def model(function: Callable[Data, Any]) -> Callable[Data, Model]:
    """Turn a function of the data into a factory of `Model`s.

    The function runs once for each call, with unknowns representing all their values at once. Called
    inside another model, it adds its statements to that one and returns what the function returns.

    Examples
    --------
    >>> import steelyard as sy
    >>> @sy.model
    ... def coin(heads, tosses):
    ...     theta = sy.sample("theta", sy.Uniform(0, 1))
    ...     sy.observe(sy.Binomial(tosses, theta), heads)
    >>> round(sy.importance(coin(1, 4), 100_000, rng=0).mean("theta"), 2)
    0.33
    """
    if not callable(function):
        raise ModelError(f"sy.model decorates a function, not {function!r:.60}")
    if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
        raise ModelError("a model is a plain function: write its statements without `yield` or `async`")

    may_be_random: bool | None = None

    @wraps(function)
    def trace_model(*args: Data.args, **kwargs: Data.kwargs) -> Any:
        nonlocal may_be_random
        if active_trace.get() is not None:
            return function(*args, **kwargs)
        if may_be_random is None:  # Not before the first call, when the function's globals may be undefined.
            may_be_random = RandomSources(function).has_any
        generators = [arg for arg in (*args, *kwargs.values()) if isinstance(arg, GENERATOR_TYPES)]
        if may_be_random or generators:
            return _trace_deterministic(function, args, kwargs, generators)
        return _trace_function(function, args, kwargs)

    return trace_model


def _trace_function(
    function: Callable[..., Any], args: Any, kwargs: dict[str, Any], monitor: RandomStateMonitor | None = None
) -> Model:
    trace = Trace(monitor)
    token = active_trace.set(trace)
    try:
        function(*map(wrap_container, args), **{name: wrap_container(arg) for name, arg in kwargs.items()})
    except ValueError as error:
        # NumPy's message for `array[i] = unknown` hides the ModelError.
        if "array element with a sequence" in str(error) and isinstance(error.__cause__, ModelError):
            raise ModelError("an array cannot hold unknowns: append them to a list, then np.stack it") from error
        raise
    except (TypeError, AttributeError) as error:
        if "Node" in str(error):
            error.add_note("Node is an unknown. Make the data that meet it a NumPy array, or use sy.apply.")
        raise
    finally:
        active_trace.reset(token)
    statements = add_index_guards(trace.statements, trace.lookups) if trace.lookups else trace.statements
    if trace.labels:
        statements = [_attach_coords(statement, trace.labels) for statement in statements]
    return Model(getattr(function, "__name__", "model"), statements)


def _attach_coords(statement: Statement, labels: LabelRegistry) -> Statement:
    """The statement with the labels that it gets from a design matrix or from its operands."""
    if type(statement) is Unknown or (type(statement) is Record and not statement.coords):
        return statement._replace(coords=labels.find_coords(statement.node) if type(statement.node) is Node else ())
    return statement


def _trace_deterministic(
    function: Callable[..., Any], args: Any, kwargs: dict[str, Any], generators: list[Any]
) -> Model:
    """Trace the function, and raise if its statements depend on random numbers that it draws.

    Another thread can advance a generator too, so only a second trace that differs is proof.
    """
    sources, first, first_hashes = RandomSources(function), None, None
    for attempt in range(1 + _RETRACE_COUNT):
        monitor = RandomStateMonitor(generators + sources.generators)
        traced = _trace_function(function, args, kwargs, monitor)
        monitor.stop()
        first = first or traced
        # A generator that the function creates cannot be monitored. It may well serve a simulator, so test it once.
        if not (monitor.has_advanced or (sources.creates_unseeded_generator and attempt < 2)):
            break
        hashes = Hasher(traced).hash_model(traced)
        if hashes != (first_hashes := first_hashes or hashes):
            pairs = zip(traced.statements, hashes, first_hashes, strict=False)
            label = next((statement.label for statement, a, b in pairs if a != b), "the model")
            raise ModelError(
                f"{label} depends on random numbers that the model function draws, as with np.random. They would be "
                "drawn once and shared by all particles. Write sy.sample(name, dist) for a random quantity, call a "
                "simulator through sy.apply, or draw data outside the model and pass them as an argument"
            )
    assert first is not None
    return first
