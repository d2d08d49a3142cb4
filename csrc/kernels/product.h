/* Matrix products for mini-batches, a tile of registers at a time.
 *
 * Each result is one chain of multiply-adds in the order of the inner index. So it does not
 * depend on which tile, chunk or thread computes it. */
#pragma once

#include "vector.h"

#ifdef CMLP_NO_IMAGES
#define HAS_IMAGES 0
#else
#define HAS_IMAGES 1
#endif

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
    const size_t *a_rows, *a_steps; /* if not NULL, it is a[a_rows[row] + a_steps[k]] instead */
    const real *b;                  /* (depth, width) */
    size_t b_stride;
    const real *start; /* NULL for zeros; a stride of 0 repeats one row, such as the biases */
    size_t start_stride;
    bool starts_by_row; /* whether row r starts from start[r] in every column instead */
    real *c;            /* (rows, width) */
    size_t c_stride;
    upcoming_bytes *upcoming; /* may be NULL */
    bool paired;              /* whether each number of a and b is two; see bfloat16.h */
} product;

typedef enum { STRIDED, GATHERED, PAIRED } product_form;

/* The tile whose corner is at (row, column) of the result goes to `c`. */
INLINE void multiply_in_registers(const product *p, size_t row, size_t column, real *c,
                                  const int rows, const int vectors, const product_form form) {
    vec sum[TALL_TILE_ROWS][TILE_VECTORS];
    if (LANES > 1 && form == STRIDED && p->starts_by_row) {
        UNROLL
        for (int r = 0; r < rows; r++) {
            UNROLL
            for (int v = 0; v < vectors; v++) sum[r][v] = splat(p->start[row + r]);
        }
    } else {
        static const real zeros[TILE_WIDTH];
        const real *start = p->start ? p->start + row * p->start_stride + column : zeros;
        const size_t start_stride = p->start ? p->start_stride : 0;
        UNROLL
        for (int r = 0; r < rows; r++, start = onward(start, start_stride)) {
            UNROLL
            for (int v = 0; v < vectors; v++) sum[r][v] = load(start + v * LANES);
        }
    }
    const size_t a_stride = p->a_stride, a_step = p->a_step, b_stride = p->b_stride,
                 c_stride = p->c_stride;
    const real *a[TALL_TILE_ROWS], *b = p->b + column;
    const real *upper = p->a + row * a_stride,
               *lower = rows > TILE_ROWS ? upper + TILE_ROWS * a_stride : NULL;
    const size_t *a_steps = p->a_steps;
    UNROLL
    for (int r = 0; r < rows; r++) a[r] = form == GATHERED ? p->a + p->a_rows[row + r] : NULL;
    for (size_t left = p->depth; left; left--, b = onward(b, b_stride)) {
        const size_t step = form == GATHERED ? *a_steps++ : 0;
        UNROLL
        for (int r = 0; r < rows; r++) {
            vec x =
                splat(form == GATHERED ? a[r][step]
                                       : (r < TILE_ROWS ? upper : lower)[r % TILE_ROWS * a_stride]);
            UNROLL
            for (int v = 0; v < vectors; v++) {
                vec y = load(b + v * LANES);
                sum[r][v] = form == PAIRED ? madd_pairs(x, y, sum[r][v]) : madd(x, y, sum[r][v]);
            }
        }
        if (form != GATHERED) upper = onward(upper, a_step);
        if (form != GATHERED && rows > TILE_ROWS) lower = onward(lower, a_step);
    }
    UNROLL
    for (int r = 0; r < rows; r++, c = onward(c, c_stride)) {
        UNROLL
        for (int v = 0; v < vectors; v++) store(c + v * LANES, sum[r][v]);
    }
}

INLINE void multiply_rows(const product *p, size_t row, size_t column, real *c, size_t rows,
                          const int vectors, const product_form form) {
    switch (rows) {
    case 1: multiply_in_registers(p, row, column, c, 1, vectors, form); break;
    case 2: multiply_in_registers(p, row, column, c, 2, vectors, form); break;
    case 3: multiply_in_registers(p, row, column, c, 3, vectors, form); break;
    case 4: multiply_in_registers(p, row, column, c, 4, vectors, form); break;
    case 5: multiply_in_registers(p, row, column, c, 5, vectors, form); break;
    default: multiply_in_registers(p, row, column, c, TILE_ROWS, vectors, form);
    }
}

INLINE void multiply_tile_as(const product *p, size_t row, size_t column, real *c, size_t rows,
                             size_t width, const product_form form) {
    if (rows > TILE_ROWS) {
        if (form != GATHERED && rows == TALL_TILE_ROWS)
            multiply_in_registers(p, row, column, c, TALL_TILE_ROWS, 1, form);
        else if (rows == TALL_TILE_ROWS * 3 / 4)
            multiply_in_registers(p, row, column, c, TALL_TILE_ROWS * 3 / 4, 1, form);
        else
            multiply_in_registers(p, row, column, c, TALL_TILE_ROWS * 2 / 3, 1, form);
    } else if (width > (TILE_VECTORS - 1) * LANES)
        multiply_rows(p, row, column, c, rows, TILE_VECTORS, form);
    else if (width <= LANES)
        multiply_rows(p, row, column, c, rows, 1, form);
    else if (width <= 2 * LANES)
        multiply_rows(p, row, column, c, rows, 2, form);
    else
        multiply_rows(p, row, column, c, rows, TILE_VECTORS - 1, form);
}

/* For width <= TILE_WIDTH, and rows from next_tile_rows. */
OUTLINE void multiply_tile(const product *p, size_t row, size_t column, real *c, size_t rows,
                           size_t width) {
    if (HAS_PAIRS && p->paired)
        multiply_tile_as(p, row, column, c, rows, width, PAIRED);
    else if (HAS_IMAGES && p->a_rows)
        multiply_tile_as(p, row, column, c, rows, width, GATHERED);
    else
        multiply_tile_as(p, row, column, c, rows, width, STRIDED);
}

/* The last two tiles share what is left, as a very short tile cannot keep the FMA units busy. The
 * tallest would not have a register for the address of each gathered row. */
INLINE size_t next_tile_rows(const product *p, size_t left, size_t width) {
    const size_t tall = TALL_TILE_ROWS, less = tall * 3 / 4, least = tall * 2 / 3;
    if (HAS_IMAGES && p->a_rows && width <= LANES && left >= least)
        return left % least ? less : least;
    if (width <= LANES && left >= least)
        return left == tall || left > tall + least ? tall : left == less ? less : least;
    return left <= TILE_ROWS ? left : smaller(TILE_ROWS, (left + 1) / 2);
}

/* Columns [first, width) of the result. They are outermost, so that a panel of b stays in cache
 * while the rows of a stream past it. */
static void multiply_densely(const product *p, size_t rows, size_t first, size_t width) {
    for (size_t column = first; column < width; column += TILE_WIDTH)
        for (size_t row = 0, count; row < rows; row += count) {
            count = next_tile_rows(p, rows - row, width - column);
            multiply_tile(p, row, column, p->c + row * p->c_stride + column, count,
                          smaller(TILE_WIDTH, width - column));
            fetch_ahead(p->upcoming, count * p->depth * TILE_VECTORS);
        }
}
