/* The scratch memory of a matrix's arithmetic. */
#pragma once

#include "../kernels/bfloat16.h"
#include "../kernels/carving.h"
#include "backlog.h"

/* The non-zeros of one sample. */
typedef struct {
    size_t count;
    uint32_t *indices;
    real *values;             /* padded with zeros */
    PRIVATE idle_steps *lags; /* room for as many */
} sparse_vector;

/* Reads row r of a batch into the worker's sparse_vector. `source` is the worker's too. */
typedef void sparse_reader(const void *source, size_t r);

/* For one matrix. `current` and `gradient` are laid out like the parameters, biases first. */
typedef struct {
    sparse_reader *read_sparse; /* if not NULL, the rows come from this, and not from any x */
    const real *current;        /* the parameters themselves or, while lines lag, `copy` */
    real *gradient;
    double x_squares; /* the sum of the rows' |x|^2, for that gradient */

    /* One sample */
    PRIVATE line_set used;     /* the lines that its forward pass read */
    PRIVATE uint32_t *indices; /* room to list them */
    PRIVATE idle_steps *lags;
    PRIVATE const real *sparse_values;
    PRIVATE real *products;             /* [2][stride]; see backlog.h */
    PRIVATE const real *known_products; /* the same, if they were found ahead of time */
    PRIVATE bool deferred;              /* whether the last step went to the backlog */

    /* The samples to come */
    PRIVATE row_block coming_inputs;
    PRIVATE real *coming_products;
    PRIVATE size_t coming_rows, coming_from; /* the second: how many were left at the first */
    PRIVATE uint64_t coming_version;

    /* Batches */
    PRIVATE real *copy;
    PRIVATE int holds;         /* which gradient */
    PRIVATE uint32_t *touched; /* [touched_count] lines */
    PRIVATE size_t touched_count;
    PRIVATE bool *is_touched; /* [lines] */
} matrix_work;

INLINE bool reads_sparse(const matrix_work *work) { return HAS_SPARSE && work->read_sparse; }

enum { NO_GRADIENT, ANY_GRADIENT, LISTED_GRADIENT }; /* the last is 0 outside `touched` */

/* For one worker. */
typedef struct {
    work_share share;
    bool may_pair; /* whether its products may be in bfloat16 */
    sparse_vector sparse;
    const void *source;
    upcoming_bytes upcoming; /* for the next product to fetch meanwhile */

    PRIVATE real tile[TALL_TILE_ROWS * TILE_WIDTH]; /* of a gradient, on its way to the weights */
    PRIVATE real *panel, *pairs;
} matrix_space;

/* What a workspace is used for. A matrix heeds the first six. */
enum {
    DENSE_INPUT = 1,
    INPUT_GRADIENT = 2,
    ALL_GRADIENTS = 4, /* stored ones for dense layers too */
    SPARSE_GRADIENT = 8,
    CURRENT_COPIES = 16,
    FORESIGHT = 32,
    FLAT_COPIES = 64,
    SCALER_BACKUP = 128
};

typedef struct {
    size_t rows, workers;
    size_t nonzeros; /* in the fullest row of sparse data */
    unsigned parts;
} scratch_plan;

/* The most inputs that one update of the matrix can have a gradient for. */
INLINE size_t matrix_inputs_in_use(const matrix *m, scratch_plan p) {
    return m->is_first && !(p.parts & (DENSE_INPUT | SPARSE_GRADIENT)) ? p.nonzeros : input_room(m);
}

static matrix_work carve_matrix_work(carver *from, const matrix *m, scratch_plan p) {
    const bool dense_input = !m->is_first || p.parts & (DENSE_INPUT | INPUT_GRADIENT),
               sparse_gradient = m->is_first && p.parts & SPARSE_GRADIENT,
               stores = !m->is_dense || p.parts & ALL_GRADIENTS || sparse_gradient;
    const size_t lines = !HAS_SPARSE || m->by_unit || !m->meets_zeros ? 0 : m->capacity,
                 coming = p.parts & FORESIGHT && may_defer(m) ? BACKLOG_STEPS : 0;
    matrix_work work = {.current = m->biases};
    work.indices = carve(from, dense_input && lines ? lines + SPARE_INDICES : 0, sizeof(uint32_t));
    work.lags =
        carve(from, dense_input || sparse_gradient ? lines : p.nonzeros, sizeof(idle_steps));
    work.products = carve_reals(from, HAS_SPARSE && may_defer(m) ? 2 * m->stride : 0);
    work.coming_inputs = carve_rows(from, coming, m->capacity);
    work.coming_products = carve_reals(from, coming * 2 * m->stride);
    work.copy = carve_reals(from, p.parts & CURRENT_COPIES && dense_input ? m->slot_size : 0);
    work.gradient = carve_reals(from, stores ? m->slot_size : 0);
    work.touched = carve(from, sparse_gradient ? lines + 1 : 0, sizeof(uint32_t));
    work.is_touched = carve(from, sparse_gradient ? lines : 0, sizeof(bool));
    return work;
}

/* The sizes that a worker's space must suit, which each matrix widens. */
typedef struct {
    size_t depth, side;
} space_needs;

INLINE space_needs matrix_space_needs(const matrix *m, space_needs others) {
    const size_t depth = m->lines ? m->stride : 0;
    return (space_needs){larger(others.depth, depth),
                         larger(others.side, larger(depth, m->capacity))};
}

/* `rows`: of the tallest product, or 0 if there are only single samples. */
static void carve_matrix_space(carver *from, matrix_space *space, space_needs needs, size_t rows,
                               size_t nonzeros, bool pairs) {
    space->panel = carve_reals(from, rows ? (uint64_t)needs.depth * PANEL_STRIDE : 0);
    space->pairs = carve_reals(from, pairs ? pairing_space(larger(rows, 1), needs.side) : 0);
    space->sparse.indices = carve(from, nonzeros, sizeof(uint32_t));
    space->sparse.values = carve_reals(from, padded(nonzeros));
    space->sparse.lags = carve(from, nonzeros, sizeof(idle_steps));
}

/* How far the weights lie behind the biases, in the parameters and in their copies. */
INLINE size_t weights_offset(const matrix *m) { return (size_t)(weights_of(m) - biases_of(m)); }
