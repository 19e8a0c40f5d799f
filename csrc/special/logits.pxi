# The log odds log(cdf / (1 - cdf)) of the gamma, beta and Student t distributions, and their partial derivatives.
# One value gives both tails with full relative precision, and stays finite where either underflows.
# A derivative takes that value as its last argument, `logit`. It is 0 where `logit` is infinite.

# Beyond this |logit|, the logarithms of the density and of the tail are large, and their difference cancels.
cdef double MAX_DIRECT_LOGIT = 100.0


cdef inline double convert_to_logit(double log_tail, bint is_upper) noexcept nogil:
    cdef double log_complement = log(-expm1(log_tail)) if log_tail > -0.5 else log1p(-exp(log_tail))
    return log_complement - log_tail if is_upper else log_tail - log_complement


cdef inline double compute_inverse_complement(Tail tail, double logit) noexcept nogil:
    """1 / (1 - tail)."""
    return 1.0 + exp(-logit if tail.is_upper else logit)


cdef inline double differentiate_logit(Tail tail, double logit) noexcept nogil:
    return (-tail.log_derivative if tail.is_upper else tail.log_derivative) * compute_inverse_complement(tail, logit)


cdef inline double divide_by_tails(double log_value, double logit) noexcept nogil:
    """exp(log_value) / (cdf (1 - cdf))."""
    cdef double factor = 1.0 + exp(-fabs(logit))
    return exp(log_value + fabs(logit)) * factor * factor


cdef inline bint is_interior(double logit) noexcept nogil:
    return fabs(logit) < INFINITY


cdef inline double get_boundary_derivative(double logit) noexcept nogil:
    return 0.0 if logit == logit else NAN


cdef double compute_gammainc_logit(double a, double x) noexcept nogil:
    if not (0.0 < a < INFINITY and x >= 0.0):
        return NAN
    cdef double log_x = log(x)
    if not is_interior(log_x):
        return log_x
    if a < SMALL_SHAPE and x < a + 2.0:
        return convert_to_logit(compute_log_lower_gamma_at_small_shape(a, x, log_x), False)
    cdef Tail tail = compute_gamma_tail(a, x, False)
    return convert_to_logit(compute_log_gamma_prefactor(a, x, log_x, x - a) - log(tail.hazard), tail.is_upper)


cdef double compute_gammainc_logit_da(double a, double x, double logit) noexcept nogil:
    if not is_interior(logit):
        return get_boundary_derivative(logit)
    return differentiate_logit(compute_gamma_tail(a, x, True), logit)


cdef double compute_gammainc_logit_dx(double a, double x, double logit) noexcept nogil:
    if not is_interior(logit):
        return get_boundary_derivative(logit)
    if fabs(logit) < MAX_DIRECT_LOGIT:
        return divide_by_tails(compute_log_gamma_prefactor(a, x, log(x), x - a), logit) / x
    cdef Tail tail = compute_gamma_tail(a, x, False)
    return tail.hazard * compute_inverse_complement(tail, logit) / x


cdef double compute_logit_at_beta_point(double a, double b, BetaPoint point) noexcept nogil:
    cdef bint is_upper = is_upper_beta_tail(a, b, point)
    if is_upper and b < SMALL_SHAPE:
        return convert_to_logit(compute_log_lower_beta_at_small_shape(b, a, reflect_beta_point(point)), True)
    if not is_upper and a < SMALL_SHAPE:
        return convert_to_logit(compute_log_lower_beta_at_small_shape(a, b, point), False)
    cdef Tail tail = compute_beta_tail(a, b, point, 0.0, 0.0)
    return convert_to_logit(compute_log_beta_prefactor(a, b, point) - log(tail.hazard), tail.is_upper)


cdef double compute_betainc_logit(double a, double b, double t) noexcept nogil:
    """At x = expit(t)."""
    if not are_valid_beta_shapes(a, b):
        return NAN
    return compute_logit_at_beta_point(a, b, create_beta_point(t)) if is_interior(t) else t


