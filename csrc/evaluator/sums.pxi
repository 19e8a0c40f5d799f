# Sums over rows. A lane takes in a group of rows at once, as a tree, so that its terms never leave the
# processor's registers and do not wait for each other.

cdef enum:
    GROUP = 8

cdef struct Tile:
    # An operand's lanes for each row of the tile, and buffers for those of a constant.
    double* rows[TILE]
    double buffers[TILE][LANES]


cdef void open_tile(const Frame* f, const Operand* o, Tile* tile) noexcept nogil:
    cdef Py_ssize_t t
    if o.mode != CONSTANT:
        get_addresses(f, o, tile.rows)
        return
    for t in range(f.row_count):
        tile.rows[t] = tile.rows[0] if t and not o.row_stride else get_lanes(f, o, t, tile.buffers[t])


cdef inline double get_larger(double a, double b) noexcept nogil:
    return a if a > b else b


cdef struct Addends:
    double total
    double max_exponent  # in magnitude


cdef inline Addends get_addend(
    int code, bint constant, double** scale, double** a, Py_ssize_t t, Py_ssize_t j
) noexcept nogil:
    cdef Addends term
    if code == SUM_MASKED:
        term.total = multiply_masked(scale[t][0 if constant else j], a[t][j])
    else:
        term.total = scale[t][0 if constant else j] * (exp_normal(a[t][j], False) if code == SUM_EXP else a[t][j])
    term.max_exponent = fabs(a[t][j])
    return term


cdef inline Addends add_two(Addends a, Addends b) noexcept nogil:
    a.total, a.max_exponent = a.total + b.total, get_larger(a.max_exponent, b.max_exponent)
    return a


cdef inline Addends add_four(
    int code, bint constant, double** scale, double** a, Py_ssize_t t, Py_ssize_t j
) noexcept nogil:
    return add_two(
        add_two(get_addend(code, constant, scale, a, t, j), get_addend(code, constant, scale, a, t + 1, j)),
        add_two(get_addend(code, constant, scale, a, t + 2, j), get_addend(code, constant, scale, a, t + 3, j)),
    )


cdef inline bint add_rows(
    int code, bint constant, bint is_group, out_t out, in_t total, double** scale, double** a
) noexcept nogil:
    """Take in a group of rows, or one. Returns whether the result is valid."""
    cdef Py_ssize_t j
    cdef Addends terms
    cdef uint64_t irregular = 0
    for j in range(LANES):
        if is_group:
            terms = add_two(add_four(code, constant, scale, a, 0, j), add_four(code, constant, scale, a, 4, j))
        else:
            terms = get_addend(code, constant, scale, a, 0, j)
        out[j] = total[j] + terms.total
        if code == SUM_EXP:
            irregular |= to_bits(1.0 if terms.max_exponent <= 708.0 else -1.0)
    return not irregular >> 63


cdef void add_termwise(
    const Frame* f, int code, const Operand* o, const Operand* terms, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """total += scale * term, row by row, with formulas that hold for any value."""
    cdef double buffers[3][LANES]
    cdef double row[LANES]
    cdef double zero = 0.0
    cdef double* total = get_accumulator(f, o, 0)
    cdef const double* a
    cdef const double* scale
    cdef Py_ssize_t t, j
    for t in range(first, first + count):
        a = get_lanes(f, terms, t, buffers[0])
        if code == SUM_LOG1P_SQUARE:
            map_row(SCALED_SQUARE, 0, buffers[1], a, get_address(f, terms + 1, 0), get_address(f, terms + 2, 0))
            a = buffers[1]
        if code == SUM_EXP:
            map_row(EXP, 0, row, a, a, a)
        elif code == SUM_LOG:
            map_row(LOG, 0, row, a, a, a)
        elif code < SUM_SOFTPLUS:
            map_row(LOG1P, 0, row, a, a, a)
        elif code == SUM_SOFTPLUS:
            map_row(LOGADDEXP, 2, row, a, &zero, a)
        else:
            map_row(LOGADDEXP, 0, row, a, get_lanes(f, terms + 1, t, buffers[1]), a)
        scale = get_lanes(f, o + 1, t, buffers[2])
        for j in range(LANES):
            total[j] += scale[j] * row[j]


cdef inline void add_tile(const Frame* f, const Operand* o, int code, bint constant) noexcept nogil:
    cdef Tile a
    cdef double* scales[TILE]
    cdef double sums[2][LANES]
    cdef double* total = get_accumulator(f, o, 0)
    cdef const double* result
    cdef bint valid
    cdef Py_ssize_t group, first, count, t
    open_tile(f, o + 2, &a)
    get_addresses(f, o + 1, scales)
    for group in range((f.row_count + GROUP - 1) // GROUP):
        first = group * GROUP
        count = min(f.row_count - first, <Py_ssize_t>GROUP)
        if count == GROUP:
            valid, result = add_rows(code, constant, True, sums[0], total, scales + first, a.rows + first), sums[0]
        else:
            valid, result = True, total
            for t in range(first, first + count):
                valid &= add_rows(code, constant, False, sums[t & 1], result, scales + t, a.rows + t)
                result = sums[t & 1]
        if valid:
            memcpy(total, result, LANES * sizeof(double))
        else:
            add_termwise(f, code, o, o + 2, first, count)


cdef inline void add_by_scale(const Frame* f, const Operand* o, int code) noexcept nogil:
    if o[1].mode == CONSTANT:
        add_tile(f, o, code, True)
    else:
        add_tile(f, o, code, False)


cdef void run_sum(const Frame* f, const Operand* o, int code) noexcept nogil:
    if code == SUM:
        add_by_scale(f, o, SUM)
    elif code == SUM_MASKED:
        add_by_scale(f, o, SUM_MASKED)
    else:
        add_by_scale(f, o, SUM_EXP)


cdef inline void add_masked_product(out_t total, bint constant, in_t scale, in_t a) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(LANES):
        total[j] += multiply_masked(scale[0 if constant else j], a[j])


cdef void run_scatter_add(const Frame* f, const Operand* o) noexcept nogil:
    cdef Tile a
    cdef double* totals[TILE]
    cdef double* scales[TILE]
    cdef Py_ssize_t t
    get_accumulators(f, o, totals)
    get_addresses(f, o + 1, scales)
    open_tile(f, o + 2, &a)
    if o[1].mode == CONSTANT:
        for t in range(f.row_count):
            add_masked_product(totals[t], True, scales[t], a.rows[t])
    else:
        for t in range(f.row_count):
            add_masked_product(totals[t], False, scales[t], a.rows[t])


cdef void run_cumulative_sum(const Frame* f, const Operand* o, Py_ssize_t length) noexcept nogil:
    cdef double total[LANES]
    cdef double* out
    cdef const double* source
    cdef Py_ssize_t t, k, j
    for t in range(f.row_count):
        out, source = get_address(f, o, t), get_address(f, o + 1, t)
        memset(total, 0, sizeof(total))
        for k in range(length):
            for j in range(LANES):
                total[j] += source[k * LANES + j]
            memcpy(out + k * LANES, total, sizeof(total))
