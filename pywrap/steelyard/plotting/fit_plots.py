"""Draws a fitted distribution over what was observed.

A `Curve` gives a function's values at some x for each of many equally weighted posterior draws, draws first.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .quantity import PlottedQuantity
from .ticks import format_distinct_ticks, format_tick
from .windows import Window

Curve = Callable[[np.ndarray], np.ndarray]

_GRID_SIZE = 200
# Fewer points than this are drawn as a rug plot.
_MIN_HISTOGRAM_SIZE = 30
_MAX_LABELLED_EDGES = 16
# Bars whose heights differ by more than this ratio get a log axis, on which the tail is visible.
_MAX_LINEAR_RATIO = 50
_OBSERVED_COLOR = "0.25"
_LINE_STYLES: dict[str, Any] = {
    "dots": {"ls": "", "marker": "o", "ms": 4},
    "steps": {"drawstyle": "steps-post"},
    "line": {},
}
_BAR_STYLE = {"color": "0.8", "linewidth": 0, "zorder": 0}
_SUPPRESSED_STYLE = {"fill": False, "hatch": "///", "edgecolor": "0.6", "zorder": 0, "label": "suppressed: its range"}


class ObservedCdf(NamedTuple):
    """What is known of an observed cdf: a line of (values, levels), dots of the same, and a mean and sd."""

    line: tuple[np.ndarray, np.ndarray] | None = None
    dots: tuple[np.ndarray, np.ndarray] | None = None
    mean: float | None = None
    sd: float | None = None
    # The cdf is conditional on a value in this range.
    truncation: tuple[float, float] = (-np.inf, np.inf)


class FitPlot(NamedTuple):
    """The fit is drawn as the mean of a curve, in a pointwise band between the quantiles at `band_levels`."""

    ax: Any
    band_levels: np.ndarray
    color: Any
    label: str | None

    def draw_points(self, observed: PlottedQuantity, window: Window, density: Curve) -> None:
        """A histogram of the points, under the fitted density or probabilities."""
        ax, edges, values = self.ax, window.edges, observed.columns[:, 0]
        heights, mass_outside = window.compute_heights(observed)
        label = "observed" + f" ({mass_outside:.1%} out of view)" * bool(mass_outside > 0.0005)
        has_unit_bins = observed.discrete and edges[1] - edges[0] == 1
        is_rug = len(values) < _MIN_HISTOGRAM_SIZE and not has_unit_bins
        if is_rug:
            rug_heights = np.full(len(values), 0.03)
            ax.plot(
                values,
                rug_heights,
                "|",
                color=_OBSERVED_COLOR,
                markersize=12,
                transform=ax.get_xaxis_transform(),
                label=label,
            )
        else:
            ax.bar(
                (edges[:-1] + edges[1:]) / 2,
                heights,
                np.diff(edges) * (0.8 if has_unit_bins else 1),
                label=label,
                **_BAR_STYLE,
            )
        x = self._set_x_axis(window, observed.discrete)
        # Per decade, the density is p(x) dx / d log10(x).
        curves = density(x) * (x * np.log(10) if window.is_logarithmic else 1)
        mean_curve = self._draw_fitted(x, curves, "dots" if has_unit_bins else "line")
        # A pole of the density must not determine the range of the axis.
        y_limit = 2 * max(np.quantile(mean_curve[np.isfinite(mean_curve)], 0.98), 0 if is_rug else heights.max())
        ax.set_ylim(0, min(1.2 * ax.get_ylim()[1], y_limit or 1))
        if window.is_logarithmic and not is_rug:
            self._reveal_tail(heights)
        ax.set_ylabel(
            "probability" if observed.discrete else "density per decade" if window.is_logarithmic else "density"
        )

    def draw_bins(
        self, edges: np.ndarray, fraction_bounds: np.ndarray, probabilities: np.ndarray, mean: float | None
    ) -> None:
        """Observed and fitted fractions. Each bin gets the same width, so that open and wide ones fit.

        The two rows of `fraction_bounds` are equal except for a suppressed count, which is drawn as its range.
        """
        ax, positions, (minimum, maximum) = self.ax, np.arange(len(edges) - 1) + 0.5, fraction_bounds
        is_known = minimum == maximum
        ax.bar(positions[is_known], minimum[is_known], 0.92, label="observed", **_BAR_STYLE)
        if not is_known.all():
            # A count without an upper limit must not determine the range of the axis.
            heights = np.minimum(maximum, 1.1 * max(minimum.max(), probabilities.mean(axis=0).max())) - minimum
            ax.bar(positions[~is_known], heights[~is_known], 0.92, minimum[~is_known], **_SUPPRESSED_STYLE)
        if mean is not None:
            index = int(np.clip(edges.searchsorted(mean) - 1, 0, len(positions) - 1))
            width = edges[index + 1] - edges[index]
            position = index + ((mean - edges[index]) / width if np.isfinite(width) else 0.5)
            ax.axvline(position, color=_OBSERVED_COLOR, linestyle=":", label=f"observed mean, {mean:,.6g}")
        self._draw_fitted(positions, probabilities, "dots")
        step = -(-len(edges) // _MAX_LABELLED_EDGES)
        texts = format_distinct_ticks(edges[::step].tolist())
        rotation = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if len("".join(texts)) > 30 else {}
        ax.set_xticks(np.arange(len(edges))[::step], texts, **rotation)
        ax.margins(y=0.25 if is_known.all() and mean is None else 0.4)
        if ax.get_yscale() == "linear":
            ax.set_ylim(bottom=0)
        self._reveal_tail(minimum[is_known])
        ax.set_ylabel("fraction in the bin")

    def _reveal_tail(self, heights: np.ndarray) -> None:
        """Make the y axis logarithmic if the lowest bars would be invisible on a linear one."""
        heights = heights[heights > 0]
        if len(heights) and (ratio := heights.max() / heights.min()) > _MAX_LINEAR_RATIO:
            top = max(self.ax.get_ylim()[1], heights.max() * ratio**0.3)
            self.ax.set_ylim(heights.min() / 3, top)
            self.ax.set_yscale("log")
            self.ax.yaxis.set_major_formatter(lambda value, _: format_tick(value))

    def draw_cdf(self, observed: ObservedCdf, window: Window, cdf: Curve, discrete: bool) -> None:
        """Observed quantiles against the fitted cdf."""
        ax = self.ax
        if observed.line is not None:
            ax.plot(*observed.line, color=_OBSERVED_COLOR, linewidth=1, label="observed")
        if observed.dots is not None:
            ax.plot(*observed.dots, "o", color=_OBSERVED_COLOR, markersize=4, zorder=3, label="observed")
        if observed.mean is not None:
            ax.axvline(observed.mean, color=_OBSERVED_COLOR, linestyle=":", label="observed mean")
            if observed.sd is not None:
                ax.axvspan(
                    observed.mean - observed.sd,
                    observed.mean + observed.sd,
                    alpha=0.3,
                    label="± observed sd",
                    **_BAR_STYLE,
                )
        x = self._set_x_axis(window, discrete)
        self._draw_fitted(x, cdf(x), "steps" if discrete else "line")
        lower, upper = observed.truncation
        limits = [f"above {lower:.4g}"] * (lower > -np.inf) + [f"up to {upper:.4g}"] * (upper < np.inf)
        condition = f",\ngiven a value {' and '.join(limits)}" if limits else ""
        ax.set(ylim=(-0.03, 1.03), ylabel=f"cumulative probability{condition}")

    def _set_x_axis(self, window: Window, discrete: bool) -> np.ndarray:
        """Set the x axis to the window, and return points across it."""
        first, last = window.edges[[0, -1]]
        if window.is_logarithmic:
            self.ax.set_xscale("log")
            self.ax.xaxis.set_major_formatter(lambda value, _: format_tick(value))
        self.ax.set_xlim(first, last)
        if discrete and not window.is_logarithmic:
            self.ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
            return np.unique(np.linspace(first + 0.5, last - 0.5, _GRID_SIZE).round())
        return (np.geomspace if window.is_logarithmic else np.linspace)(first, last, 2 * _GRID_SIZE + 1)[1::2]

    def _draw_fitted(self, x: np.ndarray, curves: np.ndarray, line_style: str) -> np.ndarray:
        mean_curve = curves.mean(axis=0)
        low, high = np.quantile(curves, self.band_levels, axis=0, method="inverted_cdf")
        label = f"fitted, with {100 * np.ptp(self.band_levels):.10g}% band" if self.label is None else self.label
        color = self.ax.plot(x, mean_curve, color=self.color, label=label, **_LINE_STYLES[line_style])[0].get_color()
        if line_style == "dots":
            self.ax.vlines(x, low, high, color)
        else:
            step = "post" if line_style == "steps" else None
            self.ax.fill_between(x, low, high, color=color, alpha=0.25, linewidth=0, step=step)
        return mean_curve


class SurvivalPlot(FitPlot):
    """Draws the complement of each cdf, with the observed and the fitted curve of a group in one colour."""

    __slots__ = ()

    def draw_cdf(self, observed: ObservedCdf, window: Window, cdf: Curve, discrete: bool) -> None:
        assert observed.line is not None
        ax, (values, levels), (lower, upper) = self.ax, observed.line, observed.truncation
        # The axis covers the groups that are already drawn too.
        limits = [*window.edges[[0, -1]], *(ax.get_xlim() if ax.lines else ())]
        x = self._set_x_axis(Window(np.array([min(limits), max(limits)]), False), discrete)
        x = x[(x >= window.edges[0]) & (x <= window.edges[-1])]
        color = ax.plot(values, 1 - levels, linewidth=0.9)[0].get_color()
        condition = f", given {lower:.4g} to {upper:.4g}" * ((lower, upper) != (-np.inf, np.inf))
        plot = self._replace(color=color, label=f"{self.label}{condition}")
        plot._draw_fitted(x, 1 - cdf(x), "steps" if discrete else "line")
        ax.set(ylim=(0, 1.03), ylabel="survival probability")


def draw_residuals(ax: Any, fitted: np.ndarray, observed: np.ndarray, name: str, **style: Any) -> Any:
    """A dot for each point, and a line through the means of bins with equal counts."""
    residuals = observed - fitted
    ax.axhline(0, color="0.6", linewidth=0.8)
    ax.plot(fitted, residuals, "o", markersize=3, markeredgewidth=0, alpha=0.7 if len(fitted) < 500 else 0.3, **style)
    if (bin_count := min(len(fitted) // 20, 12)) > 1 and np.ptp(fitted):
        # Equal fitted values share a bin, so that the order of the rows cannot create a trend.
        indices = np.quantile(fitted, np.arange(1, bin_count) / bin_count).searchsorted(fitted)
        means = [[each[indices == index].mean() for index in np.unique(indices)] for each in (fitted, residuals)]
        ax.plot(*means, color=_OBSERVED_COLOR, linewidth=1.5)
    ax.set_xlabel(f"fitted {name}", parse_math=False)
    ax.set_ylabel("observed - fitted")
    return ax
