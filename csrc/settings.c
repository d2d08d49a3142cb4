/* Checks a configuration, and resolves its names to built-ins and extensions. */
#include <math.h>
#include <string.h>

#include "network.h"

#define LARGEST_SETTING 1e6
#define LARGEST_MOMENTUM 0.999999
#define FIXED_DEFAULT_RATE 0.001

cmlp_config cmlp_default_config(size_t inputs, const cmlp_layer *layers, size_t layer_count) {
    return (cmlp_config){.inputs = inputs,
                         .layers = layers,
                         .layer_count = layer_count,
                         .dtype = CMLP_FLOAT32,
                         .optimizer = "sgd",
                         .learning_rate = CMLP_AUTOMATIC_RATE,
                         .momentum = 0.9,
                         .beta1 = 0.9,
                         .beta2 = 0.999,
                         .epsilon = 1e-8,
                         .decay_biases = true};
}

/* False for NaN. */
static bool within(double x, double low, double high) { return x >= low && x <= high; }
static bool same(const char *a, const char *b) { return a && b && strcmp(a, b) == 0; }

bool cmlp_is_rate(double rate) { return within(rate, 0, LARGEST_SETTING); }
bool cmlp_is_decay(double decay) { return within(decay, 0, LARGEST_SETTING); }

cmlp_status cmlp_check_sizes(size_t inputs, const cmlp_layer *layers, size_t count) {
    if (!inputs || !layers || !count) return CMLP_BAD_SIZES;
    if (count > CMLP_MAX_LAYERS || inputs > CMLP_MAX_UNITS) return CMLP_TOO_LARGE;
    uint64_t parameters = 0;
    for (size_t l = 0; l < count; inputs = layers[l++].units) {
        if (!layers[l].units) return CMLP_BAD_SIZES;
        if (layers[l].units > CMLP_MAX_UNITS) return CMLP_TOO_LARGE;
        parameters += (uint64_t)(1 + inputs) * layers[l].units;
        if (parameters > CMLP_MAX_PARAMETERS) return CMLP_TOO_LARGE;
    }
    return CMLP_OK;
}

static cmlp_status check_numbers(const cmlp_config *c) {
    if (c->learning_rate != CMLP_AUTOMATIC_RATE && !cmlp_is_rate(c->learning_rate))
        return CMLP_BAD_RATE;
    if (!within(c->momentum, 0, LARGEST_MOMENTUM) || (c->nesterov && c->momentum == 0))
        return CMLP_BAD_MOMENTUM;
    if (!within(c->beta1, 0, LARGEST_MOMENTUM) || !within(c->beta2, 0, LARGEST_MOMENTUM) ||
        !within(c->epsilon, 1e-18, LARGEST_SETTING))
        return CMLP_BAD_ADAM;
    if (!cmlp_is_decay(c->weight_decay)) return CMLP_BAD_DECAY;
    if (c->clip_norm < 0 || !isfinite(c->clip_norm)) return CMLP_BAD_CLIP;
    if ((unsigned)c->init > CMLP_INIT_HE) return CMLP_BAD_INIT;
    if ((unsigned)c->scale > CMLP_SCALE_STANDARD) return CMLP_BAD_SCALE;
    if (c->scale_window == 1 || (c->scale_window && !c->scale && !c->scale_targets))
        return CMLP_BAD_SCALE_WINDOW;
    return CMLP_OK;
}

/* The index of a name in one of the lists of built-ins, or -1. */
static int find_activation(const char *name) {
    for (int i = 0; cmlp_builtin_activation((size_t)i, NULL); i++)
        if (same(name, cmlp_builtin_activation((size_t)i, NULL))) return i;
    return -1;
}

static int find_loss(const char *name) {
    for (int i = 0; cmlp_builtin_loss((size_t)i); i++)
        if (same(name, cmlp_builtin_loss((size_t)i))) return i;
    return -1;
}

bool cmlp_is_builtin(const char *name) {
    return find_activation(name) >= 0 || find_loss(name) >= 0 || same(name, "sgd") ||
           same(name, "adam");
}

const cmlp_extension *cmlp_find_extension(const cmlp_host *host, const char *name) {
    for (size_t i = 0; name && host->extensions && i < host->extension_count; i++)
        if (strncmp(name, host->extensions[i].name, CMLP_NAME_SIZE) == 0)
            return &host->extensions[i];
    return NULL;
}

static bool is_well_formed(const cmlp_host *host, const cmlp_extension *e) {
    bool named = e->name[0] && memchr(e->name, 0, CMLP_NAME_SIZE);
    return named && !cmlp_is_builtin(e->name) && cmlp_find_extension(host, e->name) == e &&
           !!e->activation + !!e->loss + !!e->optimizer == 1 && !e->activation == !e->slope &&
           e->slots <= CMLP_MAX_SLOTS;
}

