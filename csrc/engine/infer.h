/* Everything that reads a network without changing it. */
#pragma once

#include "batch.h"
#include "parameters.h"

#define BLOCK_ROWS (8 * TILE_ROWS)

#define FEWEST_ROWS_TO_SETTLE                                           \
    4 /* for fewer, copying the lagging layers costs more than it saves \
       */

/* Writes the pass's activations after `depth` layers, and notes any that are not finite. */
INLINE void infer_rows(const pass *p, size_t depth, real *out, const bool single) {
    if (single)
        forward(p, depth, true);
    else
        forward_batch(p, depth);
    const size_t rows = single ? 1 : p->rows,
                 n = depth ? p->net->layers[depth - 1].units : p->net->config.inputs;

    const layer_input z = input_of(p, depth);
    vec_bits flaws = p->worker->flaws;
    for (size_t r = 0; r < rows; r++) {
        if (depth < p->net->depth)
            copy_out(out + (p->first + r) * n, z.values + r * z.stride, n);
        else
            write_prediction(p, r, out);
        flaws = add_flaws(flaws, z.values + r * z.stride, n);
    }
    p->worker->flaws = flaws;
}

OUTLINE void infer_sample(const pass *p, size_t depth, real *out) {
    infer_rows(p, depth, out, true);
}
OUTLINE void infer_block(const pass *p, size_t depth, real *out) {
    infer_rows(p, depth, out, false);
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

typedef struct {
    pass round;
    const request *call;
    size_t block_rows, workers;
} inference;

static void infer_share(void *context, size_t share) {
    const inference *job = context;
    pass p = share_of_rows(&job->round, share, job->workers);
    p.seat = share * job->block_rows;
    p.worker = &p.s->workers[share];
    for (size_t end = p.first + p.rows; p.first < end; p.first += p.rows) {
        p.rows = smaller(job->block_rows, end - p.first);
        infer_block(&p, job->call->depth, job->call->out);
    }
}

/* Readies the workspace for batches that only read the network. Sparse inputs read the first
 * layer's rows as they are, unless `need` asks for dense ones too. */
static cmlp_status reserve_for_reading(const cmlp_network *net, const request *call, plan need) {
    size_t first = call->data->x.starts && !(need.parts & DENSE_INPUT);
    if (!is_settled_from(net, first)) need.parts |= SETTLED_COPIES;
    need.rows = larger(need.rows, 2); /* a plan for one row has no panels */
    TRY(reserve_for(net, call, need));
    expose_parameters(net, call->workspace->scratch, first);
    return CMLP_OK;
}

static cmlp_status infer_in_blocks(const cmlp_network *net, request *call) {
    size_t block = smaller(call->rows, smaller(BLOCK_ROWS, chunk_rows(net, call->data->x.starts)));
    size_t cost = row_cost(net, call->data), workers = workers_for_rows(net, call);
    TRY(reserve_for_reading(net, call, (plan){.rows = workers * block, .workers = workers}));
    inference job = {start_pass(net, call, false), call, block, workers};
    size_t round = block * workers * larger(1, WORK_BETWEEN_POLLS / (cost + WORK_PER_ROW) / block);
    cmlp_team *team = cmlp_start_team(&net->config.host, workers);
    cmlp_status status = CMLP_OK;
    for (size_t first = 0; first < call->rows && !status; first += round) {
        job.round.first = first;
        job.round.rows = smaller(round, call->rows - first);
        cmlp_run_job(team, workers, infer_share, &job);
        status = pace(call->workspace, job.round.rows, cost);
    }
    cmlp_stop_team(&net->config.host, team);
    if (status) collect_flaws(job.round.s);
    return status;
}

/* Dense inputs are checked as they are read, which saves a sweep. This finds what was noted. */
OUTLINE cmlp_status explain_flaw(const cmlp_network *net, request *call, size_t columns) {
    TRY(check(net, call));
    size_t total = call->rows * columns, index = first_flaw(call->out, total);
    return fail(call->workspace, CMLP_OVERFLOW, index < total ? index / columns : 0, 0, 0);
}

static cmlp_status transform(const cmlp_network *net, request *call) {
    if (call->data->x.starts) TRY(check(net, call));
    if (call->rows == 1 || (call->rows < FEWEST_ROWS_TO_SETTLE && !is_settled_from(net, 0))) {
        TRY(reserve_for(net, call, (plan){.rows = 1, .workers = 1}));
        pass p = start_pass(net, call, false);
        for (p.rows = 1; p.first < call->rows; p.first++) infer_sample(&p, call->depth, call->out);
    } else {
        TRY(infer_in_blocks(net, call));
    }
    if (!collect_flaws(call->workspace->scratch)) return CMLP_OK;
    return explain_flaw(net, call,
                        call->depth ? net->layers[call->depth - 1].units : net->config.inputs);
}

static cmlp_status evaluate(const cmlp_network *net, request *call) {
    TRY(check(net, call));
    real *flat = call->out;
    size_t rows = smaller(call->rows, chunk_rows(net, call->data->x.starts));
    size_t workers = workers_for_chunks(net, call, rows);
    TRY(reserve_for_reading(
        net, call, (plan){.rows = rows, .workers = workers, .parts = flat ? GRADIENTS : 0}));
    batch_run run = {.chunk = start_pass(net, call, true),
                     .workspace = call->workspace,
                     .team = cmlp_start_team(&net->config.host, workers),
                     .workers = workers,
                     .chunk_rows = rows,
                     .lowest = flat ? 0 : net->depth,
                     .accumulating = flat,
                     .totals = 1};
    batch_tally tally = {0};
    cmlp_status status = run_batch(&run, 0, call->rows, &tally);
    cmlp_stop_team(&net->config.host, run.team);
    TRY(status);
    call->loss = total_loss(&run) / (double)call->rows;
    for (size_t l = 0; flat && l < net->depth; flat += flat_size(&net->layers[l++]))
        flatten(&net->layers[l], run.chunk.s->layers[l].gradient, flat, NULL);
    bool finite = isfinite(call->loss) && (!flat || all_finite(call->out, net->parameters));
    return finite ? CMLP_OK : fail(call->workspace, CMLP_OVERFLOW, 0, 0, 0);
}

/* d_L for the "loss" that is one output, in the user's units. */
static void select_output(const pass *p, size_t r, size_t output) {
    const dense_layer *last = last_layer(p->net);
    const layer_scratch *s = &p->s->layers[p->net->depth - 1];
    real *delta = row_in(s->delta, p, last, r), *z = row_in(s->z, p, last, r);
    const real *factor = p->net->target_scaler.factor;

    fill_one_hot(delta, output, last->units);
    if (last->traits & JOINT)
        through_softmax(delta, z, last->units);
    else
        delta[output] = row_in(s->slope, p, last, r)[output] / (factor ? factor[output] : 1);
}

static cmlp_status input_gradient(const cmlp_network *net, request *call) {
    TRY(check(net, call));
    size_t block = smaller(call->rows, smaller(BLOCK_ROWS, chunk_rows(net, false))),
           n = net->config.inputs;
    TRY(reserve_for_reading(net, call, (plan){.rows = block, .workers = 1, .parts = DENSE_INPUT}));
    const real *factor = net->input_scaler.factor;
    for (pass p = start_pass(net, call, true); p.first < call->rows; p.first += block) {
        p.rows = smaller(block, call->rows - p.first);
        forward_batch(&p, net->depth);
        for (size_t r = 0; r < p.rows; r++) select_output(&p, r, call->output);
        for (size_t l = net->depth - 1; l > 0; l--)
            propagate_batch(&p, l, all_units(&net->layers[l - 1]));
        send_back(&p, 0, (span){0, n}, p.worker->input, p.s->input_stride);
        for (size_t r = 0; r < p.rows; r++) {
            real *g = input_row(&p, r);
            for (size_t i = 0; factor && i < n; i++) g[i] *= factor[i];
            if (!all_finite(g, n)) return fail(call->workspace, CMLP_OVERFLOW, p.first + r, 0, 0);
            copy_out((real *)call->out + (p.first + r) * n, g, n);
        }
        TRY(pace(call->workspace, p.rows, 2 * net->parameters));
    }
    return CMLP_OK;
}
