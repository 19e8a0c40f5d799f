"""The rank of a sample quantile under each of NumPy's definitions (Hyndman and Fan 1996)."""

from collections.abc import Callable

import numpy as np

from ...errors import ModelError

RankFunction = Callable[[np.ndarray, float], np.ndarray]

METHOD_HINT = (
    'give the definition of a quantile as method=: "inverted_cdf" for nearest-rank percentiles, "weibull" for SPSS'
)


def _interpolate_positions(offset: float) -> RankFunction:
    """The k-th smallest of n points is at level (k - offset) / (n + 1 - 2 offset)."""
    return lambda levels, n: offset + (n + 1.0 - 2.0 * offset) * levels


# The discontinuous definitions use NumPy's floating-point expressions, so that they jump at the same levels.
_RANK_FUNCTIONS: dict[str, RankFunction] = {
    "inverted_cdf": lambda levels, n: np.ceil(n * levels),
    "averaged_inverted_cdf": lambda levels, n: 0.5 * (np.ceil(n * levels) + np.floor(n * levels) + 1.0),
    "closest_observation": lambda levels, n: np.rint(n * levels),
    "interpolated_inverted_cdf": lambda levels, n: n * levels,
    "hazen": _interpolate_positions(0.5),
    "weibull": _interpolate_positions(0.0),
    "linear": _interpolate_positions(1.0),
    "median_unbiased": _interpolate_positions(1.0 / 3.0),
    "normal_unbiased": _interpolate_positions(0.375),
    "lower": lambda levels, n: 1.0 + np.floor((n - 1.0) * levels),
    "higher": lambda levels, n: 1.0 + np.ceil((n - 1.0) * levels),
    "midpoint": lambda levels, n: 1.0 + 0.5 * (np.floor((n - 1.0) * levels) + np.ceil((n - 1.0) * levels)),
    "nearest": lambda levels, n: 1.0 + np.rint((n - 1.0) * levels),
}


def compute_ranks(levels: np.ndarray, n: float, method: str) -> np.ndarray:
    """Ranks from 1 to n. A fractional rank interpolates linearly between two points."""
    if not isinstance(method, str) or method not in _RANK_FUNCTIONS:
        raise ModelError(
            f"Summary: method must be one of NumPy's names, {', '.join(_RANK_FUNCTIONS)}, but is {method!r:.60}. "
            'Nearest-rank percentiles are "inverted_cdf", and the default of SPSS is "weibull"'
        )
    ranks = np.clip(_RANK_FUNCTIONS[method](levels, n), 1.0, n)
    return np.where(abs(ranks - np.rint(ranks)) < 1e-9 + 1e-15 * n, np.rint(ranks), ranks)
