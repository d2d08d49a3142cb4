/* One sample's backward pass and update in one sweep, so that each line of a large hidden layer is
 * fetched once for both. It makes online steps of large networks 15 to 22% faster.
 *
 * A sweep writes to a layer before the deltas below it are known, so they are bounded instead:
 * |d_(l-1)| <= |f'| |W_l| |d_l|. Two passes give the same bits, so the bounds need not be saved. */
#pragma once

#include "update.h"

#define LEAST_SWEPT_BYTES 40960 /* of one layer's state: less is in the L1 cache anyway */
#define STEPS_BETWEEN_MEASUREMENTS 64
#define STEEPEST_SLOPE 1.1 /* of any built-in activation */

INLINE bool gains_by_sweeping(const cmlp_network *net) {
    if (LANES == 1 ||
        net->parameters * (1 + net->optimizer.slots) * sizeof(real) < LEAST_SWEPT_BYTES)
        return false;
    bool large = false;
    for (const network_layer *layer = net->last; layer > net->layers + net->frozen; layer--)
        large |= matrix_bytes(&layer->parameters) >= LEAST_SWEPT_BYTES;
    return large && net->is_all_dense && !net->has_extension && net->optimizer.sgd &&
           net->config.clip_norm == 0;
}

/* Any step that is not a sweep leaves the norms unknown. */
INLINE void forget_norms(cmlp_network *net) { matrix_forget_norm(&net->last->parameters); }

OUTLINE void measure_norms(cmlp_network *net) {
    for (size_t l = 1; l < net->depth; l++) matrix_measure_norm(&net->layers[l].parameters);
}

/* A bound on the sum of all the deltas' squares, given those of the output layer's. */
OUTLINE double bound_deltas(const cmlp_network *net, double top) {
    double total = top;
    for (const network_layer *layer = net->last; layer > net->layers + net->frozen; layer--) {
        double gain =
            STEEPEST_SLOPE / (1 - layer[-1].settings->dropout) * matrix_norm(&layer->parameters);
        total += top *= gain * gain;
    }
    return total;
}

/* |x| |d| of a step, which bounds what it adds to a norm. */
INLINE real length_of(const matrix *m, const layer_scratch *s, const outer_product *g) {
    const bool is_raw = g->d == s->arrays.delta.at;
    real sums[4];
    sum_four(sums, is_raw ? s->x_squares : squares_of(g->x, m->inputs),
             is_raw ? s->delta_squares : squares_of(g->d, m->units), splat(0), splat(0));
    return real_sqrt(sums[0] * sums[1]);
}

OUTLINE void sweep(cmlp_network *net, const batch_run *run) {
    const optimizer_kind *kind = kind_of_optimizer(&net->optimizer);
    weight_update u;
    start_update(&u, net, run, 1, kind, true, false);
    NOTE_PATH(sweep);
    for (size_t l = u.depth - 1;; l--) {
        matrix *m = &u.layers[l].parameters;
        layer_scratch *s = &u.scratch[l];
        const outer_product g = sample_step(&u, l, kind, false);
        if (l == u.first) {
            matrix_step_sample(m, &s->arrays.matrix, g, rules_for(&u, l, kind, &(step_rules){0}));
            break;
        }
        matrix_pass_back_and_step(m, &s->arrays.matrix, s->arrays.delta.at, s->arrays.dx.at, &g,
                                  length_of(m, s, &g));
        s[-1].delta_squares = apply_slopes(s - 1, (region){0, 1, 0, m->inputs}, false);
    }
    finish_update(&u, kind);
}
