# Leave-one-out densities by Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024).

cdef enum:
    MIN_TAIL_LENGTH = 5
    MAX_GRID_SIZE = 256


cdef struct HeapEntry:
    double value
    Py_ssize_t index


cdef inline void sift_down(HeapEntry* heap, Py_ssize_t size, HeapEntry entry) noexcept nogil:
    """Replace the root of a min-heap."""
    cdef Py_ssize_t parent = 0, child = 1
    while child < size:
        if child + 1 < size:
            child += heap[child + 1].value < heap[child].value
        if entry.value <= heap[child].value:
            break
        heap[parent] = heap[child]
        parent, child = child, 2 * child + 1
    heap[parent] = entry


cdef void select_largest(in_t x, Py_ssize_t size, HeapEntry* largest, Py_ssize_t count) noexcept nogil:
    """The `count` largest values, in descending order."""
    cdef Py_ssize_t i
    cdef HeapEntry root
    for i in range(count):
        largest[i] = HeapEntry(-INFINITY, 0)
    for i in range(size):
        if x[i] > largest[0].value:
            sift_down(largest, count, HeapEntry(x[i], i))
    for i in range(count - 1, 0, -1):
        root = largest[0]
        sift_down(largest, i, largest[i])
        largest[i] = root


cdef double sum_values(in_t x, Py_ssize_t size) noexcept nogil:
    cdef double lanes[LANES]
    cdef Py_ssize_t i, j, vector_end = size - size % LANES
    fill_lanes(lanes, 0.0)
    for i in range(0, vector_end, LANES):
        for j in range(LANES):
            lanes[j] += x[i + j]
    for i in range(vector_end, size):
        lanes[0] += x[i]
    return add_lanes(lanes)


cdef double average_log1p(double slope, in_t x, Py_ssize_t size, out_t scratch) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        scratch[i] = log1p(slope * x[i])
    return sum_values(scratch, size) / size


cdef double exponentiate(in_t x, Py_ssize_t size, out_t result) noexcept nogil:
    """Store exp(x - max x), and return max x."""
    cdef double peak = x[find_peak_index(x, size)]
    cdef Py_ssize_t i
    for i in range(size):
        result[i] = exp_negative(x[i] - peak)
    return peak


cdef double smooth_tail(
    double* log_ratios, Py_ssize_t size, HeapEntry* tail, Py_ssize_t count, double* exceedances, double* scratch
) noexcept nogil:
    """Replace the `count` largest ratios by quantiles of a generalised Pareto distribution, and return its shape."""
    cdef double slopes[MAX_GRID_SIZE]
    cdef double profile[MAX_GRID_SIZE]
    cdef double posterior[MAX_GRID_SIZE]
    cdef double peak, cutoff, quartile, shape, scale, quantile, slope = 0.0
    cdef Py_ssize_t i, grid_size
    if count < MIN_TAIL_LENGTH:
        return INFINITY
    select_largest(log_ratios, size, tail, count + 1)
    peak = tail[0].value
    if tail[MIN_TAIL_LENGTH - 1].value == peak and tail[count // 4].value == peak:
        return -INFINITY  # The ratios are bounded, as under a discrete posterior.
    cutoff = exp(tail[count].value - peak)
    for i in range(count):
        exceedances[i] = exp(tail[i].value - peak) - cutoff
    while count and exceedances[count - 1] <= 0.0:
        count -= 1
    if count < MIN_TAIL_LENGTH:
        return INFINITY
    # The estimator of Zhang and Stephens (2009), as in results/pareto.py.
    grid_size = min(30 + <Py_ssize_t>sqrt(count), <Py_ssize_t>MAX_GRID_SIZE)
    quartile = max(exceedances[count - <Py_ssize_t>(0.25 * count + 0.5)], 1e-300)
    for i in range(grid_size):
        slopes[i] = (sqrt(grid_size / (i + 0.5)) - 1.0) / (3.0 * quartile) - 1.0 / exceedances[0]
        if slopes[i] == 0.0:
            slopes[i] = 1e-12
        shape = average_log1p(slopes[i], exceedances, count, scratch)
        profile[i] = count * (log(slopes[i] / shape) - shape)
    exponentiate(profile, grid_size, posterior)
    for i in range(grid_size):
        slope += posterior[i] * slopes[i]
    slope /= sum_values(posterior, grid_size)
    shape = average_log1p(slope, exceedances, count, scratch)
    scale = shape / slope
    shape = (count * shape + 5.0) / (count + 10.0)
    if not (scale > 0.0 and fabs(shape) < INFINITY):
        return INFINITY
    for i in range(count):
        quantile = cutoff + scale * expm1(-shape * log((i + 0.5) / count)) / shape
        log_ratios[tail[i].index] = peak + min(log(quantile), 0.0)
    return shape


cdef void estimate_loo(
    in_t log_likelihood, in_t log_weights, Py_ssize_t size, Py_ssize_t tail_length, double* work, double* result
) noexcept nogil:
    """`work` holds 4 * size values, and `result` gets a row of `compute_psis_loo`."""
    cdef double* log_ratios = work
    cdef double* ratios = work + size
    cdef double* products = work + 2 * size
    cdef double* scratch = work + 3 * size
    cdef double shift, ratio_sum, product_sum, difference
    cdef Py_ssize_t i
    for i in range(size):
        scratch[i] = log_weights[i] + log_likelihood[i]
        log_ratios[i] = log_weights[i] - log_likelihood[i]
    shift = exponentiate(scratch, size, products)
    result[3] = shift + log(sum_values(products, size))
    result[1] = smooth_tail(log_ratios, size, <HeapEntry*>ratios, tail_length, products, scratch)
    for i in range(size):
        scratch[i] = log_ratios[i] + log_likelihood[i]
    shift = exponentiate(scratch, size, products) - exponentiate(log_ratios, size, ratios)
    ratio_sum, product_sum = sum_values(ratios, size), sum_values(products, size)
    result[0] = shift + log(product_sum / ratio_sum)
    ratio_sum, product_sum = 1.0 / ratio_sum, 1.0 / product_sum
    for i in range(size):
        difference = products[i] * product_sum - ratios[i] * ratio_sum
        scratch[i] = difference * difference
    result[2] = sqrt(sum_values(scratch, size))


def compute_psis_loo(
    cnp.ndarray log_likelihood not None, cnp.ndarray log_weights not None, Py_ssize_t tail_length, int threads
):
    """For each observation: the log LOO density, Pareto k, the density's relative error and the log posterior density.

    `log_likelihood` has a contiguous row for each observation. `log_weights` are normalised and finite.
    """
    cdef Py_ssize_t size = len(log_weights), row_count = len(log_likelihood), part, row
    if size < 1 or not 0 <= 4 * tail_length <= size:
        raise ValueError(f"tail_length must be from 0 to a quarter of the {size} particles, not {tail_length}")
    cdef int part_count = max(1, min(threads, row_count * size // MIN_PART_SIZE))
    cdef const double* rows = get_input_pointer(log_likelihood, row_count * size)
    cdef const double* weights = get_input_pointer(log_weights, size)
    out, buffers = np.empty((row_count, 4)), np.empty(4 * size * part_count)
    cdef double* results = get_output_pointer(out, 4 * row_count)
    cdef double* work = get_output_pointer(buffers, 4 * size * part_count)
    for part in prange(part_count, nogil=True, num_threads=part_count):
        for row in range(part * row_count // part_count, (part + 1) * row_count // part_count):
            estimate_loo(rows + row * size, weights, size, tail_length, work + 4 * size * part, results + 4 * row)
    return out
