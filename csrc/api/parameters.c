/* Reading, assigning and blending the parameters. */
#include "../platform/float_mode.h"
#include "centre.h"

static size_t bytes_of(cmlp_type type) {
    return type == CMLP_FLOAT32 ? sizeof(float) : sizeof(double);
}

static void read_slot(const cmlp_network *net, size_t slot, char *flat) {
    uint64_t mode = start_flushing();
    FOR_EACH_LAYER(layer, net) {
        if (layer->parameters.units)
            net->engine->matrices->read_slot(&layer->parameters, slot, flat);
        flat += matrix_size(&layer->parameters) * net->reals.bytes;
    }
    set_float_mode(mode);
}

cmlp_status cmlp_get_optimizer_slot(const cmlp_network *net, size_t slot, void *flat) {
    if (slot >= net->optimizer.slots) return CMLP_BAD_ARGUMENT;
    read_slot(net, 1 + slot, flat);
    return CMLP_OK;
}

static bool is_beside_a_scaler(const cmlp_network *net, const network_layer *layer) {
    return layer == net->first_weighted || layer == net->last;
}

/* In place, from the back, so that no float is overwritten before it is read. */
static void widen(char *values, size_t count) {
    while (count--) {
        float narrow;
        memcpy(&narrow, values + count * sizeof narrow, sizeof narrow);
        memcpy(values + count * sizeof(double), &(double){narrow}, sizeof(double));
    }
}

static void get_parameters(const cmlp_network *net, char *flat, cmlp_type type) {
    read_slot(net, 0, flat);
    if (type != net->config.dtype) widen(flat, net->parameters);
    if (!cmlp_hides_scaling(net)) return;
    FOR_EACH_LAYER(layer, net) {
        for (size_t j = 0; is_beside_a_scaler(net, layer) && j < layer->parameters.units; j++)
            cmlp_convert_unit(net, layer, j, flat, type, flat, type, true);
        flat += matrix_size(&layer->parameters) * bytes_of(type);
    }
}

void cmlp_get_parameters(const cmlp_network *net, void *flat) {
    get_parameters(net, flat, net->config.dtype);
}
void cmlp_get_parameters_f64(const cmlp_network *net, double *flat) {
    get_parameters(net, (char *)flat, CMLP_FLOAT64);
}

/* ---- Assigning ---- */

typedef struct {
    const char *given, *shown; /* flat, in the user's units: the new parameters and the present */
    cmlp_type type;            /* of both */
    char *stored;              /* flat reals: the present ones, which become the new */
    bool changes_first, changes_last;
} assignment;

/* A unit that is assigned what it shows stays exactly as it is: turning its parameters into the
 * user's units and back would round them. */
static void convert_changed_units(const cmlp_network *net, assignment *a) {
    const size_t bytes = bytes_of(a->type);
    size_t start = 0;
    FOR_EACH_LAYER(layer, net) {
        const size_t n = layer->parameters.inputs, units = layer->parameters.units;
        const char *given = a->given + start * bytes, *shown = a->shown + start * bytes;
        for (size_t j = 0; j < units; j++) {
            const bool weights_differ =
                memcmp(given + j * n * bytes, shown + j * n * bytes, n * bytes);
            const size_t bias = (n * units + j) * bytes;
            if (!weights_differ && !memcmp(given + bias, shown + bias, bytes)) continue;
            a->changes_first |= weights_differ && layer == net->first_weighted;
            a->changes_last |= layer == net->last;
            cmlp_convert_unit(net, layer, j, given, a->type, a->stored + start * net->reals.bytes,
                              net->config.dtype, false);
        }
        start += matrix_size(&layer->parameters);
    }
}

static cmlp_status write_parameters(cmlp_network *net, const char *stored) {
    const cmlp_config *config = &net->config;
    if (!can_decay(&net->optimizer, net->engine->matrices->largest_real(stored, net->parameters),
                   config->weight_decay)) {
        size_t i = 0; /* nor can NaN or infinity */
        while (can_decay(&net->optimizer, fabs(element(stored, config->dtype, i)),
                         config->weight_decay))
            i++;
        net->workspace->fault = (cmlp_fault){0, i, element(stored, config->dtype, i)};
        return CMLP_PARAMETER_NOT_FINITE;
    }
    uint64_t mode = start_flushing();
    FOR_EACH_LAYER(layer, net) {
        if (layer->parameters.units) net->engine->matrices->assign(&layer->parameters, stored);
        stored += matrix_size(&layer->parameters) * net->reals.bytes;
    }
    set_float_mode(mode);
    return CMLP_OK;
}

static bool is_yet_to_be_assigned(const column_scaler *scaler) {
    return scaler->kind == CMLP_SCALE_AUTO && scaler->origin == DRAWN;
}

static void note_assigned(column_scaler *scaler, bool assigned) {
    if (assigned && is_yet_to_be_assigned(scaler)) scaler->origin = ASSIGNED;
}

/* Assigns float64 parameters again, under any shifts that they call for. `memory` is a->shown. */
static void keep_digits(cmlp_network *net, assignment *a, char *memory) {
    cmlp_centre_on_parameters(net, (const double *)a->given, (double *)memory);
    get_parameters(net, memory, a->type);
    convert_changed_units(net, a);
    write_parameters(net, a->stored);
}

