/* Every path computes what the reference does, at sizes on either side of each vector and tile. */
#include "reference.h"
#include "support.h"

static void check_loss(double got, double wanted) {
    void *rounded = reals(1);
    set(rounded, 0, got);
    check_close(rounded, &wanted, 1);
}

typedef struct {
    size_t rows, batch, frozen;
    size_t weight_columns;
    bool sparse;
} trial;

static double train_reference(reference *r, cmlp_data data, size_t batch, double *out) {
    double loss = 0;
    for (size_t first = 0, rows = data.x.rows; first < rows; first += batch) {
        cmlp_data part = rows_of(data, first, batch < rows - first ? batch : rows - first);
        loss += reference_evaluate(r, &part, out + first * data.y.columns) * (double)part.x.rows;
        reference_update(r);
    }
    return loss / (double)data.x.rows;
}

static void compare_reading(const cmlp_network *net, reference *r, cmlp_data dense, trial t) {
    const size_t rows = dense.x.rows, inputs = dense.x.columns, outputs = dense.y.columns;
    const cmlp_data data = in_sparse_rows(dense, t.sparse);
    double *wanted = temporary(rows * outputs * sizeof *wanted), loss;
    void *out = reals(rows * outputs), *gradient = reals(r->count), *slopes = reals(rows * inputs);
    OK(cmlp_evaluate(net, NULL, &data, &loss, gradient));
    check_loss(loss, reference_evaluate(r, &dense, wanted));
    check_close(gradient, r->gradient, r->count);
    OK(cmlp_predict(net, NULL, &data.x, out));
    check_close(out, wanted, rows * outputs);
    OK(cmlp_run(net, NULL, dense.x.values, out = reals(outputs)));
    check_close(out, wanted, outputs);
    OK(cmlp_input_gradient(net, NULL, &data.x, outputs - 1, slopes));
    check_close(slopes, reference_input_gradient(r, &dense.x, 0, outputs - 1), inputs);
    CHECK(isfinite(largest_magnitude(slopes, rows * inputs)));
}

static void compare_row_losses(const cmlp_network *net, reference *r, cmlp_data dense, trial t) {
    const cmlp_data data = in_sparse_rows(dense, t.sparse);
    double *wanted = temporary(t.rows * sizeof *wanted);
    void *losses = reals(t.rows);
    for (size_t row = 0; row < t.rows; row++) {
        const cmlp_data one = rows_of(dense, row, 1);
        wanted[row] = reference_evaluate(r, &one, NULL);
    }
    OK(cmlp_row_losses(net, NULL, &data, losses));
    check_close(losses, wanted, t.rows);
}

/* The targets stand in for the gradients of a user's loss. */
static void compare_backward(cmlp_network *net, reference *r, cmlp_data dense, trial t) {
    const size_t rows = t.batch, n = dense.x.columns;
    const cmlp_data data = rows_of((cmlp_data){.x = dense.x, .y = dense.y}, 0, rows),
                    given = in_sparse_rows(data, t.sparse);
    double *wanted = temporary(rows * n * sizeof *wanted);
    memset(r->gradient, 0, r->count * sizeof *r->gradient);
    for (size_t row = 0; row < rows; row++)
        memcpy(wanted + row * n, reference_backpropagate(r, &data, row), n * sizeof *wanted);
    for (size_t i = 0; i < r->count; i++) r->gradient[i] /= (double)rows;
    reference_update(r);

    void *slopes = reals(rows * n);
    OK(cmlp_backpropagate(net, NULL, &given, slopes));
    check_close(slopes, wanted, rows * n);
    OK(cmlp_backward(net, NULL, &given, slopes = t.sparse ? NULL : reals(rows * n)));
    if (slopes) check_close(slopes, wanted, rows * n);
    check_close(parameters_of(net), r->parameters, r->count);
}

