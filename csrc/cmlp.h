/* cmlp: multi-layer perceptrons for the CPU.
 *
 * A `real` is float or double, as the network's dtype says; arrays of them are passed as void
 * pointers. The library never prints or exits. A call that fails changes nothing, except that
 * the batches trained before CMLP_DIVERGED, CMLP_OVERFLOW or CMLP_INTERRUPTED stand.
 *
 * Any number of threads may use a `const cmlp_network *` at once, each with its own workspace.
 * A call that takes a non-const network needs it to itself.
 *
 * Define CMLP_NO_THREADS, CMLP_NO_FILES or CMLP_NO_FLOAT64 to build without that feature, and
 * CMLP_SCALAR to build without vector instructions. */
#ifndef CMLP_H
#define CMLP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef CMLP_API
#define CMLP_API /* a shared build defines this to export the functions below */
#endif

#define CMLP_VERSION "0.1.0"
#define CMLP_NAME_SIZE 32 /* the bytes of an extension's name, with its NUL */
#define CMLP_MAX_LAYERS 1024
#define CMLP_MAX_UNITS (1L << 28)
#define CMLP_MAX_PARAMETERS (1LL << 31)
#define CMLP_MAX_SLOTS 8

/* ---- Status ---------------------------------------------------------------------------- */

// clang-format off
typedef enum cmlp_status {
    CMLP_OK, CMLP_OUT_OF_MEMORY, CMLP_INTERRUPTED, CMLP_DIVERGED, CMLP_OVERFLOW, CMLP_BAD_ARGUMENT,
    /* settings */
    CMLP_BAD_SIZES, CMLP_TOO_LARGE, CMLP_BAD_DTYPE, CMLP_BAD_ISA, CMLP_BAD_ACTIVATION,
    CMLP_BAD_SOFTMAX, CMLP_BAD_LOSS, CMLP_UNSUITED_LOSS, CMLP_BAD_OPTIMIZER, CMLP_BAD_RATE,
    CMLP_BAD_MOMENTUM, CMLP_BAD_ADAM, CMLP_BAD_DECAY, CMLP_BAD_DROPOUT, CMLP_BAD_CLIP,
    CMLP_BAD_INIT, CMLP_BAD_SCALE, CMLP_BAD_SCALE_TARGETS, CMLP_BAD_SCALE_WINDOW,
    CMLP_BAD_EXTENSION,
    /* data */
    CMLP_NO_ROWS, CMLP_X_SHAPE, CMLP_Y_SHAPE, CMLP_WEIGHT_SHAPE, CMLP_BAD_SPARSE, CMLP_SPARSE_SHIFT,
    CMLP_X_NOT_FINITE, CMLP_Y_NOT_FINITE, CMLP_WEIGHT_NOT_FINITE, CMLP_PARAMETER_NOT_FINITE,
    CMLP_BAD_CLASS, CMLP_BAD_PROBABILITY, CMLP_BAD_DISTRIBUTION, CMLP_NEGATIVE_COUNT,
    CMLP_UNSCALED_TARGETS,
    /* saved models */
    CMLP_NOT_A_MODEL, CMLP_NEWER_FORMAT, CMLP_TRUNCATED, CMLP_CORRUPT, CMLP_MISSING_EXTENSION,
    CMLP_IO_ERROR
} cmlp_status;
// clang-format on

/* What went wrong and how to mend it, as a static string. */
CMLP_API const char *cmlp_message(cmlp_status status);

/* ---- Extensions ------------------------------------------------------------------------ */

/* Networks are CMLP_FLOAT32 or CMLP_FLOAT64. Data may be of any type. */
// clang-format off
typedef enum cmlp_type {
    CMLP_FLOAT32, CMLP_FLOAT64, CMLP_INT8, CMLP_UINT8, CMLP_INT16, CMLP_UINT16, CMLP_INT32,
    CMLP_UINT32, CMLP_INT64, CMLP_UINT64
} cmlp_type;
// clang-format on

/* z[i] = f(a[i]), and slope[i] = f'(a[i]), for the n units of one sample. */
typedef void cmlp_activation_fn(const void *a, void *z, size_t n, void *state);
typedef void cmlp_slope_fn(const void *a, const void *z, void *slope, size_t n, void *state);
/* loss[i] and gradient[i] = dLoss/dz[i], for the n outputs z and targets y of one sample. */
typedef void cmlp_loss_fn(const void *z, const void *y, void *loss, void *gradient, size_t n,
                          void *state);
