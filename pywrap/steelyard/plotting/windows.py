"""The range and bins of a plot's horizontal axis, chosen so that heavy tails do not determine its scale."""

import math
from typing import NamedTuple

import numpy as np

from .quantity import PlottedQuantity

MAX_PLOTTED_BINS = 10_000


class Window(NamedTuple):
    """Bins over the central range of a scalar quantity."""

    edges: np.ndarray
    is_logarithmic: bool

    def compute_heights(self, quantity: PlottedQuantity) -> tuple[np.ndarray, float]:
        """The density along the axis as drawn, and the weight outside the window."""
        masses = quantity.compute_bin_masses(self.edges)
        return masses / np.diff(np.log10(self.edges) if self.is_logarithmic else self.edges), 1 - masses.sum()


def select_bin_count(quantity: PlottedQuantity) -> int:
    return round(min(max(2.5 * quantity.ess ** (1 / 3), 10), 80))


def select_window(quantity: PlottedQuantity, bins: int | None = None) -> Window:
    """Bins over the central 99.8%, or less if the tails reach far beyond the central 80%.

    A positive quantity that spans orders of magnitude gets a log axis, and integers get bins of integer width.
    """
    levels = np.array([0.001, 0.025, 0.1, 0.5, 0.9, 0.975, 0.999])
    quantiles = quantity.compute_quantiles(levels)[:, 0]
    if not np.isfinite(quantiles[2:5]).all():
        raise ValueError(f"{quantity.name!r} is infinite on too much of the weight to plot; transform or clip it")
    is_logarithmic = bool(not quantity.discrete and quantiles[0] > 0 and quantiles[5] / 20 > quantiles[3])
    first, outer_low, low, _, high, outer_high, last = (np.log10(quantiles) if is_logarithmic else quantiles).tolist()
    central_width = max(high - low, 5) if quantity.discrete else high - low
    if central_width > 0:
        # The 95% interval stays in view, and with it any minor mode, unless it is very far out.
        first = max(first, min(low - 2 * central_width, max(outer_low - central_width / 2, low - 10 * central_width)))
        last = min(last, max(high + 2 * central_width, min(outer_high + central_width / 2, high + 10 * central_width)))
    first, last = first if math.isfinite(first) else low, last if math.isfinite(last) else high
    if quantity.discrete:
        first, integer_count = math.floor(first), math.ceil(last) - math.floor(first) + 1
        bin_width = math.ceil(integer_count / (bins or 100))
        return Window(first - 0.5 + bin_width * np.arange(math.ceil(integer_count / bin_width) + 1.0), False)
    bins = bins or select_bin_count(quantity)
    if last - first < 4 * bins * math.ulp(last):
        margin = max(abs(last) / 100, 0.5)
        first, last = first - margin, last + margin
    edges = np.linspace(first, last, bins + 1)
    if is_logarithmic:
        with np.errstate(over="ignore"):
            edges = np.unique(np.minimum(10**edges, np.finfo(float).max))
    return Window(edges, is_logarithmic)


def extend_window(window: Window, required_values: list[float], low_quantile: float, is_discrete: bool) -> Window:
    """A single bin that covers `window` and `required_values`. `low_quantile` is the data's 0.1% quantile."""
    padding = 0.5 if is_discrete else 0
    first = min(window.edges[0], min(required_values) - padding)
    last = max(window.edges[-1], max(required_values) + padding)
    # One distant value, such as a sample's maximum, would compress the rest on a linear axis.
    is_stretched = last - first > 4 * (window.edges[-1] - window.edges[0])
    minimum = min(low_quantile, *required_values)
    if minimum > 0 and (window.is_logarithmic or is_stretched):
        return Window(np.array([minimum / 1.3, last * 1.3]), True)
    margin = 0 if is_discrete else (last - first) / 40
    return Window(np.array([first - margin, last + margin]), False)
