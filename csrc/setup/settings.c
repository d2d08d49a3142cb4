/* Checks a configuration, and resolves its names to built-ins and extensions. */
#include "setup.h"

static const char *activation_name(size_t index) { return cmlp_builtin_activation(index, NULL); }

/* The index of a name in one of the lists of built-ins, or -1. */
static int find_name(const char *name, const char *builtin(size_t)) {
    for (int i = 0; builtin((size_t)i); i++)
        if (same_name(name, builtin((size_t)i))) return i;
    return -1;
}

const cmlp_extension *cmlp_find_extension(const cmlp_host *host, const char *name) {
    for (size_t i = 0; HAS_EXTENSIONS && name && host->extensions && i < host->extension_count; i++)
        if (strncmp(name, host->extensions[i].name, CMLP_NAME_SIZE) == 0)
            return &host->extensions[i];
    return NULL;
}

static bool is_well_formed(const cmlp_host *host, const cmlp_extension *e) {
    const bool named = e->name[0] && memchr(e->name, 0, CMLP_NAME_SIZE);
    const int kinds =
        PROVIDES(e, activation) + PROVIDES(e, loss) + PROVIDES(e, optimizer) + PROVIDES(e, forward);
    return named && !cmlp_is_reserved(e->name) && cmlp_find_extension(host, e->name) == e &&
           kinds == 1 && PROVIDES(e, activation) == PROVIDES(e, slope) &&
           PROVIDES(e, forward) == PROVIDES(e, backward) && e->slots <= CMLP_MAX_SLOTS;
}

static cmlp_status adopt_extensions(cmlp_network *net) {
    cmlp_host *host = &net->config.host;
    if (!host->extension_count) return CMLP_OK;
    if (!HAS_EXTENSIONS || !host->extensions) return CMLP_BAD_ARGUMENT;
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
    if ((layer->custom_activation = FIND_EXTENSION(&net->config.host, *name, activation)))
        return use_extension(net, layer->custom_activation, name);
    if ((layer->activation = find_name(*name, activation_name)) < 0) return CMLP_BAD_ACTIVATION;
    *name = net->engine->activations[layer->activation].name;
    layer->traits = net->engine->activations[layer->activation].traits;
    if (layer != net->last && layer->traits & (JOINT | COUNT)) return CMLP_BAD_ACTIVATION;
    return layer->traits & JOINT && layer->outputs < 2 ? CMLP_BAD_SOFTMAX : CMLP_OK;
}

