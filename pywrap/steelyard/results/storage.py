"""The file format of saved samples, which docs/file-format.md describes."""

import json
import math
import os
import shutil
import zipfile
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from .arrays import as_numbers, move_particle_axis_first, move_particle_axis_last
from .data_digest import DataDigest
from .parent_diagnostics import ParentDiagnostics
from .schema import NO_SCHEMA, Schema, parse_schema
from .weights import Weights, as_vector

FORMAT, VERSION, HEADER = "steelyard", 2, "steelyard.json"
# What zipfile, json and NumPy raise on corrupt bytes.
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    EOFError,
    LookupError,
    OSError,
    OverflowError,
    RuntimeError,
    TypeError,
    ValueError,
)


class Evidence(NamedTuple):
    """What a posterior has beyond a weighted sample, but for its model."""

    route: str
    log_evidence: float
    log_evidence_se: float


class Contents(NamedTuple):
    values: dict[str, np.ndarray]
    weights: Weights
    families: np.ndarray | None
    weight_error: np.ndarray | None
    ancestry: ParentDiagnostics
    evidence: Evidence | None
    data_digest: DataDigest | None = None
    schema: Schema = NO_SCHEMA


class _UnsupportedFileError(Exception):
    """An intact file of another format or a newer version."""


def _to_json(record: ParentDiagnostics | Evidence | DataDigest) -> dict[str, Any]:
    """JSON has no infinities or NaN, so they are written as text."""
    return {
        key: str(value) if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in record._asdict().items()
    }


def _from_json(record: Any, fields: dict[str, Any]) -> Any:
    return record(**{key: kind(fields[key]) for key, kind in record.__annotations__.items()})


def _parse_data_digest(fields: dict[str, Any]) -> DataDigest:
    digest = _from_json(DataDigest, fields)
    counts = {kind: float(count) for kind, count in digest.counts.items()}
    return digest._replace(counts=counts, undeclared_labels=tuple(map(str, digest.undeclared_labels)))


def write(file: IO[bytes], contents: Contents) -> None:
    """Write to an open binary file. Equal contents give equal bytes."""
    header = {
        "format": FORMAT,
        "version": VERSION,
        "names": list(contents.values),
        "ancestry": _to_json(contents.ancestry),
        "posterior": contents.evidence and _to_json(contents.evidence),
        "data": contents.data_digest and _to_json(contents.data_digest),
        **contents.schema.to_json(),
    }
    arrays = {
        "weights" if contents.weights.shift is None else "log_weights": contents.weights.raw,
        "families": contents.families,
        "weight_error": contents.weight_error,
    }
    arrays |= {f"values_{i}": move_particle_axis_last(array) for i, array in enumerate(contents.values.values())}
    present = {name: array for name, array in arrays.items() if array is not None}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), json.dumps(header | {"arrays": list(present)}))
        for name, array in present.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


def save(path: str | os.PathLike[str], contents: Contents) -> None:
    """Write beside `path` and rename, so that it holds either its old contents or all of the new."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {str(path)!r}: there is no directory {str(target.parent)!r}")
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot save to {str(path)!r}: it exists and is not a regular file")
    temporary_path = target.with_name(f".steelyard-{os.urandom(8).hex()}.tmp")
    try:
        with temporary_path.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary_path)  # Before any data are written, in case they are private.
            write(file, contents)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def read_contents(file: IO[bytes], label: str) -> Contents:
    """Read from an open binary file, which `label` names in errors."""
    start = file.read(30 + len(HEADER))
    # A zip member's name starts 30 bytes in, and the header is the first member.
    if not (b"PK\x03\x04".startswith(start[:4]) and HEADER.encode().startswith(start[30:])):
        raise ValueError(f"{label} is not a Steelyard file; load() reads only what save() wrote")
    try:
        with zipfile.ZipFile(file) as archive:
            return _parse_archive(archive)
    except _UnsupportedFileError as reason:
        raise ValueError(f"{label} {reason}") from None
    except _CORRUPTION_ERRORS as error:
        raise ValueError(f"{label} is truncated or corrupt ({error}); copy it or save it again") from error


def _parse_archive(archive: zipfile.ZipFile) -> Contents:
    if archive.getinfo(HEADER).compress_type != zipfile.ZIP_STORED:
        raise ValueError("the header is compressed")
    header = json.loads(archive.read(HEADER))
    if header["format"] != FORMAT:
        raise _UnsupportedFileError("is not a Steelyard file")
    if header["version"] > VERSION:
        raise _UnsupportedFileError(
            f"is in format version {header['version']}, newer than the {VERSION} that this Steelyard reads; "
            "upgrade with: pip install --upgrade steelyard"
        )
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("a member is compressed")
    # Checksums come first, or a corrupt shape could allocate any amount of memory.
    if corrupt_member := archive.testzip():
        raise ValueError(f"{corrupt_member} fails its checksum")
    arrays = {}
    for name in header["arrays"]:
        with archive.open(f"{name}.npy") as member:
            arrays[name] = as_numbers(npy.read_array(member, allow_pickle=False), name)

    if "weights" in arrays:
        weights = Weights.from_linear(as_vector(arrays["weights"], "weights"))
    else:
        weights = Weights.from_log(as_vector(arrays["log_weights"], "log_weights"))
    if any(array.shape[-1] != len(weights) for array in arrays.values()):
        raise ValueError("its arrays differ in length")
    for name, dtype in (("families", np.int64), ("weight_error", np.float64)):
        if name in arrays and (arrays[name].ndim != 1 or arrays[name].dtype != dtype):
            raise ValueError(f"{name} has the wrong type or shape")
    values = {str(name): move_particle_axis_first(arrays[f"values_{i}"]) for i, name in enumerate(header["names"])}
    return Contents(
        values,
        weights,
        arrays.get("families"),
        arrays.get("weight_error"),
        _from_json(ParentDiagnostics, header["ancestry"]),
        None if header["posterior"] is None else _from_json(Evidence, header["posterior"]),
        None if header["version"] == 1 or header["data"] is None else _parse_data_digest(header["data"]),
        parse_schema(header, {name: array.shape[1:] for name, array in values.items()}),
    )
