/* The built-in activations. To add one, write its function and give it a line in ACTIVATIONS. */
#pragma once

#include "elementary.h"
#include "traits.h"

typedef struct {
    vec value, slope;
} with_slope;

INLINE with_slope linear_unit(vec a) { return (with_slope){a, splat(1)}; }

KERNEL with_slope relu_unit(vec a) {
    return (with_slope){vmax(splat(0), a), choose(MASK(a > splat(0)), splat(1), splat(0))};
}

INLINE with_slope leaky_relu_unit(vec a) {
    vec slope = choose(MASK(a > splat(0)), splat(1), splat((real)0.01));
    return (with_slope){a * slope, slope};
}

/* tanh |a| = -m / (m + 2) with m = e^(-2|a|) - 1, which keeps its digits near 0. */
INLINE with_slope tanh_unit(vec a) {
    vec m = vexpm1(vabs(a) * -2);
    vec z = from_bits(to_bits(vabs(m / (m + 2))) | sign_of(a));
    return (with_slope){z, madd(-z, z, splat(1))};
}

/* Written in e^-|a|, which cannot overflow, so that both tails keep their digits. */
INLINE with_slope sigmoid_unit(vec a) {
    vec e = vexp_negative(-vabs(a)), upper = 1 / (e + 1), lower = e * upper;
    return (with_slope){choose(MASK(a > splat(0)), upper, lower), upper * lower};
}

INLINE with_slope softplus_unit(vec a) {
    return (with_slope){vmax(splat(0), a) + vlog1p(vexp_negative(-vabs(a))), sigmoid_unit(a).value};
}

INLINE with_slope silu_unit(vec a) {
    with_slope gate = sigmoid_unit(a);
    return (with_slope){a * gate.value, madd(a, gate.slope, gate.value)};
}

INLINE with_slope exp_unit(vec a) {
    vec z = vexp(a);
    return (with_slope){z, z};
}

/* X(name, traits, formula) */
#define ACTIVATIONS(X)                                                     \
    X(linear, IDENTITY, "a")                                               \
    X(relu, RECTIFIER | FLAT_AT_ZERO, "a < 0 ? 0 : a")                     \
    X(leaky_relu, RECTIFIER, "a < 0 ? a / 100 : a")                        \
    X(tanh, BOUNDED, "tanh(a)")                                            \
    X(sigmoid, BOUNDED | PROBABILITY, "1 / (1 + exp(-a))")                 \
    X(softplus, RECTIFIER | POSITIVE, "fmax(a, 0) + log1p(exp(-fabs(a)))") \
    X(silu, RECTIFIER, "a / (1 + exp(-a))")                                \
    X(exp, COUNT, "exp(a)")

#define AS_ID(name, ...) name##_id,
#define AS_INFO(name, ...) {#name, __VA_ARGS__},
enum { ACTIVATIONS(AS_ID) };
static const activation_info activation_table[] = {
    ACTIVATIONS(AS_INFO){"softmax", BOUNDED | PROBABILITY | JOINT, NULL}, {NULL, 0, NULL}};

/* A block of rows that are `stride` apart, each of `width` numbers padded to whole vectors. */
typedef struct {
    size_t rows, width, stride;
} extent;

KERNEL vec map_vector(with_slope unit(vec), const real *a, real *z, real *slope, size_t at,
                      size_t lanes, const bool is_last) {
    const with_slope result = unit(load(a + at));
    const vec value = is_last ? keep_first(result.value, lanes, 0) : result.value;
    store(z + at, value);
    if (slope) store(slope + at, result.slope);
    return value;
}

/* The rows' last vectors come apart, so that narrow rows make one tight loop. Scalar code has no
 * padding, and is spared that copy of the function. */
KERNEL vec map_unit(with_slope unit(vec), const real *a, real *z, real *slope, extent block) {
    const size_t last = LANES > 1 ? (block.width - 1) / LANES * LANES : block.width;
    square_chains squares = {0};
    for (size_t row = 0, at = 0; last && row < block.rows; row++, at += block.stride)
        for (size_t i = at; i < at + last; i += LANES)
            add_square(&squares, map_vector(unit, a, z, slope, i, LANES, false));
    for (size_t row = 0; LANES > 1 && row < block.rows; row++)
        add_square(&squares, map_vector(unit, a, z, slope, row * block.stride + last,
                                        block.width - last, true));
    return squares.later + squares.earlier;
}

/* The same for one row whose padding is 0 already, where f(0) = 0. Its `first` vector is at hand,
 * so a narrow layer need not wait for that to come back from memory. */
KERNEL vec map_padded(with_slope unit(vec), vec first, const real *a, real *z, real *slope,
                      size_t n) {
    const with_slope head = unit(first);
    store(z, head.value), store(slope, head.slope);
    if (n <= LANES) return head.value * head.value;
    square_chains squares = {head.value * head.value, splat(0)};
    for (size_t i = LANES; i < n; i += LANES) {
        const with_slope result = unit(load(a + i));
        store(z + i, result.value), store(slope + i, result.slope);
        add_square(&squares, result.value);
    }
    return squares.later + squares.earlier;
}

/* z = f(a), padded with zeros, and unless it is NULL slope = f'(a). Returns the squares of z. Does
 * nothing for softmax. */
INLINE vec activate(int id, const real *a, real *z, real *slope, extent block) {
#define AS_ACTIVATION_CASE(name, ...) \
    case name##_id: return map_unit(name##_unit, a, z, slope, block);
    switch (id) { ACTIVATIONS(AS_ACTIVATION_CASE) }
    return splat(0);
}
