"""The merge pass: flattens a graph into a list of entries, in which equal nodes are one and data are numbered slots.

Models of one structure have equal entries whatever their data, and so share a program. The same walk applies the
rules of the earlier passes, since a traversal for each would be most of the cost of a small model.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import ModelError
from ..graph import Node, get_size
from ..graph.interning import get_constant_key

# (op, the indices of the arguments' entries, size, attribute)
Entry = tuple[str, tuple[int, ...], int, Any]
# A rule returns the value that replaces a node, or the node itself.
Rule = Callable[[Node, "Tape"], Any]

ZERO, ONE = 0, 1


class Tape:
    """The entries that compute `values`, after `rules` have been applied to each node by its `op`.

    `bindings` and `rewrites` are for the rules: the nodes that replace inputs, and a cache of replacements that
    the tapes of one model share.
    """

    def __init__(
        self, values: Sequence[Any], rules: Mapping[str, Rule], bindings: dict[Node, Any], rewrites: dict[Node, Any]
    ) -> None:
        self.entries: list[Entry] = [("constant", (), 1, 0), ("constant", (), 1, 1)]
        self.constants: list[Any] = [0.0, 1.0]
        self.indices: list[np.ndarray] = []
        self.inputs: list[Node] = []
        self.bindings, self.rewrites, self._rules = bindings, rewrites, rules
        # By a node's id: the index of its entry, or its constant value; and what a rule has replaced it with.
        self._results: dict[int, Any] = {}
        self._replacements: dict[int, Any] = {}
        self._entries_by_key: dict[Any, int] = {}
        self._first_nodes: dict[int, Node] = {}
        self._merged_nodes: list[Any] = []
        self.roots = tuple([self._get_entry_index(self._add_graph(value)) for value in values])

    def __str__(self) -> str:
        return format_entries(self.entries, self.roots)

    def build_merged_graph(self, value: Any) -> Any:
        """`value` as a graph of flat nodes, one for each entry. The rules do not visit these again."""
        index, nodes = self._get_entry_index(self._add_graph(value)), self._merged_nodes
        for op, args, size, attribute in self.entries[len(nodes) :]:
            if op == "constant":
                constant = self.constants[attribute]
                nodes.append(constant if size == 1 else constant.ravel())
                continue
            first, shape = self._first_nodes[len(nodes)], (size,) if size > 1 else ()
            if op == "load":
                node = first if first.shape == shape else Node("reshape", (first,), shape, None, first.boolean)
            else:
                operands = [nodes[arg] for arg in args]
                if op == "dot" or op == "dot_transposed":
                    operands[0] = first.args[0]
                node = Node(first.op, tuple(operands), shape, first.attributes, first.boolean)
            self._results[id(node)] = len(nodes)
            nodes.append(node)
        return nodes[index]

    def _get_entry_index(self, result: Any) -> int:
        """Each use of a constant gets a slot of its own, so that equal data do not change the structure."""
        if type(result) is int:
            return result
        size = get_size(result)
        self.entries.append(("constant", (), size, len(self.constants)))
        self.constants.append(np.ascontiguousarray(result) if size > 1 else _as_float(result))
        return len(self.entries) - 1

    def _add_graph(self, root: Any) -> Any:
        if type(root) is not Node:
            return root if type(root) is np.ndarray else float(root)
        results, replacements, rules = self._results, self._replacements, self._rules
        stack = [root]
        while stack:
            node = stack[-1]
            node_id = id(node)
            if node_id in results:
                stack.pop()
                continue
            op = node.op
            if op in rules or op == "reshape":
                if (other := replacements.get(node_id)) is None:
                    other = replacements[node_id] = node.args[0] if op == "reshape" else rules[op](node, self)
                if other is not node:
                    if type(other) is not Node:
                        results[node_id] = other if type(other) is np.ndarray else float(other)
                    elif id(other) in results:
                        results[node_id] = results[id(other)]
                    else:
                        stack.append(other)
                    continue
            args = () if op == "apply" else node.args
            unvisited = [arg for arg in args if type(arg) is Node and id(arg) not in results]
            if unvisited:
                stack += unvisited[::-1]
            else:
                results[node_id] = self._add_node(node, [results[id(a)] if type(a) is Node else a for a in args])
                stack.pop()
        return results[id(root)]

    def _add_node(self, node: Node, args: list[Any]) -> int:
        op, attribute = node.op, node.attributes
        if op == "input" or op == "apply":
            op, attribute = "load", len(self.inputs)
            self.inputs.append(node)
        elif op == "random":
            op, attribute = attribute
        elif op == "concat":
            attribute = None
        elif op == "take":
            op, attribute = _classify_take(node)
        elif op == "given":
            raise ModelError("a `given` has many values at once, so only a term can use it")
        keys = [arg if type(arg) is int else (get_constant_key(arg),) for arg in args]
        key = (op, node.size, get_constant_key(attribute), *keys)
        if (index := self._entries_by_key.get(key)) is None:
            if type(attribute) is np.ndarray:
                self.indices.append(np.ascontiguousarray(attribute, dtype=np.int64))
                attribute = len(self.indices) - 1
            if op == "logaddexp" and type(args[0]) is float and args[0] == 0.0:
                args[0] = ZERO  # Fusion recognises a softplus by this entry.
            arg_indices = tuple([arg if type(arg) is int else self._get_entry_index(arg) for arg in args])
            index = self._entries_by_key[key] = len(self.entries)
            self.entries.append((op, arg_indices, node.size, attribute))
            self._first_nodes[index] = node
        return index


def _as_float(value: Any) -> float:
    return value if type(value) is float else float(np.ravel(value)[0])


def _classify_take(node: Node) -> tuple[str, Any]:
    """A `take` needs no index array if its source is a scalar, or if it reads consecutive elements."""
    indices = node.attributes
    if node.args[0].size == 1:
        return "fill", None
    if node.size == 1:
        return "slice", indices
    if indices[-1] - indices[0] == node.size - 1 and (indices[1:] - indices[:-1] == 1).all():
        return "slice", int(indices[0])
    return "take", indices


def find_live_entries(entries: Sequence[Entry], roots: Sequence[int]) -> list[int]:
    """The indices of the entries that the roots depend on, in order."""
    live = set(roots)
    for index in reversed(range(len(entries))):
        if index in live:
            live.update(entries[index][1])
    return sorted(live)


def format_entries(entries: Sequence[Entry], roots: Sequence[int]) -> str:
    def format_argument(index: int) -> str:
        return f"c{entries[index][3]}" if entries[index][0] == "constant" else f"%{index}"

    lines = []
    for index in find_live_entries(entries, roots):
        op, args, size, attribute = entries[index]
        if op != "constant":
            name = op if attribute is None else f"{op}<{getattr(attribute, '__name__', attribute)}>"
            lines.append(f"%{index}{f'[{size}]' * (size > 1)} = {name}({', '.join(map(format_argument, args))})")
    return "\n".join([*lines, f"return {', '.join(map(format_argument, roots))}"])
