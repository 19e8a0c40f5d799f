# The likelihood product. A sum of logarithms is the logarithm of a product, kept as (1 + excess) *
# 2**exponent. Leaving out the 1 keeps terms such as log1p(1e-15) exact, and splitting off the exponent
# prevents overflow. Each term is written as offset + log1p(excess) with excess >= 0.

cdef struct Product:
    double excess
    double offset
    uint64_t irregular  # Its top bit is set if some term does not have the form above.


cdef struct Factors:
    double** a
    double** b
    const double* scale  # The third operand of SUM_LOG1P_SQUARE.


cdef inline Product get_factor(int code, Factors f, Py_ssize_t t, Py_ssize_t j) noexcept nogil:
    cdef Product term
    cdef double a = f.a[t][0 if code == SUM_LOG1P_SQUARE else j], gap
    term.offset, term.irregular = 0.0, 0
    if code == SUM_LOG1P_SQUARE:
        term.excess = apply_formula(SCALED_SQUARE, a, f.b[0][j], f.scale[j])
    elif code == SUM_LOG1P:
        term.excess, term.irregular = a, to_bits(a)
    elif code == SUM_LOG:
        term.excess, term.offset = mantissa_of(a) - 1.0, exponent_of(a)
        # Zero and subnormals borrow from the top bit; infinity and NaN carry into it.
        term.irregular = (to_bits(a) - (1ULL << 52)) | (to_bits(a) + (1ULL << 52))
    else:
        gap = -fabs(a if code == SUM_SOFTPLUS else a - f.b[t][j])
        term.offset = get_larger(a, 0.0 if code == SUM_SOFTPLUS else f.b[t][j])
        term.excess = 0.0 if gap < -708.0 else exp_normal(gap, False)
    return term


cdef inline double compound_excess(double a, double b) noexcept nogil:
    """(1 + a) (1 + b) - 1."""
    return (a + b) + a * b


cdef inline Product multiply_products(Product a, Product b) noexcept nogil:
    a.excess, a.offset = compound_excess(a.excess, b.excess), a.offset + b.offset
    a.irregular |= b.irregular
    return a


cdef inline Product multiply_four(int code, Factors f, Py_ssize_t t, Py_ssize_t j) noexcept nogil:
    return multiply_products(
        multiply_products(get_factor(code, f, t, j), get_factor(code, f, t + 1, j)),
        multiply_products(get_factor(code, f, t + 2, j), get_factor(code, f, t + 3, j)),
    )


cdef enum:
    # What may be wrong with a running product, as bits.
    LARGE = 1
    IRREGULAR = 2


cdef inline int multiply_rows(
    int code, bint is_group, Factors f, Py_ssize_t t, out_t out, out_t offset, in_t excess
) noexcept nogil:
    """Take in a group of rows, or row t."""
    cdef Py_ssize_t j
    cdef Product terms
    cdef uint64_t irregular = 0, large = 0
    for j in range(LANES):
        if is_group:
            terms = multiply_products(multiply_four(code, f, 0, j), multiply_four(code, f, 4, j))
        else:
            terms = get_factor(code, f, t, j)
        out[j] = compound_excess(excess[j], terms.excess)
        if code == SUM_LOG or code >= SUM_SOFTPLUS:
            offset[j] = terms.offset if is_group else offset[j] + terms.offset
        irregular |= terms.irregular
        # The top bit is set from 2**257 on, and for NaN.
        large |= to_bits(out[j]) | (to_bits(out[j]) + (0x300ULL << 52))
    return (large >> 63) * LARGE | (irregular >> 63) * IRREGULAR


cdef bint split_exponents(out_t excess, out_t exponent, in_t product) noexcept nogil:
    """Keep a large product, unless it is infinite or NaN."""
    cdef Py_ssize_t j
    cdef double shift
    cdef uint64_t irregular = 0
    for j in range(LANES):
        irregular |= to_bits(1.0 if product[j] < INFINITY else -1.0)
    if irregular >> 63:
        return False
    for j in range(LANES):
        # Above 2**64 the 1 no longer counts, and the excess is the product itself.
        shift = get_larger(exponent_of(product[j]) - 64.0, 0.0)
        excess[j] = product[j] * power_of_two(-shift)
        exponent[j] += shift
    return True


