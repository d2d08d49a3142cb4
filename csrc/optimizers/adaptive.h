/* Adaptive SGD, the default. docs/maths.md states the whole rule.
 *
 * With G the sum of a batch's gradients, it keeps a fading sum of G^2 for each input, s_i, and for
 * each unit, t_j. The biases count as an input of 1. Idle rows neither move nor fade.
 *
 *     W_ij -= rate * share / sqrt(1 + |x|^2) * G_ij / sqrt(s_i) / sqrt(t_j / mean(t) + 0.5)
 *
 * The sums fade ever more slowly on a steady stream, so the steps go on shrinking. Drift fades them
 * quickly. The size of G cancels, so
 * neither the batch size nor the scale of the loss matters. The two roots only rescale G's rows and
 * columns, so one sample's step is still an outer product, which the matrix takes as plain SGD. */
#pragma once

#include "drift.h"
#include "sgd.h"

#define DEFAULT_ADAPTIVE_RATE 0.5
#define STEADY_FADING 0.04 /* of the sums, times ticks^(1/4) sqrt(rows / age) */
#define FADING_PER_DRIFT 0.03
#define FIRST_SUM 16   /* s_i starts as if it had seen so many of the biases' gradients */
#define UNIT_FLOOR 0.5 /* keeps a quiet unit's steps within twice the usual */
#define SHARE_OF_HIDDEN_LAYERS 0.7
#define SHARE_OF_OUTPUT_LAYER 0.42
#define SHARE_OF_REPLAY 0.6
#define FADING_OF_REPLAY 0.0008
#define WEIGHT_OF_AGREEMENT 16

#define UPKEEP_PERIOD 64 /* ticks */
#define SHRINKING_PER_DRIFT 0.0012
#define DEAD_SHARE 0.003           /* of the mean t_j */
#define REVIVING_PUSH 0.1          /* on a dead unit's bias */
#define DECAY_PERIOD BACKLOG_STEPS /* single samples take their weight decay together */

#define CALMING 16           /* of the sums, whose roots divide the steps */
#define HEAD_START_SUM 20000 /* in place of FIRST_SUM, so that a trained network is not jolted */

enum { STEP_SIZE, KEPT_SHARE, OUTPUT_SHARE }; /* an update's own numbers */

/* The share of the sums that an update keeps. Age counts rows, and drift takes it back. */
INLINE real fade_with_age(layer_state *output, output_errors e) {
    real *age = (real *)output->parts[TOTALS] + AGE;
    const real steady =
                   (real)STEADY_FADING * real_sqrt(real_sqrt(e.ticks) * e.rows / (e.rows + *age)),
               drifting = (real)FADING_PER_DRIFT * drift_of(output->parts[SIGNS], e.ticks);
    *age = *age * (1 - drifting) + e.rows;
    return 1 - steady - drifting;
}

/* They come from the updates before. Classes that come in runs are worth following. Real targets
 * whose errors agree may merely overlap, as late answers do, so they shorten the steps.
 *
 * A replayed sample takes a shorter step. It also fades the
 * sums, which it would otherwise swell until fresh samples could no longer move the network. */
INLINE void begin_adaptive(weight_update *u, bool single) {
    const size_t last = u->depth - 1;
    layer_state *output = &u->optimizer->states[last];
    const layer_scratch *s = &u->scratch[last];
    u->ticks = single ? 1 : smaller(u->rows, MOST_TICKS);
    output_errors e = {(real)u->rows, (real)u->ticks, s->notes[0], s->notes[1],
                       s->arrays.matrix.gradient};
    if (single) {
        const real error = sum_lanes(s->delta_squares);
        e = (output_errors){1, 1, error,
                            first_lane(surprise_at(output->parts[TOTALS], splat(error))),
                            s->arrays.delta.at};
    }
    const real *signs = output->parts[SIGNS];
    u->own[STEP_SIZE] = (real)u->optimizer->rate.now;
    u->own[OUTPUT_SHARE] = (real)SHARE_OF_OUTPUT_LAYER;
    u->own[KEPT_SHARE] = fade_with_age(output, e);
    const real agreement = 1 + WEIGHT_OF_AGREEMENT * positive_part(signs[AGREEMENT]);
    if (!(u->layers[last].traits & PROBABILITY))
        u->own[STEP_SIZE] /= agreement;
    else if (!u->is_replay)
        u->own[OUTPUT_SHARE] *= agreement;
    if (RARELY(u->is_replay)) {
        u->own[STEP_SIZE] *= (real)SHARE_OF_REPLAY, u->own[KEPT_SHARE] -= (real)FADING_OF_REPLAY;
    } else {
        watch_errors(output, u->layers[last].outputs, e);
    }
}

