/* Kernels over a matrix's lines: a weighted sum of them, their dot products with a vector, and a
 * step of the optimizer. The first two are the forward and the backward pass of one sample, in
 * either order, as the matrix is stored. */
#pragma once

#include "../kernels/arrays.h"
#include "idle.h"

typedef struct {
    real *w;
    size_t count, width, stride;
    size_t slot_size;        /* from a weight to its optimizer's state */
    const uint32_t *indices; /* [count], or NULL for the first `count` lines */
    const idle_steps *lags;  /* [count], or NULL if those lines are up to date */
    bool packed;             /* whether a value for each line is listed like `indices`, or dense */
} line_set;

typedef enum { ALL_LINES, LISTED_LINES, LAGGING_LINES } line_form;

KERNEL size_t line_index(const line_set *lines, size_t k, const line_form form) {
    return form == ALL_LINES ? k : lines->indices[k];
}

KERNEL real value_for(const line_set *lines, const real *x, size_t k, const line_form form) {
    return x[form == ALL_LINES || lines->packed ? k : lines->indices[k]];
}

/* A line that is up to date does not need its velocity, so its weights are fetched twice. Which
 * lines are cannot be predicted, so there must be no branch. */
INLINE size_t to_needed_velocity(const line_set *lines, size_t k) {
    real_bits bits;
    memcpy(&bits, &lines->lags[k].w_by_v, sizeof bits);
    return lines->slot_size & (0 - (size_t)(bits != 0));
}

/* ---- out = start + the sum of x[k] line[k] ---- */

#define STRIP_VECTORS (LANES > 1 ? 8 : 4)
#define WIDE_STRIP_VECTORS (STRIP_VECTORS * REGISTERS / 16) /* long runs suit the prefetcher */

#define EACH_SHORT_STRIP(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7)

KERNEL void add_line(vec *sum, real x, const real *line, const int vectors) {
    UNROLL_KERNEL
    for (int v = 0; v < vectors; v++) sum[v] = madd(splat(x), load(line + v * LANES), sum[v]);
}

/* A narrow strip is summed in several chains, or it would wait on each multiply-add in turn.
 * Returns its first vector. */
KERNEL vec combine_strip(const line_set *lines, const real *x, const real *start, real *out,
                         size_t column, const int vectors, const line_form form) {
    const int chains = vectors <= 4 && LANES > 1 ? 2 : 1;
    const size_t count = lines->count, stride = lines->stride;
    const real *w = lines->w + column;
    vec sum[2][LANES > 1 ? WIDE_STRIP_VECTORS : 8];
    UNROLL_KERNEL
    for (int v = 0; v < vectors; v++) {
        sum[0][v] = start ? load(start + column + v * LANES) : splat(0);
        sum[1][v] = splat(0);
    }
    size_t k = 0;
    for (; form == LAGGING_LINES && k < count; k++) {
        const real *line = w + lines->indices[k] * stride, value = value_for(lines, x, k, form);
        add_line(sum[0], value + value * lines->lags[k].w_by_w, line, vectors);
        add_line(sum[chains - 1], value * lines->lags[k].w_by_v,
                 line + to_needed_velocity(lines, k), vectors);
    }
    if (form == ALL_LINES) {
        for (const real *end = x + count - count % chains; x != end; x = onward(x, chains)) {
            UNROLL_KERNEL
            for (int c = 0; c < chains; c++, w = onward(w, stride))
                add_line(sum[c], x[c], w, vectors);
        }
        if (count % chains) add_line(sum[0], *x, w, vectors);
    }
    for (; form == LISTED_LINES && k + chains <= count; k += chains) {
        UNROLL_KERNEL
        for (int c = 0; c < chains; c++)
            add_line(sum[c], value_for(lines, x, k + c, form), w + lines->indices[k + c] * stride,
                     vectors);
    }
    if (form == LISTED_LINES && chains > 1 && k < count)
        add_line(sum[0], value_for(lines, x, k, form), w + lines->indices[k] * stride, vectors);
    UNROLL_KERNEL
    for (int v = 0; v < vectors; v++)
        store(out + column + v * LANES, chains > 1 ? sum[0][v] + sum[1][v] : sum[0][v]);
    return chains > 1 ? sum[0][0] + sum[1][0] : sum[0][0];
}

