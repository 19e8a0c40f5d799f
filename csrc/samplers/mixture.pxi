# A mixture of Student t's over populations.

cdef enum:
    # Moments are summed in this many shards whatever the number of threads, so the bytes do not depend on it.
    SHARDS = 8
    WORK_PER_THREAD = 200000

cdef enum Task:
    DENSITY, INDEPENDENT, RANDOM_WALK, PCN, SINGLE_COORDINATE

KERNELS = {"independent": INDEPENDENT, "random_walk": RANDOM_WALK, "pcn": PCN, "single_coordinate": SINGLE_COORDINATE}


cdef class Mixture:
    """A proposal. `weights` and `factors` are the components' weights and Cholesky factors, and `warps` may be None.

    `spreads` holds each coordinate's overall scale. After `refit`, `fit` is the weighted mean log density
    of the points under the mixture that was refitted.
    """

    cdef readonly cnp.ndarray centers, factors, weights, warps, spreads
    cdef readonly double df, fit
    cdef cnp.ndarray tables
    cdef MixtureParameters shape

    def __cinit__(self, cnp.ndarray centers not None, factors, weights, double df, cnp.ndarray warps):
        if centers.ndim != 2 or not centers.size or not 2.0 <= df < INFINITY:
            raise ValueError("a mixture needs a component, a dimension and at least 2 degrees of freedom")
        cdef Py_ssize_t a, b, k, count = centers.shape[0], d = centers.shape[1]
        self.centers, self.factors, self.weights, self.df = centers, factors, weights, df
        self.warps, self.tables, self.spreads = warps, numpy.empty(2 * count), numpy.zeros(d)
        cdef const double* mass = get_input_pointer(weights, count)
        cdef const double* center = get_input_pointer(centers, count * d)
        cdef const double* factor = get_input_pointer(factors, count * d * d)
        cdef double* table = get_output_pointer(self.tables, 2 * count)
        cdef double* spread = get_output_pointer(self.spreads, d)
        cdef double total = 0.0, mean
        for k in range(count):
            total += mass[k]
        for k in range(count):
            # A light component gets extra draws, so that the mass of a small mode is estimated precisely.
            table[k] = 0.9 * mass[k] / total + 0.1 / count
            table[count + k] = log(table[k])
            for a in range(d):
                table[count + k] -= log(factor[(k * d + a) * d + a])
        for a in range(d):
            mean = 0.0
            for k in range(count):
                mean += mass[k] / total * center[k * d + a]
            for k in range(count):
                spread[a] += mass[k] / total * (center[k * d + a] - mean) ** 2
                for b in range(a + 1):
                    spread[a] += mass[k] / total * factor[(k * d + a) * d + b] ** 2
            spread[a] = sqrt(spread[a])
        self.shape = MixtureParameters(
            count, d, df, log1p(-HEAVY_FRACTION) + compute_student_constant(df, d),
            log(HEAVY_FRACTION) + compute_student_constant(HEAVY_DF, d), center, factor, table, table + count,
            <double*>NULL,
        )
        if warps is not None:
            self.shape.warps = get_input_pointer(warps, 3 * d)

    cdef int select_thread_count(self, Py_ssize_t size, int threads) noexcept:
        cdef double work = size * self.shape.components * (self.shape.dimension + 8.0) ** 2
        return <int>max(1.0, min(threads, work / WORK_PER_THREAD, 1024))

    cdef double* get_state_data(self, cnp.ndarray state, Py_ssize_t size) except NULL:
        if state is None or state.ndim != 2 or state.shape[0] < self.shape.dimension + 3:
            raise ValueError("a state has the coordinates, then the log prior, likelihood and proposal")
        return get_output_pointer(state, state.shape[0] * size)

    cdef run_blocks(
        self, int task, cnp.ndarray state, cnp.ndarray new, double scale, uint64_t key, uint64_t stream_id, int threads
    ):
        cdef Py_ssize_t block, size = get_column_count(state)
        cdef Py_ssize_t scratch_size = (self.shape.components + 1) * (self.shape.dimension + 2) * LANES
        cdef double* old = self.get_state_data(state, size)
        cdef double* out = self.get_state_data(new, size)
        cdef const double* spreads = get_input_pointer(self.spreads, self.shape.dimension)
        threads = self.select_thread_count(size, threads)
        cdef cnp.ndarray memory = numpy.empty(threads * scratch_size)
        cdef double* scratch = get_output_pointer(memory, threads * scratch_size)
        for block in prange(size // LANES, nogil=True, num_threads=threads, use_threads_if=threads > 1):
            run_task(
                &self.shape, spreads, task, create_stream(key, stream_id, block), scale, old + block * LANES,
                out + block * LANES, size, scratch + threadid() * scratch_size,
            )

    def fill_log_density(self, state, int threads):
        """Fill the state's row of log proposal densities."""
        self.run_blocks(DENSITY, state, state, 0.0, 0, 0, threads)

    def propose(self, str kernel, state, new, double scale, uint64_t key, uint64_t stream_id, int threads):
        """Fill `new`'s coordinates and log proposal by one of KERNELS, and for local ones `state`'s log proposal."""
        self.run_blocks(KERNELS[kernel], state, new, scale, key, stream_id, threads)

    def refit(self, cnp.ndarray state, cnp.ndarray particle_weights, int threads):
        """The mixture after one step of EM on weighted particles. Components left without any are dropped."""
        cdef Py_ssize_t size = get_column_count(state), count = self.shape.components, d = self.shape.dimension
        cdef Py_ssize_t shard, block, i, k, kept = 0, sum_count = HEADER + d + d * d
        cdef Py_ssize_t scratch_size = (count + 1) * (d + 2) * LANES
        cdef const double* x = self.get_state_data(state, size)
        cdef const double* w = get_input_pointer(particle_weights, size)
        threads = self.select_thread_count(size, threads)
        cdef cnp.ndarray memory = numpy.zeros(SHARDS * count * sum_count + threads * scratch_size)
        cdef double* sums = get_output_pointer(memory, len(memory))
        cdef double* scratch = sums + SHARDS * count * sum_count
        for shard in prange(SHARDS, nogil=True, num_threads=threads, use_threads_if=threads > 1):
            for block in range(shard * (size // LANES) // SHARDS, (shard + 1) * (size // LANES) // SHARDS):
                add_moments(
                    &self.shape, x + block * LANES, size, w + block * LANES, sums + shard * count * sum_count,
                    scratch + threadid() * scratch_size,
                )
        for shard in range(1, SHARDS):
            for i in range(count * sum_count):
                sums[i] += sums[shard * count * sum_count + i]
        cdef double total = 0.0
        for k in range(count):
            total += sums[k * sum_count + MASS]
        cdef cnp.ndarray centers = numpy.empty((count, d)), factors = numpy.zeros((count, d, d))
        cdef cnp.ndarray weights = numpy.empty(count)
        for k in range(count):
            if sums[k * sum_count + MASS] > 1e-5 * total and sums[k * sum_count + SQUARES] > 0.0:
                (<double*>weights.data)[kept] = sums[k * sum_count + MASS] / total
                refit_component(
                    d, sums + k * sum_count, self.shape.centers + k * d, self.shape.factors + k * d * d,
                    <double*>centers.data + kept * d, <double*>factors.data + kept * d * d,
                )
                kept += 1
        cdef Mixture result = Mixture(centers[:kept], factors[:kept], weights[:kept], self.df, self.warps)
        result.fit = sums[FIT] / total
        return result


cdef void run_task(
    const MixtureParameters* m, const double* spreads, int task, Stream stream, double scale, double* old, double* new,
    Py_ssize_t stride, double* scratch
) noexcept nogil:
    cdef Py_ssize_t row = (m.dimension + 2) * stride
    if task == INDEPENDENT:
        draw_block(m, stream, new, stride, scratch)
    if task == INDEPENDENT or task == DENSITY:
        compute_mixture_density(m, new, stride, new + row, scratch, False)
    elif task == SINGLE_COORDINATE:
        step_single_coordinate(m.dimension, spreads, stream, scale, old, new, stride)
        memset(old + row, 0, LANES * sizeof(double))
        memset(new + row, 0, LANES * sizeof(double))
    else:
        step_block(m, stream, scale, task == PCN, old, new, old + row, new + row, stride, scratch)
