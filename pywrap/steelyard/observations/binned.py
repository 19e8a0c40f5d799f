"""A histogram of a sample."""

from bisect import bisect_left
from itertools import accumulate
from typing import Any

import numpy as np

from ..distributions import Distribution
from ..distributions.expressions import INF
from ..distributions.parameters import raise_if_any
from ..errors import ModelError
from ..graph import build_operation
from ..index_order import check_index_order
from .base import Report
from .bin_columns import as_column, as_scalar, check_not_normalized, count_decimals, split_labels
from .bin_cumulative import convert_cumulative_counts
from .bin_intervals import check_label_rounding, check_thousands_separators, convert_labelled_counts
from .bin_mean import MAX_BINS_WITH_MEAN, build_log_mean_density, check_mean
from .bin_probabilities import check_univariate, compute_log_bin_probabilities, get_constant_support
from .bin_suppression import as_count_range, build_suppressed_term, check_suppressed_counts
from .tail_extrapolation import extrapolate_upper_tail, has_only_cdf

# Up to this many bins, empty ones are evaluated and masked, so that the program does not depend on the counts.
_MAX_MASKED_BINS = 256
# A light tail can underflow at this many interquartile ranges above the third quartile.
_OUTLIER_DISTANCE = 15.0


class Binned(Report):
    """Counts in bins. The log-likelihood is the sum of count * log P(bin).

    Parameters
    ----------
    edges : array_like
        One more than the counts, increasing. The first may be -inf and the last inf. Finite ends say that no
        point lay beyond them; if such points were discarded, truncate the likelihood.
    counts : array_like
        At least 0, and not necessarily integers. A NaN or masked count needs `suppressed`.
    closed : {"histogram", "left", "right", None}, optional
        Which bin holds a value that equals an edge, which matters only for a discrete family. By default bins
        are [a, b) and the last is [a, b], as in `numpy.histogram`. With "left" all are [a, b), and with
        "right" all are (a, b]. None means unknown, and allows only continuous families.
    n : float, optional
        The sample size, to which fractions, percentages or survey weights are scaled. With suppressed cells it
        is the total of the table, those cells included.
    mean : float, optional
        The mean of the same sample.
    resolution : float, optional
        The step to which `mean` was rounded; 0 if it is exact. By default, its last digit.
    suppressed : (int, int), optional
        The minimum and maximum of each missing count, or ``(0, np.inf)`` if nothing is known about them.

    Examples
    --------
    >>> import numpy as np, steelyard as sy
    >>> waits = sy.Binned([0, 1, 5, np.inf], [12, 30, 8])
    >>> print(f"{sy.log_likelihood(sy.Exponential(scale=3), waits):.4f}")
    -47.6405
    >>> sy.Binned([0, 1, 5, np.inf], [0.24, 0.6, 0.16], n=50).counts
    array([12., 30.,  8.])
    """

    def __init__(
        self,
        edges: Any,
        counts: Any,
        *,
        closed: str | None = "histogram",
        n: Any = None,
        mean: Any = None,
        resolution: Any = None,
        suppressed: Any = None,
    ) -> None:
        if closed is not None and (not isinstance(closed, str) or closed not in ("histogram", "left", "right")):
            raise ModelError(f'Binned: closed must be "histogram", "left" or "right", not {closed!r}')
        self.edges, self.closed = as_column(edges, "edges"), closed
        self.n = None if n is None else as_scalar(n, "n")
        self.suppressed = None if suppressed is None else as_count_range(suppressed)
        counts = as_column(counts, "counts")
        _check_edges(self.edges, len(counts))
        self.counts = self._validate_counts(counts)
        self.counts.flags.writeable = False
        self.mean = None if mean is None else as_scalar(mean, "mean")
        self.resolution = 0.0 if mean is None and resolution is None else self._validate_mean(resolution)

    def _validate_counts(self, counts: np.ndarray) -> np.ndarray:
        """The counts, scaled to `n`, with NaN only where they are uncertain."""
        if self.n is not None and self.n <= 0:
            raise ModelError(f"Binned: n must be positive, not {self.n:g}")
        if not (is_valid := (counts >= 0) & (counts < INF)).all():
            is_missing = counts != counts
            message = "Binned: counts must be finite and not negative, but one is {}{at}"
            raise_if_any(~is_valid & ~is_missing, message, counts)
            if self.suppressed is None:
                message = (
                    "Binned: a count is missing (NaN){at}. If the bin is empty, write 0; if the count was withheld, "
                    "pass the limits on it, such as suppressed=(1, 9), or (0, np.inf) if there are none"
                )
                raise_if_any(is_missing, message)
            elif self.suppressed[0] < self.suppressed[1]:
                check_suppressed_counts(counts, self.suppressed, self.n)
                return counts
            else:
                counts = np.where(is_missing, self.suppressed[0], counts)
        if (counts % 1.0).any():
            check_not_normalized(self.edges, counts, self.n is not None)
        if self.n is None:
            return counts
        if not 0.0 < (total := float(counts.sum())) < INF:
            raise ModelError(f"Binned: the counts sum to {total:g}, so they cannot be scaled to n={self.n:g}")
        return counts / total * self.n if total != self.n else counts

    def _validate_mean(self, resolution: Any) -> float:
        """Check `mean` against the counts, and return the step to which it was rounded."""
        if self.mean is None:
            raise ModelError("Binned: resolution describes the rounding of mean=, which is not given")
        if np.isnan(self.counts).any():
            raise ModelError("Binned: mean= needs every count, so it cannot be combined with suppressed cells")
        if len(self.counts) > MAX_BINS_WITH_MEAN:
            raise ModelError(f"Binned: mean= allows at most {MAX_BINS_WITH_MEAN:,} bins, not {len(self.counts):,}")
        step = 10.0 ** -count_decimals(self.mean) if resolution is None else as_scalar(resolution, "resolution")
        if step < 0:
            raise ModelError(f"Binned: resolution must be at least 0, not {step:g}")
        check_mean(self.edges[:-1], self.edges[1:], self.counts, self.mean, step)
        return step

    @classmethod
    def from_cumulative(
        cls,
        bounds: Any,
        counts: Any = None,
        *,
        total: Any = None,
        n: Any = None,
        mean: Any = None,
        resolution: Any = None,
    ) -> "Binned":
        """From the number of points at or below each bound, like the `le` buckets of Prometheus.

        A small decrease is replaced by the running maximum, and a repeated row counts once.

        Parameters
        ----------
        bounds : array_like, mapping or Series
            Upper bounds in any order, as numbers or as labels such as "0.5" and "+Inf". A mapping or a
            pandas Series holds the counts too.
        counts : array_like, optional
            As numbers or as text.
        total : float, optional
            The cumulative count at inf, which is needed if no bound is infinite.
        n, mean, resolution : optional
            As for `Binned`.

        Examples
        --------
        >>> Binned.from_cumulative({"0.1": 20, "0.5": 70, "+Inf": 75}).counts
        array([20., 50.,  5.])
        """
        if counts is None:
            bounds, counts = split_labels(bounds, "from_cumulative needs two columns, or a mapping from bound to count")
        check_index_order(bounds, counts)
        edges, counts = convert_cumulative_counts(bounds, counts, total)
        return cls(edges, counts, closed="right", n=n, mean=mean, resolution=resolution)

    @classmethod
    def from_intervals(
        cls,
        counts: Any,
        *,
        labels: Any = None,
        edges: Any = None,
        closed: str | None = None,
        n: Any = None,
        mean: Any = None,
        resolution: Any = None,
        suppressed: Any = None,
    ) -> "Binned":
        """From labelled counts in any order: a published table, or ``pd.cut(x, edges).value_counts()``.

        Parameters
        ----------
        counts : Series, mapping or array_like
            Indexed by pandas intervals, or by text such as "Under $20,000", "20-29", "85+" and "(0, 5]". Bands
            such as 0-19 and 20-29 cover [0, 20) and [20, 30).
        labels : array_like, optional
            The labels, if `counts` is a plain column.
        edges : array_like, optional
            The exact edges in increasing order, where the labels show rounded ones.
        closed : {"histogram", "left", "right"}, optional
            As for `Binned`, where labels such as "0-10" and "10-20" do not say.
        n, mean, resolution : optional
            As for `Binned`.
        suppressed : (int, int), optional
            As for `Binned`. It also applies to a marker such as "*" or "<10", and to each gap between rows.

        Examples
        --------
        >>> import pandas as pd
        >>> Binned.from_intervals(pd.cut(pd.Series([1, 6, 7]), [0, 5, 10]).value_counts())
        Binned(2 bins from 0 to 10, n=3)
        >>> Binned.from_intervals({"0-19": 9, "20-29": 31, "30 and over": 60}).edges
        array([ 0., 20., 30., inf])
        """
        check_index_order(labels, counts)
        edges, counts, label_side, may_be_rounded = convert_labelled_counts(
            counts, labels, edges, suppressed is not None
        )
        closed = label_side if closed is None else closed
        result = cls(edges, counts, closed=closed, n=n, mean=mean, resolution=resolution, suppressed=suppressed)
        if n is None:
            check_thousands_separators(result.counts)
        if may_be_rounded:
            check_label_rounding(result.edges, result.counts)
        return result

    def get_thresholds(self, dist: Distribution) -> np.ndarray:
        """Bin i holds the values with t[i] < x <= t[i + 1]. A threshold outside the support is infinite."""
        minimum, maximum = get_constant_support(dist)
        thresholds = self.edges.copy()
        if dist.discrete:
            if self.closed is None:
                raise ModelError(
                    "the labels do not say which bin holds a value that equals an edge, which matters for "
                    f'{type(dist).__name__}; pass closed="left" for [a, b) or closed="right" for (a, b]'
                )
            exclusive = slice({"histogram": -1, "left": None, "right": 0}[self.closed])
            thresholds[exclusive] = dist._get_predecessor(thresholds[exclusive])
            thresholds = np.floor(thresholds) if dist._is_integer_valued else thresholds
        thresholds[thresholds <= dist._get_predecessor(minimum)] = -INF
        thresholds[thresholds >= maximum] = INF
        return thresholds

    def get_counts(self, dist: Distribution) -> np.ndarray:
        """The counts as `dist` reads them.

        Under a continuous family that starts at 0, points that were recorded as 0 were below the resolution of the
        measurement. A bin (a, 0] therefore joins the next one.
        """
        if self.closed != "right" or dist.discrete or 0.0 not in self.edges[1:-1]:
            return self.counts
        index = self.edges.searchsorted(0.0)
        if get_constant_support(dist)[0] != 0.0 or np.isnan(self.counts[index - 1 : index + 1]).any():
            return self.counts
        counts = self.counts.copy()
        counts[index - 1 : index + 1] = 0.0, counts[index - 1] + counts[index]
        return counts

    def build_log_terms(self, dist: Distribution) -> list[tuple[Any, Any]]:
        check_univariate(dist, "Binned")
        thresholds, counts = self.get_thresholds(dist), self.get_counts(dist)
        is_possible, is_occupied = thresholds[:-1] < thresholds[1:], counts > 0
        if not is_possible.all():
            minimum_counts = counts if self.suppressed is None else np.nan_to_num(counts, nan=self.suppressed[0])
            kind = "integers" if dist.discrete and dist._is_integer_valued else "values"
            raise_if_any(
                ~is_possible & (minimum_counts > 0),
                f"the bin from {{}} to {{}}{{at}} has a count of {{}}, but {type(dist).__name__} cannot put a point "
                f"there: it gives {kind} from {{}} to {{}}. Correct the edges or choose another family",
                *(self.edges[:-1], self.edges[1:], minimum_counts, *get_constant_support(dist)),
            )

        terms: list[tuple[Any, Any]] = []
        if is_occupied.any():
            (indices,) = (is_possible if len(counts) <= _MAX_MASKED_BINS else is_occupied).nonzero()
            # The last bin is repeated and masked. A mask that is true everywhere would be simplified away.
            indices = np.concatenate([indices, indices[-1:]])
            mask = is_occupied[indices]
            mask[-1] = False
            family = extrapolate_upper_tail(dist) if has_only_cdf(dist) and self._has_extreme_outlier() else dist
            values = compute_log_bin_probabilities(family, thresholds, indices, extrapolate=True)
            terms.append((build_operation("where", 1.0 * mask, values, 0.0), np.where(mask, counts[indices], 1.0)))
        if self.suppressed is not None and np.isnan(counts).any():
            terms.append((build_suppressed_term(dist, thresholds, counts, self.suppressed, self.n), 1.0))
        if self.mean is not None:
            edges = thresholds[:-1][is_possible], thresholds[1:][is_possible]
            terms.append((build_log_mean_density(dist, edges, counts[is_possible], self.mean, self.resolution), 1.0))
        return terms

    def _has_extreme_outlier(self) -> bool:
        """Whether the last occupied bin is so far out that its probability may underflow."""
        edges, cumulative = self.edges.tolist(), list(accumulate(np.fmax(self.counts, 0.0).tolist()))
        first, third, last = (bisect_left(cumulative, level * cumulative[-1]) for level in (0.25, 0.75, 1.0))
        spread = edges[third + 1] - edges[first + (edges[first] == -INF)]
        return edges[last] > edges[third + 1] + _OUTLIER_DISTANCE * spread

    def __repr__(self) -> str:
        parts = [f"{len(self.counts)} bin{'s' * (len(self.counts) > 1)} from {self.edges[0]:g} to {self.edges[-1]:g}"]
        suppressed_count = np.isnan(self.counts).sum()
        parts.append(f"n{'>' * bool(suppressed_count and not self.n)}={self.n or np.nansum(self.counts):.10g}")
        parts += [f"{suppressed_count} suppressed"] if suppressed_count else []
        parts += [] if self.mean is None else [f"mean={self.mean:g}"]
        return f"Binned({', '.join(parts)})"


def _check_edges(edges: np.ndarray, bin_count: int) -> None:
    if len(edges) != bin_count + 1:
        hint = "; add the missing end, which may be ±np.inf" * (len(edges) == bin_count)
        hint += "; np.histogram returns the counts first" * (len(edges) == bin_count - 1)
        raise ModelError(f"Binned: {bin_count} counts need {bin_count + 1} edges, not {len(edges)}{hint}")
    if not (edges[:-1] < edges[1:]).all():
        raise_if_any(edges != edges, "Binned: edges are missing (NaN){at}; write ±np.inf for an open end")
        message = "Binned: edges must increase, but {} is followed by {}{at}"
        raise_if_any(edges[:-1] >= edges[1:], message, edges[:-1], edges[1:])
