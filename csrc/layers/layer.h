/* What a kind of layer provides, and what it is given. docs/layers.md walks through adding one.
 *
 * A layer computes a from x. The engine does the rest: z = f(a), dropout, the loss, the deltas'
 * slopes and the optimizer. */
#pragma once

#include "../matrix/matrix.h"
#include "network_layer.h"

#define CONV_BLOCK (16 * TALL_TILE_ROWS) /* positions that are taken together */

/* A layer's arrays, with a row for each sample. A row may be read up to a vector past its end. */
typedef struct {
    row_block x, dx;    /* the layer's input, and dLoss/dx */
    row_block a, delta; /* its output, and dLoss/da */
    row_block kept;     /* layer->kept numbers, which start as 0 and which only this layer writes */
    matrix_work matrix;
    bool has_gradient; /* for a layer whose `backward` stores that too */
} layer_arrays;

/* What one worker has to itself. */
typedef struct {
    matrix_space matrix;
    real *space; /* layer->space numbers, which any other layer may overwrite between calls */
    bool adds;   /* what `gradient` will be told */
} layer_space;

typedef struct {
    const char *name;
    /* Given layer->in and layer->settings, sets layer->out, and where they are not 0 the fields
     * that follow it. False if the settings do not suit. */
    bool (*plan)(network_layer *layer);
    /* Sets a from x, for some rows. */
    void (*forward)(const network_layer *, layer_arrays *, region part, layer_space *);
    /* Sets dx from delta, for some rows. */
    void (*backward)(const network_layer *, layer_arrays *, region part, layer_space *);
    /* Stores the parameters' gradient, summed over the first `rows` rows, or if `adds` adds to what
     * is stored. Each worker does its share of the parameters. NULL if there are none. */
    void (*gradient)(const network_layer *, layer_arrays *, size_t rows, bool adds, layer_space *);
    bool takes_columns; /* whether `part` may be only some of the columns, and not whole rows */
} layer_kind;

/* Calls one of an extension's functions, under whichever type it was given. */
#define CALL_EXTENSION(extension, function, ...)                  \
    ((extension)->function                                        \
         ? (extension)->function(__VA_ARGS__, (extension)->state) \
         : (extension)->BY_PRECISION(f32, f64).function(__VA_ARGS__, (extension)->state))
