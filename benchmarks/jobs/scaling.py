"""Steelyard against itself: threads, a competing process, growth and memory. The memory rows need Linux."""

import multiprocessing
import re
import subprocess
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

import steelyard as sy
from harness import Job, measure_best_time, measure_mean_time, scale_size, time_call

from . import importance
from .likelihoods import Logistic, Student, prepare_importance

TITLE = "Threads, growth and memory"
# Ten times the size may cost this much more and still count as linear.
MAX_LINEAR_RATIO = 12


def get_log_evidence(posterior):
    return posterior.log_evidence


def prepare_fit(**options):
    model, data = (
        sy.model(Logistic.define_model),
        Logistic.simulate_data(np.random.default_rng(0), scale_size(1000, 100)),
    )
    return lambda: sy.infer(model(*data), rng=0, **options)


def prepare_draws(model, particles, **options):
    return lambda: sy.importance(model(), particles, rng=0, **options)


@contextmanager
def run_beside_busy_process(prepare):
    # It exits by itself if this process is killed.
    busy_script = "import time\nprint(flush=True)\nwhile time.process_time() < 60: pass"
    with subprocess.Popen([sys.executable, "-c", busy_script], stdout=subprocess.PIPE) as busy_process:
        try:
            busy_process.stdout.readline()
            yield prepare()
        finally:
            busy_process.kill()


def prepare_statements(count):
    @sy.model
    def model():
        mu = sy.sample("mu", sy.Normal(0, 1))
        for y in np.linspace(-1, 1, count).tolist():
            sy.observe(sy.StudentT(4, mu, 1), y)

    return prepare_draws(model, 1000)


def read_megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def record_memory(prepare):
    """In a new process: the growth of resident memory at its peak, the size of the result, and the evidence."""
    warnings.simplefilter("ignore", sy.CollapseWarning)
    prepare_importance(Student, 1000, 10)()
    call = prepare()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak: see proc(5).
    before, posterior = read_megabytes("VmRSS"), call()
    posterior.mean(posterior.names[0])
    result = sum(posterior[name].nbytes for name in posterior.names) + 8 * len(posterior)
    return read_megabytes("VmHWM") - before, result / 1e6, posterior.log_evidence


def measure_peak_memory(benchmark, prepare, beyond_result=False):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        peak, result, answer = benchmark.pedantic(lambda: pool.submit(record_memory, prepare).result())
    return answer, {"cost": max(peak - result, 0) if beyond_result else peak, "unit": "MB"}


def prepare_example(name, particles, **options):
    return prepare_draws(getattr(importance, name), particles, **options)


def is_finite(result):
    """The answer of rows whose sides are different problems."""
    return np.isfinite(getattr(result, "log_evidence", result))


def build_growth_jobs(name, prepare, size):
    sizes = {"Steelyard": partial(prepare, 10 * size), "a tenth": partial(prepare, size)}
    job = partial(Job, at_most=MAX_LINEAR_RATIO, answer=is_finite, expected=lambda: True)
    yield job(f"Time at ten times the {name}", sizes)
    yield job(
        f"Memory at ten times the {name}", {k: lambda v=v: v for k, v in sizes.items()}, method=measure_peak_memory
    )


def build_memory_job(name, prepare):
    method, name = partial(measure_peak_memory, beyond_result=True), f"Peak memory beyond the result: {name}"
    return Job(name, {"Steelyard": lambda: prepare}, at_most=50, answer=is_finite, expected=lambda: True, method=method)


FOLDED = {
    "Normal": lambda a, b: sy.Normal(a, b),
    "Gamma": lambda a, b: sy.Gamma(a, rate=b),
    "Poisson": lambda a, b: sy.Poisson(a * b),
    "Uniform": lambda a, b: sy.Uniform(1 - a, 1 + b),
}
SMALL_COUNT, LARGE_COUNT = 1000, scale_size(4 * 10**6, 200_000)


def prepare_folded(family, points):
    y = family(1.0, 1.0).sample(points, rng=0)
    model = sy.model(lambda: sy.observe(family(*(sy.sample(name, sy.Uniform(1, 2)) for name in "ab")), y))()
    return lambda particles=LARGE_COUNT: sy.importance(model, particles, rng=0)


def measure_time_per_particle(benchmark, call):
    """The time of each further particle, on a model that is already built."""
    result, measurement = measure_best_time(benchmark, call)
    small_seconds = min(time_call(partial(call, SMALL_COUNT)) for _ in range(3))
    return result, {"cost": (measurement["cost"] - small_seconds) / (LARGE_COUNT - SMALL_COUNT), "unit": "s"}


BUSY = {
    "Student t": partial(prepare_importance, Student, scale_size(200_000), 1000),
    "logistic regression": partial(prepare_importance, Logistic, scale_size(50_000), 1000),
    "the square": partial(prepare_example, "square", scale_size(10**6)),
    "infer on a logistic regression": prepare_fit,
}
JOBS = [
    *(
        Job(
            f"Two threads against one: {name}",
            {"Steelyard": partial(BUSY[name], threads=2), "one thread": partial(BUSY[name], threads=1)},
            at_least=1.8,
            answer=get_log_evidence,
            rtol=0,
        )
        for name in ("Student t", "logistic regression")
    ),
    *(
        Job(
            f"Beside a busy process: {name}",
            {"Steelyard": partial(run_beside_busy_process, BUSY[name]), "alone": BUSY[name]},
            at_most=2.5,
            answer=get_log_evidence,
            rtol=0,
            method=measure_mean_time,
        )
        for name in ("Student t", "the square", "infer on a logistic regression")
    ),
    *(
        Job(
            f"Folded {name}: each further particle, 1,000,000 points",
            {
                "Steelyard": partial(prepare_folded, family, scale_size(10**6)),
                "10 points": partial(prepare_folded, family, 10),
            },
            at_most=1.2,
            answer=is_finite,
            expected=lambda: True,
            method=measure_time_per_particle,
        )
        for name, family in FOLDED.items()
    ),
    # Arrays of 5 million are already too large for malloc to recycle, so both sizes pay for fresh pages.
    *build_growth_jobs("particles, from 5,000,000", partial(prepare_example, "square"), scale_size(5 * 10**6, 50_000)),
    *build_growth_jobs(
        "points, from 100,000", partial(prepare_importance, Logistic, scale_size(1000, 100)), scale_size(100_000)
    ),
    *build_growth_jobs("statements, from 1,000", prepare_statements, scale_size(1000, 30)),
    build_memory_job("interval, 10,000,000 particles", partial(prepare_example, "interval", scale_size(10**7))),
    build_memory_job("Student t, 1,000 × 1,000,000", partial(prepare_importance, Student, 1000, scale_size(10**6))),
    build_memory_job(
        "logistic regression, 100,000 × 1,000", partial(prepare_importance, Logistic, scale_size(10**5), 1000)
    ),
    build_memory_job(
        "coin, 100,000,000 particles streamed", partial(prepare_example, "coin", scale_size(10**8), keep=1000)
    ),
]
