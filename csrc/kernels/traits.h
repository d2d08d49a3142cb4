/* What the rest of the library may know of a built-in activation or loss. */
#pragma once

#include "../base/basics.h"

enum {
    RECTIFIER = 1 << 0,    /* passes half of its input on, so starts from He's initialisation */
    FLAT_AT_ZERO = 1 << 1, /* a value of 0 implies a slope of 0, so such units can be skipped */
    BOUNDED = 1 << 2,      /* stays within [-1, 1] */
    PROBABILITY = 1 << 3,  /* as an output, its targets lie in [0, 1] */
    COUNT = 1 << 4,        /* outputs only; its targets are not negative */
    JOINT = 1 << 5,        /* outputs only; each value depends on the whole layer */
    IDENTITY = 1 << 6,
    POSITIVE = 1 << 7, /* a rectifier that nears 0 as e^a does */
};

typedef struct {
    const char *name;
    unsigned traits;
    const char *formula; /* in C, over `a`, for exported models */
} activation_info;

typedef struct {
    const char *name;
    unsigned needs, refuses; /* traits of the output */
    bounds parameter; /* of the number that it takes for each output; {0, 0} if it takes none */
} loss_info;
