/* Checks every value of a call's data, before anything is changed. */
#pragma once

#include "read.h"

#define DISTRIBUTION_TOLERANCE 1e-3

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

/* Reserves what `need` says, and what the form of the inputs needs, and tells the first layer where
 * to find them. */
INLINE cmlp_status reserve_for(const cmlp_network *net, const request *call, scratch_plan need) {
    if (is_sparse(call->data)) {
        TRY(survey_sparse(call, &need.nonzeros));
        /* Any column may be shifted during the call, and then joins every row. */
        if (net->input_scaler.is_stepwise) need.nonzeros += net->config.inputs;
    } else {
        need.parts = (need.parts | DENSE_INPUT) & ~(unsigned)SPARSE_GRADIENT;
    }
    TRY(reserve(net, call->workspace, need));
    matrix_work *first = &((scratch *)call->workspace->memory)->layers->arrays.matrix;
    first->read_sparse = is_sparse(call->data) ? read_sparse_inputs : NULL;
    return CMLP_OK;
}

INLINE bool is_acceptable(double value, bool allows_nan) {
    return isfinite((real)value) || (allows_nan && value != value);
}

OUTLINE cmlp_status check_sparse_row(cmlp_workspace *workspace, const cmlp_matrix *x, size_t row,
                                     bool allows_nan) {
    const scratch *s = workspace->memory;
    uint64_t start = sparse_index(x, x->starts, row), end = sparse_index(x, x->starts, row + 1);
    entry *entries = s->workers->entries;
    size_t count = cmlp_read_entries(entries, s->plan.nonzeros, x, row);
    for (uint64_t k = start; !count && k < end && k < x->stored; k++) {
        uint64_t index = sparse_index(x, x->indices, (size_t)k);
        if (index >= x->columns)
            return fail(workspace, CMLP_BAD_SPARSE, row, 0, (double)(int64_t)index);
    }
    for (const entry *e = entries; e < entries + count; e++)
        if (!is_acceptable(e->value, allows_nan))
            return fail(workspace, CMLP_X_NOT_FINITE, row, e->column, e->value);
    return CMLP_OK;
}

OUTLINE cmlp_status check_row(cmlp_workspace *workspace, const cmlp_matrix *m, size_t row,
                              real *buffer, bool allows_nan, cmlp_status otherwise) {
    read_row(buffer, m, row);
    if (allows_nan) fill_unknown(buffer, &(column_scaler){0}, m->columns);
    if (all_finite(buffer, padded(m->columns))) return CMLP_OK;
    size_t column = first_flaw(buffer, m->columns);
    return fail(workspace, otherwise, row, column, dense_element(m, row, column));
}

/* Whether rows [first, first + count) are all finite, where that can be told in one sweep. */
INLINE bool is_surely_finite(const cmlp_matrix *m, size_t first, size_t count) {
    if (m->type != CMLP_FLOAT32 && m->type != CMLP_FLOAT64) return true;
    bool packed = count == 1 || m->row_stride == (ptrdiff_t)(m->columns * sizeof(real));
    return is_native(m) && packed &&
           all_finite((const real *)row_address(m, first), count * m->columns);
}

INLINE cmlp_status check_finite(cmlp_workspace *workspace, const cmlp_matrix *m, size_t first,
                                size_t count, real *buffer, bool allows_nan,
                                cmlp_status otherwise) {
    const bool sparse = HAS_SPARSE && m->starts;
    if (!sparse && is_surely_finite(m, first, count)) return CMLP_OK;
    for (size_t row = first; row < first + count; row++)
        TRY(sparse ? check_sparse_row(workspace, m, row, allows_nan)
                   : check_row(workspace, m, row, buffer, allows_nan, otherwise));
    return CMLP_OK;
}

/* Probabilities and counts have a range. */
OUTLINE cmlp_status check_target_range(const cmlp_network *net, const request *call, size_t first,
                                       size_t count, bool probabilities) {
    const cmlp_matrix *y = &call->data->y;
    real *values = ((scratch *)call->workspace->memory)->target.at;
    for (size_t row = first; row < first + count; row++) {
        read_row(values, y, row);
        real total = 0;
        for (size_t i = 0; i < y->columns; total += values[i++])
            if ((values[i] < 0 || (probabilities && values[i] > 1)) &&
                !is_placeholder(call->data, row, i))
                return fail(call->workspace,
                            probabilities ? CMLP_BAD_PROBABILITY : CMLP_NEGATIVE_COUNT, row, i,
                            values[i]);
        if (net->last->traits & JOINT && (total < (real)(1 - DISTRIBUTION_TOLERANCE) ||
                                          total > (real)(1 + DISTRIBUTION_TOLERANCE)))
            return fail(call->workspace, CMLP_BAD_DISTRIBUTION, row, 0, total);
    }
    return CMLP_OK;
}

