"""Converts and validates the columns of a histogram."""

import re
from collections.abc import Iterator, KeysView, Mapping, ValuesView
from decimal import Decimal
from typing import Any

import numpy as np

from ..distributions.parameters import format_number
from ..errors import ModelError
from ..graph import as_array

_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}(?:[,\s]\d{3})+(?:\.\d+)?")
# Rounded fractions are recognised if their sum is within this relative distance of 1 or 100.
_MAX_SUM_ERROR = 0.05


def as_column(values: Any, name: str) -> np.ndarray:
    """A read-only, nonempty vector."""
    array = as_array(values, f"Binned: {name}")
    if array.ndim != 1:
        if array.ndim == 0 or array.size not in array.shape:
            raise ModelError(f"Binned: {name} must be one row or column of numbers, not of shape {array.shape}")
        array = array.ravel()
    if not array.size:
        raise ModelError(f"Binned: {name} is empty")
    array.flags.writeable = False
    return array


def as_scalar(value: Any, name: str) -> float:
    """One finite number, which may be text."""
    column = parse_column([value], name)
    if len(column) > 1 or not np.isfinite(column[0]):
        raise ModelError(f"Binned: {name} must be one finite number, not {value!r:.60}")
    return float(column[0])


def list_entries(values: Any) -> Any:
    """The entries of a one-dimensional container as a list. Any other value is returned unchanged."""
    is_vector = getattr(values, "ndim", 0) == 1 or hasattr(values, "to_list")
    if isinstance(values, np.ma.MaskedArray) and is_vector:
        return values.tolist()
    return list(values) if is_vector or isinstance(values, tuple | KeysView | ValuesView | Iterator) else values


def parse_column(values: Any, name: str) -> np.ndarray:
    """A column whose numbers may be text, as in Prometheus' formats and in published tables."""
    values = list_entries(values)
    if isinstance(values, list):
        try:
            values = [_parse_number(entry) if isinstance(entry, str) else entry for entry in values]
        except ValueError as error:
            raise ModelError(f"Binned: {name} must be numeric: {error}") from None
    return as_column(values, name)


def _parse_number(text: str) -> float:
    return float(re.sub(r"[,\s]", "", text) if _GROUPED_DIGITS.fullmatch(text.strip()) else text)


def split_labels(table: Any, requirement: str) -> tuple[list[Any], Any]:
    """The labels and the values of a mapping or a pandas Series."""
    if not hasattr(table, "keys") or hasattr(table, "columns"):
        raise ModelError(f"Binned: {requirement}, not a {type(table).__name__}")
    return list(table.keys()), list(table.values()) if isinstance(table, Mapping) else table


def count_decimals(value: float) -> int:
    """The number of decimal places in the shortest form of `value`; 0 for an integer or an infinity."""
    return max(-int(Decimal(format_number(value)).as_tuple().exponent), 0) if np.isfinite(value) else 0


def check_not_normalized(edges: np.ndarray, counts: np.ndarray, has_sample_size: bool) -> None:
    """Raise ModelError if fractional `counts` may be densities or, without a sample size, fractions."""
    occupied = counts > 0
    widths = np.diff(edges)[occupied]
    if abs(widths @ counts[occupied] - 1.0) < 1e-6 and np.ptp(widths) > 1e-6 * widths[0]:
        raise ModelError(
            "Binned: counts times the bin widths sum to 1, so they are densities rather than numbers of points; "
            "pass counts * np.diff(edges), with the sample size as n="
        )
    if has_sample_size:
        return
    total = float(counts.sum())
    is_normalized = total < 1.0 or abs(widths @ counts[occupied] - 1.0) < 1e-6
    for target in (1.0, 100.0):
        if abs(total - target) <= _MAX_SUM_ERROR * target:
            decimals = max(count_decimals(round(count, 12)) for count in counts.tolist())
            is_normalized |= abs(total - target) <= 0.5 * len(counts) * 10.0**-decimals + 1e-6 * target
    if is_normalized:
        raise ModelError(
            f"Binned: the values are fractional and sum to {total:.6g}. If they are fractions, percentages, densities "
            f"or rates, pass the sample size as n=; if they are weighted counts, pass n={total:.6g}"
        )
