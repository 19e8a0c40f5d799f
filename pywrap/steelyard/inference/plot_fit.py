"""`Posterior.plot_fit`: what each kind of observation shows, and the fitted distribution to compare it with."""

from functools import partial
from typing import Any

import numpy as np

from ..compiler import evaluate_nodes
from ..distributions import Distribution, Truncated
from ..errors import ModelError
from ..graph import Node, RandomNodeFactory, broadcast_to, find_ancestors, get_shape
from ..modelling import Model, Term
from ..observations import Binned, Censored, Report, Summary
from ..observations.knots import Knots
from ..observations.points import get_points_shape
from ..plotting.axes import MAX_PANELS, as_axes, create_panels, draw_literal_legend
from ..plotting.censored_cdf import estimate_censored_cdf
from ..plotting.fit_plots import Curve, FitPlot, ObservedCdf
from ..plotting.truncated_cdf import TruncatedSample, estimate_product_limit, estimate_truncated_cdf
from ..plotting.windows import MAX_PLOTTED_BINS, Window, extend_window, select_bin_count, select_window
from ..results import WeightedSample
from ..results.arrays import as_count
from ..results.plots import QuantityAdapter, mark_collapse
from ..results.quantiles import get_interval_levels
from ..results.weights import Weights
from .draws import get_unknown_inputs
from .fitted_distribution import DRAW_COUNT, PLOT_SEED, FittedDistribution
from .predict import build_given_draws, find_observations

# The number of draws that represent an observed distribution.
_OBSERVED_DRAW_COUNT = 100_000


def _get_dist(term: Term) -> Distribution:
    assert term.dist is not None
    return term.dist


def plot_fit(
    posterior: WeightedSample, model: Model, name: str | None, ax: Any, prob: float, bins: int | None, **style: Any
) -> Any:
    band_levels = get_interval_levels(prob)
    bins = None if bins is None else as_count(bins, "bins", MAX_PLOTTED_BINS)
    groups = _group_terms(model, name)
    if ax is None and len(groups) > MAX_PANELS:
        raise ValueError(
            f"there are {len(groups):,} observations to plot, and the limit is {MAX_PANELS}; "
            "pick one by the name given to sy.observe, or pass an Axes for each"
        )
    axes = create_panels(len(groups)) if ax is None else np.ravel(as_axes(ax))
    if len(axes) < len(groups):
        raise ValueError(f"ax must hold an Axes for each of the {len(groups)} observations; or pick one by its name")
    draws = posterior.resample(DRAW_COUNT, PLOT_SEED)
    inputs = get_unknown_inputs(model, [draws[quantity.name] for quantity in model.quantities])
    for terms, panel in zip(groups, axes, strict=False):
        try:
            with np.errstate(all="ignore"):
                _draw_panel(FitPlot(panel, band_levels, **style), inputs, terms, bins)
        except ModelError as error:
            raise ModelError(f"plot_fit cannot draw {terms[0].label}: {error}") from None
        panel.set_xlabel(terms[0].name or terms[0].label, parse_math=False)
        draw_literal_legend(panel)
        mark_collapse(posterior, panel)
    return axes if len(groups) > 1 else axes[0]


def _group_terms(model: Model, name: str | None) -> list[list[Term]]:
    """The observations of each panel. Points that share a name, or else a line of the model, are pooled."""
    groups: dict[Any, list[Term]] = {}
    for index, term in enumerate(model.terms if name is None else find_observations(model, name)):
        if term.dist is None or not term.parts:
            continue
        if term.dist.event_shape:
            raise ModelError(f"plot_fit cannot draw {term.label}, which is multivariate; plot the result of predict")
        is_pooled = not isinstance(term.observed, Report | Node)
        groups.setdefault((term.name or term.label, term.dist.discrete) if is_pooled else index, []).append(term)
    if not groups:
        raise ModelError("plot_fit needs an observation with data, from sy.observe")
    return list(groups.values())


