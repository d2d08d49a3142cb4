/* Lays out a workspace. Its size depends on the network and the batch, never on the data set. */
#pragma once

#include "../float_mode.h"
#include "../kernels/arrays.h"
#include "../kernels/matvec.h"
#include "../kernels/skipping.h"
#include "../network.h"

/* The parts that only some calls need. */
enum { DENSE_INPUT = 1, GRADIENTS = 2, SETTLED_COPIES = 4, COMPACT_COPIES = 8, LOOKAHEAD = 16 };

typedef struct {
    size_t rows, workers;
    size_t nonzeros; /* in the fullest row of sparse data */
    unsigned parts;
} plan;

typedef struct {
    real *z, *slope, *delta;  /* [rows][stride] */
    real *gradient, *settled; /* each shaped like the layer's parameters */
    const real *parameters;   /* what batches read: the layer's own, or `settled` */
    term *terms;              /* one sample's non-zero inputs */
    drift *spill;             /* two for each term that is too old for the table */
    row_set in_use;           /* the rows that one sample's forward pass read */
} layer_scratch;

typedef struct {
    vec signal, delta; /* sums of squares, which bound the gradient */
    vec_bits flaws;
    real tile[TALL_TILE_ROWS * TILE_WIDTH]; /* of a gradient, on its way to the weights */
    real *input; /* [rows][input_stride]. Each worker reads its own: sharing would cost more */
    real *panel;
    term *terms; /* of the first layer */
    drift *spill;
} worker_scratch;

/* Partial sums are kept by row, so that their total does not depend on the number of workers. */
typedef struct {
    vec loss, input_square;
} row_tally;

typedef struct {
    plan plan;
    uint64_t layout;
    layer_scratch *layers;
    worker_scratch *workers;
    row_tally *tallies;
    real *totals; /* [rows]: what each softmax was divided by */

    size_t input_stride;
    real *target, *weight, *custom_loss;      /* [rows][the last layer's stride] */
    uint32_t *input_indices, *hidden_indices; /* of one sample's non-zeros */
    real *compact;
    real *products;                        /* one sample's x W and x V; see backlog.h */
    real *coming_inputs, *coming_products; /* the same for up to BACKLOG_STEPS samples */
    double *coming_scaler; /* [STATS + 2][capacity], for a copy of the inputs' scaler */
} scratch;

/* Hands out aligned pieces of a block or, without one, only adds up their sizes. */
typedef struct {
    char *block;
    uint64_t used;
} carver;

static void *carve(carver *from, uint64_t count, size_t size) {
    void *piece = from->block ? from->block + from->used : NULL;
    from->used += (count * size + 63) / 64 * 64;
    return piece;
}

static layer_scratch carve_layer(carver *from, const dense_layer *layer, plan p, bool listable) {
    layer_scratch s = {0};
    uint64_t block = (uint64_t)p.rows * layer->stride;
    s.z = carve(from, block, sizeof(real));
    s.slope = carve(from, block, sizeof(real));
    s.delta = carve(from, block, sizeof(real));
    s.gradient = carve(from, p.parts & GRADIENTS ? layer->slot : 0, sizeof(real));
    s.terms = carve(from, listable ? layer->inputs : 0, sizeof(term));
    s.spill = carve(from, listable ? 2 * layer->inputs : 0, sizeof(drift));
    return s;
}

