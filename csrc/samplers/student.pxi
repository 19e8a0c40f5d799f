# Block kernels for a mixture of multivariate Student t distributions.
#
# Each component is itself two t's with one center and shape: most of it has `df` degrees of freedom, which
# fits a near-Normal posterior closely, and the rest has HEAVY_DF, which keeps importance weights bounded.

cdef double HEAVY_DF = 3.0
cdef double HEAVY_FRACTION = 0.1

cdef struct MixtureParameters:
    Py_ssize_t components
    Py_ssize_t dimension
    double df
    double light_constant
    double heavy_constant
    const double* centers       # components x dimension
    const double* factors       # components x dimension x dimension, lower triangular
    const double* draw_fractions    # They sum to 1
    const double* constants     # log fraction - log determinant
    const double* warps         # dimension x 3, or NULL


cdef inline double compute_student_constant(double df, double dimension) noexcept nogil:
    return lgamma(0.5 * (df + dimension)) - lgamma(0.5 * df) - 0.5 * dimension * log(df * M_PI)


cdef void whiten(
    const MixtureParameters* m, Py_ssize_t k, const double* x, Py_ssize_t stride, double* z, double* distance
) noexcept nogil:
    """z solves factor z = x - center, and distance = |z|**2, capped so that it stays finite."""
    cdef Py_ssize_t i, j, d = m.dimension
    cdef const double* row
    cdef double known[LANES]
    cdef double squares[LANES]
    cdef double center, inverse
    memset(squares, 0, sizeof(squares))
    for i in range(d):
        row = m.factors + (k * d + i) * d
        combine_rows(known, row, z, i)
        center, inverse = m.centers[k * d + i], 1.0 / row[i]
        for j in range(LANES):
            known[j] = ((x[i * stride + j] - center) - known[j]) * inverse
            known[j] = known[j] if fabs(known[j]) < 1e100 else 1e100
            squares[j] += known[j] * known[j]
        memcpy(z + i * LANES, known, sizeof(known))
    memcpy(distance, squares, sizeof(squares))


cdef inline void add_in_logs(out_t total, in_t term) noexcept nogil:
    cdef Py_ssize_t j
    cdef double ratio[LANES]
    for j in range(LANES):
        ratio[j] = exp_negative(-fabs(total[j] - term[j]))
    for j in range(LANES):
        total[j] = (total[j] if total[j] > term[j] else term[j]) + log1p(ratio[j])


cdef void compute_component_density(const MixtureParameters* m, Py_ssize_t k, in_t distance, out_t out) noexcept nogil:
    cdef Py_ssize_t j
    cdef double heavy[LANES]
    cdef double power = 0.5 * (m.df + m.dimension), inverse = 1.0 / m.df
    cdef double constant = m.constants[k] + m.light_constant
    for j in range(LANES):
        out[j] = constant - power * log(1.0 + distance[j] * inverse)
    power, inverse, constant = 0.5 * (HEAVY_DF + m.dimension), 1.0 / HEAVY_DF, m.constants[k] + m.heavy_constant
    for j in range(LANES):
        heavy[j] = constant - power * log(1.0 + distance[j] * inverse)
    add_in_logs(out, heavy)


cdef void compute_mixture_density(
    const MixtureParameters* m, const double* x, Py_ssize_t stride, out_t out, double* scratch, bint keep_components
) noexcept nogil:
    """The log density. The scratch rows are the log Jacobian and the unskewed point, and then z, the distance
    and the density before the Jacobian: of each component if `keep_components`, or else of the last."""
    cdef Py_ssize_t j, k
    cdef double* z
    cdef double* distance
    if m.warps:
        remove_skew(m.warps, m.dimension, x, stride, scratch + LANES, scratch)
        x, stride = scratch + LANES, LANES
    else:
        memset(scratch, 0, LANES * sizeof(double))
    for k in range(m.components):
        z = scratch + (1 + k * keep_components) * (m.dimension + 2) * LANES
        distance = z + m.dimension * LANES
        whiten(m, k, x, stride, z, distance)
        compute_component_density(m, k, distance, distance + LANES)
        if k:
            add_in_logs(out, distance + LANES)
        else:
            memcpy(out, distance + LANES, LANES * sizeof(double))
    for j in range(LANES):
        out[j] -= scratch[j]


cdef void draw_row(Stream* stream, double* out, bint normal) noexcept nogil:
    if normal:
        draw_normal(stream, out)
    else:
        draw_uniform(stream, out)
    stream.element += 1


cdef void choose_components(const MixtureParameters* m, Stream* stream, out_t chosen) noexcept nogil:
    cdef Py_ssize_t j, k
    cdef double uniform_draw[LANES]
    cdef double edge = 0.0
    memset(chosen, 0, LANES * sizeof(double))
    if m.components > 1:
        draw_row(stream, uniform_draw, False)
    for k in range(m.components - 1):
        edge += m.draw_fractions[k]
        for j in range(LANES):
            chosen[j] += 1.0 if uniform_draw[j] > edge else 0.0


cdef void unwhiten(
    const MixtureParameters* m, in_t chosen, in_t z, in_t length, const double* x, in_t contraction, out_t out,
    Py_ssize_t stride
) noexcept nogil:
    """out = x + contraction * (center - x) + length * factor z, for each lane's component.

    Without x, the contraction is 1.
    """
    cdef Py_ssize_t i, j, k, d = m.dimension
    cdef double moved[LANES]
    cdef double center
    for k in range(m.components):
        for i in range(d):
            combine_rows(moved, m.factors + (k * d + i) * d, z, i + 1)
            center = m.centers[k * d + i]
            if x == NULL:
                for j in range(LANES):
                    moved[j] = center + length[j] * moved[j]
            else:
                for j in range(LANES):
                    moved[j] = contraction[j] * (center - x[i * stride + j]) + length[j] * moved[j]
                    moved[j] += x[i * stride + j]
            for j in range(LANES):
                out[i * stride + j] = moved[j] if chosen[j] == k else out[i * stride + j]


cdef void draw_block(
    const MixtureParameters* m, Stream stream, double* out, Py_ssize_t stride, double* z
) noexcept nogil:
    cdef Py_ssize_t j
    cdef double chosen[LANES]
    cdef double half_df[LANES]
    cdef double length[LANES]
    choose_components(m, &stream, chosen)
    for j in range(m.dimension):
        draw_row(&stream, z + j * LANES, True)
    draw_row(&stream, half_df, False)
    for j in range(LANES):
        half_df[j] = 0.5 * (HEAVY_DF if half_df[j] < HEAVY_FRACTION else m.df)
    draw_gamma(&stream, length, half_df)
    for j in range(LANES):
        length[j] = sqrt(half_df[j] / length[j])
    unwhiten(m, chosen, z, length, NULL, NULL, out, stride)
    if m.warps:
        apply_skew(m.warps, m.dimension, out, stride)
