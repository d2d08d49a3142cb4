/* The training loop. A step first reads (forward, loss, deltas), then decides, and only then
 * writes, so one that fails leaves no trace. */
#pragma once

#include "infer.h"
#include "lookahead.h"
#include "online.h"
#include "scaling.h"

typedef struct {
    cmlp_network *net;
    request *call;
    batch_run run;
    learners scalers;
    bool predicts_apart; /* whether `out` needs a pass of its own */
    bool may_sweep, looks_ahead;
    lookahead ahead;
} trainer;

/* Whether a batch of this size needs its whole gradient at once. */
INLINE bool stores_gradient(const cmlp_network *net, bool sparse, size_t rows, size_t chunk) {
    return net->custom_optimizer || rows > chunk || (rows > 1 && net->config.clip_norm > 0) ||
           (sparse && net->optimizer != OPTIMIZER_SGD);
}

typedef struct {
    double rate, damping;
    curvature_tracker tracker; /* as it will be if the step goes ahead */
} rate_choice;

INLINE void choose_rate(const cmlp_network *net, const batch_tally *tally, double rows,
                        rate_choice *choice) {
    choice->tracker = net->curvature;
    choice->rate = net->config.learning_rate * net->multiplier;
    choice->damping = 1;
    if (net->config.learning_rate != CMLP_AUTOMATIC_RATE) return;
    batch_squares mean = {tally->squares.input / rows, tally->squares.target / rows,
                          tally->squares.weight / rows};
    double curvature = batch_curvature(net, mean);
    track_curvature(net, &choice->tracker, curvature, rows);
    choice->rate = automatic_rate(net, choice->tracker.level, rows) * net->multiplier;
    choice->damping = outlier_damping(net, choice->tracker.level, curvature);
}

/* No entry of the gradient exceeds sqrt(signal * delta), by Cauchy and Schwarz. NaN fails too. */
INLINE bool is_safe(const trainer *t, const batch_tally *tally, double rows, double rate) {
    const cmlp_network *net = t->net;
    double limit = largest_push(REAL_TYPE) * (1 - net->config.momentum),
           push = rate > 1 ? rate * rate : 1;
    bool decay_is_stable = net->optimizer != OPTIMIZER_SGD || rate * net->config.weight_decay <= 1;
    return (tally->signal + rows) * tally->delta * push <= limit * limit &&
           isfinite(t->run.loss + tally->squares.target + tally->squares.weight) && decay_is_stable;
}

/* Brings up to date the layers that this step cannot leave lagging. Rows have missed their steps
 * at the old rate; only one sample, or sparse inputs, can step rows that lag; and only dense
 * samples can add to the backlog. */
INLINE void settle_for_update(trainer *t, double rate, const bool single) {
    cmlp_network *net = t->net;
    bool sparse = t->call->data->x.starts;
    if (rate == net->rate_in_use && !t->run.accumulating && !(sparse && net->backlog.count)) {
        if (!single) settle_from(net, sparse);
        return;
    }
    settle(net);
    net->rate_in_use = rate;
    prepare_sgd(net);
    if (single) relink_sample(&t->run.chunk);
}

INLINE bool update(trainer *t, double rate, const bool single) {
    cmlp_network *net = t->net;
    if (net->custom_optimizer) return update_by_extension(net, t->run.chunk.s, rate);
    settle_for_update(t, rate, single);
    if (t->run.accumulating)
        update_from_stored(net, t->run.chunk.s);
    else if (single)
        update_from_sample(net, &t->run.chunk);
    else
        update_from_chunk(net, &t->run);
    return true;
}

INLINE void record_step(cmlp_network *net, const rate_choice *choice, size_t rows) {
    count_update(net);
    net->curvature = choice->tracker;
    net->shown_rate = choice->rate;
    net->samples += rows;
}

/* Given all the deltas. */
INLINE cmlp_status commit(trainer *t, const batch_tally *tally, const rate_choice *choice,
                          size_t rows, const bool single) {
    cmlp_network *net = t->net;
    if (!is_safe(t, tally, (double)rows, choice->rate)) return CMLP_DIVERGED;
    if (choice->damping != 1)
        scale_gradient(&t->run.chunk, t->run.accumulating, (real)choice->damping);
    if (net->frozen < net->depth && !update(t, choice->rate, single)) return CMLP_DIVERGED;
    net->norms_known = false;
    record_step(net, choice, rows);
    return CMLP_OK;
}

OUTLINE cmlp_status finish_in_two_passes(trainer *t, batch_tally tally, rate_choice choice) {
    batch_run *run = &t->run;
    tally.delta = sum_lanes(backward_sample(&run->chunk, run->lowest));
    if (run->accumulating) accumulate(run, true);
    TRY(commit(t, &tally, &choice, 1, true));
    if (t->may_sweep && t->net->samples % STEPS_BETWEEN_MEASUREMENTS == 0) measure_norms(t->net);
    return CMLP_OK;
}

