"""Kernels on weighted particles.

Weights come as `raw, shift`: log weights and their maximum, or weights of at most 1 and None.
"""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset

from arrays cimport get_array_data, get_input_pointer, get_output_pointer
from vecmath cimport exp, exp_negative, expm1, in_t, log, log1p, nearest, out_t, to_bits

import numpy as np

cnp.import_array()

include "blocks.pxi"
include "log_sums.pxi"
include "moments.pxi"
include "binning.pxi"
include "resampling.pxi"
include "psis.pxi"
