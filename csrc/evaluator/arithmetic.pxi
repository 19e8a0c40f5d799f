# Elementwise instructions: a scalar formula each, and one loop around them all.

cdef inline double logaddexp(double a, double b) noexcept nogil:
    return (a if a > b else b) + log1p_exp_negative(0.0 if a == b else -fabs(a - b))


cdef inline double expit(double x) noexcept nogil:
    cdef double small = exp(-fabs(x))
    return (small if x < 0.0 else 1.0) / (1.0 + small)


cdef inline double multiply_masked(double a, double b) noexcept nogil:
    """0 if either factor is, even if the other is NaN."""
    cdef double product = a * b if a != 0.0 else 0.0
    return product if b != 0.0 else 0.0


cdef inline double apply_formula(int code, double a, double b, double c) noexcept nogil:
    """`code` is a constant wherever this is inlined, so only one branch remains."""
    if code == COPY:
        return a
    if code == ADD:
        return a + b
    if code == SUB:
        return a - b
    if code == MUL:
        return a * b
    if code == DIV:
        return a / b
    if code == TIMES:
        return 0.0 if (a == 0.0) & (b == b) else a * b
    if code == MASKED_MUL:
        return multiply_masked(a, b)
    if code == MASKED_MUL_ADD:
        return c + multiply_masked(a, b)
    if code == MUL_ADD:
        return c + a * b
    if code == MUL_SUB:
        return c - a * b
    if code == SCALED_DIFFERENCE:
        return (a - b) * c
    if code == SCALED_SQUARE:
        return ((a - b) * c) * ((a - b) * c)
    if code == NEG:
        return -a
    if code == ABS:
        return fabs(a)
    if code == FLOOR:
        return floor(a)
    if code == SQUARE:
        return a * a
    if code == SQRT:
        return sqrt(a)
    if code == EXP:
        return exp(a)
    if code == EXPM1:
        return expm1(a)
    if code == LOG:
        return log(a)
    if code == LOG1P:
        return log1p(a)
    if code == LOGADDEXP:
        return logaddexp(a, b)
    if code == EXPIT:
        return expit(a)
    if code == MIN:
        return a if (a < b) | (a != a) else b
    if code == MAX:
        return a if (a > b) | (a != a) else b
    if code == LT:
        return 1.0 if a < b else 0.0
    if code == LE:
        return 1.0 if a <= b else 0.0
    if code == EQ:
        return 1.0 if a == b else 0.0
    if code == NE:
        return 1.0 if a != b else 0.0
    if code == AND:
        return (1.0 if a != 0.0 else 0.0) if b != 0.0 else 0.0
    if code == OR:
        return (1.0 if a != 0.0 else 0.0) if b == 0.0 else 1.0
    return b if a != 0.0 else c  # WHERE


cdef inline bint are_all_between(in_t a, double lower, double upper) noexcept nogil:
    cdef int64_t inside = -1
    cdef Py_ssize_t j
    for j in range(LANES):
        inside &= -<int64_t>((a[j] > lower) & (a[j] < upper))
    return inside != 0


cdef inline bint map_ordinary(int code, out_t out, in_t a) noexcept nogil:
    """Edge cases take half the time of exp and log, so a row that has none goes without them."""
    cdef Py_ssize_t j
    cdef double lower = -708.0 if code == EXP else 1e-300 if code == LOG else -1.0
    if not are_all_between(a, lower, 708.0 if code == EXP else 1e18):
        return False
    for j in range(LANES):
        if code == EXP:
            out[j] = exp_normal(a[j], True)
        else:
            out[j] = log_normal(a[j]) if code == LOG else log1p_normal(a[j], False)
    return True


cdef inline void map_row(int code, int constants, out_t out, in_t a, in_t b, in_t c) noexcept nogil:
    """`constants` has a bit for each operand that is one number, which then stays in a processor register."""
    cdef Py_ssize_t j, k
    if (code == EXP or code == LOG or code == LOG1P) and not constants and map_ordinary(code, out, a):
        return
    for k in range(LANES // CHUNK):
        for j in range(k * CHUNK, (k + 1) * CHUNK):
            out[j] = apply_formula(
                code, a[0 if constants & 1 else j], b[0 if constants & 2 else j], c[0 if constants & 4 else j]
            )


cdef struct Addresses:
    # Of the result and of each operand, for each row of the tile.
    double* rows[4][TILE]
    Py_ssize_t row_count


cdef inline void map_rows(const Addresses* x, int code, int constants) noexcept nogil:
    cdef Py_ssize_t t
    for t in range(x.row_count):
        map_row(
            code, constants, x.rows[0][t], x.rows[1][t],
            x.rows[2 if code >= ADD else 1][t], x.rows[3 if code >= WHERE else 1][t],
        )


cdef inline void map_by_first(const Addresses* x, const Operand* o, int code, int constants) noexcept nogil:
    if o[1].mode == CONSTANT:
        map_rows(x, code, constants | 1)
    else:
        map_rows(x, code, constants)


cdef inline void map_by_second(const Addresses* x, const Operand* o, int code, int constants) noexcept nogil:
    if code >= ADD and o[2].mode == CONSTANT:
        map_by_first(x, o, code, constants | 2)
    else:
        map_by_first(x, o, code, constants)


cdef inline void map_tile(const Addresses* x, const Operand* o, int code) noexcept nogil:
    if code >= WHERE and o[3].mode == CONSTANT:
        map_by_second(x, o, code, 4)
    else:
        map_by_second(x, o, code, 0)


cdef inline void map_among_four(const Addresses* x, const Operand* o, int code, int first) noexcept nogil:
    if code == first:
        map_tile(x, o, first)
    elif code == first + 1:
        map_tile(x, o, first + 1)
    elif code == first + 2:
        map_tile(x, o, first + 2)
    else:
        map_tile(x, o, first + 3)


cdef inline void map_among_sixteen(const Addresses* x, const Operand* o, int code, int first) noexcept nogil:
    if code < first + 4:
        map_among_four(x, o, code, first)
    elif code < first + 8:
        map_among_four(x, o, code, first + 4)
    elif code < first + 12:
        map_among_four(x, o, code, first + 8)
    else:
        map_among_four(x, o, code, first + 12)


cdef void run_elementwise(const Frame* f, const Operand* o, int code) noexcept nogil:
    """Turns `code` into a constant, so that the C compiler makes one loop for each formula."""
    cdef Addresses x
    x.row_count = f.row_count
    get_addresses(f, o, x.rows[0])
    get_addresses(f, o + 1, x.rows[1])
    if code >= ADD:
        get_addresses(f, o + 2, x.rows[2])
    if code >= WHERE:
        get_addresses(f, o + 3, x.rows[3])
    if code < 16:
        map_among_sixteen(&x, o, code, 0)
    elif code < 32:
        map_among_sixteen(&x, o, code, 16)
    elif SUM > 32:
        map_among_sixteen(&x, o, code, 32)
