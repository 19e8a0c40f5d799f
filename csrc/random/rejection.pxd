# Rejection sampling across the lanes of a block, for distributions on the non-negative numbers.
#
# A sampler marks the lanes it wants drawn as PENDING, then proposes and tests for as long as it is asked:
#
#     start_trials(&trials)
#     while next_trials(&trials, stream, out):
#         for i in range(trials.count):
#             trials.value[i] = <a proposal from trials.proposal[i], or PENDING if trials.test[i] rejects it>
#
# A trial takes two words, so one call of the generator serves two. The first round tries every lane once;
# later rounds try each pending lane twice, with the lane as the position in the counter. A lane's draw
# therefore depends on no other lane's parameters.

from block cimport LANES
from libc.math cimport NAN
from libc.stdint cimport uint64_t
from threefry cimport Stream, random_words
from vecmath cimport in_t, out_t

cdef enum:
    PENDING = -1
    MOST_TRIALS = 2 * LANES
    # Attempts 0 and 1 are those of the plain Uniform and Normal draws.
    FIRST_ATTEMPT = 2
    # Every sampler accepts over 2/3 of its trials, so a lane runs out with probability below 1e-59.
    LAST_ATTEMPT = 64
    # Calls come in whole vectors: a scalar remainder would be slow and might round differently.
    CALLS_PER_VECTOR = 8


cdef struct Trials:
    # Trials i and i + calls share a call of the generator; count is 2 * calls.
    uint64_t proposal[MOST_TRIALS]
    uint64_t test[MOST_TRIALS]
    double value[MOST_TRIALS]
    uint64_t lane[LANES + CALLS_PER_VECTOR]
    Py_ssize_t pending, calls, count
    uint64_t attempt


cdef inline double pending_or_mean(double mean) noexcept nogil:
    """PENDING, unless every draw rounds to the mean. The variance must be at most the mean."""
    return PENDING if mean < 1e40 else mean


cdef inline void start_trials(Trials* trials) noexcept nogil:
    trials.attempt = FIRST_ATTEMPT - 1


cdef inline void _settle_first(Trials* trials, out_t out) noexcept nogil:
    cdef Py_ssize_t i, pending = 0
    for i in range(LANES):
        out[i] = trials.value[i] if out[i] < 0.0 else out[i]
    for i in range(LANES):
        trials.lane[pending] = i
        pending += out[i] < 0.0
    trials.pending = pending


cdef inline void _settle_retries(Trials* trials, out_t out) noexcept nogil:
    cdef Py_ssize_t i, pending = 0
    cdef double first, second
    for i in range(trials.calls):
        first, second = trials.value[i], trials.value[i + trials.calls]
        trials.value[i] = second if first < 0.0 else first
    for i in range(trials.pending):
        out[trials.lane[i]] = trials.value[i]
        trials.lane[pending] = trials.lane[i]
        pending += trials.value[i] < 0.0
    trials.pending = pending


cdef inline bint next_trials(Trials* trials, const Stream* stream, out_t out) noexcept nogil:
    """Moves the accepted values to `out` and draws the next round's words. False once no lane is pending."""
    cdef Py_ssize_t i, calls
    cdef uint64_t[4] words
    cdef uint64_t[2][LANES] second
    cdef uint64_t attempt = trials.attempt + 1
    cdef Stream s = stream[0]
    if trials.attempt < FIRST_ATTEMPT:
        trials.pending = LANES // 2
        for i in range(LANES // 2):
            trials.lane[i] = i
    elif trials.attempt == FIRST_ATTEMPT:
        _settle_first(trials, out)
    else:
        _settle_retries(trials, out)
    if trials.pending == 0 or attempt > LAST_ATTEMPT:
        for i in range(trials.pending):
            out[trials.lane[i]] = NAN
        return False

    for i in range(CALLS_PER_VECTOR):
        trials.lane[trials.pending + i] = trials.lane[0]
    calls = (trials.pending + CALLS_PER_VECTOR - 1) & -CALLS_PER_VECTOR
    for i in range(calls):
        random_words(s, trials.lane[i], attempt, words)
        trials.proposal[i], second[0][i] = words[0], words[1]
        trials.test[i], second[1][i] = words[2], words[3]
    # Clang would not vectorise the generator if it stored at the variable offset itself.
    for i in range(calls):
        trials.proposal[i + calls], trials.test[i + calls] = second[0][i], second[1][i]
    trials.attempt, trials.calls, trials.count = attempt, calls, 2 * calls
    return True


cdef inline const double* per_trial(const Trials* trials, in_t row, double* scratch) noexcept nogil:
    """A row of parameters in the order of the trials. `scratch` has room for MOST_TRIALS."""
    cdef Py_ssize_t i
    if trials.attempt == FIRST_ATTEMPT:
        return row
    for i in range(trials.calls):
        scratch[i] = scratch[i + trials.calls] = row[trials.lane[i]]
    return scratch
