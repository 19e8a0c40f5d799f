"""Hamiltonian Monte Carlo for CHAINS chains at once, one in each vector lane.

A state is a C-ordered matrix with a row for each coordinate and a column for each chain. The chains share a metric
and a number of leapfrog steps, so that one call of the model gives all their gradients.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, NAN, ceil, fabs, floor, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from arrays cimport get_array_data, get_input_pointer, get_output_pointer
from block cimport LANES
from draws cimport draw_normal, draw_uniform
from threefry cimport Stream
from vecmath cimport exp, in_t, out_t

import numpy

cnp.import_array()

cdef enum:
    CHAINS = 16
    # One call of the generator gives this many rows.
    ROWS_PER_DRAW = 8

CHAIN_COUNT = CHAINS

include "metric.pxi"
include "leapfrog.pxi"
