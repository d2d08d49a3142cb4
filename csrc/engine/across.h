/* Batches of narrow networks, with the rows across the lanes.
 *
 * A layer of 3 or 7 units fills little of a vector. So a block of rows is transposed as it is read,
 * and stays so through all the layers: an array is (units, lanes), with a lane for each row. Every
 * lane then works, and a softmax or a loss needs no horizontal sum. The outputs have the bits that
 * forward.h gives a batch, so which of the two runs is only a matter of speed. */
#pragma once

#include "../kernels/turning.h"
#include "loss.h"

/* In vector multiply-adds. */
#define COST_OF_A_ROW 40  /* beside its products, where it has vectors of its own */
#define COST_OF_TURNING 3 /* one unit of a vector of rows */

/* Whether the pass can take this path, and would be sooner for it. Targets may be scaled only under
 * a linear output. */
INLINE bool gains_across(const pass *p) {
    const cmlp_network *net = p->net;
    if (!is_narrow(net) || is_sparse(p->data) || (net->has_dropout && p->purpose == TRAINING) ||
        (net->target_scaler.kind && !(net->last->traits & IDENTITY)))
        return false;
    size_t along = COST_OF_A_ROW,
           across = net->work + net->work / 8 + COST_OF_TURNING * net->config.inputs;
    FOR_EACH_LAYER(layer, net) {
        along += layer->inputs * padded(layer->outputs) / LANES;
        across += p->purpose == PREDICTING ? 0 : COST_OF_TURNING * layer->outputs;
    }
    return padded(p->rows) / LANES * across < p->rows * along;
}

/* The rows from `done` on that are taken together. */
INLINE pass next_rows_across(const pass *p, size_t done) {
    pass part = *p;
    part.position += done, part.row += done, part.rows = smaller(ACROSS_ROWS, p->rows - done);
    return part;
}

/* ---- Reading ---- */

/* The pass's rows of a matrix, scaled as read_scaled_row does it. Rows of a rare form go by way of
 * `rows`. Spare lanes repeat the last row. */
OUTLINE void read_across(const pass *p, const cmlp_matrix *m, const column_scaler *scaler,
                         bool fills_unknown, row_block rows, real *to) {
    const size_t n = m->columns, count = p->rows, lanes = padded(count);
    const bool doubles = REAL_BYTES == 4 && m->type == CMLP_FLOAT64 && m->column_stride == 8,
               is_direct = (doubles || is_native(m)) && !fills_unknown;
    const int64_t *subset = is_direct ? p->data->subset : NULL;
    const ptrdiff_t step = is_direct ? m->row_stride : (ptrdiff_t)(rows.stride * sizeof(real));
    scattered_rows from = {.at = !is_direct ? (char *)row_of(rows, p->row)
                                            : row_address(m, subset ? 0 : p->position),
                           .step = step,
                           .subset = subset ? subset + p->position : NULL,
                           .count = count};
    for (size_t r = p->row; !is_direct && r < p->row + count; r++) {
        read_scaled_row(row_of(rows, r), m, data_row(p, r), scaler);
        if (fills_unknown) fill_unknown(row_of(rows, r), scaler, n);
    }
    const bool scales = is_direct && scaler->is_active;
    turn_in(to, from, n, is_direct && doubles, scales ? scaler->exact_shift : NULL);
    for (size_t i = 0; scales && i < n; i++, to += lanes) {
        const real shift = doubles ? 0 : ((const real *)scaler->shift)[i],
                   error = doubles ? 0 : ((const real *)scaler->shift_error)[i],
                   factor = ((const real *)scaler->factor)[i];
        for (size_t r = 0; r < lanes; r += LANES)
            store(to + r, (load(to + r) - shift - error) * factor);
    }
}

enum { OUTPUT_SUMS = 2, OUTPUT_WEIGHTS }; /* among a worker's arrays */

/* The inputs of layer l, or for l = depth the outputs. Only two are kept at a time. */
INLINE real *values_across(const pass *p, size_t l) { return p->worker->across[l % 2]; }

/* ---- Forward ---- */

/* With `slopes`, the output layer keeps its a, for the loss. */
INLINE void forward_across(const pass *p, size_t l, const bool slopes) {
    const network_layer *layer = &p->net->layers[l];
    const layer_scratch *s = &p->s->layers[l];
    const size_t lanes = padded(p->rows);
    real *z = values_across(p, l + 1),
         *a = slopes && layer == p->net->last ? p->worker->across[OUTPUT_SUMS] : z;
    matrix_multiply_across(&layer->parameters, &s->arrays.matrix, false, values_across(p, l), a,
                           lanes);
    if (layer->traits & JOINT)
        softmax_across(a, z, slopes ? p->s->totals + p->row : NULL, layer->outputs, lanes);
    else if (slopes || !(layer->traits & IDENTITY))
        activate(layer->activation, a, z, slopes ? s->slope_across : NULL,
                 (extent){layer->outputs * lanes / LANES, LANES, LANES});
}

