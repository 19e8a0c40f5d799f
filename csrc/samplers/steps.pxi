# Local Metropolis proposals, shaped by a mixture.

cdef void draw_step_lengths(Stream* stream, double scale, out_t length) noexcept nogil:
    """From a seventh of `scale` to three times it, since one length cannot suit all of a funnel."""
    cdef Py_ssize_t j
    draw_row(stream, length, False)
    for j in range(LANES):
        length[j] = scale * exp(3.0 * length[j] - 2.0)


cdef inline double compute_log_responsibility(
    const MixtureParameters* m, const double* kept, const double* density, Py_ssize_t k, Py_ssize_t j
) noexcept nogil:
    """The log of component k's responsibility for lane j, from the rows that `compute_mixture_density` keeps."""
    return kept[((k + 2) * (m.dimension + 2) - 1) * LANES + j] - kept[j] - density[j]


cdef void choose_by_responsibility(
    const MixtureParameters* m, Stream* stream, const double* x, Py_ssize_t stride, out_t chosen,
    out_t log_responsibility, double* scratch
) noexcept nogil:
    cdef Py_ssize_t j, k
    cdef double uniform_draw[LANES]
    cdef double density[LANES]
    compute_mixture_density(m, x, stride, density, scratch, True)
    draw_row(stream, uniform_draw, False)
    for k in range(m.components - 1):
        for j in range(LANES):
            uniform_draw[j] -= exp(compute_log_responsibility(m, scratch, density, k, j))
            chosen[j] += 1.0 if uniform_draw[j] > 0.0 else 0.0
    for j in range(LANES):
        log_responsibility[j] = compute_log_responsibility(m, scratch, density, <Py_ssize_t>chosen[j], j)


cdef void step_block(
    const MixtureParameters* m, Stream stream, double scale, bint is_pcn, const double* x, double* out,
    double* log_before, double* log_after, Py_ssize_t stride, double* z
) noexcept nogil:
    """A random walk in the shape of a component, chosen by responsibility, so that it follows a curved ridge.

    With `is_pcn`, it is the Crank-Nicolson step (Cotter et al. 2013), which is reversible for the component's
    Normal density. The Metropolis test has to divide by that density, and multiply by the responsibility.
    """
    cdef Py_ssize_t j, k
    cdef double chosen[LANES]
    cdef double log_responsibility[LANES]
    cdef double length[LANES]
    cdef double contraction[LANES]
    cdef double before[LANES]
    cdef double after[LANES]
    memset(chosen, 0, sizeof(chosen))
    if m.components > 1:
        choose_by_responsibility(m, &stream, x, stride, chosen, log_responsibility, z)
    draw_step_lengths(&stream, scale, length)
    for j in range(LANES):
        length[j] = 1.0 if is_pcn and length[j] > 1.0 else length[j]
        contraction[j] = length[j] * length[j] / (1.0 + sqrt(1.0 - length[j] * length[j])) if is_pcn else 0.0
        log_before[j] = log_after[j] = 0.0
    for j in range(m.dimension):
        draw_row(&stream, z + j * LANES, True)
    unwhiten(m, chosen, z, length, x, contraction, out, stride)
    for k in range(m.components if is_pcn else 0):
        whiten(m, k, x, stride, z, before)
        whiten(m, k, out, stride, z, after)
        for j in range(LANES):
            if chosen[j] == k:
                log_before[j], log_after[j] = -0.5 * before[j], -0.5 * after[j]
    if m.components > 1:
        compute_mixture_density(m, out, stride, after, z, True)
        for j in range(LANES):
            log_before[j] -= log_responsibility[j]
            log_after[j] -= compute_log_responsibility(m, z, after, <Py_ssize_t>chosen[j], j)


cdef void step_single_coordinate(
    Py_ssize_t dimension, const double* spreads, Stream stream, double scale, const double* x, double* out,
    Py_ssize_t stride
) noexcept nogil:
    """A random walk in one random coordinate, which is the move that discrete unknowns need."""
    cdef Py_ssize_t i, j
    cdef double uniform_draw[LANES]
    cdef double length[LANES]
    cdef double noise[LANES]
    draw_row(&stream, uniform_draw, False)
    draw_step_lengths(&stream, scale, length)
    draw_row(&stream, noise, True)
    for i in range(dimension):
        memcpy(out + i * stride, x + i * stride, LANES * sizeof(double))
    for j in range(LANES):
        i = min(<Py_ssize_t>(uniform_draw[j] * dimension), dimension - 1)
        out[i * stride + j] += spreads[i] * length[j] * noise[j]
