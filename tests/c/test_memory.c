/* Any allocation may fail, a step makes none, and a network may grow under its workspaces. */
#include "support.h"

enum { ROWS = 9, CALLS = 18 };

/* Call number `index` of a life that needs every kind of memory. */
static cmlp_status live(cmlp_network *net, size_t index) {
    const cmlp_config *config = cmlp_get_config(net);
    reseed(index);
    /* With replay each online step allocates for itself, and those before a failure stand. */
    const bool is_one_step = config->replay && (index == 2 || index == 7);
    cmlp_data data = random_data(config, is_one_step ? 1 : index == 6 ? 260 : ROWS, 0.5);
    void *out = reals(ROWS * (config->inputs + outputs_of(config)));
    if (index == 7 && takes_sparse(config)) data.x = as_sparse(data.x);
    switch (index) {
    case 0: return cmlp_run(net, NULL, data.x.values, out);
    case 1: return cmlp_fit_epoch(net, NULL, &data, 2, true, NULL);
    case 2: return cmlp_train(net, NULL, &data, 1, out, NULL);
    case 3: return cmlp_predict(net, NULL, &data.x, out);
    case 4: return cmlp_evaluate(net, NULL, &data, NULL, reals(cmlp_get_info(net).parameters));
    case 5:
    case 9: return cmlp_grow(net, config->height ? 0 : 20, 20);
    case 6: return cmlp_train(net, NULL, &data, data.x.rows, NULL, NULL);
    case 7: return cmlp_train(net, NULL, &data, 4, NULL, NULL);
    case 8: return cmlp_restore(net, snapshot_of(net).bytes, cmlp_saved_size(net));
    case 10: return cmlp_input_gradient(net, NULL, &data.x, 0, out);
    case 11:
        data.y = random_matrix(ROWS, outputs_of(config), 1);
        return is_kalman(config) ? cmlp_backpropagate(net, NULL, &data, out)
                                 : cmlp_backward(net, NULL, &data, out);
    case 12: return cmlp_row_losses(net, NULL, &data, out);
    case 13: return cmlp_set_feature_names(net, "a\0b", 3);
    case 14: return cmlp_set_parameters(net, parameters_of(net));
    case 15: return cmlp_fit_scalers(net, NULL, &data);
    case 16:
        return cmlp_set_learning_rate(net, strcmp(config->optimizer, "sgd") ? 0.002
                                                                            : CMLP_AUTOMATIC_RATE);
    default: return cmlp_step(net, data.x.values, data.y.values, NULL);
    }
}

/* Within each call, allocation 1 fails, then 2, and so on until the call gets through. No failure
 * may leave a trace, so the end must be that of a network which met none. */
static void test_each_allocation_failing(size_t index) {
    ledger books = {0};
    cmlp_config config = scenario(index);
    config.threads = 1; /* a team that cannot be allocated is no failure */
    cmlp_network *untroubled = create(&config), *net;
    config.host = test_host(&books);
    for (books.failing_call = 1; cmlp_create(&config, &net); books.failing_call++) {
        CHECK(!net && books.calls >= books.failing_call && !books.blocks);
        books.calls = 0;
    }
    CHECK(books.failing_call > books.calls && books.calls > 0);

    for (size_t call = 0; call < CALLS; call++) {
        describe("scenario %zu, call %zu", index, call);
        snapshot before = snapshot_of(net);
        /* Each attempt is on a fresh copy, as a failed call may keep what it did allocate. */
        for (books.failing_call = 1;; books.failing_call++) {
            cmlp_network *fresh;
            size_t failing = books.failing_call;
            books.failing_call = 0;
            OK(cmlp_load_bytes(before.bytes, before.size, &config.host, &fresh, NULL));
            books.calls = 0;
            books.failing_call = failing;
            cmlp_status status = live(fresh, call);
            bool reached = books.calls >= failing;
            EXPECT(reached ? CMLP_OUT_OF_MEMORY : CMLP_OK, status);
            CHECK(!reached || matches(fresh, before));
            cmlp_destroy(net);
            net = fresh;
            if (!reached) break;
            OK(live(net, call));
        }
        OK(live(untroubled, call));
        CHECK(matches(net, snapshot_of(untroubled)));
    }
    cmlp_destroy(net), cmlp_destroy(untroubled);
    CHECK(!books.blocks);
}

static void test_no_allocation_per_step(size_t index) {
    ledger books = {0};
    cmlp_config config = scenario(index);
    config.host = test_host(&books);
    cmlp_network *net = create_trained(&config);
    cmlp_data data = random_data(&config, ROWS, 0.5);
    void *out = reals(ROWS * outputs_of(&config));
    size_t after_first_round = 0;
    for (int round = 0; round < 6; round++) {
        size_t before_steps = books.calls;
        OK(cmlp_step(net, data.x.values, data.y.values, NULL));
        OK(cmlp_run(net, NULL, data.x.values, out));
        OK(cmlp_train(net, NULL, &data, 1, out, NULL));
        CHECK(round == 0 || books.calls == before_steps);
        OK(cmlp_predict(net, NULL, &data.x, out));
        OK(cmlp_fit_epoch(net, NULL, &data, 4, true, NULL));
        if (round == 0) after_first_round = books.calls;
    }
    /* The workspace grows once more, when a batch first meets rows that lag. */
    CHECK(books.calls <= after_first_round + 1);
    cmlp_destroy(net);
}

