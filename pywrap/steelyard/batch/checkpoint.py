"""The finished fits of a batch, in an SQLite file. A transaction is atomic, so a kill cannot leave a partial fit."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from .checkpoint_format import DIGEST_SIZE, SCHEMA, compute_run_digest, decode_fit, encode_fit, verify_row
from .fingerprint import Fingerprint
from .fits import Fit, Settings

FILENAME = "fits.sqlite"
# SQLite limits a row to 10**9 bytes.
_MAX_CHUNK_BYTES = 2**26
_LOCK_TIMEOUT_SECONDS = 60


class CheckpointError(OSError, ValueError):
    """A checkpoint could not be read or written."""


def get_release_series(release: str) -> bytes:
    """The major and minor version. Fits are reused within a series, so a patch release must not change results."""
    return ".".join(release.split(".")[:2]).encode()


class CheckpointFile:
    """Reads and writes rows by slot."""

    def __init__(self, directory: str | os.PathLike[str], should_create: bool) -> None:
        if not isinstance(directory, str | os.PathLike):
            raise TypeError(f"checkpoint must be the path of a directory, not {directory!r:.60}")
        self.path = Path(directory, FILENAME)
        if self.path.parent.is_file():
            raise ValueError(f"checkpoint must be a directory, but {str(directory)!r} is a file")
        if should_create:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        elif not self.path.is_file():
            raise FileNotFoundError(f"there is no checkpoint at {str(self.path)!r}")
        with self._translate_errors():
            self._connection = sqlite3.connect(self.path, timeout=_LOCK_TIMEOUT_SECONDS)

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError) as error:
            # SQLite's message about a corrupt schema quotes it, and so may fail to decode.
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or isinstance(error, UnicodeDecodeError):
                advice = "restore it from a copy, or delete it to fit afresh"
            else:
                advice = (
                    "its fits are kept, so check its disk's free space, its permissions and other jobs that lock it"
                )
            raise CheckpointError(f"the checkpoint {str(self.path)!r} cannot be used ({error}); {advice}") from error

    def _fetch_column(self, query: str, *parameters: object) -> list[bytes]:
        with self._translate_errors():
            return [row[0] for row in self._connection.execute(query, parameters)]

    def create_tables(self) -> None:
        with self._translate_errors():
            self._connection.executescript(SCHEMA)

    def read_seed(self) -> bytes | None:
        return next(iter(self._fetch_column("SELECT seed FROM seed")), None)

    def write_seed_if_absent(self, seed: bytes) -> None:
        with self._translate_errors(), self._connection:
            self._connection.execute("INSERT OR IGNORE INTO seed VALUES (0, ?)", (seed,))

    def find_slots(self, prefix: bytes, needs_posterior: bool = False) -> list[bytes]:
        """The slots that start with `prefix`, oldest first."""
        query = "SELECT slot FROM fits WHERE slot BETWEEN ? AND ? AND (NOT ? OR length(posterior)) ORDER BY rowid"
        return self._fetch_column(query, prefix, prefix + b"\xff" * (DIGEST_SIZE + 1), needs_posterior)

    def read_row(self, slot: bytes, reads_posterior: bool) -> tuple[bytes, bytes | None]:
        """The summary and the posterior. Both are read as bytes, since corruption may change a value's type."""
        summary = self._fetch_column("SELECT CAST(summary AS BLOB) FROM fits WHERE slot = ?", slot)
        chunks = []
        if reads_posterior:
            chunks = self._fetch_column("SELECT CAST(posterior AS BLOB) FROM fits WHERE slot = ?", slot)
            if len(slot) > DIGEST_SIZE:
                query = "SELECT CAST(data AS BLOB) FROM posterior_chunks WHERE slot = ? ORDER BY chunk_index"
                chunks += self._fetch_column(query, slot)
        return b"".join(filter(None, summary)), b"".join(filter(None, chunks)) if reads_posterior else None

    def write_rows(self, fits: list[tuple[bytes, Fit]]) -> None:
        """Write (slot, fit) pairs in one transaction."""
        with self._translate_errors(), self._connection as connection:
            for slot, fit in fits:
                # Another job may have saved this fit with its posterior, which a summary must not replace.
                if fit.contents is None and self.find_slots(slot, needs_posterior=True):
                    continue
                summary, posterior = encode_fit(slot, fit)
                row = slot, slot[-DIGEST_SIZE:], summary, posterior[:_MAX_CHUNK_BYTES]
                connection.execute("INSERT OR REPLACE INTO fits VALUES (?, ?, ?, ?)", row)
                connection.execute("DELETE FROM posterior_chunks WHERE slot = ?", (slot,))
                for index, start in enumerate(range(_MAX_CHUNK_BYTES, len(posterior), _MAX_CHUNK_BYTES)):
                    chunk = posterior[start : start + _MAX_CHUNK_BYTES]
                    connection.execute("INSERT INTO posterior_chunks VALUES (?, ?, ?)", (slot, index, chunk))

    def delete_corrupt_rows(self) -> int:
        """Delete every fit that fails a checksum, and return their number."""
        corrupt_slots = []
        for slot in self._fetch_column("SELECT slot FROM fits WHERE length(slot) > ?", DIGEST_SIZE):
            try:
                verify_row(slot, *self.read_row(slot, reads_posterior=True))
            except ValueError:
                corrupt_slots.append((slot,))
        with self._translate_errors(), self._connection as connection:
            connection.executemany("DELETE FROM fits WHERE slot = ?", corrupt_slots)
            connection.executemany("DELETE FROM posterior_chunks WHERE slot = ?", corrupt_slots)
        return len(corrupt_slots)


