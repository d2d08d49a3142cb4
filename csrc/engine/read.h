/* Reads the caller's rows, of any type and stride, into scratch arrays, and scales them. */
#pragma once

#include "pass.h"

INLINE bool is_native(const cmlp_matrix *m) {
    return m->type == REAL_TYPE && m->column_stride == sizeof(real);
}

/* With the type and size constant, the compiler vectorises the contiguous loop. */
INLINE void convert_as(real *restrict to, const char *restrict from, ptrdiff_t step, size_t n,
                       const double *restrict shift, const cmlp_type type, const ptrdiff_t size) {
    size_t i = 0;
    for (; step == size && i + LANES <= n; i += LANES)
        for (size_t k = i; k < i + LANES; k++)
            to[k] = (real)(shift ? element(from, type, k) - shift[k] : element(from, type, k));
    for (; i < n; i++)
        to[i] = (real)(element(from + (ptrdiff_t)i * step, type, 0) - (shift ? shift[i] : 0));
}

/* Doubles are what Python mostly brings, in rows too short for the loops above. */
INLINE void convert_doubles(real *to, const double *from, size_t n, const double *shift) {
    size_t i = 0;
    for (; i + LANES <= n; i += LANES)
        store(to + i, load_doubles(from + i, shift ? shift + i : NULL, LANES));
    if (i < n) store(to + i, load_doubles(from + i, shift ? shift + i : NULL, n - i));
}

/* `shift`, unless it is NULL, is subtracted before the values are rounded. */
OUTLINE void convert_row(real *to, const cmlp_matrix *m, size_t row, const double *shift) {
    const char *from = row_address(m, row);
    if (m->type == CMLP_FLOAT64 && m->column_stride == sizeof(double)) {
        convert_doubles(to, (const double *)from, m->columns, shift);
        return;
    }
#define AS_CONVERT_CASE(tag, T)                                                       \
    case tag:                                                                         \
        if (shift)                                                                    \
            convert_as(to, from, m->column_stride, m->columns, shift, tag, 0);        \
        else                                                                          \
            convert_as(to, from, m->column_stride, m->columns, NULL, tag, sizeof(T)); \
        break;
    store(to + padded(m->columns) - LANES, splat(0));
    switch (m->type) { ELEMENT_TYPES(AS_CONVERT_CASE) }
}

/* Into a padded array, whose padding becomes 0. */
INLINE void read_row(real *to, const cmlp_matrix *m, size_t row) {
    if (is_native(m))
        copy_in(to, (const real *)row_address(m, row), m->columns);
    else
        convert_row(to, m, row, NULL);
}

INLINE bool fits_a_real(cmlp_type type) {
    return type == CMLP_FLOAT32 || type == REAL_TYPE || (type >= CMLP_INT8 && type <= CMLP_UINT16);
}

/* (x - shift) * factor. No digit is lost before the shift is subtracted: think of Unix time. */
INLINE void read_scaled_row(real *to, const cmlp_matrix *m, size_t row,
                            const column_scaler *scaler) {
    if (!scaler->is_active) {
        read_row(to, m, row);
        return;
    }
    const real *shift = scaler->shift, *error = scaler->shift_error, *factor = scaler->factor;
    const size_t n = m->columns;
    if (LANES > 1 && is_native(m)) {
        const real *from = (const real *)row_address(m, row);
        for (size_t i = 0; i < n; i += LANES)
            store(to + i, (load_up_to(from + i, n - i) - load(shift + i) - load(error + i)) *
                              load(factor + i));
    } else if (fits_a_real(m->type)) {
        read_row(to, m, row);
        for (size_t i = 0; i < n; i += LANES)
            store(to + i, (load(to + i) - load(shift + i) - load(error + i)) * load(factor + i));
    } else {
        convert_row(to, m, row, scaler->exact_shift);
        multiply_by(to, factor, n);
    }
}

/* The inverse, in place. */
INLINE void unscale(real *x, const column_scaler *scaler, size_t n) {
    const real *shift = scaler->shift, *error = scaler->shift_error, *factor = scaler->factor;
    for (size_t i = 0; i < n; i += LANES)
        store(x + i, load(x + i) / load(factor + i) + load(error + i) + load(shift + i));
}

/* An unknown value is taken to be its column's centre, or 0 if there is no scaler to know that. */
OUTLINE void fill_unknown(real *x, const column_scaler *scaler, size_t n) {
    for (size_t i = 0; i < n; i += LANES) {
        vec typical = scaler->kind ? load((const real *)scaler->typical + i) : splat(0);
        store(x + i, choose(MASK(load(x + i) == load(x + i)), load(x + i), typical));
    }
}

/* Shuffled rows defeat the hardware's prefetcher, so they are asked for ahead of time. */
INLINE void prefetch_row(const cmlp_data *data, size_t position) {
    if (!data->subset || position >= data->subset_size) return;
    size_t row = row_at(data, position);
    ptrdiff_t step = data->x.column_stride, bytes = step * (ptrdiff_t)data->x.columns;
    for (ptrdiff_t i = 0; step <= 8 && i < bytes; i += 64) PREFETCH(row_address(&data->x, row) + i);
    if (data->y.values) PREFETCH(row_address(&data->y, row));
}

