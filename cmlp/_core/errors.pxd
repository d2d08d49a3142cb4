from cmlp.libcmlp cimport cmlp_config, cmlp_fault, cmlp_finding, cmlp_status


cdef int fail(cmlp_status status, str expected, object got) except -1
cdef int fail_on_settings(cmlp_status status, str expected, dict settings) except -1
cdef int fail_on_file(cmlp_status status, str expected, int cause, object path,
                      const char *missing) except -1
cdef int fail_on_derivative(cmlp_status status, str expected, object extension,
                            cmlp_finding found) except -1
cdef int fail_on_data(cmlp_status status, str expected, const cmlp_config *config, cmlp_fault fault,
                      size_t rows, tuple given, tuple names) except -1
