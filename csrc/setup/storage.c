/* A network's memory, and how it grows. */
#include "../platform/float_mode.h"
#include "setup.h"

/* For a matrix of this size. Changes nothing that can be seen from outside. */
static cmlp_status make_room(cmlp_network *net, network_layer *layer, size_t inputs, size_t units) {
    const size_t outputs = layer->kind == DENSE_KIND ? units : layer->outputs;
    if (outputs > layer->output_room) net->layout++;
    layer->output_room = room_for(round_up(outputs, net->reals.lanes), layer->output_room);
    if (!units) return CMLP_OK;
    TRY(cmlp_make_room_for_state(&net->optimizer, (size_t)(layer - net->layers), inputs, units));
    return cmlp_make_room_in_matrix(&layer->parameters, &net->config.host, inputs, units,
                                    &net->layout);
}

static cmlp_status make_room_in_scalers(cmlp_network *net, size_t inputs, size_t outputs) {
    TRY(cmlp_make_room_in_scaler(&net->input_scaler, &net->config.host, inputs, &net->layout));
    return cmlp_make_room_in_scaler(&net->target_scaler, &net->config.host, outputs, &net->layout);
}

static void count_sizes(cmlp_network *net) {
    net->parameters = net->work = 0;
    FOR_EACH_LAYER(layer, net) {
        net->parameters += matrix_size(&layer->parameters);
        net->work += layer->work;
    }
}

cmlp_status cmlp_arrange_storage(cmlp_network *net) {
    FOR_EACH_LAYER(layer, net) {
        matrix *m = &layer->parameters;
        m->is_dense = layer->kind == DENSE_KIND;
        TRY(make_room(net, layer, m->inputs, m->units));
    }
    return CMLP_OK;
}

/* Whether a layer's outputs are often 0, and then pass no gradient down: those of a ReLU, also
 * after pooling. */
static bool has_idle_zeros(const cmlp_network *net, const network_layer *layer) {
    while (layer > net->layers && layer->passes_zeros && layer->traits & IDENTITY) layer--;
    return layer->traits & FLAT_AT_ZERO;
}

cmlp_status cmlp_allocate_storage(cmlp_network *net, bool all_by_input) {
    network_optimizer *o = &net->optimizer;
    const matrix_kernels *kernels = net->engine->matrices;
    if (!(o->states = cmlp_allocate(&net->config.host, net->depth * sizeof *o->states)) ||
        (o->info->steps_by_sgd &&
         !(o->sgd = cmlp_allocate(&net->config.host, kernels->lag_table_bytes))))
        return CMLP_OUT_OF_MEMORY;
    FOR_EACH_LAYER(layer, net) {
        matrix *m = &layer->parameters;
        m->kernels = kernels, m->slots = o->slots, m->sgd = o->sgd,
        m->is_steady = net->config.steady;
        m->is_first = layer == net->layers && layer->kind == DENSE_KIND;
        m->meets_zeros =
            m->is_first || (layer->kind == DENSE_KIND && has_idle_zeros(net, layer - 1));
        if (all_by_input) TRY(make_room(net, layer, m->inputs, m->units));
    }
    if (!all_by_input) TRY(cmlp_arrange_storage(net));
    count_sizes(net);
    TRY(make_room_in_scalers(net, net->config.inputs, net->last->outputs));
    return cmlp_create_workspace(net, &net->workspace);
}

void cmlp_derive_state(cmlp_network *net) {
    network_optimizer *o = &net->optimizer;
    uint64_t mode = start_flushing();
    cmlp_derive_rate(o);
    if (o->info->prepare) o->info->prepare(o);
    column_scaler *scalers[] = {&net->input_scaler, &net->target_scaler};
    for (size_t i = 0; i < 2; i++)
        if (scalers[i]->kind && !scalers[i]->is_stepwise)
            net->engine->derive_scale(scalers[i], 0, scalers[i]->capacity);
    set_float_mode(mode);
}

