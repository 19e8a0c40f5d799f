"""A distribution given as weighted points."""

from functools import cached_property
from typing import Any

import numpy as np

from ..distributions.callbacks import call_numerically
from ..distributions.categorical import draw_category
from ..distributions.parameters import raise_if_any
from ..distributions.sampling import get_sample_shape
from ..errors import ModelError
from ..graph import RandomNodeFactory, Shape, index_by
from ..index_order import check_index_order
from ..random_streams import create_generator
from .tabulated import Tabulated, as_finite_table


class Empirical(Tabulated):
    """The distribution that puts a weight on each of some points. Averages over it are exact.

    Parameters
    ----------
    values : array_like or data frame
        A vector of points, or a table with one point in each row. ``a, b = sy.given(D)`` unpacks the
        columns, which keep their dependence. Masked points are omitted.
    weights : array_like, optional
        One for each point, of any scale. Equal by default.

    Examples
    --------
    >>> print(Empirical([1, 2, 4], weights=[2, 1, 1]).mean())
    2.0
    """

    _has_mass_at_bounds = (True, True)

    def __init__(self, values: Any, weights: Any = None) -> None:
        check_index_order(values, weights)
        masked = np.ma.getmaskarray(values) if isinstance(values, np.ma.MaskedArray) else None
        table = as_finite_table(values if masked is None else values.filled(0), "Empirical: values", 2)
        relative_weights = np.ones(len(table)) if weights is None else as_finite_table(weights, "Empirical: weights")
        if len(relative_weights) != len(table):
            raise ModelError(f"Empirical: there are {len(table):,} points but {len(relative_weights):,} weights")
        raise_if_any(relative_weights < 0, "Empirical: weights must not be negative, but is {}{at}", relative_weights)
        is_included = (
            relative_weights > 0
            if masked is None
            else (relative_weights > 0) & ~masked.reshape(len(table), -1).any(axis=1)
        )
        if not is_included.any():
            raise ModelError("Empirical: every point is masked or has weight 0; at least one needs a positive weight")
        relative_weights = relative_weights[is_included] / relative_weights[is_included].max()
        self.values, self.weights = table[is_included], relative_weights / relative_weights.sum()
        self.values.flags.writeable = self.weights.flags.writeable = False
        self.event_shape = table.shape[1:]
        self.discrete = bool(np.array_equal(self.values, np.floor(self.values)) and abs(self.values).max() <= 2**53)
        self.support = float(self.values.min()), float(self.values.max())

    def __repr__(self) -> str:
        columns = f" of {self.event_shape[0]} columns" if self.event_shape else ""
        return f"Empirical(<{len(self.values):,} points{columns}>)"

    @cached_property
    def _cumulative_table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The sorted distinct values, the mass at each, the mass below each, and the mass at or above each."""
        if self.event_shape:
            raise ModelError(f"{self!r} has several columns, so it has no density, cdf or quantiles")
        values, groups = np.unique(self.values, return_inverse=True)
        relative_weights = self.weights / self.weights.max()  # Equal weights then add up without rounding.
        masses = np.bincount(groups, relative_weights)
        below, above = np.append(0.0, np.cumsum(masses)), np.append(np.cumsum(masses[::-1])[::-1], 0.0)
        return values, masses / below[-1], below / below[-1], above / above[0]

    def _look_up_tail(self, x: Any, column: int) -> Any:
        table = self._cumulative_table
        return call_numerically(
            lambda _, x: np.where(np.isnan(x), np.nan, table[column][np.searchsorted(table[0], x, "right")]), self, x
        )

    def logpdf(self, x: Any) -> Any:
        values, masses, _, _ = self._cumulative_table
        if not self.discrete:
            raise self._build_no_density_error("its points are not all integers")

        def compute_log_mass(_: Any, x: Any) -> Any:
            index = np.minimum(np.searchsorted(values, x), len(values) - 1)
            return np.where(values[index] == x, np.log(masses[index]), np.where(np.isnan(x), np.nan, -np.inf))

        return call_numerically(compute_log_mass, self, x)

    def cdf(self, x: Any) -> Any:
        return self._look_up_tail(x, 2)

    def sf(self, x: Any) -> Any:
        return self._look_up_tail(x, 3)

    def _search_quantile(self, cumulative: np.ndarray, level: Any) -> Any:
        values = self._cumulative_table[0]
        return call_numerically(
            lambda _, q: np.where(np.isnan(q), q, values[np.searchsorted(cumulative, q)]), self, level
        )

    def ppf(self, q: Any) -> Any:
        return self._search_quantile(self._cumulative_table[2][1:-1], q)

    def isf(self, q: Any) -> Any:
        return self._search_quantile(-self._cumulative_table[3][1:-1], -q)

    def mean(self) -> Any:
        return self.values[0] + self.weights @ (self.values - self.values[0])

    def std(self) -> Any:
        return np.sqrt(self.weights @ np.square(self.values - self.mean()))

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        return index_by(self.values, draw_category(noise, self.weights, shape))

    def sample(self, size: Any = None, rng: Any = None) -> Any:
        rows = create_generator(rng, "Empirical.sample").choice(
            len(self.values), get_sample_shape(self, size), p=self.weights
        )
        draws = np.asarray(self.values[rows], np.int64 if self.discrete else float)
        return draws if draws.ndim else draws.item()
