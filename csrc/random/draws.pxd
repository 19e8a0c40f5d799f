# Continuous random draws. Each fills a row of LANES values, and lane i depends only on the stream and on
# lane i of the parameters. Different distributions use different counters, so they may share a stream.
# Formulas are cut into short loops: the processor overlaps the iterations of a short loop only.

from block cimport LANES
from libc.math cimport NAN, sqrt
from libc.stdint cimport uint64_t
from rejection cimport (FIRST_ATTEMPT, MOST_TRIALS, PENDING, Trials, next_trials, pending_or_mean, per_trial,
                        start_trials)
from threefry cimport Stream, random_words, to_uniform
from vecmath cimport exp_negative, from_bits, in_t, inverse_sqrt, log1pmx, log_normal, out_t, to_bits


cdef inline void _fill_words(Stream s, uint64_t attempt, uint64_t* row) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint64_t[4] words
    for i in range(LANES // 4):
        random_words(s, i, attempt, words)
        row[i], row[i + LANES // 4] = words[0], words[1]
        row[i + LANES // 2], row[i + 3 * LANES // 4] = words[2], words[3]


cdef inline void draw_uniform(const Stream* s, out_t out) noexcept nogil:
    """Uniform on the open interval (0, 1)."""
    cdef Py_ssize_t i
    cdef uint64_t[LANES] words
    _fill_words(s[0], 0, words)
    for i in range(LANES):
        out[i] = to_uniform(words[i])


cdef inline double _sin_right_angles(double x) noexcept nogil:
    """sin(x pi / 2) for |x| <= 1/2."""
    cdef double z = x * x
    cdef double p = 5.633933781537854e-08
    p = p * z - 3.59864335298231e-06
    p = p * z + 0.0001604411507421909
    p = p * z - 0.004681754132340976
    p = p * z + 0.07969262624604301
    p = p * z - 0.6459640975062443
    return x * (p * z + 1.5707963267948966)


cdef inline double _cos_right_angles(double x) noexcept nogil:
    """cos(x pi / 2) for |x| <= 1/2."""
    cdef double z = x * x
    cdef double p = 4.6552961874867623e-07
    p = p * z - 2.520013526428479e-05
    p = p * z + 0.000919259950041661
    p = p * z - 0.02086348073494657
    p = p * z + 0.25366950789986475
    p = p * z - 1.2337005501361513
    return p * z + 1.0


cdef inline double _signed_by(double x, uint64_t word) noexcept nogil:
    """x or -x, by the lowest bit of `word`, which to_uniform does not use."""
    return from_bits(to_bits(x) ^ (word << 63))


cdef inline void _box_muller(const uint64_t* words, Py_ssize_t pairs, out_t out) noexcept nogil:
    """Normal pairs from words i and i + pairs. The smallest uniform, 2**-53, reaches 8.57 sd."""
    cdef Py_ssize_t i
    cdef double angle, sine, cosine, radius
    for i in range(pairs):
        out[i] = log_normal(to_uniform(words[i]))
    # cos +- sin is the point turned by 45 degrees into the first quadrant, and stretched by the sqrt(2)
    # that the radius lacks. Two signs then pick the quadrant.
    for i in range(pairs):
        radius = sqrt(-out[i])
        angle = to_uniform(words[i + pairs]) - 0.5
        sine, cosine = _sin_right_angles(angle), _cos_right_angles(angle)
        out[i] = _signed_by(radius * (cosine + sine), words[i])
        out[i + pairs] = _signed_by(radius * (cosine - sine), words[i + pairs])


cdef inline void draw_normal(const Stream* s, out_t out) noexcept nogil:
    """Standard Normal."""
    cdef uint64_t[LANES] words
    _fill_words(s[0], 1, words)
    _box_muller(words, LANES // 2, out)


# Marsaglia and Tsang (2000), "A simple method for generating gamma variables": with d = shape - 1/3, a
# Normal x and t = x / sqrt(9 d), propose d (1 + t)**3. Their test, without the terms that grow with d
# and cancel, is log u < 3 d R, where R = log(1 + t) - t + t**2 / 2 - t**3 / 3.

cdef inline void _propose_gamma(const Trials* trials, in_t shape, out_t t, out_t u) noexcept nogil:
    cdef Py_ssize_t i
    _box_muller(trials.proposal, trials.calls, t)
    for i in range(trials.count):
        t[i] *= inverse_sqrt(9.0 * shape[i] - 3.0)
        u[i] = to_uniform(trials.test[i])


cdef inline double _gamma_value(double d, double t) noexcept nogil:
    """d (1 + t)**3. The second form keeps the digits of a small t."""
    cdef double w = 1.0 + t
    return d * (w * w * w) if t < -0.25 else d + d * (t * (3.0 + t * (3.0 + t)))


cdef inline double _squeeze_gamma(double shape, double t, double u) noexcept nogil:
    """Accepts most of what the test accepts, as R >= -t**4 / (4 min(1, 1 + t)) and log u <= u - 1."""
    cdef double d = shape - 1.0 / 3.0, least = 1.0 + (t if t < 0.0 else 0.0)
    return _gamma_value(d, t) if 0.75 * d * (t * t) * (t * t) < (1.0 - u) * least else PENDING


cdef inline double _test_gamma(double shape, double t, double u) noexcept nogil:
    cdef double d = shape - 1.0 / 3.0
    cdef double log_ratio = 3.0 * d * (log1pmx(t) + t * t * (0.5 - t * (1.0 / 3.0)))
    return _gamma_value(d, t) if (t > -1.0) & (u < exp_negative(log_ratio)) else PENDING


cdef inline void draw_gamma(const Stream* s, out_t out, in_t shape) noexcept nogil:
    """Gamma with unit rate, for shape >= 1. Other shapes give NaN."""
    cdef Py_ssize_t i
    cdef Trials trials
    cdef double[LANES] first_t, first_u
    cdef double[MOST_TRIALS] t, u, scratch
    cdef const double* shapes
    for i in range(LANES):
        out[i] = pending_or_mean(shape[i]) if shape[i] >= 1.0 else NAN
    start_trials(&trials)
    next_trials(&trials, s, out)
    _propose_gamma(&trials, shape, first_t, first_u)
    for i in range(LANES):
        trials.value[i] = _squeeze_gamma(shape[i], first_t[i], first_u[i])
    while next_trials(&trials, s, out):
        shapes = per_trial(&trials, shape, scratch)
        _propose_gamma(&trials, shapes, t, u)
        if trials.attempt == FIRST_ATTEMPT + 1:
            # A proposal that missed the squeeze is still owed the test, ahead of any new one.
            for i in range(trials.calls):
                t[i], u[i] = first_t[trials.lane[i]], first_u[trials.lane[i]]
        for i in range(trials.count):
            trials.value[i] = _test_gamma(shapes[i], t[i], u[i])
