/* The loss, the deltas and the gradients:
 *
 *     d_L = dLoss/da_L;   d_(l-1) = f'_(l-1)(a_(l-1)) * (W_l^T d_l);   g_l = sum of d_l z_(l-1)^T
 *
 * Each sample's weight and the batch's 1 / B are folded into d_L. Nothing here writes to the
 * network: all deltas are known, and known to be safe, before the first weight moves. */
#pragma once

#include "../kernels/losses.h"
#include "../kernels/sweep.h"
#include "forward.h"

INLINE void fill_one_hot(real *to, size_t index, size_t n) {
    for (size_t i = 0; i < n; i += LANES) {
        real lane = (real)(int32_t)(index - i);
        store(to + i, choose(MASK(lane_numbers() == splat(lane)), splat(1), splat(0)));
    }
}

INLINE void read_targets(const pass *p, const size_t rows) {
    const cmlp_matrix *y = &p->data->y, *weights = &p->data->weights;
    const column_scaler *scaler = &p->net->target_scaler;
    const dense_layer *last = last_layer(p->net);
    const bool classes = has_class_indices(p->net, p->data);
    const size_t n = last->units;
    for (size_t r = 0; r < rows; r++) {
        size_t row = row_at(p->data, p->first + r);
        real *target = row_in(p->s->target, p, last, r), *weight = row_in(p->s->weight, p, last, r);
        if (classes)
            fill_one_hot(target, (size_t)(int32_t)scalar_at(y, row), n);
        else
            read_row(target, y, row);
        if (scaler->kind) rescale(target, scaler->shift, scaler->factor, n);
        if (!weights->values) continue;
        if (weights->columns == 1)
            fill(weight, (real)scalar_at(weights, row), n);
        else
            read_row(weight, weights, row);
    }
}

INLINE bool is_softmax_cross_entropy(const cmlp_network *net) {
    return last_layer(net)->traits & JOINT && !net->custom_loss && net->loss == cross_entropy_id;
}

typedef enum { SOFTMAX_CROSS_ENTROPY, OTHER_BUILT_IN, EXTENSION } loss_form;

/* Each row's loss, and its d_L, which replaces its a. `per_row` is 1 / B. */
INLINE void score_as(const pass *p, const size_t rows, real per_row, const loss_form form) {
    const dense_layer *last = last_layer(p->net);
    const layer_scratch *s = &p->s->layers[p->net->depth - 1];
    const cmlp_extension *custom = p->net->custom_loss;
    const bool joint = form == SOFTMAX_CROSS_ENTROPY || last->traits & JOINT;
    const size_t n = last->units, stride = last->stride;
    const real *z = s->z, *y = p->s->target,
               *weight = p->data->weights.values ? p->s->weight : NULL;
    real *delta = s->delta;
    for (size_t seat = p->seat, at = seat * stride; seat < p->seat + rows; seat++, at += stride) {
        if (form == EXTENSION)
            custom->loss(z + at, y + at, p->s->custom_loss + at, delta + at, n, custom->state);
        vec loss = splat(0);
        for (size_t i = at; i < at + n; i += LANES) {
            outcome o = {load(delta + i), load(z + i), joint ? splat(1) : load(s->slope + i),
                         load(y + i)};
            with_slope result = form == SOFTMAX_CROSS_ENTROPY ? softmax_cross_entropy_term(o)
                                : form == EXTENSION
                                    ? (with_slope){load(p->s->custom_loss + i), o.a * o.slope}
                                    : loss_term(p->net->loss, o);
            if (weight)
                result =
                    (with_slope){result.value * load(weight + i), result.slope * load(weight + i)};
            loss += keep_first(result.value, at + n - i, 0);
            store(delta + i, keep_first(result.slope * per_row, at + n - i, 0));
        }
        if (joint && form != SOFTMAX_CROSS_ENTROPY) through_softmax(delta + at, z + at, n);
        p->s->tallies[seat].loss = loss;
    }
}

INLINE void score(const pass *p, const size_t rows, real per_row) {
    if (is_softmax_cross_entropy(p->net))
        score_as(p, rows, per_row, SOFTMAX_CROSS_ENTROPY);
    else if (p->net->custom_loss)
        score_as(p, rows, per_row, EXTENSION);
    else
        score_as(p, rows, per_row, OTHER_BUILT_IN);
}

