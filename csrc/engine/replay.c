/* Replay: after each online step, a few recent samples are learned again.
 *
 * That hurts in three cases, which adaptive SGD can tell from its errors d on fresh samples. Each
 * fades replay out for as long as it lasts:
 *
 * agreement       One error is like the next: the stream drifts, and old samples would pull back.
 * unrest          The errors have lately been far above the usual: the stream has jumped.
 * overconfidence  d times the centred prediction, the loss's slope as predictions are made bolder,
 *                 is positive: the network is learning the samples' noise by heart. */
#include "../base/random.h"
#include "network.h"

#define FADING_PER_AGREEMENT 30
#define RECENT_SHARE 0.03 /* of each sample, in the recent error */
#define SHOCK 2           /* the ratio of the recent error to the usual, beyond which it is one */
#define UNREST_PER_SHOCK 0.1
#define MOST_UNREST 2 /* of which 1 passes in each window */
#define OVERCONFIDENCE_SHARE 0.003
#define SAFE_OVERCONFIDENCE (-0.03) /* in usual errors */
#define FADING_PER_OVERCONFIDENCE 15

static size_t held_of(uint64_t kept, uint64_t window) {
    return (size_t)(kept < window ? kept : window);
}

/* ---- Memory. Making room changes nothing that can be seen from outside. ---- */

static cmlp_status make_room_in_sample(cmlp_network *net, kept_sample *sample, size_t numbers) {
    if (numbers <= sample->room) return CMLP_OK;
    const size_t room = room_for(numbers, sample->room);
    double *memory =
        cmlp_allocate(&net->config.host, (uint64_t)room * (sizeof(double) + sizeof(int32_t)));
    if (!memory) return CMLP_OUT_OF_MEMORY;
    if (sample->room) {
        memcpy(memory, sample->numbers, sample->room * sizeof(double));
        memcpy(memory + room, sample->columns, sample->room * sizeof(int32_t));
    }
    cmlp_release(&net->config.host, sample->numbers);
    sample->numbers = memory, sample->columns = (int32_t *)(memory + room), sample->room = room;
    return CMLP_OK;
}

/* For a sample of this shape, at this place in the ring. */
static cmlp_status make_room_in_ring(cmlp_network *net, size_t place, const kept_sample *shape) {
    replay_memory *memory = &net->replay;
    if (place >= memory->ring_room) {
        const size_t room = room_for(place + 1, memory->ring_room);
        kept_sample *ring = cmlp_allocate(&net->config.host, (uint64_t)room * sizeof *ring);
        if (!ring) return CMLP_OUT_OF_MEMORY;
        if (memory->ring) memcpy(ring, memory->ring, memory->ring_room * sizeof *ring);
        cmlp_release(&net->config.host, memory->ring);
        memory->ring = ring, memory->ring_room = room;
    }
    if (shape->values > memory->most_values) memory->most_values = shape->values;
    memory->has_dense |= !shape->is_sparse, memory->has_sparse |= shape->is_sparse;
    const size_t widest = 2 * net->last->outputs + net->config.inputs + memory->most_values;
    TRY(make_room_in_sample(net, &memory->spare, widest));
    return make_room_in_sample(net, &memory->ring[place],
                               shape->targets + shape->weights + shape->values);
}

/* A kept sample may be longer than the fresh `row`, or of the other form, and so need more scratch
 * memory. Each shifted column that was added since lengthens it further. */
static cmlp_status reserve_for_replays(cmlp_network *net, cmlp_workspace *workspace,
                                       const cmlp_data *row) {
    const replay_memory *memory = &net->replay;
    if (!memory->has_sparse) return CMLP_OK;
    cmlp_data probe = *row;
    request call = {workspace, &probe, TARGETS, .only_reserves = true, .rows = 1, .batch_size = 1};
    probe.checked = true, probe.x.starts = NULL;
    if (memory->has_dense) TRY(net->engine->train(net, &call));
    const size_t longest =
        memory->most_values + (net->input_scaler.is_stepwise ? net->config.inputs : 0);
    const int64_t starts[] = {0, (int64_t)longest};
    probe.x.starts = starts, probe.x.index_type = CMLP_INT64, probe.x.stored = longest;
    return net->engine->train(net, &call);
}

