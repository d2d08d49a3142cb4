/* ReLU as a user would write it. */
#include <stddef.h>

void relu(const float *a, float *z, size_t n, void *state) {
    for (size_t i = 0; i < n; i++) z[i] = a[i] > 0 ? a[i] : 0;
    (void)state;
}

void relu_slope(const float *a, const float *z, float *slope, size_t n, void *state) {
    for (size_t i = 0; i < n; i++) slope[i] = a[i] > 0;
    (void)z, (void)state;
}
