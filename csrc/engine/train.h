/* A call that trains: plans its memory and its workers, and takes its batches through step.h, with
 * the scalers on either side. */
#pragma once

#include "alone.h"
#include "coming.h"
#include "infer.h"

typedef struct {
    cmlp_network *net;
    request *call;
    stepper step;
    column_scaler *learners[2];
    size_t learner_count;
    bool prepares, always_prepares; /* whether anything must be done before a step */
    bool looks_ahead;
} trainer;

/* ---- Around a step ---- */

INLINE matrix_work *first_work(const trainer *t) {
    return &t->step.run.chunk.s->layers->arrays.matrix;
}

/* What predict would give now: without dropout, and before the scalers see these rows. */
static cmlp_status predict_apart(trainer *t, row_span span) {
    pass p = start_pass(t->net, t->call, PREDICTING);
    const size_t rows = t->step.run.chunk_rows > 1 ? span.end - span.first : 1;
    if (rows > 1) expose_parameters(t->net, p.s, false);
    assign_workers(t->net, p.s, t->step.run.workers, rows);
    for (p.position = span.first; p.position < span.end; p.position += p.rows) {
        p.rows = smaller(t->step.run.chunk_rows, span.end - p.position);
        (!HAS_BATCHES || rows == 1 ? infer_sample : infer_block)(&p, t->net->depth, t->call->out);
        if (collect_flaws(p.s)) return CMLP_DIVERGED;
        TRY(poll_caller(t->call->workspace, p.rows, t->net->work));
    }
    return CMLP_OK;
}

/* Whether a batch of this size needs its whole gradient at once. */
INLINE bool stores_all_gradients(const cmlp_network *net, size_t rows, size_t chunk) {
    const optimizer_kind *kind = kind_of_optimizer(&net->optimizer);
    if (steps_alone(&net->optimizer)) return false;
    return kind->step_all || rows > chunk ||
           (rows > 1 && (net->config.clip_norm > 0 || kind->shape_stored));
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
    t->step.run.stores_all = stores_all_gradients(net, rows, t->step.run.chunk_rows);
    const bool learns_first = any_learns_before_step(t);
    const bool predicts_apart =
        t->call->out && (net->has_dropout || learns_first || t->call->delay);
    t->prepares = learns_first || t->always_prepares;
    t->step.run.predictions = predicts_apart ? NULL : t->call->out;
    if (predicts_apart) TRY(predict_apart(t, rows_to_predict(t->call, first, rows)));
    for (size_t i = 0; i < t->learner_count; i++) {
        if (!learns_before_step(t->learners[i])) continue;
        TRY(take_in(net, t->call, t->learners[i], first, rows));
        *early |= 1u << i;
    }
    if (rows == 1) { /* which the caller takes alone */
        t->step.run.workers = 1;
        assign_workers(net, t->step.run.chunk.s, 1, 1);
    }
    if (LANES > 1 && t->looks_ahead) {
        t->step.run.chunk.position = first;
        matrix_foresee(&net->layers->parameters, first_work(t), t->call->rows - first, read_coming,
                       &(coming_samples){&t->step.run.chunk, t->call});
    }
    return CMLP_OK;
}

OUTLINE void follow_rows(trainer *t, unsigned early, size_t first, size_t rows) {
    const scratch *s = t->step.run.chunk.s;
    bool outlying[2] = {false, false};
    for (worker_scratch *w = s->workers; w < s->workers + s->plan.workers; w++) {
        outlying[0] |= w->outlying_input, outlying[1] |= w->outlying_target;
        w->outlying_input = w->outlying_target = false;
    }
    const uint64_t changes = t->net->input_scaler.changes;
    for (size_t i = 0; i < t->learner_count; i++) {
        column_scaler *scaler = t->learners[i];
        if (!(early >> i & 1))
            cmlp_follow_rows(t->net, scaler, feed_for(t->call, outlying[scaler->of_targets]), first,
                             rows);
        scaler->state = CMLP_RUNNING;
    }
    matrix_pass_sample(first_work(t), t->net->input_scaler.changes == changes);
}

/* Most single samples of a narrow stream have no column that a stepwise scaler observes. */
INLINE bool passes_scalers(const trainer *t, unsigned early, size_t rows) {
    const worker_scratch *w = t->step.run.chunk.worker;
    column_scaler *const first = t->learners[0], *const last = t->learners[t->learner_count - 1];
    if (early || rows > 1 || w->outlying_input || w->outlying_target ||
        phase_of(first, period_of(first)) < first->columns ||
        phase_of(last, period_of(last)) < last->columns)
        return false;
    first->rows++, last->rows += last != first;
    return true;
}

