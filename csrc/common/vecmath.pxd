# Branch-free scalar functions that the C compiler vectorises when it inlines them into a loop.
# The polynomials are Chebyshev fits (mpmath.chebyfit); results are within 3 ulp unless stated.

from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

cdef extern from *:
    # Pointers that alias nothing a loop writes, so that it vectorises without run-time checks.
    ctypedef double* out_t "double* __restrict"
    ctypedef const double* in_t "const double* __restrict"


cdef inline uint64_t to_bits(double x) noexcept nogil:
    cdef uint64_t bits = 0
    memcpy(&bits, &x, 8)
    return bits


cdef inline double from_bits(uint64_t bits) noexcept nogil:
    cdef double x = 0
    memcpy(&x, &bits, 8)
    return x


cdef inline double nearest(double x) noexcept nogil:
    """The nearest integer, for |x| < 2**51: adding 1.5 * 2**52 rounds the fraction away."""
    return (x + 6755399441055744.0) - 6755399441055744.0


cdef inline double power_of_two(double k) noexcept nogil:
    """2**k for an integer k from -1022 to 1023."""
    return from_bits(to_bits(k + 6755399441056767.0) << 52)


cdef inline double exponent_of(double x) noexcept nogil:
    """floor(log2(x)) for a positive normal x."""
    return from_bits((to_bits(x) >> 52) | 0x4330000000000000ULL) - 4503599627371519.0


cdef inline double mantissa_of(double x) noexcept nogil:
    """x / 2**exponent_of(x), which is in [1, 2)."""
    return from_bits((to_bits(x) & 0x000FFFFFFFFFFFFFULL) | 0x3FF0000000000000ULL)


cdef inline double inverse_sqrt(double x) noexcept nogil:
    """1 / sqrt(x) for a positive, finite x above 1e-307. It spares the slow divider two turns."""
    # Halving the exponent is right to 3.5%, and each Newton step squares the error.
    cdef double y = from_bits(0x5FE6EB50C7B537A9ULL - (to_bits(x) >> 1)), half = 0.5 * x
    y *= 1.5 - half * y * y
    y *= 1.5 - half * y * y
    y *= 1.5 - half * y * y
    return y + y * (0.5 - half * y * y)


cdef inline double _reduced(double x, double k) noexcept nogil:
    """x - k log 2, without rounding error."""
    return (x - k * 0.6931471803691238) - k * 1.9082149292705877e-10


cdef inline double _expm1_small(double r) noexcept nogil:
    """expm1(r) for |r| <= log(2) / 2."""
    cdef double s = r * r
    cdef double odd = 2.510038549551032e-08, even = 2.7620088445409746e-07
    odd = odd * s + 2.7557268459997064e-06
    even = even * s + 2.4801521295954376e-05
    odd = odd * s + 0.00019841269863053618
    even = even * s + 0.0013888888917213717
    odd = odd * s + 0.008333333333330062
    even = even * s + 0.04166666666662413
    odd = odd * s + 0.16666666666666669
    even = even * s + 0.5000000000000001
    return r + s * (even + r * odd)


cdef inline double exp_normal(double x, bint exact) noexcept nogil:
    """exp(x) for |x| <= 708 or NaN. Unless `exact`, the error grows to that of x's own rounding, |x| / 2 ulp."""
    # This is `nearest` and `power_of_two` with one addition for both.
    cdef double shifted = x * 1.4426950408889634 + 6755399441056767.0
    cdef double k = shifted - 6755399441056767.0, scale = from_bits(to_bits(shifted) << 52)
    return scale + scale * _expm1_small(_reduced(x, k) if exact else x - k * 0.6931471805599453)


cdef inline double exp_negative(double x) noexcept nogil:
    """exp(x) for x <= 709 or NaN. Results below 3.3e-308 are 0: subnormal arithmetic is slow."""
    return 0.0 if x < -708.0 else exp_normal(x, True)


cdef inline double exp(double x) noexcept nogil:
    cdef double safe = 710.0 if x > 710.0 else x
    safe = -746.0 if x < -746.0 else safe
    cdef double k = nearest(safe * 1.4426950408889634)
    # Two factors reach both the subnormals and overflow. A zero one avoids a slow underflow.
    cdef double half = nearest(0.5 * k)
    cdef double last = 0.0 if x < -746.0 else power_of_two(k - half)
    return (1.0 + _expm1_small(_reduced(safe, k))) * power_of_two(half) * last


cdef inline double expm1(double x) noexcept nogil:
    cdef double safe = 710.0 if x > 710.0 else x
    safe = -40.0 if x < -40.0 else safe
    cdef double k = nearest(safe * 1.4426950408889634)
    cdef double half = power_of_two(k - 1.0)
    cdef double value = 2.0 * (half * _expm1_small(_reduced(safe, k)) + (half - 0.5))
    return x if fabs(x) < 1e-17 else value


