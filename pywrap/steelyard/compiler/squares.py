"""Sufficient statistics for sums of squared residuals that are linear in the unknowns.

They are centred, since raw sums of squares lose hundreds of nats at a mean of 1e8. Where an unknown or
a scale is infinite the folded sum is not finite, but it may be NaN where the plain one is infinite, or
the reverse.
"""

from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ..graph import Node, concat, get_size, take
from ..graph.reductions import dot
from ..graph.summands import Summand, split_sum, walk_summands

_MAX_NODES = 256
_MAX_DESIGN = 2**25
_MAX_GROUP_WIDTH = 8


class Affine(NamedTuple):
    """offset + the sum of coefficients * source[indices], for each of `length` data."""

    node: Any
    length: int
    offset: Any
    # (source, indices, coefficients). Indices are an int, one for each datum, or None for a matrix product.
    parts: list[tuple[Node, Any, Any]]


def match_affine(node: Any, length: int, deep: bool) -> Affine | None:
    """The node as an affine form, if it is one with finite data. `deep` looks into scalars too."""
    visits = count()

    def split_affine(summand: Summand) -> list[Summand] | None:
        value, scale = summand.value, summand.scale
        op, args = value.op, value.args
        if (value.size == 1 and not deep) or next(visits) > _MAX_NODES:
            return None
        if op in ("mul", "div") and type(args[1]) is not Node:
            return [summand.with_value(args[0], (np.multiply if op == "mul" else np.divide)(scale, _flatten(args[1])))]
        if op == "mul" and type(args[0]) is not Node:
            return [summand.with_value(args[1], scale * _flatten(args[0]))]
        return split_sum(summand) if op in ("add", "sub", "neg", "reshape") else None

    offset: Any = 0.0
    parts: list[tuple[Node, Any, Any]] = []
    for value, scale, *_ in walk_summands([Summand(node, 1.0, 1.0, 1)], split_affine):
        if type(value) is not Node:
            offset = offset + scale * _flatten(value)
        elif value.op == "take":
            parts.append((value.args[0], value.attributes, scale))
        elif value.op == "dot" and (deep or value.size > 1):
            parts.append((value.args[1], None, value.args[0] * np.reshape(scale, (-1, 1))))
        elif value.size == 1:
            parts.append((value, 0, scale))
        else:
            return None
    is_finite = all(np.isfinite(data).all() for data in (offset, *(part[2] for part in parts)))
    return Affine(node, length, offset, parts) if is_finite else None


def _flatten(data: Any) -> Any:
    return data if type(data) is float else data.ravel()


