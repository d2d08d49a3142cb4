/* Layer normalisation:  a = gain * u + bias,  with u = (x - mean) / sqrt(variance + epsilon) over a
 * sample's inputs. The parameters are the gains, then the biases. Each row keeps its u, and behind
 * that the inverse root. */
#pragma once

#include "layer.h"

#define NORM_EPSILON 1e-5

static bool norm_plan(network_layer *layer) {
    layer->out = (image_shape){1, 1, layer->inputs};
    layer->parameters.units = 2 * layer->inputs;
    layer->ones = layer->inputs;
    layer->work = 4 * layer->inputs;
    layer->kept = padded(layer->inputs) + 1;
    return true;
}

static void norm_forward(const network_layer *layer, layer_arrays *arrays, region part,
                         layer_space *own) {
    const size_t n = layer->inputs;
    const real *gain = arrays->matrix.current, *bias = gain + n, per_unit = 1 / (real)(int32_t)n;
    for (size_t r = part.row; r < part.row + part.rows; r++) {
        const real *x = row_of(arrays->x, r);
        real *u = row_of(arrays->kept, r), *a = row_of(arrays->a, r);
        vec total = splat(0);
        for (size_t i = 0; i < n; i += LANES) total += load(x + i);
        const real mean = sum_lanes(total) * per_unit;
        for (size_t i = 0; i < n; i += LANES)
            store(u + i, keep_first(load(x + i) - mean, n - i, 0));
        u[padded(n)] = 1 / real_sqrt(sum_lanes(squares_of(u, n)) * per_unit + (real)NORM_EPSILON);
        scale_by(u, u[padded(n)], n);
        for (size_t i = 0; i < n; i += LANES)
            store(a + i,
                  madd(load(u + i), load_up_to(gain + i, n - i), load_up_to(bias + i, n - i)));
    }
    (void)own;
}

/* With g = gain * delta:  dx = (g - mean(g) - u mean(g u)) / sqrt(variance + epsilon). */
static void norm_backward(const network_layer *layer, layer_arrays *arrays, region part,
                          layer_space *own) {
    const size_t n = layer->inputs;
    const real *gain = arrays->matrix.current, per_unit = 1 / (real)(int32_t)n;
    for (size_t r = part.row; r < part.row + part.rows; r++) {
        const real *u = row_of(arrays->kept, r), *delta = row_of(arrays->delta, r);
        real *dx = row_of(arrays->dx, r);
        vec total = splat(0), along = splat(0);
        for (size_t i = 0; i < n; i += LANES) {
            const vec g = load(delta + i) * load_up_to(gain + i, n - i);
            store(dx + i, g);
            total += g, along = madd(g, load(u + i), along);
        }
        const real mean = sum_lanes(total) * per_unit, slope = sum_lanes(along) * per_unit;
        for (size_t i = 0; i < n; i += LANES)
            store(dx + i, (load(dx + i) - mean - slope * load(u + i)) * u[padded(n)]);
    }
    (void)own;
}

static void norm_gradient(const network_layer *layer, layer_arrays *arrays, size_t rows, bool adds,
                          layer_space *own) {
    const size_t n = layer->inputs;
    const region part = share_of_columns((region){0, 1, 0, n}, own->matrix.share);
    real *of_gain = arrays->matrix.gradient, *of_bias = of_gain + n;
    for (size_t i = part.column; part.rows && i < part.column + part.columns; i += LANES) {
        vec gain = adds ? load_up_to(of_gain + i, n - i) : splat(0),
            bias = adds ? load_up_to(of_bias + i, n - i) : splat(0);
        for (size_t r = 0; r < rows; r++) {
            const vec delta = load(row_of(arrays->delta, r) + i);
            gain = madd(delta, load(row_of(arrays->kept, r) + i), gain), bias += delta;
        }
        store_up_to(of_gain + i, gain, n - i), store_up_to(of_bias + i, bias, n - i);
    }
}
