/* RMSprop. Its one slot holds each parameter's mean squared gradient. */
#include <math.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    float decay, epsilon;
} rmsprop_settings;

void rmsprop(float *parameters, const float *gradient, float *square, size_t n, double rate,
             uint64_t step, void *state) {
    const rmsprop_settings by = *(const rmsprop_settings *)state;
    for (size_t i = 0; i < n; i++) {
        square[i] = by.decay * square[i] + (1 - by.decay) * gradient[i] * gradient[i];
        parameters[i] -= (float)rate * gradient[i] / (sqrtf(square[i]) + by.epsilon);
    }
    (void)step;
}
