/* Saved models of each version open, and a damaged one is refused. */
#define _GNU_SOURCE /* for memmem */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support.h"

static cmlp_status try_loading(snapshot model, const cmlp_host *host) {
    cmlp_network *net;
    const void *exact = memcpy(temporary(model.size), model.bytes, model.size);
    cmlp_status status = cmlp_load_bytes(exact, model.size, host, &net, NULL);
    CHECK(!status == !!net);
    cmlp_destroy(net);
    return status;
}

static void test_restoring_another_model(size_t index) {
    const cmlp_config config = scenario(index);
    cmlp_config other = config;
    other.optimizer = "adamw", other.replay = other.replay_window = 0;
    cmlp_network *net = create_trained(&other), *wanted = create_trained(&config);
    /* A larger model would overrun the arrays that the caller has for the predictions. */
    OK(cmlp_grow(net, config.height ? 0 : 20, 20));
    other = *cmlp_get_config(net);
    EXPECT(CMLP_UNLIKE_NETWORKS,
           cmlp_restore(wanted, snapshot_of(net).bytes, cmlp_saved_size(net)));
    cmlp_workspace *workspace;
    OK(cmlp_create_workspace(net, &workspace));
    cmlp_data data = random_data(&other, 3, 0.5);
    OK(cmlp_train(net, workspace, &data, 2, NULL, NULL));
    const snapshot saved = snapshot_of(wanted);
    OK(cmlp_restore(net, saved.bytes, saved.size));
    data = random_data(&config, 3, 0.5);
    OK(cmlp_train(net, workspace, &data, 2, NULL, NULL));
    OK(cmlp_train(wanted, NULL, &data, 2, NULL, NULL));
    CHECK(matches(net, snapshot_of(wanted)));
    cmlp_destroy_workspace(workspace);
    cmlp_destroy(net), cmlp_destroy(wanted);
}

static snapshot with_section(snapshot model, const char tag[8], uint64_t stated_length) {
    enum { CONTENT = 3 };
    const snapshot longer = {temporary(model.size + 16 + CONTENT), model.size + 16 + CONTENT};
    memcpy(longer.bytes, model.bytes, model.size);
    memcpy(longer.bytes + model.size - 4, tag, 8);
    memcpy(longer.bytes + model.size + 4, &stated_length, 8);
    reseal(longer);
    return longer;
}

static void test_unknown_sections(void) {
    const cmlp_config config = scenario(DEFAULTS);
    cmlp_network *net = create_trained(&config);
    const snapshot saved = snapshot_of(net);
    OK(try_loading(with_section(saved, "remark  ", 3), NULL));
    EXPECT(CMLP_NEWER_FORMAT, try_loading(with_section(saved, "NEEDED  ", 3), NULL));
    EXPECT(CMLP_CORRUPT, try_loading(with_section(saved, "names   ", 3), NULL));
    const uint64_t wrong_lengths[] = {0, 4, UINT64_MAX - 15, UINT64_MAX};
    for (size_t i = 0; i < COUNT(wrong_lengths); i++)
        EXPECT(CMLP_CORRUPT, try_loading(with_section(saved, "remark  ", wrong_lengths[i]), NULL));
    cmlp_destroy(net);
}

/* Wherever the flaw lies, although the checksum is valid and the model is read in place. */
static void test_a_refused_model_restores_nothing(size_t index) {
    const cmlp_config config = scenario(index);
    cmlp_network *net = create(&config), *trained = create_trained(&config);
    const snapshot before = snapshot_of(net);
    size_t refusals = 0;
    for (size_t at = 24; at + 12 < cmlp_saved_size(trained); at += 8) {
        describe("scenario %zu, a flaw at byte %zu", index, at);
        const snapshot flawed = snapshot_of(trained);
        memset(flawed.bytes + at, 0xFF, 8);
        reseal(flawed);
        const cmlp_status status = cmlp_restore(net, flawed.bytes, flawed.size);
        EXPECT(status, try_loading(flawed, &config.host));
        if (!status) OK(cmlp_restore(net, before.bytes, before.size));
        CHECK(matches(net, before));
        refusals += status != CMLP_OK;
    }
    CHECK(refusals > cmlp_saved_size(trained) / 10);
    cmlp_destroy(net), cmlp_destroy(trained);
}

static void test_damage(void) {
    cmlp_config config = scenario(EXTENDED);
    cmlp_network *net = create_trained(&config);
    snapshot saved = snapshot_of(net);
    for (size_t at = 0; at < saved.size; at += at < 32 ? 1 : 13) {
        describe("damage at byte %zu", at);
        EXPECT(CMLP_TRUNCATED, try_loading((snapshot){saved.bytes, at}, &config.host));
        saved.bytes[at] ^= 1 << at % 8;
        CHECK(try_loading(saved, &config.host) >= CMLP_NOT_A_MODEL);
        CHECK(cmlp_restore(net, saved.bytes, saved.size) >= CMLP_NOT_A_MODEL);
        saved.bytes[at] ^= 1 << at % 8;
    }
    CHECK(matches(net, saved));
    EXPECT(CMLP_MISSING_EXTENSION, try_loading(saved, NULL));
    cmlp_destroy(net);
}

