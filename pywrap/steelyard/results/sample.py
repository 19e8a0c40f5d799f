"""Particles with weights."""

import math
import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..memory import check_memory
from ..random_streams import create_generator
from .arrays import as_count, as_particle_vector, copy_values, move_particle_axis_first, move_particle_axis_last
from .export import build_data_frame, build_data_tree
from .parent_diagnostics import NO_PARENT, ParentDiagnostics
from .presentation import Presentation
from .storage import Contents, save
from .weights import MAX_DRAWS, Weights, as_vector


class WeightedSample(Presentation):
    """Particles with weights, which represent a distribution. It is read-only.

    Parameters
    ----------
    values : mapping of str to array_like, or a data frame
        Each quantity, with the particles on its first axis. The arrays are copied.
    log_weights, weights : array_like, optional
        One or the other, of any scale. Without either the weights are equal.
    families : array_like of int, optional
        A label for each particle, such as its Markov chain. Only particles of different families count as
        independent in `mcse` and `ess`.
    weight_error : array_like, optional
        The signed numerical error of each log weight, whose effect `mcse` then includes.

    Examples
    --------
    >>> theta = np.random.default_rng(0).uniform(size=100_000)
    >>> coin = WeightedSample({"theta": theta}, weights=theta * (1 - theta) ** 3)
    >>> round(coin.mean("theta"), 2), round(coin.probability(theta > 0.5), 2)
    (0.33, 0.19)
    """

    def __init__(
        self,
        values: Mapping[str, ArrayLike],
        *,
        log_weights: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        families: ArrayLike | None = None,
        weight_error: ArrayLike | None = None,
    ) -> None:
        if log_weights is not None and weights is not None:
            raise ValueError("give log_weights or weights, not both")
        self._values = copy_values(values)
        if not self._values:
            raise ValueError("values must hold at least one quantity, as in {'x': draws}")
        size = len(next(iter(self._values.values())))
        if size == 0:
            raise ValueError("the values are empty; a sample needs at least one particle")
        if log_weights is not None:
            self._weights = Weights.from_log(as_particle_vector(log_weights, "log_weights", size).astype(float))
        elif weights is not None:
            self._weights = Weights.from_linear(as_vector(as_particle_vector(weights, "weights", size), "weights"))
        else:
            self._weights = Weights.equal(size)
        self._families = self._weight_error = None
        if families is not None:
            self._families = as_particle_vector(families, "families", size).copy()
            if self._families.dtype.kind != "i":
                raise ValueError("families must be integers, one label for each particle")
        if weight_error is not None:
            self._weight_error = as_particle_vector(weight_error, "weight_error", size).astype(float)
            if self._weights.compute_normalized()[~np.isfinite(self._weight_error)].any():
                raise ValueError("weight_error must be finite for each particle of positive weight")

    @classmethod
    def _from_parts(
        cls,
        values: dict[str, np.ndarray],
        weights: Weights,
        families: np.ndarray | None = None,
        weight_error: np.ndarray | None = None,
        parent_diagnostics: ParentDiagnostics = NO_PARENT,
    ) -> Self:
        """A sample that shares these arrays, unchecked."""
        sample = object.__new__(cls)
        sample._values, sample._weights, sample._parent_diagnostics = values, weights, parent_diagnostics
        sample._families, sample._weight_error = families, weight_error
        return sample

    def _derive(self, values: dict[str, np.ndarray], *parts: Any) -> Self:
        """A sample of the same distribution, with other values and optionally other particles."""
        parts = parts or (self._weights, self._families, self._weight_error, self._parent_diagnostics)
        schema = self._get_schema()
        if schema.coords:
            coords = {
                name: axes
                for name, axes in schema.coords.items()
                if name in values and values[name].shape[1:] == self._values[name].shape[1:]
            }
            schema = schema._replace(coords=coords)
        return self._from_parts(values, *parts)._set_schema(schema)

    def __getstate__(self) -> dict[str, Any]:
        # These are as large as the particles, and cheap to recompute.
        cached_names = ("_normalized_weights", "_normalized_log_weights", "_clusters")
        return {key: value for key, value in vars(self).items() if key not in cached_names}

    def marginal(self, *names: str) -> Self:
        """The sample with only the named quantities."""
        if not names:
            raise ValueError(f"marginal needs at least one of the names {list(self._values)[:50]}")
        return self._derive({name: self._get_values(name) for name in names})

    def assign(self, /, **arrays: ArrayLike) -> Self:
        """The sample with these quantities added or replaced.

        Examples
        --------
        >>> sample = WeightedSample({"x": [1, 3]})
        >>> sample.assign(square=sample["x"] ** 2).mean("square")
        5.0
        """
        return self._derive(self._values | copy_values(arrays, len(self)))

    def reweight(self, log_factor: ArrayLike) -> "WeightedSample":
        """The sample with each weight multiplied by exp(log_factor).

        Parameters
        ----------
        log_factor : array_like
            One number for each particle; -inf drops it. It is ignored where the weight is already zero.

        Returns
        -------
        WeightedSample
            Never a `Posterior`, because the model and its evidence no longer describe it.

        Examples
        --------
        >>> WeightedSample({"x": [1, 2, 4]}).reweight([-np.inf, 0, 0]).mean("x")
        3.0
        """
        factor = as_particle_vector(log_factor, "log_factor", len(self))
        if factor.dtype == bool:
            raise ValueError("log_factor is true or false; to keep some particles pass np.where(mask, 0, -np.inf)")
        log_weights = self._weights.compute_log_normalized()
        with np.errstate(over="ignore"):
            np.add(log_weights, factor, out=log_weights, where=log_weights > -math.inf)
        weights = Weights.from_log(log_weights, self._weights.threads, label="(log_weights + log_factor)")
        return WeightedSample._from_parts(
            self._values, weights, self._families, self._weight_error, self._parent_diagnostics
        )._set_schema(self._get_schema())

    def resample(self, size: int, rng: Any = None) -> Self:
        """Draw `size` equally weighted particles by systematic resampling.

        Copies of a particle are adjacent and form a family, so `ess` and `mcse` remain valid.

        Parameters
        ----------
        size : int
        rng : optional
            Whatever `numpy.random.default_rng` takes.

        Examples
        --------
        >>> WeightedSample({"x": [1, 2, 3]}, weights=[1, 0, 3]).resample(4, rng=0)["x"]
        array([1, 3, 3, 3])
        """
        size, offset = as_count(size, "size", MAX_DRAWS), create_generator(rng, "resample").random()
        check_memory(size, 2 + sum(array[0].size for array in self._values.values()), "ask for a smaller size")
        if self._families is None:
            families = rows = self._weights.resample(size, offset)
        else:
            # Interleaved chains could alias with the evenly spaced draws, so that only a few chains are selected.
            order, weights = self._families.argsort(kind="stable"), self._weights
            rows = order[
                Weights(weights.raw[order], weights.shift, weights.totals, weights.threads).resample(size, offset)
            ]
            families = self._families[rows]
        return self._derive(
            {
                name: move_particle_axis_first(move_particle_axis_last(array).take(rows, axis=-1))
                for name, array in self._values.items()
            },
            Weights.equal(size, self._weights.threads),
            families,
            None if self._weight_error is None else self._weight_error[rows],
            ParentDiagnostics(self.ess, self.pareto_k, self.collapsed, self.heavy_tailed),
        )

    def to_pandas(self) -> Any:
        """A `pandas.DataFrame` with a row for each particle, a column for each scalar, and then "weight".

        If a quantity has that name, the weights' column is "weight_". The diagnostics are in `attrs`.

        Examples
        --------
        >>> WeightedSample({"b": [[1, 2], [3, 4]]}, weights=[1, 3]).to_pandas()
           b[0]  b[1]  weight
        0     1     2    0.25
        1     3     4    0.75
        """
        return build_data_frame(self)

    def to_xarray(self, size: int | None = None, rng: Any = None) -> Any:
        """An `xarray.DataTree` for ArviZ. It is resampled, because ArviZ ignores weights.

        Conditions become integers, 0 or 1. With ArviZ 0.x, pass the tree through `arviz.from_datatree` first.

        Parameters
        ----------
        size : int, optional
            The number of draws. By default it is the effective sample size, kept from 400 to 100,000.
            They form four chains, or one if `size` is no multiple of four.
        rng : optional
            Whatever `numpy.random.default_rng` takes.

        Returns
        -------
        xarray.DataTree
            With the group "posterior". The attributes hold this sample's ESS, Pareto k and evidence.
        """
        return build_data_tree(self, self.resample, size, rng)

    def _get_contents(self) -> Contents:
        parts = self._weights, self._families, self._weight_error, self._parent_diagnostics
        return Contents(self._values, *parts, self._evidence, None, self._get_schema())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the sample to one file, atomically, for `load`. It keeps everything but a posterior's model."""
        save(path, self._get_contents())