INLINE void note_flaws_across(const pass *p, const real *x, size_t n) {
    p->worker->flaws = add_flaws(p->worker->flaws, x, n * padded(p->rows));
}

/* As write_predictions. */
OUTLINE void write_across(const pass *p, real *out) {
    real *z = values_across(p, p->net->depth), *spare = values_across(p, p->net->depth + 1);
    const column_scaler *scaler = &p->net->target_scaler;
    const size_t n = p->net->last->outputs, lanes = padded(p->rows);
    for (size_t i = 0; scaler->is_active && !p->leaves_scaled && i < n; i++) {
        const real shift = ((const real *)scaler->shift)[i],
                   error = ((const real *)scaler->shift_error)[i],
                   factor = ((const real *)scaler->factor)[i];
        for (real *at = z + i * lanes; at < z + (i + 1) * lanes; at += LANES)
            store(at, load(at) / factor + error + shift);
    }
    note_flaws_across(p, z, n);
    if (n > 1) turn_out((row_block){spare, n}, z, n, lanes);
    copy_out(out + p->position * n, n > 1 ? spare : z, p->rows * n);
}

static void predict_across(const pass *whole, real *out) {
    NOTE_PATH(across);
    const cmlp_network *net = whole->net;
    for (size_t done = 0; done < whole->rows; done += ACROSS_ROWS) {
        const pass p = next_rows_across(whole, done);
        read_across(&p, &p.data->x, &net->input_scaler, net->config.missing, p.s->layers->arrays.x,
                    values_across(&p, 0));
        note_flaws_across(&p, values_across(&p, 0), net->config.inputs);
        for (size_t l = 0; l < net->depth; l++) forward_across(&p, l, false);
        write_across(&p, out);
    }
}

/* ---- The loss, and backward ---- */

INLINE bool can_score_across(const pass *p) {
    return p->targets == TARGETS &&
           (!(p->net->last->traits & JOINT) || is_softmax_cross_entropy(p->net));
}

INLINE bool has_outliers(const pass *p, const real *x, size_t n, const column_scaler *scaler) {
    return p->purpose == TRAINING && knows_usual_size(scaler) &&
           any_above(peaks_of(x, n * padded(p->rows)), FARTHEST_SCORE);
}

/* Also sets each row's `damping` to all that an outlier's gradient is multiplied by. */
INLINE void read_targets_across(const pass *p, real *y, real *weights) {
    const cmlp_data *data = p->data;
    const column_scaler *scaler = &p->net->target_scaler;
    const size_t n = p->net->last->outputs;
    static const column_scaler none;
    if (data->weights.values) read_across(p, &data->weights, &none, false, p->s->weight, weights);
    if (has_class_indices(p->net, data)) {
        const cmlp_matrix labels = data->y;
        const bool is_plain = !data->subset && labels.type == CMLP_INT64 && labels.row_stride == 8;
        const int64_t *plain = (const int64_t *)row_address(&labels, is_plain ? p->position : 0);
        for (size_t r = 0, rows = p->rows; is_plain && r < rows; r++)
            y[r] = (real)(int32_t)plain[r];
        for (size_t r = 0; !is_plain && r < p->rows; r++)
            y[r] = (real)(int32_t)class_at(&labels, row_at(data, p->position + r));
        return;
    }
    read_across(p, &data->y, scaler, false, p->s->target, y);
    if (!has_outliers(p, y, n, scaler)) return;
    for (size_t r = p->row; r < p->row + p->rows; r++) p->s->damping[r] = read_targets(p, r);
}

/* The loss of output j, for the vector of rows from r, and its slope by a. */
INLINE with_slope term_across(const pass *p, size_t j, size_t r, bool has_labels) {
    const cmlp_network *net = p->net;
    const size_t at = j * padded(p->rows) + r;
    const real *y = values_across(p, net->depth + 1), *factor = net->target_scaler.factor;
    outcome o = {.a = load(p->worker->across[OUTPUT_SUMS] + at),
                 .z = load(values_across(p, net->depth) + at),
                 .y = has_labels
                          ? choose(MASK(load(y + r) == splat((real)(int32_t)j)), splat(1), splat(0))
                          : load(y + at)};
    if (net->last->traits & JOINT) return softmax_cross_entropy_term(o);
    o.slope = load(p->s->last->slope_across + at);
    o.parameters =
        net->config.loss_parameter_count > 1 ? net->loss_parameters + j : net->loss_parameters;
    return built_in_term(p, o, splat(net->target_scaler.is_active ? 1 / factor[j] : 1));
}

