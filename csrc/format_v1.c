/* Opens models of format version 1, which had dense layers only, and its fields in one fixed order.
 * Its automatic learning rate becomes adaptive SGD. */
#include "format.h"

#define LAYER_BYTES 48
#define OLD_STATISTICS 6 /* count to previous */

static void read_settings(stream *s, cmlp_config *c, size_t *slots) {
    c->dtype = (cmlp_type)move_word(s, 0, CMLP_FLOAT64);
    c->inputs = (size_t)move_word(s, 0, CMLP_MAX_UNITS);
    c->layer_count = (size_t)move_word(s, 0, CMLP_MAX_LAYERS);
    move_name(s, &c->loss);
    move_name(s, &c->optimizer);
    *slots = (size_t)move_word(s, 0, CMLP_MAX_SLOTS);
    move_double(s, &c->learning_rate, FINITE);
    move_double(s, &c->momentum, NOT_NEGATIVE);
    c->nesterov = move_word(s, 0, 1);
    double *numbers[] = {&c->beta1, &c->beta2, &c->epsilon, &c->weight_decay};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        move_double(s, numbers[i], FINITE);
    c->decay_biases = move_word(s, 0, 1);
    move_double(s, &c->clip_norm, FINITE);
    c->init = (cmlp_init)move_word(s, 0, CMLP_INIT_HE);
    c->scale = (cmlp_scale)move_word(s, 0, CMLP_SCALE_STANDARD);
    c->scale_targets = (int)move_word(s, 0, 1);
    c->scale_window = move_word(s, 0, UINT64_MAX);
    c->seed = move_word(s, 0, UINT64_MAX);
    c->threads = (size_t)move_word(s, 0, SIZE_MAX);
}

static cmlp_status read_shell(stream *s, cmlp_config config, size_t slots, cmlp_network **net,
                              char *missing) {
    if (s->malformed || config.layer_count > s->size / LAYER_BYTES) return CMLP_CORRUPT;
    cmlp_layer *layers = cmlp_allocate(&config.host, config.layer_count * sizeof *layers);
    if (!layers) return CMLP_OUT_OF_MEMORY;
    for (cmlp_layer *layer = layers; layer < layers + config.layer_count; layer++) {
        layer->units = (size_t)move_word(s, 0, CMLP_MAX_UNITS);
        move_name(s, &layer->activation);
        move_double(s, &layer->dropout, FINITE);
    }
    config.layers = layers;
    cmlp_status status =
        s->malformed ? CMLP_CORRUPT : cmlp_load_shell(&config, slots, net, missing);
    cmlp_release(&config.host, layers);
    return status;
}

static void read_progress(stream *s, cmlp_network *net) {
    net->samples = move_word(s, 0, UINT64_MAX);
    net->epochs = move_word(s, 0, UINT64_MAX);
    net->frozen = (size_t)move_word(s, 0, net->depth);
    move_double(s, &net->rate_in_use, (bounds){0, LARGEST_RATE_IN_USE});
    move_double(s, &net->shown_rate, (bounds){CMLP_AUTOMATIC_RATE, LARGEST_RATE_IN_USE});
    net->shown_rate = greater(net->shown_rate, 0);
    s->malformed |= !cmlp_is_rate(move_double(s, &net->multiplier, FINITE));
    advance(s, 3 * sizeof(double)); /* what the automatic rate followed */
}

static void read_layer(stream *s, cmlp_network *net, network_layer *layer, uint32_t waiting) {
    matrix *m = &layer->parameters;
    layer->optimizer.updates = move_word(s, 0, UINT64_MAX);
    move_double(s, &layer->optimizer.beta1_power, (bounds){0, 1});
    move_double(s, &layer->optimizer.beta2_power, (bounds){0, 1});
    const bool may_lag = cmlp_may_lag(net, m, net->rate_in_use, net->config.weight_decay);
    m->clock = (uint32_t)move_word(s, 0, may_lag ? CLOCK_LIMIT - 1 : 0);
    s->malformed |= waiting && waiting != m->clock;
    cmlp_move_stamps(s, m->stamps, m->inputs, waiting ? 0 : m->clock);
    for (size_t slot = 0; slot <= net->slots; slot++) cmlp_move_slot(s, net, m, slot, &net->config);
}

static void read_scaler(stream *s, const cmlp_network *net, column_scaler *scaler) {
    if (!scaler->kind) return;
    scaler->state = (cmlp_scaler_state)move_word(s, 0, CMLP_FROZEN);
    for (size_t k = 0; k < OLD_STATISTICS; k++)
        cmlp_move_reals(s, scaler->statistics + k * scaler->capacity, scaler->columns,
                        sizeof(double), cmlp_statistic_bounds(net, k));
}

cmlp_status cmlp_load_version_1(stream *s, const cmlp_host *host, cmlp_network **network,
                                char *missing) {
    cmlp_config config = {.host = *host};
    size_t slots;
    read_settings(s, &config, &slots);
    const bool automatic = config.learning_rate == CMLP_AUTOMATIC_RATE;
    if (automatic) config.learning_rate = 0; /* its lines lag as plain SGD's do */
    TRY(read_shell(s, config, slots, network, missing));
    cmlp_network *net = *network;
    if ((uint64_t)net->parameters * (1 + slots) * net->engine->real_bytes > s->size)
        return CMLP_CORRUPT;
    TRY(cmlp_allocate_storage(net, true));

    matrix *first = &net->layers->parameters;
    const uint32_t waiting = (uint32_t)move_word(s, 0, BACKLOG_STEPS - 1);
    if (waiting) TRY(cmlp_allocate_backlog(net, first));
    first->backlog.count = waiting;
    read_progress(s, net);
    FOR_EACH_LAYER(layer, net) read_layer(s, net, layer, layer == net->layers ? waiting : 0);
    cmlp_move_backlog(s, net, first, waiting);
    read_scaler(s, net, &net->input_scaler);
    read_scaler(s, net, &net->target_scaler);
    if (s->malformed || s->at != s->size) return CMLP_CORRUPT;

    cmlp_derive_state(net);
    TRY(cmlp_arrange_storage(net));
    const cmlp_status status =
        automatic ? cmlp_set_learning_rate(net, CMLP_AUTOMATIC_RATE) : CMLP_OK;
    return status == CMLP_BAD_RATE ? CMLP_CORRUPT : status;
}
