/* What one output's errors have been like: their usual size, the size beyond which one is wild, and
 * a histogram of their ratios to the usual size, whose quantiles give conformal intervals. */
#pragma once

#include "kind.h"

#define WILD_SPREADS 6      /* mean errors, so about five standard deviations */
#define EARLY_ERRORS 8      /* at which the limit is still twice that, as their mean is a guess */
#define TOLERANCE_LIFE 2000 /* samples. Large errors that come more often than so are not wild */
#define SPREAD_LIFE 50      /* samples */
#define HISTOGRAM_LIFE                                                                             \
    2048                     /* samples between halvings of the counts, which come sooner at first \
                              */
#define LIFE_PER_DELAY 0.025 /* late answers overlap, so each tells less */

/* Four bins to an octave, from 2^-9 on. A float's leading bits number them. */
#define BINS 64
#define FIRST_BIN ((127 - 9) * 4)

typedef struct {
    double count, spread, tolerance, next_halving;
    double past_spreads[2]; /* as they were with the past weights */
} error_record;

INLINE double bin_edge(size_t bin) {
    const uint32_t bits = (uint32_t)(FIRST_BIN + bin) << 21;
    float edge;
    memcpy(&edge, &bits, sizeof edge);
    return bin ? edge : 0;
}

INLINE size_t bin_of(float ratio) {
    uint32_t bits;
    memcpy(&bits, &ratio, sizeof bits);
    return smaller(larger(bits >> 21, FIRST_BIN) - FIRST_BIN, BINS - 1);
}

/* The largest error that is not wild, where the weights' doubt widens errors by `widening`. */
INLINE double error_limit(const error_record *r, double widening) {
    if (r->spread == 0) return INFINITY;
    return greater(r->tolerance,
                   WILD_SPREADS * (1 + EARLY_ERRORS / r->count) * r->spread * widening);
}

/* A wild error takes the tolerance halfway to its own size, in logarithms, and a little further. */
INLINE void note_error_size(error_record *r, double size, double limit, double widening,
                            double lives) {
    r->tolerance =
        size > limit ? 2 * sqrt(size) * sqrt(limit) : r->tolerance * (1 - 1.0 / TOLERANCE_LIFE);
    r->count++;
    r->spread +=
        (lesser(size, limit) / widening - r->spread) / lesser(r->count, SPREAD_LIFE * lives);
}

/* `expected` is the spread that an interval for this sample had, times its widening. */
INLINE void count_error(error_record *r, real *histogram, double size, double expected,
                        double lives) {
    if (expected > 0) histogram[bin_of((float)(size / expected))]++;
    if (r->count < r->next_halving) return;
    scale_by(histogram, (real)0.5, BINS);
    r->next_halving = r->count + lesser(r->count / 2 + 2 * EARLY_ERRORS, HISTOGRAM_LIFE * lives);
}

/* The ratio that this share of the errors stay within, with `unseen` more counted as misses.
 * Infinite while there are too few to tell. */
OUTLINE double covering_ratio(const real *histogram, double coverage, double unseen) {
    double total = 0;
    for (size_t bin = 0; bin < BINS; bin++) total += histogram[bin];
    if (coverage * (total + 1) > total) return INFINITY;
    double rank = lesser(coverage * (total + unseen), total * (1 - DBL_EPSILON * BINS));
    for (size_t bin = 0; bin < BINS; rank -= histogram[bin++])
        if (rank <= histogram[bin] && histogram[bin] > 0)
            return bin_edge(bin) + (bin_edge(bin + 1) - bin_edge(bin)) * rank / histogram[bin];
    return INFINITY;
}
