# How precisely independent weighted draws determine a quantity.

cdef inline void add_powers(double* sums, in_t x, in_t w, double center, Py_ssize_t count) noexcept nogil:
    """Sums of w d, w d**2, w**2 d**2 and w**2 d**4 over PARTS lanes, where d = x - center."""
    cdef Py_ssize_t j
    cdef double d
    for j in range(count):
        d = x[j] - center if w[j] > 0.0 else 0.0
        sums[j] += w[j] * d
        sums[j + PARTS] += w[j] * d * d
        sums[j + 2 * PARTS] += (w[j] * d) * (w[j] * d)
        sums[j + 3 * PARTS] += (w[j] * d * d) * (w[j] * d * d)


def compute_relative_errors(cnp.ndarray rows not None, cnp.ndarray weights not None, double ess):
    """The largest squared errors of a row's mean and of its variance, over its variance and its square.

    The weights sum to 1, and their squares to 1 / `ess`. Rows that are constant or not finite are skipped.
    """
    cdef Py_ssize_t i, row, size = len(weights), count = len(rows), full_chunk_count = size // PARTS
    cdef const double* w = get_input_pointer(weights, size)
    cdef const double* x = get_input_pointer(rows, count * size)
    cdef double sums[4 * PARTS]
    cdef double center, variance, second, fourth, mean_error = 0.0, variance_error = 0.0
    with nogil:
        for row in range(count):
            center = 0.0
            for _ in range(2):
                memset(sums, 0, sizeof(sums))
                for i in range(full_chunk_count):
                    add_powers(sums, x + row * size + i * PARTS, w + i * PARTS, center, PARTS)
                i = full_chunk_count * PARTS
                add_powers(sums, x + row * size + i, w + i, center, size - i)
                center += add_parts(sums)
            variance = add_parts(sums + PARTS)
            if variance > 1e-24 * center * center:
                second = add_parts(sums + 2 * PARTS) / variance
                fourth = add_parts(sums + 3 * PARTS) / (variance * variance) - 2.0 * second + 1.0 / ess
                mean_error = second if second > mean_error else mean_error
                variance_error = fourth if fourth > variance_error else variance_error
    return mean_error, variance_error
