"""One call of `infer_many`: turns items into jobs, and stores outcomes in the result and the checkpoint."""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any

from ..errors import InferenceError
from ..parallel.progress import ProgressBar
from .checkpoint import Checkpoint
from .fingerprint import Fingerprint
from .fits import Fit, Job, Outcome, Settings
from .keys import compute_key_digest
from .model_items import copy_small_arguments
from .model_iterator import ModelIterator
from .result import Batch, create_batch
from .result_store import ResultStore
from .scheduler import Scheduler


class BatchRun:
    def __init__(self, models: ModelIterator, settings: Settings, progress: bool | None) -> None:
        self._models, self._settings = models, settings
        self._store = ResultStore(models.is_keyed, settings.options, settings.keeps_posteriors)
        self._progress_bar = ProgressBar(progress, "fits", models.total)
        self._checkpoint: Checkpoint | None = None
        self._completed: list[tuple[Job, Outcome]] = []
        # For each unfinished fit, the item that gives its posterior a model.
        self._retained_items: dict[int, Any] = {}
        self._unsaved_count = 0
        self._input_error: Exception | None = None

    def fit_models(self, executor: Any, directory: str | os.PathLike[str] | None, is_seeded: bool) -> Batch:
        """Fit every model. Any exception that ends the run gets the finished fits as its `batch`."""
        try:
            with self._progress_bar, ExitStack() as stack:
                if directory is not None:
                    self._checkpoint = stack.enter_context(closing(Checkpoint(directory, self._settings, is_seeded)))
                    self._settings = self._settings._replace(seed=self._checkpoint.seed)
                self._run_scheduler(executor)
            self._report_problems()
            return create_batch(self._store)
        except BaseException as error:
            self._attach_batch(error)
            raise

    def _run_scheduler(self, executor: Any) -> None:
        jobs, models = self._generate_jobs(), self._models
        try:
            Scheduler(jobs, models.total, models.is_lazy, self._settings, self._completed, self._flush).run_all(
                executor
            )
        except BaseException:
            with suppress(Exception):  # The checkpoint may be what failed.
                self._flush()
            raise

    def _generate_jobs(self) -> Iterator[Job]:
        """If the input raises, the jobs end there, so that those in progress are finished and saved."""
        items = iter(self._models)
        while True:
            try:
                if (pair := next(items, None)) is None:
                    return
                key, item = pair
                key_digest, index = compute_key_digest(key), self._store.reserve_index(key)
            except Exception as error:
                self._input_error = error
                return
            # A posterior gets its model by calling the partial again, which must then build the same model.
            is_rebuilt = self._settings.keeps_posteriors and isinstance(item, partial)
            self._retained_items[index] = copy_small_arguments(item) if is_rebuilt and self._models.is_lazy else item
            saved_digests = self._checkpoint.find_saved_digests(key_digest) if self._checkpoint else ()
            yield Job(index, key_digest, item, is_rebuilt or self._checkpoint is not None, saved_digests)

    def _flush(self) -> None:
        """Store the completed outcomes, in memory first because the checkpoint may fail. It is idempotent."""
        for job, outcome in self._completed:
            if not isinstance(outcome, Fingerprint):
                self._store_result(job, outcome)
        if self._checkpoint is not None:
            fits = [(job.key_digest, outcome) for job, outcome in self._completed if isinstance(outcome, Fit)]
            comparable = [(digest, fit) for digest, fit in fits if fit.fingerprint and fit.fingerprint.is_complete]
            self._unsaved_count += len(fits) - len(comparable)
            try:
                self._checkpoint.write_fits(comparable)
            finally:
                for job, outcome in self._completed:
                    if isinstance(outcome, Fingerprint):
                        self._store_result(job, self._checkpoint.read_fit(job.key_digest, outcome))
        self._progress_bar.advance(len(self._completed))
        self._completed.clear()

    def _store_result(self, job: Job, result: Fit | Exception) -> None:
        if not self._store.is_finished(job.fit_index):
            self._store.store_result(job.fit_index, result, self._retained_items[job.fit_index])
            del self._retained_items[job.fit_index]

    def _report_problems(self) -> None:
        if self._unsaved_count:
            message = (
                f"{self._unsaved_count:,} fits are not in the checkpoint, because their models reference an object "
                "whose contents cannot be compared, such as an open file or a lock"
            )
            warnings.warn(message, stacklevel=4)
        if self._input_error is not None:
            raise self._input_error

    def _attach_batch(self, error: BaseException) -> None:
        self._store.close_unfinished(InferenceError(f"{type(error).__name__} ended the batch before this fit finished"))
        vars(error)["batch"] = batch = create_batch(self._store)
        note = f"The {len(batch) - len(batch.errors):,} fits that infer_many finished are in this exception's .batch."
        if error is self._input_error:
            note += (
                f" It could not read item {len(batch):,} of models. To let a bad row fail alone, give "
                "functools.partial(model_function, row)"
            )
        error.add_note(note)
