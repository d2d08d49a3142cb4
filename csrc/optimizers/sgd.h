/* Gradient descent with momentum.
 *
 * State:     a velocity v for each parameter, or none without momentum.
 * Step:      g += decay w;  v = momentum v + g;  w -= rate v.
 * Idle rows: lag, and later catch up; see matrix/idle.h. */
#pragma once

#include "kind.h"

#define LARGEST_MOMENTUM 0.999999
#define USUAL_MOMENTUM 0.9

static const setting sgd_settings[] = {
    FLAG(adaptive, false),
    NUMBER(momentum, CMLP_AUTO, 0, LARGEST_MOMENTUM, CMLP_BAD_MOMENTUM),
    FLAG(nesterov, false),
    {0},
};
static const state_part sgd_slots[] = {{.name = "velocity", .range = STEP_RANGE}, {0}};

static cmlp_status adopt_sgd(network_optimizer *o) {
    cmlp_config *c = o->config;
    if (c->momentum == CMLP_AUTO) c->momentum = !c->adaptive || c->nesterov ? USUAL_MOMENTUM : 0;
    o->slots = c->momentum > 0;
    o->largest_step *= 1 - c->momentum;
    return c->nesterov && c->momentum == 0 ? CMLP_BAD_MOMENTUM : CMLP_OK;
}

static void start_sgd(network_optimizer *o, double rate, double decay) {
    start_lag_table(o->sgd, o->config, rate, decay);
    for (size_t l = 0; l < o->config->layer_count; l++) matrix_prepare(&o->layers[l].parameters);
}

static void prepare_plain_sgd(network_optimizer *o) {
    start_sgd(o, o->rate.adopted, o->config->weight_decay);
}

/* Lines have missed their steps at the old rate and decay. */
static void retune_plain_sgd(network_optimizer *o) {
    for (size_t l = 0; l < o->config->layer_count; l++) cmlp_settle(&o->layers[l].parameters);
    prepare_plain_sgd(o);
}

static void limit_plain_sgd(network_optimizer *o) {
    o->rate.overshoots = !lets_lines_lag(o, o->rate.now, o->config->weight_decay);
}

static const optimizer_kind plain_sgd = {.info = {.name = "sgd",
                                                  .settings = sgd_settings,
                                                  .slots = sgd_slots,
                                                  .steps_by_sgd = true,
                                                  .adopt = adopt_sgd,
                                                  .prepare = prepare_plain_sgd,
                                                  .retune = retune_plain_sgd,
                                                  .limit = limit_plain_sgd}};
