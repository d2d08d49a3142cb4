/* What a network is made of. Private to the library. */
#pragma once

#include "cmlp.h"
#include "data.h"
#include "kernels/traits.h"
#include "matrix/storage.h"
#include "paths.h"
#include "replay.h"
#include "scaling/scaler.h"

/* A flat layer is 1 x 1. */
typedef struct {
    size_t height, width, channels;
} image_shape;

/* Adaptive SGD's single numbers. The last four serve the output layer alone. */
enum {
    BY_BIASES,
    BY_ALL_UNITS,
    SINCE_UPKEEP,
    HEAD_START,
    USUAL,
    SURPRISE,
    AGREEMENT,
    DRIFT,
    TOTALS
};

/* What an optimizer keeps for a layer, beside the matrix's slots. */
typedef struct {
    uint64_t updates;                /* for adaptive SGD, ticks */
    double beta1_power, beta2_power; /* Adam's beta^updates */
    /* Adaptive SGD's, as reals; see optimizers/adaptive.h. One allocation, from `totals` on. */
    void *totals;      /* [TOTALS] */
    void *by_unit;     /* [unit_room] */
    void *last_errors; /* [unit_room], for the output layer */
    void *by_input;    /* [input_room] */
    size_t unit_room, input_room;
} optimizer_state;

enum { DENSE_KIND = 0 };

typedef struct {
    int kind;                        /* in the engine's table */
    const cmlp_extension *extension; /* if the kind is a user's */
    cmlp_layer *settings;
    image_shape in, out;
    size_t inputs, outputs; /* the sizes of those */
    size_t output_room;     /* at least `outputs`, in whole vectors */
    size_t work;            /* the multiply-adds of one sample's forward pass */
    size_t space;           /* the reals of scratch memory that each worker needs for it */

    size_t kept;       /* and those that each row needs, from its forward pass to its gradient */
    bool passes_zeros; /* an output of 0, from inputs that are not negative, means that all those
                          were 0 */

    int activation; /* in the engine's table, unless `custom_activation` */
    const cmlp_extension *custom_activation;
    unsigned traits;
    bool drops;

    matrix parameters; /* of 0 units if it has none */
    optimizer_state optimizer;
} network_layer;

typedef enum { PLAIN_SGD, ADAPTIVE_SGD, ADAM, CUSTOM_OPTIMIZER } optimizer_kind;

#define DEFAULT_ADAPTIVE_RATE 0.5

/* What follows from the rate, worked out when it is set and not at every step. */
typedef struct {
    double now;            /* the rate times its multiplier */
    double gradient_limit; /* on the square of a gradient; see engine/step.h */
    float quick_limit;     /* no more than that, for a test in single precision */
    bool moves;            /* whether the rate is above 0 */
    bool overshoots;       /* whether the decay takes a weight past 0, so that it may grow */
} rate_facts;

typedef struct cmlp_engine cmlp_engine;

struct cmlp_network {
    cmlp_config config; /* its pointers lead to the two arrays below, and to static names */
    cmlp_layer *described_layers;
    cmlp_extension *extensions;
    const cmlp_engine *engine;

    network_layer *layers, *last, *first_weighted; /* the third: the first with parameters */
    size_t depth, parameters, work, frozen;
    uint64_t layout; /* changes when workspaces must be laid out anew */
    bool is_all_dense, has_dropout, has_extension, uses_bfloat16;
    column_scaler input_scaler, target_scaler;

    int loss; /* in the engine's table, unless `custom_loss` */
    const cmlp_extension *custom_loss, *custom_optimizer;
    optimizer_kind optimizer;
    size_t slots;
    double rate, multiplier; /* `rate` is the setting, or its default */
    rate_facts pace;
    double shown_rate;
    double rate_in_use; /* SGD's: that of the steps that lines have missed */
    void *sgd;          /* the engine's sgd_state for that rate */

    uint64_t samples, epochs; /* with the seed, all the random state */
    replay_memory replay;
    char *feature_names;
    size_t feature_names_size;
    cmlp_workspace *workspace;
};

struct cmlp_workspace {
    const cmlp_network *network;
    cmlp_host host;
    void *scratch; /* laid out by the engine */
    size_t scratch_bytes;
    int64_t *order;
    size_t order_capacity;
    bool (*stop)(void *state);
    void *stop_state;
    uint64_t work;         /* since `stop` was last asked */
    uint64_t callers_mode; /* of floating point, in which `stop` runs */
    cmlp_fault fault;
};

/* What the data's y holds. The last has no y: the gradient is 1 for one output, and else 0. */
typedef enum { NO_TARGETS, TARGETS, OUTPUT_GRADIENTS, ONE_OUTPUT } target_use;

