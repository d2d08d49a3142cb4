# The declarations of cmlp_python.h, which documents them.

from cpython.object cimport PyObject
from libc.stdint cimport int32_t

from cmlp.libcmlp cimport (
    cmlp_bool,
    cmlp_config,
    cmlp_data,
    cmlp_fault,
    cmlp_info,
    cmlp_layer_shape,
    cmlp_matrix,
    cmlp_network,
    cmlp_status,
    cmlp_type,
    cmlp_workspace,
)


cdef extern from "cmlp_python.h":
    const char *CMLP_TABLE_NAME

    ctypedef struct cmlp_loan:
        const cmlp_network *network
        cmlp_network *trainable
        cmlp_workspace *workspace
        PyObject *owner
        PyObject *turn

    ctypedef struct cmlp_table:
        const char *version
        size_t size

        int (*borrow)(object, cmlp_bool, cmlp_loan *) except -1
        int (*raise_for)(const cmlp_loan *, cmlp_status) except -1
        void (*give_back)(cmlp_loan *) noexcept

        const char *(*message)(cmlp_status) noexcept nogil
        const cmlp_config *(*get_config)(const cmlp_network *) noexcept nogil
        cmlp_info (*get_info)(const cmlp_network *) noexcept nogil
        cmlp_status (*set_learning_rate)(cmlp_network *, double) noexcept nogil
        void (*get_parameters)(const cmlp_network *, void *) noexcept nogil
        cmlp_status (*set_parameters)(cmlp_network *, const void *) noexcept nogil
        cmlp_matrix (*dense)(const void *, cmlp_type, size_t, size_t) noexcept nogil
        cmlp_status (*create_workspace)(const cmlp_network *, cmlp_workspace **) noexcept nogil
        void (*destroy_workspace)(cmlp_workspace *) noexcept nogil
        cmlp_fault (*last_fault)(const cmlp_network *, const cmlp_workspace *) noexcept nogil
        cmlp_status (*step)(cmlp_network *, const void *, const void *, double *) noexcept nogil
        cmlp_status (*train)(
            cmlp_network *, cmlp_workspace *, const cmlp_data *, size_t, void *, double *
        ) noexcept nogil
        cmlp_status (*fit_epoch)(
            cmlp_network *, cmlp_workspace *, const cmlp_data *, size_t, cmlp_bool, double *
        ) noexcept nogil
        cmlp_status (*run)(
            const cmlp_network *, cmlp_workspace *, const void *, void *
        ) noexcept nogil
        cmlp_status (*predict)(
            const cmlp_network *, cmlp_workspace *, const cmlp_matrix *, void *
        ) noexcept nogil
        cmlp_status (*predict_log_proba)(
            const cmlp_network *, cmlp_workspace *, const cmlp_matrix *, void *) noexcept nogil
        cmlp_status (*transform)(
            const cmlp_network *, cmlp_workspace *, const cmlp_matrix *, size_t, void *
        ) noexcept nogil
        cmlp_status (*evaluate)(
            const cmlp_network *, cmlp_workspace *, const cmlp_data *, double *, void *
        ) noexcept nogil
        cmlp_status (*input_gradient)(
            const cmlp_network *, cmlp_workspace *, const cmlp_matrix *, size_t, void *
        ) noexcept nogil
        cmlp_status (*get_shapes)(const cmlp_config *, cmlp_layer_shape *) noexcept nogil
        cmlp_status (*set_rate_multiplier)(cmlp_network *, double) noexcept nogil
        cmlp_status (*copy_from)(cmlp_network *, const cmlp_network *, double) noexcept nogil
        void (*get_parameters_f64)(const cmlp_network *, double *) noexcept nogil
        cmlp_status (*set_parameters_f64)(cmlp_network *, const double *) noexcept nogil
        cmlp_status (*step_f32)(
            cmlp_network *, const float *, const float *, double *
        ) noexcept nogil
        cmlp_status (*step_f64)(
            cmlp_network *, const double *, const double *, double *
        ) noexcept nogil
        cmlp_status (*step_sparse)(
            cmlp_network *, const int32_t *, const float *, size_t, const float *, double *
        ) noexcept nogil
        cmlp_status (*backward)(
            cmlp_network *, cmlp_workspace *, const cmlp_data *, void *
        ) noexcept nogil
        cmlp_status (*fit_scalers)(
            cmlp_network *, cmlp_workspace *, const cmlp_data *
        ) noexcept nogil
        cmlp_status (*check)(
            const cmlp_network *, cmlp_workspace *, const cmlp_data *
        ) noexcept nogil
        cmlp_status (*run_f32)(
            const cmlp_network *, cmlp_workspace *, const float *, float *
        ) noexcept nogil
        cmlp_status (*run_f64)(
            const cmlp_network *, cmlp_workspace *, const double *, double *
        ) noexcept nogil
        cmlp_status (*run_sparse)(
            const cmlp_network *, cmlp_workspace *, const int32_t *, const float *, size_t, void *
        ) noexcept nogil
        cmlp_status (*row_losses)(
            const cmlp_network *, cmlp_workspace *, const cmlp_data *, void *
        ) noexcept nogil
        cmlp_status (*backpropagate)(
            const cmlp_network *, cmlp_workspace *, const cmlp_data *, void *
        ) noexcept nogil
        cmlp_status (*train_delayed)(
            cmlp_network *, cmlp_workspace *, const cmlp_data *, size_t, size_t, void *, double *
        ) noexcept nogil
        cmlp_status (*predict_std)(
            const cmlp_network *, cmlp_workspace *, const cmlp_matrix *, double *
        ) noexcept nogil
        cmlp_status (*predict_interval)(
            const cmlp_network *, cmlp_workspace *, const cmlp_matrix *, double, double *, double *
        ) noexcept nogil

    const cmlp_table *cmlp_import_table() except NULL
