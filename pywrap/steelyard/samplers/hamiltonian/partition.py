"""A classifier that assigns each value of a model's quantities to one of several modes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..density import Density
from ..settings import Settings


class Signature(NamedTuple):
    """A robust location and scale of each element of the quantities in one mode."""

    locations: np.ndarray
    scales: np.ndarray


def stack_quantities(quantities: Sequence[np.ndarray]) -> np.ndarray:
    """A row for each element, and a column for each particle."""
    return np.concatenate([array.reshape(len(array), -1).T for array in quantities])


def compute_values(density: Density, points: np.ndarray) -> np.ndarray:
    return stack_quantities(density.compute_quantities(points, 1))


def fit_signature(values: np.ndarray) -> Signature:
    lower, median, upper = np.quantile(values, [0.16, 0.5, 0.84], axis=1, keepdims=True)
    scales = np.maximum(0.5 * (upper - lower), 1e-3 * values.std(axis=1, keepdims=True))
    return Signature(median, np.maximum(scales, 1e-9 * np.abs(median) + 1e-100))


def classify_values(signatures: Sequence[Signature], values: np.ndarray) -> np.ndarray:
    """The index of the likeliest mode of each column, under independent Student t densities."""
    losses = [
        np.nansum(2.5 * np.log1p(np.square((values - locations) / scales) / 4.0) + np.log(scales), axis=0)
        for locations, scales in signatures
    ]
    return np.argmin(losses, axis=0)


def is_in_part(signatures: Sequence[Signature], index: int, density: Density, points: np.ndarray) -> np.ndarray:
    return classify_values(signatures, compute_values(density, points)) == index


def are_confused(first: np.ndarray, second: np.ndarray, settings: Settings) -> bool:
    """Whether a classifier that is fitted to the even chains of two sets of values fails on the odd ones."""
    signatures = [fit_signature(values[:, ::2]) for values in (first, second)]
    rates = [np.mean(classify_values(signatures, values[:, 1::2]) != i) for i, values in enumerate((first, second))]
    return bool(max(rates) > settings.max_confusion_rate)
