/* cmlp: multi-layer perceptrons for the CPU.
 *
 * A `real` is float or double, as the network's dtype says; arrays of them are passed as void
 * pointers. The library never prints or exits. A call that fails changes nothing, except that
 * the batches trained before CMLP_DIVERGED, CMLP_OVERFLOW or CMLP_INTERRUPTED stand. With replay,
 * so do those before CMLP_OUT_OF_MEMORY.
 *
 * Any number of threads may use a `const cmlp_network *` at once, each with its own workspace.
 * A call that takes a non-const network needs it to itself.
 *
 * Define CMLP_NO_THREADS, CMLP_NO_FILES, CMLP_NO_FLOAT64, CMLP_NO_MALLOC, CMLP_NO_IMAGES,
 * CMLP_NO_BATCHES, CMLP_NO_REPLAY, CMLP_NO_KALMAN, CMLP_NO_SPARSE or CMLP_NO_EXTENSIONS to build
 * without that feature, and CMLP_SCALAR to use no vector instructions. CMLP_ONE_ISA builds only for
 * those that the compiler's flags allow. */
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

#define CMLP_VERSION "0.2.0"
#define CMLP_NAME_SIZE 32 /* the bytes of an extension's name, with its NUL */
#define CMLP_MAX_LAYERS 1024
#define CMLP_MAX_UNITS (1L << 28)
#define CMLP_MAX_PARAMETERS (1LL << 31)
#define CMLP_MAX_SLOTS 8

/* ---- Status ---------------------------------------------------------------------------- */

