/* For an optimizer that steps by itself, and whose slots are matrices in their own right. No line
 * of such a matrix ever lags. */
#pragma once

#include "../kernels/outer.h"
#include "sample.h"

/* A sample's inputs, or a step's numbers for them. */
typedef struct {
    const real *values;      /* padded with zeros */
    const uint32_t *indices; /* [count], or NULL if there is a value for every input */
    size_t count;
    real bias;
} input_vector;

/* a = W x + x.bias b, where that is 1. */
OUTLINE void matrix_multiply_vector(const matrix *m, const input_vector *x, real *a) {
    line_set lines = all_lines(m);
    if (x->indices) lines.count = x->count, lines.indices = x->indices, lines.packed = true;
    if (m->by_unit)
        dot_all_lines(&lines, x->values, biases_of(m), a);
    else
        combine_lines(&lines, x->values, biases_of(m), a);
}

/* [W b] = keep [W b] + factor d x^T, where x has inputs. */
INLINE void matrix_add_product(const matrix *m, real keep, const input_vector *x, real factor,
                               const real *d) {
    real *biases = biases_of(m);
    for (size_t j = 0; j < m->units; j += LANES)
        store(biases + j, madd(splat(x->bias), factor * load(d + j), keep * load(biases + j)));
    const outer_lines lines = {weights_of(m), x->indices ? x->count : m->lines, m->width, m->stride,
                               x->indices};
    add_outer_product(&lines, keep, m->by_unit ? d : x->values, factor, m->by_unit ? x->values : d);
}

/* Slot 0 is the parameters. */
INLINE void matrix_copy_slot(const matrix *m, size_t to, size_t from) {
    memcpy(biases_of(m) + to * m->slot_size, biases_of(m) + from * m->slot_size,
           m->slot_size * sizeof(real));
}
