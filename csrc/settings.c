/* Checks a configuration, and resolves its names to built-ins and extensions. */
#include <math.h>
#include <string.h>

#include "network.h"

#define LARGEST_SETTING 1e6
#define LARGEST_MOMENTUM 0.999999
#define FIXED_DEFAULT_RATE 0.001
#define USUAL_MOMENTUM 0.9

cmlp_config cmlp_default_config(size_t inputs, const cmlp_layer *layers, size_t layer_count) {
    return (cmlp_config){.inputs = inputs,
                         .layers = layers,
                         .layer_count = layer_count,
                         .dtype = CMLP_FLOAT32,
                         .optimizer = "sgd",
                         .learning_rate = CMLP_AUTOMATIC_RATE,
                         .momentum = CMLP_AUTO,
                         .beta1 = 0.9,
                         .beta2 = 0.999,
                         .epsilon = 1e-8,
                         .decay_biases = true,
                         .scale = CMLP_SCALE_AUTO,
                         .scale_targets = CMLP_AUTO};
}

/* False for NaN. */
static bool within(double x, double low, double high) { return x >= low && x <= high; }
static bool same(const char *a, const char *b) { return a && b && strcmp(a, b) == 0; }

bool cmlp_is_rate(double rate) { return within(rate, 0, LARGEST_SETTING); }
bool cmlp_is_decay(double decay) { return within(decay, 0, LARGEST_SETTING); }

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
    if (c->replay > LARGEST_REPLAY || c->replay_window > (c->replay ? LARGEST_REPLAY_WINDOW : 0))
        return CMLP_BAD_REPLAY;
    if ((unsigned)c->init > CMLP_INIT_HE) return CMLP_BAD_INIT;
    if ((unsigned)c->scale > CMLP_SCALE_AUTO) return CMLP_BAD_SCALE;
    if (c->scale_targets < CMLP_AUTO || c->scale_targets > 1) return CMLP_BAD_SCALE_TARGETS;
    return c->bfloat16 && c->dtype != CMLP_FLOAT32 ? CMLP_BAD_DTYPE : CMLP_OK;
}

static const char *activation_name(size_t index) { return cmlp_builtin_activation(index, NULL); }

/* The index of a name in one of the lists of built-ins, or -1. */
static int find_name(const char *name, const char *builtin(size_t)) {
    for (int i = 0; builtin((size_t)i); i++)
        if (same(name, builtin((size_t)i))) return i;
    return -1;
}

bool cmlp_is_builtin(const char *name) {
    return find_name(name, activation_name) >= 0 || find_name(name, cmlp_builtin_loss) >= 0 ||
           find_name(name, cmlp_builtin_layer) >= 0 || same(name, "sgd") || same(name, "adam");
}

const cmlp_extension *cmlp_find_extension(const cmlp_host *host, const char *name) {
    for (size_t i = 0; name && host->extensions && i < host->extension_count; i++)
        if (strncmp(name, host->extensions[i].name, CMLP_NAME_SIZE) == 0)
            return &host->extensions[i];
    return NULL;
}

