# Transitions that leave density**temperature * reference**(1 - temperature) invariant.

cdef inline void advance_row(
    out_t position, out_t velocity, in_t force, double scale, double stiffness, double center, in_t kick, in_t drift
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(CHAINS):
        velocity[j] += kick[j] * (scale * force[j] - stiffness * (position[j] - center))
        position[j] += drift[j] * velocity[j]


cdef void advance_state(
    const Metric* m, double* positions, double* velocities, const double* gradients, double* forces,
    double temperature, const double* kick, const double* drift,
) noexcept nogil:
    """Change the velocities for the times `kick`, and then the positions for the times `drift`."""
    cdef Py_ssize_t i
    cdef bint is_diagonal = not (m.rank or m.edge_count)
    if not is_diagonal:
        multiply_covariance(m, forces, gradients)
        gradients = forces
    for i in range(m.dimension):
        if m.mask[i]:
            advance_row(
                positions + i * CHAINS, velocities + i * CHAINS, gradients + i * CHAINS,
                temperature * (m.scales[i] * m.scales[i] if is_diagonal else 1.0), 1.0 - temperature, m.center[i],
                kick, drift,
            )


cdef inline void copy_accepted(out_t row, in_t proposed, in_t accepted) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(CHAINS):
        row[j] = proposed[j] if accepted[j] != 0.0 else row[j]


cdef class Kernel:
    """The states of the chains, and their transitions.

    `evaluate` must fill `proposed_log_densities` and `proposed_gradients` from `proposed_positions`, and
    `evaluate_gradients` at least the second. After a trajectory, `energy_errors` holds each chain's increase in
    energy: NaN if it overflowed, and -inf if it ended at zero density, which is a rejection by a constraint.
    """

    cdef readonly cnp.ndarray positions, log_densities, reference_energies, energy_errors
    cdef readonly cnp.ndarray proposed_positions, proposed_log_densities, proposed_gradients
    cdef public object evaluate, evaluate_gradients
    cdef cnp.ndarray gradients, velocities, scratch
    cdef tuple metric_arrays
    cdef Metric metric
    cdef Stream stream
    cdef double proposed_energies[CHAINS]

    def __cinit__(self, Py_ssize_t dimension, uint64_t key0, uint64_t key1):
        if dimension < 1:
            raise ValueError(f"dimension must be positive, not {dimension}")
        self.positions, self.proposed_positions = numpy.zeros((dimension, CHAINS)), allocate_state(dimension)
        self.gradients, self.proposed_gradients = allocate_state(dimension), allocate_state(dimension)
        self.velocities, self.scratch = allocate_state(dimension + ROWS_PER_DRAW), allocate_state(dimension)
        self.log_densities, self.proposed_log_densities = numpy.zeros(CHAINS), numpy.zeros(CHAINS)
        self.reference_energies, self.energy_errors = numpy.zeros(CHAINS), numpy.zeros(CHAINS)
        self.stream = Stream(key0, key1, 0, 0, 0)
        ones, empty = numpy.ones(dimension), numpy.empty(0)
        self.set_metric(ones, ones, ones, empty, empty, numpy.empty(0, numpy.int64), empty)

    def set_metric(self, mask, center, scales, directions, eigenvalues, edges, slopes):
        cdef Py_ssize_t e, d = len(self.positions), rank = len(eigenvalues)
        edges, projections = edges.copy(), allocate_state(rank + 1)
        cdef const int64_t* pairs = <const int64_t*>get_array_data(edges, cnp.NPY_INT64, 2 * len(slopes), False)
        for e in range(len(slopes)):
            if not (0 <= pairs[2 * e] < d and 0 <= pairs[2 * e + 1] < d and pairs[2 * e] != pairs[2 * e + 1]):
                raise ValueError(f"edge {e} must join two different coordinates from 0 to {d - 1}")
        self.metric = Metric(
            d, rank, len(slopes), get_input_pointer(center, d), get_input_pointer(scales, d),
            get_input_pointer(mask, d), get_input_pointer(directions, d * rank), get_input_pointer(eigenvalues, rank),
            pairs, get_input_pointer(slopes, len(slopes)),
            get_output_pointer(projections, (rank + 1) * CHAINS),
        )
        self.metric_arrays = center, scales, mask, directions, eigenvalues, edges, slopes, projections

    def set_positions(self, positions):
        """Restart the chains. This must follow a change of the density or of the reference."""
        cdef double accepted[CHAINS]
        self.proposed_positions[...] = positions
        self.evaluate_proposal(True)
        for j in range(CHAINS):
            accepted[j] = 1.0
        self.accept_proposal(accepted)

    cdef evaluate_proposal(self, bint needs_reference):
        PyErr_CheckSignals()
        self.evaluate()
        if needs_reference:
            compute_half_squares(
                &self.metric, get_data(self.proposed_positions), True, get_data(self.scratch), self.proposed_energies
            )

    cdef void accept_proposal(self, const double* accepted) noexcept:
        cdef Py_ssize_t i
        for i in range(0, self.metric.dimension * CHAINS, 16):
            copy_accepted(get_data(self.positions) + i, get_data(self.proposed_positions) + i, accepted)
            copy_accepted(get_data(self.gradients) + i, get_data(self.proposed_gradients) + i, accepted)
        copy_accepted(get_data(self.log_densities), get_data(self.proposed_log_densities), accepted)
        copy_accepted(get_data(self.reference_energies), self.proposed_energies, accepted)

    cdef double get_log_ratio(self, Py_ssize_t j, double temperature) noexcept:
        cdef double ratio = temperature * (get_data(self.proposed_log_densities)[j] - get_data(self.log_densities)[j])
        if temperature < 1.0:
            ratio -= (1.0 - temperature) * (self.proposed_energies[j] - get_data(self.reference_energies)[j])
        return ratio

    cdef void draw_uniforms(self, double* out) noexcept:
        self.stream.block += 1
        draw_uniform(&self.stream, out)

    cdef void draw_velocities(self, double* kinetic_energies) noexcept:
        cdef double* normals = get_data(self.velocities)
        cdef Py_ssize_t i, j
        for i in range(0, self.metric.dimension, 8):
            self.stream.block += 1
            draw_normal(&self.stream, normals + i * CHAINS)
        memset(kinetic_energies, 0, CHAINS * sizeof(double))
        for i in range(self.metric.dimension):
            for j in range(CHAINS):
                normals[i * CHAINS + j] *= self.metric.mask[i]
                kinetic_energies[j] += 0.5 * normals[i * CHAINS + j] * normals[i * CHAINS + j]
        stretch_state(&self.metric, normals, True)
        unwhiten_state(&self.metric, normals)

    def draw_reference(self):
        """A state of independent draws from the reference. Discrete coordinates are at their centres."""
        cdef double energies[CHAINS]
        self.draw_velocities(energies)
        return self.velocities[:self.metric.dimension] + self.metric_arrays[0][:, None]

    def run_trajectory(self, cnp.ndarray step_sizes, Py_ssize_t step_count, double temperature, double max_error):
        """One transition of leapfrog steps. An energy error above `max_error` is a divergence."""
        cdef const double* steps = get_input_pointer(step_sizes, CHAINS)
        cdef double* positions = get_data(self.proposed_positions)
        cdef double* velocities = get_data(self.velocities)
        cdef double* errors = get_data(self.energy_errors)
        cdef const double* gradients = get_data(self.gradients)
        cdef double half_steps[CHAINS]
        cdef double zeros[CHAINS]
        cdef double before[CHAINS]
        cdef double after[CHAINS]
        cdef double accepted[LANES]
        cdef Py_ssize_t j, step
        for j in range(CHAINS):
            half_steps[j], zeros[j] = 0.5 * steps[j], 0.0
        self.draw_velocities(before)
        memcpy(positions, get_data(self.positions), self.metric.dimension * CHAINS * sizeof(double))
        for step in range(max(step_count, 1)):
            if step:
                PyErr_CheckSignals()
                self.evaluate_gradients()
            advance_state(
                &self.metric, positions, velocities, gradients, get_data(self.scratch), temperature,
                steps if step else &half_steps[0], steps,
            )
            gradients = get_data(self.proposed_gradients)
        self.evaluate_proposal(temperature < 1.0)
        advance_state(
            &self.metric, positions, velocities, gradients, get_data(self.scratch), temperature, half_steps, zeros
        )
        compute_half_squares(&self.metric, velocities, False, get_data(self.scratch), after)
        self.draw_uniforms(accepted)
        for j in range(CHAINS):
            errors[j] = after[j] - before[j] - self.get_log_ratio(j, temperature)
            # An infinite density is overflow, never a state to keep.
            errors[j] = errors[j] if errors[j] > -INFINITY else NAN
            accepted[j] = 1.0 if accepted[j] < exp(-errors[j]) else 0.0
            if get_data(self.proposed_log_densities)[j] == -INFINITY and fabs(after[j] - before[j]) < max_error:
                errors[j] = -INFINITY
        self.accept_proposal(accepted)

    def update_integer(self, Py_ssize_t row, double lower, double upper, double temperature):
        """One Metropolis step for a coordinate that is an integer from `lower` to `upper`, plus a uniform jitter."""
        cdef double uniforms[LANES]
        cdef double jump, value, count = upper - lower + 1.0
        cdef Py_ssize_t j
        if not 0 <= row < self.metric.dimension:
            raise ValueError(f"row must be from 0 to {self.metric.dimension - 1}, not {row}")
        cdef double* proposed = get_data(self.proposed_positions)
        memcpy(proposed, get_data(self.positions), self.metric.dimension * CHAINS * sizeof(double))
        self.draw_uniforms(uniforms)
        for j in range(CHAINS):
            # Jumps from 1/5 to 10 standard deviations, in either direction, are symmetric. So is wrapping round.
            jump = ceil(self.metric.scales[row] * exp(4.0 * uniforms[j + CHAINS] - 1.7))
            value = floor(proposed[row * CHAINS + j] + 0.5) + (jump if uniforms[j + 2 * CHAINS] < 0.5 else -jump)
            if count < INFINITY:
                value -= count * floor((value - lower) / count)
            proposed[row * CHAINS + j] = value + 0.999999 * (uniforms[j + 3 * CHAINS] - 0.5)
        self.evaluate_proposal(temperature < 1.0)
        for j in range(CHAINS):
            value = self.get_log_ratio(j, temperature)
            uniforms[j] = 1.0 if value < INFINITY and uniforms[j] < exp(value) else 0.0
        self.accept_proposal(uniforms)


cdef inline double* get_data(cnp.ndarray array) noexcept:
    return <double*>array.data


cdef cnp.ndarray allocate_state(Py_ssize_t row_count):
    """Zeros whose rows start on cache lines."""
    cdef cnp.ndarray memory = numpy.zeros(row_count * CHAINS + 8)
    cdef Py_ssize_t offset = (-<size_t>memory.data % 64) // 8
    return memory[offset : offset + row_count * CHAINS].reshape(row_count, CHAINS)