/* Rounding may put a unit on either side of a kink, so data that come near one are drawn anew. */
static cmlp_data smooth_data(const cmlp_network *net, trial t, double *out) {
    for (uint64_t seed = 0;; seed++) {
        reseed(seed);
        cmlp_data data = random_data(cmlp_get_config(net), t.rows, 0.5);
        if (t.weight_columns) data.weights = random_matrix(t.rows, t.weight_columns, 0.9);
        reference r = reference_of(net);
        train_reference(&r, data, t.batch, out);
        reference_evaluate(&r, &data, NULL);
        if (r.nearest_kink > 2e-6) return data;
    }
}

static void compare(cmlp_config config, trial t) {
    config.learning_rate = 0.01;
    config.epsilon = 0.01; /* Adam would otherwise magnify the rounding of a gradient near 0 */
    cmlp_network *net = create(&config);
    OK(cmlp_set_frozen_layers(net, t.frozen));
    const size_t results = t.rows * outputs_of(&config);
    double *wanted = temporary(results * sizeof *wanted), loss;
    void *out = reals(results);
    const cmlp_data dense = smooth_data(net, t, wanted), data = in_sparse_rows(dense, t.sparse);
    reference r = reference_of(net);

    OK(cmlp_train(net, NULL, &data, t.batch, out, &loss));
    check_loss(loss, train_reference(&r, dense, t.batch, wanted));
    check_close(out, wanted, results);
    check_close(parameters_of(net), r.parameters, r.count);
    for (size_t slot = 0; slot < cmlp_get_info(net).slots; slot++) {
        OK(cmlp_get_optimizer_slot(net, slot, out = reals(r.count)));
        check_close(out, r.slots[slot], r.count);
    }
    compare_reading(net, &r, dense, t);
    compare_row_losses(net, &r, dense, t);
    compare_backward(net, &r, dense, t);
    cmlp_destroy(net);
    clear_up();
}

/* Each size takes a turn as the inputs, the hidden units and the outputs. */
static void test_sizes(void) {
    static const size_t sizes[] = {1,  2,  3,  4,  5,  7,  8,  9,  15, 16,  17,  31,  32,
                                   33, 47, 48, 49, 63, 64, 65, 80, 97, 112, 128, 129, 257};
    for (size_t i = 0; i < 3 * COUNT(sizes); i++) {
        size_t shape[] = {3, 5, 2};
        shape[i % 3] = sizes[i / 3];
        const cmlp_layer layers[] = {DENSE(shape[1], "relu"),
                                     DENSE(shape[2], shape[2] > 1 ? "softmax" : "sigmoid")};
        describe("sizes %zu-%zu-%zu", shape[0], shape[1], shape[2]);
        compare(test_config(shape[0], layers, 2), (trial){.rows = 4, .batch = 1});
        compare(test_config(shape[0], layers, 2), (trial){.rows = 8, .batch = 7, .sparse = i % 2});
        if (shape[i % 3] <= 65)
            compare(test_config(shape[0], layers, 2),
                    (trial){.rows = 31, .batch = 31, .frozen = i % 5 / 3});
    }
}

static void test_batch_sizes(void) {
    static const size_t batches[] = {2, 3, 4, 5, 6, 7, 11, 12, 13, 47, 48, 49, 255, 256, 257, 513};
    const cmlp_layer layers[] = {DENSE(9, "tanh"), DENSE(2, "linear")};
    for (size_t i = 0; i < 2 * COUNT(batches); i++) {
        trial t = {.rows = batches[i / 2] + 1, .batch = batches[i / 2], .sparse = i % 2};
        describe("batch %zu, sparse %d", t.batch, t.sparse);
        compare(test_config(5, layers, 2), t);
    }
}

/* Batches and layers large enough that the products skip zeros, 64 of them at a time. */
static void test_skipping_zeros(void) {
    static const struct {
        size_t inputs, units, batch;
    } shapes[] = {{63, 96, 12}, {64, 129, 13}, {129, 97, 64}, {5, 113, 65}, {3, 225, 129}};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        const cmlp_layer layers[] = {DENSE(shapes[i].units, "relu"), DENSE(i < 2 ? 97 : 3, "relu"),
                                     DENSE(2, "linear")};
        describe("skipping zeros, shape %zu", i);
        compare(test_config(shapes[i].inputs, layers, COUNT(layers)),
                (trial){.rows = shapes[i].batch, .batch = shapes[i].batch});
    }
}

