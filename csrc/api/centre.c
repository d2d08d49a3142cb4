/* Finds the shifts that assigned parameters imply.
 *
 * In the user's units a bias holds W . shift. For a timestamp that is far more than float32 can
 * cancel, so a network that has seen no data must recover the shift from the parameters alone. */
#include "centre.h"

#define FAR_BIAS 256      /* beyond which float32 leaves an activation too few digits */
#define NEAR_BIAS 8       /* what may be left of one */
#define MOST_PURSUITS 200 /* of the column that explains most of what is left */

static bool may_move(const column_scaler *scaler) {
    return scaler->kind == CMLP_SCALE_AUTO && scaler->state == CMLP_EMPTY;
}

static double largest_in(const double *x, size_t n) {
    double largest = 0;
    for (size_t i = 0; i < n; i++) largest = greater(largest, fabs(x[i]));
    return largest;
}

/* One step of matching pursuit on `left` = b + W shift. `w` is (units, n). */
static void pursue(const double *w, size_t n, size_t units, double *left, double *shift) {
    size_t best = 0;
    double best_gain = 0, best_move = 0;
    for (size_t i = 0; i < n; i++) {
        double dot = 0, squares = 0;
        for (size_t j = 0; j < units; j++)
            dot += w[j * n + i] * left[j], squares += w[j * n + i] * w[j * n + i];
        if (squares > 0 && dot * dot / squares > best_gain)
            best = i, best_gain = dot * dot / squares, best_move = -dot / squares;
    }
    shift[best] += best_move;
    for (size_t j = 0; j < units; j++) left[j] += w[j * n + best] * best_move;
}

/* A single unit would be explained by any column. */
static void centre_inputs(cmlp_network *net, const double *w, double *space) {
    const size_t n = net->layers->parameters.inputs, units = net->layers->parameters.units;
    double *left = memcpy(space, w + n * units, units * sizeof *w), *shift = space + units;
    const bool is_far = units > 1 && largest_in(left, units) > FAR_BIAS;
    memset(shift, 0, n * sizeof *shift);
    for (size_t k = 0; is_far && k < MOST_PURSUITS && largest_in(left, units) > NEAR_BIAS; k++)
        pursue(w, n, units, left, shift);
    const bool is_found = largest_in(left, units) <= FAR_BIAS && largest_in(shift, n) < FLT_MAX;
    for (size_t i = 0; i < n; i++)
        cmlp_set_scale(&net->input_scaler, i, (affine){is_found ? shift[i] : 0, 1});
}

static void centre_outputs(cmlp_network *net, const double *w) {
    const size_t n = net->last->parameters.inputs, units = net->last->outputs;
    for (size_t j = 0; j < units; j++) {
        const double bias = w[n * units + j];
        const bool is_far = fabs(bias) > FAR_BIAS * greater(1, largest_in(w + j * n, n));
        cmlp_set_scale(&net->target_scaler, j, (affine){is_far ? bias : 0, 1});
    }
}

void cmlp_centre_on_parameters(cmlp_network *net, const double *flat, double *space) {
    if (net->depth < 2) return;
    if (may_move(&net->input_scaler) && net->layers->kind == DENSE_KIND)
        centre_inputs(net, flat, space);
    if (may_move(&net->target_scaler) && !net->target_scaler.link)
        centre_outputs(net, flat + net->parameters - matrix_size(&net->last->parameters));
}
