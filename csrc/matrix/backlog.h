/* Deferred gradients, for online SGD on a first layer too large for the L1 cache.
 *
 * Such a layer spends its time moving weights in and out of cache, to add one multiple of d to
 * each line. So its gradients x_k d_k^T wait, and are applied BACKLOG_STEPS at a time, with one
 * trip for each line. Meanwhile the forward pass accounts for them exactly:
 *
 *     x W_now = (1 + w_by_w) x W + w_by_v x V + sum over k of on_weight[k] (x . x_k) d_k
 *
 * A hidden layer would pay for this again in its backward pass, which uses up the gain.
 *
 * On 784-128-10 this and foresight.h make online steps 67% faster. */
#pragma once

#include "../kernels/skipping.h"
#include "lagging.h"

#define LEAST_DEFERRED_BYTES 24576       /* of weights; as much again may be velocity */
#define LEAST_DEFERRED_WIDTH (3 * LANES) /* the products x . x_k cost 8 more columns */
#define LEAST_DEFERRED_DENSITY 8         /* one input in this many must be non-zero */
#define STEPS_BETWEEN_SWITCHES 256       /* from lagging lines to a backlog, which settles them */

INLINE bool gains_by_backlog(const matrix *m) {
    return HAS_SPARSE && LANES > 1 && may_defer(m) && m->width >= LEAST_DEFERRED_WIDTH &&
           (1 + m->slots) * m->lines * m->width * sizeof(real) >= 2 * LEAST_DEFERRED_BYTES &&
           m->lines >= 2 * BACKLOG_STEPS;
}

/* Whether a dense sample with so many non-zeros should join the backlog. It has a second chance,
 * as automatic scaling turns a stream's first sample into zeros. */
INLINE bool should_defer(const matrix *m, size_t nonzeros) {
    return m->backlog.count ||
           (gains_by_backlog(m) && nonzeros * LEAST_DEFERRED_DENSITY >= m->lines &&
            m->clock % STEPS_BETWEEN_SWITCHES <= 1);
}

/* Notes which inputs of the backlog's step k are not 0. */
static void mark_nonzeros(gradient_backlog *backlog, uint32_t k) {
    const real *restrict x = (const real *)backlog->x + k * backlog->stride;
    uint32_t *restrict nonzero = backlog->nonzero, older = (1u << k) - 1;
    for (size_t i = 0, n = backlog->stride; i < n; i++)
        nonzero[i] = (nonzero[i] & older) | (uint32_t)(x[i] != 0) << k;
}

OUTLINE void defer(matrix *m, const real *x, const real *d) {
    NOTE_PATH(backlog);
    gradient_backlog *backlog = &m->backlog;
    if (m->clock > backlog->count) matrix_settle(m);
    copy_in((real *)backlog->x + backlog->count * backlog->stride, x, padded(m->inputs));
    copy_in((real *)backlog->d + backlog->count * m->width, d, m->width);
    mark_nonzeros(backlog, backlog->count++);
    tick(m);
    if (backlog->count == BACKLOG_STEPS) matrix_settle(m);
}

/* a += the backlog's share of x W_now. */
OUTLINE void add_backlog(const matrix *m, const line_set *lines, const real *x, real *a) {
    const size_t count = m->backlog.count;
    const real *on_weight = sgd_of(m)->on_weight + BACKLOG_STEPS - count;
    real overlap[BACKLOG_STEPS];
    for (size_t k = 0; k < count; k++) {
        const real *earlier = (const real *)m->backlog.x + k * m->backlog.stride;
        real dot = lines->packed ? 0 : dot_product(x, earlier, m->inputs);
        for (size_t j = 0; lines->packed && j < lines->count; j++)
            dot += x[j] * earlier[lines->indices[j]];
        overlap[k] = dot * on_weight[k];
    }
    combine_all(m->backlog.d, count, m->width, m->width, overlap, a, a);
}

#define STORED_VECTORS (REGISTERS / 4)

INLINE void multiply_stored_strip(const line_set *lines, const real *x, real *on_w, real *on_v,
                                  size_t column, const int vectors) {
    vec w_sum[STORED_VECTORS] = {0}, v_sum[STORED_VECTORS] = {0};
    for (size_t k = 0; k < lines->count; k++) {
        size_t i = lines->indices ? lines->indices[k] : k;
        const real *w = lines->w + column + i * lines->stride;
        add_line(w_sum, x[i], w, vectors);
        if (on_v) add_line(v_sum, x[i], w + lines->slot_size, vectors);
    }
    UNROLL
    for (int v = 0; v < vectors; v++) {
        store(on_w + column + v * LANES, w_sum[v]);
        if (on_v) store(on_v + column + v * LANES, v_sum[v]);
    }
}

/* x W and, unless on_v is NULL, x V. Each is one chain in the order of the lines, and so equals
 * what product.h would give, bit for bit. */
OUTLINE void multiply_stored(const line_set *lines, const real *x, real *on_w, real *on_v) {
    size_t column = 0;
    for (; column + STORED_VECTORS * LANES <= lines->width; column += STORED_VECTORS * LANES)
        multiply_stored_strip(lines, x, on_w, on_v, column, STORED_VECTORS);
    UNROLL
    for (int vectors = STORED_VECTORS / 2; vectors > 0; vectors /= 2)
        if (column + vectors * LANES <= lines->width) {
            multiply_stored_strip(lines, x, on_w, on_v, column, vectors);
            column += vectors * LANES;
        }
}

/* a = b + x W_now for a dense x. `known`, if not NULL, holds x W and, a stride later, x V. If it is
 * NULL they are worked out in `space`. */
OUTLINE void multiply_with_backlog(const matrix *m, const line_set *lines, const real *x,
                                   const real *known, real *space, real *a) {
    const bool needs_velocity = m->slots && m->clock;
    if (!known) multiply_stored(lines, x, space, needs_velocity ? space + m->stride : NULL);
    const real *products = known ? known : space;
    const idle_steps lag = lag_of(sgd_of(m), m->clock);
    for (size_t i = 0; i < m->width; i += LANES) {
        vec on_w = load(products + i);
        vec on_v = needs_velocity ? load(products + m->stride + i) : splat(0);
        catch_up(&on_w, &on_v, lag, WITH_VELOCITY | WITH_DECAY_OR_NESTEROV);
        store(a + i, load(biases_of(m) + i) + on_w);
    }
    if (m->backlog.count) add_backlog(m, lines, x, a);
}
