"""Extends a proposal along the ends of a thin curved ridge, or along the tails of a hierarchy's scales.

Such an end bends away from the last component, so no draw lands there to show a large weight, and local steps leave
the ridge. A cross-section is nevertheless close to Normal. So a narrow window moves outwards along one coordinate, as
in umbrella sampling (Torrie and Valleau 1977), and each window is fitted by importance sampling from the one before.
The windows only become components of the proposal: all mass in the result is sampled.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from .. import _core
from ..compiler import BLOCK_SIZE
from ..results.weights import compute_totals
from . import mixtures
from .context import RunContext
from .coverage import draw_from_mixture
from .density import Density
from .mixtures import Mixture, WeightedComponent

# The outermost particles, whose component starts the windows.
_SEED_PARTICLE_COUNT = 16
# The first window's width, in standard deviations of that component, and the distance between windows, in widths.
_INITIAL_WIDTH, _SPACING = 0.6, 1.5
# Below these efficiencies a window ends the ridge, is fitted again, or narrows the next window.
_MIN_EFFICIENCY, _RETRY_EFFICIENCY, _LOW_EFFICIENCY = 0.01, 0.1, 0.15
# Above these its fit stops, or it widens the next window.
_SUFFICIENT_EFFICIENCY, _HIGH_EFFICIENCY = 0.25, 0.4
_MAX_RETRIES, _MAX_FIT_ITERATIONS = 3, 5


def is_ridge(mixture: Mixture, mode_count: int, context: RunContext) -> bool:
    """Whether `mixture` has so many more components than the density has modes that it must trace a curved ridge."""
    count, dimension = mixture.centers.shape
    return (
        count - mode_count >= context.settings.ridge_component_count
        and 1 < dimension <= context.settings.max_ridge_dimension
    )


def extend_along_ridge(
    density: Density,
    mixture: Mixture,
    particles: np.ndarray,
    log_evidence: float,
    context: RunContext,
    rows: Sequence[int] = (),
) -> Mixture:
    """`mixture`, with components past the outermost of the equally weighted `particles` in `rows`, or in every row."""
    components, ends = (
        mixtures.get_components(mixture),
        list(itertools.product(rows or range(density.dimension), (-1.0, 1.0))),
    )
    windows: list[WeightedComponent] = []
    for row, sign in ends:
        outermost = np.argsort(-sign * particles[row])[:_SEED_PARTICLE_COUNT]
        seeds = particles.take(np.resize(outermost, BLOCK_SIZE), axis=1)
        component = components[np.bincount(mixtures.assign_components(mixture, seeds, context.threads)).argmax()][0]
        max_count = context.settings.max_window_count // len(ends)
        windows += itertools.islice(
            _fit_umbrella_windows(density, component, row, sign, log_evidence, context), max_count
        )
    return mixtures.join_components(mixture, components + windows)


def _fit_umbrella_windows(
    density: Density, component: Mixture, row: int, sign: float, log_evidence: float, context: RunContext
) -> Iterator[WeightedComponent]:
    """A component and its fraction of the mass for each window, from `component` outwards until the mass ends."""
    width, position = _INITIAL_WIDTH * component.spreads[row], component.centers[0, row] + sign * component.spreads[row]
    for index in itertools.count():
        previous = component
        component, log_mass, efficiency = _fit_window(density, previous, row, position, width, context)
        for _ in range(_MAX_RETRIES):
            if efficiency < _RETRY_EFFICIENCY and log_mass > -math.inf:
                # The window spans more of the ridge than is straight, or the first component was far too wide.
                width /= 2
                position -= sign * _SPACING * width / 2 * bool(index)
                start = previous if index else component
                component, log_mass, efficiency = _fit_window(density, start, row, position, width, context)
        mass = math.exp(min(log_mass - log_evidence, 20.0)) * _SPACING / math.sqrt(2 * math.pi)
        if efficiency < _MIN_EFFICIENCY or mass < context.settings.min_window_mass:
            break
        yield component, mass
        next_width = width * (1.3 if efficiency > _HIGH_EFFICIENCY else 0.75 if efficiency < _LOW_EFFICIENCY else 1.0)
        position, width = position + sign * _SPACING * (width + next_width) / 2, next_width


def _fit_window(
    density: Density, component: Mixture, row: int, position: float, width: float, context: RunContext
) -> tuple[Mixture, float, float]:
    """A component for the posterior times a Normal window, their log integral, and the efficiency of the last fit."""
    count, log_mass, efficiency = BLOCK_SIZE * (4 + density.dimension), -math.inf, 0.0
    for iteration in range(_MAX_FIT_ITERATIONS):
        state, log_weights = draw_from_mixture(density, component, count, context)
        log_weights -= 0.5 * np.square((state[row] - position) / width)
        totals = compute_totals(log_weights, 1)
        log_mass, efficiency = totals.log_sum - math.log(count), totals.ess / count
        if totals.all_zero:
            break
        weights = _core.population.find_temperature_step(log_weights, np.isfinite(log_weights).sum() / 8, 1.0)[1]
        component = component.refit(state, weights, context.threads)
        if iteration and efficiency > _SUFFICIENT_EFFICIENCY:
            break
    return component, log_mass, efficiency
