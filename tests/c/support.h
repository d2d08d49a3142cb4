/* What the tests share. They reach the library through cmlp.h alone. */
#pragma once

#include <math.h>
#include <string.h>

#include "cmlp.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CHECK(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))
#define EXPECT(status, call) expect(__FILE__, __LINE__, status, call)
#define OK(call) EXPECT(CMLP_OK, call)

_Noreturn void give_up(const char *file, int line, const char *why);
void expect(const char *file, int line, cmlp_status wanted, cmlp_status got);
/* Names the case in hand, for the message if it fails. */
__attribute__((format(printf, 1, 2))) void describe(const char *format, ...);

/* ---- Arrays, which live until clear_up and are exactly as large as asked ---- */

extern cmlp_type dtype; /* of the networks and arrays under test */

void *temporary(size_t bytes);
void clear_up(void);
/* Filled with NaN, so that a value which is never written shows. */
void *reals(size_t count);
double get(const void *values, size_t i);
void set(const void *values, size_t i, double value);
/* Infinite if any value is not finite. */
double largest_magnitude(const void *values, size_t count);
bool same_reals(const void *a, const void *b, size_t count);
/* To within rounding, relative to the largest value. */
void check_close(const void *got, const double *wanted, size_t count);
void check_alike_reals(const void *got, const void *wanted, size_t count);

/* ---- Data ---- */

void reseed(uint64_t seed);
/* Within +-1, with this fraction not 0. */
cmlp_matrix random_matrix(size_t rows, size_t columns, double density);
/* With targets that suit any loss: each row is a distribution. Whatever the settings scale
 * automatically comes in wild units, and some inputs are unknown if they may be. */
cmlp_data random_data(const cmlp_config *config, size_t rows, double density);
/* The same values in sparse rows. Odd rows are unsorted, with each value split in two. */
cmlp_matrix as_sparse(cmlp_matrix dense);
cmlp_data in_sparse_rows(cmlp_data data, bool sparse);
cmlp_data rows_of(cmlp_data data, size_t first, size_t count);
size_t outputs_of(const cmlp_config *config);

/* ---- Networks ---- */

/* Keeps the books of a host's allocator. */
typedef struct {
    _Atomic size_t calls, blocks, bytes; /* `blocks` are live; `bytes` were ever asked for */
    size_t failing_call;                 /* counted from 1 */
    size_t most_bytes;                   /* 0: no limit */
} ledger;

/* A host with the extensions "softsign", "quartic", "heavy_ball", "mix" and "reverse". `books`
 * may be NULL. */
cmlp_host test_host(ledger *books);
extern bool heavy_ball_fails; /* by giving NaN */

extern const double mix_start[3];

// clang-format off
#define DENSE(n, f) {.units = n, .activation = f}
#define CONV(n, f, ...) {.kind = "conv", .units = n, .activation = f, .kernel = __VA_ARGS__}
#define MAX_POOL(height, width) {.kind = "max_pool", .kernel = {height, width}}
#define AVERAGE_POOL(height, width) {.kind = "average_pool", .kernel = {height, width}}
#define MIX(n) {.kind = "mix", .units = n, .parameters = 3, .initial = mix_start}
// clang-format on

cmlp_config default_config(size_t inputs, const cmlp_layer *layers, size_t count);
/* The same without scaling, and with small weights and biases. */
cmlp_config test_config(size_t inputs, const cmlp_layer *layers, size_t count);

/* Networks that between them turn on every feature. The large ones defer updates, look ahead and
 * sweep. From DEFAULTS on they scale automatically. */
enum {
    LAGGING,
    NESTEROV,
    CLIPPED_ADAM,
    STANDARDISED,
    WINDOWED,
    DECAYING_ADAM,
    EXTENDED,
    LOGISTIC,
    LARGE_PLAIN,
    LARGE_SCALED,
    DEFAULTS,
    LARGE_DEFAULTS,
    LARGE_WITH_MOMENTUM,
    STEADY_WITH_GAPS,
    IMAGES,
    USERS_LAYER,
    ROUNDED_WITH_DECAY,
    REPLAYING,
    REPLAYING_ADAM,
    LARGE_REPLAYING,
    KALMAN,
    WIDE_KALMAN,
    SCENARIOS
};
cmlp_config scenario(size_t index);
bool takes_sparse(const cmlp_config *config);
bool is_kalman(const cmlp_config *config);
/* One for each row, and negative ones only if the optimizer takes them. */
cmlp_matrix random_weights(const cmlp_config *config, size_t rows);

cmlp_network *create(const cmlp_config *config);
/* After enough online steps, on inputs with zeros, that rows lag, updates are deferred and hidden
 * layers step in one sweep. */
cmlp_network *create_trained(const cmlp_config *config);
cmlp_network *copy_of(const cmlp_network *net);
void *predictions_of(const cmlp_network *net, cmlp_matrix x);
void *parameters_of(const cmlp_network *net);

typedef struct {
    unsigned char *bytes;
    size_t size;
} snapshot;

snapshot snapshot_of(const cmlp_network *net);
bool matches(const cmlp_network *net, snapshot saved);
/* With zeros after the last byte. */
snapshot read_file(const char *path);
/* Makes an edited model's stated size and checksum valid again. */
void reseal(snapshot model);

/* ---- The special paths of csrc/, each of which raises its flag when it runs ---- */

// clang-format off
#define PATHS(X)                                                                                  \
    X(usual_step) X(across) X(across_and_back) X(by_unit) X(backlog) X(look_ahead) X(sweep)    \
    X(listed_lines) X(skipping) X(skipping_in_gradient) X(pairs) X(pairs_in_gradient) X(threads)
// clang-format on

#define AS_DECLARATION(name) extern bool cmlp_took_##name;
PATHS(AS_DECLARATION)

/* ---- The suites ---- */

void test_maths(void), test_failures(void), test_memory(void), test_saving(void),
    test_threads(void), test_team(void), test_runs(void), test_calls(void), test_paths(void),
    test_guards(void), test_replay(void), test_digits(void), test_reserving(void),
    test_kalman(void);
