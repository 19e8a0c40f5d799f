"""A calibrated test of whether a model fits its observations.

At the true parameters the residuals have mean 0 and covariance V, and so have those at a posterior draw (Johnson
2007). By the law of total variance their posterior mean then has covariance V - C, where C is their posterior
covariance. The squared norm of that mean is referred to the scaled chi-squared distribution with the same two moments.
A plain posterior predictive p-value ignores C, and so rejects too rarely.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..distributions import Gamma, Normal
from ..errors import ModelError
from ..graph import Node, suspend_trace
from ..modelling import Model, Term
from ..observations import Binned, Censored, Report, Summary
from ..random_streams import create_generator
from ..results import Table, WeightedSample
from .fit_residuals import (
    DRAW_COUNT,
    Extreme,
    Residuals,
    compute_bin_residuals,
    compute_point_residuals,
    compute_summary_residuals,
)
from .observed_terms import draw_inputs, get_term_labels, select_observations

# The share of the significance level that goes to the most extreme point.
_EXTREME_SHARE = 0.1
# A smaller trace of V - C is mostly error. If no eigenvalue is large either, the model can reproduce any data.
_MIN_TOTAL_VARIANCE = 0.5
# An eigenvalue of V - C above this is not Monte Carlo error.
_MIN_EIGENVALUE = 0.3
# The Monte Carlo error of V - C is about this, so a smaller variance does not scale a z-score.
_MIN_VARIANCE = 0.1
_PRINTED_ROW_COUNT = 8


class FitCheck(NamedTuple):
    """The result of `Posterior.check_fit`.

    Attributes
    ----------
    p_value : float
        About uniform if the model is correct. NaN if the model has enough unknowns to reproduce any data.
    residuals : Table
        A row for each bin, statistic or feature of the points, in order of decreasing ``abs(z)``. A positive "z"
        means more than the model expects. Bins also have their "observed" and "expected" counts.
    unchecked : tuple of str
        The observations that have no check.
    """

    p_value: float
    residuals: Table
    unchecked: tuple[str, ...]

    @property
    def worst(self) -> str | None:
        """The label of the largest residual."""
        return next(iter(self.residuals), None)

    def _create_table(self) -> Table:
        rows = dict(list(self.residuals.rows.items())[:_PRINTED_ROW_COUNT])
        has_counts = any(row["expected"] == row["expected"] for row in rows.values())
        notes = [f"Not checked: {', '.join(self.unchecked[:20])}"] * bool(self.unchecked)
        notes += ["The model can reproduce any such data, so its fit cannot be tested."] * math.isnan(self.p_value)
        heading = f"Fit check: p = {self.p_value:.2g}. The largest of {len(self.residuals):,} residuals:"
        return Table("residual", self.residuals.columns if has_counts else ("z",), rows, heading, notes)

    def __repr__(self) -> str:
        return repr(self._create_table())

    def _repr_html_(self) -> str:
        return self._create_table()._repr_html_()


def check_fit(sample: WeightedSample, model: Model, name: str | None) -> FitCheck:
    """See `Posterior.check_fit`."""
    groups, extremes, unchecked = _compute_residuals(sample, model, name)
    if not groups:
        raise ModelError(
            "check_fit needs univariate points, a Binned, a Summary or a Censored, under a family with a cdf and "
            f"without a `given`; the model observes {', '.join(unchecked[:20]) or 'nothing'}"
        )
    rows: list[tuple[str, dict[str, Any]]] = []
    for group in groups:
        observed = expected = np.full(len(group.labels), np.nan)
        if group.observed is not None and group.expected is not None:
            observed, expected = group.observed, group.expected
        scores = group.values.mean(axis=0) / np.sqrt(np.maximum(_compute_mean_variances(group), _MIN_VARIANCE))
        cells = zip(group.labels, scores.tolist(), observed.tolist(), expected.tolist(), strict=True)
        rows += [(label, {"z": z, "observed": count, "expected": mean}) for label, z, count, mean in cells]
    for extreme in extremes:
        # The score is adjusted for the number of points, so that it is comparable with the others.
        score = extreme.sign * float(Normal(0, 1).isf(0.5 * _compute_extreme_p_value([extreme])))
        rows.append((f"{extreme.label}: most extreme point", {"z": score, "observed": math.nan, "expected": math.nan}))
    rows.sort(key=lambda row: -abs(row[1]["z"]))
    table = Table("residual", ("z", "observed", "expected"), dict(rows))
    return FitCheck(_combine_p_values(groups, extremes), table, tuple(unchecked))


def compute_fit_p_value(sample: WeightedSample, model: Model) -> float:
    """The p-value of `check_fit` for all observations, or NaN if none has a check."""
    return _combine_p_values(*_compute_residuals(sample, model, None)[:2])


def _compute_mean_variances(group: Residuals) -> np.ndarray:
    """The diagonal of V - C."""
    shares = 0.0 if group.expected is None else group.expected / group.expected.sum()
    return 1 - shares - group.values.var(axis=0)


def _compute_mean_covariance(group: Residuals) -> np.ndarray:
    """V - C."""
    covariance = np.eye(len(group.labels)) if group.covariance is None else group.covariance
    if group.expected is not None:
        covariance = covariance - np.sqrt(np.outer(group.expected, group.expected)) / group.expected.sum()
    return covariance - np.cov(group.values.T)


def _has_check(term: Term) -> bool:
    assert term.dist is not None
    if term.dist.event_shape or any(type(value) is Node and value.depends_on_given for value, _ in term.parts):
        return False
    return not isinstance(term.observed, Report) or isinstance(term.observed, Binned | Censored | Summary)


@np.errstate(all="ignore")
def _compute_residuals(
    sample: WeightedSample, model: Model, name: str | None
) -> tuple[list[Residuals], list[Extreme], list[str]]:
    terms = select_observations(model, name)
    inputs, generator = draw_inputs(sample, model, DRAW_COUNT), create_generator(0, "check_fit")
    # Points that share a name, as in a loop, are one sample. So are single points without a name.
    batches: dict[Any, list[tuple[Term, str]]] = {}
    unchecked = [term.label for term in model.terms if name is None and term.is_derived and term.dist is None]
    for term, label in zip(terms, get_term_labels(terms), strict=True):
        if not _has_check(term):
            unchecked.append(label)
        elif isinstance(term.observed, Binned | Summary):
            batches[label,] = [(term, label)]
        else:
            batches.setdefault(term.name or ("points" if type(term.observed) is float else label), []).append(
                (term, label)
            )
    groups, extremes = [], []
    for key, batch in batches.items():
        (term, label), labels = batch[0], [label for _, label in batch]
        try:
            with suspend_trace():
                if isinstance(term.observed, Binned):
                    groups.append(compute_bin_residuals(term, label, inputs))
                elif isinstance(term.observed, Summary):
                    groups.append(compute_summary_residuals(term, label, inputs, generator))
                else:
                    group, extreme = compute_point_residuals([t for t, _ in batch], labels, key, inputs, generator)
                    groups.append(group)
                    extremes.append(extreme)
        except ModelError:  # The family lacks a cdf or a quantile function.
            unchecked += labels
    return [group for group in groups if group.labels], extremes, unchecked


def _compute_extreme_p_value(extremes: list[Extreme]) -> float:
    point_count = max(sum(extreme.point_count for extreme in extremes), 1.0)
    return _adjust_p_value(min(extreme.tail_probability for extreme in extremes), point_count)


def _adjust_p_value(p_value: float, test_count: float) -> float:
    """Šidák's correction."""
    return 1.0 if p_value >= 1 else -math.expm1(test_count * math.log1p(-p_value))


