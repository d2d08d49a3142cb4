/* Online training as a C program does it, with float32 inputs and one-hot targets. */
#include "cmlp.h"

cmlp_status train_at_once(cmlp_network *net, const float *x, const float *y, size_t rows,
                          size_t inputs, size_t outputs) {
    cmlp_data data = {.x = cmlp_dense(x, CMLP_FLOAT32, rows, inputs),
                      .y = cmlp_dense(y, CMLP_FLOAT32, rows, outputs)};
    return cmlp_train(net, NULL, &data, 1, NULL, NULL);
}

cmlp_status train_step_by_step(cmlp_network *net, const float *x, const float *y, size_t rows,
                               size_t inputs, size_t outputs) {
    cmlp_status status = CMLP_OK;
    for (size_t r = 0; r < rows && status == CMLP_OK; r++)
        status = cmlp_step(net, x + r * inputs, y + r * outputs, NULL);
    return status;
}
