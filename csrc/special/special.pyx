"""Float64 ufuncs that SciPy lacks: the log odds of gamma, beta and Student t cdfs, and derivatives.

Each gives NaN for NaN or invalid arguments, and raises no floating-point warning.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, M_LN2, M_PI, NAN, asinh, copysign, fabs, floor, fmax, fmin, sin, sinh, sqrt, tan

from vecmath cimport exp, expm1, log, log1p, log1pmx

import numpy as np

cdef extern from "<fenv.h>" nogil:
    int FE_ALL_EXCEPT
    int feclearexcept(int)

cnp.import_array()
cnp.import_ufunc()

include "polygamma.pxi"
include "densities.pxi"
include "fractions.pxi"
include "series.pxi"
include "quadrature.pxi"
include "tails.pxi"
include "logits.pxi"
include "quantiles.pxi"

ctypedef double (*UnaryFunction)(double) noexcept nogil
ctypedef double (*BinaryFunction)(double, double) noexcept nogil
ctypedef double (*TernaryFunction)(double, double, double) noexcept nogil
ctypedef double (*QuaternaryFunction)(double, double, double, double) noexcept nogil


cdef inline double* get_element(char** args, const cnp.npy_intp* steps, int operand, cnp.npy_intp i) noexcept nogil:
    return <double*>(args[operand] + i * steps[operand])


cdef void run_unary(char** args, const cnp.npy_intp* size, const cnp.npy_intp* steps, void* function) noexcept nogil:
    cdef cnp.npy_intp i
    for i in range(size[0]):
        get_element(args, steps, 1, i)[0] = (<UnaryFunction>function)(get_element(args, steps, 0, i)[0])
    feclearexcept(FE_ALL_EXCEPT)


cdef void run_binary(char** args, const cnp.npy_intp* size, const cnp.npy_intp* steps, void* function) noexcept nogil:
    cdef cnp.npy_intp i
    for i in range(size[0]):
        get_element(args, steps, 2, i)[0] = (<BinaryFunction>function)(
            get_element(args, steps, 0, i)[0], get_element(args, steps, 1, i)[0]
        )
    feclearexcept(FE_ALL_EXCEPT)


cdef void run_ternary(char** args, const cnp.npy_intp* size, const cnp.npy_intp* steps, void* function) noexcept nogil:
    cdef cnp.npy_intp i
    for i in range(size[0]):
        get_element(args, steps, 3, i)[0] = (<TernaryFunction>function)(
            get_element(args, steps, 0, i)[0], get_element(args, steps, 1, i)[0], get_element(args, steps, 2, i)[0]
        )
    feclearexcept(FE_ALL_EXCEPT)


cdef void run_quaternary(
    char** args, const cnp.npy_intp* size, const cnp.npy_intp* steps, void* function
) noexcept nogil:
    cdef cnp.npy_intp i
    for i in range(size[0]):
        get_element(args, steps, 4, i)[0] = (<QuaternaryFunction>function)(
            get_element(args, steps, 0, i)[0], get_element(args, steps, 1, i)[0],
            get_element(args, steps, 2, i)[0], get_element(args, steps, 3, i)[0],
        )
    feclearexcept(FE_ALL_EXCEPT)


cdef void run_digamma(char** args, const cnp.npy_intp* size, const cnp.npy_intp* steps, void* function) noexcept nogil:
    """A vectorised loop for contiguous, positive arguments. Each value equals that of the scalar loop."""
    cdef const double* x = <double*>args[0]
    cdef double* out = <double*>args[1]
    cdef cnp.npy_intp i, count = size[0], negative_count = 0
    if steps[0] == 8 and steps[1] == 8:
        for i in range(count):
            negative_count += x[i] < 0.0
        if negative_count == 0:
            for i in range(count):
                out[i] = compute_positive_digamma(x[i])
            feclearexcept(FE_ALL_EXCEPT)
            return
    run_unary(args, size, steps, function)


# NumPy keeps pointers into these tables.
cdef cnp.PyUFuncGenericFunction[32] LOOPS
cdef void* FUNCTIONS[32]
cdef char[5] TYPES = [cnp.NPY_DOUBLE, cnp.NPY_DOUBLE, cnp.NPY_DOUBLE, cnp.NPY_DOUBLE, cnp.NPY_DOUBLE]
cdef int ufunc_count = 0


cdef create_ufunc(char* name, int input_count, void* loop, void* function):
    global ufunc_count
    cdef int index = ufunc_count
    ufunc_count += 1
    LOOPS[index], FUNCTIONS[index] = <cnp.PyUFuncGenericFunction>loop, function
    return cnp.PyUFunc_FromFuncAndData(
        &LOOPS[index], &FUNCTIONS[index], TYPES, 1, input_count, 1, cnp.PyUFunc_None, name, NULL, 0
    )


digamma = create_ufunc("digamma", 1, <void*>run_digamma, <void*>compute_digamma)
trigamma = create_ufunc("trigamma", 1, <void*>run_unary, <void*>compute_trigamma)
digamma_difference = create_ufunc("digamma_difference", 2, <void*>run_binary, <void*>compute_digamma_difference)
gamma_density = create_ufunc("gamma_density", 2, <void*>run_binary, <void*>compute_gamma_density)
beta_density = create_ufunc("beta_density", 3, <void*>run_ternary, <void*>compute_beta_density)
student_density = create_ufunc("student_density", 2, <void*>run_binary, <void*>compute_student_density)
gammainc_logit = create_ufunc("gammainc_logit", 2, <void*>run_binary, <void*>compute_gammainc_logit)
gammainc_logit_da = create_ufunc("gammainc_logit_da", 3, <void*>run_ternary, <void*>compute_gammainc_logit_da)
gammainc_logit_dx = create_ufunc("gammainc_logit_dx", 3, <void*>run_ternary, <void*>compute_gammainc_logit_dx)
betainc_logit = create_ufunc("betainc_logit", 3, <void*>run_ternary, <void*>compute_betainc_logit)
betainc_logit_da = create_ufunc("betainc_logit_da", 4, <void*>run_quaternary, <void*>compute_betainc_logit_da)
betainc_logit_db = create_ufunc("betainc_logit_db", 4, <void*>run_quaternary, <void*>compute_betainc_logit_db)
betainc_logit_dt = create_ufunc("betainc_logit_dt", 4, <void*>run_quaternary, <void*>compute_betainc_logit_dt)
betainc_logit_inverse = create_ufunc(
    "betainc_logit_inverse", 3, <void*>run_ternary, <void*>compute_betainc_logit_inverse
)
stdtr_logit = create_ufunc("stdtr_logit", 2, <void*>run_binary, <void*>compute_stdtr_logit)
stdtr_logit_ddf = create_ufunc("stdtr_logit_ddf", 3, <void*>run_ternary, <void*>compute_stdtr_logit_ddf)
stdtr_logit_dt = create_ufunc("stdtr_logit_dt", 3, <void*>run_ternary, <void*>compute_stdtr_logit_dt)
