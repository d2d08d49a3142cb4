/* The built-in losses. To add one, write its function and give it a line in LOSSES. */
#pragma once

#include "activations.h"

/* Output units: z = f(a), slope = f'(a), and their targets y. */
typedef struct {
    vec a, z, slope, y;
    const double *parameters; /* the loss's own, from these units on */
    size_t count;             /* how many are left, or 0 if the first serves all */
} outcome;

INLINE vec loss_parameter(outcome o) {
    if (!o.count) return splat((real)*o.parameters);
    return load_doubles(o.parameters, NULL, smaller(LANES, o.count));
}

/* Each returns the loss and dLoss/da. */

INLINE with_slope squared_error_term(outcome o) {
    vec error = o.z - o.y;
    return (with_slope){error * error * (real)0.5, error * o.slope};
}

INLINE with_slope absolute_error_term(outcome o) {
    vec error = o.z - o.y;
    vec sign = from_bits(to_bits(splat(1)) | sign_of(error));
    return (with_slope){vabs(error), choose(MASK(error == splat(0)), splat(0), sign) * o.slope};
}

INLINE with_slope huber_term(outcome o) {
    vec error = o.z - o.y, clamped = vmin(splat(1), vmax(splat(-1), error));
    return (with_slope){clamped * madd(clamped, splat((real)-0.5), error), clamped * o.slope};
}

/* Of a sigmoid: softplus(a) - y a, with the two large terms cancelled first. */
INLINE with_slope cross_entropy_term(outcome o) {
    vec excess = madd(-o.y, o.a, vmax(splat(0), o.a));
    return (with_slope){excess + vlog1p(vexp_negative(-vabs(o.a))), o.z - o.y};
}

INLINE with_slope poisson_term(outcome o) { return (with_slope){madd(-o.y, o.a, o.z), o.z - o.y}; }

/* log z + y / z, for z = e^a. */
INLINE with_slope gamma_term(outcome o) {
    vec ratio = o.y / o.z;
    return (with_slope){o.a + ratio, 1 - ratio};
}

/* max(q (y - z), (q - 1) (y - z)). Where the two are equal, the slope is their mean. */
INLINE with_slope quantile_term(outcome o) {
    vec error = o.z - o.y, above = choose(MASK(error > splat(0)), splat(1), splat(0));
    vec slope = choose(MASK(error == splat(0)), splat((real)0.5), above) - loss_parameter(o);
    return (with_slope){error * slope, slope * o.slope};
}

/* X(name, traits that it needs of the output, traits that it refuses, its parameter's least and
 * greatest). The first that needs one of an output's traits is its default; otherwise the first. */
#define LOSSES(X)                          \
    X(squared_error, 0, 0, 0, 0)           \
    X(cross_entropy, PROBABILITY, 0, 0, 0) \
    X(absolute_error, 0, JOINT, 0, 0)      \
    X(huber, 0, JOINT, 0, 0)               \
    X(poisson, COUNT, 0, 0, 0)             \
    X(gamma, COUNT, 0, 0, 0)               \
    X(quantile, 0, JOINT, 0, 1)

#define AS_LOSS_INFO(name, needs, refuses, low, high) {#name, needs, refuses, {low, high}},
enum { LOSSES(AS_ID) };
static const loss_info loss_table[] = {LOSSES(AS_LOSS_INFO){0}};

INLINE with_slope loss_term(int id, outcome o) {
#define AS_LOSS_CASE(name, ...) \
    case name##_id: return name##_term(o);
    switch (id) { LOSSES(AS_LOSS_CASE) }
    return (with_slope){0};
}

/* -y log z = -y a + y log(total). As y sums to 1, the caller adds that log once for the row. */
INLINE with_slope softmax_cross_entropy_term(outcome o) {
    return (with_slope){-o.y * o.a, o.z - o.y};
}
