/* Matrix products for mini-batches, a tile of registers at a time.
 *
 * Each result is one chain of multiply-adds in the order of the inner index. So it does not
 * depend on which tile, chunk or thread computes it. */
#pragma once

#include "vector.h"

#define TILE_ROWS 6
#define TALL_TILE_ROWS 12 /* of a tile one vector wide, which needs more sums under way */
#define TILE_VECTORS (REGISTERS / 8)
#define TILE_WIDTH (TILE_VECTORS * LANES)

/* Memory that will be wanted soon, and is fetched bit by bit while the multipliers are busy. */
typedef struct {
    const char *next, *end;
} upcoming_bytes;

#define MULTIPLY_ADDS_PER_FETCH 64 /* of whole vectors: slow enough for main memory to keep up */

INLINE void fetch_ahead(upcoming_bytes *bytes, size_t multiply_adds) {
    if (!bytes) return;
    const char *next = bytes->next;
    size_t lines =
        smaller(multiply_adds / MULTIPLY_ADDS_PER_FETCH, (size_t)(bytes->end - next) / 64);
    for (; lines--; next += 64) PREFETCH_FAR(next);
    bytes->next = next;
}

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
    upcoming_bytes *upcoming; /* may be NULL */
} product;

/* The tile whose corner is at (row, column) of the result goes to `c`. */
INLINE void multiply_in_registers(const product *p, size_t row, size_t column, real *c,
                                  const int rows, const int vectors) {
    vec sum[TALL_TILE_ROWS][TILE_VECTORS];
    UNROLL
    for (int r = 0; r < rows; r++) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            sum[r][v] = p->start ? load(p->start + (row + r) * p->start_stride + column + v * LANES)
                                 : splat(0);
    }
    const size_t a_stride = p->a_stride, a_step = p->a_step, b_stride = p->b_stride,
                 c_stride = p->c_stride;
    const real *a = p->a + row * a_stride, *b = p->b + column;
    for (size_t k = 0, depth = p->depth; k < depth; k++) {
        UNROLL
        for (int r = 0; r < rows; r++) {
            vec x = splat(a[k * a_step + r * a_stride]);
            UNROLL
            for (int v = 0; v < vectors; v++)
                sum[r][v] = madd(x, load(b + k * b_stride + v * LANES), sum[r][v]);
        }
    }
    UNROLL
    for (int r = 0; r < rows; r++) {
        UNROLL
        for (int v = 0; v < vectors; v++) store(c + r * c_stride + v * LANES, sum[r][v]);
    }
}

INLINE void multiply_rows(const product *p, size_t row, size_t column, real *c, size_t rows,
                          const int vectors) {
    switch (rows) {
    case 1: multiply_in_registers(p, row, column, c, 1, vectors); break;
    case 2: multiply_in_registers(p, row, column, c, 2, vectors); break;
    case 3: multiply_in_registers(p, row, column, c, 3, vectors); break;
    case 4: multiply_in_registers(p, row, column, c, 4, vectors); break;
    case 5: multiply_in_registers(p, row, column, c, 5, vectors); break;
    default: multiply_in_registers(p, row, column, c, TILE_ROWS, vectors);
    }
}

/* For width <= TILE_WIDTH, and rows from next_tile_rows. */
OUTLINE void multiply_tile(const product *p, size_t row, size_t column, real *c, size_t rows,
                           size_t width) {
    if (rows == TALL_TILE_ROWS)
        multiply_in_registers(p, row, column, c, TALL_TILE_ROWS, 1);
    else if (width > (TILE_VECTORS - 1) * LANES)
        multiply_rows(p, row, column, c, rows, TILE_VECTORS);
    else if (width <= LANES)
        multiply_rows(p, row, column, c, rows, 1);
    else if (width <= 2 * LANES)
        multiply_rows(p, row, column, c, rows, 2);
    else
        multiply_rows(p, row, column, c, rows, TILE_VECTORS - 1);
}

/* The last two tiles share what is left, as a very short tile cannot keep the FMA units busy. */
INLINE size_t next_tile_rows(size_t left, size_t width) {
    if (width <= LANES && left >= TALL_TILE_ROWS) return TALL_TILE_ROWS;
    return left <= TILE_ROWS ? left : smaller(TILE_ROWS, (left + 1) / 2);
}

/* Columns [first, width) of the result. They are outermost, so that a panel of b stays in cache
 * while the rows of a stream past it. */
static void multiply_densely(const product *p, size_t rows, size_t first, size_t width) {
    for (size_t column = first; column < width; column += TILE_WIDTH)
        for (size_t row = 0, count; row < rows; row += count) {
            count = next_tile_rows(rows - row, width - column);
            multiply_tile(p, row, column, p->c + row * p->c_stride + column, count,
                          smaller(TILE_WIDTH, width - column));
            fetch_ahead(p->upcoming, count * p->depth * TILE_VECTORS);
        }
}
