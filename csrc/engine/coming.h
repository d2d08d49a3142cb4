/* Reads the samples that are to come, for a first layer that gains by knowing them. */
#pragma once

#include "scaling.h"

/* What stands in for an unknown value changes with each row that the scaler observes. */
INLINE bool can_look_ahead(const cmlp_network *net, const request *call) {
    return matrix_gains_by_foresight(&net->layers->parameters, call->rows) &&
           call->batch_size == 1 && !is_sparse(call->data) && !net->frozen &&
           !net->config.missing && !call->input_gradients;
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

typedef struct {
    const pass *in_hand;
    const request *call;
} coming_samples;

/* A named scaler that runs has seen the first row, and will see the others in turn. A copy of it
 * does so now. */
OUTLINE void read_coming(const void *source, row_block x, size_t rows) {
    const pass *p = ((const coming_samples *)source)->in_hand;
    const request *call = ((const coming_samples *)source)->call;
    column_scaler scaler = p->net->input_scaler;
    const bool runs = !scaler.is_stepwise && is_learning(p->net, call, &p->net->input_scaler);
    scaler_task task = start_task(p->net, p->s, (column_scaler *)&p->net->input_scaler);
    if (runs) scaler = copy_scaler(&scaler, p->s->coming_scaler);
    task.scaler = &scaler, task.action = OBSERVE;
    for (size_t r = 0; r < rows; r++) {
        prefetch_row(p->data, p->position + r + 2);
        if (runs && r) run_task(p->net, call, &task, p->position + r, 1);
        if (runs) derive_named_scale(&scaler, 0, padded(scaler.columns));
        read_scaled_row(row_of(x, r), &p->data->x, row_at(p->data, p->position + r), &scaler);
    }
}
