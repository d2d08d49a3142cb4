/* lines = keep * lines + x d^T: a matrix and an outer product, in one pass. */
#pragma once

#include "vector.h"

#define OUTER_STRIP 4 /* vectors of d that stay in registers */

typedef struct {
    real *at;
    size_t count, width, stride; /* `width` is in whole vectors */
    const uint32_t *indices;     /* [count], or NULL for the first `count` lines */
} outer_lines;

KERNEL void add_outer_strip(outer_lines lines, size_t column, real keep, const real *x, real factor,
                            const real *d, const int vectors) {
    vec along[OUTER_STRIP];
    UNROLL_KERNEL
    for (int v = 0; v < vectors; v++) along[v] = factor * load(d + column + v * LANES);
    for (size_t k = 0; k < lines.count; k++) {
        real *w = lines.at + (lines.indices ? lines.indices[k] : k) * lines.stride + column;
        const vec value = splat(x[k]);
        UNROLL_KERNEL
        for (int v = 0; v < vectors; v++)
            store(w + v * LANES, madd(value, along[v], keep * load(w + v * LANES)));
    }
}

/* x has a value for each line, and d is multiplied by `factor`. */
OUTLINE void add_outer_product(const outer_lines *lines, real keep, const real *x, real factor,
                               const real *d) {
    size_t column = 0;
    for (; column + OUTER_STRIP * LANES <= lines->width; column += OUTER_STRIP * LANES)
        add_outer_strip(*lines, column, keep, x, factor, d, OUTER_STRIP);
    for (; column < lines->width; column += LANES)
        add_outer_strip(*lines, column, keep, x, factor, d, 1);
}
