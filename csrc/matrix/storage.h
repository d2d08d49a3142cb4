/* A block of parameters: weights W (units, inputs), biases b (units), and the optimizer's slots in
 * the same shape. This is how it is stored; matrix.h has its arithmetic.
 *
 * W is kept as lines, each padded with zeros to whole vectors. Usually a line holds the weights
 * that leave one input: the forward pass then needs no horizontal sums, and an input of 0 skips a
 * line. A layer of few units would be mostly padding, so it has a line for each unit instead. */
#pragma once

#include "../cmlp.h"

#define BACKLOG_STEPS 16
#define CLOCK_LIMIT (UINT32_C(1) << 31) /* lines catch up before a clock reaches this */
#define LINES_AT_ONCE 4                 /* a kernel may read up to a multiple of this many lines */

/* Gradients x_k d_k^T that wait to be applied together; see backlog.h. While `count` is not 0, it
 * equals the matrix's clock, and all of the stamps are 0. */
typedef struct {
    uint32_t count;
    size_t stride;
    void *x;           /* [BACKLOG_STEPS][stride] reals; NULL until needed. Holds the other two */
    void *d;           /* [BACKLOG_STEPS][width] reals */
    uint32_t *nonzero; /* [stride]: bit k is set where x_k is not 0 */
} gradient_backlog;

typedef struct {
    size_t inputs, units, slots;
    bool by_unit;     /* whether there is a line for each unit, and not for each input */
    bool meets_zeros; /* whether inputs of 0 are likely, and need nothing passed back to them */
    bool may_defer;   /* whether it may have a backlog */

    size_t lines, width;     /* `width` is a line's length with its padding */
    size_t capacity, stride; /* the same, with room to grow */
    size_t slot_size;        /* in reals: room for the biases, then capacity * stride */
    void *biases, *weights;  /* one allocation of 1 + slots such blocks, which starts at `biases` */

    const void *sgd; /* the engine's sgd_state, by which lines that lag catch up */
    uint32_t clock;  /* line i has missed clock - stamps[i] steps. If 0, so are all the stamps */
    uint32_t *stamps;
    gradient_backlog backlog;
    uint64_t version; /* changes whenever stored weights may have moved under a backlog */
    double norm;      /* a bound on |W|, or INFINITY; see engine/sweep.h */
} matrix;

/* Where W[unit][input] is stored, from `weights`. */
static inline size_t weight_index(const matrix *m, size_t input, size_t unit) {
    return m->by_unit ? unit * m->stride + input : input * m->stride + unit;
}

static inline size_t matrix_size(const matrix *m) { return (1 + m->inputs) * m->units; }
