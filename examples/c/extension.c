/* Gives a network an activation of your own, in C that is also C++. Returns 0 if it has learned. */
#include <math.h>
#include <string.h>

#include "cmlp.h"

static void sine(const float *a, float *z, size_t n, void *state) {
    for (size_t i = 0; i < n; i++) z[i] = sinf(a[i]);
    (void)state;
}

static void sine_slope(const float *a, const float *z, float *slope, size_t n, void *state) {
    for (size_t i = 0; i < n; i++) slope[i] = cosf(a[i]);
    (void)z, (void)state;
}

int main(void) {
    static cmlp_extension extension; /* static, so all zeros */
    strcpy(extension.name, "sine");
    extension.dtype = CMLP_FLOAT32;
    extension.f32.activation = sine;
    extension.f32.slope = sine_slope;
    if (cmlp_check_derivatives(&extension, NULL, NULL) != CMLP_OK) return 4;

    static cmlp_layer layers[2];
    layers[0].units = 16, layers[0].activation = "sine";
    layers[1].units = 1, layers[1].activation = "linear";
    cmlp_config config = cmlp_default_config(1, layers, 2);
    config.host.extensions = &extension;
    config.host.extension_count = 1;
    cmlp_network *net;
    if (cmlp_create(&config, &net) != CMLP_OK) return 1;

    double loss, recent_loss = 0;
    for (int i = 0; i < 20000; i++) {
        const float x = (float)(i * 37 % 101) / 25 - 2, y = cosf(2 * x);
        if (cmlp_step_f32(net, &x, &y, &loss) != CMLP_OK) return 2;
        recent_loss += (loss - recent_loss) / 1000;
    }
    cmlp_destroy(net);
    return recent_loss < 0.01 ? 0 : 3; /* the best constant scores 0.26 */
}
