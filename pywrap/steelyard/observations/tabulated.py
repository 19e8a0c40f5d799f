"""The base class of distributions that are defined by a table or a function, not by parameters."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ..distributions import Distribution
from ..distributions.parameters import raise_if_any
from ..errors import ModelError
from ..graph import Node, as_array


class Tabulated(Distribution):
    """A single distribution without parameters. A `Mixture` may combine it with discrete and continuous ones."""

    batch_shape = ()
    _any_kind = True
    # Whether the lower and the upper bound of the support have positive probability.
    _has_mass_at_bounds = (False, False)

    def map_parameters(self, function: Callable[[Any, int], Any]) -> Self:
        return self

    def _build_no_density_error(self, reason: str) -> ModelError:
        return ModelError(f"{self!r} has no density, since {reason}; it can be observed, or passed to sy.given")


def as_finite_table(data: Any, label: str, max_ndim: int = 1) -> np.ndarray:
    """Return a read-only array of finite numbers, with at least one axis. A single column becomes a vector."""
    if type(data) is Node:
        raise ModelError(f"{label} must be data, not an unknown")
    table = as_array(data, label)
    table = table[:, 0] if table.shape[1:] == (1,) else table
    if not 1 <= table.ndim <= max_ndim or not table.size:
        expected = "a vector" if max_ndim == 1 else "a vector, or a table with a row for each point,"
        raise ModelError(f"{label} must be {expected} with at least one entry, but has shape {table.shape}")
    raise_if_any(~np.isfinite(table), f"{label} must be finite, but is {{}}{{at}}", table)
    table.flags.writeable = False
    return table
