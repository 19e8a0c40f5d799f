"""Distributions whose quantile function interpolates a table of knots."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..distributions.base import TailDistribution
from ..distributions.callbacks import call_numerically
from ..distributions.expressions import INF, propagate_nan, restrict_support, select
from ..distributions.parameters import format_number, raise_if_any
from ..errors import ModelError
from ..graph import Node, index_by
from ..index_order import check_index_order
from .quadrature import QuadratureResolution, QuadratureRule, build_quantile_rule
from .tabulated import Tabulated, as_finite_table

# Numbers that differ by at most this many units in the last place differ by rounding error only.
_MAX_ULPS = 8
# A compiled expression compares its argument with every knot. Longer tables use a binary search in a callback.
_MAX_COMPILED_KNOTS = 128


def validate_knots(family: str, probs: Any, values: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return `probs` and `values` as non-decreasing read-only vectors, with rounding errors removed."""
    check_index_order(probs, values)
    tables = as_finite_table(probs, f"{family}: probs"), as_finite_table(values, f"{family}: values")
    prob_tolerance, value_tolerance = _get_relative_tolerance(probs), _get_relative_tolerance(values)
    probs, values = tables
    if len(probs) != len(values) or len(probs) < 2:
        raise ModelError(
            f"{family} needs a value for each of at least two levels, but has {len(probs)} probs "
            f"and {len(values)} values"
        )
    hint = "; divide percentages by 100" if 1 < probs.max() <= 100 else ""
    message = f"{family}: probs must be from 0 to 1, but is {{}}{{at}}{hint}"
    raise_if_any((probs < 0) | (probs > 1 + prob_tolerance), message, probs)
    if not math.isfinite(float(values.max()) - float(values.min())):
        raise ModelError(f"{family}: the range of the values overflows; rescale them")
    return (
        _restore_ties(np.minimum(probs, 1.0), prob_tolerance, f"{family}: probs"),
        _restore_ties(values, value_tolerance, f"{family}: values"),
    )


def _get_relative_tolerance(data: Any) -> float:
    """Return the relative rounding error to accept in `data`, which depends on its floating-point type."""
    return _MAX_ULPS * float(np.finfo(np.float32 if np.asarray(data).dtype == np.float32 else float).eps)


def _restore_ties(column: np.ndarray, tolerance: float, label: str) -> np.ndarray:
    """Return `column` with each entry that differs from its predecessor by rounding error set equal to it."""
    previous = np.append(column[0], np.maximum.accumulate(column)[:-1])
    # A result that should be 0 has the rounding error of the operands that cancelled.
    scale = np.where((column <= 0) & (previous >= 0), abs(column).max(), abs(previous))
    message = f"{label} must not decrease, but go from {{}} to {{}}{{at}}"
    raise_if_any(column < previous - tolerance * scale, message, previous, column)
    is_tied = column - previous <= _MAX_ULPS * np.spacing(abs(previous))
    column = column[np.maximum.accumulate(np.where(is_tied, 0, np.arange(len(column))))]
    column.flags.writeable = False
    return column


def look_up(table: np.ndarray, index: Any) -> Any:
    """Return ``table[index]``, where `index` is an integer array or a node."""
    return index_by(table.astype(float), index) if type(index) is Node else table[index]


def _search_sorted(table: np.ndarray, x: Any, side: Any) -> Any:
    """Return `numpy.searchsorted`, where `x` may be a node."""
    if type(x) is not Node or not len(table):
        return np.searchsorted(table, 0.0 if type(x) is Node else x, side)
    return sum((x >= knot if side == "right" else x > knot for knot in table.tolist()), 0.0)


