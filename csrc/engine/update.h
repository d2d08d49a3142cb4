/* Moves the parameters, once a step's deltas are known to be safe: joins each layer's gradient, in
 * whichever form it has, to the optimizer and the matrix. */
#pragma once

#include "../optimizers/adaptive.h"
#include "../optimizers/extension.h"
#include "batch.h"

/* One update. */
typedef struct {
    cmlp_network *net;
    batch_run *run;
    size_t rows, ticks;
    real clip; /* what clipping multiplies the gradient by */
    adaptive_pace pace;
} update_plan;

/* Adaptive SGD's rate is in the gradient that it hands on. Momentum then only spreads a step out.
 */
static void prepare_sgd(cmlp_network *net) {
    const cmlp_config *config = &net->config;
    if (net->optimizer == ADAPTIVE_SGD)
        start_sgd(net->sgd, config, 1 - config->momentum, 0);
    else
        start_sgd(net->sgd, config, net->rate_in_use, config->weight_decay);
    FOR_EACH_LAYER(layer, net) matrix_prepare(&layer->parameters);
}

INLINE double present_rate(const cmlp_network *net) { return net->pace.now; }

INLINE bool has_new_rate(const cmlp_network *net) {
    return net->optimizer == PLAIN_SGD && present_rate(net) != net->rate_in_use;
}

/* Lines have missed their steps at the old rate. */
OUTLINE void adopt_rate(cmlp_network *net) {
    FOR_EACH_LAYER(layer, net) matrix_settle(&layer->parameters);
    net->rate_in_use = present_rate(net);
    prepare_sgd(net);
}

