# The format of a program, and how an instruction addresses its operands.
#
# A register holds LANES doubles, one for each particle of the block. A loop runs over rows, TILE at a time, and
# an inner loop over columns. An operand's element is row * row_stride + column * column_stride, so a scalar has
# both strides 0, and a broadcast has one of them 0.

from libc.stdint cimport int32_t, int64_t

from block cimport LANES, TILE
from threefry cimport Stream

cdef enum:
    OPERANDS = 6

cdef enum Mode:
    UNUSED = 0
    REGISTER = 1          # registers[base + element]
    INDEXED_REGISTER = 2  # registers[base + indices[index_slot][element]]
    TILE_REGISTER = 3     # tiles[base + element], with rows counted from the start of the tile
    CONSTANT = 4          # constants[base][element]
    ELEMENT = 5           # that element of the array or the random stream `base`

cdef struct Operand:
    int32_t mode
    int32_t base
    int32_t index_slot
    int32_t row_stride
    int32_t column_stride

cdef struct Instruction:
    int32_t code
    int32_t immediate  # a length or a slot, as the instruction's signature says
    Operand operands[OPERANDS]
    # Validation fills these in for a loop.
    int32_t body_length
    int32_t shard_count

cdef struct StridedArray:
    double* data
    Py_ssize_t particle_stride
    Py_ssize_t element_stride

ctypedef void (*UfuncLoop)(char**, const Py_ssize_t*, const Py_ssize_t*, void*) noexcept nogil

cdef struct Ufunc:
    UfuncLoop loop
    void* data
    int input_count
    int special  # the core's vector form of it, if any

cdef struct InterruptState:
    # Lets the calling thread notice Ctrl-C and stop the others.
    void* errors
    bint stopped

cdef struct Frame:
    const double** constants
    const int64_t** indices
    const StridedArray* arrays
    const Ufunc* ufuncs
    double* registers
    double* tiles
    # Where accumulating instructions find their registers: `registers`, or a shard's buffer less its first register.
    double* accumulators
    double* shard_buffers
    InterruptState* interrupt
    Stream stream
    int thread
    int shard_threads          # the threads that divide a loop's shards
    Py_ssize_t tile_stride     # doubles between the tiles of consecutive threads
    Py_ssize_t work            # since the last check for an interrupt
    Py_ssize_t first_particle  # of the block, in the arrays
    Py_ssize_t particle_count  # how many lanes of the block hold real particles
    Py_ssize_t row             # the tile's first
    Py_ssize_t row_count       # in the tile
    Py_ssize_t column
    bint is_first              # iteration of the shard, counting both loops
    bint is_last


cdef inline Py_ssize_t get_element(const Frame* f, const Operand* o, Py_ssize_t t) noexcept nogil:
    return (f.row + t) * o.row_stride + f.column * o.column_stride


cdef inline double* _get_address(const Frame* f, const Operand* o, Py_ssize_t t, double* registers) noexcept nogil:
    if o.mode == TILE_REGISTER:
        return f.tiles + (o.base + t * o.row_stride + f.column * o.column_stride) * LANES
    if o.mode == REGISTER:
        return registers + (o.base + get_element(f, o, t)) * LANES
    if o.mode == CONSTANT:
        return <double*>f.constants[o.base] + get_element(f, o, t)
    return registers + (o.base + f.indices[o.index_slot][get_element(f, o, t)]) * LANES


cdef inline double* get_address(const Frame* f, const Operand* o, Py_ssize_t t) noexcept nogil:
    """Of row t of the tile: LANES doubles for a register, and one for a constant."""
    return _get_address(f, o, t, f.registers)


cdef inline double* get_accumulator(const Frame* f, const Operand* o, Py_ssize_t t) noexcept nogil:
    return _get_address(f, o, t, f.accumulators)


cdef inline void _get_addresses(const Frame* f, const Operand* o, double** addresses, double* registers) noexcept nogil:
    cdef Py_ssize_t t, stride = o.row_stride
    cdef const int64_t* index
    cdef double* first = _get_address(f, o, 0, registers)
    if f.row_count == 1:
        addresses[0] = first
    elif o.mode == INDEXED_REGISTER:
        index, first = f.indices[o.index_slot] + get_element(f, o, 0), registers + <Py_ssize_t>o.base * LANES
        for t in range(f.row_count):
            addresses[t] = first + index[t * stride] * LANES
    else:
        stride *= 1 if o.mode == CONSTANT else LANES
        # A fixed count makes this a few vector stores. Addresses past `row_count` are never used.
        for t in range(TILE):
            addresses[t] = <double*>(<size_t>first + t * stride * sizeof(double))


cdef inline void get_addresses(const Frame* f, const Operand* o, double** addresses) noexcept nogil:
    """Of every row of the tile."""
    _get_addresses(f, o, addresses, f.registers)


cdef inline void get_accumulators(const Frame* f, const Operand* o, double** addresses) noexcept nogil:
    _get_addresses(f, o, addresses, f.accumulators)


cdef inline double* get_lanes(const Frame* f, const Operand* o, Py_ssize_t t, double* buffer) noexcept nogil:
    """LANES doubles for any operand's row t. A constant is broadcast into `buffer`."""
    cdef double* address = get_address(f, o, t)
    if o.mode != CONSTANT:
        return address
    cdef double number = address[0]
    cdef int j
    for j in range(LANES):
        buffer[j] = number
    return buffer