/* A row whose outlier overflows the step teaches the weights nothing, and its loss saturates. The
 * scalers must still see it, or a stream that has moved far would be refused for ever. */
OUTLINE bool is_excused(trainer *t) {
    const scratch *s = t->step.run.chunk.s;
    bool outlying = false;
    for (const worker_scratch *w = s->workers; w < s->workers + s->plan.workers; w++)
        outlying |= w->outlying_input || w->outlying_target;
    if (outlying) t->step.run.loss = (loss_sum){FLT_MAX, 1}, collect_flaws(t->step.run.chunk.s);
    return outlying;
}

/* Scalar code is built for size, and keeps one copy of a sample's step. */
INLINE cmlp_status learn(stepper *t, size_t first, size_t rows) {
    if (!RARELY(LANES == 1 || rows > 1 || !t->is_usual)) return learn_sample(t, first, true);
    if (steps_alone(&t->net->optimizer)) return learn_alone(t, first, rows);
    return HAS_BATCHES && rows > 1 ? learn_batch(t, first, rows) : learn_any_sample(t, first);
}

INLINE cmlp_status take_step(trainer *t, size_t first, size_t rows) {
    unsigned early = 0;
    cmlp_status status = RARELY(t->prepares) ? prepare_step(t, first, rows, &early) : CMLP_OK;
    if (!RARELY(status)) status = learn(&t->step, first, rows);
    if (RARELY(t->looks_ahead)) matrix_pass_sample(first_work(t), true);
    if (RARELY(status) && !(status == CMLP_DIVERGED && t->learner_count && is_excused(t)))
        return take_back_rows(t, early, first, rows), status;
    if (t->learner_count && RARELY(!passes_scalers(t, early, rows)))
        follow_rows(t, early, first, rows);
    t->net->samples += rows;
    return CMLP_OK;
}

/* ---- A call ---- */

INLINE void enlist_learner(trainer *t, column_scaler *scaler) {
    const bool has_seen_all = t->call->in_epoch && scaler->kind == CMLP_SCALE_AUTO;
    if (is_learning(t->net, t->call, scaler) && !has_seen_all)
        t->learners[t->learner_count++] = scaler;
}

INLINE bool stores_sparse_gradient(const cmlp_network *net) {
    return !net->optimizer.sgd && !steps_alone(&net->optimizer);
}

INLINE cmlp_status reserve_for_training(trainer *t, size_t rows) {
    cmlp_network *net = t->net;
    const request *call = t->call;
    const bool reads_copies = rows > 1 || call->input_gradients;
    const unsigned parts =
        (t->looks_ahead ? FORESIGHT : 0) | (any_learns_before_step(t) ? SCALER_BACKUP : 0) |
        (t->step.run.stores_all ? ALL_GRADIENTS : 0) |
        (net->optimizer.extension ? FLAT_COPIES : 0) |
        (rows > 1 || stores_sparse_gradient(net) ? SPARSE_GRADIENT : 0) |
        (call->input_gradients ? INPUT_GRADIENT : 0) |
        (reads_copies && needs_copies(net, call, call->input_gradients) ? CURRENT_COPIES : 0);
    TRY(reserve_for(net, call,
                    (scratch_plan){t->step.run.chunk_rows, t->step.run.workers, 0, parts}));
    TRY(check_values(net, call));
    const bool has_samples = !is_sparse(call->data) && (rows == 1 || call->rows % rows == 1);
    return has_samples ? matrix_expect_samples(&net->layers->parameters, &net->config.host)
                       : CMLP_OK;
}

