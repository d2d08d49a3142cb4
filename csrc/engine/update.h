/* Moves the parameters, once a step's deltas are known to be safe: joins each layer's gradient, in
 * whichever form it has, to the optimizer and the matrix. `kind` is the network's optimizer; where
 * it is a constant, its functions are inlined. */
#pragma once

#include "batch.h"

OUTLINE void adopt_rate(network_optimizer *o) {
    o->rate.adopted = o->rate.now;
    o->info->retune(o);
}

/* One sample's |d x^T| is |d| |x|. */
OUTLINE real clip_factor(const batch_run *run, const bool single) {
    const cmlp_network *net = run->chunk.net;
    double squares = 0;
    for (size_t l = net->frozen; l < net->depth; l++) {
        const layer_scratch *s = &run->chunk.s->layers[l];
        if (stores_gradient(run, l, single))
            squares += matrix_gradient_squares(&net->layers[l].parameters, &s->arrays.matrix);
        else if (net->layers[l].kind == DENSE_KIND)
            squares += (1 + (double)sum_lanes(s->x_squares)) * sum_lanes(s->delta_squares);
    }
    const double factor = net->config.clip_norm / (sqrt(squares) + 1e-6);
    return factor < 1 ? (real)factor : 1;
}

INLINE void start_update(weight_update *u, cmlp_network *net, const batch_run *run, size_t rows,
                         const optimizer_kind *kind, const bool single, const bool usual) {
    if (RARELY(net->optimizer.rate.now != net->optimizer.rate.adopted)) adopt_rate(&net->optimizer);
    *u =
        (weight_update){.optimizer = &net->optimizer,
                        .layers = net->layers,
                        .scratch = run->chunk.s->layers,
                        .first = usual ? 0 : net->frozen,
                        .depth = net->depth,
                        .rows = rows,
                        .last_row = single ? 0 : run->chunk.rows - 1,
                        .ticks = 1,
                        .clip = UNUSUALLY(net->config.clip_norm > 0) ? clip_factor(run, single) : 1,
                        .is_replay = net->replay.is_running,
                        .flat = usual ? NULL : run->chunk.s->flat};
    if (kind->begin) kind->begin(u, single);
}

INLINE void finish_update(const weight_update *u, const optimizer_kind *kind) {
    for (size_t l = u->first; l < u->depth; l++) u->optimizer->states[l].updates += u->ticks;
    if (kind->end) kind->end(u);
}

/* The rules for a layer's step, which may be built in `space`. */
INLINE const step_rules *rules_for(const weight_update *u, size_t l, const optimizer_kind *kind,
                                   step_rules *space) {
    if (!RARELY(kind->rules)) return &((const lag_table *)u->optimizer->sgd)->rules;
    kind->rules(u, l, space);
    return space;
}

/* ---- A gradient that is stored ---- */

static void prepare_stored_step(const weight_update *u, size_t l) {
    const optimizer_kind *kind = kind_of_optimizer(u->optimizer);
    matrix_await_stored_step(&u->layers[l].parameters, &u->scratch[l].arrays.matrix);
    if (kind->shape_stored) kind->shape_stored(u, l);
}

static void step_stored(const weight_update *u, size_t l, work_share share) {
    const optimizer_kind *kind = kind_of_optimizer(u->optimizer);
    layer_scratch *s = &u->scratch[l];
    step_rules space;
    matrix_step_stored(&u->layers[l].parameters, &s->arrays.matrix, u->clip,
                       kind->shape_stored ? &s->scales : NULL, rules_for(u, l, kind, &space),
                       share);
}

OUTLINE void step_stored_alone(const weight_update *u, size_t l) {
    prepare_stored_step(u, l);
    step_stored(u, l, (work_share){0, 1});
}

/* ---- One sample ---- */

/* What a dense layer steps along. */
INLINE outer_product sample_step(const weight_update *u, size_t l, const optimizer_kind *kind,
                                 const bool usual) {
    const layer_arrays *arrays = &u->scratch[l].arrays;
    const outer_product raw = {matrix_sample_inputs(&arrays->matrix, arrays->x.at, usual),
                               arrays->delta.at, 1};
    return kind->shape_sample ? kind->shape_sample(u, l, raw, usual) : raw;
}

OUTLINE void clip_sample(const weight_update *u) {
    for (size_t l = u->first; l < u->depth; l++) {
        scale_by(u->scratch[l].arrays.delta.at, u->clip, u->layers[l].outputs);
        u->scratch[l].delta_squares *= u->clip * u->clip;
    }
}

/* All the steps are shaped before the first is taken, so that their long chains of dependent
 * operations overlap. */
INLINE void update_from_sample(const weight_update *u, const batch_run *run,
                               const optimizer_kind *kind, const bool usual) {
    const size_t first = usual ? 0 : u->first, depth = u->depth;
    network_layer *const layers = u->layers;
    layer_scratch *const scratch = u->scratch;
    if (UNUSUALLY(u->clip < 1)) clip_sample(u);
    for (size_t l = first; kind->shape_sample && l < depth; l++)
        if (usual || layers[l].kind == DENSE_KIND) scratch[l].step = sample_step(u, l, kind, usual);
    for (size_t l = first; l < depth; l++) {
        step_rules space;
        if (UNUSUALLY(stores_gradient(run, l, true)))
            step_stored_alone(u, l);
        else if (usual || layers[l].kind == DENSE_KIND)
            matrix_step_sample(&layers[l].parameters, &scratch[l].arrays.matrix,
                               kind->shape_sample ? scratch[l].step
                                                  : sample_step(u, l, kind, usual),
                               rules_for(u, l, kind, &space));
    }
}

/* ---- A batch ---- */

typedef struct {
    const weight_update *update;
    const batch_run *run;
} batch_update;

/* Layers are dealt out to the workers in turn. */
static void prepare_stage(void *context, size_t worker) {
    const batch_update *b = context;
    for (size_t l = b->update->first + worker; l < b->update->depth; l += b->run->workers)
        if (stores_gradient(b->run, l, false))
            prepare_stored_step(b->update, l);
        else
            matrix_settle(&b->update->layers[l].parameters);
}

static void update_stage(void *context, size_t worker) {
    const batch_update *b = context;
    const weight_update *u = b->update;
    const pass p = all_rows(b->run, worker);
    for (size_t l = u->first; l < u->depth; l++) {
        const layer_arrays *arrays = &u->scratch[l].arrays;
        step_rules space;
        if (stores_gradient(b->run, l, false))
            step_stored(u, l, p.worker->own.matrix.share);
        else if (u->layers[l].kind == DENSE_KIND)
            matrix_step_batch(&u->layers[l].parameters,
                              (gradient_factors){arrays->x, arrays->delta, p.rows, NULL},
                              rules_for(u, l, kind_of_optimizer(u->optimizer), &space),
                              &p.worker->own.matrix);
    }
}

static void update_from_batch(const weight_update *u, const batch_run *run) {
    batch_update b = {u, run};
    const bool shapes = kind_of_optimizer(u->optimizer)->shape_stored;
    cmlp_run_job(shapes ? run->team : NULL, run->workers, prepare_stage, &b);
    cmlp_run_job(run->team, run->workers, update_stage, &b);
}
