"""The digest of a fit's key, which selects its random stream and its rows in a checkpoint."""

import datetime
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from .content_hash import ContentHasher


def compute_key_digest(key: Any) -> bytes:
    """Keys that are equal, such as 3, 3.0 and np.int64(3), have one digest."""
    hasher = ContentHasher()
    digest = hasher.compute_digest(_canonicalize_key(key))
    if not hasher.is_complete:
        raise TypeError(f"the key {key!r:.60} cannot be pickled; use keys such as strings, numbers, dates or tuples")
    return digest


def _canonicalize_key(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple(map(_canonicalize_key, key))
    if isinstance(key, frozenset):
        return frozenset(map(_canonicalize_key, key))
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, np.datetime64):
        key = key.astype("datetime64[us]").item()
    if isinstance(key, datetime.date):
        return ["date", key.isoformat()]
    if isinstance(key, Real | Decimal | np.bool_) and not isinstance(key, np.timedelta64):
        number: Any = key
        return int(number) if abs(number) < np.inf and number == int(number) else float(number)
    return key
