/* A matrix and a batch of samples: products, on parameters that are up to date. */
#pragma once

#include "sample.h"

/* Points batches at the present parameters: a copy, if lines lag. Sparse rows read the lines as
 * they are, and need none unless a batch `passes_back` to them. */
static void matrix_expose(const matrix *m, matrix_work *work, bool passes_back) {
    if (reads_sparse(work) && !passes_back) return;
    work->current = m->clock ? work->copy : biases_of(m);
    if (!m->clock) return;
    memcpy(work->copy, biases_of(m), padded(m->units) * sizeof(real));
    read_current(m, whole_matrix(m), (row_block){work->copy + weights_offset(m), m->stride},
                 (row_block){0});
}

INLINE bool gains_by_pairing(const matrix *m, const matrix_space *space) {
    return HAS_PAIRS && space->may_pair && smaller(m->inputs, m->units) >= LEAST_PAIRED_SIZE;
}

/* Part of out = start + in W', where W' is the lines, or else their transpose. */
static void multiply_by_lines(const matrix *m, const matrix_work *work, bool transposed,
                              row_block in, const real *start, row_block out, region part,
                              matrix_space *space) {
    product p = {.depth = transposed == m->by_unit ? m->inputs : m->units,
                 .a = row_of(in, part.row),
                 .a_stride = in.stride,
                 .a_step = 1,
                 .b =
                     work->current + weights_offset(m) + part.column * (transposed ? m->stride : 1),
                 .b_stride = m->stride,
                 .start = start ? start + part.column : NULL,
                 .c = row_of(out, part.row) + part.column,
                 .c_stride = out.stride,
                 .upcoming = space->upcoming.next < space->upcoming.end ? &space->upcoming : NULL};
    if (gains_by_pairing(m, space))
        multiply_in_pairs(&p, part.rows, part.columns, transposed, space->pairs, space->panel);
    else if (transposed)
        multiply_transposed(&p, part.rows, part.columns, space->panel);
    else
        multiply(&p, part.rows, padded(part.columns));
}

/* Whether workers can share a product by its columns. A sparse row is read once, for them all. */
INLINE bool matrix_takes_columns(const matrix_work *work) { return !reads_sparse(work); }

/* Part of a = x W^T + b, with a row for each sample. */
INLINE void matrix_multiply(const matrix *m, const matrix_work *work, row_block x, row_block a,
                            region part, matrix_space *space) {
    if (!reads_sparse(work))
        multiply_by_lines(m, work, m->by_unit, x, work->current, a, part, space);
    for (size_t r = part.row; reads_sparse(work) && r < part.row + part.rows; r++) {
        work->read_sparse(space->source, r);
        multiply_sparse(m, &space->sparse, row_of(a, r));
    }
}

/* Inputs that lie scattered: input i of row r is at[rows[r] + inputs[i]]. */
typedef struct {
    const real *at;
    const size_t *rows, *inputs;
} gathered_rows;

/* a = x W^T + b for so many such rows, by a matrix with a line for each input. */
INLINE void matrix_multiply_gathered(const matrix *m, const matrix_work *work, gathered_rows x,
                                     size_t rows, row_block a) {
    const product p = {.depth = m->inputs,
                       .a = x.at,
                       .a_rows = x.rows,
                       .a_steps = x.inputs,
                       .b = work->current + weights_offset(m),
                       .b_stride = m->stride,
                       .start = work->current,
                       .c = a.at,
                       .c_stride = a.stride};
    multiply_densely(&p, rows, 0, m->width);
}

/* Part of dx = d W. */
INLINE void matrix_pass_back(const matrix *m, const matrix_work *work, row_block d, row_block dx,
                             region part, matrix_space *space) {
    multiply_by_lines(m, work, !m->by_unit, d, NULL, dx, part, space);
}

/* to = W from + b or, going `back`, W^T from, for arrays with a lane for each sample. */
INLINE void matrix_multiply_across(const matrix *m, const matrix_work *work, const bool back,
                                   const real *from, real *to, size_t lanes) {
    const product p = {.depth = back ? m->units : m->inputs,
                       .a = work->current + weights_offset(m),
                       .a_stride = m->by_unit == back ? 1 : m->stride,
                       .a_step = m->by_unit == back ? m->stride : 1,
                       .b = from,
                       .b_stride = lanes,
                       .start = back ? NULL : work->current,
                       .starts_by_row = !back,
                       .c = to,
                       .c_stride = lanes};
    multiply_densely(&p, back ? m->inputs : m->units, 0, lanes);
}

/* ---- The gradient: the sum over the samples of d x^T, and of d ---- */

typedef struct {
    row_block x, d;
    size_t rows;
    const gathered_rows *gathered; /* if not NULL, in place of x */
} gradient_factors;

#define BAND_LINES (16 * TILE_ROWS)

/* The product whose result is a part of the gradient's lines. */
INLINE product gradient_product(const matrix *m, gradient_factors g, region part,
                                matrix_space *space) {
    row_block down = m->by_unit ? g.d : g.x, across = m->by_unit ? g.x : g.d;
    product p = {.depth = g.rows,
                 .a = g.gathered ? NULL : down.at + part.row,
                 .a_stride = 1,
                 .a_step = down.stride,
                 .b = across.at + part.column,
                 .b_stride = across.stride};
    if (g.gathered) {
        p.a = g.gathered->at, p.a_rows = g.gathered->inputs + part.row,
        p.a_steps = g.gathered->rows;
        return p;
    }
    return gains_by_pairing(m, space)
               ? transposed_in_pairs(p, part.rows, part.columns, space->pairs)
               : p;
}