INLINE bool has_class_indices(const cmlp_network *net, const cmlp_data *data) {
    return net->last->traits & JOINT && data->y.columns == 1;
}

INLINE cmlp_status check_classes(const cmlp_network *net, const request *call, size_t first,
                                 size_t count) {
    const double classes = (double)(int32_t)net->last->outputs;
    const cmlp_matrix y = call->data->y;
    if (y.type == CMLP_INT64 && y.row_stride == sizeof(int64_t)) { /* NumPy's usual, in one sweep */
        const uint64_t *labels = (const uint64_t *)y.values + first, limit = net->last->outputs;
        uint64_t beyond = 0;
        for (size_t k = 0; k < count; k++) beyond |= labels[k] >= limit;
        if (!beyond) return CMLP_OK;
    }
    for (size_t row = first; row < first + count; row++) {
        double label = element(row_address(&y, row), y.type, 0);
        if (!(label >= 0 && label < classes && label == (int32_t)label))
            return fail(call->workspace, CMLP_BAD_CLASS, row, 0, label);
    }
    return CMLP_OK;
}

OUTLINE cmlp_status check_weight_signs(const request *call, size_t first, size_t count) {
    const cmlp_matrix *weights = &call->data->weights;
    for (size_t row = first; row < first + count; row++)
        for (size_t i = 0; i < weights->columns; i++)
            if (dense_element(weights, row, i) < 0)
                return fail(call->workspace, CMLP_NEGATIVE_WEIGHT, row, i,
                            dense_element(weights, row, i));
    return CMLP_OK;
}

INLINE cmlp_status check_targets(const cmlp_network *net, const request *call, size_t first,
                                 size_t count) {
    const cmlp_data *data = call->data;
    const scratch *s = call->workspace->memory;
    if (data->weights.values)
        TRY(check_finite(call->workspace, &data->weights, first, count, s->weight.at, false,
                         CMLP_WEIGHT_NOT_FINITE));
    if (data->weights.values && steps_alone(&net->optimizer))
        TRY(check_weight_signs(call, first, count));
    if (has_class_indices(net, data)) return check_classes(net, call, first, count);
    TRY(check_finite(call->workspace, &data->y, first, count, s->target.at, false,
                     CMLP_Y_NOT_FINITE));
    const bool built_in = call->targets == TARGETS && !net->custom_loss;
    const unsigned needs = built_in ? net->engine->losses[net->loss].needs : 0;
    return needs ? check_target_range(net, call, first, count, needs & PROBABILITY) : CMLP_OK;
}

INLINE cmlp_status check_rows(const cmlp_network *net, const request *call, size_t first,
                              size_t count) {
    const scratch *s = call->workspace->memory;
    TRY(check_finite(call->workspace, &call->data->x, first, count, s->layers->arrays.x.at,
                     net->config.missing && !call->refuses_unknown, CMLP_X_NOT_FINITE));
    return call->data->y.values ? check_targets(net, call, first, count) : CMLP_OK;
}

OUTLINE cmlp_status check_all_rows(const cmlp_network *net, const request *call) {
    const cmlp_matrix *x = &call->data->x;
    const scratch *s = call->workspace->memory;
    const size_t block = 256, cost = x->starts ? s->plan.nonzeros : x->columns;
    for (size_t first = 0; first < x->rows; first += block) {
        size_t count = smaller(block, x->rows - first);
        TRY(check_rows(net, call, first, count));
        TRY(poll_caller(call->workspace, count, cost));
    }
    return CMLP_OK;
}

/* All rows are checked, in or out of the subset. The workspace must have been reserved. */
INLINE cmlp_status check_values(const cmlp_network *net, const request *call) {
    if (call->data->checked) return CMLP_OK;
    if (call->data->x.rows != 1) return check_all_rows(net, call);
    TRY(check_rows(net, call, 0, 1));
    return poll_caller(call->workspace, 1,
                       net->work); /* so that a caller's loop of steps can be stopped */
}

static cmlp_status check_data(const cmlp_network *net, request *call) {
    TRY(reserve_for(net, call, (scratch_plan){.rows = 1, .workers = 1}));
    return call->data->checked ? CMLP_OK : check_all_rows(net, call);
}
