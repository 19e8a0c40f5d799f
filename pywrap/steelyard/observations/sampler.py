"""A distribution known only through its draws."""

import math
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..distributions.parameters import EXTENDED, check_parameter, raise_if_any
from ..distributions.sampling import get_sample_shape
from ..errors import ModelError
from ..graph import Node, RandomNodeFactory, Shape
from ..graph.node import active_trace
from ..random_streams import create_generator
from .tabulated import Tabulated, as_finite_table

_FIRST_BLOCK_SIZE, _MOMENT_DRAW_COUNT = 512, 2**16
# Independent blocks cannot be equal by chance if their consecutive draws differ more often than this.
_MIN_CHANGES = 64


class Sampler(Tabulated):
    """The distribution of a simulator's draws.

    Averages over it use draws that all particles share. They come from fixed seeds, and more are generated
    only when the posterior needs them. Each model caches its own, so a rebuilt model reflects any change to `fn`.
    Their noise is included in the reported standard errors.

    Parameters
    ----------
    fn : callable
        ``fn(rng, size)`` returns `size` independent draws: a vector, or a table with a row for each.
        It must take all its randomness from the `numpy.random.Generator` that it is given; otherwise inference
        raises `ModelError`.
    lower, upper : float, optional
        The bounds of the support. By default they are estimated from the most extreme draws.

    Examples
    --------
    >>> two_dice = Sampler(lambda rng, size: rng.integers(1, 7, (size, 2)).sum(axis=1))
    >>> print(f"{two_dice.mean():.1f}")
    7.0
    """

    def __init__(self, fn: Callable[[np.random.Generator, int], Any], lower: Any = None, upper: Any = None) -> None:
        if not callable(fn):
            raise ModelError(f"Sampler: fn must be a function fn(rng, size), not {fn!r:.60}; for draws use Empirical")
        self.fn = fn
        self.lower, self.upper = (
            None if bound is None else check_parameter(bound, EXTENDED, f"Sampler: {name}")
            for name, bound in (("lower", lower), ("upper", upper))
        )
        if any(type(bound) not in (float, type(None)) for bound in (self.lower, self.upper)):
            raise ModelError("Sampler: lower and upper must be single numbers")
        self.support = -math.inf if lower is None else self.lower, math.inf if upper is None else self.upper
        raise_if_any(self.support[0] >= self.support[1], "Sampler: lower, {}, must be below upper, {}", *self.support)
        self._last_snapshot: Callable[[], SamplerSnapshot | None] | None = None

    def __repr__(self) -> str:
        return f"Sampler({getattr(self.fn, '__name__', 'fn')})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("fn", "lower", "upper", "support")} | {"_last_snapshot": None}

    @property
    def event_shape(self) -> Shape:
        return self._get_first_block().shape[1:]

    @property
    def discrete(self) -> bool:
        """Whether the first draws are all integers."""
        draws = self._get_first_block()
        return bool(np.array_equal(draws, np.floor(draws)))

    def create_snapshot(self) -> "SamplerSnapshot":
        """Return a copy that caches common draws. The statements of one model share it, and other models do not."""
        snapshot = SamplerSnapshot(self, self._get_first_block(), active_trace.get())
        previous = self._last_snapshot() if self._last_snapshot else None
        if previous is not None and previous.is_interchangeable_with(snapshot):
            return previous
        self._last_snapshot = weakref.ref(snapshot)
        return snapshot

    def _get_first_block(self) -> np.ndarray:
        return self._generate_draws(_create_block_generator(0, 0, 0), _FIRST_BLOCK_SIZE)

    def _generate_draws(self, rng: np.random.Generator, size: int) -> np.ndarray:
        draws = as_finite_table(self.fn(rng, size), f"{self!r}: the result", 2)
        if len(draws) != size:
            raise self._build_shape_error(draws, size)
        invalid_mask = (draws < self.support[0]) | (draws > self.support[1])
        raise_if_any(invalid_mask, "Sampler: the draw {} is not between lower, {}, and upper, {}", draws, *self.support)
        return draws

    def _build_shape_error(self, draws: np.ndarray, size: int) -> ModelError:
        return ModelError(
            f"{self!r} returned shape {draws.shape} for size {size}; it must return one row for each draw, "
            "with the same columns each time, as np.column_stack makes them"
        )

    def logpdf(self, x: Any) -> Any:
        raise self._build_no_density_error("only its draws are known")

    def _create_missing_method_error(self, method: str, purpose: str) -> ModelError:
        return ModelError(f"a Sampler cannot be {purpose}; use sy.Empirical(sampler.sample(size)) instead")

    def mean(self) -> Any:
        """The mean of 65,536 draws."""
        return self.create_snapshot().get_common_draws(_MOMENT_DRAW_COUNT).mean(axis=0)

    def std(self) -> Any:
        """The standard deviation of 65,536 draws."""
        return self.create_snapshot().get_common_draws(_MOMENT_DRAW_COUNT).std(axis=0)

    def sample(self, size: Any = None, rng: Any = None) -> Any:
        shape = get_sample_shape(self, size)
        draws = self._generate_draws(create_generator(rng, "Sampler.sample"), max(math.prod(shape), 1))[
            : math.prod(shape)
        ]
        draws = draws.reshape(shape + draws.shape[1:]).copy()
        return draws if draws.ndim else draws.item()

    def draw(self, noise: RandomNodeFactory, shape: Shape) -> Any:
        return Node("apply", (noise.uniform(()),), shape + self.event_shape, partial(self._sample_from_uniforms, shape))

    def _sample_from_uniforms(self, shape: Shape, uniforms: np.ndarray) -> np.ndarray:
        return self.sample((len(uniforms), *shape), int(uniforms[0] * 2.0**53))