/* Where the pieces of a gradient go as they are made: to the optimizer, or else into memory. */
typedef struct {
    real *corner; /* of the part, in the parameters or in the stored gradient */
    size_t stride, slot_size, slots;
    const step_rule *by;
    bool adds; /* to what is stored */
} gradient_sink;

INLINE void step_piece(const gradient_sink *to, size_t line, size_t column, const real *piece,
                       size_t lines, size_t width) {
    static const real one = 1;
    const line_set set = {.w = to->corner + line * to->stride + column,
                          .width = width,
                          .stride = to->stride,
                          .slot_size = to->slot_size};
    step_all(&set, 0, lines, (line_gradients){&one, piece, TILE_WIDTH, true}, to->by);
}

/* Parameters that have left the caches come back while their gradient is being made. */
INLINE void prefetch_piece(const gradient_sink *to, size_t line, size_t column, size_t width) {
    const real *w = to->corner + line * to->stride + column;
    for (size_t i = 0; i < width; i += 64 / sizeof(real)) {
        PREFETCH(w + i);
        if (to->slots > 0) PREFETCH(w + to->slot_size + i);
        if (to->slots > 1) PREFETCH(w + 2 * to->slot_size + i);
    }
}

/* As many columns of a band as can be done by skipping the inputs that are 0. Returns how many. */
OUTLINE size_t emit_by_skipping(const product *given, const gradient_sink *sink, size_t lines,
                                size_t width) {
    NOTE_PATH(skipping_in_gradient);
    const product g = *given;
    const gradient_sink to = *sink;
    uint64_t nonzeros[BAND_LINES][MOST_SKIP_WORDS];
    mark_transposed(nonzeros, &g, lines);
    vec strip[SKIP_VECTORS];
    size_t column = 0, words = (g.depth + SKIP_DEPTH - 1) / SKIP_DEPTH;
    for (size_t count; (count = next_skip_width(width - column)); column += count)
        for (size_t line = 0; line < lines; line++) {
            real *stored = to.corner + line * to.stride + column;
            prefetch_piece(&to, line, column, count);
            skip_strip(&g, g.a + line, g.b + column, nonzeros[line], words, to.adds ? stored : NULL,
                       to.by ? (real *)strip : stored, count);
            if (to.by) step_piece(&to, line, column, (real *)strip, 1, count);
        }
    return column;
}

OUTLINE void emit_band(product g, const gradient_sink *to, size_t lines, size_t width, real *tile) {
    const bool skips = LANES > 1 && !g.paired && !g.a_rows && width >= NARROWEST_SKIP &&
                       g.depth <= MOST_SKIP_WORDS * SKIP_DEPTH &&
                       is_worth_skipping(g.a, g.a_step, g.depth, lines);
    const size_t first = skips ? emit_by_skipping(&g, to, lines, width) : 0;
    g.c = to->corner, g.start = to->adds ? g.c : NULL;
    g.c_stride = g.start_stride = to->by ? TILE_WIDTH : to->stride;
    if (!to->by) multiply_densely(&g, lines, first, width);
    for (size_t column = first; to->by && column < width; column += TILE_WIDTH)
        for (size_t line = 0, count; line < lines; line += count) {
            const size_t columns = smaller(TILE_WIDTH, width - column);
            count = next_tile_rows(&g, lines - line, columns);
            multiply_tile(&g, line, column, tile, count, columns);
            step_piece(to, line, column, tile, count, columns);
        }
}

/* A worker's lines. They start on a whole vector, as the inputs are read in such. */
INLINE region share_of_lines(const matrix *m, work_share share) {
    region part = share_of_columns((region){0, padded(m->lines) / LANES, 0, m->width}, share);
    size_t end = smaller(m->lines, (part.row + part.rows) * LANES);
    part.row = smaller(end, part.row * LANES);
    part.rows = end - part.row;
    return part;
}

INLINE region share_of_biases(const matrix *m, work_share share) {
    return share_of_columns((region){0, 1, 0, padded(m->units)}, share);
}

OUTLINE void emit_weights(const matrix *m, gradient_factors g, gradient_sink to,
                          matrix_space *space) {
    const region part = share_of_lines(m, space->share);
    product p = gradient_product(m, g, part, space);
    to.corner += weights_offset(m) + part.row * m->stride + part.column;
    for (size_t done = 0; done < part.rows; done += BAND_LINES) {
        emit_band(p, &to, smaller(BAND_LINES, part.rows - done), part.columns, space->tile);
        if (p.a_rows)
            p.a_rows += BAND_LINES;
        else
            p.a += BAND_LINES;
        to.corner += BAND_LINES * m->stride;
    }
}

static void emit_biases(const matrix *m, gradient_factors g, gradient_sink to, work_share share) {
    const region part = share_of_biases(m, share);
    for (size_t i = part.column; part.rows && i < part.column + part.columns; i += LANES) {
        vec even = to.adds ? load(to.corner + i) : splat(0), odd = splat(0);
        const real *d = g.d.at + i;
        for (size_t left = g.rows / 2; left; left--, d = onward(d, 2 * g.d.stride))
            even += load(d), odd += load(d + g.d.stride);
        vec sum = (g.rows % 2 ? even + load(d) : even) + odd;
        if (to.by)
            step_piece(&to, 0, i, (real *)&sum, 1, LANES);
        else
            store(to.corner + i, sum);
    }
}

/* A worker's share of the optimizer's step. The gradient is applied as it is made, and never
 * stored. The matrix must be settled. */
static void matrix_step_batch(const matrix *m, gradient_factors g, const step_rules *rules,
                              matrix_space *space) {
    gradient_sink to = {biases_of(m), m->stride, m->slot_size, m->slots, &rules->biases, false};
    emit_biases(m, g, to, space->share);
    to.by = &rules->weights;
    emit_weights(m, g, to, space);
}
