/* A gradient that is stored, laid out like the parameters: for whatever needs all of it at once.
 * That of sparse samples is 0 outside a list of lines, and costs in proportion to that list. */
#pragma once

#include "batch.h"

INLINE line_set stored_lines(const matrix *m, const matrix_work *work) {
    line_set lines = all_lines(m);
    lines.w = work->gradient + weights_offset(m);
    if (work->holds == LISTED_GRADIENT)
        lines.count = work->touched_count, lines.indices = work->touched;
    return lines;
}

INLINE size_t nth_index(const line_set *lines, size_t k) {
    return lines->indices ? lines->indices[k] : k;
}

/* Whether a step from so many rows needs its gradient stored. Sparse rows share lines, so theirs
 * must be added up first, and only SGD can leave the other lines alone. */
INLINE bool matrix_must_store(const matrix *m, const matrix_work *work, const bool single) {
    return m->is_dense ? reads_sparse(work) && (!single || !m->sgd) : m->units;
}

/* Before a batch's first matrix_store_gradient. */
static void matrix_begin_gradient(const matrix *m, matrix_work *work) {
    work->x_squares = 0;
    if (!reads_sparse(work)) {
        work->holds = ANY_GRADIENT;
        return;
    }
    const line_set lines = stored_lines(m, work);
    for (size_t k = 0; work->holds != NO_GRADIENT && k < lines.count; k++) {
        fill(lines.w + nth_index(&lines, k) * m->stride, 0, m->width);
        work->is_touched[nth_index(&lines, k)] = false;
    }
    fill(work->gradient, 0, m->units);
    work->holds = LISTED_GRADIENT;
    work->touched_count = 0;
}

static void add_sparse(const matrix *m, matrix_work *work, const sparse_vector *x, const real *d) {
    work->x_squares += x->count ? sum_lanes(squares_of(x->values, x->count)) : 0;
    add_scaled(work->gradient, 1, d, m->units);
    for (size_t k = 0; k < x->count; k++) {
        const uint32_t i = x->indices[k];
        work->touched[work->touched_count] = i;
        work->touched_count += !work->is_touched[i];
        work->is_touched[i] = true;
        add_scaled(work->gradient + weights_offset(m) + i * m->stride, x->values[k], d, m->width);
    }
}

/* A worker's share of storing the gradient, or if `adds` of adding to what is stored. */
static void matrix_store_gradient(const matrix *m, matrix_work *work, gradient_factors g, bool adds,
                                  matrix_space *space) {
    for (size_t r = 0; reads_sparse(work) && space->share.index == 0 && r < g.rows; r++) {
        work->read_sparse(space->source, r);
        add_sparse(m, work, &space->sparse, row_of(g.d, r));
    }
    if (reads_sparse(work)) return;
    const gradient_sink to = {work->gradient, m->stride, 0, 0, NULL, adds};
    emit_biases(m, g, to, space->share);
    emit_weights(m, g, to, space);
}

/* Adds the rows' inputs to `x_squares`. Sparse ones were added as they were read. */
INLINE void matrix_note_inputs(matrix_work *work, row_block x, region part) {
    if (!reads_sparse(work)) work->x_squares += sum_lanes(squares_in(x, part));
}

/* The inputs that an update has a gradient for, in the order in which their values are packed. */
typedef struct {
    size_t count;
    const uint32_t *indices; /* NULL for all */
} input_list;

INLINE input_list matrix_updated_inputs(const matrix *m, const matrix_work *work, bool single) {
    if (!reads_sparse(work)) return (input_list){m->inputs, NULL};
    return single ? (input_list){work->used.count, work->used.indices}
                  : (input_list){work->touched_count, work->touched};
}

static double matrix_gradient_squares(const matrix *m, const matrix_work *work) {
    const line_set lines = stored_lines(m, work);
    double total = sum_lanes(squares_of(work->gradient, m->units));
    for (size_t k = 0; k < lines.count; k++)
        total += sum_lanes(squares_of(lines.w + nth_index(&lines, k) * m->stride, m->width));
    return total;
}

/* A number for each input, for the biases' input of 1, and for each unit. */
typedef struct {
    real *by_input, *by_unit;
    real of_biases;
} margins;

/* The sums of the gradient's squares along each input and each unit, the biases included. Those of
 * a listed gradient's inputs are packed, as its list is. */
