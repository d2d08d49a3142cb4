#define _POSIX_C_SOURCE 200809L
#include "support.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static char description[256];

void describe(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(description, sizeof description, format, arguments);
    va_end(arguments);
}

void give_up(const char *file, int line, const char *why) {
    fprintf(stderr, "%s:%d: failed: %s\n    in %s, %s, %s\n", file, line, why, description,
            cmlp_isa(), dtype == CMLP_FLOAT32 ? "float32" : "float64");
    abort();
}

void expect(const char *file, int line, cmlp_status wanted, cmlp_status got) {
    if (got != wanted) give_up(file, line, cmlp_message(got));
}

/* ---- Arrays ---- */

cmlp_type dtype;
static void *temporaries[4096];
static size_t temporary_count;

static size_t real_size(void) { return dtype == CMLP_FLOAT32 ? sizeof(float) : sizeof(double); }

void *temporary(size_t bytes) {
    CHECK(temporary_count < COUNT(temporaries));
    void *memory = temporaries[temporary_count++] = calloc(bytes ? bytes : 1, 1);
    CHECK(memory);
    return memory;
}

void clear_up(void) {
    while (temporary_count) free(temporaries[--temporary_count]);
}

void *reals(size_t count) {
    return memset(temporary(count * real_size()), 0xFF, count * real_size());
}

double get(const void *values, size_t i) {
    return dtype == CMLP_FLOAT32 ? ((const float *)values)[i] : ((const double *)values)[i];
}

void set(const void *values, size_t i, double value) {
    if (dtype == CMLP_FLOAT32)
        ((float *)values)[i] = (float)value;
    else
        ((double *)values)[i] = value;
}

double largest_magnitude(const void *values, size_t count) {
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = isnan(get(values, i)) ? INFINITY : fmax(largest, fabs(get(values, i)));
    return largest;
}

bool same_reals(const void *a, const void *b, size_t count) {
    return memcmp(a, b, count * real_size()) == 0;
}

void check_close(const void *got, const double *wanted, size_t count) {
    double scale = 0.1, tolerance = dtype == CMLP_FLOAT32 ? 5e-5 : 1e-12;
    for (size_t i = 0; i < count; i++) scale = fmax(scale, fabs(wanted[i]));
    for (size_t i = 0; i < count; i++) CHECK(fabs(get(got, i) - wanted[i]) <= tolerance * scale);
}

/* ---- Data ---- */

static uint64_t random_state;

void reseed(uint64_t seed) { random_state = seed; }

static double uniform(void) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (double)(random_state >> 40) * 0x1p-24;
}

cmlp_matrix random_matrix(size_t rows, size_t columns, double density) {
    void *values = reals(rows * columns);
    for (size_t i = 0; i < rows * columns; i++)
        set(values, i, uniform() < density ? 2 * uniform() - 1 : 0);
    return cmlp_dense(values, dtype, rows, columns);
}

size_t outputs_of(const cmlp_config *config) {
    return config->layers[config->layer_count - 1].units;
}

cmlp_data random_data(const cmlp_config *config, size_t rows, double density) {
    size_t n = outputs_of(config);
    cmlp_matrix y = random_matrix(rows, n, 1);
    for (size_t first = 0; first < rows * n; first += n) {
        double total = n == 1 ? 1 : 0;
        for (size_t i = first; i < first + n; i++) total += fabs(get(y.values, i));
        for (size_t i = first; i < first + n; i++) set(y.values, i, fabs(get(y.values, i)) / total);
    }
    return (cmlp_data){.x = random_matrix(rows, config->inputs, density), .y = y};
}

