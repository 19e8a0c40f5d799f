# Control flow: blocks of particles, loops, their shards, and the dispatch of each instruction.

cdef enum:
    # In units of instruction cost.
    COST_PER_POLL = 1000000


cdef void poll_interrupt(InterruptState* interrupt) noexcept with gil:
    PyErr_Clear()  # See Call.__call__.
    try:
        PyErr_CheckSignals()
    except BaseException as error:
        (<list>interrupt.errors).append(error)
        interrupt.stopped = True


cdef inline bint charge_work(Frame* f, Py_ssize_t cost) noexcept nogil:
    """Count work towards the next poll. Returns whether to go on."""
    f.work += cost
    if f.work > COST_PER_POLL:
        f.work = 0
        if f.thread == 0:
            poll_interrupt(f.interrupt)
        return not f.interrupt.stopped
    return True


cdef inline void run_instruction(const Frame* f, const Instruction* instruction) noexcept nogil:
    cdef const Operand* o = &instruction.operands[0]
    cdef int code = instruction.code
    if code < SUM:
        run_elementwise(f, o, code)
    elif code < SUM_LOG:
        run_sum(f, o, code)
    elif code < DOT:
        run_product(f, o, code)
    elif code == DOT:
        run_dot(f, o, instruction.immediate)
    elif code == DOT_TRANSPOSED:
        run_dot_transposed(f, o, instruction.immediate)
    elif code == SCATTER_ADD:
        run_scatter_add(f, o)
    elif code == CUMULATIVE_SUM:
        run_cumulative_sum(f, o, instruction.immediate)
    elif code < LOAD:
        if <int>LANES == <int>WIDE_LANES:
            run_draw(f, o, code)
    elif code == LOAD:
        run_load(f, o)
    elif code == STORE:
        run_store(f, o)
    elif code == GATHER:
        run_gather(f, o, instruction.immediate)
    elif code == GATHER_TRANSPOSED:
        run_gather_transposed(f, o, instruction.immediate)
    else:
        run_ufunc(f, o, f.ufuncs + instruction.immediate)


cdef bint run_sequence(Frame* f, const Instruction* instruction, Py_ssize_t length) noexcept nogil:
    """Run a program or a loop's body once. Like the functions below, it returns False if interrupted."""
    cdef const Instruction* end = instruction + length
    while instruction < end:
        if instruction.code < LOOP:
            run_instruction(f, instruction)
            if not charge_work(f, f.row_count * get_cost(instruction)):
                return False
            instruction += 1
        elif run_loop(f, instruction) if instruction.code == LOOP else run_inner_loop(f, instruction):
            instruction += instruction.body_length + 2
        else:
            return False
    return True


cdef bint run_inner_loop(Frame* f, const Instruction* loop) noexcept nogil:
    cdef bint is_first = f.is_first, is_last = f.is_last
    cdef Py_ssize_t column
    for column in range(loop.immediate):
        f.column, f.is_first, f.is_last = column, is_first and column == 0, is_last and column == loop.immediate - 1
        if not run_sequence(f, loop + 1, loop.body_length):
            return False
    f.column, f.is_first, f.is_last = 0, is_first, is_last
    return True


cdef bint run_shard(Frame* f, const Instruction* loop, Py_ssize_t shard, double* accumulators) noexcept nogil:
    """Run one shard's rows, with the loop's accumulators at the given address."""
    cdef Py_ssize_t tile, tile_count = (<Py_ssize_t>loop.immediate + TILE - 1) // TILE
    cdef Py_ssize_t start = 0, stop = tile_count
    if loop.shard_count > 1:
        start, stop = shard * tile_count // loop.shard_count, (shard + 1) * tile_count // loop.shard_count
    if loop.operands[0].row_stride:
        memset(accumulators, 0, <size_t>loop.operands[0].row_stride * LANES * sizeof(double))
    f.accumulators = accumulators - <Py_ssize_t>loop.operands[0].base * LANES
    for tile in range(start, stop):
        f.row, f.row_count = tile * TILE, min(<Py_ssize_t>TILE, loop.immediate - tile * TILE)
        f.is_first, f.is_last = tile == start, tile == stop - 1
        if not run_sequence(f, loop + 1, loop.body_length):
            return False
    f.row, f.row_count = 0, 1
    return True


cdef void run_shard_on_thread(
    Frame* shared, Frame f, const Instruction* loop, Py_ssize_t shard, double* accumulators, int thread
) noexcept nogil:
    f.thread, f.tiles = thread, f.tiles + thread * f.tile_stride
    if thread == 0:
        f.work = shared.work
    if not f.interrupt.stopped:
        run_shard(&f, loop, shard, accumulators)
    if thread == 0:
        shared.work = f.work


cdef inline void add_buffer(out_t totals, in_t buffer, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        totals[i] += buffer[i]


cdef void run_shards_in_parallel(Frame* f, const Instruction* loop, double* totals, Py_ssize_t size) noexcept nogil:
    cdef Frame snapshot = f[0]
    cdef Py_ssize_t shard
    for shard in prange(loop.shard_count, num_threads=min(f.shard_threads, loop.shard_count), schedule="dynamic"):
        run_shard_on_thread(
            f, snapshot, loop, shard, snapshot.shard_buffers + (shard - 1) * size if shard else totals, threadid()
        )
    for shard in range(1, loop.shard_count):
        add_buffer(totals, f.shard_buffers + (shard - 1) * size, size)


cdef bint run_loop(Frame* f, const Instruction* loop) noexcept nogil:
    cdef double* totals = f.registers + <Py_ssize_t>loop.operands[0].base * LANES
    cdef Py_ssize_t shard, size = <Py_ssize_t>loop.operands[0].row_stride * LANES
    if f.shard_threads > 1 and loop.shard_count > 1:
        run_shards_in_parallel(f, loop, totals, size)
        return not f.interrupt.stopped
    if not run_shard(f, loop, 0, totals):
        return False
    for shard in range(1, loop.shard_count):
        if not run_shard(f, loop, shard, f.shard_buffers):
            return False
        add_buffer(totals, f.shard_buffers, size)
    return True


cdef struct Run:
    const Instruction* code
    Py_ssize_t length
    Py_ssize_t particle_count
    Py_ssize_t thread_stride  # doubles between the registers of consecutive threads
    Frame frame


cdef void run_blocks(const Run* run, Py_ssize_t start, Py_ssize_t stop, int thread) noexcept nogil:
    cdef Frame f = run.frame
    cdef Py_ssize_t block
    f.thread, f.tiles = thread, f.tiles + thread * f.tile_stride
    f.registers += thread * run.thread_stride
    f.shard_buffers += thread * run.thread_stride
    # The register before a thread's tiles keeps its count of work from one range of blocks to the next.
    cdef Py_ssize_t* work = <Py_ssize_t*>(f.tiles - LANES)
    f.work = work[0]
    for block in range(start, stop):
        f.stream.block = run.frame.stream.block + block
        f.first_particle = block * LANES
        f.particle_count = min(<Py_ssize_t>LANES, run.particle_count - f.first_particle)
        if f.interrupt.stopped or not run_sequence(&f, run.code, run.length):
            return
    work[0] = f.work
