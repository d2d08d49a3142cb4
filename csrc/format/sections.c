/* The content of a model's sections. Each number that is read must lie within what training could
 * have led to, as the engine relies on that. */
#include "format.h"

/* A built-in whose name an extension may have too. The network keeps an extension's in that. */
static bool could_be_mistaken(const cmlp_host *host, const char *name) {
    const cmlp_extension *extension = cmlp_find_extension(host, name);
    return !cmlp_is_reserved(name) && !(extension && extension->name == name);
}

/* CMLP_AUTO is saved as one more than the greatest integer. */
void cmlp_move_setting(stream *s, const setting *each, void *owner) {
    const bool may_be_auto = each->initial == CMLP_AUTO;
    if (each->type == NAME_SETTING) {
        const char **name = name_setting(each, owner);
        move_name(s, name, !is_reading(s) && could_be_mistaken(s->host, *name));
    } else if (each->type == NUMBER_SETTING) {
        const double value = move_double(s, number_setting(each, owner),
                                         (bounds){-DBL_MAX, greater(each->range.high, DBL_MAX)});
        if (is_reading(s)) *number_setting(each, owner) = value;
    } else {
        const uint64_t high = each->range.high < 0x1p64 ? (uint64_t)each->range.high : UINT64_MAX,
                       own = integer_setting(each, owner),
                       word = move_word(s, may_be_auto && own > high ? high + 1 : own,
                                        high + may_be_auto);
        if (is_reading(s))
            set_integer_setting(each, owner, word > high ? (uint64_t)CMLP_AUTO : word);
    }
}

static void move_listed(stream *s, const setting *list, setting_place place, void *owner) {
    FOR_EACH_SETTING(each, list) if (each->place == place) cmlp_move_setting(s, each, owner);
}

void cmlp_move_settings(stream *s, cmlp_config *config, size_t *slots) {
    move_listed(s, cmlp_network_settings, IN_SETTINGS, config);
    MOVE_INTEGER(s, size_t, *slots, CMLP_MAX_SLOTS);
    move_listed(s, cmlp_optimizer_settings(config->optimizer), IN_SETTINGS, config);
}

void cmlp_move_layers(stream *s, cmlp_layer *layers, size_t count) {
    for (size_t l = 0; l < count; l++) move_listed(s, cmlp_layer_settings, IN_SETTINGS, &layers[l]);
}

/* Settings that a restored model may change. */
static cmlp_config move_changeable(stream *s, cmlp_network *net, setting_place place) {
    cmlp_config config = net->config;
    move_listed(s, cmlp_network_settings, place, &config);
    s->malformed |= cmlp_check_settings(cmlp_network_settings, &config) ||
                    (steps_alone(&net->optimizer) && config.weight_decay != 0) ||
                    (!config.adaptive && config.learning_rate == CMLP_AUTOMATIC_RATE);
    if (s->mode == LOADING) net->config = config;
    return config;
}

cmlp_config cmlp_move_tuning(stream *s, cmlp_network *net) {
    const cmlp_config tuning = move_changeable(s, net, IN_TUNING);
    if (tuning.loss_parameter_count)
        cmlp_move_reals(s, net->loss_parameters, tuning.loss_parameter_count, sizeof(double),
                        net->engine->losses[net->loss].parameter);
    return tuning;
}

void cmlp_move_replay(stream *s, cmlp_network *net) {
    const cmlp_config config = move_changeable(s, net, IN_REPLAY);
    s->malformed |= !config.replay;
    cmlp_move_kept_samples(s, net, replay_window(&config));
}

/* With slack, as training may go a little past what can be assigned. */
bounds cmlp_weight_bounds(const cmlp_config *tuning) {
    if (tuning->weight_decay == 0) return FINITE;
    const double limit = lesser(1e4 * LARGEST_STEP(tuning->dtype) / tuning->weight_decay, DBL_MAX);
    return (bounds){-limit, limit};
}

void cmlp_move_weights(stream *s, cmlp_network *net, const cmlp_config *tuning) {
    FOR_EACH_LAYER(layer, net)
    cmlp_move_parameters(s, &layer->parameters, cmlp_weight_bounds(tuning));
}

/* ---- The state that resumes training ---- */

/* Version 1 could show the automatic rate as such. */
double cmlp_move_progress(stream *s, cmlp_network *net) {
    step_rate *rate = &net->optimizer.rate;
    MOVE_INTEGER(s, uint64_t, net->samples, UINT64_MAX);
    MOVE_INTEGER(s, uint64_t, net->epochs, UINT64_MAX);
    MOVE_INTEGER(s, size_t, net->frozen, net->depth);
    const double adopted = move_double(s, &rate->adopted, (bounds){0, LARGEST_RATE_IN_USE});
    move_double(s, &rate->shown, (bounds){s->version == 1 ? -1 : 0, LARGEST_RATE_IN_USE});
    move_double(s, &rate->multiplier, (bounds){0, LARGEST_SETTING});
    return adopted;
}