/* Every pair of a built-in activation and loss that the library accepts, and the extensions. */
static void test_activations_and_losses(size_t batch) {
    size_t compared = 0;
    for (size_t a = 0; !a || cmlp_builtin_activation(a - 1, NULL); a++)
        for (size_t l = 0; !l || cmlp_builtin_loss(l - 1); l++) {
            const char *name = a ? cmlp_builtin_activation(a - 1, NULL) : "softsign";
            bool joint = strcmp(name, "softmax") == 0, last = joint || strcmp(name, "exp") == 0;
            const cmlp_layer layers[] = {DENSE(19, last ? "tanh" : name), DENSE(3, name)};
            cmlp_config config = test_config(4, layers, 2);
            config.loss = l ? cmlp_builtin_loss(l - 1) : "quartic";
            config.loss_parameters = (const double[]){0.3};
            config.loss_parameter_count = strcmp(config.loss, "quantile") == 0;
            describe("%s with %s", name, config.loss);
            cmlp_network *net;
            if (cmlp_create(&config, &net) == CMLP_UNSUITED_LOSS) continue;
            cmlp_destroy(net);
            compare(config, (trial){.rows = batch + 1,
                                    .batch = batch,
                                    .weight_columns = joint ? 1 : 3 - 2 * (l % 2)});
            compared++;
        }
    CHECK(compared >= 40);
}

enum { OPTIMIZERS = 5 };

static void choose_optimizer(cmlp_config *config, size_t kind) {
    config->optimizer = kind < 3 ? "sgd" : kind == 3 ? "adam" : "heavy_ball";
    config->momentum = kind == 1 ? 0 : 0.9;
    config->nesterov = kind == 2;
}

static void test_optimizers(void) {
    const cmlp_layer layers[] = {DENSE(10, "relu"), DENSE(97, "relu"), DENSE(2, "linear")};
    for (size_t i = 0; i < OPTIMIZERS * 16; i++) {
        cmlp_config config = test_config(6, layers, 3);
        choose_optimizer(&config, i / 16);
        config.weight_decay = i & 1 ? 0.1 : 0;
        config.clip_norm = i & 2 ? 0.3 : 0;
        describe("optimizer case %zu", i);
        compare(config,
                (trial){.rows = 7, .batch = i & 4 ? 3 : 1, .frozen = i % 5 / 3, .sparse = i & 8});
    }
}

static const struct {
    size_t height, width, channels;
    cmlp_layer layers[REFERENCE_DEPTH - 1];
} stacks[] = {
    {5, 4, 1, {CONV(3, "relu", {3, 3})}},
    {7, 8, 3, {CONV(5, "tanh", {3, 2}, .stride = {2, 3}), CONV(17, "tanh", {1, 2})}},
    {4,
     5,
     2,
     {CONV(7, "tanh", {2, 4}, .same_padding = true),
      CONV(1, "tanh", {4, 2}, .same_padding = true)}},
    {2, 3, 1, {CONV(2, "tanh", {1, 1}), CONV(3, "tanh", {5, 7}, .same_padding = true)}},
    {7, 5, 1, {CONV(19, "relu", {3, 3}, .same_padding = true), MAX_POOL(2, 2), DENSE(9, "relu")}},
    {5, 7, 3, {MAX_POOL(2, 3), CONV(4, "tanh", {1, 1}), AVERAGE_POOL(2, 1)}},
    {7, 3, 17, {AVERAGE_POOL(3, 2), MAX_POOL(1, 1)}},
    {23, 1, 2, {CONV(16, "silu", {5, 1}, .stride = {2, 1}), AVERAGE_POOL(3, 1)}},
    {3, 2, 33, {CONV(97, "relu", {2, 1}), CONV(2, "softsign", {1, 2})}},
    {1, 1, 6, {DENSE(9, "relu"), MIX(0), DENSE(97, "relu"), MIX(5)}},
    {1, 1, 5, {MIX(19), {.kind = "reverse", .activation = "tanh"}}},
    {3, 4, 3, {CONV(5, "tanh", {2, 2}), MIX(0), MAX_POOL(2, 2)}},
};

