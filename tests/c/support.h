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

/* ---- Data ---- */

void reseed(uint64_t seed);
/* Within +-1, with this fraction not 0. */
cmlp_matrix random_matrix(size_t rows, size_t columns, double density);
/* With targets that suit any loss: each row is a distribution. */
cmlp_data random_data(const cmlp_config *config, size_t rows, double density);
/* The same values in sparse rows. Odd rows are unsorted, with each value split in two. */
cmlp_matrix as_sparse(cmlp_matrix dense);
/* Of dense data. */
cmlp_data rows_of(cmlp_data data, size_t first, size_t count);
size_t outputs_of(const cmlp_config *config);

/* ---- Networks ---- */

/* Keeps the books of a host's allocator. */
typedef struct {
    _Atomic size_t calls, blocks, bytes; /* `blocks` are live; `bytes` were ever asked for */
    size_t failing_call;                 /* counted from 1 */
} ledger;

/* A host with the extensions "softsign", "quartic" and "heavy_ball". `books` may be NULL. */
cmlp_host test_host(ledger *books);
extern bool heavy_ball_fails; /* by giving NaN */

cmlp_config test_config(size_t inputs, const cmlp_layer *layers, size_t count);
/* Small networks that between them turn on every feature. */
#define SCENARIOS 9
cmlp_config scenario(size_t index);
bool takes_sparse(const cmlp_config *config);

cmlp_network *create(const cmlp_config *config);
/* After enough online steps, on inputs with zeros, that rows lag, updates are deferred and hidden
 * layers step in one sweep. */
cmlp_network *create_trained(const cmlp_config *config);
void *parameters_of(const cmlp_network *net);

typedef struct {
    unsigned char *bytes;
    size_t size;
} snapshot;

snapshot snapshot_of(const cmlp_network *net);
bool matches(const cmlp_network *net, snapshot saved);
/* Makes an edited model's stated size and checksum valid again. */
void reseal(snapshot model);

/* ---- The suites ---- */

void test_maths(void), test_failures(void), test_memory(void), test_saving(void),
    test_threads(void), test_team(void);