static cmlp_status adopt_layer(cmlp_network *net, network_layer *layer) {
    cmlp_layer *settings = layer->settings;
    layer->drops = settings->dropout > 0;
    if (layer->drops && layer == net->last) return CMLP_BAD_DROPOUT;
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

static cmlp_status adopt_loss_parameters(cmlp_network *net) {
    cmlp_config *c = &net->config;
    const size_t count = c->loss_parameter_count;
    const bounds range =
        net->custom_loss ? (bounds){0, 0} : net->engine->losses[net->loss].parameter;
    if (range.low < range.high ? count != 1 && count != net->last->outputs : count != 0)
        return CMLP_BAD_LOSS_PARAMETERS;
    if (count && !(net->loss_parameters = cmlp_allocate(&c->host, count * sizeof(double))))
        return CMLP_OUT_OF_MEMORY;
    for (size_t i = 0; c->loss_parameters && i < count; i++)
        if (!is_within(net->loss_parameters[i] = c->loss_parameters[i], range))
            return CMLP_BAD_LOSS_PARAMETERS;
    c->loss_parameters = net->loss_parameters;
    return CMLP_OK;
}

static cmlp_status adopt_loss(cmlp_network *net) {
    const char **name = &net->config.loss;
    unsigned output = net->last->traits;
    if (net->config.scale_targets == true && !(output & IDENTITY)) return CMLP_BAD_SCALE_TARGETS;
    if ((net->custom_loss = FIND_EXTENSION(&net->config.host, *name, loss)))
        return use_extension(net, net->custom_loss, name);
    net->loss =
        *name ? find_name(*name, cmlp_builtin_loss) : default_loss(net->engine->losses, output);
    if (net->loss < 0) return CMLP_BAD_LOSS;
    const loss_info *loss = &net->engine->losses[net->loss];
    *name = loss->name;
    return loss->needs & ~output || loss->refuses & output ? CMLP_UNSUITED_LOSS : CMLP_OK;
}

static cmlp_status adopt_optimizer(cmlp_network *net) {
    cmlp_config *c = &net->config;
    network_optimizer *o = &net->optimizer;
    o->config = c, o->layers = net->layers;
    TRY(cmlp_check_settings(cmlp_optimizer_settings(c->optimizer), c));
    TRY(cmlp_adopt_optimizer(o, net->engine->optimizers,
                             FIND_EXTENSION(&c->host, c->optimizer, optimizer)));
    const bool is_plain =
        net->is_all_dense && !net->custom_loss && !c->weight_decay && !c->clip_norm;
    if (steps_alone(o) && !is_plain) return CMLP_UNSUITED_KALMAN;
    return o->extension ? use_extension(net, o->extension, &c->optimizer) : CMLP_OK;
}

/* Whether a scale on the inputs reaches weights that can take it up. */
static bool folds_scale(const network_layer *layer) {
    while (layer->folding == PASSES_SCALE && layer->traits & IDENTITY && !layer->drops) layer++;
    return layer->folding == ABSORBS_SCALE;
}

/* Automatic scaling needs an optimizer whose steps do not depend on the data's units, and weights
 * that it can be folded into. */
static cmlp_status adopt_scalers(cmlp_network *net) {
    const cmlp_config *c = &net->config;
    const bool automatic = net->optimizer.info->suits_scaling, foldable = folds_scale(net->layers);
    const network_layer *first = net->first_weighted, *last = net->last;
    column_scaler *inputs = &net->input_scaler, *targets = &net->target_scaler;
    inputs->kind =
        c->scale != CMLP_SCALE_AUTO || (automatic && foldable) ? c->scale : CMLP_SCALE_NONE;
    inputs->is_stepwise = inputs->kind == CMLP_SCALE_AUTO;
    inputs->reals = targets->reals = net->reals;
    inputs->is_padded = first->settings->same_padding;
    inputs->columns = inputs->channels = c->inputs;
    if (inputs->is_stepwise && net->layers->kind != DENSE_KIND)
        inputs->channels = net->layers->in.channels;

    targets->kind = c->scale_targets == true ? CMLP_SCALE_STANDARD : CMLP_SCALE_NONE;
    if (c->scale_targets == CMLP_AUTO && automatic && last->traits & (IDENTITY | RECTIFIER | COUNT))
        targets->kind = CMLP_SCALE_AUTO;
    targets->is_stepwise = targets->kind == CMLP_SCALE_AUTO || (targets->kind && c->adaptive);
    targets->link = !targets->kind || last->traits & IDENTITY ? NO_LINK
                    : last->traits & COUNT                    ? LOG_LINK
                    : last->traits & POSITIVE                 ? SOFTPLUS_LINK
                                                              : PLAIN_LINK;
    targets->of_targets = true;
    inputs->window = targets->window = c->scale_window;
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

cmlp_status cmlp_create_shell(const cmlp_config *config, cmlp_network **network) {
    cmlp_network *net = *network = cmlp_allocate(&config->host, sizeof *net);
    if (!net) return CMLP_OUT_OF_MEMORY;
    const cmlp_config *c = memcpy(&net->config, config, sizeof *config);
    TRY(cmlp_check_settings(cmlp_network_settings, c));
    if (c->replay_window && !c->replay) return CMLP_BAD_REPLAY;
    if (c->bfloat16 && c->dtype != CMLP_FLOAT32) return CMLP_BAD_DTYPE;
    TRY(cmlp_choose_engine(c->dtype, &net->engine));
    net->reals = net->engine->matrices->reals;
    net->uses_bfloat16 = c->bfloat16 && net->engine->has_bfloat16 && cmlp_cpu_has_bfloat16();
    TRY(adopt_extensions(net));
    TRY(adopt_layers(net));
    TRY(adopt_loss(net));
    TRY(adopt_loss_parameters(net));
    TRY(adopt_optimizer(net));
    return adopt_scalers(net);
}
