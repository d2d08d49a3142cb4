/* A user's layer, called a sample at a time. Its parameters are the biases of a matrix without
 * inputs, so every optimizer takes them as they are. */
#pragma once

#include "layer.h"

static bool extension_plan(network_layer *layer) {
    const cmlp_layer *settings = layer->settings;
    layer->out = settings->units ? (image_shape){1, 1, settings->units} : layer->in;
    layer->parameters.units = settings->parameters;
    layer->work = layer->inputs + settings->parameters;
    layer->space = larger(layer->inputs, settings->parameters);
    return true;
}

static void extension_forward(const network_layer *layer, layer_arrays *arrays, region part,
                              layer_space *own) {
    for (size_t r = part.row; r < part.row + part.rows; r++)
        CALL_EXTENSION(layer->extension, forward, row_of(arrays->x, r), arrays->matrix.current,
                       row_of(arrays->a, r), layer->inputs, layer->outputs);
    (void)own;
}

/* The user's function gives both results, so the one that is not wanted goes to spare memory. */
INLINE void call_backward(const network_layer *layer, layer_arrays *arrays, size_t r, real *dx,
                          real *gradient) {
    CALL_EXTENSION(layer->extension, backward, row_of(arrays->x, r), arrays->matrix.current,
                   row_of(arrays->delta, r), dx, gradient, layer->inputs, layer->outputs);
}

static void extension_backward(const network_layer *layer, layer_arrays *arrays, region part,
                               layer_space *own) {
    for (size_t r = part.row; r < part.row + part.rows; r++)
        call_backward(layer, arrays, r, row_of(arrays->dx, r), own->space);
}

static void extension_gradient(const network_layer *layer, layer_arrays *arrays, size_t rows,
                               bool adds, layer_space *own) {
    if (!adds) fill(arrays->matrix.gradient, 0, layer->parameters.units);
    for (size_t r = 0; r < rows; r++)
        call_backward(layer, arrays, r, own->space, arrays->matrix.gradient);
}
