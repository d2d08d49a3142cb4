/* The calls that take data. Each checks the shapes, then enters the engine with subnormals
 * flushed. */
#include "float_mode.h"
#include "network.h"
#include "random.h"

cmlp_matrix cmlp_dense(const void *values, cmlp_type type, size_t rows, size_t columns) {
    static const unsigned char sizes[] = {4, 8, 1, 1, 2, 2, 4, 4, 8, 8};
    ptrdiff_t size = (size_t)type < sizeof sizes ? sizes[type] : 0;
    return (cmlp_matrix){.values = values,
                         .type = type,
                         .rows = rows,
                         .columns = columns,
                         .row_stride = size * (ptrdiff_t)columns,
                         .column_stride = size};
}

static bool is_dense(const cmlp_matrix *m) {
    return m->values && !m->starts && (unsigned)m->type <= CMLP_UINT64;
}

static bool is_sparse(const cmlp_matrix *m) {
    return m->starts && (!m->stored || (m->values && m->indices)) &&
           (unsigned)m->type <= CMLP_UINT64 &&
           (m->index_type == CMLP_INT32 || m->index_type == CMLP_INT64);
}

static cmlp_status check_inputs(const cmlp_network *net, const cmlp_matrix *x) {
    if (x->columns != net->config.inputs) return CMLP_X_SHAPE;
    if (is_dense(x) || !x->rows) return CMLP_OK;
    if (!is_sparse(x)) return CMLP_BAD_ARGUMENT;
    return net->config.scale && net->config.scale != CMLP_SCALE_MAXABS ? CMLP_SPARSE_SHIFT
                                                                       : CMLP_OK;
}

static cmlp_status check_targets(const cmlp_network *net, const cmlp_data *data) {
    const cmlp_matrix *y = &data->y, *weights = &data->weights;
    size_t outputs = last_layer(net)->units;
    bool softmax = last_layer(net)->traits & JOINT;
    if (y->rows != data->x.rows || !(y->columns == outputs || (softmax && y->columns == 1)))
        return CMLP_Y_SHAPE;
    if (!is_dense(y)) return CMLP_BAD_ARGUMENT;
    if (!weights->values) return CMLP_OK;
    if (weights->rows != y->rows ||
        !(weights->columns == 1 || (!softmax && weights->columns == outputs)))
        return CMLP_WEIGHT_SHAPE;
    return is_dense(weights) ? CMLP_OK : CMLP_BAD_ARGUMENT;
}

typedef enum { WITHOUT_TARGETS, WITH_TARGETS } data_use;

static inline cmlp_status prepare(const cmlp_network *net, cmlp_workspace *workspace,
                                  const cmlp_data *data, data_use use, request *call) {
    if (!net || !data || (workspace && workspace->network != net)) return CMLP_BAD_ARGUMENT;
    call->workspace = workspace ? workspace : net->workspace;
    call->data = data;
    call->rows = data->subset ? data->subset_size : data->x.rows;
    TRY(check_inputs(net, &data->x));
    for (size_t i = 0; data->subset && i < data->subset_size; i++)
        if ((uint64_t)data->subset[i] >= data->x.rows) return CMLP_BAD_ARGUMENT;
    if (!call->rows) return CMLP_NO_ROWS;
    return use == WITH_TARGETS ? check_targets(net, data) : CMLP_OK;
}

static void enter(request *call) { call->workspace->callers_mode = start_flushing(); }

static cmlp_status leave(const request *call, cmlp_status status, double *loss) {
    set_float_mode(call->workspace->callers_mode);
    if (loss && !status) *loss = call->loss;
    return status;
}

cmlp_status cmlp_check(const cmlp_network *net, cmlp_workspace *workspace, const cmlp_data *data) {
    request call = {.batch_size = 1};
    TRY(prepare(net, workspace, data, WITH_TARGETS, &call));
    enter(&call);
    return leave(&call, net->engine->check(net, &call), NULL);
}

cmlp_status cmlp_train(cmlp_network *net, cmlp_workspace *workspace, const cmlp_data *data,
                       size_t batch_size, void *out, double *loss) {
    request call = {.batch_size = batch_size, .out = out};
    TRY(batch_size ? prepare(net, workspace, data, WITH_TARGETS, &call) : CMLP_BAD_ARGUMENT);
    enter(&call);
    return leave(&call, net->engine->train(net, &call), loss);
}

cmlp_status cmlp_step(cmlp_network *net, const void *x, const void *y, double *loss) {
    if (!net) return CMLP_BAD_ARGUMENT;
    cmlp_data sample = {.x = cmlp_dense(x, net->config.dtype, 1, net->config.inputs),
                        .y = cmlp_dense(y, net->config.dtype, 1, last_layer(net)->units)};
    return cmlp_train(net, NULL, &sample, 1, NULL, loss);
}

cmlp_status cmlp_fit_scalers(cmlp_network *net, cmlp_workspace *workspace, const cmlp_data *data) {
    request call = {0};
    TRY(prepare(net, workspace, data, data && data->y.values ? WITH_TARGETS : WITHOUT_TARGETS,
                &call));
    enter(&call);
    return leave(&call, net->engine->fit_scalers(net, &call), NULL);
}