static cmlp_status set_parameters(cmlp_network *net, const void *flat, cmlp_type type) {
    if (type == net->config.dtype && !cmlp_hides_scaling(net) &&
        !is_yet_to_be_assigned(&net->input_scaler) && !is_yet_to_be_assigned(&net->target_scaler))
        return write_parameters(net, flat);
    const uint64_t shown_bytes = (uint64_t)net->parameters * bytes_of(type);
    const uint64_t bytes = shown_bytes + (uint64_t)net->parameters * net->reals.bytes;
    char *memory =
        bytes <= net->assigning.room ? net->assigning.at : cmlp_allocate(&net->config.host, bytes);
    if (!memory) return CMLP_OUT_OF_MEMORY;
    assignment a = {flat, memory, type, memory + shown_bytes, false, false};
    get_parameters(net, memory, type);
    read_slot(net, 0, a.stored);
    convert_changed_units(net, &a);
    const cmlp_status status = write_parameters(net, a.stored);
    if (!status && type != net->config.dtype) keep_digits(net, &a, memory);
    note_assigned(&net->input_scaler, !status && a.changes_first);
    note_assigned(&net->target_scaler, !status && a.changes_last);
    if (memory != net->assigning.at) cmlp_release(&net->config.host, memory);
    return status;
}

cmlp_status cmlp_set_parameters(cmlp_network *net, const void *flat) {
    return set_parameters(net, flat, net->config.dtype);
}

cmlp_status cmlp_set_parameters_f64(cmlp_network *net, const double *flat) {
    return set_parameters(net, flat, CMLP_FLOAT64);
}

/* ---- Blending two networks ---- */

static bool are_alike(const cmlp_network *a, const cmlp_network *b) {
    bool alike = a->engine == b->engine && a->depth == b->depth &&
                 !memcmp(&a->layers->in, &b->layers->in, sizeof a->layers->in);
    for (size_t l = 0; alike && l < a->depth; l++) {
        const network_layer *x = &a->layers[l], *y = &b->layers[l];
        alike = !strcmp(x->settings->kind, y->settings->kind) &&
                !strcmp(x->settings->activation, y->settings->activation) &&
                !memcmp(&x->out, &y->out, sizeof x->out) &&
                !memcmp(x->settings->kernel, y->settings->kernel, sizeof x->settings->kernel) &&
                x->parameters.inputs == y->parameters.inputs &&
                x->parameters.units == y->parameters.units;
    }
    return alike;
}

/* A named scaler has a scale for each pixel, which a convolution's shared weights cannot take up.
 */
static bool can_be_folded(const cmlp_network *net) {
    return net->layers->kind == DENSE_KIND || !net->input_scaler.kind ||
           net->input_scaler.is_stepwise;
}

static size_t channels_of(const cmlp_network *net, bool targets) {
    if (targets) return net->last->outputs;
    return net->layers->kind == DENSE_KIND ? net->config.inputs : net->layers->in.channels;
}

/* Makes `net` compute, on values scaled by `to`, what it did on values scaled by `from`. Returns
 * whether the two differ; if not `moves`, it only tells that. */
static bool rescale(cmlp_network *net, bool targets, const column_scaler *from,
                    const column_scaler *to, bool moves) {
    const size_t channels = channels_of(net, targets);
    bool differ = false;
    for (size_t c = 0; (from->is_active || to->is_active) && c < channels; c++) {
        const affine a = cmlp_folded_scale(from, c), b = cmlp_folded_scale(to, c);
        if (a.shift == b.shift && a.factor == b.factor) continue;
        differ = true;
        if (moves) cmlp_undo_scale(net, targets, c, a, b);
    }
    return differ;
}

static bool are_of_a_kind(const column_scaler *a, const column_scaler *b) {
    return a->kind == b->kind && a->is_stepwise == b->is_stepwise;
}

/* The parameters are blended in the other's scale. The network then takes that scaler for its own
 * or, if it is of another kind, goes back to its own. */
cmlp_status cmlp_copy_from(cmlp_network *net, const cmlp_network *other, double share) {
    if (!net || !other || !(share >= 0 && share <= 1)) return CMLP_BAD_ARGUMENT;
    column_scaler *own[] = {&net->input_scaler, &net->target_scaler};
    const column_scaler *theirs[] = {&other->input_scaler, &other->target_scaler};
    const bool folds[] = {can_be_folded(net) && can_be_folded(other), true};
    if (!are_alike(net, other) || (!folds[0] && !are_of_a_kind(own[0], theirs[0])))
        return CMLP_UNLIKE_NETWORKS;
    if (net == other || share == 0) return CMLP_OK;
    uint64_t mode = start_flushing();
    bool differ[2];
    for (size_t i = 0; i < 2; i++)
        differ[i] = !folds[i] || rescale(net, i, own[i], theirs[i], share < 1);
    for (size_t l = 0; l < net->depth; l++)
        if (net->layers[l].parameters.units)
            net->engine->matrices->blend(&net->layers[l].parameters, &other->layers[l].parameters,
                                         share);
    for (size_t i = 0; i < 2; i++) {
        const bool adopts = are_of_a_kind(own[i], theirs[i]);
        if (adopts && own[i]->kind &&
            (differ[i] || own[i]->state != theirs[i]->state || share == 1))
            cmlp_copy_scaler(own[i], theirs[i]);
        if (!adopts) rescale(net, i, theirs[i], own[i], true), note_assigned(own[i], true);
    }
    set_float_mode(mode);
    return CMLP_OK;
}
