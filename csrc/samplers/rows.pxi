# Arithmetic on rows of LANES particles.

cdef enum:
    # Sums keep this many partial results, which lets them vectorise without reordering.
    PARTS = 32


cdef inline double add_parts(double* parts) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(8):
        parts[j] = (parts[j] + parts[j + 8]) + (parts[j + 16] + parts[j + 24])
    return ((parts[0] + parts[4]) + (parts[2] + parts[6])) + ((parts[1] + parts[5]) + (parts[3] + parts[7]))


cdef inline double dot_rows(in_t a, in_t b) noexcept nogil:
    cdef double parts[PARTS]
    cdef Py_ssize_t j
    for j in range(PARTS):
        parts[j] = (a[j] * b[j] + a[j + 32] * b[j + 32]) + (a[j + 64] * b[j + 64] + a[j + 96] * b[j + 96])
    return add_parts(parts)


cdef inline double sum_row(in_t a) noexcept nogil:
    cdef double parts[PARTS]
    cdef Py_ssize_t j
    for j in range(PARTS):
        parts[j] = (a[j] + a[j + 32]) + (a[j + 64] + a[j + 96])
    return add_parts(parts)


cdef inline void combine_rows(out_t out, in_t coefficients, in_t rows, Py_ssize_t count) noexcept nogil:
    """out = the sum of coefficients[i] * rows[i] for i < count."""
    cdef Py_ssize_t i, j
    cdef const double* x
    for j in range(LANES):
        out[j] = 0.0
    for i in range(0, count - 3, 4):
        x = rows + i * LANES
        for j in range(LANES):
            out[j] += (coefficients[i] * x[j] + coefficients[i + 1] * x[j + LANES]) + (
                coefficients[i + 2] * x[j + 2 * LANES] + coefficients[i + 3] * x[j + 3 * LANES]
            )
    for i in range(count - count % 4, count):
        for j in range(LANES):
            out[j] += coefficients[i] * rows[i * LANES + j]


cdef inline Stream create_stream(uint64_t key, uint64_t stream_id, uint64_t block) noexcept nogil:
    """The second key word keeps these draws apart from those of a model's statements."""
    return Stream(key, 0x706F70756C617465ULL, stream_id, 0, block)


cdef Py_ssize_t get_column_count(cnp.ndarray matrix) except -1:
    if matrix is None or matrix.ndim not in (1, 2) or matrix.shape[matrix.ndim - 1] % LANES:
        raise ValueError(f"a population needs a multiple of {LANES} particles")
    return matrix.shape[matrix.ndim - 1]
