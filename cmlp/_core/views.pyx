"""Describes users' data to the C library without copying it. NumPy's C API is used throughout, as
one memoryview argument would cost more than a small network's whole step.

Each `view_` function returns the object that owns the memory, which must outlive the view.
"""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.pycapsule cimport PyCapsule_CheckExact, PyCapsule_GetName, PyCapsule_GetPointer
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memcpy

from cmlp.libcmlp cimport *

import numpy as np

from cmlp._base.arrays import as_real_array, as_row_numbers, as_sparse_rows, is_sparse

cnp.import_array()

cdef extern from "Python.h":
    Py_ssize_t PyNumber_AsSsize_t(object, void *on_overflow) except? -1  # NULL clips


cdef int element_type(cnp.ndarray array) noexcept:
    """The array's cmlp_type, or -1 if C cannot read it as it is."""
    cdef int number = cnp.PyArray_TYPE(array)
    if not cnp.PyArray_ISBEHAVED_RO(array):
        return -1
    if number == cnp.NPY_FLOAT:
        return CMLP_FLOAT32
    if number == cnp.NPY_DOUBLE:
        return CMLP_FLOAT64
    if number > cnp.NPY_ULONGLONG:
        return -1
    cdef int size = cnp.PyArray_ITEMSIZE(array)
    cdef int signed_type = (
        CMLP_INT8 if size == 1 else CMLP_INT16 if size == 2 else CMLP_INT32 if size == 4
        else CMLP_INT64
    )
    return signed_type + (not cnp.PyTypeNum_ISSIGNED(number))


cdef inline bint is_real_scalar(object value) noexcept:
    if isinstance(value, (int, float, cnp.floating, cnp.unsignedinteger)):
        return True
    return isinstance(value, cnp.signedinteger) and not cnp.is_timedelta64_object(value)


cdef inline double as_double(object scalar) except? -1:
    """An integer beyond float64 becomes infinite, which the C library then refuses."""
    if type(scalar) is float:
        return scalar
    try:
        return scalar
    except OverflowError:
        return INFINITY


cdef cnp.ndarray from_list(list values, str name):
    """One sample's floats and ints are read here, in a fraction of the time that NumPy takes."""
    cdef Py_ssize_t count = len(values), i
    cdef cnp.ndarray array = new_result(1, count, True, CMLP_FLOAT64)
    for i in range(count):
        value = values[i]
        if type(value) is not float and type(value) is not int:
            return as_real_array(values, name)
        (<double *>cnp.PyArray_DATA(array))[i] = as_double(value)
    return array


cdef cnp.ndarray readable(object values, str name):
    if cnp.PyArray_CheckExact(values) and element_type(<cnp.ndarray>values) >= 0:
        return <cnp.ndarray>values
    return from_list(<list>values, name) if type(values) is list else as_real_array(values, name)


cdef inline void view_array(cnp.ndarray array, bint is_row, cmlp_matrix *view) noexcept:
    """One axis is a row if `is_row`, and else a column. Three or more match no shape."""
    cdef int axes = cnp.PyArray_NDIM(array)
    cdef cnp.npy_intp *shape = cnp.PyArray_DIMS(array)
    cdef cnp.npy_intp *strides = cnp.PyArray_STRIDES(array)
    view.values = cnp.PyArray_DATA(array)
    view.type = <cmlp_type>element_type(array)
    view.starts = NULL
    view.rows = 1
    view.columns = axes == 1 or (axes == 0 and is_row)
    view.row_stride = 0
    view.column_stride = cnp.PyArray_ITEMSIZE(array)
    if axes == 2 or (axes == 1 and not is_row):
        view.rows, view.row_stride = shape[0], strides[0]
    if axes == 2 or (axes == 1 and is_row):
        view.columns, view.column_stride = shape[axes - 1], strides[axes - 1]


cdef inline void view_row(const double *values, size_t columns, cmlp_matrix *view) noexcept:
    view.values, view.type, view.starts = values, CMLP_FLOAT64, NULL
    view.rows, view.columns = 1, columns
    view.row_stride, view.column_stride = columns * sizeof(double), sizeof(double)


cdef double lone_number(object value) except? -1:
    """For the rarer kinds: NumPy's booleans, arrays without axes, fractions."""
    array = as_real_array(value, "x")
    if array.ndim:
        raise TypeError
    return array


