# Proves that a program stays within its registers, and derives what it requires of its arguments.

SIGNATURES = {code: (name, signature) for name, (code, signature, _) in INSTRUCTIONS.items()}
MODES = {
    "register": REGISTER, "indexed": INDEXED_REGISTER, "tile": TILE_REGISTER, "constant": CONSTANT, "element": ELEMENT
}
ALLOWED_MODES = {
    "w": (REGISTER, TILE_REGISTER),
    "a": (REGISTER, INDEXED_REGISTER, TILE_REGISTER),
    "v": (REGISTER, INDEXED_REGISTER, TILE_REGISTER, CONSTANT),
    "r": (REGISTER,),
    "s": (REGISTER,),
    "A": (REGISTER,),
    "t": (REGISTER, CONSTANT),
    "c": (CONSTANT,),
    "m": (CONSTANT,),
    "T": (TILE_REGISTER,),
    "p": (TILE_REGISTER,),
    "e": (ELEMENT,),
}

cdef enum:
    # A long loop is divided into shards by its own length and cost alone, and their sums are added in order. So
    # the result does not depend on whether threads divide the shards.
    MAX_SHARDS = 16
    # In units of instruction cost: enough to amortise a parallel region, and the clearing of each accumulator.
    MIN_SHARD_COST = 4000
    MIN_SHARD_COST_PER_ACCUMULATOR = 8


cdef class ArgumentRequirements:
    """The minimum that a run must supply. Each dict maps a slot to a size."""

    cdef dict constants, arrays, index_lengths, index_limits
    cdef set written_arrays
    cdef double cost, sharded_cost
    # The most accumulators in one shard's buffer, and in those of all shards of a loop.
    cdef Py_ssize_t shard_size, all_shards_size

    def __init__(self):
        self.constants, self.arrays, self.index_lengths, self.index_limits = {}, {}, {}, {}
        self.written_arrays = set()


cdef struct Scope:
    Py_ssize_t rows, columns
    Py_ssize_t register_count, tile_count
    Py_ssize_t first_accumulator, end_accumulator


cdef require_size(dict sizes, Py_ssize_t slot, Py_ssize_t size):
    sizes[slot] = max(size, sizes.get(slot, 0))


cdef check_operand(
    ArgumentRequirements requirements, const Instruction* instruction, const Operand* o, str letter, Scope scope
):
    if o.mode not in ALLOWED_MODES[letter]:
        raise ValueError(f"an operand of kind {letter} cannot have mode {o.mode}")
    if min(o.base, o.index_slot, o.row_stride, o.column_stride) < 0:
        raise ValueError("an operand has a negative field")
    cdef Py_ssize_t rows = TILE if o.mode == TILE_REGISTER else scope.rows
    cdef Py_ssize_t elements = (rows - 1) * o.row_stride + (scope.columns - 1) * o.column_stride + 1
    cdef Py_ssize_t start = 0, end = scope.tile_count if o.mode == TILE_REGISTER else scope.register_count
    if elements >= 1 << 31:
        raise ValueError("an operand has too many elements")
    if letter in "sAtm" and instruction.immediate < 1:
        raise ValueError("an operand is empty")
    if letter == "m":
        elements *= instruction.immediate
    elif letter in "sAt":
        elements += instruction.immediate - 1
    elif letter == "p":
        elements += 1
    elif letter == "T" and o.row_stride != 1:
        raise ValueError("a written tile must have a row_stride of 1")
    if letter in "aA" and o.mode != TILE_REGISTER:
        start, end = scope.first_accumulator, scope.end_accumulator
    if o.mode == CONSTANT:
        require_size(requirements.constants, o.base, elements)
    elif o.mode == ELEMENT:
        if instruction.code >= LOAD:
            require_size(requirements.arrays, o.base, elements)
        if instruction.code == STORE:
            requirements.written_arrays.add(o.base)
    elif o.base < start or o.base + (1 if o.mode == INDEXED_REGISTER else elements) > end:
        raise ValueError("an operand is outside the registers")
    if o.mode == INDEXED_REGISTER:
        require_size(requirements.index_lengths, o.index_slot, elements)
        requirements.index_limits[o.index_slot] = min(end - o.base, requirements.index_limits.get(o.index_slot, end))


