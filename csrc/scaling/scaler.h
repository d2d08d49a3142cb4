/* A scaler: each column's statistics, and the (x - shift) * factor in use. */
#pragma once

#include "../base/data.h"
#include "statistics.h"

/* A channel's part of a scaler: scaled = (x - shift) * factor. */
typedef struct {
    double shift, factor;
} affine;

/* How the targets' scale reaches the last layer. A linear output is scaled as they are. Any other
 * activation stands between the two, so its sums are scaled: by the scale seen through its inverse.
 */
typedef enum { NO_LINK, PLAIN_LINK, SOFTPLUS_LINK, LOG_LINK } target_link;

/* What the weights beside a stepwise scaler were meant for. The rule does not look at this. */
typedef enum { DRAWN, ASSIGNED, LEARNED } weights_origin;

typedef struct {
    cmlp_scale kind; /* NONE if there is no scaler */
    cmlp_scaler_state state;
    real_format reals;
    size_t columns, capacity;
    size_t channels; /* that have statistics. Column i belongs to channel i % channels */

    double *statistics;  /* [STATS][capacity]; the start of one allocation that holds the rest */
    double *exact_shift; /* [capacity] */
    void *shift, *shift_error, *factor; /* [capacity] reals; the first two add up to exact_shift */
    void *typical;                      /* [capacity] reals: what an unknown value is scaled to */
    void *sum_shift, *sum_unit; /* [capacity] reals, with a link: sum = scaled * unit + shift */
    bool is_active;             /* false while every shift is 0 and every factor 1 */
    uint64_t changes;           /* of its scale, so far */

    /* A stepwise scaler holds still until a column is far from its statistics; see rule.c. */
    bool is_stepwise, of_targets;
    bool is_padded; /* by a convolution, with scaled values of 0 */
    target_link link;
    weights_origin origin;
    uint64_t window;   /* or 0 */
    uint64_t rows;     /* that have gone by */
    uint64_t last_fit; /* a hash of the data that it last saw as a whole */
    uint32_t *shifted; /* [shifted_count] channels, ascending: sparse rows must name them */
    size_t shifted_count;
} column_scaler;

static inline double *statistic(const column_scaler *scaler, size_t which, size_t channel) {
    return scaler->statistics + which * scaler->capacity + channel;
}

/* scaler.c. Making room adds to `layout` if scratch memory must be laid out anew. */
cmlp_status cmlp_make_room_in_scaler(column_scaler *scaler, const cmlp_host *host, size_t columns,
                                     uint64_t *layout);
void cmlp_add_columns(column_scaler *scaler, size_t columns);
void cmlp_copy_scaler(column_scaler *to, const column_scaler *from);
void cmlp_make_stepwise(column_scaler *scaler); /* of a named one */
void cmlp_empty_scaler(column_scaler *scaler);
affine cmlp_scale_of(const column_scaler *scaler, size_t channel);
/* The same, as the weights beside the scaler see it: through any link. */
affine cmlp_folded_scale(const column_scaler *scaler, size_t channel);
void cmlp_set_scale(column_scaler *scaler, size_t channel, affine scale);
cmlp_scaler cmlp_view_scaler(const column_scaler *scaler);

/* ---- rule.c ---- */

/* Every row is observed at first. Later each column is in one row of `period`, a power of two that
 * soon grows to this. */
#define SAMPLING_PERIOD 256

static inline uint32_t period_of(const column_scaler *scaler) {
    if (scaler->kind != CMLP_SCALE_AUTO || scaler->window) return 1;
    return scaler->rows >= 4 * SAMPLING_PERIOD   ? SAMPLING_PERIOD
           : scaler->rows >= 2 * SAMPLING_PERIOD ? 16
                                                 : 1;
}

/* The first column that the next row has observed. Multiples of the golden ratio are spread evenly,
 * and fall in step with no cycle of the data. */
static inline uint32_t phase_of(const column_scaler *scaler, uint32_t period) {
    return (uint32_t)((uint64_t)((uint32_t)scaler->rows * 0x9E3779B9u) * period >> 32);
}

/* Rows for a stepwise scaler, and who is to hear of its new scales, which are folded ones. */
typedef struct {
    const cmlp_data *data;
    entry *entries; /* [capacity], for a sparse row */
    size_t capacity;
    bool may_have_outliers;
    /* `is_leap`: a value beyond all that the column had shown has widened its scale. */
    void (*rescaled)(void *listener, const column_scaler *, size_t channel, affine from, affine to,
                     bool is_leap);
    void *listener;
} scaler_feed;

void cmlp_follow_row(column_scaler *scaler, const scaler_feed *feed, size_t row);
/* Chooses each scale as if the column had none yet. */
void cmlp_choose_afresh(column_scaler *scaler, const scaler_feed *feed);
/* Whether all of a column's rows are known to have had the same value, or none. */
bool cmlp_has_never_varied(const column_scaler *scaler, size_t channel);
