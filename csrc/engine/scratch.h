/* Lays out a workspace. Its size depends on the network and the batch, never on the data set. */
#pragma once

#include "../optimizers/table.h"
#include "network.h"

typedef struct {
    vec x_squares, delta_squares; /* over all layers; they bound the gradient */
    vec_bits flaws;
    bool outlying_input, outlying_target;
    layer_space own;
    entry *entries;
    real *across[4]; /* see across.h */
} worker_scratch;

typedef struct {
    scratch_plan plan;
    uint64_t layout;
    layer_scratch *layers, *last;
    worker_scratch *workers;

    /* For each row. Sums are kept by row, so that their total does not depend on the workers. */
    vec *losses;                     /* its lanes add up to the loss, but for log(totals) */
    real *totals;                    /* what a softmax was divided by */
    real *damping;                   /* what an outlier's gradient is multiplied by */
    row_block target, weight, spare; /* shaped like the outputs */

    real *flat;
    double *raw;        /* one row, unscaled */
    double *backups[2]; /* of the inputs' and the targets' statistics */
    double *coming_scaler;
} scratch;

#define ACROSS_ROWS (LANES > 8 ? 64 : 8 * LANES)
#define WIDEST_ACROSS 128

/* Whether its batches may run with the rows across the lanes. Growing never makes it so. */
INLINE bool is_narrow(const cmlp_network *net) {
    if (LANES == 1 || !net->is_all_dense || net->has_extension || net->uses_bfloat16) return false;
    FOR_EACH_LAYER(layer, net)
    if (larger(layer->inputs, layer->outputs) > WIDEST_ACROSS) return false;
    return true;
}

static real *carve_across(carver *from, const cmlp_network *net, scratch_plan p, size_t units) {
    const size_t lanes = p.rows > 1 && is_narrow(net) ? smaller(padded(p.rows), ACROSS_ROWS) : 0;
    return carve_reals(from, lanes * padded(units) + (lanes ? LANES : 0));
}

/* Images are read and written a vector past their end. */
static row_block carve_layer_rows(carver *from, const cmlp_network *net, size_t rows, size_t n) {
    return carve_rows(from, rows, padded(n) + (net->is_all_dense ? 0 : LANES));
}

static layer_scratch carve_layer(carver *from, const cmlp_network *net, const network_layer *layer,
                                 scratch_plan p, row_block x, row_block dx) {
    const matrix *m = &layer->parameters;
    layer_scratch s = {.arrays = {.x = x, .dx = dx}};
    s.z = carve_layer_rows(from, net, p.rows, layer->output_room);
    s.slope = carve_layer_rows(from, net, p.rows, layer->output_room);
    s.arrays.delta = carve_layer_rows(from, net, p.rows, layer->output_room);
    s.arrays.a = layer->custom_activation || layer == net->last ? s.arrays.delta : s.z;
    s.slope_across = carve_across(from, net, p, layer->output_room);
    s.arrays.kept = carve_rows(from, p.rows, layer->kept);
    s.arrays.matrix = carve_matrix_work(from, m, p);
    const bool is_alone = steps_alone(&net->optimizer);
    if (kind_of_optimizer(&net->optimizer)->shape_sample || is_alone) {
        const size_t spread_out = is_alone ? smaller(input_room(m), WIDEST_PAIRED) : 0;
        s.scales.by_input =
            carve_reals(from, padded(larger(matrix_inputs_in_use(m, p), spread_out)));
        s.scales.by_unit = carve_reals(from, padded(unit_room(m)));
    }
    return s;
}

static void carve_worker(carver *from, const cmlp_network *net, scratch_plan p, worker_scratch *w) {
    size_t space = 0;
    space_needs needs = {0};
    FOR_EACH_LAYER(layer, net)
    space = larger(space, layer->space), needs = matrix_space_needs(&layer->parameters, needs);
    const size_t rows = !net->is_all_dense ? larger(p.rows, CONV_BLOCK) : p.rows > 1 ? p.rows : 0;
    w->own.space = carve_reals(from, padded(space));
    size_t widest = larger(net->config.inputs, input_room(&net->layers->parameters));
    FOR_EACH_LAYER(layer, net) widest = larger(widest, layer->output_room);
    for (size_t i = 0; LANES > 1 && i < 4; i++)
        w->across[i] = carve_across(from, net, p, i < 2 ? widest : net->last->output_room);
    w->entries = carve(from, p.nonzeros, sizeof(entry));
    carve_matrix_space(from, &w->own.matrix, needs, rows, p.nonzeros, net->uses_bfloat16);
}

