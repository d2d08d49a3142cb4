/* The training loop. A step first reads (forward, loss, backward), then decides, and only then
 * writes, so one that fails leaves no trace. Start at learn_sample or learn_batch. */
#pragma once

#include "infer.h"
#include "lookahead.h"
#include "sweep.h"

typedef struct {
    cmlp_network *net;
    request *call;
    batch_run run;
    double limit; /* on the square of a gradient */
    column_scaler *learners[2];
    size_t learner_count;
    bool observes_slices;
    bool prepares, always_prepares; /* whether anything must be done before a step */
    bool has_extras; /* whether anything but a built-in step on dense layers is asked */
    bool is_usual;   /* see pass.h */
    bool has_extra_risks, sweeps, looks_ahead;
    lookahead ahead;
} trainer;

/* Adam's steps are bounded, so its gradient only has to be finite. Adaptive SGD adds up squares. */
INLINE double gradient_limit(const cmlp_network *net) {
    const double rate = present_rate(net), single_precision = REAL_TYPE == CMLP_FLOAT32;
    if (net->optimizer == ADAM && single_precision) return 1e72;
    const double limit = largest_step(REAL_TYPE) * (1 - net->config.momentum);
    if (net->optimizer == ADAPTIVE_SGD) return limit * limit * 1e-4;
    return rate > 1 ? limit * limit / (rate * rate) : limit * limit;
}

/* A decay this strong overshoots 0, and weights may grow by it. */
INLINE bool overshoots(const cmlp_network *net) {
    return net->optimizer == PLAIN_SGD && present_rate(net) * net->config.weight_decay > 1;
}

/* No entry of the gradient exceeds sqrt(x * delta), by Cauchy and Schwarz. NaN fails too. */
INLINE bool is_safe(const trainer *t, square_sums squares, double rows) {
    const double summed = t->net->optimizer == ADAPTIVE_SGD ? rows * rows : 1;
    return (squares.x + rows) * squares.delta * summed <= t->limit && isfinite(t->run.loss.sum);
}

/* What that bound does not cover: a user's layer, a decay that overshoots, and results that are
 * handed back. */
OUTLINE bool are_extras_safe(const trainer *t, double rows) {
    const cmlp_network *net = t->net;
    bool safe = !collect_flaws(t->run.chunk.s);
    for (size_t l = net->frozen; l < net->depth; l++) {
        const matrix *m = &net->layers[l].parameters;
        if (m->units && net->layers[l].extension)
            safe &= matrix_gradient_squares(m, &t->run.chunk.s->layers[l].arrays.matrix) * rows *
                        rows <=
                    t->limit;
        if (m->units && overshoots(net))
            safe &=
                can_decay(&net->config, matrix_largest_weight(m) * greater(1, present_rate(net)),
                          net->config.weight_decay);
    }
    return safe;
}

/* The part of a sample's step that few calls need, after its deltas are known. */
OUTLINE void gather_extras(trainer *t) {
    batch_run *run = &t->run;
    run->adds = false;
    assign_workers(t->net, run->chunk.s, 1, 1);
    store_gradients(run, true);
    if (!run->input_gradients) return;
    matrix_expose(&t->net->layers->parameters, &run->chunk.s->layers->arrays.matrix);
    write_input_gradients(&run->chunk, 1, run->input_gradients, true);
}

/* Such a decay makes idle steps unstable, and dLoss/dx needs every line of the first layer. */
OUTLINE void settle_unusual_layers(const trainer *t) {
    FOR_EACH_LAYER(layer, t->net)
    if (overshoots(t->net) || (layer == t->net->layers && t->run.input_gradients))
        matrix_settle(&layer->parameters);
}

/* Decides whether the step is safe and, if so, takes it. */
INLINE cmlp_status update(trainer *t, square_sums squares, size_t rows, const bool single,
                          const bool usual) {
    cmlp_network *net = t->net;
    if (RARELY(!is_safe(t, squares, (double)(int64_t)rows))) return CMLP_DIVERGED;
    if (RARELY(t->has_extra_risks) && !are_extras_safe(t, (double)rows)) return CMLP_DIVERGED;
    if (UNUSUALLY(net->frozen == net->depth)) return CMLP_OK;
    if (RARELY(has_new_rate(net))) adopt_rate(net);
    update_plan u = start_update(net, &t->run, rows, single);
    if (UNUSUALLY(net->custom_optimizer)) {
        if (!update_by_extension(&u)) return CMLP_DIVERGED;
    } else if (single) {
        update_from_sample(&u, usual);
    } else {
        update_from_batch(&u);
    }
    finish_update(&u);
    forget_norms(net);
    if (UNUSUALLY(t->has_extras)) settle_unusual_layers(t);
    return CMLP_OK;
}

