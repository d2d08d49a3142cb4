/* Adam, and AdamW, whose decay shrinks the weights and is no part of the gradient.
 *
 * State:     running means m of each parameter's gradient, and s of its square.
 * Step:      w -= rate m / (sqrt(s) + epsilon), with both means corrected for their start at 0.
 * Idle rows: keep moving, and not linearly, so every row takes every step. */
#pragma once

#include "kind.h"

static const setting adam_settings[] = {
    NUMBER(beta1, 0.9, 0, 0.999999, CMLP_BAD_ADAM),
    NUMBER(beta2, 0.999, 0, 0.999999, CMLP_BAD_ADAM),
    NUMBER(epsilon, 1e-8, 1e-18, LARGEST_SETTING, CMLP_BAD_ADAM),
    {0},
};
static const state_part adam_slots[] = {
    {.name = "first_moment", .range = STEP_RANGE},
    {.name = "second_moment", .range = {0, DBL_MAX}},
    {0},
};
/* beta1 and beta2 to the power of the updates so far. */
static const state_part adam_state[] = {{"beta_powers", {0, 1}, PER_LAYER, 2, true, 1}, {0}};

enum { KEPT_1, ADDED_1, KEPT_2, ADDED_2, ADAM_EPSILON, ADAM_SHRINK };

/* The gradient is kept to where its square cannot overflow. */
KERNEL void adam_step(vec *w, vec *slots, vec gradient, const step_rule *by) {
    const real limit = BY_PRECISION(1e19f, 1e154), *own = by->own;
    const vec g = vmin(splat(limit), vmax(splat(-limit), madd(splat(by->decay), *w, gradient)));
    const vec m = slots[0] = madd(splat(own[KEPT_1]), slots[0], own[ADDED_1] * g),
              s = slots[1] = madd(splat(own[KEPT_2]), slots[1], own[ADDED_2] * g * g);
    *w = madd(splat(-by->rate), m / (vsqrt(s) + own[ADAM_EPSILON]),
              madd(splat(-own[ADAM_SHRINK]), *w, *w));
}

static void adam_loop(const line_range *lines, const step_rule *by) {
    step_each(*lines, by, adam_step, 2);
}

/* The corrections are folded into the rate and epsilon. */
static void adam_rules(const weight_update *u, size_t l, step_rules *rules) {
    const cmlp_config *c = u->optimizer->config;
    const double *powers = state_of(u->optimizer, l, 0),
                 correction = sqrt(1 - powers[1] * c->beta2);
    const step_rule by = {
        .form = OWN_FORM,
        .rate = (real)(u->optimizer->rate.now * correction / (1 - powers[0] * c->beta1)),
        .decay = (real)c->weight_decay,
        .own_loop = adam_loop,
        .own = {(real)c->beta1, (real)(1 - c->beta1), (real)c->beta2, (real)(1 - c->beta2),
                (real)(c->epsilon * correction)}};
    rules->weights = by, rules->biases = by;
    if (!c->decay_biases) rules->biases.decay = 0;
}

/* A weight shrinks to 0 at most, or it could grow without bound. */
static void adamw_rules(const weight_update *u, size_t l, step_rules *rules) {
    const cmlp_config *c = u->optimizer->config;
    adam_rules(u, l, rules);
    rules->weights.own[ADAM_SHRINK] = (real)lesser(u->optimizer->rate.now * c->weight_decay, 1);
    if (c->decay_biases) rules->biases.own[ADAM_SHRINK] = rules->weights.own[ADAM_SHRINK];
    rules->weights.decay = rules->biases.decay = 0;
}

static void count_adam_update(const weight_update *u) {
    for (size_t l = u->first; l < u->depth; l++) {
        double *powers = state_of(u->optimizer, l, 0);
        if (powers)
            powers[0] *= u->optimizer->config->beta1, powers[1] *= u->optimizer->config->beta2;
    }
}

/* Its steps are bounded, so a gradient only has to be finite. */
static void limit_adam(network_optimizer *o) {
    if (REAL_BYTES == 4) o->rate.gradient_limit = 1e72;
}

#define ADAM_INFO(named)        \
    {.name = named,             \
     .settings = adam_settings, \
     .slots = adam_slots,       \
     .state = adam_state,       \
     .default_rate = 0.001,     \
     .suits_scaling = true,     \
     .limit = limit_adam}

static const optimizer_kind adam_optimizer = {ADAM_INFO("adam"), .rules = adam_rules,
                                              .end = count_adam_update};
static const optimizer_kind adamw_optimizer = {ADAM_INFO("adamw"), .rules = adamw_rules,
                                               .end = count_adam_update};
