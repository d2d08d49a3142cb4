/* The library's own threads change no result, and any number of the caller's may read at once. */
#include <pthread.h>

#include "support.h"

enum { INPUTS = 250, OUTPUTS = 5, ROWS = 500, TRAINING_ROWS = 403, READERS = 3, FEW_ROWS = 20 };

typedef struct {
    void *weights, *predictions;
    double loss;
    size_t parameters, allocations;
} outcome;

/* These tests are built with CMLP_ALWAYS_SHARE, so `threads` workers share even small work. */
static outcome work_with(size_t threads, cmlp_config config, cmlp_data data, size_t failing_call) {
    ledger books = {0};
    config.threads = threads;
    config.host = test_host(&books);
    cmlp_network *net = create(&config);
    outcome result = {.parameters = cmlp_get_info(net).parameters};
    result.predictions = reals(ROWS * OUTPUTS);
    cmlp_data fewer = data;
    fewer.x.rows = fewer.y.rows = TRAINING_ROWS;
    OK(cmlp_train(net, NULL, &fewer, 300, NULL, NULL));
    OK(cmlp_train(net, NULL, &fewer, 100, NULL, NULL)); /* by now the workspace has its size */
    books.calls = 0;
    books.failing_call = failing_call;
    OK(cmlp_train(net, NULL, &fewer, 100, NULL, NULL));
    result.allocations = books.calls, books.failing_call = 0;
    OK(cmlp_predict(net, NULL, &data.x, result.predictions));
    OK(cmlp_evaluate(net, NULL, &data, &result.loss, NULL));
    result.weights = parameters_of(net);
    cmlp_destroy(net);
    CHECK(!books.blocks);
    return result;
}

static void check_threads_change_nothing(cmlp_config config, cmlp_data data, size_t threads,
                                         size_t failing_call) {
    const outcome alone = work_with(1, config, data, 0),
                  team = work_with(threads, config, data, failing_call);
    CHECK(team.allocations > alone.allocations);
    CHECK(same_reals(alone.weights, team.weights, alone.parameters));
    CHECK(same_reals(alone.predictions, team.predictions, ROWS * OUTPUTS));
    CHECK(alone.loss == team.loss);
}

/* Three workers take plain SGD, and four the defaults. In the sparse case the second call's team
 * cannot be allocated, and the caller works alone. */
static void test_own_threads(bool sparse, size_t threads) {
    const cmlp_layer layers[] = {{.units = 270, .activation = "relu", .dropout = 0.1},
                                 DENSE(135, "tanh"),
                                 DENSE(OUTPUTS, "softmax")};
    cmlp_config config =
        (threads == 3 ? test_config : default_config)(INPUTS, layers, COUNT(layers));
    if (threads == 3) config.learning_rate = 0.01;
    config.bfloat16 = threads == 4 && dtype == CMLP_FLOAT32;
    describe("%zu of the library's threads, sparse %d", threads, sparse);
    const cmlp_data data = in_sparse_rows(random_data(&config, ROWS, 0.3), sparse);
    check_threads_change_nothing(config, data, threads, sparse);
}

/* Odd numbers of rows, positions and channels, so that no two workers' shares are alike. */
static void test_own_threads_on_images(const char *optimizer, double rate) {
    const cmlp_layer layers[] = {CONV(19, "relu", {2, 3}, .same_padding = true), MAX_POOL(2, 2),
                                 CONV(5, "tanh", {2, 1}), AVERAGE_POOL(1, 2),
                                 DENSE(OUTPUTS, "softmax")};
    cmlp_config config = default_config(5 * 4 * 3, layers, COUNT(layers));
    config.height = 5, config.width = 4;
    config.optimizer = optimizer, config.learning_rate = rate;
    if (rate > 0) config.scale = CMLP_SCALE_STANDARD;
    describe("the library's threads on images, %s at %g", optimizer, rate);
    check_threads_change_nothing(config, random_data(&config, ROWS, 0.7), 3, 0);
}

typedef struct {
    const cmlp_network *net;
    cmlp_data data;
    void *one, *many, *gradient, *slopes, *parameters, *saved;
} reader;

static void *read_everything(void *argument) {
    const reader *r = argument;
    cmlp_workspace *workspace;
    OK(cmlp_create_workspace(r->net, &workspace));
    for (int round = 0; round < 3; round++) {
        OK(cmlp_run(r->net, workspace, r->data.x.values, r->one));
        OK(cmlp_predict(r->net, workspace, &r->data.x, r->many));
        OK(cmlp_evaluate(r->net, workspace, &r->data, NULL, r->gradient));
        OK(cmlp_input_gradient(r->net, workspace, &r->data.x, 0, r->slopes));
        cmlp_get_parameters(r->net, r->parameters);
        OK(cmlp_save_bytes(r->net, r->saved, cmlp_saved_size(r->net), NULL));
    }
    cmlp_destroy_workspace(workspace);
    return NULL;
}

static void test_concurrent_readers(size_t index) {
    cmlp_config config = scenario(index);
    cmlp_network *net = create_trained(&config);
    const snapshot before = snapshot_of(net);
    const size_t outputs = outputs_of(&config), count = cmlp_get_info(net).parameters;
    const cmlp_data data = random_data(&config, FEW_ROWS, 0.5);
    reader readers[1 + READERS], *alone = &readers[READERS];
    for (reader *r = readers; r <= alone; r++)
        *r = (reader){net,
                      data,
                      reals(outputs),
                      reals(FEW_ROWS * outputs),
                      reals(count),
                      reals(FEW_ROWS * config.inputs),
                      reals(count),
                      temporary(before.size)};
    pthread_t threads[READERS];
    for (size_t i = 0; i < READERS; i++)
        CHECK(pthread_create(&threads[i], NULL, read_everything, &readers[i]) == 0);
    for (size_t i = 0; i < READERS; i++) pthread_join(threads[i], NULL);
    read_everything(alone);
    for (reader *r = readers; r < alone; r++) {
        CHECK(same_reals(r->one, alone->one, outputs));
        CHECK(same_reals(r->many, alone->many, FEW_ROWS * outputs));
        CHECK(same_reals(r->gradient, alone->gradient, count));
        CHECK(same_reals(r->slopes, alone->slopes, FEW_ROWS * config.inputs));
        CHECK(same_reals(r->parameters, alone->parameters, count));
        CHECK(memcmp(r->saved, before.bytes, before.size) == 0);
    }
    CHECK(matches(net, before));
    cmlp_destroy(net);
}

void test_threads(void) {
    for (size_t index = 0; index < SCENARIOS; index++) test_concurrent_readers(index);
}

/* These are slow under a sanitizer or an emulator, so each dtype takes one form of data. */
void test_team(void) {
    for (size_t threads = 3; threads <= 4; threads++)
        test_own_threads(dtype == CMLP_FLOAT64, threads);
    test_own_threads_on_images("sgd", CMLP_AUTOMATIC_RATE);
    test_own_threads_on_images(dtype == CMLP_FLOAT32 ? "sgd" : "adam", 0.01);
}
