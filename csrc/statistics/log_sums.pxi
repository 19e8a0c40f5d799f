# Sums of exponentials: totals of log weights, log-sum-exp and normalising.

cdef struct Total:
    # Σ exp(x - peak) = 1 + rest. Leaving out the peak's own 1 keeps log1p(rest) exact for a tiny rest.
    double peak
    double rest
    double squares
    Py_ssize_t peak_index


cdef inline double select_max(double peak, double x) noexcept nogil:
    """The maximum, with NaN above everything."""
    return x if (x > peak) | (x != x) else peak


cdef void merge_totals(Total* total, Total other) noexcept nogil:
    if other.peak > total.peak or other.peak != other.peak:
        total[0], other = other, total[0]
    if not (other.peak > -INFINITY and total.peak < INFINITY):
        return
    cdef double scale = exp_negative(other.peak - total.peak)
    total.rest += scale * (1.0 + other.rest)
    total.squares += scale * scale * other.squares


cdef inline bint has_value_above(in_t x, Py_ssize_t count, double level) noexcept nogil:
    cdef int64_t found = 0
    cdef Py_ssize_t i
    for i in range(count):
        found |= not x[i] <= level
    return found != 0


cdef inline int64_t to_ordered_integer(double x) noexcept nogil:
    """An integer that increases with x, with NaN largest. Unlike that of doubles, their maximum vectorises."""
    cdef int64_t size = to_bits(fabs(x))
    return -size if x < 0.0 else size


cdef inline Py_ssize_t find_peak_index(in_t x, Py_ssize_t count) noexcept nogil:
    cdef int64_t top = to_ordered_integer(-INFINITY)
    cdef Py_ssize_t i, position = count - 1
    for i in range(count):
        top = max(top, to_ordered_integer(x[i]))
    for i in range(count):
        position = min(position, i if to_ordered_integer(x[i]) == top else count)
    return position


cdef bint add_block(Total* total, in_t x, Py_ssize_t count, out_t weights, bint rejects_new_peak) noexcept nogil:
    """Add a block, and store its weights relative to the peak. Returns False, adding nothing, for a rejected block."""
    cdef double sums[LANES]
    cdef double squares[LANES]
    cdef double w, rest, peak = total.peak
    cdef uint64_t above = 0
    cdef Py_ssize_t i, j
    fill_lanes(sums, 0.0)
    fill_lanes(squares, 0.0)
    for i in range(0, count, LANES):
        for j in range(0, LANES, 8):
            prefetch(x, 8 * (i + j + 2 * BLOCK))
        for j in range(LANES):
            above |= to_bits(peak - x[i + j])
            weights[i + j] = exp_negative(x[i + j] - peak)
    for i in range(0, count, LANES):
        for j in range(LANES):
            sums[j] += weights[i + j]
            w = weights[i + j] + 1e-150  # A square that underflows is slow.
            squares[j] += w * w
    rest = add_lanes(sums)
    if rejects_new_peak and (above >> 63 or rest != rest):
        return False
    total.rest += rest
    total.squares += add_lanes(squares)
    return True


cdef struct TotalJob:
    Columns columns
    Py_ssize_t column
    # Unless NULL, these get the weights, each block's relative to the peak so far, and those peaks.
    double* weights
    double* peaks
    Total parts[MAX_PARTS]