INLINE cmlp_status start_training(trainer *t, cmlp_network *net, request *call) {
    const size_t rows = smaller(call->batch_size, call->rows);
    if (!HAS_BATCHES && rows > 1) return CMLP_BAD_ARGUMENT;
    const bool sparse = is_sparse(call->data);
    batch_run *run = &t->step.run;
    t->net = t->step.net = net, t->call = call;
    t->learner_count = 0;
    enlist_learner(t, &net->input_scaler);
    enlist_learner(t, &net->target_scaler);
    t->looks_ahead = can_look_ahead(net, call);
    t->always_prepares = (call->out && net->has_dropout) || call->delay || t->looks_ahead ||
                         rows > 1 || !net->is_all_dense;
    t->prepares = t->always_prepares || any_learns_before_step(t);

    run->workspace = call->workspace, run->team = NULL;
    run->chunk_rows = rows > 1 ? smaller(rows, chunk_rows(net, sparse)) : 1;
    run->workers = rows > 1 ? workers_for_chunks(net, call, run->chunk_rows) : 1;
    run->lowest = net->frozen;
    run->stores_all = stores_all_gradients(net, rows, run->chunk_rows);
    run->predictions = call->out;
    run->input_gradients = call->input_gradients, run->row_losses = NULL;
    run->loss = (loss_sum){0, 1};
    t->step.has_extras = !net->is_all_dense || net->optimizer.extension || call->input_gradients ||
                         (sparse && !net->optimizer.sgd) || net->optimizer.rate.overshoots;
    t->step.has_extra_risks = t->step.has_extras || (call->out && net->target_scaler.kind);
    t->step.is_usual = !t->step.has_extras && !sparse && !net->frozen && !net->has_extension &&
                       !net->has_dropout && net->config.clip_norm == 0 &&
                       !steps_alone(&net->optimizer);
    t->step.sweeps = !t->step.has_extra_risks && gains_by_sweeping(net);
    TRY(reserve_for_training(t, rows));
    run->chunk = start_pass(net, call, TRAINING);
    if (RARELY(t->looks_ahead)) matrix_pass_sample(first_work(t), false);
    return CMLP_OK;
}

/* One plan that covers every call within this usage, whatever the network learns meanwhile. */
static cmlp_status reserve_for_usage(const cmlp_network *net, cmlp_workspace *workspace,
                                     const cmlp_usage *usage) {
    matrix *first = &net->layers->parameters;
    const bool dense = has_dense_rows(net, usage), many = usage->rows;
    const unsigned unused =
        (dense ? 0 : DENSE_INPUT | INPUT_GRADIENT) |
        (dense && matrix_gains_by_foresight(first, SIZE_MAX) ? 0 : FORESIGHT) |
        (many ? 0 : INPUT_GRADIENT | CURRENT_COPIES) |
        (many || stores_all_gradients(net, 1, 1) ? 0 : ALL_GRADIENTS) |
        (usage->nonzeros && (many || stores_sparse_gradient(net)) ? 0 : SPARSE_GRADIENT) |
        (net->optimizer.extension ? 0 : FLAT_COPIES);
    const size_t rows =
        many ? larger(2, smaller(usage->rows, chunk_rows(net, usage->nonzeros))) : 1;
    /* A row can gain each column that is shifted, and do so twice on its way through replay. */
    const size_t gained = net->input_scaler.is_stepwise ? net->config.inputs : 0,
                 longest = usage->nonzeros + (net->config.replay ? 2 * gained : gained);
    TRY(reserve(net, workspace, (scratch_plan){rows, 1, usage->nonzeros ? longest : 0, ~unused}));
    return dense ? matrix_expect_samples(first, &net->config.host) : CMLP_OK;
}

/* Nothing that was noted on the way may be left for the next call. */
OUTLINE void clear_notes(scratch *s) {
    collect_flaws(s);
    for (worker_scratch *w = s->workers; w < s->workers + s->plan.workers; w++)
        w->outlying_input = w->outlying_target = false;
}

static cmlp_status train_on_rows(cmlp_network *net, request *call) {
    trainer t;
    TRY(start_training(&t, net, call));
    if (RARELY(call->only_reserves)) return CMLP_OK;
    if (t.step.run.workers > 1)
        t.step.run.team = cmlp_start_team(&net->config.host, t.step.run.workers);
    cmlp_status status = CMLP_OK;
    for (size_t first = 0, rows; first < call->rows && !status; first += rows) {
        rows = smaller(call->batch_size, call->rows - first);
        if (first) status = poll_caller(call->workspace, rows, 3 * net->work);
        if (!status) status = take_step(&t, first, rows);
        if (RARELY(status))
            fail(call->workspace, status, row_at(call->data, first), 0, 0);
        else
            net->optimizer.rate.shown = net->optimizer.rate.now;
    }
    if (t.step.run.team) cmlp_stop_team(&net->config.host, t.step.run.team);
    if (status ||
        t.learner_count < (size_t)(net->input_scaler.kind > 0) + (net->target_scaler.kind > 0u))
        clear_notes(t.step.run.chunk.s);
    call->loss = call->rows == 1 ? total_loss(t.step.run.loss)
                                 : total_loss(t.step.run.loss) / (double)call->rows;
    return status;
}
