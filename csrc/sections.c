/* The content of a model's sections. Each number that is read must lie within what training could
 * have led to, as the engine relies on that. */
#include "format.h"

void cmlp_move_settings(stream *s, cmlp_config *c, size_t *slots) {
    MOVE_INTEGER(s, cmlp_type, c->dtype, CMLP_FLOAT64);
    MOVE_INTEGER(s, size_t, c->inputs, CMLP_MAX_UNITS);
    MOVE_INTEGER(s, size_t, c->height, CMLP_MAX_UNITS);
    MOVE_INTEGER(s, size_t, c->width, CMLP_MAX_UNITS);
    MOVE_INTEGER(s, size_t, c->layer_count, CMLP_MAX_LAYERS);
    move_name(s, &c->loss);
    move_name(s, &c->optimizer);
    MOVE_INTEGER(s, size_t, *slots, CMLP_MAX_SLOTS);
    MOVE_INTEGER(s, bool, c->adaptive, 1);
    move_double(s, &c->momentum, NOT_NEGATIVE);
    MOVE_INTEGER(s, bool, c->nesterov, 1);
    move_double(s, &c->beta1, FINITE);
    move_double(s, &c->beta2, FINITE);
    move_double(s, &c->epsilon, FINITE);
    MOVE_INTEGER(s, bool, c->decay_biases, 1);
    move_double(s, &c->clip_norm, FINITE);
    MOVE_INTEGER(s, cmlp_init, c->init, CMLP_INIT_HE);
    MOVE_INTEGER(s, cmlp_scale, c->scale, CMLP_SCALE_AUTO);
    const uint64_t targets =
        move_word(s, c->scale_targets == CMLP_AUTO ? 2 : (uint64_t)c->scale_targets, 2);
    if (s->mode == LOADING) c->scale_targets = targets == 2 ? CMLP_AUTO : (int)targets;
    MOVE_INTEGER(s, uint64_t, c->scale_window, UINT64_MAX);
    MOVE_INTEGER(s, uint64_t, c->seed, UINT64_MAX);
    MOVE_INTEGER(s, bool, c->missing, 1);
    MOVE_INTEGER(s, bool, c->bfloat16, 1);
    MOVE_INTEGER(s, bool, c->steady, 1);
}

void cmlp_move_layers(stream *s, cmlp_layer *layers, size_t count) {
    for (cmlp_layer *layer = layers; layer < layers + count; layer++) {
        move_name(s, &layer->kind);
        MOVE_INTEGER(s, size_t, layer->units, CMLP_MAX_UNITS);
        move_name(s, &layer->activation);
        move_double(s, &layer->dropout, FINITE);
        for (size_t axis = 0; axis < 2; axis++)
            MOVE_INTEGER(s, size_t, layer->kernel[axis], SIZE_MAX);
        for (size_t axis = 0; axis < 2; axis++)
            MOVE_INTEGER(s, size_t, layer->stride[axis], SIZE_MAX);
        MOVE_INTEGER(s, bool, layer->same_padding, 1);
        MOVE_INTEGER(s, size_t, layer->parameters, CMLP_MAX_UNITS);
    }
}

cmlp_config cmlp_move_tuning(stream *s, cmlp_config *config) {
    cmlp_config tuning = *config;
    tuning.learning_rate = move_double(s, &config->learning_rate, FINITE);
    tuning.weight_decay = move_double(s, &config->weight_decay, FINITE);
    MOVE_INTEGER(s, size_t, config->threads, SIZE_MAX);
    s->malformed |= !cmlp_is_decay(tuning.weight_decay) ||
                    !(cmlp_is_rate(tuning.learning_rate) ||
                      (tuning.adaptive && tuning.learning_rate == CMLP_AUTOMATIC_RATE));
    return tuning;
}

/* ---- Matrices ---- */

static bounds slot_bounds(const cmlp_network *net, size_t slot, const cmlp_config *tuning) {
    const double step = largest_step(net->config.dtype);
    if (net->custom_optimizer || (slot == 0 && tuning->weight_decay == 0)) return FINITE;
    if (slot == 2) return NOT_NEGATIVE; /* Adam takes its root */
    /* With slack, as training may go a little past what can be assigned. */
    const double limit = slot ? 1e4 * step : lesser(1e4 * step / tuning->weight_decay, DBL_MAX);
    return (bounds){-limit, limit};
}

