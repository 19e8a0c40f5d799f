"""Validates the arguments of the plot methods, and passes the quantities to `plotting`."""

from collections.abc import Iterable
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..index_order import has_index
from ..labels import Axis, as_labels
from ..plotting.forest import draw_forest, draw_group_forest
from ..plotting.quantity import PlottedQuantity, split_into_elements
from ..plotting.sample_plots import draw_band, draw_pairs, draw_quantities, draw_weights
from ..plotting.windows import MAX_PLOTTED_BINS
from .arrays import as_count, as_floats
from .diagnostics import Diagnostics
from .quantiles import compute_bin_masses, compute_quantiles, get_interval_levels
from .quantity import Quantity
from .statistics import Statistics, Values
from .summary import format_weight_diagnostics, iterate_displayed_elements
from .table import format_to_precision

DEFAULT_PAIR_PLOT_SIZE, MAX_PAIR_PLOT_SIZE, MAX_PAIR_PLOT_BINS = 8, 16, 1000


class QuantityAdapter(Quantity):
    """A `Quantity` that implements the `PlottedQuantity` protocol."""

    __slots__ = ()

    @property
    def ess(self) -> float:
        return self.weights.totals.ess

    def compute_quantiles(self, levels: np.ndarray) -> np.ndarray:
        return compute_quantiles(self, levels)

    def compute_median_and_interval(self, prob: float) -> np.ndarray:
        return compute_quantiles(self, np.append(0.5, get_interval_levels(prob)))

    def compute_bin_masses(self, edges: np.ndarray) -> np.ndarray:
        return compute_bin_masses(self, edges)

    def format_value(self, value: float, precision: float) -> str:
        return format_to_precision(value, precision)


def _adapt_quantity(quantity: Quantity) -> PlottedQuantity:
    values = quantity.columns.reshape(len(quantity.columns), *quantity.shape)
    return QuantityAdapter(quantity.name, values, quantity.weights, quantity.coords)


def mark_collapse(sample: Diagnostics, axes: Any) -> Any:
    """Write a warning on each of `axes` if the sample has collapsed, and return `axes`."""
    if sample.collapsed:
        for ax in np.ravel(axes):
            ax.set_title(f"collapsed: ESS {sample.ess:.1f}", loc="right", color="C3", fontsize="small")
    return axes


def plot_quantities(
    sample: Diagnostics,
    x: Values | None,
    ax: Any,
    prior: Statistics | None,
    prob: float,
    bins: int | None,
    **style: Any,
) -> Any:
    bins = None if bins is None else as_count(bins, "bins", MAX_PLOTTED_BINS)
    if prior is not None and not (x is None or isinstance(x, str)):
        raise ValueError("the prior can be drawn only for a name; record() the quantity in the model")
    quantities = [_adapt_quantity(sample._get_quantity(each)) for each in (sample.names if x is None else [x])]
    quantities = [quantity for quantity in quantities if quantity.width]
    if not quantities:
        raise ValueError("there is nothing to plot: the quantity has no elements")
    # With x=None, a quantity that was assigned after the fit is drawn without a prior.
    priors = [
        None
        if prior is None or (x is None and each.name not in prior)
        else _adapt_quantity(prior._get_quantity(each.name))
        for each in quantities
    ]
    return mark_collapse(sample, draw_quantities(quantities, priors, ax, prob, bins, style))


def plot_band(sample: Diagnostics, grid: ArrayLike, y: Values, ax: Any, prob: float, **style: Any) -> Any:
    quantity, grid = _adapt_quantity(sample._get_quantity(y, "y")), as_floats(grid, "grid")
    if grid.ndim != 1 or not grid.size or quantity.shape != grid.shape:
        raise ValueError(
            f"{quantity.name!r} must have a value at each point of a one-dimensional grid, but its shape is "
            f"{quantity.shape} for each particle and the grid's is {grid.shape}"
        )
    return mark_collapse(sample, draw_band(quantity, grid, ax, prob, style))