class Knots(Tabulated, TailDistribution):
    """A quantile function through knots. `_probs` runs from 0 to 1, and `_values` over the support.

    A segment lies between consecutive knots. One whose two values are equal is an atom, a point with positive mass.
    If `discrete` is set, the distribution is that of the interpolated value rounded to the nearest integer.
    """

    probs: np.ndarray
    values: np.ndarray
    # The advice in the error for a density at an atom.
    _atom_hint = "Observe such values as sy.Censored intervals"

    def _set_knots(self, probs: np.ndarray, values: np.ndarray) -> None:
        # Outer segments without mass are not part of the support.
        first, last = np.count_nonzero(probs == 0) - 1, len(probs) - np.count_nonzero(probs == 1)
        self._probs, self._values = probs, values = probs[first : last + 1], values[first : last + 1]
        self.support = tuple(self._round(values[[0, -1]]).tolist())
        self._has_mass_at_bounds = bool(values[0] == values[1]), bool(values[-2] == values[-1])
        self._masses, self._widths = np.diff(probs), np.diff(values)
        self._has_atoms = not self.discrete and bool(len(self._get_atoms()))

    def _get_atoms(self) -> np.ndarray:
        """Return the values that tied quantiles give positive mass."""
        return np.unique(self._values[1:][(self._widths == 0) & (self._masses > 0)])

    def compute_point_mass(self, value: float) -> float:
        """Return the probability of exactly `value`."""
        if self.discrete:
            return math.exp(self.logpdf(value))
        return float(self._masses[(self._widths == 0) & (self._values[1:] == value)].sum())

    def build_rule(self, resolution: QuadratureResolution) -> QuadratureRule:
        """Return a quadrature rule for this distribution."""
        return build_quantile_rule(self, resolution, self._compute_breakpoints(resolution.level))

    def _compute_breakpoints(self, level: float) -> np.ndarray:
        """Return the probabilities at which a quadrature rule of this `level` should start a new panel."""
        return np.unique(self._probs[1:-1])

    def logpdf(self, x: Any) -> Any:
        if self.discrete:
            lower, upper = self.support
            return restrict_support(x, lower, upper, self.log_probability(x - 1.0, x), integer=True)
        if self._has_atoms:
            self._check_density_exists(x)
        return self._evaluate(Knots._compute_log_density, x)

    def _check_density_exists(self, x: Any) -> None:
        """Raise ModelError if `x` is an atom, or is a node and so has a distribution that would omit the atoms."""
        atoms = self._get_atoms()
        if len(atoms := atoms if type(x) is Node else atoms[np.isin(atoms, x)]):
            raise ModelError(
                f"{self!r} has no density at {format_number(atoms[0])}, where tied quantiles or a quantile at a "
                f"bound put a point mass of {self.compute_point_mass(atoms[0]):.3g}. {self._atom_hint}"
            )

    def _compute_tail(self, x: Any, upper: bool, logarithm: bool) -> Any:
        x = np.floor(x) + 0.5 if self.discrete else x
        return self._evaluate(Knots._interpolate_tail, x, upper, logarithm)

    def _compute_quantile(self, q: Any, upper: bool) -> Any:
        return self._round(self._evaluate(Knots._interpolate_quantile, q, upper))

    def _round(self, x: Any) -> Any:
        return np.ceil(x - 0.5) + 0.0 if self.discrete else x  # Adding 0.0 turns -0.0 into 0.0.

    def _evaluate(self, method: Callable[..., Any], x: Any, *options: bool) -> Any:
        if len(self._values) > _MAX_COMPILED_KNOTS:
            return call_numerically(method, self, x, *options)
        return method(self, x, *options)

    def _interpolate_quantile(self, q: Any, upper: bool) -> Any:
        segment = _search_sorted(self._probs[1:-1] - upper, -q if upper else q, "left")
        value = np.maximum(self._compute_segment_quantile(segment, q, upper), look_up(self._values[:-1], segment))
        return np.minimum(value, look_up(self._values[1:], segment))

    def _interpolate_tail(self, x: Any, upper: bool, logarithm: bool) -> Any:
        below, above = np.log([float(upper), float(not upper)]) if logarithm else (float(upper), float(not upper))
        tail = self._compute_segment_tail(_search_sorted(self._values[1:-1], x, "right"), x, upper, logarithm)
        return select(x < self._values[0], below, select(x >= self._values[-1], above, tail))

    def _compute_log_density(self, x: Any) -> Any:
        value = self._compute_segment_log_density(_search_sorted(self._values[1:-1], x, "right"), x)
        return select((x < self._values[0]) | (x > self._values[-1]), -INF, value + propagate_nan(x))

    # Within a segment, the next three methods distribute the mass uniformly.

    def _get_outer_knot(self, segment: Any, upper: bool) -> tuple[Any, Any]:
        """Return the tail probability and the value at the segment's upper knot if `upper`, else at its lower one."""
        levels, values = (1.0 - self._probs[1:], self._values[1:]) if upper else (self._probs[:-1], self._values[:-1])
        return look_up(levels, segment), look_up(values, segment)

    def _compute_segment_quantile(self, segment: Any, q: Any, upper: bool) -> Any:
        level, value = self._get_outer_knot(segment, upper)
        masses = -np.diff(1.0 - self._probs) if upper else self._masses
        fraction = (q - level) / look_up(np.maximum(masses, 1e-300), segment)
        offset = fraction * look_up(self._widths, segment)
        opposite = look_up(self._values[:-1] if upper else self._values[1:], segment)
        return select(fraction >= 1.0, opposite, value - offset if upper else value + offset)

    def _compute_segment_tail(self, segment: Any, x: Any, upper: bool, logarithm: bool) -> Any:
        level, value = self._get_outer_knot(segment, upper)
        tail = level + abs(x - value) / look_up(self._widths, segment) * look_up(self._masses, segment)
        return np.log(tail) if logarithm else tail

    def _compute_segment_log_density(self, segment: Any, x: Any) -> Any:
        return look_up(np.log(self._masses / self._widths), segment)


