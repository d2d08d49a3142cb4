/* Small loops over one array. "Padded" arrays may be read and written up to a whole vector. */
#pragma once

#include "vector.h"

/* Exactly n numbers into a padded array, whose padding becomes 0. */
INLINE void copy_in(real *to, const real *from, size_t n) {
    size_t i = 0;
    for (; i + LANES <= n; i += LANES) store(to + i, load(from + i));
    if (i < n) store(to + i, load_first(from + i, n - i));
}

/* Exactly n numbers out of a padded array. */
INLINE void copy_out(real *to, const real *from, size_t n) {
    size_t i = 0;
    for (; i + LANES <= n; i += LANES) store(to + i, load(from + i));
    if (i < n) store_first(to + i, load(from + i), n - i);
}

INLINE void fill(real *padded_to, real value, size_t n) {
    for (size_t i = 0; i < n; i += LANES) store(padded_to + i, splat(value));
}

/* to += x * from, both padded. */
INLINE void add_scaled(real *to, real x, const real *from, size_t n) {
    for (size_t i = 0; i < n; i += LANES)
        store(to + i, madd(splat(x), load(from + i), load(to + i)));
}

/* Of two arrays padded with zeros. */
INLINE real dot_product(const real *a, const real *b, size_t n) {
    vec sum[4] = {0};
    size_t i = 0;
    for (; i + 4 * LANES <= n; i += 4 * LANES) {
        UNROLL
        for (int k = 0; k < 4; k++)
            sum[k] = madd(load(a + i + k * LANES), load(b + i + k * LANES), sum[k]);
    }
    for (; i < n; i += LANES) sum[0] = madd(load(a + i), load(b + i), sum[0]);
    return sum_lanes((sum[0] + sum[1]) + (sum[2] + sum[3]));
}

/* The lanes add up to the sum of the squares of an array that is padded with zeros. */
INLINE vec squares_of(const real *x, size_t n) {
    vec sum[4] = {0};
    size_t i = 0;
    for (; i + 3 * LANES < n; i += 4 * LANES) {
        UNROLL
        for (int k = 0; k < 4; k++) {
            vec v = in_register(load(x + i + k * LANES));
            sum[k] = madd(v, v, sum[k]);
        }
    }
    for (; i < n; i += LANES) sum[1] = madd(load(x + i), load(x + i), sum[1]);
    return (sum[0] + sum[1]) + (sum[2] + sum[3]);
}

/* The largest lane is the largest size among exactly n numbers. */
INLINE vec peaks_of(const real *x, size_t n) {
    vec peaks = splat(0);
    size_t i = 0;
    for (; i + LANES <= n; i += LANES) peaks = vmax(peaks, vabs(load(x + i)));
    return i < n ? vmax(peaks, vabs(load_first(x + i, n - i))) : peaks;
}

INLINE real largest_lane(vec v) { return first_lane(across(v, LANES, true)); }

/* x *= factor, on a padded array. */
INLINE void scale_by(real *x, real factor, size_t n) {
    for (size_t i = 0; i < n; i += LANES) store(x + i, load(x + i) * factor);
}

INLINE void multiply_by(real *x, const real *factors, size_t n) {
    for (size_t i = 0; i < n; i += LANES) store(x + i, load(x + i) * load(factors + i));
}

/* Marks in `flaws` the lanes where exactly n numbers hold an infinity or NaN: x - x is 0 for
 * all others. */
INLINE vec_bits add_flaws(vec_bits flaws, const real *x, size_t n) {
    size_t i = 0;
    for (; i + LANES <= n; i += LANES) flaws |= to_bits(load(x + i) - load(x + i));
    if (i == n) return flaws;
    vec tail = load_first(x + i, n - i);
    return flaws | to_bits(tail - tail);
}

INLINE bool is_flawless(vec_bits flaws) { return sum_lanes(from_bits(flaws)) == 0; }

INLINE bool all_finite(const real *x, size_t n) {
    return is_flawless(add_flaws((vec_bits){0}, x, n));
}

INLINE bool all_zero(const real *padded_x, size_t n) {
    for (size_t i = 0; i < n; i += LANES)
        if (nonzero_lanes(load(padded_x + i))) return false;
    return true;
}

/* The index of the first infinity or NaN, or n. */
INLINE size_t first_flaw(const real *x, size_t n) {
    size_t i = 0;
    while (i < n && x[i] - x[i] == 0) i++;
    return i;
}

#define SPARE_INDICES 32 /* that a list needs beyond n */

/* Lists where an array that is padded with zeros is not 0, and returns the count. */
INLINE size_t list_nonzeros(uint32_t *list, const real *x, size_t n) {
    size_t count = 0;
    for (size_t i = 0; i < n; i += LANES)
        count += list_nonzero_lanes(list + count, load(x + i), (uint32_t)i);
    return count;
}