/* One call of the public interface, with its shapes already checked. */
typedef struct {
    cmlp_workspace *workspace;
    const cmlp_data *data;
    target_use targets;
    bool in_epoch;      /* the automatic scalers have seen this data as a whole */
    bool leaves_scaled; /* the predictions */
    bool only_reserves; /* the memory for training on such data, whose values are not read */
    size_t rows;        /* of the subset, if there is one */
    size_t batch_size, depth, output;
    void *out, *row_losses, *input_gradients;
    double loss;
} request;

/* Part of a matrix: `count` numbers of one line from `column`, which is a multiple of PIECE. */
#define PIECE 64

/* All the arithmetic, compiled for one instruction set and precision. */
struct cmlp_engine {
    const char *isa;
    size_t real_bytes, lanes, sgd_bytes;
    bool has_bfloat16;
    const activation_info *activations;
    const loss_info *losses;
    const char *(*layer_name)(size_t kind);
    bool (*plan_layer)(network_layer *);

    cmlp_status (*check)(const cmlp_network *, request *);
    cmlp_status (*transform)(const cmlp_network *, request *);
    cmlp_status (*evaluate)(const cmlp_network *, request *);
    cmlp_status (*input_gradient)(const cmlp_network *, request *);
    cmlp_status (*train)(cmlp_network *, request *);
    cmlp_status (*fit_scalers)(cmlp_network *, request *);
    cmlp_status (*pace)(cmlp_workspace *, size_t rows, size_t cost); /* asks whether to stop */
    void (*derive_scale)(column_scaler *, size_t first, size_t count);
    void (*prepare_sgd)(cmlp_network *); /* after rate_in_use, the decay or the clocks were set */

    /* On a matrix; see matrix/matrix.h. */
    void (*settle)(matrix *);
    void (*read_slot)(const matrix *, size_t slot, void *flat);
    void (*read_piece)(const matrix *, size_t line, size_t column, size_t count, void *piece);
    void (*write_parameters)(matrix *, const void *flat);
    void (*blend)(matrix *, const matrix *other, double share);
    double (*largest_weight)(const matrix *);
    double (*largest_of)(const void *reals, size_t count); /* in size; NaN if any is not finite */
};

/* If no step's gradient, times the rate and the momentum's 1 / (1 - mu), exceeds this, then no
 * weight, velocity or squared gradient can overflow in 2^64 steps. */
static inline double largest_step(cmlp_type dtype) { return dtype == CMLP_FLOAT32 ? 1e18 : 1e150; }

/* Whether decay keeps within that on a weight of this size. */
static inline bool can_decay(const cmlp_config *config, double weight, double decay) {
    return weight * decay <= largest_step(config->dtype) * (1 - config->momentum);
}

#ifdef CMLP_NO_BATCHES
#define HAS_BATCHES false
#else
#define HAS_BATCHES true
#endif

#define TRY(call)                               \
    do {                                        \
        cmlp_status failure = (call);           \
        if (failure != CMLP_OK) return failure; \
    } while (0)

#define FOR_EACH_LAYER(layer, net) \
    for (network_layer *layer = (net)->layers; layer < (net)->layers + (net)->depth; layer++)

static inline network_layer *last_layer(const cmlp_network *net) { return net->last; }
static inline network_layer *first_weighted_layer(const cmlp_network *net) {
    return net->first_weighted;
}

static inline size_t whole_vectors(const cmlp_network *net, size_t n) {
    return (n + net->engine->lanes - 1) / net->engine->lanes * net->engine->lanes;
}

/* Room at least doubles when it runs out. */
static inline size_t room_for(size_t needed, size_t present) {
    return needed <= present ? present : needed > 2 * present ? needed : 2 * present;
}

/* Whether an extension has a function, under any of its types. */
#define PROVIDES(extension, function) \
    ((extension)->function || (extension)->f32.function || (extension)->f64.function)

/* dispatch.c */
cmlp_status cmlp_choose_engine(cmlp_type dtype, const cmlp_engine **engine);
bool cmlp_cpu_has_bfloat16(void);

/* memory.c: zeroed and aligned to a cache line; NULL on failure. */
void *cmlp_allocate(const cmlp_host *host, uint64_t bytes);
void cmlp_release(const cmlp_host *host, void *memory);

/* workspace.c */
void cmlp_release_scratch(cmlp_workspace *workspace);

/* shapes.c: plans the layers one after the other. `layers` may be NULL, and so may `shapes`. */
cmlp_status cmlp_plan_layers(const cmlp_config *config, const cmlp_engine *engine,
                             network_layer *layers, cmlp_layer_shape *shapes);

/* settings.c. Checks net->config, which still points to the caller's memory, and makes it the
 * network's own. */
