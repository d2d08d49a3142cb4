/* For an optimizer that steps alone: its step from one sample, and how sure it is of a prediction.
 */
#pragma once

#include "step.h"

OUTLINE vec forward_alone(const pass *p) { return forward_sample(p, p->net->depth, false); }

OUTLINE vec backward_alone(const pass *p, size_t lowest) {
    return backward_sample(p, lowest, false);
}

/* The first layer's inputs. Sparse ones are spread out in `space`, unless the layer is wide. */
OUTLINE input_vector first_inputs(const pass *p, real space[WIDEST_PAIRED]) {
    const size_t n = p->net->config.inputs;
    const sparse_vector *x = &p->worker->own.matrix.sparse;
    if (!is_sparse(p->data)) return (input_vector){p->s->layers->arrays.x.at, NULL, n, 1};
    if (n > WIDEST_PAIRED) return (input_vector){x->values, x->indices, x->count, 1};
    fill(space, 0, n);
    for (size_t k = 0; k < x->count; k++) space[x->indices[k]] = x->values[k];
    return (input_vector){space, NULL, n, 1};
}

/* With a link, the deltas are those of scaled errors, by scaled sums. The rest must match them. */
OUTLINE void scale_linked_sample(const pass *p) {
    const column_scaler *scaler = &p->net->target_scaler;
    const scratch *s = p->s;
    const size_t n = p->net->last->outputs;
    add_scaled(row_of(s->spare, 0), -1, scaler->sum_shift, n);
    multiply_by(row_of(s->spare, 1), scaler->factor, n);
    multiply_by(s->target.at, scaler->factor, n);
    multiply_by(s->last->slope.at, scaler->factor, n);
    multiply_by(s->last->slope.at, scaler->sum_unit, n);
}

/* The sums are kept aside, as the deltas replace them, and so are the outputs, which are unscaled
 * in place. Returns the squares of the inputs. */
OUTLINE vec score_alone(const pass *p) {
    const scratch *s = p->s;
    const vec x_squares = forward_alone(p);
    for (size_t i = 0; i < p->net->last->outputs; i += LANES) {
        store(row_of(s->spare, 0) + i, load(s->last->arrays.a.at + i));
        store(row_of(s->spare, 1) + i, load(s->last->z.at + i));
    }
    s->last->delta_squares = score(p, 1, true);
    if (RARELY(p->net->target_scaler.link)) scale_linked_sample(p);
    return x_squares;
}

static void score_again(const seen_sample *sample) { score_alone(sample->pass); }

/* `is_reported`: whether the row's loss and prediction are the call's. */
OUTLINE cmlp_status learn_row_alone(stepper *t, size_t position, uint64_t number,
                                    bool is_reported) {
    cmlp_network *net = t->net;
    pass *p = &t->run.chunk;
    const scratch *s = p->s;
    real *predictions = is_reported ? t->run.predictions : NULL;
    p->position = position, p->rows = 1, p->sample = number;

    const vec x_squares = score_alone(p);
    if (is_reported) add_sample_loss(&t->run.loss, p);
    if (predictions) write_predictions(p, predictions, true);
    const vec delta_squares = s->last->delta_squares + backward_alone(p, net->frozen);
    if (!is_safe_sample(t, sum_lanes(x_squares), sum_lanes(delta_squares)) ||
        (predictions && collect_flaws(p->s)))
        return CMLP_DIVERGED;
    if (net->frozen == net->depth) return CMLP_OK;

    real space[WIDEST_PAIRED];
    const optimizer_kind *kind = kind_of_optimizer(&net->optimizer);
    const seen_sample sample = {.inputs = first_inputs(p, space),
                                .sums = row_of(s->spare, 0),
                                .outputs = row_of(s->spare, 1),
                                .targets = s->target.at,
                                .weights = p->data->weights.values ? s->weight.at : NULL,
                                .damping = *s->damping,
                                .loss = net->loss,
                                .parameters = net->loss_parameters,
                                .score_again = score_again,
                                .pass = p};
    weight_update u;
    start_update(&u, net, &t->run, 1, kind, true, false);
    if (!kind->step_alone(&u, &sample)) return CMLP_DIVERGED;
    finish_update(&u, kind);
    return CMLP_OK;
}

