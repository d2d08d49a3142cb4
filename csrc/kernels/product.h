/* Matrix products for mini-batches, a tile of registers at a time.
 *
 * Each result is one chain of multiply-adds in the order of the inner index. So it does not
 * depend on which tile, chunk or thread computes it. */
#pragma once

#include "vector.h"

#define TILE_ROWS 6
#define TILE_VECTORS (REGISTERS / 8)
#define TILE_WIDTH (TILE_VECTORS * LANES)

/* c = start + a b. Numbers of `a` are broadcast, so it may be read transposed; the rows of the
 * others are padded to whole vectors. */
typedef struct {
    size_t depth;
    const real *a; /* (rows, depth): a[row * a_stride + k * a_step] */
    size_t a_stride, a_step;
    const real *b; /* (depth, width) */
    size_t b_stride;
    const real *start; /* NULL for zeros; a stride of 0 repeats one row, such as the biases */
    size_t start_stride;
    real *c; /* (rows, width) */
    size_t c_stride;
} product;

INLINE void multiply_in_registers(const product *p, const int rows, const int vectors) {
    vec sum[TILE_ROWS][TILE_VECTORS];
    UNROLL
    for (int r = 0; r < rows; r++) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            sum[r][v] = p->start ? load(p->start + r * p->start_stride + v * LANES) : splat(0);
    }
    const real *a = p->a, *b = p->b;
    const size_t a_stride = p->a_stride, a_step = p->a_step, b_stride = p->b_stride;
    for (size_t k = 0, depth = p->depth; k < depth; k++) {
        UNROLL
        for (int r = 0; r < rows; r++) {
            vec x = splat(a[k * a_step + r * a_stride]);
            UNROLL
            for (int v = 0; v < vectors; v++)
                sum[r][v] = madd(x, load(b + k * b_stride + v * LANES), sum[r][v]);
        }
    }
    real *c = p->c;
    const size_t c_stride = p->c_stride;
    UNROLL
    for (int r = 0; r < rows; r++) {
        UNROLL
        for (int v = 0; v < vectors; v++) store(c + r * c_stride + v * LANES, sum[r][v]);
    }
}

INLINE void multiply_rows(const product *p, size_t rows, const int vectors) {
    switch (rows) {
    case 1: multiply_in_registers(p, 1, vectors); break;
    case 2: multiply_in_registers(p, 2, vectors); break;
    case 3: multiply_in_registers(p, 3, vectors); break;
    case 4: multiply_in_registers(p, 4, vectors); break;
    case 5: multiply_in_registers(p, 5, vectors); break;
    default: multiply_in_registers(p, TILE_ROWS, vectors);
    }
}

/* For rows <= TILE_ROWS and width <= TILE_WIDTH. */
OUTLINE void multiply_tile(const product *p, size_t rows, size_t width) {
    if (width > (TILE_VECTORS - 1) * LANES)
        multiply_rows(p, rows, TILE_VECTORS);
    else if (width <= LANES)
        multiply_rows(p, rows, 1);
    else if (width <= 2 * LANES)
        multiply_rows(p, rows, 2);
    else
        multiply_rows(p, rows, TILE_VECTORS - 1);
}

/* The part of a product whose result starts at (row, column). */
INLINE product product_at(product p, size_t row, size_t column) {
    p.a += row * p.a_stride;
    p.b += column;
    if (p.start) p.start += row * p.start_stride + column;
    p.c += row * p.c_stride + column;
    return p;
}

/* The last two tiles share what is left, as a very short tile cannot keep the FMA units busy. */
INLINE size_t next_tile_rows(size_t left) {
    return left <= TILE_ROWS ? left : smaller(TILE_ROWS, (left + 1) / 2);
}

/* Columns outermost, so that a panel of b stays in cache while the rows of a stream past it. */
static void multiply(const product *p, size_t rows, size_t width) {
    for (size_t column = 0; column < width; column += TILE_WIDTH)
        for (size_t row = 0, count; row < rows; row += count) {
            count = next_tile_rows(rows - row);
            product tile = product_at(*p, row, column);
            multiply_tile(&tile, count, smaller(TILE_WIDTH, width - column));
        }
}

/* panel (padded width, TILE_WIDTH) = the transpose of `rows` <= TILE_WIDTH rows of w. */
static void pack_transposed(real *panel, const real *w, size_t stride, size_t rows, size_t width) {
    for (size_t row = 0; row < rows; row += LANES)
        for (size_t column = 0; column < width; column += LANES) {
            vec square[LANES];
            UNROLL
            for (size_t i = 0; i < LANES; i++)
                square[i] = row + i < rows ? load(w + (row + i) * stride + column) : splat(0);
            transpose(square);
            UNROLL
            for (size_t i = 0; i < LANES; i++)
                store(panel + (column + i) * TILE_WIDTH + row, square[i]);
        }
}

/* c (rows, width) = a b^T, for b of (width, depth). `panel` is scratch for pack_transposed. */
static void multiply_transposed(const product *p, size_t rows, size_t width, real *panel) {
    for (size_t column = 0; column < width; column += TILE_WIDTH) {
        size_t count = smaller(TILE_WIDTH, width - column);
        pack_transposed(panel, p->b + column * p->b_stride, p->b_stride, count, p->depth);
        product part = *p;
        part.b = panel;
        part.b_stride = TILE_WIDTH;
        part.c += column;
        multiply(&part, rows, count);
    }
}