/* Takes the step as a sweep, if the deltas below the output layer's are sure to be safe. */
OUTLINE bool try_to_sweep(trainer *t, vec x_squares, vec top_squares) {
    cmlp_network *net = t->net;
    if (has_new_rate(net)) return false;
    square_sums squares = {sum_lanes(x_squares), bound_deltas(net, sum_lanes(top_squares))};
    if (!is_safe(t, squares, 1)) {
        if (net->samples % STEPS_BETWEEN_MEASUREMENTS) return false;
        measure_norms(net);
        squares.delta = bound_deltas(net, sum_lanes(top_squares));
        if (!is_safe(t, squares, 1)) return false;
    }
    const update_plan u = start_update(net, &t->run, 1, true);
    sweep(&u);
    finish_update(&u);
    return true;
}

INLINE cmlp_status learn_sample(trainer *t, size_t position, const bool usual) {
    cmlp_network *net = t->net;
    batch_run *run = &t->run;
    pass *p = &run->chunk;
    p->position = position, p->rows = 1, p->sample = net->samples;

    const vec x_squares = forward_sample(p, net->depth, usual);
    vec delta_squares = p->s->last->delta_squares = score(p, 1, true);
    add_sample_loss(&run->loss, p);
    if (RARELY(run->predictions)) write_predictions(p, run->predictions, true);
    if (LANES > 1 && RARELY(t->sweeps) && try_to_sweep(t, x_squares, delta_squares)) return CMLP_OK;
    delta_squares += backward_sample(p, usual || run->input_gradients ? 0 : net->frozen, usual);
    if (UNUSUALLY(t->has_extras)) gather_extras(t);

    real sums[4];
    sum_four(sums, x_squares, delta_squares, splat(0), splat(0));
    return update(t, (square_sums){sums[0], sums[1]}, 1, true, usual);
}

OUTLINE cmlp_status learn_any_sample(trainer *t, size_t position) {
    return learn_sample(t, position, false);
}

OUTLINE cmlp_status learn_batch(trainer *t, size_t first, size_t rows) {
    square_sums squares = {0};
    expose_parameters(t->net, t->run.chunk.s, is_sparse(t->call->data));
    TRY(run_batch(&t->run, first, rows, &squares));
    return update(t, squares, rows, false, false);
}

/* ---- Around a step ---- */

/* What predict would give now: without dropout, and before the scalers see these rows. */
static cmlp_status predict_apart(trainer *t, size_t first, size_t rows) {
    pass p = start_pass(t->net, t->call, PREDICTING);
    if (rows > 1) expose_parameters(t->net, p.s, is_sparse(p.data));
    assign_workers(t->net, p.s, t->run.workers, rows);
    for (p.position = first; p.position < first + rows; p.position += p.rows) {
        p.rows = smaller(t->run.chunk_rows, first + rows - p.position);
        (!HAS_BATCHES || rows == 1 ? infer_sample : infer_block)(&p, t->net->depth, t->call->out);
        if (collect_flaws(p.s)) return CMLP_DIVERGED;
        TRY(pace(t->call->workspace, p.rows, t->net->work));
    }
    return CMLP_OK;
}

/* Whether a batch of this size needs its whole gradient at once. */
INLINE bool stores_all_gradients(const cmlp_network *net, size_t rows, size_t chunk) {
    return net->custom_optimizer || rows > chunk ||
           (rows > 1 && (net->config.clip_norm > 0 || net->optimizer == ADAPTIVE_SGD));
}

/* Bit i of `early` is set for each learner that took the rows in beforehand. */
OUTLINE void take_back_rows(trainer *t, unsigned early, size_t first, size_t rows) {
    for (size_t i = 0; i < t->learner_count; i++)
        if (early >> i & 1) take_back(t->net, t->call, t->learners[i], first, rows);
}

