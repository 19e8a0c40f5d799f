"""Log weights: their totals, normalising and systematic resampling."""

import math
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from .. import _core
from .._core.threads import get_thread_count
from ..graph import Node, as_value
from ..graph.conversion import contains_node
from ..graph.node import active_trace
from .arrays import as_count, as_floats, as_numbers

MAX_DRAWS = 10**10


def select_thread_count(entry_count: int, threads: int | None = None) -> int:
    """The threads to use on this many entries."""
    return 1 if entry_count < _core.weights.SERIAL_SIZE else get_thread_count(threads)


class Totals(NamedTuple):
    """The result of one pass over log weights. The sums are of weights divided by the largest."""

    peak: float
    rest: float
    squares: float
    peak_index: int

    @property
    def invalid(self) -> bool:
        """Whether a log weight is NaN or +inf. If so, `peak_index` is the index of one."""
        return not self.peak < math.inf

    @property
    def all_zero(self) -> bool:
        return self.peak == -math.inf

    @property
    def log_sum(self) -> float:
        """The log of the sum of the weights."""
        return self.peak + math.log1p(self.rest) if math.isfinite(self.peak) else self.peak

    @property
    def ess(self) -> float:
        """Kish's effective sample size, (Σw)² / Σw², or 0 if the weights are invalid or all zero."""
        total = 1 + self.rest
        return total * (total / self.squares) if math.isfinite(self.peak) else 0.0


def compute_totals(log_weights: np.ndarray, threads: int | None = None) -> Totals:
    """The totals of a float64 vector of log weights, which may contain NaN or infinities."""
    return Totals(*_core.weights.compute_totals(log_weights, select_thread_count(len(log_weights), threads)))


class Weights:
    """Valid weights, as the kernels read them.

    They are exp(raw - shift), or `raw` itself if `shift` is None. Either way the largest is 1.
    """

    __slots__ = ("raw", "shift", "threads", "totals")

    def __init__(self, raw: np.ndarray, shift: float | None, totals: Totals, threads: int | None) -> None:
        self.raw, self.shift, self.totals, self.threads = raw, shift, totals, threads

    @classmethod
    def from_log(
        cls,
        raw: np.ndarray,
        threads: int | None = None,
        totals: Totals | None = None,
        label: str = "log_weights",
    ) -> Self:
        """Wrap a contiguous float64 vector of log weights without copying it."""
        totals = totals or compute_totals(raw, threads)
        if not math.isfinite(totals.peak):
            if totals.invalid:
                raise ValueError(
                    f"{label}[{totals.peak_index}] is {'+inf' if totals.peak > 0 else 'NaN'}; "
                    "a log weight must be finite, or -inf for a weight of zero"
                )
            cause = f"the weights are all zero: every entry of {label} is -inf" if len(raw) else f"{label} is empty"
            raise ValueError(f"{cause}; at least one particle needs a positive weight")
        return cls(raw, totals.peak, totals, threads)

    @classmethod
    def from_linear(cls, weights: np.ndarray, threads: int | None = None) -> Self:
        """Copy a float64 vector of linear weights. They stay linear, since logs would round them."""
        _check_linear(weights)
        peak_index = int(weights.argmax())
        raw = weights / weights[peak_index]
        totals = Totals(0.0, float(raw.sum()) - 1, float(np.einsum("i,i", raw, raw)), peak_index)
        return cls(raw, None, totals, threads)

    @classmethod
    def equal(cls, size: int, threads: int | None = None) -> Self:
        # Zeros cost no memory until they are written.
        return cls(np.zeros(size), 0.0, Totals(0.0, size - 1.0, float(size), 0), threads)

    def __len__(self) -> int:
        return len(self.raw)

    @property
    def total(self) -> float:
        return 1 + self.totals.rest

    def select_thread_count(self, column_count: int = 1) -> int:
        """The threads to use on this many columns of values."""
        return select_thread_count(len(self.raw) * column_count, self.threads)

    def compute_normalized(self, rows: slice = slice(None)) -> np.ndarray:
        """The weights of these rows, normalised so that all weights sum to 1."""
        return _core.weights.scale_weights(self.raw[rows], self.shift, 1 / self.total, self.select_thread_count())

    def compute_log_normalized(self) -> np.ndarray:
        with np.errstate(divide="ignore", over="ignore"):
            logs = np.log(self.raw) if self.shift is None else self.raw - self.shift
        logs -= math.log1p(self.totals.rest)
        return logs

    def resample(self, size: int, offset: float) -> np.ndarray:
        indices = _core.weights.systematic_resample(self.raw, self.shift, size, offset, self.select_thread_count())
        assert indices is not None
        return indices