static void test_claiming_a_huge_size(void) {
    ledger books = {0};
    cmlp_config config = scenario(LOGISTIC);
    cmlp_network *net = create(&config);
    snapshot saved = snapshot_of(net);
    const size_t inputs_field = 48;
    memcpy(saved.bytes + inputs_field, &(uint64_t){CMLP_MAX_UNITS}, sizeof(uint64_t));
    reseal(saved);
    config.host = test_host(&books);
    EXPECT(CMLP_CORRUPT, try_loading(saved, &config.host));
    CHECK(books.calls > 0 && books.bytes < 10000);
    cmlp_destroy(net);
}

/* Saving takes such a count for 0 and leaves its channel out, so the size must do so too. */
static void test_a_subnormal_count(void) {
    const cmlp_config config = scenario(LOGISTIC);
    cmlp_network *net = create_trained(&config);
    const snapshot saved = snapshot_of(net);
    const size_t first_channels_statistics = 96;
    const double statistics[9] = {0x1p-1060};
    unsigned char *scalers = memmem(saved.bytes, saved.size, "SCALERS ", 8);
    memcpy(scalers + first_channels_statistics, statistics, sizeof statistics);
    reseal(saved);
    OK(cmlp_restore(net, saved.bytes, saved.size));
    OK(try_loading(snapshot_of(net), NULL));
    cmlp_destroy(net);
}

/* Through a file, with each allocation failing in turn. */
static void test_files(size_t index) {
    char path[] = "/tmp/cmlp-test-XXXXXX";
    CHECK(close(mkstemp(path)) == 0);
    ledger books = {0};
    cmlp_config config = scenario(index);
    config.host = test_host(&books);
    cmlp_network *net = create_trained(&config), *loaded;
    const size_t blocks = books.blocks;
    cmlp_status status;
    do {
        books.calls = 0;
        books.failing_call++;
        CHECK(books.blocks == blocks);
        if (!(status = cmlp_save(net, path))) status = cmlp_load(path, &config.host, &loaded, NULL);
        EXPECT(books.calls >= books.failing_call ? CMLP_OUT_OF_MEMORY : CMLP_OK, status);
    } while (status);
    CHECK(matches(loaded, snapshot_of(net)));
    cmlp_destroy(net), cmlp_destroy(loaded);
    CHECK(remove(path) == 0);
    EXPECT(CMLP_IO_ERROR, cmlp_load(path, NULL, &loaded, NULL));
}

/* The nested list of numbers that follows `key` in some JSON. */
static cmlp_matrix json_matrix(snapshot json, const char *key, size_t columns) {
    enum { ROWS = 4 };
    char *text = strstr((char *)json.bytes, key);
    CHECK(text);
    double *values = temporary(ROWS * columns * sizeof *values);
    for (size_t i = 0; i < ROWS * columns; i++)
        values[i] = strtod(strpbrk(text, "-0123456789"), &text);
    CHECK(strncmp(text, "]]", 2) == 0);
    return cmlp_dense(values, CMLP_FLOAT64, ROWS, columns);
}

static void check_predictions(const cmlp_network *net, cmlp_matrix x, cmlp_matrix wanted) {
    void *out = reals(wanted.rows * wanted.columns);
    OK(cmlp_predict(net, NULL, &x, out));
    check_close(out, wanted.values, wanted.rows * wanted.columns);
}

/* What follows the weights. Those of rows that lag are worked out with this CPU's rounding. */
static void check_same_state(snapshot now, snapshot file) {
    const unsigned char *rest = memmem(file.bytes, file.size, "SCALERS ", 8);
    const size_t start = (size_t)(rest - file.bytes);
    CHECK(now.size == file.size && memcmp(now.bytes + start, rest, file.size - 4 - start) == 0);
}

/* Files written once on x86-64 load, predict and go on training alike everywhere. */
static void test_fixture(char *path) {
    describe("%s", path);
    cmlp_network *net;
    OK(cmlp_load(path, NULL, &net, NULL));
    const snapshot file = read_file(path);
    const snapshot now = snapshot_of(net);
    const bool is_same_version = file.bytes[8] == now.bytes[8];
    if (is_same_version) check_same_state(now, file);
    strcpy(strrchr(path, '.'), ".json");
    const snapshot json = read_file(path);
    const size_t outputs = outputs_of(cmlp_get_config(net));
    cmlp_data data = {.x = json_matrix(json, "\"x\"", cmlp_get_config(net)->inputs),
                      .y = json_matrix(json, "\"y\"", outputs)};
    check_predictions(net, data.x, json_matrix(json, "predictions", outputs));
    for (int epoch = 0; epoch < 2; epoch++) OK(cmlp_fit_epoch(net, NULL, &data, 1, true, NULL));
    if (is_same_version || !cmlp_get_config(net)->adaptive) /* whose rule was another before */
        check_predictions(net, data.x, json_matrix(json, "after_two_more_online_epochs", outputs));
    cmlp_destroy(net);
}

static void test_fixtures(void) {
    glob_t found;
    CHECK(glob(dtype == CMLP_FLOAT32 ? FIXTURES "/*32.cmlp" : FIXTURES "/*64.cmlp", 0, NULL,
               &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++) test_fixture(found.gl_pathv[i]);
    globfree(&found);
}

void test_saving(void) {
    for (size_t index = 0; index < SCENARIOS; index++) test_restoring_another_model(index);
    test_unknown_sections();
    test_a_refused_model_restores_nothing(DEFAULTS);
    test_a_refused_model_restores_nothing(REPLAYING);
    test_damage();
    test_claiming_a_huge_size();
    test_a_subnormal_count();
    test_files(STANDARDISED), test_files(REPLAYING);
    test_fixtures();
}