/* As `score`, but the losses are whole, and have a lane for each row. */
INLINE void score_across(const pass *p, real per_row) {
    const cmlp_network *net = p->net;
    const size_t n = net->last->outputs, lanes = padded(p->rows),
                 weights = p->data->weights.values ? p->data->weights.columns : 0;
    real *delta = p->worker->across[OUTPUT_SUMS], *weight = p->worker->across[OUTPUT_WEIGHTS];
    const bool has_labels = has_class_indices(net, p->data);
    read_targets_across(p, values_across(p, net->depth + 1), weight);
    for (size_t r = 0; r < lanes; r += LANES) {
        const vec factor = per_row * load(p->s->damping + p->row + r);
        vec loss = net->last->traits & JOINT ? vlog(load(p->s->totals + p->row + r)) : splat(0);
        if (weights) loss *= load(weight + r);
        for (size_t j = 0, at = r; j < n; j++, at += lanes) {
            const with_slope term = term_across(p, j, r, has_labels);
            const vec own = weights ? load(weight + (weights > 1 ? at : r)) : splat(1);
            store(delta + at, keep_first(term.slope * own * factor, p->rows - r, 0));
            loss += term.value * own;
        }
        p->s->losses[(p->row + r) / LANES] = keep_first(loss, p->rows - r, 0);
    }
}

/* Gradients are made from the arrays that have a row for each sample. Returns the squares. */
INLINE vec keep_in_rows(const pass *p, row_block rows, const real *from, size_t n) {
    return turn_out(rows_from(rows, p->row), from, n, padded(p->rows));
}

/* Sets each row's `damping` too. */
INLINE void forward_and_keep(const pass *p, bool keeps) {
    const cmlp_network *net = p->net;
    const row_block x = p->s->layers->arrays.x;
    const size_t n = net->config.inputs;
    read_across(p, &p->data->x, &net->input_scaler, net->config.missing, x, values_across(p, 0));
    const bool is_suspect = has_outliers(p, values_across(p, 0), n, &net->input_scaler);
    for (size_t l = 0; l < net->depth; l++) {
        if (keeps || is_suspect)
            p->worker->x_squares += keep_in_rows(p, p->s->layers[l].arrays.x, values_across(p, l),
                                                 net->layers[l].inputs);
        forward_across(p, l, true);
    }
    fill(p->s->damping + p->row, 1, p->rows);
    for (size_t r = p->row; is_suspect && r < p->row + p->rows; r++)
        survey_inputs(p, r, row_of(x, r), n);
}

/* Of the slopes, an optimizer is shown only the last row's. */
INLINE void backward_across(const pass *p, size_t lowest) {
    const size_t lanes = padded(p->rows);
    real *delta = p->worker->across[OUTPUT_SUMS];
    for (size_t l = p->net->depth; l-- > lowest;) {
        const network_layer *layer = &p->net->layers[l];
        const layer_scratch *s = &p->s->layers[l];
        p->worker->delta_squares += keep_in_rows(p, s->arrays.delta, delta, layer->outputs);
        if (l == lowest) break;
        matrix_multiply_across(&layer->parameters, &s->arrays.matrix, true, delta,
                               values_across(p, l), lanes);
        const real *slope = s[-1].slope_across;
        multiply_by(delta = values_across(p, l), slope, layer->inputs * lanes);
        real *last_slopes = row_of(s[-1].slope, p->row + p->rows - 1);
        for (size_t j = 0; j < layer->inputs; j++) last_slopes[j] = slope[j * lanes + p->rows - 1];
    }
}

/* All of a chunk's passes, with deltas down to layer `lowest`. */
OUTLINE void differentiate_across(const pass *whole, real per_row, size_t lowest,
                                  real *predictions) {
    NOTE_PATH(across_and_back);
    for (size_t done = 0; done < whole->rows; done += ACROSS_ROWS) {
        const pass p = next_rows_across(whole, done);
        forward_and_keep(&p, lowest < p.net->depth);
        score_across(&p, per_row);
        if (predictions) write_across(&p, predictions);
        backward_across(&p, lowest);
    }
}
