/* Matrix products that skip the zeros of `a`: pixels, inactive ReLUs and their deltas.
 *
 * A row of the result at a time, in one wide strip of registers, against a block of b that stays in
 * the L1 cache. A skipped term is exactly 0, so the bits are those of product.h, and which of the
 * two is used is only a matter of speed. It makes batches of 784-128-10 24% faster. */
#pragma once

#include "../base/paths.h"
#include "product.h"

#define SKIP_VECTORS 8
#define SKIP_WIDTH (SKIP_VECTORS * LANES)
#define NARROWEST_SKIP (6 * LANES) /* fewer chains would leave the multipliers waiting */
#define SKIP_DEPTH 64              /* one bit for each */

/* Bit i is set where x[i] is not 0, for n <= 64 numbers of a padded array. */
INLINE uint64_t nonzero_bits(const real *x, size_t n) {
    uint64_t bits = 0;
    for (size_t i = 0; i < n; i += LANES) bits |= (uint64_t)nonzero_lanes(load(x + i)) << i;
    return bits & UINT64_MAX >> (64 - n);
}

/* Judges by a few of the rows, each of n numbers, whether enough are 0 for skipping to pay. */
static bool is_worth_skipping(const real *x, size_t stride, size_t rows, size_t n) {
    size_t seen = 0, nonzeros = 0;
    for (size_t row = 0; row < rows; row += 1 + rows / 4, seen += n)
        for (size_t i = 0; i < n; i += 64)
            nonzeros += count_bits(nonzero_bits(x + row * stride + i, smaller(64, n - i)));
    return 3 * nonzeros < 2 * seen;
}

/* The strip's width, or 0 if what is left is too narrow. */
INLINE size_t next_skip_width(size_t left) {
    return LANES == 1 || left < NARROWEST_SKIP ? 0 : smaller(SKIP_WIDTH, padded(left));
}

/* c = start + the sum of a[k * a_step] b[k], over the k whose bits are set in `words` words. */
INLINE void skip_in_registers(const product *p, const real *a, const real *b, const uint64_t *bits,
                              size_t words, const real *start, real *c, const int vectors) {
    const size_t a_step = p->a_step, b_stride = p->b_stride;
    vec sum[SKIP_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++) sum[v] = start ? load(start + v * LANES) : splat(0);
    for (size_t word = 0; word < words; word++)
        for (uint64_t left = bits[word]; left; left &= left - 1) {
            size_t k = word * SKIP_DEPTH + lowest_bit(left);
            const real *row = b + k * b_stride;
            UNROLL
            for (int v = 0; v < vectors; v++)
                sum[v] = madd(splat(a[k * a_step]), load(row + v * LANES), sum[v]);
        }
    UNROLL
    for (int v = 0; v < vectors; v++) store(c + v * LANES, sum[v]);
}

INLINE void skip_strip(const product *p, const real *a, const real *b, const uint64_t *bits,
                       size_t words, const real *start, real *c, size_t width) {
    if (width == 8 * LANES)
        skip_in_registers(p, a, b, bits, words, start, c, 8);
    else if (width == 7 * LANES)
        skip_in_registers(p, a, b, bits, words, start, c, 7);
    else
        skip_in_registers(p, a, b, bits, words, start, c, 6);
}

static void skip_columns(const product *p, size_t rows, size_t column, size_t width) {
    NOTE_PATH(skipping);
    for (size_t first = 0; first < p->depth; first += SKIP_DEPTH)
        for (size_t row = 0; row < rows; row++) {
            const real *a = p->a + row * p->a_stride + first;
            real *c = p->c + row * p->c_stride + column;
            const real *start = first      ? c
                                : p->start ? p->start + row * p->start_stride + column
                                           : NULL;
            uint64_t bits = p->depth - first < SKIP_DEPTH ? nonzero_bits(a, p->depth - first)
                                                          : nonzero_bits(a, SKIP_DEPTH);
            skip_strip(p, a, p->b + first * p->b_stride + column, &bits, 1, start, c, width);
            fetch_ahead(p->upcoming, SKIP_DEPTH * SKIP_VECTORS / 2);
        }
}

INLINE bool should_skip(const product *p, size_t rows, size_t width) {
    return !p->paired && !p->a_rows && width >= NARROWEST_SKIP && rows >= 2 * TILE_ROWS &&
           is_worth_skipping(p->a, p->a_stride, rows, p->depth);
}

static void multiply_either_way(const product *p, size_t rows, size_t width, bool skipping) {
    size_t column = 0;
    for (size_t strip; skipping && column < width && (strip = next_skip_width(width - column));
         column += strip)
        skip_columns(p, rows, column, strip);
    multiply_densely(p, rows, column, width);
}

/* For an `a` whose rows are contiguous and padded. */
INLINE void multiply(const product *p, size_t rows, size_t width) {
    multiply_either_way(p, rows, width, should_skip(p, rows, width));
}

#define PANEL_STRIDE SKIP_WIDTH

/* panel (padded width, PANEL_STRIDE) = the transpose of `rows` <= PANEL_STRIDE rows of w. */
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
                store(panel + (column + i) * PANEL_STRIDE + row, square[i]);
        }
}

/* c (rows, width) = a b^T, for b of (width, depth). `panel` is scratch for pack_transposed. */
static void multiply_transposed(const product *p, size_t rows, size_t width, real *panel) {
    bool skipping = should_skip(p, rows, width);
    product part = *p;
    part.b = panel, part.b_stride = PANEL_STRIDE;
    for (size_t column = 0; column < width; column += PANEL_STRIDE) {
        size_t count = smaller(PANEL_STRIDE, width - column);
        pack_transposed(panel, p->b + column * p->b_stride, p->b_stride, count, p->depth);
        part.c = p->c + column;
        part.start = p->start ? p->start + column : NULL;
        multiply_either_way(&part, rows, count, skipping);
    }
}

#define MOST_SKIP_WORDS 2 /* of a transposed `a`: a deeper strip of b would not stay in L1 */

/* For a transposed `a`: bits[i] marks the k at which row i is not 0, for `rows` padded rows. */
static void mark_transposed(uint64_t (*bits)[MOST_SKIP_WORDS], const product *p, size_t rows) {
    for (size_t row = 0; row < rows; row += LANES) {
        for (size_t i = 0; i < LANES; i++) memset(bits[row + i], 0, sizeof *bits);
        for (size_t first = 0; first < p->depth; first += 32) {
            vec_bits found = {0};
            for (size_t k = smaller(first + 32, p->depth); k-- > first;)
                found = (found << 1) - MASK(load(p->a + k * p->a_step + row) != splat(0));
            vec_view lanes = {.bits = found};
            for (size_t i = 0; i < LANES; i++)
                bits[row + i][first / 64] |= (uint64_t)lanes.lane_bits[i] << first % 64;
        }
    }
}
