"""Regresses each coordinate on at most one other, along a maximum spanning forest (Chow and Liu 1968).

That captures what no few directions can: a random walk's neighbours, or the intercept and slope of each of many groups.
The covariance of the gradient is the mean Hessian, so its strongest correlations are the edges.
"""

import math

import numpy as np

from ..settings import Settings

_BLOCK_ROWS = 512
# With fewer draws, only near-perfect correlations would be significant.
_MIN_DRAW_COUNT = 200

# Rows (child, parent), and their slopes.
Edges = tuple[np.ndarray, np.ndarray]
NO_EDGES = np.empty((0, 2), np.int64), np.empty(0)


def fit_differences(draws: np.ndarray, gradients: np.ndarray, settings: Settings) -> Edges:
    """Edges and slopes that turn running sums into their terms, where neighbours have nearly the same gradient.

    That is so if the likelihood uses a cumulative sum of them. The sums, which replace `draws`, are then a Markov
    chain, though the terms are not. `gradients` are replaced by the gradients in the sums.
    """
    centered = gradients - gradients.mean(axis=1, keepdims=True)
    squares, products = np.einsum("ij,ij->i", centered, centered), np.einsum("ij,ij->i", centered[:-1], centered[1:])
    is_linked = np.abs(products) > settings.min_running_sum_correlation * np.sqrt(squares[:-1] * squares[1:])
    rows = np.flatnonzero(is_linked & (len(draws) > settings.max_dense_dimension))
    slopes = products[rows] / squares[rows + 1]
    gradients[rows] -= slopes[:, None] * gradients[rows + 1]
    for row, slope in zip(rows.tolist(), slopes.tolist(), strict=True):
        draws[row + 1] += slope * draws[row]
    return np.column_stack([rows + 1, rows])[::-1], -slopes[::-1]


def fit_forest(draws: np.ndarray, gradients: np.ndarray, settings: Settings) -> Edges:
    """Rows (child, parent), each after its parent's own, and their slopes.

    The centred `draws` are replaced by their residuals, and `gradients` by the gradients in those.
    """
    dimension, count = draws.shape
    if dimension <= settings.max_dense_dimension or count < _MIN_DRAW_COUNT:
        return NO_EDGES
    levels = _arrange_levels(dimension, _find_candidate_edges(gradients, settings))
    slopes = []
    for children, parents in reversed([level.T for level in levels]):
        # For a Gaussian, the gradient in a residual is proportional to it, so this regression has no sampling error.
        pair = np.stack([draws[children], draws[parents]], axis=1)
        products, targets = pair @ pair.transpose(0, 2, 1), np.einsum("eai,ei->ae", pair, gradients[children])
        own = products[:, 1, 1] * targets[0] - products[:, 0, 1] * targets[1]
        other = products[:, 0, 0] * targets[1] - products[:, 0, 1] * targets[0]
        determinant = products[:, 0, 0] * products[:, 1, 1] - np.square(products[:, 0, 1])
        explained = (own * targets[0] + other * targets[1]) / determinant
        # Where other coordinates dominate the gradient, the plain regression of the child has less noise.
        is_explained = (own < 0) & (explained > 0.5 * count * gradients[children].var(axis=1))
        level_slopes = np.where(is_explained, -other / own, products[:, 0, 1] / products[:, 1, 1])
        slopes.append(np.nan_to_num(level_slopes, posinf=0.0, neginf=0.0))
        draws[children] -= slopes[-1][:, None] * pair[:, 1]
        np.add.at(gradients, parents, slopes[-1][:, None] * gradients[children])
    return np.concatenate([np.empty((0, 2), np.int64), *levels]), np.concatenate([np.empty(0), *slopes[::-1]])


def _find_candidate_edges(gradients: np.ndarray, settings: Settings) -> list[tuple[int, int]]:
    """Each coordinate's two strongest significant correlations, the strongest of all first."""
    dimension, count = gradients.shape
    scores = gradients - gradients.mean(axis=1, keepdims=True)
    scores = np.nan_to_num(scores / np.linalg.norm(scores, axis=1, keepdims=True)).astype(np.float32)
    threshold = max(settings.min_edge_correlation, settings.edge_z_score / math.sqrt(count))
    reach = dimension if dimension <= settings.max_pairwise_dimension else _BLOCK_ROWS // 8
    candidates = []
    for start in range(0, dimension, _BLOCK_ROWS):
        first, block = max(start - reach, 0), scores[start : start + _BLOCK_ROWS]
        strengths, rows = np.abs(block @ scores[first : start + _BLOCK_ROWS + reach].T), np.arange(len(block))
        strengths[rows, rows + start - first] = 0.0
        for _ in range(2):
            columns = strengths.argmax(axis=1)
            candidates.append(np.column_stack([strengths[rows, columns], rows + start, columns + first]))
            strengths[rows, columns] = 0.0
    table = np.concatenate(candidates)
    table = table[np.argsort(-table[:, 0], kind="stable")]
    return table[table[:, 0] > threshold, 1:].astype(int).tolist()


def _arrange_levels(dimension: int, candidates: list[tuple[int, int]]) -> list[np.ndarray]:
    """Kruskal's forest of the candidates, as rows (child, parent) for each depth from the roots."""
    roots = list(range(dimension))
    neighbours: dict[int, list[int]] = {}

    def find_root(node: int) -> int:
        while roots[node] != node:
            roots[node] = roots[roots[node]]
            node = roots[node]
        return node

    for a, b in candidates:
        if (first := find_root(a)) != (second := find_root(b)):
            roots[max(first, second)] = min(first, second)
            neighbours.setdefault(a, []).append(b)
            neighbours.setdefault(b, []).append(a)
    levels, frontier = [], [(node, -1) for node in sorted(neighbours) if roots[node] == node]
    while frontier := [(child, node) for node, parent in frontier for child in neighbours[node] if child != parent]:
        levels.append(np.array(frontier, dtype=np.int64))
    return levels
