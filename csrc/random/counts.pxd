# Poisson and Binomial draws, a row of LANES at a time: inversion for small means and transformed
# rejection for large ones. Throughout, the Poisson is the Binomial in the limit p = 0 with the mean fixed.

from block cimport LANES
from draws cimport draw_uniform
from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.stdint cimport uint64_t
from rejection cimport MOST_TRIALS, PENDING, Trials, next_trials, pending_or_mean, per_trial, start_trials
from threefry cimport Stream, to_uniform
from vecmath cimport exp_negative, in_t, log1pmx, nearest, out_t, to_bits

cdef enum:
    # Inversion costs in proportion to the mean, and about as much as rejection at this one.
    LARGE_MEAN = 30
    # A count with a smaller mean exceeds this with probability below 1e-21.
    LAST_COUNT = 96
    STEPS = 4


cdef inline bint _any_between(in_t row, double low, double high) noexcept nogil:
    """Whether any lane is in [low, high)."""
    cdef Py_ssize_t i
    cdef uint64_t found = 0
    for i in range(LANES):
        found |= to_bits(high - row[i] if (row[i] >= low) & (row[i] < high) else 0.0)
    return found != 0


cdef inline void _invert(const Stream* s, out_t out, in_t mean, in_t odds, out_t mass) noexcept nogil:
    """Draws the lanes with a small mean. `mass` holds their P(0), and is overwritten.

    P(k) = P(k - 1) (slope / k - odds), where slope = (n + 1) odds = mean (1 + odds) + odds.
    """
    cdef Py_ssize_t i, j, k
    cdef double[LANES] left, slope
    cdef double[STEPS] inverse
    cdef double term, rest, count
    cdef bint small
    cdef uint64_t unfinished
    draw_uniform(s, left)
    for i in range(LANES):
        small = (mean[i] >= 0.0) & (mean[i] < LARGE_MEAN)
        # Shrinking u by more than the rounding error of the summed masses keeps it below their total.
        left[i] *= 1.0 - (mean[i] + 0.25) * 1.8e-15 if small else 0.0
        slope[i] = mean[i] * (1.0 + odds[i]) + odds[i]
        mass[i] = mass[i] if small else 0.0
        out[i] = 0.0 if small else out[i]
    for k in range(LAST_COUNT // STEPS):
        for j in range(STEPS):
            inverse[j] = 1.0 / <int>(k * STEPS + j + 1)
        unfinished = 0
        for i in range(LANES):
            term, rest, count = mass[i], left[i], out[i]
            for j in range(STEPS):
                rest -= term
                count += 1.0 if rest > 0.0 else 0.0
                term *= slope[i] * inverse[j] - odds[i]
            term = term if rest > 0.0 else 0.0
            mass[i], left[i], out[i] = term, rest, count
            unfinished |= to_bits(term)
        if not unfinished:
            break


cdef inline void _add_log_poisson(out_t total, in_t count, in_t excess, Py_ssize_t size) noexcept nogil:
    """Adds log(sqrt(2 pi mean) Poisson(count; mean)), given excess = count - mean.

    This is Stirling's series for Gamma(count + 1), arranged so that no large terms cancel. With a large
    mean, cutting it short changes no probability by as much as 1e-14.
    """
    cdef Py_ssize_t i
    cdef double[MOST_TRIALS] t
    cdef double inverse, z
    for i in range(size):
        inverse = 1.0 / (count[i] + 1.0)
        z = inverse * inverse
        t[i] = (-1.0 - excess[i]) * inverse
        total[i] -= 0.5 * t[i] + inverse * (1.0 / 12 - z * (1.0 / 360 - z * (1.0 / 1260)))
    for i in range(size):
        total[i] += (count[i] + 0.5) * log1pmx(t[i])


cdef inline void _try_count(Trials* trials, in_t mean, in_t n, in_t p, bint binomial) noexcept nogil:
    """Algorithm BTRS of Hörmann (1993), "The generation of binomial random variates", for p <= 1/2.

    A trial passes if level < hat exp(log_mass), where log_mass is log(sqrt(2 pi) sd P(count)) less
    about 1 / (12 n), by Binomial(k; n, p) = Poisson(k; n p) Poisson(n - k; n - n p) / Poisson(n; n).
    """
    cdef Py_ssize_t i, size = trials.count
    cdef double[MOST_TRIALS] count, excess, level, hat, log_mass
    cdef double probability, sd, a, b, u, reciprocal, rounded, step, max_count, value
    for i in range(size):
        probability = p[i] if binomial else 0.0
        sd = sqrt(mean[i] * (1.0 - probability))
        b = 1.15 + 2.53 * sd
        a = -0.0873 + 0.0248 * b + 0.01 * probability
        u = to_uniform(trials.proposal[i]) - 0.5
        reciprocal = 1.0 / (0.5 - fabs(u))
        # Working with the distance from the mean keeps its digits however large the mean is.
        rounded = nearest(mean[i])
        step = nearest((2.0 * a * reciprocal + b) * u + (mean[i] - rounded))
        count[i], excess[i] = rounded + step, step - (mean[i] - rounded)
        # The paper has 5.1 and divides by P(mode). 5.3 also covers sqrt(2 pi) sd P(mode), a little over 1.
        level[i] = to_uniform(trials.test[i]) * (2.83 * b + 5.3) * sd
        hat[i] = (a * reciprocal * reciprocal + b) * b
        log_mass[i] = 0.0
        max_count = n[i] if binomial else INFINITY
        trials.value[i] = count[i] if (count[i] >= 0.0) & (count[i] <= max_count) else PENDING
    _add_log_poisson(log_mass, count, excess, size)
    if binomial:
        for i in range(size):
            count[i], excess[i] = n[i] - count[i], -excess[i]
        _add_log_poisson(log_mass, count, excess, size)
    for i in range(size):
        value = trials.value[i]
        trials.value[i] = value if level[i] < exp_negative(log_mass[i]) * hat[i] else PENDING


cdef inline void draw_poisson(const Stream* s, out_t out, in_t rate) noexcept nogil:
    """Poisson. A negative rate gives NaN."""
    cdef Py_ssize_t i
    cdef double[LANES] odds, mass
    cdef double[MOST_TRIALS] scratch
    cdef Trials trials
    for i in range(LANES):
        out[i] = pending_or_mean(rate[i]) if rate[i] >= 0.0 else NAN
    if _any_between(rate, 0.0, LARGE_MEAN):
        for i in range(LANES):
            odds[i], mass[i] = 0.0, exp_negative(-rate[i])
        _invert(s, out, rate, odds, mass)
    if _any_between(rate, LARGE_MEAN, INFINITY):
        start_trials(&trials)
        while next_trials(&trials, s, out):
            _try_count(&trials, per_trial(&trials, rate, scratch), NULL, NULL, False)


cdef inline void draw_binomial(const Stream* s, out_t out, in_t n, in_t p) noexcept nogil:
    """Binomial. The result is NaN unless n is an integer and p is in [0, 1]."""
    cdef Py_ssize_t i
    cdef double[LANES] smaller_p, mean, odds, mass
    cdef double[3][MOST_TRIALS] scratch
    cdef Trials trials
    cdef double rounded, two_52 = 4503599627370496.0
    for i in range(LANES):
        # Doubles from 2**52 up are integers, so adding it rounds. 0 * n turns an infinite n into NaN.
        rounded = (n[i] + two_52) - two_52 if n[i] < two_52 else n[i] + 0.0 * n[i]
        smaller_p[i] = 1.0 - p[i] if p[i] > 0.5 else p[i]
        mean[i] = n[i] * smaller_p[i] if (rounded == n[i]) & (n[i] >= 0.0) & (smaller_p[i] >= 0.0) else NAN
        out[i] = pending_or_mean(mean[i])
    if _any_between(mean, 0.0, LARGE_MEAN):
        for i in range(LANES):
            mass[i] = n[i] * (log1pmx(-smaller_p[i]) - smaller_p[i])
        for i in range(LANES):
            odds[i], mass[i] = smaller_p[i] / (1.0 - smaller_p[i]), exp_negative(mass[i])
        _invert(s, out, mean, odds, mass)
    if _any_between(mean, LARGE_MEAN, INFINITY):
        start_trials(&trials)
        while next_trials(&trials, s, out):
            _try_count(
                &trials,
                per_trial(&trials, mean, scratch[0]),
                per_trial(&trials, n, scratch[1]),
                per_trial(&trials, smaller_p, scratch[2]),
                True,
            )
    for i in range(LANES):
        rounded = n[i] if out[i] > n[i] else out[i]
        out[i] = n[i] - rounded if p[i] > 0.5 else rounded
