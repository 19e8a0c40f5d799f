# Weight by bin: histograms, and the buckets that find quantiles without a sort.

cdef struct HistogramJob:
    Weights weights
    Columns values
    const double* bounds
    Py_ssize_t bin_count
    bint has_equal_bins  # Whether the bins are of one width, which is then 1 / scale.
    double scale
    double* out


cdef inline Py_ssize_t search_bins(const double* bounds, Py_ssize_t bin_count, double x) noexcept nogil:
    """The last bin whose lower bound is at most x, by bisection without branches. NaN goes to `bin_count`."""
    cdef Py_ssize_t half, bin_index = 0, remaining = bin_count
    while remaining > 1:
        half = remaining >> 1
        bin_index += half if bounds[bin_index + half] <= x else 0
        remaining -= half
    return bin_index if x == x else bin_count


cdef inline bint estimate_bin_indices(const HistogramJob* job, in_t x, Py_ssize_t count, int32_t* out) noexcept nogil:
    """The bin indices for equal bins. Returns whether any value is NaN or too near an edge for rounding error."""
    cdef double estimate, origin = job.bounds[1], scale = job.scale, top = job.bin_count - 0.5
    cdef int64_t is_uncertain = 0
    cdef Py_ssize_t i
    for i in range(count):
        estimate = (x[i] - origin) * scale + 1.0
        estimate = 0.5 if estimate < 0.5 else estimate
        estimate = top if estimate > top else estimate
        is_uncertain |= not fabs(estimate - nearest(estimate)) > 1e-5
        out[i] = <int32_t>(estimate if estimate == estimate else 0.0)
    return is_uncertain != 0


