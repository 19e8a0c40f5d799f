"""The units that are scheduled: a step for each entry, and for each copy into or out of registers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .tape import Entry, find_live_entries

# How a step runs. A view or a constant is only an address. An inline step is outside all loops. A streamed step
# gives its elements one tile at a time, and a sink gives its result only when its loop has ended.
VIEW, INLINE, STREAMED, SINK = "view", "inline", "streamed", "sink"

# For each operation that needs an argument in consecutive registers, that argument's position.
_MATERIALIZED_POSITIONS = {"slice": 0, "take": 0, "broadcast": 0, "gather": 0, "cumulative_sum": 0, "dot": 1}
_VIEWS = frozenset(("constant", "fill", "slice", "take", "broadcast"))
ACCUMULATING = frozenset(("reduce", "sum_axis", "segment_sum", "dot_transposed", "gather_transposed"))


class Grid(NamedTuple):
    """The axes of a nested loop. The outer loop runs along the longer, so that its tiles are full."""

    rows: int
    columns: int

    def is_outer(self, axis: int) -> bool:
        """Whether a vector that is broadcast or summed along `axis` has an element for each turn of the outer loop."""
        return bool(axis) == (self.rows >= self.columns)

    @property
    def strides(self) -> tuple[int, int]:
        return (self.columns, 1) if self.rows >= self.columns else (1, self.columns)


class Step:
    """`length` is how many elements it iterates over. Scheduling fills in the fields after `role`."""

    __slots__ = (
        *("op", "args", "size", "attribute", "length", "index", "role"),
        *("parent", "grid", "dependencies", "earliest", "deadline", "levels", "is_materialized"),
    )

    def __init__(self, op: str, args: list["Step"], size: int, attribute: Any, index: int) -> None:
        self.op, self.args, self.size, self.attribute, self.index, self.length = op, args, size, attribute, index, size
        if op in _VIEWS:
            self.role = VIEW
        elif op in ACCUMULATING:
            self.role, self.length = SINK, attribute[0] if op == "reduce" else args[-1].size
            if op != "dot_transposed":
                self.length = max(self.length, args[0].size)
        elif size == 1 or op == "concat" or op == "cumulative_sum":
            self.role = INLINE
        else:
            self.role = SINK if op == "store" or op == "part" else STREAMED
        self.parent = self
        self.grid: Grid | None = None
        # Each with whether it is computed in the same loop.
        self.dependencies: list[tuple[Step, bool]] = []
        self.earliest, self.deadline = 0, 2**62
        self.levels: set[int] = set()
        self.is_materialized = False

    def get_streamed_args(self) -> list["Step"]:
        """The arguments that it reads one element at a time."""
        position = _MATERIALIZED_POSITIONS.get(self.op)
        return self.args if position is None else [arg for i, arg in enumerate(self.args) if i != position]


def create_steps(entries: Sequence[Entry], roots: Sequence[int]) -> list[Step]:
    """The steps, each after its arguments. Root i is stored in the array that follows the loaded ones by i."""
    steps: list[Step] = []
    by_entry: dict[int, Step] = {}
    copies: dict[Step, Step] = {}
    slots: dict[int, list[int]] = {}
    for slot, root in enumerate(roots, start=sum(entry[0] == "load" for entry in entries)):
        slots.setdefault(root, []).append(slot)

    def add_step(op: str, args: list[Step], size: int, attribute: Any = None) -> Step:
        steps.append(Step(op, args, size, attribute, len(steps)))
        return steps[-1]

    for index in find_live_entries(entries, roots):
        op, arg_indices, size, attribute = entries[index]
        args = [by_entry[arg] for arg in arg_indices]
        if (position := _MATERIALIZED_POSITIONS.get(op)) is not None:
            source = args[position]
            if source.role is VIEW and source.op != "slice" and (op, source.op) != ("gather", "constant"):
                args[position] = copies[source] = copies.get(source) or add_step("copy", [source], source.size)
        elif op == "concat":
            # The parts share this list, in which emission keeps their registers.
            offset, attribute = 0, [size]
            for position, arg in enumerate(args):
                args[position] = add_step("part", [arg], arg.size, (attribute, offset))
                offset += arg.size
        step = add_step(op, args, size, attribute)
        if op == "sum_axis":
            step = add_step("copy", [step], size)  # The sum is in the inner loop, and its result in the outer.
        by_entry[index] = step
        # A store comes right after its value, whose registers are then free.
        for slot in slots.get(index, ()):
            add_step("store", [step], size, slot)
    return steps
