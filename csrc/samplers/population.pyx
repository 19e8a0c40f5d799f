"""The per-particle work of the samplers: temperatures, mixture proposals, Metropolis moves and mode search.

A population is a C-ordered matrix with one column for each particle, and a multiple of LANES columns.
"""

cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, M_PI, fabs, lgamma, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from arrays cimport get_input_pointer, get_output_pointer
from block cimport LANES
from draws cimport draw_gamma, draw_normal, draw_uniform
from threefry cimport Stream
from vecmath cimport exp, exp_negative, in_t, log, log1p, out_t

import numpy

cnp.import_array()

include "rows.pxi"
include "tempering.pxi"
include "precision.pxi"
include "skew.pxi"
include "student.pxi"
include "steps.pxi"
include "refit.pxi"
include "mixture.pxi"
include "quasi_newton.pxi"
