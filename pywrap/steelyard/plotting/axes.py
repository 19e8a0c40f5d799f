"""Figures, axes and legends."""

import math
from typing import Any

import numpy as np

from ..extras import import_optional

MAX_PANELS = 12
PRIOR_COLOR = "0.45"


def create_axes(rows: int = 1, columns: int = 1, width: float = 5.0, height: float = 3.2) -> np.ndarray:
    """A new figure's grid of axes, each of the given size in inches."""
    pyplot = import_optional("matplotlib.pyplot", "plot")
    size = (width * columns, height * rows)
    return pyplot.subplots(rows, columns, figsize=size, squeeze=False, layout="constrained")[1]


def as_axes(argument: Any) -> np.ndarray:
    """An array of the user's Axes, in the shape that they came in."""
    axes, axes_type = np.asarray(argument, object), import_optional("matplotlib.axes", "plot").Axes
    if not axes.size or not all(isinstance(each, axes_type) for each in axes.flat):
        raise TypeError(f"matplotlib Axes are needed to draw on, not {argument!r:.60}")
    return axes


def draw_literal_legend(ax: Any, **options: Any) -> None:
    """A legend that has each label once, and reads no $ as mathematics."""
    entries = {label: handle for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)}
    for text in ax.legend(entries.values(), entries.keys(), frameon=False, fontsize="small", **options).get_texts():
        text.set_parse_math(False)


def create_panels(count: int) -> np.ndarray:
    """A vector of `count` axes in a new figure, in rows of at most three."""
    if count == 1:
        return create_axes()[0]
    columns = 2 if count == 4 else min(count, 3)
    axes = create_axes(math.ceil(count / columns), columns, 4.0, 2.9).ravel()
    for unused in axes[count:]:
        unused.remove()
    return axes[:count]


def get_first_axes(ax: Any) -> Any:
    """The first of the user's Axes, or a new one if `ax` is None."""
    return (create_axes() if ax is None else as_axes(ax)).flat[0]
