"""`infer_many`: `infer` for each of many models."""

import os
from typing import Any, Literal

from .._core.threads import get_thread_count


def infer_many(
    models: Any,
    *,
    ess: int = 1000,
    rng: Any = None,
    threads: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
    keep: Literal["posteriors", "summaries"] = "posteriors",
    prob: float = 0.95,
    checkpoint: str | os.PathLike[str] | None = None,
    evidence: bool = True,
    resample: bool = True,
    check_fit: bool = False,
) -> Any:
    """Fit each model with `infer`. A fit that fails is recorded in `.errors`, and the others continue.

    A batch that would take more than a second or two moves to worker processes, one for each core.
    Any exception that ends a batch early, Ctrl-C included, has the finished fits in its `batch` attribute.

    Parameters
    ----------
    models : sequence, mapping or iterable
        Of models, or of (key, model) pairs. An iterable is read only as fast as it is fitted. In place of a
        model, `functools.partial(model_function, data)` is built where it is fitted, and bad data then fail
        that fit alone.
    ess : int, optional
    rng : optional
        Whatever `numpy.random.default_rng` takes. A fit's random numbers depend on this and on its key or
        index, and on nothing else.
    threads : int, optional
        The cores to use; with 1, no process is started. With an executor it is the number for each task, and
        1 by default.
    executor : concurrent.futures.Executor or distributed.Client, optional
    progress : bool, optional
        Whether to show a progress bar. By default, long runs in a terminal or notebook do.
    keep : {"posteriors", "summaries"}, optional
        Summaries take about 45 bytes for each quantity of each fit.
    prob : float, optional
        The probability of the summaries' equal-tailed intervals.
    checkpoint : str or path, optional
        A directory in which fits are saved as they finish. A later call reuses those of the same key, model,
        data, seed and options. Without `rng`, the directory keeps the seed of its first run.
    evidence, resample : bool, optional
        As for `infer`.
    check_fit : bool, optional
        Compute the table's `p_value` with each fit, in parallel, and save it in the checkpoint. By default it is
        computed from the kept posterior when it is first read, so with `keep="summaries"` it is NaN.

    Returns
    -------
    Batch
        A mapping if the models had keys, and otherwise a sequence. It has `summary()`, `errors` and `plot()`.

    Examples
    --------
    >>> from functools import partial
    >>> import steelyard as sy
    >>> @sy.model
    ... def coin(heads, tosses):
    ...     sy.observe(sy.Binomial(tosses, sy.sample("theta", sy.Uniform(0, 1))), heads)
    >>> tosses = {"fair": (499, 998), "bent": (899, 998), "typo": (12, 10)}
    >>> fits = sy.infer_many({name: partial(coin, *data) for name, data in tosses.items()}, rng=0)
    >>> round(fits["bent"].mean("theta"), 2), list(fits.errors)
    (0.9, ['typo'])
    >>> fits.summary()["status"]
    array(['ok', 'ok', 'failed'], dtype=object)
    """
    # These import multiprocessing and sqlite3, which would slow `import steelyard`.
    from ..parallel.executors import check_executor
    from .fits import Settings, create_batch_seed, create_fit_options
    from .model_iterator import ModelIterator
    from .run import BatchRun

    if not isinstance(keep, str) or keep not in ("posteriors", "summaries"):
        raise ValueError(f'keep must be "posteriors" or "summaries", not {keep!r:.60}')
    check_executor(executor)
    core_count = get_thread_count(threads)
    settings = Settings(
        seed=create_batch_seed(rng),
        options=create_fit_options(ess, prob, evidence, resample),
        threads=core_count if executor is None else threads or 1,
        keeps_posteriors=keep == "posteriors",
        checks_fit=bool(check_fit),
    )
    return BatchRun(ModelIterator(models), settings, progress).fit_models(executor, checkpoint, rng is not None)
