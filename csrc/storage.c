/* The memory of a network's layers, and how it grows. */
#include <string.h>

#include "network.h"

#define MOST_UNITS_BY_UNIT 32
#define WIDEST_VECTOR 16 /* so that a network has the same layout on every CPU */

static size_t vectors_for(size_t n) { return (n + WIDEST_VECTOR - 1) / WIDEST_VECTOR; }

/* Whichever layout has less padding. The first layer's inputs may be sparse, so it has no choice.
 */
static bool suits_by_unit(const cmlp_network *net, const network_layer *layer, size_t inputs,
                          size_t units) {
    return layer != net->layers && layer->kind == DENSE_KIND && units <= MOST_UNITS_BY_UNIT &&
           units < inputs && units * vectors_for(inputs) <= inputs * vectors_for(units);
}

cmlp_status cmlp_make_room_for_sums(cmlp_network *net, network_layer *layer, size_t inputs,
                                    size_t units) {
    optimizer_state *old = &layer->optimizer, roomy = *old;
    if (!units || (inputs <= old->input_room && units <= old->unit_room)) return CMLP_OK;
    const size_t bytes = net->engine->real_bytes, totals = whole_vectors(net, TOTALS);
    roomy.input_room = room_for(whole_vectors(net, inputs), old->input_room);
    roomy.unit_room = room_for(whole_vectors(net, units), old->unit_room);
    const size_t errors = layer == last_layer(net) ? roomy.unit_room : 0;
    roomy.totals =
        cmlp_allocate(&net->config.host,
                      ((uint64_t)totals + roomy.unit_room + errors + roomy.input_room) * bytes);
    if (!roomy.totals) return CMLP_OUT_OF_MEMORY;
    roomy.by_unit = (char *)roomy.totals + totals * bytes;
    roomy.last_errors = (char *)roomy.by_unit + roomy.unit_room * bytes;
    roomy.by_input = (char *)roomy.last_errors + errors * bytes;
    if (old->totals) {
        memcpy(roomy.totals, old->totals, (totals + old->unit_room) * bytes);
        memcpy(roomy.last_errors, old->last_errors, (errors ? old->unit_room : 0) * bytes);
        memcpy(roomy.by_input, old->by_input, old->input_room * bytes);
    }
    cmlp_release(&net->config.host, old->totals);
    *old = roomy;
    return CMLP_OK;
}

/* For a matrix of this size. Changes nothing that can be seen from outside. */
static cmlp_status make_room(cmlp_network *net, network_layer *layer, size_t inputs, size_t units,
                             bool by_unit) {
    const size_t outputs = layer->kind == DENSE_KIND ? units : layer->outputs;
    if (outputs > layer->output_room) net->layout++;
    layer->output_room = room_for(whole_vectors(net, outputs), layer->output_room);
    if (!units) return CMLP_OK;
    if (net->optimizer == ADAPTIVE_SGD) TRY(cmlp_make_room_for_sums(net, layer, inputs, units));
    return cmlp_make_room_in_matrix(net, &layer->parameters, inputs, units, by_unit);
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
        const matrix *m = &layer->parameters;
        TRY(make_room(net, layer, m->inputs, m->units,
                      suits_by_unit(net, layer, m->inputs, m->units)));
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
    if (!(net->sgd = cmlp_allocate(&net->config.host, net->engine->sgd_bytes)))
        return CMLP_OUT_OF_MEMORY;
    FOR_EACH_LAYER(layer, net) {
        matrix *m = &layer->parameters;
        const bool first = layer == net->layers, dense = layer->kind == DENSE_KIND;
        m->slots = net->slots, m->sgd = net->sgd;
        m->meets_zeros = dense && (first || has_idle_zeros(net, layer - 1));
        m->may_defer = dense && first && net->optimizer <= ADAPTIVE_SGD && !net->config.steady;
        layer->optimizer.beta1_power = layer->optimizer.beta2_power = 1;
        if (all_by_input) TRY(make_room(net, layer, m->inputs, m->units, false));
    }
    if (!all_by_input) TRY(cmlp_arrange_storage(net));
    count_sizes(net);
    TRY(cmlp_make_room_in_scaler(net, &net->input_scaler, net->input_scaler.columns));
    TRY(cmlp_make_room_in_scaler(net, &net->target_scaler, net->target_scaler.columns));
    return cmlp_create_workspace(net, &net->workspace);
}

void cmlp_release_storage(cmlp_network *net) {
    const cmlp_host *host = &net->config.host;
    for (size_t l = 0; l < net->depth; l++) {
        cmlp_release_matrix(host, &net->layers[l].parameters);
        cmlp_release(host, net->layers[l].optimizer.totals);
    }
    cmlp_release(host, net->input_scaler.statistics);
    cmlp_release(host, net->target_scaler.statistics);
    cmlp_release(host, net->sgd);
    cmlp_release_replay(net);
    cmlp_destroy_workspace(net->workspace);
}

/* ---- Growing ---- */

static cmlp_status check_grown_sizes(cmlp_network *net, size_t inputs, size_t outputs) {
    cmlp_config grown = net->config;
    size_t *described = &last_layer(net)->settings->units, present = *described;
    grown.inputs = inputs, *described = outputs;
    cmlp_status status = cmlp_plan_layers(&grown, net->engine, NULL, NULL);
    *described = present;
    return status;
}

static void resize_dense_layer(cmlp_network *net, network_layer *layer, size_t inputs,
                               size_t units) {
    cmlp_resize_matrix(net, &layer->parameters, inputs, units);
    if (inputs != layer->inputs) layer->inputs = layer->in.channels = inputs;
    layer->outputs = layer->settings->units = units;
    net->engine->plan_layer(layer);
}

cmlp_status cmlp_grow(cmlp_network *net, size_t more_inputs, size_t more_outputs) {
    if (more_inputs > CMLP_MAX_UNITS || more_outputs > CMLP_MAX_UNITS) return CMLP_TOO_LARGE;
    network_layer *first = net->layers, *last = last_layer(net);
    if (more_inputs && (first->kind != DENSE_KIND || first->in.channels != first->inputs))
        return CMLP_NEEDS_DENSE;
    const size_t inputs = first->inputs + more_inputs, outputs = last->outputs + more_outputs;
    TRY(check_grown_sizes(net, inputs, outputs));
    TRY(cmlp_make_room_in_scaler(net, &net->input_scaler, inputs));
    TRY(cmlp_make_room_in_scaler(net, &net->target_scaler, outputs));
    if (more_inputs) TRY(make_room(net, first, inputs, first->outputs, false));
    TRY(make_room(net, last, last->inputs, outputs,
                  suits_by_unit(net, last, last->inputs, outputs)));

    if (more_inputs) resize_dense_layer(net, first, inputs, first->outputs);
    resize_dense_layer(net, last, last->inputs, outputs);
    net->config.inputs = inputs;
    cmlp_add_columns(&net->input_scaler, inputs);
    cmlp_add_columns(&net->target_scaler, outputs);
    count_sizes(net);
    return CMLP_OK;
}
