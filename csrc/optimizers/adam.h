/* Adam.
 *
 * State:     running means m of each parameter's gradient, and s of its square.
 * Step:      w -= rate m / (sqrt(s) + epsilon), with both means corrected for their start at 0.
 * Idle rows: keep moving, and not linearly, so every row takes every step. */
#pragma once

#include "../network.h"
#include "rule.h"

/* One vector of parameters. The gradient is kept to where its square cannot overflow. */
INLINE void adam_step(vec *w, vec *m, vec *s, vec gradient, const rule *by) {
    const real limit = BY_PRECISION(1e19f, 1e154);
    vec g = vmin(splat(limit), vmax(splat(-limit), madd(splat(by->decay), *w, gradient)));
    *m = madd(splat(by->beta1), *m, by->rest1 * g);
    *s = madd(splat(by->beta2), *s, by->rest2 * g * g);
    *w = madd(splat(-by->rate), *m / (vsqrt(*s) + by->epsilon), *w);
}

/* For a layer's next update. The corrections are folded into the rate and epsilon. */
INLINE step_rules adam_rules(const cmlp_config *c, const optimizer_state *state, double rate) {
    double correction = sqrt(1 - state->beta2_power * c->beta2);
    rule by = {.form = ADAM_FORM,
               .rate = (real)(rate * correction / (1 - state->beta1_power * c->beta1)),
               .decay = (real)c->weight_decay,
               .epsilon = (real)(c->epsilon * correction),
               .beta1 = (real)c->beta1,
               .rest1 = (real)(1 - c->beta1),
               .beta2 = (real)c->beta2,
               .rest2 = (real)(1 - c->beta2)};
    step_rules rules = {by, by};
    if (!c->decay_biases) rules.biases.decay = 0;
    return rules;
}

INLINE void count_adam_update(const cmlp_config *c, optimizer_state *state) {
    state->beta1_power *= c->beta1;
    state->beta2_power *= c->beta2;
}
