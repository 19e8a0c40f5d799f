"""Plots of the quantities of a weighted sample."""

import math
from typing import Any

import numpy as np

from .axes import MAX_PANELS, PRIOR_COLOR, as_axes, create_axes, create_panels, draw_literal_legend, get_first_axes
from .forest import draw_forest
from .quantity import PlottedQuantity, split_into_elements
from .windows import Window, select_window


def draw_quantities(
    quantities: list[PlottedQuantity],
    priors: list[PlottedQuantity | None],
    ax: Any,
    prob: float,
    bins: int | None,
    style: dict[str, Any],
) -> Any:
    """Draw a panel for each quantity, or one forest plot of all. Returns the Axes, or an array of several."""
    axes = None if ax is None else np.ravel(as_axes(ax))
    if len(quantities) > 1 and (len(quantities) > MAX_PANELS if axes is None else len(axes) == 1):
        return _draw_intervals(quantities, priors, None if axes is None else axes[0], prob, style)
    if axes is None and len(quantities) > 1:
        axes = create_panels(len(quantities))
    if axes is not None and len(axes) < len(quantities):
        raise ValueError(f"ax must be one Axes, or one for each of the {len(quantities)} quantities")
    for index, (quantity, prior) in enumerate(zip(quantities, priors, strict=True)):
        panel = None if axes is None else axes[index]
        if quantity.shape:
            panel = _draw_intervals([quantity], [prior], panel, prob, style)
        else:
            panel = _draw_marginal(quantity, prior, select_window(quantity, bins), get_first_axes(panel), prob, style)
    return axes if len(quantities) > 1 else panel


def _draw_intervals(
    quantities: list[PlottedQuantity], priors: list[PlottedQuantity | None], ax: Any, prob: float, style: dict[str, Any]
) -> Any:
    labels = [element.name for element in split_into_elements(quantities)]
    medians, lower, upper = np.hstack([each.compute_median_and_interval(prob) for each in quantities])
    ax = draw_forest(labels, medians, lower, upper, ax, **style)
    ax.set_xlabel(f"median and {100 * prob:.10g}% interval")
    if any(priors):
        prior_bounds = [
            prior.compute_median_and_interval(prob)[1:] if prior else np.full((2, each.width), np.nan)
            for each, prior in zip(quantities, priors, strict=True)
        ]
        # A vague prior may at most double the range of the axis.
        left, right = ax.get_xlim()
        low, high = np.hstack(prior_bounds).clip(1.5 * left - 0.5 * right, 1.5 * right - 0.5 * left)
        ax.hlines(range(len(labels)), low, high, PRIOR_COLOR, linewidth=6, alpha=0.25, zorder=1)
        ax.set_xlabel(f"{ax.get_xlabel()}; prior in grey")
    return ax


def _draw_histogram(quantity: PlottedQuantity, window: Window, ax: Any, **style: Any) -> tuple[np.ndarray, float, Any]:
    """Draw the bars of a histogram. Returns their heights, the weight outside them, and their colour."""
    heights, mass_outside = window.compute_heights(quantity)
    edges, widths = window.edges, np.diff(window.edges)
    if window.is_logarithmic:
        ax.set_xscale("log")
    if quantity.discrete and widths[0] == 1:
        bars = ax.bar(edges[:-1] + 0.5, heights, 0.8, alpha=0.6, **style)
        ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    else:
        bars = ax.bar(edges[:-1], heights, widths, align="edge", alpha=0.6, linewidth=0, **style)
    return heights, mass_outside, bars[0].get_facecolor()[:3]