cdef void bin_part(void* job_pointer, Py_ssize_t part, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef HistogramJob* job = <HistogramJob*>job_pointer
    cdef double weight_buffer[BLOCK]
    cdef double buffer[BLOCK]
    cdef int32_t estimates[BLOCK]
    cdef const double* w
    cdef const double* x
    cdef const double* bounds = job.bounds
    cdef Py_ssize_t first, count, i, bin_index, bin_count = job.bin_count
    cdef double* mass = job.out + part * (bin_count + 8)
    for first in range(start, stop, BLOCK):
        count = min(stop - first, <Py_ssize_t>BLOCK)
        w = load_weights(&job.weights, first, count, weight_buffer, get_address(&job.values, 0, first))
        x = load_block(&job.values, 0, first, count, 0.0, buffer)
        if not job.has_equal_bins:
            for i in range(count):
                mass[search_bins(bounds, bin_count, x[i])] += w[i]
        elif estimate_bin_indices(job, x, count, estimates):
            for i in range(count):
                bin_index = estimates[i]
                if not (bounds[bin_index] <= x[i] < bounds[bin_index + 1]):
                    bin_index = search_bins(bounds, bin_count, x[i])
                mass[bin_index] += w[i]
        else:
            for i in range(count):
                mass[estimates[i]] += w[i]


def compute_histogram(raw, shift, values, cnp.ndarray bounds not None, int threads):
    """The weight in each [bounds[i], bounds[i + 1]), then that of NaN. `bounds` run from -inf to inf."""
    cdef HistogramJob job
    job.weights = as_weights(raw, shift)
    job.values = as_vector(values, job.weights.raw.size)
    job.bin_count = len(bounds) - 1
    job.bounds = get_input_pointer(bounds, job.bin_count + 1)
    if not 3 <= job.bin_count < 2**30:
        raise ValueError("the core needs from 4 to 2**30 bounds")
    job.scale = (job.bin_count - 2) / (job.bounds[job.bin_count - 1] - job.bounds[1])
    job.has_equal_bins = True
    cdef Py_ssize_t i
    for i in range(1, job.bin_count):
        job.has_equal_bins &= fabs((job.bounds[i] - job.bounds[1]) * job.scale + 1.0 - i) < 1e-6
    cdef Partition parts = partition_range(job.values.size, max(<Py_ssize_t>MIN_PART_SIZE, 16 * job.bin_count))
    out = np.zeros((parts.count, job.bin_count + 8))
    job.out = get_output_pointer(out, out.size)
    with nogil:
        run_parts(bin_part, &job, parts, threads)
    return out.sum(axis=0)[:job.bin_count + 1]


cdef enum:
    # Each side of the centre has 32 octaves of 128 buckets. One more bucket takes NaN.
    OCTAVE_BITS = 7
    BUCKETS_PER_SIDE = 4096
    BUCKET_COUNT = 2 * BUCKETS_PER_SIDE + 1


cdef struct Member:
    double bucket
    double value
    double weight


cdef struct BucketJob:
    Weights weights
    Columns values
    double centre
    double scale
    double* mass
    const char* is_selected
    Member* members[MAX_PARTS]
    Py_ssize_t found[MAX_PARTS]  # -1 if memory ran out


cdef inline void find_buckets(const BucketJob* job, in_t x, Py_ssize_t count, int32_t* out) noexcept nogil:
    """An increasing function of x that is roughly asinh((x - centre) / scale), computed from the bits of a double."""
    cdef double d, centre = job.centre, scale = job.scale
    cdef int64_t step, base = to_bits(scale)
    cdef Py_ssize_t i
    for i in range(count):
        d = x[i] - centre
        step = <int64_t>((to_bits(fabs(d) + scale) - base) >> (52 - OCTAVE_BITS))
        step = min(step, BUCKETS_PER_SIDE - 1)
        step = BUCKETS_PER_SIDE - 1 - step if d < 0.0 else BUCKETS_PER_SIDE + step
        out[i] = <int32_t>(step if d == d else 2 * BUCKETS_PER_SIDE)


cdef void sum_buckets_of_part(void* job_pointer, Py_ssize_t part, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef BucketJob* job = <BucketJob*>job_pointer
    cdef double weight_buffer[BLOCK]
    cdef double buffer[BLOCK]
    cdef int32_t buckets[BLOCK]
    cdef const double* w
    cdef double* mass = job.mass + part * BUCKET_COUNT
    cdef Py_ssize_t first, count, i
    for first in range(start, stop, BLOCK):
        count = min(stop - first, <Py_ssize_t>BLOCK)
        w = load_weights(&job.weights, first, count, weight_buffer, get_address(&job.values, 0, first))
        find_buckets(job, load_block(&job.values, 0, first, count, 0.0, buffer), pad_to_lanes(count), buckets)
        for i in range(count):
            mass[buckets[i]] += w[i]


cdef void collect_members_of_part(void* job_pointer, Py_ssize_t part, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef BucketJob* job = <BucketJob*>job_pointer
    cdef double buffer[BLOCK]
    cdef int32_t buckets[BLOCK]
    cdef int32_t selected_indices[BLOCK]
    cdef Py_ssize_t latest[BUCKET_COUNT]
    cdef const double* raw = <const double*>job.weights.raw.data
    cdef const double* x
    cdef Member* members = NULL
    cdef double w
    cdef Py_ssize_t first, count, i, j, selected_count, bucket, found = 0, capacity = 0
    memset(latest, 0xFF, sizeof(latest))
    for first in range(start, stop, BLOCK):
        if found + BLOCK > capacity:
            capacity = 2 * capacity + 2 * BLOCK
            members = <Member*>realloc(members, capacity * sizeof(Member))
            if members == NULL:
                job.found[part] = -1
                return
            job.members[part] = members
        count = min(stop - first, <Py_ssize_t>BLOCK)
        x = load_block(&job.values, 0, first, count, 0.0, buffer)
        find_buckets(job, x, pad_to_lanes(count), buckets)
        selected_count = 0
        for i in range(count):
            selected_indices[selected_count] = <int32_t>i
            selected_count += job.is_selected[buckets[i]] != 0
        for j in range(selected_count):
            i = selected_indices[j]
            bucket = buckets[i]
            w = raw[first + i]
            if job.weights.logarithmic:
                w = exp_negative(w - job.weights.shift)
            # Repeats are merged, or a discrete quantity would copy a large fraction of the particles.
            if latest[bucket] >= 0 and members[latest[bucket]].value == x[i]:
                members[latest[bucket]].weight += w
            elif w > 0.0:
                members[found] = Member(bucket, x[i], w)
                latest[bucket] = found
                found += 1
    job.found[part] = found


cdef Partition initialize_bucket_job(BucketJob* job, raw, shift, values, double centre, double scale) except *:
    memset(job, 0, sizeof(BucketJob))
    job.weights = as_weights(raw, shift)
    job.values = as_vector(values, job.weights.raw.size)
    if not (fabs(centre) < INFINITY and 0.0 < scale < INFINITY):
        raise ValueError("the core needs a finite centre and a positive scale")
    job.centre, job.scale = centre, scale
    return partition_range(job.values.size, 4 * MIN_PART_SIZE)


def sum_bucket_weights(raw, shift, values, double centre, double scale, int threads):
    """The weight in each bucket. Bucket indices increase with the value, and the last holds NaN."""
    cdef BucketJob job
    cdef Partition parts = initialize_bucket_job(&job, raw, shift, values, centre, scale)
    out = np.zeros((parts.count, BUCKET_COUNT))
    job.mass = get_output_pointer(out, out.size)
    with nogil:
        run_parts(sum_buckets_of_part, &job, parts, threads)
    return out.sum(axis=0)


def collect_bucket_members(raw, shift, values, double centre, double scale, is_selected, int threads):
    """Rows (bucket, value, weight) for the particles of positive weight in the selected buckets."""
    cdef BucketJob job
    cdef Partition parts = initialize_bucket_job(&job, raw, shift, values, centre, scale)
    cdef Py_ssize_t part, total = 0
    cdef double* row
    job.is_selected = <const char*>get_array_data(is_selected, cnp.NPY_BOOL, BUCKET_COUNT, False)
    with nogil:
        run_parts(collect_members_of_part, &job, parts, threads)
    try:
        for part in range(parts.count):
            if job.found[part] < 0:
                raise MemoryError("no memory left to find quantiles")
            total += job.found[part]
        out = np.empty((total, 3))
        row = get_output_pointer(out, 3 * total)
        for part in range(parts.count):
            if job.found[part]:
                memcpy(row, job.members[part], job.found[part] * sizeof(Member))
                row += 3 * job.found[part]
        return out
    finally:
        for part in range(parts.count):
            free(job.members[part])
