cimport numpy as cnp

from cmlp.libcmlp cimport cmlp_config, cmlp_data, cmlp_info, cmlp_matrix, cmlp_type


cdef struct Samples:
    cmlp_data data
    bint is_sample
    double y, weight


cdef bint is_event(object x) except -1
cdef cnp.ndarray readable(object values, str name)
cdef object view_inputs(object x, const cmlp_config *config, cmlp_matrix *view, bint *is_sample)
cdef tuple view_samples(object x, object y, object weights, const cmlp_config *config,
                        Samples *view)
cdef cnp.ndarray view_subset(object rows, cmlp_data *data)
cdef cnp.ndarray new_result(size_t rows, size_t columns, bint is_sample, cmlp_type dtype)
cdef cnp.ndarray new_flat(cmlp_info info, cmlp_type dtype)
cdef void *writable(object out, size_t rows, size_t columns, bint is_sample, cmlp_type dtype,
                    tuple sources) except NULL
cdef cnp.ndarray copy_of(const void *values, size_t count, cmlp_type dtype)
