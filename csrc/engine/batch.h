/* Runs a batch of any size forward and backward, a chunk and a stage at a time. */
#pragma once

#include "../rate.h"

#include "backward.h"
#include "check.h"
#include "sharing.h"

typedef struct {
    pass chunk; /* the rows now in the scratch arrays */
    cmlp_workspace *workspace;
    cmlp_team *team;
    size_t workers, chunk_rows;
    size_t lowest;     /* the first layer whose gradient is wanted */
    bool accumulating; /* whether gradients are summed in the layers' `gradient` arrays */
    bool fresh;        /* whether this chunk is the first to do so */
    size_t layer;      /* of the stage in hand */
    real per_row;      /* 1 / B */
    real *out;         /* if not NULL, receives the predictions */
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

INLINE void run_stage(batch_run *run, team_job *stage, size_t layer) {
    run->layer = layer;
    cmlp_run_job(run->team, run->workers, stage, run);
}

INLINE pass worker_pass(const batch_run *run, size_t share, size_t part, size_t parts) {
    pass p = share_of_rows(&run->chunk, part, parts);
    p.worker = &p.s->workers[share];
    return p;
}

/* Adds the squares of some units, over the pass's rows, in one of layer l's scratch arrays. */
static vec add_block_squares(vec total, const pass *p, size_t l, real *array, span units) {
    const dense_layer *layer = &p->net->layers[l];
    const real *corner = row_in(array, p, layer, 0) + units.first;
    if (units.count == layer->units)
        return add_whole_squares(total, corner, p->rows * layer->stride);
    for (size_t r = 0; r < p->rows; r++)
        total += add_whole_squares(splat(0), corner + r * layer->stride, units.count);
    return total;
}

static void read_stage(void *context, size_t share) {
    const batch_run *run = context;
    pass p = worker_pass(run, share, share, run->workers);
    pass all = worker_pass(run, share, 0, 1);
    if (!p.data->x.starts) read_dense_inputs(&all, p.seat, p.seat + p.rows, false);
    read_targets(&p, p.rows);
}

static void forward_stage(void *context, size_t share) {
    const batch_run *run = context;
    const size_t l = run->layer;
    const dense_layer *layer = &run->chunk.net->layers[l];
    layer_share mine = l == 0 && run->chunk.data->x.starts
                           ? (layer_share){all_units(layer), share, run->workers}
                           : share_of_layer(layer, share, run->workers);
    pass p = worker_pass(run, share, mine.part, mine.parts);
    if (!p.rows) return;
    forward_batch_layer(&p, l, mine.units);
    if (l + 1 < p.net->depth)
        p.worker->signal = add_block_squares(p.worker->signal, &p, l, p.s->layers[l].z, mine.units);
}

static void score_stage(void *context, size_t share) {
    const batch_run *run = context;
    const size_t l = run->layer;
    pass p = worker_pass(run, share, share, run->workers);
    if (!p.rows) return;
    finish_output(&p, p.rows);
    score(&p, p.rows, run->per_row);
    for (size_t r = 0; run->out && r < p.rows; r++) write_prediction(&p, r, run->out);
    p.worker->delta = add_block_squares(p.worker->delta, &p, l, p.s->layers[l].delta,
                                        all_units(last_layer(p.net)));
}

static void backward_stage(void *context, size_t share) {
    const batch_run *run = context;
    const size_t l = run->layer;
    layer_share mine = share_of_layer(&run->chunk.net->layers[l], share, run->workers);
    pass p = worker_pass(run, share, mine.part, mine.parts);
    if (!p.rows) return;
    propagate_batch(&p, l + 1, mine.units);
    p.worker->delta = add_block_squares(p.worker->delta, &p, l, p.s->layers[l].delta, mine.units);
}

/* Visits the bands that are one worker's. Sparse inputs reach their rows another way. */
INLINE void for_each_band(const batch_run *run, size_t share,
                          void visit(const batch_run *, const pass *, band)) {
    const pass p = worker_pass(run, share, 0, 1);
    const cmlp_network *net = run->chunk.net;
    for (size_t l = run->lowest; l < net->depth; l++) {
        layer_share mine = share_of_layer(&net->layers[l], share, run->workers);
        size_t inputs = l == 0 && run->chunk.data->x.starts ? 0 : net->layers[l].inputs;
        size_t column = mine.units.first, width = padded(mine.units.count);
        if (mine.part == 0) visit(run, &p, (band){l, 0, 1, column, width});
        for (size_t i = mine.part * BAND_ROWS; i < inputs; i += mine.parts * BAND_ROWS)
            visit(run, &p, (band){l, 1 + i, smaller(BAND_ROWS, inputs - i), column, width});
    }
}

static void add_to_gradient(const batch_run *run, const pass *p, band b) {
    accumulate_band(p, b, run->fresh);
}
static void accumulate_stage(void *context, size_t share) {
    for_each_band(context, share, add_to_gradient);
}

OUTLINE void accumulate(batch_run *run, bool fresh) {
    run->fresh = fresh;
    run_stage(run, accumulate_stage, 0);
    if (run->chunk.data->x.starts && run->lowest == 0) accumulate_sparse(&run->chunk, fresh);
}

/* From the inputs to the deltas of layer `lowest`. */
static void run_chunk(batch_run *run) {
    const size_t last = run->chunk.net->depth - 1;
    run_stage(run, read_stage, 0);
    for (size_t l = 0; l <= last; l++) run_stage(run, forward_stage, l);
    run_stage(run, score_stage, last);
    for (size_t l = last; l-- > run->lowest;) run_stage(run, backward_stage, l);
}

/* The sum, over the chunk's rows, of the mean square in a row of targets, outputs or weights. Those
 * of weight 0 are placeholders, and do not count. */
OUTLINE double sum_mean_squares(const pass *p, real *array) {
    const dense_layer *last = last_layer(p->net);
    vec total = splat(0);
    for (size_t r = 0; r < p->rows; r++)
        for (size_t i = 0, at = r * last->stride; i < last->units; i += LANES) {
            vec value = keep_first(load(array + at + i), last->units - i, 0);
            if (p->data->weights.values)
                value = choose(MASK(load(p->s->weight + at + i) != splat(0)), value, splat(0));
            total = madd(value, value, total);
        }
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
    run->per_row = (real)(1 / (double)rows);
    for (size_t done = 0; done < rows; done += p->rows) {
        p->first = first + done;
        p->rows = smaller(run->chunk_rows, rows - done);
        p->sample = p->net->samples + done;
        if (done) TRY(pace(run->workspace, run->chunk_rows, 3 * p->net->parameters));
        run_chunk(run);
        tally_chunk(run, tally);
        if (run->accumulating) accumulate(run, done == 0);
    }
    return CMLP_OK;
}

INLINE pass start_pass(const cmlp_network *net, const request *call, bool slopes) {
    scratch *s = call->workspace->scratch;
    return (pass){.net = net, .s = s, .data = call->data, .worker = s->workers, .slopes = slopes};
}
