/* Shows rows to a stepwise scaler, and decides what its new scales do to the weights beside it. */
#include "../base/random.h"
#include "network.h"

#define WORK_PER_VALUE 32 /* in multiply-adds, for polling */
#define MOST_HASHED 4096  /* rows */
#define MOST_MUTED 4096   /* inputs; more are hashed or one-hot, and most are yet to come */

/* An optimizer that steps alone learns much sooner, which a change of scale would spoil. */
static uint64_t rows_of_youth(const cmlp_network *net) {
    return (steps_alone(&net->optimizer) ? 1 : 2) * SAMPLING_PERIOD;
}

/* An output that was added later has a youth of its own. */
static bool is_young(const cmlp_network *net, const column_scaler *scaler, size_t channel) {
    const double since = scaler->of_targets ? *statistic(scaler, STAT_since, channel) : 0;
    return scaler->origin == DRAWN ||
           (since > 0 && (double)scaler->rows - since < (double)rows_of_youth(net));
}

/* Drawn weights are meant for scaled data, so a young scaler's changes are not undone in them, but
 * for a widening of targets that have been learned from. Later ones are, but for a leap of an
 * input: that would take huge weights. */
static void hear_of_scale(void *listener, const column_scaler *scaler, size_t channel, affine from,
                          affine to, bool is_leap) {
    cmlp_network *net = listener;
    const bool is_frozen = !scaler->of_targets && net->first_weighted < net->layers + net->frozen;
    const bool has_learned = net->samples && (*statistic(scaler, STAT_count, channel) > 2 ||
                                              steps_alone(&net->optimizer));
    const bool widens = scaler->of_targets && has_learned && to.factor <= from.factor;
    const bool is_fixed = scaler->origin == ASSIGNED || (is_frozen && net->samples);
    if (is_fixed || (is_young(net, scaler, channel) ? widens : scaler->of_targets || !is_leap))
        cmlp_undo_scale(net, scaler->of_targets, channel, from, to);
}

/* From now on the weights are meant for the scaled values. An input that has not varied has taught
 * its drawn ones nothing, so they move into the biases. */
void cmlp_come_of_age(cmlp_network *net, column_scaler *scaler) {
    const bool mutes =
        scaler->origin == DRAWN && !scaler->of_targets && scaler->channels <= MOST_MUTED;
    for (size_t c = 0; mutes && c < scaler->channels; c++) {
        const affine scale = cmlp_scale_of(scaler, c);
        if (cmlp_has_never_varied(scaler, c))
            cmlp_undo_scale(net, false, c, scale,
                            (affine){*statistic(scaler, STAT_mean, c), INFINITY});
    }
    scaler->origin = LEARNED;
}

void cmlp_follow_rows(cmlp_network *net, column_scaler *scaler, scaler_feed feed, size_t first,
                      size_t count) {
    feed.rescaled = hear_of_scale, feed.listener = net;
    if (scaler->state == CMLP_EMPTY) feed.may_have_outliers = true;
    for (size_t k = 0; k < count; k++) cmlp_follow_row(scaler, &feed, row_at(feed.data, first + k));
    if (scaler->state == CMLP_EMPTY)
        cmlp_choose_afresh(scaler, &feed);
    else if (scaler->origin != LEARNED && scaler->rows >= rows_of_youth(net))
        cmlp_come_of_age(net, scaler);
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

/* Of the shape, and of some rows. */
static uint64_t hash_of(const column_scaler *scaler, const scaler_feed *feed, size_t count) {
    const cmlp_matrix *m = scaler->of_targets ? &feed->data->y : &feed->data->x;
    uint64_t hash = random_at(count, m->columns), bits;
    for (size_t k = 0; k < count; k += 1 + count / MOST_HASHED) {
        const size_t row = row_at(feed->data, k),
                     n = m->starts ? cmlp_read_entries(feed->entries, feed->capacity, m, row)
                                   : m->columns;
        for (size_t i = 0; i < n; i++) {
            const entry e =
                m->starts ? feed->entries[i] : (entry){dense_element(m, row, i), (uint32_t)i};
            memcpy(&bits, &e.value, sizeof bits);
            if (e.value != 0) hash = random_at(hash + e.column, bits);
        }
    }
    return hash;
}

/* The same data again has nothing to add, so two fits do what one longer fit does. If it is
 * interrupted, the rows seen so far are a fair sample. */
cmlp_status cmlp_show_whole(cmlp_network *net, column_scaler *scaler, scaler_feed feed,
                            const request *call) {
    const size_t count = call->rows, step = scrambling_step(count);
    const uint64_t hash = hash_of(scaler, &feed, count);
    if (hash == scaler->last_fit) return CMLP_OK;
    feed.rescaled = hear_of_scale, feed.listener = net, feed.may_have_outliers = true;
    cmlp_status status = CMLP_OK;
    for (size_t k = 0, at = 0; k < count && !status; k++, at = (at + step) % count) {
        cmlp_follow_row(scaler, &feed, row_at(feed.data, at));
        status = net->engine->poll(call->workspace, 1,
                                   WORK_PER_VALUE * smaller(scaler->columns, feed.data->x.starts
                                                                                 ? feed.capacity
                                                                                 : SIZE_MAX));
    }
    scaler->last_fit = status ? 0 : hash;
    if (scaler->origin != LEARNED) {
        cmlp_choose_afresh(scaler, &feed);
        /* cmlp_fit_epoch moves drawn weights only once they have learned something. */
        if (status || !call->in_epoch || scaler->origin != DRAWN) cmlp_come_of_age(net, scaler);
    }
    return status;
}
