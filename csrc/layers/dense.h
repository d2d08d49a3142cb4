/* The fully connected layer:  a = W x + b;  dx = W^T delta;  gradient of W = sum of delta x^T. */
#pragma once

#include "layer.h"

static bool dense_plan(network_layer *layer) {
    layer->out = (image_shape){1, 1, layer->settings->units};
    layer->parameters.inputs = layer->inputs;
    layer->parameters.units = layer->settings->units;
    layer->work = (1 + layer->inputs) * layer->settings->units;
    layer->folding = ABSORBS_SCALE;
    return true;
}

static void dense_forward(const network_layer *layer, layer_arrays *arrays, region part,
                          layer_space *own) {
    matrix_multiply(&layer->parameters, &arrays->matrix, arrays->x, arrays->a, part, &own->matrix);
}

static void dense_backward(const network_layer *layer, layer_arrays *arrays, region part,
                           layer_space *own) {
    matrix_pass_back(&layer->parameters, &arrays->matrix, arrays->delta, arrays->dx, part,
                     &own->matrix);
}

static void dense_gradient(const network_layer *layer, layer_arrays *arrays, size_t rows, bool adds,
                           layer_space *own) {
    const gradient_factors factors = {arrays->x, arrays->delta, rows, NULL};
    matrix_store_gradient(&layer->parameters, &arrays->matrix, factors, adds, &own->matrix);
}
