"""Short tick labels, such as 0.25, 1.5k and 2M."""

import math
from collections.abc import Sequence

_SUFFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))


def format_tick(value: float, digits: int = 3) -> str:
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    rounded = float(f"{value:.{digits}g}")
    scale, suffix = next((pair for pair in _SUFFIXES if pair[0] <= abs(rounded) < 1e15), (1.0, ""))
    return f"{rounded / scale:.{digits}g}{suffix}"


def format_distinct_ticks(values: Sequence[float]) -> list[str]:
    """Labels with the fewest digits, from 3, that keep each within a tenth of the gap to its neighbours."""
    finite = [value for value in values if math.isfinite(value)]
    for digits in range(3, 18):
        errors = [abs(float(f"{value:.{digits}g}") - value) for value in finite]
        if all(max(errors[i : i + 2]) <= abs(finite[i + 1] - finite[i]) / 10 for i in range(len(finite) - 1)):
            break
    # Numbers such as years are shorter without a suffix.
    return [min(format_tick(value, digits), f"{value:.17g}".replace("inf", "∞"), key=len) for value in values]
