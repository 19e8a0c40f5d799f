"""Reads what `describe()` returns in pandas and Polars, directly or after a round trip through a CSV file."""

import math
import re
from decimal import Decimal
from typing import Any

import numpy as np

from ...errors import ModelError
from ...graph import as_array
from .arguments import parse_sample_size, parse_statistic
from .quantile_definitions import compute_ranks

_PERCENT_LABEL = re.compile(r"(\d{1,3}(?:\.(\d{1,20}))?(?:e-\d{1,2})?)%")
_EXTREME_LEVELS = {"min": 0.0, "max": 1.0}
# The names that pandas and Polars give to a CSV file's column of row labels when it has no header.
_UNNAMED_COLUMNS = ("Unnamed: 0", "")
_METHODS = {name: name for name in ("linear", "nearest", "lower", "higher", "midpoint")} | {
    "equiprobable": "inverted_cdf"
}
# A label's rounding matters if it exceeds this fraction of the sampling error of the quantile's level.
_MAX_RELATIVE_LEVEL_ERROR = 0.5


def read_description(
    description: Any, column: Any, interpolation: str | None, percentiles: Any
) -> tuple[tuple[int, dict[float, Any], Any, Any], list[str]]:
    """(n, the quantiles by NumPy's default definition, mean, sd), and the labels whose levels may be inexact."""
    rows = _select_rows(description, column)
    if not {"count", "mean"} <= rows.keys():
        raise ModelError(
            "from_describe needs the describe() of a column of numbers, with the labels count and mean, "
            f"but has {list(rows)!r:.100}"
        )
    n, mean = parse_sample_size(_parse_number(rows, "count")), _parse_number(rows, "mean")
    # The labels identify the library that computed the table, which may not be the one that read its file.
    is_polars = "null_count" in rows or "statistic" in list(getattr(description, "columns", ()))
    if is_polars and mean is None:
        raise ModelError(
            "from_describe: the mean is NaN or null, so the column holds NaN or is not a column of numbers. Polars "
            "includes NaN in the count and the quantiles; describe the column after fill_nan(None)"
        )
    if interpolation is None:
        interpolation = "nearest" if is_polars else "linear"
    if not isinstance(interpolation, str) or interpolation not in _METHODS:
        raise ModelError(f"from_describe: interpolation must be one of {list(_METHODS)}, not {interpolation!r:.60}")

    levels = {label: level for label, level in _EXTREME_LEVELS.items() if label in rows}
    levels |= _parse_levels(rows, n, percentiles, is_polars)
    points = np.array([*levels.values()])
    if interpolation != "linear" and n > 1:
        ranks = compute_ranks(points, n, _METHODS[interpolation])
        if interpolation == "nearest" and is_polars:
            # Polars rounds an index that ends in a half up, and pandas to the even integer.
            ranks = 1.0 + np.floor(points * (n - 1.0) + 0.5)
        points = (ranks - 1.0) / (n - 1.0)
    quantiles = {level: _parse_number(rows, label) for level, label in zip(points.tolist(), levels, strict=True)}
    rounded_labels = [label for label in levels if "." in label and percentiles is None and not is_polars]
    return (n, quantiles, mean, _parse_number(rows, "std")), rounded_labels


def _select_rows(description: Any, column: Any) -> dict[str, Any]:
    """The value under each label, such as "count" and "25%"."""
    if not hasattr(description, "columns"):
        if not hasattr(description, "items"):
            raise ModelError(f"from_describe takes the result of describe(), not a {type(description).__name__}")
        return {str(label): value for label, value in description.items()}
    names = list(description.columns)
    if len(set(names)) < len(names):
        raise ModelError(f"from_describe needs distinct column names, but has {names!r:.200}")
    columns = {name: list(description[name]) for name in names}
    index = list(getattr(description, "index", range(len(description))))
    label_name = next((name for name in names[:2] if _has_statistic_labels(columns[name])), None)
    if label_name is None and not _has_statistic_labels(index):
        if not _has_statistic_labels(names):
            raise ModelError(
                "from_describe needs the describe() of a column of numbers, but no row or column has the labels count "
                "and mean. If it comes from a CSV file, write that with its index and header"
            )
        # The transposed form, which groupby also gives. The columns before "count" identify the rows.
        keys = [columns[name] for name in names[: names.index("count")]]
        index = keys[0] if len(keys) == 1 else list(zip(*keys, strict=True)) or index
        position = _find_position(index, column)
        return {str(name): columns[name][position] for name in names}
    names = [name for name in names if name != label_name and name not in _UNNAMED_COLUMNS] or names[-1:]
    labels = index if label_name is None else columns[label_name]
    return dict(zip(map(str, labels), columns[names[_find_position(names, column)]], strict=True))


def _has_statistic_labels(entries: list[Any]) -> bool:
    return {"count", "mean"} <= {entry for entry in entries if isinstance(entry, str)}


def _find_position(names: list[Any], column: Any) -> int:
    """Names are compared as text, since a CSV file does not keep their type."""
    if column is None and len(names) == 1:
        return 0
    positions = [position for position, name in enumerate(names) if str(name) == str(column)]
    if len(positions) != 1:
        raise ModelError(f"from_describe needs column= to name exactly one of {names!r:.200}, but it is {column!r:.60}")
    return positions[0]


def _parse_number(rows: dict[str, Any], label: str) -> float | None:
    value = rows.get(label)
    if isinstance(value, str):
        try:
            value = float(value) if value.strip() else None
        except ValueError:
            raise ModelError(
                f"from_describe needs the describe() of a column of numbers, but {label} is {value!r:.60}"
            ) from None
    return parse_statistic(value, label)


def _parse_levels(rows: dict[str, Any], n: int, percentiles: Any, is_polars: bool) -> dict[str, float]:
    """The level of each label such as "25%". pandas rounds all but integer percentages to a common decimal."""
    matches = [match for label in rows if (match := _PERCENT_LABEL.fullmatch(label))]
    decimal_count = max((len(match[2] or "") for match in matches), default=0)
    exact_levels = None if percentiles is None else as_array(percentiles, "from_describe: percentiles").ravel()
    levels = {}
    for match in matches:
        label, level = match[0], float(Decimal(match[1]) / 100)
        if level > 1.0:
            raise ModelError(f"from_describe: the label {label} is above 100%")
        is_rounded = bool(match[2]) and not is_polars
        max_error = 0.005 * 10.0**-decimal_count if is_rounded else 1e-5 * level
        if exact_levels is not None and (errors := abs(exact_levels - level)).min(initial=1.0) <= max_error + 1e-15:
            level = float(exact_levels[errors.argmin()])
        elif is_rounded and exact_levels is not None:
            raise ModelError(f"from_describe: percentiles= has no level that rounds to the label {label}")
        elif is_rounded and max_error > _MAX_RELATIVE_LEVEL_ERROR * _compute_level_error(level, n):
            raise ModelError(
                f"from_describe: the label {label} is either exact or rounded from a level between "
                f"{level - max_error:.12g} and {level + max_error:.12g}, and at n = {n:,} that changes the result. "
                "Give the exact levels that describe() was called with, as percentiles=[...]"
            )
        levels[label] = level
    return levels


def _compute_level_error(level: float, n: int) -> float:
    """The standard deviation of the cdf at a sample quantile, which has a beta distribution."""
    mean = (1.0 + (n - 1.0) * level) / (n + 1.0)
    return math.sqrt(mean * (1.0 - mean) / (n + 2.0))
