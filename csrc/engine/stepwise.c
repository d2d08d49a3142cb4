/* Stepwise scalers: automatic scaling, and any scaling of targets under adaptive SGD.
 *
 * A column keeps its shift and factor for as long as they leave it of ordinary size, so a step pays
 * only for applying them. Its statistics follow a sample of the rows, and every row for a while
 * after a surprise. When they call for a new scale, the weights beside the scaler are changed so
 * that the network computes what it did, unless what it computed meant nothing; see keeps_function.
 */
#include "network.h"

#define USUAL_WINDOW 256     /* observed values */
#define TOLERATED_RATIO 1.4  /* between a centred column's spread and 1 */
#define TOLERATED_OFFSET 0.3 /* of its mean from 0, in spreads; twice that once it is shifted */
#define ORDINARY_RATIO 2.0   /* between any other column's largest value and 1 */
#define FARTHEST_CENTRED 8   /* no value seen in a centred column is scaled beyond this */
#define UNUSUAL_SCORE 4
#define MOST_ZEROS_IN_TABLE 0.02 /* the share of a column that is centred */
#define MOST_ZEROS_IN_STREAM 0.1 /* a single pass gains more by centring */
#define YOUNG 32                 /* values, which say little yet */
#define REVIEW_PERIOD 4          /* values of a settled column, while all is calm */
#define ROWS_AFTER_OUTLIER 32    /* that are all observed */
#define LARGEST_UNDONE_GROWTH 4  /* of a column's spread */
#define LARGEST_OUTPUT_WEIGHT 4
#define LEAST_RATE_TO_RELEARN 1e-6
#define MOST_LEADING_ZEROS 8 /* that count against a stream's column */
#define MOST_POSITIONS 64    /* observed in one image */
#define FEWEST_REFIT_ROWS 1024
#define MOST_REFIT_VALUES (1 << 20)

typedef struct {
    cmlp_network *net;
    column_scaler *scaler;
    const scaler_rows *rows;
    bool is_target;
    observation how;
    enum { FOLLOWING, COLLECTING, MENDING } task; /* the last two: in a refit, and in an epoch */
} scaler_job;

static column_statistics statistics_of(const column_scaler *scaler, size_t channel) {
    return load_statistics(scaler->statistics, scaler->capacity, channel);
}

static double count_of(const column_scaler *scaler, size_t channel) {
    return scaler->statistics[STAT_count * scaler->capacity + channel];
}

static double *since_of(const column_scaler *scaler, size_t channel) {
    return scaler->statistics + STAT_since * scaler->capacity + channel;
}

/* ---- Choosing a scale ---- */

static bool is_near(double x, double ratio) { return x * ratio >= 1 && x <= ratio; }
static bool is_near_one(double x) { return is_near(x, ORDINARY_RATIO); }

/* Zeros stay zeros, so that sparse rows stay sparse and kernels can skip them. A sparse row needs
 * room for the shifted columns that it leaves out. A shift changes what an image is padded with, so
 * such a channel is centred only if it lies too far from 0 to be learned from. */
static bool may_centre(const scaler_job *job, size_t channel) {
    const column_scaler *scaler = job->scaler;
    if (job->is_target) return true;
    const column_statistics s = statistics_of(scaler, channel);
    const bool has_room = !job->rows->data->x.starts || scaler->exact_shift[channel] != 0 ||
                          3 * scaler->shifted_count < 2 * job->rows->capacity;
    const bool is_stream = job->task == FOLLOWING && !job->net->epochs;
    const double least_share = 1 - (is_stream ? MOST_ZEROS_IN_STREAM : MOST_ZEROS_IN_TABLE);
    const bool is_far =
        scaler->exact_shift[channel] != 0 ||
        (s.count >= YOUNG && s.mean * s.mean > UNUSUAL_SCORE * UNUSUAL_SCORE * s.variance);
    return (!scaler->is_padded || is_far) && has_room &&
           s.count >= least_share * ((double)scaler->rows - *since_of(scaler, channel));
}

/* A column that has started afresh may only be resting, as a stuck sensor does. If its small spread
 * were magnified, its next move would be scaled without bound. */
