/* The update from one sample. Its gradient is d z^T, which is never formed. */
#pragma once

#include "update.h"

/* |d z^T| = |d| |z|, so the deltas alone are scaled. */
OUTLINE void clip_sample(const pass *p) {
    const cmlp_network *net = p->net;
    double norm_squared = 0;
    for (size_t l = net->frozen; l < net->depth; l++) {
        const dense_layer *layer = &net->layers[l];
        vec z = l ? add_squares(splat(0), input_of(p, l).values, layer->inputs)
                  : p->s->tallies->input_square;
        vec d = add_squares(splat(0), p->s->layers[l].delta, layer->units);
        norm_squared += (1 + (double)sum_lanes(z)) * sum_lanes(d);
    }
    scale_gradient(p, false, clip_factor(net, norm_squared));
}

/* After every row has caught up, the terms of the forward pass describe lags that are gone. */
OUTLINE void relink_sample(const pass *p) {
    for (size_t l = p->net->frozen; l < p->net->depth; l++) {
        const row_set *rows = &p->s->layers[l].in_use;
        if (rows->terms)
            link_terms(p->net, &p->net->layers[l], terms_of(p, l), rows->count, NULL, NULL, NULL);
    }
}

INLINE void end_listed_step(cmlp_network *net, dense_layer *layer, const row_set *rows) {
    if (rows->count == layer->inputs)
        reset_clock(layer);
    else
        tick(net, layer);
}

OUTLINE void step_listed_rows(cmlp_network *net, const pass *p, size_t l) {
    dense_layer *layer = &net->layers[l];
    row_set *rows = &p->s->layers[l].in_use;
    if (!rows->terms)
        rows->terms = link_terms(net, layer, terms_of(p, l), rows->count, spill_of(p, l),
                                 rows->indices, rows->x);
    step_terms(net, layer, rows, p->s->layers[l].delta);
    end_listed_step(net, layer, rows);
}

INLINE void step_biases(const cmlp_network *net, const pass *p, size_t l) {
    const dense_layer *layer = &net->layers[l];
    rule space;
    update_rows(rule_for(net, layer, true, &space), rows_of(layer, 0, 1),
                (gradient_rows){&one, 0, p->s->layers[l].delta, 0});
}

INLINE void step_weights(cmlp_network *net, const pass *p, size_t l) {
    const dense_layer *layer = &net->layers[l];
    const row_set *rows = &p->s->layers[l].in_use;
    const real *z = input_of(p, l).values, *delta = p->s->layers[l].delta;
    rule space;
    if (l == 0 && net->backlog.inputs && !p->data->x.starts && should_defer(net, rows->count))
        defer(net, z, delta);
    else if ((rows->terms || rows->indices) && net->optimizer == OPTIMIZER_SGD)
        step_listed_rows(net, p, l);
    else
        update_rows(rule_for(net, layer, false, &space), rows_of(layer, 1, layer->inputs),
                    (gradient_rows){z, 1, delta, 0});
}

/* Given all the deltas. */
OUTLINE void update_from_sample(cmlp_network *net, const pass *p) {
    if (net->config.clip_norm > 0) clip_sample(p);
    for (size_t l = net->frozen; l < net->depth; l++) {
        step_biases(net, p, l);
        step_weights(net, p, l);
    }
}

/* Given d_L alone: each layer passes its deltas down as it steps. Returns their squares. */
INLINE vec sweep_and_update(cmlp_network *net, const pass *p) {
    const sgd_coefficients *sgd = net->sgd;
    vec squares = splat(0);
    for (size_t l = net->depth; l-- > net->frozen;) {
        if (l == net->frozen) {
            step_weights(net, p, l);
        } else {
            sweep rows = prepare_sweep(p, l);
            sweep_and_update_rows(&rows, &sgd->weights);
            if (rows.rows->terms) {
                stamp_terms(&net->layers[l], rows.rows);
                end_listed_step(net, &net->layers[l], rows.rows);
            }
        }
        step_biases(net, p, l);
        squares = add_delta_squares(squares, p, l);
    }
    return squares;
}

/* ---- When that is safe ----
 *
 * A sweep writes to a layer before the deltas below it are known, so they are bounded instead:
 * |d_(l-1)| <= |f'| |W_l| |d_l|. As both ways give the same bits, the bounds need not be saved. */

#define STEPS_BETWEEN_MEASUREMENTS 64
#define STEEPEST_SLOPE 1.1 /* of any built-in activation */

/* How far a velocity or gradient of 1 can ever move a weight, with room for decay's overshoot. */
INLINE double reach(const cmlp_network *net) {
    return 2 * net->rate_in_use / (1 - net->config.momentum);
}

INLINE double slot_norm(const dense_layer *layer, size_t slot) {
    return sqrt(sum_lanes(add_whole_squares(splat(0), weights_of(layer) + slot * layer->slot,
                                            layer->inputs * layer->stride)));
}

OUTLINE void measure_norms(cmlp_network *net) {
    for (dense_layer *layer = net->layers + 1; layer <= last_layer(net); layer++) {
        layer->norm = slot_norm(layer, 0) + (net->slots ? reach(net) * slot_norm(layer, 1) : 0);
        layer->steepness = STEEPEST_SLOPE / (1 - layer[-1].dropout);
    }
    net->norm_growth = 0;
    net->norms_known = true;
}

/* A bound on the sum of all the deltas' squares, given those of d_L. */
INLINE double bound_deltas(const cmlp_network *net, double top) {
    double total = top;
    for (const dense_layer *layer = last_layer(net); layer > net->layers + net->frozen; layer--) {
        double gain = layer->steepness * (layer->norm + net->norm_growth);
        total += top *= gain * gain;
    }
    return total;
}
