"""Importance sampling a chunk at a time: in fixed memory, or on an executor.

The particles to keep are chosen by priority sampling (Duffield, Lund and Thorup 2007). Each gets the priority
w / u, for a uniform u. The k of highest priority stay, with weight max(w, τ), where τ is the next priority.
Weighted sums over them are unbiased and their terms are uncorrelated, so Kish's ESS and the usual standard
errors hold as they are.

The particles are exchangeable, so the uniforms may be assigned in any order that ignores them. The first chunk
gets the smallest, the second the next smallest, and so on. Most later chunks are then ruled out by their
largest weight alone, and need no uniforms at all.
"""

import math
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from .._core.threads import get_thread_count
from ..compiler import BLOCK_SIZE, Plan
from ..density.failures import build_invalid_weight_error
from ..density.likelihood import Likelihood, get_likelihood
from ..modelling import Model
from ..parallel.blas import limit_blas_threads
from ..parallel.executors import Pool, check_executor
from ..parallel.progress import ProgressBar
from ..random_streams import Key
from ..results.fit_result import FitResult, create_fit_result
from ..results.parent_diagnostics import ParentDiagnostics
from ..results.weights import Totals, Weights, compute_totals
from .draws import Draws, get_unknown_inputs, name_values

# A chunk stays in the cache, and is one parallel region.
_MAX_CHUNK_ELEMENTS = 2**19
# In the compiler's units of about 10 ns: the maximum cost of a chunk that can still be split, and of a task.
_MAX_CHUNK_COST, _MAX_TASK_COST = 2e7, 4e7
# The maximum element count that a task returns when every particle is kept.
_MAX_TASK_ELEMENTS = 2**22
_EMPTY_TOTALS = Totals(-math.inf, 0.0, 0.0, 0)


class Reservoir:
    """The `size` particles of highest priority. Of equal priorities, the one that came first wins.

    A particle is a column: its quantities, its log weight and its log priority.
    """

    def __init__(self, size: int, rows: int, threshold: float = -math.inf) -> None:
        self.size, self.threshold = size, threshold
        self._parts, self._column_count = [np.empty((rows, 0))], 0

    def add(self, columns: np.ndarray) -> None:
        if (passed := columns[-1] > self.threshold).any():
            self._parts.append(columns.compress(passed, axis=1))
            self._column_count += self._parts[-1].shape[1]
            if self._column_count > 1.5 * self.size:
                self.compact_columns()

    def compact_columns(self) -> np.ndarray:
        """The particles, in order of arrival. Once there are enough, the lowest priority sets `threshold`."""
        columns = np.concatenate(self._parts, axis=1)
        self._parts.clear()
        if self._column_count >= self.size:
            self.threshold = float(np.partition(columns[-1], -self.size)[-self.size])
            kept = columns[-1] > self.threshold
            kept[np.flatnonzero(columns[-1] == self.threshold)[: self.size - kept.sum()]] = True
            columns = columns.compress(kept, axis=1)
        self._parts, self._column_count = [columns], columns.shape[1]
        return columns

    def get_sample(self) -> np.ndarray:
        """All but the particle that sets the threshold, with their weights raised to it."""
        columns = self.compact_columns()
        if columns.shape[1] == self.size:
            columns = np.delete(columns, self.size - 1 - columns[-1, ::-1].argmin(), axis=1)
            columns[-2] = np.maximum(columns[-2], self.threshold)
        return np.ascontiguousarray(columns)


class Task(NamedTuple):
    """Consecutive chunks. Chunk i has the particles from `edges[i]`, and the uniforms from `uniform_bounds[i]`."""

    model: Model
    level: int
    key: Key
    threads: int
    edges: list[int]
    uniform_bounds: list[float]
    keep: int | None
    threshold: float


def _get_plan(likelihood: Likelihood) -> Plan:
    model, cache_key = likelihood.model, ("stream", likelihood.level)
    if cache_key not in model.compiled:
        values = [*(quantity.node for quantity in model.quantities), likelihood.log_weight]
        model.compiled[cache_key] = likelihood.build_plan(
            values, {unknown.node: unknown.draw for unknown in model.unknowns}
        )
    return model.compiled[cache_key]


