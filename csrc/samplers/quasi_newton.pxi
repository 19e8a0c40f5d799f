# L-BFGS (Liu and Nocedal 1989) from many starts at once, by reverse communication.
#
# The caller alternates `advance` with one evaluation of the density at every trial point. Without gradients, each
# trial point has a central-difference stencil whose steps follow the local curvature, as in implicit filtering
# (Kelley 2011).

cdef enum Status:
    CONVERGED, BLOCKED, UNFINISHED, INFEASIBLE, RUNNING

# The stencil aims at this second difference, which is a tenth of a conditional standard deviation, or at this
# fraction of the log density if rounding requires it.
cdef double SECOND_DIFFERENCE = 0.01, RELATIVE_DIFFERENCE = 1e-11
# A step changes a coordinate by at most this many times its scale or its magnitude.
cdef double MAX_STEP = 10.0
# Against a constraint, convergence is slow and the optimum only seeds a sampler, so this gain is small enough.
cdef double BLOCKED_TOLERANCE = 0.01
# A line search fails after this many reductions, each by a factor of 2 to 10.
cdef int MAX_BACKTRACKS = 12

cdef struct Lane:
    Py_ssize_t start            # The index of the start that is being optimised.
    int iteration_count
    int backtrack_count         # -1 when the trial point is the current point.
    int small_gain_count        # Consecutive steps that gained less than the tolerance.
    int pair_count              # Correction pairs stored since the last restart.
    bint is_blocked             # Whether a point of zero density limited the last step.
    bint is_coarse              # Whether the last stencil was far wider than the curvature allows.
    double prior_weight
    double value
    double restart_value
    double second_difference    # The stencil's steps are the square roots of this times `diagonal`.
    double slope                # The derivative along `direction`.
    double step
    double* point
    double* gradient
    double* direction
    double* diagonal            # Approximate conditional variances: the initial inverse Hessian.
    double* pairs               # For each pair, the step, the fall in gradient, and 1 / their inner product.


