"""Residuals that have mean 0 and a known covariance at the true parameters, for each kind of observation."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core.threads import get_thread_count
from ..compiler import Plan
from ..distributions import Beta, Distribution, Normal
from ..graph import Node, as_value, broadcast_to, get_shape, take
from ..modelling import Term
from ..modelling.model import list_parameters
from ..observations import Binned, Censored, Summary
from ..observations.bin_probabilities import compute_log_bin_probabilities
from ..observations.points import select_points
from .observed_terms import Inputs, format_row_label, get_row_counts

DRAW_COUNT = 256
_MIN_EXPECTED_COUNT = 5.0
_CHUNK_SIZE = 1024
# A row that counts more often than this is represented by this many stratified copies.
_MAX_COPIES = 64
_MIN_TAIL_PROBABILITY = 1e-15
_SHAPE_NAMES = ("location", "spread", "skewness", "tail weight")
_TREND_NAMES = ("trend in location", "curvature in location", "trend in spread")
_NORMAL_SCORES = np.linspace(-6.0, 6.0, 97)


class Residuals(NamedTuple):
    """`values` has a row for each posterior draw. `covariance` is that of a row, at the true parameters."""

    labels: list[str]
    values: np.ndarray
    covariance: np.ndarray | None = None  # None is the identity.
    constraint_count: int = 0  # Linear constraints on the residuals, each of which lowers the identity's rank by 1.
    observed: np.ndarray | None = None
    expected: np.ndarray | None = None


class Extreme(NamedTuple):
    """The point with the smallest two-sided predictive tail probability, of `point_count` points."""

    label: str
    tail_probability: float
    sign: float
    point_count: float


def _evaluate(values: list[Any], inputs: Inputs) -> list[np.ndarray]:
    return Plan([as_value(value) for value in values]).run(DRAW_COUNT, inputs, threads=get_thread_count())


def _compute_normal_scores(levels: np.ndarray) -> np.ndarray:
    return Normal(0, 1).ppf(np.clip(levels, _MIN_TAIL_PROBABILITY, 1 - _MIN_TAIL_PROBABILITY))


def compute_bin_residuals(term: Term, label: str, inputs: Inputs) -> Residuals:
    """Pearson residuals, given the total of the counts that are not suppressed. Sparse bins are merged."""
    dist, report = term.dist, term.observed
    assert dist is not None and isinstance(report, Binned)
    thresholds, counts, edges = report.get_thresholds(dist), report.get_counts(dist), report.edges
    # Finite ends state that no point lay beyond them, so the tails are bins with a count of 0.
    thresholds, edges = (np.concatenate([[-np.inf], array, [np.inf]]) for array in (thresholds, edges))
    counts = np.concatenate([[0.0], counts * get_row_counts(term), [0.0]])
    (indices,) = np.nonzero((thresholds[:-1] < thresholds[1:]) & ~np.isnan(counts))
    if not (total := counts[indices].sum()):
        return Residuals([], np.empty((DRAW_COUNT, 0)))
    (log_probabilities,) = _evaluate([compute_log_bin_probabilities(dist, thresholds, indices)], inputs)
    expected = np.exp(log_probabilities)
    expected *= total / expected.sum(axis=1, keepdims=True)
    starts = _find_cell_starts(expected.mean(axis=0))
    observed, expected = np.add.reduceat(counts[indices], starts), np.add.reduceat(expected, starts, axis=1)
    lower, upper = edges[indices[starts]].tolist(), edges[indices[np.append(starts[1:], 0) - 1] + 1].tolist()
    labels = [f"{label}: {low:g} to {high:g}" for low, high in zip(lower, upper, strict=True)]
    means = expected.mean(axis=0)
    return Residuals(labels, (observed - expected) / np.sqrt(means), None, 1, observed, means)


def _find_cell_starts(expected: np.ndarray) -> np.ndarray:
    """The first bin of each cell. Cells are filled from the upper tail, to keep its resolution."""
    starts, cell_count = [], 0.0
    for index, count in reversed(list(enumerate(expected.tolist()))):
        cell_count += count
        if cell_count >= _MIN_EXPECTED_COUNT:
            starts.append(index)
            cell_count = 0.0
    return np.array([0, *reversed(starts[:-1])])


def compute_summary_residuals(term: Term, label: str, inputs: Inputs, generator: np.random.Generator) -> Residuals:
    """Normal scores of the quantiles, the mean and the sd, each under its sampling distribution."""
    dist, report = term.dist, term.observed
    assert dist is not None and isinstance(report, Summary)
    statistics = report.get_reported_statistics()
    n, ranks, values = statistics.n, statistics.ranks, statistics.values
    levels = ranks / (n + 1)
    labels, columns = [], []
    # The influence function of each statistic at _NORMAL_SCORES gives their correlations.
    weights = np.exp(-0.5 * _NORMAL_SCORES**2)
    weights /= weights.sum()
    upper_masses = np.cumsum(weights)
    influences = [np.clip((upper_masses - level) / weights, 0, 1) for level in levels]
    if len(ranks):
        half_steps = 0.5 * np.maximum(statistics.resolution.quantiles, float(dist.discrete))
        bounds = np.concatenate([values - half_steps, values + half_steps])
        (cdf,) = _evaluate([dist.cdf(bounds)], inputs)
        # The cdf at the order statistic of rank r follows Beta(r, n + 1 - r).
        lower, upper = np.split(Beta(np.tile(ranks, 2), np.tile(n + 1 - ranks, 2)).cdf(cdf), 2, axis=1)
        columns += list(_compute_normal_scores(lower + generator.random(len(ranks)) * (upper - lower)).T)
        labels += [f"{label}: quantile {value:g}" for value in values]
    if statistics.mean is not None or statistics.sd is not None:
        points, mean, sd = _evaluate([dist.ppf(Normal(0, 1).cdf(_NORMAL_SCORES)), dist.mean(), dist.std()], inputs)
        mean, sd = mean.ravel(), sd.ravel()
        points = points - (points @ weights)[:, None]
        points /= np.sqrt(points**2 @ weights)[:, None]
        squares, typical_points = points**2, np.median(points, axis=0)
        if statistics.mean is not None:
            error = np.sqrt(sd**2 / n + statistics.resolution.mean**2 / 12)
            skewness = (squares * points) @ weights * sd**3 / n**2 / error**3
            columns.append(_remove_skewness((statistics.mean - mean) / error, skewness))
            labels.append(f"{label}: mean")
            influences.append(typical_points)
        if statistics.sd is not None:
            variance, width, _ = statistics.compute_variance_interval()
            error = np.sqrt((squares**2 @ weights - (n - 3) / (n - 1)) / n + (width / sd**2) ** 2 / 12)
            columns.append(_remove_skewness((variance / sd**2 - 1) / error, 2 * error))
            labels.append(f"{label}: sd")
            influences.append(typical_points**2)
    covariance = np.atleast_2d(np.cov(influences, aweights=weights, ddof=0))
    scales = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(scales, scales)
    odds = np.sqrt(levels / (1 - levels))
    correlation[: len(ranks), : len(ranks)] = np.minimum.outer(odds, odds) / np.maximum.outer(odds, odds)
    # A family without a finite variance has no residual for its mean or sd.
    residuals = np.column_stack(columns)
    (finite,) = np.nonzero(np.isfinite(residuals).all(axis=0) & np.isfinite(np.diag(correlation)))
    return Residuals([labels[i] for i in finite], residuals[:, finite], correlation[np.ix_(finite, finite)])


def _remove_skewness(scores: np.ndarray, skewness: np.ndarray) -> np.ndarray:
    """The normal score of a standardised gamma variable (Wilson and Hilferty 1931)."""
    skewness = np.where(abs(skewness) < 1e-6, 1e-6, skewness)
    return 6 / skewness * (np.cbrt(1 + 0.5 * skewness * scores) - 1) + skewness / 6


def _build_cdf_bounds(term: Term, is_selected: np.ndarray) -> list[Any]:
    """The interval in which the cdf of each selected row's value lies; a single node if all are exact."""
    assert term.dist is not None
    dist, observed = select_points(term.dist, is_selected), term.observed

    def select(values: Any) -> Any:
        return take(broadcast_to(values, is_selected.shape or (1,)), np.flatnonzero(is_selected))

    def build_cdf(values: Any) -> Any:
        if type(values) is Node:
            return dist.cdf(values)
        is_finite = np.isfinite(values)
        return np.where(is_finite, dist.cdf(np.where(is_finite, values, 1.0)), 1.0 * (values > 0))

    if not isinstance(observed, Censored):
        points = select(observed)
        return [build_cdf(dist._get_predecessor(points)), build_cdf(points)] if dist.discrete else [build_cdf(points)]
    if observed.windows is None:
        lower, upper = map(select, observed.get_bounds(dist))
        return [build_cdf(dist._get_predecessor(lower)), build_cdf(upper)]
    start_lower, start_upper, *ends = map(select, observed.windows)
    nodes, weights = np.polynomial.legendre.leggauss(16)
    starts = start_lower + 0.5 * (nodes[:, None] + 1) * (start_upper - start_lower)
    lower, upper, total = (weights @ build_cdf(end - starts) for end in ends)
    return [lower / total, upper / total]


