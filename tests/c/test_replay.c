/* Replay learns kept samples again as they were given, whatever has happened since. */
#include "support.h"

/* Events differ in their form, their length, their weights and how they name a class. */
static cmlp_data event(const cmlp_config *config, size_t number) {
    const size_t outputs = outputs_of(config);
    const bool is_softmax = !strcmp(config->layers[config->layer_count - 1].activation, "softmax");
    reseed(number);
    const cmlp_data two = random_data(config, 2, (double)(number % 5) / 4);
    cmlp_data data = rows_of(in_sparse_rows(two, number % 3), number % 2, 1);
    if (number % 4 < 2) {
        data.weights = random_matrix(1, number % 4 && !is_softmax ? outputs : 1, 1);
        for (size_t j = 0; j < data.weights.columns; j++)
            set(data.weights.values, j, fabs(get(data.weights.values, j)));
    }
    if (is_softmax && number % 2) {
        data.y = random_matrix(1, 1, 1);
        set(data.y.values, 0, (double)(number % outputs));
    }
    return data;
}

/* With a window of 1, replay is the same as repeating each step. */
static void test_replay_repeats_the_step(size_t index) {
    cmlp_config config = scenario(index);
    cmlp_network *plain = create(&config);
    config.replay = 2, config.replay_window = 1;
    cmlp_network *net = create(&config);
    const size_t count = cmlp_get_info(net).parameters;
    for (size_t number = 0; number < 56; number++) {
        describe("scenario %zu, repeating event %zu", index, number);
        const cmlp_data data = event(&config, number);
        OK(cmlp_train(net, NULL, &data, 1, NULL, NULL));
        for (size_t k = 0; k <= config.replay; k++)
            OK(cmlp_train(plain, NULL, &data, 1, NULL, NULL));
        check_alike_reals(parameters_of(net), parameters_of(plain), count);
        CHECK(cmlp_get_info(net).samples == number + 1);
    }
    cmlp_destroy(net), cmlp_destroy(plain);
}

/* Adaptive SGD may fade replay out, and then its scenario would test nothing. */
static void test_the_scenario_replays(size_t index) {
    cmlp_config config = scenario(index);
    cmlp_network *net = create_trained(&config);
    config.replay = 0, config.replay_window = 0;
    cmlp_network *plain = create_trained(&config);
    CHECK(!same_reals(parameters_of(net), parameters_of(plain), cmlp_get_info(net).parameters));
    cmlp_destroy(net), cmlp_destroy(plain);
}

/* Allocation 1 fails, then 2, and so on, each time in a copy that has no scratch memory yet. */
static void check_step_of_copies(const cmlp_data *data, snapshot before, snapshot after) {
    bool reached = true;
    for (size_t failing = 1; reached; failing++) {
        ledger books = {0};
        const cmlp_host host = test_host(&books);
        cmlp_network *copy;
        OK(cmlp_load_bytes(before.bytes, before.size, &host, &copy, NULL));
        books.calls = 0;
        books.failing_call = failing;
        const cmlp_status status = cmlp_train(copy, NULL, data, 1, NULL, NULL);
        reached = books.calls >= failing;
        EXPECT(reached ? CMLP_OUT_OF_MEMORY : CMLP_OK, status);
        CHECK(matches(copy, reached ? before : after));
        cmlp_destroy(copy);
        CHECK(!books.blocks);
    }
}

/* What is replayed may need more memory than the event in hand, and be from a smaller network. */
static void test_mixed_events(size_t index, uint64_t window) {
    cmlp_config config = scenario(index);
    config.replay_window = window;
    cmlp_network *net = create_trained(&config);
    for (size_t number = 0; number < 15; number++) {
        describe("scenario %zu, window %d, event %zu", index, (int)window, number);
        if (number % 4 == 3) OK(cmlp_grow(net, number % 3 * 5, number % 5));
        const cmlp_data data = event(cmlp_get_config(net), number);
        const snapshot before = snapshot_of(net);
        OK(cmlp_train(net, NULL, &data, 1, NULL, NULL));
        check_step_of_copies(&data, before, snapshot_of(net));
    }
    cmlp_destroy(net);
}

