/* The backward pass of one sample: below[i] = slope[i] (row[i] . delta).
 *
 * It can take SGD's step in the same sweep, so that a row is fetched once for both. The deltas come
 * from the weights before the step, and are the same bit for bit with or without it. */
#pragma once

#include "matvec.h"
#include "optimizers.h"

enum { READ_ONLY = 8 }; /* in place of a rule's form */

typedef struct {
    const row_set *rows;
    const real *delta, *slope;
    real *below;
    size_t width, slot;
} sweep;

/* Sums in two chains, taken in turn, so that a long row does not wait on each multiply-add. */
typedef struct {
    vec next, other;
} running_dot;

INLINE running_dot add_product(running_dot dot, vec a, vec b) {
    return (running_dot){dot.other, madd(a, b, dot.next)};
}

/* The lanes of row k's dot product. */
INLINE vec sweep_row(const sweep *s, const rule *by, size_t k, const size_t width,
                     const bool lagging, const int form) {
    const term *t = lagging ? &s->rows->terms[k] : NULL;
    real *restrict w = lagging ? t->w : (real *)s->rows->w + k * s->rows->stride;
    const real *restrict delta = s->delta, x = lagging ? t->x : s->rows->x[k];
    const drift step = form == READ_ONLY ? (drift){0} : lagging ? t->lag[1] : by->idle;
    const real gain = form == READ_ONLY ? 0 : by->gain;
    const ptrdiff_t to_v = form & WITH_VELOCITY ? (ptrdiff_t)s->slot : lagging ? t->v - t->w : 0;
    /* The hardware cannot guess which row is listed next. */
    const real *next = lagging ? t[k + 1 < s->rows->count].w : NULL;
    running_dot on_w = {0}, on_v = {0};
    for (size_t i = 0; i < width; i += LANES) {
        vec d = in_register(load(delta + i)), weight = in_register(load(w + i));
        vec velocity = lagging || form & WITH_VELOCITY ? in_register(load(w + to_v + i)) : splat(0);
        if (lagging && form & WITH_VELOCITY) PREFETCH(next + i), PREFETCH(next + to_v + i);
        on_w = width == LANES ? (running_dot){.other = weight * d} : add_product(on_w, weight, d);
        if (lagging) on_v = add_product(on_v, velocity, d);
        if (form != READ_ONLY)
            sgd_vector(w + i, w + to_v + i, weight, velocity, x * d, step, gain, form);
    }
    vec dot = width == LANES ? on_w.other : on_w.next + on_w.other;
    return lagging
               ? madd(on_v.next + on_v.other, splat(t->lag->wv), madd(dot, splat(t->lag->ww), dot))
               : dot;
}

INLINE void sweep_groups(sweep s, const rule *by, const size_t width, const bool lagging,
                         const int form) {
    const row_set rows = *s.rows;
    const rule own = form == READ_ONLY ? (rule){0} : *by;
    s.rows = &rows; /* copies, which the stores to the weights cannot be suspected of changing */
    for (size_t first = 0; first < rows.count; first += LANES) {
        size_t count = smaller(LANES, rows.count - first);
        vec sums[LANES];
        if (width == LANES && !lagging && count == LANES) {
            UNROLL
            for (size_t k = 0; k < LANES; k++)
                sums[k] = sweep_row(&s, &own, first + k, LANES, false, form);
            store(s.below + first, load(s.slope + first) * sum_each(sums));
            continue;
        }
        ROLLED
        for (size_t k = 0; k < LANES; k++)
            sums[k] = k < count ? sweep_row(&s, &own, first + k, width, lagging, form) : splat(0);
        vec_view dots = {sum_each(sums)};
        if (!lagging) store(s.below + first, load(s.slope + first) * dots.value);
        for (size_t k = 0; lagging && k < count; k++) {
            size_t i = rows.terms[first + k].index;
            s.below[i] = s.slope[i] * dots.lane[k];
        }
    }
}

INLINE void sweep_as(const sweep *s, const rule *by, const int form) {
    if (s->rows->terms)
        sweep_groups(*s, by, s->width, true, form);
    else if (s->width == LANES)
        sweep_groups(*s, by, LANES, false, form);
    else if (s->width == 4 * LANES)
        sweep_groups(*s, by, 4 * LANES, false, form);
    else
        sweep_groups(*s, by, s->width, false, form);
}

OUTLINE void sweep_rows(const sweep *s) { sweep_as(s, NULL, READ_ONLY); }

OUTLINE void sweep_and_update_rows(const sweep *s, const rule *by) {
    switch (by->form) {
    case WITH_VELOCITY: sweep_as(s, by, WITH_VELOCITY); break;
    case WITH_DECAY: sweep_as(s, by, WITH_DECAY); break;
    case 0: sweep_as(s, by, 0); break;
    default: sweep_as(s, by, WITH_VELOCITY | WITH_DECAY);
    }
}