def _split_rows(plan: Plan, columns: np.ndarray) -> list[np.ndarray]:
    """The rows of each of the plan's values."""
    return np.split(columns[: plan.width], np.cumsum([math.prod(shape) for shape in plan.shapes[:-1]], dtype=int))


def _to_particle_arrays(plan: Plan, columns: np.ndarray) -> list[np.ndarray]:
    """Each of the plan's values, with particles on the first axis."""
    parts = zip(_split_rows(plan, columns), plan.shapes, strict=True)
    return [np.moveaxis(rows.reshape(*shape, columns.shape[1]), -1, 0) for rows, shape in parts]


def _run_task(task: Task) -> tuple[list[Totals], np.ndarray]:
    """The totals of each chunk, and the particles that may be kept."""
    likelihood = get_likelihood(task.model, task.level)
    plan, edges, threads, sums = _get_plan(likelihood), task.edges, get_thread_count(task.threads), []
    reservoir = Reservoir((task.keep or 0) + 1, plan.width + 1, task.threshold)
    buffer = np.empty((plan.width, edges[1 if task.keep else -1] - edges[0]))
    with limit_blas_threads():
        for i in range(len(edges) - 1):
            size, offset = edges[i + 1] - edges[i], 0 if task.keep else edges[i] - edges[0]
            chunk = buffer[:, offset : offset + size]
            plan.fill(size, {}, [rows.T for rows in _split_rows(plan, chunk)], task.key, threads, edges[i])
            sums.append(compute_totals(chunk[-1], threads))
            if sums[-1].invalid:
                raise build_invalid_weight_error(
                    likelihood,
                    get_unknown_inputs(task.model, _to_particle_arrays(plan, chunk)[:-1], [sums[-1].peak_index]),
                )
            if task.keep:
                _offer_chunk(reservoir, chunk, sums[-1].peak, task.uniform_bounds[i : i + 2], [*task.key, edges[i] + 1])
    return sums, reservoir.compact_columns() if task.keep else buffer


def _offer_chunk(
    reservoir: Reservoir, chunk: np.ndarray, peak: float, uniform_bounds: list[float], seed: list[int]
) -> None:
    low, high = uniform_bounds
    # The margin is for rounding, which must not make the result depend on earlier thresholds.
    min_log_weight = reservoir.threshold + (math.log(low) if low else -math.inf)
    min_log_weight -= 1e-12 * (abs(min_log_weight) + 100)
    if peak > min_log_weight:
        rows = np.flatnonzero(chunk[-1] > min_log_weight)
        fractions = 1 - np.random.default_rng(seed).random(rows[-1] + 1)[rows]
        fractions[rows == chunk.shape[1] - 1] = 1.0  # The chunk's upper level is one of its uniforms.
        priorities = chunk[-1, rows] - np.log(low + (high - low) * fractions)
        passed = priorities > reservoir.threshold
        reservoir.add(np.vstack([chunk[:, rows[passed]], priorities[passed]]))


def _merge_totals(first: Totals, second: Totals) -> Totals:
    high, low = (second, first) if second.peak > first.peak else (first, second)
    if low.all_zero:
        return high
    scale = math.exp(low.peak - high.peak)
    return Totals(high.peak, high.rest + scale * (1 + low.rest), high.squares + scale * scale * low.squares, 0)


