/* What a kind of optimizer provides, and what it is shown. docs/contributing.md walks through
 * adding one.
 *
 * The engine finds every delta and makes sure that it is safe. It then calls `begin`, has each
 * layer's gradient shaped, lets the matrix step along it by the layer's `rules`, and calls `end`.
 */
#pragma once

#include "../layers/table.h"
#include "optimizer.h"

/* The range of a number that adds up gradients. With slack, as training may go a little beyond. */
#define STEP_RANGE {-1e4 * LARGEST_STEP(REAL_TYPE), 1e4 * LARGEST_STEP(REAL_TYPE)}

/* What a pass leaves of a layer. */
typedef struct {
    vec x_squares, delta_squares; /* of one sample: the lanes add up to |x|^2 and |delta|^2 */
    layer_arrays arrays;
    row_block z, slope; /* f(a) and f'(a). `a` lies in z, or in delta if f needs it kept apart */
    real *slope_across; /* of a narrow network; see engine/across.h */
    outer_product step; /* what shape_sample returned */

    /* For an optimizer that shapes gradients. */
    margins scales; /* room for a number for each input in use, and for each unit */
    real notes[2];
} layer_scratch;

typedef struct {
    network_optimizer *optimizer;
    network_layer *layers;
    layer_scratch *scratch; /* like the layers */
    size_t first, depth;    /* layers [first, depth) learn */
    size_t rows, last_row;  /* the second: of the scratch arrays */
    size_t ticks;           /* that are added to each layer's `updates`: 1, unless `begin` says */
    real clip;              /* what clipping multiplies a stored gradient by */
    real own[4];            /* the optimizer's, from `begin` on */
    bool is_replay;
    real *flat; /* for step_all: room for the parameters, their slots and their gradient */
} weight_update;

/* One sample, for an optimizer that steps alone. The rows are padded, and in scaled units. */
typedef struct seen_sample {
    input_vector inputs;                  /* sparse only if there are more than WIDEST_PAIRED */
    const real *sums, *outputs, *targets; /* the last unless the output is a softmax */
    const real *weights;                  /* for each output, or NULL */
    real damping;                         /* what an outlier's deltas were multiplied by */
    int loss;
    const double *parameters; /* the loss's */
    /* Takes it forward again, as far as the last layer's deltas, by the weights as they now stand.
     */
    void (*score_again)(const struct seen_sample *);
    const void *pass;
} seen_sample;

INLINE input_vector inputs_of(const network_layer *layers, const layer_scratch *scratch, size_t l,
                              const input_vector *first) {
    return l ? (input_vector){scratch[l].arrays.x.at, NULL, layers[l].inputs, 1} : *first;
}

/* Leave out what is not needed. `l` is a layer's number. */
typedef struct {
    optimizer_info info;
    /* How each of a layer's parameters moves; see step_each in kernels/steps.h. */
    void (*rules)(const weight_update *, size_t l, step_rules *);

    /* Sees a batch's deltas in the output layer, a chunk of rows at a time. They hold `per_row`. */
    void (*see_errors)(const network_optimizer *, layer_scratch *, size_t rows, real per_row,
                       bool adds);
    void (*begin)(weight_update *, bool single);
    /* What a dense layer steps along, in place of one sample's gradient `raw`. `dense`: its inputs
     * are known not to be sparse. */
    outer_product (*shape_sample)(const weight_update *, size_t l, outer_product raw, bool dense);
    /* Sets the `scales` by which a stored gradient is multiplied. A batch's are then all stored. */
    void (*shape_stored)(const weight_update *, size_t l);
    void (*end)(const weight_update *);

    /* In place of all those: a step from the stored gradients, or false and no change. */
    bool (*step_all)(const weight_update *);

    /* Or, if it `steps_alone`, the same from one sample's deltas. */
    bool (*step_alone)(const weight_update *, const seen_sample *);
    /* It then knows the variance of a unit's sum. The last layer's is in units of an output's
     * noise. */
    real (*doubt)(const network_optimizer *, size_t l, layer_scratch *, const input_vector *);
    double (*noise)(const network_optimizer *, size_t output);
    /* And half the width of an interval, given the last layer's doubt. */
    double (*margin)(const network_optimizer *, size_t output, double coverage, double doubt);
} optimizer_kind;

INLINE const optimizer_kind *kind_of_optimizer(const network_optimizer *o) {
    return (const optimizer_kind *)o->info;
}

/* One of the arrays that `state` describes. */
INLINE void *state_of(const network_optimizer *o, size_t l, size_t part) {
    return o->states[l].parts[part];
}
