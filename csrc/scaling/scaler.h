/* A scaler: each column's statistics, and the (x - shift) * factor in use. */
#pragma once

#include "../base/basics.h"
#include "../base/data.h"

/* A scaled value beyond this is an outlier, and its row's gradient is scaled down. */
#define FARTHEST_SCORE 16

/* X(name), for each of a column's statistics. The last two are explained at `observe`. */
#define STATISTICS(X) \
    X(count) X(mean) X(variance) X(minimum) X(maximum) X(previous) X(doubt) X(streak)

typedef struct {
#define AS_FIELD(name) double name;
    STATISTICS(AS_FIELD)
} column_statistics;

#define AS_STATISTIC_ID(name) STAT_##name,
/* STAT_since serves automatic scalers: how many rows had been observed when the column began. */
enum { STATISTICS(AS_STATISTIC_ID) STAT_since, STATS };

typedef struct {
    cmlp_scale kind; /* NONE if there is no scaler */
    cmlp_scaler_state state;
    real_format reals;
    uint64_t changes; /* of its scale, so far */
    size_t columns, capacity;
    size_t channels; /* that have statistics. Column i belongs to channel i % channels */

    double *statistics;  /* [STATS][capacity]; the start of one allocation that holds the rest */
    double *exact_shift; /* [capacity] */
    void *shift, *shift_error, *factor; /* [capacity] reals; the first two add up to exact_shift */
    void *typical; /* [capacity] reals: what an unknown value is scaled to: the mean, or if stepwise
                      0 */
    bool is_active; /* false while every shift is 0 and every factor 1 */

    /* A stepwise scaler holds still until a column is far from its statistics; see stepwise.c. */
    bool is_stepwise;
    bool is_padded;      /* by a convolution, with scaled values of 0 */
    bool keeps_function; /* the user assigned the weights beside it, so even a jump is undone */
    uint64_t rows;       /* observed so far */
    uint64_t alert;      /* how many more rows are all observed, and not just sampled */
    uint32_t *shifted;   /* [shifted_count] channels, ascending: sparse rows must name them */
    size_t shifted_count;
} column_scaler;

/* A channel's part of a scaler: scaled = (x - shift) * factor. */
typedef struct {
    double shift, factor;
} affine;

/* scaler.c. Making room adds to `layout` if scratch memory must be laid out anew. */
cmlp_status cmlp_make_room_in_scaler(column_scaler *scaler, const cmlp_host *host, size_t columns,
                                     uint64_t *layout);
void cmlp_add_columns(column_scaler *scaler, size_t columns);
void cmlp_copy_scaler(column_scaler *to, const column_scaler *from);
void cmlp_make_stepwise(column_scaler *scaler); /* of a named one */
void cmlp_empty_scaler(column_scaler *scaler);
affine cmlp_scale_of(const column_scaler *scaler, size_t channel);
void cmlp_set_scale(column_scaler *scaler, size_t channel, affine scale);
cmlp_scaler cmlp_view_scaler(const column_scaler *scaler);

/* An empty stepwise scaler takes in its first rows beforehand, unless that would move weights. */
static inline bool learns_before_step(const column_scaler *scaler) {
    return !scaler->is_stepwise || (scaler->state == CMLP_EMPTY && !scaler->keeps_function);
}

/* Whether a scaled value that is large, in a training step, is an outlier. */
static inline bool knows_usual_size(const column_scaler *scaler) {
    return scaler->state != CMLP_EMPTY || (scaler->kind && learns_before_step(scaler));
}

#define ALERT_ROWS 512
#define SAMPLING_PERIOD 32
#define BATCH_SAMPLING_PERIOD 128 /* a batch's rows cost less, and each teaches less */
#define FEWEST_BATCH_ROWS 16

#define FEWEST_SLICED_COLUMNS 64

/* A calm stepwise scaler observes the training samples whose phase is 0. Multiples of the golden
 * ratio are spread evenly, and fall in step with no cycle of the data. */
static inline uint32_t phase_of(uint64_t sample, uint32_t period) {
    return (uint32_t)sample * 0x9E3779B9u / (UINT32_MAX / period + 1);
}

/* Or, where a whole row would make one step much longer than the rest, every sample's columns whose
 * number matches its phase. */
static inline bool observes_slices(const column_scaler *scaler, bool steady) {
    return scaler->kind == CMLP_SCALE_AUTO && scaler->channels == scaler->columns &&
           (steady || scaler->columns >= FEWEST_SLICED_COLUMNS);
}

static inline column_statistics load_statistics(const double *all, size_t capacity, size_t i) {
#define AS_LOAD(name) all[STAT_##name * capacity + i],
    return (column_statistics){STATISTICS(AS_LOAD)};
}

