/* The memory of the layers and scalers, and how it grows. Room at least doubles when it runs out,
 * so adding inputs or outputs one at a time costs a constant amount for each new weight. */
#include <string.h>

#include "float_mode.h"
#include "rate.h"

static size_t padded(const cmlp_network *net, size_t n) {
    size_t lanes = net->engine->lanes;
    return (n + lanes - 1) / lanes * lanes;
}

static size_t room_for(size_t needed, size_t present) {
    return needed <= present ? present : needed > 2 * present ? needed : 2 * present;
}

/* Rows a multiple of 1 KB apart would compete for a few cache sets, so they get a line more. */
static size_t stride_for(const cmlp_network *net, size_t width) {
    size_t bytes = net->engine->real_bytes;
    return width * bytes % 1024 ? width : width + 64 / bytes;
}

static void copy_layer(const cmlp_network *net, dense_layer *to, const dense_layer *from) {
    size_t bytes = net->engine->real_bytes;
    for (size_t slot = 0; slot <= net->slots; slot++)
        for (size_t row = 0; row <= from->inputs; row++)
            memcpy((char *)to->values + (slot * to->slot + row * to->stride) * bytes,
                   (char *)from->values + (slot * from->slot + row * from->stride) * bytes,
                   from->width * bytes);
    memcpy(to->stamps, from->stamps, from->inputs * sizeof *to->stamps);
}

/* Changes nothing that can be seen from outside. */
static cmlp_status make_room_in_layer(cmlp_network *net, dense_layer *layer, size_t inputs,
                                      size_t units) {
    if (inputs <= layer->capacity && units <= layer->stride) return CMLP_OK;
    dense_layer roomy = *layer;
    roomy.capacity = room_for(inputs, layer->capacity);
    roomy.stride = stride_for(net, room_for(padded(net, units), layer->stride));
    uint64_t slot = (uint64_t)(1 + roomy.capacity) * roomy.stride;
    uint64_t value_bytes = slot * (1 + net->slots) * net->engine->real_bytes;
    roomy.values =
        cmlp_allocate(&net->config.host, value_bytes + roomy.capacity * sizeof *roomy.stamps);
    if (!roomy.values) return CMLP_OUT_OF_MEMORY;
    roomy.slot = (size_t)slot;
    roomy.stamps = (void *)((char *)roomy.values + value_bytes);
    if (layer->values) copy_layer(net, &roomy, layer);
    cmlp_release(&net->config.host, layer->values);
    *layer = roomy;
    net->layout++;
    return CMLP_OK;
}

static cmlp_status make_room_in_scaler(cmlp_network *net, column_scaler *scaler, size_t columns) {
    if (!scaler->kind || columns <= scaler->capacity) return CMLP_OK;
    column_scaler roomy = *scaler;
    size_t n = roomy.capacity = room_for(padded(net, columns), scaler->capacity),
           bytes = net->engine->real_bytes;
    roomy.statistics =
        cmlp_allocate(&net->config.host, (uint64_t)n * 2 * (STATS * sizeof(double) + bytes));
    if (!roomy.statistics) return CMLP_OUT_OF_MEMORY;
    roomy.backup = roomy.statistics + STATS * n;
    roomy.shift = roomy.backup + STATS * n;
    roomy.factor = (char *)roomy.shift + n * bytes;
    for (size_t k = 0; scaler->statistics && k < STATS; k++)
        memcpy(roomy.statistics + k * n, scaler->statistics + k * scaler->capacity,
               scaler->columns * sizeof(double));
    cmlp_release(&net->config.host, scaler->statistics);
    *scaler = roomy;
    uint64_t mode = start_flushing();
    net->engine->derive_scale(scaler, 0, n);
    set_float_mode(mode);
    return CMLP_OK;
}

static void derive_sizes(cmlp_network *net) {
    net->parameters = 0;
    for (dense_layer *layer = net->layers; layer <= last_layer(net); layer++) {
        layer->width = padded(net, layer->units);
        net->parameters += (1 + layer->inputs) * layer->units;
    }
    estimate_curvature(net);
}

void cmlp_derive_state(cmlp_network *net) {
    uint64_t mode = start_flushing();
    net->engine->prepare_sgd(net);
    if (net->input_scaler.kind)
        net->engine->derive_scale(&net->input_scaler, 0, net->input_scaler.capacity);
    if (net->target_scaler.kind)
        net->engine->derive_scale(&net->target_scaler, 0, net->target_scaler.capacity);
    set_float_mode(mode);
}

