/* Blocks of rows, and how workers divide them. Workers split results, and never a sum, so their
 * number cannot change a result. */
#pragma once

#include "arrays.h"
#include "product.h"

/* Rows of numbers, each padded with zeros to whole vectors. */
typedef struct {
    real *at;
    size_t stride;
} row_block;

INLINE real *row_of(row_block block, size_t row) { return block.at + row * block.stride; }
INLINE row_block rows_from(row_block block, size_t row) {
    return (row_block){row_of(block, row), block.stride};
}

/* Part of a block. `column` is a whole number of vectors. */
typedef struct {
    size_t row, rows, column, columns;
} region;

INLINE real *corner_of(row_block block, region part) {
    return row_of(block, part.row) + part.column;
}

INLINE vec squares_in(row_block block, region part) {
    square_chains squares = {0};
    for (size_t r = 0; r < part.rows; r++)
        for (size_t i = 0; i < part.columns; i += LANES)
            add_square(&squares, load(corner_of(block, part) + r * block.stride + i));
    return squares.later + squares.earlier;
}

/* Worker number `index` of `count`. */
typedef struct {
    size_t index, count;
} work_share;

INLINE region share_of_rows(region whole, work_share share) {
    if (!HAS_THREADS || share.count == 1) return whole;
    size_t first = (size_t)((uint64_t)whole.rows * share.index / share.count),
           end = (size_t)((uint64_t)whole.rows * (share.index + 1) / share.count);
    return (region){whole.row + first, end - first, whole.column, whole.columns};
}

/* Weights are slow to move between cores, so a worker keeps to its own columns, which are units, in
 * the forward pass and in the update. Only where those are too few do workers split the rows. */
INLINE region share_of_columns(region whole, work_share share) {
    if (!HAS_THREADS || share.count == 1) return whole;
    size_t vectors = padded(whole.columns) / LANES,
           groups = larger(1, smaller(share.count, vectors / TILE_VECTORS));
    while (share.count % groups) groups--;
    size_t group = share.index % groups, end = vectors * (group + 1) / groups * LANES;
    whole.column = vectors * group / groups * LANES;
    whole.columns = smaller(end, whole.columns) - whole.column;
    return share_of_rows(whole, (work_share){share.index / groups, share.count / groups});
}