static bool is_well_formed(const cmlp_host *host, const cmlp_extension *e) {
    const bool named = e->name[0] && memchr(e->name, 0, CMLP_NAME_SIZE);
    const int kinds =
        PROVIDES(e, activation) + PROVIDES(e, loss) + PROVIDES(e, optimizer) + PROVIDES(e, forward);
    return named && !cmlp_is_builtin(e->name) && cmlp_find_extension(host, e->name) == e &&
           kinds == 1 && PROVIDES(e, activation) == PROVIDES(e, slope) &&
           PROVIDES(e, forward) == PROVIDES(e, backward) && e->slots <= CMLP_MAX_SLOTS;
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

#define HAS_ANY(f) \
    ((f).activation || (f).slope || (f).loss || (f).optimizer || (f).forward || (f).backward)

/* Points `name` at the network's own copy of it. */
static cmlp_status use_extension(cmlp_network *net, const cmlp_extension *extension,
                                 const char **name) {
    *name = extension->name;
    net->has_extension = true;
    const cmlp_type dtype = net->config.dtype;
    const bool has_other_type =
        dtype == CMLP_FLOAT32 ? HAS_ANY(extension->f64) : HAS_ANY(extension->f32);
    return extension->dtype == dtype && !has_other_type ? CMLP_OK : CMLP_BAD_EXTENSION;
}

static cmlp_status adopt_activation(cmlp_network *net, network_layer *layer) {
    const char **name = &layer->settings->activation;
    if (!*name && layer->kind != DENSE_KIND) *name = "linear";
    layer->custom_activation = cmlp_find_extension(&net->config.host, *name);
    if (layer->custom_activation && PROVIDES(layer->custom_activation, activation))
        return use_extension(net, layer->custom_activation, name);
    if ((layer->activation = find_name(*name, activation_name)) < 0) return CMLP_BAD_ACTIVATION;
    *name = net->engine->activations[layer->activation].name;
    layer->traits = net->engine->activations[layer->activation].traits;
    if (layer != last_layer(net) && layer->traits & (JOINT | COUNT)) return CMLP_BAD_ACTIVATION;
    return layer->traits & JOINT && layer->outputs < 2 ? CMLP_BAD_SOFTMAX : CMLP_OK;
}

static cmlp_status adopt_layer(cmlp_network *net, network_layer *layer) {
    cmlp_layer *settings = layer->settings;
    layer->drops = settings->dropout > 0;
    if (!(settings->dropout >= 0 && settings->dropout < 1) ||
        (layer->drops && layer == last_layer(net)))
        return CMLP_BAD_DROPOUT;
    net->has_dropout |= layer->drops;
    net->is_all_dense &= layer->kind == DENSE_KIND;
    settings->initial = NULL;
    settings->kind = net->engine->layer_name((size_t)layer->kind);
    if (layer->extension) TRY(use_extension(net, layer->extension, &settings->kind));
    return adopt_activation(net, layer);
}

static int default_loss(const loss_info *losses, unsigned output) {
    for (int i = 0; losses[i].name; i++)
        if (losses[i].needs & output) return i;
    return 0;
}

static cmlp_status adopt_loss(cmlp_network *net) {
    const char **name = &net->config.loss;
    unsigned output = last_layer(net)->traits;
    if (net->config.scale_targets == true && !(output & IDENTITY)) return CMLP_BAD_SCALE_TARGETS;
    net->custom_loss = cmlp_find_extension(&net->config.host, *name);
    if (net->custom_loss && PROVIDES(net->custom_loss, loss))
        return use_extension(net, net->custom_loss, name);
    net->loss =
        *name ? find_name(*name, cmlp_builtin_loss) : default_loss(net->engine->losses, output);
    if (net->loss < 0) return CMLP_BAD_LOSS;
    const loss_info *loss = &net->engine->losses[net->loss];
    *name = loss->name;
    return loss->needs & ~output || loss->refuses & output ? CMLP_UNSUITED_LOSS : CMLP_OK;
}

/* Turns the settings that cmlp is to choose into numbers. */
static void choose_defaults(cmlp_config *c) {
    const bool sgd = same(c->optimizer, "sgd"), has_rate = c->learning_rate != CMLP_AUTOMATIC_RATE;
    c->adaptive = sgd && (c->adaptive || !has_rate);
    if (!sgd && !has_rate) c->learning_rate = FIXED_DEFAULT_RATE;
    if (c->momentum == CMLP_AUTO)
        c->momentum = (sgd && !c->adaptive) || c->nesterov ? USUAL_MOMENTUM : 0;
}

static cmlp_status adopt_optimizer(cmlp_network *net) {
    cmlp_config *c = &net->config;
    net->rate = c->learning_rate == CMLP_AUTOMATIC_RATE ? DEFAULT_ADAPTIVE_RATE : c->learning_rate;
    if (same(c->optimizer, "sgd")) {
        c->optimizer = "sgd";
        net->optimizer = c->adaptive ? ADAPTIVE_SGD : PLAIN_SGD;
        net->slots = c->momentum > 0;
        return CMLP_OK;
    }
    if (same(c->optimizer, "adam")) {
        c->optimizer = "adam";
        net->optimizer = ADAM;
        net->slots = 2;
        return CMLP_OK;
    }
    net->custom_optimizer = cmlp_find_extension(&c->host, c->optimizer);
    if (!net->custom_optimizer || !PROVIDES(net->custom_optimizer, optimizer))
        return CMLP_BAD_OPTIMIZER;
    net->optimizer = CUSTOM_OPTIMIZER;
    net->slots = net->custom_optimizer->slots;
    return use_extension(net, net->custom_optimizer, &c->optimizer);
}

/* Automatic scaling needs an optimizer whose steps do not depend on the data's units, and weights
 * that it can be folded into. */
static cmlp_status adopt_scalers(cmlp_network *net) {
    const cmlp_config *c = &net->config;
    const bool automatic = net->optimizer == ADAPTIVE_SGD || net->optimizer == ADAM;
    const network_layer *first = first_weighted_layer(net), *last = last_layer(net);
    bool foldable = true;
    for (const network_layer *layer = net->layers; layer <= first; layer++)
        foldable &=
            !layer->extension && (layer == first || (layer->traits & IDENTITY && !layer->drops));

    column_scaler *inputs = &net->input_scaler, *targets = &net->target_scaler;
    inputs->kind =
        c->scale != CMLP_SCALE_AUTO || (automatic && foldable) ? c->scale : CMLP_SCALE_NONE;
    inputs->is_stepwise = inputs->kind == CMLP_SCALE_AUTO;
    inputs->is_padded = first->settings->same_padding;
    inputs->columns = inputs->channels = c->inputs;
    if (inputs->is_stepwise && net->layers->kind != DENSE_KIND)
        inputs->channels = net->layers->in.channels;

    targets->kind = c->scale_targets == true ? CMLP_SCALE_STANDARD : CMLP_SCALE_NONE;
    if (c->scale_targets == CMLP_AUTO && automatic && last->traits & IDENTITY)
        targets->kind = CMLP_SCALE_AUTO;
    targets->is_stepwise = targets->kind == CMLP_SCALE_AUTO || (targets->kind && c->adaptive);
    targets->columns = targets->channels = last->outputs;
    const bool unused = c->scale_window && !inputs->kind && !targets->kind;
    return c->scale_window == 1 || unused ? CMLP_BAD_SCALE_WINDOW : CMLP_OK;
}

static cmlp_status adopt_layers(cmlp_network *net) {
    cmlp_config *c = &net->config;
    TRY(cmlp_plan_layers(c, net->engine, NULL, NULL));
    net->layers = cmlp_allocate(&c->host, c->layer_count * sizeof *net->layers);
    net->described_layers = cmlp_allocate(&c->host, c->layer_count * sizeof *c->layers);
    if (!net->layers || !net->described_layers) return CMLP_OUT_OF_MEMORY;
    c->layers = memcpy(net->described_layers, c->layers, c->layer_count * sizeof *c->layers);
    TRY(cmlp_plan_layers(c, net->engine, net->layers, NULL));
    net->depth = c->layer_count;
    net->last = &net->layers[net->depth - 1];
    for (net->first_weighted = net->layers; !net->first_weighted->parameters.units;)
        net->first_weighted++;
    net->is_all_dense = true;
    FOR_EACH_LAYER(layer, net) {
        TRY(adopt_layer(net, layer));
        net->parameters += matrix_size(&layer->parameters);
    }
    return CMLP_OK;
}

cmlp_status cmlp_adopt_settings(cmlp_network *net) {
    cmlp_config *c = &net->config;
    choose_defaults(c);
    TRY(check_numbers(c));
    TRY(cmlp_choose_engine(c->dtype, &net->engine));
    net->uses_bfloat16 = c->bfloat16 && net->engine->has_bfloat16 && cmlp_cpu_has_bfloat16();
    TRY(adopt_extensions(net));
    TRY(adopt_layers(net));
    TRY(adopt_loss(net));
    TRY(adopt_optimizer(net));
    return adopt_scalers(net);
}