/* Update number `step` (from 1) of all n trainable parameters, in place. The gradient includes
 * weight decay. Slot k of parameter i is slots[k * n + i]; slots start at 0 and are saved. */
typedef void cmlp_optimizer_fn(void *parameters, const void *gradient, void *slots, size_t n,
                               double rate, uint64_t step, void *state);

/* An activation, loss or optimizer of your own, which settings and saved models refer to by
 * name. Fill in the functions of one kind. They are called from the calling thread only. */
typedef struct cmlp_extension {
    char name[CMLP_NAME_SIZE];
    cmlp_type dtype; /* the `real` that the functions are written for */
    void *state;
    cmlp_activation_fn *activation;
    cmlp_slope_fn *slope;
    cmlp_loss_fn *loss;
    cmlp_optimizer_fn *optimizer;
    size_t slots; /* the optimizer's numbers per parameter, up to CMLP_MAX_SLOTS */
} cmlp_extension;

/* What the program lends to a network, and a saved model does not hold. All zeros is valid. */
typedef struct cmlp_host {
    void *(*allocate)(size_t bytes, void *state); /* NULL: the C library's. Any alignment will do */
    void (*release)(void *memory, void *state);   /* may be NULL, as for an arena */
    void *state;
    const cmlp_extension *extensions; /* [extension_count], copied */
    size_t extension_count;
} cmlp_host;

/* ---- Settings -------------------------------------------------------------------------- */

typedef struct cmlp_layer {
    size_t units;
    const char *activation; /* see cmlp_builtin_activation, or an extension's name */
    double dropout;         /* hidden layers only */
} cmlp_layer;

typedef enum cmlp_init {
    CMLP_INIT_AUTO, /* He for rectifiers, Glorot for the rest */
    CMLP_INIT_FAN_IN,
    CMLP_INIT_GLOROT,
    CMLP_INIT_HE
} cmlp_init;

typedef enum cmlp_scale {
    CMLP_SCALE_NONE,
    CMLP_SCALE_MINMAX,
    CMLP_SCALE_MAXABS,
    CMLP_SCALE_STANDARD
} cmlp_scale;

#define CMLP_AUTOMATIC_RATE (-1.0)

typedef struct cmlp_config {
    size_t inputs;
    const cmlp_layer *layers; /* [layer_count], the output layer last */
    size_t layer_count;
    cmlp_type dtype;
    const char *loss;      /* see cmlp_builtin_loss; NULL: the one that suits the output */
    const char *optimizer; /* "sgd", "adam" or an extension's name */
    double learning_rate;  /* CMLP_AUTOMATIC_RATE: SGD picks its own, and others use 0.001 */
    double momentum;
    bool nesterov;
    double beta1, beta2, epsilon;
    double weight_decay;
    bool decay_biases;
    double clip_norm; /* 0: no clipping */
    cmlp_init init;
    cmlp_scale scale;
    bool scale_targets;
    uint64_t scale_window; /* 0: never forget */
    uint64_t seed;
    size_t threads; /* at most; 0: as the work, the CPU affinity and OMP_NUM_THREADS allow */
    cmlp_host host;
} cmlp_config;

/* float32, SGD with momentum 0.9 and an automatic rate, seed 0, and nothing else turned on. */
CMLP_API cmlp_config cmlp_default_config(size_t inputs, const cmlp_layer *layers,
                                         size_t layer_count);

/* The name of built-in number `index`, or NULL past the last. `formula`, if not NULL, receives
 * the activation as a C expression in `a`, or NULL for softmax. */
CMLP_API const char *cmlp_builtin_activation(size_t index, const char **formula);
CMLP_API const char *cmlp_builtin_loss(size_t index);

/* The instruction set that a network made now would use: the CPU's best, capped by the
 * environment variable CMLP_ISA. NULL if that names none. */
CMLP_API const char *cmlp_isa(void);
/* The most threads that a network with `threads` = 0 would use now. */
CMLP_API size_t cmlp_default_threads(void);

/* ---- Networks -------------------------------------------------------------------------- */

typedef struct cmlp_network cmlp_network;

CMLP_API cmlp_status cmlp_create(const cmlp_config *config, cmlp_network **network);
CMLP_API void cmlp_destroy(cmlp_network *network);
/* The present settings, with the loss named. Valid until the network next changes. */
CMLP_API const cmlp_config *cmlp_get_config(const cmlp_network *network);

