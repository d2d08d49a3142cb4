/* Adaptive SGD, the default. docs/maths.md states the whole rule.
 *
 * State:     with G the sum of a batch's gradients, a fading sum of G^2 for each input, s_i, and
 * for each unit, t_j. The biases count as an input of 1. Step:      W_ij -= rate * share / sqrt(1 +
 * |x|^2) * G_ij / sqrt(s_i) / sqrt(t_j / mean(t) + 0.5) Idle rows: do not move, and their sums do
 * not fade.
 *
 * As the sums grow the steps shrink, until fading holds them level. The size of G cancels, so
 * neither the batch size nor the scale of the loss matters. The two roots only rescale G's rows and
 * columns, so one sample's step is still an outer product, which the matrix takes as plain SGD. */
#pragma once

#include "../matrix/matrix.h"
#include "drift.h"

#define STEADY_FADING 0.0001 /* of the sums in each update, times its rows^1.5 */
#define MOST_STEADY_FADING 0.02
#define FADING_PER_DRIFT 0.05
#define MOST_DRIFT_FADING 0.5
#define FIRST_SUM 40   /* s_i starts as if it had seen so many of the biases' gradients */
#define UNIT_FLOOR 0.5 /* keeps a quiet unit's steps within twice the usual */
#define SHARE_OF_MIDDLE_LAYERS 0.3
#define SHARE_OF_OUTPUT_LAYER 0.6
#define SHARE_OF_REGRESSIONS 0.5 /* whose errors, unlike those of probabilities, have no bound */
#define SHARE_OF_REPLAY 0.6
#define FADING_OF_REPLAY 0.0008
#define AGREEMENT_BOOST 40

#define UPKEEP_PERIOD 64 /* ticks */
#define SHRINKING_PER_DRIFT 0.0015
#define DEAD_SHARE 0.003           /* of the mean t_j */
#define REVIVING_PUSH 0.1          /* on a dead unit's bias */
#define DECAY_PERIOD BACKLOG_STEPS /* single samples take their weight decay together */

/* What holds for all the layers of one update. It comes from the updates before. */
typedef struct {
    real rate, keep;
    real output_share;
} adaptive_pace;

INLINE adaptive_pace pace_of(const network_layer *output, real rate, real rows, real ticks) {
    const real *totals = output->optimizer.totals;
    const real steady = rows == 1 ? (real)STEADY_FADING
                                  : at_most((real)STEADY_FADING * rows * real_sqrt(rows),
                                            (real)MOST_STEADY_FADING),
               drifting = at_most((real)FADING_PER_DRIFT * drift_of(totals, ticks),
                                  (real)MOST_DRIFT_FADING);
    return (adaptive_pace){output->traits & PROBABILITY ? rate : rate * (real)SHARE_OF_REGRESSIONS,
                           1 - steady - drifting,
                           (real)SHARE_OF_OUTPUT_LAYER *
                               (1 + AGREEMENT_BOOST * positive_part(totals[AGREEMENT]))};
}

/* A replayed sample takes a shorter step. It also fades the sums, which it would otherwise swell
 * until fresh samples could no longer move the network. */