def fold_squares(terms: list[tuple[Affine, Any]]) -> list[tuple[Any, Any]]:
    """Fewer pairs (residual, weights) with the same sum of weights * residual**2 as the terms."""
    forms = [form for form, _ in terms]
    length = sum(form.length for form in forms)
    if len(forms) == 1 and length > 2 and (grouped := _reduce_to_group_means(*terms[0])) is not None:
        return grouped
    if len(forms) == 1 and (grouped := _factorize_groups(*terms[0])) is not None:
        return grouped
    columns: dict[tuple[Node, int], int] = {}
    work = 0
    for form in forms:
        for source, indices, _ in form.parts:
            elements = range(source.size) if indices is None else np.unique(indices).tolist()
            work += form.length * (1 + source.size // 3 if indices is None else 1)
            for element in elements:
                columns.setdefault(_identify_element(source, element), len(columns))
    width = len(columns)
    if length <= width + 1 or width * (1 + width // 3) > work or length * width > _MAX_DESIGN:
        return [(form.node, weights) for form, weights in terms]
    design = np.concatenate([_build_design(form, weights, columns) for form, weights in terms])
    if not width:
        return _merge_constants(design)
    factor, target, remainder = _factorize_design(design)
    unknowns = concat([take(source, element) for source, element in columns])
    return [(dot(factor, unknowns, (width,)) + target, 1.0), *_merge_constants(remainder)]


def _merge_constants(residuals: Any) -> list[tuple[Any, Any]]:
    """One residual with the same sum of squares, which may itself be out of the range of float64."""
    largest = float(np.max(np.abs(residuals)))
    return [(largest * float(np.sqrt(np.sum(np.square(residuals / largest)))), 1.0)] if largest else []


def _identify_element(source: Node, index: int) -> tuple[Any, int]:
    """One name for an element, however it was reached."""
    element = take(source, index)
    while type(element) is Node and element.op == "reshape":
        element = element.args[0]
    if type(element) is not Node:
        return source, index
    return (element.args[0], element.attributes) if element.op == "take" else (element, 0)


def _reduce_to_group_means(form: Affine, weights: Any) -> list[tuple[Any, Any]] | None:
    """Weighted means and the scatter about them, where each group of data has one prediction."""
    varying = [indices for _, indices, _ in form.parts if get_size(indices) > 1]
    if any(indices is None or get_size(scale) > 1 for _, indices, scale in form.parts) or len(varying) > 1:
        return None
    offset = np.broadcast_to(form.offset, form.length)
    weights = np.broadcast_to(weights, form.length)
    totals: Any
    if varying:
        used, first, groups = np.unique(varying[0], return_index=True, return_inverse=True)
        totals = np.bincount(groups, weights)
        centred = offset - offset[first][groups]
        shifts = np.bincount(groups, weights * centred) / totals
        means, centred = offset[first] + shifts, centred - shifts[groups]
    else:
        totals, centred = float(weights.sum()), offset - offset[0]
        shift = np.sum(weights * centred) / totals
        means, centred = float(offset[0] + shift), centred - shift
    residual = means
    for source, indices, scale in form.parts:
        residual = residual + take(source, used if get_size(indices) > 1 else indices) * scale
    return [(residual, totals), *_merge_constants(np.sqrt(weights) * centred)]


def _factorize_groups(form: Affine, weights: Any) -> list[tuple[Any, Any]] | None:
    """A QR factor for each group of data that use the same unknowns, if that shortens the loop.

    It is modified Gram-Schmidt on the columns and the offset, in all groups at once.
    """
    varying = [indices for _, indices, _ in form.parts if get_size(indices) > 1]
    width = len(form.parts)
    if not varying or width > _MAX_GROUP_WIDTH or any(indices is None for _, indices, _ in form.parts):
        return None
    groups = np.zeros(form.length, np.int64)
    for indices in varying:
        _, first, groups = np.unique(groups * (indices.max() + 1) + indices, return_index=True, return_inverse=True)
    if len(first) < 2 or len(first) * (width + 1) > 1.5 * form.length:
        return None
    root = np.sqrt(np.broadcast_to(weights, form.length))
    columns = [root * data for data in (*(scale for _, _, scale in form.parts), form.offset)]
    unknowns = [take(source, indices[first] if get_size(indices) > 1 else indices) for source, indices, _ in form.parts]
    residuals = []
    for j in range(width):
        norms = np.sqrt(np.bincount(groups, np.square(columns[j])))
        direction = columns[j] / np.where(norms > 0, norms, 1.0)[groups]
        residual = norms * unknowns[j]
        for k in range(j + 1, width + 1):
            projections = np.bincount(groups, direction * columns[k])
            columns[k] = columns[k] - direction * projections[groups]
            residual = residual + (projections * unknowns[k] if k < width else projections)
        if not (np.isfinite(norms).all() and np.isfinite(columns[-1]).all()):
            return None
        residuals.append((residual, 1.0))
    return [*residuals, *_merge_constants(columns[-1])]


def _build_design(form: Affine, weights: Any, columns: dict[tuple[Node, int], int]) -> np.ndarray:
    """The weighted coefficients of each unknown, and then the offset, as columns."""
    design = np.zeros((form.length, len(columns) + 1), order="F")
    design[:, -1] = form.offset
    for source, indices, scale in form.parts:
        if indices is None:
            for element in range(source.size):
                design[:, columns[_identify_element(source, element)]] += scale[:, element]
        elif get_size(indices) == 1:
            design[:, columns[_identify_element(source, indices)]] += scale
        else:
            used, groups = np.unique(indices, return_inverse=True)
            column_indices = np.array([columns[_identify_element(source, element)] for element in used.tolist()])
            design[np.arange(form.length), column_indices[groups]] += scale
    design *= np.reshape(np.sqrt(weights), (-1, 1))
    return design


def _factorize_design(design: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """R, z and s with |design @ (x, 1)|**2 = |R x + z|**2 + s**2."""
    full: Any = np.linalg.qr(design, mode="r")
    factor, target = full[:-1, :-1], full[:-1, -1]
    if abs(full[-1, -1]) < 1e-4 * np.abs(target).max():
        # The fit cancels most of the offset, and its rounding error with it unless it is taken out first.
        fit = np.linalg.lstsq(factor, target, rcond=1e-10)[0]
        design[:, -1] -= design[:, :-1] @ fit
        full = np.linalg.qr(design, mode="r")
        factor, target = full[:-1, :-1], full[:-1, -1] + full[:-1, :-1] @ fit
    return factor, target, float(full[-1, -1])