/* From the last place down, so that the ring is allocated once. */
cmlp_status cmlp_reserve_replay(cmlp_network *net, const cmlp_usage *usage) {
    const uint64_t window = replay_window(&net->config);
    const kept_sample largest = {.targets = net->last->outputs,
                                 .weights = net->last->outputs,
                                 .values = usage->nonzeros ? usage->nonzeros : net->config.inputs,
                                 .is_sparse = usage->nonzeros};
    if (window > SIZE_MAX / sizeof largest) return CMLP_OUT_OF_MEMORY;
    for (size_t place = (size_t)window; place--;) TRY(make_room_in_ring(net, place, &largest));
    return CMLP_OK;
}

void cmlp_release_replay(cmlp_network *net) {
    for (size_t i = 0; i < net->replay.ring_room; i++)
        cmlp_release(&net->config.host, net->replay.ring[i].numbers);
    cmlp_release(&net->config.host, net->replay.ring);
    cmlp_release(&net->config.host, net->replay.spare.numbers);
    net->replay = (replay_memory){0};
}

/* ---- Keeping a sample ---- */

static cmlp_matrix row_of_matrix(cmlp_matrix m, size_t row) {
    if (m.starts)
        m.starts = (const char *)m.starts + row * (m.index_type == CMLP_INT32 ? 4 : 8);
    else if (m.values)
        m.values = row_address(&m, row);
    m.rows = 1;
    return m;
}

static cmlp_data row_of_data(const cmlp_data *data, size_t row) {
    return (cmlp_data){.x = row_of_matrix(data->x, row),
                       .y = row_of_matrix(data->y, row),
                       .weights = data->weights.values ? row_of_matrix(data->weights, row)
                                                       : (cmlp_matrix){0},
                       .checked = data->checked};
}

/* Row boundaries that make no sense count as an empty row here, and the step refuses them. */
static kept_sample shape_of(const cmlp_network *net, const cmlp_data *row) {
    const cmlp_matrix *x = &row->x;
    const uint64_t start = x->starts ? sparse_index(x, x->starts, 0) : 0,
                   end = x->starts ? sparse_index(x, x->starts, 1) : x->columns;
    const bool is_sound = !x->starts || (start <= end && end <= x->stored);
    return (kept_sample){.targets = row->y.columns,
                         .weights = row->weights.columns,
                         .values = is_sound ? (size_t)(end - start) : 0,
                         .inputs = net->config.inputs,
                         .outputs = net->last->outputs,
                         .is_sparse = x->starts};
}

static void give_shape(kept_sample *sample, kept_sample shape) {
    shape.numbers = sample->numbers, shape.columns = sample->columns, shape.room = sample->room;
    *sample = shape;
}

static double *copy_row(double *to, const cmlp_matrix *m) {
    for (size_t i = 0; i < m->columns; i++) *to++ = dense_element(m, 0, i);
    return to;
}

/* `start` is where a sparse row's values begin. */
static void keep(kept_sample *sample, const cmlp_data *row, size_t start) {
    const cmlp_matrix *x = &row->x;
    double *values = copy_row(copy_row(sample->numbers, &row->y), &row->weights);
    if (!sample->is_sparse) copy_row(values, x);
    for (size_t k = 0; sample->is_sparse && k < sample->values; k++) {
        values[k] = element(x->values, x->type, start + k);
        sample->columns[k] = (int32_t)sparse_index(x, x->indices, start + k);
    }
}

/* ---- Recalling one ---- */

static double *copy_padded(double *to, const double *from, size_t count, size_t width) {
    memcpy(to, from, count * sizeof *to);
    for (size_t i = count; i < width; i++) to[i] = 0;
    return to + width;
}