typedef struct cmlp_info {
    const char *isa;
    size_t parameters, slots, frozen_layers;
    uint64_t samples, epochs; /* trained on so far */
    double rate;              /* last used or set; CMLP_AUTOMATIC_RATE if none is chosen yet */
} cmlp_info;

CMLP_API cmlp_info cmlp_get_info(const cmlp_network *network);
CMLP_API cmlp_status cmlp_set_learning_rate(cmlp_network *network, double rate);
/* Multiplies the rate, fixed or automatic, until it is set again: how schedules work. */
CMLP_API cmlp_status cmlp_set_rate_multiplier(cmlp_network *network, double multiplier);
CMLP_API cmlp_status cmlp_set_weight_decay(cmlp_network *network, double decay);
/* The first `count` layers get no update. */
CMLP_API cmlp_status cmlp_set_frozen_layers(cmlp_network *network, size_t count);
CMLP_API void cmlp_reset_optimizer(cmlp_network *network);
/* Appends inputs and outputs, with zero weights. A frozen scaler that gains columns runs again. */
CMLP_API cmlp_status cmlp_grow(cmlp_network *network, size_t inputs, size_t outputs);

/* Flat arrays hold [info.parameters] reals: layer by layer, W (out, in) by rows, then b. */
CMLP_API void cmlp_get_parameters(const cmlp_network *network, void *flat);
CMLP_API cmlp_status cmlp_set_parameters(cmlp_network *network, const void *flat);
/* Slot 0 is SGD's velocity; Adam's two moments are slots 0 and 1. */
CMLP_API cmlp_status cmlp_get_optimizer_slot(const cmlp_network *network, size_t slot, void *flat);

typedef enum cmlp_scaler_state { CMLP_EMPTY, CMLP_RUNNING, CMLP_FROZEN } cmlp_scaler_state;

/* A view of a scaler, valid until the network next changes: scaled = (x - shift) * factor. */
typedef struct cmlp_scaler {
    cmlp_scale kind;
    cmlp_scaler_state state;
    size_t columns;
    const void *shift, *factor;                                /* [columns] reals */
    const double *count, *mean, *variance, *minimum, *maximum; /* [columns] */
} cmlp_scaler;

CMLP_API cmlp_scaler cmlp_get_input_scaler(const cmlp_network *network);
CMLP_API cmlp_scaler cmlp_get_target_scaler(const cmlp_network *network);

/* ---- Data ------------------------------------------------------------------------------ */

/* A view of the caller's numbers, dense or (inputs only) in compressed sparse rows. */
typedef struct cmlp_matrix {
    const void *values;
    cmlp_type type;
    size_t rows, columns;
    ptrdiff_t row_stride, column_stride; /* dense: in bytes */
    const void *starts;   /* sparse: row r is stored from starts[r] to starts[r + 1]; else NULL */
    const void *indices;  /* sparse: each value's column, in any order; duplicates add */
    cmlp_type index_type; /* of both: CMLP_INT32 or CMLP_INT64 */
    size_t stored;        /* the length of `indices` and `values` */
} cmlp_matrix;

/* A dense matrix stored row after row. */
CMLP_API cmlp_matrix cmlp_dense(const void *values, cmlp_type type, size_t rows, size_t columns);

typedef struct cmlp_data {
    cmlp_matrix x;         /* (rows, inputs) */
    cmlp_matrix y;         /* (rows, outputs), or for softmax (rows, 1) class indices */
    cmlp_matrix weights;   /* (rows, 1) or (rows, outputs); with NULL values, all 1 */
    const int64_t *subset; /* [subset_size] rows to use, in this order; NULL: all */
    size_t subset_size;
    bool checked; /* skips the scan of the values: set it once cmlp_check has passed them */
} cmlp_data;

/* ---- Workspaces ------------------------------------------------------------------------ */

/* One thread's scratch memory for one network. It grows when a kind of call first needs it, and
 * is then reused. Passing NULL means the network's own, which only one thread may use at a time. */
typedef struct cmlp_workspace cmlp_workspace;

CMLP_API cmlp_status cmlp_create_workspace(const cmlp_network *network, cmlp_workspace **workspace);
CMLP_API void cmlp_destroy_workspace(cmlp_workspace *workspace);
/* Long calls ask `stop` every few milliseconds, and return CMLP_INTERRUPTED if it says so. */
CMLP_API void cmlp_set_interrupt(const cmlp_network *network, cmlp_workspace *workspace,
                                 bool (*stop)(void *state), void *state);

