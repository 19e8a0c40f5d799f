"""Residuals against fitted values, and survival curves by group."""

from typing import Any

import numpy as np

from ..compiler import evaluate_nodes
from ..errors import ModelError
from ..graph import RandomNodeFactory, broadcast_to
from ..labels import as_labels
from ..modelling import Model, Term
from ..observations import Censored
from ..observations.points import select_points
from ..plotting.axes import MAX_PANELS, draw_literal_legend, get_first_axes
from ..plotting.fit_plots import SurvivalPlot, draw_residuals
from ..random_streams import create_generator
from ..results import WeightedSample
from ..results.plots import mark_collapse
from ..results.quantiles import get_interval_levels
from .fitted_distribution import DRAW_COUNT, PLOT_SEED
from .observed_terms import Inputs, draw_inputs, get_row_counts, get_term_labels, select_observations
from .plot_fit import draw_censored
from .predict import build_given_draws

_MAX_PLOTTED_POINTS = 5000


def plot_residuals(sample: WeightedSample, model: Model, name: str | None, ax: Any, **style: Any) -> Any:
    """See `ModelSample.plot_residuals`."""
    terms = [
        term
        for term in select_observations(model, name)
        if type(term.observed) in (float, np.ndarray) and term.dist and not term.dist.event_shape
    ]
    names = list(dict.fromkeys(term.name or term.label for term in terms))
    if len(names) != 1:
        raise ModelError(f"plot_residuals needs the name of one observation of univariate points; found {names[:20]}")
    masks = [np.array(get_row_counts(term) > 0) for term in terms]
    point_count, generator = sum(map(np.count_nonzero, masks)), create_generator(PLOT_SEED, "plot_residuals")
    inputs, fitted, observed = draw_inputs(sample, model, DRAW_COUNT), [], []
    for term, mask in zip(terms, masks, strict=True):
        mask &= generator.random(mask.shape) < _MAX_PLOTTED_POINTS / point_count
        if mask.any():
            fitted.append(_compute_fitted_values(term, mask, inputs, generator))
            observed.append(np.broadcast_to(term.observed, mask.shape)[mask])
    ax = draw_residuals(get_first_axes(ax), np.hstack(fitted), np.hstack(observed), names[0], **style)
    return mark_collapse(sample, ax)


def _compute_fitted_values(term: Term, mask: np.ndarray, inputs: Inputs, generator: np.random.Generator) -> np.ndarray:
    """The predictive mean of discrete points, and the posterior median of the median of continuous ones."""
    assert term.dist is not None
    dist = select_points(term.dist, mask) if term.dist.batch_shape else term.dist
    random_nodes, shape = RandomNodeFactory(), (int(np.count_nonzero(mask)),)
    has_median = not dist.discrete and dist._overrides_method("ppf")
    value = broadcast_to(dist.ppf(0.5), shape) if has_median else dist.draw(random_nodes, shape)
    bindings = build_given_draws([value], random_nodes)
    (values,) = evaluate_nodes([value], DRAW_COUNT, inputs=inputs, bindings=bindings, rng=generator)
    return np.mean(values, axis=0) if dist.discrete else np.median(values, axis=0)


def plot_survival(sample: WeightedSample, model: Model, name: str | None, ax: Any, by: Any, prob: float) -> Any:
    """See `ModelSample.plot_survival`."""
    band_levels = get_interval_levels(prob)
    terms = [term for term in select_observations(model, name) if isinstance(term.observed, Censored)]
    if not terms or (by is not None and len(terms) > 1):
        raise ModelError(f"plot_survival needs a sy.Censored, and only one with by=; the model has {len(terms)}")
    groups = list(zip(get_term_labels(terms), terms, map(get_row_counts, terms), strict=True))
    axis_label = groups[0][0] if len(groups) == 1 else name or "time"
    if by is not None:
        (_, term, counts), labels = groups[0], np.array(list(map(str, as_labels(by, "by"))))
        if labels.shape != counts.shape:
            raise ValueError(f"by must have a label for each row of shape {counts.shape}, but has {len(labels)}")
        groups = [(label, term, counts * (labels == label)) for label in dict.fromkeys(labels[counts > 0].tolist())]
    if len(groups) > MAX_PANELS:
        raise ValueError(f"there are {len(groups):,} groups to plot, and the limit is {MAX_PANELS}")
    ax, inputs = get_first_axes(ax), draw_inputs(sample, model, DRAW_COUNT)
    for label, term, counts in groups:
        assert term.dist is not None
        with np.errstate(all="ignore"):
            draw_censored(SurvivalPlot(ax, band_levels, None, label), inputs, term.observed, term.dist, counts, None)
    ax.set_xlabel(axis_label, parse_math=False)
    draw_literal_legend(ax)
    return mark_collapse(sample, ax)
