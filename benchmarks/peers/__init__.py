"""The jobs in other libraries. Numba, JAX and the samplers load when a side first needs them."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from harness import Call, select_fastest

# Temporaries of this many values stay in the L2 cache.
CHUNK = 2**15


def import_jax() -> Any:
    """JAX in float64, with a device for each core."""
    return import_module("peers.xla").jax


def bind_numba_kernel(kernel: str, *args: Any) -> Call:
    return partial(getattr(import_module("peers.numba_kernels"), kernel), *args)


def compile_with_jax(function: Call, *args: Any) -> Call:
    """`function(jax.numpy, *args)`, compiled, on arrays that are already on the device."""
    compiled, args = import_jax().jit(partial(function, import_jax().numpy)), import_jax().device_put(args)
    return lambda: import_jax().block_until_ready(compiled(*args))


def evaluate_in_chunks(function: Call, particles: np.ndarray, *data: np.ndarray, chunk: int = CHUNK) -> np.ndarray:
    """`function(numpy, particles, *data)`, a few particles at a time."""
    result, step = np.empty(len(particles)), max(chunk // len(data[0]), 1)
    for start in range(0, len(particles), step):
        result[start : start + step] = function(np, particles[start : start + step], *data)
    return result


def map_with_jax(function: Call, particles: np.ndarray, *data: np.ndarray) -> Call:
    """The same in JAX. Which layout XLA runs best depends on the formula, so the faster of two is used."""
    lax, cores = import_jax().lax, import_jax().device_count()
    step = max(CHUNK // len(data[0]), 1)
    blocks = np.resize(particles, (cores, -(-len(particles) // (cores * step)), step, particles.shape[1]))
    parallel_map = import_jax().pmap(
        lambda blocks, *data: lax.map(lambda block: function(import_jax().numpy, block, *data), blocks)
    )
    sharded = import_jax().pmap(lambda *args: args)(blocks, *(np.stack([column] * cores) for column in data))

    def run_in_blocks() -> np.ndarray:
        return np.asarray(parallel_map(*sharded)).ravel()[: len(particles)]

    return select_fastest(compile_with_jax(function, particles, *data), run_in_blocks)


def build_peer_sides(function: Call, kernel: str, arguments: Callable[[], tuple]) -> dict[str, Callable[[], Call]]:
    """The three peers of a sum over points. `arguments` gives the particles, a row each, and then the data."""

    def prepare_numba() -> Call:
        particles, *data = arguments()
        call = bind_numba_kernel(kernel, particles, *data)
        return lambda: call(np.empty(len(particles)))

    return {
        "NumPy": lambda: partial(evaluate_in_chunks, function, *arguments()),
        "Numba": prepare_numba,
        "JAX": lambda: map_with_jax(function, *arguments()),
    }
