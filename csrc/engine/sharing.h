/* How work is cut into chunks, and how many workers share it. */
#pragma once

#include "../platform/team.h"
#include "pass.h"

#define MOST_CHUNK_ROWS 256
#define MOST_CHUNK_WORK ((size_t)LANES << 25) /* multiply-adds, so that interrupts are heard */
#define MOST_CHUNK_REALS ((size_t)1 << 23)
#define MOST_IMAGE_REALS ((size_t)1 << 18) /* images are worth keeping in the L2 cache */
#define FEWEST_IMAGE_ROWS 16

/* The multiply-adds of one row's forward pass. */
INLINE size_t row_cost(const cmlp_network *net, const cmlp_data *data) {
    const cmlp_matrix *x = &data->x;
    if (!x->starts) return net->work;
    return net->work -
           (x->columns - smaller(x->columns, x->stored / x->rows)) * net->layers->outputs;
}

/* Depends on the network's sizes alone, since it decides how sums are rounded. */
static size_t chunk_rows(const cmlp_network *net, bool sparse) {
    size_t reals = sparse ? 0 : net->config.inputs;
    const size_t work = net->work - (net->config.inputs - reals) * net->layers->outputs;
    FOR_EACH_LAYER(layer, net) reals += 3 * padded(layer->outputs);
    size_t rows =
        smaller(MOST_CHUNK_ROWS, smaller(MOST_CHUNK_WORK / work, MOST_CHUNK_REALS / reals));
    if (!net->is_all_dense)
        rows = smaller(rows, larger(FEWEST_IMAGE_ROWS, MOST_IMAGE_REALS / reals));
    return larger(2, rows);
}

/* In vector multiply-adds of the forward pass. They are set for cores that share no cache. */
#define LEAST_WORK_PER_CALL 1500000  /* for each worker, against starting it */
#define LEAST_WORK_PER_CHUNK 1250000 /* for each worker, against the waits between stages */
#define LEAST_WORK_PER_UNIT 25       /* against handing each activation to the other workers */
#define LEAST_ROWS_PER_WORKER 16

/* Extensions need not be thread-safe, and starting a thread takes memory. */
INLINE size_t as_available(const cmlp_network *net, uint64_t useful) {
    if (!HAS_THREADS || net->has_extension || net->is_reserved) return 1;
#ifdef CMLP_ALWAYS_SHARE /* so that small tests can reach every way of sharing */
    if (net->config.threads) return smaller(net->config.threads, 4);
#endif
    if (useful < 2) return 1;
    size_t available = cmlp_available_workers(net->config.threads);
    return useful < available ? (size_t)useful : available;
}

/* For rows that go their own ways, as in prediction. */
static size_t workers_for_rows(const cmlp_network *net, const request *call) {
    uint64_t useful =
        (uint64_t)row_cost(net, call->data) * call->rows / LANES / LEAST_WORK_PER_CALL;
    return as_available(net, smaller((size_t)useful, call->rows / LEAST_ROWS_PER_WORKER));
}

/* For chunks that go through each layer together. Only dense layers hand their units around. */
static size_t workers_for_chunks(const cmlp_network *net, const request *call, size_t chunk) {
    uint64_t cost = row_cost(net, call->data) / LANES, units = 0;
    FOR_EACH_LAYER(layer, net) units += layer->kind == DENSE_KIND ? layer->outputs : 0;
    return as_available(
        net, cost < LEAST_WORK_PER_UNIT * units ? 1 : cost * chunk / LEAST_WORK_PER_CHUNK);
}

/* A worker's rows of a pass. */
INLINE pass share_of_pass(const pass *whole, work_share share) {
    const region rows = share_of_rows(all_of(whole, 0, false), share);
    pass p = *whole;
    p.worker = &p.s->workers[share.index];
    p.position += rows.row - p.row, p.sample += rows.row - p.row;
    p.row = rows.row, p.rows = rows.rows;
    return p;
}
