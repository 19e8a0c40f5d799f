from importlib import import_module

import pytest

from steelyard import _core


@pytest.fixture(scope="module", params=_core.AVAILABLE)
def weight_kernels(request):
    """Run the tests on the kernels of each instruction set that this machine has."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_core, "weights", import_module(f"steelyard._core.weights_{request.param}"))
        yield