cdef void sum_part(void* job_pointer, Py_ssize_t part, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef TotalJob* job = <TotalJob*>job_pointer
    cdef double buffer[BLOCK]
    cdef double weights[BLOCK]
    cdef Total total = Total(-INFINITY, 0.0, 0.0, start)
    cdef const double* x
    cdef Py_ssize_t first, count, position
    for first in range(start, stop, BLOCK):
        count = min(stop - first, <Py_ssize_t>BLOCK)
        x = load_block(&job.columns, job.column, first, count, -INFINITY, buffer)
        if fabs(total.peak) < INFINITY and add_block(&total, x, pad_to_lanes(count), weights, True):
            pass
        elif not has_value_above(x, pad_to_lanes(count), total.peak):
            if fabs(total.peak) < INFINITY:
                add_block(&total, x, pad_to_lanes(count), weights, False)
            else:
                memset(weights, 0, sizeof(weights))
        else:
            position = find_peak_index(x, pad_to_lanes(count))
            merge_totals(&total, Total(x[position], 0.0, 1.0, first + position))
            if total.peak != total.peak:
                break
            # The new peak is counted now, so the rest of the block is added without it.
            if x != buffer:
                memcpy(buffer, x, pad_to_lanes(count) * sizeof(double))
            buffer[position] = -INFINITY
            add_block(&total, buffer, pad_to_lanes(count), weights, False)
            weights[position] = 1.0
        if job.weights != NULL:
            memcpy(job.weights + first, weights, count * sizeof(double))
            job.peaks[first // BLOCK] = total.peak
    job.parts[part] = total


cdef Total run_totals(TotalJob* job, int threads) noexcept nogil:
    cdef Partition parts = partition_range(job.columns.size, MIN_PART_SIZE)
    cdef Py_ssize_t part
    run_parts(sum_part, job, parts, threads)
    for part in range(1, parts.count):
        merge_totals(&job.parts[0], job.parts[part])
    return job.parts[0]


cdef Total compute_column_total(const Columns* columns, Py_ssize_t column, int threads) noexcept nogil:
    cdef TotalJob job
    job.columns, job.column, job.weights = columns[0], column, NULL
    return run_totals(&job, threads)


def compute_totals(cnp.ndarray log_weights not None, int threads):
    """The peak, Σ exp(x - peak) - 1, Σ exp(x - peak)² and the peak's index, in one pass.

    The peak is NaN if any entry is. The sums are undefined unless it is finite.
    """
    cdef Columns columns = as_columns(log_weights, len(log_weights))
    cdef Total total
    if log_weights.ndim != 1:
        raise ValueError("the core needs a vector of log weights")
    with nogil:
        total = compute_column_total(&columns, 0, threads)
    return total.peak, total.rest, total.squares, total.peak_index


cdef void rescale_part(void* job_pointer, Py_ssize_t _part, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef TotalJob* job = <TotalJob*>job_pointer
    cdef double* weights = job.weights
    cdef double peak_difference, threshold, scale
    cdef Py_ssize_t first, i
    for first in range(start, stop, BLOCK):
        peak_difference = job.peaks[first // BLOCK] - job.parts[0].peak
        scale = exp_negative(peak_difference) / (1.0 + job.parts[0].rest)
        threshold = exp_negative(min(MIN_LOG_WEIGHT - peak_difference, 1.0))
        for i in range(first, min(stop, first + BLOCK)):
            weights[i] = (0.0 if weights[i] < threshold else weights[i]) * scale


def normalize(cnp.ndarray log_weights not None, int threads):
    """The weights normalised to sum to 1, with one exponential for each, or None unless the peak is finite."""
    cdef TotalJob job
    cdef Py_ssize_t size = len(log_weights)
    get_input_pointer(log_weights, size)
    out, peaks = np.empty(size), np.empty(size // BLOCK + 1)
    job.columns, job.column = as_columns(log_weights, size), 0
    job.weights, job.peaks = get_output_pointer(out, size), get_output_pointer(peaks, len(peaks))
    with nogil:
        if fabs(run_totals(&job, threads).peak) < INFINITY:
            run_parts(rescale_part, &job, partition_range(size, MIN_PART_SIZE), threads)
    return out if fabs(job.parts[0].peak) < INFINITY else None


cdef struct LogSumJob:
    Columns columns
    double* out


cdef inline double compute_log_sum(double peak, double rest) noexcept nogil:
    return peak + log1p(rest if fabs(peak) < INFINITY else 0.0)


cdef void reduce_each_column(void* job_pointer, Py_ssize_t _part, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """One column at a time."""
    cdef LogSumJob* job = <LogSumJob*>job_pointer
    cdef Total total
    cdef Py_ssize_t column
    for column in range(start, stop):
        total = compute_column_total(&job.columns, column, 1)
        job.out[column] = compute_log_sum(total.peak, total.rest)


cdef void reduce_column_blocks(void* job_pointer, Py_ssize_t _part, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """A block of columns at a time, one to a lane."""
    cdef LogSumJob* job = <LogSumJob*>job_pointer
    cdef Columns rows = job.columns
    cdef double buffer[BLOCK]
    cdef double peak[BLOCK]
    cdef double ties[BLOCK]
    cdef double rest[BLOCK]
    cdef const double* x
    cdef double w
    cdef Py_ssize_t first, count, row, i
    rows.stride, rows.column_stride = rows.column_stride, rows.stride
    for first in range(start, stop, BLOCK):
        count = min(stop - first, <Py_ssize_t>BLOCK)
        for i in range(pad_to_lanes(count)):
            peak[i], ties[i], rest[i] = -INFINITY, -1.0, 0.0
        for row in range(rows.size):
            x = load_block(&rows, row, first, count, 0.0, buffer)
            for i in range(pad_to_lanes(count)):
                peak[i] = select_max(peak[i], x[i])
        for row in range(rows.size):
            x = load_block(&rows, row, first, count, 0.0, buffer)
            for i in range(pad_to_lanes(count)):
                w = exp_negative(x[i] - peak[i])
                ties[i] += 1.0 if x[i] == peak[i] else 0.0
                rest[i] += 0.0 if x[i] == peak[i] else w
        for i in range(count):
            job.out[first + i] = compute_log_sum(peak[i], ties[i] + rest[i])


def logsumexp_columns(cnp.ndarray matrix not None, int threads):
    """log Σ exp down each column."""
    cdef Columns columns = as_columns(matrix, len(matrix))
    cdef Py_ssize_t column, size = columns.size, width = columns.width
    out = np.empty(width)
    cdef LogSumJob job = LogSumJob(columns, get_output_pointer(out, width))
    cdef Partition parts = partition_range(width, 1 + MIN_PART_SIZE // (size + 1))
    cdef Total total
    with nogil:
        if size < 128 or (width >= 16 and columns.stride != 8):
            run_parts(reduce_column_blocks, &job, parts, threads)
        elif size < 2 * MIN_PART_SIZE:
            parts.length = 1 + MIN_PART_SIZE // size
            parts.count = (width + parts.length - 1) // parts.length
            run_parts(reduce_each_column, &job, parts, threads if parts.count > 2 else 1)
        else:
            for column in range(width):
                total = compute_column_total(&columns, column, threads)
                job.out[column] = compute_log_sum(total.peak, total.rest)
    return out


cdef struct ScaleJob:
    Weights weights
    double scale
    double* out


cdef void scale_part(void* job_pointer, Py_ssize_t _part, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef ScaleJob* job = <ScaleJob*>job_pointer
    cdef double buffer[BLOCK]
    cdef const double* w
    cdef double scale = job.scale
    cdef Py_ssize_t first, count, i
    for first in range(start, stop, BLOCK):
        count = min(stop - first, <Py_ssize_t>BLOCK)
        w = load_weights(&job.weights, first, count, buffer, job.out + first)
        for i in range(count):
            job.out[first + i] = w[i] * scale


def scale_weights(cnp.ndarray raw not None, shift, double scale, int threads):
    """The weights times `scale`."""
    cdef Weights weights = as_weights(raw, shift)
    out = np.empty(weights.raw.size)
    cdef ScaleJob job = ScaleJob(weights, scale, get_output_pointer(out, weights.raw.size))
    with nogil:
        run_parts(scale_part, &job, partition_range(weights.raw.size, MIN_PART_SIZE), threads)
    return out


def compute_mean_log1p(cnp.ndarray slopes not None, cnp.ndarray points not None):
    """The mean of log(1 + slope · point) for each slope: the profile likelihood of a Pareto tail."""
    cdef Py_ssize_t k, first, count, i, j, width = len(slopes), size = len(points)
    cdef Columns columns = as_columns(points, size)
    cdef const double* slope = get_input_pointer(slopes, width)
    cdef const double* x
    cdef double buffer[BLOCK]
    cdef double lanes[LANES]
    get_input_pointer(points, size)
    out = np.empty(width)
    cdef double* means = get_output_pointer(out, width)
    with nogil:
        for k in range(width):
            fill_lanes(lanes, 0.0)
            for first in range(0, size, BLOCK):
                count = min(size - first, <Py_ssize_t>BLOCK)
                x = load_block(&columns, 0, first, count, 0.0, buffer)
                for i in range(0, pad_to_lanes(count), LANES):
                    for j in range(LANES):
                        lanes[j] += log1p(slope[k] * x[i + j])
            means[k] = add_lanes(lanes) / size
    return out