INLINE adaptive_pace pace_of_replay(adaptive_pace fresh) {
    return (adaptive_pace){fresh.rate * (real)SHARE_OF_REPLAY, fresh.keep - (real)FADING_OF_REPLAY,
                           (real)SHARE_OF_OUTPUT_LAYER};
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
KERNEL void scale_inputs(optimizer_state *state, const matrix *m, const layer_gradient *g,
                         const real *given, real to_sum, const line_set *listed, margins *scales,
                         const bool single) {
    real *totals = state->totals, *sums = state->by_input, *out = scales->by_input;
    const real per_unit = 1 / (real)(int32_t)m->units, bias_mean = g->bias_squares * per_unit;
    const real first_sum = (FIRST_SUM + totals[HEAD_START]) * bias_mean, keep = g->keep;
    const real factor = single ? bias_mean : to_sum * per_unit;
    const size_t count = listed ? listed->count : m->inputs;
    for (size_t i = 0; i < count; i += LANES) {
        vec_view s = {listed ? splat(0) : load(sums + i)};
        const size_t lanes = listed ? smaller(LANES, count - i) : 0;
        for (size_t k = 0; k < lanes; k++) s.lane[k] = sums[listed->indices[i + k]];
        const vec x = load(given + i),
                  scale = take_in_squares(&s.value, (single ? x * x : x) * factor, keep, first_sum);
        store(out + i, single ? x * scale : scale);
        for (size_t k = 0; k < lanes; k++) sums[listed->indices[i + k]] = s.lane[k];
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

INLINE real inverse_mean_sum(const optimizer_state *state, const matrix *m) {
    return (real)(int32_t)m->units / (((const real *)state->totals)[BY_ALL_UNITS] + LEAST_SUM);
}

/* Fills in scales->by_unit. For one sample `given` is its d, and the result is d times the scale.
 * For a batch it is sum_i G_ij^2 / `to_sum`. */
INLINE void scale_units(optimizer_state *state, const matrix *m, const layer_gradient *g,
                        const real *given, real to_sum, margins *scales, const bool single) {
    real *totals = state->totals, *sums = state->by_unit, *out = scales->by_unit;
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

/* One sample's step, from its gradient. `listed`: the inputs of a sparse x, or NULL. */
INLINE outer_product adapt_sample(optimizer_state *state, const matrix *m, const layer_gradient *g,
                                  outer_product raw, const line_set *listed, margins *scales) {
    if (listed)
        scale_inputs(state, m, g, raw.x, 1, listed, scales, true);
    else
        scale_inputs(state, m, g, raw.x, 1, NULL, scales, true);
    scale_units(state, m, g, raw.d, 1, scales, true);
    return (outer_product){scales->by_input, scales->by_unit, scales->of_biases};
}

/* The scales for a stored gradient, which is G / `to_sum`. They include that factor. */
static void adapt_stored(optimizer_state *state, const matrix *m, const matrix_work *work,
                         layer_gradient *g, real to_sum, const line_set *listed, margins *scales) {
    matrix_gradient_margins(m, work, scales);
    const real squared = to_sum * to_sum;
    vec all = splat(0);
    for (size_t j = 0; j < m->units; j += LANES) all += load(scales->by_unit + j);
    g->bias_squares = scales->of_biases * squared, g->all_squares = sum_lanes(all) * squared;
    scale_inputs(state, m, g, scales->by_input, squared, listed, scales, false);
    scale_units(state, m, g, scales->by_unit, squared, scales, false);
    scale_by(scales->by_unit, to_sum, m->units);
}

/* ---- Upkeep, which keeps a network able to learn ---- */

/* After a step, turns its scales into the bare sizes of the steps, 0 for inputs that had none. */
static void recall_scales(const optimizer_state *state, const matrix *m, const layer_gradient *g,
                          const line_set *listed, margins *scales) {
    const real *by_input = state->by_input, inverse_mean = inverse_mean_sum(state, m);
    for (size_t k = 0; listed && k < listed->count; k++)
        if (scales->by_input[k] != 0)
            scales->by_input[k] = 1 / real_sqrt(by_input[listed->indices[k]] + LEAST_SUM);
    for (size_t i = 0; !listed && i < m->inputs; i += LANES)
        store(scales->by_input + i, choose(MASK(load(scales->by_input + i) != splat(0)),
                                           inverse_root(load(by_input + i) + LEAST_SUM), splat(0)));
    for (size_t j = 0; j < m->units; j += LANES)
        store(scales->by_unit + j,
              unit_scale(load((const real *)state->by_unit + j), inverse_mean, g));
}

/* A rectifier that has had next to no gradient, and is off in the latest row, is pushed towards on.
 * If the whole layer is off and has had none, its t_j are all as stale, and say nothing. */
static void revive_units(const optimizer_state *state, matrix *m, const real *z, const real *slope,
                         real push) {
    const bool is_silent =
        ((const real *)state->totals)[SINCE_UPKEEP] == 0 && all_zero(z, m->units);
    const real dead = is_silent ? (real)INFINITY : (real)DEAD_SHARE / inverse_mean_sum(state, m);
    for (size_t j = 0; j < m->units; j += LANES) {
        const vec_bits is_dead = MASK(load((const real *)state->by_unit + j) <= splat(dead)) &
                                 MASK(load(slope + j) < splat((real)0.5));
        const vec added = keep_first(choose(is_dead, splat(push), splat(0)), m->units - j, 0);
        store(biases_of(m) + j, load(biases_of(m) + j) + added);
    }
}
