/* z = sin(frequency * a). The state is the frequency. */
#include <math.h>
#include <stddef.h>

void sine(const float *a, float *z, size_t n, void *state) {
    const float frequency = *(const float *)state;
    for (size_t i = 0; i < n; i++) z[i] = sinf(frequency * a[i]);
}

void sine_slope(const float *a, const float *z, float *slope, size_t n, void *state) {
    const float frequency = *(const float *)state;
    for (size_t i = 0; i < n; i++) slope[i] = frequency * cosf(frequency * a[i]);
    (void)z;
}
