/* A network in plain loops over doubles, without dropout or scalers. Its arrays are
 * in the library's flat order, and are temporaries. */
#pragma once

#include "cmlp.h"

#define REFERENCE_DEPTH 6

typedef struct {
    size_t height, width, channels;
} image;

typedef struct {
    cmlp_config config;
    image
        shapes[REFERENCE_DEPTH + 1]; /* level 0 is the inputs, and level l + 1 layer l's outputs */
    size_t first[REFERENCE_DEPTH + 1]; /* of each layer's parameters */
    size_t count, frozen; /* the number of parameters, and of the first ones that do not move */
    double *parameters, *gradient, *slots[2];
    double *z[REFERENCE_DEPTH + 1], *slope[REFERENCE_DEPTH + 1], *delta[REFERENCE_DEPTH + 1];
    double updates;
    double nearest_kink; /* how close any sample came to a jump in a slope */
} reference;

/* Starts from an untrained network's settings and parameters. */
reference reference_of(const cmlp_network *net);
/* Dense data as one batch. Sets `gradient`, and returns the mean loss. `out`, if not NULL,
 * receives the predictions. */
double reference_evaluate(reference *r, const cmlp_data *data, double *out);
/* Steps along `gradient`. */
void reference_update(reference *r);
/* d prediction[output] / dx for one row, valid until the next call. */
const double *reference_input_gradient(reference *r, const cmlp_matrix *x, size_t row,
                                       size_t output);
/* The same for dLoss/dx, if y holds dLoss/dOutput. Adds the row's part to `gradient`. */
const double *reference_backpropagate(reference *r, const cmlp_data *data, size_t row);