def _draw_marginal(
    quantity: PlottedQuantity,
    prior: PlottedQuantity | None,
    window: Window,
    ax: Any,
    prob: float,
    style: dict[str, Any],
) -> Any:
    low, high = quantity.compute_median_and_interval(prob)[1:, 0].tolist()
    earlier_histogram_count = len(ax.containers)
    heights, mass_outside, color = _draw_histogram(quantity, window, ax, **style)
    if prior is not None:
        # A narrow prior may raise the axis to at most twice the posterior's peak.
        y_limit = max(ax.get_ylim()[1], 2 * heights.max())
        ax.stairs(window.compute_heights(prior)[0], window.edges, baseline=None, color=PRIOR_COLOR, label="prior")
        if ax.get_ylim()[1] > y_limit:
            ax.set_ylim(0, y_limit)

    def format_bound(bound: float) -> str:
        if quantity.discrete:
            return f"{bound:,.0f}"
        return quantity.format_value(bound, (abs(bound) if window.is_logarithmic else high - low) / 30)

    # The interval's height is in axes coordinates, so it does not affect the scale of the density.
    ax.plot(
        np.clip([low, high], window.edges[0], window.edges[-1]),
        [0.03 * (1 + earlier_histogram_count)] * 2,
        "|-",
        color=tuple(0.6 * channel for channel in color),
        linewidth=2,
        transform=ax.get_xaxis_transform(),
        label=f"{100 * prob:.10g}%: {format_bound(low)} to {format_bound(high)}",
    )
    if mass_outside > 0.005:
        ax.plot([], [], " ", label=f"{mass_outside:.1%} out of view", color=color)
    ax.set_xlabel(quantity.name, parse_math=False)
    ax.set_ylabel("probability" if quantity.discrete else "density per decade" if window.is_logarithmic else "density")
    ax.margins(y=0.25)
    draw_literal_legend(ax)
    return ax


def draw_band(quantity: PlottedQuantity, grid: np.ndarray, ax: Any, prob: float, style: dict[str, Any]) -> Any:
    order = grid.argsort(kind="stable")
    median, lower, upper = quantity.compute_median_and_interval(prob)[:, order]
    ax = get_first_axes(ax)
    (line,) = ax.plot(grid[order], median, **style)
    ax.fill_between(grid[order], lower, upper, color=line.get_color(), alpha=0.25, linewidth=0)
    ax.set_ylabel(f"{quantity.name}: median and {100 * prob:.10g}% band", parse_math=False)
    if ax.get_legend_handles_labels()[0]:
        draw_literal_legend(ax)
    return ax


def draw_pairs(elements: list[PlottedQuantity], weights: np.ndarray, axes: Any, bins: int) -> np.ndarray:
    count = len(elements)
    windows = [select_window(element, bins) for element in elements]
    if axes is None:
        axes = create_axes(count, count, *[2.6 if count < 4 else 1.8] * 2)
    elif np.shape(axes := as_axes(axes)) != (count, count):
        raise ValueError(f"axes must be a {count} by {count} grid, not of shape {np.shape(axes)}")
    # The first and last indices are for values outside the window.
    bin_indices = [
        window.edges.searchsorted(element.columns[:, 0], "right").astype(np.int32)
        for element, window in zip(elements, windows, strict=True)
    ]
    for (row, column), ax in np.ndenumerate(axes):
        x_window, y_window = windows[column], windows[row]
        if column > row:
            ax.set_visible(False)
            continue
        if column == row:
            _draw_histogram(elements[row], y_window, ax)
            ax.set_yticks([])
        else:
            shape = len(y_window.edges) + 1, len(x_window.edges) + 1
            mass = np.bincount(bin_indices[row] * shape[1] + bin_indices[column], weights, math.prod(shape))
            ax.pcolormesh(x_window.edges, y_window.edges, mass.reshape(shape)[1:-1, 1:-1], cmap="Blues", vmin=0)
            for axis, set_scale, index in ((ax.xaxis, ax.set_xscale, column), (ax.yaxis, ax.set_yscale, row)):
                set_scale("log" if windows[index].is_logarithmic else "linear")
                if elements[index].discrete:
                    axis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        ax.set_xlim(x_window.edges[0], x_window.edges[-1])
        ax.tick_params(which="both", labelbottom=row == count - 1, labelleft=column == 0, labelsize="small")
        ax.set_xlabel(elements[column].name if row == count - 1 else "", parse_math=False)
        ax.set_ylabel(elements[row].name if column == 0 and row else "", parse_math=False)
    return axes


def draw_weights(weights: np.ndarray, ess: float, title: str, ax: Any) -> Any:
    ax = get_first_axes(ax)
    ranks = np.unique(np.geomspace(1, len(weights), 400).round().astype(np.int64))
    cumulative_weights = np.sort(weights)[::-1].cumsum()[ranks - 1]
    ax.semilogx(ranks, cumulative_weights, label="this sample")
    ax.semilogx(ranks, ranks / len(weights), "--", color=PRIOR_COLOR, label="equal weights")
    ax.axvline(ess, color="C3", linestyle=":", label="effective sample size")
    ax.set(xlabel="number of particles, by descending weight", ylabel="fraction of the weight", ylim=(0, 1.03))
    ax.set_title(title, fontsize="small")
    draw_literal_legend(ax)
    return ax
