# Systematic resampling: draw j takes the particle whose interval of the cumulative weight contains j + offset.

cdef struct ResampleJob:
    Weights weights
    double* block_offsets  # The weight before each block, and then the total.
    double total
    double scale
    double offset
    int64_t size
    int64_t* out


cdef void sum_blocks_of_part(void* job_pointer, Py_ssize_t _part, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef ResampleJob* job = <ResampleJob*>job_pointer
    cdef double buffer[BLOCK]
    cdef double sums[LANES]
    cdef const double* w
    cdef Py_ssize_t first, count, i, j
    for first in range(start, stop, BLOCK):
        count = min(stop - first, <Py_ssize_t>BLOCK)
        w = load_weights(&job.weights, first, count, buffer, buffer)
        fill_lanes(sums, 0.0)
        for i in range(0, pad_to_lanes(count), LANES):
            for j in range(LANES):
                sums[j] += w[i + j] if w[i + j] >= 0.0 else NAN
        job.block_offsets[first // BLOCK + 1] = add_lanes(sums)


cdef inline int64_t count_draws_below(double position, double offset) noexcept nogil:
    """How many j have j + offset < position. Subtracting the offset first would round it away."""
    cdef int64_t integer_part = <int64_t>position
    return integer_part + (position - integer_part > offset)


cdef inline int64_t count_draws_before_block(const ResampleJob* job, Py_ssize_t block) noexcept nogil:
    if job.block_offsets[block] == job.total:
        return job.size
    return min(count_draws_below(job.block_offsets[block] * job.scale, job.offset), job.size)


cdef void resample_part(void* job_pointer, Py_ssize_t _part, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef ResampleJob* job = <ResampleJob*>job_pointer
    cdef double buffer[BLOCK]
    cdef double cumulative[BLOCK]
    cdef int64_t starts[BLOCK]
    cdef const double* w
    cdef int64_t* out = job.out
    cdef double running_sum, scale = job.scale, offset = job.offset
    cdef int64_t begin, end, draw, particle_index
    cdef Py_ssize_t first, i, low, high
    for first in range(start, stop, BLOCK):
        begin, end = count_draws_before_block(job, first // BLOCK), count_draws_before_block(job, first // BLOCK + 1)
        if begin >= end:
            continue
        low, high = 0, min(stop - first, <Py_ssize_t>BLOCK) - 1
        w = load_weights(&job.weights, first, high + 1, buffer, out + begin)
        # Draws left by rounding error must be assigned to a particle of positive weight.
        while low < high and w[low] == 0.0:
            low += 1
        while low < high and w[high] == 0.0:
            high -= 1
        running_sum = job.block_offsets[first // BLOCK]
        for i in range(low, high):
            running_sum += w[i]
            cumulative[i] = running_sum
        for i in range(low, high):
            starts[i] = count_draws_below(cumulative[i] * scale, offset)
        # Each particle marks its first draw, and the next overwrites the mark if it has none. A running
        # maximum then spreads the marks. A loop over each particle's copies would be mispredicted.
        memset(out + begin, 0, (end - begin) * sizeof(int64_t))
        out[begin] = first + low
        for i in range(low, high):
            if begin <= starts[i] < end:
                out[starts[i]] = first + i + 1
        particle_index = 0
        for draw in range(begin, end):
            particle_index = max(particle_index, out[draw])
            out[draw] = particle_index


def systematic_resample(raw, shift, Py_ssize_t size, double offset, int threads):
    """Ascending indices of `size` particles, or None unless the weights are at least 0 with a usable sum."""
    cdef ResampleJob job
    job.weights = as_weights(raw, shift)
    cdef Py_ssize_t block, blocks = (job.weights.raw.size + BLOCK - 1) // BLOCK
    cdef Partition parts = partition_range(job.weights.raw.size, MIN_PART_SIZE)
    if not 0.0 <= offset < 1.0:
        raise ValueError(f"offset must be at least 0 and below 1, not {offset}")
    block_offsets, out = np.zeros(blocks + 1), np.empty(size, np.int64)
    job.block_offsets = get_output_pointer(block_offsets, blocks + 1)
    job.out = <int64_t*>get_array_data(out, cnp.NPY_INT64, size, True)
    with nogil:
        run_parts(sum_blocks_of_part, &job, parts, threads)
        for block in range(blocks):
            job.block_offsets[block + 1] += job.block_offsets[block]
    job.total, job.size, job.offset = job.block_offsets[blocks], size, offset
    job.scale = size / job.total
    if not (0.0 < job.total < INFINITY and job.scale < INFINITY):
        return None
    with nogil:
        run_parts(resample_part, &job, parts, threads)
    return out