KERNEL void combine_strips(const line_set *lines, const real *x, const real *start, real *out,
                           const line_form form) {
    const size_t width = lines->width;
    size_t column = 0;
    for (; column + WIDE_STRIP_VECTORS * LANES <= width; column += WIDE_STRIP_VECTORS * LANES)
        combine_strip(lines, x, start, out, column, WIDE_STRIP_VECTORS, form);
    if (WIDE_STRIP_VECTORS > STRIP_VECTORS && column + STRIP_VECTORS * LANES <= width) {
        combine_strip(lines, x, start, out, column, STRIP_VECTORS, form);
        column += STRIP_VECTORS * LANES;
    }
#define AS_STRIP_CASE(vectors) \
    case vectors: combine_strip(lines, x, start, out, column, vectors, form); break;
    if (LANES > 1) switch ((width - column) / LANES) {
            EACH_SHORT_STRIP(AS_STRIP_CASE)
        }
    while (LANES == 1 && column < width) combine_strip(lines, x, start, out, column++, 1, form);
}

OUTLINE void combine_all(const real *w, size_t count, size_t width, size_t stride, const real *x,
                         const real *start, real *out) {
    combine_strips(&(line_set){.w = (real *)w, .count = count, .width = width, .stride = stride}, x,
                   start, out, ALL_LINES);
}

OUTLINE void combine_listed(const line_set *lines, const real *x, const real *start, real *out) {
    if (lines->lags)
        combine_strips(lines, x, start, out, LAGGING_LINES);
    else
        combine_strips(lines, x, start, out, LISTED_LINES);
}

/* `start` may be NULL. A call would be much of a narrow layer's work. Returns the first
 * vector of `out`. */
INLINE vec combine_lines(const line_set *lines, const real *x, const real *start, real *out) {
    if (HAS_SPARSE && lines->indices)
        combine_listed(lines, x, start, out);
    else if (LANES > 1 && lines->width == LANES)
        return combine_strip(lines, x, start, out, 0, 1, ALL_LINES);
    else
        combine_all(lines->w, lines->count, lines->width, lines->stride, x, start, out);
    return load(out);
}

/* ---- A step ---- */

/* Returns the lanes of the line's dot product with `back` before the step, unless that is NULL. */
KERNEL vec step_line(real *restrict w, size_t slot_size, size_t width, real x,
                     const real *restrict d, const real *restrict back, const idle_steps *lag,
                     const step_rule *by, const int form) {
    vec dot = splat(0);
    size_t i = 0;
    do {
        vec weight = load(w + i), v = form & WITH_VELOCITY ? load(w + slot_size + i) : splat(0);
        if (lag) v = in_register(v), catch_up(&weight, &v, *lag, form);
        if (back) dot = madd(weight = in_register(weight), load(back + i), dot);
        sgd_step(&weight, &v, splat(x), load(d + i), by, form);
        if (form & WITH_VELOCITY) store(w + slot_size + i, v);
        store(w + i, weight);
    } while ((i += LANES) < width);
    return dot;
}

KERNEL vec step_nth_line(const line_set *lines, size_t k, const line_gradients *g, const real *back,
                         const step_rule *by, const line_form listing, const int form) {
    const size_t i = line_index(lines, k, listing);
    const idle_steps lag = listing == LAGGING_LINES ? lines->lags[k] : (idle_steps){0};
    return step_line(lines->w + i * lines->stride, lines->slot_size, lines->width,
                     g->uniform ? *g->x : value_for(lines, g->x, k, listing),
                     g->d + i * g->d_stride, back, listing == LAGGING_LINES ? &lag : NULL, by,
                     form);
}

/* Lines [first, end) of the set. The arguments are copies, which the stores to the weights cannot
 * be suspected of changing. */
KERNEL void step_range(line_set lines, size_t first, size_t end, line_gradients g, step_rule by,
                       const line_form listing, const int form) {
    for (size_t k = first; k < end; k++) step_nth_line(&lines, k, &g, NULL, &by, listing, form);
}

/* A line of one vector would spend as long on its loop as in it. */
KERNEL void step_all_as(line_set lines, size_t first, size_t end, line_gradients g,
                        const step_rule *by, const int form) {
    if (LANES == 1 || lines.width != LANES) {
        step_range(lines, first, end, g, *by, ALL_LINES, form);
        return;
    }
    lines.width = LANES;
    step_range(lines, first, end, g, *by, ALL_LINES, form);
}

