"""Options, selection and the record of the machine."""

import os
import re
import sys
from importlib import import_module, metadata
from pathlib import Path

import pytest

from steelyard import _core
from steelyard._core.threads import get_thread_count

sys.path.insert(0, str(Path(__file__).parent))
import harness

# The modules of jobs/, in the order of the report. Each is also a marker.
SECTIONS = (
    *("importance", "likelihoods", "conditioning", "weights", "draws", "gradients", "inference", "hierarchies"),
    *("evidence", "startup", "scaling", "families", "entry_points", "checking", "limits"),
)
LIBRARIES = {"steelyard", "numpy", "scipy", "arviz", "numba", "jax", "numpyro", "blackjax", "pymc", "nutpie"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="a few rows, beside NumPy and SciPy only")
    parser.addoption("--smoke", action="store_true", help="tiny sizes and one round: checks answers, not speed")
    parser.addoption("--cases", type=Path, help="a directory of reference data sets, to use in place of simulated data")


def pytest_configure(config):
    harness.is_smoke_run = config.getoption("--smoke", False)
    harness.cases_directory = config.getoption("--cases", None)
    for name in SECTIONS:
        config.addinivalue_line("markers", f"{name}: the rows of jobs/{name}.py")
    config.addinivalue_line("markers", "peer: a side that is not Steelyard")
    config.addinivalue_line("markers", "sampler: a side that is NumPyro, BlackJAX, PyMC or nutpie")


def pytest_ignore_collect(collection_path):
    # Doctest collection would import the peers, which --quick does without.
    return None if collection_path.name.startswith("test_") else True


def pytest_generate_tests(metafunc):
    quick, parameters = metafunc.config.getoption("--quick", False), []
    for section in SECTIONS:
        module = import_module(f"jobs.{section}")
        for job in module.JOBS:
            for side in job.sides:
                if quick and not (job.quick and side not in harness.PEERS[2:]):
                    continue
                marks = [section] + ["peer"] * (side in harness.PEERS) + ["sampler"] * (side in harness.PEERS[5:])
                label = re.sub(r"\W+", "_", f"{job.name} {side}".replace(",", "").lower())
                marks = [getattr(pytest.mark, name) for name in marks]
                parameters.append(pytest.param(module.TITLE, job, side, id=label, marks=marks))
    metafunc.parametrize(("section", "job", "side"), parameters)


def pytest_benchmark_update_machine_info(machine_info):
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    variable_prefixes = ("OMP_", "GOMP_", "OPENBLAS_", "MKL_", "NUMBA_", "XLA_", "JAX_", "NPY_")
    machine_info["run"] = {
        "instruction_set": _core.INSTRUCTION_SET,
        "threads": get_thread_count(),
        "smoke": harness.is_smoke_run,
        "versions": {name: installed[name] for name in sorted(LIBRARIES & installed.keys())},
        "environment": {name: value for name, value in ENVIRONMENT.items() if name.startswith(variable_prefixes)},
    }


# As the user set it: some peers add variables of their own on import.
ENVIRONMENT = dict(os.environ)