cmlp_matrix as_sparse(cmlp_matrix dense) {
    size_t stored = 0, n = dense.columns;
    for (size_t i = 0; i < dense.rows * n; i++)
        stored += get(dense.values, i) != 0 ? 1 + i / n % 2 : 0;
    int32_t *starts = temporary((dense.rows + 1) * sizeof *starts), at = 0;
    int32_t *indices = temporary(stored * sizeof *indices);
    void *values = reals(stored);
    for (size_t row = 0; row < dense.rows; starts[++row] = at)
        for (size_t copies = 1 + row % 2, k = 0; k < copies * n; k++) {
            size_t column = row % 2 ? n - 1 - k % n : k;
            double value = get(dense.values, row * n + column);
            if (value == 0) continue;
            indices[at] = (int32_t)column;
            set(values, (size_t)at++, value / (double)copies);
        }
    return (cmlp_matrix){.values = values,
                         .type = dtype,
                         .rows = dense.rows,
                         .columns = n,
                         .starts = starts,
                         .indices = indices,
                         .index_type = CMLP_INT32,
                         .stored = stored};
}

cmlp_data rows_of(cmlp_data data, size_t first, size_t count) {
    cmlp_matrix *parts[] = {&data.x, &data.y, &data.weights};
    for (size_t i = 0; i < COUNT(parts) && parts[i]->values; i++) {
        parts[i]->values = (const char *)parts[i]->values + (ptrdiff_t)first * parts[i]->row_stride;
        parts[i]->rows = count;
    }
    return data;
}

/* ---- A host ---- */

/* Blocks are dirty, and start where aligning them to a cache line uses up the most of their spare
 * bytes. The library's arrays then end next to a sanitizer's red zone. */
#define MISALIGNMENT 57

static void *allocate(size_t bytes, void *state) {
    ledger *books = state;
    if (books && ++books->calls == books->failing_call) return NULL;
    if (books) books->blocks++;
    if (books) books->bytes += bytes;
    void *block;
    CHECK(posix_memalign(&block, 64, MISALIGNMENT + bytes) == 0);
    return memset((char *)block + MISALIGNMENT, 0xFF, bytes);
}

static void release(void *memory, void *state) {
    if (state) ((ledger *)state)->blocks--;
    free((char *)memory - MISALIGNMENT);
}

static void softsign(const void *a, void *z, size_t n, void *state) {
    for (size_t i = 0; i < n; i++) set(z, i, get(a, i) / (1 + fabs(get(a, i))));
    (void)state;
}

static void softsign_slope(const void *a, const void *z, void *slope, size_t n, void *state) {
    for (size_t i = 0; i < n; i++) set(slope, i, pow(1 - fabs(get(z, i)), 2));
    (void)a, (void)state;
}

static void quartic(const void *z, const void *y, void *loss, void *gradient, size_t n,
                    void *state) {
    for (size_t i = 0; i < n; i++) {
        set(loss, i, pow(get(z, i) - get(y, i), 4) / 4);
        set(gradient, i, pow(get(z, i) - get(y, i), 3));
    }
    (void)state;
}

bool heavy_ball_fails;

/* The same as SGD with momentum 0.9. */
static void heavy_ball(void *parameters, const void *gradient, void *velocity, size_t n,
                       double rate, uint64_t step, void *state) {
    for (size_t i = 0; i < n; i++) {
        set(velocity, i, 0.9 * get(velocity, i) + get(gradient, i));
        set(parameters, i, get(parameters, i) - rate * get(velocity, i));
    }
    if (heavy_ball_fails) set(parameters, n - 1, NAN);
    (void)step, (void)state;
}

cmlp_host test_host(ledger *books) {
    const cmlp_extension extensions[] = {
        {"softsign", dtype, .activation = softsign, .slope = softsign_slope},
        {"quartic", dtype, .loss = quartic},
        {"heavy_ball", dtype, .optimizer = heavy_ball, .slots = 1}};
    const void *copy = memcpy(temporary(sizeof extensions), extensions, sizeof extensions);
    return (cmlp_host){allocate, release, books, copy, COUNT(extensions)};
}

/* ---- Networks ---- */

cmlp_config test_config(size_t inputs, const cmlp_layer *layers, size_t count) {
    const void *copy = memcpy(temporary(count * sizeof *layers), layers, count * sizeof *layers);
    cmlp_config config = cmlp_default_config(inputs, copy, count);
    config.dtype = dtype;
    config.init = CMLP_INIT_FAN_IN;
    config.host = test_host(NULL);
    return config;
}