cdef void choose_shard_count(ArgumentRequirements requirements, Instruction* loop, double cost) noexcept:
    cdef Py_ssize_t accumulators = loop.operands[0].row_stride
    cdef double minimum = max(<Py_ssize_t>MIN_SHARD_COST, MIN_SHARD_COST_PER_ACCUMULATOR * accumulators)
    cdef double limit = min(cost / minimum, <double>(loop.immediate // TILE), <double>MAX_SHARDS)
    loop.shard_count = 1
    while 2 * loop.shard_count <= limit:
        loop.shard_count *= 2
    if loop.shard_count > 1:
        requirements.sharded_cost += cost
        requirements.shard_size = max(requirements.shard_size, accumulators)
        requirements.all_shards_size = max(requirements.all_shards_size, accumulators * (loop.shard_count - 1))


cdef ArgumentRequirements validate_program(
    Instruction* code, Py_ssize_t size, Py_ssize_t register_count, Py_ssize_t tile_count, tuple ufuncs
):
    cdef ArgumentRequirements requirements = ArgumentRequirements()
    cdef Scope scope = Scope(1, 1, register_count, tile_count, 0, 0)
    cdef Instruction* instruction
    cdef Py_ssize_t i, k, depth = 0
    cdef Py_ssize_t[2] open_loops
    cdef double cost_before_loop = 0.0
    for i in range(size):
        instruction = code + i
        if instruction.code not in SIGNATURES or instruction.immediate < 0:
            raise ValueError(f"instruction {i} is unknown or has a negative immediate")
        name, signature = SIGNATURES[instruction.code]
        if instruction.code == END:
            if depth == 0:
                raise ValueError(f"instruction {i} ends a loop that was not started")
            depth, scope.columns = depth - 1, 1
            code[open_loops[depth]].body_length = i - open_loops[depth] - 1
            if depth == 0:
                scope.rows, scope.first_accumulator, scope.end_accumulator = 1, 0, 0
                choose_shard_count(requirements, code + open_loops[0], requirements.cost - cost_before_loop)
        elif instruction.code >= LOOP:
            if depth != instruction.code - LOOP or instruction.immediate == 0:
                raise ValueError(f"instruction {i}: loops must not be empty, and only an inner_loop is nested")
            open_loops[depth], depth = i, depth + 1
            if instruction.code == INNER_LOOP:
                scope.columns = instruction.immediate
                continue
            scope.rows, cost_before_loop = instruction.immediate, requirements.cost
            scope.first_accumulator = instruction.operands[0].base
            scope.end_accumulator = scope.first_accumulator + instruction.operands[0].row_stride
            if not 0 <= scope.first_accumulator <= scope.end_accumulator <= register_count:
                raise ValueError(f"instruction {i}: the accumulators are outside the registers")
        elif UNIFORM <= instruction.code < LOAD and <int>LANES != <int>WIDE_LANES:
            raise ValueError(f"instruction {i}: draws need the wide block")
        elif instruction.code == UFUNC:
            if instruction.immediate >= len(ufuncs):
                raise ValueError(f"instruction {i} calls a ufunc that is missing")
            signature = signature[:1 + ufuncs[instruction.immediate].nin]
        try:
            for k in range(len(signature)):
                check_operand(requirements, instruction, instruction.operands + k, signature[k], scope)
        except ValueError as error:
            raise ValueError(f"instruction {i} ({name}): {error}") from None
        requirements.cost += <double>scope.rows * scope.columns * get_cost(instruction)
    if depth:
        raise ValueError("the last loop is not closed")
    return requirements