void cmlp_move_state(stream *s, cmlp_network *net, const cmlp_config *tuning) {
    network_optimizer *o = &net->optimizer;
    const bool may_lag = lets_lines_lag(o, cmlp_move_progress(s, net), tuning->weight_decay);
    for (size_t l = 0; l < net->depth; l++) {
        MOVE_INTEGER(s, uint64_t, o->states[l].updates, UINT64_MAX);
        if (s->version == 2) {
            cmlp_read_layer_state_2(s, net, l, may_lag);
            continue;
        }
        cmlp_move_lag(s, &net->layers[l].parameters, &net->config.host, may_lag,
                      cmlp_weight_bounds(tuning));
        cmlp_move_slots(s, o, l);
        for (const state_part *part = o->info->state; part && part->name; part++)
            cmlp_move_state_part(s, o, l, part);
    }
}

/* ---- Scalers ---- */

bounds cmlp_statistic_bounds(const cmlp_network *net, size_t statistic) {
    const double limit = net->config.dtype == CMLP_FLOAT32 ? FLT_MAX * (1 + 1e-7) : DBL_MAX;
    const bool is_size = statistic == STAT_count || statistic == STAT_variance;
    return is_size ? NOT_NEGATIVE : (bounds){-limit, limit};
}

static bool is_untouched(const stream *s, const column_scaler *scaler, size_t channel) {
    if (s->counts_the_most) return false;
    const affine scale = cmlp_scale_of(scaler, channel);
    return scaler->statistics[STAT_count * scaler->capacity + channel] == 0 && scale.shift == 0 &&
           scale.factor == 1;
}

/* Returns the channel's number, which must be at least `least`. */
static size_t move_channel(stream *s, cmlp_network *net, column_scaler *scaler, size_t channel,
                           size_t least) {
    channel = (size_t)move_word(s, channel, scaler->channels - 1);
    s->malformed |= channel < least;
    affine scale = cmlp_scale_of(scaler, channel);
    const bounds value = cmlp_statistic_bounds(net, STAT_mean);
    move_double(s, &scale.shift, value);
    move_double(s, &scale.factor,
                (bounds){net->config.dtype == CMLP_FLOAT32 ? FLT_MIN : DBL_MIN, value.high / 2});
    for (size_t k = 0; k < (s->version == 2 ? STAT_filled : STATS); k++)
        move_double(s, statistic(scaler, k, channel), cmlp_statistic_bounds(net, k));
    if (s->version == 2) { /* which counted only the rows that it observed */
        *statistic(scaler, STAT_filled, channel) = *statistic(scaler, STAT_count, channel);
        *statistic(scaler, STAT_stand_in, channel) = scale.shift;
    }
    if (s->mode == LOADING && scaler->is_stepwise && !s->malformed)
        cmlp_set_scale(scaler, channel, scale);
    return channel;
}

/* What follows from the settings is stated again, so that a reader need not know how. */
static void move_derived(stream *s, uint64_t value) {
    if (move_word(s, value, UINT64_MAX) != value) s->malformed = true;
}

/* Most channels of wide, sparse data are untouched, and are left out. So loading needs an empty
 * scaler. */
static void move_scaler(stream *s, cmlp_network *net, column_scaler *scaler) {
    if (s->version == 2 && scaler->link) { /* which it left unscaled */
        move_derived(s, CMLP_SCALE_NONE);
        scaler->origin = ASSIGNED;
        return;
    }
    move_derived(s, scaler->kind);
    if (!scaler->kind) return;
    move_derived(s, scaler->channels);
    MOVE_INTEGER(s, cmlp_scaler_state, scaler->state, CMLP_FROZEN);
    MOVE_INTEGER(s, weights_origin, scaler->origin, LEARNED);
    MOVE_INTEGER(s, uint64_t, scaler->rows, UINT64_MAX);
    MOVE_INTEGER(s, uint64_t, scaler->last_fit, UINT64_MAX);
    if (s->version == 2 && scaler->rows >= YOUNG) scaler->origin = LEARNED;
    size_t count = 0;
    for (size_t c = 0; !is_reading(s) && c < scaler->channels; c++)
        count += !is_untouched(s, scaler, c);
    count = (size_t)move_word(s, count, scaler->channels);
    for (size_t next = 0; count-- && !(is_reading(s) && s->malformed);) {
        size_t channel = is_reading(s) ? 0 : next;
        while (!is_reading(s) && is_untouched(s, scaler, channel)) channel++;
        next = 1 + move_channel(s, net, scaler, channel, next);
    }
}

void cmlp_move_scalers(stream *s, cmlp_network *net) {
    move_scaler(s, net, &net->input_scaler);
    move_scaler(s, net, &net->target_scaler);
}
