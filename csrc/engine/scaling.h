/* Keeps the input and target scalers up to date. */
#pragma once

#include "../kernels/statistics.h"
#include "check.h"

INLINE statistics statistics_from(const column_scaler *scaler, size_t column) {
    double *at = scaler->statistics + column;
    size_t n = scaler->capacity;
    return (statistics){at + STAT_COUNT * n,   at + STAT_MEAN * n,    at + STAT_VARIANCE * n,
                        at + STAT_MINIMUM * n, at + STAT_MAXIMUM * n, at + STAT_PREVIOUS * n};
}

static void derive_scale(column_scaler *scaler, size_t first, size_t count) {
    statistics s = statistics_from(scaler, first);
    real *shift = (real *)scaler->shift + first, *factor = (real *)scaler->factor + first;
    if (scaler->kind == CMLP_SCALE_STANDARD)
        derive_standard(s, shift, factor, count);
    else if (scaler->kind == CMLP_SCALE_MINMAX)
        derive_minmax(s, shift, factor, count);
    else
        derive_maxabs(s, factor, count);
}

typedef enum { BACK_UP, OBSERVE, DERIVE, ROLL_BACK } scaler_action;

INLINE void copy_statistics(double *to, const double *from, size_t capacity, size_t first,
                            size_t n) {
    if (n == capacity)
        memcpy(to, from, STATS * n * sizeof *to);
    else
        for (size_t k = 0; k < STATS; k++)
            for (size_t i = k * capacity + first, end = i + n; i < end; i++) to[i] = from[i];
}

/* A scaler with the same statistics, in `memory`. Its scale is yet to be derived. */
INLINE column_scaler copy_scaler(const column_scaler *scaler, double *memory) {
    size_t n = scaler->capacity;
    column_scaler copy = *scaler;
    copy.statistics = memcpy(memory, scaler->statistics, STATS * n * sizeof *memory);
    copy.shift = memory + STATS * n;
    copy.factor = memory + (STATS + 1) * n;
    return copy;
}

/* Acts on n columns from `first`. Returns false if observing x overflows. */
INLINE bool act_on_columns(const cmlp_network *net, column_scaler *scaler, scaler_action action,
                           size_t first, size_t n, const real *x) {
    if (action == OBSERVE) {
        double window = net->config.scale_window ? (double)net->config.scale_window : INFINITY;
        return observe(statistics_from(scaler, first), x, n, window,
                       scaler->kind == CMLP_SCALE_MAXABS);
    }
    if (action == BACK_UP)
        copy_statistics(scaler->backup, scaler->statistics, scaler->capacity, first, n);
    if (action == ROLL_BACK)
        copy_statistics(scaler->statistics, scaler->backup, scaler->capacity, first, n);
    if (action != BACK_UP) derive_scale(scaler, first, n);
    return true;
}

/* Sparse rows touch their own columns only, so that they cost no more than their non-zeros. */
OUTLINE bool act_on_sparse_row(cmlp_network *net, const request *call, scaler_action action,
                               size_t row) {
    const scratch *s = call->workspace->scratch;
    term *terms = s->workers->terms;
    size_t count = read_sparse_row(terms, s->plan.nonzeros, &call->data->x, row);
    bool fine = true;
    for (term *t = terms; t < terms + count; t++)
        fine &= act_on_columns(net, &net->input_scaler, action, t->index, 1, &t->x);
    return fine;
}

/* Acts on the columns that positions [first, first + rows) touch. Only OBSERVE can fail. */
INLINE cmlp_status act_on_scaler(cmlp_network *net, const request *call, column_scaler *scaler,
                                 const scaler_action action, size_t first, size_t rows) {
    const scratch *s = call->workspace->scratch;
    bool inputs = scaler == &net->input_scaler;
    const cmlp_matrix *m = inputs ? &call->data->x : &call->data->y;
    real *buffer = inputs ? s->workers->input : s->target;
    size_t columns = padded(scaler->columns);
    if (!m->starts && action != OBSERVE)
        return act_on_columns(net, scaler, action, 0, columns, NULL), CMLP_OK;
    for (size_t position = first; position < first + rows; position++) {
        size_t row = row_at(call->data, position);
        if (!m->starts) read_row(buffer, m, row);
        for (size_t i = 0; !inputs && call->data->weights.values && i < m->columns; i++)
            if (is_placeholder(call->data, row, i)) buffer[i] = NAN;
        bool fine = m->starts ? act_on_sparse_row(net, call, action, row)
                              : act_on_columns(net, scaler, OBSERVE, 0, columns, buffer);
        if (!fine) return fail(call->workspace, CMLP_OVERFLOW, row, 0, 0);
        if (action == OBSERVE)
            TRY(pace(call->workspace, 1, 16 * (m->starts ? s->plan.nonzeros : columns)));
    }
    return CMLP_OK;
}

/* The scalers that learn from a batch. */
typedef struct {
    column_scaler *scalers[2];
    size_t count;
} learners;

OUTLINE void take_back(cmlp_network *net, const request *call, const learners *of, size_t first,
                       size_t rows) {
    for (size_t i = 0; i < of->count; i++)
        act_on_scaler(net, call, of->scalers[i], ROLL_BACK, first, rows);
}

/* A batch is scaled by statistics that include it, which bounds even a column's first outlier. */
OUTLINE cmlp_status take_in(cmlp_network *net, const request *call, const learners *of,
                            size_t first, size_t rows) {
    for (size_t i = 0; i < of->count; i++)
        act_on_scaler(net, call, of->scalers[i], BACK_UP, first, rows);
    for (size_t i = 0; i < of->count; i++) {
        cmlp_status status = act_on_scaler(net, call, of->scalers[i], OBSERVE, first, rows);
        if (status) return take_back(net, call, of, first, rows), status;
        act_on_scaler(net, call, of->scalers[i], DERIVE, first, rows);
    }
    return CMLP_OK;
}

INLINE void set_states(const learners *of, cmlp_scaler_state state) {
    for (size_t i = 0; i < of->count; i++) of->scalers[i]->state = state;
}

/* The scalers, as far as `data` covers them, that have not got beyond `latest`. */
INLINE learners learners_up_to(cmlp_network *net, const cmlp_data *data, cmlp_scaler_state latest) {
    learners found = {0};
    if (net->input_scaler.kind && net->input_scaler.state <= latest)
        found.scalers[found.count++] = &net->input_scaler;
    if (net->target_scaler.kind && net->target_scaler.state <= latest && data->y.values)
        found.scalers[found.count++] = &net->target_scaler;
    return found;
}

static cmlp_status fit_scalers(cmlp_network *net, request *call) {
    TRY(check(net, call));
    learners empty = learners_up_to(net, call->data, CMLP_EMPTY);
    TRY(take_in(net, call, &empty, 0, call->rows));
    set_states(&empty, net->config.scale_window ? CMLP_RUNNING : CMLP_FROZEN);
    return CMLP_OK;
}
