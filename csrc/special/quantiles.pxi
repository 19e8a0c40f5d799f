# The inverse of the beta log odds. SciPy's inverse is NaN in far tails, and inaccurate for some large shapes.

cdef double compute_betainc_logit_inverse(double a, double b, double logit) noexcept nogil:
    """The t at which betainc_logit(a, b, t) is `logit`, by Newton's method, with bisection as a safeguard."""
    if not are_valid_beta_shapes(a, b):
        return NAN
    if not is_interior(logit):
        return logit
    cdef double t = log(a) - log(b), lower = -1e308, upper = 1e308, last_step = INFINITY, value, step, candidate
    cdef int iteration
    for iteration in range(MAX_TERMS):
        value = compute_betainc_logit(a, b, t)
        if value == logit:
            break
        lower, upper = (t, upper) if value < logit else (lower, t)
        step = (logit - value) / compute_betainc_logit_dt(a, b, t, value)
        candidate = t + step
        if fabs(logit - value) < 1e-9 and lower <= candidate <= upper:
            return candidate  # The error after this step is of the order of the square of the residual.
        if not (lower < candidate < upper and fabs(step) < 0.5 * last_step):
            if candidate == t:
                break
            # Bisection on a logarithmic scale, or doubling while one side is unbounded.
            if lower == -1e308 or upper == 1e308:
                candidate = t + copysign(fmin(1.0 + fabs(t), 1e306), logit - value)
            elif upper - lower > 2.0:
                candidate = sinh(0.5 * (asinh(lower) + asinh(upper)))
            if not lower < candidate < upper or upper - lower <= 2.0:
                candidate = 0.5 * lower + 0.5 * upper
            if not lower < candidate < upper:
                break
        last_step, t = fabs(candidate - t), candidate
    return t
