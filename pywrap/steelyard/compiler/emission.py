"""Turns a schedule into instructions over virtual registers."""

from collections import defaultdict
from typing import Any

from .allocation import Assembly, Operand
from .scheduling import Loop, Schedule, is_streamed_broadcast
from .steps import ACCUMULATING, SINK, Grid, Step

_DRAWS = frozenset(("uniform", "normal", "gamma", "poisson", "binomial"))
_ZERO = Operand("constant", 0)


def emit_instructions(schedule: Schedule, index_count: int) -> Assembly:
    """`index_count` is the number of index arrays that the tape has."""
    emitter = _Emitter(Assembly(index_count))
    for unit in schedule:
        if isinstance(unit, Loop):
            emitter.emit_loop(unit)
        else:
            emitter.emit_step(unit)
    return emitter.assembly


def _with_strides(operand: Operand, size: int, grid: Grid | None) -> Operand:
    """The operand as a vector with an element for each iteration, unless it is a scalar."""
    return operand if size == 1 else operand.with_strides(*(grid.strides if grid else (1, 0)))


class _Emitter:
    def __init__(self, assembly: Assembly) -> None:
        self.assembly = assembly
        self.registers: dict[Step, Operand] = {}
        # Of the loop that is being emitted: its tiles, and the steps whose tiles keep all columns.
        self.tiles: dict[Step, Operand] = {}
        self.kept: set[Step] = set()

    def get_address(self, step: Step) -> Operand:
        """The first element of a constant, or of a value in consecutive registers."""
        offset = 0
        while step.op == "slice":
            step, offset = step.args[0], offset + step.attribute
        return Operand("constant", step.attribute) if step.op == "constant" else self.registers[step].shift(offset)

    def get_operand(self, step: Step, grid: Grid | None) -> Operand:
        if step in self.tiles:
            return self.tiles[step]
        if step.op == "fill":
            return self.get_operand(step.args[0], None)
        if step.op == "take":
            return _with_strides(self.get_address(step.args[0]).with_index(step.attribute), step.size, grid)
        if is_streamed_broadcast(step, grid):
            return self.get_operand(step.args[0], None)
        if step.op == "broadcast":
            return self.get_axis_operand(self.get_address(step.args[0]), step, grid)
        return _with_strides(self.get_address(step), step.size, grid)

    def get_axis_operand(self, vector: Operand, step: Step, grid: Grid | None) -> Operand:
        """The vector of a broadcast or of a sum over an axis. In another grid than its own, it needs an index array."""
        rows, columns, axis = step.attribute
        if grid is not None and grid == Grid(rows, columns):
            return vector.with_strides(*((1, 0) if grid.is_outer(axis) else (0, 1)))
        return _with_strides(vector.with_index(self.assembly.get_grid_slot(step.attribute)), rows * columns, grid)

    def emit_loop(self, loop: Loop) -> None:
        code = self.assembly
        accumulated = [step for step in loop.steps if step.role is SINK and step.op in ACCUMULATING]
        accumulators, offset = code.create_registers(sum(step.size for step in accumulated)), 0
        for step in accumulated:
            self.registers[step], offset = accumulators.shift(offset), offset + step.size
        with code.open_loop("loop", loop.length, *[accumulators.with_strides(offset, 0)] * bool(offset)):
            for (_, grid), steps in self.split_phases(loop.steps):
                if grid is None:
                    for step in steps:
                        self.emit_step(step)
                    continue
                for step in steps:
                    if step.op == "sum_axis" and step.role is not SINK:
                        code.add("copy", 0, self.tiles.setdefault(step, code.create_tile(1)), _ZERO)
                with code.open_loop("inner_loop", min(grid)):
                    for step in steps:
                        self.emit_step(step)
        self.tiles, self.kept = {}, set()

    def split_phases(self, steps: list[Step]) -> list[tuple[tuple[int, Grid | None], list[Step]]]:
        """A phase has steps of the outer loop and then inner loops. The result of a row's sum starts the next phase."""
        if not any(step.grid for step in steps):
            return [((0, None), steps)]
        phases: dict[Step, int] = {}
        groups: dict[tuple[int, Grid | None], list[Step]] = defaultdict(list)
        for step in steps:
            streamed = [arg for arg, is_streamed in step.dependencies if is_streamed and arg in phases]
            phases[step] = phase = max([phases[arg] + (arg.op == "sum_axis") for arg in streamed], default=0)
            self.kept.update(arg for arg in streamed if arg.grid and step.grid and phases[arg] < phase)
            groups[phase, step.grid].append(step)
        return sorted(groups.items(), key=lambda item: (item[0][0], item[0][1] is not None))

    def create_target(self, step: Step) -> Operand:
        if step.is_materialized or step.size == 1:
            self.registers[step] = self.assembly.create_registers(step.size)
            return _with_strides(self.registers[step], step.size, step.grid)
        column_count = min(step.grid) if step.grid and step in self.kept else 1
        self.tiles[step] = self.assembly.create_tile(column_count, in_inner_loop=step.grid is not None)
        return self.tiles[step]

    def emit_step(self, step: Step) -> None:
        op, args, attribute, code = step.op, step.args, step.attribute, self.assembly
        operands = [self.get_operand(arg, step.grid) for arg in step.get_streamed_args() if op != "concat"]
        if op in ACCUMULATING:
            self.emit_accumulation(step, operands)
        elif op == "store":
            code.add(op, 0, _with_strides(Operand("element", attribute), step.size, step.grid), *operands)
        elif op == "part":
            shared, offset = attribute
            if len(shared) == 1:
                shared.append(code.create_registers(shared[0]))
            code.add("copy", 0, _with_strides(shared[1].shift(offset), step.size, step.grid), *operands)
        elif op == "concat":
            self.registers[step] = attribute[1]
        elif op == "cumulative_sum":
            target = self.registers[step] = code.create_registers(step.size)
            with code.open_loop("loop", step.size // attribute):
                code.add(
                    op, attribute, *(each.with_strides(attribute, 0) for each in (target, self.get_address(args[0])))
                )
        elif op == "dot":
            # The instruction writes a whole tile.
            tile = code.create_tile(1, in_inner_loop=step.grid is not None)
            code.add(op, args[1].size, tile, *operands, self.get_address(args[1]))
            if step.is_materialized or step.size == 1 or step in self.kept:
                code.add("copy", 0, self.create_target(step), tile)
            else:
                self.tiles[step] = tile
        elif op == "gather":
            code.add(op, args[0].size, self.create_target(step), self.get_address(args[0]), *operands)
        elif op == "load" or op in _DRAWS:
            element = _with_strides(Operand("element", attribute), step.size, step.grid)
            code.add(op, 0, self.create_target(step), element, *operands)
        else:
            code.add(op, code.get_ufunc_slot(attribute) if op == "ufunc" else 0, self.create_target(step), *operands)

    def emit_accumulation(self, step: Step, operands: list[Operand]) -> None:
        code = self.assembly
        total: Any = self.registers[step] if step.role is SINK else self.tiles[step]
        if step.op == "reduce":
            remaining = iter(operands)
            for op, arity in step.attribute[1]:
                product = [] if op in ("sum", "sum_masked", "sum_exp") else [code.create_product_state()]
                code.add(op, 0, total, next(remaining), *product, *(next(remaining) for _ in range(arity)))
        elif step.op == "segment_sum":
            code.add("scatter_add", 0, _with_strides(total.with_index(step.attribute), 2, step.grid), *operands)
        elif step.op == "sum_axis":
            total = self.get_axis_operand(total, step, step.grid) if step.role is SINK else total
            code.add("scatter_add" if total.row_stride else "sum_masked", 0, total, *operands)
        else:
            code.add(step.op, step.size, total, *operands)
