/* A block of parameters, as the layers and the engine see it. How it is stored, which of its lines
 * lag and which gradients wait are private to this folder.
 *
 *                  one sample (sample.h)       a batch (batch.h)
 *     W x + b      matrix_multiply_sample      matrix_multiply
 *     W^T d        matrix_pass_back_sample     matrix_pass_back
 *     a step       matrix_step_sample          matrix_step_batch
 *
 * gradient.h takes a step from a gradient that is stored first, and access.h reads and writes. */
#pragma once

#include "access.h"
#include "gradient.h"

/* Whether a batch can read the parameters as they are stored. */
INLINE bool matrix_is_settled(const matrix *m) { return !m->clock; }

/* After the matrix was loaded, or its sgd_state started anew. */
static void matrix_prepare(matrix *m) {
    extend_lags((sgd_state *)m->sgd, m->clock);
    for (uint32_t k = 0; k < m->backlog.count; k++) mark_nonzeros(&m->backlog, k);
    note_rewritten(m);
}
