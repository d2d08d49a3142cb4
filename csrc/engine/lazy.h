/* The bookkeeping of lazy momentum (see kernels/momentum.h): which rows are behind, by how much,
 * and how they catch up. Reading a network never moves a row, so reads cannot change a run. */
#pragma once

#include "../kernels/optimizers.h"
#include "scratch.h"

#define TABLED_LAGS 256

typedef struct {
    rule weights, biases;
    exact_drift idle;
    /* lags[1 + k] covers k missed steps. lags[0] is for a row that this batch has already
     * stepped. The first `known` are filled in, which is enough for every clock. */
    uint32_t known;
    drift lags[TABLED_LAGS + 1];
    /* Entry BACKLOG_STEPS - 1 - k: what a unit of gradient has done, k steps after its own. */
    real on_w[BACKLOG_STEPS], on_v[BACKLOG_STEPS];
} sgd_coefficients;

INLINE real *biases_of(const dense_layer *layer) { return layer->values; }
INLINE real *weights_of(const dense_layer *layer) { return biases_of(layer) + layer->stride; }

OUTLINE void add_lag(sgd_coefficients *sgd) {
    uint32_t missed = sgd->known - 1;
    exact_drift lag = repeated(sgd->idle, missed);
    sgd->lags[sgd->known++] = rounded_drift(lag);
    if (missed >= BACKLOG_STEPS) return;
    sgd->on_w[BACKLOG_STEPS - 1 - missed] = (real)((1 + lag.ww) * sgd->weights.gain + lag.wv);
    sgd->on_v[BACKLOG_STEPS - 1 - missed] = (real)(lag.vw * sgd->weights.gain + lag.vv);
}

INLINE void extend_lags(sgd_coefficients *sgd, uint32_t clock) {
    while (sgd->known <= TABLED_LAGS && sgd->known <= clock + 2) add_lag(sgd);
}

INLINE backlog_view view_backlog(const cmlp_network *net) {
    const sgd_coefficients *sgd = net->sgd;
    const gradient_backlog *backlog = &net->backlog;
    size_t oldest = BACKLOG_STEPS - backlog->count;
    return (backlog_view){backlog->inputs,    backlog->deltas,   sgd->on_w + oldest,
                          sgd->on_v + oldest, backlog->x_stride, net->layers->width};
}

/* Notes which inputs of the backlog's step j are not 0. */
INLINE void mark_steps(gradient_backlog *backlog, uint32_t j) {
    const real *restrict x = (const real *)backlog->inputs + j * backlog->x_stride;
    uint32_t *restrict steps = backlog->steps, older = (1u << j) - 1;
    for (size_t i = 0, n = backlog->x_stride; i < n; i++)
        steps[i] = (steps[i] & older) | (uint32_t)(x[i] != 0) << j;
}

static rule sgd_rule(const cmlp_config *config, double rate, double decay) {
    double momentum = config->momentum;
    return (rule){.form = (momentum > 0 ? WITH_VELOCITY : 0) | (decay > 0 ? WITH_DECAY : 0),
                  .idle = rounded_drift(one_idle_step(rate, momentum, decay, config->nesterov)),
                  .gain = (real)(-rate * (config->nesterov ? 1 + momentum : 1))};
}

static void prepare_sgd(cmlp_network *net) {
    const cmlp_config *config = &net->config;
    sgd_coefficients *sgd = net->sgd;
    double rate = net->rate_in_use, decay = config->weight_decay;
    sgd->weights = sgd_rule(config, rate, decay);
    sgd->biases = sgd_rule(config, rate, config->decay_biases ? decay : 0);
    sgd->idle = one_idle_step(rate, config->momentum, decay, config->nesterov);
    sgd->known = 1;
    net->norms_known = false;
    for (size_t l = 0; l < net->depth; l++) extend_lags(sgd, net->layers[l].clock);
    for (uint32_t j = 0; j < net->backlog.count; j++) mark_steps(&net->backlog, j);
}

INLINE drift lag_of(const sgd_coefficients *sgd, uint32_t missed) {
    return missed < TABLED_LAGS ? sgd->lags[1 + missed]
                                : rounded_drift(repeated(sgd->idle, missed));
}

/* Part of a layer's weights. The columns are whole vectors. */
typedef struct {
    size_t first, rows, column, width;
} patch;

INLINE patch all_weights(const dense_layer *layer) {
    return (patch){0, layer->inputs, 0, layer->width};
}

/* A patch as it stands now, into new_w and new_v where those are not NULL. Both are `stride` from
 * row to row, and may be the patch itself. */
