/* Lays out a workspace. Its size depends on the network and the batch, never on the data set. */
#pragma once

#include "../layers/kinds.h"
#include "../sanitizer.h"

/* The parts that only some calls need. */
enum {
    DENSE_INPUT = 1,
    INPUT_GRADIENT = 2,
    ALL_GRADIENTS = 4, /* stored ones for dense layers too */
    SPARSE_GRADIENT = 8,
    CURRENT_COPIES = 16,
    FLAT_COPIES = 32,
    LOOKAHEAD = 64,
    SCALER_BACKUP = 128
};

typedef struct {
    size_t rows, workers;
    size_t nonzeros; /* in the fullest row of sparse data */
    unsigned parts;
} plan;

typedef struct {
    vec x_squares, delta_squares; /* of one sample: the lanes add up to |x|^2 and |delta|^2 */
    layer_arrays arrays;
    row_block z, slope; /* f(a) and f'(a). `a` lies in z, or in delta if f needs it kept apart */
    margins scales;     /* of adaptive SGD's step */
    outer_product step; /* the same for one sample: what the matrix is to add */
    double batch_x_squares;
} layer_scratch;

typedef struct {
    vec x_squares, delta_squares; /* over all layers; they bound the gradient */
    vec_bits flaws;
    bool outlying_input, outlying_target;
    layer_space own;
    entry *entries;
    sparse_vector sparse;
} worker_scratch;

typedef struct {
    plan plan;
    uint64_t layout;
    layer_scratch *layers, *last;
    worker_scratch *workers;

    /* For each row. Sums are kept by row, so that their total does not depend on the workers. */
    vec *losses;                     /* its lanes add up to the loss, but for log(totals) */
    real *totals;                    /* what a softmax was divided by */
    real *damping;                   /* what an outlier's gradient is multiplied by */
    row_block target, weight, spare; /* shaped like the outputs */

    real *flat;
    row_block coming_inputs;
    real *coming_products;
    double *raw;        /* one row, unscaled */
    double *backups[2]; /* of the inputs' and the targets' statistics */
    double *coming_scaler;
} scratch;

/* Hands out aligned pieces of a block or, without one, only adds up their sizes. */
typedef struct {
    char *block;
    uint64_t used;
} carver;

#define PIECE_ALIGNMENT (LANES > 1 ? 64 : 8)

/* Under AddressSanitizer a guard follows each piece, so that none can overrun the next unseen. */
static void *carve(carver *from, uint64_t count, size_t size) {
    const uint64_t bytes = count * size,
                   taken = (bytes + GUARD_BYTES + PIECE_ALIGNMENT - 1) & -(uint64_t)PIECE_ALIGNMENT;
    char *piece = from->block ? from->block + from->used : NULL;
    if (piece) forbid_access(piece + bytes, (size_t)(taken - bytes));
    from->used += taken;
    return piece;
}

static real *carve_reals(carver *from, uint64_t count) { return carve(from, count, sizeof(real)); }

static row_block carve_rows(carver *from, size_t rows, size_t stride) {
    return (row_block){carve_reals(from, (uint64_t)rows * stride), stride};
}

/* Images are read and written a vector past their end. Long rows are an odd number of vectors
 * apart, to spread over the cache's sets. */
static size_t row_stride(const cmlp_network *net, size_t n) {
    const size_t stride = padded(n) + (net->is_all_dense ? 0 : LANES);
    return stride > 8 * LANES ? stride | LANES : stride;
}

INLINE size_t input_room(const matrix *m) { return m->by_unit ? m->stride : m->capacity; }
INLINE size_t unit_room(const matrix *m) { return m->by_unit ? m->capacity : m->stride; }

static matrix_work carve_matrix_work(carver *from, const cmlp_network *net,
                                     const network_layer *layer, plan p) {
    const matrix *m = &layer->parameters;
    const bool first = layer == net->layers, dense_input = !first || p.parts & DENSE_INPUT;
    const bool sparse_gradient = first && p.parts & SPARSE_GRADIENT;
    const bool stores = layer->kind != DENSE_KIND || p.parts & ALL_GRADIENTS || sparse_gradient;
    const size_t lines = m->by_unit || !m->meets_zeros ? 0 : m->capacity;
    matrix_work work = {.current = m->biases};
    work.indices = carve(from, dense_input && lines ? lines + SPARE_INDICES : 0, sizeof(uint32_t));
    work.lags =
        carve(from, dense_input || sparse_gradient ? lines : p.nonzeros, sizeof(idle_steps));
    work.products = carve_reals(from, m->may_defer ? 2 * m->stride : 0);
    work.copy = carve_reals(from, p.parts & CURRENT_COPIES && dense_input ? m->slot_size : 0);
    work.gradient = carve_reals(from, stores ? m->slot_size : 0);
    work.touched = carve(from, sparse_gradient ? lines + 1 : 0, sizeof(uint32_t));
    work.is_touched = carve(from, sparse_gradient ? lines : 0, sizeof(bool));
    return work;
}

static layer_scratch carve_layer(carver *from, const cmlp_network *net, const network_layer *layer,
                                 plan p, row_block x, row_block dx) {
    const size_t stride = row_stride(net, layer->output_room);
    layer_scratch s = {.arrays = {.x = x, .dx = dx}};
    s.z = carve_rows(from, p.rows, stride);
    s.slope = carve_rows(from, p.rows, stride);
    s.arrays.delta = carve_rows(from, p.rows, stride);
    s.arrays.a = layer->custom_activation || layer == last_layer(net) ? s.arrays.delta : s.z;
    s.arrays.kept = carve_rows(from, p.rows, padded(layer->kept));
    s.arrays.matrix = carve_matrix_work(from, net, layer, p);
    if (net->optimizer == ADAPTIVE_SGD) {
        const bool lone_rows = layer == net->layers && !(p.parts & (DENSE_INPUT | SPARSE_GRADIENT));
        s.scales.by_input =
            carve_reals(from, padded(lone_rows ? p.nonzeros : input_room(&layer->parameters)));
        s.scales.by_unit = carve_reals(from, padded(unit_room(&layer->parameters)));
    }
    return s;
}

