/* Keeps the scalers up to date. A named one takes in each batch before it is scaled, and gives it
 * back if the step fails. A stepwise one (scaling.c) hears of a batch afterwards. */
#pragma once

#include "check.h"

INLINE void derive_as(column_scaler *scaler, size_t first, size_t end, const cmlp_scale kind) {
    const double *restrict statistics = scaler->statistics;
    double *restrict exact = scaler->exact_shift;
    real *restrict shift = scaler->shift, *restrict error = scaler->shift_error,
                   *restrict factor = scaler->factor, *restrict typical = scaler->typical;
    const size_t capacity = scaler->capacity;
    INDEPENDENT
    for (size_t i = first; i < end; i++) {
        const column_statistics s = load_statistics(statistics, capacity, i);
        const double spread = kind == CMLP_SCALE_STANDARD ? spread_about(s, s.mean)
                              : kind == CMLP_SCALE_MINMAX ? s.maximum - s.minimum
                                                          : greater(s.maximum, -s.minimum);
        exact[i] = kind == CMLP_SCALE_STANDARD ? s.mean : kind == CMLP_SCALE_MINMAX ? s.minimum : 0;
        shift[i] = (real)exact[i];
        error[i] = (real)(exact[i] - shift[i]);
        factor[i] = 1 / (real)usable_spread(spread, REAL_TYPE);
        typical[i] = (real)(s.mean - exact[i]) * factor[i];
    }
}

/* A named scaler's shifts and factors follow from its statistics. */
static void derive_named_scale(column_scaler *scaler, size_t first, size_t count) {
    if (scaler->kind == CMLP_SCALE_STANDARD)
        derive_as(scaler, first, first + count, CMLP_SCALE_STANDARD);
    else if (scaler->kind == CMLP_SCALE_MINMAX)
        derive_as(scaler, first, first + count, CMLP_SCALE_MINMAX);
    else
        derive_as(scaler, first, first + count, CMLP_SCALE_MAXABS);
}

/* What a named scaler does with some rows. */
enum { BACK_UP, OBSERVE, DERIVE, ROLL_BACK };
typedef struct {
    int action;
    column_scaler *scaler;
    double *backup;       /* [STATS][capacity] */
    const double *fences; /* if not NULL: values outside [minimum, maximum] there are left out */
    observation how;
    bool overflowed, doubted; /* the second: whether a value was left out, or a column restarted */
} scaler_task;

INLINE scaler_task start_task(const cmlp_network *net, const scratch *s, column_scaler *scaler) {
    return (scaler_task){.scaler = scaler,
                         .backup = s->backups[scaler == &net->target_scaler],
                         .how = {.window = scaler->window ? (double)scaler->window : INFINITY,
                                 .rows = 1,
                                 .spans_zero = scaler->kind == CMLP_SCALE_MAXABS}};
}

/* Columns [first, first + n), whose values start at x. */
WITHOUT_BRANCHES OUTLINE void observe_columns(scaler_task *task, size_t first, size_t n,
                                              double *restrict x) {
    const size_t capacity = task->scaler->capacity;
    double *restrict statistics = task->scaler->statistics + first;
    for (size_t i = 0; task->fences && i < n; i++) {
        const column_statistics fence = load_statistics(task->fences, capacity, first + i);
        const double margin = WILD_DISTANCE * (fence.maximum - fence.minimum);
        if (x[i] < fence.minimum - margin || x[i] > fence.maximum + margin) x[i] = NAN;
    }
    const observation how = task->how;
    const double skipped = how.spans_zero ? 0 : NAN;
    int64_t overflowed = 0, doubted = 0;
    INDEPENDENT
    for (size_t i = 0; i < n; i++) {
        const double value = x[i] == skipped ? NAN : x[i];
        const column_statistics old = load_statistics(statistics, capacity, i),
                                now = observe(old, value, how);
        store_statistics(statistics, capacity, i, now);
        overflowed |= !(now.variance <= DBL_MAX);
        doubted |= (value == value) & (now.count != old.count + 1);
    }
    task->overflowed |= overflowed, task->doubted |= doubted;
}

INLINE void copy_statistics(double *to, const double *from, size_t capacity, size_t first,
                            size_t n) {
    if (n == capacity)
        memcpy(to, from, STAT_since * n * sizeof *to);
    else
        for (size_t k = 0; k < STAT_since; k++)
            for (size_t i = k * capacity + first, end = i + n; i < end; i++) to[i] = from[i];
}

static void act_on_columns(scaler_task *task, size_t first, size_t n, double *x) {
    column_scaler *scaler = task->scaler;
    if (task->action == OBSERVE) observe_columns(task, first, n, x);
    if (task->action == BACK_UP)
        copy_statistics(task->backup, scaler->statistics, scaler->capacity, first, n);
    if (task->action == ROLL_BACK)
        copy_statistics(scaler->statistics, task->backup, scaler->capacity, first, n);
    if (task->action >= DERIVE) derive_named_scale(scaler, first, n);
}

/* The padding is 0. */
OUTLINE void read_raw_row(double *restrict to, const cmlp_matrix *m, size_t row) {
    const char *restrict from = row_address(m, row);
    const size_t n = m->columns;
    const ptrdiff_t step = m->column_stride;
#define AS_RAW_CASE(tag, T)                                                                     \
    case tag:                                                                                   \
        if (step == sizeof(T))                                                                  \
            for (size_t i = 0; i < n; i++) to[i] = element(from, tag, i);                       \
        else                                                                                    \
            for (size_t i = 0; i < n; i++) to[i] = element(from + (ptrdiff_t)i * step, tag, 0); \
        break;
    for (size_t i = 0; i < LANES; i++) to[padded(n) - 1 - i] = 0;
    switch (m->type) { ELEMENT_TYPES(AS_RAW_CASE) }
}

