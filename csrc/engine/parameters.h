/* Between the layers' input-major rows and the public flat order: W (out, in) by rows, then b. */
#pragma once

#include "../kernels/arrays.h"
#include "lazy.h"

INLINE size_t flat_size(const dense_layer *layer) { return (1 + layer->inputs) * layer->units; }

/* `rows` is shaped like the parameters. Given `lagging`, it is that network's weights or velocity.
 * The transposition goes a square at a time, so that both sides use whole cache lines. */
static void flatten(const dense_layer *layer, const real *rows, real *flat,
                    const cmlp_network *lagging) {
    const bool velocity = rows != biases_of(layer);
    for (size_t first = 0; first < layer->inputs; first += LANES)
        for (size_t column = 0; column < layer->units; column += LANES) {
            patch part = {first, smaller(LANES, layer->inputs - first), column, LANES};
            vec square[LANES] = {0};
            real *values = (real *)square;
            if (lagging)
                current_rows(lagging, layer, part, velocity ? NULL : values,
                             velocity ? values : NULL, LANES);
            else
                for (size_t k = 0; k < part.rows; k++)
                    square[k] = load(rows + (1 + first + k) * layer->stride + column);
            transpose(square);
            for (size_t j = 0; j < smaller(LANES, layer->units - column); j++)
                copy_out(flat + (column + j) * layer->inputs + first, values + j * LANES,
                         part.rows);
        }
    copy_out(flat + layer->inputs * layer->units, rows, layer->units);
}

static double largest_in_slot(const cmlp_network *net, size_t slot) {
    vec largest = splat(0);
    for (const dense_layer *layer = net->layers; layer <= last_layer(net); layer++)
        for (size_t i = 0; i < (1 + layer->inputs) * layer->stride; i += LANES)
            largest = vmax(largest, vabs(load(biases_of(layer) + slot * layer->slot + i)));
    return first_lane(across(largest, LANES, true));
}

static void read_slot(const cmlp_network *net, size_t slot, void *out) {
    real *flat = out;
    for (const dense_layer *layer = net->layers; layer <= last_layer(net); layer++) {
        flatten(layer, biases_of(layer) + slot * layer->slot, flat, layer->clock ? net : NULL);
        flat += flat_size(layer);
    }
}

static cmlp_status write_parameters(cmlp_network *net, const void *values) {
    const real *flat = values;
    for (size_t i = 0; i < net->parameters; i++)
        if (!can_decay(net, fabs(flat[i]), net->config.weight_decay)) /* nor can NaN or infinity */
            return fail(net->workspace, CMLP_PARAMETER_NOT_FINITE, 0, i, flat[i]);
    settle(net);
    net->norms_known = false;
    for (dense_layer *layer = net->layers; layer <= last_layer(net); layer++) {
        for (size_t j = 0; j < layer->units; j++)
            for (size_t i = 0; i < layer->inputs; i++)
                weights_of(layer)[i * layer->stride + j] = *flat++;
        for (size_t j = 0; j < layer->units; j++) biases_of(layer)[j] = *flat++;
    }
    return CMLP_OK;
}