static bool may_magnify(const scaler_job *job, size_t channel) {
    return job->task != FOLLOWING || job->is_target ||
           count_of(job->scaler, channel) >= USUAL_WINDOW ||
           *since_of(job->scaler, channel) < YOUNG;
}

static affine choose_scale(const scaler_job *job, size_t channel, affine present) {
    const column_statistics s = statistics_of(job->scaler, channel);
    const cmlp_type dtype = job->net->config.dtype;
    const bool is_named = job->scaler->kind != CMLP_SCALE_AUTO;
    const double least = may_magnify(job, channel) ? 0 : 1 / present.factor,
                 seen = spread_of(s, is_named ? FARTHEST_SCORE : FARTHEST_CENTRED),
                 spread = greater(seen, least), offset = fabs(s.mean - present.shift);
    const bool varies = seen > 1e-13 * fabs(s.mean);
    if (!varies && (job->is_target || present.shift != 0))
        return offset * present.factor <= ORDINARY_RATIO && !is_named
                   ? present
                   : (affine){s.mean, present.factor};
    if (varies && may_centre(job, channel)) {
        const affine standard = {s.mean, 1 / usable_spread(spread, dtype)};
        if (is_named && (job->task == COLLECTING || s.count < YOUNG)) return standard;
        const double tolerated = TOLERATED_OFFSET * spread * (present.shift != 0 ? 2 : 1);
        return is_near(spread * present.factor, TOLERATED_RATIO) && offset <= tolerated ? present
                                                                                        : standard;
    }
    const double size = greater(s.maximum, -s.minimum);
    if (present.shift == 0 && is_near_one(size * present.factor)) return present;
    return (affine){0, is_near_one(size) ? 1 : 1 / usable_spread(size, dtype)};
}

/* Early in a stream the spreads still grow, and undoing that would magnify the initial weights. */
static bool has_settled(const cmlp_network *net, const column_scaler *scaler) {
    return scaler->keeps_function || net->epochs ||
           net->samples > 2 * USUAL_WINDOW * SAMPLING_PERIOD;
}

/* While the targets' spread collapses, keeping the predictions would magnify their error, with the
 * output weights, faster than steps can undo it. At the default rate the network is let follow. */
static bool would_magnify_error(const scaler_job *job, affine from, affine to) {
    const cmlp_network *net = job->net;
    return job->task == FOLLOWING && to.factor > TOLERATED_RATIO * from.factor &&
           net->config.learning_rate == CMLP_AUTOMATIC_RATE &&
           net->engine->matrices->largest_weight(&net->last->parameters) > LARGEST_OUTPUT_WEIGHT;
}

/* A refit, or a new output, may bring targets far from all that the network predicts. */
static bool would_be_wild(const scaler_job *job, size_t channel, affine from, affine to) {
    const double rate = job->net->config.learning_rate;
    const bool is_new =
        count_of(job->scaler, channel) < YOUNG && *since_of(job->scaler, channel) >= YOUNG;
    return (job->task == COLLECTING || is_new) &&
           (rate == CMLP_AUTOMATIC_RATE || rate >= LEAST_RATE_TO_RELEARN) &&
           (fabs(to.shift - from.shift) + 1 / from.factor) * to.factor > FARTHEST_SCORE;
}

/* Targets may be made from the predictions, as in Q-learning. If a wider scale widened those, it
 * would widen the targets again. */
static bool could_run_away(const scaler_job *job, affine from, affine to) {
    return job->task == FOLLOWING && job->scaler->rows > 2 && to.factor <= from.factor;
}

/* Whether a change of scale is to be undone in the weights. Initial weights are drawn for scaled
 * data, so at first it is not, unless they are the user's own. Nor is it for an input that has
 * jumped, where undoing it would take huge weights: the column has most likely changed its units.
 */
static bool keeps_function(const scaler_job *job, size_t channel, affine from, affine to,
                           bool has_learned) {
    const column_scaler *scaler = job->scaler;
    const double count = count_of(scaler, channel);
    if (job->is_target)
        return (scaler->keeps_function || has_learned || could_run_away(job, from, to)) &&
               !would_magnify_error(job, from, to) && !would_be_wild(job, channel, from, to);
    const bool is_first_sight =
        job->task == COLLECTING ? !has_learned : count < YOUNG && *since_of(scaler, channel) <= 0;
    if (scaler->keeps_function && is_first_sight) return true;
    return has_learned &&
           (job->task == COLLECTING || (count >= YOUNG && has_settled(job->net, scaler))) &&
           from.factor <= LARGEST_UNDONE_GROWTH * to.factor &&
           fabs(to.shift - from.shift) * from.factor <= FARTHEST_SCORE;
}

