from cmlp.libcmlp cimport cmlp_config, cmlp_host, cmlp_info, cmlp_scaler, cmlp_type


cdef double rate_from(object rate) except? -2
cdef object view_extensions(tuple extensions, cmlp_host *host)
cdef object fill_config(cmlp_config *config, dict settings)
cdef dict describe(cmlp_config config, cmlp_info info)
cdef object describe_scaler(cmlp_scaler scaler, cmlp_type dtype)
