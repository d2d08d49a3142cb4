/* A block of parameters: weights W (units, inputs), biases b (units), and the optimizer's slots in
 * the same shape. This is how it is stored; matrix.h has its arithmetic.
 *
 * W is kept as lines, each padded with zeros to whole vectors. Usually a line holds the weights
 * that leave one input: the forward pass then needs no horizontal sums, and an input of 0 skips a
 * line. A layer of few units would be mostly padding, so it has a line for each unit instead. */
#pragma once

#include "../base/data.h"
#include "../base/stream.h"

/* `make lint` defines this, and the compiler then refuses such fields outside this folder. */
#ifdef CMLP_CHECK_PRIVACY
#define PRIVATE __attribute__((deprecated("private to matrix/")))
#define BEGIN_MATRIX \
    _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wdeprecated-declarations\"")
#define END_MATRIX _Pragma("GCC diagnostic pop")
#else
#define PRIVATE
#define BEGIN_MATRIX
#define END_MATRIX
#endif

#define BACKLOG_STEPS 16
#define CLOCK_LIMIT (UINT32_C(1) << 31) /* lines catch up before a clock reaches this */
#define LINES_AT_ONCE 4                 /* a kernel may read up to a multiple of this many lines */
#define PIECE 64                        /* numbers of a line that are read together */

/* Gradients x_k d_k^T that wait to be applied together; see backlog.h. While `count` is not 0, it
 * equals the matrix's clock, and all of the stamps are 0. */
typedef struct {
    uint32_t count;
    size_t stride;
    void *x;           /* [BACKLOG_STEPS][stride] reals; NULL until needed. Holds the other two */
    void *d;           /* [BACKLOG_STEPS][width] reals */
    uint32_t *nonzero; /* [stride]: bit k is set where x_k is not 0 */
} gradient_backlog;

typedef struct matrix_kernels matrix_kernels;

typedef struct {
    /* What its owner says of it. */
    size_t inputs, units, slots;
    const matrix_kernels *kernels;
    void *sgd;        /* the lag_table by which it steps, or NULL under any other rule */
    bool is_first;    /* its inputs are the data's, so they may be sparse, or known ahead of time */
    bool is_dense;    /* it is used once for each sample */
    bool meets_zeros; /* inputs of 0 are likely, and need nothing passed back to them */
    bool is_steady;   /* no step may do another's work */

    PRIVATE bool by_unit;        /* whether there is a line for each unit, and not for each input */
    PRIVATE size_t lines, width; /* `width` is a line's length with its padding */
    PRIVATE size_t capacity, stride; /* the same, with room to grow */
    PRIVATE size_t slot_size;        /* in reals: room for the biases, then capacity * stride */
    PRIVATE void *biases, *weights;  /* 1 + slots such blocks, in one allocation from `biases` */
    PRIVATE uint32_t clock; /* line i has missed clock - stamps[i] steps. If 0, so are the stamps */
    PRIVATE uint32_t *stamps;
    PRIVATE gradient_backlog backlog;
    PRIVATE uint64_t version; /* changes whenever stored weights may have moved under a backlog */
    PRIVATE double norm;      /* a bound on |W|, or INFINITY */
} matrix;

/* The arithmetic that is called from outside the engine. Flat arrays are W by rows, then b. */
struct matrix_kernels {
    real_format reals;
    size_t lag_table_bytes;
    void (*settle)(matrix *);                                   /* brings every line up to date */
    void (*read_slot)(const matrix *, size_t slot, void *flat); /* 0 is the parameters */
    void (*read_piece)(const matrix *, size_t line, size_t column, size_t count, void *piece);
    void (*assign)(matrix *, const void *flat);
    void (*blend)(matrix *, const matrix *other, double share);
    double (*largest_weight)(const matrix *);
    double (*largest_real)(const void *reals, size_t count); /* NaN if any is not finite */
};

static inline size_t matrix_size(const matrix *m) { return (1 + m->inputs) * m->units; }

BEGIN_MATRIX
/* How many it could have without new memory. */
static inline size_t input_room(const matrix *m) { return m->by_unit ? m->stride : m->capacity; }
static inline size_t unit_room(const matrix *m) { return m->by_unit ? m->capacity : m->stride; }

static inline bool may_defer(const matrix *m) { return m->is_first && m->sgd && !m->is_steady; }

/* Where W[unit][input] is stored, from `weights`. */
static inline size_t weight_index(const matrix *m, size_t input, size_t unit) {
    return m->by_unit ? unit * m->stride + input : input * m->stride + unit;
}

/* The same matrix, with the numbers that lie so many slots on in place of its parameters. */
static inline matrix slot_of(const matrix *m, ptrdiff_t slot) {
    const ptrdiff_t bytes = slot * (ptrdiff_t)(m->slot_size * m->kernels->reals.bytes);
    matrix view = *m;
    view.biases = (char *)m->biases + bytes, view.weights = (char *)m->weights + bytes;
    return view;
}

/* Of a new matrix. Row 0 is the biases, and row 1 + i the weights from input i. */
static inline void set_initial(const matrix *m, size_t row, size_t unit, double value) {
    set_element(row ? m->weights : m->biases, m->kernels->reals.dtype,
                row ? weight_index(m, row - 1, unit) : unit, value);
}
END_MATRIX

/* storage.c. Making room changes nothing that can be seen from outside. It adds to `layout` if the
 * matrix's scratch memory must be laid out anew. */
cmlp_status cmlp_make_room_in_matrix(matrix *m, const cmlp_host *host, size_t inputs, size_t units,
                                     uint64_t *layout);
/* Within its room. New weights are 0. */
void cmlp_resize_matrix(matrix *m, const cmlp_host *host, size_t inputs, size_t units);
cmlp_status cmlp_allocate_backlog(matrix *m, const cmlp_host *host);
void cmlp_release_matrix(matrix *m, const cmlp_host *host);
void cmlp_settle(matrix *m);
void cmlp_clear_slots(matrix *m);
/* Adds `offset` times the weights from inputs first, first + step... to the biases, and then
 * multiplies those weights by `ratio`. */
void cmlp_scale_inputs(matrix *m, size_t first, size_t step, double ratio, double offset);
/* Turns a unit's sum a into ratio * a + offset. */
void cmlp_scale_unit(matrix *m, size_t unit, double ratio, double offset);

/* saving.c. A slot is saved as the biases, then the weights from each input. */
void cmlp_move_slot(stream *s, matrix *m, size_t slot, bounds within); /* as it is stored */
void cmlp_move_parameters(stream *s, matrix *m, bounds within);        /* as they stand now */
/* What resumes lines that lag and gradients that wait, of which there are none unless `may_lag`. */
void cmlp_move_lag(stream *s, matrix *m, const cmlp_host *host, bool may_lag, bounds within);
/* Version 1 had the same in two parts, and the number that wait before both. */
void cmlp_read_old_lag(stream *s, matrix *m, const cmlp_host *host, bool may_lag, uint32_t waiting);
void cmlp_read_old_backlog(stream *s, matrix *m);