/* A batch is scored, and found safe, as a whole. Its rows are then learned in turn, but for any
 * that those before it have made unsafe. */
OUTLINE cmlp_status learn_alone(stepper *t, size_t first, size_t rows) {
    const uint64_t samples = t->net->samples;
    if (!HAS_BATCHES || rows == 1) return learn_row_alone(t, first, samples, true);
    TRY(score_batch(t, first, rows));
    if (collect_flaws(t->run.chunk.s)) return CMLP_DIVERGED;
    assign_workers(t->net, t->run.chunk.s, 1, 1);
    for (size_t r = 0; r < rows; r++) learn_row_alone(t, first + r, samples + r, false);
    return CMLP_OK;
}

/* ---- How sure it is. Both follow a row's forward pass ---- */

INLINE double doubt_of(const pass *p, size_t l, const input_vector *first) {
    const network_optimizer *o = &p->net->optimizer;
    const input_vector x = inputs_of(p->net->layers, p->s->layers, l, first);
    return greater(kind_of_optimizer(o)->doubt(o, l, &p->s->layers[l], &x), 0);
}

/* A hidden layer's doubt reaches an output's sum as far as that sum's gradient reaches back. */
static void write_deviations(const pass *p, const input_vector *first, double *out) {
    const cmlp_network *net = p->net;
    const size_t last = net->depth - 1, n = net->last->outputs;
    layer_scratch *layers = p->s->layers;
    const double own = doubt_of(p, last, first);
    for (size_t l = net->frozen; l < last; l++) layers[l].notes[0] = (real)doubt_of(p, l, first);
    for (size_t j = 0; j < n; j++) {
        double variance = own * kind_of_optimizer(&net->optimizer)->noise(&net->optimizer, j);
        for (size_t i = 0; i < n; i += LANES)
            store(layers[last].arrays.delta.at + i, one_hot(j, i));
        backward_alone(p, net->frozen);
        for (size_t l = net->frozen; l < last; l++)
            variance += (double)layers[l].notes[0] * sum_lanes(layers[l].delta_squares);
        out[j] = sqrt(variance) / cmlp_folded_scale(&net->target_scaler, j).factor;
    }
}

static void write_intervals(const pass *p, const input_vector *first, double coverage, double *low,
                            double *high) {
    const cmlp_network *net = p->net;
    const network_optimizer *o = &net->optimizer;
    const double doubt = doubt_of(p, net->depth - 1, first);
    for (size_t j = 0; j < net->last->outputs; j++) {
        const affine scale = cmlp_scale_of(&net->target_scaler, j);
        const double margin = kind_of_optimizer(o)->margin(o, j, coverage, doubt);
        low[j] = (p->s->last->z.at[j] - margin) / scale.factor + scale.shift;
        high[j] = (p->s->last->z.at[j] + margin) / scale.factor + scale.shift;
    }
}

static cmlp_status find_uncertainty(const cmlp_network *net, request *call) {
    const size_t n = net->last->outputs;
    TRY(check_data(net, call));
    pass p = start_pass(net, call, DIFFERENTIATING);
    for (double *out = call->out; p.position < call->rows; p.position++, out += n) {
        real space[WIDEST_PAIRED];
        const vec squares = forward_alone(&p);
        const input_vector first = first_inputs(&p, space);
        bool is_sound = isfinite(sum_lanes(squares)) && all_finite(p.s->last->z.at, n);
        if (call->highs)
            write_intervals(&p, &first, call->coverage, out, call->highs + p.position * n);
        else
            write_deviations(&p, &first, out);
        for (size_t j = 0; j < n; j++) is_sound &= out[j] == out[j];
        if (!is_sound) return fail(call->workspace, CMLP_OVERFLOW, p.position, 0, 0);
        TRY(poll_caller(call->workspace, 1 + n, net->work));
    }
    return CMLP_OK;
}
