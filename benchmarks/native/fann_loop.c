/* FANN's online training, looped in C. */

#include <floatfann.h>
#include <stdbool.h>
#include <stddef.h>

/* FANN 2.2 has neither ReLU nor softmax. The logistic function stands in for both. */
struct fann *create(unsigned layers, const unsigned *sizes, bool use_tanh, float rate,
                    float momentum) {
    struct fann *net = fann_create_standard_array(layers, sizes);
    const bool regression = sizes[layers - 1] == 1;
    fann_set_activation_function_hidden(net, use_tanh ? FANN_SIGMOID_SYMMETRIC : FANN_SIGMOID);
    fann_set_activation_function_output(net, regression ? FANN_LINEAR : FANN_SIGMOID);
    fann_set_train_error_function(net, FANN_ERRORFUNC_LINEAR);
    fann_set_learning_rate(net, rate);
    fann_set_learning_momentum(net, momentum);
    return net;
}

/* x is (rows, inputs) and y is (rows, outputs). */
void train(struct fann *net, float *x, float *y, size_t rows) {
    const size_t inputs = fann_get_num_input(net), outputs = fann_get_num_output(net);
    for (size_t row = 0; row < rows; row++) {
        fann_train(net, x + row * inputs, y + row * outputs);
    }
}