/* c (rows, inputs) = d_l W_l, for a batch and some of the layer's inputs. */
static void send_back(const pass *p, size_t l, span inputs, real *c, size_t c_stride) {
    const dense_layer *layer = &p->net->layers[l];
    const layer_scratch *s = &p->s->layers[l];
    product dw = {.depth = layer->units,
                  .a = row_in(s->delta, p, layer, 0),
                  .a_stride = layer->stride,
                  .a_step = 1,
                  .b = s->parameters + (1 + inputs.first) * layer->stride,
                  .b_stride = layer->stride,
                  .c = c,
                  .c_stride = c_stride};
    multiply_transposed(&dw, p->rows, inputs.count, p->worker->panel);
}

/* Some units of d_(l-1), from d_l, for a batch. */
static void propagate_batch(const pass *p, size_t l, span units) {
    const size_t stride = p->net->layers[l - 1].stride, corner = p->seat * stride + units.first;
    const layer_scratch *s = &p->s->layers[l - 1];
    real *delta = s->delta + corner, *slope = s->slope + corner;
    send_back(p, l, units, delta, stride);
    for (size_t at = 0; at < p->rows * stride; at += stride)
        for (size_t i = at; i < at + units.count; i += LANES)
            store(delta + i, load(delta + i) * load(slope + i));
}

/* One sample's sweep of layer l. Rows that are not listed get a delta of 0. */
INLINE sweep prepare_sweep(const pass *p, size_t l) {
    const dense_layer *layer = &p->net->layers[l];
    const layer_scratch *s = &p->s->layers[l];
    if (s->in_use.terms) fill(s[-1].delta, 0, layer->inputs);
    return (sweep){&s->in_use, s->delta, s[-1].slope, s[-1].delta, layer->width, layer->slot};
}

/* Adds the squares of what one sample's hidden layers give to layer `lowest` and those above. */
INLINE vec add_signal_squares(vec total, const pass *p, size_t lowest) {
    for (size_t l = larger(lowest, 1); l < p->net->depth; l++)
        total = add_whole_squares(total, p->s->layers[l - 1].z, p->net->layers[l].inputs);
    return total;
}

INLINE vec add_delta_squares(vec total, const pass *p, size_t l) {
    return add_whole_squares(total, p->s->layers[l].delta, p->net->layers[l].units);
}

/* One sample's deltas for layer `lowest` and those above. Returns their squares. */
INLINE vec backward_sample(const pass *p, size_t lowest) {
    vec squares = splat(0);
    for (size_t l = p->net->depth; l-- > lowest;) {
        squares = add_delta_squares(squares, p, l);
        if (l == lowest) break;
        sweep rows = prepare_sweep(p, l);
        sweep_rows(&rows);
    }
    return squares;
}

static const real one = 1;

/* A block of one layer's parameters. Row 0 is the biases, and is always taken alone. */
typedef struct {
    size_t layer, first, count;
    size_t column, width; /* whole vectors */
} band;

#define BAND_ROWS (16 * TILE_ROWS)

/* The product whose result is the band's gradient. */
INLINE product band_product(const pass *p, band b) {
    layer_input z = b.first ? input_of(p, b.layer) : (layer_input){&one, 0};
    return (product){.depth = p->rows,
                     .a = z.values + (b.first ? b.first - 1 : 0),
                     .a_stride = 1,
                     .a_step = z.stride,
                     .b = p->s->layers[b.layer].delta + b.column,
                     .b_stride = p->net->layers[b.layer].stride};
}

/* Sums a pass's gradient into the layer's `gradient` array, which `fresh` first clears. */
static void accumulate_band(const pass *p, band b, bool fresh) {
    const dense_layer *layer = &p->net->layers[b.layer];
    product g = band_product(p, b);
    g.c = p->s->layers[b.layer].gradient + b.first * layer->stride + b.column;
    g.start = fresh ? NULL : g.c;
    g.c_stride = g.start_stride = layer->stride;
    multiply_densely(&g, b.count, 0, b.width);
}

static void accumulate_sparse(const pass *p, bool fresh) {
    const dense_layer *layer = p->net->layers;
    real *gradient = p->s->layers->gradient + layer->stride;
    if (fresh) fill(gradient, 0, layer->inputs * layer->stride);
    for (size_t r = 0; r < p->rows; r++) {
        row_set rows = read_sparse_inputs(p, r);
        for (const term *t = rows.terms; t < rows.terms + rows.count; t++)
            add_scaled(gradient + t->index * layer->stride, t->x,
                       row_in(p->s->layers->delta, p, layer, r), layer->width);
    }
}
