# Instructions that move values in and out of the registers: arrays, tables, draws and library calls.

cdef inline double* get_array_address(const Frame* f, const Operand* o, Py_ssize_t t) noexcept nogil:
    cdef const StridedArray* array = f.arrays + o.base
    return array.data + get_element(f, o, t) * array.element_stride + f.first_particle * array.particle_stride


cdef void run_load(const Frame* f, const Operand* o) noexcept nogil:
    cdef const double* source
    cdef double* out
    cdef Py_ssize_t t, j, stride = f.arrays[o[1].base].particle_stride
    for t in range(f.row_count):
        out, source = get_address(f, o, t), get_array_address(f, o + 1, t)
        if stride == 1 and f.particle_count == LANES:
            memcpy(out, source, LANES * sizeof(double))
        elif stride == 0:
            for j in range(LANES):
                out[j] = source[0]
        else:
            for j in range(f.particle_count):
                out[j] = source[j * stride]
            for j in range(f.particle_count, LANES):
                out[j] = out[0]


cdef void run_store(const Frame* f, const Operand* o) noexcept nogil:
    cdef double buffer[LANES]
    cdef const double* source
    cdef double* out
    cdef Py_ssize_t t, j, stride = f.arrays[o.base].particle_stride
    for t in range(f.row_count):
        out, source = get_array_address(f, o, t), get_lanes(f, o + 1, t, buffer)
        if stride == 1 and f.particle_count == LANES:
            for j in range(LANES):
                out[j] = source[j]
        else:
            for j in range(f.particle_count):
                out[j * stride] = source[j]


cdef void run_gather(const Frame* f, const Operand* o, Py_ssize_t size) noexcept nogil:
    cdef double buffer[LANES]
    cdef bint shared = o[1].mode == CONSTANT
    cdef const double* table = get_address(f, o + 1, 0)
    cdef const double* index
    cdef double* out
    cdef Py_ssize_t t, j, row
    for t in range(f.row_count):
        out, index = get_address(f, o, t), get_lanes(f, o + 2, t, buffer)
        for j in range(LANES):
            row = <Py_ssize_t>index[j] if 0.0 <= index[j] < size else 0
            out[j] = table[row if shared else row * LANES + j] if row == index[j] else NAN


cdef void run_gather_transposed(const Frame* f, const Operand* o, Py_ssize_t size) noexcept nogil:
    cdef double buffers[2][LANES]
    cdef double* table = get_accumulator(f, o, 0)
    cdef const double* index
    cdef const double* value
    cdef Py_ssize_t t, j, row
    for t in range(f.row_count):
        index, value = get_lanes(f, o + 1, t, buffers[0]), get_lanes(f, o + 2, t, buffers[1])
        for j in range(LANES):
            row = <Py_ssize_t>index[j] if 0.0 <= index[j] < size else 0
            table[row * LANES + j] += value[j] if row == index[j] else 0.0


cdef void run_ufunc(const Frame* f, const Operand* o, const Ufunc* ufunc) noexcept nogil:
    cdef char* args[OPERANDS]
    cdef Py_ssize_t strides[OPERANDS]
    cdef Py_ssize_t t, k, lanes = LANES
    for t in range(f.row_count):
        if ufunc.special and run_special(f, o, ufunc.special, t):
            continue
        # Some loops advance `args`, so it is refilled for each call.
        for k in range(ufunc.input_count):
            args[k] = <char*>get_address(f, o + k + 1, t)
            strides[k] = 0 if o[k + 1].mode == CONSTANT else sizeof(double)
        args[ufunc.input_count], strides[ufunc.input_count] = <char*>get_address(f, o, t), sizeof(double)
        ufunc.loop(args, &lanes, strides, ufunc.data)


cdef void run_draw(const Frame* f, const Operand* o, int code) noexcept nogil:
    cdef double buffers[2][LANES]
    cdef Stream stream = f.stream
    cdef const double* a = NULL
    cdef double* out
    cdef Py_ssize_t t
    stream.statement = o[1].base
    for t in range(f.row_count):
        stream.element = get_element(f, o + 1, t)
        out = get_address(f, o, t)
        if code >= GAMMA:
            a = get_lanes(f, o + 2, t, buffers[0])
        if code == UNIFORM:
            draw_uniform(&stream, out)
        elif code == NORMAL:
            draw_normal(&stream, out)
        elif code == GAMMA:
            draw_gamma(&stream, out, a)
        elif code == POISSON:
            draw_poisson(&stream, out, a)
        else:
            draw_binomial(&stream, out, a, get_lanes(f, o + 3, t, buffers[1]))
