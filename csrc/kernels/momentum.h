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

/* Rows that lag alike, on their way to the present. */
typedef struct {
    size_t rows, width;
    const real *w, *v;
    size_t stride;
    real *new_w, *new_v; /* may be NULL, or w and v themselves */
    size_t new_stride;
    drift lag;
    const uint32_t *steps; /* [rows] or NULL; bit j: that input was not 0 in the backlog's step j */
    backlog_view backlog;  /* from the first row and column */
} journey;

#define JOURNEY_VECTORS (REGISTERS / 4)

INLINE void catch_up_row(const journey *go, size_t row, size_t column, const int vectors) {
    const real *w = go->w + row * go->stride + column, *v = go->v + row * go->stride + column;
    const backlog_view *backlog = &go->backlog;
    vec change[JOURNEY_VECTORS], velocity[JOURNEY_VECTORS];
    UNROLL
    for (int k = 0; k < vectors; k++) {
        vec weight = in_register(load(w + k * LANES)), old = in_register(load(v + k * LANES));
        change[k] = madd(splat(go->lag.ww), weight, go->lag.wv * old);
        velocity[k] = madd(splat(go->lag.vw), weight, go->lag.vv * old);
    }
    for (uint64_t steps = go->steps ? go->steps[row] : 0; steps; steps &= steps - 1) {
        size_t j = lowest_bit(steps);
        vec x = in_register(splat(backlog->x[j * backlog->x_stride + row]));
        vec on_w = x * backlog->on_w[j], on_v = x * backlog->on_v[j];
        const real *deltas = backlog->d + j * backlog->d_stride + column;
        UNROLL
        for (int k = 0; k < vectors; k++) {
            vec d = in_register(load(deltas + k * LANES));
            change[k] = madd(on_w, d, change[k]);
            velocity[k] = madd(on_v, d, velocity[k]);
        }
    }
    size_t at = row * go->new_stride + column;
    if (go->new_w) {
        UNROLL
        for (int k = 0; k < vectors; k++)
            store(go->new_w + at + k * LANES, load(w + k * LANES) + change[k]);
    }
    if (go->new_v) {
        UNROLL
        for (int k = 0; k < vectors; k++) store(go->new_v + at + k * LANES, velocity[k]);
    }
}

OUTLINE void catch_up_strip(const journey *go, size_t column) {
    const journey own = *go;
    for (size_t row = 0; row < own.rows; row++) catch_up_row(&own, row, column, JOURNEY_VECTORS);
}

/* Carries the rows over the steps that they missed, and the gradients of those. */
OUTLINE void catch_up(const journey *go) {
    size_t column = 0;
    for (; column + JOURNEY_VECTORS * LANES <= go->width; column += JOURNEY_VECTORS * LANES)
        catch_up_strip(go, column);
    UNROLL
    for (int vectors = JOURNEY_VECTORS / 2; vectors > 0; vectors /= 2)
        if (column + vectors * LANES <= go->width) {
            for (size_t row = 0; row < go->rows; row++) catch_up_row(go, row, column, vectors);
            column += vectors * LANES;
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
