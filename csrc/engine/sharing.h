/* How work is cut into chunks, and shared among workers. They split outputs, and never a sum. */
#pragma once

#include "../team.h"
#include "forward.h"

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

/* In multiply-adds of the forward pass. They are set for cores that share no cache. */
#define LEAST_WORK_PER_CALL 25000000  /* for each worker, against starting it */
#define LEAST_WORK_PER_CHUNK 20000000 /* for each worker, against the waits between stages */
#define LEAST_WORK_PER_UNIT 400       /* against handing each activation to the other workers */
#define LEAST_ROWS_PER_WORKER 16

/* Extensions need not be thread-safe. */
INLINE size_t as_available(const cmlp_network *net, uint64_t useful) {
#ifdef CMLP_ALWAYS_SHARE /* so that small tests can reach every way of sharing */
    if (net->config.threads && !net->has_extension) return smaller(net->config.threads, 4);
#endif
    if (useful < 2 || net->has_extension) return 1;
    size_t available = cmlp_available_workers(net->config.threads);
    return useful < available ? (size_t)useful : available;
}

/* For rows that go their own ways, as in prediction. */
static size_t workers_for_rows(const cmlp_network *net, const request *call) {
    uint64_t useful = (uint64_t)row_cost(net, call->data) * call->rows / LEAST_WORK_PER_CALL;
    return as_available(net, smaller((size_t)useful, call->rows / LEAST_ROWS_PER_WORKER));
}

/* For chunks that go through each layer together. */
static size_t workers_for_chunks(const cmlp_network *net, const request *call, size_t chunk) {
    uint64_t cost = row_cost(net, call->data), units = 0;
    for (size_t l = 0; l < net->depth; l++) units += net->layers[l].units;
    return as_available(
        net, cost < LEAST_WORK_PER_UNIT * units ? 1 : cost * chunk / LEAST_WORK_PER_CHUNK);
}

INLINE pass share_of_rows(const pass *whole, size_t part, size_t parts) {
    pass p = *whole;
    if (parts == 1) return p;
    p.seat = p.rows * part / parts;
    p.rows = p.rows * (part + 1) / parts - p.seat;
    p.first += p.seat;
    p.sample += p.seat;
    return p;
}

/* A worker's share of a layer. Weights are slow to move between cores, so each worker keeps to its
 * own units, forward and in the update. Only where those are too few do workers split the rest:
 * the rows of a batch, or of the weights. */
typedef struct {
    span units;
    size_t part, parts; /* of the rest */
} layer_share;

INLINE layer_share share_of_layer(const dense_layer *layer, size_t share, size_t workers) {
    if (workers == 1) return (layer_share){all_units(layer), 0, 1};
    size_t groups = larger(1, smaller(workers, layer->width / TILE_WIDTH)),
           vectors = layer->width / LANES;
    while (workers % groups) groups--;
    size_t group = share % groups, first = vectors * group / groups * LANES,
           end = vectors * (group + 1) / groups * LANES;
    return (layer_share){
        {first, smaller(end, layer->units) - first}, share / groups, workers / groups};
}
