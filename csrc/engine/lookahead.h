/* While the first layer's gradients wait (see backlog.h), its W and V stand still. So x W and x V
 * for the samples that are to come are two matrix products, which fetch each weight once for them
 * all. */
#pragma once

#include "forward.h"

#define FEWEST_ROWS_AHEAD 4

typedef struct {
    size_t first, rows; /* the positions whose products are known */
} lookahead;

/* The coming samples must not change their own scaling, and the backlog must be moving. */
INLINE bool can_look_ahead(const cmlp_network *net, const request *call) {
    bool steady = !net->input_scaler.kind || net->input_scaler.state == CMLP_FROZEN;
    return call->batch_size == 1 && call->rows >= FEWEST_ROWS_AHEAD && !call->data->x.starts &&
           steady && !net->frozen && can_defer(net);
}

OUTLINE void multiply_ahead(const pass *p, size_t rows) {
    const dense_layer *first = p->net->layers;
    const scratch *s = p->s;
    for (size_t r = 0; r < rows; r++) {
        prefetch_rows(p->data, p->first + r + 2);
        read_scaled_row(p, p->first + r, s->coming_inputs + r * s->input_stride);
    }
    for (size_t slot = 0; slot < 2; slot++) {
        product xw = {.depth = first->inputs,
                      .a = s->coming_inputs,
                      .a_stride = s->input_stride,
                      .a_step = 1,
                      .b = weights_of(first) + slot * first->slot,
                      .b_stride = first->stride,
                      .c = s->coming_products + slot * first->stride,
                      .c_stride = 2 * first->stride};
        multiply(&xw, rows, first->width);
    }
}

/* The products of the pass's sample, or NULL if too few samples are left for it to pay. A backlog
 * of 1 has just begun, after the weights moved. */
INLINE const real *look_ahead(lookahead *known, const pass *p, size_t end) {
    size_t waiting = p->net->backlog.count;
    if (waiting <= 1 || p->first >= known->first + known->rows) {
        size_t rows = smaller(BACKLOG_STEPS - waiting, end - p->first);
        *known = (lookahead){p->first, waiting && rows >= FEWEST_ROWS_AHEAD ? rows : 0};
        if (!known->rows) return NULL;
        multiply_ahead(p, rows);
    }
    return p->s->coming_products + (p->first - known->first) * 2 * p->net->layers->stride;
}