// clang-format off
typedef enum cmlp_status {
    CMLP_OK, CMLP_OUT_OF_MEMORY, CMLP_INTERRUPTED, CMLP_DIVERGED, CMLP_OVERFLOW, CMLP_BAD_ARGUMENT,
    CMLP_NOT_PROBABILITIES,
    /* derivatives */
    CMLP_WRONG_DERIVATIVE, CMLP_COUPLED_UNITS, CMLP_RESULT_NOT_FINITE, CMLP_WROTE_TOO_MUCH,
    CMLP_GRADIENT_OVERWRITTEN,
    /* settings */
    CMLP_BAD_SIZES, CMLP_TOO_LARGE, CMLP_BAD_DTYPE, CMLP_BAD_ISA, CMLP_BAD_ACTIVATION,
    CMLP_BAD_SOFTMAX, CMLP_BAD_LOSS, CMLP_UNSUITED_LOSS, CMLP_BAD_OPTIMIZER, CMLP_BAD_RATE,
    CMLP_BAD_MOMENTUM, CMLP_BAD_ADAM, CMLP_BAD_DECAY, CMLP_BAD_DROPOUT, CMLP_BAD_CLIP,
    CMLP_BAD_INIT, CMLP_BAD_SCALE, CMLP_BAD_SCALE_TARGETS, CMLP_BAD_SCALE_WINDOW,
    CMLP_BAD_EXTENSION, CMLP_BAD_LAYER, CMLP_NEEDS_DENSE, CMLP_UNLIKE_NETWORKS, CMLP_BAD_REPLAY,
    CMLP_BAD_LOSS_PARAMETERS, CMLP_BAD_KALMAN, CMLP_UNSUITED_KALMAN, CMLP_NEEDS_KALMAN,
    /* data */
    CMLP_NO_ROWS, CMLP_X_SHAPE, CMLP_Y_SHAPE, CMLP_WEIGHT_SHAPE, CMLP_BAD_SPARSE, CMLP_SPARSE_SHIFT,
    CMLP_X_NOT_FINITE, CMLP_Y_NOT_FINITE, CMLP_WEIGHT_NOT_FINITE, CMLP_PARAMETER_NOT_FINITE,
    CMLP_BAD_CLASS, CMLP_BAD_PROBABILITY, CMLP_BAD_DISTRIBUTION, CMLP_NEGATIVE_COUNT,
    CMLP_NEGATIVE_WEIGHT,
    CMLP_UNKNOWN_CENTRE,
    /* saved models */
    CMLP_NOT_A_MODEL, CMLP_NEWER_FORMAT, CMLP_TRUNCATED, CMLP_CORRUPT, CMLP_MISSING_EXTENSION,
    CMLP_IO_ERROR, CMLP_BUFFER_TOO_SMALL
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

/* The functions of an extension. Fill in those of one kind. Arrays are one sample's.
 *
 * activation, slope   z[i] = f(a[i]), and slope[i] = f'(a[i]), for n units.
 * loss                loss[i] and gradient[i] = dLoss/dz[i], for n outputs z and targets y.
 * optimizer           Update number `step` (from 1) of all n trainable parameters, in place. The
 *                     gradient includes weight decay. Slot k of parameter i is slots[k * n + i];
 *                     slots start at 0 and are saved.
 * forward, backward   A layer. `forward` sets y[outputs] from x[inputs]. Given dy = dLoss/dy,
 *                     `backward` sets dx = dLoss/dx and adds dLoss/dparameters to `gradient`. */
// clang-format off
#define CMLP_FUNCTIONS(real)                                                                       \
    void (*activation)(const real *a, real *z, size_t n, void *state);                             \
    void (*slope)(const real *a, const real *z, real *slope, size_t n, void *state);               \
    void (*loss)(const real *z, const real *y, real *loss, real *gradient, size_t n, void *state); \
    void (*optimizer)(real *parameters, const real *gradient, real *slots, size_t n, double rate,  \
                      uint64_t step, void *state);                                                 \
    void (*forward)(const real *x, const real *parameters, real *y, size_t inputs, size_t outputs, \
                    void *state);                                                                  \
    void (*backward)(const real *x, const real *parameters, const real *dy, real *dx,              \
                     real *gradient, size_t inputs, size_t outputs, void *state)

/* An activation, loss, optimizer or layer of your own, which settings and saved models refer to by
 * name. Its functions are called from the calling thread only. */
typedef struct cmlp_extension {
    char name[CMLP_NAME_SIZE];
    cmlp_type dtype; /* the `real` that the functions are written for */
    void *state;
    CMLP_FUNCTIONS(void); /* for functions that take void pointers */
    size_t slots;         /* the optimizer's numbers per parameter, up to CMLP_MAX_SLOTS */
    struct { CMLP_FUNCTIONS(float); } f32;  /* or for those that take floats */
    struct { CMLP_FUNCTIONS(double); } f64; /* or doubles */
} cmlp_extension;
// clang-format on

typedef void cmlp_activation_fn(const void *, void *, size_t, void *);
typedef void cmlp_slope_fn(const void *, const void *, void *, size_t, void *);
typedef void cmlp_loss_fn(const void *, const void *, void *, void *, size_t, void *);
typedef void cmlp_optimizer_fn(void *, const void *, void *, size_t, double, uint64_t, void *);
typedef void cmlp_forward_fn(const void *, const void *, void *, size_t, size_t, void *);
typedef void cmlp_backward_fn(const void *, const void *, const void *, void *, void *, size_t,
                              size_t, void *);

/* What the program lends to a network, and a saved model does not hold. All zeros is valid. */
typedef struct cmlp_host {
    void *(*allocate)(size_t bytes, void *state); /* NULL: the C library's. Any alignment will do */
    void (*release)(void *memory, void *state);   /* may be NULL, as for an arena */
    void *state;
    const cmlp_extension *extensions; /* [extension_count], copied */
    size_t extension_count;
} cmlp_host;

/* Where to check an extension. Whatever is 0 or NULL is chosen: 4 units of an activation or 1
 * output of a loss from -4 to 4, or 8 random inputs of a layer. Give the sizes with any array. */
typedef struct cmlp_points {
    size_t rows, inputs;
    const double *x, *y;             /* (rows, inputs); y holds a loss's targets */
    size_t outputs, parameter_count; /* a layer's */
    const double *parameters;
    cmlp_host host; /* for scratch memory */
} cmlp_points;

typedef struct cmlp_finding {
    size_t row, column, other; /* `other`: the unit that changed with this one */
    bool is_parameter;         /* whether `column` counts parameters, and not inputs */
    double at, claimed, measured;
} cmlp_finding;

/* Compares the derivatives of an activation, loss or layer with finite differences. Kinks are
 * allowed. It also notices results that are missing or run past their array, and an activation that
 * couples its units. `points` and `finding` may be NULL. */
CMLP_API cmlp_status cmlp_check_derivatives(const cmlp_extension *extension,
                                            const cmlp_points *points, cmlp_finding *finding);

/* ---- Settings -------------------------------------------------------------------------- */

/* Leave at 0 what a kind does not use. An image is stored by row, then column, then channel. */
typedef struct cmlp_layer {
    size_t units; /* conv: its channels; an extension: its outputs, or 0 for its inputs' */
    const char *activation; /* see cmlp_builtin_activation, or an extension's name */
    double dropout;         /* hidden layers only */
    const char *kind;       /* see cmlp_builtin_layer, or an extension's name; NULL: "dense" */
    size_t kernel[2];       /* conv and the pools: height, then width */
    size_t stride[2];       /* conv; 0 means 1 */
    bool same_padding;      /* conv: pads with zeros, so that the image keeps its size */
    size_t parameters;      /* an extension's */
    const double *initial;  /* [parameters], read by cmlp_create; NULL: zeros */
} cmlp_layer;

typedef enum cmlp_init {
    CMLP_INIT_AUTO, /* suited to each layer, with the units' bends spread over the data */
    CMLP_INIT_FAN_IN,
    CMLP_INIT_GLOROT,
    CMLP_INIT_HE
} cmlp_init;

typedef enum cmlp_scale {
    CMLP_SCALE_NONE,
    CMLP_SCALE_MINMAX,
    CMLP_SCALE_MAXABS,
    CMLP_SCALE_STANDARD,
    CMLP_SCALE_AUTO /* invisible; does nothing under plain SGD or an extension's optimizer */
} cmlp_scale;

#define CMLP_AUTO (-1) /* for a setting that cmlp is to choose */
#define CMLP_AUTOMATIC_RATE (-1.0)

typedef struct cmlp_config {
    size_t inputs;
    const cmlp_layer *layers; /* [layer_count]; the last is the output layer, and is dense */
    size_t layer_count;
    cmlp_type dtype;
    const char *loss;      /* see cmlp_builtin_loss; NULL: the one that suits the output */
    const char *optimizer; /* see cmlp_builtin_optimizer, or an extension's name */
    double learning_rate;  /* CMLP_AUTOMATIC_RATE: adaptive SGD's default; 0.001 for others */
    double momentum;       /* CMLP_AUTO: 0.9 for plain SGD, and else 0 */
    bool nesterov;
    double beta1, beta2, epsilon;
    double weight_decay;
    bool decay_biases;
    double clip_norm; /* 0: no clipping */
    cmlp_init init;
    cmlp_scale scale;
    int scale_targets;     /* true, false or CMLP_AUTO */
    uint64_t scale_window; /* 0: a named scaler never forgets */
    uint64_t seed;
    size_t threads; /* at most; 0: as the work and cmlp_default_threads allow */
    cmlp_host host;
    size_t height, width;   /* of an image, which then has inputs / (height * width) channels */
    bool adaptive;          /* SGD sizes its own steps. Always so at the automatic rate */
    bool missing;           /* NaN in an input means unknown, and is not refused */
    bool bfloat16;          /* float32 only: large batch products round their inputs, if faster */
    bool steady;            /* no online step does another's work: slower, but evenly so */
    size_t replay;          /* the most recent samples to learn again after an update from one */
    uint64_t replay_window; /* how many samples are kept for that; 0: 1,000 */
    const double *loss_parameters; /* "quantile" takes q: one for all outputs, or one for each */
    size_t loss_parameter_count;
    double memory; /* "kalman": about how many samples count, or CMLP_AUTO to follow the errors */
    size_t delay;  /* "kalman": how many samples late the answers come */
} cmlp_config;

/* float32, adaptive SGD, automatic scaling, seed 0, and nothing else turned on. */
CMLP_API cmlp_config cmlp_default_config(size_t inputs, const cmlp_layer *layers,
                                         size_t layer_count);

/* A layer's outputs, and its parameters: W (units, fan_in), then b (units). An extension's are all
 * in b, and so are a layer_norm's: its gains, then its biases. */
typedef struct cmlp_layer_shape {
    size_t height, width, channels;
    size_t units, fan_in;
} cmlp_layer_shape;

/* Fills in shapes[layer_count]. On failure, the layer at fault is the first with 0 channels. */
CMLP_API cmlp_status cmlp_get_shapes(const cmlp_config *config, cmlp_layer_shape *shapes);

/* The name of built-in number `index`, or NULL past the last. `formula`, if not NULL, receives
 * the activation as a C expression in `a`, or NULL for softmax. */
CMLP_API const char *cmlp_builtin_activation(size_t index, const char **formula);
CMLP_API const char *cmlp_builtin_loss(size_t index);
CMLP_API const char *cmlp_builtin_layer(size_t index);
CMLP_API const char *cmlp_builtin_optimizer(size_t index);

/* The instruction set that a network made now would use: the CPU's best, capped by the
 * environment variable CMLP_ISA. NULL if that names none. */
CMLP_API const char *cmlp_isa(void);
/* The most threads that a network with `threads` = 0 would use now: what the CPU affinity, a
 * container's CPU quota and OMP_NUM_THREADS allow. */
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
    double rate;              /* last used or set */
    size_t work;              /* the multiply-adds of one dense row's prediction */
    bool bfloat16;            /* whether it was asked for, and this CPU has it */
    double default_rate;      /* the optimizer's; 0 for plain SGD, which has none */
} cmlp_info;

