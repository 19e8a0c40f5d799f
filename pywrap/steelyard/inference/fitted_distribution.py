"""The curves that `plot_fit` draws: densities and cdfs under each posterior draw, averaged over the points."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler import Plan, evaluate_nodes
from ..distributions import Distribution
from ..graph import Node, RandomNodeFactory, broadcast_to
from ..observations.points import select_points
from ..random_streams import create_generator
from ..results import systematic_resample
from .predict import build_given_draws

# The number of posterior draws for a curve, and the maximum number of points whose distributions it averages.
DRAW_COUNT, _MAX_AVERAGED_POINTS = 1000, 500
# A fixed seed draws the same picture each time.
PLOT_SEED = 0


class FittedDistribution:
    """The distribution of one point picked at random from some observations, under each posterior draw.

    Parameters
    ----------
    inputs : dict
        `DRAW_COUNT` values of each unknown.
    dists, counts : list
        For each observation, its distribution and the weight of each of its points.
    """

    def __init__(self, inputs: dict[Node, np.ndarray], dists: list[Distribution], counts: list[np.ndarray]) -> None:
        self.inputs, self.discrete = inputs, dists[0].discrete and dists[0]._is_integer_valued
        # Points that share their parameters count as one.
        masses = [n if dist.batch_shape else np.asarray(n.sum()) for dist, n in zip(dists, counts, strict=True)]
        weights = np.concatenate([mass.ravel() for mass in masses])
        if np.count_nonzero(weights) > _MAX_AVERAGED_POINTS:
            # Shuffled, or evenly spaced picks could alias with alternating groups.
            order = create_generator(PLOT_SEED, "plot_fit points").permutation(len(weights))
            picks = order[systematic_resample(weights[order], _MAX_AVERAGED_POINTS, 0.5)]
            weights = np.bincount(picks, minlength=len(weights))
        self._is_selected = weights > 0
        pieces = np.split(weights / weights.sum(), np.cumsum([mass.size for mass in masses])[:-1])
        self._parts = [
            (select_points(dist, piece.reshape(mass.shape) > 0) if mass.ndim else dist, piece[piece > 0])
            for dist, mass, piece in zip(dists, masses, pieces, strict=True)
            if piece.any()
        ]

    def _average_over_points(self, function: Callable[[Distribution, np.ndarray], Any], x: np.ndarray) -> np.ndarray:
        curve = sum(
            broadcast_to(function(dist, x[:, None]), (len(x), len(weights))) @ weights
            if dist.batch_shape
            else broadcast_to(function(dist, x), x.shape) * weights[0]
            for dist, weights in self._parts
        )
        # Every posterior draw uses the same values of the givens, so that they do not widen the band.
        givens = build_given_draws([curve], RandomNodeFactory())
        repeat_count = max(_MAX_AVERAGED_POINTS // int(self._is_selected.sum()), 1) if givens else 1
        draws = list(givens.values())
        values = evaluate_nodes(draws, repeat_count, rng=PLOT_SEED, purpose="plot_fit givens") if givens else []
        given_inputs = {given: Node.input("given", given.shape) for given in givens}
        plan, total = Plan([curve], given_inputs), np.zeros((DRAW_COUNT, len(x)))
        for index in range(repeat_count):
            rows = (np.tile(value[index].ravel(), (DRAW_COUNT, 1)) for value in values)
            total += plan.run(DRAW_COUNT, self.inputs | dict(zip(given_inputs.values(), rows, strict=True)))[0]
        return total / repeat_count

    def compute_density(self, x: np.ndarray) -> np.ndarray:
        return self._average_over_points(lambda dist, x: np.exp(dist.logpdf(x)), x)

    def compute_cdf(self, x: np.ndarray) -> np.ndarray:
        return self._average_over_points(lambda dist, x: dist.cdf(x), x)

    def compute_risk_set_cdf(self, entries: np.ndarray, exits: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The cdf whose hazard is the mean over the points at risk, for one observation with parameters for each point.

        That is what a product-limit estimate converges to, even where entry or censoring depends on the parameters.
        """
        ((_, weights),) = self._parts
        entries, exits = entries.ravel()[self._is_selected], exits.ravel()[self._is_selected]
        previous_x = np.append(-np.inf, x[:-1])[:, None]
        is_at_risk = (entries < x[:, None]) & (exits > previous_x)
        is_at_risk |= ~is_at_risk.any(axis=1, keepdims=True)
        factors = is_at_risk / (is_at_risk @ weights)[:, None]

        def build_step_probabilities(dist: Distribution, x: np.ndarray) -> Any:
            log_survival: Any = broadcast_to(dist.logsf(x), factors.shape)
            log_ratios = np.concatenate([log_survival[:1], np.diff(log_survival, axis=0)])
            return factors * np.where(log_survival > -np.inf, -np.expm1(log_ratios), 1.0)

        return 1 - np.cumprod(1 - self._average_over_points(build_step_probabilities, x), axis=1)

    def has_any_method(self, *methods: str) -> bool:
        return all(any(map(dist._overrides_method, methods)) for dist, _ in self._parts)

    def sample_points(self) -> np.ndarray:
        """Predictive draws, for the range of the axis; none from a family that cannot be drawn from."""
        if not self.has_any_method("ppf", "isf", "draw"):
            return np.empty(0)
        random_nodes, generator = RandomNodeFactory(), create_generator(PLOT_SEED, "plot_fit predictions")
        draws = [dist.draw(random_nodes, weights.shape) for dist, weights in self._parts]
        bindings = build_given_draws(draws, random_nodes)
        points = np.hstack(evaluate_nodes(draws, DRAW_COUNT, inputs=self.inputs, bindings=bindings, rng=generator))
        columns = generator.choice(points.shape[1], DRAW_COUNT, p=np.hstack([weights for _, weights in self._parts]))
        points = points[np.arange(DRAW_COUNT), columns]
        return points[np.isfinite(points)]