/* The biases, then the weights from each input, as they are stored. */
void cmlp_move_slot(stream *s, const cmlp_network *net, matrix *m, size_t slot,
                    const cmlp_config *tuning) {
    const size_t bytes = net->engine->real_bytes, offset = slot * m->slot_size * bytes;
    const bounds within = slot_bounds(net, slot, tuning);
    if (s->mode == COUNTING || s->mode == CHECKING || !m->units) {
        if (m->units) cmlp_move_reals(s, NULL, matrix_size(m), bytes, within);
        return;
    }
    cmlp_move_reals(s, (char *)m->biases + offset, m->units, bytes, within);
    for (size_t i = 0, run = m->by_unit ? 1 : m->units; i < m->inputs; i++)
        for (size_t j = 0; j < m->units; j += run)
            cmlp_move_reals(s, (char *)m->weights + offset + weight_index(m, i, j) * bytes, run,
                            bytes, within);
}

static void save_current_weights(stream *s, const cmlp_network *net, const matrix *m) {
    const size_t bytes = net->engine->real_bytes;
    union {
        float narrow[PIECE];
        double wide[PIECE];
    } piece;
    cmlp_move_reals(s, m->biases, m->units, bytes, FINITE);
    for (size_t i = 0; i < m->inputs; i++)
        for (size_t j = 0, count; j < m->units; j += count) {
            count = m->units - j < PIECE ? m->units - j : PIECE;
            net->engine->read_piece(m, i, j, count, &piece);
            cmlp_move_reals(s, &piece, count, bytes, FINITE);
        }
}

void cmlp_move_weights(stream *s, cmlp_network *net, const cmlp_config *tuning) {
    FOR_EACH_LAYER(layer, net) {
        if (s->mode == SAVING && layer->parameters.clock)
            save_current_weights(s, net, &layer->parameters);
        else
            cmlp_move_slot(s, net, &layer->parameters, 0, tuning);
    }
}

/* ---- The state that resumes training ---- */

bool cmlp_may_lag(const cmlp_network *net, const matrix *m, double rate, double decay) {
    return m->meets_zeros && !m->by_unit &&
           (net->optimizer == ADAPTIVE_SGD || (net->optimizer == PLAIN_SGD && rate * decay <= 1));
}

void cmlp_move_backlog(stream *s, const cmlp_network *net, matrix *m, uint32_t count) {
    const size_t bytes = net->engine->real_bytes;
    const double limit = 16 * largest_step(net->config.dtype);
    const bool has_arrays = s->mode == SAVING || s->mode == LOADING;
    for (size_t k = 0; k < count; k++)
        cmlp_move_reals(s, has_arrays ? (char *)m->backlog.x + k * m->backlog.stride * bytes : NULL,
                        m->inputs, bytes, (bounds){-limit, limit});
    for (size_t k = 0; k < count; k++)
        cmlp_move_reals(s, has_arrays ? (char *)m->backlog.d + k * m->width * bytes : NULL,
                        m->units, bytes, (bounds){-limit, limit});
}

/* Lines that lag are saved as they are too: catching up would change the rounding of the run. */
static void move_lag(stream *s, cmlp_network *net, matrix *m, double rate,
                     const cmlp_config *tuning) {
    const bool may_lag = cmlp_may_lag(net, m, rate, tuning->weight_decay);
    const uint32_t clock = (uint32_t)move_word(s, m->clock, may_lag ? CLOCK_LIMIT - 1 : 0),
                   waiting = (uint32_t)move_word(s, m->backlog.count,
                                                 m->may_defer ? BACKLOG_STEPS - 1 : 0);
    s->malformed |= waiting && waiting != clock;
    if (is_reading(s) && waiting && cmlp_allocate_backlog(net, m))
        s->malformed = s->lacks_memory = true;
    if (s->malformed && is_reading(s)) return;
    if (s->mode == LOADING) {
        if (m->clock) memset(m->stamps, 0, m->lines * sizeof *m->stamps);
        m->clock = clock, m->backlog.count = waiting;
    }
    if (!clock) return;
    cmlp_move_stamps(s, m->stamps, m->inputs, waiting ? 0 : clock);
    cmlp_move_slot(s, net, m, 0, tuning);
    cmlp_move_backlog(s, net, m, waiting);
}

static void move_sums(stream *s, const cmlp_network *net, const network_layer *layer) {
    const optimizer_state *state = &layer->optimizer;
    const size_t bytes = net->engine->real_bytes, units = layer->parameters.units;
    const double step = largest_step(net->config.dtype), limit = 1e2 * step * step;
    for (size_t k = 0; k < TOTALS; k++)
        cmlp_move_reals(s, (char *)state->totals + k * bytes, 1, bytes,
                        k == SURPRISE || k == AGREEMENT ? (bounds){-2, 2} : (bounds){0, limit});
    cmlp_move_reals(s, state->by_input, layer->parameters.inputs, bytes, (bounds){0, limit});
    cmlp_move_reals(s, state->by_unit, units, bytes, (bounds){0, limit});
    if (layer == last_layer(net))
        cmlp_move_reals(s, state->last_errors, units, bytes, (bounds){-step, step});
}