CMLP_API cmlp_info cmlp_get_info(const cmlp_network *network);
/* CMLP_AUTOMATIC_RATE restores the default, and makes plain SGD adaptive. */
CMLP_API cmlp_status cmlp_set_learning_rate(cmlp_network *network, double rate);
/* Multiplies the rate until it is set again: how schedules work. */
CMLP_API cmlp_status cmlp_set_rate_multiplier(cmlp_network *network, double multiplier);
CMLP_API cmlp_status cmlp_set_weight_decay(cmlp_network *network, double decay);
/* The first `count` layers get no update. */
CMLP_API cmlp_status cmlp_set_frozen_layers(cmlp_network *network, size_t count);
CMLP_API void cmlp_set_threads(cmlp_network *network, size_t threads);
CMLP_API void cmlp_reset_optimizer(cmlp_network *network);
/* Quarters adaptive SGD's steps, until its sums fade. After many epochs they hold only the small
 * errors on rows that are known by heart, and a new row would jolt the network. */
CMLP_API void cmlp_calm_optimizer(cmlp_network *network);
/* Appends inputs and outputs, with zero weights. A frozen scaler that gains columns runs again. */
CMLP_API cmlp_status cmlp_grow(cmlp_network *network, size_t inputs, size_t outputs);

/* Moves the network's function `share` of the way, from 0 to 1, to that of another with the same
 * layers and dtype. Their scalers may differ. */
