/* A user's layer, called a sample at a time. Its parameters are the biases of a matrix without
 * inputs, so every optimizer takes them as they are. */
#pragma once

#include "layer.h"

static bool extension_plan(network_layer *layer) {
    const cmlp_layer *settings = layer->settings;
    layer->out = settings->units ? (image_shape){1, 1, settings->units} : layer->in;
    layer->parameters.units = settings->parameters;
    layer->work = layer->inputs + settings->parameters;
    layer->space = layer->inputs;
    return true;
}

static void extension_forward(const network_layer *layer, layer_arrays *arrays, region part,
                              layer_space *own) {
    for (size_t r = part.row; r < part.row + part.rows; r++)
        CALL_EXTENSION(layer->extension, forward, row_of(arrays->x, r), arrays->matrix.current,
                       row_of(arrays->a, r), layer->inputs, layer->outputs);
    arrays->has_gradient = false;
    (void)own;
}

/* The user's function gives dx and the gradient at once. A `dx` of stride 0 is only spare memory.
 */
static void call_backward(const network_layer *layer, layer_arrays *arrays, row_block dx,
                          region part, layer_space *own) {
    real *gradient = layer->parameters.units ? arrays->matrix.gradient : own->space;
    if (!own->adds) fill(gradient, 0, layer->parameters.units);
    for (size_t r = part.row; r < part.row + part.rows; r++)
        CALL_EXTENSION(layer->extension, backward, row_of(arrays->x, r), arrays->matrix.current,
                       row_of(arrays->delta, r), row_of(dx, r), gradient, layer->inputs,
                       layer->outputs);
    arrays->has_gradient = true;
}

static void extension_backward(const network_layer *layer, layer_arrays *arrays, region part,
                               layer_space *own) {
    call_backward(layer, arrays, arrays->dx, part, own);
}

/* Only the lowest layer that learns has not been passed back through. */
static void extension_gradient(const network_layer *layer, layer_arrays *arrays, size_t rows,
                               bool adds, layer_space *own) {
    if (!arrays->has_gradient)
        call_backward(layer, arrays, (row_block){own->space, 0}, (region){.rows = rows}, own);
    (void)adds;
}
