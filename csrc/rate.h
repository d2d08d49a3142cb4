/* The automatic learning rate of SGD:
 *
 *     rate = (1 - momentum) * gain * B / (1 + B / saturation) / curvature
 *
 * A step on one sample moves that sample's output by about the rate times the sum, over the
 * layers, of 1 + |layer's input|^2. That sum is the curvature. It is estimated from |x|^2 alone,
 * since the initialisations keep the size of a unit from layer to layer. */
#pragma once

#include <math.h>

#include "network.h"

#define CURVATURE_WINDOW 4096.0 /* samples */
#define CURVATURE_SLACK 1.25    /* the rate holds until the mean has moved by this factor */
#define SMALL_BATCH_RATIO 8.0   /* of the mean batch so far to one that counts as small */
#define BOUNDED_SQUARE 0.25     /* the typical z^2 of a tanh or sigmoid unit */
#define USUAL_SIZE 2.0          /* inputs, targets and weights up to this size need no allowance */

/* curvature = base + per_input * |x|^2. */
static inline void estimate_curvature(cmlp_network *net) {
    double base = (double)net->depth, per_input = 1;
    bool bounded = false;
    for (size_t l = 0; l + 1 < net->depth; l++) {
        double units = (double)net->layers[l].units;
        bounded = bounded || net->layers[l].traits & BOUNDED;
        if (bounded)
            base += BOUNDED_SQUARE * units;
        else
            per_input += units / (double)net->config.inputs;
    }
    net->curvature_base = base;
    net->curvature_per_input = per_input;
}

/* Means over a batch, after scaling: |x|^2, and the square of one target and of one weight. For an
 * exponential, which overshoots easily, the target's includes the output's. */
typedef struct {
    double input, target, weight;
} batch_squares;

/* Large, unscaled inputs drive most tanh, sigmoid or softmax units flat, and flat units add little
 * curvature. The exponents are the ones that trained best on raw pixels and tables. */
static inline double effective_input(const cmlp_network *net, double input) {
    double usual = USUAL_SIZE * USUAL_SIZE * (double)(int32_t)net->config.inputs;
    if (input <= usual) return input;
    if (net->depth > 1 && net->layers->traits & BOUNDED) return input * pow(usual / input, 2. / 3);
    return last_layer(net)->traits & BOUNDED ? input * pow(usual / input, 1. / 3) : input;
}

/* An exponential's curvature is its value. Otherwise, to reach targets of size T, each layer grows
 * by T^(1 / depth), and a gradient passes twice through all the layers but one. */
static inline double batch_curvature(const cmlp_network *net, batch_squares mean) {
    const double usual = USUAL_SIZE * USUAL_SIZE;
    double curvature =
        net->curvature_base + net->curvature_per_input * effective_input(net, mean.input);
    if (mean.weight > usual) curvature *= sqrt(mean.weight / usual);
    if (mean.target <= usual) return curvature;
    double power = last_layer(net)->traits & COUNT ? 0.5 : 1 - 1 / (double)net->depth;
    /* A capped gradient does not grow with the error, and at the full allowance would crawl. */
    if (!net->custom_loss && net->engine->losses[net->loss].capped) power /= 3;
    return curvature * pow(mean.target / usual, power);
}

/* An exponential overshoots easily. */
static inline double outlier_ratio(const cmlp_network *net) {
    return last_layer(net)->traits & COUNT ? 2 : 6;
}

/* Takes in a batch, and moves the level that the rate is set by. It moves seldom, since every row
 * that lags must first catch up: the fewer the samples, the further off the mean has to be. */
static inline void track_curvature(const cmlp_network *net, curvature_tracker *t, double curvature,
                                   double rows) {
    double ceiling = t->count ? outlier_ratio(net) * t->mean : curvature, count = t->count + rows;
    t->count = count < CURVATURE_WINDOW ? count : CURVATURE_WINDOW;
    double share = rows < t->count ? rows / t->count : 1;
    /* A mean far too high must not take its whole window to fall. It may be the first batch's. */
    if (count <= 4 * rows && 32 * curvature < t->mean) share = 1;
    if (1000 * curvature < t->mean) share = fmax(share, rows / (rows + 32));
    t->mean = (1 - share) * t->mean + share * (curvature < ceiling ? curvature : ceiling);

    double slack = t->count < 1024 ? 1 + 8 / sqrt(t->count) : CURVATURE_SLACK;
    if (t->mean > slack * t->level) t->level = t->mean;
    if (t->level <= slack * t->mean) return;
    /* The velocity still holds steeper gradients, so the rate doubles only as fast as they fade. */
    uint64_t fading_steps = (uint64_t)(2 / (1 - net->config.momentum));
    if (last_layer(net)->updates % fading_steps == 0) t->level = fmax(t->mean, t->level / 2);
}

/* What an outlier's gradient is multiplied by. A lower rate for one step would not do: its gradient
 * would linger in the velocity, and be applied at the usual rate afterwards. */
static inline double outlier_damping(const cmlp_network *net, double level, double curvature) {
    double ceiling = outlier_ratio(net) * level;
    return curvature > ceiling ? ceiling / (2 * curvature) : 1;
}

static inline double automatic_rate(const cmlp_network *net, double curvature, double rows) {
    /* A probability curves at most a quarter as sharply as a squared error does. */
    bool probability = last_layer(net)->traits & PROBABILITY;
    double gain = probability ? 0.55 : 0.35, saturation = probability ? 300 : 50;
    /* A network that larger batches have settled would be shaken by the noise of small ones. */
    uint64_t updates = last_layer(net)->updates;
    if (updates &&
        (double)(int64_t)net->samples >= SMALL_BATCH_RATIO * rows * (double)(int64_t)updates)
        gain /= 4;
    return (1 - net->config.momentum) * gain * rows * saturation /
           ((saturation + rows) * curvature);
}