static cmlp_config shape_of_scenario(size_t index) {
    /* Rows of 97 are wide enough to be updated lazily on every instruction set, and a first layer
     * of 97 x 65 is large enough to defer its updates. */
    static const cmlp_layer lazy[] = {{12, "relu", 0}, {97, "relu", 0}, {3, "softmax", 0}},
                            dropped[] = {{17, "tanh", 0.25}, {2, "linear", 0}},
                            extended[] = {{5, "softsign", 0}, {2, "sigmoid", 0}},
                            logistic[] = {{1, "sigmoid", 0}},
                            deferred[] = {{65, "relu", 0}, {2, "softmax", 0}};
    if (index < 3) return test_config(7, lazy, COUNT(lazy));
    if (index < 6) return test_config(9, dropped, COUNT(dropped));
    if (index == 6) return test_config(4, extended, COUNT(extended));
    if (index == 7) return test_config(33, logistic, COUNT(logistic));
    return test_config(97, deferred, COUNT(deferred));
}

cmlp_config scenario(size_t index) {
    cmlp_config c = shape_of_scenario(index);
    switch (index) {
    case 1: c.learning_rate = 0.01, c.weight_decay = 0.01, c.nesterov = true; break;
    case 2: c.optimizer = "adam", c.clip_norm = 0.5, c.scale = CMLP_SCALE_MAXABS; break;
    case 3: c.scale = CMLP_SCALE_STANDARD, c.scale_targets = true; break;
    case 4: c.scale = CMLP_SCALE_MINMAX, c.scale_window = 10, c.momentum = 0; break;
    case 5: c.optimizer = "adam", c.weight_decay = 0.1; break;
    case 6: c.loss = "quartic", c.optimizer = "heavy_ball"; break;
    case 7: c.scale = CMLP_SCALE_MAXABS; break;
    }
    describe("scenario %zu", index);
    return c;
}

bool takes_sparse(const cmlp_config *config) {
    return config->scale == CMLP_SCALE_NONE || config->scale == CMLP_SCALE_MAXABS;
}

cmlp_network *create(const cmlp_config *config) {
    cmlp_network *net;
    OK(cmlp_create(config, &net));
    return net;
}

cmlp_network *create_trained(const cmlp_config *config) {
    cmlp_network *net = create(config);
    reseed(1);
    cmlp_data data = random_data(config, 76, 0.4);
    /* Sparse rows lag even in a narrow layer, but only dense ones are deferred. */
    if (takes_sparse(config) && config->inputs < 64) data.x = as_sparse(data.x);
    OK(cmlp_train(net, NULL, &data, 1, NULL, NULL));
    return net;
}

void *parameters_of(const cmlp_network *net) {
    void *flat = reals(cmlp_get_info(net).parameters);
    cmlp_get_parameters(net, flat);
    return flat;
}

snapshot snapshot_of(const cmlp_network *net) {
    snapshot saved = {temporary(cmlp_saved_size(net)), cmlp_saved_size(net)};
    cmlp_save_bytes(net, saved.bytes);
    return saved;
}

bool matches(const cmlp_network *net, snapshot saved) {
    snapshot now = snapshot_of(net);
    return now.size == saved.size && memcmp(now.bytes, saved.bytes, now.size) == 0;
}

/* Not instrumented, as the fuzzer would spend its time here. */
__attribute__((no_sanitize("address", "undefined"))) void reseal(snapshot model) {
    static uint32_t table[256];
    for (uint32_t byte = table[255] ? 256 : 0; byte < 256; byte++) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            table[byte] = (table[byte] >> 1) ^ (table[byte] % 2 ? 0xEDB88320u : 0);
    }
    uint64_t size = model.size;
    memcpy(model.bytes + 16, &size, sizeof size);
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i + sizeof crc < model.size; i++)
        crc = table[(crc ^ model.bytes[i]) & 255] ^ (crc >> 8);
    crc = ~crc;
    memcpy(model.bytes + model.size - sizeof crc, &crc, sizeof crc);
}
