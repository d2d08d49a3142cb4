/* Times each online step of a cmlp.Network from C, with the installed package's own functions. */

#include "cmlp_python.h"

#include <time.h>

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Brings 4-byte values into the cache, where a sample that has just arrived would be. */
static void touch(const void *values, size_t count) {
    for (size_t i = 0; i < 4 * count; i += 4) (void)((const volatile char *)values)[i];
}

/* Row r of x is values[starts[r]] up to values[starts[r + 1]], and is dense if `indices` is NULL.
 * y is (rows, outputs). times[r] receives its step's nanoseconds. A failure sets an exception. */
void time_steps(PyObject *network, const float *values, const int32_t *indices,
                const int32_t *starts, const float *y, size_t rows, size_t outputs,
                int64_t *times) {
    const cmlp_table *cmlp = cmlp_import_table();
    cmlp_loan loan;
    if (!cmlp || cmlp->borrow(network, true, &loan)) return;
    cmlp_status status = CMLP_OK;
    for (size_t r = 0; r < rows && status == CMLP_OK; r++, y += outputs) {
        const float *x = values + starts[r];
        const size_t count = starts[r + 1] - starts[r];
        touch(x, count), touch(y, outputs);
        if (indices) touch(indices + starts[r], count);
        const int64_t start = nanoseconds();
        status = indices ? cmlp->step_sparse(loan.trainable, indices + starts[r], x, count, y, NULL)
                         : cmlp->step_f32(loan.trainable, x, y, NULL);
        times[r] = nanoseconds() - start;
    }
    if (status != CMLP_OK) cmlp->raise_for(&loan, status);
    cmlp->give_back(&loan);
}
