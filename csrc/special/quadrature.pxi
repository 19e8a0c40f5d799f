# Near the mean of a gamma or beta distribution, the number of terms of its series and fractions grows with the
# shapes. There a tail and its derivative are integrals of the density and of the score, by Gauss-Legendre quadrature.

cdef enum:
    NODE_COUNT = 32
    MIN_QUADRATURE_SHAPE = 200
    # In standard deviations from the mean.
    MAX_QUADRATURE_DISTANCE = 4

cdef double[NODE_COUNT] NODES, WEIGHTS
_nodes, _weights = np.polynomial.legendre.leggauss(NODE_COUNT)
NODES, WEIGHTS = (0.5 + 0.5 * _nodes).tolist(), (0.5 * _weights).tolist()


cdef inline bint needs_quadrature(double a, double b, double offset) noexcept nogil:
    if a <= MIN_QUADRATURE_SHAPE or b <= MIN_QUADRATURE_SHAPE:
        return False
    return fabs(offset) * sqrt(1.0 / a + 1.0 / b) < MAX_QUADRATURE_DISTANCE


cdef Tail integrate_tail(double a, double b, double offset, double da, double db) noexcept nogil:
    """A tail of Beta(a, b), where `offset` is (a + b) x - a. An infinite b gives that of Gamma(a), with x - a."""
    cdef double inverse_sd = sqrt(1.0 / a + 1.0 / b), start = offset * inverse_sd
    # The range extends away from the mean, until the density has fallen by a factor of exp(-35) or more.
    cdef double width = sqrt(start * start + 110.0) * (1.0 if start > 0.0 else -1.0) - start
    cdef double step_a = 1.0 / (a * inverse_sd), step_b = -1.0 / (b * inverse_sd), finite_b = fmin(b, 1e308)
    cdef double log_origin = a * log1pmx(start * step_a) + finite_b * log1pmx(start * step_b)
    cdef double[NODE_COUNT] densities, scores
    cdef double mass = 0.0, score = 0.0, u, v, log_u, log_v
    cdef int i
    for i in range(NODE_COUNT):
        u, v = (start + width * NODES[i]) * step_a, (start + width * NODES[i]) * step_b
        log_u, log_v = log1pmx(u), log1pmx(v)
        densities[i] = WEIGHTS[i] * exp(a * log_u + finite_b * log_v - log_origin) / ((1.0 + u) * (1.0 + v))
        scores[i] = da * (log_u + u) + db * (log_v + v)
    for i in range(NODE_COUNT):
        mass += densities[i]
        score += densities[i] * scores[i]
    score = score / mass + compute_digamma_remainder(a if da else b) - compute_digamma_remainder(a + b)
    return Tail(start > 0.0, 1.0 / (inverse_sd * fabs(width) * mass), score)
