# Checked access to NumPy arrays. Typed memoryviews would cost a microsecond per argument and call.

cimport numpy as cnp


cdef inline void* get_array_data(cnp.ndarray array, int kind, Py_ssize_t size, bint written) except NULL:
    """The data of a C-contiguous, native array of the NumPy type `kind` with `size` entries."""
    if (
        array is None
        or not cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), kind)
        or not (cnp.PyArray_ISCARRAY(array) if written else cnp.PyArray_ISCARRAY_RO(array))
        or cnp.PyArray_SIZE(array) != size
    ):
        raise ValueError(f"the core needs a contiguous array of {size} entries of NumPy type {kind}")
    return cnp.PyArray_DATA(array)


cdef inline const double* get_input_pointer(cnp.ndarray array, Py_ssize_t size) except NULL:
    return <const double*>get_array_data(array, cnp.NPY_DOUBLE, size, False)


cdef inline double* get_output_pointer(cnp.ndarray array, Py_ssize_t size) except NULL:
    return <double*>get_array_data(array, cnp.NPY_DOUBLE, size, True)