static void carve_extras(carver *from, const cmlp_network *net, scratch_plan p, scratch *s) {
    const column_scaler *scalers[] = {&net->input_scaler, &net->target_scaler};
    size_t rooms[2];
    for (size_t i = 0; i < 2; i++) {
        rooms[i] = p.parts & SCALER_BACKUP && !scalers[i]->is_stepwise ? scalers[i]->capacity : 0;
        s->backups[i] = carve(from, (uint64_t)STATS * rooms[i], sizeof(double));
    }
    s->raw = carve(from, larger(rooms[0], rooms[1]), sizeof(double));
    s->coming_scaler =
        carve(from, p.parts & FORESIGHT ? (uint64_t)(STATS + 5) * rooms[0] : 0, sizeof(double));
    uint64_t values = 0;
    FOR_EACH_LAYER(layer, net)
    values +=
        (1 + (uint64_t)input_room(&layer->parameters)) * padded(unit_room(&layer->parameters));
    s->flat = carve_reals(from, p.parts & FLAT_COPIES ? values * (2 + net->optimizer.slots) : 0);
}

static void lay_out(carver *from, const cmlp_network *net, scratch_plan p) {
    if (p.rows > 1 && is_narrow(net)) p.rows = padded(p.rows);
    scratch s = {.plan = p, .layout = net->layout}, *home = carve(from, 1, sizeof s);
    s.layers = carve(from, net->depth, sizeof *s.layers);
    s.workers = carve(from, p.workers, sizeof *s.workers);
    s.losses = carve(from, p.rows, sizeof(vec));
    s.totals = carve_reals(from, p.rows);
    s.damping = carve_reals(from, p.rows);
    s.target = carve_layer_rows(from, net, p.rows, net->last->output_room);
    s.weight = carve_layer_rows(from, net, p.rows, net->last->output_room);
    const size_t spare_rows = steps_alone(&net->optimizer) ? 2 : net->custom_loss ? p.rows : 0;
    s.spare = carve_layer_rows(from, net, spare_rows, net->last->output_room);

    const size_t inputs = larger(net->config.inputs, input_room(&net->layers->parameters));
    row_block x = carve_layer_rows(from, net, p.parts & DENSE_INPUT ? p.rows : 0, inputs),
              dx = carve_layer_rows(from, net, p.parts & INPUT_GRADIENT ? p.rows : 0, inputs);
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

OUTLINE cmlp_status enlarge(const cmlp_network *net, cmlp_workspace *workspace, scratch_plan need) {
    const scratch *old = workspace->memory;
    if (old) {
        scratch_plan had = old->plan;
        need = (scratch_plan){larger(need.rows, had.rows), larger(need.workers, had.workers),
                              room_for(need.nonzeros, had.nonzeros), need.parts | had.parts};
    }
    carver measure = {0};
    lay_out(&measure, net, need);
    carver from = {.block = cmlp_allocate(&workspace->host, measure.used)};
    if (!from.block) return CMLP_OUT_OF_MEMORY;
    lay_out(&from, net, need);
    cmlp_release_scratch(workspace);
    workspace->memory = from.block;
    workspace->memory_bytes = (size_t)from.used;
    return CMLP_OK;
}

INLINE cmlp_status reserve(const cmlp_network *net, cmlp_workspace *workspace, scratch_plan need) {
    const scratch *s = workspace->memory;
    bool fits = s && s->layout == net->layout && need.rows <= s->plan.rows &&
                need.workers <= s->plan.workers && need.nonzeros <= s->plan.nonzeros &&
                !(need.parts & ~s->plan.parts);
    return fits ? CMLP_OK : enlarge(net, workspace, need);
}
