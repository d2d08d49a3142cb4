/* The calls that take data. Each checks the shapes, then enters the engine with subnormals
 * flushed. */
#include "../base/random.h"
#include "../engine/network.h"
#include "../platform/float_mode.h"

static bool is_dense(const cmlp_matrix *m) {
    return m->values && !m->starts && (unsigned)m->type <= CMLP_UINT64;
}

static bool is_sparse(const cmlp_matrix *m) {
    return HAS_SPARSE && m->starts && (!m->stored || (m->values && m->indices)) &&
           (unsigned)m->type <= CMLP_UINT64 &&
           (m->index_type == CMLP_INT32 || m->index_type == CMLP_INT64);
}

static cmlp_status check_inputs(const cmlp_network *net, const cmlp_matrix *x) {
    if (x->columns != net->config.inputs) return CMLP_X_SHAPE;
    if (is_dense(x) || !x->rows) return CMLP_OK;
    if (!is_sparse(x)) return CMLP_BAD_ARGUMENT;
    if (net->layers->kind != DENSE_KIND) return CMLP_NEEDS_DENSE;
    const cmlp_scale scale = net->config.scale;
    return scale == CMLP_SCALE_MINMAX || scale == CMLP_SCALE_STANDARD ? CMLP_SPARSE_SHIFT : CMLP_OK;
}

static cmlp_status check_targets(const cmlp_network *net, const cmlp_data *data, target_use use) {
    const cmlp_matrix *y = &data->y, *weights = &data->weights;
    size_t outputs = net->last->outputs;
    bool softmax = net->last->traits & JOINT;
    if (y->rows != data->x.rows ||
        !(y->columns == outputs || (softmax && use == TARGETS && y->columns == 1)))
        return CMLP_Y_SHAPE;
    if (!is_dense(y)) return CMLP_BAD_ARGUMENT;
    if (!weights->values) return CMLP_OK;
    if (weights->rows != y->rows ||
        !(weights->columns == 1 || (!softmax && weights->columns == outputs)))
        return CMLP_WEIGHT_SHAPE;
    return is_dense(weights) ? CMLP_OK : CMLP_BAD_ARGUMENT;
}

static inline cmlp_status prepare(const cmlp_network *net, cmlp_workspace *workspace,
                                  const cmlp_data *data, request *call) {
    if (!net || !data || (workspace && workspace->network != net)) return CMLP_BAD_ARGUMENT;
    call->workspace = workspace ? workspace : net->workspace;
    call->data = data;
    call->rows = data->subset ? data->subset_size : data->x.rows;
    TRY(check_inputs(net, &data->x));
    for (size_t i = 0; data->subset && i < data->subset_size; i++)
        if ((uint64_t)data->subset[i] >= data->x.rows) return CMLP_BAD_ARGUMENT;
    if (!call->rows) return CMLP_NO_ROWS;
    const bool has_y = call->targets == TARGETS || call->targets == OUTPUT_GRADIENTS;
    return has_y ? check_targets(net, data, call->targets) : CMLP_OK;
}

static void enter(request *call) { call->workspace->callers_mode = start_flushing(); }

static cmlp_status leave(const request *call, cmlp_status status, double *loss) {
    set_float_mode(call->workspace->callers_mode);
    if (loss && !status) *loss = call->loss;
    return status;
}

cmlp_status cmlp_check(const cmlp_network *net, cmlp_workspace *workspace, const cmlp_data *data) {
    request call = {.targets = TARGETS};
    TRY(prepare(net, workspace, data, &call));
    enter(&call);
    return leave(&call, net->engine->check(net, &call), NULL);
}

/* ---- Training ---- */

static inline cmlp_status train(cmlp_network *net, cmlp_workspace *workspace, const cmlp_data *data,
                                request *call, double *loss) {
    TRY(call->batch_size ? prepare(net, workspace, data, call) : CMLP_BAD_ARGUMENT);
    enter(call);
    const bool replays =
        HAS_REPLAY && net->config.replay && call->targets == TARGETS && !call->in_epoch;
    return leave(call, (replays ? cmlp_train_with_replay : net->engine->train)(net, call), loss);
}

