/* The scratch memory that a matrix's arithmetic needs. engine/scratch.h provides it. */
#pragma once

#include "lagging.h"

/* For one matrix. */
typedef struct {
    /* One sample */
    line_set used;     /* the lines that its forward pass read */
    uint32_t *indices; /* room to list them */
    idle_steps *lags;
    real *products;             /* [2][stride]; see backlog.h */
    const real *known_products; /* the same, if they were found ahead of time */
    bool deferred;              /* whether the last step went to the backlog */

    /* Batches. These three are laid out like the matrix's parameters. */
    const real *current; /* the parameters themselves or, while lines lag, `copy` */
    real *copy;
    real *gradient;
    enum { NO_GRADIENT, ANY_GRADIENT, LISTED_GRADIENT } holds; /* the last is 0 outside `touched` */
    uint32_t *touched;                                         /* [touched_count] lines */
    size_t touched_count;
    bool *is_touched; /* [lines] */
} matrix_work;

/* For one worker. */
typedef struct {
    real tile[TALL_TILE_ROWS * TILE_WIDTH]; /* of a gradient, on its way to the weights */
    work_share share;
    real *panel;
    real *pairs; /* for products in bfloat16 */
    bool may_pair;
    upcoming_bytes upcoming; /* for the next product to fetch meanwhile */
} matrix_space;

/* How far the weights lie behind the biases, in the parameters and in their copies. */
INLINE size_t weights_offset(const matrix *m) { return (size_t)(weights_of(m) - biases_of(m)); }