/* Convolutions, pools and a user's layers, under a dense output layer. */
static void test_other_layers(void) {
    for (size_t i = 0; i < COUNT(stacks) * OPTIMIZERS * 2; i++) {
        const size_t k = i / OPTIMIZERS / 2, height = stacks[k].height, width = stacks[k].width;
        cmlp_layer layers[REFERENCE_DEPTH];
        size_t count = 0;
        for (; stacks[k].layers[count].kind || stacks[k].layers[count].units; count++)
            layers[count] = stacks[k].layers[count];
        layers[count++] = (cmlp_layer)DENSE(3, i % 3 ? "softmax" : "linear");
        cmlp_config config = test_config(height * width * stacks[k].channels, layers, count);
        config.height = height, config.width = width;
        choose_optimizer(&config, i % OPTIMIZERS);
        config.weight_decay = i % 3 ? 0 : 0.1;
        config.clip_norm = i % 4 == 1 ? 0.3 : 0;
        describe("stack %zu, case %zu", k, i);
        compare(config,
                (trial){.rows = i % 2 ? 6 : 3, .batch = i % 2 ? 5 : 1, .frozen = i % 7 / 6});
    }
}

/* More rows than go through the layers at once. */
static void test_a_large_batch_of_images(void) {
    const cmlp_layer layers[] = {CONV(3, "tanh", {2, 2}), MIX(0), AVERAGE_POOL(2, 1),
                                 DENSE(2, "linear")};
    cmlp_config config = test_config(9, layers, COUNT(layers));
    config.height = config.width = 3;
    describe("a large batch of images");
    compare(config, (trial){.rows = 301, .batch = 300});
}

/* A kernel that covers the image is a dense layer. This holds adaptive SGD on stored gradients to
 * adaptive SGD on outer products. */
static void test_a_kernel_as_large_as_the_image(void) {
    const cmlp_layer shared[] = {CONV(7, "tanh", {3, 2}), DENSE(2, "linear")},
                     dense[] = {DENSE(7, "tanh"), DENSE(2, "linear")};
    for (size_t batch = 1; batch < 5; batch += 3) {
        cmlp_config image = test_config(18, shared, 2), flat = test_config(18, dense, 2);
        image.height = 3, image.width = 2;
        describe("a kernel as large as the image, batch %zu", batch);
        cmlp_network *a = create(&image), *b = create(&flat);
        const cmlp_data data = random_data(&flat, 12, 1);
        OK(cmlp_train(a, NULL, &data, batch, NULL, NULL));
        OK(cmlp_train(b, NULL, &data, batch, NULL, NULL));
        check_alike_reals(parameters_of(a), parameters_of(b), cmlp_get_info(b).parameters);
        cmlp_destroy(a), cmlp_destroy(b);
    }
}

/* Enough online steps that a large first layer defers its updates, and that the layers above it,
 * one narrow and one lazy, step in the same sweep as their deltas pass. */
static void test_long_online_runs(void) {
    const cmlp_layer layers[] = {DENSE(67, "tanh"), DENSE(5, "relu"), DENSE(97, "tanh"),
                                 DENSE(2, "softmax")};
    for (size_t i = 0; i < 4; i++) {
        cmlp_config config = test_config(97, layers, COUNT(layers));
        config.momentum = i == 1 ? 0 : 0.9;
        config.nesterov = i == 2;
        config.weight_decay = i >= 2 ? 0.1 : 0;
        describe("long online run %zu", i);
        compare(config, (trial){.rows = 70 + i, .batch = 1});
    }
}

/* Inputs so rare that their rows miss hundreds of steps. */
static void test_long_lags(void) {
    const cmlp_layer layers[] = {DENSE(2, "linear")};
    cmlp_config config = test_config(100, layers, 1);
    config.learning_rate = config.weight_decay = 0.01;
    describe("long lags");
    cmlp_network *net = create(&config);
    reference r = reference_of(net);
    cmlp_data dense = random_data(&config, 600, 0.005), data = in_sparse_rows(dense, true);
    OK(cmlp_train(net, NULL, &data, 1, NULL, NULL));
    train_reference(&r, dense, 1, temporary(600 * 2 * sizeof(double)));
    check_close(parameters_of(net), r.parameters, r.count);
    cmlp_destroy(net);
}

