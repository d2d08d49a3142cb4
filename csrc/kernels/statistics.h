/* Running statistics of columns, always in double, and the scaling that follows from them. */
#pragma once

#include "vector.h"

typedef struct {
    double *restrict count, *restrict mean, *restrict variance;
    double *restrict minimum, *restrict maximum, *restrict previous;
} statistics;

/* Welford's update with weight 1 / min(count, window). It passes over NaN, and returns false if a
 * variance overflows.
 *
 * With a finite window the extremes also relax towards x, but only when x has moved: a column
 * that goes quiet must keep its range, or its next change would be scaled without bound. */
INLINE bool observe(statistics s, const real *restrict values, size_t n, double window,
                    bool skip_zeros) {
    const double forgetting = 1 / window, skipped = skip_zeros ? 0 : NAN;
    int64_t overflow = 0;
    for (size_t i = 0; i < n; i++) {
        double x = values[i], count = s.count[i], mean = s.mean[i], previous = s.previous[i];
        double low = s.minimum[i], high = s.maximum[i], variance = s.variance[i];
        bool absent = (x == skipped) | (x != x);
        x = absent ? previous : x;
        double seen = absent ? 0 : 1, memory = count + 1 < window ? count + 1 : window;
        double weight = seen / memory, shift = weight * (x - mean);
        double relax = x != previous ? forgetting : 0;
        relax = count == 0 ? 1 : relax;
        low += relax * (x - low);
        high += relax * (x - high);
        variance = (1 - weight) * (variance + shift * (x - mean));
        overflow |= !(variance <= DBL_MAX);
        s.count[i] = count + seen;
        s.mean[i] = mean + shift;
        s.variance[i] = variance;
        s.minimum[i] = x < low ? x : low;
        s.maximum[i] = x > high ? x : high;
        s.previous[i] = x;
    }
    return !overflow;
}

INLINE double greater(double a, double b) { return a > b ? a : b; }

/* A spread too small to divide by counts as none, and scales by 1. */
INLINE real inverse_spread(double spread) {
    const double least = BY_PRECISION(1e-30, 1e-150), most = BY_PRECISION(1e37, 1e307);
    spread = spread < most ? spread : most;
    return 1 / (real)(spread > least ? spread : 1);
}

INLINE void derive_minmax(statistics s, real *restrict shift, real *restrict factor, size_t n) {
    for (size_t i = 0; i < n; i++) {
        shift[i] = (real)s.minimum[i];
        factor[i] = inverse_spread(s.maximum[i] - s.minimum[i]);
    }
}

INLINE void derive_maxabs(statistics s, real *restrict factor, size_t n) {
    for (size_t i = 0; i < n; i++) factor[i] = inverse_spread(greater(s.maximum[i], -s.minimum[i]));
}

/* A column that is non-zero once in 10,000 rows would be standardised to 100. The spread is
 * widened so that no value seen lies further out than this. */
#define FARTHEST_SCORE 16

INLINE void derive_standard(statistics s, real *restrict shift, real *restrict factor, size_t n) {
    for (size_t i = 0; i < n; i++) {
        double farthest = greater(s.maximum[i] - s.mean[i], s.mean[i] - s.minimum[i]);
        shift[i] = (real)s.mean[i];
        factor[i] = inverse_spread(greater(sqrt(s.variance[i]), farthest / FARTHEST_SCORE));
    }
}

/* x = (x - shift) * factor, on padded arrays. */
INLINE void rescale(real *x, const real *shift, const real *factor, size_t n) {
    for (size_t i = 0; i < n; i += LANES)
        store(x + i, (load(x + i) - load(shift + i)) * load(factor + i));
}

/* The inverse. */
INLINE void unscale(real *x, const real *shift, const real *factor, size_t n) {
    for (size_t i = 0; i < n; i += LANES)
        store(x + i, load(x + i) / load(factor + i) + load(shift + i));
}
