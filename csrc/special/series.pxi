# Power series of the lower incomplete gamma and beta ratios, differentiated term by term.

# Below this shape the lower ratio can be so close to 1 that its complement needs a form of its own.
cdef double SMALL_SHAPE = 0.1


cdef Dual sum_gamma_series(double a, double x) noexcept nogil:
    """The sum over n >= 0 of x**n / ((a + 1) ... (a + n)), which is P(a, x) Γ(a + 1) exp(x) / x**a."""
    cdef Dual total = Dual(1.0, 0.0)
    cdef double term = 1.0, harmonic_sum = 0.0, inverse
    cdef int n
    for n in range(1, MAX_TERMS):
        inverse = 1.0 / (a + n)
        term *= x * inverse
        harmonic_sum += inverse
        total = Dual(total.value + term, total.derivative - term * harmonic_sum)
        if term < 0.1 * TOLERANCE * total.value:
            break
    return total


cdef double compute_log_lower_gamma_at_small_shape(double a, double x, double log_x) noexcept nogil:
    """log P(a, x), as a sum of terms that are each of order a."""
    cdef double coefficient = 1.0, total = 0.0
    cdef int n
    for n in range(1, MAX_TERMS):
        coefficient *= -x / n
        total += coefficient / (a + n)
        if fabs(coefficient) < 0.1 * TOLERANCE:
            break
    return a * log_x - compute_log_rising_factorial(1.0, a) + log1p(a * total)


cdef Dual sum_beta_series(double a, double b, double x, double da, double db) noexcept nogil:
    """The sum over n >= 1 of (1 - b)_n x**n a / (n! (a + n)), which is I_x(a, b) a B(a, b) / x**a - 1.

    The derivative is in the direction (da, db).
    """
    cdef Dual coefficient = Dual(1.0, 0.0), total = Dual(0.0, 0.0), term
    cdef double inverse
    cdef int n
    for n in range(1, MAX_TERMS):
        coefficient = multiply_duals(coefficient, Dual((n - b) * x / n, -db * x / n))
        inverse = 1.0 / (a + n)
        term = multiply_duals(coefficient, Dual(a * inverse, da * n * inverse * inverse))
        total = Dual(total.value + term.value, total.derivative + term.derivative)
        if fabs(coefficient.value) < 0.1 * TOLERANCE and fabs(term.derivative) <= TOLERANCE * fabs(total.derivative):
            break
    return total


cdef double compute_log_lower_beta_at_small_shape(double a, double b, BetaPoint point) noexcept nogil:
    """log I_x(a, b), as a sum of terms that are each of order a."""
    cdef double log_constant = compute_log_rising_factorial(b, a) - compute_log_rising_factorial(1.0, a)
    return a * point.log_x + log_constant + log1p(sum_beta_series(a, b, point.x, 0.0, 0.0).value)
