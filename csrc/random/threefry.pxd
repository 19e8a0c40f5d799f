# The counter-based generator Threefry4x64-20 of Salmon, Moraes, Dror and Shaw (2011), "Parallel random
# numbers: as easy as 1, 2, 3". It only adds, rotates and xors, so a loop over counters vectorises.

from libc.stdint cimport uint64_t
from vecmath cimport from_bits


cdef struct Stream:
    uint64_t key0, key1  # the seed
    uint64_t statement  # which random node of the model
    uint64_t element  # which element of a vector node
    uint64_t block  # particle index // LANES


cdef inline void _mix(uint64_t* a, uint64_t* b, int bits) noexcept nogil:
    a[0] += b[0]
    b[0] = ((b[0] << bits) | (b[0] >> (64 - bits))) ^ a[0]


cdef inline void _two_rounds(uint64_t* x, int r0, int r1, int r2, int r3) noexcept nogil:
    _mix(&x[0], &x[1], r0)
    _mix(&x[2], &x[3], r1)
    _mix(&x[0], &x[3], r2)
    _mix(&x[2], &x[1], r3)


cdef inline void _four_rounds(uint64_t* x, const uint64_t* schedule, int stage) noexcept nogil:
    if stage % 2:
        _two_rounds(x, 14, 16, 52, 57)
        _two_rounds(x, 23, 40, 5, 37)
    else:
        _two_rounds(x, 25, 33, 46, 12)
        _two_rounds(x, 58, 22, 32, 32)
    _add_key(x, schedule, stage)


cdef inline void _add_key(uint64_t* x, const uint64_t* schedule, int stage) noexcept nogil:
    x[0] += schedule[stage % 5]
    x[1] += schedule[(stage + 1) % 5]
    x[2] += schedule[(stage + 2) % 5]
    x[3] += schedule[(stage + 3) % 5] + stage


cdef inline void threefry(const uint64_t* key, const uint64_t* counter, uint64_t* out) noexcept nogil:
    """Four random words from four words of key and four of counter."""
    cdef uint64_t[5] schedule
    schedule[0], schedule[1], schedule[2], schedule[3] = key[0], key[1], key[2], key[3]
    schedule[4] = 0x1BD11BDAA9FC1A22ULL ^ key[0] ^ key[1] ^ key[2] ^ key[3]
    out[0], out[1], out[2], out[3] = counter[0], counter[1], counter[2], counter[3]
    _add_key(out, schedule, 0)
    _four_rounds(out, schedule, 1)
    _four_rounds(out, schedule, 2)
    _four_rounds(out, schedule, 3)
    _four_rounds(out, schedule, 4)
    _four_rounds(out, schedule, 5)


cdef inline void random_words(Stream s, uint64_t position, uint64_t attempt, uint64_t* out) noexcept nogil:
    """The four words of a stream at the counter (block, position, attempt, 0)."""
    cdef uint64_t[4] key, counter
    key[0], key[1], key[2], key[3] = s.key0, s.key1, s.statement, s.element
    counter[0], counter[1], counter[2], counter[3] = s.block, position, attempt, 0
    threefry(key, counter, out)


cdef inline double to_uniform(uint64_t word) noexcept nogil:
    """The top 52 bits as an odd multiple of 2**-53: never 0 or 1, and 1 - u is exact."""
    return from_bits((word >> 12) | 0x3FF0000000000000ULL) - 0.9999999999999999