/* Outputs that were added since have a target of 0: no class, or else a weight of 0. */
static double *widen_targets(const cmlp_network *net, const kept_sample *old, cmlp_data *data) {
    const size_t outputs = net->last->outputs;
    const bool is_softmax = net->last->traits & JOINT,
               masks = !is_softmax && outputs > old->outputs;
    const size_t targets = old->targets < old->outputs ? 1 : outputs;
    double *y = net->replay.spare.numbers, *w = copy_padded(y, old->numbers, old->targets, targets);
    const size_t weights = masks ? outputs : old->weights;
    for (size_t i = 0; i < weights; i++)
        w[i] = i >= old->outputs ? 0
               : old->weights    ? old->numbers[old->targets + i % old->weights]
                                 : 1;
    data->y = cmlp_dense(y, CMLP_FLOAT64, 1, targets);
    data->weights = cmlp_dense(weights ? w : NULL, CMLP_FLOAT64, 1, weights);
    return w + weights;
}

/* Inputs that were added since take the value that is scaled to 0. */
static cmlp_data recall(const cmlp_network *net, const kept_sample *old, int32_t starts[2]) {
    const column_scaler *scaler = &net->input_scaler;
    const size_t inputs = net->config.inputs;
    cmlp_data data = {0};
    double *x = widen_targets(net, old, &data);
    memcpy(x, old->numbers + old->targets + old->weights, old->values * sizeof *x);
    data.x = cmlp_dense(x, CMLP_FLOAT64, 1, inputs);
    if (!old->is_sparse) {
        for (size_t i = old->inputs; i < inputs; i++) x[i] = cmlp_scale_of(scaler, i).shift;
        return data;
    }
    int32_t *columns = net->replay.spare.columns;
    size_t count = old->values;
    memcpy(columns, old->columns, count * sizeof *columns);
    for (size_t k = scaler->shifted_count; k && scaler->shifted[k - 1] >= old->inputs; k--) {
        columns[count] = (int32_t)scaler->shifted[k - 1];
        x[count++] = scaler->exact_shift[scaler->shifted[k - 1]];
    }
    starts[0] = 0, starts[1] = (int32_t)count;
    data.x.starts = starts, data.x.indices = columns;
    data.x.index_type = CMLP_INT32, data.x.stored = count;
    return data;
}

/* ---- How much to replay ---- */

static error_signs signs_of(const cmlp_network *net) {
    return net->optimizer.info->signs(&net->optimizer);
}

static double in_usual_errors(const cmlp_network *net, double x) {
    return x / (signs_of(net).usual + FLT_MIN);
}

/* After the step from a fresh sample. */
static void watch_sample(cmlp_network *net, const void *predicted) {
    const network_layer *last = net->last;
    const cmlp_type dtype = net->config.dtype;
    replay_memory *memory = &net->replay;
    double error = 0, slope = 0;
    for (size_t j = 0; j < last->outputs; j++) {
        const double d = element(signs_of(net).last, dtype, j);
        const affine centring =
            last->traits & PROBABILITY ? (affine){0.5, 1} : cmlp_scale_of(&net->target_scaler, j);
        error += d * d;
        const double centred = (element(predicted, dtype, j) - centring.shift) * centring.factor;
        if (fabs(centred) <= FARTHEST_SCORE) slope += d * centred; /* Else its scale has jumped. */
    }
    if (!isfinite(error + slope)) return;
    memory->overconfidence += OVERCONFIDENCE_SHARE * (slope - memory->overconfidence);
    memory->recent_error += RECENT_SHARE * (error - memory->recent_error);
    const double shock = greater(0, in_usual_errors(net, memory->recent_error) - SHOCK),
                 calmed = greater(0, memory->unrest - 1 / (double)replay_window(&net->config));
    memory->unrest = lesser(calmed + UNREST_PER_SHOCK * shock, MOST_UNREST);
}

static double faded(double excess) { return greater(0, lesser(1 - excess, 1)); }