/* ---- The sizes of a layer's steps ---- */

typedef struct {
    real rate, keep;
    real bias_squares; /* sum_j G_bias,j^2 */
    real all_squares;  /* sum_ij G_ij^2, the biases included */
    real x_squares;    /* a sample's |x|^2, on average */
} layer_gradient;

/* One vector of s_i takes in mean_j G_ij^2. Returns 1 / sqrt(s_i), or 0 without a gradient. */
KERNEL vec take_in_squares(vec *s, vec added, real keep, real first_sum) {
    const vec_bits has_gradient = MASK(added > splat(0));
    const vec sum = madd(splat(keep), choose(MASK(*s > splat(0)), *s, splat(first_sum)), added);
    *s = choose(has_gradient, sum, *s);
    return choose(has_gradient, inverse_root(sum + LEAST_SUM), splat(0));
}

/* Fills in scales->by_input and ->of_biases. For one sample `given` is its x, and the result is x
 * times the scale. For a batch it is sum_j G_ij^2 / `to_sum`. `listed`, if not NULL, names the
 * inputs that those stand for. */
KERNEL void scale_inputs(layer_state *state, const matrix *m, const layer_gradient *g,
                         const real *given, real to_sum, input_list inputs, margins *scales,
                         const bool single) {
    real *totals = state->parts[TOTALS], *sums = state->parts[BY_INPUT], *out = scales->by_input;
    const real per_unit = 1 / (real)(int32_t)m->units, bias_mean = g->bias_squares * per_unit;
    const real first_sum = (FIRST_SUM + totals[HEAD_START]) * bias_mean, keep = g->keep;
    const real factor = single ? bias_mean : to_sum * per_unit;
    const uint32_t *listed = inputs.indices;
    const size_t count = inputs.count;
    for (size_t i = 0; i < count; i += LANES) {
        vec_view s = {listed ? splat(0) : load(sums + i)};
        const size_t lanes = listed ? smaller(LANES, count - i) : 0;
        for (size_t k = 0; k < lanes; k++) s.lane[k] = sums[listed[i + k]];
        const vec x = load(given + i),
                  scale = take_in_squares(&s.value, (single ? x * x : x) * factor, keep, first_sum);
        store(out + i, single ? x * scale : scale);
        for (size_t k = 0; k < lanes; k++) sums[listed[i + k]] = s.lane[k];
        if (!listed) store(sums + i, s.value);
    }
    if (bias_mean > 0)
        totals[BY_BIASES] =
            keep * (totals[BY_BIASES] > 0 ? totals[BY_BIASES] : first_sum) + bias_mean;
    scales->of_biases = 1 / real_sqrt(totals[BY_BIASES] + LEAST_SUM);
}

/* All of the step's size but 1 / sqrt(s_i), for one vector of t_j. */
KERNEL vec unit_scale(vec t, real inverse_mean, const layer_gradient *g) {
    return g->rate *
           inverse_root(madd(t, splat(inverse_mean), splat((real)UNIT_FLOOR)) * (1 + g->x_squares));
}

INLINE real inverse_mean_sum(const layer_state *state, const matrix *m) {
    return (real)(int32_t)m->units /
           (((const real *)state->parts[TOTALS])[BY_ALL_UNITS] + LEAST_SUM);
}

