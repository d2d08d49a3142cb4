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

/* Runs the statement for each vector i of n numbers, of which `used` are its own. Only the last
 * needs a mask. */
#define EACH_VECTOR(i, used, n, ...)                                                           \
    do {                                                                                       \
        size_t i = 0;                                                                          \
        for (const size_t used = LANES; i + used < (n) + (LANES == 1); i += used) __VA_ARGS__; \
        const size_t used = (n) - i;                                                           \
        if (LANES > 1) __VA_ARGS__;                                                            \
    } while (0)

KERNEL void subtract_mean(real *u, const real *x, real mean, size_t used, square_chains *squares) {
    const vec centred = used < LANES ? keep_first(load(x) - mean, used, 0) : load(x) - mean;
    store(u, centred), add_square(squares, centred);
}

KERNEL void normalise(real *a, real *u, real inverse, const real *gain, size_t n, size_t used) {
    const vec score = load(u) * inverse;
    store(u, score), store(a, madd(score, load_up_to(gain, used), load_up_to(gain + n, used)));
}

static void norm_forward(const network_layer *layer, layer_arrays *arrays, region part,
                         layer_space *own) {
    const size_t n = layer->inputs;
    const real *gain = arrays->matrix.current, per_unit = 1 / (real)(int32_t)n;
    for (size_t r = part.row; r < part.row + part.rows; r++) {
        const real *x = row_of(arrays->x, r);
        real *u = row_of(arrays->kept, r);
        vec total = splat(0);
        for (size_t i = 0; i < n; i += LANES) total += load(x + i);
        const real mean = sum_lanes(total) * per_unit;
        square_chains squares = {0};
        EACH_VECTOR(i, used, n, subtract_mean(u + i, x + i, mean, used, &squares));
        u[padded(n)] = 1 / real_sqrt(sum_lanes(squares.later + squares.earlier) * per_unit +
                                     (real)NORM_EPSILON);
    }
    for (size_t r = part.row; r < part.row + part.rows;
         r++) { /* apart, so that the roots overlap */
        real *u = row_of(arrays->kept, r), *a = row_of(arrays->a, r), inverse = u[padded(n)];
        EACH_VECTOR(i, used, n, normalise(a + i, u + i, inverse, gain + i, n, used));
    }
    (void)own;
}

KERNEL void apply_gain(real *g, const real *delta, const real *gain, const real *u, size_t used,
                       vec sums[2]) {
    const vec own = load(delta) * load_up_to(gain, used);
    store(g, own);
    sums[0] += own, sums[1] = madd(own, load(u), sums[1]);
}

/* With g = gain * delta:  dx = (g - mean(g) - u mean(g u)) / sqrt(variance + epsilon). */
static void norm_backward(const network_layer *layer, layer_arrays *arrays, region part,
                          layer_space *own) {
    const size_t n = layer->inputs;
    const real *gain = arrays->matrix.current, per_unit = 1 / (real)(int32_t)n;
    for (size_t r = part.row; r < part.row + part.rows; r++) {
        const real *u = row_of(arrays->kept, r), *delta = row_of(arrays->delta, r);
        real *dx = row_of(arrays->dx, r);
        vec sums[2] = {0};
        EACH_VECTOR(i, used, n, apply_gain(dx + i, delta + i, gain + i, u + i, used, sums));
        const real mean = sum_lanes(sums[0]) * per_unit, slope = sum_lanes(sums[1]) * per_unit,
                   inverse = u[padded(n)];
        for (size_t i = 0; i < n; i += LANES)
            store(dx + i, (load(dx + i) - mean - slope * load(u + i)) * inverse);
    }
    (void)own;
}

/* For one vector of gains, and their biases n further on. */
KERNEL void sum_gradient(real *to, size_t n, size_t used, row_block deltas, row_block u, size_t i,
                         size_t rows, bool adds) {
    vec gain = adds ? load_up_to(to + i, used) : splat(0),
        bias = adds ? load_up_to(to + n + i, used) : splat(0);
    for (const real *d = deltas.at + i, *score = u.at + i; rows--;
         d += deltas.stride, score += u.stride)
        gain = madd(load(d), load(score), gain), bias += load(d);
    store_up_to(to + i, gain, used), store_up_to(to + n + i, bias, used);
}

static void norm_gradient(const network_layer *layer, layer_arrays *arrays, size_t rows, bool adds,
                          layer_space *own) {
    const size_t n = layer->inputs;
    const region part = share_of_columns((region){0, 1, 0, n}, own->matrix.share);
    const row_block deltas = arrays->delta, u = arrays->kept;
    real *to = arrays->matrix.gradient;
    if (part.rows)
        EACH_VECTOR(i, used, part.columns,
                    sum_gradient(to, n, used, deltas, u, part.column + i, rows, adds));
}
