"""Expands a table's values to a model's inputs, by a plan with one entry for each input."""

cimport cython
cimport numpy as cnp
from libc.math cimport isnan, sqrt

import numpy as np

cnp.import_array()

# An input is `(clip(value, low, high) - start) * slope`, where `fill` stands in for a gap. `SOFT`
# then makes that `gain * y / sqrt(1 + softness * y²)`. `GAP` flags a gap, and `LEVEL` the value
# `fill`. Each is less its `origin`, or is 0 if the value at `clock` is beyond `last`.
cpdef enum:
    STRAIGHT, SOFT, GAP, LEVEL

cdef struct Entry:
    int kind, source, clock
    double fill, low, high, start, slope, gain, softness, origin, last

ENTRY = np.dtype(
    [(name, np.intc) for name in "kind source clock".split()]
    + [(name, float) for name in "fill low high start slope gain softness origin last".split()],
    align=True,
)


@cython.cdivision(True)
cdef inline double input_of(const Entry *entry, double value) noexcept nogil:
    if entry.kind == GAP:
        return isnan(value) != 0
    if entry.kind == LEVEL:
        return value == entry.fill
    value = entry.fill if isnan(value) else value
    value = (min(max(value, entry.low), entry.high) - entry.start) * entry.slope
    if entry.kind == SOFT:
        return entry.gain * value / sqrt(1 + entry.softness * value * value)
    return value


@cython.boundscheck(False)
@cython.wraparound(False)
def expand(const double[:, ::1] values not None, cnp.ndarray plan not None):
    """From (rows, values) to (rows, entries of the plan)."""
    if cnp.PyArray_ITEMSIZE(plan) != sizeof(Entry) or not cnp.PyArray_ISCARRAY_RO(plan):
        raise TypeError(f"expected a contiguous plan; got {plan.dtype} values")
    cdef const Entry *entries = <const Entry *>cnp.PyArray_DATA(plan)
    cdef cnp.npy_intp[2] shape = [values.shape[0], cnp.PyArray_SIZE(plan)]
    cdef Py_ssize_t row, index, columns = values.shape[1]
    for index in range(shape[1]):
        if not (0 <= entries[index].source < columns and 0 <= entries[index].clock < columns):
            raise ValueError(f"expected a plan for {columns} values; got {plan[index]}")
    cdef cnp.ndarray inputs = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)
    cdef double *place = <double *>cnp.PyArray_DATA(inputs)
    cdef const Entry *entry
    with nogil:
        for row in range(shape[0]):
            for index in range(shape[1]):
                entry = entries + index
                place[0] = input_of(entry, values[row, entry.source]) - entry.origin
                if values[row, entry.clock] > entry.last:
                    place[0] = 0
                place += 1
    return inputs