cmlp_status cmlp_train(cmlp_network *net, cmlp_workspace *workspace, const cmlp_data *data,
                       size_t batch_size, void *out, double *loss) {
    request call = {.targets = TARGETS, .batch_size = batch_size, .out = out};
    return train(net, workspace, data, &call, loss);
}

cmlp_status cmlp_train_delayed(cmlp_network *net, cmlp_workspace *workspace, const cmlp_data *data,
                               size_t batch_size, size_t delay, void *out, double *loss) {
    request call = {
        .targets = TARGETS, .batch_size = batch_size, .delay = out ? delay : 0, .out = out};
    return train(net, workspace, data, &call, loss);
}

cmlp_status cmlp_backward(cmlp_network *net, cmlp_workspace *workspace, const cmlp_data *data,
                          void *out) {
    if (data && data->x.starts && out) return CMLP_BAD_ARGUMENT;
    if (net && steps_alone(&net->optimizer)) return CMLP_UNSUITED_KALMAN;
    request call = {.targets = OUTPUT_GRADIENTS, .batch_size = SIZE_MAX, .input_gradients = out};
    return train(net, workspace, data, &call, NULL);
}

static cmlp_status step(cmlp_network *net, cmlp_matrix x, const void *y, double *loss) {
    const cmlp_data sample = {.x = x, .y = cmlp_dense(y, x.type, 1, net->last->outputs)};
    return cmlp_train(net, NULL, &sample, 1, NULL, loss);
}

static cmlp_matrix dense_sample(const cmlp_network *net, const void *x, cmlp_type type) {
    return cmlp_dense(x, type, 1, net->config.inputs);
}

/* `starts` holds 0 and the count. */
static cmlp_matrix sparse_sample(const cmlp_network *net, const int32_t *indices,
                                 const float *values, const int32_t starts[2]) {
    cmlp_matrix x = dense_sample(net, values, CMLP_FLOAT32);
    x.starts = starts, x.indices = indices, x.index_type = CMLP_INT32, x.stored = (size_t)starts[1];
    return x;
}

cmlp_status cmlp_step(cmlp_network *net, const void *x, const void *y, double *loss) {
    return net ? step(net, dense_sample(net, x, net->config.dtype), y, loss) : CMLP_BAD_ARGUMENT;
}

cmlp_status cmlp_step_f32(cmlp_network *net, const float *x, const float *y, double *loss) {
    return net ? step(net, dense_sample(net, x, CMLP_FLOAT32), y, loss) : CMLP_BAD_ARGUMENT;
}

cmlp_status cmlp_step_f64(cmlp_network *net, const double *x, const double *y, double *loss) {
    return net ? step(net, dense_sample(net, x, CMLP_FLOAT64), y, loss) : CMLP_BAD_ARGUMENT;
}

cmlp_status cmlp_step_sparse(cmlp_network *net, const int32_t *indices, const float *values,
                             size_t count, const float *y, double *loss) {
    if (!net || count > INT32_MAX) return CMLP_BAD_ARGUMENT;
    return step(net, sparse_sample(net, indices, values, (int32_t[]){0, (int32_t)count}), y, loss);
}

static cmlp_status fit_scalers(cmlp_network *net, cmlp_workspace *workspace, const cmlp_data *data,
                               bool in_epoch) {
    request call = {.targets = data && data->y.values ? TARGETS : NO_TARGETS, .in_epoch = in_epoch};
    TRY(prepare(net, workspace, data, &call));
    enter(&call);
    return leave(&call, net->engine->fit_scalers(net, &call), NULL);
}

cmlp_status cmlp_fit_scalers(cmlp_network *net, cmlp_workspace *workspace, const cmlp_data *data) {
    return fit_scalers(net, workspace, data, false);
}