CMLP_API cmlp_status cmlp_copy_from(cmlp_network *network, const cmlp_network *other, double share);

/* Flat arrays hold [info.parameters] reals: layer by layer, W (units, fan_in) by rows, then b. A
 * conv's fan_in runs over its kernel's rows, columns and channels. */
CMLP_API void cmlp_get_parameters(const cmlp_network *network, void *flat);
CMLP_API cmlp_status cmlp_set_parameters(cmlp_network *network, const void *flat);
/* The same as doubles. Automatic scaling is folded into the parameters, and floats lose digits if
 * it shifts a column by many times its spread. */
CMLP_API void cmlp_get_parameters_f64(const cmlp_network *network, double *flat);
CMLP_API cmlp_status cmlp_set_parameters_f64(cmlp_network *network, const double *flat);
/* Slot 0 is SGD's velocity; Adam's two moments are slots 0 and 1. */
CMLP_API cmlp_status cmlp_get_optimizer_slot(const cmlp_network *network, size_t slot, void *flat);
/* What a built-in optimizer calls that slot, or else NULL. */
CMLP_API const char *cmlp_get_slot_name(const cmlp_network *network, size_t slot);

/* Bytes that name the inputs, which are saved and never read by the library. */
CMLP_API cmlp_status cmlp_set_feature_names(cmlp_network *network, const char *text, size_t size);
CMLP_API const char *cmlp_get_feature_names(const cmlp_network *network, size_t *size);

typedef enum cmlp_scaler_state { CMLP_EMPTY, CMLP_RUNNING, CMLP_FROZEN } cmlp_scaler_state;

/* A view of a scaler, valid until the network next changes: scaled = (x - shift) * factor. An
 * automatic one is already folded into the parameters, and has a column for each of an image's
 * channels. */
