/* Runs a batch of any size forward and backward, a chunk of rows and a layer at a time. The workers
 * meet after each stage. */
#pragma once

#include "across.h"
#include "backward.h"
#include "sharing.h"

/* The sums of the squares of all the layers' inputs, and of all their deltas. */
typedef struct {
    double x, delta;
} square_sums;

typedef struct {
    pass chunk; /* the rows now in the scratch arrays */
    cmlp_workspace *workspace;
    cmlp_team *team;
    size_t workers, chunk_rows;
    size_t lowest;   /* the first layer whose gradient is wanted */
    bool stores_all; /* whether dense layers store their gradients too */
    real *predictions, *input_gradients, *row_losses; /* each is filled in unless it is NULL */
    loss_sum loss;

    size_t layer; /* of the stage in hand */
    bool adds;    /* whether earlier chunks have stored gradients */
    real per_row; /* 1 / B */
} batch_run;

INLINE void run_stage(batch_run *run, team_job *stage, size_t layer) {
    run->layer = layer;
    if (run->workers == 1)
        stage(run, 0);
    else
        cmlp_run_job(run->team, run->workers, stage, run);
}

INLINE pass own_rows(const batch_run *run, size_t worker) {
    return share_of_pass(&run->chunk, (work_share){worker, run->workers});
}

INLINE pass all_rows(const batch_run *run, size_t worker) {
    pass p = run->chunk;
    p.worker += worker;
    return p;
}

/* A worker's part of some columns that a layer computes. */
INLINE region own_part(const pass *p, size_t l, size_t columns) {
    const work_share share = p->worker->own.matrix.share;
    const region whole = all_of(p, columns, false);
    return kind_of(&p->net->layers[l])->takes_columns &&
                   matrix_takes_columns(&p->s->layers[l].arrays.matrix)
               ? share_of_columns(whole, share)
               : share_of_rows(whole, share);
}

static void read_stage(void *context, size_t worker) {
    const pass p = own_rows(context, worker);
    read_batch(&p);
}

static void forward_stage(void *context, size_t worker) {
    const batch_run *run = context;
    const pass p = all_rows(run, worker);
    const region part = own_part(&p, run->layer, p.net->layers[run->layer].outputs);
    if (part.rows) forward_layer(&p, run->layer, part);
}

static void score_stage(void *context, size_t worker) {
    const batch_run *run = context;
    const pass p = own_rows(run, worker);
    if (!p.rows) return;
    finish_output(&p, false);
    p.worker->delta_squares += score(&p, run->per_row, false);
    if (run->predictions) write_predictions(&p, run->predictions, false);
}

static void backward_stage(void *context, size_t worker) {
    const batch_run *run = context;
    const pass p = all_rows(run, worker);
    const region part = own_part(&p, run->layer, p.net->layers[run->layer].inputs);
    if (part.rows) backward_layer(&p, run->layer, part);
}

static void input_gradient_stage(void *context, size_t worker) {
    const batch_run *run = context;
    const pass p = own_rows(run, worker);
    if (p.rows) write_input_gradients(&p, run->per_row, run->input_gradients, false);
}

/* A dense layer's gradient is applied as it is made, unless something needs all of it at once. */
INLINE bool stores_gradient(const batch_run *run, size_t l, const bool single) {
    const matrix *m = &run->chunk.net->layers[l].parameters;
    return (run->stores_all && m->units) ||
           matrix_must_store(m, &run->chunk.s->layers[l].arrays.matrix, single);
}

/* `run->layer` tells whether this is a single sample. */
static void gradient_stage(void *context, size_t worker) {
    const batch_run *run = context;
    pass p = all_rows(run, worker);
    p.rereads = true, p.worker->own.matrix.source = &p;
    for (size_t l = run->lowest; l < p.net->depth; l++) {
        const network_layer *layer = &p.net->layers[l];
        layer_arrays *arrays = &p.s->layers[l].arrays;
        if (!stores_gradient(run, l, run->layer)) continue;
        kind_of(layer)->gradient(layer, arrays, p.rows, run->adds, &p.worker->own);
        if (kind_of_optimizer(&p.net->optimizer)->shape_stored && l % run->workers == worker)
            matrix_note_inputs(&arrays->matrix, arrays->x, all_of(&p, layer->inputs, false));
    }
}