class SamplerSnapshot(Sampler):
    """A `Sampler` as one model uses it, with the common draws generated so far.

    The state that `fn` reads cannot be copied, so `first_block` records its behaviour when the model was built.
    """

    def __init__(self, sampler: Sampler, first_block: np.ndarray, trace: Any) -> None:
        super().__init__(sampler.fn, sampler.lower, sampler.upper)
        self._first_block, self._trace = first_block, trace
        self._cache: dict[tuple[int, int], np.ndarray] = {}

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_first_block": self._first_block, "_trace": None, "_cache": {}}

    def is_interchangeable_with(self, other: "SamplerSnapshot") -> bool:
        """Whether both snapshots were taken while tracing one model, and `fn` did not change in between."""
        is_same_model = self._trace is not None and self._trace is other._trace
        return is_same_model and np.array_equal(self._first_block, other._first_block)

    def get_common_draws(self, count: int, stream: int = 0, component: int = 0) -> np.ndarray:
        """Return the first `count` draws of a fixed sequence. Each (stream, component) has an independent one."""
        draws = self._cache.get((stream, component), self._first_block[:0])
        if len(draws) < count and (count > _FIRST_BLOCK_SIZE or stream or component):
            self._check_unchanged()
        while len(draws) < count:
            draws = np.concatenate([draws, self._generate_block(stream, component, len(draws))])
            self._cache[stream, component] = draws
        return draws[:count]

    def _get_first_block(self) -> np.ndarray:
        return self._first_block

    def _generate_block(self, stream: int, component: int, start: int) -> np.ndarray:
        rng, block = _create_block_generator(stream, component, start), self._first_block
        if stream or component or start:
            block = self._generate_draws(rng, start or _FIRST_BLOCK_SIZE)
            if block.shape[1:] != self.event_shape:
                raise self._build_shape_error(block, len(block))
            if np.array_equal(block, self._first_block) and np.count_nonzero(np.diff(block, axis=0)) > _MIN_CHANGES:
                raise ModelError(
                    f"{self!r} returns the same draws for different generators; take the randomness from its "
                    "argument rng, or use sy.Empirical for fixed draws"
                )
        # `fn` may return its draws sorted or grouped, but every prefix and every replicate must be a random sample.
        return block[create_generator(rng, "Sampler.shuffle").permutation(len(block))]

    def _check_unchanged(self) -> None:
        block = super()._get_first_block()
        if block.shape != self._first_block.shape or not np.allclose(block, self._first_block, 1e-9, 0.0):
            raise ModelError(
                f"{self!r} no longer returns the draws that it did when the model was built. Either fn has randomness "
                "that does not come from its argument rng, or a variable that it reads has changed: rebuild the "
                "model, or bind the value with functools.partial"
            )


def _create_block_generator(stream: int, component: int, start: int) -> np.random.Generator:
    return create_generator([stream, component, start], "Sampler.common_draws")
