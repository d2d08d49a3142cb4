/* What a matrix needs to know of an optimizer to take one step. */
#pragma once

#include "../kernels/vector.h"

/* Each form has its own loop, so that no one pays for what is turned off. SGD's are a mix of the
 * two flags. */
enum { BARE_SGD = 0, WITH_VELOCITY = 1, WITH_DECAY_OR_NESTEROV = 2, ADAM_FORM = 4 };

typedef struct {
    int form;
    real rate, decay;
    real momentum, on_gradient, on_velocity;  /* SGD steps along on_gradient g + on_velocity v */
    real beta1, rest1, beta2, rest2, epsilon; /* Adam; rest = 1 - beta */
} rule;

typedef struct {
    rule weights, biases;
} step_rules;
