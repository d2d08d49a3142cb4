/* What earlier versions of the format did otherwise. Version 1 had dense layers only, and its
 * fields in one fixed order; its automatic learning rate becomes adaptive SGD. Version 2 had the
 * settings of every optimizer, and Adam's powers in each layer. */
#include "format.h"

#define LAYER_BYTES 48
#define OLD_STATISTICS 6 /* count to previous */

/* `names` is a series of strings. */
static void read_named(stream *s, const char *names, cmlp_config *config, size_t *slots) {
    for (; *names; names += strlen(names) + 1)
        if (cmlp_find_setting(names))
            cmlp_move_setting(s, cmlp_find_setting(names), config);
        else
            *slots = (size_t)move_word(s, 0, CMLP_MAX_SLOTS);
}

static void read_powers(stream *s, network_optimizer *o, size_t layer) {
    double powers[2];
    cmlp_move_reals(s, powers, 2, sizeof *powers, (bounds){0, 1});
    if (!s->malformed && *o->states[layer].parts && same_name(o->info->state->name, "beta_powers"))
        memcpy(*o->states[layer].parts, powers, sizeof powers);
}

/* ---- Version 2 ---- */

void cmlp_read_settings_2(stream *s, cmlp_config *config, size_t *slots) {
    read_named(s,
               "dtype\0inputs\0height\0width\0layer_count\0loss\0optimizer\0slots\0adaptive\0"
               "momentum\0nesterov\0beta1\0beta2\0epsilon\0decay_biases\0clip_norm\0init\0scale\0"
               "scale_targets\0scale_window\0seed\0missing\0bfloat16\0steady\0",
               config, slots);
}

void cmlp_read_layer_state_2(stream *s, cmlp_network *net, size_t layer, bool may_lag) {
    network_optimizer *o = &net->optimizer;
    read_powers(s, o, layer);
    cmlp_move_lag(s, &net->layers[layer].parameters, &net->config.host, may_lag,
                  cmlp_weight_bounds(&net->config));
    cmlp_move_slots(s, o, layer);
    const matrix *m = &net->layers[layer].parameters;
    if (!net->config.adaptive || !m->units) return;
    /* The first part, the totals, now ends with an age, for which the count of updates stands. */
    const state_part *totals = o->info->state;
    const size_t age = totals->each - 1;
    cmlp_move_reals(s, o->states[layer].parts[0], age, m->kernels->reals.bytes, totals->range);
    set_element(o->states[layer].parts[0], net->config.dtype, age,
                (double)o->states[layer].updates);
    for (const state_part *part = totals + 1; part->name; part++)
        cmlp_move_state_part(s, o, layer, part);
}

/* ---- Version 1 ---- */

static cmlp_status read_shell_1(stream *s, cmlp_config config, size_t slots, cmlp_network **net,
                                char *missing) {
    if (s->malformed || config.layer_count > s->size / LAYER_BYTES) return CMLP_CORRUPT;
    cmlp_layer *layers = cmlp_allocate(&config.host, config.layer_count * sizeof *layers);
    if (!layers) return CMLP_OUT_OF_MEMORY;
    for (cmlp_layer *layer = layers; layer < layers + config.layer_count; layer++) {
        layer->units = (size_t)move_word(s, 0, CMLP_MAX_UNITS);
        move_name(s, &layer->activation, false);
        move_double(s, &layer->dropout, FINITE);
    }
    config.layers = layers;
    cmlp_status status =
        s->malformed ? CMLP_CORRUPT : cmlp_load_shell(&config, slots, net, missing);
    cmlp_release(&config.host, layers);
    return status;
}

static void read_layer_1(stream *s, cmlp_network *net, size_t layer, uint32_t waiting) {
    network_optimizer *o = &net->optimizer;
    matrix *m = &net->layers[layer].parameters;
    o->states[layer].updates = move_word(s, 0, UINT64_MAX);
    read_powers(s, o, layer);
    cmlp_read_old_lag(s, m, &net->config.host,
                      lets_lines_lag(o, o->rate.adopted, net->config.weight_decay), waiting);
    cmlp_move_slot(s, m, 0, cmlp_weight_bounds(&net->config));
    cmlp_move_slots(s, o, layer);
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
    cmlp_config config = cmlp_default_config(0, NULL, 0);
    size_t slots = 0;
    config.host = *host;
    read_named(s,
               "dtype\0inputs\0layer_count\0loss\0optimizer\0slots\0learning_rate\0momentum\0"
               "nesterov\0beta1\0beta2\0epsilon\0weight_decay\0decay_biases\0clip_norm\0init\0"
               "scale\0scale_targets\0scale_window\0seed\0threads\0",
               &config, &slots);
    s->malformed |= config.scale == CMLP_SCALE_AUTO || config.scale_targets == CMLP_AUTO;
    const bool automatic = config.learning_rate == CMLP_AUTOMATIC_RATE;
    if (automatic) config.learning_rate = 0; /* its lines lag as plain SGD's do */
    TRY(read_shell_1(s, config, slots, network, missing));
    cmlp_network *net = *network;
    if ((uint64_t)net->parameters * (1 + slots) * net->reals.bytes > s->size) return CMLP_CORRUPT;
    TRY(cmlp_allocate_storage(net, true));

    const uint32_t waiting = (uint32_t)move_word(s, 0, BACKLOG_STEPS - 1);
    cmlp_move_progress(s, net);
    advance(s, 3 * sizeof(double)); /* what the automatic rate followed */
    for (size_t l = 0; l < net->depth; l++) read_layer_1(s, net, l, l ? 0 : waiting);
    cmlp_read_old_backlog(s, &net->layers->parameters);
    read_scaler(s, net, &net->input_scaler);
    read_scaler(s, net, &net->target_scaler);
    if (s->malformed || s->at != s->size) return CMLP_CORRUPT;

    cmlp_derive_state(net);
    TRY(cmlp_arrange_storage(net));
    step_rate *rate = &net->optimizer.rate;
    rate->shown = greater(rate->shown, 0);
    if (!automatic) return CMLP_OK;
    const cmlp_status status = cmlp_make_adaptive(net);
    net->config.learning_rate = CMLP_AUTOMATIC_RATE,
    rate->shown = net->optimizer.info->default_rate;
    cmlp_derive_rate(&net->optimizer);
    return status == CMLP_BAD_RATE ? CMLP_CORRUPT : status;
}