/* Fills in scales->by_unit. For one sample `given` is its d, and the result is d times the scale.
 * For a batch it is sum_i G_ij^2 / `to_sum`. */
INLINE void scale_units(layer_state *state, const matrix *m, const layer_gradient *g,
                        const real *given, real to_sum, margins *scales, const bool single) {
    real *totals = state->parts[TOTALS], *sums = state->parts[BY_UNIT], *out = scales->by_unit;
    totals[SINCE_UPKEEP] += g->bias_squares;
    totals[BY_ALL_UNITS] = g->keep * totals[BY_ALL_UNITS] + g->all_squares;
    const layer_gradient own = *g;
    const real inverse_mean = inverse_mean_sum(state, m),
               factor = single ? 1 + g->x_squares : to_sum;
    for (size_t j = 0, units = m->units; j < units; j += LANES) {
        const vec d = load(given + j),
                  t = madd(splat(own.keep), load(sums + j), (single ? d * d : d) * factor);
        const vec scale = unit_scale(t, inverse_mean, &own);
        store(sums + j, t);
        store(out + j, single ? d * scale : scale);
    }
}

INLINE layer_gradient start_gradient(const weight_update *u, size_t l) {
    const real share = l + 1 == u->depth ? u->own[OUTPUT_SHARE] : (real)SHARE_OF_HIDDEN_LAYERS;
    return (layer_gradient){.rate = u->own[STEP_SIZE] * share, .keep = u->own[KEPT_SHARE]};
}

INLINE outer_product adapt_sample(const weight_update *u, size_t l, outer_product raw, bool dense) {
    layer_state *state = &u->optimizer->states[l];
    layer_scratch *s = &u->scratch[l];
    const matrix *m = &u->layers[l].parameters;
    real sums[4];
    sum_four(sums, s->x_squares, s->delta_squares, splat(0), splat(0));
    layer_gradient g = start_gradient(u, l);
    g.x_squares = sums[0], g.bias_squares = sums[1], g.all_squares = (1 + sums[0]) * sums[1];
    const input_list all = {m->inputs, NULL},
                     used = dense ? all : matrix_updated_inputs(m, &s->arrays.matrix, true);
    if (used.indices)
        scale_inputs(state, m, &g, raw.x, 1, used, &s->scales, true);
    else
        scale_inputs(state, m, &g, raw.x, 1, all, &s->scales, true);
    scale_units(state, m, &g, raw.d, 1, &s->scales, true);
    return (outer_product){s->scales.by_input, s->scales.by_unit, s->scales.of_biases};
}

/* A layer's |x|^2 for each time that its matrix is used. */
static real mean_x_squares(const weight_update *u, size_t l) {
    const network_layer *layer = &u->layers[l];
    if (u->rows == 1 && layer->kind == DENSE_KIND) return sum_lanes(u->scratch[l].x_squares);
    return (real)u->scratch[l].arrays.matrix.x_squares / (real)u->rows *
           (real)layer->parameters.inputs / (real)layer->inputs;
}

/* A stored gradient is G / `to_sum`. The scales include that factor. */
static void adapt_stored(const weight_update *u, size_t l) {
    layer_state *state = &u->optimizer->states[l];
    const matrix *m = &u->layers[l].parameters;
    const matrix_work *work = &u->scratch[l].arrays.matrix;
    margins *scales = &u->scratch[l].scales;
    const real to_sum = u->clip * (real)u->rows, squared = to_sum * to_sum;
    matrix_gradient_margins(m, work, scales);
    vec all = splat(0);
    for (size_t j = 0; j < m->units; j += LANES) all += load(scales->by_unit + j);
    layer_gradient g = start_gradient(u, l);
    g.x_squares = mean_x_squares(u, l);
    g.bias_squares = scales->of_biases * squared, g.all_squares = sum_lanes(all) * squared;
    scale_inputs(state, m, &g, scales->by_input, squared, matrix_updated_inputs(m, work, false),
                 scales, false);
    scale_units(state, m, &g, scales->by_unit, squared, scales, false);
    scale_by(scales->by_unit, to_sum, m->units);
}

