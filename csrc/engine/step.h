/* One step of training. It first reads (forward, loss, backward), then decides, and only then
 * writes, so one that fails leaves no trace. Start at learn_sample or learn_batch. */
#pragma once

#include "sweep.h"

typedef struct {
    cmlp_network *net;
    batch_run run;
    bool is_usual;        /* see pass.h */
    bool has_extras;      /* stored gradients, dLoss/dx or a decay that overshoots */
    bool has_extra_risks; /* those, or predictions that must be unscaled */
    bool sweeps;
} stepper;

/* No entry of the gradient exceeds sqrt(x * delta), by Cauchy and Schwarz. NaN fails too. An
 * optimizer that shapes a batch's gradient may take its sum, and not its mean. */
INLINE bool is_safe(const stepper *t, square_sums squares, double rows) {
    const double summed = kind_of_optimizer(&t->net->optimizer)->shape_stored ? rows * rows : 1;
    return (squares.x + rows) * squares.delta * summed <= t->net->optimizer.rate.gradient_limit &&
           isfinite(t->run.loss.sum);
}

/* The same for one sample. Nearly always a float can tell. */
INLINE bool is_safe_sample(const stepper *t, real x_squares, real delta_squares) {
    if ((x_squares + 1) * delta_squares <= t->net->optimizer.rate.quick_limit)
        return isfinite(t->run.loss.sum);
    return is_safe(t, (square_sums){x_squares, delta_squares}, 1);
}

/* What that bound does not cover: a user's layer, a decay that overshoots, and results that are
 * handed back. */
OUTLINE bool are_extras_safe(const stepper *t, double rows) {
    const cmlp_network *net = t->net;
    bool safe = !collect_flaws(t->run.chunk.s);
    for (size_t l = net->frozen; l < net->depth; l++) {
        const matrix *m = &net->layers[l].parameters;
        if (HAS_EXTENSIONS && m->units && net->layers[l].extension)
            safe &= matrix_gradient_squares(m, &t->run.chunk.s->layers[l].arrays.matrix) * rows *
                        rows <=
                    t->net->optimizer.rate.gradient_limit;
        if (m->units && net->optimizer.rate.overshoots)
            safe &= can_decay(&net->optimizer,
                              matrix_largest_weight(m) * greater(1, net->optimizer.rate.now),
                              net->config.weight_decay);
    }
    return safe;
}

/* The part of a sample's step that few calls need, after its deltas are known. */
OUTLINE void gather_extras(stepper *t) {
    batch_run *run = &t->run;
    run->adds = false;
    assign_workers(t->net, run->chunk.s, 1, 1);
    if (run->input_gradients) {
        matrix_expose(&t->net->layers->parameters, &run->chunk.s->layers->arrays.matrix, true);
        write_input_gradients(&run->chunk, 1, run->input_gradients, true);
    }
    store_gradients(run, true);
}

/* Such a decay makes idle steps unstable, and dLoss/dx needs every line of the first layer. */
OUTLINE void settle_unusual_layers(const stepper *t) {
    FOR_EACH_LAYER(layer, t->net)
    if (t->net->optimizer.rate.overshoots || (layer == t->net->layers && t->run.input_gradients))
        matrix_settle(&layer->parameters);
}

/* Given all the deltas, and that their bound is safe. */
INLINE cmlp_status update_weights(stepper *t, size_t rows, const optimizer_kind *kind,
                                  const bool single, const bool usual) {
    cmlp_network *net = t->net;
    if (RARELY(t->has_extra_risks) && !are_extras_safe(t, (double)rows)) return CMLP_DIVERGED;
    if (UNUSUALLY(net->frozen == net->depth)) return CMLP_OK;
    weight_update u;
    start_update(&u, net, &t->run, rows, kind, single, usual);
    if (UNUSUALLY(kind->step_all)) {
        if (!kind->step_all(&u)) return CMLP_DIVERGED;
    } else if (single) {
        update_from_sample(&u, &t->run, kind, usual);
    } else {
        update_from_batch(&u, &t->run);
    }
    finish_update(&u, kind);
    forget_norms(net);
    if (UNUSUALLY(t->has_extras)) settle_unusual_layers(t);
    return CMLP_OK;
}

