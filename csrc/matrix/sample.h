/* A matrix and one sample. Lines are read as they are, lagging or not, and those whose input is 0
 * are skipped where that pays. The gradient x d^T is never formed. */
#pragma once

#include "work.h"

#define FEWEST_LISTED_WEIGHTS 768

/* Narrower lines cost less to multiply than to keep track of. A velocity is more to keep. */
INLINE bool gains_by_listing(const matrix *m) {
    return m->meets_zeros && m->width >= (m->slots ? 6 : 3) * (LANES > 1 ? LANES : 8) &&
           m->lines * m->width >= FEWEST_LISTED_WEIGHTS;
}

OUTLINE void multiply_by_nonzeros(const matrix *m, matrix_work *work, const real *x, real *a) {
    line_set *used = &work->used;
    *used = all_lines(m);
    const bool lags_apart = m->clock > m->backlog.count;
    if (!work->known_products || !m->backlog.count) { /* the step decides by this list too */
        size_t count = list_nonzeros(work->indices, x, m->inputs);
        if (lags_apart || 4 * count <= 3 * m->inputs)
            used->count = count, used->indices = work->indices;
    }
    if (lags_apart) find_lags(m, used, work->lags);
    if (m->backlog.count || (!lags_apart && gains_by_backlog(m)))
        multiply_with_backlog(m, used, x, work->known_products, work->products, a);
    else
        combine_lines(used, x, biases_of(m), a);
}

/* Returns the lines that were read. */
OUTLINE line_set multiply_sparse(const matrix *m, const sparse_vector *x, real *a) {
    line_set used = all_lines(m);
    used.count = x->count, used.indices = x->indices, used.packed = true;
    if (m->clock) find_lags(m, &used, x->lags);
    combine_listed(&used, x->values, biases_of(m), a);
    if (m->backlog.count) add_backlog(m, &used, x->values, a);
    return used;
}

/* a = W x + b. A sparse x is the worker's, which must have been read. `dense`: it is known not to
 * be one. Returns a's first vector. */
INLINE vec matrix_multiply_sample(const matrix *m, matrix_work *work, const real *x, real *a,
                                  const matrix_space *space, const bool dense) {
    const line_set lines = all_lines(m);
    if (!dense && reads_sparse(work)) {
        work->used = multiply_sparse(m, &space->sparse, a);
        work->sparse_values = space->sparse.values;
    } else if (m->by_unit) {
        NOTE_PATH(by_unit);
        return dot_all_lines(&lines, x, biases_of(m), a);
    } else if (HAS_SPARSE && RARELY(m->clock || (m->width > LANES &&
                                                 (gains_by_listing(m) || gains_by_backlog(m))))) {
        multiply_by_nonzeros(m, work, x, a);
    } else {
        work->used.indices = NULL;
        return combine_lines(&lines, x, biases_of(m), a);
    }
    return load(a);
}

/* The lines that a sample's backward pass reads. dx is cleared if those are not all. */
INLINE line_set lines_to_pass_back(const matrix *m, const matrix_work *work, real *dx) {
    if (!HAS_SPARSE || !work->used.indices) return all_lines(m);
    fill(dx, 0, m->inputs);
    return work->used;
}

/* dx = W^T d, after matrix_multiply_sample. If the matrix meets zeros, dx may be 0 where x was.
 * Returns dx's first vector. */
INLINE vec matrix_pass_back_sample(const matrix *m, const matrix_work *work, const real *d,
                                   real *dx) {
    const line_set all = all_lines(m);
    if (m->by_unit) return combine_lines(&all, d, NULL, dx);
    const line_set lines = lines_to_pass_back(m, work, dx);
    dot_lines(&lines, d, dx);
    return load(dx);
}

/* The same for every input, from the exposed parameters of a matrix with a line for each. */
static void matrix_pass_back_to_all(const matrix *m, const matrix_work *work, const real *d,
                                    real *dx) {
    line_set lines = all_lines(m);
    lines.w = (real *)work->current + weights_offset(m);
    dot_lines(&lines, d, dx);
}

/* One sample's gradient: x d^T for the weights, and on_biases * d for the biases. x has the form
 * of the forward pass's input, and is 0 wherever that was. */
typedef struct {
    const real *x, *d;
    real on_biases;
} outer_product;

/* That form of the sample whose forward pass was given x. */
INLINE const real *matrix_sample_inputs(const matrix_work *work, const real *x, const bool dense) {
    return !dense && reads_sparse(work) ? work->sparse_values : x;
}

OUTLINE void step_biases(const matrix *m, const real *g, real factor, const step_rule *by) {
    const line_set biases = {biases_of(m), 1, padded(m->units), 0, m->slot_size, NULL, NULL, false};
    step_all(&biases, 0, 1, (line_gradients){&factor, g, 0, true}, by);
}

