/* Every kind of optimizer. */
#pragma once

#include "adam.h"
#include "adaptive.h"
#include "extension.h"
#include "sgd.h"
#ifndef CMLP_NO_KALMAN
#include "kalman.h"
#endif

/* A user's, which has no name here, comes last. */
static const optimizer_kind *const optimizer_kinds[] = {
    &plain_sgd,           &adaptive_sgd, &adam_optimizer, &adamw_optimizer,
#ifndef CMLP_NO_KALMAN
    &kalman_optimizer,
#endif
    &extension_optimizer,
};

/* The default, whose step from one sample the engine compiles as one piece. */
#define USUAL_OPTIMIZER (&adaptive_sgd)

static const optimizer_info *list_optimizers(size_t index) { return &optimizer_kinds[index]->info; }