static void carve_worker(carver *from, const cmlp_network *net, plan p, worker_scratch *w) {
    size_t space = 0, depth = 0, side = 0;
    FOR_EACH_LAYER(layer, net) {
        const matrix *m = &layer->parameters;
        space = larger(space, layer->space);
        depth = larger(depth, m->lines ? m->stride : 0);
        side = larger(side, larger(m->lines ? m->stride : 0, m->capacity));
    }
    const bool batches = p.rows > 1 || !net->is_all_dense;
    const size_t rows = net->is_all_dense ? p.rows : larger(p.rows, CONV_BLOCK);
    w->own.space = carve_reals(from, space ? padded(space) : 0);
    w->own.matrix.panel = carve_reals(from, batches ? (uint64_t)depth * PANEL_STRIDE : 0);
    w->own.matrix.pairs = carve_reals(from, net->uses_bfloat16 ? pairing_space(rows, side) : 0);
    w->entries = carve(from, p.nonzeros, sizeof(entry));
    w->sparse.indices = carve(from, p.nonzeros, sizeof(uint32_t));
    w->sparse.values = carve_reals(from, padded(p.nonzeros));
    w->sparse.lags = carve(from, p.nonzeros, sizeof(idle_steps));
}

static void carve_extras(carver *from, const cmlp_network *net, plan p, scratch *s) {
    const size_t coming = p.parts & LOOKAHEAD ? BACKLOG_STEPS : 0;
    const column_scaler *scalers[] = {&net->input_scaler, &net->target_scaler};
    size_t rooms[2];
    for (size_t i = 0; i < 2; i++) {
        rooms[i] = p.parts & SCALER_BACKUP && !scalers[i]->is_stepwise ? scalers[i]->capacity : 0;
        s->backups[i] = carve(from, (uint64_t)STATS * rooms[i], sizeof(double));
    }
    s->raw = carve(from, larger(rooms[0], rooms[1]), sizeof(double));
    s->coming_scaler = carve(from, coming ? (uint64_t)(STATS + 5) * rooms[0] : 0, sizeof(double));
    s->coming_inputs = carve_rows(from, coming, row_stride(net, net->layers->parameters.capacity));
    s->coming_products = carve_reals(from, coming * 2 * net->layers->parameters.stride);
    uint64_t values = 0;
    FOR_EACH_LAYER(layer, net) values += layer->parameters.slot_size;
    s->flat = carve_reals(from, p.parts & FLAT_COPIES ? values * (2 + net->slots) : 0);
}

static void lay_out(carver *from, const cmlp_network *net, plan p) {
    scratch s = {.plan = p, .layout = net->layout}, *home = carve(from, 1, sizeof s);
    s.layers = carve(from, net->depth, sizeof *s.layers);
    s.workers = carve(from, p.workers, sizeof *s.workers);
    s.losses = carve(from, p.rows, sizeof(vec));
    s.totals = carve_reals(from, p.rows);
    s.damping = carve_reals(from, p.rows);
    const size_t output_stride = row_stride(net, last_layer(net)->output_room);
    s.target = carve_rows(from, p.rows, output_stride);
    s.weight = carve_rows(from, p.rows, output_stride);
    s.spare = carve_rows(from, net->custom_loss ? p.rows : 0, output_stride);

    const size_t stride =
        row_stride(net, larger(net->config.inputs, net->layers->parameters.capacity));
    row_block x = carve_rows(from, p.parts & DENSE_INPUT ? p.rows : 0, stride),
              dx = carve_rows(from, p.parts & INPUT_GRADIENT ? p.rows : 0, stride);
    for (size_t l = 0; l < net->depth; l++) {
        layer_scratch part = carve_layer(from, net, &net->layers[l], p, x, dx);
        x = part.z, dx = part.arrays.delta;
        if (home) *(s.last = &s.layers[l]) = part;
    }
    for (size_t w = 0; w < p.workers; w++)
        carve_worker(from, net, p, home ? &s.workers[w] : &(worker_scratch){0});
    carve_extras(from, net, p, &s);
    if (home) *home = s;
}

OUTLINE cmlp_status enlarge(const cmlp_network *net, cmlp_workspace *workspace, plan need) {
    const scratch *old = workspace->scratch;
    if (old) {
        plan had = old->plan;
        need = (plan){larger(need.rows, had.rows), larger(need.workers, had.workers),
                      room_for(need.nonzeros, had.nonzeros), need.parts | had.parts};
    }
    carver measure = {0};
    lay_out(&measure, net, need);
    carver from = {.block = cmlp_allocate(&workspace->host, measure.used)};
    if (!from.block) return CMLP_OUT_OF_MEMORY;
    lay_out(&from, net, need);
    cmlp_release_scratch(workspace);
    workspace->scratch = from.block;
    workspace->scratch_bytes = (size_t)from.used;
    return CMLP_OK;
}

INLINE cmlp_status reserve(const cmlp_network *net, cmlp_workspace *workspace, plan need) {
    const scratch *s = workspace->scratch;
    bool fits = s && s->layout == net->layout && need.rows <= s->plan.rows &&
                need.workers <= s->plan.workers && need.nonzeros <= s->plan.nonzeros &&
                !(need.parts & ~s->plan.parts);
    return fits ? CMLP_OK : enlarge(net, workspace, need);
}