/* Fisher and Yates, always from the given order, so that it depends on the epoch's number alone. */
static cmlp_status shuffle_rows(const cmlp_network *net, cmlp_workspace *workspace, cmlp_data *data,
                                size_t rows) {
    TRY(cmlp_make_room(&workspace->host, &workspace->order, (uint64_t)rows * sizeof(int64_t)));
    int64_t *order = workspace->order.at;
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
    column_scaler *scalers[] = {&net->input_scaler, &net->target_scaler};
    const bool was_empty[] = {scalers[0]->state == CMLP_EMPTY && learns_before_step(scalers[0]),
                              scalers[1]->state == CMLP_EMPTY && learns_before_step(scalers[1])};
    const uint64_t samples = net->samples;
    TRY(fit_scalers(net, workspace, &unshuffled, true));
    request call = {.targets = TARGETS, .batch_size = batch_size, .in_epoch = true};
    cmlp_status status = train(net, workspace, &epoch, &call, loss);
    if (!status) net->epochs++;
    /* If nothing was learned, the scalers must not keep the data that failed either. */
    for (size_t i = 0; i < 2; i++)
        if (was_empty[i] && net->samples == samples)
            cmlp_empty_scaler(scalers[i]), scalers[i]->origin = DRAWN;
        else if (was_empty[i] && scalers[i]->is_stepwise)
            cmlp_come_of_age(net, scalers[i]);
    return status;
}

/* ---- Reading ---- */

static cmlp_status evaluate(const cmlp_network *net, cmlp_workspace *workspace,
                            const cmlp_data *data, request call, double *loss) {
    call.targets = TARGETS;
    TRY(prepare(net, workspace, data, &call));
    enter(&call);
    return leave(&call, net->engine->evaluate(net, &call), loss);
}

cmlp_status cmlp_evaluate(const cmlp_network *net, cmlp_workspace *workspace, const cmlp_data *data,
                          double *loss, void *gradient) {
    return evaluate(net, workspace, data, (request){.out = gradient}, loss);
}

cmlp_status cmlp_row_losses(const cmlp_network *net, cmlp_workspace *workspace,
                            const cmlp_data *data, void *out) {
    return out ? evaluate(net, workspace, data, (request){.row_losses = out}, NULL)
               : CMLP_BAD_ARGUMENT;
}

/* What an unknown input stands for comes from the data, and is no part of the parameters. */
static cmlp_status require_known(const cmlp_network *net, request *call) {
    const column_scaler *scaler = &net->input_scaler;
    if (!net->config.missing || scaler->state != CMLP_EMPTY || scaler->origin != ASSIGNED)
        return CMLP_OK;
    call->refuses_unknown = true;
    const cmlp_status status = net->engine->check(net, call);
    const double value = call->workspace->fault.value;
    return status == CMLP_X_NOT_FINITE && value != value ? CMLP_UNKNOWN_CENTRE : status;
}

/* No rows give no results, which is not an error. */
static inline cmlp_status infer(const cmlp_network *net, cmlp_workspace *workspace,
                                const cmlp_data *data,
                                cmlp_status (*compute)(const cmlp_network *, request *),
                                request *call) {
    if (data->x.rows && !call->out) return CMLP_BAD_ARGUMENT;
    cmlp_status status = prepare(net, workspace, data, call);
    if (status) return status == CMLP_NO_ROWS ? CMLP_OK : status;
    TRY(require_known(net, call));
    enter(call);
    return leave(call, compute(net, call), NULL);
}

cmlp_status cmlp_transform(const cmlp_network *net, cmlp_workspace *workspace, const cmlp_matrix *x,
                           size_t depth, void *out) {
    if (!net || !x || depth > net->depth || (!depth && x->starts)) return CMLP_BAD_ARGUMENT;
    return infer(net, workspace, &(cmlp_data){.x = *x}, net->engine->transform,
                 &(request){.depth = depth, .out = out});
}

cmlp_status cmlp_predict(const cmlp_network *net, cmlp_workspace *workspace, const cmlp_matrix *x,
                         void *out) {
    return net ? cmlp_transform(net, workspace, x, net->depth, out) : CMLP_BAD_ARGUMENT;
}

cmlp_status cmlp_predict_log_proba(const cmlp_network *net, cmlp_workspace *workspace,
                                   const cmlp_matrix *x, void *out) {
    if (!net || !x) return CMLP_BAD_ARGUMENT;
    if (!(net->last->traits & PROBABILITY)) return CMLP_NOT_PROBABILITIES;
    return infer(net, workspace, &(cmlp_data){.x = *x}, net->engine->transform,
                 &(request){.depth = net->depth, .out = out, .takes_logs = true});
}