/* Bytes in reverse order of rows and columns, class indices and a subset, against plain reals. */
static void test_data_layouts(void) {
    enum { ROWS = 5, INPUTS = 7, CLASSES = 3 };
    cmlp_config config = scenario(LAGGING);
    uint8_t *bytes = temporary(ROWS * INPUTS);
    int64_t *labels = temporary(ROWS * sizeof *labels), *order = temporary(ROWS * sizeof *order);
    cmlp_data plain = random_data(&config, ROWS, 1);
    for (size_t row = 0; row < ROWS; row++) {
        size_t from = ROWS - 1 - row;
        order[row] = (int64_t)from, labels[from] = (int64_t)(row % CLASSES);
        for (size_t i = 0; i < INPUTS; i++)
            set(plain.x.values, row * INPUTS + i, bytes[(INPUTS - 1 - i) * ROWS + from] = i ^ row);
        for (size_t j = 0; j < CLASSES; j++)
            set(plain.y.values, row * CLASSES + j, j == row % CLASSES);
    }
    cmlp_data odd = {{bytes + (INPUTS - 1) * ROWS, CMLP_UINT8, ROWS, INPUTS, .row_stride = 1,
                      .column_stride = -ROWS},
                     cmlp_dense(labels, CMLP_INT64, ROWS, 1),
                     .subset = order,
                     .subset_size = ROWS};
    cmlp_network *a = create(&config), *b = create(&config);
    OK(cmlp_train(a, NULL, &plain, 2, NULL, NULL));
    OK(cmlp_train(b, NULL, &odd, 2, NULL, NULL));
    CHECK(matches(a, snapshot_of(b)));
    cmlp_destroy(a), cmlp_destroy(b);
}

/* Scaled columns have the range, or the mean and variance, that the kind of scaler promises. */
static void test_scalers(void) {
    enum { ROWS = 50, INPUTS = 17 };
    for (cmlp_scale kind = CMLP_SCALE_MINMAX; kind <= CMLP_SCALE_STANDARD; kind++) {
        cmlp_config config = test_config(INPUTS, &(cmlp_layer)DENSE(1, "linear"), 1);
        config.scale = kind;
        describe("scaler %d", kind);
        cmlp_network *net = create(&config);
        cmlp_data data = random_data(&config, ROWS, 0.7);
        for (size_t i = 0; i < ROWS * INPUTS; i++)
            set(data.x.values, i, 300 * get(data.x.values, i) + 100);
        OK(cmlp_train(net, NULL, &data, 3, NULL, NULL));
        void *scaled = reals(ROWS * INPUTS);
        OK(cmlp_transform(net, NULL, &data.x, 0, scaled));
        for (size_t column = 0; column < INPUTS; column++) {
            double low = INFINITY, high = -INFINITY, sum = 0, square = 0;
            for (size_t row = 0; row < ROWS; row++) {
                double x = get(scaled, row * INPUTS + column);
                low = fmin(low, x), high = fmax(high, x), sum += x, square += x * x;
            }
            bool standard = kind == CMLP_SCALE_STANDARD;
            check_loss(standard ? square / ROWS : fmax(high, -low), 1);
            if (kind != CMLP_SCALE_MAXABS) check_loss(standard ? sum / ROWS : low, 0);
        }
        cmlp_destroy(net);
    }
}

void test_maths(void) {
    test_sizes();
    test_batch_sizes();
    test_skipping_zeros();
    test_activations_and_losses(2);
    test_activations_and_losses(15); /* with the rows across the lanes */
    test_optimizers();
    test_other_layers();
    test_a_large_batch_of_images();
    test_a_kernel_as_large_as_the_image();
    test_long_online_runs();
    test_long_lags();
    test_data_layouts();
    test_scalers();
}