/* What the weights have learned is in the units that they were given. */
cmlp_status cmlp_make_adaptive(cmlp_network *net) {
    cmlp_config *config = &net->config;
    TRY(cmlp_become_adaptive(&net->optimizer, net->engine->optimizers));
    if (config->scale == CMLP_SCALE_AUTO) config->scale = CMLP_SCALE_NONE;
    if (config->scale_targets == CMLP_AUTO) config->scale_targets = false;
    column_scaler *targets = &net->target_scaler;
    if ((targets->is_stepwise = targets->kind)) cmlp_make_stepwise(targets);
    net->layout++;
    cmlp_derive_state(net);
    return CMLP_OK;
}

void cmlp_destroy(cmlp_network *net) {
    if (!net) return;
    const cmlp_host host = net->config.host;
    for (size_t l = 0; l < net->depth; l++) cmlp_release_matrix(&net->layers[l].parameters, &host);
    cmlp_release_optimizer(&net->optimizer);
    cmlp_release_replay(net);
    cmlp_destroy_workspace(net->workspace);
    void *own[] = {net->input_scaler.statistics,
                   net->target_scaler.statistics,
                   net->feature_names.at,
                   net->assigning.at,
                   net->layers,
                   net->described_layers,
                   net->extensions,
                   net->loss_parameters,
                   net};
    for (size_t i = 0; i < sizeof own / sizeof *own; i++) cmlp_release(&host, own[i]);
}

void cmlp_replace(cmlp_network *net, cmlp_network *replacement) {
    cmlp_network old = *net;
    *net = *replacement;
    net->workspace = old.workspace;
    net->layout = old.layout + 1;
    old.workspace = replacement->workspace;
    *replacement = old;
    net->optimizer.config = &net->config, replacement->optimizer.config = &replacement->config;
    cmlp_destroy(replacement);
}

/* ---- Growing ---- */

static cmlp_status check_grown_sizes(cmlp_network *net, size_t inputs, size_t outputs) {
    cmlp_config grown = net->config;
    size_t *described = &net->last->settings->units, present = *described;
    grown.inputs = inputs, *described = outputs;
    cmlp_status status = cmlp_plan_layers(&grown, net->engine, NULL, NULL);
    *described = present;
    return status;
}

static void resize_dense_layer(cmlp_network *net, network_layer *layer, size_t inputs,
                               size_t units) {
    cmlp_resize_matrix(&layer->parameters, &net->config.host, inputs, units);
    if (inputs != layer->inputs) layer->inputs = layer->in.channels = inputs;
    layer->outputs = layer->settings->units = units;
    net->engine->plan_layer(layer);
}

cmlp_status cmlp_grow(cmlp_network *net, size_t more_inputs, size_t more_outputs) {
    if (more_inputs > CMLP_MAX_UNITS || more_outputs > CMLP_MAX_UNITS) return CMLP_TOO_LARGE;
    network_layer *first = net->layers, *last = net->last;
    if (more_inputs && (first->kind != DENSE_KIND || first->in.channels != first->inputs))
        return CMLP_NEEDS_DENSE;
    if (more_outputs && net->config.loss_parameter_count > 1) return CMLP_BAD_LOSS_PARAMETERS;
    const size_t inputs = first->inputs + more_inputs, outputs = last->outputs + more_outputs;
    TRY(check_grown_sizes(net, inputs, outputs));
    TRY(make_room_in_scalers(net, inputs, outputs));
    if (more_inputs) TRY(make_room(net, first, inputs, first->outputs));
    TRY(make_room(net, last, last->inputs, outputs));

    if (more_inputs) resize_dense_layer(net, first, inputs, first->outputs);
    resize_dense_layer(net, last, last->inputs, outputs);
    net->config.inputs = inputs;
    cmlp_add_columns(&net->input_scaler, inputs);
    cmlp_add_columns(&net->target_scaler, outputs);
    count_sizes(net);
    return CMLP_OK;
}