/* The rules for a layer's step. Adam's are built in `space`. */
INLINE const step_rules *rules_for(const cmlp_network *net, const network_layer *layer,
                                   step_rules *space) {
    if (!RARELY(net->optimizer == ADAM)) return &((const sgd_state *)net->sgd)->rules;
    *space = adam_rules(&net->config, &layer->optimizer, present_rate(net));
    return space;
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

/* ---- Adaptive SGD ---- */

INLINE layer_gradient start_gradient(const update_plan *u, const network_layer *layer) {
    const real share = layer == last_layer(u->net) ? u->pace.output_share
                       : layer == u->net->layers   ? 1
                                                   : (real)SHARE_OF_MIDDLE_LAYERS;
    return (layer_gradient){.rate = u->pace.rate * share, .keep = u->pace.keep};
}

/* The inputs that a sparse first layer's update touches, or NULL for any other. */
INLINE const line_set *listed_inputs(const update_plan *u, const layer_scratch *s,
                                     line_set *space) {
    const pass *p = &u->run->chunk;
    if (s != p->s->layers || !is_sparse(p->data)) return NULL;
    if (u->rows == 1) return &s->arrays.matrix.used;
    *space = stored_lines(&u->net->layers->parameters, &s->arrays.matrix);
    return space;
}

/* A layer's |x|^2 for each time that its matrix is used. */
static real mean_x_squares(const update_plan *u, const network_layer *layer,
                           const layer_scratch *s) {
    if (u->rows == 1 && layer->kind == DENSE_KIND) return sum_lanes(s->x_squares);
    return (real)s->batch_x_squares / (real)u->rows * (real)layer->parameters.inputs /
           (real)layer->inputs;
}

/* After drift the weights in use shrink, as large ones learn slowly. Decay is taken here too, by
 * the step's own sizes, so that it aims at the same minimum as under any other optimizer. */
OUTLINE void keep_up(const update_plan *u, bool is_due, size_t decayed_rows) {
    cmlp_network *net = u->net;
    real *drift = (real *)last_layer(net)->optimizer.totals + DRIFT;
    const real relative_rate = (real)(present_rate(net) / DEFAULT_ADAPTIVE_RATE);
    const real keep = is_due ? 1 / (1 + (real)SHRINKING_PER_DRIFT * relative_rate * *drift) : 1,
               decay = (real)net->config.weight_decay * (real)decayed_rows;
    for (size_t l = net->frozen; l < net->depth; l++) {
        network_layer *layer = &net->layers[l];
        layer_scratch *s = &u->run->chunk.s->layers[l];
        matrix *m = &layer->parameters;
        if (m->units && (keep < 1 || decay > 0)) {
            line_set space;
            const line_set *listed = listed_inputs(u, s, &space);
            layer_gradient g = start_gradient(u, layer);
            g.x_squares = mean_x_squares(u, layer, s);
            recall_scales(&layer->optimizer, m, &g, listed, &s->scales);
            matrix_shrink(m, listed, &s->scales, keep, decay, net->config.decay_biases ? decay : 0);
        }
        const size_t latest = u->run->chunk.rows - 1;
        if (is_due && m->inputs && layer->traits & RECTIFIER && layer != last_layer(net))
            revive_units(&layer->optimizer, m, row_of(s->z, latest), row_of(s->slope, latest),
                         (real)REVIVING_PUSH * relative_rate);
        if (is_due && m->units) ((real *)layer->optimizer.totals)[SINCE_UPKEEP] = 0;
    }
    if (is_due) *drift = 0;
}

/* ---- A layer's step ---- */

INLINE bool has_sparse_input(const update_plan *u, const layer_scratch *s) {
    return s == u->run->chunk.s->layers && is_sparse(u->run->chunk.data);
}

/* A dense layer's gradient from one sample. */
INLINE outer_product raw_gradient(const update_plan *u, const layer_scratch *s, const bool usual) {
    return (outer_product){UNUSUALLY(has_sparse_input(u, s)) ? u->run->chunk.worker->sparse.values
                                                             : s->arrays.x.at,
                           s->arrays.delta.at, 1};
}

/* Adaptive SGD's step for that. */
INLINE outer_product adapted_gradient(const update_plan *u, network_layer *layer, layer_scratch *s,
                                      const bool usual) {
    real sums[4];
    sum_four(sums, s->x_squares, s->delta_squares, splat(0), splat(0));
    layer_gradient g = start_gradient(u, layer);
    g.x_squares = sums[0], g.bias_squares = sums[1], g.all_squares = (1 + sums[0]) * sums[1];
    return adapt_sample(&layer->optimizer, &layer->parameters, &g, raw_gradient(u, s, usual),
                        UNUSUALLY(has_sparse_input(u, s)) ? &s->arrays.matrix.used : NULL,
                        &s->scales);
}

/* Readies a stored gradient for its step: finds its scales, and lets lagging lines catch up. */
static void prepare_stored_step(const update_plan *u, network_layer *layer, layer_scratch *s) {
    matrix *m = &layer->parameters;
    const matrix_work *work = &s->arrays.matrix;
    if (work->holds != LISTED_GRADIENT) matrix_settle(m);
    if (u->net->optimizer != ADAPTIVE_SGD) return;
    line_set space;
    layer_gradient g = start_gradient(u, layer);
    g.x_squares = mean_x_squares(u, layer, s);
    const real to_sum = u->clip * (real)u->rows;
    adapt_stored(&layer->optimizer, m, work, &g, to_sum, listed_inputs(u, s, &space), &s->scales);
}

static void step_stored(const update_plan *u, network_layer *layer, layer_scratch *s,
                        work_share share) {
    step_rules space;
    matrix_step_stored(&layer->parameters, &s->arrays.matrix, u->clip,
                       u->net->optimizer == ADAPTIVE_SGD ? &s->scales : NULL,
                       rules_for(u->net, layer, &space), share);
}

OUTLINE void step_stored_alone(const update_plan *u, network_layer *layer, layer_scratch *s) {
    prepare_stored_step(u, layer, s);
    step_stored(u, layer, s, (work_share){0, 1});
}

/* ---- The whole network's ---- */

INLINE output_errors errors_of(const update_plan *u, const bool single) {
    const batch_run *run = u->run;
    const layer_scratch *s = run->chunk.s->last;
    if (!single)
        return (output_errors){(real)u->rows, (real)u->ticks, run->error, run->surprise,
                               s->arrays.matrix.gradient};
    const real error = sum_lanes(s->delta_squares);
    const real surprise =
        first_lane(surprise_at(last_layer(u->net)->optimizer.totals, splat(error)));
    return (output_errors){1, 1, error, surprise, s->arrays.delta.at};
}

INLINE update_plan start_update(cmlp_network *net, batch_run *run, size_t rows, const bool single) {
    update_plan u = {net, run, rows, 1, 1, {0, 0, 0}};
    if (net->optimizer != ADAPTIVE_SGD) return u;
    network_layer *last = last_layer(net);
    u.ticks = single ? 1 : smaller(rows, MOST_TICKS);
    const output_errors errors = errors_of(&u, single);
    u.pace = pace_of(last, (real)present_rate(net), errors.rows, errors.ticks);
    if (RARELY(net->replay.is_running)) /* old samples say nothing of where the stream is going */
        u.pace = pace_of_replay(u.pace);
    else
        watch_errors(&last->optimizer, last->outputs, errors);
    return u;
}

INLINE void finish_update(const update_plan *u) {
    cmlp_network *net = u->net;
    for (network_layer *layer = net->layers + net->frozen; layer <= last_layer(net); layer++) {
        layer->optimizer.updates += u->ticks;
        if (net->optimizer == ADAM) count_adam_update(&net->config, &layer->optimizer);
    }
    if (net->optimizer != ADAPTIVE_SGD) return;
    const uint64_t ticks = last_layer(net)->optimizer.updates;
    const bool is_due = ticks % UPKEEP_PERIOD < u->ticks;
    const size_t decayed_rows = u->rows > 1 ? u->rows : ticks % DECAY_PERIOD ? 0 : DECAY_PERIOD;
    if (is_due || (decayed_rows && net->config.weight_decay > 0)) keep_up(u, is_due, decayed_rows);
}

OUTLINE void clip_sample(update_plan *u) {
    u->clip = clip_factor(u->run, true);
    for (size_t l = u->net->frozen; l < u->net->depth; l++) {
        layer_scratch *s = &u->run->chunk.s->layers[l];
        scale_by(s->arrays.delta.at, u->clip, u->net->layers[l].outputs);
        s->delta_squares *= u->clip * u->clip;
    }
}

/* All the steps are sized before the first is taken, so that their long chains of dependent
 * operations overlap. */
INLINE void update_from_sample(update_plan *u, const bool usual) {
    cmlp_network *net = u->net;
    if (UNUSUALLY(net->config.clip_norm > 0)) clip_sample(u);
    const size_t frozen = usual ? 0 : net->frozen;
    const bool adapts = net->optimizer == ADAPTIVE_SGD;
    layer_scratch *const first = u->run->chunk.s->layers + frozen, *s = first;
    network_layer *const lowest = net->layers + frozen, *const last = last_layer(net);
    for (network_layer *layer = lowest; adapts && layer <= last; layer++, s++)
        if (usual || layer->kind == DENSE_KIND) s->step = adapted_gradient(u, layer, s, usual);
    s = first;
    for (network_layer *layer = lowest; layer <= last; layer++, s++) {
        step_rules space;
        if (UNUSUALLY(stores_gradient(u->run, (size_t)(layer - net->layers), true)))
            step_stored_alone(u, layer, s);
        else if (usual || layer->kind == DENSE_KIND)
            matrix_step_sample(&layer->parameters, &s->arrays.matrix,
                               adapts ? s->step : raw_gradient(u, s, usual),
                               rules_for(net, layer, &space));
    }
}

static void update_stage(void *context, size_t worker) {
    const update_plan *u = context;
    const pass p = all_rows(u->run, worker);
    for (size_t l = u->net->frozen; l < u->net->depth; l++) {
        network_layer *layer = &u->net->layers[l];
        layer_scratch *s = &p.s->layers[l];
        step_rules space;
        if (stores_gradient(u->run, l, false))
            step_stored(u, layer, s, p.worker->own.matrix.share);
        else if (layer->kind == DENSE_KIND)
            matrix_step_batch(&layer->parameters,
                              (gradient_factors){s->arrays.x, s->arrays.delta, p.rows, NULL},
                              rules_for(u->net, layer, &space), &p.worker->own.matrix);
    }
}

/* Layers are dealt out to the workers in turn. */
static void prepare_stage(void *context, size_t worker) {
    const update_plan *u = context;
    for (size_t l = u->net->frozen + worker; l < u->net->depth; l += u->run->workers)
        if (stores_gradient(u->run, l, false))
            prepare_stored_step(u, &u->net->layers[l], &u->run->chunk.s->layers[l]);
        else
            matrix_settle(&u->net->layers[l].parameters);
}

static void update_from_batch(update_plan *u) {
    const batch_run *run = u->run;
    if (u->net->config.clip_norm > 0) u->clip = clip_factor(run, false);
    cmlp_run_job(u->net->optimizer == ADAPTIVE_SGD ? run->team : NULL, run->workers, prepare_stage,
                 u);
    cmlp_run_job(run->team, run->workers, update_stage, u);
}

OUTLINE bool update_by_extension(const update_plan *u) {
    cmlp_network *net = u->net;
    const scratch *s = u->run->chunk.s;
    const real clip = net->config.clip_norm > 0 ? clip_factor(u->run, false) : 1;
    real *end = s->flat;
    for (size_t slot = 0; slot <= net->slots; slot++) end = exchange_slot(net, slot, end, true);
    size_t n = 0;
    for (size_t l = net->frozen; l < net->depth; n += matrix_size(&net->layers[l++].parameters))
        if (net->layers[l].parameters.units)
            flatten_gradient(&net->config, &net->layers[l].parameters,
                             s->layers[l].arrays.matrix.gradient, clip, s->flat + n, end + n);
    return step_by_extension(net, s->flat, n, present_rate(net));
}
