"""The definition of a benchmark job, and the methods that measure one."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

PEERS = ("NumPy", "SciPy", "ArviZ", "Numba", "JAX", "NumPyro", "BlackJAX", "PyMC", "nutpie")
# Set by --smoke, before the tables of jobs are imported.
is_smoke_run = False
# Set by --cases: the directory of reference data sets, or None.
cases_directory = None

Call = Callable[..., Any]


def scale_size(size: int, smoke_size: int = 2000) -> int:
    return min(size, smoke_size) if is_smoke_run else size


def wait_until_idle() -> None:
    """Wait until the workers of OpenMP, OpenBLAS and XLA stop spinning, so that the next side has every core."""
    for _ in range(100):
        cpu_time = time.process_time()
        time.sleep(0.01)
        if time.process_time() - cpu_time < 0.002:
            return


def time_call(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def select_fastest(*calls: Call) -> Call:
    """The fastest of several implementations of one peer."""
    return calls[-1] if is_smoke_run else min(calls, key=lambda call: min(time_call(call), time_call(call)))


def measure_best_time(benchmark: Any, call: Call, time_budget: float = 0.2) -> tuple[Any, dict]:
    """The best of as many warm rounds as fit the budget, and of two at least."""
    result = call()
    wait_until_idle()
    first_seconds = np.inf if is_smoke_run else time_call(call)
    benchmark.pedantic(
        call, rounds=int(np.clip(time_budget / first_seconds, 2 if first_seconds < time_budget else 1, 1000))
    )
    return result, {"cost": min(first_seconds, benchmark.stats.stats.min), "unit": "s"}


def measure_mean_time(benchmark: Any, call: Call) -> tuple[Any, dict]:
    """For rows about interference, which the best round would hide."""
    result, _ = measure_best_time(benchmark, call, time_budget=1.0)
    return result, {"cost": benchmark.stats.stats.mean, "unit": "s"}


@dataclass(frozen=True)
class Job:
    """One row: Steelyard, which is the first side, and what it is compared with.

    Attributes
    ----------
    sides
        Each value prepares its data, untimed, and returns the call to measure or a context manager that yields it.
    at_least
        The target for the best other side's cost over the first's.
    at_most
        The target for the first side's cost over the best other's, or for the cost itself if it is alone.
    answer
        Reduces a side's result, untimed, to the numbers on which all sides must agree.
    expected
        Gives the true answer. Without it, the first side's answer serves.
    work
        A count and its unit ("term", "byte" or "flop"), from which the report gives a rate.
    method
        Measures a call. It returns the call's result, and the cost with its unit.
    """

    name: str
    sides: dict[str, Callable[[], Any]]
    at_least: float | None = None
    at_most: float | None = None
    answer: Call = np.asarray
    expected: Call | None = None
    rtol: float = 1e-9
    atol: Any = 0.0
    work: tuple[float, str] | None = None
    method: Callable[[Any, Call], tuple[Any, dict]] = measure_best_time
    quick: bool = False
    cached_answer: list = field(default_factory=list, repr=False)