def _draw_panel(plot: FitPlot, inputs: dict[Node, np.ndarray], terms: list[Term], bins: int | None) -> None:
    observed, dists, counts = terms[0].observed, list(map(_get_dist, terms)), list(map(_get_point_weights, terms))
    if isinstance(observed, Censored):
        return draw_censored(plot, inputs, observed, dists[0], counts[0], bins)
    fitted = FittedDistribution(inputs, dists, counts)
    if isinstance(observed, Binned):
        return _draw_binned(plot, fitted, observed, dists[0])
    if isinstance(observed, Summary):
        return _draw_summary(plot, fitted, observed, bins)
    if type(observed) is Node:
        values, weights = _sample_observed(observed, counts[0])
    else:
        values = np.hstack([np.broadcast_to(t.observed, n.shape)[n > 0] for t, n in zip(terms, counts, strict=True)])
        weights = np.hstack([n[n > 0] for n in counts])
    points = _build_quantity(values, weights, fitted.discrete)
    compute_window = partial(_compute_window, points, fitted.sample_points(), fitted.discrete, bins)
    if type(observed) is not Node or not fitted.has_any_method("cdf", "sf", "logcdf", "logsf"):
        return plot.draw_points(points, compute_window(), fitted.compute_density)
    if isinstance(knots := getattr(observed.attributes, "dist", None), Knots):
        observed_cdf, window = ObservedCdf(dots=(knots.values, knots.probs)), compute_window([*knots.values])
    else:
        levels = np.linspace(0, 1, 2001)
        observed_cdf, window = ObservedCdf((points.compute_quantiles(levels)[:, 0], levels)), compute_window()
    plot.draw_cdf(observed_cdf, window, fitted.compute_cdf, fitted.discrete)


def _draw_binned(plot: FitPlot, fitted: FittedDistribution, observed: Binned, dist: Distribution) -> None:
    probabilities, counts = np.diff(fitted.compute_cdf(observed.get_thresholds(dist))), observed.get_counts(dist)
    is_known = ~np.isnan(counts)
    count_bounds = np.where(is_known, counts, np.reshape(observed.suppressed or (0, 0), (2, 1)))
    total = observed.n or counts[is_known].sum()
    if observed.n is None and not is_known.all():
        # The total is unknown too. The fit estimates it, within the limits on the suppressed counts.
        known_probability = probabilities[:, is_known].sum(axis=1).mean()
        total = np.clip(total / known_probability if total else 0, *count_bounds.sum(axis=1))
    plot.draw_bins(observed.edges, count_bounds / (total or 1), probabilities, observed.mean)


def _draw_summary(plot: FitPlot, fitted: FittedDistribution, observed: Summary, bins: int | None) -> None:
    values = np.array([*observed.quantiles.values()])
    # The k-th smallest of n points has a mean level of k / (n + 1).
    dots = (values, observed.ranks / (observed.n + 1)) if len(values) else None
    sd = observed.se * observed.n**0.5 if observed.sd is None and observed.se is not None else observed.sd
    required_values = [*values, *[observed.mean] * (observed.mean is not None)]
    quantity = _build_quantity(np.array(required_values)) if required_values else None
    window = _compute_window(quantity, fitted.sample_points(), fitted.discrete, bins, required_values)
    plot.draw_cdf(ObservedCdf(None, dots, observed.mean, sd), window, fitted.compute_cdf, fitted.discrete)


def draw_censored(
    plot: FitPlot,
    inputs: dict[Node, np.ndarray],
    observed: Censored,
    dist: Distribution,
    counts: np.ndarray,
    bins: int | None,
) -> None:
    dist, all_rows = _separate_truncation(observed, dist, counts)
    sample = TruncatedSample(*(column[counts > 0] for column in all_rows))
    start, stop = float(sample.entry.min()), float(sample.limit.max())
    # Where a row is right-censored, it is at risk up to the last value that it is known to exceed.
    exits = np.where(all_rows.upper < np.inf, all_rows.upper, dist._get_predecessor(all_rows.lower))
    if sample.is_right_censored:
        has_event = sample.upper < np.inf
        start, *line = estimate_product_limit(sample.entry, exits[counts > 0], has_event, sample.counts)
    elif observed.windows is None and sample.entry.max() == -np.inf and sample.limit.min() == np.inf:
        line = [*estimate_censored_cdf(sample.lower, sample.upper, sample.counts, dist.discrete)]
    else:
        values, levels = estimate_truncated_cdf(sample._replace(lower=dist._get_predecessor(sample.lower)))
        line = [values.repeat(2)[1:], levels.repeat(2)[:-1]] if dist.discrete else [values, levels]
    if np.all(start <= dist._get_predecessor(dist._get_constant_support()[0])):
        start = -np.inf
    if (start, stop) != (-np.inf, np.inf):
        dist = Truncated(dist, np.nextafter(start, np.inf) if dist.discrete else start, stop)
    fitted = FittedDistribution(inputs, [dist], [counts])
    compute_cdf: Curve = fitted.compute_cdf
    if sample.is_right_censored and dist.batch_shape:
        compute_cdf = partial(fitted.compute_risk_set_cdf, all_rows.entry, exits)
    bounds = np.append(sample.lower - sample.start_width, sample.upper)
    bounds = bounds[np.isfinite(bounds)]
    if not len(bounds):
        raise ModelError("no interval has a finite bound, so there are no data to show")
    window = _compute_window(_build_quantity(bounds), np.empty(0), fitted.discrete, bins)
    plot.draw_cdf(ObservedCdf((line[0], line[1]), truncation=(start, stop)), window, compute_cdf, fitted.discrete)


