#define _POSIX_C_SOURCE 200809L
#include "support.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define AS_FLAG(name) bool cmlp_took_##name;
PATHS(AS_FLAG)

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
static void *temporaries[1 << 16];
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

void check_alike_reals(const void *got, const void *wanted, size_t count) {
    double *wide = temporary(count * sizeof *wide);
    for (size_t i = 0; i < count; i++) wide[i] = get(wanted, i);
    check_close(got, wide, count);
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

/* Column i becomes nanometres, stays as it is, or becomes Unix time, and so on. */
static void put_in_wild_units(cmlp_matrix m, size_t channels) {
    static const double factors[] = {1e-6, 1, 1e6, 300, 1e9}, shifts[] = {0, 0, 1.7e9, 0, 0};
    for (size_t i = 0; i < m.rows * m.columns; i++) {
        const size_t unit = i % channels % COUNT(factors);
        set(m.values, i, get(m.values, i) * factors[unit] + shifts[unit]);
    }
}

cmlp_data random_data(const cmlp_config *config, size_t rows, double density) {
    size_t n = outputs_of(config);
    cmlp_matrix y = random_matrix(rows, n, 1);
    for (size_t first = 0; first < rows * n; first += n) {
        double total = n == 1 ? 1 : 0;
        for (size_t i = first; i < first + n; i++) total += fabs(get(y.values, i));
        for (size_t i = first; i < first + n; i++) set(y.values, i, fabs(get(y.values, i)) / total);
    }
    const cmlp_matrix x = random_matrix(rows, config->inputs, density);
    const char *output = config->layers[config->layer_count - 1].activation;
    if (config->scale == CMLP_SCALE_AUTO)
        put_in_wild_units(x, config->inputs / (config->height ? config->height : 1) /
                                 (config->width ? config->width : 1));
    if (config->scale_targets == CMLP_AUTO && strcmp(output, "linear") == 0)
        put_in_wild_units(y, n);
    for (size_t i = 0; config->missing && i < rows * x.columns; i++)
        if (uniform() < 0.05) set(x.values, i, NAN);
    return (cmlp_data){.x = x, .y = y};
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

cmlp_data in_sparse_rows(cmlp_data data, bool sparse) {
    if (sparse) data.x = as_sparse(data.x);
    return data;
}

cmlp_data rows_of(cmlp_data data, size_t first, size_t count) {
    cmlp_matrix *parts[] = {&data.x, &data.y, &data.weights};
    for (size_t i = 0; i < COUNT(parts) && parts[i]->values; i++) {
        parts[i]->values = (const char *)parts[i]->values + (ptrdiff_t)first * parts[i]->row_stride;
        if (parts[i]->starts) parts[i]->starts = (const int32_t *)parts[i]->starts + first;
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
    if (books && books->most_bytes && books->bytes + bytes > books->most_bytes) return NULL;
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

/* y[j] = p[j % 2] x[j] + p[2] x[j + 1]^2, where x wraps around. */
static void mix(const void *x, const void *p, void *y, size_t inputs, size_t outputs, void *state) {
    for (size_t j = 0; j < outputs; j++)
        set(y, j,
            get(p, j % 2) * get(x, j % inputs) + get(p, 2) * pow(get(x, (j + 1) % inputs), 2));
    (void)state;
}

static void add(void *values, size_t i, double more) { set(values, i, get(values, i) + more); }

static void mix_backward(const void *x, const void *p, const void *dy, void *dx, void *gradient,
                         size_t inputs, size_t outputs, void *state) {
    for (size_t i = 0; i < inputs; i++) set(dx, i, 0);
    for (size_t j = 0; j < outputs; j++) {
        const size_t own = j % inputs, next = (j + 1) % inputs;
        add(dx, own, get(dy, j) * get(p, j % 2));
        add(dx, next, get(dy, j) * get(p, 2) * 2 * get(x, next));
        add(gradient, j % 2, get(dy, j) * get(x, own));
        add(gradient, 2, get(dy, j) * pow(get(x, next), 2));
    }
    (void)state;
}

/* A layer without parameters. */
static void reverse(const void *x, const void *p, void *y, size_t inputs, size_t outputs,
                    void *state) {
    for (size_t j = 0; j < outputs; j++) set(y, j, get(x, inputs - 1 - j % inputs));
    (void)p, (void)state;
}

static void reverse_backward(const void *x, const void *p, const void *dy, void *dx, void *gradient,
                             size_t inputs, size_t outputs, void *state) {
    reverse(dy, p, dx, outputs, inputs, state);
    (void)x, (void)gradient;
}

const double mix_start[3] = {0.9, -0.6, 0.3};

cmlp_host test_host(ledger *books) {
    const cmlp_extension extensions[] = {
        {"softsign", dtype, .activation = softsign, .slope = softsign_slope},
        {"quartic", dtype, .loss = quartic},
        {"heavy_ball", dtype, .optimizer = heavy_ball, .slots = 1},
        {"mix", dtype, .forward = mix, .backward = mix_backward},
        {"reverse", dtype, .forward = reverse, .backward = reverse_backward}};
    const void *copy = memcpy(temporary(sizeof extensions), extensions, sizeof extensions);
    return (cmlp_host){allocate, release, books, copy, COUNT(extensions)};
}

/* ---- Networks ---- */

cmlp_config default_config(size_t inputs, const cmlp_layer *layers, size_t count) {
    const void *copy = memcpy(temporary(count * sizeof *layers), layers, count * sizeof *layers);
    cmlp_config config = cmlp_default_config(inputs, copy, count);
    config.dtype = dtype;
    config.host = test_host(NULL);
    return config;
}

cmlp_config test_config(size_t inputs, const cmlp_layer *layers, size_t count) {
    cmlp_config config = default_config(inputs, layers, count);
    config.init = CMLP_INIT_FAN_IN;
    config.scale = CMLP_SCALE_NONE, config.scale_targets = false;
    return config;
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

cmlp_network *copy_of(const cmlp_network *net) {
    const snapshot saved = snapshot_of(net);
    cmlp_network *copy;
    OK(cmlp_load_bytes(saved.bytes, saved.size, &cmlp_get_config(net)->host, &copy, NULL));
    return copy;
}

void *predictions_of(const cmlp_network *net, cmlp_matrix x) {
    void *out = reals(x.rows * outputs_of(cmlp_get_config(net)));
    OK(cmlp_predict(net, NULL, &x, out));
    return out;
}

void *parameters_of(const cmlp_network *net) {
    void *flat = reals(cmlp_get_info(net).parameters);
    cmlp_get_parameters(net, flat);
    return flat;
}

snapshot snapshot_of(const cmlp_network *net) {
    snapshot saved = {temporary(cmlp_saved_size(net)), cmlp_saved_size(net)};
    OK(cmlp_save_bytes(net, saved.bytes, saved.size, NULL));
    return saved;
}

bool matches(const cmlp_network *net, snapshot saved) {
    if (cmlp_saved_size(net) != saved.size) return false;
    void *now = malloc(saved.size);
    OK(cmlp_save_bytes(net, now, saved.size, NULL));
    const bool same = memcmp(now, saved.bytes, saved.size) == 0;
    return free(now), same;
}

snapshot read_file(const char *path) {
    enum { LARGEST = 1 << 20 };
    FILE *file = fopen(path, "rb");
    CHECK(file);
    snapshot content = {.bytes = temporary(LARGEST)};
    content.size = fread(content.bytes, 1, LARGEST - 1, file);
    CHECK(feof(file) && fclose(file) == 0);
    return content;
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
