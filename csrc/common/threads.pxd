# What the kernels need from OpenMP, in a form that also compiles without it.

cdef extern from *:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define STEELYARD_OPENMP 1
    #else
    #define STEELYARD_OPENMP 0
    #define omp_get_max_threads() 1
    #endif
    """
    bint OPENMP "STEELYARD_OPENMP"
    int omp_get_max_threads() noexcept nogil