def _separate_truncation(
    observed: Censored, dist: Distribution, counts: np.ndarray
) -> tuple[Distribution, TruncatedSample]:
    """The family without the truncation that differs between rows, and the rows with that truncation."""
    entry, limit, start_width = -np.inf, np.inf, 0.0
    while isinstance(dist, Truncated):
        bounds = dist.lower, dist.upper
        if Node in map(type, bounds) or not any(map(np.ndim, bounds)):
            break
        entry, limit = np.maximum(entry, dist._get_predecessor(dist.lower)), np.minimum(limit, dist.upper)
        dist = dist.dist
    lower, upper = observed.get_bounds(dist)
    if (windows := observed.windows) is not None:
        lower, upper = windows.end_lower - windows.start_lower, windows.end_upper - windows.start_lower
        start_width = windows.start_upper - windows.start_lower
        limit = np.minimum(limit + start_width, windows.observed_until - windows.start_lower)
    return dist, TruncatedSample(*np.broadcast_arrays(lower, upper, entry, limit, start_width, counts))


def _get_point_weights(term: Term) -> np.ndarray:
    """The weight of each point. A masked point is NaN, and has weight 0."""
    observed, dist = term.observed, _get_dist(term)
    if isinstance(observed, Censored):
        return np.broadcast_to(observed.counts, observed.get_counts_shape(dist))
    if isinstance(observed, Report):
        if not isinstance(observed, Binned | Summary):
            raise ModelError(f"there is no plot for a {type(observed).__name__}")
        return np.ones(dist.batch_shape)
    counts = np.broadcast_to(np.ravel(term.n)[0] if np.size(term.n) == 1 else term.n, get_points_shape(dist, observed))
    return counts if type(observed) is Node else np.where(np.isnan(observed), 0.0, counts)


def _sample_observed(observed: Node, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Draws of an observed distribution, and the weight of each."""
    if any(node.op == "input" for node in find_ancestors([observed])):
        raise ModelError("its value depends on unknowns, so there are no data to show")
    size, value = -(-_OBSERVED_DRAW_COUNT // counts.size), broadcast_to(observed, counts.shape)
    bindings = build_given_draws([value], RandomNodeFactory())
    (values,) = evaluate_nodes([value], size, bindings=bindings, rng=PLOT_SEED, purpose="plot_fit observed")
    counts = np.broadcast_to(counts, (size, *get_shape(value)))
    return values[counts > 0], counts[counts > 0]


def _build_quantity(values: np.ndarray, counts: np.ndarray | None = None, discrete: bool = False) -> QuantityAdapter:
    """The values as a quantity, weighted by `counts`."""
    values = values.astype(np.int64) if discrete and np.abs(values).max() < 2.0**62 else values
    weights = Weights.equal(len(values), 1) if counts is None else Weights.from_log(np.log(counts), 1)
    return QuantityAdapter("the observation", values, weights)


def _compute_window(
    observed: QuantityAdapter | None, predicted: np.ndarray, discrete: bool, bins: int | None, required_values: Any = ()
) -> Window:
    """A window on the observed and the predicted values together, extended to include all of `required_values`."""
    parts = [(predicted, np.ones(len(predicted)) / max(len(predicted), 1))]
    if observed is not None:
        parts.append((observed.columns[:, 0], observed.weights.compute_normalized()))
        bins = bins or (None if discrete else select_bin_count(observed))
    values, weights = map(np.concatenate, zip(*parts, strict=True))
    window = select_window(_build_quantity(values[weights > 0], weights[weights > 0], discrete), bins)
    return (
        extend_window(window, required_values, np.quantile(values, 0.001), discrete) if len(required_values) else window
    )