/* Adds the chunk's gradient to those that are stored, if any are. */
OUTLINE void store_gradients(batch_run *run, const bool single) {
    const pass *p = &run->chunk;
    bool stores_any = false;
    for (size_t l = run->lowest; l < p->net->depth; l++) {
        if (!stores_gradient(run, l, single)) continue;
        stores_any = true;
        if (!run->adds)
            matrix_begin_gradient(&p->net->layers[l].parameters, &p->s->layers[l].arrays.matrix);
    }
    if (stores_any) run_stage(run, gradient_stage, single);
}

static void add_up_chunk(batch_run *run, square_sums *squares, bool across) {
    const pass *p = &run->chunk;
    vec x = splat(0), delta = splat(0), losses = splat(0);
    for (worker_scratch *w = p->s->workers; w < p->s->workers + run->workers; w++)
        x += w->x_squares, delta += w->delta_squares;
    for (size_t r = 0; r < (across ? padded(p->rows) / LANES : p->rows); r++)
        losses += p->s->losses[r];
    squares->x += sum_lanes(x), squares->delta += sum_lanes(delta);
    const optimizer_kind *kind = kind_of_optimizer(&p->net->optimizer);
    if (kind->see_errors && p->purpose == TRAINING)
        kind->see_errors(&p->net->optimizer, p->s->last, p->rows, run->per_row, run->adds);
    run->loss.sum += sum_lanes(losses);
    const bool has_totals = !across && has_softmax_totals(p);
    if (has_totals) run->loss.sum += sum_of_log_totals(p);
    for (size_t r = 0; run->row_losses && r < p->rows; r++) {
        loss_sum own = {sum_lanes(p->s->losses[r]), 1};
        if (has_totals) add_softmax_total(&own, p, r);
        run->row_losses[p->position + r] = (real)total_loss(own);
    }
}

static void run_stages(batch_run *run) {
    const size_t depth = run->chunk.net->depth, lowest = run->input_gradients ? 0 : run->lowest;
    run_stage(run, read_stage, 0);
    for (size_t l = 0; l < depth; l++) run_stage(run, forward_stage, l);
    run_stage(run, score_stage, 0);
    for (size_t l = depth - 1; l > lowest; l--) run_stage(run, backward_stage, l);
    if (run->input_gradients) run_stage(run, input_gradient_stage, 0);
}

static void run_chunk(batch_run *run, square_sums *squares) {
    const pass *p = &run->chunk;
    const bool across =
        gains_across(p) && can_score_across(p) && !run->input_gradients && !run->row_losses;
    for (worker_scratch *w = p->s->workers; w < p->s->workers + run->workers; w++)
        w->x_squares = w->delta_squares = splat(0);
    p->worker->own.adds = run->adds;
    if (across)
        differentiate_across(p, run->per_row, run->lowest, run->predictions);
    else
        run_stages(run);
    store_gradients(run, false);
    p->worker->own.adds = false;
    add_up_chunk(run, squares, across);
}

/* Positions [first, first + rows) as one batch. Unless all gradients are stored, they must fit in a
 * chunk. */
static cmlp_status run_batch(batch_run *run, size_t first, size_t rows, square_sums *squares) {
    pass *p = &run->chunk;
    run->per_row = 1 / (real)rows;
    assign_workers(p->net, p->s, run->workers, rows);
    for (size_t done = 0; done < rows; done += p->rows) {
        p->position = first + done;
        p->rows = smaller(run->chunk_rows, rows - done);
        p->sample = p->net->samples + done;
        if ((run->adds = done > 0))
            TRY(poll_caller(run->workspace, run->chunk_rows, 3 * p->net->work));
        run_chunk(run, squares);
    }
    return CMLP_OK;
}

/* Whether batches need copies, as lines lag. Sparse rows read the first layer's as they are. */
INLINE bool needs_copies(const cmlp_network *net, const request *call, bool to_inputs) {
    for (size_t l = is_sparse(call->data) && !to_inputs; l < net->depth; l++)
        if (!matrix_is_settled(&net->layers[l].parameters)) return true;
    return false;
}

static void expose_parameters(const cmlp_network *net, scratch *s, bool to_inputs) {
    for (size_t l = 0; l < net->depth; l++)
        matrix_expose(&net->layers[l].parameters, &s->layers[l].arrays.matrix, to_inputs);
}
