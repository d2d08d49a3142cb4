/* What adaptive SGD learns of the data as a whole, from the output layer's deltas d.
 *
 * Surprise is how far a row's |d|^2 exceeds the usual, from -1 to 1. On any steady stream its mean
 * is at most 0, by Jensen's inequality, so what is above 0 is drift. Agreement is how alike one
 * update's errors are to the last's. Time is counted in ticks: an update's rows, but at most 16. */
#pragma once

#include "kind.h"

#define MOST_TICKS 16
#define USUAL_MEMORY 1000       /* updates of one row */
#define SURPRISE_SHARE 0.02     /* of each tick */
#define AGREEMENT_SHARE 0.003   /* of each update */
#define LEAST_SUM ((real)1e-30) /* so that 0 is never divided by */

enum { TOTALS, SIGNS, DRIFT, BY_INPUT, BY_UNIT, LAST_ERRORS };          /* the parts of the state */
enum { BY_BIASES, BY_ALL_UNITS, SINCE_UPKEEP, HEAD_START, USUAL, AGE }; /* among the totals */
enum { SURPRISE, AGREEMENT };                                           /* among the signs */

INLINE real positive_part(real x) { return x > 0 ? x : 0; }

INLINE real drift_of(const real *signs, real ticks) {
    return ticks * positive_part(signs[SURPRISE]);
}

/* Of rows whose |d|^2 are `error`. */
INLINE vec surprise_at(const real *totals, vec error) {
    return (error - totals[USUAL]) / (error + totals[USUAL] + LEAST_SUM);
}

/* One update's deltas. */
typedef struct {
    real rows, ticks;
    real error, surprise; /* means over the rows */
    const real *mean;     /* [units], of d */
} output_errors;

INLINE void watch_errors(layer_state *output, size_t units, output_errors e) {
    real *totals = output->parts[TOTALS], *signs = output->parts[SIGNS],
         *last = output->parts[LAST_ERRORS];
    vec dots = splat(0), squares = splat(0);
    for (size_t i = 0; i < units; i += LANES) {
        const vec now = load(e.mean + i) * e.rows, before = load(last + i);
        dots = madd(now, before, dots);
        squares = madd(now, now, madd(before, before, squares));
        store(last + i, now);
    }
    real sums[4];
    sum_four(sums, dots, squares, splat(0), splat(0));
    const real likeness = 2 * sums[0] / (sums[1] + e.rows * totals[USUAL] + LEAST_SUM);
    signs[AGREEMENT] += (real)AGREEMENT_SHARE * (likeness - signs[AGREEMENT]);
    if (totals[USUAL] > 0)
        signs[SURPRISE] += (real)SURPRISE_SHARE * e.ticks * (e.surprise - signs[SURPRISE]);
    const real share = output->updates >= USUAL_MEMORY
                           ? (real)(1. / USUAL_MEMORY)
                           : 1 / ((real)(uint32_t)output->updates + e.ticks);
    totals[USUAL] += e.ticks * share * (e.error - totals[USUAL]);
    *(real *)output->parts[DRIFT] += drift_of(signs, e.ticks);
}

/* Notes the means of a batch's errors and surprises. */
static void see_batch_errors(const network_optimizer *o, layer_scratch *s, size_t rows,
                             real per_row, bool adds) {
    const size_t last = o->config->layer_count - 1;
    const real *totals = state_of(o, last, TOTALS), all_rows = 1 / per_row;
    vec errors = splat(0), surprises = splat(0);
    for (size_t first = 0; first < rows; first += LANES) {
        vec squares[LANES];
        for (size_t r = 0; r < LANES; r++)
            squares[r] = first + r < rows ? squares_of(row_of(s->arrays.delta, first + r),
                                                       o->layers[last].outputs)
                                          : splat(0);
        const vec error = fold(squares, LANES) * all_rows * all_rows;
        errors += error;
        surprises += keep_first(surprise_at(totals, error), rows - first, 0);
    }
    s->notes[0] = (adds ? s->notes[0] : 0) + sum_lanes(errors) * per_row;
    s->notes[1] = (adds ? s->notes[1] : 0) + sum_lanes(surprises) * per_row;
}
