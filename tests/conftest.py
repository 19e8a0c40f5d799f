from importlib import import_module

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from steelyard import _core

matplotlib.use("Agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(params=_core.AVAILABLE)
def instruction_set(request, monkeypatch):
    """Run the test on the evaluator of each instruction set that this machine has."""
    for name in ("evaluator", "narrow_evaluator"):
        monkeypatch.setattr(_core, name, import_module(f"steelyard._core.{name}_{request.param}"))
    return request.param
