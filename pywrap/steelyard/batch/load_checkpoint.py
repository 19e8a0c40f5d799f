"""`load_checkpoint`: reads saved fits without their models."""

import copy
import os
from collections.abc import Iterable
from contextlib import closing
from typing import Any

import numpy as np

from ..errors import InferenceError


def load_checkpoint(
    directory: str | os.PathLike[str],
    keys: Iterable[Any],
    *,
    ess: int = 1000,
    rng: Any = None,
    prob: float = 0.95,
    evidence: bool = True,
    resample: bool = True,
    version: str | None = None,
) -> Any:
    """Read the fits that `infer_many` saved, in this or an earlier version. Nothing is fitted or written.

    Each key gives the fit that was last saved for it, of whichever model and data it then had.

    Parameters
    ----------
    directory : str or path
    keys : iterable
        The keys of the models, or `range(count)` if they had none. A checkpoint stores only digests of them.
    ess, rng, prob, evidence, resample : optional
        As given to `infer_many`.
    version : str, optional
        Read only the fits of this release series of Steelyard, such as "0.1".

    Returns
    -------
    Batch
        A mapping to posteriors without their models, or to summaries where only those were kept. A key whose fit
        is absent or corrupt is in `.errors`.

    Raises
    ------
    ValueError
        If the checkpoint has a fit for none of the keys.

    Examples
    --------
    >>> import tempfile
    >>> import steelyard as sy
    >>> @sy.model
    ... def coin(heads, tosses):
    ...     sy.observe(sy.Binomial(tosses, sy.sample("theta", sy.Uniform(0, 1))), heads)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     fits = sy.infer_many({"bent": coin(899, 998)}, rng=0, checkpoint=directory)
    ...     round(load_checkpoint(directory, ["bent"], rng=0)["bent"].mean("theta"), 2)
    0.9
    """
    # These import sqlite3, which would slow `import steelyard`.
    from .checkpoint import CheckpointError, CheckpointFile, get_release_series
    from .checkpoint_format import compute_legacy_slot, compute_run_digest, decode_fit
    from .fits import create_batch_seed, create_fit_options
    from .keys import compute_key_digest
    from .result import create_batch
    from .result_store import ResultStore

    if isinstance(keys, str | bytes) or not isinstance(keys, Iterable):
        raise TypeError(f"keys must be a list of the models' keys, or range(count) if they had none, not {keys!r:.60}")
    options = create_fit_options(ess, prob, evidence, resample)
    series = b"" if version is None else get_release_series(str(version)) + b":"
    store = ResultStore(True, options, keeps_posteriors=True)
    with closing(CheckpointFile(directory, should_create=False)) as file:
        if rng is None:
            seed = legacy_seed = file.read_seed() or b""
        else:
            generator = np.random.default_rng(rng)
            seed, legacy_seed = create_batch_seed(copy.deepcopy(generator)), generator.bytes(16)
        found_count = 0
        for key in keys:
            index, key_digest = store.reserve_index(key), compute_key_digest(key)
            slots = []
            if series in (b"", b"0.1:"):
                slots += file.find_slots(compute_legacy_slot(legacy_seed, options, key_digest))
            if series != b"0.1:":
                slots += file.find_slots(compute_run_digest(seed, options, key_digest) + series)
            if not slots:
                store.store_result(index, InferenceError("the checkpoint has no fit for this key"))
                continue
            found_count += 1
            row = file.read_row(slots[-1], reads_posterior=True)
            try:
                store.store_result(index, decode_fit(slots[-1], *row, options.prob))
            except ValueError as error:
                store.store_result(index, CheckpointError(f"the saved fit is corrupt ({error})"))
    if len(store) and not found_count:
        raise ValueError(
            f"the checkpoint {str(file.path)!r} has no fit for any of the keys with ess={ess}, rng={rng!r:.60}, "
            f"{prob=}, {evidence=}, {resample=} and {version=}; pass the arguments that infer_many had"
        )
    return create_batch(store)