INLINE cmlp_status learn_sample(trainer *t, size_t position) {
    cmlp_network *net = t->net;
    pass *p = &t->run.chunk;
    p->first = position, p->rows = 1, p->sample = net->samples;
    if (t->looks_ahead) p->products = look_ahead(&t->ahead, p, t->call->rows);
    read_targets(p, 1);
    forward(p, net->depth, true);
    score(p, 1, 1);
    if (t->run.out) write_prediction(p, 0, t->run.out);
    batch_tally tally = {0};
    tally_rows(&t->run, &tally, add_signal_squares(splat(0), p, net->frozen),
               add_delta_squares(splat(0), p, net->depth - 1), true);
    rate_choice choice;
    choose_rate(net, &tally, 1, &choice);

    tally.delta = bound_deltas(net, tally.delta);
    bool sweeps = t->may_sweep && net->norms_known && choice.rate == net->rate_in_use &&
                  choice.damping == 1 && !(p->data->x.starts && net->backlog.count);
    if (!sweeps || !is_safe(t, &tally, 1, choice.rate))
        return finish_in_two_passes(t, tally, choice);
    net->norm_growth += reach(net) * sqrt(tally.signal * sum_lanes(sweep_and_update(net, p)));
    record_step(net, &choice, 1);
    return CMLP_OK;
}

OUTLINE cmlp_status learn_batch(trainer *t, size_t first, size_t rows) {
    batch_tally tally = {0};
    TRY(run_batch(&t->run, first, rows, &tally));
    rate_choice choice;
    choose_rate(t->net, &tally, (double)rows, &choice);
    return commit(t, &tally, &choice, rows, false);
}

/* What predict would give now: without dropout, before the scalers see these rows, and checked
 * for overflow in the targets' own units. */
OUTLINE cmlp_status predict_apart(trainer *t, size_t first, size_t rows) {
    pass p = start_pass(t->net, t->call, false);
    for (p.first = first; p.first < first + rows; p.first += p.rows) {
        p.rows = smaller(t->run.chunk_rows, first + rows - p.first);
        (rows == 1 ? infer_sample : infer_block)(&p, t->net->depth, t->call->out);
        if (collect_flaws(p.s)) return CMLP_DIVERGED;
        TRY(pace(t->call->workspace, p.rows, t->net->parameters));
    }
    return CMLP_OK;
}

INLINE cmlp_status step(trainer *t, size_t first, size_t rows) {
    cmlp_network *net = t->net;
    bool sparse = t->call->data->x.starts;
    t->run.accumulating = stores_gradient(net, sparse, rows, t->run.chunk_rows);
    if (rows > 1) expose_parameters(net, t->run.chunk.s, sparse);
    if (t->predicts_apart) TRY(predict_apart(t, first, rows));
    if (t->scalers.count) TRY(take_in(net, t->call, &t->scalers, first, rows));
    cmlp_status status = rows == 1 ? learn_sample(t, first) : learn_batch(t, first, rows);
    if (status)
        take_back(net, t->call, &t->scalers, first, rows);
    else
        set_states(&t->scalers, CMLP_RUNNING);
    return status;
}

INLINE cmlp_status run_steps(trainer *t) {
    request *call = t->call;
    for (size_t first = 0, rows; first < call->rows; first += rows) {
        rows = smaller(call->batch_size, call->rows - first);
        cmlp_status status = first ? pace(call->workspace, rows, 3 * t->net->parameters) : CMLP_OK;
        if (!status) status = step(t, first, rows);
        if (status) return fail(call->workspace, status, row_at(call->data, first), 0, 0);
    }
    call->loss = total_loss(&t->run) / (double)call->rows;
    return CMLP_OK;
}

static cmlp_status train(cmlp_network *net, request *call) {
    bool sparse = call->data->x.starts;
    size_t rows = smaller(call->batch_size, call->rows), chunk = 1, workers = 1;
    if (rows > 1) {
        chunk = smaller(rows, chunk_rows(net, sparse));
        workers = workers_for_chunks(net, call, chunk);
    }
    bool looks_ahead = can_look_ahead(net, call);
    unsigned parts = (looks_ahead ? LOOKAHEAD : 0) |
                     (stores_gradient(net, sparse, rows, chunk) ? GRADIENTS : 0) |
                     (net->custom_optimizer ? COMPACT_COPIES : 0) |
                     (rows > 1 && !is_settled_from(net, sparse) ? SETTLED_COPIES : 0);
    TRY(reserve_for(net, call, (plan){.rows = chunk, .workers = workers, .parts = parts}));
    TRY(check_values(net, call));
    bool has_lone_sample = rows == 1 || call->rows % rows == 1;
    if (!net->backlog.inputs && has_lone_sample && !sparse && can_defer(net))
        TRY(cmlp_allocate_backlog(net));

    trainer t = {
        .net = net, .call = call, .scalers = learners_up_to(net, call->data, CMLP_RUNNING)};
    t.looks_ahead = looks_ahead;
    t.may_sweep =
        net->optimizer == OPTIMIZER_SGD && net->config.clip_norm == 0 && !net->has_custom_slopes;
    t.predicts_apart =
        call->out && (net->has_dropout || t.scalers.count || net->target_scaler.kind);
    t.run = (batch_run){.chunk = start_pass(net, call, true),
                        .workspace = call->workspace,
                        .workers = workers,
                        .chunk_rows = chunk,
                        .lowest = net->frozen,
                        .totals = 1,
                        .out = t.predicts_apart ? NULL : call->out};
    t.run.chunk.dropout = net->has_dropout;
    if (workers > 1) t.run.team = cmlp_start_team(&net->config.host, workers);
    cmlp_status status = run_steps(&t);
    if (workers > 1) cmlp_stop_team(&net->config.host, t.run.team);
    return status;
}
