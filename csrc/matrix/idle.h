/* Steps of SGD without a gradient. Such a step is a linear map of (w, v). So a line whose input is
 * 0 can be left alone, and later be carried over all the steps that it missed by one power of the
 * map. A step is linear in its gradient too, so gradients can wait as well. */
#pragma once

#include "../kernels/steps.h"
#include "storage.h"

/* What some idle steps do:  w += w_by_w w + w_by_v v;  v = v_by_w w + v_by_v v.  Holding the change
 * in w, and not its factor, keeps a decay of 1e-8 a step from rounding away. */
typedef struct {
    real w_by_w, w_by_v, v_by_w, v_by_v;
} idle_steps;

typedef struct {
    double w_by_w, w_by_v, v_by_w, v_by_v;
} exact_idle_steps;

INLINE void catch_up(vec *w, vec *v, idle_steps lag, const int form) {
    vec change = form & WITH_VELOCITY ? lag.w_by_v * *v : splat(0), velocity = lag.v_by_v * *v;
    if (form & WITH_DECAY_OR_NESTEROV) {
        change = madd(splat(lag.w_by_w), *w, change);
        velocity = madd(splat(lag.v_by_w), *w, velocity);
    }
    *w += change;
    *v = velocity;
}

static exact_idle_steps followed_by(exact_idle_steps a, exact_idle_steps b) {
    return (exact_idle_steps){a.w_by_w + b.w_by_w * (1 + a.w_by_w) + b.w_by_v * a.v_by_w,
                              (1 + b.w_by_w) * a.w_by_v + b.w_by_v * a.v_by_v,
                              b.v_by_w * (1 + a.w_by_w) + b.v_by_v * a.v_by_w,
                              b.v_by_w * a.w_by_v + b.v_by_v * a.v_by_v};
}

static exact_idle_steps repeated(exact_idle_steps step, uint32_t times) {
    exact_idle_steps total = {0, 0, 0, 1};
    for (; times; times >>= 1, step = followed_by(step, step))
        if (times & 1) total = followed_by(total, step);
    return total;
}

/* A microcontroller has no room for more. */
#define TABLED_LAGS (!HAS_SPARSE ? 1 : LANES > 1 ? 256 : BACKLOG_STEPS)

/* All that follows from one rate, momentum and decay. */
typedef struct {
    step_rules rules;
    exact_idle_steps idle; /* one step */
    double gain;           /* a weight's change for each unit of its gradient, in that same step */
    real reach;            /* twice its change over all time, which leaves room for decay */
    uint32_t known;        /* how much of the tables is filled in: enough for every clock */
    idle_steps lags[TABLED_LAGS];
    /* Entry BACKLOG_STEPS - 1 - k: what a unit of gradient has done, k steps after its own. */
    real on_weight[BACKLOG_STEPS], on_velocity[BACKLOG_STEPS];
} lag_table;

OUTLINE idle_steps compute_lag(const lag_table *table, uint32_t missed) {
    exact_idle_steps lag = repeated(table->idle, missed);
    return (idle_steps){(real)lag.w_by_w, (real)lag.w_by_v, (real)lag.v_by_w, (real)lag.v_by_v};
}

INLINE idle_steps lag_of(const lag_table *table, uint32_t missed) {
    return missed < TABLED_LAGS ? table->lags[missed] : compute_lag(table, missed);
}

OUTLINE void add_lag(lag_table *table) {
    uint32_t missed = table->known++;
    if (missed < TABLED_LAGS) table->lags[missed] = compute_lag(table, missed);
    if (missed >= BACKLOG_STEPS) return;
    exact_idle_steps lag = repeated(table->idle, missed);
    table->on_weight[BACKLOG_STEPS - 1 - missed] =
        (real)((1 + lag.w_by_w) * table->gain + lag.w_by_v);
    table->on_velocity[BACKLOG_STEPS - 1 - missed] = (real)(lag.v_by_w * table->gain + lag.v_by_v);
}

/* The tables grow with the clocks, so that a rate which changes at every step costs little. */
INLINE void extend_lags(lag_table *table, uint32_t clock) {
    while (table->known < larger(TABLED_LAGS, BACKLOG_STEPS) && table->known <= clock)
        add_lag(table);
}

static step_rule sgd_rule(const cmlp_config *config, double rate, double decay) {
    return (step_rule){.form = (config->momentum > 0 ? WITH_VELOCITY : 0) |
                               (decay > 0 || config->nesterov ? WITH_DECAY_OR_NESTEROV : 0),
                       .rate = (real)rate,
                       .decay = (real)decay,
                       .momentum = (real)config->momentum,
                       .on_gradient = config->nesterov ? 1 : 0,
                       .on_velocity = config->nesterov ? (real)config->momentum : 1};
}

/* The matrices that use the table must be settled, or have been saved under these very numbers. */
static void start_lag_table(lag_table *table, const cmlp_config *config, double rate,
                            double decay) {
    const double momentum = config->momentum, on_velocity = config->nesterov ? momentum : 1;
    table->rules.weights = sgd_rule(config, rate, decay);
    table->rules.biases = sgd_rule(config, rate, config->decay_biases ? decay : 0);
    table->gain = -rate * (config->nesterov ? 1 + momentum : 1);
    table->reach = (real)(2 * rate / (1 - momentum));
    table->idle =
        (exact_idle_steps){table->gain * decay, -rate * on_velocity * momentum, decay, momentum};
    table->known = 0;
    extend_lags(table, 0);
}