/* ---- Upkeep, which keeps a network able to learn ---- */

/* After a step, turns its scales into the bare sizes of the steps, 0 for inputs that had none. */
static void recall_scales(const layer_state *state, const matrix *m, const layer_gradient *g,
                          input_list inputs, margins *scales) {
    const real *by_input = state->parts[BY_INPUT], inverse_mean = inverse_mean_sum(state, m);
    for (size_t k = 0; inputs.indices && k < inputs.count; k++)
        if (scales->by_input[k] != 0)
            scales->by_input[k] = 1 / real_sqrt(by_input[inputs.indices[k]] + LEAST_SUM);
    for (size_t i = 0; !inputs.indices && i < m->inputs; i += LANES)
        store(scales->by_input + i, choose(MASK(load(scales->by_input + i) != splat(0)),
                                           inverse_root(load(by_input + i) + LEAST_SUM), splat(0)));
    for (size_t j = 0; j < m->units; j += LANES)
        store(scales->by_unit + j,
              unit_scale(load((const real *)state->parts[BY_UNIT] + j), inverse_mean, g));
}

/* A rectifier that has had next to no gradient, and is off in the latest row, is pushed towards on.
 * If the whole layer is off and has had none, its t_j are all as stale, and say nothing. */
static void revive_units(const layer_state *state, matrix *m, const real *z, const real *slope,
                         real push) {
    const bool is_silent =
        ((const real *)state->parts[TOTALS])[SINCE_UPKEEP] == 0 && all_zero(z, m->units);
    const real dead = is_silent ? (real)INFINITY : (real)DEAD_SHARE / inverse_mean_sum(state, m);
    for (size_t j = 0; j < m->units; j += LANES) {
        const vec_bits is_dead =
            MASK(load((const real *)state->parts[BY_UNIT] + j) <= splat(dead)) &
            MASK(load(slope + j) < splat((real)0.5));
        matrix_add_to_biases(m, j, choose(is_dead, splat(push), splat(0)));
    }
}

/* After drift the weights in use shrink, as large ones learn slowly. Decay is taken here too, by
 * the step's own sizes, so that it aims at the same minimum as under any other optimizer. */
OUTLINE void keep_up(const weight_update *u, bool is_due, size_t decayed_rows) {
    const network_optimizer *o = u->optimizer;
    real *drift = state_of(o, u->depth - 1, DRIFT);
    const real relative_rate = (real)(o->rate.now / DEFAULT_ADAPTIVE_RATE);
    const real keep = is_due ? 1 / (1 + (real)SHRINKING_PER_DRIFT * relative_rate * *drift) : 1,
               decay = (real)o->config->weight_decay * (real)decayed_rows;
    for (size_t l = u->first; l < u->depth; l++) {
        layer_scratch *s = &u->scratch[l];
        matrix *m = &u->layers[l].parameters;
        if (m->units && (keep < 1 || decay > 0)) {
            const input_list inputs = matrix_updated_inputs(m, &s->arrays.matrix, u->rows == 1);
            layer_gradient g = start_gradient(u, l);
            g.x_squares = mean_x_squares(u, l);
            recall_scales(&o->states[l], m, &g, inputs, &s->scales);
            matrix_shrink(m, inputs, &s->scales, keep, decay, o->config->decay_biases ? decay : 0);
        }
        if (is_due && m->inputs && u->layers[l].traits & RECTIFIER && l + 1 < u->depth)
            revive_units(&o->states[l], m, row_of(s->z, u->last_row), row_of(s->slope, u->last_row),
                         (real)REVIVING_PUSH * relative_rate);
        if (is_due && m->units) ((real *)state_of(o, l, TOTALS))[SINCE_UPKEEP] = 0;
    }
    if (is_due) *drift = 0;
}

