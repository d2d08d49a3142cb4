/* Under AddressSanitizer, a write that leaves one scratch array for the next is caught. */
#define _POSIX_C_SOURCE 200809L
#include <sys/wait.h>
#include <unistd.h>

#include "platform/sanitizer.h"
#include "support.h"

#if GUARD_BYTES
enum { UNITS = 16, CAUGHT = 42 }; /* whole vectors, so that the array has no padding */

static bool expects_error;

/* Runs before the slow part of a report. The guards lie inside the workspace's one block. */
void __asan_on_error(void) {
    if (expects_error && strcmp(__asan_get_report_description(), "use-after-poison") == 0)
        _exit(CAUGHT);
}

static void write_zeros(const void *a, void *z, size_t n, void *excess) {
    for (size_t i = 0; i < n + *(size_t *)excess; i++) set(z, i, 0);
    (void)a;
}

static void no_slope(const void *a, const void *z, void *slope, size_t n, void *state) {
    (void)a, (void)z, (void)slope, (void)n, (void)state;
}

static int exit_status_after_overrunning_by(size_t excess) {
    const cmlp_layer layers[] = {DENSE(UNITS, "careless"), DENSE(1, "linear")};
    cmlp_config config = test_config(1, layers, COUNT(layers));
    config.host.extensions =
        &(cmlp_extension){"careless", dtype, &excess, .activation = write_zeros, .slope = no_slope};
    config.host.extension_count = 1;
    if (fork() == 0) {
        expects_error = true;
        predictions_of(create(&config), random_matrix(1, 1, 1));
        _exit(0);
    }
    int status;
    wait(&status);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

void test_guards(void) {
    describe("guards");
    CHECK(exit_status_after_overrunning_by(0) == 0);
    CHECK(exit_status_after_overrunning_by(1) == CAUGHT);
}
#else
void test_guards(void) {}
#endif