def _check_linear(weights: np.ndarray) -> None:
    if not len(weights):
        raise ValueError("weights is empty; at least one particle needs a positive weight")
    minimum, maximum = weights.min(), weights.max()
    if not (minimum >= 0 and maximum < math.inf):
        index = int(np.argmin((weights >= 0) & (weights < math.inf)))
        value = weights[index]
        cause = f"negative ({value}); pass logs as log_weights=" if value < 0 else "+inf" if value > 0 else "NaN"
        raise ValueError(f"weights must be finite and at least 0, but weights[{index}] is {cause}")
    if maximum == 0:
        raise ValueError("the weights are all zero; if they underflowed, pass their logs as log_weights=")


def as_vector(argument: ArrayLike, label: str) -> np.ndarray:
    array = as_floats(argument, label)
    if array.ndim != 1:
        raise ValueError(f"{label} must be a vector with one entry for each particle, not of shape {array.shape}")
    return array


def _is_unknown(argument: Any) -> bool:
    return type(argument) is Node or (
        active_trace.get() is not None and type(argument) in (list, tuple) and contains_node(argument)
    )


def logsumexp(a: ArrayLike, axis: int | tuple[int, ...] | None = None) -> Any:
    """Compute log Σ exp(a) without overflow or underflow, in parallel.

    Parameters
    ----------
    a : array_like
        Real numbers or, in a model, unknowns. An empty sum gives -inf, and any NaN gives NaN.
    axis : int or tuple of int, optional
        The axes to sum over; all of them by default.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> round(logsumexp([-1000, -1000]), 6)
    -999.306853
    >>> logsumexp([[0, -np.inf], [3, -np.inf]], axis=1)
    array([0., 3.])
    """
    requested_axes = () if axis is None else axis if isinstance(axis, tuple | list) else (axis,)
    if not all(isinstance(i, Integral) and -64 <= int(i) < 64 for i in requested_axes):
        raise ValueError(f"axis must be an axis of the array, or a tuple of them, not {axis!r:.60}")
    if _is_unknown(a):
        return np.logaddexp.reduce(as_value(a), axis=axis)
    array = as_numbers(a, "a")
    axes = () if axis is None else normalize_axis_tuple(axis, array.ndim, "axis")
    if axis is None or len(axes) == array.ndim:
        return compute_totals(array.ravel("K")).log_sum
    array = np.moveaxis(array, axes, range(len(axes)))
    result_shape = array.shape[len(axes) :]
    matrix = array.reshape(math.prod(array.shape[: len(axes)]), math.prod(result_shape))
    return _core.weights.logsumexp_columns(matrix, select_thread_count(matrix.size)).reshape(result_shape)


def normalize(log_weights: ArrayLike) -> np.ndarray:
    """Turn log weights into weights that sum to 1.

    Parameters
    ----------
    log_weights : array_like
        A vector, known up to a constant. -inf is a weight of zero, as is anything over 708 below the largest.
        In a model it may hold unknowns, which makes this their softmax.

    Returns
    -------
    ndarray

    Raises
    ------
    ValueError
        If an entry is NaN or +inf, or all are -inf.

    Examples
    --------
    >>> normalize([-1000, -1000, -np.inf])
    array([0.5, 0.5, 0. ])
    """
    if _is_unknown(log_weights):
        logs = as_value(log_weights)
        if logs.ndim != 1:
            raise ValueError(f"log_weights must be a vector, not of shape {logs.shape}")
        return np.exp(logs - logsumexp(logs))
    logs = as_vector(log_weights, "log_weights")
    weights = _core.weights.normalize(logs, select_thread_count(len(logs)))
    # Without a finite peak, `from_log` raises and names the cause.
    return Weights.from_log(logs).compute_normalized() if weights is None else weights


def systematic_resample(weights: ArrayLike, size: int, offset: float, threads: int | None = None) -> np.ndarray:
    """Choose `size` particles, each within one copy of its expected number.

    Parameters
    ----------
    weights : array_like
        Weights of any scale.
    size : int
    offset : float
        A uniform draw from [0, 1).
    threads : int, optional

    Returns
    -------
    ndarray of int64
        Ascending indices, none of a particle of weight zero.

    Examples
    --------
    >>> systematic_resample([1, 0, 3], 4, 0.5)
    array([0, 2, 2, 2])
    """
    linear_weights, size = as_vector(weights, "weights"), as_count(size, "size", MAX_DRAWS)
    indices = _core.weights.systematic_resample(
        linear_weights, None, size, offset, select_thread_count(len(linear_weights), threads)
    )
    # The weights are invalid, which raises here, or so extreme that they need rescaling.
    return Weights.from_linear(linear_weights, threads).resample(size, offset) if indices is None else indices
