/* Runs a batch of any size forward and backward, a chunk at a time, on a team of workers. Workers
 * split rows, then bands of the gradient, and never a sum. */
#pragma once

#include "../rate.h"
#include "../team.h"
#include "backward.h"
#include "check.h"

#define MOST_CHUNK_ROWS 256
#define MOST_CHUNK_WORK ((size_t)LANES << 25) /* multiply-adds, so that interrupts are heard */
#define MOST_CHUNK_REALS ((size_t)1 << 23)

/* The multiply-adds of one row's forward pass. */
INLINE size_t row_cost(const cmlp_network *net, const cmlp_data *data) {
    const cmlp_matrix *x = &data->x;
    if (!x->starts) return net->parameters;
    return net->parameters -
           (x->columns - smaller(x->columns, x->stored / x->rows)) * net->layers->units;
}

/* Depends on the network's sizes alone, since it decides how sums are rounded. */
static size_t chunk_rows(const cmlp_network *net, bool sparse) {
    size_t reals = sparse ? 0 : net->config.inputs;
    size_t work = net->parameters - (net->config.inputs - reals) * net->layers->units;
    for (size_t l = 0; l < net->depth; l++) reals += 3 * net->layers[l].width;
    size_t rows = smaller(MOST_CHUNK_WORK / work, MOST_CHUNK_REALS / reals);
    return larger(2, smaller(rows, MOST_CHUNK_ROWS));
}

#define LEAST_WORK_PER_WORKER 1000000   /* in a round, against the wait at its end */
#define LEAST_WORK_FOR_THREADS 50000000 /* in a call, against starting them */
#define LEAST_ROWS_PER_WORKER 16

/* For a call that hands out `round` rows at a time. Extensions need not be thread-safe. */
static size_t choose_workers(const cmlp_network *net, const request *call, size_t round) {
    uint64_t cost = row_cost(net, call->data), passes = call->batch_size ? 3 : 1;
    if (net->has_extension || passes * cost * call->rows < LEAST_WORK_FOR_THREADS) return 1;
    size_t useful =
        smaller(round / LEAST_ROWS_PER_WORKER, (size_t)(cost * round / LEAST_WORK_PER_WORKER));
    return useful < 2 ? 1 : smaller(useful, cmlp_available_workers(net->config.threads));
}

typedef struct {
    pass chunk; /* the rows now in the scratch arrays */
    cmlp_workspace *workspace;
    cmlp_team *team;
    size_t workers, chunk_rows;
    size_t lowest;     /* the first layer whose gradient is wanted */
    bool accumulating; /* whether gradients are summed in the layers' `gradient` arrays */
    bool fresh;
    real share; /* 1 / B */
    real *out;  /* if not NULL, receives the predictions */
    /* The loss so far is loss + log(totals): one logarithm then serves hundreds of softmaxes. */
    double loss, totals;
} batch_run;

/* Sums over a batch. */
typedef struct {
    double signal, delta;
    batch_squares squares;
} batch_tally;

INLINE double total_loss(const batch_run *run) {
    return run->loss + (run->totals == 1 ? 0 : log(run->totals));
}

/* As far as the loss and d_L. */
INLINE void score_rows(const batch_run *run, const pass *p, const bool single) {
    const size_t rows = single ? 1 : p->rows;
    read_targets(p, rows);
    if (single)
        forward(p, p->net->depth, true);
    else
        forward_batch(p, p->net->depth);
    score(p, rows, single ? 1 : run->share);
    for (size_t r = 0; run->out && r < rows; r++) write_prediction(p, r, run->out);
}

static void rows_task(void *context, size_t task, size_t worker) {
    const batch_run *run = context;
    pass p = run->chunk;
    p.seat = p.rows * task / run->workers;
    p.rows = p.rows * (task + 1) / run->workers - p.seat;
    p.first += p.seat;
    p.sample += p.seat;
    p.worker = &p.s->workers[worker];
    if (!p.rows) return;
    score_rows(run, &p, false);
    p.worker->signal = add_signal_squares(p.worker->signal, &p, run->lowest, p.rows);
    p.worker->delta = backward_batch(p.worker->delta, &p, run->lowest);
}

