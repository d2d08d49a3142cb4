/* The covariance P of a unit's weights and bias, which all the units of a layer share. A wide layer
 * keeps only its diagonal. A variance of 0 stands for an input that has never been other than 0,
 * and counts as the prior. */
#pragma once

#include "kind.h"

#define CEILING 30 /* priors, at which drift stops raising a variance */

/* Rounding could make P negative along a direction that the data has pinned down. So each step
 * takes this share off the covariances, and not off the variances. */
#define JITTER (4 * BY_PRECISION(FLT_EPSILON, DBL_EPSILON))
/* And it leaves at least this share of the variance along its own inputs. */
#define LEAST_LEFT BY_PRECISION(4e-4, 2e-8)

typedef struct {
    double *of_bias;
    real *variances, *with_bias; /* [inputs] */
    real *pairs;                 /* [inputs][stride], with a diagonal of 0; NULL if wide */
    size_t inputs, stride;
    real prior;
} covariance;

INLINE vec or_prior(vec variances, real prior) {
    return choose(MASK(variances == splat(0)), splat(prior), variances);
}

INLINE double bias_variance(const covariance *p) { return *p->of_bias ? *p->of_bias : p->prior; }

INLINE real *variance_for(const covariance *p, const input_vector *x, size_t k) {
    return p->variances + (x->indices ? x->indices[k] : k);
}

/* Writes the gain P x, and returns x^T P x: the variance of a unit's sum. Unless the layer is wide,
 * x must be dense. */
OUTLINE real find_gain(const covariance *p, const input_vector *x, real *values,
                       input_vector *gain) {
    const size_t n = x->count;
    vec on_bias = splat(0), along = splat(0);
    if (x->indices) {
        if (n) store(values + padded(n) - LANES, splat(0));
        for (size_t k = 0; k < n; k++) values[k] = *variance_for(p, x, k);
    }
    for (size_t i = 0; i < n; i += LANES) {
        const vec value = load(x->values + i),
                  with_bias = p->pairs ? load(p->with_bias + i) : splat(0),
                  own = or_prior(load((x->indices ? values : p->variances) + i), p->prior);
        store(values + i, madd(own, value, with_bias));
        on_bias = madd(with_bias, value, on_bias);
    }
    if (p->pairs) combine_all(p->pairs, n, padded(n), p->stride, x->values, values, values);
    for (size_t i = 0; i < n; i += LANES)
        along = madd(load(values + i), load(x->values + i), along);
    *gain = (input_vector){values, x->indices, n, (real)bias_variance(p) + sum_lanes(on_bias)};
    return gain->bias + sum_lanes(along);
}

/* What a sample does to P: it takes `learned` gain gain^T off, and then `drift` priors come on. */
typedef struct {
    real learned, drift;
} covariance_step;

INLINE vec next_variances(const covariance *p, vec old, vec x, vec taken, real drift) {
    const vec own = or_prior(old, p->prior), left = vmax(own - taken, own * (real)JITTER);
    const vec next = madd(splat(drift), p->prior - own * ((real)1 / CEILING), left);
    const vec_bits is_idle = MASK(x == splat(0));
    return choose(p->pairs ? is_idle & MASK(old == splat(0)) : is_idle, old, next);
}

/* Overwrites the gain's values. */
OUTLINE void narrow_covariance(const covariance *p, const input_vector *x, real *gain, real on_bias,
                               covariance_step by) {
    const real keep = 1 - (real)JITTER - by.drift * ((real)1 / CEILING),
               root = real_sqrt(keep * by.learned), of_bias = root * on_bias;
    const double old = bias_variance(p);
    *p->of_bias =
        greater(old - of_bias * of_bias, old * JITTER) + by.drift * (p->prior - old / CEILING);
    for (size_t k = 0; x->indices && k < x->count; k++) {
        real *own = variance_for(p, x, k);
        const real u = root * gain[k];
        *own =
            first_lane(next_variances(p, splat(*own), splat(x->values[k]), splat(u * u), by.drift));
    }
    for (size_t i = 0; !x->indices && i < x->count; i += LANES) {
        const vec u = root * load(gain + i);
        store(gain + i, u);
        store(p->variances + i,
              next_variances(p, load(p->variances + i), load(x->values + i), u * u, by.drift));
        if (p->pairs)
            store(p->with_bias + i, madd(u, splat(-of_bias), keep * load(p->with_bias + i)));
    }
    if (!p->pairs) return;
    /* The root on both sides keeps P symmetric, bit for bit. */
    const outer_lines lines = {p->pairs, p->inputs, padded(p->inputs), p->stride, NULL};
    add_outer_product(&lines, keep, gain, -1, gain);
    for (size_t i = 0; i < p->inputs; i++) p->pairs[i * (p->stride + 1)] = 0;
}

/* Keeps only the diagonal, which is always positive. */
OUTLINE void drop_covariances(const covariance *p) {
    if (!p->pairs) return;
    fill(p->with_bias, 0, p->inputs);
    fill(p->pairs, 0, p->inputs * p->stride);
}
