/* A network's life, and its settings and state as seen from outside. */
#include <string.h>

#include "float_mode.h"
#include "network.h"

#define CALMING 16              /* of the sums, whose roots divide the steps */
#define LARGEST_HEAD_START 5000 /* the updates after which adaptive steps have levelled off */

cmlp_status cmlp_create_shell(const cmlp_config *config, cmlp_network **network) {
    cmlp_network *net = *network = cmlp_allocate(&config->host, sizeof *net);
    if (!net) return CMLP_OUT_OF_MEMORY;
    net->config = *config;
    TRY(cmlp_adopt_settings(net));
    net->shown_rate = net->rate;
    net->multiplier = 1;
    return CMLP_OK;
}

cmlp_status cmlp_create(const cmlp_config *config, cmlp_network **network) {
    if (!config || !network) return CMLP_BAD_ARGUMENT;
    cmlp_network *net;
    cmlp_status status = cmlp_create_shell(config, &net);
    if (!status) status = cmlp_allocate_storage(net, false);
    if (!status) status = cmlp_initialise(net, config->layers);
    *network = status ? NULL : net;
    if (status) return cmlp_destroy(net), status;
    cmlp_derive_state(net);
    return CMLP_OK;
}

void cmlp_destroy(cmlp_network *net) {
    if (!net) return;
    cmlp_host host = net->config.host;
    cmlp_release_storage(net);
    cmlp_release(&host, net->feature_names);
    cmlp_release(&host, net->layers);
    cmlp_release(&host, net->described_layers);
    cmlp_release(&host, net->extensions);
    cmlp_release(&host, net);
}

void cmlp_replace(cmlp_network *net, cmlp_network *replacement) {
    cmlp_network old = *net;
    *net = *replacement;
    net->workspace = old.workspace;
    net->layout = old.layout + 1;
    old.workspace = replacement->workspace;
    *replacement = old;
    cmlp_destroy(replacement);
}

void cmlp_settle(cmlp_network *net, matrix *m) {
    uint64_t mode = start_flushing();
    net->engine->settle(m);
    set_float_mode(mode);
}

static void settle_all(cmlp_network *net) {
    FOR_EACH_LAYER(layer, net) cmlp_settle(net, &layer->parameters);
}

/* Adam's steps are bounded, so its gradient only has to be finite. Adaptive SGD adds up squares. */
static double gradient_limit(const cmlp_network *net, double rate) {
    if (net->optimizer == ADAM && net->config.dtype == CMLP_FLOAT32) return 1e72;
    const double limit = largest_step(net->config.dtype) * (1 - net->config.momentum);
    if (net->optimizer == ADAPTIVE_SGD) return limit * limit * 1e-4;
    return rate > 1 ? limit * limit / (rate * rate) : limit * limit;
}

static void derive_pace(cmlp_network *net) {
    const double rate = net->rate * net->multiplier, limit = gradient_limit(net, rate);
    net->pace = (rate_facts){rate, limit, (float)lesser(limit / 2, FLT_MAX / 2), net->rate > 0,
                             net->optimizer == PLAIN_SGD && rate * net->config.weight_decay > 1};
}

void cmlp_derive_state(cmlp_network *net) {
    derive_pace(net);
    uint64_t mode = start_flushing();
    net->engine->prepare_sgd(net);
    column_scaler *scalers[] = {&net->input_scaler, &net->target_scaler};
    for (size_t i = 0; i < 2; i++)
        if (scalers[i]->kind && !scalers[i]->is_stepwise)
            net->engine->derive_scale(scalers[i], 0, scalers[i]->capacity);
    set_float_mode(mode);
}

const cmlp_config *cmlp_get_config(const cmlp_network *net) { return &net->config; }

cmlp_info cmlp_get_info(const cmlp_network *net) {
    return (cmlp_info){.isa = net->engine->isa,
                       .parameters = net->parameters,
                       .slots = net->slots,
                       .frozen_layers = net->frozen,
                       .samples = net->samples,
                       .epochs = net->epochs,
                       .rate = net->shown_rate,
                       .work = net->work,
                       .bfloat16 = net->uses_bfloat16};
}