static void review(const scaler_job *job, size_t channel, bool has_learned) {
    cmlp_network *net = job->net;
    column_scaler *scaler = job->scaler;
    const affine from = cmlp_scale_of(scaler, channel);
    affine to = choose_scale(job, channel, from);
    if (to.shift == from.shift && to.factor == from.factor) return;
    cmlp_set_scale(scaler, channel, to);
    to = cmlp_scale_of(scaler, channel); /* as it was rounded */
    if (keeps_function(job, channel, from, to, has_learned)) {
        if (job->is_target)
            cmlp_rescale_output(net, channel, from, to);
        else
            cmlp_rescale_input(net, channel, scaler->channels, from, to);
    }
}

/* Whether a new scale is likely to be only the first of several. A lone outlier changes a scale
 * too, but then one of the last two values was ordinary. */
static bool is_on_the_move(const scaler_job *job, affine from, affine to, double x, double before) {
    if (to.factor == from.factor) return false;
    const double nearer = lesser(fabs(x - from.shift), fabs(before - from.shift));
    return nearer * from.factor > UNUSUAL_SCORE ||
           (job->is_target && to.factor > TOLERATED_RATIO * from.factor);
}

/* A column that has started afresh keeps its scale for a few values, if they fit it. */
static bool awaits_values(column_statistics s, double since, affine scale) {
    return s.count < FEWEST_TO_JUDGE && since >= YOUNG &&
           fabs(s.previous - scale.shift) * scale.factor <= FARTHEST_SCORE;
}

/* A column that was 0 or unknown at first, as a sensor may be, and has had values ever since. */
static bool has_come_alive(const column_scaler *scaler, double count, double since) {
    return count == YOUNG && since >= YOUNG &&
           (double)scaler->rows - since <= YOUNG + MOST_LEADING_ZEROS;
}

/* ---- Observing ---- */

/* Most columns of wide, sparse data hold only ordinary values, and then need no statistics. */
static bool is_of_no_interest(const scaler_job *job, size_t channel, double x) {
    const column_scaler *scaler = job->scaler;
    if (job->task == MENDING) {
        const affine scale = cmlp_scale_of(scaler, channel);
        return !(fabs(x - scale.shift) * scale.factor > FARTHEST_SCORE) ||
               count_of(scaler, channel) >= YOUNG;
    }
    return !job->is_target && is_near_one(fabs(x)) && scaler->rows > FEWEST_TO_JUDGE &&
           count_of(scaler, channel) == 0 &&
           (double)scaler->rows - *since_of(scaler, channel) > FEWEST_TO_JUDGE &&
           cmlp_scale_of(scaler, channel).factor == 1;
}

/* Zeros are passed over, except in a column that is shifted. There `since` counts them. */
static void observe_value(scaler_job *job, size_t channel, double x) {
    column_scaler *scaler = job->scaler;
    if (x == 0 && !job->is_target && !scaler->shifted_count) return;
    const bool counts_zeros = job->is_target || (job->task != COLLECTING && scaler->shifted_count &&
                                                 scaler->exact_shift[channel] != 0);
    if ((x == 0 && !counts_zeros) || is_of_no_interest(job, channel, x)) return;
    double *since = since_of(scaler, channel);
    if (x != x) {
        *since += job->task != MENDING; /* as if the row had not come */
        return;
    }
    if (job->task == FOLLOWING && !job->is_target && !count_of(scaler, channel))
        *since = greater(*since, (double)scaler->rows - 1 - MOST_LEADING_ZEROS);
    job->how.spans_zero = !counts_zeros && !may_centre(job, channel);
    const column_statistics old = statistics_of(scaler, channel), now = observe(old, x, job->how);
    if (!(now.variance <= DBL_MAX)) return;
    store_statistics(scaler->statistics, scaler->capacity, channel, now);
    if (now.count < old.count) *since = (double)scaler->rows - 1; /* it has started afresh */
    if (now.count == old.count) *since += 1;                      /* it was left out */
    if (now.count > old.count && x == 0 && !job->is_target) *since -= 1;
    if (job->task == COLLECTING) return;
    const affine from = cmlp_scale_of(scaler, channel);
    const bool is_due = job->how.rows == 1 ||
                        (uint64_t)lesser(now.count, 0x1p62) % REVIEW_PERIOD == 0 ||
                        now.count < YOUNG;
    if (job->task == MENDING || (is_due && !awaits_values(now, *since, from)))
        review(job, channel, scaler->rows > YOUNG);
    const affine to = cmlp_scale_of(scaler, channel);
    if (job->task == FOLLOWING &&
        (now.count < old.count || has_come_alive(scaler, now.count, *since) ||
         is_on_the_move(job, from, to, x, old.previous)))
        scaler->alert = ALERT_ROWS;
}

