# Selects the method for a tail of the gamma or beta distribution. It is the tail away from the mean, so that the
# other follows without cancellation, except below SMALL_SHAPE.

cdef inline double compute_gamma_score(double a, double x) noexcept nogil:
    """log x - ψ(a)."""
    if a >= 10.0 and fabs(x - a) < 0.5 * a:
        return log1p((x - a) / a) + compute_digamma_remainder(a)
    return log(x) - compute_digamma(a)


cdef Tail compute_gamma_tail(double a, double x, bint differentiate) noexcept nogil:
    """For 0 < x < inf."""
    cdef Dual sum_or_fraction
    cdef double score = 0.0
    if needs_quadrature(a, INFINITY, x - a):
        return integrate_tail(a, INFINITY, x - a, differentiate, 0.0)
    if a <= MIN_QUADRATURE_SHAPE and x < a + 2.0:
        sum_or_fraction = sum_gamma_series(a, x)
        if differentiate:
            score = compute_gamma_score(a + 1.0, x) + sum_or_fraction.derivative / sum_or_fraction.value
        return Tail(False, a / sum_or_fraction.value, score)
    sum_or_fraction = compute_lower_gamma_fraction(a, x) if x < a else compute_upper_gamma_fraction(a, x)
    if differentiate:
        score = compute_gamma_score(a, x) - sum_or_fraction.derivative / sum_or_fraction.value
    return Tail(x > a, sum_or_fraction.value, score)


cdef inline bint is_upper_beta_tail(double a, double b, BetaPoint point) noexcept nogil:
    """Whether x > (a + 1) / (a + b + 2), where the fraction of the upper tail converges faster."""
    return (b + 1.0) * point.x > (a + 1.0) * point.y


cdef Tail compute_beta_tail(double a, double b, BetaPoint point, double da, double db) noexcept nogil:
    """For 0 < x < 1. The derivative is in the direction (da, db), which is (1, 0), (0, 1) or (0, 0)."""
    cdef double offset = b * point.x - a * point.y, score = 0.0
    cdef bint is_upper = is_upper_beta_tail(a, b, point)
    cdef Dual sum_or_fraction
    if needs_quadrature(a, b, offset):
        return integrate_tail(a, b, offset, da, db)
    if is_upper:
        a, b, da, db, point = b, a, db, da, reflect_beta_point(point)
    if a < SMALL_SHAPE:
        sum_or_fraction = sum_beta_series(a, b, point.x, da, db)
        if da:
            score = point.log_x + compute_digamma(a + b) - compute_digamma(a + 1.0)
        elif db:
            score = compute_digamma_difference(b, a)
        score += sum_or_fraction.derivative / (1.0 + sum_or_fraction.value)
        return Tail(is_upper, a * exp(b * point.log_y) / (1.0 + sum_or_fraction.value), score)
    sum_or_fraction = compute_beta_fraction(a, b, point.x, point.y, da, db)
    if da:
        score = point.log_x + compute_digamma_difference(a, b) - 1.0 / a / (a + 1.0)
    elif db:
        score = point.log_y + compute_digamma_difference(b, a)
    score -= sum_or_fraction.derivative / sum_or_fraction.value
    return Tail(is_upper, sum_or_fraction.value * (a / (a + 1.0)), score)
