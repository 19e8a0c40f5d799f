# log Γ and its derivatives. Arguments below 10 are shifted by Γ(x + 10) = Γ(x) x (x + 1) ... (x + 9), and the
# asymptotic series of Abramowitz and Stegun 6.1.40, 6.3.18 and 6.4.12 are then accurate to 1e-16.

cdef double LOG_ROOT_2PI = 0.9189385332046728

# B(2k) / 2k for k = 7, 6, ..., 1, where B are the Bernoulli numbers.
cdef double[7] DIGAMMA_SERIES = [
    1.0 / 12.0, -691.0 / 32760.0, 1.0 / 132.0, -1.0 / 240.0, 1.0 / 252.0, -1.0 / 120.0, 1.0 / 12.0
]


cdef inline double compute_stirling_error(double x) noexcept nogil:
    """log Γ(x) - (x - 1/2) log x + x - log √(2π), for x >= 10."""
    cdef double r = 1.0 / x, total = 0.0
    cdef int k
    for k in range(7):
        total = total * (r * r) + DIGAMMA_SERIES[k] * (1.0 / (13 - 2 * k))
    return r * total


cdef inline double compute_small_log_gamma(double x) noexcept nogil:
    """log Γ(x) for 0 < x < 10."""
    cdef double u = x * (x + 9.0), y = x + 10.0
    cdef double product = u * (u + 8.0) * (u + 14.0) * (u + 18.0) * (u + 20.0)
    return (y - 0.5) * log(y) - y + LOG_ROOT_2PI + compute_stirling_error(y) - log(product)


cdef double compute_log_rising_factorial(double x, double step) noexcept nogil:
    """log Γ(x + step) - log Γ(x), with an error in proportion to `step`, for 0 < step < 1."""
    cdef double shift = 0.0, total = 0.0, divided_difference = 0.0, u, v
    cdef int k
    while x < 10.0:
        shift += step / x * (1.0 + shift)
        x += 1.0
    # Horner's rule for Stirling's series at v², and for its divided difference between u² and v².
    u, v = 1.0 / x, 1.0 / (x + step)
    for k in range(7):
        divided_difference = divided_difference * (u * u) + total
        total = total * (v * v) + DIGAMMA_SERIES[k] * (1.0 / (13 - 2 * k))
    total = step * u * v * (total + u * (u + v) * divided_difference)
    return step * log(x) + x * log1pmx(step * u) + (step - 0.5) * log1p(step * u) - total - log1p(shift)


cdef inline double compute_digamma_remainder(double x) noexcept nogil:
    """log x - ψ(x), for x >= 10."""
    cdef double r = 1.0 / x, total = 0.0
    cdef int k
    for k in range(7):
        total = total * (r * r) + DIGAMMA_SERIES[k]
    return r * (0.5 + r * total)


cdef inline double compute_positive_digamma(double x) noexcept nogil:
    """ψ(x) for x >= 0 or NaN, without branches."""
    # The factors of the shift pair up as (x + k) (x + 9 - k) = u + k (9 - k).
    cdef double u = x * (x + 9.0), y = x + 10.0 if x < 10.0 else x
    cdef double first = (u + 8.0) * (u + 14.0), second = (u + 18.0) * (u + 20.0)
    cdef double numerator = first * second + u * ((2.0 * u + 22.0) * second + (2.0 * u + 38.0) * first)
    cdef double shift = (2.0 * x + 9.0) * numerator / (u * first * second)
    return log(y) - compute_digamma_remainder(y) - (shift if x < 10.0 else 0.0)


cdef double compute_digamma(double x) noexcept nogil:
    cdef double fraction
    if not x < 0.0:
        return compute_positive_digamma(x)
    fraction = x - floor(x + 0.5)
    return NAN if fraction == 0.0 else compute_positive_digamma(1.0 - x) - M_PI / tan(M_PI * fraction)


cdef double compute_trigamma(double x) noexcept nogil:
    cdef double shift = 0.0, total = 0.0, r
    cdef int k
    if x < 0.0:
        r = M_PI / sin(M_PI * (x - floor(x + 0.5)))
        return r * r - compute_trigamma(1.0 - x)
    while x < 10.0:
        shift += 1.0 / (x * x)
        x += 1.0
    r = 1.0 / x
    for k in range(7):
        total = total * (r * r) + DIGAMMA_SERIES[k] * (14 - 2 * k)
    return shift + r * (1.0 + r * (0.5 + r * total))


cdef double compute_digamma_difference(double a, double b) noexcept nogil:
    """ψ(a + b) - ψ(a), without cancellation when 0 < b << a."""
    cdef double shift = 0.0, total = 0.0, divided_difference = 0.0, u, v
    cdef int k
    if not (a > 0.0 and 0.0 <= b < INFINITY):
        return compute_digamma(a + b) - compute_digamma(a)
    while a < 10.0:
        shift += b / (a + b) / a
        a += 1.0
    # Horner's rule for the series at v², and for its divided difference between u² and v².
    u, v = 1.0 / a, 1.0 / (a + b)
    for k in range(7):
        total = total * (v * v) + DIGAMMA_SERIES[k]
        divided_difference = divided_difference * (u * u) + total
    return shift + log1p(b * u) + (b * v) * u * (0.5 + (u + v) * divided_difference)
