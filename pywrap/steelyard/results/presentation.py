"""The methods that print or plot a weighted sample."""

from typing import Any

from numpy.typing import ArrayLike

from . import plots
from .arrays import as_flag
from .diagnostics import Diagnostics
from .statistics import Statistics, Values
from .summary import SummaryTable, build_summary_table


class Presentation(Diagnostics):
    """The part of `WeightedSample` that makes tables and plots."""

    def _sample_prior(self) -> Statistics:
        raise ValueError("prior=True needs a Posterior with its model; pass a sample of the prior instead")

    def summary(self, prob: float = 0.95) -> SummaryTable:
        """A table of each quantity's mean, sd, `prob` interval and Monte Carlo error, with the diagnostics.

        Examples
        --------
        >>> from steelyard.results import WeightedSample
        >>> WeightedSample({"x": [1, 2, 5]}, weights=[1, 2, 1]).summary()["x", "mean"]
        2.5
        """
        return build_summary_table(self, prob)

    def __repr__(self) -> str:
        return repr(build_summary_table(self, is_brief=True))

    def _repr_html_(self) -> str:
        return build_summary_table(self, is_brief=True)._repr_html_()

    def plot(
        self,
        x: Values | None = None,
        ax: Any = None,
        *,
        prob: float = 0.95,
        bins: int | None = None,
        prior: bool | Statistics = False,
        color: Any = None,
        label: str | None = None,
    ) -> Any:
        """Draw a weighted histogram with an interval: bars for integers, and a forest plot for a vector.

        Parameters
        ----------
        x : str or array_like, optional
            A name, an element such as "beta[2]", or an array with one row per particle. By default each
            quantity gets a panel; they share one forest plot if there are over 12, or `ax` is one Axes.
        ax : Axes or array of Axes, optional
        prob : float
            The probability of the equal-tailed interval.
        bins : int, optional
            By default it grows with the effective sample size.
        prior : bool or WeightedSample
            Overlay the model's prior, or this sample of it.
        color, label : optional
            As in matplotlib, to distinguish several samples on one Axes.

        Returns
        -------
        Axes, or an array of them if there are several panels

        Examples
        --------
        >>> from steelyard.results import WeightedSample
        >>> WeightedSample({"die": [1, 2, 3]}, weights=[1, 2, 1]).plot().get_ylabel()
        'probability'
        """
        if isinstance(prior, Statistics):
            overlay: Statistics | None = prior
        else:
            overlay = self._sample_prior() if prior is not None and as_flag(prior, "prior") else None
        return plots.plot_quantities(self, x, ax, overlay, prob, bins, color=color, label=label)

    def plot_band(
        self,
        grid: ArrayLike,
        y: Values,
        ax: Any = None,
        *,
        prob: float = 0.95,
        color: Any = None,
        label: str | None = None,
    ) -> Any:
        """Draw a curve, such as a regression line or a survival function, as its median in a pointwise band.

        Parameters
        ----------
        grid : array_like
            The positions on the horizontal axis, in any order.
        y : str or array_like
            A name, or an array with a row for each particle and a column for each position.
        ax : Axes, optional
        prob : float
            The probability of the equal-tailed interval at each position.
        color, label : optional
            As in matplotlib.

        Returns
        -------
        Axes

        Examples
        --------
        >>> from steelyard.results import WeightedSample
        >>> WeightedSample({"y": [[0, 1], [0, 2], [0, 4]]}).plot_band([0, 1], "y").lines[0].get_ydata()
        array([0., 2.])
        """
        return plots.plot_band(self, grid, y, ax, prob, color=color, label=label)

    def plot_forest(
        self,
        x: Values,
        ax: Any = None,
        *,
        estimates: ArrayLike | None = None,
        errors: ArrayLike | None = None,
        pooled: Values | None = None,
        predicted: Values | None = None,
        prob: float = 0.95,
        color: Any = None,
    ) -> Any:
        """Draw the forest plot of a meta-analysis or a hierarchical model, with the figures beside each row.

        Parameters
        ----------
        x : str or array_like
            The groups' effects. Each row shows its label, median and interval.
        ax : Axes, optional
        estimates, errors : array_like, optional
            Each group's own estimate and its standard error. A Series indexed by the labels is matched by label.
        pooled : str or array_like, optional
            A scalar quantity to draw as a diamond.
        predicted : str or array_like, optional
            The effect in a new group, as from `predict`, to draw as a prediction interval.
        prob : float
            The probability of the equal-tailed intervals.
        color : optional
            As in matplotlib.

        Returns
        -------
        Axes
        """
        footer = {"pooled": pooled, "predicted": predicted}
        return plots.plot_groups(self, x, ax, estimates, errors, footer, prob, color)

    def plot_pairs(self, *names: str, axes: Any = None, bins: int = 40) -> Any:
        """Draw a weighted histogram of each pair of scalars, with their marginals on the diagonal.

        Parameters
        ----------
        *names : str
            Quantities or elements, 16 scalars at most. By default, the first 8.
        axes : square array of Axes, optional
        bins : int

        Returns
        -------
        square array of Axes
        """
        return plots.plot_pairs(self, names, axes, bins)

    def plot_weights(self, ax: Any = None) -> Any:
        """Draw the cumulative fraction of the weight in the largest weights, and return the Axes."""
        return plots.plot_weights(self, ax)