class Checkpoint:
    """The fits in a checkpoint that have one run's seed and options, and this release series."""

    def __init__(self, directory: str | os.PathLike[str], settings: Settings, is_seeded: bool) -> None:
        self._file, self._settings = CheckpointFile(directory, should_create=True), settings
        self._series = get_release_series(version("steelyard"))
        self._corruption: CheckpointError | None = None
        try:
            self._file.create_tables()
            # The file keeps the first seed that was drawn for it, or an unseeded job could never resume.
            if not is_seeded and self._file.read_seed() is None:
                self._file.write_seed_if_absent(settings.seed)
            self.seed = settings.seed if is_seeded else self._file.read_seed() or settings.seed
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._file.close()

    def _get_slot_prefix(self, key_digest: bytes) -> bytes:
        return compute_run_digest(self.seed, self._settings.options, key_digest) + self._series + b":"

    def find_saved_digests(self, key_digest: bytes) -> tuple[bytes, ...]:
        """The fingerprint digests of the key's saved fits that include everything this run keeps."""
        slots = self._file.find_slots(self._get_slot_prefix(key_digest), self._settings.keeps_posteriors)
        return tuple(slot[-DIGEST_SIZE:] for slot in slots)

    def read_fit(self, key_digest: bytes, fingerprint: Fingerprint) -> Fit:
        slot = self._get_slot_prefix(key_digest) + fingerprint.digest
        row = self._file.read_row(slot, self._settings.keeps_posteriors)
        try:
            return decode_fit(slot, *row, self._settings.options.prob)._replace(fingerprint=fingerprint)
        except ValueError as error:
            self._corruption = self._corruption or CheckpointError(
                f"the checkpoint {str(self._file.path)!r} had {self._file.delete_corrupt_rows():,} corrupt fits "
                f"({error}), which are now removed; its other fits are intact, so repeat the call to refit only those"
            )
            raise self._corruption from error

    def write_fits(self, fits: list[tuple[bytes, Fit]]) -> None:
        """Save (key digest, fit) pairs, all or none."""
        self._file.write_rows(
            [(self._get_slot_prefix(digest) + fit.fingerprint.digest, fit) for digest, fit in fits if fit.fingerprint]
        )
