"""The machine's memory bandwidth and arithmetic rate, on every core. The arrays far exceed the last cache."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np

from harness import Job, scale_size
from steelyard._core.threads import get_thread_count

TITLE = "The machine's limits"
SIZE, ORDER = scale_size(2**25), scale_size(2000, 100)


@contextmanager
def prepare_streaming(kind):
    source, target, cores = np.ones(SIZE), np.ones(SIZE), get_thread_count()
    with ThreadPoolExecutor(cores) as pool:

        def read():
            return max(pool.map(np.max, np.array_split(source, cores)))

        def copy():
            list(pool.map(np.copyto, np.array_split(target, cores), np.array_split(source, cores)))
            return target[-1]

        def write():
            fresh = np.empty(SIZE)
            list(pool.map(lambda part: part.fill(1), np.array_split(fresh, cores)))
            return fresh[-1]

        yield {"read": read, "copy": copy, "write": write}[kind]


def prepare_matrix_product():
    matrix = np.full((ORDER, ORDER), ORDER**-0.5)
    return lambda: (matrix @ matrix)[0, 0]


def build_job(name, side, work):
    return Job(name, {"NumPy": side}, expected=lambda: 1.0, work=work)


JOBS = [
    build_job("Memory read", partial(prepare_streaming, "read"), (8 * SIZE, "byte")),
    build_job("Memory copy, bytes read plus written", partial(prepare_streaming, "copy"), (16 * SIZE, "byte")),
    build_job("Memory write to fresh pages", partial(prepare_streaming, "write"), (8 * SIZE, "byte")),
    build_job("Arithmetic, by a float64 matrix product", prepare_matrix_product, (2 * ORDER**3, "flop")),
]