static cmlp_status adopt_extensions(cmlp_network *net) {
    cmlp_host *host = &net->config.host;
    if (!host->extension_count) return CMLP_OK;
    if (!host->extensions) return CMLP_BAD_ARGUMENT;
    for (size_t i = 0; i < host->extension_count; i++)
        if (!is_well_formed(host, &host->extensions[i])) return CMLP_BAD_EXTENSION;
    size_t bytes = host->extension_count * sizeof *host->extensions;
    if (!(net->extensions = cmlp_allocate(host, bytes))) return CMLP_OUT_OF_MEMORY;
    host->extensions = memcpy(net->extensions, host->extensions, bytes);
    return CMLP_OK;
}

/* Points `name` at the network's own copy of it. */
static cmlp_status use_extension(cmlp_network *net, const cmlp_extension *extension,
                                 const char **name) {
    *name = extension->name;
    net->has_extension = true;
    return extension->dtype == net->config.dtype ? CMLP_OK : CMLP_BAD_EXTENSION;
}

static cmlp_status adopt_layer(cmlp_network *net, size_t l) {
    cmlp_layer *described = &net->described_layers[l];
    dense_layer *layer = &net->layers[l];
    bool hidden = l + 1 < net->depth;
    if (!(described->dropout >= 0 && described->dropout < 1) || (described->dropout > 0 && !hidden))
        return CMLP_BAD_DROPOUT;
    *layer = (dense_layer){.inputs = l ? layer[-1].units : net->config.inputs,
                           .units = described->units,
                           .activation = find_activation(described->activation),
                           .custom = cmlp_find_extension(&net->config.host, described->activation),
                           .dropout = described->dropout,
                           .beta1_power = 1,
                           .beta2_power = 1};
    net->has_dropout |= layer->dropout > 0;
    net->has_custom_slopes |= hidden && layer->custom;
    if (layer->custom && layer->custom->activation)
        return use_extension(net, layer->custom, &described->activation);
    if (layer->activation < 0) return CMLP_BAD_ACTIVATION;
    described->activation = net->engine->activations[layer->activation].name;
    layer->traits = net->engine->activations[layer->activation].traits;
    if (hidden && layer->traits & (JOINT | COUNT)) return CMLP_BAD_ACTIVATION;
    return layer->traits & JOINT && layer->units < 2 ? CMLP_BAD_SOFTMAX : CMLP_OK;
}

static int default_loss(const loss_info *losses, unsigned output) {
    for (int i = 0; losses[i].name; i++)
        if (losses[i].needs & output) return i;
    return 0;
}

static cmlp_status adopt_loss(cmlp_network *net) {
    const char **name = &net->config.loss;
    unsigned output = last_layer(net)->traits;
    if (net->config.scale_targets && !(output & IDENTITY)) return CMLP_BAD_SCALE_TARGETS;
    net->custom_loss = cmlp_find_extension(&net->config.host, *name);
    if (net->custom_loss && net->custom_loss->loss)
        return use_extension(net, net->custom_loss, name);
    net->loss = *name ? find_loss(*name) : default_loss(net->engine->losses, output);
    if (net->loss < 0) return CMLP_BAD_LOSS;
    const loss_info *loss = &net->engine->losses[net->loss];
    *name = loss->name;
    return loss->needs & ~output || loss->refuses & output ? CMLP_UNSUITED_LOSS : CMLP_OK;
}

static cmlp_status adopt_optimizer(cmlp_network *net) {
    cmlp_config *c = &net->config;
    if (same(c->optimizer, "sgd")) {
        c->optimizer = "sgd";
        net->optimizer = OPTIMIZER_SGD;
        net->slots = c->momentum > 0;
        return CMLP_OK;
    }
    if (c->learning_rate == CMLP_AUTOMATIC_RATE) c->learning_rate = FIXED_DEFAULT_RATE;
    if (same(c->optimizer, "adam")) {
        c->optimizer = "adam";
        net->optimizer = OPTIMIZER_ADAM;
        net->slots = 2;
        return CMLP_OK;
    }
    net->custom_optimizer = cmlp_find_extension(&c->host, c->optimizer);
    if (!net->custom_optimizer || !net->custom_optimizer->optimizer) return CMLP_BAD_OPTIMIZER;
    net->optimizer = OPTIMIZER_CUSTOM;
    net->slots = net->custom_optimizer->slots;
    return use_extension(net, net->custom_optimizer, &c->optimizer);
}

cmlp_status cmlp_adopt_settings(cmlp_network *net) {
    cmlp_config *c = &net->config;
    TRY(cmlp_check_sizes(c->inputs, c->layers, c->layer_count));
    TRY(check_numbers(c));
    TRY(cmlp_choose_engine(c->dtype, &net->engine));
    TRY(adopt_extensions(net));
    net->layers = cmlp_allocate(&c->host, c->layer_count * sizeof *net->layers);
    net->described_layers = cmlp_allocate(&c->host, c->layer_count * sizeof *c->layers);
    if (!net->layers || !net->described_layers) return CMLP_OUT_OF_MEMORY;
    c->layers = memcpy(net->described_layers, c->layers, c->layer_count * sizeof *c->layers);
    net->depth = c->layer_count;
    for (size_t l = 0; l < net->depth; l++) TRY(adopt_layer(net, l));
    TRY(adopt_loss(net));
    return adopt_optimizer(net);
}