OUTLINE void step_by_nonzeros(matrix *m, matrix_work *work, const outer_product *g,
                              const step_rule *by) {
    line_set *used = &work->used;
    const size_t nonzeros = used->indices ? used->count : m->lines;
    work->deferred = !(used->indices && used->packed) && should_defer(m, nonzeros);
    if (work->deferred) {
        defer(m, g->x, g->d);
        return;
    }
    if (m->backlog.count) matrix_settle(m);
    if (!used->indices) *used = all_lines(m);
    if (used->indices) begin_listed_step(m, used, work->lags, by);
    if (!used->indices || by->form > WITH_VELOCITY || !gains_by_strips(used))
        step_lines(used, 0, used->count, &(line_gradients){g->x, g->d, 0, false}, by);
    else if (by->form == BARE_SGD)
        step_strips(*used, g->x, g->d, by, LISTED_LINES, BARE_SGD);
    else
        step_strips(*used, g->x, g->d, by, LAGGING_LINES, WITH_VELOCITY);
    if (used->indices) end_listed_step(m, used, by);
    m->version++;
}

INLINE line_gradients along_lines(const matrix *m, outer_product g) {
    return (line_gradients){m->by_unit ? g.d : g.x, m->by_unit ? g.x : g.d, 0, false};
}

INLINE void step_weights_as(const matrix *m, const real *x, const real *d, const step_rule *by,
                            const int form) {
    const line_set lines = all_lines(m);
    if (gains_by_strips(&lines))
        step_strips(lines, x, d, by, ALL_LINES, form);
    else
        step_range(lines, 0, lines.count, (line_gradients){x, d, 0, false}, *by, ALL_LINES, form);
}

OUTLINE void step_bare_weights(const matrix *m, const real *x, const real *d, const step_rule *by) {
    step_weights_as(m, x, d, by, BARE_SGD);
}

OUTLINE void step_moving_weights(const matrix *m, const real *x, const real *d,
                                 const step_rule *by) {
    step_weights_as(m, x, d, by, WITH_VELOCITY);
}

/* A call would be much of the work for lines of one vector. */
INLINE void step_whole(const matrix *m, outer_product g, const step_rule *by, const int form) {
    const line_gradients along = along_lines(m, g);
    if (LANES > 1 && m->width == LANES)
        step_strip(all_lines(m), along.x, along.d, by, 1, ALL_LINES, form);
    else
        (form == BARE_SGD ? step_bare_weights : step_moving_weights)(m, along.x, along.d, by);
    step_line(biases_of(m), m->slot_size, m->units, g.on_biases, g.d, NULL, NULL, by, form);
}

INLINE void step_in_own_way(const matrix *m, outer_product g, const step_rules *rules) {
    rules->weights.own_loop(&(line_range){weights_of(m), 0, m->lines, m->width, m->stride,
                                          m->slot_size, along_lines(m, g)},
                            &rules->weights);
    rules->biases.own_loop(&(line_range){biases_of(m),
                                         0,
                                         1,
                                         padded(m->units),
                                         0,
                                         m->slot_size,
                                         {&(real){g.on_biases}, g.d, 0, true}},
                           &rules->biases);
}

INLINE bool steps_by_nonzeros(const matrix *m, const matrix_work *work) {
    return HAS_SPARSE && (work->used.indices || m->backlog.x);
}

OUTLINE void step_any_way(matrix *m, matrix_work *work, const real *x, const real *d,
                          real on_biases, const step_rules *rules) {
    const outer_product g = {x, d, on_biases};
    const line_set lines = all_lines(m);
    const line_gradients weights = along_lines(m, g);
    step_biases(m, d, on_biases, &rules->biases);
    if (steps_by_nonzeros(m, work))
        step_by_nonzeros(m, work, &g, &rules->weights);
    else
        step_lines(&lines, 0, lines.count, &weights, &rules->weights);
}

/* The optimizer's step, after the forward pass of the same sample. A sparse one takes SGD alone.
 * The two usual forms, which the biases then share, are worth code of their own. */
INLINE void matrix_step_sample(matrix *m, matrix_work *work, outer_product g,
                               const step_rules *rules) {
    const int form = rules->weights.form;
    if (form == OWN_FORM)
        step_in_own_way(m, g, rules);
    else if (RARELY(steps_by_nonzeros(m, work) || form > WITH_VELOCITY))
        step_any_way(m, work, g.x, g.d, g.on_biases, rules);
    else if (form == BARE_SGD)
        step_whole(m, g, &rules->weights, BARE_SGD);
    else
        step_whole(m, g, &rules->weights, WITH_VELOCITY);
}

/* matrix_pass_back_sample and then matrix_step_sample under SGD, with the same bits, but with one
 * trip to each line. `length` is the gradient's, |x| |d|. */
OUTLINE void matrix_pass_back_and_step(matrix *m, matrix_work *work, const real *d, real *dx,
                                       const outer_product *g, real length) {
    const step_rules *rules = &sgd_of(m)->rules;
    const step_rule *by = &rules->weights;
    m->norm += sgd_of(m)->reach * length;
    step_biases(m, g->d, g->on_biases, &rules->biases);
    if (m->by_unit) {
        const line_set lines = all_lines(m);
        combine_lines(&lines, d, NULL, dx);
        step_lines(&lines, 0, lines.count, &(line_gradients){g->d, g->x, 0, false}, by);
        return;
    }
    if (work->used.indices) begin_listed_step(m, &work->used, work->lags, by);
    const line_set lines = lines_to_pass_back(m, work, dx);
    dot_and_step_lines(&lines, d, dx, g->x, g->d, by);
    if (work->used.indices) end_listed_step(m, &work->used, by);
}