def plot_groups(
    sample: Diagnostics,
    x: Values,
    ax: Any,
    estimates: Any,
    errors: Any,
    footer: dict[str, Values | None],
    prob: float,
    color: Any,
) -> Any:
    """See `Presentation.plot_forest`. `footer` holds its arguments `pooled` and `predicted`."""
    quantity, levels = sample._get_quantity(x), np.append(0.5, get_interval_levels(prob))
    if not quantity.shape or not quantity.width:
        raise ValueError(
            f"plot_forest needs a quantity with elements, but {quantity.name!r} has shape {quantity.shape}"
        )
    own_rows, footer_rows = None, []
    if estimates is not None:
        own_errors = 0.0 if errors is None else _align_rows(errors, "errors", quantity)
        scores = np.array([0, -1, 1])[:, None] * NormalDist().inv_cdf(min(levels[2], 1 - 1e-16))
        own_rows = _align_rows(estimates, "estimates", quantity) + scores * own_errors
    elif errors is not None:
        raise ValueError("errors are the standard errors of estimates, so pass both")
    for argument, values in footer.items():
        scalar = None if values is None else sample._get_quantity(values, argument)
        if scalar is not None and scalar.width != 1:
            raise ValueError(f"{argument} must have one value for each particle, but has shape {scalar.shape}")
        footer_rows.append(None if scalar is None else compute_quantiles(scalar, levels)[:, 0])
    names, rows = list(map(quantity.format_index, range(quantity.width))), compute_quantiles(quantity, levels)
    ax = draw_group_forest(names, rows, own_rows, footer_rows[0], footer_rows[1], ax, color)
    ax.set_xlabel(f"{quantity.name}: median and {100 * prob:.10g}% interval", parse_math=False)
    return mark_collapse(sample, ax)


def _align_rows(column: Any, argument: str, quantity: Quantity) -> np.ndarray:
    """A number for each element. A pandas Series is matched by label, unless it has the default index."""
    values = as_floats(column, argument).ravel()
    if has_index(column) and len(quantity.coords) == len(quantity.shape) == 1:
        index, labels = Axis(argument, tuple(as_labels(column.index, argument))), quantity.coords[0].labels
        is_default = type(column.index).__name__ == "RangeIndex" and column.index.name is None
        if not is_default and (index.find_indices(labels) >= 0).any():
            return values[index.require_indices(labels)]
    if len(values) != quantity.width:
        raise ValueError(f"{argument} must have a number for each of the {quantity.width} rows, not {len(values)}")
    return values


def plot_pairs(sample: Diagnostics, names: tuple[str, ...], axes: Any, bins: int) -> np.ndarray:
    quantities = [sample._get_quantity(name) for name in names or sample.names]
    if not names:
        quantities = list(iterate_displayed_elements(quantities, DEFAULT_PAIR_PLOT_SIZE))
    elements = split_into_elements([_adapt_quantity(quantity) for quantity in quantities])
    if not 1 <= len(elements) <= MAX_PAIR_PLOT_SIZE:
        raise ValueError(
            f"plot_pairs takes 1 to {MAX_PAIR_PLOT_SIZE} scalars, not {len(elements)}; name elements, as in 'b[0]'"
        )
    return draw_pairs(elements, sample.weights, axes, as_count(bins, "bins", MAX_PAIR_PLOT_BINS))


def plot_weights(sample: Diagnostics, ax: Any) -> Any:
    return draw_weights(sample.weights, sample.ess, format_weight_diagnostics(sample), ax)


def plot_forest(
    labels: Iterable[Any],
    centres: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    ax: Any = None,
    *,
    color: Any = None,
    label: str | None = None,
) -> Any:
    """Draw a dot and a line for each label, from the top down.

    An interval far longer than the others ends in an arrow. A row of NaN, such as a failed fit, stays empty.

    Parameters
    ----------
    labels : iterable
        Of more than 60, or more than `ax` can fit, evenly spaced ones are shown.
    centres, lower, upper : array_like
        One number for each label.
    ax : matplotlib.axes.Axes, optional
    color, label : optional
        As in matplotlib.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> ax = plot_forest(["north", "south"], [1.0, 2.0], [0.5, 1.2], [1.6, 2.9])
    >>> [text.get_text() for text in ax.get_yticklabels()]
    ['north', 'south']
    """
    names = [str(name) for name in labels]
    centres, lower, upper = as_floats(centres, "centres"), as_floats(lower, "lower"), as_floats(upper, "upper")
    if not names or not centres.shape == lower.shape == upper.shape == (len(names),):
        raise ValueError(
            f"centres, lower and upper need one number for each of the {len(names)} labels (at least one), "
            f"not shapes {centres.shape}, {lower.shape} and {upper.shape}"
        )
    return draw_forest(names, centres, lower, upper, ax, color=color, label=label)
