"""Looks for further modes of a hierarchy, once its partial centring is fitted to draws.

The joint optima of a hierarchy say little of where its mass is. In well-centred coordinates, though, the effects are
nearly independent of their hyperparameters, so the joint optima are those of the hyperparameters' marginal density.
"""

import math

import numpy as np

from .context import RunContext
from .density import Density
from .modes import Modes
from .optimization import compute_log_densities, maximize_density

_START_COUNT = 16
# Starts move the logarithms of the scales this far: from nearly complete pooling to nearly none.
_LOG_SCALE_RANGE = (-9.0, 9.0)
# An optimum is a new one if the density between it and the draws' own dips, at any of these fractions of the way.
_VALLEY_FRACTIONS = np.array([0.15, 0.38, 0.62, 0.85])


def find_marginal_modes(density: Density, points: np.ndarray, context: RunContext) -> Modes:
    """The relevant optima of `density` that a valley separates from the draws in the columns of `points`."""
    rows, generator, settings = density.scale_rows, context.streams.generator, context.settings
    center, deviations = np.median(points, axis=1), np.maximum(points.std(axis=1), 1e-300)
    starts = np.tile(center, (_START_COUNT, 1))
    # The first start stays. Each other moves one scale in turn, and any of the rest with probability 1/4.
    is_moved = generator.random((_START_COUNT - 1, len(rows))) < 0.25
    is_moved[np.arange(_START_COUNT - 1), np.arange(_START_COUNT - 1) % len(rows)] = True
    starts[1:, rows] += is_moved * np.linspace(*_LOG_SCALE_RANGE, _START_COUNT - 1)[:, None]
    # The scales are held at first, or they would grow to excuse the other unknowns from following them.
    held = deviations.copy()
    held[rows] = 0.0
    weights = np.ones(_START_COUNT)
    starts = maximize_density(density, starts, weights, held, context, tolerance=0.05).points
    optima = maximize_density(density, starts, weights, deviations, context, tolerance=0.01)
    values = optima.log_densities
    paths = optima.points[0] + _VALLEY_FRACTIONS[:, None, None] * (optima.points - optima.points[0])
    lowest = (
        compute_log_densities(density, paths.reshape(-1, density.dimension), context).reshape(-1, _START_COUNT).min(0)
    )
    # Far from the draws the centring is imperfect, so a height says little about the mass.
    is_relevant = values > values[0] - settings.relevant_log_mass - density.dimension / 2
    is_new = is_relevant & (lowest < np.minimum(values, values[0]) - 0.5)
    order = np.flatnonzero(is_new)[np.argsort(-values[is_new])]
    # The scan is systematic, so the number of hits says nothing of modes that it has not seen.
    hit_counts = np.full(_START_COUNT, math.inf)
    return Modes(optima.points, values, optima.deviations, values, hit_counts, optima.is_converged).select_rows(order)
