"""The categorical distribution."""

from typing import Any, ClassVar

import numpy as np

from ..graph import Node, RandomNodeFactory, Shape, multiply_zero_absorbing
from ..graph.searching import count_below, get_entry
from .counts import CountDistribution
from .expressions import NAN, is_operation, log, mask_invalid, propagate_nan, restrict_support, select
from .parameters import PROBABILITY, SUM_TOLERANCE, require_unit_sum, require_vector

# Up to this many categories, a sum of indicators is faster than a gather.
_MAX_INDICATOR_CATEGORIES = 32


def normalize_probabilities(probs: Any) -> Any:
    """Probabilities that sum to 1 exactly, or NaN if any is negative or their sum is far from 1."""
    return probs / _compute_checked_sum(probs)


def _compute_checked_sum(probs: Any) -> Any:
    total = np.sum(mask_invalid(probs), axis=-1, keepdims=True)
    return select(abs(total - 1.0) > SUM_TOLERANCE, NAN, total)


def compute_log_probabilities(probs: Any) -> Any:
    return log(probs) - log(_compute_checked_sum(probs))


def _select_by_indicators(table: Node, k: Any) -> Any:
    """`get_entry` for constant k, as a sum over the columns."""
    return sum(
        (multiply_zero_absorbing((k == i) + propagate_nan(k), table[..., i]) for i in range(table.shape[-1])), 0.0
    )


def draw_category(noise: RandomNodeFactory, probs: Any, shape: Shape) -> Any:
    # Scaled by the rounded sum, the uniform draw never exceeds the edge of the last possible category.
    edges = np.cumsum(normalize_probabilities(probs), axis=-1)
    return count_below(edges, noise.uniform(shape) * edges[..., -1])


class Categorical(CountDistribution):
    """The value k with probability ``probs[k]``, for k from 0 to ``len(probs) - 1``.

    Examples
    --------
    >>> print(Categorical([0.5, 0.25, 0.25]).cdf(1))
    0.75
    """

    parameter_ndim: ClassVar[dict[str, int]] = {"probs": 1}
    probs: Any

    def __init__(self, probs: Any) -> None:
        self._store_parameters(probs=(probs, PROBABILITY))
        require_vector(self.probs, "Categorical: probs")
        require_unit_sum(self.probs, "Categorical: probs")

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, self.probs.shape[-1] - 1.0

    def logpdf(self, x: Any) -> Any:
        last, log_probs = self.support[1], compute_log_probabilities(self.probs)
        use_indicators = (
            type(log_probs) is Node and type(x) is not Node and np.size(x) > last + 1 <= _MAX_INDICATOR_CATEGORIES
        )
        if use_indicators and log_probs.ndim == 1:
            # The indicators fold to counts.
            value = _select_by_indicators(log_probs, x)
        elif use_indicators and np.size(x) * (last + 1) == self.probs.size and is_operation(log(self.probs), "log"):
            # Column by column, so that the table is never materialized, and one logarithm suffices.
            value = log(_select_by_indicators(self.probs, x) / _compute_checked_sum(self.probs)[..., 0])
        else:
            value = get_entry(log_probs, np.floor(np.clip(x, 0.0, last)))
        return restrict_support(x, 0.0, last, value, integer=True)

    def _build_tail_table(self, upper: bool) -> Any:
        probs = normalize_probabilities(self.probs)
        if not upper:
            return np.minimum(np.cumsum(probs, axis=-1), 1.0)
        shifted = np.concatenate([probs[..., 1:], 0.0 * probs[..., :1]], axis=-1)
        return np.minimum(np.cumsum(shifted[..., ::-1], axis=-1)[..., ::-1], 1.0)

    def _compute_interior_tail(self, k: Any, upper: bool, logarithm: bool) -> Any:
        tail = get_entry(self._build_tail_table(upper), k)
        if not logarithm:
            return tail
        return select(
            tail > 0.5, lambda: np.log1p(-get_entry(self._build_tail_table(not upper), k)), lambda: np.log(tail)
        )

    def _compute_quantile(self, q: Any, upper: bool) -> Any:
        return (
            count_below(-self._build_tail_table(True), -q) if upper else count_below(self._build_tail_table(False), q)
        )

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        return draw_category(noise, self.probs, shape)

    def mean(self) -> Any:
        return np.sum(normalize_probabilities(self.probs) * np.arange(self.probs.shape[-1]), axis=-1)

    def std(self) -> Any:
        offsets = np.arange(self.probs.shape[-1]) - np.expand_dims(self.mean(), -1)
        return np.sqrt(np.sum(normalize_probabilities(self.probs) * np.square(offsets), axis=-1))
