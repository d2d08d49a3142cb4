/* A user's optimizer.
 *
 * State:     as many slots as it asks for.
 * Step:      one call, on flat copies of all the trainable parameters, kept only if they are
 * finite. Idle rows: take every step. */
#pragma once

#include "../layers/layer.h"

/* Copies one slot of the trainable layers to or from a flat array. Returns its end. */
static real *exchange_slot(cmlp_network *net, size_t slot, real *flat, bool outward) {
    for (const network_layer *layer = net->layers + net->frozen; layer <= last_layer(net);
         layer++) {
        const matrix *m = &layer->parameters;
        if (m->units) flat = matrix_exchange(m, biases_of(m) + slot * m->slot_size, flat, outward);
    }
    return flat;
}

/* Appends a layer's stored gradient, times `factor` and plus the decay, to a flat array. `w` is the
 * layer's part of the flat parameters, which starts with its biases. */
static void flatten_gradient(const cmlp_config *config, const matrix *m, real *stored, real factor,
                             const real *w, real *flat) {
    const real decay = (real)config->weight_decay, bias_decay = config->decay_biases ? decay : 0;
    matrix_exchange(m, stored, flat, true);
    for (size_t i = 0; i < matrix_size(m); i++)
        flat[i] = factor * flat[i] + (i < m->units ? bias_decay : decay) * w[i];
}

/* `flat` holds the n parameters, then their slots, then their gradient. */
static bool step_by_extension(cmlp_network *net, real *flat, size_t n, double rate) {
    const size_t total = n * (1 + net->slots);
    CALL_EXTENSION(net->custom_optimizer, optimizer, flat, flat + total, flat + n, n, rate,
                   last_layer(net)->optimizer.updates + 1);
    if (!all_finite(flat, total)) return false;
    for (size_t slot = 0; slot <= net->slots; slot++)
        exchange_slot(net, slot, flat + slot * n, false);
    return true;
}
