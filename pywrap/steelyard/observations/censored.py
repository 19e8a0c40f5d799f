"""Values that are known only to lie in intervals."""

import copy
from itertools import combinations
from typing import Any

import numpy as np

from ..distributions import Distribution
from ..distributions.expressions import INF
from ..distributions.parameters import raise_if_any
from ..errors import ModelError
from ..graph import Node, Shape, as_array, as_value, broadcast_to
from ..index_order import check_index_order
from .base import Report
from .event_windows import EventWindows, build_window_terms
from .points import get_points_shape, select_points
from .row_terms import RowTerm
from .tail_extrapolation import extrapolate_upper_tail


class Censored(Report):
    """Independent values, each with ``lower <= value <= upper``. The log-likelihood is the sum of log P(interval).

    Parameters
    ----------
    lower, upper : array_like, optional
        An open end is ±inf, which is the default. Equal ends give an exact value, which counts by its
        density. An interval with a masked end is left out. The distribution's parameters, and the `n` of
        `observe`, may hold an entry for each interval.

    Examples
    --------
    A failure at time 2, one between 3 and 4, and a unit still running at 5:

    >>> import numpy as np, steelyard as sy
    >>> lives = sy.Censored([2, 3, 5], [2, 4, np.inf])
    >>> print(f"{sy.log_likelihood(sy.Exponential(rate=1), lives):.4f}")
    -10.4587
    """

    def __init__(self, lower: Any = -INF, upper: Any = INF) -> None:
        if Node in (type(lower), type(upper)):
            raise ModelError(
                "Censored: lower and upper must be data, but depend on unknowns; for a delay between two events "
                "that are each known to an interval, use Censored.from_windows"
            )
        check_index_order(lower, upper)
        low = as_array(-INF if lower is None else lower, "Censored: lower")
        high = as_array(INF if upper is None else upper, "Censored: upper")
        if low.shape != high.shape and low.ndim and high.ndim:
            raise ModelError(f"Censored: lower has shape {low.shape} but upper has shape {high.shape}; make them match")
        shape = low.shape or high.shape
        masked = _combine_masks(shape, lower, upper)
        self.lower, self.upper = np.broadcast_to(low, shape), np.broadcast_to(high, shape)
        self.counts = np.where(masked, 0.0, 1.0)
        # Where the value is strictly greater than `lower`.
        self.is_lower_open = np.zeros(shape, bool)
        self.windows: EventWindows | None = None
        for name, end, open_end in (("lower", self.lower, "-np.inf"), ("upper", self.upper, "np.inf")):
            message = f"Censored: {name} is missing (NaN){{at}}; write {open_end} for an open end"
            raise_if_any((end != end) & ~masked, message)
        if (empty := (low > high) | (low == INF) | (high == -INF)).any():
            flags = high.size > 1 and np.isin(high, (0, 1)).all()
            hint = "; for durations and event flags, use Censored.from_events" if flags else ""
            raise_if_any(empty, "Censored: no value lies between lower = {} and upper = {}{at}" + hint, low, high)

    @classmethod
    def from_events(cls, duration: Any, event: Any) -> "Censored":
        """From the two columns of a survival study.

        Parameters
        ----------
        duration : array_like
            The time of the event, or of the last contact.
        event : array_like
            1 or True where the event was seen, and 0 or False where it had not yet happened, so that the
            value is strictly greater than the duration.

        Examples
        --------
        >>> Censored.from_events([2.5, 9.0], [True, False]).upper
        array([2.5, inf])
        """
        check_index_order(duration, event)
        time, seen = as_array(duration, "Censored: duration"), as_array(event, "Censored: event")
        if time.shape != seen.shape:
            raise ModelError(f"Censored: duration has shape {time.shape} but event has shape {seen.shape}")
        masked = _combine_masks(time.shape, duration, event)
        raise_if_any(~np.isfinite(time) & ~masked, "Censored: duration must be finite, but is {}{at}", time)
        message = "Censored: event must be 1 (seen) or 0 (censored), but is {}{at}"
        raise_if_any((seen != 0) & (seen != 1) & ~masked, message, seen)
        result = cls(np.ma.array(time, mask=masked), np.where(seen == 1, time, INF))
        result.is_lower_open = np.asarray(seen == 0)
        return result

    @classmethod
    def from_windows(
        cls, start_lower: Any, start_upper: Any, end_lower: Any, end_upper: Any, observed_until: Any = None
    ) -> "Censored":
        """Delays between two events that are each known to an interval, such as exposure and onset.

        The first event is uniform in its window, and the delay follows a continuous family. All arguments are times
        on one axis, as numbers or arrays of one shape. A row with a masked entry is left out.

        Parameters
        ----------
        start_lower, start_upper : array_like
            The finite window of the first event. Equal bounds give an exact time; day d is the window d to d + 1.
        end_lower, end_upper : array_like
            The window of the second event, which may be open.
        observed_until : array_like, optional
            The time by which the second event had to happen for the row to be recorded (right truncation).

        Examples
        --------
        Exposure on days 0 to 2, and onset on day 6:

        >>> import steelyard as sy
        >>> print(f"{sy.log_likelihood(sy.Exponential(scale=4), Censored.from_windows(0, 3, 6, 7)):.4f}")
        -2.6104
        """
        columns = start_lower, start_upper, end_lower, end_upper, INF if observed_until is None else observed_until
        for pair in combinations(columns, 2):
            check_index_order(*pair)
        arrays = {name: as_array(c, f"Censored: {name}") for name, c in zip(EventWindows._fields, columns, strict=True)}
        if len(shapes := {array.shape for array in arrays.values() if array.ndim}) > 1:
            found = ", ".join(f"{name} has shape {array.shape}" for name, array in arrays.items() if array.ndim)
            raise ModelError(f"Censored: {found}; make them match")
        masked = _combine_masks(shapes.pop() if shapes else (), *columns)
        for name, array in arrays.items():
            is_invalid = ~np.isfinite(array) if name.startswith("start") else array != array
            requirement = "finite" if name.startswith("start") else "a number, or ±np.inf for an open end"
            raise_if_any(is_invalid & ~masked, f"Censored: {name} must be {requirement}, but is {{}}{{at}}", array)
        for first, second in (
            ("start_lower", "start_upper"),
            ("end_lower", "end_upper"),
            ("end_lower", "observed_until"),
        ):
            message = f"Censored: {first} = {{}} is after {second} = {{}}{{at}}"
            raise_if_any((arrays[first] > arrays[second]) & ~masked, message, arrays[first], arrays[second])
        windows = EventWindows(*(np.where(masked, 0.0, array) for array in arrays.values()))
        message = (
            "Censored: the window from end_lower = {} to end_upper = {}{at} starts at observed_until, so the event "
            "was not recorded; if observed_until is the last day included, add 1 to it"
        )
        is_unobservable = (windows.end_lower == windows.observed_until) & (windows.end_lower < windows.end_upper)
        raise_if_any(is_unobservable, message, windows.end_lower, windows.end_upper)
        windows = windows._replace(end_upper=np.asarray(np.minimum(windows.end_upper, windows.observed_until)))
        shortest, longest = windows.end_lower - windows.start_upper, windows.end_upper - windows.start_lower
        result = cls(np.ma.array(shortest, mask=masked), longest)
        result.windows = windows
        return result

    def get_bounds(self, dist: Distribution) -> tuple[np.ndarray, np.ndarray]:
        """The bounds of each interval, both inclusive under `dist`."""
        if not dist.discrete:
            return self.lower, self.upper
        successor = np.floor(self.lower) + 1.0 if dist._is_integer_valued else np.nextafter(self.lower, INF)
        return np.where(self.is_lower_open, successor, self.lower), self.upper

    def get_counts_shape(self, dist: Distribution) -> Shape:
        if dist.event_shape:
            raise ModelError(f"Censored needs a univariate distribution, not {dist!r}")
        return get_points_shape(dist, self.lower)

    def scale_counts(self, counts: Any) -> "Censored":
        result = copy.copy(self)
        result.counts = self.counts * counts
        return result

    def build_log_terms(self, dist: Distribution) -> list[tuple[Any, Any]]:
        counts = np.broadcast_to(self.counts, self.get_counts_shape(dist))
        return [term.build_weighted_part(counts) for term in self.build_row_terms(dist)]

    def build_row_terms(self, dist: Distribution) -> list[RowTerm]:
        """Terms whose sum in each row is the log-likelihood of that interval, counted once."""
        shape = self.get_counts_shape(dist)
        if self.windows is not None and dist.discrete:
            raise ModelError(
                f"Censored.from_windows needs a continuous family, not {type(dist).__name__}. For a delay in "
                "continuous time, choose one; for a difference of day numbers, use Censored(lower, upper)"
            )
        lower, upper, counts = (np.broadcast_to(a, shape) for a in (*self.get_bounds(dist), self.counts))
        minimum, maximum = dist._get_constant_support()
        used, exact = counts > 0, lower == upper
        # The interval is (start, end], with an infinite end where it includes the rest of the support.
        start = dist._get_predecessor(lower)
        end = np.floor(upper) if dist.discrete and dist._is_integer_valued else upper
        start = np.where(start <= dist._get_predecessor(minimum), -INF, np.where(start >= maximum, INF, start))
        end = np.where(end <= dist._get_predecessor(minimum), -INF, np.where(end >= maximum, INF, end))
        kind = "integers" if dist.discrete and dist._is_integer_valued else "values"
        raise_if_any(
            used & np.where(exact, dist._get_impossible_mask(lower), start >= end),
            f"{type(dist).__name__} cannot produce a value from {{}} to {{}}{{at}}: it gives {kind} from {{}} to "
            "{}. Correct the data or choose another family",
            *(lower, upper, minimum, maximum),
        )
        window_terms: list[RowTerm] = []
        if self.windows is not None:
            is_doubly_censored, window_terms = build_window_terms(dist, self.windows, used)
            used = used & ~is_doubly_censored
        inexact, is_left_censored, is_right_censored = used & ~exact, start == -INF, end == INF
        groups = (
            (used & exact, "logpdf", (lower,)),
            (inexact & is_left_censored & ~is_right_censored, "logcdf", (end,)),
            (inexact & is_right_censored & ~is_left_censored, "logsf", (start,)),
            (inexact & ~is_right_censored & ~is_left_censored, "log_probability", (start, end)),
        )
        return window_terms + [
            _build_term(dist, method, selected, ends) for selected, method, ends in groups if selected.any()
        ]

    def __repr__(self) -> str:
        if not self.lower.ndim:
            return f"Censored({self.lower:g}, {self.upper:g})"
        return f"Censored({self.lower.size:,} intervals, {np.sum(self.lower == self.upper):,} of them exact)"


def _combine_masks(shape: Shape, *columns: Any) -> np.ndarray:
    masked = np.zeros(shape, bool)
    for column in columns:
        if hasattr(column, "_mask") and isinstance(column, np.ma.MaskedArray):
            masked |= np.ma.getmaskarray(column)
    return masked


def _build_term(dist: Distribution, method: str, selected: Any, ends: tuple[Any, ...]) -> RowTerm:
    ends, groups = tuple(end[selected] for end in ends), None
    if dist.batch_shape:
        dist = select_points(dist, np.asarray(selected))
    elif len(ends) == 2:
        # Rounded values and inspection times repeat.
        distinct, groups = np.unique(ends[0] + 1j * ends[1], return_inverse=True)
        ends = distinct.real, distinct.imag
    value = broadcast_to(as_value(getattr(extrapolate_upper_tail(dist), method)(*ends)), ends[0].shape)
    return RowTerm(value, np.asarray(selected), groups)
