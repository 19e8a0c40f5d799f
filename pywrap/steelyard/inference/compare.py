"""Bayes factors and model probabilities, and the ranking of models by cross-validation."""

import math
from collections.abc import Hashable, Mapping
from itertools import combinations
from typing import Any

import numpy as np

from ..errors import InferenceError, ModelError
from ..results import Table, logsumexp
from ..results.arrays import as_flag, as_floats
from ..results.data_digest import describe_data_difference, have_same_undeclared_statements
from ..results.table import format_to_precision
from .arviz_groups import get_observed_columns
from .loo import compute_sum_error
from .observed_terms import select_observations
from .posterior import Posterior

MEASURES = ("log_evidence", "log_bayes_factor", "bayes_factor", "probability")
COLUMNS = tuple(name + suffix for name in MEASURES for suffix in ("", "_se"))


class Comparison(Table):
    """A row for each model, the most probable first. Bayes factors are against that one, `best`.

    Each column is also an attribute that maps names to numbers: `log_evidence`, `log_bayes_factor`,
    `bayes_factor`, `probability`, and each of these with `_se` added for its standard error.
    """

    @property
    def best(self) -> Any:
        """The name of the most probable model."""
        return next(iter(self.rows))

    def __getattr__(self, name: str) -> dict[Any, float]:
        if name not in COLUMNS:
            raise AttributeError(f"a comparison has no {name!r}; its columns are {', '.join(COLUMNS)}")
        return {label: row[name] for label, row in self.rows.items()}

    def between(self, first: Hashable, second: Hashable) -> tuple[float, float]:
        """The log Bayes factor in favour of `first` over `second`, and its standard error."""
        for name in (first, second):
            if name not in self.rows:
                raise KeyError(f"no model is called {name!r:.60}; the comparison has {list(self.rows)[:20]}")
        return _compute_log_ratio(self[first], self[second]) if first != second else (0.0, 0.0)

    def get_displayed_columns(self) -> tuple[str, ...]:
        return ("log evidence", "log Bayes factor", "Bayes factor", "probability")

    def format_row(self, row: dict[str, Any]) -> list[str]:
        pairs = [(row[name], row[name + "_se"]) for name in MEASURES]
        return [
            format_to_precision(value, error / 3.3) + (f" ± {error:.2g}" if error else "") for value, error in pairs
        ]


class LooComparison(Table):
    """A row for each model, the highest `elpd` first. `elpd_difference` and its paired error are against `best`."""

    @property
    def best(self) -> Any:
        """The name of the model with the highest `elpd`."""
        return next(iter(self.rows))

    def format_row(self, row: dict[str, Any]) -> list[str]:
        return [f"{row[name]:,.2f}" for name in self.columns]


def _list_observed_values(posterior: Posterior) -> np.ndarray:
    terms = select_observations(posterior._require_model("compare"), None)
    return np.concatenate([[], *(np.ravel(column) for term in terms for column in get_observed_columns(term).values())])


def _compare_by_loo(posteriors: Mapping[Any, Posterior], check_data: bool) -> LooComparison:
    (first_name, first), *others = posteriors.items()
    for name, posterior in others if check_data else ():
        values = [_list_observed_values(fit) for fit in (first, posterior)]
        digests = [fit._get_data_digest() for fit in (first, posterior)]
        difference = describe_data_difference(digests[0], digests[1]) if digests[0] and digests[1] else None
        if (
            not difference
            and values[0].shape == values[1].shape
            and not np.array_equal(values[0], values[1], equal_nan=True)
        ):
            difference = "the observations are in a different order"
        if difference:
            raise ModelError(
                f"{first_name!r} and {name!r} were fitted to different data, so their LOO densities are not "
                f"comparable: {difference}. Observe the same data in the same form and order"
            )
    results = {name: posterior.compute_loo() for name, posterior in posteriors.items()}
    if len(set((counts := {name: len(result.pointwise) for name, result in results.items()}).values())) > 1:
        raise ModelError(f"LOO needs the same number of observations in each model, but they have {counts}")
    ranked = sorted(results, key=lambda name: -results[name].elpd)
    columns, rows = ("elpd", "se", "elpd_difference", "elpd_difference_se", "p_loo"), {}
    for name in ranked:
        result = results[name]
        differences = result.pointwise - results[ranked[0]].pointwise
        cells = result.elpd, result.se, float(differences.sum()), compute_sum_error(differences), result.p_loo
        rows[name] = dict(zip(columns, cells, strict=True))
    note = f"Differences are against {ranked[0]!r}; the standard errors are over data sets."
    return LooComparison("model", columns, rows, "Models by leave-one-out log predictive density", [note])


