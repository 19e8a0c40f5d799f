"""A summary's numbers, in the form that the likelihood takes."""

from typing import NamedTuple

import numpy as np


class Resolution(NamedTuple):
    """The step to which each statistic was rounded, or 0 if it is exact. `quantiles` has an entry for each value."""

    quantiles: np.ndarray
    mean: float = 0.0
    sd: float = 0.0


class SummaryStatistics(NamedTuple):
    """`values` are order statistics of `n` points, at `ranks` that increase from 1 to n and may be fractional."""

    n: float
    ranks: np.ndarray
    values: np.ndarray
    mean: float | None
    sd: float | None
    resolution: Resolution

    @property
    def float_error(self) -> float:
        """The error that floating point may have left in a statistic. The mean shows if it was single precision."""
        mean = self.mean or 0.0
        is_float32 = mean % 1.0 and float(np.float32(mean)) == mean
        return (1e-6 if is_float32 else 1e-12) * max(abs(mean), abs(self.values).max(initial=0.0))

    def compute_variance_interval(self) -> tuple[float, float, float]:
        """The middle and width of the interval in which the variance lies, and its mean slope in the sd."""
        sd, step = self.sd or 0.0, self.resolution.sd
        if sd >= 0.5 * step:
            return sd**2 + 0.25 * step**2, 2.0 * sd * step, 2.0 * sd
        upper_end = (sd + 0.5 * step) ** 2
        return 0.5 * upper_end, upper_end, upper_end / step

    def replace_quantiles(self, ranks: np.ndarray, values: np.ndarray, steps: np.ndarray) -> "SummaryStatistics":
        """A copy with other order statistics, in which tied values share their largest step."""
        if (values[1:] == values[:-1]).any():
            _, first_indices, groups = np.unique(values, return_index=True, return_inverse=True)
            steps = np.maximum.reduceat(steps, first_indices)[groups]
        return self._replace(ranks=ranks, values=values, resolution=self.resolution._replace(quantiles=steps))
