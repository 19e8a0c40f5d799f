"""A weighted sample of a model's quantities, and `sample_prior`."""

from typing import Any, Self

import numpy as np

from ..errors import ModelError
from ..modelling import Model
from ..random_streams import create_generator
from ..results import WeightedSample
from ..results.arrays import as_count
from ..results.schema import NO_SCHEMA, Schema
from ..results.weights import MAX_DRAWS
from .diagnostic_plots import plot_residuals, plot_survival
from .predict import check_model, draw_prior_sample, predict


class ModelSample(WeightedSample):
    """A weighted sample of a model's prior or posterior, from which observations can be predicted."""

    _model: Model | None = None

    @property
    def model(self) -> Model | None:
        """The model; None after `load`, or once a quantity has been dropped or replaced."""
        return self._model

    def _set_model(self, model: Model | None) -> Self:
        self._model = model
        return self

    def _require_model(self, method: str) -> Model:
        if self._model is None:
            raise ValueError(
                f"{method} needs the model, which a posterior loses when it is saved and loaded, or when "
                "marginal or assign drops or replaces a quantity; "
                + ("pass model=" if method == "predict" else "use the original posterior, or a pickle")
            )
        return self._model

    def _get_schema(self) -> Schema:
        if self._schema is NO_SCHEMA and type(model := self._model) is Model:
            coords = {quantity.name: quantity.coords for quantity in model.quantities if quantity.coords}
            self._schema = Schema(coords, tuple([unknown.name for unknown in model.unknowns]))
        return self._schema

    def _derive(self, values: dict[str, np.ndarray], *parts: Any) -> Self:
        is_intact = bool(parts) or all(values.get(name) is array for name, array in self._values.items())
        return super()._derive(values, *parts)._set_model(self._model if is_intact else None)

    def predict(self, name: str, rng: Any = None, *, model: Model | None = None) -> np.ndarray:
        """Draw a replicate of a named observation for each particle.

        Parameters
        ----------
        name : str
            The `name` given to `observe`, or else that of a record or an unknown.
        rng : optional
            Whatever `numpy.random.default_rng` takes.
        model : Model, optional
            The model function called with new covariates; a loaded posterior needs it. Labelled elements are
            matched by label, and those with new labels are drawn from their prior.

        Returns
        -------
        ndarray
            One row for each particle. The rows carry the particles' weights, so pass the array to `mean`,
            `interval` and the other statistics.

        Raises
        ------
        ModelError
            If the names, shapes or axes of the unknowns of `model` differ from those that were fitted.
        """
        model = self._require_model("predict") if model is None else model
        return predict(self, model, name, rng, repr(self._evidence and self._evidence.log_evidence))

    def plot_residuals(
        self, name: str | None = None, ax: Any = None, *, color: Any = None, label: str | None = None
    ) -> Any:
        """Draw the residuals of observed points against their fitted values, with the mean residual in bins.

        Parameters
        ----------
        name : str, optional
            The `name` given to `observe`. It is needed if the model has several observations of points.
        ax : Axes, optional
        color, label : optional
            As in matplotlib.

        Returns
        -------
        Axes
        """
        return plot_residuals(self, self._require_model("plot_residuals"), name, ax, color=color, label=label)

    def plot_survival(self, name: str | None = None, ax: Any = None, *, by: Any = None, prob: float = 0.95) -> Any:
        """Draw the fitted survival function of each group over its nonparametric estimate.

        Parameters
        ----------
        name : str, optional
            The `name` given to `observe`. By default each `Censored` of the model is a group.
        ax : Axes, optional
        by : column of labels, optional
            The group of each row of one `Censored`.
        prob : float
            The probability of the pointwise bands.

        Returns
        -------
        Axes
        """
        return plot_survival(self, self._require_model("plot_survival"), name, ax, by, prob)


def sample_prior(model: Model, size: int, rng: Any = None) -> ModelSample:
    """Draw a model's unknowns and records from its prior, ignoring its observations.

    Constraints apply unless they have `prior=False`, and factors only if they have `prior=True`.

    Parameters
    ----------
    model : Model
    size : int
        The number of equally weighted draws.
    rng : optional
        Whatever `numpy.random.default_rng` takes.

    Returns
    -------
    ModelSample
        A `WeightedSample` whose `predict` draws from the prior predictive distribution.

    Examples
    --------
    >>> import steelyard as sy
    >>> @sy.model
    ... def coin(heads):
    ...     sy.observe(sy.Binomial(10, sy.sample("theta", sy.Uniform(0, 1))), heads, name="heads")
    >>> prior = sy.sample_prior(coin(None), 10_000, rng=0)
    >>> round(prior.mean(prior.predict("heads", rng=0)))
    5
    """
    check_model(model)
    size, generator = as_count(size, "size", MAX_DRAWS), create_generator(rng, "sample_prior")
    for unknown in model.unknowns:
        if not unknown.prior.proper:
            raise ModelError(f"{unknown.label}: {unknown.prior!r} is improper, so sample_prior cannot draw from it")
    draws = draw_prior_sample(model, size, generator, ess=max(size, 100))
    if len(draws) != size or np.ptp(draws.weights):
        draws = draws.resample(size, generator)
    return ModelSample._from_parts(*draws._get_contents()[:5])._set_model(model)
