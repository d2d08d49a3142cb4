/* Whether training could have led to a loaded state. The engine relies on all of this. */
#include <float.h>
#include <math.h>

#include "network.h"

#define LARGEST_RATE_IN_USE 1e12 /* a rate times its multiplier */

static bool is_fraction(double x) { return x >= 0 && x <= 1; }

static double real_at(const cmlp_network *net, const void *values, size_t i) {
    return net->config.dtype == CMLP_FLOAT32 ? ((const float *)values)[i]
                                             : ((const double *)values)[i];
}

static bool is_sound_layer(const cmlp_network *net, const dense_layer *layer) {
    bool may_lag = net->optimizer == OPTIMIZER_SGD &&
                   net->rate_in_use * net->config.weight_decay <= 1 &&
                   (layer == net->layers || layer[-1].traits & FLAT_AT_ZERO);
    bool sound = (may_lag || !layer->clock) && is_fraction(layer->beta1_power) &&
                 is_fraction(layer->beta2_power);
    for (size_t i = 0; i < layer->inputs; i++) sound &= layer->stamps[i] <= layer->clock;
    for (size_t i = 0; net->optimizer == OPTIMIZER_ADAM && i < layer->slot; i++)
        sound &= real_at(net, layer->values, 2 * layer->slot + i) >= 0; /* its root is taken */
    return sound;
}

static double largest(const cmlp_network *net, const void *values, size_t first, size_t count) {
    double size = 0;
    for (size_t i = first; i < first + count; i++) size = fmax(size, fabs(real_at(net, values, i)));
    return size;
}

static bool is_sound_backlog(const cmlp_network *net) {
    const gradient_backlog *backlog = &net->backlog;
    const dense_layer *first = net->layers;
    if (!backlog->count) return true;
    bool sound = net->slots == 1 && first->clock == backlog->count;
    for (size_t i = 0; i < first->inputs; i++) sound &= first->stamps[i] == 0;
    for (size_t j = 0; j < backlog->count; j++) {
        double x = largest(net, backlog->inputs, j * backlog->x_stride, first->inputs);
        double d = largest(net, backlog->deltas, j * first->width, first->units);
        sound &= (1 + x) * d * fmax(1, net->rate_in_use) <= 4 * largest_push(net->config.dtype);
    }
    return sound;
}

static bool is_sound_scaler(const cmlp_network *net, const column_scaler *scaler) {
    double limit = net->config.dtype == CMLP_FLOAT32 ? FLT_MAX * (1 + 1e-9) : DBL_MAX;
    bool sound = true;
    for (size_t k = 0; scaler->kind && k < STATS; k++)
        for (size_t i = 0; i < scaler->columns; i++) {
            double value = scaler->statistics[k * scaler->capacity + i];
            sound &= k == STAT_COUNT || k == STAT_VARIANCE ? value >= 0 : fabs(value) <= limit;
        }
    return sound;
}

bool cmlp_is_sound(const cmlp_network *net) {
    const curvature_tracker *curvature = &net->curvature;
    bool sound = net->rate_in_use >= 0 && net->rate_in_use <= LARGEST_RATE_IN_USE &&
                 cmlp_is_rate(net->multiplier) && curvature->count >= 0 &&
                 (!curvature->count || (curvature->mean >= 0.5 && curvature->level >= 0.5));
    for (size_t l = 0; l < net->depth; l++) sound &= is_sound_layer(net, &net->layers[l]);
    if (!net->custom_optimizer) { /* with slack, as training may go a little past what can be set */
        sound &=
            can_decay(net, net->engine->largest_in_slot(net, 0) / 1e4, net->config.weight_decay);
        sound &= !net->slots ||
                 net->engine->largest_in_slot(net, 1) <= 16 * largest_push(net->config.dtype);
    }
    return sound && is_sound_backlog(net) && is_sound_scaler(net, &net->input_scaler) &&
           is_sound_scaler(net, &net->target_scaler);
}
