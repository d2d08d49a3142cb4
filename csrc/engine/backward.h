/* The backward pass:  d_(l-1) = f'_(l-1)(a_(l-1)) * (what layer l passes back of d_l).
 *
 * Nothing here writes to the network: all deltas are known, and known to be safe, before the first
 * weight moves. */
#pragma once

#include "loss.h"

/* Turns part of dLoss/dz into dLoss/da, in place. Returns its squares. A `usual` one is already
 * padded with zeros. */
INLINE vec apply_slopes(const layer_scratch *s, region part, const bool usual) {
    real *delta = corner_of(s->arrays.delta, part);
    const real *slope = corner_of(s->slope, part);
    const size_t last = usual ? part.columns : (part.columns - 1) / LANES * LANES,
                 stride = s->slope.stride;
    square_chains squares = {0};
    for (size_t r = 0, at = 0; last && r < part.rows; r++, at += stride)
        for (size_t i = at; i < at + last; i += LANES) {
            const vec d = load(delta + i) * load(slope + i);
            store(delta + i, d), add_square(&squares, d);
        }
    for (size_t r = 0, i = last; !usual && r < part.rows; r++, i += stride) { /* as in map_unit */
        const vec d = keep_first(load(delta + i) * load(slope + i), part.columns - last, 0);
        store(delta + i, d), add_square(&squares, d);
    }
    return squares.later + squares.earlier;
}

/* One sample's deltas, from the output layer's down to layer `lowest`. Returns the squares of those
 * that it adds. */
INLINE vec backward_sample(const pass *p, size_t lowest, const bool usual) {
    const network_layer *layer = p->net->last;
    vec total = splat(0);
    for (layer_scratch *s = p->s->last; s > p->s->layers + lowest; s--, layer--) {
        const region below = all_of(p, layer->inputs, true);
        vec first = splat(0);
        if (usual || layer->kind == DENSE_KIND)
            first = matrix_pass_back_sample(&layer->parameters, &s->arrays.matrix,
                                            s->arrays.delta.at, s->arrays.dx.at);
        else
            kind_of(layer)->backward(layer, &s->arrays, below, &p->worker->own);
        if (usual && layer->inputs <= LANES) /* without a trip through memory */
            store(s->arrays.dx.at, first *= load(s[-1].slope.at)),
                s[-1].delta_squares = first * first;
        else
            s[-1].delta_squares = apply_slopes(s - 1, below, usual);
        total += s[-1].delta_squares;
    }
    return total;
}

/* For a batch: part of the deltas of the layer below l or, below the first, of dLoss/dx. */
static void backward_layer(const pass *p, size_t l, region part) {
    const network_layer *layer = &p->net->layers[l];
    layer_scratch *s = &p->s->layers[l];
    kind_of(layer)->backward(layer, &s->arrays, part, &p->worker->own);
    if (l > 0) p->worker->delta_squares += apply_slopes(s - 1, part, false);
}

/* Given the first layer's deltas, writes each row's dLoss/dx to `out`, in the user's units. It is
 * that row's own: whatever the deltas were multiplied by is divided out. The first layer's
 * parameters must be exposed. */
static void write_input_gradients(const pass *p, real per_row, real *out, const bool single) {
    const network_layer *first = p->net->layers;
    const layer_arrays *arrays = &p->s->layers->arrays;
    const column_scaler *scaler = &p->net->input_scaler;
    const size_t n = first->inputs;
    if (single && first->kind == DENSE_KIND)
        matrix_pass_back_to_all(&first->parameters, &arrays->matrix, arrays->delta.at,
                                arrays->dx.at);
    else
        backward_layer(p, 0, all_of(p, n, false));
    for (size_t r = p->row; r < p->row + p->rows; r++) {
        real *dx = row_of(arrays->dx, r), taken = per_row * p->s->damping[r];
        if (scaler->is_active) multiply_by(dx, scaler->factor, n);
        if (taken != 1) scale_by(dx, 1 / taken, n);
        copy_out(out + (p->position + r - p->row) * n, dx, n);
        p->worker->flaws = add_flaws(p->worker->flaws, dx, n);
    }
}
