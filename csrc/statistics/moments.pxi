# Weighted sums of deviations from a centre. A particle of weight 0 adds nothing, whatever its value.

cdef struct MomentJob:
    Weights weights
    Columns values
    Columns errors
    const double* centres
    double* out


cdef inline double sum_deviations(in_t w, in_t x, Py_ssize_t count, double centre) noexcept nogil:
    cdef double sums[LANES]
    cdef double d
    cdef Py_ssize_t i, j
    fill_lanes(sums, 0.0)
    for i in range(0, count, LANES):
        for j in range(LANES):
            d = x[i + j] - centre
            sums[j] += w[i + j] * (d if w[i + j] > 0.0 else 0.0)
    return add_lanes(sums)


cdef void sum_part_deviations(void* job_pointer, Py_ssize_t part, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef MomentJob* job = <MomentJob*>job_pointer
    cdef double weight_buffer[BLOCK]
    cdef double buffer[BLOCK]
    cdef const double* w
    cdef const double* x
    cdef Py_ssize_t first, count, k, width = job.values.width
    for first in range(start, stop, BLOCK):
        count = min(stop - first, <Py_ssize_t>BLOCK)
        w = load_weights(&job.weights, first, count, weight_buffer, get_address(&job.values, 0, first))
        for k in range(width):
            x = load_block(&job.values, k, first, count, 0.0, buffer)
            job.out[part * (width + 8) + k] += sum_deviations(w, x, pad_to_lanes(count), job.centres[k])


cdef inline void add_second_moments(
    in_t w, in_t x, in_t errors, Py_ssize_t count, double centre, double* out
) noexcept nogil:
    cdef double squares[LANES]
    cdef double error_squares[LANES]
    cdef double bias[LANES]
    cdef double d, term
    cdef Py_ssize_t i, j
    fill_lanes(squares, 0.0)
    fill_lanes(error_squares, 0.0)
    fill_lanes(bias, 0.0)
    for i in range(0, count, LANES):
        for j in range(LANES):
            d = x[i + j] - centre
            d = d if w[i + j] > 0.0 else 0.0
            term = w[i + j] * d
            squares[j] += term * d
            bias[j] += term * errors[i + j]
            term = 0.0 if fabs(term) < 1e-150 else term  # A square that underflows is slow.
            error_squares[j] += term * term
    out[0] += add_lanes(squares)
    out[1] += add_lanes(error_squares)
    out[2] += add_lanes(bias)


cdef void sum_part_squares(void* job_pointer, Py_ssize_t part, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef MomentJob* job = <MomentJob*>job_pointer
    cdef double weight_buffer[BLOCK]
    cdef double buffer[BLOCK]
    cdef double errors[BLOCK]
    cdef const double* w
    cdef const double* x
    cdef Py_ssize_t first, count, i, k, width = job.values.width
    cdef double* out = job.out + part * (3 * width + 8)
    memset(errors, 0, sizeof(errors))
    for first in range(start, stop, BLOCK):
        count = min(stop - first, <Py_ssize_t>BLOCK)
        w = load_weights(&job.weights, first, count, weight_buffer, get_address(&job.values, 0, first))
        if job.errors.data != NULL:
            x = load_block(&job.errors, 0, first, count, 0.0, buffer)
            for i in range(pad_to_lanes(count)):
                errors[i] = x[i] if w[i] > 0.0 else 0.0
        for k in range(width):
            x = load_block(&job.values, k, first, count, 0.0, buffer)
            add_second_moments(w, x, errors, pad_to_lanes(count), job.centres[k], out + 3 * k)


cdef sum_moments(Task task, Py_ssize_t sums_per_column, raw, shift, values, centres, errors, int threads):
    cdef MomentJob job
    job.weights = as_weights(raw, shift)
    cdef Py_ssize_t part, k, size = job.weights.raw.size
    job.values = as_columns(values, size)
    job.centres = get_input_pointer(centres, job.values.width)
    job.errors.data = NULL
    if errors is not None:
        get_input_pointer(errors, size)
        job.errors = as_columns(errors, size)
    cdef Partition parts = partition_range(size, max(MIN_PART_SIZE // max(job.values.width, 1), 4 * BLOCK))
    # A cache line between the parts' sums keeps threads from writing to the same one.
    cdef Py_ssize_t width = sums_per_column * job.values.width, row = width + 8
    out = np.zeros(parts.count * row)
    job.out = get_output_pointer(out, parts.count * row)
    with nogil:
        run_parts(task, &job, parts, threads)
        for part in range(1, parts.count):
            for k in range(width):
                job.out[k] += job.out[part * row + k]
    return out[:width]


def sum_first_moments(raw, shift, values, centres, int threads):
    """Σ w d for each column, where d = value - centre."""
    return sum_moments(sum_part_deviations, 1, raw, shift, values, centres, None, threads)


def sum_second_moments(raw, shift, values, centres, errors, int threads):
    """The rows Σ w d², Σ (w d)² and Σ w d error, with an entry for each column."""
    return sum_moments(sum_part_squares, 3, raw, shift, values, centres, errors, threads).reshape(-1, 3).T


def sum_cluster_squares(weights, codes, Py_ssize_t cluster_count, values, centres):
    """For each column, Σ over clusters of (Σ w d)². `weights` are linear, and `codes` are the particles' clusters."""
    cdef Py_ssize_t first, count, i, k, size = len(weights)
    cdef Columns columns = as_columns(values, size)
    cdef const double* w = get_input_pointer(weights, size)
    cdef const double* centre = get_input_pointer(centres, columns.width)
    cdef const int64_t* cluster = <const int64_t*>get_array_data(codes, cnp.NPY_INT64, size, False)
    cdef const double* x
    cdef double buffer[BLOCK]
    cdef double total
    for i in range(size):
        if not 0 <= cluster[i] < cluster_count:
            raise ValueError(f"the core needs cluster codes from 0 to {cluster_count - 1}")
    out, sum_array = np.empty(columns.width), np.empty(cluster_count)
    cdef double* squares = get_output_pointer(out, columns.width)
    cdef double* sums = get_output_pointer(sum_array, cluster_count)
    with nogil:
        for k in range(columns.width):
            memset(sums, 0, cluster_count * sizeof(double))
            for first in range(0, size, BLOCK):
                count = min(size - first, <Py_ssize_t>BLOCK)
                x = load_block(&columns, k, first, count, 0.0, buffer)
                for i in range(count):
                    if w[first + i] > 0.0:
                        sums[cluster[first + i]] += w[first + i] * (x[i] - centre[k])
            total = 0.0
            for i in range(cluster_count):
                total += sums[i] * sums[i]
            squares[k] = total
    return out


cdef struct BoundsJob:
    Weights weights
    Columns values
    double low[MAX_PARTS]
    double high[MAX_PARTS]


cdef void find_bounds_of_part(void* job_pointer, Py_ssize_t part, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef BoundsJob* job = <BoundsJob*>job_pointer
    cdef double weight_buffer[BLOCK]
    cdef double buffer[BLOCK]
    cdef double low[LANES]
    cdef double high[LANES]
    cdef const double* raw
    cdef const double* x
    cdef double value, shift = job.weights.shift, threshold = get_min_positive(&job.weights)
    cdef Py_ssize_t first, count, i, j
    fill_lanes(low, INFINITY)
    fill_lanes(high, -INFINITY)
    for first in range(start, stop, BLOCK):
        count = min(stop - first, <Py_ssize_t>BLOCK)
        raw = load_raw(&job.weights, first, count, weight_buffer)
        x = load_block(&job.values, 0, first, count, 0.0, buffer)
        for i in range(0, pad_to_lanes(count), LANES):
            for j in range(LANES):
                value = x[i + j]
                low[j] = min(low[j], value if raw[i + j] - shift >= threshold else INFINITY)
                high[j] = select_max(high[j], value if raw[i + j] - shift >= threshold else -INFINITY)
    for j in range(1, LANES):
        low[0], high[0] = min(low[0], low[j]), select_max(high[0], high[j])
    job.low[part], job.high[part] = low[0], high[0]


cdef Columns as_vector(cnp.ndarray array, Py_ssize_t size) except *:
    cdef Columns columns = as_columns(array, size)
    if columns.width != 1:
        raise ValueError("the core needs one value for each particle")
    return columns


def find_bounds(raw, shift, values, int threads):
    """The minimum and maximum value of positive weight. The maximum is NaN if any such value is."""
    cdef BoundsJob job
    job.weights = as_weights(raw, shift)
    job.values = as_vector(values, job.weights.raw.size)
    cdef Partition parts = partition_range(job.values.size, MIN_PART_SIZE)
    cdef Py_ssize_t part
    with nogil:
        run_parts(find_bounds_of_part, &job, parts, threads)
    for part in range(1, parts.count):
        job.low[0], job.high[0] = min(job.low[0], job.low[part]), select_max(job.high[0], job.high[part])
    return job.low[0], job.high[0]
