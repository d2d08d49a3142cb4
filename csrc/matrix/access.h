/* Reading and writing a matrix from outside. The flat order is W (units, inputs) by rows, then b.
 */
#pragma once

#include "work.h"

/* Part of one slot's lines as they stand now. `block` is laid out like the parameters, and lags
 * only if it is the matrix's own. */
INLINE void read_lines(const matrix *m, const real *block, region part, row_block to) {
    const bool is_weights = block == biases_of(m),
               is_velocity = block == biases_of(m) + m->slot_size;
    if (m->clock && (is_weights || is_velocity)) {
        read_current(m, part, is_weights ? to : (row_block){0}, is_weights ? (row_block){0} : to);
        return;
    }
    const real *from = block + weights_offset(m) + part.row * m->stride + part.column;
    for (size_t r = 0; r < part.rows; r++)
        copy_in(row_of(to, r), from + r * m->stride, padded(part.columns));
}

/* The transposition goes a square at a time, so that both sides use whole cache lines. */
static void matrix_flatten(const matrix *m, const real *block, real *flat) {
    for (size_t j = 0; m->by_unit && j < m->units; j++)
        copy_out(flat + j * m->inputs, block + weights_offset(m) + j * m->stride, m->inputs);
    for (size_t first = 0; !m->by_unit && first < m->inputs; first += LANES)
        for (size_t unit = 0; unit < m->units; unit += LANES) {
            const region part = {first, smaller(LANES, m->inputs - first), unit, LANES};
            vec square[LANES] = {0};
            read_lines(m, block, part, (row_block){(real *)square, LANES});
            transpose(square);
            for (size_t j = 0; j < smaller(LANES, m->units - unit); j++)
                copy_out(flat + (unit + j) * m->inputs + first, (real *)&square[j], part.rows);
        }
    copy_out(flat + m->inputs * m->units, block, m->units);
}

static void matrix_read_slot(const matrix *m, size_t slot, void *flat) {
    matrix_flatten(m, biases_of(m) + slot * m->slot_size, flat);
}

static void matrix_read_piece(const matrix *m, size_t line, size_t column, size_t count,
                              void *piece) {
    read_lines(m, biases_of(m), (region){line, 1, column, count}, (row_block){piece, 0});
}

INLINE void note_rewritten(matrix *m) {
    m->norm = INFINITY;
    m->version++;
}

/* The optimizer's state stays. */
static void matrix_assign(matrix *m, const void *values) {
    const real *flat = values;
    matrix_settle(m);
    note_rewritten(m);
    for (size_t j = 0; m->by_unit && j < m->units; j++)
        copy_in(weights_of(m) + j * m->stride, flat + j * m->inputs, m->inputs);
    for (size_t first = 0; !m->by_unit && first < m->inputs; first += LANES)
        for (size_t unit = 0; unit < m->units; unit += LANES) {
            const size_t count = smaller(LANES, m->inputs - first);
            vec square[LANES] = {0};
            for (size_t j = 0; j < smaller(LANES, m->units - unit); j++)
                square[j] = load_first(flat + (unit + j) * m->inputs + first, count);
            transpose(square);
            for (size_t i = 0; i < count; i++)
                store(weights_of(m) + (first + i) * m->stride + unit, square[i]);
        }
    copy_in(biases_of(m), flat + m->inputs * m->units, m->units);
}

INLINE void blend_into(real *to, const real *from, real share, size_t n) {
    for (size_t i = 0; i < n; i += LANES) {
        vec own = load(to + i), other = load(from + i);
        store(to + i, share == 1 ? other : madd(splat(share), other - own, own));
    }
}

/* Moves the parameters that share of the way to those of a matrix of the same shape. */
static void matrix_blend(matrix *m, const matrix *other, double share) {
    matrix_settle(m);
    note_rewritten(m);
    blend_into(biases_of(m), biases_of(other), (real)share, m->units);
    const size_t n = m->by_unit ? m->inputs : m->units;
    for (size_t line = 0; line < m->lines; line++) {
        real *own = weights_of(m) + line * m->stride, piece[PIECE];
        if (!other->clock)
            blend_into(own, weights_of(other) + line * other->stride, (real)share, n);
        for (size_t column = 0; other->clock && column < n; column += PIECE) {
            matrix_read_piece(other, line, column, smaller(PIECE, n - column), piece);
            blend_into(own + column, piece, (real)share, smaller(PIECE, n - column));
        }
    }
}

static double largest_of(const void *values, size_t count) {
    return all_finite(values, count) ? largest_lane(peaks_of(values, count)) : NAN;
}

/* In size, as stored. */
static double matrix_largest_weight(const matrix *m) {
    return largest_of(m->biases, weights_offset(m) + m->lines * m->stride);
}

/* The bytes of its parameters and slots. */
INLINE size_t matrix_bytes(const matrix *m) { return m->slot_size * (1 + m->slots) * sizeof(real); }

/* A bound on |W|, or INFINITY. Only matrix_pass_back_and_step keeps it true. */
INLINE double matrix_norm(const matrix *m) { return m->norm; }
INLINE void matrix_forget_norm(matrix *m) { m->norm = INFINITY; }

/* Bounds |W| from now on, if it meets no further gradient. */
static void matrix_measure_norm(matrix *m) {
    const size_t size = m->lines * m->stride;
    m->norm = sqrt(sum_lanes(squares_of(weights_of(m), size)));
    if (m->slots)
        m->norm +=
            sgd_of(m)->reach * sqrt(sum_lanes(squares_of(weights_of(m) + m->slot_size, size)));
}

/* Copies one block to or from an array without padding, in the order in which it is stored. Returns
 * the array's end. */
static real *matrix_exchange(const matrix *m, real *block, real *compact, bool outward) {
    for (size_t line = 0; line <= m->lines; line++) {
        real *own = line ? block + weights_offset(m) + (line - 1) * m->stride : block;
        const size_t n = line && m->by_unit ? m->inputs : m->units;
        if (outward)
            copy_out(compact, own, n);
        else
            copy_in(own, compact, n);
        compact += n;
    }
    return compact;
}

/* The same for one slot, of which 0 is the parameters. */
INLINE real *matrix_exchange_slot(const matrix *m, size_t slot, real *compact, bool outward) {
    return matrix_exchange(m, biases_of(m) + slot * m->slot_size, compact, outward);
}