INLINE bool any_learns_before_step(const trainer *t) {
    return t->learner_count && (learns_before_step(t->learners[0]) ||
                                learns_before_step(t->learners[t->learner_count - 1]));
}

OUTLINE cmlp_status prepare_step(trainer *t, size_t first, size_t rows, unsigned *early) {
    cmlp_network *net = t->net;
    t->run.stores_all = stores_all_gradients(net, rows, t->run.chunk_rows);
    const bool learns_first = any_learns_before_step(t);
    const bool predicts_apart = t->call->out && (net->has_dropout || learns_first);
    t->prepares = learns_first || t->always_prepares;
    t->run.predictions = predicts_apart ? NULL : t->call->out;
    if (predicts_apart) TRY(predict_apart(t, first, rows));
    for (size_t i = 0; i < t->learner_count; i++) {
        if (!learns_before_step(t->learners[i])) continue;
        TRY(take_in(net, t->call, t->learners[i], first, rows));
        *early |= 1u << i;
    }
    if (rows == 1) { /* which the caller takes alone */
        t->run.workers = 1;
        assign_workers(net, t->run.chunk.s, 1, 1);
    }
    if (LANES > 1 && t->looks_ahead) {
        t->run.chunk.position = first;
        t->run.chunk.s->layers->arrays.matrix.known_products =
            look_ahead(&t->ahead, &t->run.chunk, t->call);
    }
    return CMLP_OK;
}

OUTLINE void follow_rows(trainer *t, unsigned early, size_t first, size_t rows) {
    const scratch *s = t->run.chunk.s;
    const scaler_rows given = rows_for_scaler(t->call, first, rows);
    bool outlying[2] = {false, false};
    for (worker_scratch *w = s->workers; w < s->workers + s->plan.workers; w++) {
        outlying[0] |= w->outlying_input, outlying[1] |= w->outlying_target;
        w->outlying_input = w->outlying_target = false;
    }
    for (size_t i = 0; i < t->learner_count; i++) {
        column_scaler *scaler = t->learners[i];
        if (!(early >> i & 1))
            cmlp_follow_rows(t->net, scaler, &given, outlying[scaler == &t->net->target_scaler]);
        scaler->state = CMLP_RUNNING;
    }
}

/* Most single samples are of no interest to a stepwise scaler. */
INLINE bool concerns_scalers(const trainer *t, unsigned early, size_t rows) {
    const worker_scratch *w = t->run.chunk.worker;
    return t->learner_count && (early || rows > 1 || w->outlying_input || w->outlying_target ||
                                t->observes_slices || phase_of(t->net->samples) == 0 ||
                                t->learners[0]->alert || t->learners[t->learner_count - 1]->alert);
}

INLINE cmlp_status step(trainer *t, size_t first, size_t rows) {
    unsigned early = 0;
    cmlp_status status = RARELY(t->prepares) ? prepare_step(t, first, rows, &early) : CMLP_OK;
    if (RARELY(status))
        ;
    else if (RARELY(LANES == 1 || rows > 1 || !t->is_usual)) /* scalar code keeps one copy */
        status = HAS_BATCHES && rows > 1 ? learn_batch(t, first, rows) : learn_any_sample(t, first);
    else
        status = learn_sample(t, first, true);
    t->run.chunk.s->layers->arrays.matrix.known_products = NULL;
    if (RARELY(status)) return take_back_rows(t, early, first, rows), status;
    if (RARELY(concerns_scalers(t, early, rows))) follow_rows(t, early, first, rows);
    t->net->samples += rows;
    return CMLP_OK;
}

/* ---- A call ---- */

INLINE void enlist_learner(trainer *t, column_scaler *scaler) {
    if (!is_learning(t->net, t->call, scaler)) return;
    t->learners[t->learner_count++] = scaler;
    t->observes_slices |= observes_slices(scaler, t->net->config.steady) && !t->call->in_epoch;
}

