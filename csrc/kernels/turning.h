/* Between rows of n numbers, and an array (n, lanes) that has a lane for each row. */
#pragma once

#include "region.h"

/* Row r < count starts at + step * r, or step * subset[r], bytes. */
typedef struct {
    const char *at;
    ptrdiff_t step;
    const int64_t *subset;
    size_t count;
} scattered_rows;

/* The rows are `step` reals apart, unless there are `offsets`, in bytes. What lies so many bytes
 * `ahead` is fetched, as the hardware cannot foresee reads in this order. */
INLINE void turn_square_in(real *to, size_t lanes, const void *at, const ptrdiff_t *offsets,
                           size_t step, ptrdiff_t ahead, size_t n, const bool doubles,
                           const double *shift) {
    vec square[LANES];
    UNROLL
    for (int r = 0; r < LANES; r++) {
        const void *from = offsets ? (const char *)at + offsets[r] : at;
        square[r] = doubles ? load_doubles(from, shift, n) : load_first(from, n);
        PREFETCH((const void *)((uintptr_t)from + (uintptr_t)ahead));
        if (!offsets) at = onward(at, step);
    }
    transpose(square);
    UNROLL
    for (int i = 0; i < LANES; i++, to = onward(to, lanes)) {
        if (i && i % 4 == 0 && (size_t)i >= n) break;
        store(to, square[i]);
    }
}

/* From rows of reals, or of `doubles` less `shift`. Spare lanes repeat the last row. `to` needs
 * room for padded(n) units. */
INLINE void turn_in(real *to, scattered_rows from, size_t n, bool doubles, const double *shift) {
    static const double zeros[LANES];
    const size_t lanes = padded(from.count);
    const ptrdiff_t ahead = from.subset ? 0 : from.step * (ptrdiff_t)lanes;
    for (size_t first = 0; first < from.count; first += LANES) {
        const bool is_even = !from.subset && first + LANES <= from.count && !doubles &&
                             from.step >= 0 && from.step % sizeof(real) == 0;
        const char *start = from.at + (ptrdiff_t)first * from.step;
        if (is_even && n == 1 && from.step == sizeof(real)) {
            store(to + first, load((const real *)start));
            continue;
        }
        ptrdiff_t offsets[LANES];
        for (size_t r = 0; !is_even && r < LANES; r++) {
            const size_t row = smaller(first + r, from.count - 1);
            offsets[r] = from.step * (from.subset ? (ptrdiff_t)from.subset[row] : (ptrdiff_t)row);
        }
        for (size_t i = 0; i < n; i += LANES) {
            real *corner = to + i * lanes + first;
            const size_t left = smaller(LANES, n - i);
            if (is_even)
                turn_square_in(corner, lanes, start + i * sizeof(real), NULL,
                               (size_t)from.step / sizeof(real), ahead, left, false, NULL);
            else if (doubles)
                turn_square_in(corner, lanes, from.at + i * sizeof(double), offsets, 0, ahead, left,
                               true, shift ? shift + i : zeros);
            else
                turn_square_in(corner, lanes, from.at + i * sizeof(real), offsets, 0, ahead, left,
                               false, NULL);
        }
    }
}

/* Returns the squares. */
OUTLINE vec turn_square_out(real *to, size_t stride, const real *from, size_t lanes, size_t n) {
    vec square[LANES], squares[2] = {0};
    UNROLL
    for (size_t i = 0; i < LANES; i++) square[i] = splat(0);
    UNROLL
    for (size_t i = 0; i < LANES; i++, from = onward(from, lanes)) {
        if (i >= n) break;
        square[i] = load(from);
        squares[i % 2] = madd(square[i], square[i], squares[i % 2]);
    }
    transpose(square);
    UNROLL
    for (size_t r = 0; r < LANES; r++, to = onward(to, stride)) store(to, square[r]);
    return squares[0] + squares[1];
}

/* To a row for each lane, padded with zeros. The rows may touch: each then covers what the one
 * before wrote past its end. Returns the squares. */
INLINE vec turn_out(row_block to, const real *from, size_t n, size_t lanes) {
    vec squares = splat(0);
    for (size_t end = padded(n); end; end -= LANES)
        for (size_t r = 0, first = end - LANES; r < lanes; r += LANES)
            squares += turn_square_out(row_of(to, r) + first, to.stride, from + first * lanes + r,
                                       lanes, n - first);
    return squares;
}
