"""The interface through which the plots read a weighted quantity."""

from typing import Protocol, Self

import numpy as np


class PlottedQuantity(Protocol):
    """Weighted values, with a row of `columns` for each particle and a column for each of `width` elements."""

    name: str
    shape: tuple[int, ...]
    columns: np.ndarray

    @property
    def width(self) -> int: ...

    @property
    def discrete(self) -> bool: ...

    @property
    def ess(self) -> float: ...

    def get_element(self, element: int) -> Self: ...

    def compute_quantiles(self, levels: np.ndarray) -> np.ndarray:
        """A row for each level and a column for each element."""

    def compute_median_and_interval(self, prob: float) -> np.ndarray:
        """The rows median, lower and upper, for the equal-tailed interval of probability `prob`."""

    def compute_bin_masses(self, edges: np.ndarray) -> np.ndarray:
        """The probability of each bin, for a scalar quantity."""

    def format_value(self, value: float, precision: float) -> str: ...


def split_into_elements(quantities: list[PlottedQuantity]) -> list[PlottedQuantity]:
    return [quantity.get_element(element) for quantity in quantities for element in range(quantity.width)]
