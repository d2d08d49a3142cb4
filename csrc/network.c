/* A network's life, and its settings and state as seen from outside. */
#include <math.h>
#include <string.h>

#include "float_mode.h"
#include "network.h"
#include "random.h"

cmlp_status cmlp_create_shell(const cmlp_config *config, cmlp_network **network) {
    cmlp_network *net = *network = cmlp_allocate(&config->host, sizeof *net);
    if (!net) return CMLP_OUT_OF_MEMORY;
    net->config = *config;
    TRY(cmlp_adopt_settings(net));
    net->input_scaler = (column_scaler){.kind = config->scale, .columns = config->inputs};
    net->target_scaler =
        (column_scaler){.kind = config->scale_targets ? CMLP_SCALE_STANDARD : CMLP_SCALE_NONE,
                        .columns = last_layer(net)->units};
    net->shown_rate = net->config.learning_rate;
    net->multiplier = 1;
    return CMLP_OK;
}

/* Weights are uniform within +- this. */
static double initial_bound(const dense_layer *layer, cmlp_init init) {
    double fan_in = (double)layer->inputs, fan_out = (double)layer->units;
    if (init == CMLP_INIT_FAN_IN) return 1 / sqrt(fan_in);
    bool he = init == CMLP_INIT_HE || (init == CMLP_INIT_AUTO && layer->traits & RECTIFIER);
    return sqrt(6 / (he ? fan_in : fan_in + fan_out));
}

static void initialise(const cmlp_config *config, dense_layer *layer, uint64_t stream) {
    double bound = initial_bound(layer, config->init);
    for (size_t row = config->init == CMLP_INIT_FAN_IN ? 0 : 1; row <= layer->inputs; row++)
        for (size_t j = 0, at = row * layer->stride; j < layer->units; j++, at++) {
            double value =
                bound * (2 * random_fraction(stream, (uint64_t)row * layer->units + j) - 1);
            if (config->dtype == CMLP_FLOAT32)
                ((float *)layer->values)[at] = (float)value;
            else
                ((double *)layer->values)[at] = value;
        }
}

cmlp_status cmlp_create(const cmlp_config *config, cmlp_network **network) {
    if (!config || !network) return CMLP_BAD_ARGUMENT;
    cmlp_network *net;
    cmlp_status status = cmlp_create_shell(config, &net);
    if (!status) status = cmlp_allocate_storage(net);
    *network = status ? NULL : net;
    if (status) return cmlp_destroy(net), status;
    for (size_t l = 0; l < net->depth; l++)
        initialise(config, &net->layers[l], random_stream(config->seed, FOR_WEIGHTS, l));
    cmlp_derive_state(net);
    return CMLP_OK;
}

void cmlp_destroy(cmlp_network *net) {
    if (!net) return;
    cmlp_host host = net->config.host;
    cmlp_release_storage(net);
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

const cmlp_config *cmlp_get_config(const cmlp_network *net) { return &net->config; }

cmlp_info cmlp_get_info(const cmlp_network *net) {
    return (cmlp_info){.isa = net->engine->isa,
                       .parameters = net->parameters,
                       .slots = net->slots,
                       .frozen_layers = net->frozen,
                       .samples = net->samples,
                       .epochs = net->epochs,
                       .rate = net->shown_rate};
}

cmlp_status cmlp_set_learning_rate(cmlp_network *net, double rate) {
    bool automatic = rate == CMLP_AUTOMATIC_RATE && net->optimizer == OPTIMIZER_SGD;
    if (!automatic && !cmlp_is_rate(rate)) return CMLP_BAD_RATE;
    net->config.learning_rate = net->shown_rate = rate;
    return CMLP_OK;
}

cmlp_status cmlp_set_rate_multiplier(cmlp_network *net, double multiplier) {
    if (!cmlp_is_rate(multiplier)) return CMLP_BAD_RATE;
    net->multiplier = multiplier;
    return CMLP_OK;
}

cmlp_status cmlp_set_weight_decay(cmlp_network *net, double decay) {
    if (!cmlp_is_decay(decay)) return CMLP_BAD_DECAY;
    if (decay == net->config.weight_decay) return CMLP_OK;
    if (!can_decay(net, net->engine->largest_in_slot(net, 0), decay)) return CMLP_BAD_DECAY;
    uint64_t mode = start_flushing();
    net->engine->settle(net);
    net->config.weight_decay = decay;
    net->engine->prepare_sgd(net);
    set_float_mode(mode);
    return CMLP_OK;
}

cmlp_status cmlp_set_frozen_layers(cmlp_network *net, size_t count) {
    if (count > net->depth) return CMLP_BAD_ARGUMENT;
    net->frozen = count;
    return CMLP_OK;
}

void cmlp_reset_optimizer(cmlp_network *net) {
    uint64_t mode = start_flushing();
    net->engine->settle(net);
    set_float_mode(mode);
    for (dense_layer *layer = net->layers; layer <= last_layer(net); layer++) {
        size_t bytes = layer->slot * net->engine->real_bytes;
        memset((char *)layer->values + bytes, 0, net->slots * bytes);
        layer->updates = 0;
        layer->beta1_power = layer->beta2_power = 1;
    }
}

static void read_slot(const cmlp_network *net, size_t slot, void *flat) {
    uint64_t mode = start_flushing();
    net->engine->read_slot(net, slot, flat);
    set_float_mode(mode);
}

void cmlp_get_parameters(const cmlp_network *net, void *flat) { read_slot(net, 0, flat); }

cmlp_status cmlp_get_optimizer_slot(const cmlp_network *net, size_t slot, void *flat) {
    if (slot >= net->slots) return CMLP_BAD_ARGUMENT;
    read_slot(net, 1 + slot, flat);
    return CMLP_OK;
}

cmlp_status cmlp_set_parameters(cmlp_network *net, const void *flat) {
    uint64_t mode = start_flushing();
    cmlp_status status = net->engine->write_parameters(net, flat);
    set_float_mode(mode);
    return status;
}

static cmlp_scaler view_of(const column_scaler *scaler) {
    if (!scaler->kind) return (cmlp_scaler){.kind = CMLP_SCALE_NONE};
    const double *statistics = scaler->statistics;
    size_t n = scaler->capacity;
    return (cmlp_scaler){.kind = scaler->kind,
                         .state = scaler->state,
                         .columns = scaler->columns,
                         .shift = scaler->shift,
                         .factor = scaler->factor,
                         .count = statistics + STAT_COUNT * n,
                         .mean = statistics + STAT_MEAN * n,
                         .variance = statistics + STAT_VARIANCE * n,
                         .minimum = statistics + STAT_MINIMUM * n,
                         .maximum = statistics + STAT_MAXIMUM * n};
}

cmlp_scaler cmlp_get_input_scaler(const cmlp_network *net) { return view_of(&net->input_scaler); }
cmlp_scaler cmlp_get_target_scaler(const cmlp_network *net) { return view_of(&net->target_scaler); }