/* The scaled outputs are widened in place, from the end. */
cmlp_status cmlp_predict_f64(const cmlp_network *net, cmlp_workspace *workspace,
                             const cmlp_matrix *x, double *out) {
    if (!net || !x) return CMLP_BAD_ARGUMENT;
    TRY(infer(net, workspace, &(cmlp_data){.x = *x}, net->engine->transform,
              &(request){.depth = net->depth, .out = out, .leaves_scaled = true}));
    const size_t n = net->last->outputs;
    for (size_t i = x->rows * n; i--;) {
        const affine scale = scales_outputs(&net->target_scaler)
                                 ? cmlp_scale_of(&net->target_scaler, i % n)
                                 : (affine){0, 1};
        const double value = element(out, net->config.dtype, i) / scale.factor + scale.shift;
        memcpy(out + i, &value, sizeof value);
    }
    return CMLP_OK;
}

cmlp_status cmlp_predict_std(const cmlp_network *net, cmlp_workspace *workspace,
                             const cmlp_matrix *x, double *out) {
    if (!net || !x) return CMLP_BAD_ARGUMENT;
    if (!steps_alone(&net->optimizer)) return CMLP_NEEDS_KALMAN;
    return infer(net, workspace, &(cmlp_data){.x = *x}, net->engine->uncertainty,
                 &(request){.out = out});
}

cmlp_status cmlp_predict_interval(const cmlp_network *net, cmlp_workspace *workspace,
                                  const cmlp_matrix *x, double coverage, double *low,
                                  double *high) {
    if (!net || !x || (x->rows && !high) || !(coverage > 0 && coverage < 1))
        return CMLP_BAD_ARGUMENT;
    if (!steps_alone(&net->optimizer) || !(net->last->traits & IDENTITY)) return CMLP_NEEDS_KALMAN;
    return infer(net, workspace, &(cmlp_data){.x = *x}, net->engine->uncertainty,
                 &(request){.out = low, .highs = high, .coverage = coverage});
}

static cmlp_status run(const cmlp_network *net, cmlp_workspace *workspace, const void *x, void *y,
                       cmlp_type type) {
    if (!net) return CMLP_BAD_ARGUMENT;
    if (type != net->config.dtype) return CMLP_BAD_DTYPE;
    const cmlp_matrix sample = dense_sample(net, x, type);
    return cmlp_predict(net, workspace, &sample, y);
}

cmlp_status cmlp_run(const cmlp_network *net, cmlp_workspace *workspace, const void *x, void *y) {
    return net ? run(net, workspace, x, y, net->config.dtype) : CMLP_BAD_ARGUMENT;
}

cmlp_status cmlp_run_f32(const cmlp_network *net, cmlp_workspace *workspace, const float *x,
                         float *y) {
    return run(net, workspace, x, y, CMLP_FLOAT32);
}

cmlp_status cmlp_run_f64(const cmlp_network *net, cmlp_workspace *workspace, const double *x,
                         double *y) {
    return run(net, workspace, x, y, CMLP_FLOAT64);
}

cmlp_status cmlp_run_sparse(const cmlp_network *net, cmlp_workspace *workspace,
                            const int32_t *indices, const float *values, size_t count, void *y) {
    if (!net || count > INT32_MAX) return CMLP_BAD_ARGUMENT;
    const int32_t starts[] = {0, (int32_t)count};
    const cmlp_matrix sample = sparse_sample(net, indices, values, starts);
    return cmlp_predict(net, workspace, &sample, y);
}

cmlp_status cmlp_input_gradient(const cmlp_network *net, cmlp_workspace *workspace,
                                const cmlp_matrix *x, size_t output, void *out) {
    if (!net || !x || output >= net->last->outputs) return CMLP_BAD_ARGUMENT;
    return infer(net, workspace, &(cmlp_data){.x = *x}, net->engine->input_gradient,
                 &(request){.targets = ONE_OUTPUT, .output = output, .out = out});
}

cmlp_status cmlp_backpropagate(const cmlp_network *net, cmlp_workspace *workspace,
                               const cmlp_data *data, void *out) {
    if (!net || !data) return CMLP_BAD_ARGUMENT;
    return infer(net, workspace, data, net->engine->input_gradient,
                 &(request){.targets = OUTPUT_GRADIENTS, .out = out});
}