class Stream:
    """One pass over a model's prior draws. Its chunks depend on the model alone, and so do its bytes."""

    def __init__(self, likelihood: Likelihood, particles: int, key: Key, threads: int, executor: Any) -> None:
        check_executor(executor)
        self.likelihood, self.particles, self.key = likelihood, particles, key
        self.threads, self.executor, self.plan = threads, executor, _get_plan(likelihood)

    def _generate_tasks(self, reservoir: Reservoir | None, workers: int) -> Iterator[Task]:
        plan, particles, keep = self.plan, self.particles, reservoir.size - 1 if reservoir else None
        blocks = max(
            min(_MAX_CHUNK_ELEMENTS // (plan.width * BLOCK_SIZE), max(int(_MAX_CHUNK_COST / plan.cost), 64)), 1
        )
        chunk = blocks * BLOCK_SIZE
        max_chunks = min(_MAX_TASK_COST / (plan.cost * blocks), particles / (2 * workers * chunk))
        step = chunk * max(int(max_chunks if keep else min(max_chunks, _MAX_TASK_ELEMENTS / (plan.width * chunk))), 1)
        rng, log_above = np.random.default_rng([*self.key, 0]), np.zeros(1)
        for first in range(0, particles, step):
            last = min(first + step, particles)
            edges = np.append(np.arange(first, last, chunk), last)
            # The n-th smallest of the m uniforms above a level covers a Beta(n, m - n + 1) fraction of the rest.
            fractions = rng.beta(np.diff(edges), particles - edges[1:] + 1).clip(max=1 - 2**-53)
            log_above = np.append(log_above[-1], np.log1p(-fractions)).cumsum()
            uniform_bounds, threshold = -np.expm1(log_above), reservoir.threshold if reservoir else -math.inf
            model, level = self.likelihood.model, self.likelihood.level
            yield Task(model, level, self.key, self.threads, edges.tolist(), uniform_bounds.tolist(), keep, threshold)

    def _run_tasks(self, reservoir: Reservoir | None) -> Generator[tuple[Task, Any], None, None]:
        if self.executor is None:
            yield from ((task, _run_task(task)) for task in self._generate_tasks(reservoir, 1))
            return
        with limit_blas_threads(), Pool(self.executor) as pool:
            for task, future in pool.run(_run_task, self._generate_tasks(reservoir, pool.workers), ordered=True):
                yield task, pool.result(future)

    def _iterate_results(self, reservoir: Reservoir | None) -> Iterator[tuple[Task, Any]]:
        with (
            ProgressBar(None, "particles", self.particles) as progress_bar,
            closing(self._run_tasks(reservoir)) as results,
        ):
            for task, result in results:
                progress_bar.advance(task.edges[-1] - task.edges[0])
                yield task, result

    def collect_all(self) -> Draws:
        """What `draw_prior` gives."""
        columns = np.empty((self.plan.width, self.particles))
        for task, (_, part) in self._iterate_results(None):
            columns[:, task.edges[0] : task.edges[-1]] = part
        *arrays, log_weights = _to_particle_arrays(self.plan, columns)
        return Draws(arrays, log_weights, compute_totals(log_weights))

    def collect_sample(self, size: int, threads: int) -> FitResult | None:
        """At most `size` particles, and the evidence of all; None if all have weight zero."""
        reservoir, run_totals = Reservoir(size + 1, self.plan.width + 1), _EMPTY_TOTALS
        for _, (sums, columns) in self._iterate_results(reservoir):
            reservoir.add(columns)
            for part in sums:
                run_totals = _merge_totals(run_totals, part)
        if run_totals.all_zero:
            return None
        *arrays, log_weights = _to_particle_arrays(self.plan, reservoir.get_sample())
        model, particles = self.likelihood.model, self.particles
        result = create_fit_result(
            name_values(model, arrays),
            log_weights.copy(),
            route="prior",
            log_evidence=run_totals.log_sum - math.log(particles),
            log_evidence_se=math.sqrt(max(particles / run_totals.ess - 1, 0.0) / (particles - 1)),
            threads=threads,
        )
        # Dropping the particles of low weight would hide a collapse.
        diagnostics = ParentDiagnostics(ess=run_totals.ess, collapsed=run_totals.ess < min(50, particles / 10))
        return result._replace(parent_diagnostics=diagnostics)


def thin_result(result: FitResult, size: int, key: Key) -> FitResult:
    """At most `size` of a result's independent particles."""
    log_weights, errors, sample = result.weights.raw, result.weight_error, result.to_sample()
    priorities = log_weights + np.random.default_rng([*key, 2**63]).standard_exponential(len(sample))
    reservoir = Reservoir(size + 1, 3)
    reservoir.add(np.array([np.arange(len(sample)), log_weights, priorities]))
    indices, log_weights, _ = reservoir.get_sample()
    rows = indices.astype(int)
    return result._replace(
        values={name: array[rows] for name, array in result.values.items()},
        weights=Weights.from_log(log_weights, result.weights.threads),
        weight_error=None if errors is None else errors[rows],
        parent_diagnostics=ParentDiagnostics(ess=sample.ess, collapsed=sample.collapsed),
    )
