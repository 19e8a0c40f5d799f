# Kernels work on blocks of LANES consecutive particles. setup.py builds the evaluator a second time with
# STEELYARD_NARROW, for runs with few particles. Its tiles are longer, to amortise the dispatch over as much work.

cdef extern from *:
    """
    #ifdef STEELYARD_NARROW
    #define STEELYARD_LANES 16
    #define STEELYARD_TILE 32
    #define STEELYARD_CHUNK 16
    #else
    #define STEELYARD_LANES 128
    #define STEELYARD_TILE 8
    #define STEELYARD_CHUNK 32
    #endif
    """
    enum:
        LANES "STEELYARD_LANES"
        # The rows of data that one instruction in a loop processes.
        TILE "STEELYARD_TILE"
        # The C compiler unrolls loops over this many lanes.
        CHUNK "STEELYARD_CHUNK"

cdef enum:
    # Random streams are defined on blocks of this size.
    WIDE_LANES = 128
