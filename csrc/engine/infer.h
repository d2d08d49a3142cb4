/* Everything that reads a network without changing it. */
#pragma once

#include "batch.h"

#define BLOCK_ROWS (8 * TILE_ROWS)
#define PAIRED_BLOCK_ROWS (40 * TILE_ROWS) /* the weights are packed anew for each */
#define FEWEST_ROWS_TO_COPY 4 /* for fewer, copying the lagging layers costs more than it saves */

/* Replaces probabilities by their logarithms, which it finds from the sums a. */
OUTLINE void take_logarithms(const pass *p) {
    const network_layer *last = p->net->last;
    for (size_t r = p->row; r < p->row + p->rows; r++) {
        const real *a = row_of(p->s->last->arrays.a, r);
        real *z = row_of(p->s->last->z, r);
        const vec log_total = splat(last->traits & JOINT ? real_log(p->s->totals[r]) : 0);
        for (size_t i = 0; i < last->outputs; i += LANES) {
            const vec sum = load(a + i),
                      logarithm = last->traits & JOINT
                                      ? sum - log_total
                                      : vmin(splat(0), sum) - vlog1p(vexp_negative(-vabs(sum)));
            store(z + i, keep_first(logarithm, last->outputs - i, 0));
        }
    }
}

/* Writes the pass's activations after `depth` layers, and notes any that are not finite. */
INLINE void write_activations(const pass *p, size_t depth, real *out, const bool single) {
    if (depth == p->net->depth) {
        if (RARELY(p->takes_logs)) take_logarithms(p);
        write_predictions(p, out, single);
        return;
    }
    const size_t n = p->net->layers[depth].inputs;
    for (size_t r = 0; r < row_count(p, single); r++) {
        const real *z = row_of(p->s->layers[depth].arrays.x, p->row + r);
        copy_out(out + (p->position + r) * n, z, n);
        p->worker->flaws = add_flaws(p->worker->flaws, z, n);
    }
}

OUTLINE void infer_sample(const pass *p, size_t depth, real *out) {
    forward_sample(p, depth, false);
    write_activations(p, depth, out, true);
}

OUTLINE void infer_block(const pass *p, size_t depth, real *out) {
    if (depth == p->net->depth && !p->takes_logs && gains_across(p)) {
        predict_across(p, out);
        return;
    }
    forward_batch(p, depth);
    write_activations(p, depth, out, false);
}

typedef struct {
    pass round;
    const request *call;
    size_t block_rows, workers;
} inference;

static void infer_share(void *context, size_t worker) {
    const inference *job = context;
    pass p = share_of_pass(&job->round, (work_share){worker, job->workers});
    p.row = worker * job->block_rows;
    for (size_t end = p.position + p.rows; p.position < end; p.position += p.rows) {
        p.rows = smaller(job->block_rows, end - p.position);
        infer_block(&p, job->call->depth, job->call->out);
    }
}

/* Readies the workspace for batches that only read the network. */
static cmlp_status reserve_for_reading(const cmlp_network *net, const request *call,
                                       scratch_plan need) {
    if (needs_copies(net, call, need.parts & INPUT_GRADIENT)) need.parts |= CURRENT_COPIES;
    need.rows = larger(need.rows, 2); /* a plan for one row has no panels */
    TRY(reserve_for(net, call, need));
    expose_parameters(net, call->workspace->memory, need.parts & INPUT_GRADIENT);
    assign_workers(net, call->workspace->memory, need.workers, call->rows);
    return CMLP_OK;
}

static cmlp_status infer_in_blocks(const cmlp_network *net, request *call) {
    const size_t most = net->uses_bfloat16 ? PAIRED_BLOCK_ROWS
                        : is_narrow(net)   ? ACROSS_ROWS
                                           : BLOCK_ROWS;
    const size_t block = smaller(call->rows, smaller(most, chunk_rows(net, is_sparse(call->data))));
    const size_t cost = row_cost(net, call->data), workers = workers_for_rows(net, call);
    TRY(reserve_for_reading(net, call,
                            (scratch_plan){.rows = workers * block, .workers = workers}));
    inference job = {start_pass(net, call, PREDICTING), call, block, workers};
    const size_t round =
        block * workers * larger(1, (size_t)WORK_BETWEEN_POLLS / (cost + WORK_PER_ROW) / block);
    cmlp_team *team = cmlp_start_team(&net->config.host, workers);
    cmlp_status status = CMLP_OK;
    for (size_t first = 0; first < call->rows && !status; first += round) {
        job.round.position = first;
        job.round.rows = smaller(round, call->rows - first);
        cmlp_run_job(team, workers, infer_share, &job);
        status = poll_caller(call->workspace, job.round.rows, cost);
    }
    cmlp_stop_team(&net->config.host, team);
    if (status) collect_flaws(job.round.s);
    return status;
}

