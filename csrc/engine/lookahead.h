/* While the first layer's gradients wait (see backlog.h), its W and V stand still. So x W and x V
 * for the samples that are to come are two matrix products, which fetch each weight once for them
 * all. */
#pragma once

#include "forward.h"
#include "scaling.h"

#define FEWEST_ROWS_AHEAD 4

typedef struct {
    size_t first, rows; /* the positions whose products are known */
} lookahead;

INLINE bool can_look_ahead(const cmlp_network *net, const request *call) {
    return call->batch_size == 1 && call->rows >= FEWEST_ROWS_AHEAD && !call->data->x.starts &&
           !net->frozen && can_defer(net);
}

/* A running scaler has seen the first row, and will see the others in turn. A copy of it does so
 * now. */
static void read_ahead(const pass *p, size_t rows) {
    column_scaler scaler = p->net->input_scaler;
    const bool running = scaler.kind && scaler.state != CMLP_FROZEN;
    const size_t n = padded(scaler.columns);
    if (running) scaler = copy_scaler(&scaler, p->s->coming_scaler);
    for (size_t r = 0; r < rows; r++) {
        real *x = p->s->coming_inputs + r * p->s->input_stride;
        prefetch_rows(p->data, p->first + r + 2);
        read_row(x, &p->data->x, row_at(p->data, p->first + r));
        if (running && r) act_on_columns(p->net, &scaler, OBSERVE, 0, n, x);
        if (running) derive_scale(&scaler, 0, n);
        if (scaler.kind) rescale(x, scaler.shift, scaler.factor, n);
    }
}

OUTLINE void multiply_ahead(const pass *p, size_t rows) {
    const dense_layer *first = p->net->layers;
    const scratch *s = p->s;
    read_ahead(p, rows);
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
