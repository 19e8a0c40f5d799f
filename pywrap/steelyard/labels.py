"""The labels of an array's axes, and the conversion of users' columns to labels."""

import datetime
import math
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .errors import ModelError

Label: TypeAlias = str | int | float


class Axis(NamedTuple):
    """`is_fixed` means that labels cannot be added or removed, as for the columns of a design matrix."""

    name: str
    labels: tuple[Label, ...]
    is_fixed: bool = False

    def find_indices(self, labels: Iterable[Label]) -> np.ndarray:
        """The index of each of `labels`, or -1 for one that the axis does not have."""
        indices = {label: index for index, label in enumerate(self.labels)}
        return np.array([indices.get(label, -1) for label in labels], dtype=np.int64)

    def require_indices(self, labels: Sequence[Label]) -> np.ndarray:
        """The index of each of `labels`. Raises a ModelError that names an unknown label."""
        indices = self.find_indices(labels)
        if (indices < 0).any():
            raise ModelError(
                f"the axis {self.name!r} has no label {labels[int(indices.argmin())]!r:.60}; "
                f"its labels are {format_labels(self.labels)}"
            )
        return indices


# The leading axes of an array.
Coords: TypeAlias = tuple[Axis, ...]


def format_labels(labels: Sequence[Label]) -> str:
    return f"{list(labels[:10])!r:.300}" + f" and {len(labels) - 10:,} more" * (len(labels) > 10)


def as_labels(column: Any, what: str) -> list[Label]:
    """The entries of a list, an array, or a pandas or Polars column. Dates and other objects become text."""
    if isinstance(column, str | bytes | set | frozenset) or not isinstance(column, Iterable):
        raise ModelError(f"{what} must be a list or a column of labels, not {column!r:.60}")
    if len(shape := getattr(column, "shape", (0,))) != 1:
        raise ModelError(f"{what} must be one column of labels, but has shape {shape}")
    if isinstance(column, np.ndarray) and column.dtype.kind != "M":
        column = column.tolist()
    entries = column.to_list() if hasattr(column, "to_list") else column
    labels: list[Any] = [entry if type(entry) in (str, int) else _convert_label(entry, what) for entry in entries]
    if None in labels:
        raise ModelError(
            f"{what} has a missing label at index {labels.index(None)}; drop that row or give it a label of its own"
        )
    return labels


def _convert_label(entry: Any, what: str) -> Label | None:
    """A JSON scalar, or None for a missing entry."""
    if isinstance(entry, np.generic):
        entry = (entry.astype("datetime64[us]") if isinstance(entry, np.datetime64) else entry).item()
    if isinstance(entry, list | np.ndarray):
        raise ModelError(f"{what} must be one column of labels, but holds {entry!r:.60}")
    if entry is None or type(entry).__name__ in ("NAType", "MaskedConstant") or entry != entry:
        return None
    if isinstance(entry, int):
        return entry if type(entry) is bool else int(entry)
    if isinstance(entry, Real) and math.isfinite(entry):
        return float(entry) if entry % 1 else int(float(entry))
    return str(entry).removesuffix(" 00:00:00") if isinstance(entry, datetime.datetime) else str(entry)


def format_element_index(coords: Coords, index: Sequence[Any]) -> str:
    """Such as `Acme, 2`: the label on each axis of `coords`, and the integer index on the other axes."""
    labels = [axis.labels[i] for axis, i in zip(coords, index, strict=False)]
    return ", ".join(map(str, [*labels, *index[len(coords) :]]))


def parse_element_index(coords: Coords, shape: tuple[int, ...], text: str) -> tuple[int, ...] | None:
    """The inverse of `format_element_index`, or None. An axis whose labels are not numbers also takes an index."""
    if not shape:
        return None
    labels = [str(label) for label in coords[0].labels] if coords else []
    # A label may contain commas, so each one is tried as the separator.
    ends = [len(text)] if len(shape) == 1 else [i for i, character in enumerate(text) if character == ","]
    for end in ends:
        head, tail = text[:end], text[end + 1 :].removeprefix(" ")
        if head in labels:
            index = labels.index(head)
        elif head.isdecimal() and len(head) < 10 and int(head) < shape[0] and not any(map(str.isdecimal, labels)):
            index = int(head)
        else:
            continue
        if (rest := parse_element_index(coords[1:], shape[1:], tail) if shape[1:] else ()) is not None:
            return (index, *rest)
    return None
