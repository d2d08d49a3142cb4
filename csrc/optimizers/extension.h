/* A user's optimizer.
 *
 * State:     as many slots as it asks for.
 * Step:      one call, on flat copies of the trainable parameters, kept only if they are finite.
 * Idle rows: take every step. */
#pragma once

#include "kind.h"

/* Copies the trainable parameters, and then each of their slots, to or from the flat array. Returns
 * its end. */
static real *exchange_slots(const weight_update *u, bool outward) {
    real *flat = u->flat;
    for (size_t slot = 0; slot <= u->optimizer->slots; slot++)
        for (size_t l = u->first; l < u->depth; l++)
            if (u->layers[l].parameters.units)
                flat = matrix_exchange_slot(&u->layers[l].parameters, slot, flat, outward);
    return flat;
}

/* Clipped, and plus the decay. Each layer's part starts with its biases. Returns the length. */
static size_t flatten_gradient(const weight_update *u, real *gradient) {
    const cmlp_config *config = u->optimizer->config;
    const real decay = (real)config->weight_decay, bias_decay = config->decay_biases ? decay : 0;
    size_t n = 0;
    for (size_t l = u->first; l < u->depth; l++) {
        const matrix *m = &u->layers[l].parameters;
        if (m->units) matrix_exchange(m, u->scratch[l].arrays.matrix.gradient, gradient + n, true);
        for (size_t i = 0; i < matrix_size(m); i++, n++)
            gradient[n] = u->clip * gradient[n] + (i < m->units ? bias_decay : decay) * u->flat[n];
    }
    return n;
}

static bool step_by_extension(const weight_update *u) {
    const network_optimizer *o = u->optimizer;
    real *gradient = exchange_slots(u, true);
    const size_t n = flatten_gradient(u, gradient);
    CALL_EXTENSION(o->extension, optimizer, u->flat, gradient, u->flat + n, n, o->rate.now,
                   o->states[u->depth - 1].updates + 1);
    if (!all_finite(u->flat, n * (1 + o->slots))) return false;
    exchange_slots(u, false);
    return true;
}

static const optimizer_kind extension_optimizer = {
    .info = {.default_rate = 0.001}, .step_all = HAS_EXTENSIONS ? step_by_extension : NULL};
