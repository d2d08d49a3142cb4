/* Looking ahead. While gradients wait (backlog.h), W and V stand still. So if the coming samples
 * are known, their x W and x V are matrix products, which fetch each weight once for them all, and
 * give the same bits. */
#pragma once

#include "work.h"

#define FEWEST_ROWS_AHEAD 4

/* Whether to call matrix_foresee during a run of so many dense samples. */
INLINE bool matrix_gains_by_foresight(const matrix *m, size_t samples) {
    return samples >= FEWEST_ROWS_AHEAD && gains_by_backlog(m);
}

/* Fills x with the next `rows` samples, of which the first is the one in hand. */
typedef void coming_reader(const void *source, row_block x, size_t rows);

OUTLINE void multiply_ahead(const matrix *m, const matrix_work *work) {
    NOTE_PATH(look_ahead);
    for (size_t slot = 0; slot <= m->slots; slot++) {
        product xw = {.depth = m->inputs,
                      .a = work->coming_inputs.at,
                      .a_stride = work->coming_inputs.stride,
                      .a_step = 1,
                      .b = weights_of(m) + slot * m->slot_size,
                      .b_stride = m->stride,
                      .c = work->coming_products + slot * m->stride,
                      .c_stride = 2 * m->stride};
        multiply(&xw, work->coming_rows, m->width);
    }
}

/* Before the forward pass of a sample, which is the first of `left` that are known. */
INLINE void matrix_foresee(const matrix *m, matrix_work *work, size_t left, coming_reader read,
                           const void *source) {
    if (work->coming_version != m->version || left + work->coming_rows <= work->coming_from ||
        !work->coming_rows) {
        const bool rests = m->backlog.count || (work->deferred && !m->clock);
        const size_t rows = rests ? smaller(BACKLOG_STEPS - m->backlog.count, left) : 0;
        work->coming_rows = rows >= FEWEST_ROWS_AHEAD ? rows : 0;
        work->coming_from = left, work->coming_version = m->version;
        if (!work->coming_rows) return;
        read(source, work->coming_inputs, rows);
        multiply_ahead(m, work);
    }
    work->known_products = work->coming_products + (work->coming_from - left) * 2 * m->stride;
}

/* After each such sample. Unless `goes_on`, the others are not coming as they were read. */
INLINE void matrix_pass_sample(matrix_work *work, bool goes_on) {
    work->known_products = NULL;
    if (!goes_on) work->coming_rows = 0;
}