/* The columns whose bits under `mask` are `phase`. */
static void observe_sparse_row(scaler_job *job, size_t row, uint32_t mask, uint32_t phase) {
    column_scaler *scaler = job->scaler;
    const scaler_rows *rows = job->rows;
    const size_t count = cmlp_read_entries(rows->entries, rows->capacity, &rows->data->x, row);
    for (size_t k = scaler->shifted_count; k--;) /* backwards, as it may leave the list */
        if ((scaler->shifted[k] & mask) == phase &&
            !cmlp_has_entry(rows->entries, count, scaler->shifted[k]))
            observe_value(job, scaler->shifted[k], 0);
    for (const entry *e = rows->entries; e < rows->entries + count; e++)
        if ((e->column & mask) == phase) observe_value(job, e->column, e->value);
}

/* The columns phase, phase + SAMPLING_PERIOD and so on. The slices of all phases count as a row. */
static void observe_slice(scaler_job *job, size_t position, uint32_t phase) {
    column_scaler *scaler = job->scaler;
    const scaler_rows *rows = job->rows;
    const cmlp_matrix *m = job->is_target ? &rows->data->y : &rows->data->x;
    const size_t row = row_at(rows->data, position);
    scaler->rows += phase == 0;
    if (m->starts) {
        observe_sparse_row(job, row, SAMPLING_PERIOD - 1, phase);
        return;
    }
    for (size_t c = phase; c < scaler->columns; c += SAMPLING_PERIOD)
        if (!job->is_target || !is_placeholder(rows->data, row, c))
            observe_value(job, c, dense_element(m, row, c));
}

/* An image counts as a row for each of the positions that are looked at. */
static void observe_row(scaler_job *job, size_t position) {
    column_scaler *scaler = job->scaler;
    const cmlp_data *data = job->rows->data;
    const cmlp_matrix m = job->is_target ? data->y : data->x;
    const size_t row = row_at(data, position), channels = scaler->channels;
    if (m.starts) {
        scaler->rows += job->task != MENDING;
        observe_sparse_row(job, row, 0, 0);
        return;
    }
    const size_t pixels = scaler->columns / channels, step = pixels / MOST_POSITIONS | 1;
    for (size_t pixel = (size_t)scaler->rows % step; pixel < pixels; pixel += step) {
        scaler->rows += job->task != MENDING;
        for (size_t c = 0; c < channels; c++)
            if (!job->is_target || !is_placeholder(data, row, c))
                observe_value(job, c, dense_element(&m, row, pixel * channels + c));
    }
}

/* A target's old range is never given up at once: the predictions would be far outside the new. */
static scaler_job start_job(cmlp_network *net, column_scaler *scaler, const scaler_rows *rows) {
    const bool is_target = scaler == &net->target_scaler;
    const double unstated = scaler->kind == CMLP_SCALE_AUTO ? USUAL_WINDOW : INFINITY;
    return (scaler_job){
        net,
        scaler,
        rows,
        is_target,
        {.window = net->config.scale_window ? (double)net->config.scale_window : unstated,
         .rows = 1,
         .restart_age = is_target ? EARLY_COUNT : INFINITY,
         .tolerance = WILD_DISTANCE,
         .glitch = LONGEST_GLITCH},
        FOLLOWING};
}

