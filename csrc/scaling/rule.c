/* The rule of automatic scaling, and of any scaling of targets under adaptive SGD. docs/maths.md
 * states it.
 *
 * A column keeps its shift and factor for as long as they leave it of ordinary size, so a step pays
 * only for applying them. Its statistics follow every outlier, and a sample of the other values. */
#include "scaler.h"

#define TOLERATED_RATIO 1.4  /* between a column's scaled spread and 1 */
#define TOLERATED_OFFSET 0.4 /* of its scaled mean from 0 */
#define LEAST_FILLED 0.75    /* the share of an input's rows that are not 0, if it is centred */

static column_statistics statistics_of(const column_scaler *scaler, size_t channel) {
    return load_statistics(scaler->statistics, scaler->capacity, channel);
}

/* How many values a channel has had a place for, since its first. */
static double places_since(const column_scaler *scaler, size_t channel) {
    return ((double)scaler->rows - *statistic(scaler, STAT_since, channel)) *
           (double)(scaler->columns / scaler->channels);
}

/* ---- Choosing a scale ---- */

/* Zeros stay zeros where they are common, so that sparse rows stay sparse and kernels can skip
 * them. A shift changes what an image is padded with, so it must be one beside which 0 is an
 * outlier. */
static bool is_centred(const column_scaler *scaler, size_t channel, column_statistics s) {
    if (scaler->of_targets ||
        (s.count > 0 && !scaler->is_padded && cmlp_has_never_varied(scaler, channel)))
        return true;
    return s.maximum > s.minimum &&
           *statistic(scaler, STAT_filled, channel) >=
               LEAST_FILLED * places_since(scaler, channel) &&
           (!scaler->is_padded || fabs(s.mean) > FARTHEST_SCORE * sqrt(s.variance));
}

static affine choose_scale(const column_scaler *scaler, size_t channel, affine present) {
    const column_statistics s = statistics_of(scaler, channel);
    const double centre = is_centred(scaler, channel, s) ? s.mean : 0;
    double spread = spread_about(s, centre);
    if (spread <= 1e-13 * fabs(centre)) spread = scaler->kind == CMLP_SCALE_AUTO ? fabs(centre) : 0;
    const affine standard = {centre, 1 / usable_spread(spread, scaler->reals.dtype)};
    const double ratio = present.factor / standard.factor,
                 farthest = greater(s.maximum - present.shift, present.shift - s.minimum);
    const bool is_ordinary =
        ratio <= TOLERATED_RATIO && ratio * TOLERATED_RATIO >= 1 &&
        fabs(centre - present.shift) <= (centre == 0 ? 0 : TOLERATED_OFFSET * spread) &&
        farthest * present.factor <= FARTHEST_SCORE;
    return is_ordinary ? present : standard;
}

/* An unknown value keeps its meaning, unless that is young or is no longer among the values. */
static void adopt_scale(column_scaler *scaler, const scaler_feed *feed, size_t channel,
                        affine scale, bool is_leap) {
    const affine present = cmlp_scale_of(scaler, channel);
    if (scale.shift == present.shift && scale.factor == present.factor) return;
    const affine from = cmlp_folded_scale(scaler, channel);
    const column_statistics s = statistics_of(scaler, channel);
    double *stand_in = statistic(scaler, STAT_stand_in, channel);
    if (is_leap || s.count <= YOUNG || !is_within(*stand_in, (bounds){s.minimum, s.maximum}))
        *stand_in = scale.shift;
    cmlp_set_scale(scaler, channel, scale);
    feed->rescaled(feed->listener, scaler, channel, from, cmlp_folded_scale(scaler, channel),
                   is_leap);
}

void cmlp_choose_afresh(column_scaler *scaler, const scaler_feed *feed) {
    const affine none = {0, scaler->kind == CMLP_SCALE_AUTO};
    for (size_t c = 0; c < scaler->channels; c++) {
        if (*statistic(scaler, STAT_count, c) == 0) continue;
        const affine scale = choose_scale(scaler, c, none);
        *statistic(scaler, STAT_stand_in, c) = scale.shift;
        adopt_scale(scaler, feed, c, scale, false);
    }
}

