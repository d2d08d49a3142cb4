/* A reserved network lives in an arena of the size that was foretold, and its saved models fit a
 * buffer that was sized at the start. */
#include "support.h"

enum { ROWS = 40, ROUNDS = 3 };

typedef struct {
    cmlp_network *net;
    cmlp_workspace *workspace;
    cmlp_usage usage;
    snapshot buffer;
} reserved;

/* Every call that the usage allows, on this data. */
static void use(const reserved *r, cmlp_data data) {
    cmlp_network *net = r->net;
    const cmlp_config *config = cmlp_get_config(net);
    const cmlp_data one = rows_of(data, 0, 1);
    void *out = reals(ROWS * (config->inputs + outputs_of(config)));
    OK(cmlp_predict(net, NULL, &one.x, out));
    OK(cmlp_train(net, NULL, &data, 1, out, NULL));
    OK(cmlp_train(net, NULL, &data, 1, NULL, NULL));
    OK(cmlp_predict(net, r->workspace, &one.x, out));
    size_t size;
    OK(cmlp_save_bytes(net, r->buffer.bytes, r->buffer.size, &size));
    if (r->usage.rows) {
        OK(cmlp_predict(net, r->workspace, &data.x, out));
        OK(cmlp_evaluate(net, r->workspace, &data, NULL, reals(cmlp_get_info(net).parameters)));
        if (!data.x.starts) OK(cmlp_input_gradient(net, NULL, &data.x, 0, out));
        OK(cmlp_fit_epoch(net, NULL, &data, 13, true, NULL));
        OK(cmlp_train(net, r->workspace, &data, ROWS, out, NULL));
    }
    OK(cmlp_fit_scalers(net, NULL, &data));
    OK(cmlp_set_parameters(net, parameters_of(net)));
    OK(cmlp_set_feature_names(net, "a\0bc", 4 - size % 3));
    OK(cmlp_train(net, NULL, &one, 1, NULL, NULL));
    OK(cmlp_restore(net, r->buffer.bytes, size));
}

static void test_a_reserved_life(size_t index, size_t rows, bool sparse) {
    ledger books = {0};
    cmlp_config config = scenario(index);
    config.threads = 4;
    const cmlp_network *elsewhere = create_trained(&config);
    /* as_sparse can store each value twice. */
    reserved r = {.usage = {rows, sparse ? 2 * config.inputs : 0, .name_bytes = 4}};
    size_t foretold;
    OK(cmlp_arena_size(&config, &r.usage, 1, &foretold));
    config.host = test_host(&books);
    r.net = create(&config);
    OK(cmlp_reserve(r.net, &r.usage));
    OK(cmlp_create_workspace(r.net, &r.workspace));
    CHECK(books.bytes == foretold);
    r.buffer =
        (snapshot){temporary(cmlp_largest_saved_size(r.net)), cmlp_largest_saved_size(r.net)};

    const size_t calls = books.calls;
    for (size_t round = 0; round < ROUNDS; round++) {
        describe("scenario %zu, %zu rows, sparse %d, round %zu", index, rows, sparse, round);
        use(&r, in_sparse_rows(random_data(&config, ROWS, round ? 1 : 0.3), sparse && round != 1));
        if (round == 1 && (sparse || !config.replay)) /* it has kept sparse rows */
            OK(cmlp_restore(r.net, snapshot_of(elsewhere).bytes, cmlp_saved_size(elsewhere)));
        CHECK(books.calls == calls && cmlp_largest_saved_size(r.net) == r.buffer.size);
    }
    cmlp_destroy_workspace(r.workspace);
    cmlp_destroy(r.net), cmlp_destroy((cmlp_network *)elsewhere);
    CHECK(!books.blocks);
}

/* Wide, sparse data needs no room for a dense row. Its frequent columns come to be shifted. */
static void test_sparse_rows_alone(size_t replay) {
    enum { INPUTS = 300, NONZEROS = 3 };
    ledger books = {0};
    cmlp_config config =
        default_config(INPUTS, (cmlp_layer[]){DENSE(8, "relu"), DENSE(1, "linear")}, 2);
    config.replay = replay, config.replay_window = 20 * replay, config.host = test_host(&books);
    cmlp_network *net = create(&config);
    OK(cmlp_reserve(net, &(cmlp_usage){.nonzeros = NONZEROS}));
    const size_t calls = books.calls, largest = cmlp_largest_saved_size(net);
    for (int32_t i = 0; i < 1000; i++) {
        const int32_t indices[] = {0, 1 + i / 200, 10 + i * 7 % 290};
        const float values[] = {1000 + (float)(i % 5), 50 + (float)(i % 3), 1};
        OK(cmlp_step_sparse(net, indices, values, NONZEROS, values, NULL));
        OK(cmlp_run_sparse(net, NULL, indices, values, NONZEROS, &(double){0}));
    }
    CHECK(books.calls == calls && cmlp_saved_size(net) <= largest);
    cmlp_destroy(net);
}

static void test_reserving_changes_nothing(size_t index) {
    ledger books = {0};
    cmlp_config config = scenario(index);
    cmlp_network *plain = create(&config);
    config.host = test_host(&books);
    cmlp_network *net = create(&config);
    cmlp_status status;
    do {
        books.failing_call = books.calls + 2;
        status = cmlp_reserve(net, &(cmlp_usage){ROWS, 2 * config.inputs, .name_bytes = 9});
    } while (status == CMLP_OUT_OF_MEMORY);
    OK(status);
    books.failing_call = 0;
    const cmlp_data data = random_data(&config, ROWS, 0.5);
    const size_t largest = cmlp_largest_saved_size(plain);
    for (size_t batch = 7; batch; batch /= 4) {
        OK(cmlp_train(net, NULL, &data, batch, NULL, NULL));
        OK(cmlp_train(plain, NULL, &data, batch, NULL, NULL));
    }
    CHECK(matches(net, snapshot_of(plain)) && cmlp_saved_size(plain) <= largest);
    cmlp_destroy(net), cmlp_destroy(plain);
}

static void test_a_small_buffer_is_left_alone(void) {
    const cmlp_config config = scenario(REPLAYING);
    cmlp_network *young = create(&config), *old = create_trained(&config);
    const snapshot buffer = snapshot_of(young);
    size_t size;
    EXPECT(CMLP_BUFFER_TOO_SMALL, cmlp_save_bytes(old, buffer.bytes, buffer.size, &size));
    CHECK(size == cmlp_saved_size(old) && matches(young, buffer));
    EXPECT(CMLP_BUFFER_TOO_SMALL, cmlp_save_bytes(young, buffer.bytes, buffer.size - 1, NULL));
    EXPECT(CMLP_BUFFER_TOO_SMALL, cmlp_save_bytes(young, NULL, 0, &size));
    cmlp_destroy(young), cmlp_destroy(old);
}

void test_reserving(void) {
    for (size_t index = 0; index < SCENARIOS; index++, clear_up()) {
        const cmlp_config config = scenario(index);
        for (size_t rows = 0; rows <= ROWS; rows += ROWS)
            for (int sparse = 0; sparse <= takes_sparse(&config); sparse++)
                test_a_reserved_life(index, rows, sparse);
        test_reserving_changes_nothing(index);
    }
    test_sparse_rows_alone(0), test_sparse_rows_alone(2);
    test_a_small_buffer_is_left_alone();
}
