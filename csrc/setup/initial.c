/* The initial parameters. docs/maths.md gives the reasons. */
#include "../base/random.h"
#include "setup.h"

#define BIAS_SPREAD 0.7      /* beyond the first weights' bound */
#define OUTPUT_SHARE 0.5     /* of the bound that would keep its inputs' size */
#define REGRESSION_SHARE 0.2 /* in its place: scaled targets are best begun near their mean */
#define SIGMOID_GAIN 3       /* for a slope of a quarter */

/* Weights and biases are uniform within +- these. */
typedef struct {
    double weight, bias;
} initial_bounds;

static initial_bounds bounds_for(const cmlp_network *net, const network_layer *layer) {
    const matrix *m = &layer->parameters;
    const double fan_in = (double)m->inputs,
                 area = layer->kind == DENSE_KIND ? 1 : fan_in / (double)layer->in.channels;
    const double he = sqrt(6 / fan_in), glorot = sqrt(6 / (fan_in + area * (double)m->units));
    switch (net->config.init) {
    case CMLP_INIT_FAN_IN: return (initial_bounds){1 / sqrt(fan_in), 1 / sqrt(fan_in)};
    case CMLP_INIT_GLOROT: return (initial_bounds){glorot, 0};
    case CMLP_INIT_HE: return (initial_bounds){he, 0};
    default: break;
    }
    const double level = sqrt(3 / fan_in);
    if (layer->traits & COUNT) return (initial_bounds){0, 0}; /* exp of raw inputs would overflow */
    if (layer == net->last && net->target_scaler.kind)
        return (initial_bounds){REGRESSION_SHARE * level, 0};
    if (layer == net->last) return (initial_bounds){OUTPUT_SHARE * level, 0};
    const double bound = layer->traits & RECTIFIER     ? he
                         : layer->traits & PROBABILITY ? SIGMOID_GAIN * level
                                                       : level;
    if (layer != net->layers || layer->kind != DENSE_KIND) return (initial_bounds){bound, 0};
    const double first = bound / sqrt(sqrt(fan_in));
    return (initial_bounds){first, first + BIAS_SPREAD};
}

static void draw(const cmlp_network *net, network_layer *layer, uint64_t stream) {
    const initial_bounds within = bounds_for(net, layer);
    const matrix m = layer->parameters;
    for (size_t row = within.bias > 0 ? 0 : 1; row <= m.inputs; row++)
        for (size_t j = 0; j < m.units; j++) {
            const double share = 2 * random_fraction(stream, (uint64_t)row * m.units + j) - 1;
            set_initial(&m, row, j, share * (row ? within.weight : within.bias));
        }
}

static cmlp_status copy_given(const cmlp_network *net, network_layer *layer, const double *given) {
    const matrix *m = &layer->parameters;
    for (size_t j = 0; j < m->units; j++) set_initial(m, 0, j, given ? given[j] : j < layer->ones);
    return can_decay(&net->optimizer, net->engine->matrices->largest_weight(m),
                     net->config.weight_decay)
               ? CMLP_OK
               : CMLP_PARAMETER_NOT_FINITE;
}

cmlp_status cmlp_initialise(cmlp_network *net, const cmlp_layer *given) {
    for (size_t l = 0; l < net->depth; l++) {
        network_layer *layer = &net->layers[l];
        if (layer->parameters.inputs)
            draw(net, layer, random_stream(net->config.seed, FOR_WEIGHTS, l));
        else if (layer->parameters.units)
            TRY(copy_given(net, layer, given[l].initial));
    }
    return CMLP_OK;
}
