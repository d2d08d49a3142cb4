/* A libFuzzer target for the loader. Each input gets a valid size and checksum, so that it reaches
 * the parser, and whatever loads is then used. The last argument is the corpus's folder. */
#define _GNU_SOURCE /* for memmem */
#include <glob.h>
#include <stdio.h>

#include "support.h"

enum { SMALLEST_MODEL = 28, ROWS = 3 };
#define ALLOCATED_PER_BYTE 64 /* one weight can bring a padded line, and a scaler's column */
#define ALLOCATED_PER_PIXEL 128
#define ALLOCATED_ANYWAY 100000
#define MOST_BYTES (8 << 20) /* that the host hands out */
#define MOST_WORK 100000     /* of a network that is used */
#define MOST_REPLAY 16       /* likewise */
#define MODERATE 1e9 /* a file can hold larger numbers than training could have made safely */

static void write_seed(const char *folder, snapshot model) {
    static int count;
    char path[4096];
    snprintf(path, sizeof path, "%s/seed-%d", folder, count++);
    FILE *file = fopen(path, "wb");
    CHECK(file && fwrite(model.bytes, model.size, 1, file) == 1 && fclose(file) == 0);
}

/* With the layers narrowed, so that most bytes are not weights. */
static void write_scenario(const char *folder, size_t index) {
    cmlp_config config = scenario(index);
    if (!config.height) config.inputs = 4;
    for (cmlp_layer *layer = (cmlp_layer *)config.layers;
         layer < config.layers + config.layer_count; layer++)
        if (layer->units > 3) layer->units = 3;
    cmlp_network *net = create_trained(&config);
    write_seed(folder, snapshot_of(net));
    cmlp_destroy(net);
}

/* Only large layers defer their updates, so a small model with a backlog has to be made up. This
 * one, of version 1 and then of version 2, gets one step of zeros. */
static void write_backlogs(const char *folder) {
    enum { COUNT_FIELD = 336, CLOCK_FIELD = 440, STAMPS = 448, INPUTS = 3, UNITS = 5 };
    snapshot model = read_file(FIXTURES "/v1_lagging_rows_float32.cmlp");
    memset(model.bytes + model.size - 4, 0, 4);
    model.size += (INPUTS + UNITS) * sizeof(float);
    model.bytes[COUNT_FIELD] = model.bytes[CLOCK_FIELD] = 1;
    memset(model.bytes + STAMPS, 0, INPUTS * sizeof(uint32_t));
    reseal(model);
    cmlp_network *net;
    OK(cmlp_load_bytes(model.bytes, model.size, NULL, &net, NULL));
    write_seed(folder, model), write_seed(folder, snapshot_of(net));
    cmlp_destroy(net);
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    const char *folder = (*arguments)[*count - 1];
    if (strcmp(folder, "corpus") != 0) return 0;
    for (dtype = CMLP_FLOAT32; dtype <= CMLP_FLOAT64; dtype++)
        for (size_t index = 0; index < SCENARIOS; index++) write_scenario(folder, index);
    describe("the fuzzer");
    write_backlogs(folder);
    glob_t found;
    CHECK(glob(FIXTURES "/v1_*.cmlp", 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++) write_seed(folder, read_file(found.gl_pathv[i]));
    globfree(&found);
    return 0;
}

static double largest_in_state(const cmlp_network *net) {
    cmlp_info info = cmlp_get_info(net);
    void *flat = parameters_of(net);
    double largest = largest_magnitude(flat, info.parameters);
    for (size_t slot = 0; slot < info.slots; slot++) {
        OK(cmlp_get_optimizer_slot(net, slot, flat));
        largest = fmax(largest, largest_magnitude(flat, info.parameters));
    }
    return largest;
}

static void check_round_trip(cmlp_network *net) {
    snapshot saved = snapshot_of(net);
    OK(cmlp_restore(net, saved.bytes, saved.size));
    CHECK(matches(net, saved));
    cmlp_network *copy = copy_of(net);
    CHECK(matches(copy, saved));
    cmlp_destroy(copy);
}

/* Calls may refuse, but what they do return is finite. */
static void use(cmlp_network *net) {
    const double largest = largest_in_state(net);
    if (largest < MODERATE) check_round_trip(net);
    const cmlp_config *config = cmlp_get_config(net);
    reseed(0);
    cmlp_data data = random_data(config, ROWS, 0.5);
    const size_t results = ROWS * outputs_of(config);
    void *out = reals(results);
    CHECK(cmlp_predict(net, NULL, &data.x, out) || isfinite(largest_magnitude(out, results)));
    double loss;
    CHECK(cmlp_train(net, NULL, &data, ROWS - 1, NULL, &loss) || isfinite(loss));
    data.x = as_sparse(data.x);
    CHECK(cmlp_train(net, NULL, &data, 1, NULL, &loss) || isfinite(loss));
    cmlp_grow(net, !config->height, 1);
    if (cmlp_get_config(net)->replay) { /* which has to widen the samples that it kept */
        data = random_data(cmlp_get_config(net), 1, 0.5);
        CHECK(cmlp_train(net, NULL, &data, 1, NULL, &loss) || isfinite(loss));
    }
    if (largest < MODERATE) check_round_trip(net);
}

/* The first setting, in either version. The host's extensions have to match it. */
static cmlp_type dtype_of(snapshot model) {
    const bool wide = model.size > 40 && model.bytes[model.bytes[8] == 1 ? 24 : 40];
    return wide ? CMLP_FLOAT64 : CMLP_FLOAT32;
}

static bool is_not_all_dense(snapshot model) {
    const char *kinds[] = {"conv", "_pool", "mix", "reverse"};
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (memmem(model.bytes, model.size, kinds[i], strlen(kinds[i]))) return true;
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    snapshot model = {memcpy(temporary(size), bytes, size), size};
    if (size >= SMALLEST_MODEL) reseal(model);
    dtype = dtype_of(model);
    ledger books = {.most_bytes = MOST_BYTES};
    cmlp_host host = test_host(&books);
    cmlp_network *net;
    const cmlp_status status = cmlp_load_bytes(model.bytes, size, &host, &net, NULL);
    if (status == CMLP_OUT_OF_MEMORY) CHECK(is_not_all_dense(model));
    if (status == CMLP_OK) {
        const cmlp_config *config = cmlp_get_config(net);
        const size_t pixels = strcmp(config->layers->kind, "dense") ? config->inputs : 0;
        CHECK(books.bytes <=
              ALLOCATED_PER_BYTE * size + ALLOCATED_PER_PIXEL * pixels + ALLOCATED_ANYWAY);
        dtype = config->dtype, books.most_bytes = 0;
        const bool is_small = cmlp_get_info(net).work < MOST_WORK && config->inputs < MOST_WORK;
        if (is_small && config->replay <= MOST_REPLAY) use(net);
    }
    cmlp_destroy(net);
    CHECK(!books.blocks);
    clear_up();
    return 0;
}
