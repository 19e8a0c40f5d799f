# Choosing the next temperature, and the Metropolis test.

cdef inline double fill_row_weights(out_t weights, in_t log_likelihood, double peak, double step) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(LANES):
        weights[j] = exp_negative(step * (log_likelihood[j] - peak))
    return sum_row(weights)


cdef double fill_weights(
    double* weights, const double* log_likelihood, Py_ssize_t size, double peak, double step, double* total
) noexcept nogil:
    """The weights after a step, with their sum in `total`. Returns their effective number."""
    cdef double squares = 0.0
    cdef Py_ssize_t i, block
    total[0] = 0.0
    for block in range(size // LANES):
        i = block * LANES
        total[0] += fill_row_weights(weights + i, log_likelihood + i, peak, step)
        squares += dot_rows(weights + i, weights + i)
    return total[0] * total[0] / squares


def find_temperature_step(cnp.ndarray log_likelihood, double ess, double max_step):
    """The largest step in temperature, up to `max_step`, whose weights keep about `ess` effective particles.

    Returns the step, the weights (the largest is 1), the log of their true mean, and their effective number.
    The search is on the log of the step, since a wide prior may need a first one of 1e-300.
    """
    cdef Py_ssize_t i, size = get_column_count(log_likelihood)
    cdef const double* values = get_input_pointer(log_likelihood, size)
    cdef cnp.ndarray result = numpy.empty(size)
    cdef double* weights = get_output_pointer(result, size)
    cdef double peak = -INFINITY, total = 0.0, step = max_step, low = -740.0, high = log(max_step), at = high
    cdef double found = 0.0, stride = 2.0
    with nogil:
        for i in range(size):
            peak = values[i] if values[i] > peak else peak
        for i in range(60):
            found = fill_weights(weights, values, size, peak, step, &total)
            if found >= ess and (i == 0 or found < 1.15 * ess):
                break
            if found >= ess:
                low = at
            else:
                high = at
            at, stride = max(high - stride, 0.5 * (low + high)), 2.0 * stride
            step = exp(at)
    return step, result, step * peak + log(total / size), found


def compute_log_ratios(cnp.ndarray state not None, Py_ssize_t dimension, double temperature):
    """log prior + temperature * log likelihood - log proposal, from the three rows after the coordinates."""
    cdef Py_ssize_t j, size = get_column_count(state)
    if state.ndim != 2 or not 0 <= dimension <= state.shape[0] - 3:
        raise ValueError("the state has too few rows")
    cdef const double* rows = get_input_pointer(state, state.shape[0] * size) + dimension * size
    cdef cnp.ndarray result = numpy.empty(size)
    cdef double* out = get_output_pointer(result, size)
    for j in range(size):
        out[j] = (rows[j] - rows[j + 2 * size]) + temperature * rows[j + size]
        out[j] = out[j] if out[j] == out[j] else -INFINITY
    return result


cdef inline void take_accepted(out_t old, in_t new, in_t accepted, out_t jump, double spread) noexcept nogil:
    cdef Py_ssize_t j
    cdef double distance, inverse = 1.0 / spread
    for j in range(LANES):
        distance = (new[j] - old[j]) * inverse
        distance = distance * distance if fabs(distance) < 3.0 else 9.0
        jump[j] = distance if accepted[j] != 0.0 else 0.0
        old[j] = new[j] if accepted[j] != 0.0 else old[j]


def accept_proposals(
    state, proposed, old_ratios, new_ratios, cnp.ndarray spreads not None, uint64_t key, uint64_t stream_id
):
    """Copy into `state` the columns of `proposed` that pass the Metropolis test.

    Returns the acceptance rate, and each coordinate's mean squared jump in units of its spread.
    """
    cdef Py_ssize_t size = get_column_count(state), rows = len(state), dimension = len(spreads), block, i, j, row
    cdef double* old = get_output_pointer(state, rows * size)
    cdef const double* new = get_input_pointer(proposed, rows * size)
    cdef const double* before = get_input_pointer(old_ratios, size)
    cdef const double* after = get_input_pointer(new_ratios, size)
    cdef const double* spread = get_input_pointer(spreads, dimension)
    cdef cnp.ndarray result = numpy.zeros(dimension)
    cdef double* jumps = get_output_pointer(result, dimension)
    cdef double accepted[LANES]
    cdef double jump[LANES]
    cdef double count = 0.0, gain
    cdef Stream stream
    with nogil:
        for block in range(size // LANES):
            i, stream = block * LANES, create_stream(key, stream_id, block)
            draw_uniform(&stream, accepted)
            for j in range(LANES):
                gain = after[i + j] - before[i + j]
                accepted[j] = 1.0 if accepted[j] < exp_negative(0.0 if gain > 0.0 else gain) else 0.0
            count += sum_row(accepted)
            for row in range(rows):
                take_accepted(
                    old + row * size + i, new + row * size + i, accepted, jump, spread[row] if row < dimension else 1.0
                )
                if row < dimension:
                    jumps[row] += sum_row(jump) / size
    return count / size, result