/* The fresh sample has no weight, so only a replay could move the new output. */
static void test_old_samples_leave_new_outputs_alone(void) {
    cmlp_config config = scenario(EXTENDED);
    config.replay = 8;
    cmlp_network *net = create_trained(&config);
    const size_t added = outputs_of(&config);
    OK(cmlp_grow(net, 1, 1));
    cmlp_data data = random_data(cmlp_get_config(net), 1, 1);
    data.weights = random_matrix(1, added + 1, 0);
    OK(cmlp_train(net, NULL, &data, 1, NULL, NULL));
    CHECK(get(predictions_of(net, data.x), added) == 0.5);
    cmlp_destroy(net);
}

/* The steps before one that lacks memory stand, and the run can go on from there. */
static void test_lacking_memory_midway(bool sparse) {
    enum { ROWS = 40 };
    cmlp_config config = scenario(REPLAYING_ADAM);
    config.replay_window = 0;
    const cmlp_data data = in_sparse_rows(random_data(&config, ROWS, 0.5), sparse);
    cmlp_network *untroubled = create(&config);
    OK(cmlp_train(untroubled, NULL, &data, 1, NULL, NULL));
    const snapshot wanted = snapshot_of(untroubled);
    ledger books = {0};
    config.host = test_host(&books);
    size_t done = 0;
    for (size_t failing = 1; done < ROWS; failing++) {
        describe("replay, sparse %d, allocation %zu", sparse, failing);
        books.failing_call = 0;
        cmlp_network *net = create(&config);
        books.calls = 0;
        books.failing_call = failing;
        const cmlp_status status = cmlp_train(net, NULL, &data, 1, NULL, NULL);
        EXPECT(books.calls >= failing ? CMLP_OUT_OF_MEMORY : CMLP_OK, status);
        done = (size_t)cmlp_get_info(net).samples;
        const cmlp_data rest = rows_of(data, done, ROWS - done);
        if (status) OK(cmlp_train(net, NULL, &rest, 1, NULL, NULL));
        CHECK(matches(net, wanted));
        cmlp_destroy(net);
    }
    CHECK(!books.blocks);
    cmlp_destroy(untroubled);
}

/* In place, as the layers are the same: to a longer window, to none, and back. */
static void test_restoring_other_windows(void) {
    const uint64_t windows[] = {3, 100, 0, 7};
    cmlp_config config = scenario(REPLAYING);
    cmlp_network *net = create_trained(&config);
    for (size_t i = 0; i < COUNT(windows); i++) {
        config.replay = windows[i] ? 2 : 0, config.replay_window = windows[i];
        cmlp_network *wanted = create_trained(&config);
        const snapshot saved = snapshot_of(wanted);
        OK(cmlp_restore(net, saved.bytes, saved.size));
        const cmlp_data data = random_data(&config, 9, 0.5);
        OK(cmlp_train(net, NULL, &data, 1, NULL, NULL));
        OK(cmlp_train(wanted, NULL, &data, 1, NULL, NULL));
        CHECK(matches(net, snapshot_of(wanted)));
        cmlp_destroy(wanted);
    }
    cmlp_destroy(net);
}

static void test_bad_settings(void) {
    const uint64_t settings[][2] = {{0, 1}, {(1 << 20) + 1, 0}, {1, (UINT64_C(1) << 40) + 1}};
    cmlp_config config = scenario(REPLAYING);
    cmlp_network *net;
    for (size_t i = 0; i < COUNT(settings); i++) {
        config.replay = (size_t)settings[i][0], config.replay_window = settings[i][1];
        EXPECT(CMLP_BAD_REPLAY, cmlp_create(&config, &net));
    }
}

void test_replay(void) {
    test_replay_repeats_the_step(LAGGING), test_replay_repeats_the_step(EXTENDED);
    for (size_t index = REPLAYING; index <= LARGE_REPLAYING; index++, clear_up()) {
        test_the_scenario_replays(index);
        test_mixed_events(index, 4);
    }
    test_mixed_events(REPLAYING_ADAM, 85); /* which fills up on the way */
    test_lacking_memory_midway(false), test_lacking_memory_midway(true);
    test_old_samples_leave_new_outputs_alone();
    test_restoring_other_windows();
    test_bad_settings();
}
