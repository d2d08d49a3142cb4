/* The forward pass: a_l = W_l z_(l-1) + b_l;  z_l = f_l(a_l).
 *
 * `single` is a compile-time constant. One sample reads the layers' rows as they are, lagging or
 * not, and skips those whose input is 0. A batch uses matrix products on up-to-date parameters. */
#pragma once

#include "../kernels/activations.h"
#include "../kernels/statistics.h"
#include "../random.h"
#include "backlog.h"
#include "read.h"

/* Some consecutive rows of the data on their way through the network. */
typedef struct {
    const cmlp_network *net;
    scratch *s;
    const cmlp_data *data;
    worker_scratch *worker;
    size_t first, rows; /* positions in the data */
    size_t seat;        /* the first of their rows in the scratch arrays */
    bool slopes;        /* whether a backward pass follows */
    bool dropout;
    uint64_t sample;      /* for dropout: how many samples were trained on before these */
    const real *products; /* if not NULL, this sample's x W and x V, found ahead of time */
} pass;

/* Some of a layer's units. `first` is a whole number of vectors. */
typedef struct {
    size_t first, count;
} span;

INLINE span all_units(const dense_layer *layer) { return (span){0, layer->units}; }

INLINE real *input_row(const pass *p, size_t r) {
    return p->worker->input + (p->seat + r) * p->s->input_stride;
}

/* Row r of the pass in one of a layer's scratch arrays. */
INLINE real *row_in(real *array, const pass *p, const dense_layer *layer, size_t r) {
    return array + (p->seat + r) * layer->stride;
}

typedef struct {
    const real *values;
    size_t stride;
} layer_input;

INLINE layer_input input_of(const pass *p, size_t l) {
    if (l == 0) return (layer_input){input_row(p, 0), p->s->input_stride};
    const dense_layer *below = &p->net->layers[l - 1];
    return (layer_input){row_in(p->s->layers[l - 1].z, p, below, 0), below->stride};
}

INLINE term *terms_of(const pass *p, size_t l) {
    return l ? p->s->layers[l].terms : p->worker->terms;
}
INLINE drift *spill_of(const pass *p, size_t l) {
    return l ? p->s->layers[l].spill : p->worker->spill;
}

/* Reads all the rows. For those in [from, to) it also sums the squares, or else notes any flaw. */
INLINE void read_dense_inputs(const pass *p, size_t from, size_t to, const bool single) {
    const column_scaler *scaler = &p->net->input_scaler;
    const size_t n = p->data->x.columns;
    for (size_t r = 0; r < (single ? 1 : p->rows); r++) {
        real *x = input_row(p, r);
        prefetch_rows(p->data, p->first + r + (single ? 1 : 4));
        read_row(x, &p->data->x, row_at(p->data, p->first + r));
        if (scaler->kind) rescale(x, scaler->shift, scaler->factor, n);
        if (r < from || r >= to) continue;
        if (p->slopes)
            p->s->tallies[p->seat + r].input_square = add_whole_squares(splat(0), x, n);
        else
            p->worker->flaws = add_flaws(p->worker->flaws, x, padded(n));
    }
}

/* The scaled non-zeros of row r, linked to their rows of the first layer. */
OUTLINE row_set read_sparse_inputs(const pass *p, size_t r) {
    term *terms = p->worker->terms;
    size_t count =
        read_sparse_row(terms, p->s->plan.nonzeros, &p->data->x, row_at(p->data, p->first + r));
    const real *factor = p->net->input_scaler.factor;
    real square = 0;
    for (term *t = terms; t < terms + count; t++) {
        if (factor) t->x *= factor[t->index];
        square += t->x * t->x;
    }
    p->s->tallies[p->seat + r].input_square = keep_first(splat(square), 1, 0);
    return (row_set){
        .count = count,
        .terms = link_terms(p->net, p->net->layers, terms, count, p->worker->spill, NULL, NULL)};
}

/* Narrower rows cost less to multiply than to keep track of. */
#define NARROWEST_LISTED_ROW (5 * LANES)

/* The rows of layer l that one dense sample needs: its non-zeros, if skipping the rest pays. */
OUTLINE void select_rows(const pass *p, size_t l, row_set *rows) {
    const dense_layer *layer = &p->net->layers[l];
    uint32_t *indices = l ? p->s->hidden_indices : p->s->input_indices;
    size_t count = list_nonzeros(indices, rows->x, rows->count);
    bool lags_apart = layer->clock && (l || !p->net->backlog.count);
    if (!lags_apart && 4 * count > 3 * rows->count) return;
    rows->count = count;
    if (lags_apart || l)
        rows->terms =
            link_terms(p->net, layer, terms_of(p, l), count, spill_of(p, l), indices, rows->x);
    else
        rows->indices = indices;
}

INLINE void weigh_sample(const pass *p, size_t l, real *a) {
    const dense_layer *layer = &p->net->layers[l];
    row_set *rows = &p->s->layers[l].in_use;
    /* Field by field: GCC would copy a literal through the stack, and stall on reading it back. */
    rows->count = layer->inputs, rows->x = input_of(p, l).values;
    rows->w = weights_of(layer), rows->stride = layer->stride;
    rows->indices = NULL, rows->terms = NULL;
    bool has_zeros = l == 0 || layer[-1].traits & FLAT_AT_ZERO;
    if (!layer->clock && !(has_zeros && layer->width >= NARROWEST_LISTED_ROW)) {
        combine_all_rows(rows, biases_of(layer), a, layer->width);
        return;
    }
    select_rows(p, l, rows);
    if (l || !p->net->backlog.count) {
        combine_rows(rows, biases_of(layer), a, layer->width);
        return;
    }
    real *products = p->s->products;
    if (!p->products)
        combine_pair(rows, layer->slot, products, products + layer->stride, layer->width);
    weigh_with_backlog(p->net, rows, p->products ? p->products : products, a);
}

