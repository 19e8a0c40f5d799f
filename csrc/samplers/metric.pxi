# A Gaussian whose covariance is T S (I + U (diag(eigenvalues) - I) Uᵀ) S Tᵀ, for a diagonal S, orthonormal columns U,
# and a T that adds to some coordinates multiples of others, along a sequence of edges. It is the inverse mass
# matrix, and the reference density of annealing.

cdef enum:
    # Rows of a state that stay in the level 1 cache while all directions are projected on them.
    CHUNK_ROWS = 96

cdef struct Metric:
    Py_ssize_t dimension, rank, edge_count
    const double* center
    const double* scales
    const double* mask  # 0 for a discrete coordinate, which Hamiltonian dynamics leave alone
    const double* directions  # dimension x rank
    const double* eigenvalues
    const int64_t* edges  # edge_count x (child, parent)
    const double* slopes
    double* projections  # rank x CHAINS


cdef inline void add_product_rows(
    out_t out, int row_count, in_t matrix, Py_ssize_t row_stride, Py_ssize_t column_stride, in_t state, Py_ssize_t count
) noexcept nogil:
    """Add the products of one or two rows of a matrix with `count` rows of a state."""
    cdef double first[CHAINS]
    cdef double second[CHAINS]
    cdef double a, b
    cdef Py_ssize_t k, j
    for j in range(CHAINS):
        first[j], second[j] = out[j], out[(row_count - 1) * CHAINS + j]
    for k in range(count):
        a, b = matrix[k * column_stride], matrix[(row_count - 1) * row_stride + k * column_stride]
        for j in range(CHAINS):
            first[j] += a * state[k * CHAINS + j]
            second[j] += b * state[k * CHAINS + j]
    for j in range(CHAINS):
        out[j] = first[j]
    for j in range(CHAINS * (row_count - 1)):
        out[CHAINS + j] = second[j]


cdef void add_product(
    double* out, Py_ssize_t row_count, const double* matrix, Py_ssize_t row_stride, Py_ssize_t column_stride,
    const double* state, Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(0, row_count - 1, 2):
        add_product_rows(out + i * CHAINS, 2, matrix + i * row_stride, row_stride, column_stride, state, count)
    if row_count % 2:
        i = row_count - 1
        add_product_rows(out + i * CHAINS, 1, matrix + i * row_stride, row_stride, column_stride, state, count)


cdef void project_state(const Metric* m, const double* state) noexcept nogil:
    """projections = Uᵀ state."""
    cdef Py_ssize_t chunk, first
    memset(m.projections, 0, m.rank * CHAINS * sizeof(double))
    for chunk in range((m.dimension + CHUNK_ROWS - 1) // CHUNK_ROWS):
        first = chunk * CHUNK_ROWS
        add_product(
            m.projections, m.rank, m.directions + first * m.rank, 1, m.rank, state + first * CHAINS,
            min(<Py_ssize_t>CHUNK_ROWS, m.dimension - first),
        )


cdef void stretch_state(const Metric* m, double* state, bint square_root) noexcept nogil:
    """Multiply by I + U (diag(eigenvalues) - I) Uᵀ, or by its square root."""
    cdef Py_ssize_t k, j
    cdef double factor
    if not m.rank:
        return
    project_state(m, state)
    for k in range(m.rank):
        factor = (sqrt(m.eigenvalues[k]) if square_root else m.eigenvalues[k]) - 1.0
        for j in range(CHAINS):
            m.projections[k * CHAINS + j] *= factor
    add_product(state, m.dimension, m.directions, m.rank, 1, m.projections, m.rank)


cdef inline void add_multiple(out_t row, in_t other, double factor) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(CHAINS):
        row[j] += factor * other[j]


cdef void scale_state(const Metric* m, double* out, const double* state) noexcept nogil:
    """out = S state, in place or not."""
    cdef Py_ssize_t i, j
    cdef double row[CHAINS]
    cdef double scale
    for i in range(m.dimension):
        scale = m.scales[i]
        for j in range(CHAINS):
            row[j] = scale * state[i * CHAINS + j]
        memcpy(out + i * CHAINS, row, sizeof(row))


cdef void unwhiten_state(const Metric* m, double* state) noexcept nogil:
    """Multiply by T S."""
    cdef Py_ssize_t e
    scale_state(m, state, state)
    for e in range(m.edge_count):
        add_multiple(state + m.edges[2 * e] * CHAINS, state + m.edges[2 * e + 1] * CHAINS, m.slopes[e])


cdef void multiply_covariance(const Metric* m, double* out, const double* state) noexcept nogil:
    cdef Py_ssize_t e
    if m.edge_count:
        memcpy(out, state, m.dimension * CHAINS * sizeof(double))
    for e in range(m.edge_count - 1, -1, -1):
        add_multiple(out + m.edges[2 * e + 1] * CHAINS, out + m.edges[2 * e] * CHAINS, m.slopes[e])
    scale_state(m, out, <const double*>out if m.edge_count else state)
    stretch_state(m, out, False)
    unwhiten_state(m, out)


cdef void compute_half_squares(
    const Metric* m, in_t state, bint is_position, double* scratch, out_t result
) noexcept nogil:
    """Half the squared Mahalanobis norm: the kinetic energy of a velocity, or -log reference at a position."""
    cdef Py_ssize_t i, k, j
    cdef double factor, center
    for i in range(m.dimension):
        center = m.center[i] if is_position else 0.0
        for j in range(CHAINS):
            scratch[i * CHAINS + j] = state[i * CHAINS + j] - center
    for k in range(m.edge_count - 1, -1, -1):
        add_multiple(scratch + m.edges[2 * k] * CHAINS, scratch + m.edges[2 * k + 1] * CHAINS, -m.slopes[k])
    memset(result, 0, CHAINS * sizeof(double))
    for i in range(m.dimension):
        factor = 1.0 / m.scales[i]
        for j in range(CHAINS):
            scratch[i * CHAINS + j] *= factor
            result[j] += 0.5 * scratch[i * CHAINS + j] * scratch[i * CHAINS + j]
    project_state(m, scratch)
    for k in range(m.rank):
        factor = 0.5 * (1.0 / m.eigenvalues[k] - 1.0)
        for j in range(CHAINS):
            result[j] += factor * m.projections[k * CHAINS + j] * m.projections[k * CHAINS + j]