static void lay_out(carver *from, const cmlp_network *net, plan p) {
    scratch s = {.plan = p, .layout = net->layout}, *home = carve(from, 1, sizeof s);
    s.layers = carve(from, net->depth, sizeof *s.layers);
    s.workers = carve(from, p.workers, sizeof *s.workers);
    s.tallies = carve(from, p.rows, sizeof *s.tallies);
    s.totals = carve(from, p.rows, sizeof(real));

    size_t inputs = p.parts & DENSE_INPUT ? net->layers[0].capacity : 0, widest = 0;
    uint64_t values = 0, outputs = (uint64_t)p.rows * last_layer(net)->stride;
    s.input_stride = padded(inputs) | (inputs > 128 ? LANES : 0); /* not a power of two */

    uint64_t coming = p.parts & LOOKAHEAD ? BACKLOG_STEPS : 0, pair = 2 * net->layers->stride;
    s.products = carve(from, pair, sizeof(real));
    s.coming_inputs = carve(from, coming * s.input_stride, sizeof(real));
    s.coming_products = carve(from, coming * pair, sizeof(real));
    s.coming_scaler =
        carve(from, coming ? (STATS + 2) * net->input_scaler.capacity : 0, sizeof(double));
    s.target = carve(from, outputs, sizeof(real));
    s.weight = carve(from, outputs, sizeof(real));
    s.custom_loss = carve(from, net->custom_loss ? outputs : 0, sizeof(real));
    for (size_t l = 0; l < net->depth; l++) {
        const dense_layer *layer = &net->layers[l];
        layer_scratch part = carve_layer(from, layer, p, l && layer[-1].traits & FLAT_AT_ZERO);
        bool copied = p.parts & SETTLED_COPIES && (l || inputs);
        part.settled = carve(from, copied ? layer->slot : 0, sizeof(real));
        if (home) s.layers[l] = part;
        widest = larger(widest, layer->stride);
        values += layer->slot;
    }
    s.input_indices = carve(from, inputs + SPARE_INDICES, sizeof(uint32_t));
    s.hidden_indices = carve(from, widest + SPARE_INDICES, sizeof(uint32_t));
    s.compact = carve(from, p.parts & COMPACT_COPIES ? values * (2 + net->slots) : 0, sizeof(real));
    for (size_t w = 0; w < p.workers; w++) {
        uint64_t terms = larger(p.nonzeros, w ? 0 : inputs);
        worker_scratch part = {0};
        part.input = carve(from, (uint64_t)p.rows * s.input_stride, sizeof(real));
        part.terms = carve(from, terms, sizeof(term));
        part.spill = carve(from, 2 * terms, sizeof(drift));
        part.panel = carve(from, p.rows > 1 ? (uint64_t)widest * PANEL_STRIDE : 0, sizeof(real));
        if (home) s.workers[w] = part;
    }
    if (home) *home = s;
}

OUTLINE cmlp_status enlarge(const cmlp_network *net, cmlp_workspace *workspace, plan need) {
    const scratch *old = workspace->scratch;
    if (old) {
        plan had = old->plan;
        size_t nonzeros =
            need.nonzeros > had.nonzeros ? larger(need.nonzeros, 2 * had.nonzeros) : had.nonzeros;
        need = (plan){larger(need.rows, had.rows), larger(need.workers, had.workers), nonzeros,
                      need.parts | had.parts};
    }
    carver measure = {0};
    lay_out(&measure, net, need);
    carver from = {.block = cmlp_allocate(&workspace->host, measure.used)};
    if (!from.block) return CMLP_OUT_OF_MEMORY;
    lay_out(&from, net, need);
    cmlp_release(&workspace->host, workspace->scratch);
    workspace->scratch = from.block;
    return CMLP_OK;
}

INLINE cmlp_status reserve(const cmlp_network *net, cmlp_workspace *workspace, plan need) {
    const scratch *s = workspace->scratch;
    bool fits = s && s->layout == net->layout && need.rows <= s->plan.rows &&
                need.workers <= s->plan.workers && need.nonzeros <= s->plan.nonzeros &&
                !(need.parts & ~s->plan.parts);
    return fits ? CMLP_OK : enlarge(net, workspace, need);
}

#define WORK_BETWEEN_POLLS (1 << 25) /* multiply-adds */
#define WORK_PER_ROW 1024            /* what a row costs beside its multiply-adds */

OUTLINE bool ask_to_stop(cmlp_workspace *workspace) {
    workspace->work = 0;
    if (!workspace->stop) return false;
    set_float_mode(workspace->callers_mode);
    bool stop = workspace->stop(workspace->stop_state);
    start_flushing();
    return stop;
}

/* Counts `rows` rows of `cost` each, and now and then asks the caller whether to go on. */
INLINE cmlp_status pace(cmlp_workspace *workspace, size_t rows, size_t cost) {
    workspace->work += (uint64_t)rows * (cost + WORK_PER_ROW);
    return workspace->work > WORK_BETWEEN_POLLS && ask_to_stop(workspace) ? CMLP_INTERRUPTED
                                                                          : CMLP_OK;
}

INLINE cmlp_status fail(cmlp_workspace *workspace, cmlp_status status, size_t row, size_t column,
                        double value) {
    workspace->fault = (cmlp_fault){row, column, value};
    return status;
}
