/* Training resumes exactly from a saved model, and a damaged one is refused. */
#define _POSIX_C_SOURCE 200809L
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

/* One network trains in a single call. The other is saved and restored after every batch. */
static void test_resuming(size_t index, size_t batch) {
    cmlp_config config = scenario(index);
    cmlp_network *whole = create_trained(&config), *pieced = create_trained(&config);
    cmlp_data data = random_data(&config, 4 * batch, 0.4);
    OK(cmlp_train(whole, NULL, &data, batch, NULL, NULL));
    for (size_t first = 0; first < data.x.rows; first += batch) {
        cmlp_data part = rows_of(data, first, batch);
        snapshot saved = snapshot_of(pieced);
        OK(cmlp_restore(pieced, saved.bytes, saved.size));
        CHECK(matches(pieced, saved));
        OK(cmlp_train(pieced, NULL, &part, batch, NULL, NULL));
    }
    CHECK(matches(pieced, snapshot_of(whole)));
    cmlp_destroy(whole), cmlp_destroy(pieced);
}

/* Or else the other tests would no longer reach them. */
static void test_a_scenario_has_deferred_updates(void) {
    cmlp_config config = scenario(8);
    cmlp_network *fresh = create(&config), *trained = create_trained(&config);
    CHECK(cmlp_saved_size(trained) > cmlp_saved_size(fresh));
    cmlp_destroy(fresh), cmlp_destroy(trained);
}

static void test_damage(void) {
    cmlp_config config = scenario(6);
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
    cmlp_config config = scenario(7);
    cmlp_network *net = create(&config);
    snapshot saved = snapshot_of(net);
    const size_t inputs_field = 32;
    memcpy(saved.bytes + inputs_field, &(uint64_t){CMLP_MAX_UNITS}, sizeof(uint64_t));
    reseal(saved);
    config.host = test_host(&books);
    EXPECT(CMLP_CORRUPT, try_loading(saved, &config.host));
    CHECK(books.calls > 0 && books.bytes < 10000);
    cmlp_destroy(net);
}

/* Through a file, with each allocation failing in turn. */
static void test_files(void) {
    char path[] = "/tmp/cmlp-test-XXXXXX";
    CHECK(close(mkstemp(path)) == 0);
    ledger books = {0};
    cmlp_config config = scenario(3);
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

/* With a NUL after the last byte. */
static snapshot read_file(const char *path) {
    enum { LARGEST = 1 << 20 };
    FILE *file = fopen(path, "rb");
    CHECK(file);
    snapshot content = {.bytes = temporary(LARGEST)};
    content.size = fread(content.bytes, 1, LARGEST - 1, file);
    CHECK(feof(file) && fclose(file) == 0);
    return content;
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

/* Files written once on x86-64 load, predict and go on training alike everywhere. */
static void test_fixture(char *path) {
    describe("%s", path);
    cmlp_network *net;
    OK(cmlp_load(path, NULL, &net, NULL));
    CHECK(matches(net, read_file(path)));
    strcpy(strrchr(path, '.'), ".json");
    const snapshot json = read_file(path);
    const size_t outputs = outputs_of(cmlp_get_config(net));
    cmlp_data data = {.x = json_matrix(json, "\"x\"", cmlp_get_config(net)->inputs),
                      .y = json_matrix(json, "\"y\"", outputs)};
    check_predictions(net, data.x, json_matrix(json, "predictions", outputs));
    for (int epoch = 0; epoch < 2; epoch++) OK(cmlp_fit_epoch(net, NULL, &data, 1, true, NULL));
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
    for (size_t index = 0; index < SCENARIOS; index++) {
        test_resuming(index, 1);
        test_resuming(index, 3);
    }
    test_a_scenario_has_deferred_updates();
    test_damage();
    test_claiming_a_huge_size();
    test_files();
    test_fixtures();
}