cdef bint is_event(object x) except -1:
    """Whether this is one sparse sample, {index: value}. SciPy's DOK matrices are dicts too."""
    return type(x) is dict or (isinstance(x, dict) and not is_sparse(x))


cdef object view_dict(dict event, size_t inputs, cmlp_matrix *view):
    cdef Py_ssize_t count = len(event), k = 0
    cdef bytes memory = PyBytes_FromStringAndSize(NULL, 16 * count + 24)
    cdef int64_t *starts = <int64_t *>((<uintptr_t><char *>memory + 7) & ~<uintptr_t>7)
    cdef int64_t *indices = starts + 2
    cdef double *values = <double *>(indices + count)
    for index, value in event.items():
        if k == count:  # a key's or value's own code has changed the dict
            raise RuntimeError("the sparse sample changed while it was read")
        try:
            indices[k] = PyNumber_AsSsize_t(index, NULL)
            values[k] = as_double(value) if is_real_scalar(value) else lone_number(value)
        except (TypeError, ValueError):
            raise TypeError(
                f"expected a sparse sample as {{input index: number}}; got {index!r}: {value!r}. "
                "For features with names, see cmlp.river"
            ) from None
        k += 1
    starts[0], starts[1] = 0, k
    view_row(values, inputs, view)
    view.starts, view.indices, view.index_type, view.stored = starts, indices, CMLP_INT64, k
    return memory


cdef object view_sparse(object matrix, cmlp_matrix *view):
    cdef cnp.ndarray starts, indices, values
    parts = starts, indices, values = as_sparse_rows(matrix)
    view_array(values, True, view)
    view.rows, view.columns = len(starts) - 1, matrix.shape[-1]
    view.starts, view.indices = cnp.PyArray_DATA(starts), cnp.PyArray_DATA(indices)
    view.index_type = <cmlp_type>element_type(indices)
    view.stored = min(len(indices), len(values))
    return parts


cdef bint ends_in_image(cnp.ndarray array, int axes, const cmlp_config *config) noexcept:
    """Whether the last `axes` axes are the network's image, which has 3, or 2 with one channel."""
    cdef int leading = cnp.PyArray_NDIM(array) - axes
    if leading != 0 and leading != 1:
        return False
    cdef size_t *shape = <size_t *>cnp.PyArray_DIMS(array) + leading
    return (
        shape[0] == config.height and shape[1] == config.width
        and shape[0] * shape[1] * (shape[2] if axes == 3 else 1) == config.inputs
    )


cdef cnp.ndarray flatten_images(cnp.ndarray array, const cmlp_config *config):
    """One image becomes one sample, and many become rows. Anything else is left as it is."""
    cdef int axes = cnp.PyArray_NDIM(array)
    if axes < 2 or (axes == 2 and <size_t>cnp.PyArray_DIM(array, 1) == config.inputs):
        return array
    cdef cnp.npy_intp[2] shape = [cnp.PyArray_DIM(array, 0), <cnp.npy_intp>config.inputs]
    cdef cnp.PyArray_Dims flat
    cdef int image_axes
    for image_axes in range(2, 4):
        if ends_in_image(array, image_axes, config):
            flat.len = 1 + axes - image_axes
            flat.ptr = &shape[2 - flat.len]
            return cnp.PyArray_Newshape(array, &flat, cnp.NPY_CORDER)
    return array


cdef object view_inputs(object x, const cmlp_config *config, cmlp_matrix *view, bint *is_sample):
    if not cnp.PyArray_CheckExact(x) and type(x) is not list:
        if is_event(x):
            is_sample[0] = True
            return view_dict(x if type(x) is dict else dict(x), config.inputs, view)
        if is_sparse(x):
            is_sample[0] = x.ndim == 1
            return view_sparse(x, view)
    cdef cnp.ndarray array = readable(x, "x")
    if config.height:
        array = flatten_images(array, config)
    is_sample[0] = cnp.PyArray_NDIM(array) == 1
    view_array(array, is_sample[0], view)
    return array


cdef inline object view_targets(
    object values, str name, bint is_sample, cmlp_matrix *view, double *scalar
):
    """For y and sample_weight. One sample's lone number is kept in `scalar`."""
    if is_sample and is_real_scalar(values):
        scalar[0] = as_double(values)
        view_row(scalar, 1, view)
        return None
    cdef cnp.ndarray array = readable(values, name)
    view_array(array, is_sample, view)
    return array


