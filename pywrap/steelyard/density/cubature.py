"""Multivariate quadrature rules over all the `given`s that a set of nodes depends on."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import ModelError
from ..graph import Node, find_ancestors
from ..observations.observed_distribution import REPLICATES, DrawSelection
from ..observations.quadrature import MIN_MAGNITUDE, QuadratureResolution, QuadratureRule
from .dependence import assign_axes, find_givens, find_variable_dependencies

# Limits of refinement: nodes per particle (without and with a callback), nodes times elements, and common draws.
MAX_NODES, MAX_CALLBACK_NODES, MAX_ELEMENTS, MAX_DRAWS = 2**17, 2**13, 2**23, 2**23
MAX_AXES = 20_000
# Random node counts at level 0: draws that are folded or binned, and points that are evaluated per particle.
_INITIAL_DRAW_COUNT, _INITIAL_POINT_COUNT = 2**14, 2**9
_MAX_STORED_VALUES, _MAX_CORNERS = 2**26, 2**16
_MAX_COARSE_PRODUCT, _MAX_FINITE_PRODUCT, _MAX_FOLDED_VALUES = 2**12, 2**18, 2**20
# Resolutions for terms that fold, finest first, each with its node count relative to _COARSE_RESOLUTION.
_FOLDED_RESOLUTIONS = (
    (QuadratureResolution(3.0, 100.0), 18.0),
    (QuadratureResolution(2.0, 50.0), 7.5),
    (QuadratureResolution(1.0, 20.0), 3.0),
)
_COARSE_RESOLUTION = QuadratureResolution(0.0, 6.0)
# The levels below 0, with the orders of their Gauss rules.
GAUSS_ORDERS = {-1: 12, -2: 8, -3: 6}


class RefinementLevel(NamedTuple):
    """Selects the quadrature nodes. Inference runs at `level`; the other fields vary the rule to estimate its error.

    Attributes
    ----------
    level : int
        Each level has about twice the nodes, or draws, of the previous one. Negative levels are level 0 with
        low-order Gauss rules, which suffice for very smooth terms.
    extra : int
        Additional levels, applied to deterministic rules only.
    replicate : int, optional
        The index of the only replicate of the random nodes to use.
    """

    level: int = 0
    extra: int = 0
    replicate: int | None = None

    @property
    def doubling_count(self) -> int:
        return max(self.level, 0)


class Accuracy(NamedTuple):
    """Whether a rule is `approximate`, and whether its nodes are `random`.

    The rule uses `node_budget_fraction` of the node budget. All its random nodes can miss an event whose probability
    is `probability_resolution`.
    """

    approximate: bool = False
    random: bool = False
    node_budget_fraction: float = 0.0
    probability_resolution: float = 0.0

    def __or__(self, other: Any) -> "Accuracy":
        return Accuracy(*map(max, self, other))  # type: ignore[arg-type]


class ProductRule:
    """The product of quadrature rules over the independent axes that the variables of `roots` require."""

    def __init__(self, roots: Sequence[Node]) -> None:
        self.roots, self.givens = roots, find_givens(roots)
        self.dependencies = {
            g: find_variable_dependencies(roots, g) for g in self.givens if g.attributes.variable_count > 1
        }
        self.axes = {
            g: assign_axes(self.dependencies[g], g.attributes.variable_count)
            if g in self.dependencies
            else np.zeros(1, dtype=int)
            for g in self.givens
        }
        self.axis_counts = {given: int(axes.max()) + 1 for given, axes in self.axes.items()}
        self.dimension = sum(self.axis_counts.values())
        self.random = any(given.attributes.random for given in self.givens)
        self.subgraph = find_ancestors(roots, lambda node: node.depends_on_given)
        self.max_node_size = max(node.size for node in self.subgraph)
        if self.dimension > MAX_AXES:
            raise ModelError(f"one value depends on {self.dimension:,} givens at once; the limit is {MAX_AXES:,}")

    def __str__(self) -> str:
        return " and ".join(f"{given.attributes!r:.100}" for given in self.givens[:3])

    def build_nodes(
        self, refinement: RefinementLevel, folded: bool = False
    ) -> tuple[dict[Node, np.ndarray], list[np.ndarray], Accuracy]:
        """Return each given's values, each root's weights of shape (node, element) or (node, 1), and the accuracy.

        Nodes that are `folded` into moments have no cost per particle, so their initial resolution is higher.
        """
        is_univariate = self.dimension == 1
        binned = is_univariate and not folded and self.givens[0].attributes.column_count == 1
        initial_count = (
            min(_INITIAL_DRAW_COUNT, _MAX_FOLDED_VALUES // self.max_node_size)
            if folded
            else _INITIAL_DRAW_COUNT * binned
        )
        initial_count = max(initial_count, _INITIAL_POINT_COUNT)
        count = min(2 ** (int(math.log2(initial_count)) + refinement.doubling_count), MAX_DRAWS)
        draws = DrawSelection(count, refinement.replicate, binned=binned)
        rules = self._build_axis_rules(refinement, draws, folded) if is_univariate or not self.random else None
        if rules is None:
            values, weights = self._build_sobol_points(draws), None
        else:
            values, weights = self._build_tensor_product({given: rule.nodes for given, rule in rules.items()}, rules)
        size = len(values[self.givens[0]])
        weights = weights or [np.full((size, 1), 1.0 / size)] * len(self.roots)
        if rules is not None and all(rule.exact for rule in rules.values()):
            return values, weights, Accuracy()
        random = self.random or rules is None
        has_callback = any(node.op == "apply" for node in self.subgraph)
        limit = MAX_DRAWS if folded and random else _MAX_FOLDED_VALUES if folded else MAX_NODES
        limit = MAX_CALLBACK_NODES if has_callback and not folded else limit
        node_budget_fraction = max(size / limit, size * self.max_node_size / MAX_ELEMENTS, random * count / MAX_DRAWS)
        return values, weights, Accuracy(True, random, node_budget_fraction, random / count)

    def _build_axis_rules(
        self, refinement: RefinementLevel, draws: DrawSelection, folded: bool
    ) -> dict[Node, QuadratureRule] | None:
        """Return a rule for each given, or None if their tensor product exceeds the size limit."""
        base_resolution, inexact_axis_count = _COARSE_RESOLUTION, 1
        if self.dimension > 1 or (folded and self.max_node_size > 16 and not self.random):
            coarse_rules = {given: given.attributes.build_rule(_COARSE_RESOLUTION, draws) for given in self.givens}
            log_size = sum(self.axis_counts[given] * math.log(len(rule.nodes)) for given, rule in coarse_rules.items())
            inexact_axis_count = sum(self.axis_counts[given] for given, rule in coarse_rules.items() if not rule.exact)
            limit = _MAX_FINITE_PRODUCT if folded or not inexact_axis_count else _MAX_COARSE_PRODUCT
            if self.dimension > 1 and log_size > math.log(min(limit, _MAX_STORED_VALUES / self.max_node_size)):
                return None
            if not inexact_axis_count:
                return coarse_rules
            log_budget = math.log(min(_MAX_FINITE_PRODUCT, 4 * _MAX_FOLDED_VALUES / self.max_node_size)) - log_size
            base_resolution = next(
                (
                    candidate
                    for candidate, node_ratio in _FOLDED_RESOLUTIONS
                    if folded and inexact_axis_count * math.log(node_ratio) <= log_budget
                ),
                _COARSE_RESOLUTION,
            )
        elif folded:
            base_resolution = _FOLDED_RESOLUTIONS[0][0]
        extra_levels = refinement.doubling_count + refinement.extra
        if refinement.extra < 0:
            resolution = QuadratureResolution(
                base_resolution.level + extra_levels / inexact_axis_count,
                0.5 * (base_resolution.depth + 3.0 * refinement.doubling_count),
                True,
            )
        elif refinement.level < 0 and not refinement.extra and not folded:
            resolution = base_resolution._replace(order=GAUSS_ORDERS[refinement.level])
        else:
            resolution = QuadratureResolution(
                base_resolution.level + extra_levels / inexact_axis_count,
                base_resolution.depth + extra_levels * max(3.0, base_resolution.depth / 8),
                refinement.extra > 0,
            )
        return {given: given.attributes.build_rule(resolution, draws) for given in self.givens}

    def _check_size(self, size: int) -> None:
        if size * self.max_node_size > _MAX_STORED_VALUES:
            raise ModelError(
                f"averaging {self.max_node_size:,} elements over {size:,} nodes of {self} exceeds the limit of "
                f"{_MAX_STORED_VALUES:,} values; use fewer points, or count repeated ones with n="
            )

    def _build_tensor_product(
        self, points: dict[Node, np.ndarray], rules: dict[Node, QuadratureRule] | None = None
    ) -> tuple[dict[Node, np.ndarray], list[np.ndarray]]:
        size = math.prod(len(points[given]) ** self.axis_counts[given] for given in self.givens)
        self._check_size(size)
        values, weights, stride = {}, [np.ones((size, 1))] * len(self.roots), 1
        for given, axes in self.axes.items():
            length, count = len(points[given]), self.axis_counts[given]
            rows = np.arange(size)[:, None] // (stride * length ** np.arange(count)) % length
            stride *= length**count
            selected = points[given] if size == length else points[given][rows[:, axes], np.arange(len(axes))]
            values[given] = np.ascontiguousarray(selected).reshape(size, *given.shape)
            for i in range(len(weights) if rules else 0):
                weights[i] = weights[i] * self._compute_product_weights(given, rules[given].weights, rows, i)  # type: ignore[index]
        # A node whose weight underflowed is still in the support, so its weight must stay positive.
        return values, [np.maximum(root_weights, MIN_MAGNITUDE) for root_weights in weights]

    def _compute_product_weights(self, given: Node, weights: np.ndarray, rows: np.ndarray, root: int) -> np.ndarray:
        if weights.shape[1] == 1:
            return weights[rows, 0].prod(axis=1, keepdims=True)
        # On an axis that an element does not depend on, the weights of any variable sum to 1.
        table = self.dependencies[given][root]
        variables = np.zeros((len(table), rows.shape[1]), dtype=int)
        elements, columns = np.nonzero(table >= 0)
        variables[elements, self.axes[given][table[elements, columns]]] = table[elements, columns]
        return weights[rows[:, None, :], variables].prod(axis=2)

    def _build_sobol_points(self, draws: DrawSelection) -> dict[Node, np.ndarray]:
        """Return independently scrambled Sobol replicates, each paired with a disjoint subset of a Sampler's draws."""
        from scipy.stats import qmc

        self._check_size(draws.size)
        groups: dict[Node, list[np.ndarray]] = {given: [] for given in self.givens}
        for replicate in range(REPLICATES) if draws.replicate is None else (draws.replicate,):
            # Half a step of the 30-bit grid keeps the points positive.
            uniforms = qmc.Sobol(self.dimension, seed=replicate).random(draws.size // REPLICATES) + 2.0**-31
            start = 0
            for given, axes in self.axes.items():
                points = np.empty((len(uniforms), len(axes), given.attributes.column_count))
                for axis in range(self.axis_counts[given] if given.attributes.random else 1):
                    axis_draws = DrawSelection(draws.size, replicate, start + axis)
                    np.copyto(
                        points,
                        given.attributes.transform_uniforms(uniforms[:, start + axes], axis_draws),
                        where=axes[:, None] >= axis,
                    )
                groups[given].append(points.reshape(-1, *given.shape))
                start += self.axis_counts[given]
        return {given: np.concatenate(parts) for given, parts in groups.items()}

    def build_corners(self, refinement: RefinementLevel, complete: bool) -> dict[Node, np.ndarray]:
        """Return every combination of the support bounds; past _MAX_CORNERS, a subset unless `complete` is set."""
        draws = DrawSelection(min(_INITIAL_DRAW_COUNT << refinement.doubling_count, MAX_DRAWS))
        extremes = {
            given: given.attributes.compute_extremes(draws, complete and refinement.extra > 0) for given in self.givens
        }
        size = math.prod(len(extremes[given]) ** self.axis_counts[given] for given in self.givens)
        if size <= max(_MAX_CORNERS, *map(len, extremes.values())):
            return self._build_tensor_product(extremes)[0]
        if complete:
            raise ModelError(
                f"a bound depends on unknowns and {self.dimension} givens, whose supports exceed the limit of "
                f"{_MAX_CORNERS:,} corners; derive the worst case, and write sy.require for that"
            )
        rng, values = np.random.default_rng(0), {}
        for given, points in extremes.items():
            rows = rng.integers(len(points), size=(64, points.shape[1]))
            rows[0], rows[1] = 0, len(points) - 1
            values[given] = points[rows, np.arange(points.shape[1])].reshape(-1, *given.shape)
        return values
