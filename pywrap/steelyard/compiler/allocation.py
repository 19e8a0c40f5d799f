"""The allocation pass: instructions over virtual registers, their linear-scan allocation, and their encoding."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ..errors import ModelError

MAX_REGISTERS = 2**22


class Operand(NamedTuple):
    """`base` is a range of virtual registers, or a slot. See csrc/evaluator/frame.pxd for the modes."""

    mode: str
    base: int
    offset: int = 0
    index_slot: int = 0
    row_stride: int = 0
    column_stride: int = 0

    def shift(self, offset: int) -> "Operand":
        return Operand(self.mode, self.base, self.offset + offset) if offset else self

    def with_strides(self, row_stride: int, column_stride: int) -> "Operand":
        return Operand(*self[:4], row_stride, column_stride)

    def with_index(self, slot: int) -> "Operand":
        return Operand("indexed", self.base, self.offset, slot)

    def __str__(self) -> str:
        if self.mode == "tile":
            return f"t{self.base + self.offset}{'[j]' * self.column_stride}"
        strides = ((self.row_stride, "i"), (self.column_stride, "j"))
        element = "+".join(f"{stride}{name}" if stride > 1 else name for stride, name in strides if stride)
        element = f"index{self.index_slot}[{element}]" if self.mode == "indexed" else element
        prefix = {"constant": "c", "element": "@"}.get(self.mode, "r")
        return f"{prefix}{self.base + self.offset}{f'[{element}]' if element else ''}"


class _Range(NamedTuple):
    """Consecutive registers or tiles, which stay allocated throughout any loop deeper than `depth` that uses them."""

    size: int
    is_tile: bool
    depth: int


class Assembly:
    """`grids` describes index arrays that a program needs after the tape's own."""

    def __init__(self, index_count: int) -> None:
        self.instructions: list[tuple[str, int, tuple[Operand, ...]]] = []
        self.grids: dict[tuple[int, int, int], int] = {}
        self.register_count = self.tile_count = 0
        self._index_count = index_count
        self._ufuncs: dict[np.ufunc, int] = {}
        self._ranges: list[_Range] = []
        self._programs: dict[Any, Any] = {}

    def _create_range(self, mode: str, size: int, depth: int) -> Operand:
        self._ranges.append(_Range(size, mode == "tile", depth))
        return Operand(mode, len(self._ranges) - 1)

    def create_registers(self, size: int) -> Operand:
        return self._create_range("register", size, 0)

    def create_tile(self, column_count: int, in_inner_loop: bool = False) -> Operand:
        depth = 2 if in_inner_loop and column_count == 1 else 1
        return self._create_range("tile", column_count, depth).with_strides(1, int(column_count > 1))

    def create_product_state(self) -> Operand:
        return self._create_range("tile", 1, 0)

    def get_ufunc_slot(self, ufunc: np.ufunc) -> int:
        return self._ufuncs.setdefault(ufunc, len(self._ufuncs))

    def get_grid_slot(self, grid: tuple[int, int, int]) -> int:
        return self.grids.setdefault(grid, self._index_count + len(self.grids))

    def add(self, op: str, immediate: int, *operands: Operand) -> None:
        self.instructions.append((op, immediate, operands))

    @contextmanager
    def open_loop(self, op: str, length: int, *operands: Operand) -> Iterator[None]:
        self.add(op, length, *operands)
        yield
        self.add("end", 0)

    def __str__(self) -> str:
        lines, depth = [], 0
        for op, immediate, operands in self.instructions:
            depth -= op == "end"
            words = [op + f"({immediate})" * bool(immediate), *map(str, operands)]
            if op == "loop" and operands:
                first = operands[0].base + operands[0].offset
                words[1] = f"r{first}:{first + operands[0].row_stride}"
            lines.append("    " * depth + " ".join(words))
            depth += op in ("loop", "inner_loop")
        return "\n".join(lines)

    def _find_lifetimes(self) -> dict[int, list[int]]:
        """For each range, the first and the last instruction during which it is allocated."""
        spans: dict[int, list[int]] = {}
        open_spans: list[list[int]] = []
        uses: list[tuple[int, list[int]]] = []
        for index, (op, _, operands) in enumerate(self.instructions):
            if op == "end":
                open_spans.pop()[1] = index
            elif op == "loop" or op == "inner_loop":
                open_spans.append([index, index])
            for operand in operands:
                if operand.mode != "constant" and operand.mode != "element":
                    depth = self._ranges[operand.base].depth
                    uses.append((operand.base, open_spans[depth] if depth < len(open_spans) else [index, index]))
        for base, (first, last) in uses:
            spans.setdefault(base, [first, last])[1] = last
        return spans

    def allocate_registers(self) -> "Assembly":
        """Replace each virtual range by registers that no live range has."""
        starting, ending = defaultdict(list), defaultdict(list)
        for base, (first, last) in self._find_lifetimes().items():
            starting[first].append(base)
            ending[last].append(base)
        free: dict[tuple[int, bool], list[int]] = defaultdict(list)
        counts, starts = [0, 0], {}
        for index, (op, immediate, operands) in enumerate(self.instructions):
            for base in starting.get(index, ()):
                size, is_tile, _ = self._ranges[base]
                if not free[size, is_tile]:
                    free[size, is_tile].append(counts[is_tile])
                    counts[is_tile] += size
                starts[base] = free[size, is_tile].pop()
            allocated = [
                o if o.mode in ("constant", "element") else Operand(o[0], starts[o[1]], *o[2:]) for o in operands
            ]
            self.instructions[index] = op, immediate, tuple(allocated)
            for base in ending.get(index, ()):
                free[self._ranges[base][:2]].append(starts[base])
        self.register_count, self.tile_count = counts
        if self.register_count > MAX_REGISTERS:
            raise ModelError(
                f"the model holds more than {MAX_REGISTERS:,} values for each particle at once, which is "
                "the limit; index long vectors of data before combining them with unknowns"
            )
        return self

    def get_program(self, evaluator: Any) -> Any:
        """The allocated instructions as a program of one of the core's evaluators."""
        if (program := self._programs.get(evaluator)) is None:
            rows, tile_rows = [], evaluator.TILE_ROWS
            for op, immediate, operands in self.instructions:
                fields = [evaluator.INSTRUCTIONS[op][0], immediate]
                for mode, base, offset, index_slot, row_stride, column_stride in operands:
                    unit = tile_rows if mode == "tile" else 1
                    fields += (
                        evaluator.MODES[mode],
                        (base + offset) * unit,
                        index_slot,
                        row_stride,
                        column_stride * unit,
                    )
                rows.append(fields + [0] * (evaluator.FIELD_COUNT - len(fields)))
            code = np.array(rows, dtype=np.int32).reshape(-1, evaluator.FIELD_COUNT)
            program = evaluator.Program(code, self.register_count, self.tile_count * tile_rows, tuple(self._ufuncs))
            self._programs[evaluator] = program
        return program
