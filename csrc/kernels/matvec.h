/* Products of a matrix with one sample. Matrices are input-major, one padded row per input, so the
 * forward pass needs no horizontal sums and an input of 0 skips a whole row. */
#pragma once

#include "momentum.h"

#define STRIP_VECTORS 8

/* The rows to combine, in one of three forms. */
typedef struct {
    size_t count;
    const real *x, *w; /* row i is at w + i * stride, and is weighted by x[i] */
    size_t stride;
    const uint32_t *indices; /* if set, only these rows */
    const term *terms;       /* if set, these instead, which may lag */
} row_set;

typedef enum { ALL_ROWS, INDEXED_ROWS, LAGGING_ROWS } row_form;

typedef struct {
    const real *start;
    real scale, *a;
    size_t width; /* a whole number of vectors */
} row_target;

INLINE void add_row(vec *sum, real x, const real *row, const int vectors) {
    UNROLL
    for (int v = 0; v < vectors; v++) sum[v] = madd(splat(x), load(row + v * LANES), sum[v]);
}

INLINE void add_nth_row(vec *sum, const row_set *rows, size_t k, size_t column, const int vectors,
                        const row_form form) {
    size_t i = form == INDEXED_ROWS ? rows->indices[k] : k;
    add_row(sum, rows->x[i], rows->w + column + i * rows->stride, vectors);
}

/* A narrow strip is summed in several chains, or it would wait on each multiply-add in turn. */
INLINE void combine_strip(const row_set *rows, row_target to, size_t column, const int vectors,
                          const row_form form) {
    const int chains = vectors == 1 ? 4 : vectors <= 4 ? 2 : 1;
    const size_t count = rows->count;
    vec sum[4][STRIP_VECTORS];
    UNROLL
    for (int c = 0; c < chains; c++) {
        UNROLL
        for (int v = 0; v < vectors; v++) sum[c][v] = splat(0);
    }
    size_t k = 0;
    for (; form == LAGGING_ROWS && k < count; k++) {
        const term *t = &rows->terms[k];
        add_row(sum[0], t->on_w, t->w + column, vectors);
        add_row(sum[chains - 1], t->on_v, t->v + column, vectors);
    }
    for (; k + chains <= count; k += chains) {
        UNROLL
        for (int c = 0; c < chains; c++) add_nth_row(sum[c], rows, k + c, column, vectors, form);
    }
    for (; k < count; k++) add_nth_row(sum[0], rows, k, column, vectors, form);
    UNROLL
    for (int v = 0; v < vectors; v++) {
        vec total = chains > 1 ? sum[0][v] + sum[1][v] : sum[0][v];
        if (chains > 2) total += sum[2][v] + sum[3][v];
        size_t at = column + v * LANES;
        store(to.a + at, total * to.scale + load(to.start + at));
    }
}

INLINE void combine_strips(const row_set *rows, row_target to, const row_form form) {
    size_t column = 0;
    for (; column + STRIP_VECTORS * LANES <= to.width; column += STRIP_VECTORS * LANES)
        combine_strip(rows, to, column, STRIP_VECTORS, form);
    switch ((to.width - column) / LANES) {
    case 1: combine_strip(rows, to, column, 1, form); break;
    case 2: combine_strip(rows, to, column, 2, form); break;
    case 3: combine_strip(rows, to, column, 3, form); break;
    case 4: combine_strip(rows, to, column, 4, form); break;
    case 5: combine_strip(rows, to, column, 5, form); break;
    case 6: combine_strip(rows, to, column, 6, form); break;
    case 7: combine_strip(rows, to, column, 7, form); break;
    }
}

/* Forward: a = start + scale * the sum of x[i] row[i]. */
OUTLINE void combine_rows(const row_set *rows, const real *start, real scale, real *a,
                          size_t width) {
    row_target to = {start, scale, a, width};
    if (rows->terms)
        combine_strips(rows, to, LAGGING_ROWS);
    else if (rows->indices)
        combine_strips(rows, to, INDEXED_ROWS);
    else
        combine_strips(rows, to, ALL_ROWS);
}

/* The same for all the rows, at a scale of 1. A call would be much of a narrow layer's work. */
INLINE void combine_all_rows(const row_set *rows, const real *start, real *a, size_t width) {
    if (width == LANES)
        combine_strip(rows, (row_target){start, 1, a, LANES}, 0, 1, ALL_ROWS);
    else
        combine_rows(rows, start, 1, a, width);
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

INLINE vec dot_term(const term *t, const real *delta, size_t width) {
    vec on_w = load(t->w) * load(delta), on_v = load(t->v) * load(delta);
    for (size_t i = LANES; i < width; i += LANES) {
        on_w = madd(load(t->w + i), load(delta + i), on_w);
        on_v = madd(load(t->v + i), load(delta + i), on_v);
    }
    return madd(on_v, splat(t->lag->wv), madd(on_w, splat(t->lag->ww), on_w));
}

INLINE void dot_terms_of_width(const row_set *rows, const real *delta, size_t width,
                               const real *slope, real *below) {
    for (size_t first = 0; first < rows->count; first += LANES) {
        const term *group = rows->terms + first;
        size_t count = smaller(LANES, rows->count - first);
        vec sums[LANES];
        for (size_t k = 0; k < LANES; k++)
            sums[k] = k < count ? dot_term(group + k, delta, width) : splat(0);
        vec_view dots = {sum_each(sums)};
        for (size_t k = 0; k < count; k++)
            below[group[k].index] = slope[group[k].index] * dots.lane[k];
    }
}

/* The same for the listed rows only, each brought up to date. */
OUTLINE void dot_terms(const row_set *rows, const real *delta, size_t width, const real *slope,
                       real *below) {
    dot_terms_of_width(rows, delta, width, slope, below);
}
