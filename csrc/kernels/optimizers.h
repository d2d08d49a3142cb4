/* In-place updates. Every gradient arrives a row at a time as x * d: an input times the deltas of
 * one sample, or 1 times a row of a batch's gradient. */
#pragma once

#include "momentum.h"
#include "product.h"

/* SGD has a loop for each mix of its two flags, so that no one pays for what is turned off. */
enum { WITH_VELOCITY = 1, WITH_DECAY = 2, ADAM = 4 };

typedef struct {
    int form;
    drift idle; /* SGD: the step that no gradient would give */
    real gain;  /* the change in a weight per unit of its gradient, or of Adam's ratio */
    real decay, beta1, rest1, beta2, rest2, epsilon; /* Adam: rest = 1 - beta */
} rule;

/* v = momentum v + g;  w -= rate v, as `by` for the old (w, v) plus a share of the gradient. */
INLINE void sgd_vector(real *w, real *v, vec weight, vec velocity, vec g, drift by, real gain,
                       const int form) {
    vec change = gain * g;
    if (form & WITH_DECAY) change = madd(splat(by.ww), weight, change);
    if (form & WITH_VELOCITY) {
        change = madd(splat(by.wv), velocity, change);
        if (form & WITH_DECAY) g = madd(splat(by.vw), weight, g);
        store(v, madd(splat(by.vv), velocity, g));
    }
    store(w, weight + change);
}

INLINE void sgd_row(real *restrict w, size_t slot, real x, const real *restrict d, size_t width,
                    drift by, real gain, const int form) {
    for (size_t i = 0; i < width; i += LANES) {
        vec weight = in_register(load(w + i)),
            velocity = form & WITH_VELOCITY ? in_register(load(w + slot + i)) : splat(0);
        sgd_vector(w + i, w + slot + i, weight, velocity, x * load(d + i), by, gain, form);
    }
}

/* m and s average g and g^2;  w -= rate m / (sqrt(s) + epsilon). The rule's gain and epsilon
 * carry the corrections for the averages' start at 0. */
INLINE void adam_row(real *w, size_t slot, real x, const real *d, size_t width, const rule *by) {
    real *first = w + slot, *second = first + slot;
    for (size_t i = 0; i < width; i += LANES) {
        vec weight = load(w + i), g = madd(splat(by->decay), weight, x * load(d + i));
        vec m = madd(splat(by->beta1), load(first + i), by->rest1 * g);
        vec s = madd(splat(by->beta2), load(second + i), by->rest2 * g * g);
        store(first + i, m);
        store(second + i, s);
        store(w + i, madd(splat(by->gain), m / (vsqrt(s) + by->epsilon), weight));
    }
}

/* Rows of parameters. Their optimizer state lies `slot` numbers further on, and again for Adam. */
typedef struct {
    real *w;
    size_t rows, width, stride, slot;
} parameter_rows;

/* Row r's gradient is x[r * x_step] times the row at d + r * d_stride. */
typedef struct {
    const real *x;
    size_t x_step;
    const real *d;
    size_t d_stride;
} gradient_rows;

INLINE void update_rows_of_width(rule by, parameter_rows p, gradient_rows g, const size_t width,
                                 const int form) {
    for (size_t r = 0; r < p.rows; r++) {
        real *w = p.w + r * p.stride, x = g.x[r * g.x_step];
        const real *d = g.d + r * g.d_stride;
        if (form == ADAM)
            adam_row(w, p.slot, x, d, width, &by);
        else
            sgd_row(w, p.slot, x, d, width, by.idle, by.gain, form);
    }
}

/* Short rows would spend as long on their loop as in it. */
INLINE void update_rows_as(rule by, parameter_rows p, gradient_rows g, const int form) {
    if (p.width == LANES)
        update_rows_of_width(by, p, g, LANES, form);
    else if (p.width == TILE_WIDTH)
        update_rows_of_width(by, p, g, TILE_WIDTH, form);
    else
        update_rows_of_width(by, p, g, p.width, form);
}

INLINE void update_rows(const rule *by, parameter_rows p, gradient_rows g) {
    switch (by->form) {
    case WITH_VELOCITY: update_rows_as(*by, p, g, WITH_VELOCITY); break;
    case WITH_VELOCITY | WITH_DECAY: update_rows_as(*by, p, g, WITH_VELOCITY | WITH_DECAY); break;
    case WITH_DECAY: update_rows_as(*by, p, g, WITH_DECAY); break;
    case ADAM: update_rows_as(*by, p, g, ADAM); break;
    default: update_rows_as(*by, p, g, 0);
    }
}

INLINE void update_terms_as(real gain, const term *terms, size_t count, size_t slot, const real *d,
                            size_t width, const int form) {
    for (const term *t = terms + count; t-- > terms;)
        sgd_row(t->w, slot, t->x, d, width, t->lag[1], gain, form);
}

/* SGD on the listed rows alone, last first: those are the likeliest to be still in cache. */
OUTLINE void update_terms(const rule *by, const term *terms, size_t count, size_t slot,
                          const real *d, size_t width) {
    switch (by->form) {
    case WITH_VELOCITY:
        update_terms_as(by->gain, terms, count, slot, d, width, WITH_VELOCITY);
        break;
    case WITH_DECAY: update_terms_as(by->gain, terms, count, slot, d, width, WITH_DECAY); break;
    case 0: update_terms_as(by->gain, terms, count, slot, d, width, 0); break;
    default: update_terms_as(by->gain, terms, count, slot, d, width, WITH_VELOCITY | WITH_DECAY);
    }
}
