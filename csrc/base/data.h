/* Single numbers of the caller's matrices, of any type and stride. */
#pragma once

#include "../cmlp.h"

#define ELEMENT_TYPES(X)     \
    X(CMLP_FLOAT32, float)   \
    X(CMLP_FLOAT64, double)  \
    X(CMLP_INT8, int8_t)     \
    X(CMLP_UINT8, uint8_t)   \
    X(CMLP_INT16, int16_t)   \
    X(CMLP_UINT16, uint16_t) \
    X(CMLP_INT32, int32_t) X(CMLP_UINT32, uint32_t) X(CMLP_INT64, int64_t) X(CMLP_UINT64, uint64_t)

/* Element i of a contiguous array. */
static inline double element(const void *values, cmlp_type type, size_t i) {
#define AS_ELEMENT_CASE(tag, T) \
    case tag: return (double)((const T *)values)[i];
    switch (type) { ELEMENT_TYPES(AS_ELEMENT_CASE) }
    return 0;
}

/* For an array of floats or doubles. */
static inline void set_element(void *values, cmlp_type type, size_t i, double value) {
    if (type == CMLP_FLOAT32)
        ((float *)values)[i] = (float)value;
    else
        ((double *)values)[i] = value;
}

static inline const char *row_address(const cmlp_matrix *m, size_t row) {
    return (const char *)m->values + (ptrdiff_t)row * m->row_stride;
}

static inline double dense_element(const cmlp_matrix *m, size_t row, size_t column) {
    return element(row_address(m, row) + (ptrdiff_t)column * m->column_stride, m->type, 0);
}

/* A negative index becomes a huge one, and so fails any upper bound. */
static inline uint64_t sparse_index(const cmlp_matrix *m, const void *array, size_t i) {
    if (m->index_type == CMLP_INT32) return (uint64_t)(int64_t)((const int32_t *)array)[i];
    return (uint64_t)((const int64_t *)array)[i];
}

/* A call takes its rows in the order of the subset, if there is one. */
static inline size_t row_at(const cmlp_data *data, size_t position) {
    return data->subset ? (size_t)data->subset[position] : position;
}

/* A target of weight 0 stands in for a missing one. */
static inline bool is_placeholder(const cmlp_data *data, size_t row, size_t column) {
    const cmlp_matrix *weights = &data->weights;
    return weights->values && dense_element(weights, row, weights->columns == 1 ? 0 : column) == 0;
}

/* One stored value of a sparse row. */
typedef struct {
    double value;
    uint32_t column;
} entry;

/* data.c: the entries of a sparse row, by ascending column, with duplicates added up. Returns how
 * many, or 0 for a malformed row: it stays within bounds even if the matrix has changed since it
 * was checked. */
size_t cmlp_read_entries(entry *entries, size_t capacity, const cmlp_matrix *m, size_t row);
/* Whether one of those entries has this column. */
bool cmlp_has_entry(const entry *entries, size_t count, uint32_t column);
