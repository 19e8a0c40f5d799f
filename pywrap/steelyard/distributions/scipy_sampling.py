"""Draws and quantiles for the families of `scipy.stats` that have no quantile formula.

SciPy's generic `ppf` solves for one value at a time, in about a millisecond. The methods `_ppf` and `_rvs` that are
used here are SciPy's documented hooks for subclasses.
"""

import math
from typing import Any

import numpy as np

from ..compiler import BLOCK_SIZE
from ..graph import Shape


def overrides_hook(family: Any, name: str) -> bool:
    """Whether a family has its own implementation of a hook, rather than SciPy's generic one."""
    generic_classes = ("rv_generic", "rv_continuous", "rv_discrete")
    return any(name in vars(owner) and owner.__name__ not in generic_classes for owner in type(family).__mro__)


def bind_parameters(family: Any, args: tuple[Any, ...], named: dict[str, Any]) -> list[Any]:
    """The shape parameters, the location and the scale, in this order and broadcast together."""
    names = [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]
    values = {"loc": 0.0, "scale": 1.0, **dict(zip(names, args, strict=False)), **named}
    return list(np.broadcast_arrays(*(values[name] for name in names)))


def draw_variates(family: Any, parameters: list[Any], shape: Shape, generator: np.random.Generator) -> Any:
    """`rvs` without its argument checks, which cost more than a block of draws."""
    *shapes, loc, scale = parameters
    return loc + scale * family._rvs(*shapes, size=shape, random_state=generator)


def draw_particles(family: Any, parameters: list[Any], shape: Shape, seeds: np.ndarray) -> np.ndarray:
    """Variates of `shape` for each particle. `seeds` has two uniform draws for each.

    A block of particles is seeded by its first, so the result does not depend on how the blocks are divided
    among calls.
    """
    step = BLOCK_SIZE if math.prod(shape) < BLOCK_SIZE else 1
    generator = np.random.Generator(np.random.PCG64(0))
    state: dict[str, Any] = dict(generator.bit_generator.state)
    words = (seeds[::step] * 2.0**64).astype(np.uint64).tolist()
    result = np.empty((len(words), step, *shape))
    for block, (high, low) in zip(result, words, strict=True):
        state["state"]["state"] = high << 64 | low
        generator.bit_generator.state = state
        block[...] = draw_variates(family, parameters, block.shape, generator)
    return result.reshape(-1, *shape)[: len(seeds)]


def solve_quantiles(family: Any, parameters: list[Any], q: Any, upper: bool) -> Any:
    """`ppf`, or `isf` if `upper`, of a continuous family, by root finding that is vectorised over q."""
    from scipy.optimize.elementwise import bracket_root, find_root

    *shapes, loc, scale = parameters
    tail = family.sf if upper else family.cdf
    lower_bound, upper_bound = family.support(*shapes)
    start = np.clip(-1.0, lower_bound, upper_bound - 2.0).clip(lower_bound)
    stop = np.minimum(start + 2.0, upper_bound)
    args = (np.where((q > 0.0) & (q < 1.0), q, 0.5), *shapes)

    def compute_residual(x: Any, level: Any, *shapes: Any) -> Any:
        return tail(x, *shapes) - level

    bracket = bracket_root(compute_residual, start, stop, args=args).bracket
    root = find_root(compute_residual, bracket, args=args, tolerances={"xrtol": 1e-14}, maxiter=200)
    x = np.array(root.x)
    if (is_unsolved := np.isnan(x)).any():
        # A tail that is computed by quadrature may never reach a very small level.
        x[is_unsolved] = (family.isf if upper else family.ppf)(
            *(np.broadcast_to(a, x.shape)[is_unsolved] for a in args)
        )
    return np.where(np.isnan(q), np.nan, loc + scale * x)
