/* Deferred gradients, for online SGD on a first layer too large for the L1 cache.
 *
 * Such a layer spends its time moving weights in and out of cache, to add one multiple of d to
 * each row. So its gradients x_j d_j^T wait, and are applied BACKLOG_STEPS at a time, with one
 * trip for each row. Meanwhile the forward pass accounts for them exactly:
 *
 *     x W_now = (1 + ww) x W + wv x V + sum over j of on_w[j] (x . x_j) d_j
 *
 * A hidden layer would pay for this again in its backward pass, which uses up the gain. */
#pragma once

#include "../kernels/arrays.h"
#include "lazy.h"

#define LEAST_DEFERRED_BYTES 24576       /* of weights; as much again is velocity */
#define LEAST_DEFERRED_WIDTH (3 * LANES) /* the products x . x_j cost 8 more columns */
#define LEAST_DEFERRED_DENSITY 8         /* one input in this many must be non-zero */

INLINE bool can_defer(const cmlp_network *net) {
    const dense_layer *first = net->layers;
    return first->inputs * first->width * sizeof(real) >= LEAST_DEFERRED_BYTES &&
           first->width >= LEAST_DEFERRED_WIDTH && first->inputs >= 2 * BACKLOG_STEPS &&
           net->optimizer == OPTIMIZER_SGD && net->slots;
}

/* Whether a dense sample with so many non-zeros should join the backlog. Rows that lag apart
 * would first have to catch up, so that switch is made only now and then. */
INLINE bool should_defer(const cmlp_network *net, size_t nonzeros) {
    const dense_layer *first = net->layers;
    return net->backlog.count ||
           (can_defer(net) && nonzeros * LEAST_DEFERRED_DENSITY >= first->inputs &&
            first->clock % TABLED_LAGS == 0);
}

OUTLINE void defer(cmlp_network *net, const real *x, const real *delta) {
    gradient_backlog *backlog = &net->backlog;
    dense_layer *first = net->layers;
    if (first->clock > backlog->count) settle_layer(net, first);
    copy_in((real *)backlog->inputs + backlog->count * backlog->x_stride, x, first->inputs);
    copy_in((real *)backlog->deltas + backlog->count * first->width, delta, first->width);
    mark_steps(backlog, backlog->count++);
    tick(net, first);
    if (backlog->count == BACKLOG_STEPS) settle_layer(net, first);
}

/* a += the backlog's share of x W_now. x is dense, or else given by its terms. */
OUTLINE void add_backlog(const cmlp_network *net, const row_set *x, real *a) {
    const backlog_view backlog = view_backlog(net);
    const size_t count = net->backlog.count;
    real overlap[BACKLOG_STEPS];
    for (size_t j = 0; j < count; j++) {
        const real *earlier = backlog.x + j * backlog.x_stride;
        real dot = x->terms ? 0 : dot_product(x->x, earlier, net->config.inputs);
        for (size_t k = 0; x->terms && k < x->count; k++)
            dot += x->terms[k].x * earlier[x->terms[k].index];
        overlap[j] = dot * backlog.on_w[j];
    }
    row_set deltas = {.count = count, .x = overlap, .w = backlog.d, .stride = backlog.d_stride};
    combine_rows(&deltas, a, a, backlog.d_stride);
}

/* a = b + x W_now for a dense x, given x W and after it x V. */
OUTLINE void weigh_with_backlog(const cmlp_network *net, const row_set *x, const real *products,
                                real *a) {
    const dense_layer *first = net->layers;
    const drift lag = lag_of(net->sgd, first->clock);
    for (size_t i = 0; i < first->width; i += LANES) {
        vec on_w = load(products + i), on_v = load(products + first->stride + i);
        store(a + i, load(biases_of(first) + i) +
                         madd(on_v, splat(lag.wv), madd(on_w, splat(lag.ww), on_w)));
    }
    add_backlog(net, x, a);
}
