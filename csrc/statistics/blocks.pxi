# How the kernels of weights.pyx iterate over particles.
#
# The particles are partitioned by their number alone. A thread processes one part at a time, in
# blocks that stay in L1. Parts are added in order, so the bytes do not depend on the number of threads.

cdef extern from *:
    """
    #ifdef __GNUC__
    #define steelyard_prefetch(base, bytes) __builtin_prefetch((const void*)((size_t)(base) + (bytes)))
    #else
    #define steelyard_prefetch(base, bytes)
    #endif
    """
    void prefetch "steelyard_prefetch"(const void* base, Py_ssize_t bytes) noexcept nogil

# Not in the enum, because Cython makes a C loop of range() only if its step is a literal.
DEF LANES = 32  # Sums vectorise only if each lane has its own accumulator.
DEF BLOCK = 512

cdef enum:
    MIN_PART_SIZE = 32768
    MAX_PARTS = 64
    MIN_LOG_WEIGHT = -708  # exp_negative is 0 below this.

SERIAL_SIZE = 2 * MIN_PART_SIZE


cdef struct Partition:
    Py_ssize_t size
    Py_ssize_t length
    Py_ssize_t count


cdef Partition partition_range(Py_ssize_t size, Py_ssize_t min_length) noexcept nogil:
    cdef Py_ssize_t count = max(1, min(size // min_length, <Py_ssize_t>MAX_PARTS))
    cdef Py_ssize_t length = max(1, (size + count * BLOCK - 1) // (count * BLOCK)) * BLOCK
    return Partition(size, length, max(1, (size + length - 1) // length))


ctypedef void (*Task)(void* job, Py_ssize_t part, Py_ssize_t start, Py_ssize_t stop) noexcept nogil


cdef void run_parts(Task task, void* job, Partition parts, int threads) noexcept nogil:
    cdef Py_ssize_t part
    if threads <= 1 or parts.count == 1:
        for part in range(parts.count):
            task(job, part, part * parts.length, min((part + 1) * parts.length, parts.size))
    else:
        threads = min(threads, parts.count)
        for part in prange(parts.count, num_threads=threads, schedule="dynamic"):
            task(job, part, part * parts.length, min((part + 1) * parts.length, parts.size))


cdef struct Columns:
    const char* data
    int kind
    Py_ssize_t size
    Py_ssize_t width
    Py_ssize_t stride
    Py_ssize_t column_stride


cdef Columns as_columns(cnp.ndarray array, Py_ssize_t size) except *:
    """A vector or matrix of float64, int64 or bool with `size` rows and any strides."""
    if array is None or not 1 <= array.ndim <= 2 or array.shape[0] != size:
        raise ValueError(f"the core needs a vector or matrix of {size} rows")
    cdef int kind = cnp.PyArray_TYPE(array)
    if cnp.PyArray_EquivTypenums(kind, cnp.NPY_INT64):
        kind = cnp.NPY_INT64
    if kind not in (cnp.NPY_DOUBLE, cnp.NPY_INT64, cnp.NPY_BOOL) or not cnp.PyArray_ISBEHAVED_RO(array):
        raise ValueError("the core needs aligned, native float64, int64 or bool values")
    if array.ndim == 1:
        return Columns(<const char*>cnp.PyArray_DATA(array), kind, size, 1, array.strides[0], 0)
    return Columns(
        <const char*>cnp.PyArray_DATA(array), kind, size, array.shape[1], array.strides[0], array.strides[1]
    )


cdef inline const char* get_address(const Columns* columns, Py_ssize_t column, Py_ssize_t row) noexcept nogil:
    return columns.data + column * columns.column_stride + row * columns.stride


cdef inline Py_ssize_t pad_to_lanes(Py_ssize_t count) noexcept nogil:
    return (count + LANES - 1) // LANES * LANES


cdef const double* load_block(
    const Columns* columns, Py_ssize_t column, Py_ssize_t start, Py_ssize_t count, double pad, out_t buffer
) noexcept nogil:
    """A block of one column as doubles, padded with `pad` to a multiple of LANES. Copies only if necessary."""
    cdef const char* first = get_address(columns, column, start)
    cdef Py_ssize_t i, stride = columns.stride
    if columns.kind == cnp.NPY_DOUBLE:
        if stride == 8 and count % LANES == 0:
            return <const double*>first
        for i in range(count):
            buffer[i] = (<const double*>(first + i * stride))[0]
    elif columns.kind == cnp.NPY_INT64:
        if stride == 8:
            for i in range(count):
                buffer[i] = <double>(<const int64_t*>first)[i]
        else:
            for i in range(count):
                buffer[i] = <double>(<const int64_t*>(first + i * stride))[0]
    else:
        for i in range(count):
            buffer[i] = <int>(first[i * stride] != 0)
    for i in range(count, pad_to_lanes(count)):
        buffer[i] = pad
    return buffer


cdef struct Weights:
    # Relative to the largest: exp(raw - shift) if logarithmic, else raw itself.
    Columns raw
    bint logarithmic
    double shift


cdef Weights as_weights(cnp.ndarray raw, shift) except *:
    """`shift` is the largest of the log weights `raw`, or None if `raw` holds linear weights."""
    cdef Py_ssize_t size = len(raw)
    get_input_pointer(raw, size)
    return Weights(as_columns(raw, size), shift is not None, 0.0 if shift is None else shift)


cdef inline const double* load_raw(
    const Weights* weights, Py_ssize_t start, Py_ssize_t count, double* buffer
) noexcept nogil:
    return load_block(&weights.raw, 0, start, count, -INFINITY if weights.logarithmic else 0.0, buffer)


cdef inline double get_min_positive(const Weights* weights) noexcept nogil:
    """The weight is positive if raw - shift is at least this."""
    return MIN_LOG_WEIGHT if weights.logarithmic else 5e-324


cdef const double* load_weights(
    const Weights* weights, Py_ssize_t start, Py_ssize_t count, out_t buffer, const void* prefetch_address
) noexcept nogil:
    """A block of weights, padded with zeros. Memory at `prefetch_address` is fetched during the arithmetic."""
    cdef double raw_buffer[BLOCK]
    if not weights.logarithmic:
        return load_raw(weights, start, count, buffer)
    cdef in_t raw = load_raw(weights, start, count, raw_buffer)
    cdef double shift = weights.shift
    cdef Py_ssize_t i, j
    for i in range(0, pad_to_lanes(count), LANES):
        for j in range(0, LANES, 8):
            prefetch(raw, 8 * (i + j + BLOCK))
            prefetch(prefetch_address, 8 * (i + j))
        for j in range(LANES):
            buffer[i + j] = exp_negative(raw[i + j] - shift)
    return buffer


cdef inline void fill_lanes(double* lanes, double value) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(LANES):
        lanes[j] = value


cdef inline double add_lanes(const double* lanes) noexcept nogil:
    cdef double s[8]
    cdef Py_ssize_t j
    for j in range(8):
        s[j] = (lanes[j] + lanes[j + 8]) + (lanes[j + 16] + lanes[j + 24])
    return ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7]))
