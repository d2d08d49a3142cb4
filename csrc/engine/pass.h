/* Rows of the data on their way through the network, and what every kind of call shares. */
#pragma once

#include "../platform/float_mode.h"
#include "scratch.h"

typedef enum {
    PREDICTING,
    DIFFERENTIATING, /* a backward pass follows, by the loss as the user sees it */
    TRAINING         /* the same with dropout, damped outliers, and automatically scaled errors */
} pass_purpose;

typedef struct {
    const cmlp_network *net;
    scratch *s;
    const cmlp_data *data;
    worker_scratch *worker;
    size_t position, rows; /* in the data */
    size_t row;            /* the first of them in the scratch arrays */
    uint64_t sample;       /* for dropout: how many samples were trained on before these */
    pass_purpose purpose;
    target_use targets;
    size_t output;      /* for ONE_OUTPUT */
    bool leaves_scaled; /* the predictions */
    bool takes_logs;    /* of those */
    bool rereads;       /* sparse rows, for their gradient */
} pass;

INLINE pass start_pass(const cmlp_network *net, const request *call, pass_purpose purpose) {
    scratch *s = call->workspace->memory;
    return (pass){.net = net,
                  .s = s,
                  .data = call->data,
                  .worker = s->workers,
                  .rows = 1,
                  .purpose = purpose,
                  .targets = call->targets,
                  .output = call->output,
                  .leaves_scaled = call->leaves_scaled,
                  .takes_logs = call->takes_logs};
}

/* Functions whose last argument is `single` are compiled twice: for one sample, which is then row 0
 * of the scratch arrays, and for a batch. */
INLINE size_t first_row(const pass *p, const bool single) { return single ? 0 : p->row; }
INLINE size_t row_count(const pass *p, const bool single) { return single ? 1 : p->rows; }

/* A small network's step is only 1,000 instructions, so it is compiled once more without the tests
 * for what most calls do not use. `usual` means dense inputs, dense layers of which none is frozen,
 * built-in functions, and no dropout or clipping. With the loops that matrix/lines.h unrolls for a
 * line of one vector, that makes online steps of 8-16-3 20% faster. */
#define UNUSUALLY(condition) (!usual && (condition))

INLINE region all_of(const pass *p, size_t columns, const bool single) {
    return (region){first_row(p, single), row_count(p, single), 0, columns};
}

/* The data's row that is row r of the scratch arrays. */
INLINE size_t data_row(const pass *p, size_t r) {
    return row_at(p->data, p->position + r - p->row);
}

INLINE bool is_sparse(const cmlp_data *data) { return HAS_SPARSE && data->x.starts; }

/* Gives the workers their shares, and lets their products be in bfloat16 if that pays. */
INLINE void assign_workers(const cmlp_network *net, scratch *s, size_t workers, size_t rows) {
    for (size_t w = 0; w < workers; w++) {
        s->workers[w].own.matrix.share = (work_share){w, workers};
        s->workers[w].own.matrix.may_pair = net->uses_bfloat16 && rows >= LEAST_PAIRED_SIZE;
    }
}

#define WORK_BETWEEN_POLLS ((uint64_t)LANES << 21) /* multiply-adds */
#define WORK_PER_ROW 1024                          /* what a row costs beside its multiply-adds */

OUTLINE bool ask_to_stop(cmlp_workspace *workspace) {
    workspace->work = 0;
    if (!workspace->stop) return false;
    set_float_mode(workspace->callers_mode);
    bool stop = workspace->stop(workspace->stop_state);
    start_flushing();
    return stop;
}

/* Counts `rows` rows of `cost` each, and now and then asks the caller whether to go on. */
INLINE cmlp_status poll_caller(cmlp_workspace *workspace, size_t rows, size_t cost) {
    workspace->work += (uint64_t)rows * (cost + WORK_PER_ROW);
    return RARELY(workspace->work > WORK_BETWEEN_POLLS) && ask_to_stop(workspace) ? CMLP_INTERRUPTED
                                                                                  : CMLP_OK;
}

INLINE cmlp_status fail(cmlp_workspace *workspace, cmlp_status status, size_t row, size_t column,
                        double value) {
    workspace->fault = (cmlp_fault){row, column, value};
    return status;
}
