"""Random streams, separated by purpose so that two different calls with one seed are independent."""

import hashlib
from typing import Any

import numpy as np

from .errors import ModelError
from .graph.node import active_trace

# The two key words of the core's counter-based generator.
Key = tuple[int, int]


def _hash_purpose(purpose: str) -> int:
    return int.from_bytes(hashlib.blake2b(purpose.encode(errors="surrogatepass"), digest_size=8).digest())


def create_key(rng: Any, purpose: str = "") -> Key:
    """A key for the core's generator, from whatever `numpy.random.default_rng` takes.

    The empty `purpose` is reserved for prior draws.
    """
    if rng is None and active_trace.get() is not None:
        raise ModelError(
            "random numbers drawn in a model function would be drawn once and shared by all particles. Write "
            "sy.sample(name, dist) in place of dist.sample(), or draw data outside the model"
        )
    first, second = np.random.default_rng(rng).bit_generator.random_raw(2).tolist()
    return first, second ^ _hash_purpose(purpose) if purpose else second


def create_generator(rng: Any, purpose: str) -> np.random.Generator:
    """A NumPy generator that is independent of `default_rng(rng)` and of the generators of other purposes."""
    return np.random.default_rng(create_key(rng, purpose))
