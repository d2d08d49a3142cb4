# The declarations of cmlp.h, which documents them.

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint64_t


cdef extern from "cmlp.h" nogil:
    ctypedef bint cmlp_bool "bool"

    const char *CMLP_VERSION
    const double CMLP_AUTOMATIC_RATE
    enum:
        CMLP_NAME_SIZE, CMLP_AUTO

    ctypedef enum cmlp_status:
        CMLP_OK, CMLP_OUT_OF_MEMORY, CMLP_INTERRUPTED, CMLP_DIVERGED, CMLP_OVERFLOW
        CMLP_BAD_ARGUMENT, CMLP_BAD_SIZES, CMLP_TOO_LARGE, CMLP_BAD_DTYPE, CMLP_BAD_ISA
        CMLP_NOT_PROBABILITIES, CMLP_WRONG_DERIVATIVE, CMLP_COUPLED_UNITS, CMLP_RESULT_NOT_FINITE
        CMLP_WROTE_TOO_MUCH, CMLP_GRADIENT_OVERWRITTEN
        CMLP_BAD_ACTIVATION, CMLP_BAD_SOFTMAX, CMLP_BAD_LOSS, CMLP_UNSUITED_LOSS
        CMLP_BAD_OPTIMIZER, CMLP_BAD_RATE, CMLP_BAD_MOMENTUM, CMLP_BAD_ADAM, CMLP_BAD_DECAY
        CMLP_BAD_DROPOUT, CMLP_BAD_CLIP, CMLP_BAD_INIT, CMLP_BAD_SCALE, CMLP_BAD_SCALE_TARGETS
        CMLP_BAD_REPLAY, CMLP_BAD_LOSS_PARAMETERS
        CMLP_BAD_KALMAN, CMLP_UNSUITED_KALMAN, CMLP_NEEDS_KALMAN, CMLP_NEGATIVE_WEIGHT
        CMLP_BAD_SCALE_WINDOW, CMLP_BAD_EXTENSION, CMLP_BAD_LAYER, CMLP_NEEDS_DENSE
        CMLP_UNLIKE_NETWORKS, CMLP_NO_ROWS, CMLP_X_SHAPE, CMLP_Y_SHAPE
        CMLP_WEIGHT_SHAPE, CMLP_BAD_SPARSE, CMLP_SPARSE_SHIFT, CMLP_X_NOT_FINITE
        CMLP_Y_NOT_FINITE, CMLP_WEIGHT_NOT_FINITE, CMLP_PARAMETER_NOT_FINITE, CMLP_BAD_CLASS
        CMLP_BAD_PROBABILITY, CMLP_BAD_DISTRIBUTION, CMLP_NEGATIVE_COUNT, CMLP_UNKNOWN_CENTRE
        CMLP_NOT_A_MODEL, CMLP_NEWER_FORMAT, CMLP_TRUNCATED, CMLP_CORRUPT
        CMLP_MISSING_EXTENSION, CMLP_IO_ERROR, CMLP_BUFFER_TOO_SMALL

    ctypedef enum cmlp_type:
        CMLP_FLOAT32, CMLP_FLOAT64, CMLP_INT8, CMLP_UINT8, CMLP_INT16, CMLP_UINT16
        CMLP_INT32, CMLP_UINT32, CMLP_INT64, CMLP_UINT64

    ctypedef enum cmlp_init:
        CMLP_INIT_AUTO, CMLP_INIT_FAN_IN, CMLP_INIT_GLOROT, CMLP_INIT_HE

    ctypedef enum cmlp_scale:
        CMLP_SCALE_NONE, CMLP_SCALE_MINMAX, CMLP_SCALE_MAXABS, CMLP_SCALE_STANDARD, CMLP_SCALE_AUTO

    ctypedef enum cmlp_scaler_state:
        CMLP_EMPTY, CMLP_RUNNING, CMLP_FROZEN

    ctypedef struct cmlp_network
    ctypedef struct cmlp_workspace

    ctypedef void cmlp_activation_fn(const void *, void *, size_t, void *) noexcept
    ctypedef void cmlp_slope_fn(const void *, const void *, void *, size_t, void *) noexcept
    ctypedef void cmlp_loss_fn(const void *, const void *, void *, void *, size_t, void *) noexcept
    ctypedef void cmlp_optimizer_fn(
        void *, const void *, void *, size_t, double, uint64_t, void *) noexcept
    ctypedef void cmlp_forward_fn(
        const void *, const void *, void *, size_t, size_t, void *) noexcept
    ctypedef void cmlp_backward_fn(
        const void *, const void *, const void *, void *, void *, size_t, size_t, void *) noexcept

    ctypedef struct cmlp_extension:
        char name[CMLP_NAME_SIZE]
        cmlp_type dtype
        void *state
        cmlp_activation_fn *activation
        cmlp_slope_fn *slope
        cmlp_loss_fn *loss
        cmlp_optimizer_fn *optimizer
        cmlp_forward_fn *forward
        cmlp_backward_fn *backward
        size_t slots

    ctypedef struct cmlp_host:
        const cmlp_extension *extensions
        size_t extension_count

    ctypedef struct cmlp_points:
        size_t rows, inputs, outputs, parameter_count
        const double *x
        const double *y
        const double *parameters

    ctypedef struct cmlp_finding:
        size_t row, column, other
        cmlp_bool is_parameter
        double at, claimed, measured

    ctypedef struct cmlp_layer:
        size_t units
        const char *activation
        double dropout
        const char *kind
        size_t kernel[2]
        size_t stride[2]
        cmlp_bool same_padding
        size_t parameters
        const double *initial

    ctypedef struct cmlp_layer_shape:
        size_t height, width, channels, units, fan_in

    ctypedef struct cmlp_config:
        size_t inputs, height, width
        const cmlp_layer *layers
        size_t layer_count
        cmlp_type dtype
        const char *loss
        const char *optimizer
        double learning_rate, momentum, beta1, beta2, epsilon, weight_decay, clip_norm
        cmlp_bool nesterov, decay_biases, adaptive, missing, bfloat16, steady
        int scale_targets
        cmlp_init init
        cmlp_scale scale
        uint64_t scale_window, seed, replay_window
        size_t threads, replay, loss_parameter_count
        const double *loss_parameters
        cmlp_host host

    ctypedef struct cmlp_info:
        const char *isa
        size_t parameters, slots, frozen_layers, work
        uint64_t samples, epochs
        double rate, default_rate
        cmlp_bool bfloat16

    ctypedef struct cmlp_scaler:
        cmlp_scale kind
        cmlp_scaler_state state
        size_t columns
        const void *shift
        const void *factor
        const double *count
        const double *mean
        const double *variance
        const double *minimum
        const double *maximum
        const double *exact_shift
        const void *unknown

    ctypedef struct cmlp_matrix:
        const void *values
        cmlp_type type
        size_t rows, columns
        ptrdiff_t row_stride, column_stride
        const void *starts
        const void *indices
        cmlp_type index_type
        size_t stored

    ctypedef struct cmlp_data:
        cmlp_matrix x, y, weights
        const int64_t *subset
        size_t subset_size
        cmlp_bool checked

    ctypedef struct cmlp_usage:
        size_t rows, nonzeros, name_bytes
        cmlp_bool never_assigns

    ctypedef struct cmlp_fault:
        size_t row, column
        double value

    const char *cmlp_message(cmlp_status)
    cmlp_status cmlp_check_derivatives(const cmlp_extension *, const cmlp_points *, cmlp_finding *)
    cmlp_config cmlp_default_config(size_t, const cmlp_layer *, size_t)
    const char *cmlp_builtin_activation(size_t, const char **)
    const char *cmlp_builtin_loss(size_t)
    const char *cmlp_builtin_layer(size_t)
    const char *cmlp_builtin_optimizer(size_t)
    cmlp_status cmlp_get_shapes(const cmlp_config *, cmlp_layer_shape *)
    const char *cmlp_isa()
    size_t cmlp_default_threads()

    cmlp_status cmlp_create(const cmlp_config *, cmlp_network **)
    void cmlp_destroy(cmlp_network *)
    const cmlp_config *cmlp_get_config(const cmlp_network *)
    cmlp_info cmlp_get_info(const cmlp_network *)
    cmlp_status cmlp_set_learning_rate(cmlp_network *, double)
    cmlp_status cmlp_set_rate_multiplier(cmlp_network *, double)
    cmlp_status cmlp_set_weight_decay(cmlp_network *, double)
    cmlp_status cmlp_set_frozen_layers(cmlp_network *, size_t)
    void cmlp_set_threads(cmlp_network *, size_t)
    void cmlp_reset_optimizer(cmlp_network *)
    void cmlp_calm_optimizer(cmlp_network *)
    cmlp_status cmlp_grow(cmlp_network *, size_t, size_t)
    cmlp_status cmlp_copy_from(cmlp_network *, const cmlp_network *, double)
    void cmlp_get_parameters(const cmlp_network *, void *)
    cmlp_status cmlp_set_parameters(cmlp_network *, const void *)
    void cmlp_get_parameters_f64(const cmlp_network *, double *)
    cmlp_status cmlp_set_parameters_f64(cmlp_network *, const double *)
    cmlp_status cmlp_set_feature_names(cmlp_network *, const char *, size_t)
    const char *cmlp_get_feature_names(const cmlp_network *, size_t *)
    cmlp_status cmlp_get_optimizer_slot(const cmlp_network *, size_t, void *)
    const char *cmlp_get_slot_name(const cmlp_network *, size_t)
    cmlp_scaler cmlp_get_input_scaler(const cmlp_network *)
    cmlp_scaler cmlp_get_target_scaler(const cmlp_network *)

    cmlp_matrix cmlp_dense(const void *, cmlp_type, size_t, size_t)
    cmlp_status cmlp_create_workspace(const cmlp_network *, cmlp_workspace **)
    void cmlp_destroy_workspace(cmlp_workspace *)
    void cmlp_set_interrupt(
        const cmlp_network *, cmlp_workspace *, cmlp_bool (*)(void *) noexcept nogil, void *)
    cmlp_fault cmlp_last_fault(const cmlp_network *, const cmlp_workspace *)
    cmlp_status cmlp_reserve(cmlp_network *, const cmlp_usage *)
    cmlp_status cmlp_arena_size(const cmlp_config *, const cmlp_usage *, size_t, size_t *)

    cmlp_status cmlp_step(cmlp_network *, const void *, const void *, double *)
    cmlp_status cmlp_step_f32(cmlp_network *, const float *, const float *, double *)
    cmlp_status cmlp_step_f64(cmlp_network *, const double *, const double *, double *)
    cmlp_status cmlp_step_sparse(
        cmlp_network *, const int32_t *, const float *, size_t, const float *, double *)
    cmlp_status cmlp_backward(cmlp_network *, cmlp_workspace *, const cmlp_data *, void *)
    cmlp_status cmlp_train(
        cmlp_network *, cmlp_workspace *, const cmlp_data *, size_t, void *, double *)
    cmlp_status cmlp_train_delayed(
        cmlp_network *, cmlp_workspace *, const cmlp_data *, size_t, size_t, void *, double *)
    cmlp_status cmlp_fit_epoch(
        cmlp_network *, cmlp_workspace *, const cmlp_data *, size_t, cmlp_bool, double *)
    cmlp_status cmlp_fit_scalers(cmlp_network *, cmlp_workspace *, const cmlp_data *)
    cmlp_status cmlp_check(const cmlp_network *, cmlp_workspace *, const cmlp_data *)

    cmlp_status cmlp_run(const cmlp_network *, cmlp_workspace *, const void *, void *)
    cmlp_status cmlp_run_f32(const cmlp_network *, cmlp_workspace *, const float *, float *)
    cmlp_status cmlp_run_f64(const cmlp_network *, cmlp_workspace *, const double *, double *)
    cmlp_status cmlp_run_sparse(
        const cmlp_network *, cmlp_workspace *, const int32_t *, const float *, size_t, void *)
    cmlp_status cmlp_predict(const cmlp_network *, cmlp_workspace *, const cmlp_matrix *, void *)
    cmlp_status cmlp_predict_f64(const cmlp_network *, cmlp_workspace *, const cmlp_matrix *,
                                 double *)
    cmlp_status cmlp_predict_log_proba(
        const cmlp_network *, cmlp_workspace *, const cmlp_matrix *, void *)
    cmlp_status cmlp_transform(
        const cmlp_network *, cmlp_workspace *, const cmlp_matrix *, size_t, void *)
    cmlp_status cmlp_predict_std(
        const cmlp_network *, cmlp_workspace *, const cmlp_matrix *, double *)
    cmlp_status cmlp_predict_interval(
        const cmlp_network *, cmlp_workspace *, const cmlp_matrix *, double, double *, double *)
    cmlp_status cmlp_evaluate(
        const cmlp_network *, cmlp_workspace *, const cmlp_data *, double *, void *)
    cmlp_status cmlp_row_losses(const cmlp_network *, cmlp_workspace *, const cmlp_data *, void *)
    cmlp_status cmlp_backpropagate(
        const cmlp_network *, cmlp_workspace *, const cmlp_data *, void *)
    cmlp_status cmlp_input_gradient(
        const cmlp_network *, cmlp_workspace *, const cmlp_matrix *, size_t, void *)

    size_t cmlp_saved_size(const cmlp_network *)
    size_t cmlp_largest_saved_size(const cmlp_network *)
    cmlp_status cmlp_save_bytes(const cmlp_network *, void *, size_t, size_t *)
    cmlp_status cmlp_load_bytes(const void *, size_t, const cmlp_host *, cmlp_network **, char *)
    cmlp_status cmlp_restore(cmlp_network *, const void *, size_t)
    cmlp_status cmlp_save(const cmlp_network *, const char *)
    cmlp_status cmlp_load(const char *, const cmlp_host *, cmlp_network **, char *)
