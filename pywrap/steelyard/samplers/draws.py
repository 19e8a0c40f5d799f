"""The record that a sampler returns."""

from typing import NamedTuple

import numpy as np


class PosteriorDraws(NamedTuple):
    """Weighted draws of a density's quantities, each with particles on its first axis.

    `families` labels the particles that depend on each other, and is None if all are independent.
    """

    quantities: list[np.ndarray]
    log_weights: np.ndarray
    log_evidence: float
    log_evidence_se: float
    families: np.ndarray | None = None