/* The step along x d^T, for a strip of so few vectors that d stays in registers. */
KERNEL void step_strip(line_set lines, const real *x, const real *d, const step_rule *by,
                       const int vectors, const line_form listing, const int form) {
    vec held[8];
    UNROLL_KERNEL
    for (int v = 0; v < vectors; v++) held[v] = load(d + v * LANES);
    const step_rule own = *by;
    real *w = lines.w;
    for (size_t k = 0; k < lines.count;
         k++, w = listing == ALL_LINES ? onward(w, lines.stride) : w) {
        real *line = listing == ALL_LINES ? w : w + lines.indices[k] * lines.stride,
             *slot = form & WITH_VELOCITY ? onward(line, lines.slot_size) : NULL;
        const idle_steps lag = listing == LAGGING_LINES ? lines.lags[k] : (idle_steps){0};
        const vec factor = splat(value_for(&lines, x, k, listing));
        UNROLL_KERNEL
        for (int v = 0; v < vectors; v++) {
            vec weight = load(line + v * LANES),
                velocity = form & WITH_VELOCITY ? load(slot + v * LANES) : splat(0);
            if (listing == LAGGING_LINES) catch_up(&weight, &velocity, lag, form);
            sgd_step(&weight, &velocity, factor, held[v], &own, form);
            if (form & WITH_VELOCITY) store(slot + v * LANES, velocity);
            store(line + v * LANES, weight);
        }
    }
}

#define MOST_WEIGHTS_IN_STRIPS 16384 /* more come from afar, and best in whole lines */

INLINE bool gains_by_strips(const line_set *lines) {
    return LANES > 1 && (lines->width <= STRIP_VECTORS * LANES ||
                         lines->count * lines->width <= MOST_WEIGHTS_IN_STRIPS);
}

KERNEL void step_strips(line_set lines, const real *x, const real *d, const step_rule *by,
                        const line_form listing, const int form) {
    const size_t strip = STRIP_VECTORS * LANES;
    for (; lines.width >= strip; lines.width -= strip, lines.w += strip, d += strip)
        step_strip(lines, x, d, by, STRIP_VECTORS, listing, form);
#define AS_STEP_STRIP_CASE(vectors) \
    case vectors: step_strip(lines, x, d, by, vectors, listing, form); break;
    switch (lines.width / LANES) { EACH_SHORT_STRIP(AS_STEP_STRIP_CASE) }
}

#define EACH_SGD_FORM(X) \
    X(WITH_VELOCITY) X(WITH_DECAY_OR_NESTEROV) X(WITH_VELOCITY | WITH_DECAY_OR_NESTEROV)

INLINE void step_all(const line_set *lines, size_t first, size_t end, line_gradients g,
                     const step_rule *by) {
#define AS_STEP_ALL_CASE(form) \
    case form: step_all_as(*lines, first, end, g, by, form); break;
    switch (by->form) {
        AS_STEP_ALL_CASE(BARE_SGD)
        EACH_SGD_FORM(AS_STEP_ALL_CASE)
    default:
        by->own_loop(
            &(line_range){lines->w, first, end, lines->width, lines->stride, lines->slot_size, g},
            by);
    }
}

/* Lines [first, end) of any set. Listed ones take SGD alone, and need lags unless it is bare. */
OUTLINE void step_lines(const line_set *lines, size_t first, size_t end, const line_gradients *g,
                        const step_rule *by) {
#define AS_STEP_LAGGING_CASE(form) \
    case form: step_range(*lines, first, end, *g, *by, LAGGING_LINES, form); break;
    if (!HAS_SPARSE || !lines->indices)
        step_all(lines, first, end, *g, by);
    else
        switch (by->form) {
            EACH_SGD_FORM(AS_STEP_LAGGING_CASE)
        default: step_range(*lines, first, end, *g, *by, LISTED_LINES, BARE_SGD);
        }
}

/* ---- out[i] = line[i] . d ---- */

#define GROUP_LINES (LANES < LINES_AT_ONCE ? LANES : LINES_AT_ONCE)

/* The dot products of a few lines from k, which share their loads of d, folded into one vector.
 * Past the last line come lines of zeros or, in a list, the last one again. */
KERNEL vec dot_group(const line_set *lines, size_t k, const real *d, const line_form form) {
    const real *w[GROUP_LINES];
    size_t place[GROUP_LINES];
    vec dots[GROUP_LINES];
    UNROLL
    for (int j = 0; j < GROUP_LINES; j++) {
        place[j] = form == ALL_LINES ? k + j : smaller(k + j, lines->count - 1);
        w[j] = lines->w + line_index(lines, place[j], form) * lines->stride;
        dots[j] = splat(0);
    }
    size_t i = 0;
    do {
        const vec factor = in_register(load(d + i));
        UNROLL
        for (int j = 0; j < GROUP_LINES; j++) {
            vec weight = load(w[j] + i);
            if (form == LAGGING_LINES) {
                vec velocity = load(w[j] + to_needed_velocity(lines, place[j]) + i);
                catch_up(&weight, &velocity, lines->lags[place[j]],
                         WITH_VELOCITY | WITH_DECAY_OR_NESTEROV);
            }
            dots[j] = madd(weight, factor, dots[j]);
        }
    } while ((i += LANES) < lines->width);
    return fold(dots, GROUP_LINES);
}