/* In an epoch the data has been seen as a whole. Only columns that were too rare to be judged by
 * the rows that were looked at may still need another scale. */
static void mend_rare_columns(scaler_job *job) {
    job->task = MENDING, job->how.tolerance = INFINITY;
    for (size_t k = 0; k < job->rows->count; k++) observe_row(job, job->rows->first + k);
}

void cmlp_follow_rows(cmlp_network *net, column_scaler *scaler, const scaler_rows *rows,
                      bool outlying) {
    scaler_job job = start_job(net, scaler, rows);
    if (rows->in_epoch && scaler->kind == CMLP_SCALE_AUTO) {
        if (outlying && !job.is_target) mend_rare_columns(&job);
        return;
    }
    if (scaler->state == CMLP_EMPTY) {
        cmlp_refit_scaler(net, scaler, rows);
        return;
    }
    const bool sees_all = scaler->kind != CMLP_SCALE_AUTO || net->config.scale_window;
    const uint64_t least = sees_all   ? rows->count + 1
                           : outlying ? rows->count + ROWS_AFTER_OUTLIER
                                      : 0;
    if (scaler->alert < least) scaler->alert = least;
    const bool is_batch = rows->count >= FEWEST_BATCH_ROWS && !job.is_target;
    for (size_t k = 0; k < rows->count; k++) {
        const uint32_t period = is_batch ? BATCH_SAMPLING_PERIOD : SAMPLING_PERIOD,
                       phase = phase_of(net->samples + k, period);
        if (phase >= SAMPLING_PERIOD && !scaler->alert) continue;
        job.how.rows = scaler->alert ? 1 : period;
        if (scaler->alert)
            scaler->alert--, observe_row(&job, rows->first + k);
        else if (observes_slices(scaler, net->config.steady))
            observe_slice(&job, rows->first + k, phase);
        else if (phase == 0)
            observe_row(&job, rows->first + k);
    }
}

/* A step that visits every row once, in an order that has no runs of sorted data. */
static size_t scrambling_step(size_t count) {
    for (size_t step = (size_t)((double)count * 0.618) + 1;; step++) {
        size_t a = count, b = step;
        while (b) {
            const size_t rest = a % b;
            a = b, b = rest;
        }
        if (a == 1) return step;
    }
}

void cmlp_refit_scaler(cmlp_network *net, column_scaler *scaler, const scaler_rows *rows) {
    const bool has_learned = scaler->state != CMLP_EMPTY && net->samples > 0;
    if (has_learned && rows->count < YOUNG) return;
    scaler_job job = start_job(net, scaler, rows);
    job.task = COLLECTING, job.how.window = INFINITY, job.how.restart_age = EARLY_COUNT;
    job.how.glitch = 0;
    for (size_t c = 0; scaler->state != CMLP_EMPTY && c < scaler->channels; c++) {
        if (count_of(scaler, c))
            store_statistics(scaler->statistics, scaler->capacity, c, (column_statistics){0});
        if (*since_of(scaler, c) != 0) *since_of(scaler, c) = 0;
    }
    scaler->rows = 0;
    const bool is_dense_input = !job.is_target && !rows->data->x.starts;
    const size_t most = is_dense_input ? FEWEST_REFIT_ROWS + MOST_REFIT_VALUES / scaler->columns
                                       : SIZE_MAX,
                 step = scrambling_step(rows->count);
    for (size_t k = 0, at = 0; k < rows->count && k < most; k++, at = (at + step) % rows->count)
        observe_row(&job, rows->first + at);
    for (size_t c = 0; c < scaler->channels; c++)
        if (count_of(scaler, c)) review(&job, c, has_learned);
    scaler->alert = rows->count < ALERT_ROWS ? ALERT_ROWS - rows->count : 0;
}

void cmlp_mute_unknown_inputs(cmlp_network *net) {
    const column_scaler *scaler = &net->input_scaler;
    if (scaler->kind != CMLP_SCALE_AUTO || scaler->keeps_function || !scaler->rows) return;
    for (size_t c = 0; c < scaler->channels; c++)
        if (!count_of(scaler, c) && *since_of(scaler, c) >= (double)scaler->rows)
            cmlp_rescale_input(net, c, scaler->channels, (affine){0, 0}, (affine){0, 1});
}
