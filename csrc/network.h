/* What a network is made of. Private to the library. */
#pragma once

#include "cmlp.h"
#include "kernels/traits.h"

typedef struct {
    size_t inputs, units;
    size_t width;    /* units, padded to whole vectors; the padding is always 0 */
    size_t stride;   /* from one row to the next, with room for outputs to come */
    size_t capacity; /* rows, with room for inputs to come */
    size_t slot;     /* (1 + capacity) * stride */
    /* [1 + optimizer slots][1 + capacity][stride] reals: the parameters, then the optimizer's
     * state in the same shape. Row 0 holds the biases, and row 1 + i the weights of input i. */
    void *values;
    /* Lazy momentum: row i has missed clock - stamps[i] steps. If clock is 0, so are all stamps. */
    uint32_t *stamps, clock;
    uint64_t updates;
    double norm, steepness; /* bounds on |W| and on the slopes below; see engine/online.h */
    double beta1_power, beta2_power; /* Adam's beta^updates */

    int activation; /* in the engine's table, unless `custom` */
    const cmlp_extension *custom;
    unsigned traits;
    double dropout;
} dense_layer;

/* The first layer's online gradients x_j d_j^T, which wait to be applied BACKLOG_STEPS at a time.
 * While `count` is not 0, it is also that layer's clock, and all of its stamps are 0. */
typedef struct {
    uint32_t count;
    void *inputs;    /* [BACKLOG_STEPS][x_stride] reals; NULL until needed. Holds the other two */
    void *deltas;    /* [BACKLOG_STEPS][the layer's width] reals */
    uint32_t *steps; /* [x_stride]: bit j is set where x_j is not 0 */
    size_t x_stride;
} gradient_backlog;

#define BACKLOG_STEPS 16

/* Rows catch up before a clock reaches this. */
#define CLOCK_LIMIT (UINT32_C(1) << 31)

enum { STAT_COUNT, STAT_MEAN, STAT_VARIANCE, STAT_MINIMUM, STAT_MAXIMUM, STAT_PREVIOUS, STATS };

typedef struct {
    cmlp_scale kind;
    cmlp_scaler_state state;
    size_t columns, capacity;
    double *statistics;   /* [STATS][capacity]; the start of one allocation that holds all four */
    double *backup;       /* the same, to take back a batch that fails */
    void *shift, *factor; /* [capacity] reals */
} column_scaler;

/* What the automatic rate follows; see rate.h. */
typedef struct {
    double count, mean, level;
} curvature_tracker;

typedef enum { OPTIMIZER_SGD, OPTIMIZER_ADAM, OPTIMIZER_CUSTOM } optimizer_kind;

typedef struct cmlp_engine cmlp_engine;

struct cmlp_network {
    cmlp_config config; /* its pointers lead to the two arrays below, and to static names */
    cmlp_layer *described_layers;
    cmlp_extension *extensions;
    const cmlp_engine *engine;

    dense_layer *layers;
    size_t depth, parameters, frozen;
    uint64_t layout; /* changes when workspaces must be laid out anew */
    bool has_dropout, has_extension, has_custom_slopes;
    column_scaler input_scaler, target_scaler;

    int loss; /* in the engine's table, unless `custom_loss` */
    const cmlp_extension *custom_loss, *custom_optimizer;
    optimizer_kind optimizer;
    size_t slots;
    void *sgd;          /* the engine's coefficients for `rate_in_use` */
    double rate_in_use; /* the rate of the steps that rows have missed */
    double shown_rate, multiplier;
    gradient_backlog backlog;
    bool norms_known;
    double norm_growth; /* of any layer, at most, since they were measured */
    curvature_tracker curvature;
    double curvature_base, curvature_per_input;

    uint64_t samples, epochs; /* with the seed, all the random state */
    cmlp_workspace *workspace;
};

struct cmlp_workspace {
    const cmlp_network *network;
    cmlp_host host;
    void *scratch; /* laid out by the engine */
    int64_t *order;
    size_t order_capacity;
    bool (*stop)(void *state);
    void *stop_state;
    uint64_t work;         /* since `stop` was last asked */
    uint64_t callers_mode; /* of floating point, in which `stop` runs */
    cmlp_fault fault;
};

