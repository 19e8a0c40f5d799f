"""Continuous coordinates for unknowns with a few possible values.

The real line is divided into an interval for each value, and the coordinate is standard Normal within its interval.
When the intervals have the values' posterior probabilities, the coordinate is standard Normal overall, and a proposal
fits thirty indicators as well as it fits thirty coefficients.

Where the prior depends on other unknowns, so do the intervals: each has its prior probability times a fitted factor.
Otherwise each indicator would depend on their common rate in a way that no mixture fits.
"""

import math
from typing import Any

import numpy as np

from ..distributions import special
from ..graph import Node, as_value, broadcast_to, build_weighted_sum, compute_bounds
from ..modelling import Unknown
from .transforms import TransformResult

_MAX_VALUE_COUNT = 12
# A value that the prior excludes keeps this probability, so that no interval is empty.
_MIN_PROBABILITY = 1e-9


def has_few_values(unknown: Unknown) -> bool:
    lower, upper, integer = compute_bounds(unknown.node)
    return integer and 0 < upper - lower < _MAX_VALUE_COUNT


class Dequantizer:
    """The intervals of one unknown.

    Attributes
    ----------
    factors : node
        The input for the fitted factors, one for each value and element.
    base_masses : list of nodes or arrays
        What the factors multiply, for each value.
    """

    def __init__(self, unknown: Unknown) -> None:
        self._unknown = unknown
        self._lower, upper, _ = compute_bounds(unknown.node)
        self._count, shape = int(upper - self._lower) + 1, unknown.node.shape
        self.factors = Node.input("dequantization factors", (self._count, *shape))
        logs = [as_value(unknown.prior.logpdf(float(self._lower + index))) for index in range(self._count)]
        self._varies = Node in map(type, logs)
        self.base_masses = [
            broadcast_to(np.fmax(np.exp(log), _MIN_PROBABILITY) if self._varies else 1.0, shape) for log in logs
        ]
        self._masses = [base_mass * self.factors[index] for index, base_mass in enumerate(self.base_masses)]
        self._total_mass = sum(self._masses[1:], self._masses[0])

    def constrain(self, coordinates: Any) -> TransformResult:
        masses, position = self._masses, special.ndtr(coordinates) * self._total_mass
        value, mass, edge = self._lower, masses[0], 0.0
        for index in range(self._count - 1):
            is_above = position > (edge := edge + masses[index])
            value, mass = value + is_above, np.where(is_above, masses[index + 1], mass)
        log_jitter = -0.5 * np.square(coordinates) - 0.5 * math.log(2 * math.pi) + np.log(self._total_mass / mass)
        return TransformResult(value, build_weighted_sum(as_value(self._unknown.prior.logpdf(value)) + log_jitter))

    def map_from_base(self, base_coordinates: Any) -> Any:
        """The coordinates of a value plus a jitter in (-0.5, 0.5)."""
        position = base_coordinates + (0.5 - self._lower)
        mass_below = sum(mass * np.clip(position - index, 0.0, 1.0) for index, mass in enumerate(self._masses))
        return special.ndtri(np.clip(mass_below / self._total_mass, 1e-300, 1.0 - 1e-16))

    def refit(
        self,
        factors: np.ndarray,
        coordinates: np.ndarray,
        base_masses: np.ndarray,
        tolerance: float,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """New factors, the mapped coordinates, and the change in log prior, from equally weighted particles.

        `base_masses` has axes for the values, the elements and the particles. The result is None unless the
        probability of some interval is wrong by more than `tolerance`.
        """
        factors = factors.reshape(self._count, -1)
        old_probabilities = _compute_probabilities(base_masses, factors)
        indices = np.sum(special.ndtr(coordinates) > np.cumsum(old_probabilities[:-1], axis=0), axis=0)
        frequencies = np.array([np.mean(indices == index, axis=1) for index in range(self._count)])
        expected = 0.99 * frequencies + 0.01 / self._count
        if np.abs(expected - old_probabilities.mean(axis=2)).max() <= tolerance:
            return None
        subsample = base_masses[..., :: max(base_masses.shape[2] // 256, 1)]
        for _ in range(8 if self._varies else 1):
            factors = factors * np.clip(expected / _compute_probabilities(subsample, factors).mean(axis=2), 1e-6, 1e6)
            factors /= factors.max(axis=0)
        probabilities = _compute_probabilities(base_masses, factors)
        old_probability, probability, edge = (
            np.take_along_axis(array, indices[None], 0)[0]
            for array in (old_probabilities, probabilities, probabilities.cumsum(axis=0))
        )
        positions = edge - probability * rng.uniform(1e-9, 1 - 1e-9, indices.shape)
        mapped = special.ndtri(np.clip(positions, 1e-300, 1.0 - 1e-16))
        log_prior_change = 0.5 * (coordinates**2 - mapped**2) + np.log(old_probability / probability)
        return factors.ravel(), mapped, log_prior_change.sum(axis=0)


def _compute_probabilities(base_masses: np.ndarray, factors: np.ndarray) -> np.ndarray:
    masses = base_masses * factors[..., None]
    return masses / masses.sum(axis=0)
