/* Reads the samples that are to come, for a first layer that can multiply them as a block; see
 * matrix/backlog.h. */
#pragma once

#include "scaling.h"

#define FEWEST_ROWS_AHEAD 4

typedef struct {
    size_t first, rows; /* the positions whose products are known */
    uint64_t version;   /* of the matrix, when they were found */
} lookahead;

/* What stands in for an unknown value changes with each row that the scaler observes. */
INLINE bool can_look_ahead(const cmlp_network *net, const request *call) {
    return call->rows >= FEWEST_ROWS_AHEAD && call->batch_size == 1 && !is_sparse(call->data) &&
           !net->frozen && !net->config.missing && !call->input_gradients &&
           gains_by_backlog(&net->layers->parameters);
}

/* A named scaler with the same statistics, in `memory`. Its scale is yet to be derived. */
static column_scaler copy_scaler(const column_scaler *scaler, double *memory) {
    const size_t n = scaler->capacity;
    column_scaler copy = *scaler;
    copy.statistics = memcpy(memory, scaler->statistics, STAT_since * n * sizeof *memory);
    copy.exact_shift = memory += STATS * n;
    copy.shift = memory + n, copy.shift_error = memory + 2 * n;
    copy.factor = memory + 3 * n, copy.typical = memory + 4 * n;
    return copy;
}

/* A named scaler that runs has seen the first row, and will see the others in turn. A copy of it
 * does so now. */
OUTLINE void multiply_ahead(const pass *p, const request *call, size_t rows) {
    const scratch *s = p->s;
    column_scaler scaler = p->net->input_scaler;
    const bool runs = !scaler.is_stepwise && is_learning(p->net, call, &p->net->input_scaler);
    scaler_task task = start_task(p->net, s, (column_scaler *)&p->net->input_scaler);
    if (runs) scaler = copy_scaler(&scaler, s->coming_scaler);
    task.scaler = &scaler, task.action = OBSERVE;
    for (size_t r = 0; r < rows; r++) {
        prefetch_row(p->data, p->position + r + 2);
        if (runs && r) run_task(p->net, call, &task, p->position + r, 1);
        if (runs) derive_scale(&scaler, 0, padded(scaler.columns));
        read_scaled_row(row_of(s->coming_inputs, r), &p->data->x, row_at(p->data, p->position + r),
                        &scaler);
    }
    matrix_look_ahead(&p->net->layers->parameters, s->coming_inputs, rows, s->coming_products);
}

/* The products of the pass's sample, or NULL if too few samples are left for it to pay. */
INLINE const real *look_ahead(lookahead *known, const pass *p, const request *call) {
    const matrix *m = &p->net->layers->parameters;
    if (known->version != m->version || p->position >= known->first + known->rows) {
        const size_t rows = smaller(matrix_steps_at_rest(m, p->s->layers->arrays.matrix.deferred),
                                    call->rows - p->position);
        *known = (lookahead){p->position, rows >= FEWEST_ROWS_AHEAD ? rows : 0, m->version};
        if (!known->rows) return NULL;
        multiply_ahead(p, call, rows);
    }
    return p->s->coming_products + (p->position - known->first) * 2 * m->stride;
}
