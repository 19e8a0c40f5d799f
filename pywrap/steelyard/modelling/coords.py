"""The argument `coords`, indexing by label, and the labels that a design matrix gives its coefficients."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..errors import ModelError
from ..graph import Node, Shape, find_ancestors, is_elementwise
from ..graph.node import active_trace
from ..index_order import has_index
from ..labels import Axis, Coords, as_labels, format_labels


def parse_coords(coords: Any, shape: Shape | None = None, allow_repeats: bool = False) -> Coords:
    """The distinct labels of each axis in order of first appearance, checked against `shape` if it is given."""
    if not isinstance(coords, Mapping) or not all(isinstance(name, str) and name for name in coords):
        raise ModelError(f"coords must map axis names to labels, as in {{'firm': labels}}, not {coords!r:.60}")
    if shape is not None and len(coords) > len(shape):
        raise ModelError(f"coords has {len(coords)} axes, but the shape is {shape}")
    axes = []
    for index, (name, column) in enumerate(coords.items()):
        labels = as_labels(column, f"coords[{name!r}]")
        distinct = tuple(dict.fromkeys(labels))
        if len(set(map(str, distinct))) < len(distinct):
            raise ModelError(f"coords[{name!r}] has a label both as text and as a number: {format_labels(distinct)}")
        keeps_repeats = allow_repeats and (shape is None or len(labels) == shape[index])
        axes.append(Axis(name, tuple(labels) if keeps_repeats else distinct))
        if shape is not None and (count := len(axes[-1].labels)) != shape[index]:
            raise ModelError(f"coords[{name!r}] has {count} distinct labels, but that axis has length {shape[index]}")
    return tuple(axes)


def get_lengths(coords: Coords) -> Shape:
    return tuple(len(axis.labels) for axis in coords)


class LabelRegistry:
    """The labelled nodes of one trace."""

    def __init__(self) -> None:
        # Keyed by id, because a discrete node cannot be hashed during a trace. The values keep the nodes alive.
        self._entries: dict[int, tuple[Node, Coords]] = {}
        self._axes: dict[str, Axis] = {}
        self._inferred_ids: set[int] = set()

    def register_coords(self, node: Any, coords: Coords) -> None:
        for axis in coords:
            if (first := self._axes.setdefault(axis.name, axis)).labels != axis.labels:
                raise ModelError(
                    f"the axis {axis.name!r} has the labels {format_labels(axis.labels)}, but had "
                    f"{format_labels(first.labels)} before; pass the same labels in the same order, or another name"
                )
        if type(node) is Node:
            self._entries[id(node)] = node, coords

    def _find_sources(self, node: Node) -> list[Node]:
        """The labelled nodes and unknowns of the same shape that `node` is an elementwise function of."""
        sources: dict[int, Node] = {}

        def is_intermediate(each: Node) -> bool:
            if each.shape == node.shape and (id(each) in self._entries or each.op == "input"):
                sources[id(each)] = each
                return False
            return each.shape == node.shape and is_elementwise(each)

        if is_intermediate(node):
            find_ancestors([node], is_intermediate)
        return list(sources.values())

    def find_coords(self, node: Node) -> Coords:
        """The labels of `node` or of its elementwise operands; () if there are none, or if they disagree."""
        found = [self._entries[id(each)][1] for each in self._find_sources(node) if id(each) in self._entries]
        return found[0] if len({tuple(axis.labels for axis in coords) for coords in found}) == 1 else ()

    def align_design_matrix(self, frame: Any, coefficients: Node) -> Any:
        """`frame` with its columns in the order of the coefficients' labels. Unlabelled ones take the columns'."""
        columns = tuple(as_labels(list(frame.columns), "the design matrix's header"))
        if coefficients.shape[:1] != (len(columns),) or len(set(map(str, columns))) < len(columns):
            return frame
        if columns == tuple(range(len(columns))):  # The default header of pandas.
            return frame
        sources, coords = self._find_sources(coefficients), self.find_coords(coefficients)
        if coords and set(coords[0].labels) != set(columns):
            if any(id(source) in self._inferred_ids for source in sources):
                return frame  # Coefficients without `coords` may multiply several sets of columns.
            coords[0].require_indices(columns)
        for source in sources:
            if id(source) in self._entries:
                first, *others = self._entries[id(source)][1]
                self._entries[id(source)] = source, (first._replace(is_fixed=True), *others)
            else:
                axis = coords[0] if coords else Axis(f"{source.attributes[0]}_column", columns)
                self._entries[id(source)] = source, (axis._replace(is_fixed=True),)
                self._inferred_ids.add(id(source))
        if not coords or coords[0].labels == columns:
            return frame
        names = list(frame.columns)
        return frame[[names[index] for index in Axis("column", columns).find_indices(coords[0].labels)]]


class LabelIndexer:
    """`node.loc`. Each key is a label, a column of labels or `:`. Several columns are paired row by row."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def __getitem__(self, key: Any) -> Any:
        trace = active_trace.get()
        coords = trace.labels.find_coords(self._node) if trace and trace.labels else ()
        keys = key if type(key) is tuple else (key,)
        if len(keys) > len(coords):
            raise ModelError(
                f".loc got {len(keys)} keys, but {self._node!r:.60} has {len(coords)} labelled axes; "
                "pass coords= to sy.sample or sy.record"
            )
        indices: list[Any] = []
        for axis, part in zip(coords, keys, strict=False):
            if type(part) is Node or (isinstance(part, slice) and part != slice(None)):
                raise ModelError(f".loc takes labels, columns of labels and `:`, not {part!r:.60}")
            if isinstance(part, slice):
                indices.append(part)
            elif isinstance(part, str) or not isinstance(part, Iterable):
                indices.append(int(axis.require_indices(as_labels([part], "the key of .loc"))[0]))
            else:
                if has_index(part):
                    trace.register_indexed_data(part)
                indices.append(axis.require_indices(as_labels(part, "the key of .loc")))
        if len({len(index) for index in indices if type(index) is np.ndarray}) > 1:
            raise ModelError("the columns given to .loc are paired row by row, but differ in length")
        return self._node[tuple(indices)]