def _compute_log_ratio(first: dict[str, float], second: dict[str, float]) -> tuple[float, float]:
    error = math.hypot(first["log_evidence_se"], second["log_evidence_se"])
    return first["log_evidence"] - second["log_evidence"], error


def _compute_log_prior(names: list[Any], prior: Mapping[Any, float] | None) -> np.ndarray:
    if prior is None:
        return np.zeros(len(names))
    if not isinstance(prior, Mapping) or set(prior) != set(names):
        raise ValueError(f"prior must map each of {names}, and nothing else, to its prior probability")
    odds = as_floats([prior[name] for name in names], "prior")
    if odds.ndim != 1 or not ((odds > 0) & (odds < math.inf)).all():
        raise ValueError(f"each prior probability must be a positive, finite number, but they are {dict(prior)}")
    return np.log(odds)


def _compute_probability_errors(probabilities: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """By the delta method: ∂pᵢ / ∂log Zⱼ = pᵢ (δᵢⱼ - pⱼ)."""
    others = 1 - np.eye(len(errors))
    # 1 - pᵢ is taken as the sum of the others, as it would round to 0 for a dominant model.
    jacobian = probabilities[:, None] * (np.diag(others @ probabilities) - others * probabilities)
    return np.hypot.reduce(jacobian * errors, axis=1)


def _check_same_data(posteriors: Mapping[Any, Posterior]) -> list[str]:
    """Raise unless the evidences are of the same data. Returns notes on what could not be checked."""
    digests = {name: posterior._get_data_digest() for name, posterior in posteriors.items()}
    distinct = {repr(digest): (name, digest) for name, digest in reversed(digests.items()) if digest is not None}
    for (first_name, first), (second_name, second) in combinations(reversed(distinct.values()), 2):
        if not have_same_undeclared_statements(first, second):
            pairs = ((first_name, first), (second_name, second))
            labels = ", ".join(f"{label} of {name!r}" for name, digest in pairs for label in digest.undeclared_labels)
            raise ModelError(
                f"the Bayes factor of {first_name!r} and {second_name!r} depends on whether these statements are part "
                f"of the prior: {labels}. Pass prior=True to each that is, and prior=False to each observation"
            )
        if difference := describe_data_difference(first, second):
            raise ModelError(
                f"{first_name!r} and {second_name!r} were fitted to different data, so their evidences are not "
                f"comparable: {difference}. Observe the same data in the same form, and put any transformation into "
                "the distribution; or pass check_data=False if the models include the Jacobian"
            )
    names = [name for name, digest in digests.items() if digest is None or digest.opaque_count]
    return [f"The data of {names[:20]} could not be checked in full."] if names else []


def compare(
    posteriors: Mapping[Any, Posterior],
    prior: Mapping[Any, float] | None = None,
    *,
    check_data: bool = True,
    method: str = "evidence",
) -> Any:
    """Compare models of the same data by their evidence, or by leave-one-out cross-validation.

    Parameters
    ----------
    posteriors : mapping of name to Posterior
        Two or more. The errors take the runs to be independent.
    prior : mapping of name to float, optional
        Prior probabilities of the models, of any scale. They are equal by default.
    check_data : bool, optional
        False skips the check that the data are the same, for models that include the Jacobian of a transformation.
    method : {"evidence", "loo"}, optional
        "loo" ranks by `Posterior.compute_loo`. It needs neither proper priors nor the evidence, and takes no `prior`.

    Returns
    -------
    Comparison or LooComparison

    Raises
    ------
    ModelError
        If the fits observed different data, if the result depends on a `prior` argument that a `require` or a
        `factor` was not given, or if an evidence is NaN.
    InferenceError
        If a posterior has collapsed, since its evidence can then be wrong by far more than its error.

    Examples
    --------
    >>> p = np.random.default_rng(0).uniform(size=100_000)
    >>> def heads(p):  # 9 heads and a tail
    ...     return Posterior({"p": p}, 9 * np.log(p) + np.log1p(-p), model=None, route="prior")
    >>> result = compare({"fair": heads(np.full(10, 0.5)), "bent": heads(p)})
    >>> result.best, round(result.probability["bent"], 2)
    ('bent', 0.9)
    """
    if not isinstance(posteriors, Mapping):
        raise TypeError("compare takes a mapping of names to posteriors, as in {'a': first, 'b': second}")
    if len(posteriors) < 2:
        raise ValueError(f"compare needs at least two posteriors, not {len(posteriors)}")
    if method not in ("evidence", "loo"):
        raise ValueError(f'method must be "evidence" or "loo", not {method!r:.60}')
    for name, posterior in posteriors.items():
        if not isinstance(posterior, Posterior):
            raise TypeError(f"{name!r} has no evidence: it is a {type(posterior).__name__}, not a Posterior")
    if method == "loo":
        if prior is not None:
            raise ValueError('prior holds model probabilities, which method="loo" does not use; omit it')
        return _compare_by_loo(posteriors, as_flag(check_data, "check_data"))
    rows = {}
    for name, posterior in posteriors.items():
        if math.isnan(posterior.log_evidence):
            raise ModelError(
                f"the log evidence of {name!r} is NaN, since it has an improper prior or was fitted with "
                "evidence=False; give every unknown a proper prior, and fit it with evidence=True"
            )
        if posterior.collapsed or posterior.log_evidence_se == math.inf:
            raise InferenceError(
                f"the evidence of {name!r} rests on a few particles (ESS {posterior.ess:.1f}); fit it with infer()"
            )
        rows[name] = {"log_evidence": posterior.log_evidence, "log_evidence_se": posterior.log_evidence_se}

    notes = _check_same_data(posteriors) if as_flag(check_data, "check_data") else []

    names = list(rows)
    scores = np.array([row["log_evidence"] for row in rows.values()]) + _compute_log_prior(names, prior)
    scores -= scores.max()
    probabilities = np.exp(scores - logsumexp(scores))
    errors = _compute_probability_errors(probabilities, np.array([row["log_evidence_se"] for row in rows.values()]))
    ranked = [names[index] for index in np.argsort(-scores, kind="stable")]
    for row, probability, error in zip(rows.values(), probabilities.tolist(), errors.tolist(), strict=True):
        best = rows[ranked[0]]
        log_factor, log_error = (0.0, 0.0) if row is best else _compute_log_ratio(row, best)
        factor = math.exp(min(log_factor, 709.0))
        row.update(log_bayes_factor=log_factor, log_bayes_factor_se=log_error)
        row.update(bayes_factor=factor, bayes_factor_se=factor * log_error)
        row.update(probability=probability, probability_se=error)
    note = f"Bayes factors are against {ranked[0]!r}; ± is one Monte Carlo standard error."
    heading = f"Models by posterior probability, from {'equal' if prior is None else 'the given'} prior odds"
    return Comparison("model", COLUMNS, {name: rows[name] for name in ranked}, heading, [note, *notes])
