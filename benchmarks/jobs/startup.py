"""A new process, imports and compiling included."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import harness
from harness import Job, time_call

TITLE = "A new process"
SCRIPT = Path(__file__).parents[1] / "new_york.py"


def prepare_process(*arguments):
    run = partial(subprocess.run, [sys.executable, *arguments], stdout=subprocess.PIPE, text=True, check=True)
    return lambda: float(run().stdout.split()[-1])


def measure_best_start(benchmark, call):
    """The best of two runs or more, so that one finds the caches on disk filled."""
    harness.wait_until_idle()
    first_seconds = float("inf") if harness.is_smoke_run else time_call(call)
    result = benchmark.pedantic(call, rounds=max(int(1.5 / first_seconds), 1))
    return result, {"cost": min(first_seconds, benchmark.stats.stats.min), "unit": "s"}


def build_new_york_job(name, *others, **options):
    sides = {side: partial(prepare_process, SCRIPT, side.lower()) for side in ("Steelyard", *others)}
    # The exact mean, and a tenth of the posterior sd.
    return Job(name, sides, expected=lambda: 8.1045, atol=0.018, method=measure_best_start, **options)


IMPORT = "import sys, {}; print(len({{'scipy.stats', 'pandas', 'matplotlib'}} & set(sys.modules)))"
JOBS = [
    build_new_york_job("To the first New York posterior", "NumPyro", "BlackJAX", "PyMC", at_least=5),
    build_new_york_job("To the first New York posterior, beside a NumPy script", "NumPy", quick=True),
    Job(
        "import steelyard, beside import numpy",
        {side: partial(prepare_process, "-c", IMPORT.format(side.lower())) for side in ("Steelyard", "NumPy")},
        expected=lambda: 0,
        method=measure_best_start,
    ),
]
