/* Reads the caller's matrices, of any type and stride, a row at a time. */
#pragma once

#include "../kernels/arrays.h"
#include "scratch.h"

#define ELEMENT_TYPES(X)     \
    X(CMLP_FLOAT32, float)   \
    X(CMLP_FLOAT64, double)  \
    X(CMLP_INT8, int8_t)     \
    X(CMLP_UINT8, uint8_t)   \
    X(CMLP_INT16, int16_t)   \
    X(CMLP_UINT16, uint16_t) \
    X(CMLP_INT32, int32_t) X(CMLP_UINT32, uint32_t) X(CMLP_INT64, int64_t) X(CMLP_UINT64, uint64_t)

#define REAL_TYPE BY_PRECISION(CMLP_FLOAT32, CMLP_FLOAT64)

/* Element i of a contiguous array. */
INLINE double element(const void *values, cmlp_type type, size_t i) {
#define AS_ELEMENT_CASE(tag, T) \
    case tag: return (double)((const T *)values)[i];
    switch (type) { ELEMENT_TYPES(AS_ELEMENT_CASE) }
    return 0;
}

INLINE const char *row_address(const cmlp_matrix *m, size_t row) {
    return (const char *)m->values + (ptrdiff_t)row * m->row_stride;
}

INLINE bool is_native(const cmlp_matrix *m) {
    return m->type == REAL_TYPE && m->column_stride == sizeof(real);
}

/* With the type and size constant, the compiler vectorises the contiguous loop. */
INLINE void convert_as(real *restrict to, const char *restrict from, ptrdiff_t step, size_t n,
                       const cmlp_type type, const ptrdiff_t size) {
    if (step == size)
        for (size_t i = 0; i < n; i++) to[i] = (real)element(from, type, i);
    else
        for (size_t i = 0; i < n; i++) to[i] = (real)element(from + (ptrdiff_t)i * step, type, 0);
}

OUTLINE void convert_row(real *to, const cmlp_matrix *m, size_t row) {
#define AS_CONVERT_CASE(tag, T)                                                            \
    case tag:                                                                              \
        convert_as(to, row_address(m, row), m->column_stride, m->columns, tag, sizeof(T)); \
        break;
    store(to + padded(m->columns) - LANES, splat(0));
    switch (m->type) { ELEMENT_TYPES(AS_CONVERT_CASE) }
}

/* Into a padded array, whose padding becomes 0. */
INLINE void read_row(real *to, const cmlp_matrix *m, size_t row) {
    if (is_native(m))
        copy_in(to, (const real *)row_address(m, row), m->columns);
    else
        convert_row(to, m, row);
}

INLINE size_t row_at(const cmlp_data *data, size_t position) {
    return data->subset ? (size_t)data->subset[position] : position;
}

/* Shuffled rows defeat the hardware's prefetcher, so the next one is asked for ahead of time. */
INLINE void prefetch_rows(const cmlp_data *data, size_t position) {
    if (!data->subset || position >= data->subset_size || data->x.starts) return;
    size_t row = row_at(data, position);
    ptrdiff_t step = data->x.column_stride, bytes = step * (ptrdiff_t)data->x.columns;
    for (ptrdiff_t i = 0; step <= 8 && i < bytes; i += 64) PREFETCH(row_address(&data->x, row) + i);
    if (data->y.values) PREFETCH(row_address(&data->y, row));
}

INLINE bool has_class_indices(const cmlp_network *net, const cmlp_data *data) {
    return last_layer(net)->traits & JOINT && data->y.columns == 1;
}

INLINE double scalar_at(const cmlp_matrix *m, size_t row) {
    return element(row_address(m, row), m->type, 0);
}

/* A target of weight 0 stands in for a missing one. */
INLINE bool is_placeholder(const cmlp_data *data, size_t row, size_t column) {
    const cmlp_matrix *weights = &data->weights;
    if (!weights->values) return false;
    ptrdiff_t offset = weights->columns == 1 ? 0 : (ptrdiff_t)column * weights->column_stride;
    return element(row_address(weights, row) + offset, weights->type, 0) == 0;
}

/* A negative index becomes a huge one, and so fails any upper bound. */
INLINE uint64_t sparse_index(const cmlp_matrix *m, const void *array, size_t i) {
    if (m->index_type == CMLP_INT32) return (uint64_t)(int64_t)((const int32_t *)array)[i];
    return (uint64_t)((const int64_t *)array)[i];
}

/* Shell's sort, then duplicates add up. Returns the new count. */
OUTLINE size_t sort_and_merge(term *terms, size_t count) {
    size_t gap = 1, merged = 0;
    while (gap < count / 3) gap = 3 * gap + 1;
    for (; gap; gap /= 3)
        for (size_t i = gap; i < count; i++) {
            uint32_t index = terms[i].index;
            real x = terms[i].x;
            size_t j = i;
            for (; j >= gap && terms[j - gap].index > index; j -= gap)
                terms[j].index = terms[j - gap].index, terms[j].x = terms[j - gap].x;
            terms[j].index = index, terms[j].x = x;
        }
    for (size_t i = 1; i < count; i++) {
        if (terms[i].index == terms[merged].index)
            terms[merged].x += terms[i].x;
        else
            terms[++merged] = terms[i];
    }
    return merged + 1;
}

/* Fills in the index and x of one term per column that the row names, and returns their count.
 * It stays within bounds even if the matrix has changed since it was checked. */
static size_t read_sparse_row(term *terms, size_t capacity, const cmlp_matrix *m, size_t row) {
    uint64_t start = sparse_index(m, m->starts, row), end = sparse_index(m, m->starts, row + 1);
    if (start > end || end > m->stored || end - start > capacity) return 0;
    size_t count = (size_t)(end - start);
    uint64_t next = 0;
    bool ascending = true;
    for (size_t k = 0; k < count; k++) {
        uint64_t index = sparse_index(m, m->indices, (size_t)start + k);
        if (index >= m->columns) return 0;
        ascending &= index >= next;
        next = index + 1;
        terms[k].index = (uint32_t)index;
        terms[k].x = (real)element(m->values, m->type, (size_t)start + k);
    }
    return ascending ? count : sort_and_merge(terms, count);
}
