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
#define CURVATURE_OUTLIER 8.0   /* a batch this far above the level gets a rate of its own */
#define BOUNDED_SQUARE 0.25     /* the typical z^2 of a tanh or sigmoid unit */
#define USUAL_SIZE 2.0          /* targets and sample weights up to this size need no allowance */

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

/* Means over a batch, after scaling: |x|^2, and the square of one target and of one weight. */
typedef struct {
    double input, target, weight;
} batch_squares;

static inline double batch_curvature(const cmlp_network *net, batch_squares mean) {
    const double usual = USUAL_SIZE * USUAL_SIZE, depth = (double)net->depth;
    double curvature = net->curvature_base + net->curvature_per_input * mean.input;
    if (mean.weight > usual) curvature *= sqrt(mean.weight / usual);
    if (mean.target <= usual) return curvature;
    /* An exponential's curvature is its value. Otherwise, to reach targets of size T, each layer
     * grows by T^(1 / depth), and a gradient passes through all layers but one, twice. */
    bool exponential = last_layer(net)->traits & COUNT;
    return curvature * pow(mean.target / usual, exponential ? 0.5 : 1 - 1 / depth);
}

/* Takes in a batch, and returns the curvature to use for it. */
static inline double track_curvature(curvature_tracker *tracker, double curvature, double rows) {
    double ceiling = tracker->count ? CURVATURE_OUTLIER * tracker->level : curvature;
    double count = tracker->count + rows;
    tracker->count = count < CURVATURE_WINDOW ? count : CURVATURE_WINDOW;
    double share = rows < tracker->count ? rows / tracker->count : 1;
    tracker->mean += share * ((curvature < ceiling ? curvature : ceiling) - tracker->mean);
    if (tracker->mean > CURVATURE_SLACK * tracker->level ||
        tracker->level > CURVATURE_SLACK * tracker->mean)
        tracker->level = tracker->mean;
    return curvature > ceiling ? curvature : tracker->level;
}

static inline double automatic_rate(const cmlp_network *net, double curvature, double rows) {
    /* A probability curves at most a quarter as sharply as a squared error does. */
    bool probability = last_layer(net)->traits & PROBABILITY;
    double gain = probability ? 1.0 : 0.25, saturation = probability ? 100 : 50;
    return (1 - net->config.momentum) * gain * rows * saturation /
           ((saturation + rows) * curvature);
}
