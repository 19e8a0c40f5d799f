"""Matches the elements of labelled unknowns between two models, for `update` and `predict`."""

from typing import Any

import numpy as np

from ..errors import ModelError
from ..labels import Coords, format_labels
from ..modelling import Unknown


def find_label_indices(unknown: Unknown, fitted: Coords, fitted_shape: tuple[int, ...]) -> list[np.ndarray]:
    """For each labelled axis of `unknown`, the index of each label in `fitted`, or -1 for a new label.

    The list is empty where elements correspond by index. Raises if the two cannot be the same unknown.
    """
    coords, shape = unknown.coords, unknown.node.shape
    # A design matrix may be a frame in one model and an array in the other.
    if not (coords and fitted) and all(axis.is_fixed for axis in coords) and not _needs_labels(unknown, fitted):
        coords = fitted = ()
    if len(coords) != len(fitted) or any(
        new.name != old.name and not new.is_fixed for new, old in zip(coords, fitted, strict=True)
    ):
        raise ModelError(
            f"{unknown.label} has the labelled axes {[axis.name for axis in coords]}, "
            f"but was fitted with {[axis.name for axis in fitted]}"
        )
    if shape[len(coords) :] != fitted_shape[len(coords) :]:
        raise ModelError(
            f"{unknown.label} has shape {shape}, but was fitted with shape {fitted_shape}; "
            "give it coords= if its elements are groups that differ between data sets"
        )
    for new, old in zip(coords, fitted, strict=True):
        if new.is_fixed and (difference := sorted(set(new.labels) ^ set(old.labels), key=str)):
            raise ModelError(
                f"{unknown.label} must have the labels that it was fitted with, {format_labels(old.labels)}, "
                f"but {format_labels(difference)} are new or missing"
            )
    return [old.find_indices(new.labels) for new, old in zip(coords, fitted, strict=True)]


def _needs_labels(unknown: Unknown, fitted: Coords) -> bool:
    """Whether `fitted` came from `coords=`, and not from the header of a design matrix."""
    return any(axis.name != f"{unknown.name}_column" for axis in fitted)


def select_elements(value: Any, indices: list[np.ndarray], first_axis: int = 0) -> Any:
    """The outer selection of `indices` along consecutive axes of an array or a node."""
    for axis, axis_indices in enumerate(indices, first_axis):
        value = value[(slice(None),) * axis + (axis_indices,)]
    return value