cdef tuple view_samples(object x, object y, object weights, const cmlp_config *config,
                        Samples *view):
    view.data.weights.values = view.data.subset = NULL
    view.data.checked = False
    x = view_inputs(x, config, &view.data.x, &view.is_sample)
    y = view_targets(y, "y", view.is_sample, &view.data.y, &view.y)
    if weights is not None:
        weights = view_targets(
            weights, "sample_weight", view.is_sample, &view.data.weights, &view.weight
        )
    return x, y, weights


cdef cnp.ndarray view_subset(object rows, cmlp_data *data):
    cdef cnp.ndarray subset = as_row_numbers(rows, data.x.rows)
    data.subset, data.subset_size = <int64_t *>cnp.PyArray_DATA(subset), len(subset)
    return subset


cdef cnp.ndarray new_result(size_t rows, size_t columns, bint is_sample, cmlp_type dtype):
    cdef cnp.npy_intp[2] shape = [<cnp.npy_intp>rows, <cnp.npy_intp>columns]
    cdef int number = cnp.NPY_FLOAT if dtype == CMLP_FLOAT32 else cnp.NPY_DOUBLE
    return cnp.PyArray_SimpleNew(2 - is_sample, &shape[is_sample], number)


cdef cnp.ndarray new_flat(cmlp_info info, cmlp_type dtype):
    return new_result(1, info.parameters, True, dtype)


cdef void *writable(object out, size_t rows, size_t columns, bint is_sample, cmlp_type dtype,
                    tuple sources) except NULL:
    """The memory of `out`, if a result can be written there as it is."""
    if not cnp.PyArray_Check(out):
        raise TypeError(f"expected out to be a NumPy array; got {type(out).__name__}")
    cdef cnp.ndarray array = <cnp.ndarray>out
    cdef cnp.npy_intp *shape = cnp.PyArray_DIMS(array)
    if not (
        element_type(array) == <int>dtype
        and cnp.PyArray_ISCARRAY(array)
        and cnp.PyArray_NDIM(array) == 2 - is_sample
        and <size_t>shape[1 - is_sample] == columns
        and (is_sample or <size_t>shape[0] == rows)
    ):
        wanted = tuple([rows, columns][is_sample:])
        flags = ("" if out.flags.writeable else "read-only ") + (
            "" if out.flags.c_contiguous else "non-contiguous "
        )
        precision = "float32" if dtype == CMLP_FLOAT32 else "float64"
        raise ValueError(
            f"expected out to be a writable, C-contiguous {precision} array of shape {wanted}; "
            f"got a {flags}{out.dtype} array of shape {out.shape}"
        )
    for source in sources:
        if type(source) is tuple:  # the arrays of a sparse matrix, with the values last
            source = (<tuple>source)[2]
        if cnp.PyArray_Check(source) and may_overlap(array, <cnp.ndarray>source):
            if np.shares_memory(array, source):
                raise ValueError("expected out to have memory of its own; it overlaps the data")
    return cnp.PyArray_DATA(array)


cdef inline bint may_overlap(cnp.ndarray out, cnp.ndarray source) noexcept:
    cdef char *start = cnp.PyArray_BYTES(out)
    cdef char *low = cnp.PyArray_BYTES(source)
    cdef char *high = low + cnp.PyArray_ITEMSIZE(source)
    cdef cnp.npy_intp reach
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(source)):
        reach = (cnp.PyArray_DIM(source, axis) - 1) * cnp.PyArray_STRIDE(source, axis)
        low += min(reach, 0)
        high += max(reach, 0)
    return low < start + cnp.PyArray_NBYTES(out) and start < high


cdef cnp.ndarray copy_of(const void *values, size_t count, cmlp_type dtype):
    cdef cnp.ndarray array = new_result(1, count, True, dtype)
    memcpy(cnp.PyArray_DATA(array), values, cnp.PyArray_NBYTES(array))
    return array


def open_capsule(capsule):
    """A capsule's address and name, or None for anything else."""
    if not PyCapsule_CheckExact(capsule):
        return None
    cdef const char *name = PyCapsule_GetName(capsule)
    address = <uintptr_t>PyCapsule_GetPointer(capsule, name)
    return address, name.decode(errors="replace") if name else None