/* Fisher and Yates, always from the given order, so that it depends on the epoch's number alone. */
static cmlp_status shuffle_rows(const cmlp_network *net, cmlp_workspace *workspace, cmlp_data *data,
                                size_t rows) {
    if (rows > workspace->order_capacity) {
        int64_t *order = cmlp_allocate(&workspace->host, (uint64_t)rows * sizeof *order);
        if (!order) return CMLP_OUT_OF_MEMORY;
        cmlp_release(&workspace->host, workspace->order);
        workspace->order = order;
        workspace->order_capacity = rows;
    }
    int64_t *order = workspace->order;
    uint64_t stream = random_stream(net->config.seed, FOR_SHUFFLING, net->epochs);
    for (size_t i = 0; i < rows; i++) {
        size_t j = (size_t)(int64_t)(random_fraction(stream, i) * (double)(int64_t)(i + 1));
        order[i] = order[j];
        order[j] = data->subset ? data->subset[i] : (int64_t)i;
        bool due = i % (1 << 20) == (1 << 20) - 1;
        if (due && workspace->stop && workspace->stop(workspace->stop_state))
            return CMLP_INTERRUPTED;
    }
    data->subset = order;
    data->subset_size = rows;
    return CMLP_OK;
}

cmlp_status cmlp_fit_epoch(cmlp_network *net, cmlp_workspace *workspace, const cmlp_data *data,
                           size_t batch_size, bool shuffle, double *loss) {
    TRY(batch_size ? cmlp_check(net, workspace, data) : CMLP_BAD_ARGUMENT);
    cmlp_data epoch = *data;
    epoch.checked = true;
    size_t rows = data->subset ? data->subset_size : data->x.rows;
    if (shuffle) TRY(shuffle_rows(net, workspace ? workspace : net->workspace, &epoch, rows));
    cmlp_data unshuffled = *data;
    unshuffled.checked = true;
    cmlp_scaler_state inputs = net->input_scaler.state, targets = net->target_scaler.state;
    uint64_t samples = net->samples;
    TRY(cmlp_fit_scalers(net, workspace, &unshuffled));
    cmlp_status status = cmlp_train(net, workspace, &epoch, batch_size, NULL, loss);
    if (!status) net->epochs++;
    if (net->samples > samples) return status;
    /* Nothing was learned, so the scalers must not keep the data that failed either. */
    if (inputs == CMLP_EMPTY) cmlp_empty_scaler(net, &net->input_scaler);
    if (targets == CMLP_EMPTY) cmlp_empty_scaler(net, &net->target_scaler);
    return status;
}

cmlp_status cmlp_evaluate(const cmlp_network *net, cmlp_workspace *workspace, const cmlp_data *data,
                          double *loss, void *gradient) {
    request call = {.out = gradient};
    TRY(prepare(net, workspace, data, WITH_TARGETS, &call));
    enter(&call);
    return leave(&call, net->engine->evaluate(net, &call), loss);
}

/* No rows give no results, which is not an error. */
static cmlp_status infer(const cmlp_network *net, cmlp_workspace *workspace, const cmlp_matrix *x,
                         cmlp_status (*compute)(const cmlp_network *, request *), request call) {
    if (!x || (x->rows && !call.out)) return CMLP_BAD_ARGUMENT;
    cmlp_data data = {.x = *x};
    cmlp_status status = prepare(net, workspace, &data, WITHOUT_TARGETS, &call);
    if (status) return status == CMLP_NO_ROWS ? CMLP_OK : status;
    enter(&call);
    return leave(&call, compute(net, &call), NULL);
}

cmlp_status cmlp_transform(const cmlp_network *net, cmlp_workspace *workspace, const cmlp_matrix *x,
                           size_t depth, void *out) {
    if (!net || depth > net->depth || (!depth && x && x->starts)) return CMLP_BAD_ARGUMENT;
    return infer(net, workspace, x, net->engine->transform, (request){.depth = depth, .out = out});
}

cmlp_status cmlp_predict(const cmlp_network *net, cmlp_workspace *workspace, const cmlp_matrix *x,
                         void *out) {
    return net ? cmlp_transform(net, workspace, x, net->depth, out) : CMLP_BAD_ARGUMENT;
}

cmlp_status cmlp_run(const cmlp_network *net, cmlp_workspace *workspace, const void *x, void *y) {
    if (!net) return CMLP_BAD_ARGUMENT;
    cmlp_matrix sample = cmlp_dense(x, net->config.dtype, 1, net->config.inputs);
    return cmlp_predict(net, workspace, &sample, y);
}

cmlp_status cmlp_input_gradient(const cmlp_network *net, cmlp_workspace *workspace,
                                const cmlp_matrix *x, size_t output, void *out) {
    if (!net || output >= last_layer(net)->units) return CMLP_BAD_ARGUMENT;
    return infer(net, workspace, x, net->engine->input_gradient,
                 (request){.output = output, .out = out});
}
