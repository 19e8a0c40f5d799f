# Continued fractions b0 + a1 / (b1 + a2 / (b2 + ...)) by Steed's algorithm, differentiated term by term.
# Each function returns the fraction and its derivative in one shape parameter.

cdef enum:
    # In the regions where they are used, the series and fractions take under 200 terms.
    MAX_TERMS = 500

cdef double TOLERANCE = 1e-15

cdef struct Dual:
    double value, derivative

cdef struct FractionState:
    # `ratio` is the quotient of the last two denominators, and `increment` the difference of the last two convergents.
    Dual total, ratio, increment


cdef inline Dual multiply_duals(Dual a, Dual b) noexcept nogil:
    return Dual(a.value * b.value, a.derivative * b.value + a.value * b.derivative)


cdef inline Dual invert_dual(Dual a) noexcept nogil:
    cdef double inverse = 1.0 / a.value
    return Dual(inverse, -(a.derivative * inverse) * inverse)


cdef inline bint add_fraction_term(FractionState* state, int index, Dual numerator, Dual denominator) noexcept nogil:
    """Append term `index`, counted from 1. Returns True once the value and the derivative have converged."""
    cdef Dual factor = numerator
    if index == 1:
        state.ratio = invert_dual(denominator)
    else:
        factor = multiply_duals(numerator, state.ratio)
        state.ratio = invert_dual(Dual(denominator.value + factor.value, denominator.derivative + factor.derivative))
        factor = multiply_duals(Dual(-factor.value, -factor.derivative), state.increment)
    state.increment = multiply_duals(factor, state.ratio)
    state.total.value += state.increment.value
    state.total.derivative += state.increment.derivative
    return not (
        fabs(state.increment.value) > TOLERANCE * fabs(state.total.value)
        or fabs(state.increment.derivative) > TOLERANCE * fabs(state.total.derivative)
    )


cdef inline FractionState create_fraction(double value, double derivative) noexcept nogil:
    return FractionState(Dual(value, derivative), Dual(0.0, 0.0), Dual(0.0, 0.0))


cdef Dual compute_lower_gamma_fraction(double a, double x) noexcept nogil:
    """x**a exp(-x) / γ(a, x) = a - x + x / (a - x + 1 + 2 x / (a - x + 2 + ...)), for x < a."""
    cdef FractionState state = create_fraction(a - x, 1.0)
    cdef int m
    for m in range(1, MAX_TERMS):
        if add_fraction_term(&state, m, Dual(m * x, 0.0), Dual((a - x) + m, 1.0)):
            break
    return state.total


cdef Dual compute_upper_gamma_fraction(double a, double x) noexcept nogil:
    """x**a exp(-x) / Γ(a, x) = x - a + 1 + (a - 1) / (x - a + 3 + 2 (a - 2) / (x - a + 5 + ...)), for x > a."""
    cdef FractionState state = create_fraction((x - a) + 1.0, -1.0)
    cdef int m
    for m in range(1, MAX_TERMS):
        if add_fraction_term(&state, m, Dual(m * (a - m), m), Dual((x - a) + (2 * m + 1), -1.0)):
            break
    return state.total


cdef Dual compute_beta_fraction(double a, double b, double x, double y, double da, double db) noexcept nogil:
    """(1 + 1 / a) x**a y**b / (B(a, b) I_x(a, b)) for x < (a + 1) / (a + b + 2).

    The fraction is that of DiDonato and Morris (1992), Algorithm 708. The derivative is in the direction (da, db).
    """
    cdef Dual offset = Dual(a * y - b * x + 1.0, da * y - db * x), shared, weight, numerator, denominator
    cdef FractionState state = create_fraction(offset.value, offset.derivative)
    cdef double inverse = 1.0 / (a + 1.0), next_inverse
    cdef int m
    for m in range(1, MAX_TERMS):
        next_inverse = 1.0 / (a + (2 * m + 1))
        shared.value = m * (x * (b - m)) * inverse
        shared.derivative = (db * m * x - da * shared.value) * inverse
        numerator = multiply_duals(shared, Dual((a + b + (m - 1)) * x, (da + db) * x))
        if m > 1:
            numerator = multiply_duals(numerator, Dual((a + (m - 1)) * inverse, da * m * inverse * inverse))
        weight = Dual((a + m) * next_inverse, da * (m + 1) * next_inverse * next_inverse)
        denominator = multiply_duals(weight, Dual(offset.value + m * (1.0 + y), offset.derivative))
        denominator = Dual(denominator.value + m + shared.value, denominator.derivative + shared.derivative)
        if add_fraction_term(&state, m, numerator, denominator):
            break
        inverse = next_inverse
    return state.total
