/* What a network is made of, and the table through which the rest of the library calls the engine.
 */
#pragma once

#include "../optimizers/optimizer.h"
#include "../platform/memory.h"
#include "../scaling/scaler.h"
#include "replay.h"

typedef struct cmlp_engine cmlp_engine;

struct cmlp_network {
    cmlp_config config; /* its pointers lead to the three arrays below, and to static names */
    cmlp_layer *described_layers;
    cmlp_extension *extensions;
    double *loss_parameters;
    const cmlp_engine *engine;
    real_format reals;

    network_layer *layers, *last, *first_weighted; /* the third: the first with parameters */
    size_t depth, parameters, work, frozen;
    uint64_t layout; /* changes when workspaces must be laid out anew */
    bool is_all_dense, has_dropout, has_extension, uses_bfloat16;
    column_scaler input_scaler, target_scaler;

    int loss; /* in the engine's table, unless `custom_loss` */
    const cmlp_extension *custom_loss;
    network_optimizer optimizer;

    uint64_t samples, epochs; /* with the seed, all the random state */
    replay_memory replay;
    kept_block feature_names;
    size_t feature_names_size;

    bool is_reserved; /* for `usage` */
    cmlp_usage usage;
    kept_block assigning; /* scratch for cmlp_set_parameters, if that was reserved */
    cmlp_workspace *workspace;
};

struct cmlp_workspace {
    const cmlp_network *network;
    cmlp_host host;
    void *memory; /* laid out by scratch.h */
    size_t memory_bytes;
    kept_block order; /* of the rows in an epoch */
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
    bool in_epoch;        /* the automatic scalers have seen this data as a whole */
    bool leaves_scaled;   /* the predictions */
    bool takes_logs;      /* of the predictions */
    bool refuses_unknown; /* inputs, even with `missing` */
    bool only_reserves;   /* the memory for training on such data, whose values are not read */
    size_t rows;          /* of the subset, if there is one */
    size_t batch_size, depth, output;
    void *out, *row_losses, *input_gradients;
    double loss;
    size_t delay;            /* the rows by which `out` runs ahead of training */
    double coverage, *highs; /* of intervals, whose lows are `out` */
} request;

/* The positions that are predicted before the batch [first, first + rows) is learned. */
typedef struct {
    size_t first, end;
} row_span;

static inline row_span rows_to_predict(const request *call, size_t first, size_t rows) {
    const size_t all = call->data->subset ? call->data->subset_size : call->data->x.rows,
                 delay = smaller(call->delay, all);
    return (row_span){first ? smaller(first + delay, all) : 0, smaller(first + rows + delay, all)};
}

/* All the arithmetic, compiled for one instruction set and precision. */
struct cmlp_engine {
    const char *isa;
    bool has_bfloat16;
    const matrix_kernels *matrices;
    const activation_info *activations;
    const loss_info *losses;
    optimizer_lister *optimizers;
    const char *(*layer_name)(size_t kind);
    bool (*plan_layer)(network_layer *);

    cmlp_status (*reserve_all)(const cmlp_network *, cmlp_workspace *, const cmlp_usage *);
    cmlp_status (*check)(const cmlp_network *, request *);
    cmlp_status (*transform)(const cmlp_network *, request *);
    cmlp_status (*evaluate)(const cmlp_network *, request *);
    cmlp_status (*input_gradient)(const cmlp_network *, request *);
    cmlp_status (*uncertainty)(const cmlp_network *, request *);
    cmlp_status (*train)(cmlp_network *, request *);
    cmlp_status (*fit_scalers)(cmlp_network *, request *);
    cmlp_status (*poll)(cmlp_workspace *, size_t rows, size_t cost); /* asks whether to stop */
    void (*derive_scale)(column_scaler *, size_t first, size_t count);
};

/* An empty stepwise scaler takes in its first rows beforehand, unless that would move weights. */
static inline bool learns_before_step(const column_scaler *scaler) {
    return !scaler->is_stepwise || (scaler->state == CMLP_EMPTY && scaler->origin == DRAWN);
}

/* Whether a scaled value that is large, in a training step, is an outlier. */
static inline bool knows_usual_size(const column_scaler *scaler) {
    return scaler->state != CMLP_EMPTY || (scaler->kind && learns_before_step(scaler));
}

/* Whether the outputs are scaled as the targets are. */
static inline bool scales_outputs(const column_scaler *scaler) {
    return scaler->is_active && !scaler->link;
}

#define FOR_EACH_LAYER(layer, net) \
    for (network_layer *layer = (net)->layers; layer < (net)->layers + (net)->depth; layer++)

static inline bool has_dense_rows(const cmlp_network *net, const cmlp_usage *usage) {
    return !usage->nonzeros || usage->nonzeros >= net->config.inputs;
}

/* workspace.c */
cmlp_status cmlp_reserve_workspace(const cmlp_network *net, cmlp_workspace *workspace,
                                   const cmlp_usage *usage);
void cmlp_release_scratch(cmlp_workspace *workspace);

/* replay.c. The first stands in place of the engine's `train`. */
cmlp_status cmlp_train_with_replay(cmlp_network *net, request *call);
cmlp_status cmlp_reserve_replay(cmlp_network *net, const cmlp_usage *usage);
void cmlp_release_replay(cmlp_network *net);
void cmlp_move_kept_samples(stream *s, cmlp_network *net, uint64_t window);

/* scaling.c. Shows a stepwise scaler `count` rows from position `first` as they came, or all of a
 * call's as a whole. `feed` needs no listener. */
void cmlp_follow_rows(cmlp_network *net, column_scaler *scaler, scaler_feed feed, size_t first,
                      size_t count);
cmlp_status cmlp_show_whole(cmlp_network *net, column_scaler *scaler, scaler_feed feed,
                            const request *call);
void cmlp_come_of_age(cmlp_network *net, column_scaler *scaler);

/* folding.c. Changes the weights beside a scaler so that, when one channel's folded scale goes from
 * `from` to `to`, the network computes the same. */
void cmlp_undo_scale(cmlp_network *net, bool of_targets, size_t channel, affine from, affine to);
/* Whether automatic scaling has moved any column. */
bool cmlp_hides_scaling(const cmlp_network *net);
/* Turn one unit's flat weights and bias, of either type, to or from what the user sees. */
void cmlp_convert_unit(const cmlp_network *net, const network_layer *layer, size_t unit,
                       const void *from, cmlp_type from_type, void *to, cmlp_type to_type,
                       bool to_user);
/* Turns a flat gradient by the stored parameters into one by those that the user sees. */
void cmlp_gradient_to_user_units(const cmlp_network *net, void *flat);