INLINE cmlp_status reserve_for_training(trainer *t, size_t rows) {
    cmlp_network *net = t->net;
    const request *call = t->call;
    const bool sparse = is_sparse(call->data), reads_copies = rows > 1 || call->input_gradients;
    const unsigned parts =
        (t->looks_ahead ? LOOKAHEAD : 0) | (any_learns_before_step(t) ? SCALER_BACKUP : 0) |
        (t->run.stores_all ? ALL_GRADIENTS : 0) | (net->custom_optimizer ? FLAT_COPIES : 0) |
        (sparse && (rows > 1 || net->optimizer >= ADAM) ? SPARSE_GRADIENT : 0) |
        (call->input_gradients ? INPUT_GRADIENT : 0) |
        (reads_copies && !is_settled_from(net, sparse) ? CURRENT_COPIES : 0);
    TRY(reserve_for(net, call, (plan){t->run.chunk_rows, t->run.workers, 0, parts}));
    TRY(check_values(net, call));
    matrix *first = &net->layers->parameters;
    if (first->backlog.x || sparse || !gains_by_backlog(first)) return CMLP_OK;
    return rows == 1 || call->rows % rows == 1 ? cmlp_allocate_backlog(net, first) : CMLP_OK;
}

INLINE cmlp_status start_training(trainer *t, cmlp_network *net, request *call) {
    const size_t rows = smaller(call->batch_size, call->rows);
    if (!HAS_BATCHES && rows > 1) return CMLP_BAD_ARGUMENT;
    const bool sparse = is_sparse(call->data);
    batch_run *run = &t->run;
    t->net = net, t->call = call, t->limit = gradient_limit(net);
    t->learner_count = 0, t->observes_slices = false;
    enlist_learner(t, &net->input_scaler);
    enlist_learner(t, &net->target_scaler);
    t->looks_ahead = can_look_ahead(net, call);
    t->ahead = (lookahead){0, 0, 0};
    t->always_prepares =
        (call->out && net->has_dropout) || t->looks_ahead || rows > 1 || !net->is_all_dense;
    t->prepares = t->always_prepares || any_learns_before_step(t);

    run->workspace = call->workspace, run->team = NULL;
    run->chunk_rows = rows > 1 ? smaller(rows, chunk_rows(net, sparse)) : 1;
    run->workers = rows > 1 ? workers_for_chunks(net, call, run->chunk_rows) : 1;
    run->lowest = net->frozen;
    run->stores_all = stores_all_gradients(net, rows, run->chunk_rows);
    run->predictions = call->out;
    run->input_gradients = call->input_gradients, run->row_losses = NULL;
    run->loss = (loss_sum){0, 1};
    t->has_extras = !net->is_all_dense || net->custom_optimizer || call->input_gradients ||
                    (sparse && net->optimizer == ADAM) || overshoots(net);
    t->has_extra_risks = t->has_extras || (call->out && net->target_scaler.kind);
    t->is_usual = !t->has_extras && !sparse && !net->frozen && !net->has_extension &&
                  !net->has_dropout && net->config.clip_norm == 0;
    t->sweeps = !t->has_extra_risks && gains_by_sweeping(net);
    TRY(reserve_for_training(t, rows));
    run->chunk = start_pass(net, call, TRAINING);
    return CMLP_OK;
}

/* Nothing that was noted on the way may be left for the next call. */
OUTLINE void clear_notes(scratch *s) {
    collect_flaws(s);
    for (worker_scratch *w = s->workers; w < s->workers + s->plan.workers; w++)
        w->outlying_input = w->outlying_target = false;
}

static cmlp_status train(cmlp_network *net, request *call) {
    trainer t;
    TRY(start_training(&t, net, call));
    if (t.run.workers > 1) t.run.team = cmlp_start_team(&net->config.host, t.run.workers);
    cmlp_status status = CMLP_OK;
    for (size_t first = 0, rows; first < call->rows && !status; first += rows) {
        rows = smaller(call->batch_size, call->rows - first);
        if (first) status = pace(call->workspace, rows, 3 * net->work);
        if (!status) status = step(&t, first, rows);
        if (RARELY(status))
            fail(call->workspace, status, row_at(call->data, first), 0, 0);
        else
            net->shown_rate = present_rate(net);
    }
    if (t.run.team) cmlp_stop_team(&net->config.host, t.run.team);
    if (status || (!t.learner_count && (net->input_scaler.kind || net->target_scaler.kind)))
        clear_notes(t.run.chunk.s);
    call->loss =
        call->rows == 1 ? total_loss(t.run.loss) : total_loss(t.run.loss) / (double)call->rows;
    return status;
}
