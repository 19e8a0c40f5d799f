# Rows of a data matrix times a vector of unknowns, and the transposed product that its gradient needs.

cdef enum:
    # More rows would push their entries out of the 16 registers of AVX2.
    PANEL = 2
    TRANSPOSED_PANEL = 4


cdef inline void multiply_panel(out_t out, const double** rows, in_t x, int columns, bint is_first) noexcept nogil:
    """PANEL rows of the matrix times up to four columns, so that each load serves several products."""
    cdef double entries[PANEL][4]
    cdef double value
    cdef Py_ssize_t j, t, k
    for t in range(PANEL):
        for k in range(columns):
            entries[t][k] = rows[t][k]
        rows[t] += columns
    for j in range(LANES):
        for t in range(PANEL):
            value = entries[t][0] * x[j] if is_first else out[t * LANES + j] + entries[t][0] * x[j]
            for k in range(1, columns):
                value += entries[t][k] * x[k * LANES + j]
            out[t * LANES + j] = value


cdef inline const double* get_matrix_row(
    const Frame* f, const Operand* o, Py_ssize_t t, Py_ssize_t columns
) noexcept nogil:
    """Past the end of the tile, its last row."""
    return f.constants[o.base] + get_element(f, o, min(t, f.row_count - 1)) * columns


cdef void run_dot(const Frame* f, const Operand* o, Py_ssize_t columns) noexcept nogil:
    cdef const double* x = get_address(f, o + 2, 0)
    cdef const double* rows[PANEL]
    cdef double* tile = get_address(f, o, 0)
    cdef double* out
    cdef Py_ssize_t panel, t, k, head = (columns - 1) % 4 + 1
    for panel in range((f.row_count + PANEL - 1) // PANEL):
        out = tile + panel * PANEL * LANES
        for t in range(PANEL):
            rows[t] = get_matrix_row(f, o + 1, panel * PANEL + t, columns)
        if head == 1:
            multiply_panel(out, rows, x, 1, True)
        elif head == 2:
            multiply_panel(out, rows, x, 2, True)
        elif head == 3:
            multiply_panel(out, rows, x, 3, True)
        else:
            multiply_panel(out, rows, x, 4, True)
        for k in range(head, columns, 4):
            multiply_panel(out, rows, x + k * LANES, 4, False)


cdef inline void add_transposed_panel(
    out_t out, const double** rows, Py_ssize_t first, int columns, in_t a, in_t b, in_t c, in_t d
) noexcept nogil:
    """Add the products of four rows' values a to d with up to four columns of the matrix, from column `first`."""
    cdef double entries[4][TRANSPOSED_PANEL]
    cdef Py_ssize_t j, t, k
    for k in range(columns):
        for t in range(TRANSPOSED_PANEL):
            entries[k][t] = rows[t][first + k]
    for j in range(LANES):
        for k in range(columns):
            out[k * LANES + j] = (
                ((out[k * LANES + j] + entries[k][0] * a[j]) + entries[k][1] * b[j]) + entries[k][2] * c[j]
            ) + entries[k][3] * d[j]


cdef void run_dot_transposed(const Frame* f, const Operand* o, Py_ssize_t columns) noexcept nogil:
    cdef Tile values
    cdef double zeros[LANES]
    cdef const double* rows[TRANSPOSED_PANEL]
    cdef double* out = get_accumulator(f, o, 0)
    cdef double** x
    cdef Py_ssize_t panel, t, k, head = columns % 4
    cdef Py_ssize_t panel_count = (f.row_count + TRANSPOSED_PANEL - 1) // TRANSPOSED_PANEL
    open_tile(f, o + 2, &values)
    for t in range(f.row_count, panel_count * TRANSPOSED_PANEL):
        memset(zeros, 0, sizeof(zeros))
        values.rows[t] = zeros
    for panel in range(panel_count):
        x = values.rows + panel * TRANSPOSED_PANEL
        for t in range(TRANSPOSED_PANEL):
            rows[t] = get_matrix_row(f, o + 1, panel * TRANSPOSED_PANEL + t, columns)
        if head == 1:
            add_transposed_panel(out, rows, 0, 1, x[0], x[1], x[2], x[3])
        elif head == 2:
            add_transposed_panel(out, rows, 0, 2, x[0], x[1], x[2], x[3])
        elif head == 3:
            add_transposed_panel(out, rows, 0, 3, x[0], x[1], x[2], x[3])
        for k in range(head, columns, 4):
            add_transposed_panel(out + k * LANES, rows, k, 4, x[0], x[1], x[2], x[3])
