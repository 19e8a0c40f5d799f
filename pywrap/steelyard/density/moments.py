"""Expectations of terms that are at most quadratic in some functions of the `given`s alone.

Those functions, the statistics, then matter only through their means and covariances. These are computed once, and
sigma points that reproduce them replace the quadrature rule.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import ModelError
from ..graph import OPERATIONS, Node, build_weighted_sum, concat, find_ancestors, vectorize_graph
from ..observations.observed_distribution import ObservedDistribution
from .cubature import Accuracy, ProductRule, RefinementLevel
from .dependence import find_givens

_MAX_COVARIANCE_SIZE = 256
_MAX_SUBSTITUTED_VALUES = 2**24


class QuadraticForm(NamedTuple):
    """`squared` holds the statistics that occur in products; `couples_elements`, whether a product spans elements."""

    statistics: list[Node]
    squared: set[Node]
    couples_elements: bool


def _is_linear(node: Node) -> bool:
    depends_on_given = [type(arg) is Node and arg.depends_on_given for arg in node.args]
    if node.op in ("mul", "times"):
        return not all(depends_on_given)
    return (
        OPERATIONS[node.op].linear
        or (node.op in ("div", "gather") and not depends_on_given[1])
        or (node.op == "where" and not depends_on_given[0])
    )


def match_quadratic(roots: Sequence[Node]) -> QuadraticForm | None:
    """Return the statistics that the roots are polynomials of, or None if the degree is not at most 2."""
    given_only: set[Node] = set()  # Functions of the givens alone.
    for node in find_ancestors(roots, lambda node: node.depends_on_given):
        if all(arg in given_only for arg in node.args if type(arg) is Node):
            given_only.add(node)

    def is_statistic(node: Node) -> bool:
        return node in given_only and (node.op in ("given", "times") or not _is_linear(node))

    interior_nodes = find_ancestors(roots, lambda node: node.depends_on_given and not is_statistic(node))
    used = [*roots, *(arg for node in interior_nodes for arg in node.args if type(arg) is Node)]
    degree = dict.fromkeys(filter(is_statistic, used), 1)
    statistics, products = list(degree), []
    for node in interior_nodes:
        degrees = [degree[arg] for arg in node.args if type(arg) is Node and arg.depends_on_given]
        if _is_linear(node):
            degree[node] = max(degrees)
        elif node.op in ("square", "mul") and max(degrees) == 1:
            degree[node] = 2
            products.append(node)
        else:
            return None
    factors = find_ancestors(products, lambda node: node.depends_on_given and not is_statistic(node))
    squared = {arg for node in factors for arg in node.args if type(arg) is Node and is_statistic(arg)}
    return QuadraticForm(
        statistics, squared, any(OPERATIONS[n.op].numpy is None and n.op != "reshape" for n in factors)
    )


def compute_sigma_points(
    roots: Sequence[Node], refinement: RefinementLevel, observation_count: float
) -> tuple[dict[Node, np.ndarray], Accuracy] | None:
    """Return equally weighted values of the statistics that reproduce the roots' expectations, or None.

    They are the mean plus and minus each column of a square root of the covariance (Julier and Uhlmann 1997),
    and need not lie in the support of the statistics. `observation_count` is the term's total weight.
    """
    if (form := match_quadratic(roots)) is None:
        return None
    means: dict[Node, np.ndarray] = {}
    directions: list[dict[Node, np.ndarray]] = []
    accuracy = Accuracy()
    for statistics in _group_independent_statistics(form.statistics):
        squared = [node for node in statistics if node in form.squared]
        full_covariance = form.couples_elements or len({node.size for node in squared}) > 1
        if full_covariance and sum(node.size for node in squared) > _MAX_COVARIANCE_SIZE:
            return None
        if (moments := _compute_moments(statistics, squared, full_covariance, refinement, observation_count)) is None:
            return None
        means |= dict(zip(statistics, moments[0], strict=True))
        directions += _factor_covariance(squared, moments[1], full_covariance) if squared else []
        accuracy |= moments[2]
    if len(directions) > 1 and len(directions) * max(root.size for root in roots) > _MAX_SUBSTITUTED_VALUES:
        return None
    scale, values = math.sqrt(len(directions)), {}
    for node, mean in means.items():
        steps = scale * np.array([direction.get(node, 0.0 * mean) for direction in directions])
        values[node] = (np.concatenate([mean + steps, mean - steps]) if directions else mean).reshape(-1, *node.shape)
    return values, accuracy


def _group_independent_statistics(statistics: list[Node]) -> list[list[Node]]:
    """Partition the statistics into groups that share no given."""
    groups: list[tuple[set[Node], list[Node]]] = []
    for node in statistics:
        givens, members = set(find_givens([node])), [node]
        for other in [group for group in groups if group[0] & givens]:
            groups = [group for group in groups if group is not other]
            givens, members = givens | other[0], other[1] + members
        groups.append((givens, members))
    return [members for _, members in groups]


def _factor_covariance(
    squared: list[Node], covariance: np.ndarray, full_covariance: bool
) -> list[dict[Node, np.ndarray]]:
    """Return offsets of the statistics whose outer products sum to the covariance (element, statistic, statistic)."""
    if covariance.shape[-1] == 1:
        return [{squared[0]: np.sqrt(covariance.ravel())}]
    # Scaled to correlations, since the statistics may differ by many orders of magnitude.
    sd = np.maximum(np.sqrt(np.einsum("eii->ei", covariance)), 1e-150)[:, :, None]
    variances, axes = np.linalg.eigh(covariance / sd / sd.transpose(0, 2, 1))
    steps = (sd * axes * np.sqrt(np.maximum(variances, 0.0))[:, None, :]).transpose(2, 1, 0)
    split_indices = np.cumsum([node.size if full_covariance else 1 for node in squared])[:-1]
    return [dict(zip(squared, map(np.ravel, np.split(step, split_indices)), strict=True)) for step in steps]


def _build_divergence_error(source: Any) -> ModelError:
    return ModelError(
        f"the expectation diverges: {source} has too much mass where this term is unbounded. Use a likelihood "
        "with heavier tails, such as sy.StudentT, or truncate the observed distribution"
    )


class _MomentEstimate(NamedTuple):
    """The flattened mean, mean absolute deviation and maximum magnitude of each statistic, and a covariance."""

    means: list[np.ndarray]
    mean_deviations: list[np.ndarray]
    max_magnitudes: list[float]
    covariance: np.ndarray
    accuracy: Accuracy

    @property
    def variances(self) -> np.ndarray:
        return np.einsum("eii->ei", self.covariance)

    def is_diverging_from(self, coarse: "_MomentEstimate") -> bool:
        """Whether a greater tail depth increased an unbounded statistic by 15%, as it does if the mean is infinite."""
        sizes = zip([*self.mean_deviations, self.variances], [*coarse.mean_deviations, coarse.variances], strict=True)
        unbounded = any(a > 10.0 * b for a, b in zip(self.max_magnitudes, coarse.max_magnitudes, strict=True))
        return unbounded and any(np.any(a > 1.15 * b) for a, b in sizes)

    def is_close_to(self, coarse: "_MomentEstimate", tolerance: float) -> bool:
        scales = [*self.mean_deviations, np.sqrt(self.variances[:, :, None] * self.variances[:, None, :])]
        triples = zip([*self.means, self.covariance], [*coarse.means, coarse.covariance], scales, strict=True)
        return all(np.all(abs(a - b) <= tolerance * scale + 1e-14 * abs(a)) for a, b, scale in triples)


@np.errstate(all="ignore")
def _compute_moments(
    statistics: list[Node],
    squared: list[Node],
    full_covariance: bool,
    refinement: RefinementLevel,
    observation_count: float,
) -> tuple[list[np.ndarray], np.ndarray, Accuracy] | None:
    """Return the flattened means of the statistics, and the covariance of those that are squared."""
    if len(statistics) == 1 and _has_closed_form_moments(given := statistics[0]):
        dist = given.attributes.dist
        mean, sd = (np.broadcast_to(m, given.shape).ravel() for m in (dist.mean(), dist.std() if squared else 0.0))
        if not (np.isfinite(mean).all() and np.all(sd < 1e150)):
            raise _build_divergence_error(repr(dist))
        return [mean], np.diag(sd**2)[None] if full_covariance else sd[:, None, None] ** 2, Accuracy()
    # The rule must be joint for each set of elements whose covariance is needed.
    flat = [node.ravel() for node in squared]
    product_rule = ProductRule(
        [
            *statistics,
            *([build_weighted_sum(concat(flat)) if full_covariance else sum(flat[1:], flat[0])] if flat else []),
        ]
    )
    fine = _estimate_moments(product_rule, statistics, set(squared), full_covariance, refinement)
    accuracy = fine.accuracy
    if not all(np.isfinite(moment).all() for moment in (*fine.means, fine.covariance)):
        if not accuracy.approximate:
            return None  # Infinities at single points follow the rules for data.
        raise _build_divergence_error(product_rule)
    if accuracy.approximate and not accuracy.random and not refinement.extra:
        coarse = _estimate_moments(
            product_rule, statistics, set(squared), full_covariance, refinement._replace(extra=-1)
        )
        if fine.is_diverging_from(coarse):
            raise _build_divergence_error(product_rule)
        # The error of a log weight is about `observation_count` times that of a standardized statistic.
        if fine.is_close_to(coarse, min(1e-8, 1e-5 / observation_count)):
            accuracy = Accuracy()
    return fine.means, fine.covariance, accuracy


def _has_closed_form_moments(node: Node) -> bool:
    """Whether the node is a given with its own `mean` and `std`. Numerical moments have an unreported error."""
    if (
        node.op != "given"
        or type(node.attributes) is not ObservedDistribution
        or node.attributes.column_count > 1
        or node.attributes.random
    ):
        return False
    return all(part._overrides_method("mean") and part._overrides_method("std") for part, _ in node.attributes.parts)


def _estimate_moments(
    product_rule: ProductRule,
    statistics: list[Node],
    squared: set[Node],
    full_covariance: bool,
    refinement: RefinementLevel,
) -> _MomentEstimate:
    values, weights, accuracy = product_rule.build_nodes(refinement, folded=True)
    means, mean_deviations, max_magnitudes, offsets = [], [], [], []
    for node, column, weight in zip(statistics, vectorize_graph(statistics, values), weights, strict=False):
        column = column.reshape(len(column), -1)
        max_magnitudes.append(float(np.maximum(column.max(), -column.min())))
        if math.isnan(max_magnitudes[-1]):
            raise ModelError(
                f"{product_rule} has mass outside the domain of a function in this term, such as a logarithm; "
                "truncate the observed distribution"
            )
        center = column[weight[:, 0].argmax()]
        means.append(center + np.sum(weight * (column - center), axis=0))
        column = column - means[-1]
        mean_deviations.append(np.sum(weight * abs(column), axis=0))
        offsets += [np.sqrt(weights[-1]) * column] if node in squared else []
    table = np.hstack(offsets)[:, None] if full_covariance and offsets else np.stack(offsets or [np.zeros((1, 1))], 2)
    return _MomentEstimate(means, mean_deviations, max_magnitudes, np.einsum("kei,kej->eij", table, table), accuracy)
