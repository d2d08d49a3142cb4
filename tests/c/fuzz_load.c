/* A libFuzzer target for the loader. Each input gets a valid size and checksum, so that it reaches
 * the parser, and whatever loads is then used. The last argument is the corpus's folder. */
#include <stdio.h>

#include "support.h"

enum { SMALLEST_MODEL = 28, DTYPE_FIELD = 24, ROWS = 3 };
#define ALLOCATED_PER_BYTE 16 /* a row of one weight is padded to a cache line */
#define ALLOCATED_ANYWAY 100000
#define MODERATE 1e9 /* a file can hold larger numbers than training could have made safely */

/* Only large layers defer their updates, so a small model with a backlog has to be made up. It
 * gets one step of zeros, at the offsets that docs/format.md gives. */
static snapshot with_backlog(const cmlp_config *config) {
    cmlp_network *net = create(config);
    size_t step = (config->inputs + config->layers->units) * (dtype == CMLP_FLOAT32 ? 4 : 8);
    snapshot model = {.size = cmlp_saved_size(net) + step};
    cmlp_save_bytes(net, model.bytes = temporary(model.size));
    cmlp_destroy(net);
    memset(model.bytes + model.size - step - 4, 0, 4);
    size_t count_field = 240 + 48 * config->layer_count, clock_field = count_field + 104;
    model.bytes[count_field] = model.bytes[clock_field] = 1;
    reseal(model);
    OK(cmlp_load_bytes(model.bytes, model.size, NULL, &net, NULL));
    cmlp_destroy(net);
    return model;
}

/* The scenarios, with their hidden layers narrowed so that most bytes are not weights. */
static void write_seed(const char *folder, size_t index) {
    cmlp_config config = scenario(index);
    for (size_t l = 0; l + 1 < config.layer_count; l++) ((cmlp_layer *)config.layers)[l].units = 3;
    cmlp_network *net = create_trained(&config);
    snapshot saved = index == 8 ? with_backlog(&config) : snapshot_of(net);
    cmlp_destroy(net);
    char path[4096];
    snprintf(path, sizeof path, "%s/seed-%d-%zu", folder, dtype, index);
    FILE *file = fopen(path, "wb");
    CHECK(file && fwrite(saved.bytes, saved.size, 1, file) == 1 && fclose(file) == 0);
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    const char *last = (*arguments)[*count - 1];
    for (dtype = CMLP_FLOAT32; strcmp(last, "corpus") == 0 && dtype <= CMLP_FLOAT64; dtype++)
        for (size_t index = 0; index < SCENARIOS; index++) write_seed(last, index);
    describe("the fuzzer");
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
}

/* Calls may refuse, but what they do return is finite. */
static void use(cmlp_network *net) {
    const double largest = largest_in_state(net);
    CHECK(isfinite(largest));
    check_round_trip(net);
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
    OK(cmlp_grow(net, 1, 1));
    if (largest < MODERATE) check_round_trip(net);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    snapshot model = {memcpy(temporary(size), bytes, size), size};
    if (size >= SMALLEST_MODEL) reseal(model);
    dtype = size > DTYPE_FIELD && bytes[DTYPE_FIELD] ? CMLP_FLOAT64 : CMLP_FLOAT32;
    ledger books = {0};
    cmlp_host host = test_host(&books);
    cmlp_network *net;
    cmlp_status status = cmlp_load_bytes(model.bytes, size, &host, &net, NULL);
    CHECK(books.bytes <= ALLOCATED_PER_BYTE * size + ALLOCATED_ANYWAY);
    if (!status) use(net);
    cmlp_destroy(net);
    CHECK(!books.blocks);
    clear_up();
    return 0;
}
