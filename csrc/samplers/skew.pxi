# Skews each coordinate of a proposal, since a little skew in each of forty coordinates ruins a symmetric one.
#
# With t = (v - middle) / scale, x = middle + scale (t + skew (sqrt(BEND**2 + t**2) - BEND)) for |skew| < 1.
# The map is linear far out on each side, so the tails keep their kind. A warp is (middle, scale, skew).

cdef double BEND = 1.5


cdef void apply_skew(const double* warps, Py_ssize_t dimension, double* points, Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double middle, scale, skew, inverse, t, bend = BEND
    for i in range(dimension):
        middle, scale, skew = warps[3 * i], warps[3 * i + 1], warps[3 * i + 2]
        inverse = 1.0 / scale
        for j in range(LANES if skew != 0.0 else 0):
            t = (points[i * stride + j] - middle) * inverse
            points[i * stride + j] += scale * skew * (sqrt(bend * bend + t * t) - bend)


cdef void remove_skew(
    const double* warps, Py_ssize_t dimension, in_t points, Py_ssize_t stride, out_t out, out_t log_slope
) noexcept nogil:
    """The inverse, into rows of LANES, and the log of the map's Jacobian."""
    cdef Py_ssize_t i, j
    cdef double middle, scale, skew, inverse, inverse_determinant, y, root, t, bend = BEND
    cdef double above[LANES]
    cdef double below[LANES]
    for j in range(LANES):
        log_slope[j], above[j], below[j] = 0.0, 1.0, 1.0
    for i in range(dimension):
        middle, scale, skew = warps[3 * i], warps[3 * i + 1], warps[3 * i + 2]
        inverse, inverse_determinant = 1.0 / scale, 1.0 / (1.0 - skew * skew)
        if skew == 0.0:
            memcpy(out + i * LANES, points + i * stride, LANES * sizeof(double))
        for j in range(LANES if skew != 0.0 else 0):
            y = (points[i * stride + j] - middle) * inverse + skew * bend
            y = y if fabs(y) < 1e15 else 1e15
            root = sqrt(y * y + bend * bend * (1.0 - skew * skew))
            t = (y - skew * root) * inverse_determinant
            out[i * LANES + j] = middle + scale * t
            above[j] *= root
            below[j] *= (root - skew * y) * inverse_determinant
        if i % 16 == 15 or i == dimension - 1:
            for j in range(LANES):
                log_slope[j] += log(above[j] / below[j])
                above[j], below[j] = 1.0, 1.0


def recenter_warps(
    cnp.ndarray centers, cnp.ndarray factors, cnp.ndarray weights, cnp.ndarray warps, cnp.ndarray spreads
):
    """Centres, factors and warps that keep the skew, with each warp moved to where the mixture now is."""
    cdef Py_ssize_t i, j, k, count = len(weights), d = len(warps)
    centers, factors, warps = centers.copy(), factors.copy(), warps.copy()
    cdef double* center = get_output_pointer(centers, count * d)
    cdef double* factor = get_output_pointer(factors, count * d * d)
    cdef double* warp = get_output_pointer(warps, 3 * d)
    cdef const double* mass = get_input_pointer(weights, count)
    cdef const double* spread = get_input_pointer(spreads, d)
    cdef double mean, t, root, slope, middle
    for i in range(d):
        mean = 0.0
        for k in range(count):
            mean += mass[k] * center[k * d + i]
        t = (mean - warp[3 * i]) / warp[3 * i + 1]
        root = sqrt(BEND * BEND + t * t)
        middle, slope = mean + warp[3 * i + 1] * warp[3 * i + 2] * (root - BEND), 1.0 + warp[3 * i + 2] * t / root
        warp[3 * i], warp[3 * i + 1] = middle, slope * spread[i]
        for k in range(count):
            center[k * d + i] = middle + slope * (center[k * d + i] - mean)
            for j in range(i + 1):
                factor[(k * d + i) * d + j] *= slope
    return centers, factors, warps


def unskew_points(cnp.ndarray points not None, cnp.ndarray warps not None):
    """The points, a row for each warp, with their skew removed."""
    cdef Py_ssize_t block, i, size = get_column_count(points), dimension = len(warps)
    cdef cnp.ndarray result = numpy.empty((dimension, size)), rows = numpy.empty((dimension + 1) * LANES)
    cdef const double* x = get_input_pointer(points, dimension * size)
    cdef const double* table = get_input_pointer(warps, 3 * dimension)
    cdef double* out = get_output_pointer(result, dimension * size)
    cdef double* row = get_output_pointer(rows, len(rows))
    for block in range(size // LANES):
        remove_skew(table, dimension, x + block * LANES, size, row + LANES, row)
        for i in range(dimension):
            memcpy(out + i * size + block * LANES, row + (i + 1) * LANES, LANES * sizeof(double))
    return result
