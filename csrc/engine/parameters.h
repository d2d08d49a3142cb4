/* Between the layers' input-major rows and the public flat order: W (out, in) by rows, then b. */
#pragma once

#include "../kernels/arrays.h"
#include "lazy.h"

/* Columns [first, first + LANES) of row `row`, where row 0 is the biases, into the flat order. */
INLINE void scatter_to_flat(const dense_layer *layer, real *flat, size_t row, size_t first,
                            const real *values) {
    size_t step = row ? layer->inputs : 1;
    flat += row ? row - 1 : layer->inputs * layer->units;
    for (size_t j = first; j < smaller(first + LANES, layer->units); j++)
        flat[j * step] = values[j - first];
}

INLINE size_t flat_size(const dense_layer *layer) { return (1 + layer->inputs) * layer->units; }

/* `rows` is shaped like the parameters. Given `lagging`, it is that network's weights or velocity.
 */
static void flatten(const dense_layer *layer, const real *rows, real *flat,
                    const cmlp_network *lagging) {
    for (size_t first = 0; first < layer->units; first += LANES)
        for (size_t row = 0; row <= layer->inputs; row++) {
            const real *values = rows + row * layer->stride + first;
            real w[LANES], v[LANES];
            if (lagging && row) {
                current_row(lagging, layer, row - 1, first, LANES, w, v);
                values = rows == biases_of(layer) ? w : v;
            }
            scatter_to_flat(layer, flat, row, first, values);
        }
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
    if (!all_finite(flat, net->parameters)) {
        size_t index = first_flaw(flat, net->parameters);
        return fail(net->workspace, CMLP_PARAMETER_NOT_FINITE, 0, index, flat[index]);
    }
    settle(net);
    for (dense_layer *layer = net->layers; layer <= last_layer(net); layer++) {
        for (size_t j = 0; j < layer->units; j++)
            for (size_t i = 0; i < layer->inputs; i++)
                weights_of(layer)[i * layer->stride + j] = *flat++;
        for (size_t j = 0; j < layer->units; j++) biases_of(layer)[j] = *flat++;
    }
    return CMLP_OK;
}