void cmlp_empty_scaler(cmlp_network *net, column_scaler *scaler) {
    if (!scaler->kind) return;
    memset(scaler->statistics, 0, STATS * scaler->capacity * sizeof *scaler->statistics);
    scaler->state = CMLP_EMPTY;
    cmlp_derive_state(net);
}

cmlp_status cmlp_allocate_storage(cmlp_network *net) {
    derive_sizes(net);
    for (dense_layer *layer = net->layers; layer <= last_layer(net); layer++)
        TRY(make_room_in_layer(net, layer, layer->inputs, layer->units));
    TRY(make_room_in_scaler(net, &net->input_scaler, net->input_scaler.columns));
    TRY(make_room_in_scaler(net, &net->target_scaler, net->target_scaler.columns));
    net->sgd = cmlp_allocate(&net->config.host, net->engine->sgd_bytes);
    return net->sgd ? cmlp_create_workspace(net, &net->workspace) : CMLP_OUT_OF_MEMORY;
}

cmlp_status cmlp_allocate_backlog(cmlp_network *net) {
    size_t x_stride = stride_for(net, padded(net, net->config.inputs)),
           bytes = net->engine->real_bytes;
    uint64_t x_bytes = (uint64_t)BACKLOG_STEPS * x_stride * bytes;
    uint64_t d_bytes = (uint64_t)BACKLOG_STEPS * net->layers->width * bytes;
    char *memory =
        cmlp_allocate(&net->config.host, x_bytes + d_bytes + x_stride * sizeof(uint32_t));
    if (!memory) return CMLP_OUT_OF_MEMORY;
    net->backlog = (gradient_backlog){.count = net->backlog.count,
                                      .inputs = memory,
                                      .deltas = memory + x_bytes,
                                      .steps = (void *)(memory + x_bytes + d_bytes),
                                      .x_stride = x_stride};
    return CMLP_OK;
}

/* Its shape is about to change. It is allocated again when next needed. */
static void drop_backlog(cmlp_network *net) {
    uint64_t mode = start_flushing();
    if (net->backlog.count) net->engine->settle(net);
    set_float_mode(mode);
    cmlp_release(&net->config.host, net->backlog.inputs);
    net->backlog = (gradient_backlog){0};
}

void cmlp_release_storage(cmlp_network *net) {
    const cmlp_host *host = &net->config.host;
    for (size_t l = 0; l < net->depth; l++) cmlp_release(host, net->layers[l].values);
    cmlp_release(host, net->input_scaler.statistics);
    cmlp_release(host, net->target_scaler.statistics);
    cmlp_release(host, net->sgd);
    cmlp_release(host, net->backlog.inputs);
    cmlp_destroy_workspace(net->workspace);
}

/* The new columns may have been padding, whose zeros were observed along with the rest. A frozen
 * scaler runs again, or it would never scale them. */
static void add_columns(column_scaler *scaler, size_t columns) {
    for (size_t k = 0; scaler->kind && k < STATS; k++)
        memset(scaler->statistics + k * scaler->capacity + scaler->columns, 0,
               (columns - scaler->columns) * sizeof(double));
    if (columns > scaler->columns && scaler->state == CMLP_FROZEN) scaler->state = CMLP_RUNNING;
    scaler->columns = columns;
}

static cmlp_status check_grown_sizes(cmlp_network *net, size_t inputs, size_t outputs) {
    size_t *described = &net->described_layers[net->depth - 1].units, present = *described;
    *described = outputs;
    cmlp_status status = cmlp_check_sizes(inputs, net->described_layers, net->depth);
    *described = present;
    return status;
}

cmlp_status cmlp_grow(cmlp_network *net, size_t more_inputs, size_t more_outputs) {
    if (more_inputs > CMLP_MAX_UNITS || more_outputs > CMLP_MAX_UNITS) return CMLP_TOO_LARGE;
    dense_layer *first = net->layers, *last = last_layer(net);
    size_t inputs = first->inputs + more_inputs, outputs = last->units + more_outputs;
    TRY(check_grown_sizes(net, inputs, outputs));
    TRY(make_room_in_layer(net, first, inputs, first->units));
    TRY(make_room_in_layer(net, last, last->inputs, outputs));
    TRY(make_room_in_scaler(net, &net->input_scaler, inputs));
    TRY(make_room_in_scaler(net, &net->target_scaler, outputs));

    if (more_inputs || (more_outputs && first == last)) drop_backlog(net);
    for (size_t i = first->inputs; i < inputs; i++) first->stamps[i] = first->clock;
    net->config.inputs = first->inputs = inputs;
    net->described_layers[net->depth - 1].units = last->units = outputs;
    add_columns(&net->input_scaler, inputs);
    add_columns(&net->target_scaler, outputs);
    derive_sizes(net);
    return CMLP_OK;
}