cdef inline double _log_deficit(double f) noexcept nogil:
    """f - log(1 + f) for 1 + f in [sqrt(1/2), sqrt(2)], by the series of atanh(f / (2 + f))."""
    cdef double s = f / (2.0 + f)
    cdef double z = s * s
    cdef double p = 0.14617807153417325
    p = p * z + 0.15331611722055008
    p = p * z + 0.1818289243253687
    p = p * z + 0.22222211089379496
    p = p * z + 0.28571428626253836
    p = p * z + 0.3999999999989889
    p = p * z + 0.666666666666667
    return s * (f - z * p)


cdef inline double _log_reduced(double f, double k) noexcept nogil:
    """k log 2 + log(1 + f)."""
    return k * 0.6931471805599453 + (f - _log_deficit(f))


cdef inline double _rounded_exponent(double x) noexcept nogil:
    """The k for which x / 2**k is in [sqrt(1/2), sqrt(2))."""
    return exponent_of(from_bits(to_bits(x) + 0x00095F619980C433ULL))


cdef inline double _rounded_mantissa(double x) noexcept nogil:
    cdef uint64_t bits = to_bits(x) + 0x00095F619980C433ULL
    return from_bits((bits & 0x000FFFFFFFFFFFFFULL) + 0x3FE6A09E667F3BCDULL)


cdef inline double log_normal(double x) noexcept nogil:
    """log(x) for a positive, finite x that is not subnormal."""
    return _log_reduced(_rounded_mantissa(x) - 1.0, _rounded_exponent(x))


cdef inline double _log_edges(double x, double value) noexcept nogil:
    """`value` if x is positive and finite, else log(x)."""
    value = value if x < INFINITY else x
    value = -INFINITY if x == 0.0 else value
    return NAN if x < 0.0 else value


cdef inline double log(double x) noexcept nogil:
    cdef double scaled = x * (18014398509481984.0 if x < 1e-300 else 1.0)
    cdef double k = _rounded_exponent(scaled) - (54.0 if x < 1e-300 else 0.0)
    return _log_edges(x, _log_reduced(_rounded_mantissa(scaled) - 1.0, k))


cdef inline double log1p_normal(double x, bint huge) noexcept nogil:
    """log1p(x) for a finite x > -1, which must be below 2**60 unless it may be `huge`."""
    cdef double u = 1.0 + x
    cdef double k = _rounded_exponent(u)
    # What rounding took from 1 + x goes back into the mantissa.
    cdef double lost = (x - (u - 1.0)) * power_of_two(-k) if not huge or k < 60.0 else 0.0
    cdef double value = _log_reduced((_rounded_mantissa(u) - 1.0) + lost, k)
    # The result has the sign of x, even if x is -0.
    return from_bits(to_bits(value) | (to_bits(x) & 0x8000000000000000ULL))


cdef inline double log1p(double x) noexcept nogil:
    return _log_edges(1.0 + x, log1p_normal(x, True))


cdef inline double log1p_exp_negative(double x) noexcept nogil:
    """log1p(exp(x)) for x <= 0 or NaN, within 4 ulp. Results below 3.3e-308 are 0.

    With exp(r) = (p + q) / (p - q), a Padé form, and log1p(u) = 2 atanh(u / (2 + u)), one division serves both.
    """
    cdef double safe = -708.0 if x < -708.0 else x
    cdef double k = nearest(safe * 1.4426950408889634)
    cdef double r = _reduced(safe, k)
    cdef double p = (0.0009917323289103598 * (r * r) + 0.11110779900388135) * (r * r) + 1.0
    cdef double q = ((3.304120585631883e-05 * (r * r) + 0.013887232835276228) * (r * r) + 0.5) * r
    cdef double top = (p + q) * (0.0 if x < -708.0 else power_of_two(k))
    cdef double s = top / ((p - q) + 0.5 * top)
    cdef double z = s * s
    cdef double zz = z * z
    cdef double even = 3.2178307840532703e-07 * zz + 4.120587912523529e-06
    cdef double odd = 7.875571648024813e-07 * zz + 1.8766204683054203e-05
    even = (even * zz + 8.878057181845579e-05) * zz + 0.00223214286536414
    odd = (odd * zz + 0.0004340275890220647) * zz + 0.01249999999986254
    return s + (s * z) * ((even * zz + 0.08333333333333372) + z * odd)


cdef inline double log1pmx(double x) noexcept nogil:
    """log(1 + x) - x for a finite x > -1, within 12 ulp: nothing cancels near 0."""
    cdef double k = _rounded_exponent(1.0 + x)
    cdef double f = x if k == 0.0 else _rounded_mantissa(1.0 + x) - 1.0
    return (k * 0.6931471805599453 + (f - x)) - _log_deficit(f)