/* Takes the step as a sweep, if the deltas below the output layer's are sure to be safe. */
OUTLINE bool try_to_sweep(stepper *t, vec x_squares, vec top_squares) {
    cmlp_network *net = t->net;
    if (net->optimizer.rate.now != net->optimizer.rate.adopted) return false;
    square_sums squares = {sum_lanes(x_squares), bound_deltas(net, sum_lanes(top_squares))};
    if (!is_safe(t, squares, 1)) {
        if (net->samples % STEPS_BETWEEN_MEASUREMENTS) return false;
        measure_norms(net);
        squares.delta = bound_deltas(net, sum_lanes(top_squares));
        if (!is_safe(t, squares, 1)) return false;
    }
    sweep(net, &t->run);
    return true;
}

/* What `score` gives for the usual regression, a squared error of linear outputs in one vector. */
INLINE vec score_usually(const pass *p) {
    const cmlp_network *net = p->net;
    const size_t n = net->last->outputs;
    if (net->loss != squared_error_id || !(net->last->traits & IDENTITY) || n > LANES ||
        p->targets != TARGETS || p->data->weights.values)
        return score(p, 1, true);
    const real factor = read_targets(p, 0);
    const vec error = load(p->s->last->arrays.a.at) - load(p->s->target.at), delta = error * factor;
    const vec seen = hides_target_scale(net)
                         ? keep_first(error * (1 / load(net->target_scaler.factor)), n, 0)
                         : error;
    *p->s->losses = seen * seen * (real)0.5;
    store(p->s->last->arrays.delta.at, delta);
    return delta * delta;
}

INLINE cmlp_status learn_sample(stepper *t, size_t position, const bool usual) {
    cmlp_network *net = t->net;
    batch_run *run = &t->run;
    pass *p = &run->chunk;
    if (usual) NOTE_PATH(usual_step);
    p->position = position, p->rows = 1, p->sample = net->samples;

    const vec x_squares = forward_sample(p, net->depth, usual);
    vec delta_squares = p->s->last->delta_squares = usual ? score_usually(p) : score(p, 1, true);
    add_sample_loss(&run->loss, p);
    if (RARELY(run->predictions)) write_predictions(p, run->predictions, true);
    if (LANES > 1 && RARELY(t->sweeps) && try_to_sweep(t, x_squares, delta_squares)) return CMLP_OK;
    delta_squares += backward_sample(p, usual || run->input_gradients ? 0 : net->frozen, usual);
    if (UNUSUALLY(t->has_extras)) gather_extras(t);

    real sums[4];
    sum_four(sums, x_squares, delta_squares, splat(0), splat(0));
    if (RARELY(!is_safe_sample(t, sums[0], sums[1]))) return CMLP_DIVERGED;
    const optimizer_kind *kind = kind_of_optimizer(&net->optimizer);
    if (usual && LANES > 1 && kind == USUAL_OPTIMIZER)
        return update_weights(t, 1, USUAL_OPTIMIZER, true, true);
    if (usual && LANES > 1 && kind == &plain_sgd)
        return update_weights(t, 1, &plain_sgd, true, true);
    return update_weights(t, 1, kind, true, usual);
}

OUTLINE cmlp_status learn_any_sample(stepper *t, size_t position) {
    return learn_sample(t, position, false);
}

/* Finds all its deltas, and whether they are safe. */
OUTLINE cmlp_status score_batch(stepper *t, size_t first, size_t rows) {
    square_sums squares = {0};
    expose_parameters(t->net, t->run.chunk.s, false);
    TRY(run_batch(&t->run, first, rows, &squares));
    return is_safe(t, squares, (double)rows) ? CMLP_OK : CMLP_DIVERGED;
}

OUTLINE cmlp_status learn_batch(stepper *t, size_t first, size_t rows) {
    TRY(score_batch(t, first, rows));
    return update_weights(t, rows, kind_of_optimizer(&t->net->optimizer), false, false);
}