static void matrix_gradient_margins(const matrix *m, const matrix_work *work, margins *sums) {
    const line_set lines = stored_lines(m, work);
    real *by_line = m->by_unit ? sums->by_unit : sums->by_input,
         *by_column = m->by_unit ? sums->by_input : sums->by_unit;
    fill(by_column, 0, m->width);
    for (size_t first = 0; first < lines.count; first += LANES) {
        vec totals[LANES] = {0};
        for (size_t k = first; k < smaller(first + LANES, lines.count); k += 2) {
            const real *one = lines.w + nth_index(&lines, k) * m->stride,
                       *two = k + 1 < smaller(first + LANES, lines.count)
                                  ? lines.w + nth_index(&lines, k + 1) * m->stride
                                  : NULL;
            vec of_one = splat(0), of_two = splat(0);
            for (size_t i = 0; i < m->width; i += LANES) {
                vec a = load(one + i), b = two ? load(two + i) : splat(0);
                a *= a, b *= b;
                of_one += a, of_two += b;
                store(by_column + i, load(by_column + i) + (a + b));
            }
            totals[k - first] = of_one;
            if (two) totals[k + 1 - first] = of_two;
        }
        store(by_line + first, fold(totals, LANES));
    }
    sums->of_biases = sum_lanes(squares_of(work->gradient, m->units));
    for (size_t i = 0; i < m->units; i += LANES) {
        vec g = load(work->gradient + i);
        store(sums->by_unit + i, madd(g, g, load(sums->by_unit + i)));
    }
}

/* Steps lines [0, count) of `lines`, whose gradients lie at the same places from g. */
static void step_stored_lines(const line_set *lines, real *g, const real *by_line,
                              const real *by_column, real factor, const step_rule *by) {
    const line_gradients gradients = {by_line ? by_line : &factor, g, lines->stride, !by_line};
    const size_t few = 1 + 8 * LINES_AT_ONCE * LANES / larger(lines->width, LANES);
    for (size_t first = 0; first < lines->count; first += few) {
        const size_t end = smaller(first + few, lines->count);
        for (size_t k = first; by_column && k < end; k++)
            multiply_by(g + nth_index(lines, k) * lines->stride, by_column, lines->width);
        step_lines(lines, first, end, &gradients, by);
    }
}

/* Multiplies each weight by keep / (1 + decay * its input's and its unit's scales), and likewise
 * the biases. Inputs whose scale is 0 are left alone; the others' lines have just been stepped.
 * Only `inputs` have a scale. */
static void matrix_shrink(matrix *m, input_list inputs, const margins *scales, real keep,
                          real decay, real bias_decay) {
    if (m->backlog.count) matrix_settle(m);
    m->version++;
    for (size_t i = 0; i < m->units; i += LANES) {
        vec scale = load(scales->by_unit + i) * scales->of_biases;
        store(biases_of(m) + i, load(biases_of(m) + i) * keep / (1 + bias_decay * scale));
    }
    const real *by_line = m->by_unit ? scales->by_unit : scales->by_input,
               *by_column = m->by_unit ? scales->by_input : scales->by_unit;
    for (size_t k = 0; k < (inputs.indices ? inputs.count : m->lines); k++) {
        real *w = weights_of(m) + (inputs.indices ? inputs.indices[k] : k) * m->stride;
        for (size_t i = 0; by_line[k] != 0 && i < m->width; i += LANES) {
            vec scale = by_line[k] * load(by_column + i);
            vec factor = decay > 0 ? keep / madd(splat(decay), scale, splat(1)) : splat(keep);
            store(w + i, load(w + i) * choose(MASK(scale != splat(0)), factor, splat(1)));
        }
    }
}

INLINE void matrix_add_to_biases(matrix *m, size_t first, vec added) {
    store(biases_of(m) + first,
          load(biases_of(m) + first) + keep_first(added, m->units - first, 0));
}

/* Before matrix_step_stored, by one worker. */
INLINE void matrix_await_stored_step(matrix *m, const matrix_work *work) {
    if (work->holds != LISTED_GRADIENT) matrix_settle(m);
}

/* A worker's share of the optimizer's step. The gradient is first multiplied by `factor`, or else
 * by its input's and its unit's `scales`, which uses it up. */
static void matrix_step_stored(matrix *m, matrix_work *work, real factor, const margins *scales,
                               const step_rules *rules, work_share share) {
    if (share.index == 0) {
        if (scales) multiply_by(work->gradient, scales->by_unit, m->units);
        step_biases(m, work->gradient, scales ? scales->of_biases : factor, &rules->biases);
    }
    const real *by_line = !scales      ? NULL
                          : m->by_unit ? scales->by_unit
                                       : scales->by_input,
               *by_column = !scales      ? NULL
                            : m->by_unit ? scales->by_input
                                         : scales->by_unit;
    const step_rule *by = &rules->weights;
    line_set lines = all_lines(m);
    real *g = work->gradient + weights_offset(m);
    if (HAS_SPARSE && work->holds == LISTED_GRADIENT && by->form != OWN_FORM) {
        if (share.index > 0) return;
        lines.count = work->touched_count, lines.indices = work->touched, lines.packed = true;
        if (m->backlog.count) matrix_settle(m);
        begin_listed_step(m, &lines, work->lags, by);
        step_stored_lines(&lines, g, by_line, by_column, factor, by);
        end_listed_step(m, &lines, by);
        return;
    }
    const region part = share_of_lines(m, share);
    const size_t corner = part.row * m->stride + part.column;
    lines.w += corner, lines.count = part.rows, lines.width = part.columns;
    step_stored_lines(&lines, g + corner, by_line ? by_line + part.row : NULL,
                      by_column ? by_column + part.column : NULL, factor, by);
}