/* The rows after the pass's own, if they lie in one piece. */
INLINE upcoming_bytes upcoming_inputs(const pass *p) {
    const cmlp_matrix *x = &p->data->x;
    size_t next = p->position + p->rows;
    bool packed = x->column_stride > 0 && x->row_stride == x->column_stride * (ptrdiff_t)x->columns;
    if (p->data->subset || x->starts || !packed) return (upcoming_bytes){0};
    return (upcoming_bytes){row_address(x, next), row_address(x, smaller(next + p->rows, x->rows))};
}

/* How much of the limit the largest of some scaled values leaves: 1, unless it is an outlier. */
INLINE real share_within_limit(vec peaks) {
    return any_above(peaks, FARTHEST_SCORE) ? FARTHEST_SCORE / largest_lane(peaks) : 1;
}

/* The gradient grows with an input, and so does the error that it causes. */
OUTLINE real damp_outlying_input(const pass *p, const real *x, size_t n) {
    const real share = share_within_limit(peaks_of(x, n));
    p->worker->outlying_input |= share < 1;
    return share * share;
}

/* Notes what a backward pass needs to know of row r's inputs, or else any flaw in them. */
INLINE vec survey_inputs(const pass *p, size_t r, const real *x, size_t n) {
    if (p->purpose == PREDICTING) {
        p->worker->flaws = add_flaws(p->worker->flaws, x, padded(n));
        return splat(0);
    }
    const vec squares = n == 0 ? splat(0) : n <= LANES ? load(x) * load(x) : squares_of(x, n);
    const bool suspect = any_above(squares, FARTHEST_SCORE * FARTHEST_SCORE) &&
                         p->purpose == TRAINING && knows_usual_size(&p->net->input_scaler);
    p->s->damping[r] = RARELY(suspect) ? damp_outlying_input(p, x, n) : 1;
    return squares;
}

/* Returns the squares of the scaled inputs. */
INLINE vec read_dense_inputs(const pass *p, const bool single) {
    const size_t first = first_row(p, single), n = p->data->x.columns;
    vec squares = splat(0);
    for (size_t r = first, position = p->position; r < first + row_count(p, single);
         r++, position++) {
        real *x = row_of(p->s->layers->arrays.x, r);
        prefetch_row(p->data, position + (single ? 1 : 4));
        read_scaled_row(x, &p->data->x, row_at(p->data, position), &p->net->input_scaler);
        if (RARELY(p->net->config.missing)) fill_unknown(x, &p->net->input_scaler, n);
        squares += survey_inputs(p, r, x, n);
    }
    return squares;
}

INLINE real scale_entry(const column_scaler *scaler, entry e) {
    if (e.value != e.value) return scaler->kind ? ((const real *)scaler->typical)[e.column] : 0;
    if (!scaler->is_active) return (real)e.value;
    const double shift = scaler->shifted_count ? scaler->exact_shift[e.column] : 0;
    return (real)(e.value - shift) * ((const real *)scaler->factor)[e.column];
}

/* Row r's scaled non-zeros, which the first layer's matrix asks for. A column that is shifted is
 * one of them even where the row omits it. */
OUTLINE void read_sparse_inputs(const void *source, size_t r) {
    const pass *p = source;
    const column_scaler *scaler = &p->net->input_scaler;
    const entry *entries = p->worker->entries;
    const size_t stored =
        cmlp_read_entries(p->worker->entries, p->s->plan.nonzeros - scaler->shifted_count,
                          &p->data->x, data_row(p, r));
    sparse_vector *x = &p->worker->own.matrix.sparse;
    size_t count = 0;
    for (; count < stored; count++) {
        x->indices[count] = entries[count].column;
        x->values[count] = scale_entry(scaler, entries[count]);
    }
    for (size_t k = 0; k < scaler->shifted_count; k++) {
        if (cmlp_has_entry(entries, stored, scaler->shifted[k])) continue;
        x->indices[count] = scaler->shifted[k];
        x->values[count++] = scale_entry(scaler, (entry){0, scaler->shifted[k]});
    }
    for (x->count = count; count % LANES; count++) x->values[count] = 0;
    if (!p->rereads) p->worker->x_squares += survey_inputs(p, r, x->values, x->count);
}

/* Returns the squares of the scaled inputs. */
INLINE vec read_sample(const pass *p, const bool usual) {
    if (!UNUSUALLY(is_sparse(p->data))) return read_dense_inputs(p, true);
    p->worker->x_squares = splat(0);
    read_sparse_inputs(p, 0);
    return p->worker->x_squares;
}

OUTLINE void read_batch(const pass *p) {
    if (!is_sparse(p->data)) p->worker->x_squares += read_dense_inputs(p, false);
}
