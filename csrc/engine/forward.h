/* The forward pass:  a_l = layer l of z_(l-1);  z_l = f_l(a_l). */
#pragma once

#include "../base/random.h"
#include "../kernels/dropout.h"
#include "../kernels/softmax.h"
#include "read.h"

/* An extension writes exactly n numbers. */
INLINE void clear_padding(real *x, size_t n) {
    const size_t last = padded(n) - LANES;
    store(x + last, keep_first(load(x + last), n - last, 0));
}

OUTLINE vec activate_custom(const cmlp_extension *custom, const layer_scratch *s, region part,
                            bool slopes) {
    for (size_t r = part.row; r < part.row + part.rows; r++) {
        real *a = row_of(s->arrays.a, r), *z = row_of(s->z, r);
        CALL_EXTENSION(custom, activation, a, z, part.columns);
        if (slopes) CALL_EXTENSION(custom, slope, a, z, row_of(s->slope, r), part.columns);
        clear_padding(z, part.columns);
    }
    return squares_in(s->z, part);
}

OUTLINE vec drop_out(const pass *p, size_t l, region part) {
    const layer_scratch *s = &p->s->layers[l];
    const uint64_t stream = random_stream(p->net->config.seed, FOR_DROPOUT, l);
    for (size_t r = part.row; r < part.row + part.rows; r++)
        drop_units(row_of(s->z, r) + part.column, row_of(s->slope, r) + part.column, part.column,
                   part.columns, p->net->layers[l].settings->dropout,
                   random_at(stream, p->sample + r - p->row));
    return squares_in(s->z, part);
}

/* Part of z_l from a_l. Returns its squares. A softmax is left to finish_output. */
INLINE vec activate_layer(const pass *p, const network_layer *layer, const layer_scratch *s,
                          region part, const bool usual) {
    const bool slopes = usual || p->purpose != PREDICTING;
    const vec squares =
        UNUSUALLY(HAS_EXTENSIONS && layer->custom_activation)
            ? activate_custom(layer->custom_activation, s, part, slopes)
            : activate(layer->activation, corner_of(s->arrays.a, part), corner_of(s->z, part),
                       slopes ? corner_of(s->slope, part) : NULL,
                       (extent){part.rows, part.columns, s->z.stride});
    if (!UNUSUALLY(layer->drops && p->purpose == TRAINING)) return squares;
    return drop_out(p, (size_t)(layer - p->net->layers), part);
}

/* The output layer's sums were scaled, so its activation is taken again, of the user's. In
 * training, an exponential stops short of overflow. */
OUTLINE void unscale_sums(const pass *p, const bool single) {
    const column_scaler *scaler = &p->net->target_scaler;
    const region part = all_of(p, p->net->last->outputs, single);
    const vec limit =
        splat(scaler->link == LOG_LINK && p->purpose == TRAINING ? FARTHEST_SCORE : INFINITY);
    for (size_t r = part.row; r < part.row + part.rows; r++)
        for (size_t i = 0; i < part.columns; i += LANES) {
            real *a = row_of(p->s->last->arrays.a, r) + i;
            store(a, vmin(limit, load(a) * load((const real *)scaler->sum_unit + i)) +
                         load((const real *)scaler->sum_shift + i));
        }
    activate_layer(p, p->net->last, p->s->last, part, false);
}

/* A softmax leaves its lowered a where it was, for the loss. */
INLINE void finish_output(const pass *p, const bool single) {
    const network_layer *last = p->net->last;
    const layer_scratch *s = p->s->last;
    if (RARELY(p->net->target_scaler.link)) unscale_sums(p, single);
    if (!(last->traits & JOINT)) return;
    if (single)
        *p->s->totals = softmax(s->arrays.a.at, s->z.at, last->outputs);
    else
        softmax_rows(row_of(s->arrays.a, p->row), row_of(s->z, p->row), p->s->totals + p->row,
                     (extent){p->rows, last->outputs, s->z.stride});
}

