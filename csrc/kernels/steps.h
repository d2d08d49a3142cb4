/* How a step moves each parameter: by SGD, which the matrix inlines, or by a loop that an optimizer
 * passes in. */
#pragma once

#include "vector.h"

/* Each form has its own loop, so that no one pays for what is turned off. SGD's are a mix of the
 * two flags. */
enum { BARE_SGD = 0, WITH_VELOCITY = 1, WITH_DECAY_OR_NESTEROV = 2, OWN_FORM = 4 };

/* The gradient of line i is a factor times the row at d + i * d_stride: an outer product if that
 * stride is 0. The factor is the line's value in x, or x[0] for all if `uniform`. */
typedef struct {
    const real *x, *d;
    size_t d_stride;
    bool uniform;
} line_gradients;

/* Lines [first, end) of parameters. Slot k of a parameter lies (1 + k) * slot_size behind it. */
typedef struct {
    real *w;
    size_t first, end, width, stride, slot_size;
    line_gradients gradients;
} line_range;

typedef struct step_rule {
    int form;
    real rate, decay;
    real momentum, on_gradient, on_velocity; /* SGD steps along on_gradient g + on_velocity v */
    void (*own_loop)(const line_range *, const struct step_rule *); /* OWN_FORM's; see step_each */
    real own[6];                                                    /* and its constants */
} step_rule;

typedef struct {
    step_rule weights, biases;
} step_rules;

/* One vector of parameters, whose gradient is x * d. */
KERNEL void sgd_step(vec *w, vec *v, vec x, vec d, const step_rule *by, const int form) {
    if (form == BARE_SGD) {
        *w = madd(-by->rate * x, d, *w);
    } else if (form == WITH_VELOCITY) {
        *v = madd(x, d, by->momentum * *v);
        *w = madd(splat(-by->rate), *v, *w);
    } else {
        vec g = madd(splat(by->decay), *w, x * d), direction = g;
        if (form & WITH_VELOCITY) {
            *v = madd(splat(by->momentum), *v, g);
            direction = madd(splat(by->on_gradient), g, by->on_velocity * *v);
        }
        *w = madd(splat(-by->rate), direction, *w);
    }
}

/* Moves one vector of parameters, and the optimizer's slots for them. */
typedef void vector_step(vec *w, vec *slots, vec gradient, const step_rule *by);

KERNEL void step_each_as(line_range lines, step_rule by, vector_step step, const int slots) {
    const line_gradients g = lines.gradients;
    for (size_t k = lines.first; k < lines.end; k++) {
        real *restrict w = lines.w + k * lines.stride;
        const real *restrict d = g.d + k * g.d_stride, x = g.x[g.uniform ? 0 : k];
        for (size_t i = 0; i < lines.width; i += LANES) {
            vec weight = load(w + i), kept[CMLP_MAX_SLOTS];
            UNROLL_KERNEL
            for (int s = 0; s < slots; s++) kept[s] = load(w + (1 + s) * lines.slot_size + i);
            step(&weight, kept, x * load(d + i), &by);
            UNROLL_KERNEL
            for (int s = 0; s < slots; s++) store(w + (1 + s) * lines.slot_size + i, kept[s]);
            store(w + i, weight);
        }
    }
}

/* The body of an `own_loop`. A line of one vector would spend as long on its loop as in it. */
KERNEL void step_each(line_range lines, const step_rule *by, vector_step step, const int slots) {
    if (LANES > 1 && lines.width <= LANES)
        lines.width = LANES, step_each_as(lines, *by, step, slots);
    else
        step_each_as(lines, *by, step, slots);
}
