"""The precision and the stationarity of chains, from the means of batches of their draws."""

import math
from typing import NamedTuple

import numpy as np

from ...distributions import special
from .chains import CHAIN_COUNT

# Rows are processed in chunks of about this many values, which stay in the cache.
_CHUNK_SIZE = 2**16
# Each chain is cut into this many batches, which the estimates merge as they need.
MAX_BATCH_COUNT = 16


class BatchMeans(NamedTuple):
    """Means of standard scores and of their squares, with axes (row, batch, chain). Constant rows are 0 and 1."""

    scores: np.ndarray
    squares: np.ndarray

    def merge_batches(self, batch_count: int) -> "BatchMeans":
        return BatchMeans(*(each.reshape(len(each), batch_count, -1, CHAIN_COUNT).mean(axis=2) for each in self))

    def estimate_squared_errors(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each row's mean, relative to its variance, and of its variance, relative to its square."""
        count = self.scores[0].size
        return self.scores.var(axis=(1, 2)) / (count - 1), self.squares.var(axis=(1, 2)) / (count - 1)


@np.errstate(all="ignore")
def compute_batch_means(draws: np.ndarray, batch_count: int = MAX_BATCH_COUNT) -> BatchMeans:
    """`draws` has axes (row, iteration, chain), and `batch_count` divides its iterations."""
    result = np.empty((2, len(draws), batch_count, CHAIN_COUNT))
    step = max(_CHUNK_SIZE // draws[0].size, 1)
    for start in range(0, len(draws), step):
        chunk = draws[start : start + step].reshape(-1, batch_count, draws.shape[1] // batch_count, CHAIN_COUNT)
        means = chunk.mean(axis=(1, 2, 3), keepdims=True)
        centered = chunk - means
        sums, squares = np.einsum("rbic->rbc", centered), np.einsum("rbic,rbic->rbc", centered, centered)
        variances = squares.mean(axis=(1, 2), keepdims=True) / chunk.shape[2]
        is_variable = (variances > 1e-26 * np.square(means[..., 0])) & (variances < math.inf)
        result[0, start : start + step] = np.where(is_variable, sums / np.sqrt(variances) / chunk.shape[2], 0.0)
        result[1, start : start + step] = np.where(is_variable, squares / variances / chunk.shape[2], 1.0)
    return BatchMeans(*result)


def find_drifting_row(scores: np.ndarray, max_drift: float, level: float) -> int | None:
    """A row whose first batch's mean differs significantly from its second half's, by over `max_drift` sds."""
    differences = scores[:, 0] - scores[:, scores.shape[1] // 2 :].mean(axis=1)
    drifts, errors = np.abs(differences.mean(axis=1)), differences.std(axis=1, ddof=1) / math.sqrt(CHAIN_COUNT)
    threshold = -special.stdtrit(CHAIN_COUNT - 1, 0.5 * level / len(scores))
    drifts *= (drifts > max_drift) & (drifts > threshold * errors)
    return int(drifts.argmax()) if drifts.any() else None


@np.errstate(all="ignore")
def has_correlated_batches(scores: np.ndarray, level: float) -> bool:
    """Whether the chains of some row differ by more than independent batches would, by an F test."""
    batch_count = scores.shape[1]
    if batch_count == 1:
        return False
    between = batch_count * scores.mean(axis=1).var(axis=1, ddof=1)
    ratios = between / scores.var(axis=1, ddof=1).mean(axis=1)
    threshold = special.fdtri(CHAIN_COUNT - 1, CHAIN_COUNT * (batch_count - 1), 1.0 - level / len(scores))
    return bool((ratios > threshold).any())


@np.errstate(all="ignore")
def estimate_autocorrelation_time(draws: np.ndarray) -> float:
    """Of the slowest row, in kept iterations, as if it were a first-order autoregression."""
    jumps = np.diff(draws, axis=1)
    # The mean squared jump is 2 (1 - ρ) variances.
    gaps = np.einsum("ric,ric->r", jumps, jumps) / jumps[0].size / (2.0 * draws.var(axis=(1, 2)))
    return float(2.0 / np.min(gaps, initial=1.0, where=gaps > 0) - 1.0)
