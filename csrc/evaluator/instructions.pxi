# The table of instructions.
#
# A signature has a letter for each operand:
#   w  written                               a  accumulated into
#   v  any value                             r  a register that is the same for all rows
#   c  a constant                            e  an element of an array or of a random stream
#   m  a constant matrix with `immediate` columns
#   s  `immediate` consecutive registers     A  the same, accumulated into
#   t  the same, or as many constants        T  a written tile
#   p  the two tile registers of a running product
# The cost is roughly the time for one row and one wide block, in units of an addition.

# The elementwise codes come first, in order of their number of operands.
cdef enum Code:
    COPY, NEG, ABS, FLOOR, SQUARE, SQRT, EXP, EXPM1, LOG, LOG1P, EXPIT
    ADD, SUB, MUL, DIV, TIMES, MASKED_MUL, LOGADDEXP, MIN, MAX, LT, LE, EQ, NE, AND, OR
    WHERE, MUL_ADD, MUL_SUB, MASKED_MUL_ADD, SCALED_DIFFERENCE, SCALED_SQUARE
    SUM, SUM_MASKED, SUM_EXP, SUM_LOG, SUM_LOG1P, SUM_LOG1P_SQUARE, SUM_SOFTPLUS, SUM_LOGADDEXP
    DOT, DOT_TRANSPOSED, SCATTER_ADD, CUMULATIVE_SUM
    UNIFORM, NORMAL, GAMMA, POISSON, BINOMIAL
    LOAD, STORE, GATHER, GATHER_TRANSPOSED, UFUNC, LOOP, INNER_LOOP, END

# name: (code, signature, cost)
INSTRUCTIONS = {
    "copy": (COPY, "wv", 1),
    "neg": (NEG, "wv", 1),
    "abs": (ABS, "wv", 1),
    "floor": (FLOOR, "wv", 1),
    "square": (SQUARE, "wv", 1),
    "sqrt": (SQRT, "wv", 8),
    "exp": (EXP, "wv", 8),
    "expm1": (EXPM1, "wv", 8),
    "log": (LOG, "wv", 10),
    "log1p": (LOG1P, "wv", 10),
    "expit": (EXPIT, "wv", 12),
    "add": (ADD, "wvv", 1),
    "sub": (SUB, "wvv", 1),
    "mul": (MUL, "wvv", 1),
    "div": (DIV, "wvv", 6),
    "times": (TIMES, "wvv", 1),
    "masked_mul": (MASKED_MUL, "wvv", 1),  # 0 if either factor is
    "logaddexp": (LOGADDEXP, "wvv", 18),
    "min": (MIN, "wvv", 1),
    "max": (MAX, "wvv", 1),
    "lt": (LT, "wvv", 1),
    "le": (LE, "wvv", 1),
    "eq": (EQ, "wvv", 1),
    "ne": (NE, "wvv", 1),
    "and": (AND, "wvv", 1),
    "or": (OR, "wvv", 1),
    "where": (WHERE, "wvvv", 1),
    "mul_add": (MUL_ADD, "wvvv", 1),  # c + a b
    "mul_sub": (MUL_SUB, "wvvv", 1),  # c - a b
    "masked_mul_add": (MASKED_MUL_ADD, "wvvv", 1),
    "scaled_difference": (SCALED_DIFFERENCE, "wvvv", 1),  # (a - b) c
    "scaled_square": (SCALED_SQUARE, "wvvv", 1),  # ((a - b) c)^2
    "sum": (SUM, "avv", 1),  # total += scale * a, and likewise below
    "sum_masked": (SUM_MASKED, "avv", 1),
    "sum_exp": (SUM_EXP, "avv", 6),
    "sum_log": (SUM_LOG, "avpv", 2),
    "sum_log1p": (SUM_LOG1P, "avpv", 1),
    "sum_log1p_square": (SUM_LOG1P_SQUARE, "avpcrr", 2),  # of log1p(((a - b) c)^2)
    "sum_softplus": (SUM_SOFTPLUS, "avpv", 8),
    "sum_logaddexp": (SUM_LOGADDEXP, "avpvv", 8),
    "dot": (DOT, "Tms", 1),
    "dot_transposed": (DOT_TRANSPOSED, "Amv", 1),
    "scatter_add": (SCATTER_ADD, "avv", 2),  # each row's own total += masked_mul(a, b)
    "cumulative_sum": (CUMULATIVE_SUM, "ss", 1),
    "uniform": (UNIFORM, "we", 10),
    "normal": (NORMAL, "we", 25),
    "gamma": (GAMMA, "wev", 70),
    "poisson": (POISSON, "wev", 100),
    "binomial": (BINOMIAL, "wevv", 120),
    "load": (LOAD, "we", 1),
    "store": (STORE, "ev", 2),
    "gather": (GATHER, "wtv", 10),  # table[index], with an index for each lane
    "gather_transposed": (GATHER_TRANSPOSED, "Avv", 10),  # table[index] += value
    "ufunc": (UFUNC, "wvvvvv", 250),  # `immediate` is the ufunc, which may take fewer operands
    # `immediate` is the length. A loop's operand gives its accumulators, `row_stride` of them from `base`.
    "loop": (LOOP, "", 0),
    "inner_loop": (INNER_LOOP, "", 0),
    "end": (END, "", 0),
}

cdef int[END + 1] COSTS
for _code, _, _cost in INSTRUCTIONS.values():
    COSTS[_code] = _cost


cdef inline Py_ssize_t get_cost(const Instruction* instruction) noexcept nogil:
    if instruction.code == DOT or instruction.code == DOT_TRANSPOSED:
        return 1 + instruction.immediate // 3
    return instruction.immediate if instruction.code == CUMULATIVE_SUM else COSTS[instruction.code]
