"""The rows of a checkpoint's SQLite file.

Table `fits` has a row for each fit:

===========  ==========================================================================================================
slot         The run digest (seed, options and key), then the release series, ":" and the model's fingerprint digest.
fingerprint  The model's fingerprint digest.
summary      A checksum of the slot and JSON, then the JSON: quantities, values, ESS, evidence, posterior CRC-32
             and p-value, which may be null or absent.
posterior    The first chunk of the posterior's file, or no bytes. Table `posterior_chunks` has any further chunks.
===========  ==========================================================================================================

Steelyard 0.1.0 wrote the same table, with a 16-byte slot that is a digest of its version, the seed, the options and the
key, and a summary that has neither checksum. The two kinds of row never replace each other.
"""

import hashlib
import io
import json
import zlib

import numpy as np

from ..inference.posterior import restore_sample
from ..results import storage
from ..results.summary import COLUMNS
from .fits import Fit, FitOptions, summarize_posterior

SCHEMA = """
CREATE TABLE IF NOT EXISTS seed (id INTEGER PRIMARY KEY, seed BLOB);
CREATE TABLE IF NOT EXISTS fits (slot BLOB UNIQUE, fingerprint BLOB, summary TEXT, posterior BLOB);
CREATE TABLE IF NOT EXISTS posterior_chunks (slot BLOB, chunk_index INTEGER, data BLOB, UNIQUE (slot, chunk_index));
"""
DIGEST_SIZE = 16


def _compute_digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=DIGEST_SIZE).digest()


def compute_run_digest(seed: bytes, options: FitOptions, key_digest: bytes) -> bytes:
    return _compute_digest(repr((seed, *options)).encode() + key_digest)


def compute_legacy_slot(seed: bytes, options: FitOptions, key_digest: bytes) -> bytes:
    """The slot of a row that Steelyard 0.1.0 wrote."""
    return _compute_digest(repr(("0.1.0", seed, options.ess, options.prob)).encode() + key_digest)


def encode_fit(slot: bytes, fit: Fit) -> tuple[str, memoryview]:
    """The summary and the posterior of a row."""
    file = io.BytesIO()
    if fit.contents is not None:
        storage.write(file, fit.contents)
    posterior = memoryview(file.getvalue())
    fields = [fit.quantities, fit.summary_values.tolist(), fit.ess, fit.evidence[:3], zlib.crc32(posterior)]
    text = json.dumps([*fields, fit.p_value])
    return _compute_digest(slot + text.encode()).hex() + text, posterior


def verify_row(slot: bytes, summary: bytes, posterior: bytes | None) -> bytes:
    """The summary's JSON. Raises ValueError if a checksum fails; that of `posterior` is skipped if it is None."""
    checksum, text = summary[: 2 * DIGEST_SIZE], summary[2 * DIGEST_SIZE :]
    if checksum != _compute_digest(slot + text).hex().encode():
        raise ValueError("a summary fails its checksum")
    if posterior is not None and zlib.crc32(posterior) != json.loads(text)[4]:
        raise ValueError("a posterior fails its checksum")
    return text


def decode_fit(slot: bytes, summary: bytes, posterior: bytes | None, prob: float) -> Fit:
    """The fit in a row, of either kind. Raises ValueError if the row is corrupt."""
    is_legacy = len(slot) == DIGEST_SIZE
    text = summary if is_legacy else verify_row(slot, summary, posterior)
    contents = storage.read_contents(io.BytesIO(posterior), "a posterior") if posterior else None
    if is_legacy and contents is not None:
        # The posterior has checksums, and the summary has none.
        return summarize_posterior(restore_sample(contents), prob)._replace(contents=contents)
    quantities, values, ess, evidence, *others = json.loads(text)
    values = np.array(values, float).reshape(len(quantities), len(COLUMNS))
    return Fit(
        tuple(quantities), values, ess, storage.Evidence(*evidence), contents, None, others[1] if others[1:] else None
    )
