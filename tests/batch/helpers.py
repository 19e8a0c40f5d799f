"""Models for the tests of batches, in a module that workers can import."""

import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np

import steelyard as sy
from steelyard.results import storage


@sy.model
def coin_model(heads=1, tosses=4):
    sy.observe(sy.Binomial(tosses, sy.sample("theta", sy.Uniform(0, 1))), heads)


@sy.model
def location_model(points):
    sy.observe(sy.Normal(sy.sample("mu", sy.Normal(0, 10)), 1), points)


@sy.model
def mixed_model():
    """A matrix, an integer and a condition, and enough elements that a chunk has few particles."""
    x = sy.sample("x", sy.Normal(0, 1), size=(8, 7))
    k = sy.sample("k", sy.Poisson(3))
    sy.record("high", x[1, 2] > 0)
    sy.require(k > 0)
    sy.observe(sy.Normal(x[1, 2] + k, 0.5), 2)


def kill_worker_once(marker_path, parent_pid):
    if os.getpid() != parent_pid and not Path(marker_path).exists():
        Path(marker_path).touch()
        os.kill(os.getpid(), signal.SIGKILL)


def build_model_after_one_kill(marker_path, parent_pid, heads, tosses):
    kill_worker_once(marker_path, parent_pid)
    return coin_model(heads, tosses)


def kill_current_process():
    os.kill(os.getpid(), signal.SIGKILL)


@sy.model
def worker_killing_model(marker_path, parent_pid):
    def call_in_worker(x):
        kill_worker_once(marker_path, parent_pid)
        return x

    x = sy.sample("x", sy.Normal(0, 1), size=30)
    sy.observe(sy.Normal(sy.apply(call_in_worker, x[0]), 1), 1)


def serialize_posterior(posterior):
    storage.write(file := io.BytesIO(), posterior._get_contents())
    return file.getvalue()


def assert_batches_equal(first, second):
    """Two batches hold the same bytes for each key."""
    assert first.errors.keys() == second.errors.keys()
    assert len(first) == len(second)
    for key in first.keys() if hasattr(first, "keys") else range(len(first)):
        if key not in first.errors:
            assert first[key].summary().rows == second[key].summary().rows
            assert serialize_posterior(first[key]) == serialize_posterior(second[key])


def start_script(directory, text, *args, **options):
    """Start a script that has no `__main__` guard."""
    path = directory / "script.py"
    path.write_text("import os, sys, time\nfrom functools import partial\nimport numpy as np, steelyard as sy\n" + text)
    command = [sys.executable, path, *map(str, args)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=directory, **options
    )


def read_output(process):
    out, err = process.communicate(timeout=120)
    assert process.returncode == 0, err
    return out


def generate_datasets(count):
    """Data sets of several lengths."""
    rng = np.random.default_rng(0)
    return [rng.normal(i, 1, 1 + i % 7) for i in range(count)]