cdef void start_product(out_t excess, out_t exponent, in_t scale) noexcept nogil:
    """An infinite scale does not distribute over a sum, so its product starts as NaN and is never used."""
    cdef Py_ssize_t j
    for j in range(LANES):
        excess[j], exponent[j] = 0.0 if fabs(scale[j]) < INFINITY else NAN, 0.0


cdef void finish_product(out_t total, in_t excess, in_t exponent, in_t scale) noexcept nogil:
    cdef Py_ssize_t j
    cdef double term
    for j in range(LANES):
        term = scale[j] * (log1p_normal(excess[j], True) + exponent[j] * 0.6931471805599453)
        total[j] += term if fabs(scale[j]) < INFINITY else 0.0


cdef bint has_one_scale(const Frame* f, const Operand* o, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t t, size = sizeof(double) * (1 if o.mode == CONSTANT else LANES)
    for t in range(first + 1, first + count):
        if memcmp(get_address(f, o, first), get_address(f, o, t), size):
            return False
    return True


cdef inline void multiply_group(
    const Frame* f, const Operand* o, int code, Factors factors, Py_ssize_t first, Py_ssize_t count, in_t scale
) noexcept nogil:
    """Take `count` rows of the tile into the running product, or else straight into the total."""
    cdef double products[2][LANES]
    cdef double offset[LANES]
    cdef double* total = get_accumulator(f, o, 0)
    cdef double* excess = get_address(f, o + 2, 0)
    cdef const double* product = excess
    cdef Py_ssize_t t, j
    cdef int faults = 0
    if count == GROUP:
        faults, product = multiply_rows(code, True, factors, 0, products[0], offset, excess), products[0]
    else:
        memset(offset, 0, LANES * sizeof(double))
        for t in range(count):
            faults |= multiply_rows(code, False, factors, t, products[t & 1], offset, product)
            product = products[t & 1]
    if not faults:
        for j in range(LANES):
            excess[j] = product[j]
    if faults & IRREGULAR or (faults and not split_exponents(excess, excess + LANES, product)):
        add_termwise(f, code, o, o + 3, first, count)
    elif code == SUM_LOG:
        for j in range(LANES):
            excess[LANES + j] += offset[j]
    elif code >= SUM_SOFTPLUS:
        for j in range(LANES):
            total[j] += scale[j] * offset[j]


cdef inline void multiply_tile(const Frame* f, const Operand* o, int code) noexcept nogil:
    cdef Tile a, b
    cdef double buffer[LANES]
    cdef double* excess = get_address(f, o + 2, 0)
    cdef const double* scale = get_lanes(f, o + 1, 0, buffer)
    cdef Factors factors = Factors(&a.rows[0], &b.rows[0], NULL)
    cdef Py_ssize_t group, first, count
    # With a scale for each row, each group is a product of its own.
    cdef bint varies = o[1].row_stride or o[1].column_stride
    if code == SUM_LOG1P_SQUARE:
        get_addresses(f, o + 3, a.rows)
        b.rows[0], factors.scale = get_address(f, o + 4, 0), get_address(f, o + 5, 0)
    else:
        open_tile(f, o + 3, &a)
    if code == SUM_LOGADDEXP:
        open_tile(f, o + 4, &b)
    for group in range((f.row_count + GROUP - 1) // GROUP):
        first = group * GROUP
        count = min(f.row_count - first, <Py_ssize_t>GROUP)
        if varies:
            if not has_one_scale(f, o + 1, first, count):
                add_termwise(f, code, o, o + 3, first, count)
                continue
            scale = get_lanes(f, o + 1, first, buffer)
        if varies or (f.is_first and first == 0):
            start_product(excess, excess + LANES, scale)
        factors.a, factors.b = &a.rows[first], &b.rows[first if code == SUM_LOGADDEXP else 0]
        multiply_group(f, o, code, factors, first, count, scale)
        if varies or (f.is_last and first + count == f.row_count):
            finish_product(get_accumulator(f, o, 0), excess, excess + LANES, scale)


cdef void run_product(const Frame* f, const Operand* o, int code) noexcept nogil:
    if code == SUM_LOG:
        multiply_tile(f, o, SUM_LOG)
    elif code == SUM_LOG1P:
        multiply_tile(f, o, SUM_LOG1P)
    elif code == SUM_LOG1P_SQUARE:
        multiply_tile(f, o, SUM_LOG1P_SQUARE)
    elif code == SUM_SOFTPLUS:
        multiply_tile(f, o, SUM_SOFTPLUS)
    else:
        multiply_tile(f, o, SUM_LOGADDEXP)
