/* Softmax. Each row of a is first lowered by its maximum, in place, so that z = e^a / total and
 * log z = a - log total can neither overflow nor lose digits. */
#pragma once

#include "activations.h"

/* `last` is where the last vector starts. */
INLINE real softmax_to(real *restrict a, real *restrict z, size_t n, const size_t last) {
    vec tail = load(a + last), peak = keep_first(tail, n - last, -INFINITY);
    for (size_t i = 0; i < last; i += LANES) peak = vmax(peak, load(a + i));
    peak = across(peak, n, true);
    store(a + last, tail -= peak);
    tail = keep_first(vexp_negative(tail), n - last, 0);
    vec total = splat(0);
    for (size_t i = 0; i < last; i += LANES) {
        vec lowered = load(a + i) - peak, power = vexp_negative(lowered);
        store(a + i, lowered);
        store(z + i, power);
        total += power;
    }
    total = keep_first(across(last ? total + tail : tail, n, false), n, 1);
    for (size_t i = 0; i < last; i += LANES) store(z + i, load(z + i) / total);
    store(z + last, tail / total);
    return first_lane(total);
}

/* One row of n numbers. Returns the total. */
INLINE real softmax(real *a, real *z, size_t n) {
    return n <= LANES ? softmax_to(a, z, n, 0) : softmax_to(a, z, n, padded(n) - LANES);
}

OUTLINE void softmax_rows(real *a, real *z, real *totals, extent block) {
    for (size_t r = 0; r < block.rows; r++)
        totals[r] = softmax(a + r * block.stride, z + r * block.stride, block.width);
}

/* For arrays (n, lanes) with a lane for each row; `a` may be z, and `totals` NULL. It adds in the
 * order of the above, and so gives the same bits. */
OUTLINE void softmax_across(real *a, real *z, real *totals, size_t n, size_t lanes) {
    for (size_t r = 0; r < lanes; r += LANES, a += LANES, z += LANES) {
        vec peak = load(a), sums[LANES];
        for (size_t j = 1; j < n; j++) peak = vmax(peak, load(a + j * lanes));
        for (size_t j = 0; j < n; j++) {
            const vec lowered = load(a + j * lanes) - peak, power = vexp_negative(lowered);
            store(a + j * lanes, lowered);
            store(z + j * lanes, power);
            sums[j % LANES] = j < LANES ? power : sums[j % LANES] + power;
        }
        UNROLL
        for (size_t half = LANES / 2; half; half /= 2)
            for (size_t j = half; j < smaller(n, 2 * half); j++) sums[j - half] += sums[j];
        for (size_t j = 0; j < n; j++) store(z + j * lanes, load(z + j * lanes) / sums[0]);
        if (totals) store(totals + r, sums[0]);
    }
}

/* Turns dLoss/dz into dLoss/da = z * (dLoss/dz - z . dLoss/dz), in place. */
static void through_softmax(real *delta, const real *z, size_t n) {
    vec dot = splat(0);
    for (size_t i = 0; i < n; i += LANES) dot = madd(load(z + i), load(delta + i), dot);
    dot = across(dot, LANES, false);
    for (size_t i = 0; i < n; i += LANES) store(delta + i, load(z + i) * (load(delta + i) - dot));
}