typedef struct cmlp_scaler {
    cmlp_scale kind;
    cmlp_scaler_state state;
    size_t columns;
    const void *shift, *factor;                                /* [columns] reals */
    const double *count, *mean, *variance, *minimum, *maximum; /* [columns] */
    const double *exact_shift; /* [columns]: what `shift` is rounded from */
    const void *unknown;       /* [columns] reals: what an unknown input is scaled to */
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

/* ---- Reserving memory ------------------------------------------------------------------ */

/* What a program will ask of a network. NULL or all zeros: dense samples, one at a time. */
typedef struct cmlp_usage {
    size_t rows;        /* the most in a call that takes a batch, predicts many or evaluates */
    size_t nonzeros;    /* the most in a sparse row. Under `inputs`: no dense rows or dLoss/dx */
    size_t name_bytes;  /* the most that the feature names take */
    bool never_assigns; /* no cmlp_set_parameters, which needs room for two copies of them */
} cmlp_usage;

/* Allocates all that this usage needs, as cmlp_create_workspace then does too. From now on no call
 * within it allocates or starts a thread, except those that use files, grow the network, make plain
 * SGD adaptive or restore a model from other settings or another instruction set. Reserve again
 * after the last three. */
CMLP_API cmlp_status cmlp_reserve(cmlp_network *network, const cmlp_usage *usage);
/* What cmlp_create, cmlp_reserve and so many calls of cmlp_create_workspace ask of an allocator in
 * all, on this CPU. It makes and destroys a network to find out: ask before you set `allocate`. */
CMLP_API cmlp_status cmlp_arena_size(const cmlp_config *config, const cmlp_usage *usage,
                                     size_t workspaces, size_t *bytes);

/* ---- Training -------------------------------------------------------------------------- */
/* `loss` receives the mean over the rows. It and `out` may be NULL. */

/* One update from one sample: x is [inputs] reals and y is [outputs] reals. */
CMLP_API cmlp_status cmlp_step(cmlp_network *network, const void *x, const void *y, double *loss);
/* The same for a network of either dtype, with the arrays' types checked by the compiler. */
CMLP_API cmlp_status cmlp_step_f32(cmlp_network *network, const float *x, const float *y,
                                   double *loss);
CMLP_API cmlp_status cmlp_step_f64(cmlp_network *network, const double *x, const double *y,
                                   double *loss);
/* The same for a sample that is 0 except for values[k] at input indices[k], for k < count. */
CMLP_API cmlp_status cmlp_step_sparse(cmlp_network *network, const int32_t *indices,
                                      const float *values, size_t count, const float *y,
                                      double *loss);
/* One update from your own loss. data->y holds each row's dLoss/dOutput, and the update follows
 * their mean. `out`, (rows, inputs), receives each row's dLoss/dx. */
CMLP_API cmlp_status cmlp_backward(cmlp_network *network, cmlp_workspace *workspace,
                                   const cmlp_data *data, void *out);
/* One pass over the rows in order. `out`, (rows, outputs), receives what was predicted for each
 * row just before its update. */
CMLP_API cmlp_status cmlp_train(cmlp_network *network, cmlp_workspace *workspace,
                                const cmlp_data *data, size_t batch_size, void *out, double *loss);
/* A backtest for answers that come late: the same, but each row's prediction is made while the
 * `delay` rows before it are not yet learned. */
CMLP_API cmlp_status cmlp_train_delayed(cmlp_network *network, cmlp_workspace *workspace,
                                        const cmlp_data *data, size_t batch_size, size_t delay,
                                        void *out, double *loss);
/* One epoch: fills any empty scaler, then makes a pass over the rows, in a new order if `shuffle`.
 */
CMLP_API cmlp_status cmlp_fit_epoch(cmlp_network *network, cmlp_workspace *workspace,
                                    const cmlp_data *data, size_t batch_size, bool shuffle,
                                    double *loss);
/* Fills the named scalers that are empty, and freezes them unless they have a window. Shows the
 * automatic ones this data, which cmlp_fit_epoch leaves alone. Without y, only the inputs'. */
CMLP_API cmlp_status cmlp_fit_scalers(cmlp_network *network, cmlp_workspace *workspace,
                                      const cmlp_data *data);
/* Whether cmlp_train would accept the data. */
CMLP_API cmlp_status cmlp_check(const cmlp_network *network, cmlp_workspace *workspace,
                                const cmlp_data *data);

/* ---- Inference ------------------------------------------------------------------------- */

/* One sample: x is [inputs] reals, and y receives [outputs]. */
CMLP_API cmlp_status cmlp_run(const cmlp_network *network, cmlp_workspace *workspace, const void *x,
                              void *y);
/* The same with checked types. CMLP_BAD_DTYPE if they are not the network's. */
CMLP_API cmlp_status cmlp_run_f32(const cmlp_network *network, cmlp_workspace *workspace,
                                  const float *x, float *y);
CMLP_API cmlp_status cmlp_run_f64(const cmlp_network *network, cmlp_workspace *workspace,
                                  const double *x, double *y);
/* As cmlp_run, for a sample as cmlp_step_sparse takes it. */
CMLP_API cmlp_status cmlp_run_sparse(const cmlp_network *network, cmlp_workspace *workspace,
                                     const int32_t *indices, const float *values, size_t count,
                                     void *y);
/* `out` receives (rows, outputs). */
CMLP_API cmlp_status cmlp_predict(const cmlp_network *network, cmlp_workspace *workspace,
                                  const cmlp_matrix *x, void *out);
/* The same in double, for targets that float32 cannot tell apart, such as timestamps. */
CMLP_API cmlp_status cmlp_predict_f64(const cmlp_network *network, cmlp_workspace *workspace,
                                      const cmlp_matrix *x, double *out);
/* The logarithms of a softmax or sigmoid output, even where those outputs would round to 0. */
CMLP_API cmlp_status cmlp_predict_log_proba(const cmlp_network *network, cmlp_workspace *workspace,
                                            const cmlp_matrix *x, void *out);
/* With "kalman": how unsure the weights leave each output's sum, as (rows, outputs) deviations. */
CMLP_API cmlp_status cmlp_predict_std(const cmlp_network *network, cmlp_workspace *workspace,
                                      const cmlp_matrix *x, double *out);
/* With "kalman" and a linear output: bounds, each (rows, outputs), that hold about this share of
 * the targets. They are infinite until it has met enough errors to tell. */
CMLP_API cmlp_status cmlp_predict_interval(const cmlp_network *network, cmlp_workspace *workspace,
                                           const cmlp_matrix *x, double coverage, double *low,
                                           double *high);
/* The activations after `depth` layers, (rows, units). Depth 0 gives dense x, scaled. */
CMLP_API cmlp_status cmlp_transform(const cmlp_network *network, cmlp_workspace *workspace,
                                    const cmlp_matrix *x, size_t depth, void *out);
/* The mean loss without dropout or decay and, unless `gradient` is NULL, its flat gradient. */
CMLP_API cmlp_status cmlp_evaluate(const cmlp_network *network, cmlp_workspace *workspace,
                                   const cmlp_data *data, double *loss, void *gradient);
/* `out` receives one loss for each row, as reals. */
CMLP_API cmlp_status cmlp_row_losses(const cmlp_network *network, cmlp_workspace *workspace,
                                     const cmlp_data *data, void *out);
/* What cmlp_backward gives, without its update or dropout. */
CMLP_API cmlp_status cmlp_backpropagate(const cmlp_network *network, cmlp_workspace *workspace,
                                        const cmlp_data *data, void *out);
/* d prediction[output] / dx for each row, (rows, inputs). */
CMLP_API cmlp_status cmlp_input_gradient(const cmlp_network *network, cmlp_workspace *workspace,
                                         const cmlp_matrix *x, size_t output, void *out);

/* ---- Saving ---------------------------------------------------------------------------- */
/* `host` may be NULL. On CMLP_MISSING_EXTENSION, `missing`, if not NULL, receives the name. */

/* The size now, which changes as the network learns. */
CMLP_API size_t cmlp_saved_size(const cmlp_network *network);
/* The most that it can come to with these settings and feature names, within the reserved usage or
 * else for rows of up to `inputs` values. */
CMLP_API size_t cmlp_largest_saved_size(const cmlp_network *network);
/* Writes bytes from which training resumes exactly. `size`, if not NULL, receives how many, also
 * when `capacity` is less: that is CMLP_BUFFER_TOO_SMALL, and nothing is written. */
CMLP_API cmlp_status cmlp_save_bytes(const cmlp_network *network, void *bytes, size_t capacity,
                                     size_t *size);
CMLP_API cmlp_status cmlp_load_bytes(const void *bytes, size_t size, const cmlp_host *host,
                                     cmlp_network **network, char missing[CMLP_NAME_SIZE]);
/* Turns `network` into the saved one, in place: pointers to it and its workspaces stay valid.
 * So must arrays that were sized for it: a model with another dtype or depth, or with a larger
 * layer, is CMLP_UNLIKE_NETWORKS. */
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
