/* Products of a matrix with one sample. Matrices are input-major, one padded row per input, so the
 * forward pass needs no horizontal sums and an input of 0 skips a whole row. */
#pragma once

#include "momentum.h"

#define STRIP_VECTORS 8

/* The rows to combine: all `count` of w, weighted by x, or if `terms` is set, those listed. */
typedef struct {
    size_t count;
    const real *x, *w;
    size_t stride;
    const term *terms;
} row_set;

INLINE void add_row(vec *sum, real x, const real *row, const int vectors) {
    UNROLL
    for (int v = 0; v < vectors; v++) sum[v] = madd(splat(x), load(row + v * LANES), sum[v]);
}

/* A narrow strip is summed in several chains, or it would wait on each multiply-add in turn. */
INLINE void combine_strip(const row_set *rows, const real *bias, real *a, size_t column,
                          const int vectors, const bool listed) {
    const int chains = vectors == 1 ? 4 : vectors <= 4 ? 2 : 1;
    const size_t count = rows->count, stride = rows->stride;
    vec sum[4][STRIP_VECTORS];
    UNROLL
    for (int c = 0; c < chains; c++) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            sum[c][v] = c ? splat(0) : load(bias + column + v * LANES);
    }
    if (listed) {
        for (const term *t = rows->terms, *end = t + count; t < end; t++) {
            add_row(sum[0], t->on_w, t->w + column, vectors);
            add_row(sum[chains - 1], t->on_v, t->v + column, vectors);
        }
    } else {
        const real *w = rows->w + column, *x = rows->x;
        size_t i = 0;
        for (; i + chains <= count; i += chains) {
            UNROLL
            for (int c = 0; c < chains; c++)
                add_row(sum[c], x[i + c], w + (i + c) * stride, vectors);
        }
        for (; i < count; i++) add_row(sum[0], x[i], w + i * stride, vectors);
    }
    UNROLL
    for (int v = 0; v < vectors; v++) {
        vec total = chains > 1 ? sum[0][v] + sum[1][v] : sum[0][v];
        store(a + column + v * LANES, chains > 2 ? total + (sum[2][v] + sum[3][v]) : total);
    }
}

INLINE void combine_strips(const row_set *rows, const real *bias, real *a, size_t width,
                           const bool listed) {
    size_t column = 0;
    for (; column + STRIP_VECTORS * LANES <= width; column += STRIP_VECTORS * LANES)
        combine_strip(rows, bias, a, column, STRIP_VECTORS, listed);
    switch ((width - column) / LANES) {
    case 1: combine_strip(rows, bias, a, column, 1, listed); break;
    case 2: combine_strip(rows, bias, a, column, 2, listed); break;
    case 3: combine_strip(rows, bias, a, column, 3, listed); break;
    case 4: combine_strip(rows, bias, a, column, 4, listed); break;
    case 5: combine_strip(rows, bias, a, column, 5, listed); break;
    case 6: combine_strip(rows, bias, a, column, 6, listed); break;
    case 7: combine_strip(rows, bias, a, column, 7, listed); break;
    }
}

/* Forward: a = bias + sum of x[i] row[i]. `width` is a whole number of vectors. */
INLINE void combine_rows(const row_set *rows, const real *bias, real *a, size_t width) {
    if (rows->terms)
        combine_strips(rows, bias, a, width, true);
    else
        combine_strips(rows, bias, a, width, false);
}

/* Lane r is row[r] . delta, for `count` <= LANES rows; the other lanes are 0. */
INLINE vec dot_group(const real *w, size_t stride, size_t count, const real *delta, size_t width) {
    vec sum[LANES];
    UNROLL
    for (size_t r = 0; r < LANES; r++)
        sum[r] = r < count ? load(w + r * stride) * load(delta) : splat(0);
    for (size_t i = LANES; i < width; i += LANES) {
        UNROLL
        for (size_t r = 0; r < LANES; r++)
            if (r < count) sum[r] = madd(load(w + r * stride + i), load(delta + i), sum[r]);
    }
    return sum_each(sum);
}

/* Backward: below[i] = slope[i] (row[i] . delta), for all the rows. */
INLINE void dot_rows(const row_set *rows, const real *delta, size_t width, const real *slope,
                     real *below) {
    const size_t stride = rows->stride, whole = rows->count / LANES * LANES;
    for (size_t i = 0; i < whole; i += LANES)
        store(below + i,
              load(slope + i) * dot_group(rows->w + i * stride, stride, LANES, delta, width));
    if (whole == rows->count) return;
    vec rest = dot_group(rows->w + whole * stride, stride, rows->count - whole, delta, width);
    store(below + whole, load(slope + whole) * rest);
}

/* The same for the listed rows only, each brought up to date. */
INLINE void dot_terms(const row_set *rows, const real *delta, size_t width, const real *slope,
                      real *below) {
    for (const term *t = rows->terms, *end = t + rows->count; t < end; t++) {
        vec on_w = splat(0), on_v = splat(0);
        for (size_t i = 0; i < width; i += LANES) {
            on_w = madd(load(t->w + i), load(delta + i), on_w);
            on_v = madd(load(t->v + i), load(delta + i), on_v);
        }
        real dot = sum_lanes(madd(on_w, splat(1 + t->lag->ww), on_v * t->lag->wv));
        below[t->index] = slope[t->index] * dot;
    }
}
