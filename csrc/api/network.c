/* A network's life, and its settings and state as seen from outside. */
#include "../setup/setup.h"

cmlp_status cmlp_create(const cmlp_config *config, cmlp_network **network) {
    if (!config || !network || (config->loss_parameter_count && !config->loss_parameters))
        return CMLP_BAD_ARGUMENT;
    cmlp_network *net;
    cmlp_status status = cmlp_create_shell(config, &net);
    if (!status) status = cmlp_allocate_storage(net, false);
    if (!status) status = cmlp_initialise(net, config->layers);
    *network = status ? NULL : net;
    if (status) return cmlp_destroy(net), status;
    cmlp_derive_state(net);
    return CMLP_OK;
}

const cmlp_config *cmlp_get_config(const cmlp_network *net) { return &net->config; }

cmlp_info cmlp_get_info(const cmlp_network *net) {
    return (cmlp_info){.isa = net->engine->isa,
                       .parameters = net->parameters,
                       .slots = net->optimizer.slots,
                       .frozen_layers = net->frozen,
                       .samples = net->samples,
                       .epochs = net->epochs,
                       .rate = net->optimizer.rate.shown,
                       .default_rate = net->optimizer.info->default_rate,
                       .work = net->work,
                       .bfloat16 = net->uses_bfloat16};
}

cmlp_scaler cmlp_get_input_scaler(const cmlp_network *net) {
    return cmlp_view_scaler(&net->input_scaler);
}
cmlp_scaler cmlp_get_target_scaler(const cmlp_network *net) {
    return cmlp_view_scaler(&net->target_scaler);
}

const char *cmlp_get_slot_name(const cmlp_network *net, size_t slot) {
    const network_optimizer *o = &net->optimizer;
    return slot < o->slots && !o->extension ? o->info->slots[slot].name : NULL;
}

void cmlp_reset_optimizer(cmlp_network *net) {
    for (size_t l = 0; l < net->depth; l++) cmlp_clear_state(&net->optimizer, l);
}

void cmlp_calm_optimizer(cmlp_network *net) {
    for (size_t l = 0; net->optimizer.info->calm && l < net->depth; l++)
        if (net->layers[l].parameters.units) net->optimizer.info->calm(&net->optimizer, l);
}

static bool is_tuning(double value) { return is_within(value, (bounds){0, LARGEST_SETTING}); }

cmlp_status cmlp_set_learning_rate(cmlp_network *net, double rate) {
    network_optimizer *o = &net->optimizer;
    const bool automatic = rate == CMLP_AUTOMATIC_RATE;
    if (!automatic && !is_tuning(rate)) return CMLP_BAD_RATE;
    if (automatic && !net->config.adaptive) TRY(cmlp_make_adaptive(net));
    if (rate != o->info->default_rate || net->config.learning_rate != CMLP_AUTOMATIC_RATE)
        net->config.learning_rate = rate;
    o->rate.shown = automatic ? o->info->default_rate : rate;
    cmlp_derive_rate(o);
    return CMLP_OK;
}

cmlp_status cmlp_set_rate_multiplier(cmlp_network *net, double multiplier) {
    if (!is_tuning(multiplier)) return CMLP_BAD_RATE;
    net->optimizer.rate.multiplier = multiplier;
    cmlp_derive_rate(&net->optimizer);
    return CMLP_OK;
}

cmlp_status cmlp_set_weight_decay(cmlp_network *net, double decay) {
    network_optimizer *o = &net->optimizer;
    if (!is_tuning(decay)) return CMLP_BAD_DECAY;
    if (decay == net->config.weight_decay) return CMLP_OK;
    if (steps_alone(o)) return CMLP_UNSUITED_KALMAN;
    FOR_EACH_LAYER(layer, net)
    if (layer->parameters.units &&
        !can_decay(o, net->engine->matrices->largest_weight(&layer->parameters), decay))
        return CMLP_BAD_DECAY;
    if (o->info->retune) o->info->retune(o);
    net->config.weight_decay = decay;
    cmlp_derive_state(net);
    return CMLP_OK;
}

cmlp_status cmlp_set_frozen_layers(cmlp_network *net, size_t count) {
    if (count > net->depth) return CMLP_BAD_ARGUMENT;
    net->frozen = count;
    return CMLP_OK;
}

void cmlp_set_threads(cmlp_network *net, size_t threads) { net->config.threads = threads; }

cmlp_status cmlp_set_feature_names(cmlp_network *net, const char *text, size_t size) {
    if (size && !text) return CMLP_BAD_ARGUMENT;
    TRY(cmlp_make_room(&net->config.host, &net->feature_names, size));
    if (size) memmove(net->feature_names.at, text, size);
    net->feature_names_size = size;
    return CMLP_OK;
}

const char *cmlp_get_feature_names(const cmlp_network *net, size_t *size) {
    *size = net->feature_names_size;
    return *size ? net->feature_names.at : NULL;
}