bool cmlp_has_never_varied(const column_scaler *scaler, size_t channel) {
    const column_statistics s = statistics_of(scaler, channel);
    return s.count == 0 ||
           (s.maximum == s.minimum && *statistic(scaler, STAT_since, channel) == 0 &&
            *statistic(scaler, STAT_filled, channel) >= places_since(scaler, channel));
}

/* ---- Observing ---- */

/* `period` is 0 for a value that is not in the sample. An input's zeros are passed over unless it
 * is shifted, as a sparse row would not name them. */
static void observe_value(column_scaler *scaler, const scaler_feed *feed, size_t channel, double x,
                          uint32_t period) {
    const bool skips_zeros =
        !scaler->of_targets && (!scaler->shifted_count || scaler->exact_shift[channel] == 0);
    if (x == 0 && skips_zeros) return;
    const affine scale = cmlp_scale_of(scaler, channel);
    const bool is_outlier = fabs(x - scale.shift) * scale.factor > FARTHEST_SCORE;
    if (!is_outlier && !period) return;
    const column_statistics old = statistics_of(scaler, channel);
    const observation how = {scaler->window ? (double)scaler->window : INFINITY,
                             is_outlier ? 1 : period,
                             skips_zeros && !is_centred(scaler, channel, old), false};
    const column_statistics now = observe(old, x, how);
    if (now.count == 0 || !(now.variance <= DBL_MAX)) return;
    store_statistics(scaler->statistics, scaler->capacity, channel, now);
    if (old.count == 0) *statistic(scaler, STAT_since, channel) = (double)scaler->rows - how.rows;
    if (x != 0) *statistic(scaler, STAT_filled, channel) += how.rows;
    const bool is_leap =
        is_outlier && old.count > 0 && !is_within(x, (bounds){old.minimum, old.maximum});
    if (scaler->channels == scaler->columns || is_outlier)
        adopt_scale(scaler, feed, channel, choose_scale(scaler, channel, scale), is_leap);
}

static void follow_sparse_row(column_scaler *scaler, const scaler_feed *feed, size_t row,
                              uint32_t period, uint32_t phase) {
    const size_t count = cmlp_read_entries(feed->entries, feed->capacity, &feed->data->x, row);
    for (size_t k = scaler->shifted_count; k--;) { /* backwards, as it may leave the list */
        const uint32_t c = scaler->shifted[k], sampled = (c & (period - 1)) == phase ? period : 0;
        if ((sampled || feed->may_have_outliers) && !cmlp_has_entry(feed->entries, count, c))
            observe_value(scaler, feed, c, 0, sampled);
    }
    for (const entry *e = feed->entries; e < feed->entries + count; e++) {
        const uint32_t sampled = (e->column & (period - 1)) == phase ? period : 0;
        if (sampled || feed->may_have_outliers)
            observe_value(scaler, feed, e->column, e->value, sampled);
    }
}

void cmlp_follow_row(column_scaler *scaler, const scaler_feed *feed, size_t row) {
    const cmlp_matrix *m = scaler->of_targets ? &feed->data->y : &feed->data->x;
    const uint32_t period = period_of(scaler), phase = phase_of(scaler, period);
    const size_t step = feed->may_have_outliers ? 1 : period, channels = scaler->channels;
    scaler->rows++;
    if (m->starts) {
        follow_sparse_row(scaler, feed, row, period, phase);
        return;
    }
    for (size_t c = step > 1 ? phase : 0; c < scaler->columns; c += step)
        if (!scaler->of_targets || !is_placeholder(feed->data, row, c))
            observe_value(scaler, feed, c < channels ? c : c % channels, dense_element(m, row, c),
                          (c & (period - 1)) == phase ? period : 0);
    for (size_t c = 0; channels < scaler->columns && c < channels; c++)
        if (*statistic(scaler, STAT_count, c) > 0)
            adopt_scale(scaler, feed, c, choose_scale(scaler, c, cmlp_scale_of(scaler, c)), false);
}
