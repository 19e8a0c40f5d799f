"""Decides where the fits of a batch run, and how many form a task. No outcome depends on these decisions."""

import multiprocessing
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any

from ..modelling import Model
from ..parallel.blas import limit_blas_threads
from ..parallel.executors import Pool
from ..parallel.serialization import SerializationError
from .fingerprint import Fingerprint, compute_fingerprint, references_user_code
from .fits import Job, Outcome, Settings, TaskResult, run_jobs, run_task
from .model_items import SerializedItem, build_model, copy_without_traceback, snapshot_item

# A task is long enough to amortize its serialization, and short enough that little is lost if it is killed.
_TASK_SECONDS, _MAX_TASK_JOBS, _MAX_TASK_BYTES = 0.15, 64, 2**24
# A worker returns the unstarted jobs of a task that proves slower than predicted.
_TASK_TIMEOUT_SECONDS = 3 * _TASK_SECONDS
# The approximate time to start a worker process and import Steelyard in it.
_WORKER_START_SECONDS = 0.5


class Scheduler:
    """Runs jobs, appends each with its outcome to `completed`, and calls `flush` after each task.

    Parameters
    ----------
    total : int or None
        The number of jobs, if it is known.
    is_lazy : bool
        Whether reading a job may overwrite the data of earlier jobs.
    completed : list
        Outcomes are appended as soon as they exist, so that an exception loses none. After one, some may repeat.
    """

    def __init__(
        self,
        jobs: Iterator[Job],
        total: int | None,
        is_lazy: bool,
        settings: Settings,
        completed: list[tuple[Job, Outcome]],
        flush: Callable[[], None],
    ) -> None:
        self._jobs, self._remaining_count, self._is_lazy = jobs, total, is_lazy
        self._settings, self._completed, self._flush = settings, completed, flush
        self._seconds_per_fit = _TASK_SECONDS
        self._task_size = 0
        self._last_valid_item: Any = None
        self._retry_queue: deque[list[Job]] = deque()

    def run_all(self, executor: Any) -> None:
        """Run on `executor`. Without one, run in this process until worker processes are worthwhile and ready."""
        with limit_blas_threads():
            if executor is not None:
                with Pool(executor) as pool:
                    self._run_in_pool(pool, self._settings, can_run_in_process=not pool.serializes_tasks)
                return
            start_time, core_count = time.monotonic(), self._settings.threads
            # A worker of another pool has no spare cores.
            may_start_workers = core_count > 1 and multiprocessing.parent_process() is None
            # The first fit includes imports, so it is not used to predict the rest.
            self._run_task_in_process(core_count)
            while self._run_task_in_process(core_count):
                if may_start_workers and self._should_start_workers(time.monotonic() - start_time):
                    may_start_workers = False
                    self._try_local_workers()

    def _choose_task_size(self) -> int:
        predicted_size = int(_TASK_SECONDS / (self._seconds_per_fit + 1e-9))
        self._task_size = max(1, min(2 * self._task_size, _MAX_TASK_JOBS, predicted_size))
        return self._task_size

    def _read_jobs(self) -> Iterator[Job]:
        """The jobs of the next task, read lazily."""
        for job in islice(self._jobs, self._choose_task_size()):
            if self._remaining_count is not None:
                self._remaining_count -= 1
            yield job

    def _run_task_in_process(self, threads: int) -> bool:
        """Returns False if no job was left. Each job runs before the next is read, so none needs a snapshot."""
        start_time, job_count = time.perf_counter(), 0
        with closing(run_jobs(self._settings._replace(threads=threads), self._read_jobs(), _TASK_SECONDS)) as results:
            for job, outcome in results:
                self._completed.append((job, outcome))
                job_count += 1
                if not isinstance(outcome, Exception):
                    self._last_valid_item = job.item
        if job_count:
            self._seconds_per_fit = (time.perf_counter() - start_time) / job_count
            self._flush()
        return job_count > 0

    def _should_start_workers(self, elapsed_seconds: float) -> bool:
        if self._last_valid_item is None:
            return False
        if self._remaining_count is None:
            return elapsed_seconds > _WORKER_START_SECONDS
        return self._remaining_count > 1 and self._remaining_count * self._seconds_per_fit > 3 * _WORKER_START_SECONDS

    def _try_local_workers(self) -> None:
        """Run the remaining jobs in worker processes, unless those cannot start or would build different models."""
        core_count, item = self._settings.threads, self._last_valid_item
        worker_count = min(core_count, self._remaining_count or core_count)
        with Pool(workers=worker_count) as pool:
            # A worker imports modules afresh, so it lacks any change that this process has made to them.
            expected = _compute_item_fingerprint(item)
            try:
                probes = [pool.submit(_compute_item_fingerprint, item) for _ in range(worker_count)]
            except (OSError, ImportError, RuntimeError):
                return  # The system has no POSIX semaphores, as on AWS Lambda, or allows no more processes.
            while wait(probes, None if self._seconds_per_fit > _WORKER_START_SECONDS else 0).not_done:
                if not self._run_task_in_process(1):
                    return
            if all(probe.exception() is None and pool.result(probe) == expected for probe in probes):
                settings = self._settings._replace(threads=core_count // worker_count)
                self._run_in_pool(pool, settings, can_run_in_process=True)

    def _generate_tasks(self, pool: Pool, settings: Settings, can_run_in_process: bool) -> Iterator[list[Job]]:
        """Tasks to retry, or else new ones. It ends when neither is available."""
        while True:
            while self._retry_queue:
                yield self._retry_queue.popleft()
            task, byte_count, job = [], 0, None
            for job in self._read_jobs():
                item = snapshot_item(job.item, pool.serializes_tasks) if self._is_lazy else job.item
                if self._is_lazy and can_run_in_process and type(item) is Model and references_user_code(item):
                    # It has no snapshot, so it must finish before the next job is read.
                    self._completed.extend(run_jobs(settings, [job._replace(item=item)], _TASK_SECONDS))
                    self._flush()
                    continue
                task.append(job._replace(item=item))
                byte_count += len(item.payload) if type(item) is SerializedItem else 0
                if byte_count > _MAX_TASK_BYTES:
                    break
            if job is None:
                return
            if task:
                yield task

    def _run_in_pool(self, pool: Pool, settings: Settings, can_run_in_process: bool) -> None:
        run_one_task = partial(run_task, settings, _TASK_TIMEOUT_SECONDS)
        try:
            while True:
                for task, future in pool.run(run_one_task, self._generate_tasks(pool, settings, can_run_in_process)):
                    error = future.exception()
                    if error is None:
                        self._accept_result(task, pool.result(future))
                    elif not isinstance(error, Exception):
                        raise error
                    elif len(task) > 1:
                        # One of these jobs kills its worker, or cannot be serialized. Retry each alone.
                        self._retry_queue.extend([job] for job in task)
                    elif can_run_in_process and isinstance(error, SerializationError):
                        self._accept_result(task, run_one_task(task))
                    else:
                        self._completed.append((task[0], copy_without_traceback(error)))
                    self._flush()
                if not self._retry_queue:
                    return
        except BaseException:
            for task, result in pool.get_unconsumed_results():
                self._completed.extend(zip(task, result.outcomes, strict=False))
            raise

    def _accept_result(self, task: list[Job], result: TaskResult) -> None:
        self._completed.extend(zip(task, result.outcomes, strict=False))
        if result.interruption is not None:
            raise result.interruption
        self._seconds_per_fit = result.seconds / len(result.outcomes)
        self._retry_queue.extend([job] for job in task[len(result.outcomes) :])


def _compute_item_fingerprint(item: Any) -> Fingerprint | None:
    try:
        return compute_fingerprint(build_model(item))
    except Exception:
        return None