void cmlp_move_state(stream *s, cmlp_network *net, const cmlp_config *tuning) {
    MOVE_INTEGER(s, uint64_t, net->samples, UINT64_MAX);
    MOVE_INTEGER(s, uint64_t, net->epochs, UINT64_MAX);
    MOVE_INTEGER(s, size_t, net->frozen, net->depth);
    const double rate = move_double(s, &net->rate_in_use, (bounds){0, LARGEST_RATE_IN_USE});
    move_double(s, &net->shown_rate, (bounds){0, LARGEST_RATE_IN_USE});
    s->malformed |= !cmlp_is_rate(move_double(s, &net->multiplier, FINITE));
    FOR_EACH_LAYER(layer, net) {
        MOVE_INTEGER(s, uint64_t, layer->optimizer.updates, UINT64_MAX);
        move_double(s, &layer->optimizer.beta1_power, (bounds){0, 1});
        move_double(s, &layer->optimizer.beta2_power, (bounds){0, 1});
        move_lag(s, net, &layer->parameters, rate, tuning);
        for (size_t slot = 1; slot <= net->slots; slot++)
            cmlp_move_slot(s, net, &layer->parameters, slot, tuning);
        if (net->optimizer == ADAPTIVE_SGD && layer->parameters.units) move_sums(s, net, layer);
    }
}

/* ---- Scalers ---- */

bounds cmlp_statistic_bounds(const cmlp_network *net, size_t statistic) {
    const double limit = net->config.dtype == CMLP_FLOAT32 ? FLT_MAX * (1 + 1e-7) : DBL_MAX;
    const bool is_size = statistic == STAT_count || statistic == STAT_variance;
    return is_size ? NOT_NEGATIVE : (bounds){-limit, limit};
}

static bool is_untouched(const cmlp_network *net, const column_scaler *scaler, size_t channel) {
    const affine scale = cmlp_scale_of(net, scaler, channel);
    return scaler->statistics[STAT_count * scaler->capacity + channel] == 0 &&
           scaler->statistics[STAT_since * scaler->capacity + channel] == 0 && scale.shift == 0 &&
           scale.factor == 1;
}

/* Returns the channel's number, which must be at least `least`. */
static size_t move_channel(stream *s, cmlp_network *net, column_scaler *scaler, size_t channel,
                           size_t least) {
    channel = (size_t)move_word(s, channel, scaler->channels - 1);
    s->malformed |= channel < least;
    affine scale = cmlp_scale_of(net, scaler, channel);
    const bounds value = cmlp_statistic_bounds(net, STAT_mean);
    move_double(s, &scale.shift, value);
    move_double(s, &scale.factor,
                (bounds){net->config.dtype == CMLP_FLOAT32 ? FLT_MIN : DBL_MIN, value.high / 2});
    if (s->mode == LOADING && scaler->is_stepwise && !s->malformed)
        cmlp_set_scale(net, scaler, channel, scale);
    for (size_t k = 0; k < STATS; k++)
        move_double(s, scaler->statistics + k * scaler->capacity + channel,
                    cmlp_statistic_bounds(net, k));
    return channel;
}

/* What follows from the settings is stated again, so that a reader need not know how. */
static void move_derived(stream *s, uint64_t value) {
    if (move_word(s, value, UINT64_MAX) != value) s->malformed = true;
}

/* Most channels of wide, sparse data are untouched, and are left out. So loading needs an empty
 * scaler. */
static void move_scaler(stream *s, cmlp_network *net, column_scaler *scaler) {
    move_derived(s, scaler->kind);
    if (!scaler->kind) return;
    move_derived(s, scaler->channels);
    MOVE_INTEGER(s, cmlp_scaler_state, scaler->state, CMLP_FROZEN);
    MOVE_INTEGER(s, bool, scaler->keeps_function, 1);
    MOVE_INTEGER(s, uint64_t, scaler->rows, UINT64_MAX);
    MOVE_INTEGER(s, uint64_t, scaler->alert, UINT64_MAX);
    size_t count = 0;
    for (size_t c = 0; !is_reading(s) && c < scaler->channels; c++)
        count += !is_untouched(net, scaler, c);
    count = (size_t)move_word(s, count, scaler->channels);
    for (size_t next = 0; count-- && !(is_reading(s) && s->malformed);) {
        size_t channel = is_reading(s) ? 0 : next;
        while (!is_reading(s) && is_untouched(net, scaler, channel)) channel++;
        next = 1 + move_channel(s, net, scaler, channel, next);
    }
}

void cmlp_move_scalers(stream *s, cmlp_network *net) {
    move_scaler(s, net, &net->input_scaler);
    move_scaler(s, net, &net->target_scaler);
}