/* Lane j is the dot product of line first + j of the set. */
KERNEL vec dot_lanes(const line_set *lines, size_t first, const real *d, const line_form form) {
    vec groups[LANES / GROUP_LINES] = {0};
    const size_t count = (smaller(LANES, lines->count - first) + GROUP_LINES - 1) / GROUP_LINES;
    for (size_t g = 0; g < count; g++)
        groups[g] = dot_group(lines, first + g * GROUP_LINES, d, form);
    return fold_further(groups, LANES / GROUP_LINES, GROUP_LINES);
}

KERNEL void store_dots(const line_set *lines, size_t first, vec dots, real *out,
                       const line_form form) {
    if (form == ALL_LINES) store(out + first, dots);
    for (size_t j = 0; form != ALL_LINES && j < smaller(LANES, lines->count - first); j++)
        out[lines->indices[first + j]] = (vec_view){dots}.lane[j];
}

/* `start` is added, unless it is NULL. Lines that are not listed keep their place in `out` as it
 * was. */
KERNEL void dot_lines_as(line_set lines, const real *d, const real *start, real *out,
                         const line_form form) {
    for (size_t first = 0; first < lines.count; first += LANES) {
        const vec dots = dot_lanes(&lines, first, d, form);
        store_dots(&lines, first, start ? dots + load(start + first) : dots, out, form);
    }
}

OUTLINE void dot_all(const real *w, size_t count, size_t width, size_t stride, const real *d,
                     const real *start, real *out) {
    dot_lines_as((line_set){.w = (real *)w, .count = count, .width = width, .stride = stride}, d,
                 start, out, ALL_LINES);
}

/* For all lines. A call would be much of the work for a few. Returns the first vector. */
INLINE vec dot_all_lines(const line_set *lines, const real *d, const real *start, real *out) {
    if (lines->count > GROUP_LINES) {
        dot_all(lines->w, lines->count, lines->width, lines->stride, d, start, out);
        return load(out);
    }
    vec groups[LANES / GROUP_LINES] = {dot_group(lines, 0, d, ALL_LINES)};
    const vec first = fold_further(groups, LANES / GROUP_LINES, GROUP_LINES) + load(start);
    return store(out, first), first;
}

OUTLINE void dot_lines(const line_set *lines, const real *d, real *out) {
    if (lines->lags)
        dot_lines_as(*lines, d, NULL, out, LAGGING_LINES);
    else if (lines->indices)
        dot_lines_as(*lines, d, NULL, out, LISTED_LINES);
    else
        dot_all(lines->w, lines->count, lines->width, lines->stride, d, NULL, out);
}

/* ---- Both at once, with the same bits ---- */

INLINE void dot_and_step_as(line_set lines, const real *d, real *out, const real *x,
                            const real *along, step_rule by, const line_form listing,
                            const int form) {
    const line_gradients g = {x, along, 0, false};
    for (size_t first = 0; first < lines.count; first += LANES) {
        vec dots[LANES];
        const size_t count = smaller(LANES, lines.count - first);
        for (size_t j = 0; j < count; j++)
            dots[j] = step_nth_line(&lines, first + j, &g, d, &by, listing, form);
        for (size_t j = count; j < LANES; j++) dots[j] = splat(0);
        store_dots(&lines, first, fold(dots, LANES), out, listing);
    }
}

/* dot_lines, and then SGD's step with the gradient x along^T. */
OUTLINE void dot_and_step_lines(const line_set *lines, const real *d, real *out, const real *x,
                                const real *along, const step_rule *by) {
    if (!d) return;
#define AS_DOT_AND_STEP_CASE(form)                                                    \
    case form:                                                                        \
        if (!lines->indices)                                                          \
            dot_and_step_as(*lines, d, out, x, along, *by, ALL_LINES, form);          \
        else                                                                          \
            dot_and_step_as(*lines, d, out, x, along, *by,                            \
                            (form) == BARE_SGD ? LISTED_LINES : LAGGING_LINES, form); \
        break;
    switch (by->form) { AS_DOT_AND_STEP_CASE(BARE_SGD) EACH_SGD_FORM(AS_DOT_AND_STEP_CASE) }
}