/* One call of the public interface, with its shapes already checked. */
typedef struct {
    cmlp_workspace *workspace;
    const cmlp_data *data;
    size_t rows; /* of the subset, if there is one */
    size_t batch_size, depth, output;
    void *out;
    double loss;
} request;

/* All the arithmetic, compiled for one instruction set and precision. */
struct cmlp_engine {
    const char *isa;
    size_t real_bytes, lanes, sgd_bytes;
    const activation_info *activations;
    const loss_info *losses;
    cmlp_status (*check)(const cmlp_network *, request *);
    cmlp_status (*transform)(const cmlp_network *, request *);
    cmlp_status (*evaluate)(const cmlp_network *, request *);
    cmlp_status (*input_gradient)(const cmlp_network *, request *);
    cmlp_status (*train)(cmlp_network *, request *);
    cmlp_status (*fit_scalers)(cmlp_network *, request *);
    void (*derive_scale)(column_scaler *, size_t first, size_t count);
    void (*settle)(cmlp_network *);      /* brings every row up to date */
    void (*prepare_sgd)(cmlp_network *); /* after rate_in_use, the decay or the clocks were set */
    void (*read_slot)(const cmlp_network *, size_t slot, void *flat);
    cmlp_status (*write_parameters)(cmlp_network *, const void *flat);
    double (*largest_in_slot)(const cmlp_network *, size_t slot); /* in size, as stored */
};

/* If no step's gradient, times the rate and the momentum's 1 / (1 - mu), exceeds this, then no
 * weight, velocity or squared gradient can overflow in 2^64 steps. */
static inline double largest_push(cmlp_type dtype) { return dtype == CMLP_FLOAT32 ? 1e18 : 1e150; }

/* Whether decay keeps within that on a weight of this size. */
static inline bool can_decay(const cmlp_network *net, double weight, double decay) {
    return weight * decay <= largest_push(net->config.dtype) * (1 - net->config.momentum);
}

#define TRY(call)                               \
    do {                                        \
        cmlp_status failure = (call);           \
        if (failure != CMLP_OK) return failure; \
    } while (0)

static inline dense_layer *last_layer(const cmlp_network *net) {
    return &net->layers[net->depth - 1];
}

/* dispatch.c */
cmlp_status cmlp_choose_engine(cmlp_type dtype, const cmlp_engine **engine);

/* memory.c: zeroed and aligned to a cache line; NULL on failure. */
void *cmlp_allocate(const cmlp_host *host, uint64_t bytes);
void cmlp_release(const cmlp_host *host, void *memory);

/* settings.c */
cmlp_status cmlp_check_sizes(size_t inputs, const cmlp_layer *layers, size_t count);
/* Checks net->config, which still points to the caller's memory, and makes it the network's own. */
cmlp_status cmlp_adopt_settings(cmlp_network *net);
bool cmlp_is_builtin(const char *name);
const cmlp_extension *cmlp_find_extension(const cmlp_host *host, const char *name);
bool cmlp_is_rate(double rate);
bool cmlp_is_decay(double decay);

/* network.c. A shell has its settings and sizes, but no storage yet. */
cmlp_status cmlp_create_shell(const cmlp_config *config, cmlp_network **network);
/* Moves `replacement` into `network`, and destroys what was there. */
void cmlp_replace(cmlp_network *network, cmlp_network *replacement);

/* soundness.c */
bool cmlp_is_sound(const cmlp_network *net);

/* storage.c: the parameters, the optimizer's state and the scalers, all zeroed. */
cmlp_status cmlp_allocate_storage(cmlp_network *net);
cmlp_status cmlp_allocate_backlog(cmlp_network *net);
void cmlp_release_storage(cmlp_network *net);
void cmlp_empty_scaler(cmlp_network *net, column_scaler *scaler);
/* Recomputes all that follows from the sizes, the rate in use and the scalers' statistics. */
void cmlp_derive_state(cmlp_network *net);