cmlp_status cmlp_adopt_settings(cmlp_network *net);
bool cmlp_is_builtin(const char *name);
const cmlp_extension *cmlp_find_extension(const cmlp_host *host, const char *name);
bool cmlp_is_rate(double rate);
bool cmlp_is_decay(double decay);

/* network.c. A shell has its settings and sizes, but no storage yet. */
cmlp_status cmlp_create_shell(const cmlp_config *config, cmlp_network **network);
/* Moves `replacement` into `network`, and destroys what was there. */
void cmlp_replace(cmlp_network *network, cmlp_network *replacement);
void cmlp_settle(cmlp_network *net, matrix *m);
/* Plain SGD becomes adaptive, and goes on with steps as small as its age would have made them. */
cmlp_status cmlp_become_adaptive(cmlp_network *net);
/* Recomputes all that follows from the rate in use and the scalers' statistics. */
void cmlp_derive_state(cmlp_network *net);

/* replay.c: in place of the engine's `train`. */
cmlp_status cmlp_train_with_replay(cmlp_network *net, request *call);
void cmlp_release_replay(cmlp_network *net);

/* initial.c */
cmlp_status cmlp_initialise(cmlp_network *net, const cmlp_layer *given);

/* storage.c: the parameters, the optimizer's state and the scalers, all zeroed. */
cmlp_status cmlp_allocate_storage(cmlp_network *net, bool all_by_input);
/* Gives each matrix the layout that suits its present size. */
cmlp_status cmlp_arrange_storage(cmlp_network *net);
cmlp_status cmlp_make_room_for_sums(cmlp_network *net, network_layer *layer, size_t inputs,
                                    size_t units);
void cmlp_release_storage(cmlp_network *net);

/* matrix.c. Making room changes nothing that can be seen from outside. */
cmlp_status cmlp_make_room_in_matrix(cmlp_network *net, matrix *m, size_t inputs, size_t units,
                                     bool by_unit);
void cmlp_resize_matrix(cmlp_network *net, matrix *m, size_t inputs, size_t units);
cmlp_status cmlp_allocate_backlog(cmlp_network *net, matrix *m);
void cmlp_release_matrix(const cmlp_host *host, matrix *m);

/* scaler.c */
cmlp_status cmlp_make_room_in_scaler(cmlp_network *net, column_scaler *scaler, size_t columns);
void cmlp_add_columns(column_scaler *scaler, size_t columns);
void cmlp_copy_scaler(const cmlp_network *net, column_scaler *to, const column_scaler *from);
void cmlp_make_stepwise(const cmlp_network *net, column_scaler *scaler); /* of a named one */
void cmlp_empty_scaler(cmlp_network *net, column_scaler *scaler);

/* A channel's part of a scaler: scaled = (x - shift) * factor. */
typedef struct {
    double shift, factor;
} affine;

affine cmlp_scale_of(const cmlp_network *net, const column_scaler *scaler, size_t channel);
void cmlp_set_scale(const cmlp_network *net, column_scaler *scaler, size_t channel, affine scale);

/* stepwise.c */
typedef struct {
    const cmlp_data *data;
    size_t first, count; /* positions in the data */
    entry *entries;      /* [capacity], for a sparse row */
    size_t capacity;
    bool in_epoch;
} scaler_rows;

/* Takes in rows that were just trained on. `outlying`: whether one had an outlier. */
void cmlp_follow_rows(cmlp_network *net, column_scaler *scaler, const scaler_rows *rows,
                      bool outlying);
/* Replaces the statistics by those of the rows. */
void cmlp_refit_scaler(cmlp_network *net, column_scaler *scaler, const scaler_rows *rows);
/* An input that was never known has no scale, so its initial weights are set to 0. */
void cmlp_mute_unknown_inputs(cmlp_network *net);

/* units.c: change the weights beside a scaler so that, when one channel's scale goes from
 * `from` to `to`, the network computes the same. */
void cmlp_rescale_input(cmlp_network *net, size_t channel, size_t channels, affine from, affine to);
void cmlp_rescale_output(cmlp_network *net, size_t output, affine from, affine to);
/* Shifts empty automatic scalers so that these parameters fit in float32. `space` is as large. */
void cmlp_centre_on_parameters(cmlp_network *net, const double *flat, double *space);
/* Whether automatic scaling has moved any column. */
bool cmlp_hides_scaling(const cmlp_network *net);
/* Turn one unit's flat weights and bias, of either type, to or from what the user sees. */
void cmlp_convert_unit(const cmlp_network *net, const network_layer *layer, size_t unit,
                       const void *from, cmlp_type from_type, void *to, cmlp_type to_type,
                       bool to_user);
/* Turns a flat gradient by the stored parameters into one by those that the user sees. */
void cmlp_gradient_to_user_units(const cmlp_network *net, void *flat);