static void current_rows(const cmlp_network *net, const dense_layer *layer, patch part, real *new_w,
                         real *new_v, size_t stride) {
    journey go = {.width = part.width, .stride = layer->stride, .new_stride = stride};
    if (layer == net->layers && net->backlog.count) { /* then the rows all lag alike */
        go.steps = net->backlog.steps + part.first;
        go.backlog = view_backlog(net);
        go.backlog.x += part.first, go.backlog.d += part.column;
    }
    const uint32_t *stamps = layer->stamps + part.first;
    for (size_t k = 0; k < part.rows; k += go.rows) {
        for (go.rows = 1; k + go.rows < part.rows && stamps[k + go.rows] == stamps[k];) go.rows++;
        go.lag = lag_of(net->sgd, layer->clock - stamps[k]);
        go.w = weights_of(layer) + (part.first + k) * layer->stride + part.column;
        go.v = net->slots ? go.w + layer->slot : go.w;
        go.new_w = new_w ? new_w + k * stride : NULL;
        go.new_v = new_v ? new_v + k * stride : NULL;
        /* Inputs that were never seen are at rest, and among sparse ones they are the most. */
        bool may_rest = go.new_w == go.w && !go.steps && net->config.weight_decay == 0;
        if (!may_rest || !all_zero(go.v, go.rows * go.stride)) catch_up(&go);
    }
}

INLINE void reset_clock(dense_layer *layer) {
    memset(layer->stamps, 0, layer->inputs * sizeof *layer->stamps);
    layer->clock = 0;
}

OUTLINE void settle_layer(cmlp_network *net, dense_layer *layer) {
    real *w = weights_of(layer);
    current_rows(net, layer, all_weights(layer), w, net->slots ? w + layer->slot : NULL,
                 layer->stride);
    reset_clock(layer);
    if (layer == net->layers) net->backlog.count = 0;
}

INLINE void settle_from(cmlp_network *net, size_t first) {
    for (size_t l = first; l < net->depth; l++)
        if (net->layers[l].clock) settle_layer(net, &net->layers[l]);
}

static void settle(cmlp_network *net) { settle_from(net, 0); }

INLINE bool is_settled_from(const cmlp_network *net, size_t first) {
    for (size_t l = first; l < net->depth; l++)
        if (net->layers[l].clock) return false;
    return true;
}

/* Points batches at up-to-date parameters, from layer `first` on: a copy, where rows lag. */
static void expose_parameters(const cmlp_network *net, scratch *s, size_t first) {
    for (size_t l = first; l < net->depth; l++) {
        const dense_layer *layer = &net->layers[l];
        real *copy = s->layers[l].settled;
        s->layers[l].parameters = layer->clock ? copy : biases_of(layer);
        if (!layer->clock) continue;
        memcpy(copy, biases_of(layer), layer->width * sizeof *copy);
        current_rows(net, layer, all_weights(layer), copy + layer->stride, NULL, layer->stride);
    }
}

OUTLINE const drift *spill_lag(const sgd_coefficients *sgd, uint32_t missed, drift *pair) {
    exact_drift lag = repeated(sgd->idle, missed);
    pair[0] = rounded_drift(lag);
    pair[1] = rounded_drift(followed_by(lag, sgd->idle));
    return pair;
}

/* Completes the terms. Their index and x come from `indices` and the dense x, or, if those are
 * NULL, are already filled in. */
INLINE const term *link_terms(const cmlp_network *net, const dense_layer *layer, term *terms,
                              size_t count, drift *spill, const uint32_t *indices, const real *x) {
    const sgd_coefficients *sgd = net->sgd;
    const size_t stride = layer->stride, to_velocity = net->slots ? layer->slot : 0;
    const uint32_t *stamps = layer->stamps, next = layer->clock + 1;
    real *weights = weights_of(layer);
    for (size_t k = 0; k < count; k++) {
        uint32_t i = indices ? indices[k] : terms[k].index, entry = next - stamps[i];
        const drift *lag =
            entry < TABLED_LAGS ? &sgd->lags[entry] : spill_lag(sgd, entry - 1, spill + 2 * k);
        real *w = weights + i * stride, value = indices ? x[i] : terms[k].x;
        terms[k] = (term){w,     w + (entry > 1) * to_velocity, lag,
                          value, value + value * lag->ww,       value * lag->wv,
                          i};
    }
    return terms;
}

INLINE void stamp_terms(dense_layer *layer, const row_set *rows) {
    uint32_t *stamps = layer->stamps, next = layer->clock + 1;
    for (size_t k = 0; k < rows->count; k++) stamps[rows->terms[k].index] = next;
}

/* Steps the listed rows with the gradient x[i] * delta. */
INLINE void step_terms(const cmlp_network *net, dense_layer *layer, const row_set *rows,
                       const real *delta) {
    const sgd_coefficients *sgd = net->sgd;
    update_terms(&sgd->weights, rows->terms, rows->count, layer->slot, delta, layer->width);
    stamp_terms(layer, rows);
}

/* Ends a step that left some rows behind. */
INLINE void tick(cmlp_network *net, dense_layer *layer) {
    extend_lags(net->sgd, ++layer->clock);
    if (layer->clock + 1 >= CLOCK_LIMIT) settle_layer(net, layer);
}
