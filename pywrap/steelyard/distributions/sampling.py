"""Draws outside a model, made by the same compiled code as draws inside one, and draws of improper priors."""

import math
import operator
from collections.abc import Iterator
from functools import partial
from typing import Any, NoReturn

import numpy as np

from .. import graph
from ..compiler import evaluate_nodes
from ..errors import ModelError
from ..graph import Node, RandomNodeFactory, Shape
from ..random_streams import create_generator
from .callbacks import get_symbolic_parameters
from .expressions import INF, expit, select

MAX_DRAWS = 2**33
SAMPLE_PURPOSE = "Distribution.sample"
# Parameters are broadcast for this many values at a time, so that memory stays near the result's.
_CHUNK_SIZE = 2**19


def get_sample_shape(dist: Any, size: Any) -> Shape:
    """The shape of `size` draws, without the event axes."""
    if get_symbolic_parameters(dist):
        raise ModelError(f"{dist!r} has unknown parameters; inside a model, write sy.sample(name, dist)")
    shape = batch = dist.batch_shape
    if size is not None:
        try:
            shape = tuple(map(operator.index, size if np.ndim(size) else (size,)))
        except (TypeError, ValueError):
            raise ModelError(f"size must be an integer or a tuple of integers, not {size!r:.60}") from None
        if min(shape, default=0) < 0:
            raise ModelError(f"size must not be negative, but is {size!r}")
        if len(batch) > len(shape) or any(b not in (1, s) for b, s in zip(batch[::-1], shape[::-1], strict=False)):
            raise ModelError(f"parameters of shape {batch} do not broadcast to size {shape}; end size with {batch}")
    count = math.prod(max(n, 1) for n in shape + dist.event_shape)
    if count > MAX_DRAWS:
        raise ModelError(
            f"size {shape} needs {8 * count // 2**30:,} GiB, past the limit of {MAX_DRAWS:,} values; draw in parts"
        )
    return shape


def draw_samples(dist: Any, size: Any, rng: Any) -> Any:
    # The generator is created first, since it refuses an unseeded draw only during a trace.
    shape, generator = get_sample_shape(dist, size), create_generator(rng, SAMPLE_PURPOSE)
    with graph.suspend_trace():
        return _draw_array(dist, shape, generator)


def _draw_array(dist: Any, shape: Shape, rng: np.random.Generator) -> Any:
    is_integer = dist.discrete and dist._is_integer_valued
    dtype = np.int64 if is_integer else np.float64
    if 0 in shape:
        return np.empty(shape + dist.event_shape, dtype)
    arrays: dict[Node, np.ndarray] = {}

    def convert_to_input(value: Any, ndim: int) -> Any:
        if np.ndim(value) <= ndim:
            return value
        node = Node.input("parameter", value.shape[value.ndim - ndim :], graph.compute_bounds(value))
        arrays[node] = np.broadcast_to(value, shape + node.shape)
        return node

    scalar_dist = dist.map_parameters(convert_to_input)
    # A remaining batch shape cannot be converted to inputs, as in a SciPy object with array parameters.
    rank = len(shape) - len(dist.batch_shape if scalar_dist.batch_shape else ())
    if scalar_dist.batch_shape:
        scalar_dist, arrays = dist, {}
    with np.errstate(all="ignore"):
        node = scalar_dist.draw(RandomNodeFactory(), shape[rank:])

    def draw_chunk(key: Any, particles: int) -> np.ndarray:
        inputs = {n: np.ascontiguousarray(a[key]).reshape(particles, *n.shape) for n, a in arrays.items()}
        draws = evaluate_nodes([node], particles, inputs=inputs, rng=rng)[0]
        if is_integer and not -(2.0**63) <= draws.min() <= draws.max() < 2.0**63:
            raise ModelError(f"{dist!r} gave a draw that is NaN or too large for an int64; check its parameters")
        if not dist._is_builtin() and np.isnan(draws.min()):
            raise ModelError(f"{dist!r} gave a draw that is NaN; check its parameters and its ppf")
        return draws

    if not arrays and not is_integer:
        result = draw_chunk((), math.prod(shape[:rank])).reshape(shape + dist.event_shape)
    else:
        result = np.empty(shape + dist.event_shape, dtype)
        width = max([np.size(node), *(n.size for n in arrays)])
        for key in _iterate_chunks(shape[:rank], max(_CHUNK_SIZE // width, 1)):
            part = result[key]
            part[...] = draw_chunk(key, part.size // np.size(node)).reshape(part.shape)
    return result if result.ndim else result.item()


def build_improper_draw(dist: Any, noise: RandomNodeFactory, shape: Shape) -> Node:
    """A node that raises when it is evaluated, so that a model with an improper prior can still be traced."""
    return Node("apply", (noise.uniform(()),), shape + dist.event_shape, partial(_raise_improper_error, repr(dist)))


def _raise_improper_error(description: str, *_: Any) -> NoReturn:
    raise ModelError(
        f"{description} is improper, so it has no draws. Fit the model with sy.infer, or use a proper prior"
    )


def draw_within_support(dist: Any, noise: RandomNodeFactory, shape: Shape) -> Any:
    """Normal(0, 2) draws, mapped onto the support by an exponential or a logistic function."""
    lower, upper = map(graph.as_value, dist.support)
    z = 2.0 * noise.normal(shape + dist.event_shape)
    if dist.simplex:
        return np.exp(z) / np.sum(np.exp(z), axis=-1, keepdims=True)
    value = select(
        lower == -INF,
        lambda: select(upper == INF, z, lambda: upper - np.exp(z)),
        lambda: select(upper == INF, lambda: lower + np.exp(z), lambda: lower + (upper - lower) * expit(z)),
    )
    return np.rint(value) if dist.discrete else value


def _iterate_chunks(shape: Shape, limit: int) -> Iterator[tuple[Any, ...]]:
    """Indices that split an array into consecutive blocks of at most `limit` elements."""
    if not shape:
        yield (...,)
    elif (row := math.prod(shape[1:])) <= limit:
        yield from ((slice(i, i + limit // row),) for i in range(0, shape[0], limit // row))
    else:
        yield from ((i, *rest) for i in range(shape[0]) for rest in _iterate_chunks(shape[1:], limit))