static double share_to_replay(const cmlp_network *net) {
    if (!net->optimizer.info->signs) return 1;
    const double boldness = in_usual_errors(net, net->replay.overconfidence);
    return faded(FADING_PER_AGREEMENT * signs_of(net).agreement) * faded(net->replay.unrest) *
           faded(FADING_PER_OVERCONFIDENCE * (boldness - SAFE_OVERCONFIDENCE));
}

/* ---- Training ---- */

/* Young samples are drawn more often: half come from the latest quarter of the window. One whose
 * step would diverge is passed over, which changes nothing. */
static void replay(cmlp_network *net, cmlp_workspace *workspace) {
    replay_memory *memory = &net->replay;
    const uint64_t window = replay_window(&net->config), samples = net->samples,
                   draws = random_stream(net->config.seed, FOR_REPLAY, memory->kept);
    const size_t count =
        (size_t)((double)net->config.replay * share_to_replay(net) + random_fraction(draws, 0));
    memory->is_running = true;
    for (size_t k = 1; k <= count; k++) {
        const double root = random_fraction(draws, k);
        const uint64_t age = (uint64_t)(root * root * (double)held_of(memory->kept, window));
        int32_t starts[2];
        const cmlp_data data =
            recall(net, &memory->ring[(memory->kept - 1 - age) % window], starts);
        request call = {workspace, &data, TARGETS, .rows = 1, .batch_size = 1};
        net->engine->train(net, &call);
    }
    memory->is_running = false;
    net->samples = samples;
}

/* All that can fail comes before anything is changed. */
static cmlp_status learn_row(cmlp_network *net, request *call) {
    replay_memory *memory = &net->replay;
    const cmlp_data *row = call->data;
    const size_t place = (size_t)(memory->kept % replay_window(&net->config));
    const kept_sample shape = shape_of(net, row);
    const size_t start = shape.is_sparse ? (size_t)sparse_index(&row->x, row->x.starts, 0) : 0;
    TRY(make_room_in_ring(net, place, &shape));
    TRY(reserve_for_replays(net, call->workspace, row));
    const bool watches = net->optimizer.info->signs;
    if (watches && !call->out) call->out = memory->spare.numbers;
    TRY(net->engine->train(net, call));
    if (watches) watch_sample(net, call->out);
    give_shape(&memory->ring[place], shape);
    keep(&memory->ring[place], row, start);
    memory->kept++;
    replay(net, call->workspace);
    return CMLP_OK;
}

/* Whole batches are neither kept nor followed by a replay. */
static cmlp_status learn_batches(cmlp_network *net, request *call, size_t rows) {
    cmlp_data checked = *call->data;
    request batches = *call;
    checked.checked = true, batches.data = &checked, batches.rows = rows;
    TRY(net->engine->train(net, &batches));
    call->loss = batches.loss * (double)rows;
    return CMLP_OK;
}

static cmlp_status predict_ahead(const cmlp_network *net, const request *call, size_t position) {
    const row_span span = rows_to_predict(call, position, 1);
    for (size_t at = span.first; at < span.end; at++) {
        const cmlp_data row = {.x = row_of_data(call->data, row_at(call->data, at)).x,
                               .checked = true};
        request one = {call->workspace, &row, .rows = 1, .depth = net->depth,
                       .out = (char *)call->out + at * net->last->outputs * net->reals.bytes};
        const cmlp_status status = net->engine->transform(net, &one);
        if (status) return call->workspace->fault.row = row_at(call->data, at), status;
    }
    return CMLP_OK;
}

cmlp_status cmlp_train_with_replay(cmlp_network *net, request *call) {
    const size_t batch = call->batch_size, rows = call->rows,
                 batched = batch == 1 ? 0 : rows - (rows % batch == 1),
                 out_bytes = net->last->outputs * net->reals.bytes;
    const bool has_many = call->data->x.rows > 1 || rows > 1;
    cmlp_workspace *workspace = call->workspace;
    if (has_many) TRY(net->engine->check(net, call));
    if (batched) TRY(learn_batches(net, call, batched));
    for (size_t position = batched; position < rows; position++) {
        if (position) TRY(net->engine->poll(workspace, 1 + net->config.replay, 3 * net->work));
        cmlp_data row = row_of_data(call->data, row_at(call->data, position));
        row.checked |= has_many;
        request one = {workspace, &row, TARGETS, .rows = 1, .batch_size = 1};
        if (call->delay)
            TRY(predict_ahead(net, call, position));
        else if (call->out)
            one.out = (char *)call->out + position * out_bytes;
        const cmlp_status status = learn_row(net, &one);
        if (status) return workspace->fault.row = row_at(call->data, position), status;
        call->loss += one.loss;
    }
    call->loss /= (double)rows;
    return CMLP_OK;
}

