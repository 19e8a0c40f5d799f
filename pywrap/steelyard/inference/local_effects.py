"""Finds the unknowns that belong to a single observation, and integrates them out of its likelihood."""

import math
from typing import Any

import numpy as np

from .._core.threads import get_thread_count
from ..compiler import Plan
from ..graph import Node, find_ancestors
from ..modelling import Unknown
from ..random_streams import create_key
from .observed_terms import Inputs
from .pointwise import PointwiseLikelihood

# The number of posterior draws at which dependence is tested.
PROBE_COUNT = 32


def find_local_effects(
    pointwise: PointwiseLikelihood, inputs: Inputs, generator: np.random.Generator
) -> tuple[list[tuple[Unknown, np.ndarray]], np.ndarray]:
    """A mask of each unknown's elements on which exactly one row depends, and a mask of the rows that have any.

    `inputs` holds `PROBE_COUNT` draws.
    """
    model, included = pointwise.model, set(map(id, pointwise.terms))
    roots = [value for term in model.terms if id(term) not in included for value, _ in term.parts]
    roots += [constraint.condition for constraint in model.constraints]
    roots += [unknown.draw for unknown in model.unknowns]
    shared = {id(node) for node in find_ancestors(roots)}
    chunks = pointwise.split_rows(np.arange(pointwise.row_count), PROBE_COUNT)
    plans = [Plan([pointwise.build_values(rows)]) for rows in chunks]

    def evaluate(changed: Inputs) -> np.ndarray:
        return np.hstack([plan.run(PROBE_COUNT, inputs | changed)[0] for plan in plans])

    baseline = evaluate({})
    masks, has_effect = [], np.zeros(pointwise.row_count, bool)
    for unknown in model.unknowns:
        node = unknown.node
        if id(node) in shared or not unknown.prior.proper:
            continue
        (draws,) = Plan([unknown.draw]).run(PROBE_COUNT, inputs, create_key(generator, "local effects"))
        draws, mask = draws.reshape(PROBE_COUNT, -1), np.zeros(node.size, bool)
        # The blocks that are independent under the prior: its events, or else the slices along the first axis.
        event_size = math.prod(unknown.prior.event_shape)
        for block_size in sorted({event_size, max(event_size, math.prod(node.shape[1:]))}):
            blocks = np.arange(node.size) // block_size
            # A row that uses one block changes with exactly one half of the blocks, for each bit of their indices.
            changes = np.array(
                [
                    [
                        (evaluate({node: np.where((blocks >> bit) & 1 == half, draws, inputs[node])}) != baseline).any(
                            0
                        )
                        for half in (0, 1)
                    ]
                    for bit in range(max(int(blocks[-1]).bit_length(), 1))
                ]
            )
            if changes.all(axis=1).any():
                continue
            (rows,) = np.nonzero(changes.any(axis=(0, 1)))
            owned_blocks = (1 << np.arange(len(changes))) @ changes[:, 1, rows]
            is_local = np.bincount(owned_blocks, minlength=blocks[-1] + 1) == 1
            mask = is_local[blocks]
            has_effect[rows[is_local[owned_blocks]]] = True
            break
        if mask.any():
            masks.append((unknown, mask.reshape(node.shape)))
    return masks, has_effect


def integrate_local_effects(
    values: Any,
    masks: list[tuple[Unknown, np.ndarray]],
    inputs: Inputs,
    draw_count: int,
    generator: np.random.Generator,
) -> np.ndarray:
    """The log of the mean of exp(values) over `draw_count` values of the local effects, for each particle.

    One value is the particle's own and the rest are prior draws. The reciprocal of that mean is then an unbiased
    importance ratio at any `draw_count`, as in conditional importance sampling; with prior draws alone it is not.
    """
    particle_count, threads = len(next(iter(inputs.values()))), get_thread_count()
    (total,) = Plan([values]).run(particle_count, inputs, threads=threads)
    bindings, inputs = {}, dict(inputs)
    for unknown, mask in masks:
        current = Node.input(unknown.name, unknown.node.shape)
        inputs[current] = inputs.pop(unknown.node)
        bindings[unknown.node] = np.where(mask, unknown.draw, current)
    accumulator = Node.input("log sum", total.shape[1:])
    plan = Plan([np.logaddexp(accumulator, values)], bindings)
    for _ in range(draw_count - 1):
        (total,) = plan.run(particle_count, inputs | {accumulator: total}, create_key(generator, "effects"), threads)
    return total - math.log(draw_count)