/* Where the workspace's last call met bad data. A failed batch gives its first row. */
typedef struct cmlp_fault {
    size_t row, column;
    double value;
} cmlp_fault;

CMLP_API cmlp_fault cmlp_last_fault(const cmlp_network *network, const cmlp_workspace *workspace);

/* ---- Training -------------------------------------------------------------------------- */
/* `loss` receives the mean over the rows. It and `out` may be NULL. */

/* One update from one sample: x is [inputs] reals and y is [outputs] reals. */
CMLP_API cmlp_status cmlp_step(cmlp_network *network, const void *x, const void *y, double *loss);
/* One pass over the rows in order. `out`, (rows, outputs), receives what was predicted for each
 * row just before its update. */
CMLP_API cmlp_status cmlp_train(cmlp_network *network, cmlp_workspace *workspace,
                                const cmlp_data *data, size_t batch_size, void *out, double *loss);
/* One epoch: cmlp_fit_scalers, then a pass over the rows, in a new order if `shuffle`. */
CMLP_API cmlp_status cmlp_fit_epoch(cmlp_network *network, cmlp_workspace *workspace,
                                    const cmlp_data *data, size_t batch_size, bool shuffle,
                                    double *loss);
/* Fills the scalers that are empty, and freezes them unless they have a window. Without y,
 * only the inputs' scaler. */
CMLP_API cmlp_status cmlp_fit_scalers(cmlp_network *network, cmlp_workspace *workspace,
                                      const cmlp_data *data);
/* Whether cmlp_train would accept the data. */
CMLP_API cmlp_status cmlp_check(const cmlp_network *network, cmlp_workspace *workspace,
                                const cmlp_data *data);

/* ---- Inference ------------------------------------------------------------------------- */

/* One sample: x is [inputs] reals, and y receives [outputs]. */
CMLP_API cmlp_status cmlp_run(const cmlp_network *network, cmlp_workspace *workspace, const void *x,
                              void *y);
/* `out` receives (rows, outputs). */
CMLP_API cmlp_status cmlp_predict(const cmlp_network *network, cmlp_workspace *workspace,
                                  const cmlp_matrix *x, void *out);
/* The activations after `depth` layers, (rows, units). Depth 0 gives dense x, scaled. */
CMLP_API cmlp_status cmlp_transform(const cmlp_network *network, cmlp_workspace *workspace,
                                    const cmlp_matrix *x, size_t depth, void *out);
/* The mean loss without dropout or decay and, unless `gradient` is NULL, its flat gradient. */
CMLP_API cmlp_status cmlp_evaluate(const cmlp_network *network, cmlp_workspace *workspace,
                                   const cmlp_data *data, double *loss, void *gradient);
/* d prediction[output] / dx for each row, (rows, inputs). */
CMLP_API cmlp_status cmlp_input_gradient(const cmlp_network *network, cmlp_workspace *workspace,
                                         const cmlp_matrix *x, size_t output, void *out);

/* ---- Saving ---------------------------------------------------------------------------- */
/* `host` may be NULL. On CMLP_MISSING_EXTENSION, `missing`, if not NULL, receives the name. */

CMLP_API size_t cmlp_saved_size(const cmlp_network *network);
/* Writes cmlp_saved_size bytes, from which training resumes exactly. */
CMLP_API void cmlp_save_bytes(const cmlp_network *network, void *bytes);
CMLP_API cmlp_status cmlp_load_bytes(const void *bytes, size_t size, const cmlp_host *host,
                                     cmlp_network **network, char missing[CMLP_NAME_SIZE]);
/* Turns `network` into the saved one, in place: pointers to it and its workspaces stay valid. */
CMLP_API cmlp_status cmlp_restore(cmlp_network *network, const void *bytes, size_t size);

#ifndef CMLP_NO_FILES
/* Replaces the file atomically. After CMLP_IO_ERROR, errno gives the cause. */
CMLP_API cmlp_status cmlp_save(const cmlp_network *network, const char *path);
CMLP_API cmlp_status cmlp_load(const char *path, const cmlp_host *host, cmlp_network **network,
                               char missing[CMLP_NAME_SIZE]);
#endif

#ifdef __cplusplus
}
#endif
#endif
