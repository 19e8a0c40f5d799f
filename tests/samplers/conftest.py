import numpy as np
import pytest


@pytest.fixture(autouse=True)
def ignore_floating_point_errors():
    """Samplers rely on IEEE infinities and NaN, so `infer` runs them under this state."""
    with np.errstate(all="ignore"):
        yield