/* Acts on the columns that some rows touch. A sparse row touches only its own, so that it costs no
 * more than its non-zeros. Only observing can fail. */
static cmlp_status run_task(const cmlp_network *net, const request *call, scaler_task *task,
                            size_t first, size_t rows) {
    const scratch *s = call->workspace->memory;
    const bool inputs = task->scaler != &net->target_scaler;
    const cmlp_matrix *m = inputs ? &call->data->x : &call->data->y;
    const size_t columns = padded(m->columns);
    const bool sparse = HAS_SPARSE && m->starts;
    if (!sparse && task->action != OBSERVE) return act_on_columns(task, 0, columns, NULL), CMLP_OK;
    for (size_t position = first; position < first + rows; position++) {
        const size_t row = row_at(call->data, position);
        entry *entries = s->workers->entries;
        const size_t count = sparse ? cmlp_read_entries(entries, s->plan.nonzeros, m, row) : 0;
        for (entry *e = entries; e < entries + count; e++)
            act_on_columns(task, e->column, 1, &e->value);
        if (!sparse) {
            read_raw_row(s->raw, m, row);
            for (size_t i = 0; !inputs && call->data->weights.values && i < m->columns; i++)
                if (is_placeholder(call->data, row, i)) s->raw[i] = NAN;
            observe_columns(task, 0, columns, s->raw);
        }
        if (task->overflowed) return fail(call->workspace, CMLP_OVERFLOW, row, 0, 0);
        if (task->action == OBSERVE && rows > 1)
            TRY(poll_caller(call->workspace, 1, 32 * (sparse ? count : columns)));
    }
    return CMLP_OK;
}

INLINE scaler_feed feed_for(const request *call, bool may_have_outliers) {
    const scratch *s = call->workspace->memory;
    return (scaler_feed){call->data, s->workers->entries, s->plan.nonzeros, may_have_outliers, NULL,
                         NULL};
}

/* Whether a scaler takes in a call's rows. */
INLINE bool is_learning(const cmlp_network *net, const request *call, const column_scaler *scaler) {
    return scaler->kind && scaler->state != CMLP_FROZEN && !net->replay.is_running &&
           (!scaler->of_targets || call->targets == TARGETS);
}

OUTLINE void take_back(cmlp_network *net, const request *call, column_scaler *scaler, size_t first,
                       size_t rows) {
    if (scaler->is_stepwise) {
        cmlp_empty_scaler(scaler);
        return;
    }
    scaler_task task = start_task(net, call->workspace->memory, scaler);
    task.action = ROLL_BACK;
    run_task(net, call, &task, first, rows);
}

/* If this fails, it leaves the scaler as it was. */
OUTLINE cmlp_status take_in(cmlp_network *net, const request *call, column_scaler *scaler,
                            size_t first, size_t rows) {
    if (scaler->is_stepwise)
        return cmlp_follow_rows(net, scaler, feed_for(call, true), first, rows), CMLP_OK;
    scaler_task task = start_task(net, call->workspace->memory, scaler);
    for (task.action = BACK_UP; task.action <= DERIVE; task.action++) {
        cmlp_status status = run_task(net, call, &task, first, rows);
        if (status) return take_back(net, call, scaler, first, rows), status;
    }
    return CMLP_OK;
}

/* With all the data at hand, values that were doubted at first get a second hearing: the statistics
 * become exactly those of the values that are not wild beside the final range. */
static cmlp_status fit_named_scaler(cmlp_network *net, const request *call, column_scaler *scaler) {
    scaler_task task = start_task(net, call->workspace->memory, scaler);
    task.action = OBSERVE;
    TRY(run_task(net, call, &task, 0, call->rows));
    if (task.doubted) {
        task.fences =
            memcpy(task.backup, scaler->statistics, STATS * scaler->capacity * sizeof(double));
        task.how.trusts = true;
        cmlp_empty_scaler(scaler);
        TRY(run_task(net, call, &task, 0, call->rows));
    }
    derive_named_scale(scaler, 0, scaler->capacity);
    return CMLP_OK;
}

static cmlp_status fit_scalers_to_rows(cmlp_network *net, request *call) {
    TRY(reserve_for(net, call, (scratch_plan){.rows = 1, .workers = 1, .parts = SCALER_BACKUP}));
    TRY(check_data(net, call));
    column_scaler *scalers[] = {&net->input_scaler, &net->target_scaler};
    bool fills[2];
    for (size_t i = 0; i < 2; i++) {
        const bool again = scalers[i]->kind == CMLP_SCALE_AUTO && !call->in_epoch;
        fills[i] = is_learning(net, call, scalers[i]) && (again || scalers[i]->state == CMLP_EMPTY);
        cmlp_status status = fills[i] && !scalers[i]->is_stepwise
                                 ? fit_named_scaler(net, call, scalers[i])
                                 : CMLP_OK;
        for (size_t k = 0; status && k <= i; k++)
            if (fills[k] && !scalers[k]->is_stepwise) cmlp_empty_scaler(scalers[k]);
        TRY(status);
    }
    for (size_t i = 0; i < 2; i++) {
        if (!fills[i]) continue;
        const cmlp_status status =
            scalers[i]->is_stepwise ? cmlp_show_whole(net, scalers[i], feed_for(call, true), call)
                                    : CMLP_OK;
        const bool runs = net->config.scale_window || scalers[i]->kind == CMLP_SCALE_AUTO;
        scalers[i]->state = runs ? CMLP_RUNNING : CMLP_FROZEN;
        TRY(status);
    }
    return CMLP_OK;
}