class PiecewiseUniform(Knots):
    """The distribution with these quantiles whose density is constant between them.

    Use it where that shape is known or assumed. For the quantiles of a sample, use `Summary`.

    Parameters
    ----------
    probs : array_like
        Non-decreasing levels from 0 to 1. A repeated level leaves a gap in the support.
    values : array_like
        The quantile at each level. A repeated value is a point mass, equal to the difference of its levels.

    Examples
    --------
    >>> print(PiecewiseUniform([0, 0.5, 1], [0, 1, 5]).mean())
    1.75
    """

    def __init__(self, probs: Any, values: Any) -> None:
        self.probs, self.values = probs, values = validate_knots("PiecewiseUniform", probs, values)
        # A cumulative sum differs from 1 by its rounding error, which is larger in float32.
        if probs[0] != 0 or probs[-1] < 1 - 1e-6:
            raise ModelError(
                f"PiecewiseUniform: probs must run from 0 to 1, not from {format_number(probs[0])} to "
                f"{format_number(probs[-1])}; for quantiles without end points use sy.Forecast"
            )
        self._set_knots(probs / probs[-1], values)

    def _compute_breakpoints(self, level: float) -> np.ndarray:
        """Also divide a segment that spans orders of magnitude geometrically, so that a logarithm is smooth."""
        ratio, breakpoints = 2.0 if level >= 1 else 4.0, [self._probs]
        for sign in (1.0, -1.0):
            magnitudes = sign * self._values[sign * self._values > 0]
            if len(magnitudes) > 1:
                pairs = np.sort([magnitudes[:-1], magnitudes[1:]], axis=0)
                for low, high in pairs[:, pairs[1] > ratio * pairs[0]].T:
                    low = max(low, 1e-12 * high)
                    step_count = math.ceil(math.log(high / low, ratio))
                    points = sign * low * (high / low) ** (np.arange(1, step_count) / step_count)
                    breakpoints.append(np.interp(points, self._values, self._probs))
        return np.unique(np.concatenate(breakpoints))[1:-1]

    def mean(self) -> Any:
        return self._masses @ (self._values[:-1] + 0.5 * self._widths)

    def std(self) -> Any:
        offsets = self._values[:-1] + 0.5 * self._widths - self.mean()
        return np.sqrt(self._masses @ (offsets**2 + self._widths**2 / 12.0))
