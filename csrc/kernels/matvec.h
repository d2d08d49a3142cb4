/* The forward pass of one sample. Matrices are input-major, one padded row per input, so the
 * forward pass needs no horizontal sums and an input of 0 skips a whole row. */
#pragma once

#include "momentum.h"

#define STRIP_VECTORS 8
#define WIDE_STRIP_VECTORS (REGISTERS / 2) /* longer runs of a row suit the prefetcher */

/* The rows to combine, in one of three forms. */
typedef struct {
    size_t count;
    const real *x, *w; /* row i is at w + i * stride, and is weighted by x[i] */
    size_t stride;
    const uint32_t *indices; /* if set, only these rows */
    const term *terms;       /* if set, these instead, which may lag */
} row_set;

typedef enum { ALL_ROWS, INDEXED_ROWS, LAGGING_ROWS } row_form;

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
INLINE void combine_strip(const row_set *rows, const real *bias, real *a, size_t column,
                          const int vectors, const row_form form) {
    const int chains = vectors == 1 ? 4 : vectors <= 4 ? 2 : 1;
    const size_t count = rows->count;
    vec sum[4][WIDE_STRIP_VECTORS];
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
        store(a + at, total + load(bias + at));
    }
}

INLINE void combine_strips(const row_set *rows, const real *bias, real *a, size_t width,
                           const row_form form) {
    size_t column = 0;
    for (; column + WIDE_STRIP_VECTORS * LANES <= width; column += WIDE_STRIP_VECTORS * LANES)
        combine_strip(rows, bias, a, column, WIDE_STRIP_VECTORS, form);
    if (WIDE_STRIP_VECTORS > STRIP_VECTORS && column + STRIP_VECTORS * LANES <= width) {
        combine_strip(rows, bias, a, column, STRIP_VECTORS, form);
        column += STRIP_VECTORS * LANES;
    }
    switch ((width - column) / LANES) {
    case 1: combine_strip(rows, bias, a, column, 1, form); break;
    case 2: combine_strip(rows, bias, a, column, 2, form); break;
    case 3: combine_strip(rows, bias, a, column, 3, form); break;
    case 4: combine_strip(rows, bias, a, column, 4, form); break;
    case 5: combine_strip(rows, bias, a, column, 5, form); break;
    case 6: combine_strip(rows, bias, a, column, 6, form); break;
    case 7: combine_strip(rows, bias, a, column, 7, form); break;
    }
}

/* a = bias + the sum of x[i] row[i]. `width` is a whole number of vectors. */
OUTLINE void combine_rows(const row_set *rows, const real *bias, real *a, size_t width) {
    if (rows->terms)
        combine_strips(rows, bias, a, width, LAGGING_ROWS);
    else if (rows->indices)
        combine_strips(rows, bias, a, width, INDEXED_ROWS);
    else
        combine_strips(rows, bias, a, width, ALL_ROWS);
}

/* The same, given all the rows. A call would be much of a narrow layer's work. */
INLINE void combine_all_rows(const row_set *rows, const real *bias, real *a, size_t width) {
    if (width == LANES)
        combine_strip(rows, bias, a, 0, 1, ALL_ROWS);
    else
        combine_rows(rows, bias, a, width);
}

#define PAIR_VECTORS (REGISTERS / 4)

INLINE void combine_pair_strip(const row_set *rows, size_t slot, real *on_w, real *on_v,
                               size_t column, const int vectors) {
    vec w_sum[PAIR_VECTORS] = {0}, v_sum[PAIR_VECTORS] = {0};
    for (size_t k = 0; k < rows->count; k++) {
        size_t i = rows->indices ? rows->indices[k] : k;
        const real *w = rows->w + column + i * rows->stride;
        add_row(w_sum, rows->x[i], w, vectors);
        add_row(v_sum, rows->x[i], w + slot, vectors);
    }
    UNROLL
    for (int v = 0; v < vectors; v++) {
        store(on_w + column + v * LANES, w_sum[v]);
        store(on_v + column + v * LANES, v_sum[v]);
    }
}

/* x W and x V, for the V that lies `slot` further on. Each is one chain in the order of the rows,
 * and so equals what product.h would give, bit for bit. */
OUTLINE void combine_pair(const row_set *rows, size_t slot, real *on_w, real *on_v, size_t width) {
    size_t column = 0;
    for (; column + PAIR_VECTORS * LANES <= width; column += PAIR_VECTORS * LANES)
        combine_pair_strip(rows, slot, on_w, on_v, column, PAIR_VECTORS);
    UNROLL
    for (int vectors = PAIR_VECTORS / 2; vectors > 0; vectors /= 2)
        if (column + vectors * LANES <= width) {
            combine_pair_strip(rows, slot, on_w, on_v, column, vectors);
            column += vectors * LANES;
        }
}
