"""The core refuses a program or arguments that would take it outside its memory."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steelyard import _core

EVALUATORS = [_core.evaluator, _core.narrow_evaluator]
REGISTER, INDEXED, TILE, CONSTANT, ELEMENT = (
    _core.evaluator.MODES[name] for name in ("register", "indexed", "tile", "constant", "element")
)
END = ("end", 0)


def create_operand(mode, base, row_stride=0, column_stride=0):
    return mode, base, 0, row_stride, column_stride


def create_program(instructions, core=_core.evaluator, register_count=4, ufuncs=()):
    code = np.zeros((len(instructions), core.FIELD_COUNT), dtype=np.int32)
    for row, (name, immediate, *operands) in zip(code, instructions, strict=True):
        fields = [core.INSTRUCTIONS[name][0], immediate, *np.ravel(operands)]
        row[: len(fields)] = fields
    return core.Program(code, register_count, 3 * core.TILE_ROWS, ufuncs)


SCALAR, VECTOR = create_operand(REGISTER, 0), create_operand(REGISTER, 0, 1)


@pytest.mark.parametrize("core", EVALUATORS)
@pytest.mark.parametrize(
    ("instructions", "cause"),
    [
        ([("copy", 0, create_operand(REGISTER, 4), SCALAR)], "outside the registers"),
        ([("copy", 0, create_operand(CONSTANT, 0), SCALAR)], "cannot have mode"),
        ([("copy", 0, create_operand(REGISTER, 3, -1), SCALAR)], "negative"),
        ([("loop", 5), ("copy", 0, VECTOR, SCALAR), END], "outside the registers"),
        ([("loop", 2), ("inner_loop", 4), ("copy", 0, create_operand(REGISTER, 0, 1, 1), SCALAR), END, END], "outside"),
        ([("loop", 2), ("copy", 0, create_operand(TILE, 0, 4), SCALAR), END], "outside the registers"),
        ([("loop", 2, create_operand(0, 1, 1)), ("sum", 0, SCALAR, SCALAR, SCALAR), END], "outside the registers"),
        ([("loop", 2, create_operand(0, 3, 2)), END], "accumulators are outside"),
        ([("loop", 2)], "not closed"),
        ([END], "was not started"),
        ([("inner_loop", 2), END], "only an inner_loop is nested"),
        ([("loop", 2), ("loop", 2), END, END], "only an inner_loop is nested"),
        ([("ufunc", 0, SCALAR, SCALAR)], "is missing"),
    ],
)
def test_invalid_programs(core, instructions, cause):
    with pytest.raises(ValueError, match=cause):
        create_program(instructions, core)


def test_the_narrow_block_has_no_draws():
    with pytest.raises(ValueError, match="wide block"):
        create_program([("normal", 0, SCALAR, create_operand(ELEMENT, 0))], _core.narrow_evaluator)


def test_invalid_arguments():
    addition = ("add", 0, SCALAR, create_operand(CONSTANT, 0, 1), create_operand(INDEXED, 1, 1))
    program = create_program([("loop", 3), addition, ("store", 0, create_operand(ELEMENT, 0, 1), SCALAR), END])
    with pytest.raises(ValueError, match="3 entries"):
        program.bind([np.zeros(2)], [np.arange(3)])
    with pytest.raises(ValueError, match="outside the registers"):
        program.bind([np.zeros(3)], [np.arange(1, 4)])
    for arrays in ([], [np.zeros((5, 2))], [np.zeros((4, 3))], [np.zeros((5, 3), "f")], [np.broadcast_to(0.0, (5, 3))]):
        with pytest.raises(ValueError, match="array"):
            program.bind([np.zeros(3)], [np.arange(3)]).bind(arrays, 5, 0, 0, 0, 1)


ROWS, COLUMNS, REGISTERS = 41, 2, 90
MODES_BY_LETTER = {
    **dict.fromkeys("rsA", (REGISTER,)),
    **dict.fromkeys("cm", (CONSTANT,)),
    **dict.fromkeys("Tp", (TILE,)),
    "w": (REGISTER, TILE),
    "a": (REGISTER, INDEXED, TILE),
    "v": (REGISTER, INDEXED, TILE, CONSTANT),
    "t": (REGISTER,),
    "e": (ELEMENT,),
}


def create_random_instruction(rng, core):
    """Mostly valid modes, with bases and strides that may be out of range. Constant 0 is a vector, and 1 a matrix."""
    name = rng.choice([name for name, (_, signature, _) in core.INSTRUCTIONS.items() if signature])
    operands = []
    for letter in core.INSTRUCTIONS[name][1]:
        mode = rng.choice(MODES_BY_LETTER[letter]) if rng.random() < 0.95 else rng.integers(7)
        if mode in (CONSTANT, INDEXED, ELEMENT):
            operands.append(create_operand(mode, int(letter == "m" or mode == ELEMENT), COLUMNS, 1))
        else:
            operands.append(create_operand(mode, rng.integers(-1, 12), *rng.integers(3, size=2)))
    return name, 0 if name == "ufunc" else 3, *operands


@pytest.mark.parametrize("core", EVALUATORS)
@settings(max_examples=60)
@given(st.integers(0, 2**32))
def test_random_programs_write_only_to_their_arrays(core, seed):
    rng = np.random.default_rng(seed)

    def create_loop(body):
        loops = [("loop", ROWS, create_operand(0, 2, REGISTERS - 4)), ("inner_loop", COLUMNS)]
        return create_program([*loops, *body, END, END], core, REGISTERS, (np.hypot,))

    valid = []
    for instruction in (create_random_instruction(rng, core) for _ in range(100)):
        with contextlib.suppress(ValueError):
            create_loop([instruction])
            valid.append(instruction)
    assert len(valid) >= 10
    store = ("store", 0, create_operand(ELEMENT, 0, COLUMNS, 1), create_operand(CONSTANT, 0, COLUMNS, 1))
    size = ROWS * COLUMNS
    constants = [rng.normal(size=size), rng.normal(size=3 * size)]
    memory = np.full((2, 140, size + 2), 7.0)
    arrays = list(memory[:, 5:135, 1:-1])
    create_loop([*valid, store]).bind(constants, [rng.integers(9, size=size)]).bind(arrays, 130, 1, 2, 0, 2)()
    assert (arrays[0] == constants[0]).all()
    memory[:, 5:135, 1:-1] = 7.0
    assert (memory == 7.0).all()
