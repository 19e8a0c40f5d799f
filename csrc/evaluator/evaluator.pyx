"""Runs a register program on blocks of particles, with OpenMP across the blocks or across a loop's shards."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals, PyErr_Clear
from cpython.float cimport PyFloat_AS_DOUBLE
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, NAN, fabs, floor, sqrt
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.string cimport memcmp, memcpy, memset

cimport threefry as generator
from arrays cimport get_array_data, get_input_pointer
from block cimport CHUNK, LANES, TILE, WIDE_LANES
from counts cimport draw_binomial, draw_poisson
from draws cimport draw_gamma, draw_normal, draw_uniform
from frame cimport (CONSTANT, ELEMENT, INDEXED_REGISTER, OPERANDS, REGISTER, TILE_REGISTER, Frame, Instruction,
                    InterruptState, Operand, StridedArray, Ufunc, UfuncLoop, get_accumulator, get_accumulators,
                    get_address, get_addresses, get_element, get_lanes)
from threads cimport OPENMP, omp_get_max_threads
from threefry cimport Stream
from vecmath cimport (exp, exp_negative, exp_normal, expm1, exponent_of, in_t, log, log1p, log1p_exp_negative,
                      log1p_normal, log_normal, mantissa_of, out_t, power_of_two, to_bits)

import numpy
from scipy import special

cnp.import_array()

cdef extern from "numpy/ufuncobject.h":
    ctypedef struct UfuncObject "PyUFuncObject":
        void** functions
        void** data

include "instructions.pxi"
include "arithmetic.pxi"
include "sums.pxi"
include "products.pxi"
include "dot.pxi"
include "special.pxi"
include "transfer.pxi"
include "execution.pxi"
include "validation.pxi"

BLOCK_SIZE, TILE_ROWS, HAS_OPENMP = LANES, TILE, OPENMP
FIELD_COUNT = sizeof(Instruction) // 4

cdef enum:
    # In units of instruction cost on a wide block, about 10 ns.
    MIN_COST_PER_THREAD = 3000


cdef cnp.ndarray allocate_bytes(Py_ssize_t size):
    cdef cnp.npy_intp length = size
    return cnp.PyArray_EMPTY(1, &length, cnp.NPY_UINT8, False)


cdef Ufunc get_float_loop(ufunc) except *:
    if not isinstance(ufunc, numpy.ufunc) or ufunc.nin >= OPERANDS or ufunc.signature is not None:
        raise ValueError(f"{ufunc} is not an elementwise ufunc of up to {OPERANDS - 1} operands")
    cdef int index = ufunc.types.index("d" * ufunc.nin + "->d")
    cdef UfuncObject* table = <UfuncObject*><void*>ufunc
    if table.functions == NULL or table.functions[index] == NULL:
        raise ValueError(f"{ufunc} has no float64 loop")
    cdef Ufunc loop
    loop.loop, loop.input_count = <UfuncLoop>table.functions[index], ufunc.nin
    loop.special = SPECIAL.get(ufunc, NOT_SPECIAL)
    loop.data = table.data[index] if table.data else NULL
    return loop


cdef StridedArray get_strided_array(cnp.ndarray array, Py_ssize_t particles, Py_ssize_t size, bint written) except *:
    if (
        array is None
        or cnp.PyArray_TYPE(array) != cnp.NPY_DOUBLE
        or not (cnp.PyArray_ISBEHAVED(array) if written else cnp.PyArray_ISBEHAVED_RO(array))
        or array.ndim not in (1, 2)
        or array.shape[0] != particles
        or (array.shape[1] if array.ndim == 2 else 1) < size
    ):
        raise ValueError(f"the program needs a float64 array of shape ({particles}, {size})")
    return StridedArray(<double*>array.data, array.strides[0] // 8, array.strides[array.ndim - 1] // 8)


cdef class Program:
    """A validated program: `code` has a row of FIELD_COUNT int32 for each instruction."""

    cdef readonly Py_ssize_t register_count, tile_count
    cdef readonly double cost
    cdef cnp.ndarray code, loops
    cdef tuple ufuncs
    cdef ArgumentRequirements requirements

    def __cinit__(self, cnp.ndarray code not None, int register_count, int tile_count, tuple ufuncs not None):
        cdef Py_ssize_t i
        if register_count < 0 or tile_count < 0:
            raise ValueError("register_count and tile_count must not be negative")
        self.code, self.register_count, self.tile_count, self.ufuncs = code.copy(), register_count, tile_count, ufuncs
        self.loops = allocate_bytes(len(ufuncs) * sizeof(Ufunc))
        for i in range(len(ufuncs)):
            (<Ufunc*>self.loops.data)[i] = get_float_loop(ufuncs[i])
        self.requirements = validate_program(
            <Instruction*>get_array_data(self.code, cnp.NPY_INT32, len(code) * FIELD_COUNT, True),
            len(code), register_count, tile_count, ufuncs,
        )
        self.cost = self.requirements.cost

    def bind(self, constants, indices):
        """The program with its floats or float64 arrays, and its int64 index arrays."""
        return Executable(self, tuple(constants), tuple(indices))


cdef class Executable:
    """A program and its data. Several threads may use it at once."""

    cdef readonly Program program
    cdef tuple constants, indices
    cdef cnp.ndarray pointers, numbers

    def __cinit__(self, Program program not None, tuple constants not None, tuple indices not None):
        cdef Py_ssize_t slot, size, i, limit
        cdef const int64_t* index
        self.program, self.constants, self.indices = program, constants, indices
        self.numbers = allocate_bytes(len(constants) * sizeof(double))
        self.pointers = allocate_bytes((len(constants) + len(indices)) * sizeof(void*))
        cdef const void** pointers = <const void**>self.pointers.data
        cdef double* numbers = <double*>self.numbers.data
        for slot, size in program.requirements.constants.items():
            if slot >= len(constants):
                raise ValueError(f"constant {slot} is missing")
            if type(constants[slot]) is float and size == 1:
                numbers[slot] = PyFloat_AS_DOUBLE(constants[slot])
                pointers[slot] = numbers + slot
            else:
                pointers[slot] = get_input_pointer(constants[slot], size)
        for slot, size in program.requirements.index_lengths.items():
            if slot >= len(indices):
                raise ValueError(f"index {slot} is missing")
            index = <const int64_t*>get_array_data(indices[slot], cnp.NPY_INT64, size, False)
            limit = program.requirements.index_limits[slot]
            for i in range(size):
                if not 0 <= index[i] < limit:
                    raise ValueError(f"index {slot} points outside the registers")
            pointers[len(constants) + slot] = index

    def bind(self, arrays, particles, key0, key1, first_block, threads):
        """A call that loads from and stores to `arrays`, whose axes are (particle, element)."""
        return Call(self, tuple(arrays), particles, key0, key1, first_block, threads)


cdef class Call:
    """An executable with its arrays and its registers. One thread may call it, any number of times."""

    cdef Executable executable
    cdef tuple arrays
    cdef cnp.ndarray table, memory
    cdef Run run
    cdef Py_ssize_t block_count, blocks_per_task
    cdef int block_threads

    def __cinit__(
        self, Executable executable not None, tuple arrays not None, Py_ssize_t particles,
        uint64_t key0, uint64_t key1, uint64_t first_block, int threads,
    ):
        cdef Program program = executable.program
        cdef ArgumentRequirements requirements = program.requirements
        cdef Py_ssize_t slot, size
        self.executable, self.arrays = executable, arrays
        self.table = allocate_bytes(len(arrays) * sizeof(StridedArray))
        for slot, size in requirements.arrays.items():
            if slot >= len(arrays):
                raise ValueError(f"array {slot} is missing")
            (<StridedArray*>self.table.data)[slot] = get_strided_array(
                arrays[slot], particles, size, slot in requirements.written_arrays
            )
        self.run.code, self.run.length = <Instruction*>program.code.data, len(program.code)
        self.run.particle_count = particles
        self.block_count = (particles - 1) // LANES + 1 if particles > 0 else 0
        cdef Frame* f = &self.run.frame
        f.constants = <const double**>executable.pointers.data
        f.indices = <const int64_t**>executable.pointers.data + len(executable.constants)
        f.arrays, f.ufuncs = <StridedArray*>self.table.data, <Ufunc*>program.loops.data
        f.stream.key0, f.stream.key1, f.stream.block = key0, key1, first_block
        f.row, f.row_count, f.column, f.is_first, f.is_last = 0, 1, 0, True, True
        self.divide_work(requirements, max(1, min(threads, 1024)))
        self.allocate_registers(program)

    cdef void divide_work(self, ArgumentRequirements requirements, int threads) noexcept:
        cdef double blocks = self.block_count, cost = requirements.cost * <double>LANES / <double>WIDE_LANES
        self.block_threads = <int>max(1.0, min(threads, blocks, blocks * cost / MIN_COST_PER_THREAD))
        self.run.frame.shard_threads = 1
        cdef int shard_threads = min(threads, <int>MAX_SHARDS)
        cdef double shard_cost = requirements.cost - requirements.sharded_cost * (1.0 - 1.0 / shard_threads)
        if blocks < threads and shard_cost < requirements.cost / self.block_threads:
            self.block_threads, self.run.frame.shard_threads = 1, shard_threads
        # Long tasks keep threads out of each other's pages. Short ones balance the load, and keep the thread
        # that polls at work until the end.
        self.blocks_per_task = <Py_ssize_t>max(1.0, min(blocks / (8.0 * self.block_threads), 1e6 / (cost + 1)))

    cdef allocate_registers(self, Program program):
        """First the tiles of each thread; then the registers and the shards' buffers of each block thread."""
        cdef Frame* f = &self.run.frame
        cdef Py_ssize_t thread, thread_count = max(self.block_threads, f.shard_threads)
        cdef ArgumentRequirements requirements = program.requirements
        cdef Py_ssize_t buffer_count = requirements.all_shards_size if f.shard_threads > 1 else requirements.shard_size
        f.tile_stride = (1 + program.tile_count) * LANES
        self.run.thread_stride = (program.register_count + buffer_count) * LANES
        self.memory = allocate_bytes(
            (thread_count * f.tile_stride + self.block_threads * self.run.thread_stride) * sizeof(double) + 64
        )
        cdef double* start = <double*>((<uintptr_t>self.memory.data + 63) & ~<uintptr_t>63)
        for thread in range(thread_count):
            (<Py_ssize_t*>(start + thread * f.tile_stride))[0] = 0
        f.tiles, f.registers = start + LANES, start + thread_count * f.tile_stride
        f.shard_buffers = f.registers + program.register_count * LANES

    def __call__(self):
        cdef list errors = []
        cdef InterruptState interrupt = InterruptState(<void*>errors, False)
        cdef Py_ssize_t task, length = self.blocks_per_task, blocks = self.block_count
        self.run.frame.interrupt = &interrupt
        with nogil:
            if self.block_threads == 1:
                run_blocks(&self.run, 0, blocks, 0)
            else:
                for task in prange((blocks - 1) // length + 1, num_threads=self.block_threads, schedule="dynamic"):
                    run_blocks(&self.run, task * length, min(blocks, (task + 1) * length), threadid())
        # Under scipy.special.errstate(all="raise"), a loop sets an exception even for the unused side of a `where`.
        PyErr_Clear()
        if errors:
            raise errors.pop()


def default_threads():
    return omp_get_max_threads()


def threefry(key, counter):
    """The generator's four words for a key and a counter of four words each."""
    cdef uint64_t[4] key_words = key
    cdef uint64_t[4] counter_words = counter
    cdef uint64_t[4] words
    generator.threefry(key_words, counter_words, words)
    return tuple(words)
