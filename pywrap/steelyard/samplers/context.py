"""The state that the samplers of one run share."""

import math

import numpy as np

from ..compiler import BLOCK_SIZE
from ..errors import InferenceError
from ..parallel.progress import ProgressBar
from ..random_streams import Key
from .density import Density
from .settings import DEFAULT_SETTINGS, Settings


def round_up_to_block(particle_count: float) -> int:
    return max(1, math.ceil(particle_count / BLOCK_SIZE)) * BLOCK_SIZE


class RandomStreams:
    """A NumPy generator, and unused keys for the core's counter-based generator."""

    def __init__(self, generator: np.random.Generator) -> None:
        self.generator = generator
        self._seed, self._stream_count = int(generator.bit_generator.random_raw()), 0

    def create_key(self) -> Key:
        self._stream_count += 1
        return self._seed, self._stream_count


class EvaluationBudget:
    """Counts work, reports it to the progress bar, and raises InferenceError when the budget is exhausted.

    `cost` is always the work for one block of particles.
    """

    def __init__(self, settings: Settings, progress_bar: ProgressBar) -> None:
        self.evaluation_count, self.work = 0, 0.0
        self._settings, self._progress_bar, self._activity = settings, progress_bar, ""

    def set_activity(self, activity: str) -> None:
        """Name the current step, as in "searching for modes"."""
        self._activity = activity
        self._progress_bar.set_description(activity)

    def has_budget_for(self, particle_count: float, cost: float) -> bool:
        limit = max(self._settings.work_budget, self._settings.min_evaluation_budget / BLOCK_SIZE * cost)
        return self.work + particle_count / BLOCK_SIZE * cost <= limit

    def charge_evaluations(self, particle_count: int, cost: float) -> None:
        if not self.has_budget_for(particle_count, cost):
            raise InferenceError(
                f"the work budget was exhausted after {self.evaluation_count:,} evaluations of the model, while "
                f"{self._activity}. Ask for a smaller ess, narrow the priors, or use fewer unknowns"
            )
        self.evaluation_count += particle_count
        self.work += particle_count / BLOCK_SIZE * cost
        self._progress_bar.advance(particle_count)


class EvidenceBound:
    """A lower bound on the log evidence from all importance samples so far, which can miss mass but not add any."""

    def __init__(self) -> None:
        self.log_evidence = -math.inf

    def update(self, log_evidence: float, ess: float) -> None:
        """Include an estimate, less five of its standard errors."""
        if ess > 30:
            self.log_evidence = max(self.log_evidence, log_evidence + math.log1p(-5 / math.sqrt(ess)))

    def exceeds(self, log_evidence: float, error: float) -> bool:
        """Whether earlier draws found mass that an estimate with this standard error has missed."""
        return log_evidence + 3 * error < self.log_evidence


class RunContext:
    """The settings, threads, random streams, budget and evidence bound of one run."""

    def __init__(
        self,
        generator: np.random.Generator,
        threads: int = 1,
        progress_bar: ProgressBar | None = None,
        settings: Settings = DEFAULT_SETTINGS,
    ) -> None:
        self.settings, self.threads, self.streams = settings, threads, RandomStreams(generator)
        self.budget = EvaluationBudget(settings, progress_bar or ProgressBar(False, "particles"))
        self.evidence_bound = EvidenceBound()
        self._has_checked_invalid_points = False

    def evaluate(self, density: Density, state: np.ndarray, check: bool | None = None) -> None:
        """Fill in the log prior and log likelihood of `state`, with -inf in place of NaN and +inf.

        If `check` is true, such values raise ModelError unless they come from overflow. With None, only the first
        state that has any is checked.
        """
        density.evaluate(state, self.threads)
        self.budget.charge_evaluations(state.shape[1], density.cost)
        log_likelihood = state[density.dimension + 1]
        if not log_likelihood.max() < math.inf:
            invalid = np.flatnonzero(~(log_likelihood < math.inf))
            if check or (check is None and not self._has_checked_invalid_points):
                self._has_checked_invalid_points = True
                density.check_invalid_points(state.take(invalid[:BLOCK_SIZE], axis=1))
            log_likelihood[invalid] = -math.inf

    def draw_prior(self, density: Density, particle_count: int) -> np.ndarray:
        """An evaluated state of independent prior draws."""
        state = np.empty((density.row_count, particle_count))
        density.draw_prior(state[: density.dimension], self.streams.create_key(), self.threads)
        self.evaluate(density, state)
        return state
