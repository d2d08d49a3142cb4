/* Every kind of layer. */
#pragma once

#include "dense.h"
#include "norm.h"
#ifndef CMLP_NO_EXTENSIONS
#include "extension.h"
#endif
#ifndef CMLP_NO_IMAGES
#include "conv.h"
#include "pool.h"
#endif

/* Dense comes first, and a user's, which has no name here, last. */
static const layer_kind layer_kinds[] = {
    {"dense", dense_plan, HAS_BATCHES ? dense_forward : NULL, HAS_BATCHES ? dense_backward : NULL,
     dense_gradient, true},
#ifndef CMLP_NO_IMAGES
    {"conv", conv_plan, conv_forward, conv_backward, conv_gradient, false},
    {"max_pool", pool_plan, max_pool_forward, max_pool_backward, NULL, false},
    {"average_pool", pool_plan, average_pool_forward, average_pool_backward, NULL, false},
#endif
    {"layer_norm", norm_plan, norm_forward, norm_backward, norm_gradient, false},
#ifdef CMLP_NO_EXTENSIONS
    {0},
#else
    {NULL, extension_plan, extension_forward, extension_backward, extension_gradient, false},
#endif
};

INLINE const layer_kind *kind_of(const network_layer *layer) { return &layer_kinds[layer->kind]; }

static const char *name_of_kind(size_t kind) { return layer_kinds[kind].name; }
static bool plan_by_kind(network_layer *layer) { return kind_of(layer)->plan(layer); }
