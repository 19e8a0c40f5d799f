"""Sums of data times a linear predictor, such as Σ yᵢ (X β)ᵢ, as a coefficient for each unknown.

Where an unknown is infinite the folded sum may be infinite although the plain one is NaN.
"""

from typing import Any

import numpy as np

from ..graph import Node, take
from .squares import match_affine


def fold_linear_sum(data: np.ndarray, predictor: Node) -> tuple[float, list[tuple[np.ndarray, Any]]] | None:
    """A constant and pairs (coefficients, unknowns) with the same sum as data * predictor, if that is shorter."""
    form = match_affine(predictor, data.size, deep=False)
    if form is None or 2 * sum(source.size for source, _, _ in form.parts) >= data.size:
        return None
    pairs = []
    for source, indices, scale in form.parts:
        products = scale * (data[:, None] if indices is None else data)
        # Signs are kept apart: for an infinite x, 2x - x is NaN.
        signed = np.maximum(products, 0.0), np.minimum(products, 0.0)
        if indices is None:
            sums = np.concatenate([np.einsum("ij->j", part) for part in signed])
        else:
            groups = np.broadcast_to(np.ravel(indices), data.size)
            sums = np.concatenate([np.bincount(groups, part, source.size) for part in signed])
        used = np.flatnonzero(sums)
        if not (len(used) and np.isfinite(sums).all()):
            return None
        pairs.append((sums[used], take(source, used % source.size)))
    return float(np.sum(data * form.offset)), pairs
