"""Forest plots: a centre and an interval on each row."""

from typing import Any

import numpy as np

from .axes import create_axes, draw_literal_legend

MAX_LABELLED_ROWS = 60
_LABEL_HEIGHT_INCHES = 0.15


def draw_forest(
    names: list[str], centres: np.ndarray, lower: np.ndarray, upper: np.ndarray, ax: Any, **style: Any
) -> Any:
    """Draw a row for each name, from the top down, on `ax` or on new Axes if it is None."""
    if ax is None:
        ax = create_axes(height=1.0 + 0.22 * min(len(names), MAX_LABELLED_ROWS))[0, 0]
    left, right = _compute_limits(centres, lower, upper)
    rows, is_dense = np.arange(len(names)), len(names) > MAX_LABELLED_ROWS
    (dots,) = ax.plot(centres, rows, "o", markersize=2 if is_dense else 4, **style)
    color = dots.get_color()
    ax.hlines(rows, lower.clip(left, right), upper.clip(left, right), color, linewidth=0.6 if is_dense else 1.5)
    for is_clipped, limit, arrow in ((lower < left, left, "<"), (upper > right, right, ">")):
        if is_clipped.any():
            ax.plot(np.full(is_clipped.sum(), limit), rows[is_clipped], arrow, markersize=5, color=color)
    label_capacity = min(MAX_LABELLED_ROWS, max(int(ax.bbox.height / ax.figure.dpi / _LABEL_HEIGHT_INCHES), 1))
    label_stride = -(-len(names) // label_capacity)
    ax.set_yticks(rows[::label_stride], names[::label_stride], parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
    return ax


def draw_group_forest(
    names: list[str],
    rows: np.ndarray,
    estimates: np.ndarray | None,
    pooled: np.ndarray | None,
    predicted: np.ndarray | None,
    ax: Any,
    color: Any,
) -> Any:
    """A forest plot with further rows and a column of figures. Each array holds centres, lower and upper bounds."""
    footer = {name: row for name, row in (("pooled", pooled), ("new group", predicted)) if row is not None}
    if ax is None:
        ax = create_axes(width=7.0, height=1.3 + 0.27 * min(len(names) + len(footer), MAX_LABELLED_ROWS))[0, 0]
    draw_forest(names, rows[0], rows[1], rows[2], ax, color=color, label="posterior")
    color, ticks = ax.lines[-1].get_color(), ax.get_yticks().astype(int)
    spacing = max(len(names) / MAX_LABELLED_ROWS, 1.0)
    if estimates is not None:
        y = np.arange(len(names)) - 0.28
        ax.plot(estimates[0], y, "s", color="0.55", markersize=3, label="own estimate")
        ax.hlines(y, estimates[1], estimates[2], "0.55", linewidth=0.8)
    positions = len(names) + spacing * (0.4 + np.arange(len(footer)))
    if pooled is not None:
        ax.fill(pooled[[1, 0, 2, 0]], positions[0] + spacing * np.array([0, 0.35, 0, -0.35]), color="0.15")
        ax.axvline(pooled[0], color="0.6", linewidth=0.8, linestyle=":", zorder=0)
    if predicted is not None:
        ax.hlines(positions[-1], predicted[1], predicted[2], color, linewidth=4)
    all_ticks = [*ticks, *positions]
    ax.set_yticks(all_ticks, [*(names[tick] for tick in ticks), *footer], parse_math=False)
    ax.set_ylim(all_ticks[-1] + 0.8 * spacing if footer else len(names) - 0.4, -0.9)
    table = np.array([*rows.T[ticks], *footer.values()])
    widths = table[:, 2] - table[:, 1]
    widths = widths[np.isfinite(widths) & (widths > 0)]
    decimals = max(1 - int(np.floor(np.log10(widths.min() / 2))), 0) if len(widths) else 0
    figures = ax.secondary_yaxis("right")
    figures.set_ticks(all_ticks, ["{:.{d}f} [{:.{d}f}, {:.{d}f}]".format(*row, d=decimals) for row in table])
    for each in (ax, figures):
        each.tick_params(axis="y", length=0)
        each.spines[["left", "right", "top"]].set_visible(False)
    if estimates is not None:
        draw_literal_legend(ax, loc="lower center", bbox_to_anchor=(0.5, 1.0), ncols=2)
    return ax


def _compute_limits(centres: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> tuple[float, float]:
    """The limits at which intervals are clipped: a few median lengths beyond the outermost centres."""
    finite_centres, is_bounded = centres[np.isfinite(centres)], np.isfinite(lower) & np.isfinite(upper)
    if not len(finite_centres):
        return -1.0, 1.0
    lengths = upper[is_bounded] - lower[is_bounded]
    median_length = np.median(lengths[lengths > 0]) if (lengths > 0).any() else 1.0
    margin = max(4 * median_length, np.ptp(finite_centres))
    return finite_centres.min() - margin, finite_centres.max() + margin
