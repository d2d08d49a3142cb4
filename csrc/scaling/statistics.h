/* A column's statistics, and the guard that keeps outliers out of them. Every scaler uses these. */
#pragma once

#include "../base/basics.h"

/* A scaled value beyond this is an outlier, and its row's gradient is scaled down. */
#define FARTHEST_SCORE 16

#define FEWEST_TO_JUDGE 8    /* values, before any can be called wild */
#define YOUNG 32             /* values, whose range may rest on one wild value */
#define WILD_DISTANCE 8.0    /* beyond the range seen, in widths of that range */
#define DOUBT_TO_BELIEVE 2.5 /* so the third wild value is taken in, unless they are far apart */
#define DOUBT_MEMORY 512.0   /* ordinary rows, in which one wild value is forgotten */
#define LONGEST_GLITCH 64    /* wild values in a row, which count as one */

/* X(name). The last two are explained at `observe`. */
#define STATISTICS(X) \
    X(count) X(mean) X(variance) X(minimum) X(maximum) X(previous) X(doubt) X(streak)

typedef struct {
#define AS_FIELD(name) double name;
    STATISTICS(AS_FIELD)
} column_statistics;

/* Those, and then what only rule.c keeps: how many rows had gone by before the column's first value
 * that was not 0, how many since then have had one, and what an unknown value stands for. */
#define AS_STATISTIC_ID(name) STAT_##name,
enum { STATISTICS(AS_STATISTIC_ID) STAT_since, STAT_filled, STAT_stand_in, STATS };

static inline column_statistics load_statistics(const double *all, size_t capacity, size_t i) {
#define AS_LOAD(name) all[STAT_##name * capacity + i],
    return (column_statistics){STATISTICS(AS_LOAD)};
}

static inline void store_statistics(double *all, size_t capacity, size_t i, column_statistics s) {
#define AS_STORE(name) all[STAT_##name * capacity + i] = s.name;
    STATISTICS(AS_STORE)
}

/* The root mean square about `centre`, but wide enough that no value seen is an outlier. A column
 * that is 1 once in 10,000 rows would otherwise be scaled to 100. */
static inline double spread_about(column_statistics s, double centre) {
    return greater(sqrt(s.variance + (s.mean - centre) * (s.mean - centre)),
                   greater(s.maximum - centre, centre - s.minimum) / FARTHEST_SCORE);
}

/* A spread too small to divide by counts as none, and scales by 1. */
static inline double usable_spread(double spread, cmlp_type dtype) {
    const bool single = dtype == CMLP_FLOAT32;
    return spread > (single ? 1e-30 : 1e-150) ? lesser(spread, single ? 1e37 : 1e307) : 1;
}

typedef struct {
    double window;   /* about how many values count; INFINITY for all */
    double rows;     /* that this value stands for, if only some are observed */
    bool spans_zero; /* whether the range reaches to 0, as zeros are not observed */
    bool trusts;     /* every value */
} observation;

/* Welford's update, guarded against outliers. NaN is passed over. It has no branches, so that a
 * loop over columns vectorises.
 *
 * A wild value, far beyond the range so far, is left out and adds to `doubt`. Recurring ones are
 * part of the data, and are taken in. `streak` counts wild values in a row downwards. Upwards it
 * counts changes so small that the whole range is wild beside them: a run of those shows that one
 * of a young column's first values was, and the column starts afresh.
 *
 * With a window the extremes also relax towards x, but only when x has changed: a column that goes
 * quiet must keep its range, or its next change would be scaled without bound. */
static inline column_statistics observe(column_statistics s, double x, observation how) {
    const bool present = x == x;
    x = present ? x : s.previous;
    const double change = fabs(x - s.previous);
    const double low = how.spans_zero ? lesser(s.minimum, 0) : s.minimum,
                 high = how.spans_zero ? greater(s.maximum, 0) : s.maximum,
                 beyond = greater(x - high, low - x);
    const bool wild = !how.trusts & (s.count >= FEWEST_TO_JUDGE) & (high > low) &
                      (beyond > WILD_DISTANCE * (high - low));
    const bool tiny = greater(WILD_DISTANCE, 2 * s.count) * change < s.maximum - s.minimum;

    double streak = change > 0 ? (tiny ? greater(s.streak, 0) + 1 : 0) : greater(s.streak, 0);
    streak = wild ? lesser(s.streak, 0) - 1 : streak;
    const bool in_glitch = (streak < -1) & (streak >= -LONGEST_GLITCH);
    double doubt =
        wild ? s.doubt + (in_glitch ? 0 : 1) : greater(0, s.doubt - how.rows / DOUBT_MEMORY);
    doubt = change > 0 ? doubt : s.doubt;
    const bool restarts = !how.trusts & (s.count <= YOUNG) & (streak >= FEWEST_TO_JUDGE);
    const bool taken = present & (!wild | (doubt > DOUBT_TO_BELIEVE));

    x = taken ? x : s.previous;
    const double added = taken ? lesser(how.rows, greater(1, s.count / YOUNG)) : 0,
                 count = (restarts ? 0 : s.count) + added;
    const double weight = added / greater(1, lesser(count, how.window));
    const double step = weight * (x - s.mean), relax = x != s.previous ? 1 / how.window : 0;
    const bool first = taken & (count == 1);
    return (column_statistics){
        .count = count,
        .mean = first ? x : s.mean + step,
        .variance = first ? 0 : (1 - weight) * (s.variance + step * (x - s.mean)),
        .minimum = first ? x : lesser(x, s.minimum + relax * (x - s.minimum)),
        .maximum = first ? x : greater(x, s.maximum + relax * (x - s.maximum)),
        .previous = x,
        .doubt = restarts ? 0 : lesser(doubt, DOUBT_TO_BELIEVE + 1),
        .streak = restarts ? 0 : streak};
}