cdef double compute_betainc_logit_da(double a, double b, double t, double logit) noexcept nogil:
    if not is_interior(logit):
        return get_boundary_derivative(logit)
    return differentiate_logit(compute_beta_tail(a, b, create_beta_point(t), 1.0, 0.0), logit)


cdef double compute_betainc_logit_db(double a, double b, double t, double logit) noexcept nogil:
    if not is_interior(logit):
        return get_boundary_derivative(logit)
    return differentiate_logit(compute_beta_tail(a, b, create_beta_point(t), 0.0, 1.0), logit)


cdef double compute_betainc_logit_dt(double a, double b, double t, double logit) noexcept nogil:
    if not is_interior(logit):
        return get_boundary_derivative(logit)
    if fabs(logit) < MAX_DIRECT_LOGIT:
        return divide_by_tails(compute_log_beta_prefactor(a, b, create_beta_point(t)), logit)
    cdef Tail tail = compute_beta_tail(a, b, create_beta_point(t), 0.0, 0.0)
    return tail.hazard * compute_inverse_complement(tail, logit)


cdef inline BetaPoint create_student_point(double df, double t) noexcept nogil:
    """x = df / (df + t**2), at which I_x(df / 2, 1 / 2) is twice the smaller tail of Student's t."""
    cdef double ratio = t * t / df
    if 1e-300 < ratio < 1e300:
        return BetaPoint(1.0 / (1.0 + ratio), ratio / (1.0 + ratio), -log1p(ratio), -log1p(1.0 / ratio))
    return create_beta_point(log(df) - 2.0 * log(fabs(t)))


cdef double compute_stdtr_logit(double df, double t) noexcept nogil:
    if not df > 0.0:
        return NAN
    if t == 0.0 or not is_interior(t):
        return t
    df = fmin(df, MAX_DF)
    # With I = expit(logit), the odds of the larger tail are (2 - I) / I = 1 + 2 exp(-logit).
    cdef double exponent = M_LN2 - compute_logit_at_beta_point(0.5 * df, 0.5, create_student_point(df, t))
    return copysign(fmax(exponent, 0.0) + log1p(exp(-fabs(exponent))), t)


cdef double compute_stdtr_logit_ddf(double df, double t, double logit) noexcept nogil:
    if t == 0.0 or not is_interior(logit):
        return get_boundary_derivative(logit)
    df = fmin(df, MAX_DF)
    cdef double s = t * t, second, third, expansion
    if df > 1e4 * (1.0 + 0.25 * s * s):
        # The general form cancels here, from order 1 / df to order 1 / df**2. Three terms of Fisher's expansion of
        # the cdf in 1 / df about the Normal cdf do not.
        second = (((3.0 * s - 7.0) * s - 5.0) * s - 3.0) / 48.0
        third = (((((s - 11.0) * s + 14.0) * s + 6.0) * s - 3.0) * s - 15.0) / 128.0
        expansion = t * (0.25 * (s + 1.0) + (second + third / df) / df) / df / df
        if s < 1e6:
            return expansion * divide_by_tails(-0.5 * s - LOG_ROOT_2PI, logit)
        return 0.25 * t * fabs(t) / df * ((s + 2.0) / df)
    cdef Tail tail = compute_beta_tail(0.5 * df, 0.5, create_student_point(df, t), 1.0, 0.0)
    cdef double log_derivative = 0.5 * tail.log_derivative + (-tail.hazard if tail.is_upper else tail.hazard) / df
    if tail.is_upper:
        log_derivative *= -0.5 * expm1(fabs(logit))
    return (log_derivative if t < 0.0 else -log_derivative) * (1.0 + exp(-fabs(logit)))


cdef double compute_stdtr_logit_dt(double df, double t, double logit) noexcept nogil:
    if not is_interior(logit):
        return get_boundary_derivative(logit)
    if fabs(logit) < MAX_DIRECT_LOGIT:
        return divide_by_tails(compute_log_student_density(df, t), logit)
    df = fmin(df, MAX_DF)
    return 2.0 * compute_beta_tail(0.5 * df, 0.5, create_student_point(df, t), 0.0, 0.0).hazard / fabs(t)