def _combine_p_values(groups: list[Residuals], extremes: list[Extreme]) -> float:
    p_value = _compute_chi_squared_p_value(groups) if groups else math.nan
    if not extremes or math.isnan(p_value):
        return p_value
    return min(
        _adjust_p_value(p_value, 1 / (1 - _EXTREME_SHARE)),
        _adjust_p_value(_compute_extreme_p_value(extremes), 1 / _EXTREME_SHARE),
    )


def _compute_chi_squared_p_value(groups: list[Residuals]) -> float:
    values = np.hstack([group.values for group in groups])
    means = values.mean(axis=0)
    deviations = (values - means) / math.sqrt(DRAW_COUNT - 1)
    # The traces of V - C and of its square, without forming a matrix over all the residuals.
    rank = sum(len(group.labels) - group.constraint_count for group in groups)
    posterior_trace, square_trace = float(np.sum(deviations**2)), 0.0
    for group in groups:
        if group.covariance is None:
            square_trace += len(group.labels) - group.constraint_count - 2 * group.values.var(axis=0, ddof=1).sum()
        else:
            square_trace += np.sum(group.covariance * (group.covariance - 2 * np.cov(group.values.T)))
    gram = deviations.T @ deviations if len(means) < DRAW_COUNT else deviations @ deviations.T
    square_trace += np.sum(gram**2) - posterior_trace**2 / DRAW_COUNT  # The second term is the sampling bias.
    trace = rank - posterior_trace * (1 - 1 / DRAW_COUNT)
    statistic = float(means @ means)
    if trace < _MIN_TOTAL_VARIANCE:
        # With few points C can exceed V in some directions, which must not cancel the variance in the others.
        variances = np.concatenate([np.linalg.eigvalsh(_compute_mean_covariance(group)) for group in groups])
        variances = variances[variances >= _MIN_EIGENVALUE]
        trace, square_trace = float(variances.sum()), variances @ variances
    if not trace >= _MIN_EIGENVALUE:
        # A gross misfit can inflate C. V alone gives an upper bound on the p-value, which is reported if it is small.
        bound = float(Gamma(0.5, scale=2.0 * max(rank, 1)).sf(statistic)) if math.isfinite(statistic) else math.nan
        return bound if bound < 0.01 else math.nan
    degrees_of_freedom = min(max(trace**2 / max(square_trace, 1e-9), 1.0), rank)
    return float(Gamma(0.5 * degrees_of_freedom, scale=2 * trace / degrees_of_freedom).sf(statistic))
