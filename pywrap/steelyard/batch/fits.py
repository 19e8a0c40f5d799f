"""Runs the fits of a batch, in the calling process or in a worker."""

import hashlib
import time
from collections.abc import Generator, Iterable
from typing import Any, NamedTuple

import numpy as np

from .._core.threads import get_thread_count
from ..inference.fit_check import compute_fit_p_value
from ..inference.infer import MAX_ESS, infer
from ..inference.posterior import Posterior
from ..parallel.blas import limit_blas_threads
from ..parallel.serialization import deserialize
from ..random_streams import create_generator
from ..results import WeightedSample
from ..results.arrays import as_count, find_unused_name
from ..results.quantiles import check_prob, get_interval_levels
from ..results.storage import Contents, Evidence
from ..results.summary import COLUMNS, compute_summary_values
from .fingerprint import Fingerprint, compute_fingerprint
from .model_items import SerializedItem, build_model, copy_without_traceback


class FitOptions(NamedTuple):
    """The arguments that, with the seed, the key and the model, determine a fit and its summary."""

    ess: int
    prob: float
    evidence: bool
    resample: bool


def create_fit_options(ess: Any, prob: Any, evidence: Any, resample: Any) -> FitOptions:
    return FitOptions(as_count(ess, "ess", MAX_ESS), check_prob(prob), bool(evidence), bool(resample))


def create_batch_seed(rng: Any) -> bytes:
    return create_generator(rng, "infer_many").bytes(16)


class Settings(NamedTuple):
    """What all the fits of a batch share."""

    seed: bytes
    options: FitOptions
    threads: int
    keeps_posteriors: bool
    checks_fit: bool = False


class Job(NamedTuple):
    """One item to fit. `saved_digests` are the fingerprint digests that the checkpoint has for its key."""

    fit_index: int
    key_digest: bytes
    item: Any
    needs_fingerprint: bool
    saved_digests: tuple[bytes, ...]


class Fit(NamedTuple):
    """`summary_values` has a row for each of `quantities`, and a summary's columns."""

    quantities: tuple[str, ...]
    summary_values: np.ndarray
    ess: float
    evidence: Evidence
    contents: Contents | None = None
    fingerprint: Fingerprint | None = None
    p_value: float | None = None  # None if it was not computed with the fit.


# A `Fingerprint` means that the checkpoint has the fit already.
Outcome = Fit | Fingerprint | Exception


class TaskResult(NamedTuple):
    """The outcomes of a task's first jobs, and the KeyboardInterrupt or SystemExit that ended it, if one did."""

    outcomes: list[Outcome]
    seconds: float
    interruption: BaseException | None


def run_jobs(settings: Settings, jobs: Iterable[Job], timeout: float) -> Generator[tuple[Job, Outcome], None, None]:
    """Yield each job with its outcome before reading the next. No job starts after `timeout` seconds."""
    deadline = time.perf_counter() + timeout
    with limit_blas_threads():
        for job in jobs:
            try:
                outcome = job.item if isinstance(job.item, Exception) else _run_job(settings, job)
            except Exception as error:
                outcome = copy_without_traceback(error)
            yield job, outcome
            if time.perf_counter() > deadline:
                return


def run_task(settings: Settings, timeout: float, jobs: list[Job]) -> TaskResult:
    """`run_jobs` in a worker."""
    start_time, outcomes, interruption = time.perf_counter(), [], None
    jobs = [
        job._replace(item=deserialize(job.item.payload)) if type(job.item) is SerializedItem else job for job in jobs
    ]
    try:
        for _, outcome in run_jobs(settings, jobs, timeout):
            outcomes.append(outcome)
    except BaseException as error:
        interruption = error
    return TaskResult(outcomes, time.perf_counter() - start_time, interruption)


def _run_job(settings: Settings, job: Job) -> Fit | Fingerprint:
    model, options = build_model(job.item), settings.options
    fingerprint = compute_fingerprint(model) if job.needs_fingerprint else None
    if fingerprint is not None and fingerprint.is_complete and fingerprint.digest in job.saved_digests:
        return fingerprint
    seed = int.from_bytes(hashlib.blake2b(job.key_digest, key=settings.seed, digest_size=16).digest())
    posterior = infer(
        model,
        ess=options.ess,
        rng=seed,
        threads=get_thread_count(settings.threads),
        progress=False,
        evidence=options.evidence,
        resample=options.resample,
    )
    p_value = compute_fit_p_value(posterior, model) if settings.checks_fit else None
    model.compiled.clear()  # It references the model, and the cycle would wait for the garbage collector.
    contents = posterior._get_contents() if settings.keeps_posteriors else None
    fit = summarize_posterior(posterior, options.prob)
    return fit._replace(contents=contents, fingerprint=fingerprint, p_value=p_value)


def summarize_posterior(posterior: WeightedSample, prob: float) -> Fit:
    """The labels and values of `posterior.summary(prob)`, without the cost of its diagnostics."""
    labels: dict[str, None] = {}
    levels, blocks = get_interval_levels(prob), [np.empty((0, len(COLUMNS)))]
    for quantity in map(posterior._get_quantity, posterior.names):
        blocks.append(compute_summary_values(posterior, quantity, levels))
        for element in range(quantity.width):
            labels[find_unused_name(quantity.format_label(element), labels)] = None
    assert isinstance(posterior, Posterior)
    evidence = Evidence(posterior.route, posterior.log_evidence, posterior.log_evidence_se)
    return Fit(tuple(labels), np.concatenate(blocks), posterior.ess, evidence)