/* ---- Saving. The values need no bounds, as each replay checks them like fresh ones. ---- */

static kept_sample move_shape(stream *s, const cmlp_network *net, kept_sample k) {
    k.inputs = (size_t)move_word(s, k.inputs, net->config.inputs);
    k.outputs = (size_t)move_word(s, k.outputs, net->last->outputs);
    k.targets = (size_t)move_word(s, k.targets, k.outputs);
    k.weights = (size_t)move_word(s, k.weights, k.outputs);
    k.is_sparse = move_word(s, k.is_sparse, 1);
    k.values = (size_t)move_word(s, k.values, is_reading(s) ? s->size / sizeof(double) : SIZE_MAX);
    const bool is_softmax = net->last->traits & JOINT,
               shifts = (net->config.scale == CMLP_SCALE_MINMAX ||
                         net->config.scale == CMLP_SCALE_STANDARD);
    s->malformed |=
        !k.inputs || !k.outputs || (k.targets != k.outputs && !(is_softmax && k.targets == 1)) ||
        (k.weights > 1 && (is_softmax || k.weights != k.outputs)) ||
        (k.is_sparse ? shifts || net->layers->kind != DENSE_KIND : k.values != k.inputs);
    return k;
}

static void move_sample(stream *s, cmlp_network *net, size_t place) {
    const kept_sample shape =
        move_shape(s, net, is_reading(s) ? (kept_sample){0} : net->replay.ring[place]);
    if (is_reading(s) && !s->malformed && make_room_in_ring(net, place, &shape))
        s->malformed = s->lacks_memory = true;
    if (s->malformed) return;
    kept_sample *sample = &net->replay.ring[place];
    if (s->mode == LOADING) give_shape(sample, shape);
    cmlp_move_array(s, sample->numbers, shape.targets + shape.weights + shape.values,
                    sizeof(double));
    if (shape.is_sparse)
        cmlp_move_stamps(s, (uint32_t *)sample->columns, shape.values, (uint32_t)shape.inputs - 1);
}

/* A full ring. Each sample has a shape of six words, and a sparse one a column for each value. */
static uint64_t most_sample_bytes(const cmlp_network *net, uint64_t window) {
    const cmlp_usage usage =
        net->is_reserved ? net->usage : (cmlp_usage){.nonzeros = net->config.inputs};
    const uint64_t values = larger(usage.nonzeros ? usage.nonzeros : net->config.inputs,
                                   net->replay.most_values),
                   columns = usage.nonzeros || net->replay.has_sparse ? values : 0,
                   each = (6 + 2 * (uint64_t)net->last->outputs + values) * 8 + columns * 4;
    return each > INT64_MAX / window ? INT64_MAX : window * each;
}

void cmlp_move_kept_samples(stream *s, cmlp_network *net, uint64_t window) {
    replay_memory *memory = &net->replay;
    const uint64_t kept = move_word(s, memory->kept, INT64_MAX);
    move_double(s, &memory->overconfidence, FINITE);
    move_double(s, &memory->recent_error, NOT_NEGATIVE);
    move_double(s, &memory->unrest, (bounds){0, MOST_UNREST});
    if (s->counts_the_most) {
        advance(s, most_sample_bytes(net, window));
        return;
    }
    for (size_t place = 0; place < held_of(kept, window) && !s->malformed; place++)
        move_sample(s, net, place);
    if (s->mode == LOADING) memory->kept = kept;
}
