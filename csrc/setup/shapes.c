/* The shapes of the layers, each of which follows from the one before. */
#include "setup.h"

/* In double, which cannot overflow. */
static double size_of(image_shape shape) {
    return (double)shape.height * (double)shape.width * (double)shape.channels;
}

static cmlp_status plan_input(const cmlp_config *config, image_shape *shape) {
    if (!config->inputs || !config->layers || !config->layer_count) return CMLP_BAD_SIZES;
    if (config->layer_count > CMLP_MAX_LAYERS || config->inputs > CMLP_MAX_UNITS)
        return CMLP_TOO_LARGE;
    const size_t height = config->height ? config->height : 1,
                 width = config->width ? config->width : 1;
    *shape = (image_shape){height, width, config->inputs / height / width};
    return size_of(*shape) == (double)config->inputs ? CMLP_OK : CMLP_BAD_SIZES;
}

/* A user's kind comes after those that have names. */
static cmlp_status find_kind(const cmlp_config *config, const cmlp_engine *engine,
                             network_layer *layer) {
    const char *name = layer->settings->kind;
    layer->extension = FIND_EXTENSION(&config->host, name, forward);
    for (layer->kind = 0; name && engine->layer_name((size_t)layer->kind); layer->kind++)
        if (!layer->extension && same_name(name, engine->layer_name((size_t)layer->kind)))
            return CMLP_OK;
    return !name || layer->extension ? CMLP_OK : CMLP_BAD_LAYER;
}

static cmlp_status plan_layer(const cmlp_config *config, const cmlp_engine *engine,
                              network_layer *layer) {
    TRY(find_kind(config, engine, layer));
    TRY(cmlp_check_settings(cmlp_layer_settings, layer->settings));
    layer->inputs = (size_t)size_of(layer->in);
    if (!engine->plan_layer(layer) || size_of(layer->out) == 0)
        return layer->kind == DENSE_KIND ? CMLP_BAD_SIZES : CMLP_BAD_LAYER;
    if (size_of(layer->out) > CMLP_MAX_UNITS) return CMLP_TOO_LARGE;
    layer->outputs = (size_t)size_of(layer->out);
    return CMLP_OK;
}

cmlp_status cmlp_plan_layers(const cmlp_config *config, const cmlp_engine *engine,
                             network_layer *layers, cmlp_layer_shape *shapes) {
    image_shape shape;
    uint64_t parameters = 0;
    TRY(plan_input(config, &shape));
    for (size_t l = 0; l < config->layer_count; l++) {
        network_layer layer = {.settings = (cmlp_layer *)&config->layers[l], .in = shape};
        TRY(plan_layer(config, engine, &layer));
        const matrix *m = &layer.parameters;
        if ((parameters += (uint64_t)(1 + m->inputs) * m->units) > CMLP_MAX_PARAMETERS)
            return CMLP_TOO_LARGE;
        if (l + 1 == config->layer_count && layer.kind != DENSE_KIND) return CMLP_BAD_LAYER;
        shape = layer.out;
        if (layers) layers[l] = layer;
        if (shapes)
            shapes[l] =
                (cmlp_layer_shape){shape.height, shape.width, shape.channels, m->units, m->inputs};
    }
    return CMLP_OK;
}

cmlp_status cmlp_get_shapes(const cmlp_config *config, cmlp_layer_shape *shapes) {
    if (!config || !shapes) return CMLP_BAD_ARGUMENT;
    memset(shapes, 0, config->layer_count * sizeof *shapes);
    const cmlp_engine *engine;
    TRY(cmlp_choose_engine(CMLP_FLOAT32, &engine));
    return cmlp_plan_layers(config, engine, NULL, shapes);
}
