"""The published summary of a sample."""

import math
from typing import Any

import numpy as np

from ...distributions import Distribution
from ...distributions.expressions import INF
from ...distributions.parameters import format_number
from ...errors import ModelError
from ..base import Report
from ..bin_probabilities import check_univariate, get_constant_support
from .arguments import parse_quantiles, parse_resolution, parse_sample_size, parse_statistic
from .describe import read_description
from .feasibility import find_contradiction
from .likelihood import build_log_likelihood
from .quantile_definitions import compute_ranks
from .rounding import resolve_resolution, widen_degenerate_values
from .shared_points import merge_quantiles, solve_shared_points
from .summary_statistics import Resolution, SummaryStatistics

# Floating point leaves an sd of up to this fraction of the mean in a sample of equal values.
_MAX_SD_OF_CONSTANT = 1e-15


class Summary(Report):
    """Any of the quantiles, mean and sd of `n` points. The likelihood is their sampling distribution.

    A statistic that is None or NaN is missing.

    Parameters
    ----------
    n : int
    quantiles : mapping or Series, optional
        From level to value. Level 0 is the minimum and 1 the maximum.
    mean : float, optional
    sd : float, optional
        The sample's standard deviation, with n - 1 in its denominator.
    se : float, optional
        The standard error of the mean, sd / sqrt(n), in place of `sd`.
    method : str, optional
        The definition of a quantile, by its name in `numpy.quantile`. Nearest-rank percentiles are
        "inverted_cdf", and the default of SPSS is "weibull".
    resolution : float or mapping, optional
        The step to which the numbers were rounded, so that each stands for an interval; 0 if they are exact.
        By default it is inferred from the digits shown. A mean, sd or se that shows finer digits than the step
        keeps them; a mapping sets "quantiles", "mean", "sd" and "se" separately.

    Attributes
    ----------
    ranks : ndarray
        The rank of each quantile under `method`, from 1 to n.

    Examples
    --------
    >>> import steelyard as sy
    >>> stays = sy.Summary(40, quantiles={0: 0, 0.25: 2, 0.5: 4, 0.75: 9, 1: 31}, mean=6.6)
    >>> stays
    Summary(40, quantiles={0: 0, 0.25: 2, 0.5: 4, 0.75: 9, 1: 31}, mean=6.6)
    >>> print(sy.log_likelihood(sy.Exponential(scale=[3, 6, 12]), stays).argmax())
    1
    """

    def __init__(
        self,
        n: Any,
        quantiles: Any = None,
        mean: Any = None,
        sd: Any = None,
        *,
        se: Any = None,
        method: str = "linear",
        resolution: Any = None,
    ) -> None:
        self.n = parse_sample_size(n)
        self.quantiles = parse_quantiles(quantiles)
        self.mean, self.sd = parse_statistic(mean, "mean"), parse_statistic(sd, "sd")
        self.se = parse_statistic(se, "se")
        self.method, self.resolution = method, parse_resolution(resolution)
        moments = self._get_moments()
        if not self.quantiles and not moments:
            raise ModelError("Summary: every statistic is missing; give quantiles, mean, sd or se, or omit the row")
        for name in ("sd", "se"):
            if moments.get(name, 0.0) < 0.0:
                raise ModelError(f"Summary: {name} must not be negative, but is {format_number(moments[name])}")
            if name in moments and self.n == 1:
                raise ModelError(f"Summary: n = 1 point has no {name}; correct n or omit {name}")

        levels, values = np.array([*self.quantiles]), np.array([*self.quantiles.values()])
        self.ranks = compute_ranks(levels, self.n, method)
        if moments.get("sd", INF) <= _MAX_SD_OF_CONSTANT * abs(self.mean or 0.0):
            moments["sd"] = 0.0
        if self.sd is not None and self.se is not None:
            self._check_se(self.sd, moments.pop("se"))
        steps, moment_steps = resolve_resolution(self.ranks, values, self.n, moments, self.resolution)
        sd, sd_step = moments.get("sd"), moment_steps.get("sd", 0.0)
        if "se" in moments:
            sd, sd_step = moments["se"] * math.sqrt(self.n), moment_steps["se"] * math.sqrt(self.n)
        resolution = Resolution(steps, moment_steps.get("mean", 0.0), sd_step)
        reported = SummaryStatistics(float(self.n), self.ranks, values, self.mean, sd, resolution)
        self._reported = merge_quantiles(reported, levels)
        self._statistics = self._resolve_statistics(-INF, INF, "no sample")

    @classmethod
    def from_describe(
        cls,
        description: Any,
        column: Any = None,
        *,
        resolution: Any = None,
        interpolation: str | None = None,
        percentiles: Any = None,
    ) -> "Summary":
        """From what ``describe()`` returns in pandas or Polars, also if it was saved to a CSV file and read back.

        Parameters
        ----------
        description : Series, DataFrame or mapping
        column : optional
            Which column to take, if there are several; in a transposed or grouped table, which row.
        resolution : float or mapping, optional
        interpolation : {"linear", "nearest", "lower", "higher", "midpoint", "equiprobable"}, optional
            How the quantiles were computed. By default "nearest" for a table from Polars, else "linear".
        percentiles : array, optional
            The levels that ``describe()`` was called with. pandas rounds them in its labels, so they are
            required where that rounding could change the result.

        Examples
        --------
        >>> import pandas as pd
        >>> Summary.from_describe(pd.Series([1, 2, 4, 8, 10]).describe()).quantiles
        {0.0: 1.0, 0.25: 2.0, 0.5: 4.0, 0.75: 8.0, 1.0: 10.0}
        """
        arguments, rounded_labels = read_description(description, column, interpolation, percentiles)
        try:
            return cls(*arguments, resolution=resolution)
        except ModelError as error:
            if not rounded_labels:
                raise
            raise ModelError(
                f"{error}. The labels {', '.join(rounded_labels):.200} may be rounded; "
                "give the exact levels as percentiles="
            ) from None

    def build_log_terms(self, dist: Distribution) -> list[tuple[Any, Any]]:
        check_univariate(dist, "Summary")
        if dist.discrete and not dist._is_integer_valued:
            raise ModelError(f"a Summary needs a continuous family or one on whole numbers, not {dist!r}")
        bounds, statistics = get_constant_support(dist), self._statistics
        if dist.discrete or bounds != (-INF, INF):
            statistics = self._resolve_statistics(*bounds, f"no {type(dist).__name__} sample", bool(dist.discrete))
        value = build_log_likelihood(dist, statistics, *bounds)
        steps = statistics.resolution.quantiles
        if steps.any() and not (self._statistics.resolution.quantiles.any() or dist.discrete):
            # Other families take these quantiles as exact, so the result stays a density, comparable with theirs.
            value = value - float(np.log(steps).sum())
        return [(value, 1.0)]

    def get_reported_statistics(self) -> SummaryStatistics:
        """The statistics with their ranks and rounding steps, and `se` converted to an sd."""
        return self._reported

    def _get_moments(self) -> dict[str, float]:
        entries = {"mean": self.mean, "sd": self.sd, "se": self.se}
        return {name: value for name, value in entries.items() if value is not None}

    def _check_se(self, sd: float, se: float) -> None:
        """A table may give both, each with its own digits. They must then agree to within their rounding."""
        sd_step, se_step = (
            resolve_resolution(np.empty(0), np.empty(0), self.n, {name: value}, self.resolution)[1][name]
            for name, value in (("sd", sd), ("se", se))
        )
        implied_sd = se * math.sqrt(self.n)
        if abs(implied_sd - sd) > 0.5 * (sd_step + se_step * math.sqrt(self.n)) + 1e-6 * sd:
            raise ModelError(
                f"Summary: se = {format_number(se)} implies sd = se * sqrt(n) = {implied_sd:.6g}, but sd = "
                f"{format_number(sd)}; give only the one that is correct"
            )

    def _resolve_statistics(
        self, lower_bound: float, upper_bound: float, source: str, is_integer_valued: bool = False
    ) -> SummaryStatistics:
        """The statistics of a sample within the bounds. `source` describes that sample in an error message."""
        statistics = solve_shared_points(self._reported, lower_bound, upper_bound, is_integer_valued)
        from_se = self.sd is None and self.se is not None
        if (cause := find_contradiction(self._reported, lower_bound, upper_bound, from_se)) is not None:
            raise ModelError(
                f"Summary: {source} of n = {self.n} has these statistics: {cause}. Correct the table, or give "
                "resolution= if it is rounded more than its digits show"
            )
        return widen_degenerate_values(statistics, lower_bound, upper_bound)

    def __repr__(self) -> str:
        entries = [f"{level:.6g}: {value:.10g}" for level, value in self.quantiles.items()]
        entries[4:-3] = ["..."] if len(entries) > 9 else entries[4:-3]
        parts = [str(self.n)] + [f"quantiles={{{', '.join(entries)}}}"] * bool(entries)
        parts += [f"{name}={value:.10g}" for name, value in self._get_moments().items()]
        parts += [f"method={self.method!r}"] * (self.method != "linear")
        parts += [f"resolution={self.resolution}"] * (self.resolution is not None)
        return f"Summary({', '.join(parts)})"