def _find_predictor(dist: Distribution, shape: tuple[int, ...]) -> Any:
    """The first parameter that differs among the points, preferring one that depends on unknowns."""
    parameters = [value for value in list_parameters(dist) if math.prod(get_shape(value)) > 1]
    parameters = [value for value in parameters if get_shape(value) == dist.batch_shape]
    parameters.sort(key=lambda value: type(value) is not Node)
    return broadcast_to(parameters[0], shape) if parameters else None


def _create_copies(counts: np.ndarray, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each copy of a row: its row, its weight and a uniform number, which locates it in the row's interval."""
    copy_counts = np.minimum(np.ceil(counts), _MAX_COPIES).astype(np.int64)
    rows = np.repeat(np.arange(len(counts)), copy_counts)
    uniforms = generator.random(len(rows))
    uniforms = np.where(counts[rows] > _MAX_COPIES, (np.arange(len(rows)) % _MAX_COPIES + 0.5) / _MAX_COPIES, uniforms)
    return rows, (counts / copy_counts)[rows], uniforms


def _solve_contrasts(power_sums: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Trend residuals from sums of powers 0 to 4 of the predictor, and of powers 0 to 2 times two polynomials."""
    gram = power_sums[:, np.add.outer(np.arange(3), np.arange(3))]
    # The ridge sends a contrast to 0 where the predictor has too few distinct values to define it.
    factor = np.linalg.cholesky(gram + 1e-9 * np.eye(3) * (gram + power_sums[:, :1, None]))
    contrasts = np.linalg.solve(factor, products)
    return contrasts[:, [1, 2, 1], [0, 0, 1]]


def compute_point_residuals(
    terms: list[Term], labels: list[str], label: str, inputs: Inputs, generator: np.random.Generator
) -> tuple[Residuals, Extreme]:
    """Neyman's smooth components of the points' cdf values, and their trends in the fitted parameter.

    A discrete or censored value gets a cdf value that is uniform in its interval (Dunn and Smyth 1996).
    """
    sums, power_sums, products = np.zeros((DRAW_COUNT, 4)), np.zeros((DRAW_COUNT, 5)), np.zeros((DRAW_COUNT, 3, 2))
    total, extreme, standardize = 0.0, Extreme(label, 1.0, 0.0, 0.0), None
    for term, term_label in zip(terms, labels, strict=True):
        assert term.dist is not None
        counts = get_row_counts(term)
        predictor = _find_predictor(term.dist, counts.shape)
        used = np.flatnonzero(counts)
        chunk_count = -(-len(used) // _CHUNK_SIZE)
        for indices in (used[start::chunk_count] for start in range(chunk_count)):
            is_selected = np.zeros(counts.shape, bool)
            is_selected.flat[indices] = True
            values = [broadcast_to(bound, indices.shape) for bound in _build_cdf_bounds(term, is_selected)]
            results = _evaluate(values + ([] if predictor is None else [predictor[is_selected]]), inputs)
            lower, upper = results[0], results[len(values) - 1]
            tails = np.stack([upper.mean(axis=0), 1 - lower.mean(axis=0)])
            side, row = np.unravel_index(tails.argmin(), tails.shape)
            if 2 * tails[side, row] < extreme.tail_probability:
                row_label = format_row_label(term, term_label, indices[row], counts.shape)
                extreme = Extreme(row_label, max(2 * tails[side, row], _MIN_TAIL_PROBABILITY), 2.0 * side - 1, 0.0)
            rows: Any = slice(None)
            weights, levels = counts.flat[indices], lower
            if len(values) == 2:
                rows, weights, uniforms = _create_copies(weights, generator)
                levels = lower[:, rows] + uniforms * (upper - lower)[:, rows]
            polynomials = _evaluate_legendre(2 * levels - 1)
            sums += np.column_stack([polynomial @ weights for polynomial in polynomials])
            total += weights.sum()
            if predictor is not None:
                standardize = standardize or _create_standardizer(results[-1])
                x, power = standardize(results[-1])[:, rows], np.broadcast_to(weights, levels.shape)
                for order in range(5):
                    power_sums[:, order] += power.sum(axis=1)
                    for index in range(2 * (order < 3)):
                        products[:, order, index] += np.einsum("ij,ij->i", power, polynomials[index])
                    power = power * x
    names, residuals = list(_SHAPE_NAMES), sums / math.sqrt(total)
    if standardize is not None:
        contrasts = _solve_contrasts(power_sums, products)
        (defined,) = np.nonzero(np.median(abs(contrasts), axis=0) > 1e-3)
        names, residuals = names + [_TREND_NAMES[i] for i in defined], np.hstack([residuals, contrasts[:, defined]])
    return Residuals([f"{label}: {name}" for name in names], residuals), extreme._replace(point_count=total)


def _evaluate_legendre(x: np.ndarray) -> list[np.ndarray]:
    """Orders 1 to 4, each with variance 1 for x uniform on (-1, 1)."""
    squares = x * x
    return [
        3**0.5 * x,
        5**0.5 * 1.5 * (squares - 1 / 3),
        7**0.5 * 2.5 * x * (squares - 0.6),
        13.125 * squares * (squares - 6 / 7) + 1.125,
    ]


def _create_standardizer(predictors: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Centres and scales each draw's predictor, and clips it so that no single point dominates a contrast."""
    centre, scale = predictors.mean(axis=1, keepdims=True), predictors.std(axis=1, keepdims=True)
    return lambda values: np.nan_to_num(np.clip((values - centre) / np.maximum(scale, 1e-12 * abs(centre)), -3, 3))
