"""The statistics of a weighted sample."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..labels import Label, parse_element_index
from . import moments, quantiles
from .arrays import as_flag, as_particle_rows, as_read_only, move_particle_axis_last
from .quantity import Quantity
from .schema import NO_SCHEMA, Schema
from .weights import Weights

Values = str | ArrayLike


class Statistics:
    """The part of `WeightedSample` that holds the particles and computes their statistics.

    In each method `x` is a name, an element such as "beta[2]", or an array with one row per particle. The result
    is a float for a scalar quantity, and otherwise an array of the quantity's shape. Particles of weight zero
    have no effect.
    """

    _values: dict[str, np.ndarray]
    _weights: Weights
    _families: np.ndarray | None
    _weight_error: np.ndarray | None
    _schema: Schema = NO_SCHEMA

    def __len__(self) -> int:
        return len(self._weights)

    def __getitem__(self, name: str) -> np.ndarray:
        return as_read_only(self._get_values(name))

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def _ipython_key_completions_(self) -> list[str]:
        return list(self._values)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the quantities, in order."""
        return tuple(self._values)

    @cached_property
    def _normalized_weights(self) -> np.ndarray:
        return self._weights.compute_normalized()

    @cached_property
    def _normalized_log_weights(self) -> np.ndarray:
        return self._weights.compute_log_normalized()

    @property
    def weights(self) -> np.ndarray:
        """The weights, which sum to 1."""
        return as_read_only(self._normalized_weights)

    @property
    def log_weights(self) -> np.ndarray:
        """The logs of `weights`, without their underflow."""
        return as_read_only(self._normalized_log_weights)

    @property
    def families(self) -> np.ndarray | None:
        """A label for each particle, shared by those that depend on each other; None if none do."""
        return None if self._families is None else as_read_only(self._families)

    @property
    def weight_error(self) -> np.ndarray | None:
        """The estimated numerical error of each log weight; None if they are exact."""
        return None if self._weight_error is None else as_read_only(self._weight_error)

    def _get_schema(self) -> Schema:
        return self._schema

    def _set_schema(self, schema: Schema) -> Self:
        self._schema = schema
        return self

    def get_coords(self, name: str) -> dict[str, list[Label]]:
        """The name and labels of each labelled axis of a quantity, in order. It is empty if there are none."""
        self._get_values(name)
        return {axis.name: list(axis.labels) for axis in self._get_schema().coords.get(name, ())}

    def _get_values(self, name: str) -> np.ndarray:
        """The values of a quantity, or of an element such as `beta[2]`."""
        if isinstance(name, str):
            if name in self._values:
                return self._values[name]
            for base_name, values in self._values.items():
                if name.startswith(f"{base_name}[") and name.endswith("]"):
                    coords = self._get_schema().coords.get(base_name, ())
                    if index := parse_element_index(coords, values.shape[1:], name[len(base_name) + 1 : -1]):
                        return move_particle_axis_last(values)[index]
        raise KeyError(f"no quantity is called {name!r}; the sample has {list(self._values)[:50]}")

    def _get_quantity(self, x: Values, label: str = "x") -> Quantity:
        if isinstance(x, str):
            return Quantity(x, self._get_values(x), self._weights, self._get_schema().coords.get(x, ()))
        return Quantity(label, as_particle_rows(x, label, len(self._weights)), self._weights)

    @cached_property
    def _clusters(self) -> moments.Clusters | None:
        return None if self._families is None else moments.Clusters(self._families, self._weights)

    def _compute_moments(self, quantity: Quantity) -> moments.Moments:
        return moments.compute_moments(quantity, self._clusters, self._weight_error)

    def mean(self, x: Values) -> Any:
        """The weighted mean of `x`, a name or an array with one row per particle.

        Examples
        --------
        >>> from steelyard.results import WeightedSample
        >>> sample = WeightedSample({"x": [1, 2, 5]}, weights=[1, 2, 1])
        >>> sample.mean("x"), sample.mean(sample["x"] ** 2)
        (2.5, 8.5)
        """
        quantity = self._get_quantity(x)
        return quantity.reshape_results(moments.compute_means(quantity))

    def std(self, x: Values) -> Any:
        """The weighted standard deviation of `x`, √Σ w (x - mean)²."""
        quantity = self._get_quantity(x)
        return quantity.reshape_results(moments.compute_moments(quantity).sd)

    def mcse(self, x: Values) -> Any:
        """The Monte Carlo standard error of `mean(x)`.

        It allows for dependence within families and for numerical error in the weights. It is infinite if
        one particle or one family holds all the weight.
        """
        quantity = self._get_quantity(x)
        return quantity.reshape_results(self._compute_moments(quantity).mcse)

    def cov(self, x: Values, *others: Values) -> Any:
        """The weighted covariance matrix of all elements of the arguments; for one scalar, its variance.

        Examples
        --------
        >>> from steelyard.results import WeightedSample
        >>> WeightedSample({"a": [0, 2], "b": [4, 0]}).cov("a", "b")
        array([[ 1., -2.],
               [-2.,  4.]])
        """
        quantities = [self._get_quantity(each) for each in (x, *others)]
        matrix = moments.compute_covariance(quantities)
        return matrix if others or quantities[0].shape else matrix.item()

    def quantile(self, x: Values, q: ArrayLike) -> Any:
        """The smallest value of `x` whose cumulative weight reaches `q` (the inverted CDF).

        Parameters
        ----------
        x : str or array_like
        q : float or array_like
            Levels from 0 to 1. Their axes come first in the result.

        Examples
        --------
        >>> from steelyard.results import WeightedSample
        >>> sample = WeightedSample({"x": [1, 2, 3, 4, 5]}, weights=[0, 1, 2, 1, 0])
        >>> sample.quantile("x", [0, 0.25, 0.5, 0.75, 1])
        array([2., 2., 3., 3., 4.])
        """
        quantity, levels = self._get_quantity(x), quantiles.as_levels(q)
        return quantity.reshape_results(quantiles.compute_quantiles(quantity, levels.ravel()), levels.shape)

    def interval(self, x: Values, prob: float = 0.95) -> tuple[Any, Any]:
        """The bounds (lower, upper) of the equal-tailed interval that holds `prob` of the weight."""
        quantity = self._get_quantity(x)
        lower, upper = quantiles.compute_quantiles(quantity, quantiles.get_interval_levels(prob))
        return quantity.reshape_results(lower), quantity.reshape_results(upper)

    def hdi(self, x: Values, prob: float = 0.95) -> tuple[Any, Any]:
        """The bounds (lower, upper) of the shortest single interval that holds `prob` of the weight."""
        quantity = self._get_quantity(x)
        lower, upper = quantiles.find_shortest_intervals(quantity, quantiles.check_prob(prob))
        return quantity.reshape_results(lower), quantity.reshape_results(upper)

    def probability(self, mask: Values) -> Any:
        """The weight of the particles for which `mask` is true.

        Examples
        --------
        >>> from steelyard.results import WeightedSample
        >>> sample = WeightedSample({"x": [1, 2, 5]}, weights=[1, 2, 1])
        >>> sample.probability(sample["x"] > 1)
        0.75
        """
        quantity = self._get_quantity(mask, "mask")
        if quantity.columns.dtype != bool:
            is_not_boolean = ((quantity.columns != 0) & (quantity.columns != 1)).any(axis=1)
            if self._weights.compute_normalized()[is_not_boolean].any():
                raise ValueError(f"{quantity.name!r} must be true or false for each particle, as in post['x'] > 0")
        return quantity.reshape_results(moments.compute_means(quantity).clip(0, 1))

    def histogram(self, x: Values, bins: int | ArrayLike = 50, density: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The weighted histogram of a scalar quantity.

        Parameters
        ----------
        x : str or array_like
        bins : int or array_like
            A number of equal bins over the values of positive weight, or increasing edges. A bin holds its left
            edge, and the last its right edge too.
        density : bool
            Scale the heights to an area of 1 over the bins, as `numpy.histogram` does. Otherwise each is
            its bin's probability.

        Returns
        -------
        heights, edges : ndarray

        Examples
        --------
        >>> from steelyard.results import WeightedSample
        >>> WeightedSample({"x": [0.5, 1.5]}, weights=[1, 1e-20]).histogram("x", [0, 1, 2])
        (array([1.e+00, 1.e-20]), array([0., 1., 2.]))
        """
        quantity = self._get_quantity(x)
        if quantity.width != 1:
            raise ValueError(
                f"a histogram needs one number for each particle, but {quantity.name!r} has shape "
                f"{quantity.shape}; pass one element, as in post[name][:, 0]"
            )
        edges = quantiles.build_bin_edges(quantity, bins)
        heights = quantiles.compute_bin_masses(quantity, edges)
        if as_flag(density, "density"):
            if not heights.any():
                raise ValueError(f"no weight of {quantity.name!r} lies in the bins, so it has no density there")
            heights = heights / heights.sum() / np.diff(edges)
        return heights, edges
