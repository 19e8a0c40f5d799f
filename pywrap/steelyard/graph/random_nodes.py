"""Random nodes, from which every distribution composes its draws."""

from typing import Any

from .conversion import as_value
from .node import Node, Shape
from .shapes import create_elementwise


class RandomNodeFactory:
    """A source of random nodes. Each has a stream of its own, numbered in order of creation.

    Parameters are broadcast to `shape`. Invalid ones give NaN.
    """

    __slots__ = ("streams",)

    def __init__(self, first_stream: int = 0) -> None:
        self.streams = first_stream

    def _draw(self, kind: str, shape: Shape, *parameters: Any) -> Node:
        self.streams += 1
        return create_elementwise("random", tuple(map(as_value, parameters)), (kind, self.streams), shape=shape)

    def uniform(self, shape: Shape) -> Node:
        """Uniform on the open interval (0, 1)."""
        return self._draw("uniform", shape)

    def normal(self, shape: Shape) -> Node:
        return self._draw("normal", shape)

    def gamma(self, a: Any, shape: Shape) -> Node:
        """Gamma with unit rate, for a >= 1."""
        return self._draw("gamma", shape, a)

    def poisson(self, rate: Any, shape: Shape) -> Node:
        return self._draw("poisson", shape, rate)

    def binomial(self, n: Any, p: Any, shape: Shape) -> Node:
        return self._draw("binomial", shape, n, p)
