/* Lazy momentum.
 *
 * With no gradient, a step of SGD is a linear map of each (weight, velocity) pair, whatever the
 * decay and with or without Nesterov. So a row whose input is 0 can be left untouched, and later
 * be carried over all the steps that it missed by one power of that map. */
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

/* Carries a padded row over the steps that it missed. Any of v, new_w and new_v may be NULL. */
INLINE void catch_up(drift by, const real *w, const real *v, real *new_w, real *new_v, size_t n) {
    for (size_t i = 0; i < n; i += LANES) {
        vec weight = load(w + i), velocity = v ? load(v + i) : splat(0);
        if (new_w) store(new_w + i, weight + madd(splat(by.ww), weight, by.wv * velocity));
        if (new_v) store(new_v + i, madd(splat(by.vw), weight, by.vv * velocity));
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
