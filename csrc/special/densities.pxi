# The gamma, beta and Student t densities, in the saddle-point form of Loader (2000), "Fast and accurate
# computation of binomial probabilities", which does not cancel for large shapes.

cdef struct BetaPoint:
    # y is 1 - x. Each of the two has full relative precision.
    double x, y, log_x, log_y

cdef struct Tail:
    bint is_upper
    # The prefactor, which is defined below, divided by the tail.
    double hazard
    # The derivative of the logarithm of the tail in a shape parameter.
    double log_derivative

# Student's t equals the Normal distribution long before this.
cdef double MAX_DF = 1e300


cdef inline BetaPoint reflect_beta_point(BetaPoint point) noexcept nogil:
    return BetaPoint(point.y, point.x, point.log_y, point.log_x)


cdef inline BetaPoint create_beta_point(double t) noexcept nogil:
    """The point x = expit(t)."""
    cdef double odds = exp(-fabs(t)), log_larger = -log1p(odds), larger = 1.0 / (1.0 + odds)
    cdef BetaPoint point = BetaPoint(odds * larger, larger, log_larger - fabs(t), log_larger)
    return point if t < 0.0 else reflect_beta_point(point)


cdef double compute_log_gamma_prefactor(double a, double x, double log_x, double offset) noexcept nogil:
    """log(x**a exp(-x) / Γ(a)), where `offset` is x - a."""
    cdef double exponent
    if a < 10.0:
        return a * log_x - x - compute_small_log_gamma(a)
    if offset > -0.5 * a:
        exponent = a * log1pmx(offset / a)
    else:
        exponent = a * (log(x / a) if x > 1e-300 * a else log_x - log(a)) - offset
    return exponent + 0.5 * log(a) - LOG_ROOT_2PI - compute_stirling_error(a)


cdef double compute_log_beta_prefactor(double a, double b, BetaPoint point) noexcept nogil:
    """log(x**a y**b / B(a, b))."""
    cdef double n = a + b, log_n = log(n), offset = b * point.x - a * point.y
    return (
        compute_log_gamma_prefactor(a, n * point.x, log_n + point.log_x, offset)
        + compute_log_gamma_prefactor(b, n * point.y, log_n + point.log_y, -offset)
        - compute_log_gamma_prefactor(n, n, log_n, 0.0)
    )


cdef inline double compute_boundary_density(double shape, double value_at_unit_shape) noexcept nogil:
    """The limit at x = 0 of a density that is proportional to x**(shape - 1)."""
    return 0.0 if shape > 1.0 else value_at_unit_shape if shape == 1.0 else INFINITY


cdef double compute_gamma_density(double a, double x) noexcept nogil:
    if not (0.0 < a < INFINITY and x >= 0.0):
        return NAN
    if x == 0.0:
        return compute_boundary_density(a, 1.0)
    cdef double log_x = log(x)
    return 0.0 if x == INFINITY else exp(compute_log_gamma_prefactor(a, x, log_x, x - a) - log_x)


cdef inline bint are_valid_beta_shapes(double a, double b) noexcept nogil:
    return a > 0.0 and b > 0.0 and a + b < INFINITY


cdef double compute_beta_density(double a, double b, double x) noexcept nogil:
    if not (are_valid_beta_shapes(a, b) and 0.0 <= x <= 1.0):
        return NAN
    if x == 0.0 or x == 1.0:
        return compute_boundary_density(a, b) if x == 0.0 else compute_boundary_density(b, a)
    cdef BetaPoint point = BetaPoint(x, 1.0 - x, log(x), log1p(-x))
    return exp(compute_log_beta_prefactor(a, b, point) - point.log_x - point.log_y)


cdef double compute_log_student_density(double df, double t) noexcept nogil:
    df = fmin(df, MAX_DF)
    cdef double a = 0.5 * df, z = fabs(t) / sqrt(df), ratio = 1.0, denominator = 1.0
    cdef double log_kernel = -0.5 * (df + 1.0) * (2.0 * log(fabs(t)) - log(df) if z > 1e150 else log1p(z * z))
    # Γ(a + 1/2) / (Γ(a) √a), shifted to a >= 10.
    if a < 10.0:
        ratio, denominator, a = sqrt(a), a + 0.5, a + 1.0
        while a < 10.0:
            ratio, denominator, a = ratio * a, denominator * (a + 0.5), a + 1.0
        log_kernel += log(ratio * sqrt(a) / denominator)
    log_kernel += compute_stirling_error(a + 0.5) - compute_stirling_error(a)
    return log_kernel + a * log1pmx(0.5 / a) - LOG_ROOT_2PI


cdef double compute_student_density(double df, double t) noexcept nogil:
    return exp(compute_log_student_density(df, t)) if df > 0.0 else NAN
