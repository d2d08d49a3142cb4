/* A convolutional network tells a row of bright pixels from a column. Returns 0 if it has learned.
 */
#include "cmlp.h"

enum { SIDE = 8, IMAGES = 2 * SIDE };

int main(void) {
    static uint8_t pixels[IMAGES][SIDE][SIDE], labels[IMAGES];
    for (int line = 0; line < SIDE; line++) {
        for (int k = 0; k < SIDE; k++) pixels[line][line][k] = pixels[SIDE + line][k][line] = 255;
        labels[SIDE + line] = 1;
    }

    const cmlp_layer layers[] = {
        {.kind = "conv", .units = 8, .kernel = {3, 3}, .same_padding = true, .activation = "relu"},
        {.kind = "max_pool", .kernel = {2, 2}},
        {.units = 2, .activation = "softmax"}};
    cmlp_config config = cmlp_default_config(SIDE * SIDE, layers, 3);
    config.height = config.width = SIDE;
    cmlp_network *net;
    cmlp_status status = cmlp_create(&config, &net);

    const cmlp_data data = {.x = cmlp_dense(pixels, CMLP_UINT8, IMAGES, SIDE * SIDE),
                            .y = cmlp_dense(labels, CMLP_UINT8, IMAGES, 1)};
    double loss = 1;
    for (int epoch = 0; epoch < 50 && status == CMLP_OK; epoch++)
        status = cmlp_fit_epoch(net, NULL, &data, 4, true, &loss);
    cmlp_destroy(net);
    return status == CMLP_OK && loss < 0.1 ? 0 : 1; /* guessing scores 0.69 */
}
