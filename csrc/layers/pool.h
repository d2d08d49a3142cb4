/* Pooling: the maximum or the mean of each channel, over windows that tile the image. Rows and
 * columns that do not fill a window are dropped. */
#pragma once

#include "layer.h"

static bool pool_plan(network_layer *layer) {
    const size_t *window = layer->settings->kernel;
    if (!window[0] || !window[1]) return false;
    layer->out = (image_shape){layer->in.height / window[0], layer->in.width / window[1],
                               layer->in.channels};
    layer->work = layer->inputs;
    layer->passes_zeros = true;
    layer->folding = PASSES_SCALE;
    return true;
}

/* One vector of channels in one window. */
typedef struct {
    const real *x, *delta; /* at the window's corner, and at its output */
    real *dx, *a;
    size_t height, width, down, across; /* the window's size, and the steps between its pixels */
    size_t lanes;                       /* how many are channels */
} pool_window;

#define FOR_EACH_PIXEL(at, window)                                                  \
    for (size_t row_ = 0; row_ < (window).height; row_++)                           \
        for (size_t pixel_ = 0, at = row_ * (window).down; pixel_ < (window).width; \
             pixel_++, at += (window).across)

/* Outputs are visited in order, so each may write whole vectors: the next covers the excess. */
INLINE void visit_windows(const network_layer *layer, layer_arrays *arrays, region part,
                          void visit(pool_window), const size_t *size) {
    const image_shape out = layer->out;
    pool_window w = {.height = size[0],
                     .width = size[1],
                     .down = layer->in.width * out.channels,
                     .across = out.channels};
    for (size_t r = part.row; r < part.row + part.rows; r++) {
        const real *x = row_of(arrays->x, r), *delta = row_of(arrays->delta, r);
        real *dx = row_of(arrays->dx, r), *a = row_of(arrays->a, r);
        for (size_t y = 0, output = 0; y < out.height; y++)
            for (size_t column = 0; column < out.width; column++, output += out.channels)
                for (size_t c = 0; c < out.channels; c += LANES) {
                    const size_t corner = y * w.height * w.down + column * w.width * w.across + c;
                    w.x = x + corner, w.dx = dx + corner;
                    w.a = a + output + c, w.delta = delta + output + c;
                    w.lanes = smaller(LANES, out.channels - c);
                    visit(w);
                }
    }
}

/* Loops over the usual window would take longer than its arithmetic. */
INLINE void visit_unrolled(const network_layer *layer, layer_arrays *arrays, region part,
                           void visit(pool_window)) {
    const size_t *size = layer->settings->kernel;
    if (LANES > 1 && size[0] == 2 && size[1] == 2)
        visit_windows(layer, arrays, part, visit, (const size_t[]){2, 2});
    else
        visit_windows(layer, arrays, part, visit, size);
}

/* NaN is passed on. */
INLINE void take_maximum(pool_window w) {
    vec peak = load(w.x), flaws = splat(0);
    FOR_EACH_PIXEL(at, w)
    peak = vmax(peak, load(w.x + at)), flaws = madd(load(w.x + at), splat(0), flaws);
    store(w.a, peak + flaws);
}

INLINE void take_mean(pool_window w) {
    vec total = splat(0);
    FOR_EACH_PIXEL(at, w) total += load(w.x + at);
    store(w.a, total / (real)(int32_t)(w.height * w.width));
}

/* The first pixel that holds the maximum gets all of the delta. */
INLINE void return_to_maximum(pool_window w) {
    vec peak = load(w.x), left = load(w.delta);
    FOR_EACH_PIXEL(at, w) peak = vmax(peak, load(w.x + at));
    FOR_EACH_PIXEL(at, w) {
        vec taken = choose(MASK(load(w.x + at) == peak), left, splat(0));
        store_up_to(w.dx + at, taken, w.lanes);
        left -= taken;
    }
}

INLINE void return_evenly(pool_window w) {
    vec share = load(w.delta) / (real)(int32_t)(w.height * w.width);
    FOR_EACH_PIXEL(at, w) store_up_to(w.dx + at, share, w.lanes);
}

INLINE void clear_dropped_pixels(const network_layer *layer, row_block dx, region part) {
    const size_t *window = layer->settings->kernel;
    if (layer->in.height % window[0] || layer->in.width % window[1])
        for (size_t r = part.row; r < part.row + part.rows; r++)
            fill(row_of(dx, r), 0, layer->inputs);
}

static void max_pool_forward(const network_layer *layer, layer_arrays *arrays, region part,
                             layer_space *own) {
    (void)own, visit_unrolled(layer, arrays, part, take_maximum);
}

static void max_pool_backward(const network_layer *layer, layer_arrays *arrays, region part,
                              layer_space *own) {
    clear_dropped_pixels(layer, arrays->dx, part);
    (void)own, visit_unrolled(layer, arrays, part, return_to_maximum);
}

static void average_pool_forward(const network_layer *layer, layer_arrays *arrays, region part,
                                 layer_space *own) {
    (void)own, visit_windows(layer, arrays, part, take_mean, layer->settings->kernel);
}

static void average_pool_backward(const network_layer *layer, layer_arrays *arrays, region part,
                                  layer_space *own) {
    clear_dropped_pixels(layer, arrays->dx, part);
    (void)own, visit_windows(layer, arrays, part, return_evenly, layer->settings->kernel);
}
