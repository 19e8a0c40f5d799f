# One step of EM for a mixture of Student t's.

cdef enum:
    # A component's sums: these four, then the first moments, then the second.
    MASS, SQUARES, SCALE_WEIGHT_SUM, FIT, HEADER


cdef void add_moments(
    const MixtureParameters* m, const double* x, Py_ssize_t stride, in_t weights, double* sums, double* scratch
) noexcept nogil:
    """The E step, in each component's own whitened coordinates, where no precision is lost to collinearity."""
    cdef Py_ssize_t a, b, j, k, d = m.dimension
    cdef double total[LANES]
    cdef double responsibility[LANES]
    cdef double weighted[LANES]
    cdef const double* z
    compute_mixture_density(m, x, stride, total, scratch, True)
    sums[FIT] += dot_rows(weights, total)
    for k in range(m.components):
        z = scratch + (k + 1) * (d + 2) * LANES
        for j in range(LANES):
            responsibility[j] = weights[j] * exp_negative(z[(d + 1) * LANES + j] - (total[j] + scratch[j]))
        sums[MASS] += sum_row(responsibility)
        sums[SQUARES] += dot_rows(responsibility, responsibility)
        for j in range(LANES):
            responsibility[j] /= m.df + z[d * LANES + j]
        sums[SCALE_WEIGHT_SUM] += sum_row(responsibility)
        for a in range(d):
            for j in range(LANES):
                weighted[j] = responsibility[j] * z[a * LANES + j]
            sums[HEADER + a] += sum_row(weighted)
            for b in range(a + 1):
                sums[HEADER + d + a * d + b] += dot_rows(weighted, z + b * LANES)
        sums += HEADER + d + d * d


cdef void refit_component(
    Py_ssize_t d, double* sums, const double* center, const double* factor, double* new_center, double* new_factor
) noexcept nogil:
    """The M step. Changes that are no larger than their sampling noise are shrunk away, as by James and Stein."""
    cdef Py_ssize_t a, b, c
    cdef double* mean = sums + HEADER
    cdef double* s = mean + d
    cdef double count = sums[MASS] * sums[MASS] / sums[SQUARES], signal = 0.0, value
    for a in range(d):
        mean[a] /= sums[SCALE_WEIGHT_SUM]
        for b in range(a + 1):
            # The old shape, the identity here, counts as half a particle, so that no direction collapses.
            value = s[a * d + b] / sums[SCALE_WEIGHT_SUM] - mean[a] * mean[b]
            s[a * d + b] = (count * value + 0.5 * (a == b)) / (count + 0.5)
        for b in range(a):
            signal += s[a * d + b] * s[a * d + b] / (s[a * d + a] * s[b * d + b])
    cdef double kept = max(0.1, 1.0 - (0.5 * d * (d - 1) + 1e-6) / (count * signal + 1e-300))
    for a in range(d):
        for b in range(a + 1):
            value = s[a * d + b] * (kept if b < a else 1.0)
            for c in range(b):
                value -= s[a * d + c] * s[b * d + c]
            s[a * d + b] = value / s[b * d + b] if b < a else sqrt(max(value, 1e-12))
    for a in range(d):
        new_center[a] = 0.0
        for b in range(a + 1):
            new_center[a] += factor[a * d + b] * mean[b]
            for c in range(b + 1):
                new_factor[a * d + c] += factor[a * d + b] * s[b * d + c]
        new_center[a] += center[a]
