"""One quantity of a weighted sample, in the layout that the kernels read."""

from typing import Any, NoReturn, Self

import numpy as np

from .. import _core
from ..labels import Coords, format_element_index
from .arrays import as_columns
from .weights import Weights


class Quantity:
    """Values with a column for each element, their weights, and a name for error messages."""

    __slots__ = ("columns", "coords", "name", "shape", "weights")

    def __init__(self, name: str, values: np.ndarray, weights: Weights, coords: Coords = ()) -> None:
        self.name, self.weights, self.coords = name, weights, coords
        self.columns, self.shape = as_columns(values), values.shape[1:]

    @property
    def width(self) -> int:
        return self.columns.shape[1]

    @property
    def discrete(self) -> bool:
        return self.columns.dtype.kind != "f"

    def format_label(self, element: int) -> str:
        """Such as `effect[Acme]` or `cov[0, 1]`, for an element counted in C order."""
        return f"{self.name}[{self.format_index(element)}]" if self.shape else self.name

    def format_index(self, element: int) -> str:
        return format_element_index(self.coords, np.unravel_index(element, self.shape))

    def get_element(self, element: int) -> Self:
        return type(self)(self.format_label(element), self.columns[:, element], self.weights)

    def reshape_results(self, results: np.ndarray, leading_shape: tuple[int, ...] = ()) -> Any:
        """Results with the elements on their last axis, in the quantity's own shape; a float if scalar."""
        return results.reshape(leading_shape + self.shape) if leading_shape or self.shape else results.item()

    def find_bounds(self, element: int = 0) -> tuple[float, float]:
        """The minimum and maximum value of positive weight."""
        weights = self.weights
        minimum, maximum = _core.weights.find_bounds(
            weights.raw, weights.shift, self.columns[:, element], weights.select_thread_count()
        )
        if maximum != maximum:
            self.raise_nan_error(element)
        return minimum, maximum

    def raise_nan_error(self, element: int = 0) -> NoReturn:
        is_nan = np.isnan(self.columns[:, element]) & (self.weights.compute_normalized() > 0)
        raise UndefinedStatisticError(
            f"{self.format_label(element)!r} is NaN at particle {is_nan.argmax()}, which has positive weight; "
            "correct the formula, or give such particles zero weight with require() or reweight()"
        )


class UndefinedStatisticError(ValueError):
    """The statistic is undefined for the values of a quantity."""