/* One sample through the first `depth` layers. Returns the squares of all their inputs. */
INLINE vec forward_sample(const pass *p, size_t depth, const bool usual) {
    const network_layer *layer = p->net->layers, *end = layer + depth;
    layer_scratch *s = p->s->layers;
    vec squares = read_sample(p, usual), total = splat(0);
    for (; layer < end; layer++, s++) {
        const region part = all_of(p, layer->outputs, true);
        total += s->x_squares = squares;
        vec first = splat(0);
        if (UNUSUALLY(layer->kind != DENSE_KIND))
            kind_of(layer)->forward(layer, &s->arrays, part, &p->worker->own);
        else
            first = matrix_multiply_sample(&layer->parameters, &s->arrays.matrix, s->arrays.x.at,
                                           s->arrays.a.at, &p->worker->own.matrix, usual);
        if (usual && layer->activation == relu_id)
            squares =
                map_padded(relu_unit, first, s->arrays.a.at, s->z.at, s->slope.at, part.columns);
        else if (usual && layer->activation == linear_id)
            squares =
                map_padded(linear_unit, first, s->arrays.a.at, s->z.at, s->slope.at, part.columns);
        else
            squares = activate_layer(p, layer, s, part, usual);
    }
    if (depth == p->net->depth) finish_output(p, true);
    return total;
}

/* A batch through part of layer l. */
OUTLINE void forward_layer(const pass *p, size_t l, region part) {
    const network_layer *layer = &p->net->layers[l];
    layer_scratch *s = &p->s->layers[l];
    worker_scratch *worker = p->worker;
    if (l == 0) worker->own.matrix.source = p, worker->own.matrix.upcoming = upcoming_inputs(p);
    kind_of(layer)->forward(layer, &s->arrays, part, &worker->own);
    worker->own.matrix.upcoming = (upcoming_bytes){0};
    const vec squares = activate_layer(p, layer, s, part, false);
    if (l + 1 < p->net->depth) worker->x_squares += squares;
}

/* A batch through the first `depth` layers, by one worker. */
static void forward_batch(const pass *p, size_t depth) {
    read_batch(p);
    for (size_t l = 0; l < depth; l++)
        forward_layer(p, l, all_of(p, p->net->layers[l].outputs, false));
    if (depth == p->net->depth) finish_output(p, false);
}

/* Copies the pass's outputs to their rows of `out`, in the user's units, and notes any that is not
 * finite. Overwrites them. */
INLINE void write_predictions(const pass *p, real *out, const bool single) {
    const size_t n = p->net->last->outputs, rows = row_count(p, single);
    const column_scaler *scaler = &p->net->target_scaler;
    const row_block outputs = rows_from(p->s->last->z, first_row(p, single));
    const size_t last = (n - 1) / LANES * LANES;
    vec_bits flaws = p->worker->flaws;
    out += p->position * n;
    for (size_t r = 0; scales_outputs(scaler) && !p->leaves_scaled && r < rows; r++)
        unscale(row_of(outputs, r), scaler, n);
    for (size_t r = 0; r < rows; r++, out += n) {
        const real *z = row_of(outputs, r);
        for (size_t i = 0; i < last; i += LANES) {
            store(out + i, load(z + i));
            flaws |= to_bits(load(z + i) - load(z + i));
        }
        store_first(out + last, load(z + last), n - last);
        flaws |= to_bits(load(z + last) - load(z + last));
    }
    p->worker->flaws = flaws;
}

/* Whether any worker noted a value that is not finite. Clears the notes. */
INLINE bool collect_flaws(scratch *s) {
    vec_bits flaws = {0};
    for (worker_scratch *w = s->workers; w < s->workers + s->plan.workers; w++) {
        flaws |= w->flaws;
        w->flaws = (vec_bits){0};
    }
    return !is_flawless(flaws);
}
