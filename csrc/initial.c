/* The initial parameters. docs/maths.md gives the reasons. */
#include "network.h"
#include "random.h"

#define BIAS_SPREAD 0.7
#define OUTPUT_SHARE 0.15

/* Weights and biases are uniform within +- these. */
typedef struct {
    double weight, bias;
    bool mirrored; /* whether every second unit is the one before, negated */
} initial_bounds;

static initial_bounds bounds_for(const cmlp_network *net, const network_layer *layer) {
    const matrix *m = &layer->parameters;
    const double fan_in = (double)m->inputs,
                 area = layer->kind == DENSE_KIND ? 1 : fan_in / (double)layer->in.channels;
    const double he = sqrt(6 / fan_in), glorot = sqrt(6 / (fan_in + area * (double)m->units));
    switch (net->config.init) {
    case CMLP_INIT_FAN_IN: return (initial_bounds){1 / sqrt(fan_in), 1 / sqrt(fan_in), false};
    case CMLP_INIT_GLOROT: return (initial_bounds){glorot, 0, false};
    case CMLP_INIT_HE: return (initial_bounds){he, 0, false};
    default: break;
    }
    const bool rectifier = layer->traits & RECTIFIER;
    if (layer == last_layer(net))
        return (initial_bounds){OUTPUT_SHARE * sqrt(3 / fan_in), 0, false};
    if (layer != net->layers || layer->kind != DENSE_KIND)
        return (initial_bounds){rectifier ? he : glorot, 0, rectifier};
    const double bound = he / sqrt(sqrt(fan_in));
    return (initial_bounds){bound, bound + BIAS_SPREAD, rectifier};
}

static void draw(const cmlp_network *net, network_layer *layer, uint64_t stream) {
    const initial_bounds bounds = bounds_for(net, layer);
    const matrix m = layer->parameters;
    for (size_t row = bounds.bias > 0 ? 0 : 1; row <= m.inputs; row++) {
        double value = 0;
        for (size_t j = 0; j < m.units; j++) {
            const double bound = row ? bounds.weight : bounds.bias;
            value = bounds.mirrored && j % 2
                        ? -value
                        : bound * (2 * random_fraction(stream, (uint64_t)row * m.units + j) - 1);
            set_element(row ? m.weights : m.biases, net->config.dtype,
                        row ? weight_index(&m, row - 1, j) : j, value);
        }
    }
}

static cmlp_status copy_given(const cmlp_network *net, matrix *m, const double *given) {
    for (size_t j = 0; given && j < m->units; j++)
        set_element(m->biases, net->config.dtype, j, given[j]);
    return can_decay(&net->config, net->engine->largest_weight(m), net->config.weight_decay)
               ? CMLP_OK
               : CMLP_PARAMETER_NOT_FINITE;
}

cmlp_status cmlp_initialise(cmlp_network *net, const cmlp_layer *given) {
    for (size_t l = 0; l < net->depth; l++) {
        network_layer *layer = &net->layers[l];
        if (layer->parameters.inputs)
            draw(net, layer, random_stream(net->config.seed, FOR_WEIGHTS, l));
        else if (layer->parameters.units)
            TRY(copy_given(net, &layer->parameters, given[l].initial));
    }
    return CMLP_OK;
}

/* An exponential that starts at 1 would spend its first, large steps on reaching counts of 1000. */
bool cmlp_start_counts(cmlp_network *net, const request *call, size_t rows) {
    matrix *m = &last_layer(net)->parameters;
    const cmlp_type dtype = net->config.dtype;
    if (net->config.init != CMLP_INIT_AUTO || net->config.scale_targets != CMLP_AUTO ||
        net->frozen == net->depth || net->rate == 0)
        return false;
    for (size_t j = 0; j < m->units; j++)
        if (element(m->biases, dtype, j) != 0) return false;
    for (size_t j = 0; j < m->units; j++) {
        double total = 0, count = 0;
        for (size_t position = 0; position < rows; position++) {
            const size_t row = row_at(call->data, position);
            if (is_placeholder(call->data, row, j)) continue;
            total += fabs(dense_element(&call->data->y, row, j)), count++;
        }
        if (total > 0) set_element(m->biases, dtype, j, lesser(log(total / count), 80));
    }
    return true;
}
