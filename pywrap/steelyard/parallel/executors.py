"""Submits tasks to an executor, a bounded number at a time, and retries those that fail because a worker died."""

import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from itertools import islice
from typing import Any, Self

from .._core.threads import get_thread_count
from .serialization import SerializationError, call_serialized, serialize

# The interval between checks for new workers, for cancelled tasks and, on Windows, for Ctrl-C.
_POLL_SECONDS = 0.5
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def is_dask_client(executor: Any) -> bool:
    return isinstance(executor, getattr(sys.modules.get("distributed"), "Client", ()))


def check_executor(executor: Any) -> None:
    if not (executor is None or isinstance(executor, Executor) or is_dask_client(executor)):
        raise TypeError(f"executor must be a concurrent.futures.Executor or a distributed.Client, not {executor!r:.80}")


class Pool:
    """A user's executor or Dask client, which stays open, or else `workers` local processes that this pool owns.

    Attributes
    ----------
    serializes_tasks : bool
        False for a thread pool, whose tasks share the caller's objects.
    """

    def __init__(self, executor: Any = None, workers: int = 1) -> None:
        self._client = executor if is_dask_client(executor) else None
        # With pure=True, Dask would hash each task and merge equal ones.
        self._executor = executor.get_executor(pure=False) if self._client else executor
        self._owns_executor = executor is None
        self._workers = workers if executor is None else getattr(executor, "_max_workers", None) or get_thread_count()
        self.serializes_tasks = not isinstance(executor, ThreadPoolExecutor)
        self._last_count_time = -_POLL_SECONDS
        self._isolation_pool: Pool | None = None
        self._pending: dict[Future[Any], Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def close(self) -> None:
        """Kill the processes that this pool owns, or cancel its pending tasks on a user's executor."""
        if not self._owns_executor:
            for future in self._pending:
                future.cancel()
        elif self._executor is not None:
            self._executor.shutdown(kill_workers=True)  # loky kills them with psutil.
            self._executor = None
        self._pending.clear()
        if self._isolation_pool is not None:
            self._isolation_pool.close()

    @property
    def workers(self) -> int:
        """The number of tasks that can run at once. A cluster may grow or shrink."""
        if self._client and time.monotonic() > self._last_count_time + _POLL_SECONDS:
            self._workers, self._last_count_time = max(sum(self._client.nthreads().values()), 1), time.monotonic()
        return self._workers

    def submit(self, function: Callable[[Any], Any], task: Any) -> Future[Any]:
        """Start function(task). Read the future with `result`."""
        try:
            call = (call_serialized, serialize((function, task))) if self.serializes_tasks else (function, task)
        except SerializationError as error:
            failed: Future[Any] = Future()
            failed.set_exception(error)
            return failed
        while True:
            if self._executor is None:
                self._executor = _create_process_pool(self._workers)
            try:
                return self._executor.submit(*call)
            except BrokenExecutor:
                if not self.serializes_tasks:
                    raise
                self._switch_to_local_processes()
                self._executor = None

    def _switch_to_local_processes(self) -> None:
        if not self._owns_executor:
            message = "the executor has lost a worker and is broken, so new local processes run the remaining tasks"
            warnings.warn(message, stacklevel=2)
            self._executor, self._owns_executor, self._workers = None, True, min(self._workers, get_thread_count())

    def result(self, future: Future[Any]) -> Any:
        return pickle.loads(future.result()) if self.serializes_tasks else future.result()

    def run(
        self, function: Callable[[Any], Any], tasks: Iterable[Any], ordered: bool = False
    ) -> Iterator[tuple[Any, Future[Any]]]:
        """Yield each task with its finished future. `tasks` is read only as fast as the workers complete them.

        Raises `CancelledError` if a task is cancelled.
        """
        tasks, pending = iter(tasks), self._pending
        while True:
            for task in islice(tasks, max(2 * self.workers + 1 - len(pending), 0)):
                pending[self.submit(function, task)] = task
            if not pending:
                return
            awaited = list(islice(pending, 1 if ordered else None))
            wait(awaited, _POLL_SECONDS, FIRST_COMPLETED)
            for future in filter(Future.done, awaited):
                # Dask reports a cancellation in either way.
                if future.cancelled() or isinstance(future.exception(), CancelledError):
                    raise CancelledError("a task was cancelled on the executor")
                task = pending[future]
                worker_died = self.serializes_tasks and isinstance(future.exception(), BrokenExecutor)
                yield task, self._run_in_isolation(function, task) if worker_died else future
                del pending[future]

    def get_unconsumed_results(self) -> list[tuple[Any, Any]]:
        """After an exception has ended `run`: each successful task that its caller had not consumed, and its result."""
        return [
            (task, self.result(future))
            for future, task in self._pending.items()
            if future.done() and not future.cancelled() and future.exception() is None
        ]

    def _run_in_isolation(self, function: Callable[[Any], Any], task: Any) -> Future[Any]:
        """A dead worker fails every task of a process pool. In isolation, only the task that killed it fails again."""
        self._switch_to_local_processes()
        self._isolation_pool = self._isolation_pool or Pool()
        wait([future := self._isolation_pool.submit(function, task)])
        return future


def _create_process_pool(worker_count: int) -> Executor:
    """loky starts fresh interpreters that do not import `__main__`, so a script needs no guard."""
    from loky import ProcessPoolExecutor

    environment = dict.fromkeys(_THREAD_VARIABLES, "1")
    return ProcessPoolExecutor(worker_count, initializer=_initialize_worker, initargs=(os.getpid(),), env=environment)


def _initialize_worker(parent_pid: int) -> None:
    """Ignore Ctrl-C, which the parent handles, and exit if the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def exit_with_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    # On Windows, `getppid` does not change when the parent exits.
    if sys.platform != "win32":
        threading.Thread(target=exit_with_parent, daemon=True).start()
