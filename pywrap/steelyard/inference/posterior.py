"""The result of inference: a weighted sample that knows its model and evidence."""

import os
from collections.abc import Iterable
from functools import partial
from typing import Any, Self

import numpy as np

from ..modelling import Model, check_all_observed
from ..random_streams import create_generator
from ..results import WeightedSample
from ..results.arrays import as_flag
from ..results.data_digest import DataDigest
from ..results.export import build_data_tree
from ..results.fit_result import FitResult, create_fit_result
from ..results.storage import Contents, Evidence, read_contents
from ..results.weights import Totals
from .arviz_groups import build_observation_groups, get_observation_coords
from .fit_check import FitCheck, check_fit
from .loo import LooResult, compute_loo
from .model_sample import ModelSample
from .observed_data import compute_data_digest
from .plot_fit import plot_fit
from .pointwise import compute_log_likelihood
from .predict import draw_prior_sample
from .prior_normalizer import normalize_prior
from .routing import fit_model
from .update import combine_models

PRIOR_PARTICLES = 100_000
DEFAULT_ESS = 4000
_REFIT_ESS = 2000


class Posterior(ModelSample):
    """A weighted sample of a model's posterior, with the evidence. Inference makes it.

    `marginal`, `assign` and `resample` keep the evidence and route. They keep the model too, unless a
    quantity is dropped or replaced.

    Parameters
    ----------
    values : dict of str to ndarray
        float64, int64 or bool, particles first. No array is copied or checked.
    log_weights : ndarray
        Contiguous float64.
    model : Model or None
    route : str
        How the particles were made: "prior", "proposal", "hmc" or "smc".
    log_evidence, log_evidence_se : float, optional
        By default the log of the mean weight and its error, for independent draws.
    families, weight_error : ndarray, optional
        As for `WeightedSample`.
    threads : int, optional
        For the statistics.
    totals : Totals, optional
        Those of `log_weights`, if already known.
    """

    _evidence: Evidence

    def __init__(
        self,
        values: dict[str, np.ndarray],
        log_weights: np.ndarray,
        *,
        model: Model | None,
        route: str,
        log_evidence: float | None = None,
        log_evidence_se: float | None = None,
        families: np.ndarray | None = None,
        weight_error: np.ndarray | None = None,
        threads: int | None = None,
        totals: Totals | None = None,
    ) -> None:
        result = create_fit_result(
            values,
            log_weights,
            route=route,
            log_evidence=log_evidence,
            log_evidence_se=log_evidence_se,
            families=families,
            weight_error=weight_error,
            threads=threads,
            totals=totals,
        )
        self._initialize(result, model, DEFAULT_ESS)

    def _initialize(
        self, result: FitResult, model: Model | None, target_ess: int, data_digest: DataDigest | None = None
    ) -> None:
        self._values, self._weights, self._families, self._weight_error, self._parent_diagnostics = result[:5]
        self._evidence, self._model, self._target_ess = result.evidence, model, target_ess
        self._data_digest = data_digest

    def _get_data_digest(self) -> DataDigest | None:
        """None if the data are not known, as for a file of version 1. Most fits never need it, so it is lazy."""
        if self._data_digest is None and type(self._model) is Model:
            self._data_digest = compute_data_digest(self._model)
        return self._data_digest

    def _get_contents(self) -> Contents:
        return super()._get_contents()._replace(data_digest=self._get_data_digest())

    @property
    def route(self) -> str:
        """How the particles were made: "prior", "proposal", "hmc" or "smc"."""
        return self._evidence.route

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood, with all normalising constants."""
        return self._evidence.log_evidence

    @property
    def log_evidence_se(self) -> float:
        """The standard error of `log_evidence`."""
        return self._evidence.log_evidence_se

    def _derive(self, values: dict[str, np.ndarray], *parts: Any) -> Self:
        derived = super()._derive(values, *parts)
        derived._evidence = self._evidence
        derived._target_ess = self._target_ess
        derived._data_digest = self._data_digest if derived._model is not None else self._get_data_digest()
        return derived

    def _sample_prior(self) -> WeightedSample:
        model = self._require_model("prior=True")
        # A fixed seed draws the same plot each time.
        return draw_prior_sample(model, PRIOR_PARTICLES, 0)

    def check_fit(self, name: str | None = None) -> FitCheck:
        """Test whether the model fits points, bins, summaries and censored values, and locate any misfit.

        Parameters
        ----------
        name : str, optional
            The `name` given to `observe`. By default all observations are tested together.

        Returns
        -------
        FitCheck
            `p_value` is nearly uniform if the model is correct. `residuals` and `worst` locate the misfit.

        Examples
        --------
        >>> import steelyard as sy
        >>> @sy.model
        ... def waits(table):
        ...     sy.observe(sy.Exponential(scale=sy.sample("mean", sy.LogNormal(0, 2))), table, name="minutes")
        >>> check = sy.infer(waits(sy.Binned([0, 1, 2, 3, 5, np.inf], [60, 40, 90, 30, 40])), rng=0).check_fit()
        >>> check.p_value < 0.001, check.worst
        (True, 'minutes: 2 to 3')
        """
        return check_fit(self, self._require_model("check_fit"), name)

    def compute_log_likelihood(self, name: str | None = None) -> np.ndarray:
        """The log-likelihood of each observation under each particle.

        A point, a censored value, a `Binned` and a `Summary` are each one observation, multiplied by its `n`.
        Masked points and those with n = 0 are left out.

        Parameters
        ----------
        name : str, optional
            The `name` given to `observe`. By default all observations, in the order of their statements.

        Returns
        -------
        ndarray
            Particles by observations. The rows carry the particles' weights.
        """
        return compute_log_likelihood(self, self._require_model("compute_log_likelihood"), name)

    def compute_loo(self, name: str | None = None, rng: Any = 0, *, max_refits: int = 100) -> LooResult:
        """Leave-one-out cross-validation, by Pareto-smoothed importance sampling.

        Where Pareto k is too high, the unknowns that belong to that observation alone are integrated out. If that
        is not enough, the model is fitted again without it.

        Parameters
        ----------
        name : str, optional
            As for `compute_log_likelihood`.
        rng : optional
            For the repairs. Whatever `numpy.random.default_rng` takes.
        max_refits : int, optional
            If more refits are needed, InferenceError is raised before the first.

        Returns
        -------
        LooResult
            With `elpd`, `se`, `pointwise` and `pareto_k`.

        Examples
        --------
        >>> import steelyard as sy
        >>> @sy.model
        ... def coin(flips):
        ...     sy.observe(sy.Bernoulli(sy.sample("p", sy.Uniform(0, 1))), flips)
        >>> np.exp(sy.infer(coin([1] * 6 + [0] * 3), rng=0).compute_loo().pointwise[[0, -1]]).round(1)
        array([0.6, 0.3])
        """

        def refit(model: Model, evidence: bool, generator: np.random.Generator) -> "Posterior":
            return fit_posterior(model, _REFIT_ESS, generator, progress=False, evidence=evidence)

        return compute_loo(self, self._require_model("compute_loo"), name, rng, max_refits, refit)

    def to_xarray(
        self,
        size: int | None = None,
        rng: Any = None,
        *,
        log_likelihood: bool = False,
        posterior_predictive: bool = False,
    ) -> Any:
        """An `xarray.DataTree` for ArviZ, as from `WeightedSample.to_xarray`, with the observed data.

        Parameters
        ----------
        size, rng : optional
            As for `WeightedSample.to_xarray`.
        log_likelihood : bool, optional
            Add the group "log_likelihood", for `arviz.loo`.
        posterior_predictive : bool, optional
            Add the group "posterior_predictive", with a replicate of each named observation for each draw.

        Returns
        -------
        xarray.DataTree
            With the group "posterior", and "observed_data" if the posterior has its model.
        """
        if as_flag(log_likelihood, "log_likelihood") | as_flag(posterior_predictive, "posterior_predictive"):
            self._require_model("to_xarray with log_likelihood or posterior_predictive")

        def build_groups(draws: "Posterior", generator: np.random.Generator) -> dict[str, dict[str, np.ndarray]]:
            replicate = partial(draws.predict, rng=generator) if posterior_predictive else None
            return build_observation_groups(draws, self._model, log_likelihood, replicate) if self._model else {}

        coords = get_observation_coords(self._model) if self._model else {}
        return build_data_tree(self, self.resample, size, rng, build_groups, coords)

    def plot_fit(
        self,
        name: str | None = None,
        ax: Any = None,
        *,
        prob: float = 0.95,
        bins: int | None = None,
        color: Any = None,
        label: str | None = None,
    ) -> Any:
        """Draw the fitted distribution over what was observed.

        Points get a histogram under the fitted density, and a `Binned` its observed and fitted fractions. A
        `Summary`, a `Censored` or an observed distribution is compared with the fitted cdf. Where points have
        parameters of their own, as in a regression, the fit is the average of their distributions.

        Parameters
        ----------
        name : str, optional
            The `name` given to `observe`. By default each observation gets a panel, 12 at most.
        ax : Axes or array of Axes, optional
        prob : float
            The probability of the band, which shows the posterior's uncertainty in the curve at each value.
            It does not include the scatter of the data.
        bins : int, optional
            For a histogram of points.
        color, label : optional
            Of the fit, as in matplotlib.

        Returns
        -------
        Axes, or an array of them if there are several panels

        Examples
        --------
        >>> import steelyard as sy
        >>> @sy.model
        ... def waits(table):
        ...     sy.observe(sy.Exponential(scale=sy.sample("mean", sy.LogNormal(0, 2))), table, name="minutes")
        >>> sy.infer(waits(sy.Binned([0, 1, 5, np.inf], [12, 30, 8])), rng=0).plot_fit().get_xlabel()
        'minutes'
        """
        model = self._require_model("plot_fit")
        return plot_fit(self, model, name, ax, prob, bins, color=color, label=label)

    def update(
        self, model: Model, rng: Any = None, *, local: Iterable[str] = (), shared: Iterable[str] = ()
    ) -> "Posterior":
        """Condition on further data.

        Parameters
        ----------
        model : Model
            The same model function, called with the next data alone.
        rng : optional
            Whatever `numpy.random.default_rng` takes.
        local : sequence of str, optional
            The unknowns that are new in each batch. The latest keeps its name, and the earlier ones become
            ``name@1``, ``name@2`` and so on. Later updates remember the choice.
        shared : sequence of str, optional
            The unknowns that are common to all batches. That is the default, unless an unknown has a value for
            each point.

        Returns
        -------
        Posterior
            The posterior and evidence given all the data so far.

        Raises
        ------
        ModelError
            If the result depends on a `local`, `shared` or `prior` argument that is not given.
        """
        combined = combine_models(self._require_model("update"), model, local, shared)
        return fit_posterior(combined, self._target_ess, create_generator(rng, "update"))


def create_posterior(
    result: FitResult, model: Model | None, target_ess: int = DEFAULT_ESS, data_digest: DataDigest | None = None
) -> Posterior:
    """A posterior that shares the arrays of `result`. Its `update` aims for `target_ess`."""
    posterior = object.__new__(Posterior)
    posterior._initialize(result, model, target_ess, data_digest)
    return posterior


def fit_posterior(
    model: Model,
    ess: int,
    rng: Any,
    threads: int | None = None,
    progress: bool | None = None,
    *,
    evidence: bool = True,
    resample: bool = True,
) -> Posterior:
    """The fit behind `infer` and `Posterior.update`."""
    check_all_observed(model)
    result = fit_model(model, ess, rng, threads, progress, evidence=evidence, resample=resample)
    return create_posterior(normalize_prior(result, model, ess, rng, threads), model, ess)


def restore_sample(contents: Contents, model: Model | None = None, target_ess: int = DEFAULT_ESS) -> WeightedSample:
    """The sample or posterior that a file held. A posterior gets `model`, and its `update` aims for `target_ess`."""
    if contents.evidence is None:
        return WeightedSample._from_parts(*contents[:5])._set_schema(contents.schema)
    posterior = create_posterior(FitResult(*contents[:5], contents.evidence), model, target_ess, contents.data_digest)
    return posterior._set_schema(contents.schema)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a file that `save` wrote. No code in it is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Posterior or WeightedSample
        Whichever was saved. A posterior comes back without its model.

    Raises
    ------
    ValueError
        If the file is truncated, corrupt, of another kind or of a newer format.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     WeightedSample({"x": [1, 2]}, weights=[1, 3]).save(f"{directory}/x.npz")
    ...     load(f"{directory}/x.npz").mean("x")
    1.75
    """
    with open(os.fspath(path), "rb") as file:
        return restore_sample(read_contents(file, repr(os.fspath(path))))