static void accumulate_task(void *context, size_t task, size_t worker) {
    const batch_run *run = context;
    accumulate_band(&run->chunk, band_at(&run->chunk, run->lowest, task), run->fresh);
    (void)worker;
}

OUTLINE void accumulate(batch_run *run, bool fresh) {
    run->fresh = fresh;
    cmlp_run_tasks(run->team, accumulate_task, run, count_bands(&run->chunk, run->lowest));
    if (run->chunk.data->x.starts && run->lowest == 0) accumulate_sparse(&run->chunk, fresh);
}

/* The sum, over the chunk's rows, of the mean square in a row of targets or weights. */
OUTLINE double sum_mean_squares(const pass *p, real *array) {
    const dense_layer *last = last_layer(p->net);
    vec total = splat(0);
    for (size_t r = 0; r < p->rows; r++)
        total = add_squares(total, row_in(array, p, last, r), last->units);
    return sum_lanes(total) / (double)last->units;
}

INLINE void tally_softmax_totals(batch_run *run, const size_t rows) {
    const pass *p = &run->chunk;
    double totals = run->totals;
    for (size_t r = 0; r < rows; r++) {
        if (p->data->weights.values)
            run->loss += *row_in(p->s->weight, p, last_layer(p->net), r) * log(p->s->totals[r]);
        else
            totals *= p->s->totals[r];
        if (totals < 1e200) continue;
        run->loss += log(totals); /* NaN comes this way too */
        totals = 1;
    }
    run->totals = totals;
}

/* `signal` and `delta` hold the squares of the hidden layers' activations, and of the deltas. */
INLINE void tally_rows(batch_run *run, batch_tally *tally, vec signal, vec delta,
                       const bool single) {
    const pass *p = &run->chunk;
    vec loss = p->s->tallies->loss, input = p->s->tallies->input_square;
    for (size_t r = 1; r < (single ? 1 : p->rows); r++) {
        loss += p->s->tallies[r].loss;
        input += p->s->tallies[r].input_square;
    }
    real sums[4];
    sum_four(sums, loss, input, signal + input, delta);
    run->loss += sums[0];
    tally->squares.input += sums[1];
    tally->signal += sums[2];
    tally->delta += sums[3];
    if (is_softmax_cross_entropy(p->net)) tally_softmax_totals(run, single ? 1 : p->rows);
    if (p->net->config.learning_rate != CMLP_AUTOMATIC_RATE) return;
    if (!(last_layer(p->net)->traits & BOUNDED))
        tally->squares.target += sum_mean_squares(p, p->s->target);
    if (last_layer(p->net)->traits & COUNT)
        tally->squares.target += sum_mean_squares(p, p->s->layers[p->net->depth - 1].z);
    if (p->data->weights.values) tally->squares.weight += sum_mean_squares(p, p->s->weight);
}

static void tally_chunk(batch_run *run, batch_tally *tally) {
    vec signal = splat(0), delta = splat(0);
    for (worker_scratch *w = run->chunk.s->workers, *end = w + run->workers; w < end; w++) {
        signal += w->signal, delta += w->delta;
        w->signal = w->delta = splat(0);
    }
    tally_rows(run, tally, signal, delta, false);
}

/* Positions [first, first + rows) as one batch. Without accumulation they must fit in a chunk. */
static cmlp_status run_batch(batch_run *run, size_t first, size_t rows, batch_tally *tally) {
    pass *p = &run->chunk;
    run->share = (real)(1 / (double)rows);
    for (size_t done = 0; done < rows; done += p->rows) {
        p->first = first + done;
        p->rows = smaller(run->chunk_rows, rows - done);
        p->sample = p->net->samples + done;
        if (done) TRY(pace(run->workspace, run->chunk_rows, 3 * p->net->parameters));
        cmlp_run_tasks(run->team, rows_task, run, run->workers);
        tally_chunk(run, tally);
        if (run->accumulating) accumulate(run, done == 0);
    }
    return CMLP_OK;
}

INLINE pass start_pass(const cmlp_network *net, const request *call, bool slopes) {
    scratch *s = call->workspace->scratch;
    return (pass){.net = net, .s = s, .data = call->data, .worker = s->workers, .slopes = slopes};
}