static inline void store_statistics(double *all, size_t capacity, size_t i, column_statistics s) {
#define AS_STORE(name) all[STAT_##name * capacity + i] = s.name;
    STATISTICS(AS_STORE)
}

/* The standard deviation, but wide enough that no value seen lies over `farthest` of it out. A
 * column that is 1 once in 10,000 rows would otherwise be scaled to 100. */
static inline double spread_of(column_statistics s, double farthest) {
    return greater(sqrt(s.variance), greater(s.maximum - s.mean, s.mean - s.minimum) / farthest);
}

/* A spread too small to divide by counts as none, and scales by 1. */
static inline double usable_spread(double spread, cmlp_type dtype) {
    const bool single = dtype == CMLP_FLOAT32;
    return spread > (single ? 1e-30 : 1e-150) ? lesser(spread, single ? 1e37 : 1e307) : 1;
}

/* ---- Observing a value ---- */

#define FEWEST_TO_JUDGE 8    /* values, before any can be called wild */
#define WILD_DISTANCE 8.0    /* beyond the range seen, in widths of that range */
#define DOUBT_TO_BELIEVE 2.5 /* so the third wild value is taken in, unless they are far apart */
#define DOUBT_MEMORY 512.0   /* ordinary rows, in which one wild value is forgotten */
#define WILD_RUN 3           /* wild values in a row, which mean that the column has changed */
#define LONGEST_GLITCH 64    /* wild values in a row of a stream, which count as one */
#define EARLY_COUNT 20       /* a range that is this young may rest on one wild value */
#define EARLY_QUIET_RUN 6    /* tiny changes in a row, which show that it does */
#define LATE_QUIET_RUN 64    /* the same for an old range: the column's spread has collapsed */

typedef struct {
    double window;      /* about how many values count; INFINITY for all */
    double rows;        /* that this value stands for, if only some are observed */
    double restart_age; /* a column with more values than this never starts afresh */
    double tolerance;   /* WILD_DISTANCE, or INFINITY to take every value in */
    double glitch;      /* LONGEST_GLITCH, or 0 if the rows are in no order of time */
    bool spans_zero;    /* whether the range reaches to 0, as zeros are not observed */
} observation;

/* Welford's update with the weight 1 / min(count, window), guarded against outliers. NaN is passed
 * over. It has no branches, so that a loop over columns vectorises.
 *
 * A wild value, far beyond the range so far, is left out and adds to `doubt`. Recurring ones are
 * part of the data, and are taken in. `streak` counts wild values in a row downwards, and upwards
 * changes that are tiny beside the range. A long run of either shows that the statistics describe
 * something that is over, and the column starts afresh.
 *
 * With a window the extremes also relax towards x, but only when x has changed: a column that goes
 * quiet must keep its range, or its next change would be scaled without bound. */
static inline column_statistics observe(column_statistics s, double x, observation how) {
    const bool present = x == x;
    x = present ? x : s.previous;
    const double range = s.maximum - s.minimum, change = fabs(x - s.previous);
    const double low = how.spans_zero ? lesser(s.minimum, 0) : s.minimum,
                 high = how.spans_zero ? greater(s.maximum, 0) : s.maximum;
    const bool wild = (s.count >= FEWEST_TO_JUDGE) & (high > low) &
                      (greater(x - high, low - x) > how.tolerance * (high - low));
    const bool tiny = 8 * lesser(s.count, how.window) * change < range;

    double streak = tiny ? greater(s.streak, 0) + 1 : 16 * change > range ? 0 : s.streak;
    streak = wild ? lesser(s.streak, 0) - 1 : change > 0 ? streak : greater(s.streak, 0);
    const bool in_glitch = (streak < -1) & (streak >= -how.glitch);
    double doubt =
        wild ? s.doubt + (in_glitch ? 0 : 1) : greater(0, s.doubt - how.rows / DOUBT_MEMORY);
    doubt = change > 0 ? doubt : s.doubt;
    const double quiet_run = s.count <= EARLY_COUNT ? EARLY_QUIET_RUN : LATE_QUIET_RUN;
    const bool restarts =
        (s.count <= how.restart_age) & ((streak <= -WILD_RUN) | (streak >= quiet_run));
    const bool taken = present & (!wild | restarts | (doubt > DOUBT_TO_BELIEVE));

    x = taken ? x : s.previous;
    const double count = (restarts ? 0 : s.count) + (taken ? 1 : 0);
    const double weight = (taken ? 1 : 0) / greater(1, lesser(count, how.window));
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