static void clear_optimizer(cmlp_network *net, network_layer *layer) {
    const size_t bytes = net->engine->real_bytes, slot_bytes = layer->parameters.slot_size * bytes;
    optimizer_state *state = &layer->optimizer;
    if (slot_bytes)
        memset((char *)layer->parameters.biases + slot_bytes, 0, net->slots * slot_bytes);
    if (state->totals)
        memset(state->totals, 0,
               (size_t)((char *)state->by_input - (char *)state->totals) +
                   state->input_room * bytes);
    state->updates = 0;
    state->beta1_power = state->beta2_power = 1;
}

void cmlp_reset_optimizer(cmlp_network *net) {
    settle_all(net);
    FOR_EACH_LAYER(layer, net) clear_optimizer(net, layer);
}

static void calm_sums(cmlp_type dtype, void *sums, size_t count) {
    const double most = largest_step(dtype) * largest_step(dtype);
    for (size_t i = 0; i < count; i++)
        set_element(sums, dtype, i, lesser(CALMING * element(sums, dtype, i), most));
}

void cmlp_calm_optimizer(cmlp_network *net) {
    FOR_EACH_LAYER(layer, net) {
        if (!layer->optimizer.totals) continue;
        calm_sums(net->config.dtype, layer->optimizer.by_input, layer->parameters.inputs);
        calm_sums(net->config.dtype, layer->optimizer.totals, BY_BIASES + 1);
    }
}

cmlp_status cmlp_become_adaptive(cmlp_network *net) {
    cmlp_config *config = &net->config;
    FOR_EACH_LAYER(layer, net)
    TRY(cmlp_make_room_for_sums(net, layer, layer->parameters.inputs, layer->parameters.units));
    settle_all(net);
    FOR_EACH_LAYER(layer, net) {
        const double age = lesser((double)layer->optimizer.updates, LARGEST_HEAD_START);
        clear_optimizer(net, layer);
        if (layer->optimizer.totals)
            set_element(layer->optimizer.totals, config->dtype, HEAD_START, age);
    }
    /* What the weights have learned is in the units that they were given. */
    if (config->scale == CMLP_SCALE_AUTO) config->scale = CMLP_SCALE_NONE;
    if (config->scale_targets == CMLP_AUTO) config->scale_targets = false;
    column_scaler *targets = &net->target_scaler;
    if ((targets->is_stepwise = targets->kind)) cmlp_make_stepwise(net, targets);
    net->optimizer = ADAPTIVE_SGD;
    config->adaptive = true;
    net->layout++;
    cmlp_derive_state(net);
    return CMLP_OK;
}

cmlp_status cmlp_set_learning_rate(cmlp_network *net, double rate) {
    const bool automatic = rate == CMLP_AUTOMATIC_RATE && net->optimizer <= ADAPTIVE_SGD;
    if (!automatic && !cmlp_is_rate(rate)) return CMLP_BAD_RATE;
    if (automatic && net->optimizer == PLAIN_SGD) TRY(cmlp_become_adaptive(net));
    net->config.learning_rate = rate;
    net->rate = net->shown_rate = automatic ? DEFAULT_ADAPTIVE_RATE : rate;
    derive_pace(net);
    return CMLP_OK;
}

cmlp_status cmlp_set_rate_multiplier(cmlp_network *net, double multiplier) {
    if (!cmlp_is_rate(multiplier)) return CMLP_BAD_RATE;
    net->multiplier = multiplier;
    derive_pace(net);
    return CMLP_OK;
}

cmlp_status cmlp_set_weight_decay(cmlp_network *net, double decay) {
    if (!cmlp_is_decay(decay)) return CMLP_BAD_DECAY;
    if (decay == net->config.weight_decay) return CMLP_OK;
    FOR_EACH_LAYER(layer, net)
    if (layer->parameters.units &&
        !can_decay(&net->config, net->engine->largest_weight(&layer->parameters), decay))
        return CMLP_BAD_DECAY;
    if (net->optimizer == PLAIN_SGD) settle_all(net);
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
    if (size != net->feature_names_size) {
        char *copy = size ? cmlp_allocate(&net->config.host, size) : NULL;
        if (size && !copy) return CMLP_OUT_OF_MEMORY;
        if (size) text = memcpy(copy, text, size);
        cmlp_release(&net->config.host, net->feature_names);
        net->feature_names = copy, net->feature_names_size = size;
    }
    if (size) memmove(net->feature_names, text, size);
    return CMLP_OK;
}

const char *cmlp_get_feature_names(const cmlp_network *net, size_t *size) {
    *size = net->feature_names_size;
    return net->feature_names;
}
