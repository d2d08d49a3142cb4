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
#define FAR_BELOW 32.0          /* a batch this far below the mean shows that the mean is wrong */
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
    return curvature * pow(mean.target / usual, power);
}

/* Takes in a batch, and moves the level that the rate is set by. An outlier lifts the level at
 * once. Its gradient then lingers in the velocity, so the level only halves as fast as that fades.
 */
static inline void track_curvature(const cmlp_network *net, curvature_tracker *t, double curvature,
                                   double rows) {
    double outlier = last_layer(net)->traits & COUNT ? 2 : 6;
    double ceiling = t->count ? outlier * t->mean : curvature, count = t->count + rows;
    t->count = count < CURVATURE_WINDOW ? count : CURVATURE_WINDOW;
    double share = rows < t->count ? rows / t->count : 1;
    /* A mean that one early outlier has made far too high must not take its whole window to fall.
     */
    if (curvature * FAR_BELOW < t->mean) share = fmax(share, rows / (rows + FAR_BELOW));
    t->mean = (1 - share) * t->mean + share * (curvature < ceiling ? curvature : ceiling);
    if (curvature > outlier * t->level && t->level) {
        t->level = curvature / 2;
    } else if (t->mean > CURVATURE_SLACK * t->level) {
        t->level = t->mean;
    } else if (t->level > CURVATURE_SLACK * t->mean) {
        uint64_t fading_steps = (uint64_t)(2 / (1 - net->config.momentum));
        if (last_layer(net)->updates % fading_steps == 0) t->level = fmax(t->mean, t->level / 2);
    }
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
