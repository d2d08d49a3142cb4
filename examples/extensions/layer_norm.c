/* Layer normalisation: y = gain * (x - mean) / deviation + bias, over one sample's n inputs.
 * The parameters are n gains, then n biases. */
#include <math.h>
#include <stddef.h>

typedef struct {
    float mean, deviation;
} moments;

static moments moments_of(const float *x, size_t n) {
    float mean = 0, variance = 0;
    for (size_t i = 0; i < n; i++) mean += x[i] / (float)n;
    for (size_t i = 0; i < n; i++) variance += (x[i] - mean) * (x[i] - mean) / (float)n;
    return (moments){mean, sqrtf(variance + (float)1e-5)};
}

void layer_norm(const float *x, const float *parameters, float *y, size_t n, size_t outputs,
                void *state) {
    const moments m = moments_of(x, n);
    for (size_t i = 0; i < n; i++)
        y[i] = parameters[i] * (x[i] - m.mean) / m.deviation + parameters[n + i];
    (void)outputs, (void)state;
}

void layer_norm_backward(const float *x, const float *parameters, const float *dy, float *dx,
                         float *gradient, size_t n, size_t outputs, void *state) {
    const moments m = moments_of(x, n);
    float by_mean = 0, by_deviation = 0; /* what reaches every input through those two */
    for (size_t i = 0; i < n; i++) {
        const float score = (x[i] - m.mean) / m.deviation;
        gradient[i] += dy[i] * score, gradient[n + i] += dy[i];
        dx[i] = dy[i] * parameters[i] / m.deviation;
        by_mean += dx[i] / (float)n, by_deviation += dx[i] * score / (float)n;
    }
    for (size_t i = 0; i < n; i++) dx[i] -= by_mean + by_deviation * (x[i] - m.mean) / m.deviation;
    (void)outputs, (void)state;
}
