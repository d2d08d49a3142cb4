/* The built-in activations. To add one, write its function and give it a line in ACTIVATIONS. */
#pragma once

#include "elementary.h"
#include "traits.h"

typedef struct {
    vec value, slope;
} with_slope;

INLINE with_slope linear_unit(vec a) { return (with_slope){a, splat(1)}; }

INLINE with_slope relu_unit(vec a) {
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
#define ACTIVATIONS(X)                                          \
    X(linear, IDENTITY, "a")                                    \
    X(relu, RECTIFIER | FLAT_AT_ZERO, "a < 0 ? 0 : a")          \
    X(leaky_relu, RECTIFIER, "a < 0 ? a / 100 : a")             \
    X(tanh, BOUNDED, "tanh(a)")                                 \
    X(sigmoid, BOUNDED | PROBABILITY, "1 / (1 + exp(-a))")      \
    X(softplus, RECTIFIER, "fmax(a, 0) + log1p(exp(-fabs(a)))") \
    X(silu, RECTIFIER, "a / (1 + exp(-a))")                     \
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

INLINE void map_unit(with_slope unit(vec), const real *a, real *z, real *slope, extent block) {
    for (size_t row = 0; row < block.rows; row++)
        for (size_t i = row * block.stride, end = i + block.width; i < end; i += LANES) {
            with_slope result = unit(load(a + i));
            store(z + i, result.value);
            if (slope) store(slope + i, result.slope);
        }
}

/* z = f(a) and, unless it is NULL, slope = f'(a). Does nothing for softmax. */
INLINE void activate(int id, const real *a, real *z, real *slope, extent block) {
#define AS_ACTIVATION_CASE(name, ...) \
    case name##_id: map_unit(name##_unit, a, z, slope, block); break;
    switch (id) { ACTIVATIONS(AS_ACTIVATION_CASE) }
}

/* Each stage runs over all the rows, so that their long chains of dependent steps overlap. */
INLINE void softmax_stages(real *restrict a, real *restrict z, real *restrict totals, extent block,
                           const size_t last) {
    const size_t n = block.width;
    for (size_t r = 0; r < block.rows; r++) {
        real *row = a + r * block.stride;
        vec peak = keep_first(load(row + last), n - last, -INFINITY);
        for (size_t i = 0; i < last; i += LANES) peak = vmax(peak, load(row + i));
        peak = across(peak, n, true);
        for (size_t i = 0; i <= last; i += LANES) store(row + i, load(row + i) - peak);
    }
    for (size_t r = 0, at = 0; r < block.rows; r++, at += block.stride) {
        for (size_t i = 0; i < last; i += LANES) store(z + at + i, vexp_negative(load(a + at + i)));
        store(z + at + last, keep_first(vexp_negative(load(a + at + last)), n - last, 0));
    }
    for (size_t r = 0; r < block.rows; r++) {
        real *row = z + r * block.stride;
        vec total = load(row + last);
        for (size_t i = 0; i < last; i += LANES) total += load(row + i);
        total = keep_first(across(total, n, false), n, 1);
        for (size_t i = 0; i <= last; i += LANES) store(row + i, load(row + i) / total);
        totals[r] = first_lane(total);
    }
}

/* Lowers each row of a by its maximum, in place, so that z = e^a / total and log z = a - log total
 * can neither overflow nor lose digits. */
INLINE void softmax(real *a, real *z, real *totals, extent block) {
    if (block.width <= LANES)
        softmax_stages(a, z, totals, block, 0);
    else
        softmax_stages(a, z, totals, block, padded(block.width) - LANES);
}

/* Zeroes each of n units from `first` with probability p, and scales the rest by 1 / (1 - p). A
 * unit's fate is a hash of its index and the sample's key, so it does not depend on batches,
 * threads or lanes. */
static void drop_units(real *restrict z, real *restrict slope, size_t first, size_t n, double p,
                       uint64_t key) {
    uint32_t threshold = (uint32_t)(p * 0x1p32), low = (uint32_t)key, high = (uint32_t)(key >> 32);
    real kept = (real)(1 / (1 - p));
    for (size_t i = 0; i < n; i += LANES)
        for (uint32_t lane = 0; lane < LANES; lane++) {
            uint32_t hash = ((uint32_t)(first + i) + lane) * 0x9E3779B9u + low;
            hash = (hash ^ hash >> 16 ^ high) * 0x85EBCA6Bu;
            hash = (hash ^ hash >> 13) * 0xC2B2AE35u;
            real factor = hash < threshold ? 0 : kept;
            z[i + lane] *= factor;
            slope[i + lane] *= factor;
        }
}
