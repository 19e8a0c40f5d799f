"""The mean and standard deviation of a family that has no formula for them."""

from functools import partial
from typing import Any

import numpy as np

from ..errors import ModelError
from .callbacks import call_numerically
from .expressions import INF, NAN

MAX_TERMS = 2**24


def compute_moment(dist: Any, order: int) -> Any:
    """The mean for order 1, the standard deviation for order 2."""
    return call_numerically(partial(_compute_moment_numerically, order=order), dist)


def _compute_moment_numerically(dist: Any, order: int) -> Any:
    column_shape = (-1,) + (1,) * len(dist.batch_shape)
    centre = dist.ppf(0.5)
    offsets, weights, indices = (_enumerate_terms if dist.discrete else _build_quadrature)(dist, centre, column_shape)
    shift = np.sum(weights * offsets, axis=0)
    if order == 1:
        left, right = (index >= 1.0 for index in indices)
        return np.where(left & right, NAN, np.where(left, -INF, np.where(right, INF, centre + shift)))[()]
    unit = np.maximum(np.max(abs(offsets) * np.sqrt(weights), axis=0), 1e-300)
    standard_deviation = unit * np.sqrt(np.sum(np.square(np.sqrt(weights) * (offsets - shift) / unit), axis=0))
    return np.where(np.maximum(*indices) >= 0.5, INF, standard_deviation)[()]


def _build_quadrature(dist: Any, centre: Any, column_shape: tuple[int, ...]) -> tuple[Any, Any, list[Any]]:
    """Tanh-sinh nodes on each half of the quantile function, and the index of each tail.

    A tail of index i has quantiles that grow as q**-i, and a finite moment of order k if k i < 1.
    """
    step = 1 / 32
    t = np.arange(-6.0, 3.2, step).reshape(column_shape)
    fraction = 1.0 / (1.0 + np.exp(-np.pi * np.sinh(t)))
    q, weights = 0.5 * fraction, 0.5 * step * np.pi * np.cosh(t) * fraction * (1.0 - fraction)
    offsets, indices = [], []
    for quantile, is_overridden in (
        (dist.ppf, dist._overrides_method("ppf")),
        (dist.isf, dist._overrides_method("isf")),
    ):
        # Beyond the last accurate level, the tail is extrapolated as a power law.
        last = 2.0**-200 if is_overridden else 2.0**-42
        edge = quantile(last) - centre
        index = np.nan_to_num(np.log2(edge / (quantile(16.0 * last) - centre)) / 4.0)
        index = np.where(np.isinf(edge), INF, index)
        extrapolated = edge * (last / q) ** np.minimum(index, 1.0)
        offsets.append(np.where(q < last, extrapolated, quantile(np.maximum(q, last)) - centre))
        indices.append(index + (1e-6 if is_overridden else 2e-3))
    return np.concatenate(offsets), np.concatenate([weights, weights]), indices


def _enumerate_terms(dist: Any, centre: Any, column_shape: tuple[int, ...]) -> tuple[Any, Any, list[Any]]:
    values = _build_lattice(dist, centre, column_shape) if dist._atoms is None else dist._atoms.reshape(column_shape)
    weights = np.exp(dist.logpdf(values))
    return values - centre, weights / weights.sum(axis=0), [np.float64(0.0)] * 2


def _build_lattice(dist: Any, centre: Any, column_shape: tuple[int, ...]) -> Any:
    first, last = dist.ppf(1e-18), dist.isf(1e-18 if dist._overrides_method("isf") else 2.0**-52)
    count = np.max(np.nan_to_num(last - first), initial=0.0) + 1.0
    if count * np.size(centre) > MAX_TERMS:
        raise ModelError(
            f"the moments of {dist!r} are a sum of over {MAX_TERMS:,} terms; estimate them from its `sample`"
        )
    return first + np.arange(count).reshape(column_shape)
