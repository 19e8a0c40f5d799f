"""The scheduling pass: groups steps into loops, and orders the loops.

Steps that pass elements to each other form a component. A step's level counts the loops that must end before it can
run. A loop holds the steps of one component at one level, so a value and its adjoints share a loop. Only a vector
that is indexed, or that is short and needed at several levels, is materialised in registers.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .simplification import MAX_MATERIALIZED
from .steps import INLINE, SINK, STREAMED, VIEW, Grid, Step, create_steps
from .tape import Entry

# A long vector is recomputed in up to this many loops.
_MAX_RECOMPUTATIONS = 8


class Loop(NamedTuple):
    length: int
    steps: list[Step]


class Schedule(list[Step | Loop]):
    def __str__(self) -> str:
        lines = []
        for unit in self:
            if isinstance(unit, Loop):
                lines += [f"loop({unit.length})", *(f"    {_format_step(step)}" for step in unit.steps)]
            else:
                lines.append(_format_step(unit))
        return "\n".join(lines)


def _format_step(step: Step) -> str:
    def format_argument(arg: Step) -> str:
        if arg.op == "constant":
            return f"c{arg.attribute}"
        return f"{arg.op}({format_argument(arg.args[0])})" if arg.role is VIEW else f"%{arg.index}"

    notes = f" over {step.grid.rows} x {step.grid.columns}" if step.grid else ""
    notes += " in registers" * step.is_materialized
    return f"%{step.index} = {step.op}({', '.join(map(format_argument, step.args))}){notes}"


def schedule_entries(entries: Sequence[Entry], roots: Sequence[int]) -> Schedule:
    steps = [step for step in create_steps(entries, roots) if step.role is not VIEW]
    _assign_grids([step for step in steps if step.role is not INLINE])
    for step in steps:
        _find_dependencies(step)
    _assign_levels(steps)
    return _order_loops(steps)


def _find_component(step: Step) -> Step:
    while step.parent is not step:
        step.parent = step = step.parent.parent
    return step


def _join_components(first: Step, second: Step) -> None:
    _find_component(first).parent = _find_component(second)


def _assign_grids(steps: list[Step]) -> None:
    """Steps on the same elements share one grid: that of a sum over an axis if there is one, else of a broadcast."""
    candidates = [(step, step.attribute) for step in steps if step.op == "sum_axis"]
    for step in steps:
        for arg in step.get_streamed_args():
            if arg.role is STREAMED:
                _join_components(step, arg)
            elif arg.op == "broadcast":
                candidates.append((step, arg.attribute))
    grids = {_find_component(step): Grid(*grid[:2]) for step, grid in reversed(candidates)}
    for step in steps if grids else ():
        step.grid = grids.get(_find_component(step))


def runs_along_outer_loop(step: Step, grid: Grid | None) -> bool:
    """Whether the vector of a broadcast, or of a sum over an axis, has an element for each row of this grid's loop."""
    return grid is not None and grid == step.attribute[:2] and grid.is_outer(step.attribute[2])


def is_streamed_broadcast(step: Step, grid: Grid | None) -> bool:
    return step.op == "broadcast" and runs_along_outer_loop(step, grid) and step.args[0].grid is None


def _find_dependencies(step: Step) -> None:
    streamed_args = step.get_streamed_args() if step.role is not INLINE else []
    for arg in step.args:
        is_streamed, grid = arg in streamed_args and (len(streamed_args) == len(step.args) or _is_once(step)), step.grid
        if arg.op == "sum_axis" and step.grid is None and runs_along_outer_loop(arg, arg.grid):
            arg.role = STREAMED
        while arg.role is VIEW and arg.args:
            is_streamed, arg, grid = is_streamed and is_streamed_broadcast(arg, grid), arg.args[0], None
        if arg.role is VIEW:
            continue
        is_streamed = is_streamed and arg.role is STREAMED
        if is_streamed:
            _join_components(step, arg)
        elif arg.role is STREAMED:
            arg.is_materialized = True
        step.dependencies.append((arg, is_streamed))
        step.earliest = max(step.earliest, arg.earliest + (not is_streamed and arg.role is not INLINE))


def _is_once(step: Step) -> bool:
    """False for `x[x]`, whose table must be complete before its index is read."""
    return step.args[0] is not step.args[1]


def _assign_levels(steps: list[Step]) -> None:
    """Each result is delayed, as far as its users allow, to a level at which its component has a loop anyway."""
    component_levels: dict[Step, set[int]] = defaultdict(set)
    for step in steps:
        if step.role is SINK or step.is_materialized:
            component_levels[_find_component(step)].add(step.earliest)
    for step in reversed(steps):
        if step.role is INLINE:
            step.levels = {step.deadline}
        elif step.role is SINK or step.is_materialized:
            levels = component_levels[_find_component(step)]
            is_free = len(levels) <= _MAX_RECOMPUTATIONS
            step.levels = {max(level for level in levels if level <= step.deadline) if is_free else step.earliest}
        elif len(step.levels) > (1 if step.size <= MAX_MATERIALIZED else _MAX_RECOMPUTATIONS) and step.op != "sum_axis":
            step.levels, step.is_materialized = {step.deadline}, True
        first = min(step.levels)
        for dependency, is_streamed in step.dependencies:
            if is_streamed:
                dependency.levels |= step.levels
            dependency.deadline = min(dependency.deadline, first - (not is_streamed and dependency.role is not INLINE))


def _order_loops(steps: list[Step]) -> Schedule:
    """In the order of the steps, as far as the loops allow, which keeps the lifetimes of registers short."""
    members: dict[tuple[Step, int], list[Step]] = defaultdict(list)

    def get_unit(step: Step) -> tuple[Step, int]:
        return (step, -1) if step.role is INLINE else (_find_component(step), min(step.levels))

    for step in steps:
        for level in (-1,) if step.role is INLINE else step.levels:
            members[get_unit(step)[0], level].append(step)
    schedule, started = Schedule(), set()
    stack = [(get_unit(step), False) for step in reversed(steps) if step.role is not STREAMED or step.is_materialized]
    while stack:
        unit, is_ready = stack.pop()
        group = members[unit]
        if is_ready:
            first = group[0]
            schedule.append(first if unit[1] < 0 else Loop(max(first.grid) if first.grid else first.length, group))
        elif unit not in started:
            started.add(unit)
            stack.append((unit, True))
            needed = [arg for step in group for arg, is_streamed in step.dependencies if _is_stored(arg, is_streamed)]
            stack += [(other, False) for other in map(get_unit, reversed(needed)) if other not in started]
    return schedule


def _is_stored(step: Step, is_streamed: bool) -> bool:
    return not is_streamed or step.is_materialized