OUTLINE void weigh_sparse_inputs(const pass *p, real *a, const bool single) {
    const dense_layer *first = p->net->layers;
    for (size_t r = 0; r < p->rows; r++, a += first->stride) {
        row_set rows = read_sparse_inputs(p, r);
        combine_rows(&rows, biases_of(first), a, first->width);
        if (p->net->backlog.count) add_backlog(p->net, &rows, a);
        if (single) p->s->layers->in_use = rows;
    }
}

/* The rows after the pass's own, if they lie in one piece. Shuffled ones go by prefetch_rows. */
INLINE upcoming_bytes upcoming_inputs(const pass *p) {
    const cmlp_matrix *x = &p->data->x;
    size_t next = p->first + p->rows;
    bool packed = x->column_stride > 0 && x->row_stride == x->column_stride * (ptrdiff_t)x->columns;
    if (p->data->subset || x->starts || !packed) return (upcoming_bytes){x->values, x->values};
    return (upcoming_bytes){row_address(x, next), row_address(x, smaller(next + p->rows, x->rows))};
}

INLINE void weigh_batch(const pass *p, size_t l, span units, real *a) {
    const dense_layer *layer = &p->net->layers[l];
    const real *biases = p->s->layers[l].parameters + units.first;
    upcoming_bytes upcoming = upcoming_inputs(p);
    layer_input z = input_of(p, l);
    product zw = {.depth = layer->inputs,
                  .a = z.values,
                  .a_stride = z.stride,
                  .a_step = 1,
                  .b = biases + layer->stride,
                  .b_stride = layer->stride,
                  .start = biases,
                  .c = a,
                  .c_stride = layer->stride,
                  .upcoming = l ? NULL : &upcoming};
    multiply(&zw, p->rows, padded(units.count));
}

OUTLINE void activate_custom(const cmlp_extension *custom, const real *a, real *z, real *slope,
                             extent block) {
    for (size_t at = 0; at < block.rows * block.stride; at += block.stride) {
        custom->activation(a + at, z + at, block.width, custom->state);
        if (slope) custom->slope(a + at, z + at, slope + at, block.width, custom->state);
    }
}

OUTLINE void drop_out(const pass *p, size_t l, span units, real *z, real *slope) {
    const dense_layer *layer = &p->net->layers[l];
    uint64_t stream = random_stream(p->net->config.seed, FOR_DROPOUT, l);
    for (size_t r = 0; r < p->rows; r++)
        drop_units(z + r * layer->stride, slope + r * layer->stride, units.first, units.count,
                   layer->dropout, random_at(stream, p->sample + r));
}

/* Only a batch of dense rows can take some of the units. The last layer's a is left in its `delta`
 * array, for the loss, and a softmax is left to finish_output. */
INLINE void forward_layer(const pass *p, size_t l, span units, const bool single) {
    const dense_layer *layer = &p->net->layers[l];
    const layer_scratch *s = &p->s->layers[l];
    const size_t at = p->seat * layer->stride + units.first;
    real *z = s->z + at, *slope = p->slopes ? s->slope + at : NULL;
    real *a = layer->custom || l + 1 == p->net->depth ? s->delta + at : z;
    if (l == 0 && p->data->x.starts)
        weigh_sparse_inputs(p, a, single);
    else if (single)
        weigh_sample(p, l, a);
    else
        weigh_batch(p, l, units, a);

    extent block = {single ? 1 : p->rows, units.count, layer->stride};
    if (layer->custom)
        activate_custom(layer->custom, a, z, slope, block);
    else
        activate(layer->activation, a, z, slope, block);
    if (p->dropout && layer->dropout > 0) drop_out(p, l, units, z, slope);
}

OUTLINE void forward_batch_layer(const pass *p, size_t l, span units) {
    forward_layer(p, l, units, false);
}

INLINE void finish_output(const pass *p, const size_t rows) {
    const dense_layer *last = last_layer(p->net);
    const layer_scratch *s = &p->s->layers[p->net->depth - 1];
    if (last->traits & JOINT)
        softmax(row_in(s->delta, p, last, 0), row_in(s->z, p, last, 0), p->s->totals + p->seat,
                (extent){rows, last->units, last->stride});
}

/* Runs the first `depth` layers. */
INLINE void forward(const pass *p, size_t depth, const bool single) {
    if (!p->data->x.starts) read_dense_inputs(p, 0, single ? 1 : p->rows, single);
    for (size_t l = 0; l < depth; l++) {
        if (single)
            forward_layer(p, l, all_units(&p->net->layers[l]), true);
        else
            forward_batch_layer(p, l, all_units(&p->net->layers[l]));
    }
    if (depth == p->net->depth) finish_output(p, single ? 1 : p->rows);
}

OUTLINE void forward_batch(const pass *p, size_t depth) { forward(p, depth, false); }

/* Row r of the output, after forward, in the user's units. Overwrites it. */
INLINE void write_prediction(const pass *p, size_t r, real *out) {
    const dense_layer *last = last_layer(p->net);
    const column_scaler *scaler = &p->net->target_scaler;
    real *z = row_in(p->s->layers[p->net->depth - 1].z, p, last, r);
    if (scaler->kind) unscale(z, scaler->shift, scaler->factor, last->units);
    copy_out(out + (p->first + r) * last->units, z, last->units);
}
