# Vector forms of the SciPy functions that likelihoods spend their time in. Each takes a row whose values are
# all ordinary, and leaves any other to SciPy's own loop. Short loops overlap better than one long one.

cdef enum Special:
    NOT_SPECIAL, GAMMALN, BETALN, NDTR, LOG_NDTR

SPECIAL = {special.gammaln: GAMMALN, special.betaln: BETALN, special.ndtr: NDTR, special.log_ndtr: LOG_NDTR}


cdef inline double sum_stirling_series(double y) noexcept nogil:
    """log Γ(y) - (y - 1/2) log y + y - log(2π) / 2 for y >= 8, by Abramowitz and Stegun 6.1.40."""
    cdef double r = 1.0 / y
    cdef double s = r * r, p = -3617.0 / 122400.0
    p = ((p * s + 1.0 / 156.0) * s - 691.0 / 360360.0) * s + 1.0 / 1188.0
    p = ((p * s - 1.0 / 1680.0) * s + 1.0 / 1260.0) * s - 1.0 / 360.0
    return r * (p * s + 1.0 / 12.0)


cdef void compute_gammaln(out_t out, in_t x) noexcept nogil:
    """Within 1e-14, or 3 ulp if that is more. Below 8 it uses Γ(x) = Γ(x + 8) / (x (x + 1) ... (x + 7))."""
    cdef double y[LANES]
    cdef double rising[LANES]
    cdef double u
    cdef Py_ssize_t j
    for j in range(LANES):
        u = x[j] * (x[j] + 7.0)
        y[j] = x[j] + 8.0 if x[j] < 8.0 else x[j]
        rising[j] = (u * (u + 6.0)) * ((u + 10.0) * (u + 12.0)) if x[j] < 8.0 else 1.0
    for j in range(LANES):
        out[j] = (y[j] - 0.5) * (log_normal(y[j]) - 1.0)
    for j in range(LANES):
        out[j] -= log_normal(rising[j])
    for j in range(LANES):
        u = out[j] + (sum_stirling_series(y[j]) + 0.4189385332046727)
        out[j] = 0.0 if (x[j] == 1.0) | (x[j] == 2.0) else u


cdef void compute_betaln(out_t out, in_t a, in_t b) noexcept nogil:
    cdef double both[LANES]
    cdef double terms[2][LANES]
    cdef Py_ssize_t j
    for j in range(LANES):
        both[j] = a[j] + b[j]
    compute_gammaln(out, a)
    compute_gammaln(terms[0], b)
    compute_gammaln(terms[1], both)
    for j in range(LANES):
        out[j] += terms[0][j] - terms[1][j]


cdef inline double compute_scaled_tail(double y) noexcept nogil:
    """(t + 5) Φ(-t) exp(t² / 2), where y = (t - 5) / (t + 5). A Chebyshev fit."""
    cdef double s = y * y
    cdef double odd = -1.4191921893751352e-10, even = -7.842796363645234e-10
    odd, even = odd * s + 1.3221029627910637e-09, even * s + 9.268659037032018e-09
    odd, even = odd * s - 7.068045654003209e-09, even * s - 6.740161179773142e-08
    odd, even = odd * s + 3.875330922438858e-08, even * s + 4.334561019475896e-07
    odd, even = odd * s - 3.337060350836233e-07, even * s - 2.768861633372952e-06
    odd, even = odd * s + 3.979457180792064e-06, even * s + 1.66808435196405e-05
    odd, even = odd * s - 4.9762364675076814e-05, even * s - 5.937558516344092e-05
    odd, even = odd * s + 0.0005448989774454366, even * s - 0.0007978694284287862
    odd, even = odd * s - 0.002993376760347635, even * s + 0.02079506680331947
    odd, even = odd * s - 0.06911863870695671, even * s + 0.16502036617018967
    odd, even = odd * s - 0.31353315667128584, even * s + 0.49530561596998063
    odd, even = odd * s - 0.6653825028900568, even * s + 0.769193049750063
    return even + y * odd


cdef void compute_ndtr(out_t out, in_t z, bint logarithm) noexcept nogil:
    """Φ(z) or its logarithm, to within the effect of rounding z²."""
    cdef double ratio[LANES]
    cdef double tail[LANES]
    cdef Py_ssize_t j
    for j in range(LANES):
        ratio[j] = 1.0 / (fabs(z[j]) + 5.0)
        tail[j] = (fabs(z[j]) - 5.0) * ratio[j]
    for j in range(LANES):
        ratio[j] *= compute_scaled_tail(tail[j])
    for j in range(LANES):
        tail[j] = exp_negative(-0.5 * z[j] * z[j]) * ratio[j]
    if not logarithm:
        for j in range(LANES):
            out[j] = tail[j] if z[j] < 0.0 else 1.0 - tail[j]
        return
    # One log1p serves both sides. What ratio - 1 loses is nothing beside z² / 2.
    for j in range(LANES):
        tail[j] = ratio[j] - 1.0 if z[j] < 0.0 else -tail[j]
    for j in range(LANES):
        out[j] = log1p_normal(tail[j], False) - (0.5 * z[j] * z[j] if z[j] < 0.0 else 0.0)


cdef bint run_special(const Frame* f, const Operand* o, int kind, Py_ssize_t t) noexcept nogil:
    """Whether row t's values were ordinary, and so have been computed."""
    cdef double buffers[2][LANES]
    cdef double* out = get_address(f, o, t)
    cdef const double* x = get_lanes(f, o + 1, t, buffers[0])
    cdef const double* y = x
    if kind == BETALN:
        y = get_lanes(f, o + 2, t, buffers[1])
    if kind == GAMMALN and are_all_between(x, 1e-300, 1e150):
        compute_gammaln(out, x)
    elif kind == BETALN and are_all_between(x, 1e-300, 1e4) and are_all_between(y, 1e-300, 1e4):
        compute_betaln(out, x, y)
    elif kind >= NDTR and are_all_between(x, -1e12, 1e12):
        compute_ndtr(out, x, kind == LOG_NDTR)
    else:
        return False
    return True