cdef inline double inner_product(const double* a, const double* b, Py_ssize_t size) noexcept nogil:
    cdef double parts[8]
    cdef Py_ssize_t i, j
    cdef double total = 0.0
    if size >= 8:
        memset(parts, 0, sizeof(parts))
        for i in range(size // 8):
            for j in range(8):
                parts[j] += a[8 * i + j] * b[8 * i + j]
        for j in range(8):
            total += parts[j]
    for i in range(size - size % 8, size):
        total += a[i] * b[i]
    return total


cdef void compute_direction(Lane* lane, Py_ssize_t d, int memory, double* coefficients) noexcept nogil:
    """The two-loop recursion, and the slope along its result."""
    cdef Py_ssize_t i, k, count = min(lane.pair_count, memory)
    cdef double* direction = lane.direction
    cdef const double* pair
    cdef double factor
    memcpy(direction, lane.gradient, d * sizeof(double))
    for k in range(count):
        pair = lane.pairs + (lane.pair_count - 1 - k) % memory * (2 * d + 1)
        factor = coefficients[k] = pair[2 * d] * inner_product(pair, direction, d)
        for i in range(d):
            direction[i] -= factor * pair[d + i]
    for i in range(d):
        direction[i] *= lane.diagonal[i]
    for k in range(count - 1, -1, -1):
        pair = lane.pairs + (lane.pair_count - 1 - k) % memory * (2 * d + 1)
        factor = coefficients[k] - pair[2 * d] * inner_product(pair + d, direction, d)
        for i in range(d):
            direction[i] += factor * pair[i]
    lane.slope = inner_product(lane.gradient, direction, d)


cdef void update_diagonal(double* diagonal, const double* pair, Py_ssize_t d) noexcept nogil:
    """The diagonal of the rescaled BFGS update (Gilbert and Lemarechal 1989). A zero marks a fixed coordinate."""
    cdef Py_ssize_t i
    cdef double curvature = 0.0, length = 0.0, precision
    for i in range(d):
        curvature += diagonal[i] * pair[d + i] * pair[d + i]
        length += pair[i] * pair[i] / diagonal[i] if diagonal[i] > 0.0 else 0.0
    for i in range(d):
        precision = curvature / diagonal[i] * (1.0 - pair[i] * pair[i] / (diagonal[i] * length))
        precision = pair[2 * d] * (precision + pair[d + i] * pair[d + i])
        diagonal[i] = 1.0 / precision if diagonal[i] > 0.0 and 1e-300 < precision < 1e300 else diagonal[i]


cdef class QuasiNewton:
    """Maximises prior_weight * log prior + log likelihood from each row of `starts`, and then with weight 1.

    `scales` has a typical length for each coordinate, or 0 to fix it. The first `column_count` columns of `trials`
    are the points to evaluate. With `uses_stencil`, the caller fills the two rows after the coordinates with the log
    prior and log likelihood. Otherwise it fills `trial_values` and `trial_gradients`, using `trial_prior_weights`.

    The results have a row for each start: `optima`, `values`, `deviations` (approximate conditional standard
    deviations) and `is_converged`, which is false against a region of zero density or after `max_iterations`.
    """

    cdef readonly cnp.ndarray trials, trial_values, trial_gradients, trial_prior_weights
    cdef readonly cnp.ndarray optima, values, deviations, is_converged
    cdef readonly Py_ssize_t column_count
    cdef cnp.ndarray prior_weights, scales, lane_memory, vector_memory
    cdef Lane* lanes
    cdef double* scratch
    cdef Py_ssize_t dimension, active_count, next_start, stencil_size, stride
    cdef int memory, max_iterations
    cdef double tolerance

    def __cinit__(
        self, starts, prior_weights, scales, Py_ssize_t lane_count, Py_ssize_t row_count, bint uses_stencil,
        int memory, int max_iterations, double tolerance,
    ):
        self.optima = numpy.array(starts, dtype=float, order="C")
        if self.optima.ndim != 2 or not self.optima.size or min(lane_count, memory) < 1:
            raise ValueError("QuasiNewton needs a matrix of starts, and lane_count and memory of at least 1")
        cdef Py_ssize_t i, count = self.optima.shape[0], d = self.optima.shape[1]
        cdef Py_ssize_t lane_size = 4 * d + memory * (2 * d + 1)
        self.prior_weights, self.scales = prior_weights, scales
        get_input_pointer(prior_weights, count)
        get_input_pointer(scales, d)
        self.dimension, self.memory, self.max_iterations, self.tolerance = d, memory, max_iterations, tolerance
        self.active_count = self.next_start = lane_count = min(lane_count, count)
        self.stencil_size = 2 * d + 1 if uses_stencil else 1
        self.stride = lane_count * self.stencil_size
        self.trials = numpy.zeros((max(row_count, d + 2) if uses_stencil else d, self.stride))
        self.trial_values, self.trial_prior_weights = numpy.zeros(lane_count), numpy.ones(lane_count)
        self.trial_gradients = numpy.zeros((d, lane_count))
        self.values, self.deviations = numpy.empty(count), numpy.empty((count, d))
        self.is_converged = numpy.empty(count, dtype=bool)
        self.lane_memory = numpy.empty(lane_count * sizeof(Lane) // sizeof(double) + 1)
        self.vector_memory = numpy.empty(lane_count * lane_size + d + memory)
        self.lanes = <Lane*>self.lane_memory.data
        self.scratch = <double*>self.vector_memory.data + lane_count * lane_size
        for i in range(lane_count):
            self.lanes[i].point = <double*>self.vector_memory.data + i * lane_size
            self.lanes[i].gradient, self.lanes[i].direction = self.lanes[i].point + d, self.lanes[i].point + 2 * d
            self.lanes[i].diagonal, self.lanes[i].pairs = self.lanes[i].point + 3 * d, self.lanes[i].point + 4 * d
            self.load_start(self.lanes + i, i)
        self.write_trials()

    def advance(self):
        """Use the evaluations, and write the next trial points. Returns `column_count`, which is 0 at the end."""
        cdef Py_ssize_t i, kept_count = 0
        cdef Lane* lane
        cdef int status
        for i in range(self.active_count):
            lane = self.lanes + i
            status = self.advance_lane(lane, i)
            if status != RUNNING and status != INFEASIBLE and lane.prior_weight != 1.0:
                lane.prior_weight = 1.0
                self.reset_lane(lane)
            elif status != RUNNING:
                self.store_result(lane, status)
                if self.next_start == self.optima.shape[0]:
                    continue
                self.load_start(lane, self.next_start)
                self.next_start += 1
            self.lanes[kept_count] = lane[0]
            kept_count += 1
        self.active_count = kept_count
        self.write_trials()
        return self.column_count

    cdef void load_start(self, Lane* lane, Py_ssize_t start) noexcept:
        lane.start, lane.prior_weight = start, (<double*>self.prior_weights.data)[start]
        memcpy(lane.point, <double*>self.optima.data + start * self.dimension, self.dimension * sizeof(double))
        self.reset_lane(lane)

    cdef void reset_lane(self, Lane* lane) noexcept:
        cdef Py_ssize_t i
        for i in range(self.dimension):
            lane.diagonal[i] = (0.1 * (<double*>self.scales.data)[i]) ** 2
        lane.iteration_count, lane.is_blocked, lane.is_coarse, lane.value = 0, False, False, -INFINITY
        lane.second_difference = SECOND_DIFFERENCE
        self.restart_lane(lane)

    cdef void restart_lane(self, Lane* lane) noexcept:
        """Discard the correction pairs, and evaluate the current point again."""
        lane.backtrack_count, lane.small_gain_count, lane.pair_count = -1, 0, 0
        lane.restart_value, lane.step = lane.value, 0.0
        memset(lane.direction, 0, self.dimension * sizeof(double))

    cdef void store_result(self, Lane* lane, int status) noexcept:
        cdef Py_ssize_t i, d = self.dimension
        memcpy(<double*>self.optima.data + lane.start * d, lane.point, d * sizeof(double))
        for i in range(d):
            (<double*>self.deviations.data)[lane.start * d + i] = sqrt(lane.diagonal[i])
        (<double*>self.values.data)[lane.start] = -INFINITY if status == INFEASIBLE else lane.value
        self.is_converged.data[lane.start] = status == CONVERGED

    cdef void write_trials(self) noexcept:
        cdef Py_ssize_t i, j, k
        cdef Lane* lane
        cdef double* columns
        cdef double coordinate
        for j in range(self.active_count):
            lane = self.lanes + j
            (<double*>self.trial_prior_weights.data)[j] = lane.prior_weight
            for i in range(self.dimension):
                columns = <double*>self.trials.data + i * self.stride + j * self.stencil_size
                coordinate = lane.point[i] + lane.step * lane.direction[i]
                for k in range(self.stencil_size):
                    columns[k] = coordinate
                if self.stencil_size > 1:
                    columns[2 * i + 1] += sqrt(lane.second_difference * lane.diagonal[i])
                    columns[2 * i + 2] -= sqrt(lane.second_difference * lane.diagonal[i])
        self.column_count = self.active_count * self.stencil_size

    cdef double read_value(self, Lane* lane, Py_ssize_t column) noexcept:
        cdef const double* log_prior = <double*>self.trials.data + self.dimension * self.stride
        cdef double value
        if self.stencil_size > 1:
            value = lane.prior_weight * log_prior[column] + log_prior[self.stride + column]
        else:
            value = (<double*>self.trial_values.data)[column]
        return value if value < INFINITY else -INFINITY

    cdef void read_stencil(self, Lane* lane, Py_ssize_t column, double value, double* gradient) noexcept:
        """Central differences, and new steps from the second differences."""
        cdef Py_ssize_t i
        cdef double above, below, step, change, target = max(SECOND_DIFFERENCE, RELATIVE_DIFFERENCE * fabs(value))
        cdef double coordinate, limit
        lane.is_coarse = False
        for i in range(self.dimension):
            gradient[i], step = 0.0, sqrt(lane.second_difference * lane.diagonal[i])
            if step == 0.0:
                continue
            above = self.read_value(lane, column + 2 * i + 1) - value
            below = self.read_value(lane, column + 2 * i + 2) - value
            if min(above, below) > -INFINITY:
                gradient[i], change = 0.5 * (above - below) / step, fabs(above + below)
            elif max(above, below) > -INFINITY:
                # One neighbour has zero density. The coordinate moves only if the other neighbour is higher.
                gradient[i] = (max(above, 0.0) - max(below, 0.0)) / step
                change = max(max(above, below) ** 2, target)
                lane.is_blocked |= gradient[i] == 0.0
            else:
                change, lane.is_blocked = 100.0 * target, True
            coordinate = fabs(lane.point[i])
            lane.is_coarse |= change > 1e4 * target and step > 1e-13 * coordinate
            limit = max((<double*>self.scales.data)[i], coordinate)
            step *= sqrt(min(max(target / (change + 1e-300), 1e-6), 100.0))
            lane.diagonal[i] = min(max(step, 1e-14 * coordinate + 1e-100), 0.1 * limit) ** 2 / target
        lane.second_difference = target

    cdef int advance_lane(self, Lane* lane, Py_ssize_t index) noexcept:
        """One step of a backtracking line search, which on success moves and chooses the next direction."""
        cdef Py_ssize_t i, d = self.dimension
        cdef double value = self.read_value(lane, index * self.stencil_size), gain = value - lane.value
        cdef double expected_gain = lane.step * lane.slope, next_step = 1.0, product, limit
        cdef double tolerance = max(BLOCKED_TOLERANCE if lane.is_blocked else self.tolerance, 1e-14 * fabs(lane.value))
        cdef double* gradient = self.scratch
        cdef double* pair
        lane.iteration_count += 1
        if lane.iteration_count > (self.max_iterations if lane.prior_weight == 1.0 else self.max_iterations // 3):
            return UNFINISHED
        if lane.backtrack_count < 0 and value == -INFINITY:
            return INFEASIBLE
        if lane.backtrack_count >= 0 and not gain >= 1e-4 * expected_gain:
            lane.is_blocked |= value == -INFINITY
            lane.backtrack_count += 1
            lane.step *= min(max(0.5 * expected_gain / (expected_gain - gain), 0.1), 0.5 if gain < 0.0 else 0.1)
            if lane.backtrack_count > MAX_BACKTRACKS or expected_gain < 0.1 * tolerance:
                return self.finish_or_restart(lane)
            return RUNNING
        lane.is_blocked &= lane.backtrack_count > 0
        for i in range(d):
            lane.point[i] += lane.step * lane.direction[i]
        if self.stencil_size > 1:
            self.read_stencil(lane, index * self.stencil_size, value, gradient)
        else:
            for i in range(d):
                gradient[i] = (<double*>self.trial_gradients.data)[i * self.stride + index]
                gradient[i] = gradient[i] if fabs(gradient[i]) < INFINITY and lane.diagonal[i] > 0.0 else 0.0
        if lane.backtrack_count >= 0:
            lane.small_gain_count = lane.small_gain_count + 1 if gain < tolerance else 0
            product = expected_gain - lane.step * inner_product(gradient, lane.direction, d)
            # The slope has hardly fallen where the density is exponential, linear or convex, so the steps grow.
            if product < 0.6 * expected_gain and lane.backtrack_count == 0:
                next_step = 2.0 * max(lane.step, 1.0) if product > 0.0 else 4.0 * lane.step
            if product > 1e-8 * expected_gain:
                pair = lane.pairs + lane.pair_count % self.memory * (2 * d + 1)
                for i in range(d):
                    pair[i], pair[d + i] = lane.step * lane.direction[i], lane.gradient[i] - gradient[i]
                pair[2 * d] = 1.0 / product
                lane.pair_count += 1
                if self.stencil_size == 1:
                    update_diagonal(lane.diagonal, pair, d)
                if product < 0.1 * expected_gain or lane.pair_count == 1:
                    next_step = 1.0  # The new pair already lengthens the direction.
        lane.value = value
        memcpy(lane.gradient, gradient, d * sizeof(double))
        compute_direction(lane, d, self.memory, self.scratch + d)
        if lane.backtrack_count < 0 and self.stencil_size == 1:
            # No curvature is known, and a long step could leave a narrow basin.
            next_step = min(1.0, max(1.0, 1e-3 * fabs(value)) / lane.slope)
        for i in range(d):
            limit = MAX_STEP * max((<double*>self.scales.data)[i], fabs(lane.point[i]))
            if next_step * fabs(lane.direction[i]) > limit:
                next_step = limit / fabs(lane.direction[i])
        lane.step, lane.backtrack_count = next_step, 0
        if not 0.0 < lane.slope < INFINITY:
            return self.finish_or_restart(lane)
        if lane.small_gain_count >= 2 and (lane.step * lane.slope < tolerance or lane.small_gain_count > 8):
            return BLOCKED if lane.is_blocked else CONVERGED
        return RUNNING

    cdef int finish_or_restart(self, Lane* lane) noexcept:
        """After a failed line search, restart if the stencil was too wide or the last restart made progress."""
        cdef bint has_progressed = lane.value > lane.restart_value + 100.0 * self.tolerance
        if lane.is_coarse or (has_progressed and not lane.slope < self.tolerance):
            self.restart_lane(lane)
            return RUNNING
        return BLOCKED if lane.is_blocked else CONVERGED


def find_nearest_predecessors(cnp.ndarray points not None):
    """For each row of `points` after the first, the index of the nearest earlier row."""
    if points.ndim != 2 or not points.size:
        raise ValueError("points must be a matrix with at least one entry")
    cdef Py_ssize_t i, j, k, count = points.shape[0], d = points.shape[1]
    cdef const double* x = get_input_pointer(points, count * d)
    cdef cnp.ndarray result = numpy.zeros(count - 1, dtype=numpy.intp)
    cdef Py_ssize_t* nearest = <Py_ssize_t*>result.data
    cdef double distance, min_distance
    with nogil:
        for i in range(1, count):
            min_distance = INFINITY
            for j in range(i):
                distance = 0.0
                for k in range(d):
                    distance += (x[i * d + k] - x[j * d + k]) * (x[i * d + k] - x[j * d + k])
                if distance < min_distance:
                    min_distance, nearest[i - 1] = distance, j
    return result
