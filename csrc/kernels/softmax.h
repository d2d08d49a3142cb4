/* Softmax. Each row of a is first lowered by its maximum, in place, so that z = e^a / total and
 * log z = a - log total can neither overflow nor lose digits. */
#pragma once

#include "../base/paths.h"
#include "activations.h"

/* `last` is where the last vector starts. */
INLINE real softmax_to(real *restrict a, real *restrict z, size_t n, const size_t last) {
    vec tail = load(a + last), peak = keep_first(tail, n - last, -INFINITY);
    for (size_t i = 0; i < last; i += LANES) peak = vmax(peak, load(a + i));
    peak = across(peak, n, true);
    store(a + last, tail -= peak);
    vec total = tail = keep_first(vexp_negative(tail), n - last, 0);
    for (size_t i = 0; i < last; i += LANES) {
        vec lowered = load(a + i) - peak, power = vexp_negative(lowered);
        store(a + i, lowered);
        store(z + i, power);
        total += power;
    }
    total = keep_first(across(total, n, false), n, 1);
    for (size_t i = 0; i < last; i += LANES) store(z + i, load(z + i) / total);
    store(z + last, tail / total);
    return first_lane(total);
}

/* One row of n numbers. Returns the total. */
INLINE real softmax(real *a, real *z, size_t n) {
    return n <= LANES ? softmax_to(a, z, n, 0) : softmax_to(a, z, n, padded(n) - LANES);
}

/* Rows so short that `size` lanes hold one, a power of two, are packed side by side into a vector,
 * and share its exponential and its division. That makes prediction by 8-16-3 20% faster. */
INLINE void softmax_packed(real *a, real *z, real *totals, extent block, const size_t size) {
    NOTE_PATH(packed_softmax);
    const size_t together = LANES / size, n = block.width;
    const vec_bits lane = lane_indices(), first_of_row = lane & (real_bits)(size - 1);
    const vec_bits is_used = MASK(first_of_row < (real_bits)n);
    for (size_t row = 0; row < block.rows; row += together) {
        const size_t count = smaller(together, block.rows - row);
        vec packed = splat(0);
        UNROLL
        for (size_t r = 0; r < together; r++)
            packed = choose(
                MASK(lane / (real_bits)size == (real_bits)r),
                gather_lanes(load(a + (row + smaller(r, count - 1)) * block.stride), first_of_row),
                packed);
        packed -= across(choose(is_used, packed, splat(-INFINITY)), size, true);
        vec power = choose(is_used, vexp_negative(packed), splat(0));
        vec total = across(power, size, false), share = power / total;
        UNROLL
        for (size_t r = 0; r < together; r++) {
            if (r >= count) break;
            const size_t at = (row + r) * block.stride;
            const vec_bits own = first_of_row + (real_bits)(r * size);
            store(a + at, gather_lanes(packed, own));
            store(z + at, keep_first(gather_lanes(share, own), n, 0));
            totals[row + r] = first_lane(gather_lanes(total, own));
        }
    }
}

OUTLINE void softmax_rows(real *a, real *z, real *totals, extent block) {
    if (LANES >= 8 && block.width <= LANES / 4)
        softmax_packed(a, z, totals, block, larger(1, LANES / 4));
    else if (LANES >= 8 && block.width <= LANES / 2)
        softmax_packed(a, z, totals, block, larger(1, LANES / 2));
    else
        for (size_t r = 0; r < block.rows; r++)
            totals[r] = softmax(a + r * block.stride, z + r * block.stride, block.width);
}

/* Turns dLoss/dz into dLoss/da = z * (dLoss/dz - z . dLoss/dz), in place. */
static void through_softmax(real *delta, const real *z, size_t n) {
    vec dot = splat(0);
    for (size_t i = 0; i < n; i += LANES) dot = madd(load(z + i), load(delta + i), dot);
    dot = across(dot, LANES, false);
    for (size_t i = 0; i < n; i += LANES) store(delta + i, load(z + i) * (load(delta + i) - dot));
}
