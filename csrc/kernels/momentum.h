/* Lazy momentum.
 *
 * With no gradient, a step of SGD is a linear map of each (weight, velocity) pair, whatever the
 * decay and with or without Nesterov. So a row whose input is 0 can be left untouched, and later
 * be carried over all the steps that it missed by one power of that map. A step is linear in its
 * gradient too, so gradients can wait as well, and be added in when the row catches up. */
#pragma once

#include "vector.h"

/* w += ww w + wv v;  v = vw w + vv v.  Holding the change in w, not its factor, keeps a decay of
 * 1e-8 a step from rounding away. */
typedef struct {
    real ww, wv, vw, vv;
} drift;

typedef struct {
    double ww, wv, vw, vv;
} exact_drift;

INLINE exact_drift one_idle_step(double rate, double momentum, double decay, bool nesterov) {
    double on_gradient = nesterov ? 1 + momentum : 1, on_velocity = nesterov ? momentum : 1;
    return (exact_drift){-rate * on_gradient * decay, -rate * on_velocity * momentum, decay,
                         momentum};
}

INLINE exact_drift followed_by(exact_drift a, exact_drift b) {
    return (exact_drift){a.ww + b.ww * (1 + a.ww) + b.wv * a.vw, (1 + b.ww) * a.wv + b.wv * a.vv,
                         b.vw * (1 + a.ww) + b.vv * a.vw, b.vw * a.wv + b.vv * a.vv};
}

INLINE drift rounded_drift(exact_drift d) {
    return (drift){(real)d.ww, (real)d.wv, (real)d.vw, (real)d.vv};
}

static exact_drift repeated(exact_drift step, uint32_t times) {
    exact_drift total = {0, 0, 0, 1};
    for (; times; times >>= 1, step = followed_by(step, step))
        if (times & 1) total = followed_by(total, step);
    return total;
}

/* Steps whose gradients x_j d_j^T have not been applied yet. By now, each unit of step j's
 * gradient would have moved a weight by on_w[j], and its velocity by on_v[j]. */
typedef struct {
    const real *x, *d, *on_w, *on_v;
    size_t x_stride, d_stride;
} backlog_view;

/* One row on its way to the present. new_w and new_v may be NULL, or w and v themselves. */
typedef struct {
    const real *w, *v;
    real *new_w, *new_v;
    drift lag;
    size_t input;
    uint32_t steps; /* bit j: this input was not 0 in step j of the backlog */
} row_journey;

#define JOURNEY_VECTORS (REGISTERS / 4)

INLINE void catch_up_strip(const row_journey *row, const backlog_view *backlog, size_t at,
                           const int vectors) {
    vec change[JOURNEY_VECTORS], velocity[JOURNEY_VECTORS];
    UNROLL
    for (int k = 0; k < vectors; k++) {
        vec w = load(row->w + at + k * LANES), v = load(row->v + at + k * LANES);
        change[k] = madd(splat(row->lag.ww), w, row->lag.wv * v);
        velocity[k] = madd(splat(row->lag.vw), w, row->lag.vv * v);
    }
    for (uint32_t steps = row->steps; steps; steps &= steps - 1) {
        size_t j = lowest_bit(steps);
        vec x = splat(backlog->x[j * backlog->x_stride + row->input]);
        vec on_w = x * backlog->on_w[j], on_v = x * backlog->on_v[j];
        UNROLL
        for (int k = 0; k < vectors; k++) {
            vec d = load(backlog->d + j * backlog->d_stride + at + k * LANES);
            change[k] = madd(on_w, d, change[k]);
            velocity[k] = madd(on_v, d, velocity[k]);
        }
    }
    UNROLL
    for (int k = 0; k < vectors; k++) {
        size_t i = at + k * LANES;
        if (row->new_w) store(row->new_w + i, load(row->w + i) + change[k]);
        if (row->new_v) store(row->new_v + i, velocity[k]);
    }
}

/* Carries a padded row of n numbers over the steps that it missed, and their gradients. */
INLINE void catch_up(const row_journey *row, const backlog_view *backlog, size_t n) {
    size_t at = 0;
    for (; at + JOURNEY_VECTORS * LANES <= n; at += JOURNEY_VECTORS * LANES)
        catch_up_strip(row, backlog, at, JOURNEY_VECTORS);
    UNROLL
    for (int vectors = JOURNEY_VECTORS / 2; vectors > 0; vectors /= 2)
        if (at + vectors * LANES <= n) {
            catch_up_strip(row, backlog, at, vectors);
            at += vectors * LANES;
        }
}

/* One non-zero input of a sample, and its row of weights: x W_row = on_w w + on_v v. */
typedef struct {
    real *w;
    const real *v;    /* w again if the row is up to date, so that nothing more is fetched */
    const drift *lag; /* lag[0] brings the row up to date, and lag[1] takes it one step on */
    real x, on_w, on_v;
    uint32_t index;
} term;
