/* A block of parameters, as the layers, the optimizers and the engine see it: the functions whose
 * names start with matrix_. Its layout, which of its lines lag, which gradients wait and what it
 * knows of the samples to come are private to this folder.
 *
 *                  one sample (sample.h)       a batch (batch.h)
 *     W x + b      matrix_multiply_sample      matrix_multiply
 *     W^T d        matrix_pass_back_sample     matrix_pass_back
 *     a step       matrix_step_sample          matrix_step_batch
 *
 * gradient.h takes a step from a gradient that is stored first, and access.h reads and writes.
 * Sparse rows take the same calls: see `read_sparse` in work.h. */
#pragma once

#include "storage.h"

BEGIN_MATRIX
#include "access.h"
#include "foresight.h"
#include "gradient.h"
#include "slots.h"

/* Whether a batch can read the parameters as they are stored. */
INLINE bool matrix_is_settled(const matrix *m) { return !m->clock; }

/* Before single samples that are dense. */
INLINE cmlp_status matrix_expect_samples(matrix *m, const cmlp_host *host) {
    return m->backlog.x || !gains_by_backlog(m) ? CMLP_OK : cmlp_allocate_backlog(m, host);
}

/* After the matrix was loaded, or its lag_table started anew. */
static void matrix_prepare(matrix *m) {
    if (m->sgd) extend_lags(m->sgd, m->clock);
    for (uint32_t k = 0; k < m->backlog.count; k++) mark_nonzeros(&m->backlog, k);
    if (!HAS_SPARSE) matrix_settle(m); /* another build may have saved it with lines that lag */
    note_rewritten(m);
}

static const matrix_kernels own_matrix_kernels = {.reals = {REAL_TYPE, sizeof(real), LANES},
                                                  .lag_table_bytes = sizeof(lag_table),
                                                  .settle = matrix_settle,
                                                  .read_slot = matrix_read_slot,
                                                  .read_piece = matrix_read_piece,
                                                  .assign = matrix_assign,
                                                  .blend = matrix_blend,
                                                  .largest_weight = matrix_largest_weight,
                                                  .largest_real = largest_of};
END_MATRIX