static void test_workspace_failing(void) {
    ledger books = {0};
    cmlp_config config = scenario(LAGGING);
    config.host = test_host(&books);
    cmlp_network *net = create(&config);
    cmlp_workspace *workspace;
    books.failing_call = books.calls + 1;
    EXPECT(CMLP_OUT_OF_MEMORY, cmlp_create_workspace(net, &workspace));
    cmlp_destroy(net);
    CHECK(!books.blocks);
}

/* A network that grows in place, with used scratch memory, keeps up with one reloaded each time.
 * Its output layer outgrows the layout for few units, and large ones look ahead. */
static void test_growing(size_t index) {
    cmlp_config config = scenario(index);
    cmlp_network *net = create_trained(&config), *reloaded;
    cmlp_workspace *workspace;
    OK(cmlp_create_workspace(net, &workspace));
    for (size_t round = 0; round < 12; round++) {
        describe("scenario %zu, growth %zu", index, round);
        OK(cmlp_grow(net, config.height ? 0 : round % 3 * 7, round % 2 * 7));
        snapshot saved = snapshot_of(net);
        OK(cmlp_load_bytes(saved.bytes, saved.size, &config.host, &reloaded, NULL));
        cmlp_data data = random_data(cmlp_get_config(net), 7, 0.5);
        const size_t batch = round % 4 ? 1 : 2;
        OK(cmlp_train(net, workspace, &data, batch, NULL, NULL));
        OK(cmlp_train(reloaded, NULL, &data, batch, NULL, NULL));
        CHECK(matches(net, snapshot_of(reloaded)));
        cmlp_destroy(reloaded);
    }
    cmlp_destroy_workspace(workspace);
    cmlp_destroy(net);
}

static void test_growing_keeps_the_predictions(void) {
    const cmlp_config config = scenario(DEFAULTS);
    cmlp_network *net = create_trained(&config);
    const cmlp_matrix x = random_data(&config, 1, 1).x;
    const void *before = predictions_of(net, x);
    void *wider = memcpy(temporary(64 * sizeof(double)), x.values, (size_t)x.row_stride);
    for (size_t more = 1; more < 40; more++) {
        OK(cmlp_grow(net, 1, 1));
        const void *now = predictions_of(net, cmlp_dense(wider, dtype, 1, config.inputs + more));
        for (size_t j = 0; j < outputs_of(&config); j++)
            CHECK(fabs(get(now, j) / get(before, j) - 1) < 1e-4);
    }
    cmlp_destroy(net);
}

/* An arena never gets memory back, so going back to a saved model may take none. */
static void test_restoring_takes_no_memory(size_t index) {
    ledger books = {0};
    cmlp_config config = scenario(index);
    config.host = test_host(&books);
    cmlp_network *fresh = create(&config), *net = create_trained(&config);
    const snapshot models[] = {snapshot_of(fresh), snapshot_of(net)};
    const cmlp_data data = random_data(&config, ROWS, 0.5);
    OK(cmlp_train(net, NULL, &data, 1, NULL, NULL));
    for (size_t round = 0, calls = 0; round < 6; round++) {
        if (round <= 2) calls = books.calls; /* the first steps of each model may need scratch */
        OK(cmlp_restore(net, models[round % 2].bytes, models[round % 2].size));
        CHECK(books.calls == calls && matches(net, models[round % 2]));
        OK(cmlp_train(net, NULL, &data, 1, NULL, NULL));
    }
    cmlp_destroy(fresh), cmlp_destroy(net);
}

static void test_sizes_past_the_limits(void) {
    const size_t most = CMLP_MAX_UNITS,
                 shapes[][2] = {{most + 1, 1},      {1, most + 1},        {most, 8},
                                {1 << 16, 1 << 16}, {SIZE_MAX, SIZE_MAX}, {1, SIZE_MAX / 2 + 1}};
    ledger books = {0};
    cmlp_config config = scenario(LOGISTIC);
    config.host = test_host(&books);
    cmlp_network *net = create(&config), *refused;
    for (size_t i = 0; i < COUNT(shapes); i++) {
        describe("limits, shape %zu", i);
        config.inputs = shapes[i][0];
        config.layers = &(cmlp_layer)DENSE(shapes[i][1], "linear");
        EXPECT(CMLP_TOO_LARGE, cmlp_create(&config, &refused));
        EXPECT(CMLP_TOO_LARGE, cmlp_grow(net, shapes[i][0], shapes[i][1]));
    }
    CHECK(books.bytes < 100000);
    cmlp_destroy(net);
}

void test_memory(void) {
    for (size_t index = 0; index < SCENARIOS; index++, clear_up()) {
        test_each_allocation_failing(index);
        test_no_allocation_per_step(index);
        test_growing(index);
        test_restoring_takes_no_memory(index);
    }
    test_growing_keeps_the_predictions();
    test_workspace_failing();
    test_sizes_past_the_limits();
}
