"""Makes equal nodes of different graphs one node."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .node import Node
from .traversal import find_ancestors

# Longer arrays are data, which rarely recur, so they are compared by identity.
_MAX_COMPARED = 1024


def get_constant_key(value: Any) -> Any:
    """A key that is equal for equal constants."""
    if type(value) is np.ndarray:
        return (value.dtype.char, value.tobytes() if value.size <= _MAX_COMPARED else id(value))
    return "-0" if type(value) is float and value == 0 and str(value)[0] == "-" else value


class Interner:
    """`canonical_nodes` maps each node seen to its representative. Callers may add pairs of inputs."""

    def __init__(self) -> None:
        self.canonical_nodes: dict[Node, Node] = {}
        self._by_key: dict[Any, Node] = {}

    def __call__(self, value: Any, *_: Any) -> Any:
        if type(value) is not Node:
            return value
        self._add(find_ancestors([value], lambda node: node not in self.canonical_nodes))
        return self.canonical_nodes[value]

    def _add(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            args = tuple([self.canonical_nodes[arg] if type(arg) is Node else arg for arg in node.args])
            if node.op in ("input", "given", "apply"):
                key: Any = id(node)
            else:
                keys = [("node", id(arg)) if type(arg) is Node else get_constant_key(arg) for arg in args]
                key = (node.op, node.shape, get_constant_key(node.attributes), *keys)
            if key not in self._by_key:
                unchanged = all(new is old for new, old in zip(args, node.args, strict=True))
                self._by_key[key] = (
                    node if unchanged else Node(node.op, args, node.shape, node.attributes, node.boolean)
                )
            self.canonical_nodes[node] = self._by_key[key]
