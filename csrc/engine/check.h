/* Checks every value of a call's data, before anything is changed. */
#pragma once

#include "read.h"

#define DISTRIBUTION_TOLERANCE 1e-3
/* Beyond these, hidden units die or saturate before the automatic rate gets the output there. */
#define LARGEST_UNSCALED_TARGET 10000
#define LARGEST_DELICATE_TARGET 50 /* after bounded units, or for a loss of unknown steepness */

/* Checks a sparse matrix's row boundaries, and finds its fullest row. */
OUTLINE cmlp_status survey_sparse(const request *call, size_t *nonzeros) {
    const cmlp_matrix *x = &call->data->x;
    for (size_t row = 0; row < x->rows; row++) {
        uint64_t start = sparse_index(x, x->starts, row), end = sparse_index(x, x->starts, row + 1);
        if (start > end || end > x->stored)
            return fail(call->workspace, CMLP_BAD_SPARSE, row, 0, (double)(int64_t)end);
        *nonzeros = larger(*nonzeros, (size_t)(end - start));
    }
    return CMLP_OK;
}

/* Reserves what `need` says, and what the form of the inputs needs. */
INLINE cmlp_status reserve_for(const cmlp_network *net, const request *call, plan need) {
    if (call->data->x.starts)
        TRY(survey_sparse(call, &need.nonzeros));
    else
        need.parts |= DENSE_INPUT;
    return reserve(net, call->workspace, need);
}

OUTLINE cmlp_status check_sparse_row(cmlp_workspace *workspace, const cmlp_matrix *x, size_t row) {
    const scratch *s = workspace->scratch;
    uint64_t start = sparse_index(x, x->starts, row), end = sparse_index(x, x->starts, row + 1);
    term *terms = s->workers->terms;
    size_t count = read_sparse_row(terms, s->plan.nonzeros, x, row);
    for (uint64_t k = start; !count && k < end && k < x->stored; k++) {
        uint64_t index = sparse_index(x, x->indices, (size_t)k);
        if (index >= x->columns)
            return fail(workspace, CMLP_BAD_SPARSE, row, 0, (double)(int64_t)index);
    }
    for (term *t = terms; t < terms + count; t++)
        if (!isfinite(t->x)) return fail(workspace, CMLP_X_NOT_FINITE, row, t->index, t->x);
    return CMLP_OK;
}

OUTLINE cmlp_status check_row(cmlp_workspace *workspace, const cmlp_matrix *m, size_t row,
                              real *buffer, cmlp_status otherwise) {
    read_row(buffer, m, row);
    if (all_finite(buffer, m->columns)) return CMLP_OK;
    size_t column = first_flaw(buffer, m->columns);
    double given = element(row_address(m, row) + (ptrdiff_t)column * m->column_stride, m->type, 0);
    return fail(workspace, otherwise, row, column, given);
}

/* Whether rows [first, first + count) are all finite, where that can be told in one sweep. */
INLINE bool is_surely_finite(const cmlp_matrix *m, size_t first, size_t count) {
    if (m->type != CMLP_FLOAT32 && m->type != CMLP_FLOAT64) return true;
    bool packed = count == 1 || m->row_stride == (ptrdiff_t)(m->columns * sizeof(real));
    return is_native(m) && packed &&
           all_finite((const real *)row_address(m, first), count * m->columns);
}

INLINE cmlp_status check_finite(cmlp_workspace *workspace, const cmlp_matrix *m, size_t first,
                                size_t count, real *buffer, cmlp_status otherwise) {
    if (!m->starts && is_surely_finite(m, first, count)) return CMLP_OK;
    for (size_t row = first; row < first + count; row++)
        TRY(m->starts ? check_sparse_row(workspace, m, row)
                      : check_row(workspace, m, row, buffer, otherwise));
    return CMLP_OK;
}

typedef struct {
    real low, high;
    cmlp_status otherwise;
} target_range;

INLINE target_range allowed_targets(const cmlp_network *net, bool training) {
    unsigned needs = net->custom_loss ? 0 : net->engine->losses[net->loss].needs;
    if (needs & PROBABILITY) return (target_range){0, 1, CMLP_BAD_PROBABILITY};
    if (needs & COUNT) return (target_range){0, INFINITY, CMLP_NEGATIVE_COUNT};
    bool automatic = net->config.learning_rate == CMLP_AUTOMATIC_RATE;
    if (training && automatic && net->depth > 1 && last_layer(net)->traits & IDENTITY &&
        !net->config.scale_targets) {
        real limit = last_layer(net)[-1].traits & BOUNDED || net->custom_loss
                         ? LARGEST_DELICATE_TARGET
                         : LARGEST_UNSCALED_TARGET;
        return (target_range){-limit, limit, CMLP_UNSCALED_TARGETS};
    }
    return (target_range){-INFINITY, INFINITY, CMLP_OK};
}

static cmlp_status check_target_values(const cmlp_network *net, const request *call, size_t first,
                                       size_t count) {
    const cmlp_matrix *y = &call->data->y;
    real *values = ((scratch *)call->workspace->scratch)->target;
    TRY(check_finite(call->workspace, y, first, count, values, CMLP_Y_NOT_FINITE));
    target_range range = allowed_targets(net, call->batch_size > 0);
    bool distribution = last_layer(net)->traits & JOINT && range.otherwise == CMLP_BAD_PROBABILITY;
    for (size_t row = first; range.otherwise && row < first + count; row++) {
        read_row(values, y, row);
        double total = 0;
        for (size_t i = 0; i < y->columns; i++) {
            if ((values[i] < range.low || values[i] > range.high) &&
                !is_placeholder(call->data, row, i))
                return fail(call->workspace, range.otherwise, row, i, values[i]);
            total += values[i];
        }
        if (distribution && fabs(total - 1) > DISTRIBUTION_TOLERANCE)
            return fail(call->workspace, CMLP_BAD_DISTRIBUTION, row, 0, total);
    }
    return CMLP_OK;
}

INLINE cmlp_status check_classes(const cmlp_network *net, const request *call, size_t first,
                                 size_t count) {
    const double classes = (double)(int32_t)last_layer(net)->units;
    for (size_t row = first; row < first + count; row++) {
        double label = scalar_at(&call->data->y, row);
        if (!(label >= 0 && label < classes && label == (int32_t)label))
            return fail(call->workspace, CMLP_BAD_CLASS, row, 0, label);
    }
    return CMLP_OK;
}

/* All rows are checked, in or out of the subset. The workspace must have been reserved. */
INLINE cmlp_status check_values(const cmlp_network *net, const request *call) {
    const cmlp_data *data = call->data;
    cmlp_workspace *workspace = call->workspace;
    const scratch *s = workspace->scratch;
    const size_t block = 256, cost = data->x.starts ? s->plan.nonzeros : data->x.columns;
    for (size_t first = 0; !data->checked && first < data->x.rows; first += block) {
        size_t count = smaller(block, data->x.rows - first);
        TRY(check_finite(workspace, &data->x, first, count, s->workers->input, CMLP_X_NOT_FINITE));
        if (data->y.values && data->weights.values)
            TRY(check_finite(workspace, &data->weights, first, count, s->weight,
                             CMLP_WEIGHT_NOT_FINITE));
        if (data->y.values)
            TRY(has_class_indices(net, data) ? check_classes(net, call, first, count)
                                             : check_target_values(net, call, first, count));
        TRY(pace(workspace, count, cost));
    }
    return CMLP_OK;
}

static cmlp_status check(const cmlp_network *net, request *call) {
    TRY(reserve_for(net, call, (plan){.rows = 1, .workers = 1}));
    return check_values(net, call);
}
