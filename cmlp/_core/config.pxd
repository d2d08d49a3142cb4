from libc.stdint cimport uint64_t

from cmlp.libcmlp cimport cmlp_config, cmlp_host, cmlp_info, cmlp_scaler, cmlp_type


cdef extern from "base/setting.h":
    enum:
        FLAG_SETTING, INTEGER_SETTING, NUMBER_SETTING, NAME_SETTING

    ctypedef struct setting:
        const char *name
        int type
        double initial

    uint64_t integer_setting(const setting *, const void *)
    void set_integer_setting(const setting *, void *, uint64_t)
    double *number_setting(const setting *, const void *)
    const char **name_setting(const setting *, const void *)

# Only `model` has the C library, so it hands over the library's descriptions of the settings.
ctypedef const setting *settings_finder(const char *) noexcept
cdef void use_descriptions(const setting *, const setting *, settings_finder *) noexcept

cdef const double *doubles(array) except? NULL
cdef double rate_from(object rate) except? -2
cdef object view_extensions(tuple extensions, cmlp_host *host)
cdef object fill_config(cmlp_config *config, dict settings)
cdef dict describe(cmlp_config config, cmlp_info info)
cdef object describe_scaler(cmlp_scaler scaler, cmlp_type dtype)