/* Dense inputs are checked as they are read, which saves a sweep. This finds what was noted. */
OUTLINE cmlp_status explain_flaw(const cmlp_network *net, request *call, size_t columns) {
    TRY(check_data(net, call));
    size_t total = call->rows * columns, index = first_flaw(call->out, total);
    return fail(call->workspace, CMLP_OVERFLOW, index < total ? index / columns : 0, 0, 0);
}

static cmlp_status transform_rows(const cmlp_network *net, request *call) {
    if (is_sparse(call->data)) TRY(check_data(net, call));
    if (!HAS_BATCHES || call->rows == 1 ||
        (call->rows < FEWEST_ROWS_TO_COPY && needs_copies(net, call, true))) {
        TRY(reserve_for(net, call, (scratch_plan){.rows = 1, .workers = 1}));
        pass p = start_pass(net, call, PREDICTING);
        if (!net->is_all_dense) assign_workers(net, p.s, 1, 1);
        for (; p.position < call->rows; p.position++) infer_sample(&p, call->depth, call->out);
    } else {
        TRY(infer_in_blocks(net, call));
    }
    if (!collect_flaws(call->workspace->memory)) return CMLP_OK;
    return explain_flaw(net, call,
                        call->depth ? net->layers[call->depth - 1].outputs : net->config.inputs);
}

/* Runs all the rows as one batch. `run` says what is wanted of it. */
static cmlp_status differentiate(const cmlp_network *net, request *call, batch_run *run) {
    TRY(check_data(net, call));
    run->workspace = call->workspace;
    run->chunk_rows =
        smaller(call->rows, chunk_rows(net, is_sparse(call->data) && !run->input_gradients));
    run->workers = workers_for_chunks(net, call, run->chunk_rows);
    run->lowest = run->stores_all ? 0 : net->depth;
    run->loss.totals = 1;
    const unsigned parts = (run->stores_all ? ALL_GRADIENTS | SPARSE_GRADIENT : 0) |
                           (run->input_gradients ? INPUT_GRADIENT : 0);
    TRY(reserve_for_reading(net, call, (scratch_plan){run->chunk_rows, run->workers, 0, parts}));
    run->chunk = start_pass(net, call, DIFFERENTIATING);
    run->team = cmlp_start_team(&net->config.host, run->workers);
    cmlp_status status = run_batch(run, 0, call->rows, &(square_sums){0});
    cmlp_stop_team(&net->config.host, run->team);
    call->loss = total_loss(run->loss) / (double)call->rows;
    const bool flawed = collect_flaws(run->chunk.s);
    return status || !flawed ? status : explain_flaw(net, call, net->config.inputs);
}

static cmlp_status evaluate_rows(const cmlp_network *net, request *call) {
    if (!HAS_BATCHES) return CMLP_BAD_ARGUMENT;
    real *flat = call->out;
    batch_run run = {.stores_all = flat, .row_losses = call->row_losses};
    TRY(differentiate(net, call, &run));
    for (size_t l = 0; flat && l < net->depth; l++) {
        const matrix *m = &net->layers[l].parameters;
        if (m->units) matrix_flatten(m, run.chunk.s->layers[l].arrays.matrix.gradient, flat);
        flat += matrix_size(m);
    }
    if (flat) cmlp_gradient_to_user_units(net, call->out);
    bool finite = isfinite(call->loss) && (!flat || all_finite(call->out, net->parameters));
    return finite ? CMLP_OK : fail(call->workspace, CMLP_OVERFLOW, 0, 0, 0);
}

static cmlp_status find_input_gradients(const cmlp_network *net, request *call) {
    if (!HAS_BATCHES) return CMLP_BAD_ARGUMENT;
    return differentiate(net, call, &(batch_run){.input_gradients = call->out});
}
