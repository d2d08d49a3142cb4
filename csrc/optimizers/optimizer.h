/* A network's optimizer, as the code that is compiled once sees it. kind.h has the rest of an entry
 * in the table. */
#pragma once

#include "../base/setting.h"
#include "../layers/network_layer.h"

#define MOST_STATE_PARTS 8
#define WIDEST_PAIRED 128 /* inputs */

/* An array of numbers that an optimizer keeps for each layer that has parameters. It is allocated,
 * grown, reset and saved by this description, and is padded with zeros. */
typedef enum {
    PER_LAYER,
    PER_INPUT,
    PER_UNIT,
    PER_OUTPUT,    /* the last layer's units */
    PER_INPUT_PAIR /* a row of pair_stride for each input, unless there are over WIDEST_PAIRED */
} state_extent;

static inline size_t pair_stride(size_t input_room, size_t lanes) {
    return round_up(smaller(input_room, WIDEST_PAIRED), lanes);
}

typedef struct {
    const char *name;
    bounds range; /* that training keeps to; a saved model is held to it */
    state_extent extent;
    unsigned char each; /* how many numbers for each of those */
    bool is_double;     /* or else a real */
    float start;
} state_part;

typedef struct {
    void *parts[MOST_STATE_PARTS]; /* one allocation, from the first on */
    uint64_t updates;              /* since it was last reset, or as the optimizer counts time */
    size_t input_room, unit_room;
} layer_state;

/* The learning rate. Its setting is config->learning_rate, and only cmlp_derive_rate writes what
 * follows from that. */
typedef struct {
    double multiplier;
    double shown;          /* last used or assigned */
    double adopted;        /* `now`, as the optimizer was last told it; see `retune` */
    double now;            /* the setting, or its default, times the multiplier */
    double gradient_limit; /* on the square of a gradient; see engine/step.h */
    float quick_limit;     /* no more than that, for a test in single precision */
    bool overshoots;       /* whether the decay takes a weight past 0, so that it may grow */
} step_rate;

typedef struct optimizer_info optimizer_info;

typedef struct {
    const optimizer_info *info;
    const cmlp_extension *extension; /* if it is a user's */
    cmlp_config *config;
    network_layer *layers;
    layer_state *states; /* [config->layer_count] */
    void *sgd;           /* the lag_table, if it steps by SGD */
    size_t slots;
    double largest_step;
    step_rate rate;
} network_optimizer;

/* What an optimizer has seen of the latest errors d, for replay. */
typedef struct {
    double usual, agreement;
    const void *last; /* [outputs] reals */
} error_signs;

/* Lists end with a NULL name. Whatever an optimizer does not need is left out. */
struct optimizer_info {
    const char *name;        /* NULL for a user's */
    const setting *settings; /* its own fields of cmlp_config */
    const state_part *slots; /* the names and ranges of its numbers for each parameter */
    const state_part *state; /* and all else that it keeps */
    double default_rate;
    bool is_adaptive;   /* as config->adaptive says, for two that share a name */
    bool suits_scaling; /* its steps do not depend on the data's units, so scaling may be automatic
                         */
    bool steps_by_sgd;  /* it has no `rules`: the matrices take the lag_table's, and may lag */
    bool steps_alone;   /* by its own `step_alone`, a row at a time, with no decay or clipping. It
                           needs dense layers, a built-in loss, and weights that are not negative */

    /* Once, when the network is made. It may settle its settings, or refuse the network's. */
    cmlp_status (*adopt)(network_optimizer *);
    /* After it was made or loaded, and after a new decay. */
    void (*prepare)(network_optimizer *);
    /* Before the first update at a new rate, and before a new decay. */
    void (*retune)(network_optimizer *);
    /* Sets gradient_limit and overshoots, if the usual ones do not suit. */
    void (*limit)(network_optimizer *);
    /* Takes over from an optimizer that had made so many updates. */
    void (*take_over)(network_optimizer *, size_t layer, uint64_t updates);
    /* Shortens its steps for a while; see cmlp_calm_optimizer. */
    void (*calm)(network_optimizer *, size_t layer);
    /* After a change of scale was undone in the weights, as by cmlp_scale_inputs or _unit. */
    void (*rescale_input)(network_optimizer *, size_t input, double ratio, double offset);
    void (*rescale_output)(network_optimizer *, size_t output, double ratio, double offset);
    error_signs (*signs)(const network_optimizer *);
};

typedef const optimizer_info *optimizer_lister(size_t index); /* a user's is the last */

static inline bool steps_alone(const network_optimizer *o) {
    return HAS_KALMAN && o->info->steps_alone;
}

/* Whether decay keeps within the largest step on a weight of this size. */
static inline bool can_decay(const network_optimizer *o, double weight, double decay) {
    return weight * decay <= o->largest_step;
}

/* Whether lines may have been left behind under this decay, at the adopted rate. */
static inline bool lets_lines_lag(const network_optimizer *o, double rate, double decay) {
    return o->info->is_adaptive || rate * decay <= 1;
}

/* optimizer.c */
/* The built-in that these settings name, or else the entry for a user's. */
const optimizer_info *cmlp_find_optimizer(optimizer_lister *list, const char *name, bool adaptive);
/* Given `o->config` and `o->layers`, settles all but the memory. */
cmlp_status cmlp_adopt_optimizer(network_optimizer *o, optimizer_lister *list,
                                 const cmlp_extension *extension);
void cmlp_derive_rate(network_optimizer *o);
/* Changes nothing that can be seen from outside. */
cmlp_status cmlp_make_room_for_state(network_optimizer *o, size_t layer, size_t inputs,
                                     size_t units);
void cmlp_clear_state(network_optimizer *o, size_t layer);
void cmlp_release_optimizer(network_optimizer *o);
/* Goes on under the entry of the same name that is adaptive. */
cmlp_status cmlp_become_adaptive(network_optimizer *o, optimizer_lister *list);
/* A layer's slots, and then its state. */
void cmlp_move_slots(stream *s, network_optimizer *o, size_t layer);
void cmlp_move_state_part(stream *s, network_optimizer *o, size_t layer, const state_part *part);