INLINE void end_adaptive(const weight_update *u) {
    const uint64_t ticks = u->optimizer->states[u->depth - 1].updates;
    const bool is_due = ticks % UPKEEP_PERIOD < u->ticks;
    const size_t decayed_rows = u->rows > 1 ? u->rows : ticks % DECAY_PERIOD ? 0 : DECAY_PERIOD;
    if (is_due || (decayed_rows && u->optimizer->config->weight_decay > 0))
        keep_up(u, is_due, decayed_rows);
}

/* ---- The entry ---- */

/* The rate is in the gradient that it hands on. Momentum then only spreads a step out. */
static void prepare_adaptive(network_optimizer *o) { start_sgd(o, 1 - o->config->momentum, 0); }

/* Its momentum holds steps that were taken at an earlier rate. At a rate of 0 they are dropped. */
static void retune_adaptive(network_optimizer *o) {
    for (size_t l = 0; o->slots && o->rate.now == 0 && l < o->config->layer_count; l++)
        cmlp_clear_slots(&o->layers[l].parameters);
}

/* It adds up squares. */
static void limit_adaptive(network_optimizer *o) {
    o->rate.gradient_limit = o->largest_step * o->largest_step * 1e-4;
}

static void give_head_start(network_optimizer *o, size_t l, uint64_t updates) {
    ((real *)state_of(o, l, TOTALS))[HEAD_START] = updates ? HEAD_START_SUM : 0;
    ((real *)state_of(o, l, TOTALS))[AGE] = (real)updates;
}

static void calm_adaptive(network_optimizer *o, size_t l) {
    const double most = LARGEST_STEP(REAL_TYPE) * LARGEST_STEP(REAL_TYPE);
    real *sums = state_of(o, l, BY_INPUT), *of_biases = (real *)state_of(o, l, TOTALS) + BY_BIASES;
    for (size_t i = 0; i < o->layers[l].parameters.inputs; i++)
        sums[i] = (real)lesser(CALMING * (double)sums[i], most);
    *of_biases = (real)lesser(CALMING * (double)*of_biases, most);
}

static error_signs adaptive_signs(const network_optimizer *o) {
    const size_t last = o->config->layer_count - 1;
    return (error_signs){((real *)state_of(o, last, TOTALS))[USUAL],
                         ((real *)state_of(o, last, SIGNS))[AGREEMENT],
                         state_of(o, last, LAST_ERRORS)};
}

#define SUM_RANGE {0, 1e2 * LARGEST_STEP(REAL_TYPE) * LARGEST_STEP(REAL_TYPE)}
static const state_part adaptive_state[] = {
    [TOTALS] = {"totals", SUM_RANGE, PER_LAYER, .each = 6},
    [SIGNS] = {"signs", {-2, 2}, PER_LAYER, .each = 2},
    [DRIFT] = {"drift", SUM_RANGE, PER_LAYER, .each = 1},
    [BY_INPUT] = {"by_input", SUM_RANGE, PER_INPUT, .each = 1},
    [BY_UNIT] = {"by_unit", SUM_RANGE, PER_UNIT, .each = 1},
    [LAST_ERRORS] = {"last_errors",
                     {-LARGEST_STEP(REAL_TYPE), LARGEST_STEP(REAL_TYPE)},
                     PER_OUTPUT,
                     .each = 1},
    {0},
};

static const optimizer_kind adaptive_sgd = {.info = {.name = "sgd",
                                                     .settings = sgd_settings,
                                                     .slots = sgd_slots,
                                                     .state = adaptive_state,
                                                     .default_rate = DEFAULT_ADAPTIVE_RATE,
                                                     .is_adaptive = true,
                                                     .suits_scaling = true,
                                                     .steps_by_sgd = true,
                                                     .adopt = adopt_sgd,
                                                     .prepare = prepare_adaptive,
                                                     .retune = retune_adaptive,
                                                     .limit = limit_adaptive,
                                                     .take_over = give_head_start,
                                                     .calm = calm_adaptive,
                                                     .signs = adaptive_signs},
                                            .see_errors = see_batch_errors,
                                            .begin = begin_adaptive,
                                            .shape_sample = adapt_sample,
                                            .shape_stored = adapt_stored,
                                            .end = end_adaptive};
