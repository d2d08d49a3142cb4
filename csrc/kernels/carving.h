/* Hands out aligned pieces of a block or, without one, only adds up their sizes. */
#pragma once

#include "../platform/sanitizer.h"
#include "region.h"

typedef struct {
    char *block;
    uint64_t used;
} carver;

#define PIECE_ALIGNMENT (LANES > 1 ? 64 : 8)

/* Under AddressSanitizer a guard follows each piece, so that none can overrun the next unseen. */
static void *carve(carver *from, uint64_t count, size_t size) {
    const uint64_t bytes = count * size,
                   taken = (bytes + GUARD_BYTES + PIECE_ALIGNMENT - 1) & -(uint64_t)PIECE_ALIGNMENT;
    char *piece = from->block ? from->block + from->used : NULL;
    if (piece) forbid_access(piece + bytes, (size_t)(taken - bytes));
    from->used += taken;
    return piece;
}

static real *carve_reals(carver *from, uint64_t count) { return carve(from, count, sizeof(real)); }

/* Long rows are an odd number of vectors apart, to spread over the cache's sets. */
static row_block carve_rows(carver *from, size_t rows, size_t width) {
    const size_t stride = padded(width) > 8 * LANES ? padded(width) | LANES : padded(width);
    return (row_block){carve_reals(from, (uint64_t)rows * stride), stride};
}
