/* A layer in its place in a network. */
#pragma once

#include "../kernels/traits.h"
#include "../matrix/storage.h"

/* A flat layer is 1 x 1. */
typedef struct {
    size_t height, width, channels;
} image_shape;

/* What becomes of a scale, (x - shift) * factor, on each channel of a layer's input. */
typedef enum {
    BLOCKS_SCALE,  /* no change of parameters makes up for it */
    PASSES_SCALE,  /* the output is scaled alike */
    ABSORBS_SCALE, /* its weights and biases can take it up */
} scale_folding;

enum { DENSE_KIND = 0 };

typedef struct {
    int kind;                        /* in the table */
    const cmlp_extension *extension; /* if the kind is a user's */
    cmlp_layer *settings;
    image_shape in;
    size_t inputs, outputs; /* the sizes of `in` and `out` */
    size_t output_room;     /* at least `outputs`, in whole vectors */

    /* What its kind's `plan` says of it. */
    image_shape out;
    matrix parameters; /* of 0 units if it has none. Without inputs, they are all biases */
    size_t ones;       /* how many of those start at 1 */
    size_t work;       /* the multiply-adds of one sample's forward pass */
    size_t space;      /* the reals of scratch memory that each worker needs for it */
    size_t kept;       /* and those that each row needs, from its forward pass to its gradient */
    scale_folding folding;
    bool
        passes_zeros; /* an output of 0, from inputs that are not negative, means that all were 0 */

    int activation; /* in the table, unless `custom_activation` */
    const cmlp_extension *custom_activation;
    unsigned traits;
    bool drops;
} network_layer;
