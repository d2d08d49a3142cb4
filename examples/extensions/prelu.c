/* PReLU: a rectifier that learns each unit's slope below zero. The parameters are the n slopes. */
#include <stddef.h>

void prelu(const float *x, const float *slopes, float *y, size_t n, size_t outputs, void *state) {
    for (size_t i = 0; i < n; i++) y[i] = x[i] > 0 ? x[i] : slopes[i] * x[i];
    (void)outputs, (void)state;
}

void prelu_backward(const float *x, const float *slopes, const float *dy, float *dx,
                    float *gradient, size_t n, size_t outputs, void *state) {
    for (size_t i = 0; i < n; i++) {
        dx[i] = x[i] > 0 ? dy[i] : slopes[i] * dy[i];
        gradient[i] += x[i] > 0 ? 0 : x[i] * dy[i];
    }
    (void)outputs, (void)state;
}
