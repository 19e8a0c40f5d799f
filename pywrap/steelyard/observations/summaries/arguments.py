"""Validates the arguments of `Summary`, and converts them to floats."""

import math
from typing import Any

from ...distributions.parameters import format_number
from ...errors import ModelError
from ...graph import as_array

MAX_N = 10**12
MAX_QUANTILES = 1001
MAX_VALUE = 1e100

_RESOLUTION_KEYS = ("quantiles", "mean", "sd", "se")


def parse_statistic(value: Any, name: str) -> float | None:
    if value is None:
        return None
    array = as_array(value, f"Summary: {name}")
    if array.size != 1:
        raise ModelError(f"Summary: {name} must be one number, not {array.size}; make a Summary for each sample")
    if abs(result := array.item()) > MAX_VALUE:
        raise ModelError(f"Summary: {name} must be finite and within ±{MAX_VALUE:g}, but is {result:g}")
    return None if math.isnan(result) else result


def parse_sample_size(n: Any) -> int:
    size = parse_statistic(n, "n")
    if size is None or not 1 <= size <= MAX_N or size % 1:
        raise ModelError(f"Summary: n must be a whole number from 1 to {MAX_N:,}, but is {n}")
    return int(size)


def parse_quantiles(quantiles: Any) -> dict[float, float]:
    if quantiles is None:
        return {}
    if not hasattr(quantiles, "items"):
        raise ModelError("Summary: quantiles must map levels to values, such as {0.5: median}; use dict(zip(...))")
    if len(quantiles) > MAX_QUANTILES:
        raise ModelError(f"Summary: {len(quantiles):,} quantiles exceed the limit of {MAX_QUANTILES:,}; keep fewer")
    parsed: dict[float, float] = {}
    for key, entry in quantiles.items():
        level = parse_statistic(key, "a level of quantiles")
        if level is None or not 0.0 <= level <= 1.0:
            raise ModelError(f"Summary: levels of quantiles go from 0 to 1, but one is {key}; write 0.25 for 25%")
        value = parse_statistic(entry, f"the quantile {level:g}")
        if value is not None and parsed.setdefault(level, value) != value:
            raise ModelError(f"Summary: the quantile {level:g} is given twice, with different values")
    return dict(sorted(parsed.items()))


def parse_resolution(resolution: Any) -> float | dict[str, float] | None:
    def parse_step(value: Any) -> float | None:
        result = parse_statistic(value, "resolution")
        if result is not None and result < 0:
            raise ModelError(
                f"Summary: resolution must be positive, or 0 for exact values, but is {format_number(result)}"
            )
        return result

    if not hasattr(resolution, "items"):
        return parse_step(resolution)
    if unknown := set(resolution.keys()) - set(_RESOLUTION_KEYS):
        raise ModelError(f"Summary: resolution takes the keys {_RESOLUTION_KEYS}, not {unknown.pop()!r}")
    return {name: size for name, value in resolution.items() if (size := parse_step(value)) is not None} or None
