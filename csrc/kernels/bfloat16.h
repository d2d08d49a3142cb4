/* Products of bfloat16 numbers, summed in float32. Two neighbours along the inner index are rounded
 * and packed into the place of one float, so product.h runs as it is, over half the depth. */
#pragma once

#include "skipping.h"

/* A smaller product would spend on packing what it gains. */
#define LEAST_PAIRED_SIZE 32

/* Rounds to the nearest bfloat16, which is the upper half of a float. Halves round away from 0. */
INLINE vec pair_up(vec first, vec second) {
    const real_bits half = 0x8000, upper = 0xFFFF0000;
    return from_bits((to_bits(first) + half) >> 16 | ((to_bits(second) + half) & upper));
}

INLINE size_t paired_depth(size_t depth) { return (depth + 1) / 2; }
INLINE size_t paired_stride(size_t n) { return padded(n) | LANES; } /* not a power of two */

/* Row k of `to` pairs rows 2k and 2k + 1. `to` may be `from`. */
static void pair_rows(real *to, size_t to_stride, const real *from, size_t stride, size_t rows,
                      size_t width) {
    for (size_t row = 0; row < rows; row += 2, to += to_stride, from += 2 * stride)
        for (size_t i = 0; i < width; i += LANES)
            store(to + i,
                  pair_up(load(from + i), row + 1 < rows ? load(from + stride + i) : splat(0)));
}

/* Column k of `to` pairs columns 2k and 2k + 1 of rows that are padded with zeros. */
static void pair_columns(real *to, size_t to_stride, const real *from, size_t stride, size_t rows,
                         size_t width) {
    for (size_t row = 0; row < rows; row++, to += to_stride, from += stride)
        for (size_t i = 0; i < width; i += 2 * LANES) {
            vec low = load(from + i), high = i + LANES < width ? load(from + i + LANES) : splat(0);
            store(to + i / 2, pair_up(evens(low, high), odds(low, high)));
        }
}

/* Enough for any product below whose three sizes are at most these. */
INLINE uint64_t pairing_space(uint64_t rows, size_t longest_side) {
    return (rows + 2 + LANES) * (paired_stride(longest_side) + LANES) +
           (uint64_t)longest_side * (TILE_WIDTH + LANES);
}

/* c = start + a b, or a b^T, for an `a` whose rows are contiguous. */
static void multiply_in_pairs(const product *p, size_t rows, size_t width, bool transposed,
                              real *space, real *panel) {
    NOTE_PATH(pairs);
    product part = *p;
    part.paired = true;
    part.depth = paired_depth(p->depth);
    part.a = space, part.a_stride = paired_stride(part.depth);
    part.b = panel, part.b_stride = transposed ? PANEL_STRIDE : TILE_WIDTH;
    pair_columns(space, part.a_stride, p->a, p->a_stride, rows, p->depth);
    real *lines = space + rows * part.a_stride;
    for (size_t column = 0; column < width; column += TILE_WIDTH) {
        size_t count = smaller(TILE_WIDTH, width - column);
        if (transposed) {
            pair_columns(lines, part.a_stride, p->b + column * p->b_stride, p->b_stride, count,
                         p->depth);
            pack_transposed(panel, lines, part.a_stride, count, part.depth);
        } else {
            pair_rows(lines, TILE_WIDTH, p->b + column, p->b_stride, p->depth, count);
            part.b = lines;
        }
        part.c = p->c + column;
        part.start = p->start ? p->start + column : NULL;
        multiply_densely(&part, rows, 0, count);
    }
}

/* The same product in pairs, for an `a` that is read transposed and has `rows` rows. */
static product transposed_in_pairs(product p, size_t rows, size_t width, real *space) {
    NOTE_PATH(pairs_in_gradient);
    size_t depth = paired_depth(p.depth), a_step = paired_stride(rows),
           b_stride = paired_stride(width);
    real *b = space + depth * a_step;
    pair_rows(space, a_step, p.a, p.a_step, p.depth, rows);
    pair_rows(b, b_stride, p.b, p.b_stride, p.depth, width);
    p.paired = true, p.depth = depth;
    p.a = space, p.a_step = a_step;
    p.b = b, p.b_stride = b_stride;
    return p;
}
