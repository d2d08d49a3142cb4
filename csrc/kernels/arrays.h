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

/* Adds the squares of n numbers, and of their padding, to the lanes of `total`. */
INLINE vec add_whole_squares(vec total, const real *x, size_t n) {
    if (n <= LANES) return madd(load(x), load(x), total);
    vec sum[4] = {total};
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

/* The same for an array whose padding may not be 0, and must not count. */
INLINE vec add_squares(vec total, const real *x, size_t n) {
    size_t last = padded(n) - LANES;
    vec tail = keep_first(load(x + last), n - last, 0);
    return madd(tail, tail, last ? add_whole_squares(total, x, last) : total);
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

/* Lists where a padded array is not 0, and returns the count. */
INLINE size_t list_nonzeros(uint32_t *list, const real *x, size_t n) {
    size_t count = 0, last = padded(n) - LANES;
    for (size_t i = 0; i < last; i += LANES)
        count += list_nonzero_lanes(list + count, load(x + i), (uint32_t)i);
    vec tail = keep_first(load(x + last), n - last, 0);
    return count + list_nonzero_lanes(list + count, tail, (uint32_t)last);
}
