/* Timestamps keep their digits on the way into a network and out of it, even in float32. */
#include "support.h"

#define EPOCH 1700000000.25 /* float32 has multiples of 128 here */

enum { ROWS = 9, OUTPUTS = 2 };

static double *doubles(size_t count, double scale) {
    const void *values = random_matrix(1, count, 1).values;
    double *wide = temporary(count * sizeof *wide);
    for (size_t i = 0; i < count; i++) wide[i] = scale * get(values, i);
    return wide;
}

/* The first layer cancels the time in the last input, and the first output is a time. */
static void test_assigning_huge_biases(size_t inputs, size_t units) {
    const cmlp_layer layers[] = {DENSE(units, "tanh"), DENSE(OUTPUTS, "linear")};
    const cmlp_config config = default_config(inputs, layers, 2);
    describe("huge biases, %zu inputs, %zu units", inputs, units);
    reseed(units);
    cmlp_network *net = create(&config);
    double *w = doubles(cmlp_get_info(net).parameters, 1), *b = w + units * inputs, *v = b + units,
           *c = v + OUTPUTS * units, *x = doubles(ROWS * inputs, 1),
           *out = temporary(ROWS * OUTPUTS * sizeof *out);
    for (size_t j = 0; j < units; j++) b[j] -= w[(j + 1) * inputs - 1] * EPOCH;
    for (size_t row = 0; row < ROWS; row++) x[(row + 1) * inputs - 1] += EPOCH;
    c[0] += EPOCH;
    OK(cmlp_set_parameters_f64(net, w));

    cmlp_network *copy = copy_of(net);
    const cmlp_matrix given = cmlp_dense(x, CMLP_FLOAT64, ROWS, inputs);
    OK(cmlp_predict_f64(copy, NULL, &given, out));
    for (size_t i = 0; i < ROWS * OUTPUTS; i++) {
        double wanted = c[i % OUTPUTS];
        for (size_t j = 0; j < units; j++) {
            double a = b[j];
            for (size_t k = 0; k < inputs; k++)
                a += w[j * inputs + k] * x[i / OUTPUTS * inputs + k];
            wanted += v[i % OUTPUTS * units + j] * tanh(a);
        }
        CHECK(fabs(out[i] - wanted) < 1e-3);
    }
    cmlp_destroy(net), cmlp_destroy(copy);
}

/* Where no shift explains the biases, or the scalers may not move, they are only rounded. */
static void test_biases_without_a_cause(size_t index, double size) {
    const cmlp_config config = scenario(index);
    cmlp_network *net = create(&config);
    cmlp_layer_shape shapes[4];
    OK(cmlp_get_shapes(&config, shapes));
    const size_t count = cmlp_get_info(net).parameters, first = shapes->units * shapes->fan_in;
    reseed(index);
    double *given = doubles(count, 1), *shown = doubles(count, 0);
    for (size_t j = 0; j < shapes->units; j++) given[first + j] *= size;
    OK(cmlp_set_parameters_f64(net, given));
    cmlp_get_parameters_f64(net, shown);
    for (size_t i = 0; i < count; i++) CHECK(fabs(shown[i] - given[i]) <= 1e-6 * fabs(given[i]));
    const cmlp_scaler scaler = cmlp_get_input_scaler(net);
    for (size_t i = 0; scaler.kind && i < scaler.columns; i++) CHECK(scaler.exact_shift[i] == 0);
    cmlp_destroy(copy_of(net));
    cmlp_destroy(net);
}

static void test_predicting_doubles(size_t index, size_t rows) {
    const cmlp_config config = scenario(index);
    cmlp_network *net = create_trained(&config);
    const cmlp_matrix x = random_data(&config, rows, 0.5).x;
    const size_t outputs = outputs_of(&config);
    const void *wanted = predictions_of(net, x);
    double *out = temporary(rows * outputs * sizeof *out);
    OK(cmlp_predict_f64(net, NULL, &x, out));
    for (size_t j = 0; j < outputs; j++) {
        double largest = 0; /* by column, as columns differ in their units */
        for (size_t i = j; i < rows * outputs; i += outputs) largest = fmax(largest, fabs(out[i]));
        for (size_t i = j; i < rows * outputs; i += outputs)
            CHECK(fabs(out[i] - get(wanted, i)) <= 1e-5 * largest);
    }
    EXPECT(CMLP_BAD_ARGUMENT, cmlp_predict_f64(net, NULL, &x, NULL));
    OK(cmlp_predict_f64(net, NULL, &(cmlp_matrix){.columns = config.inputs}, NULL));
    cmlp_destroy(net);
}

void test_digits(void) {
    test_assigning_huge_biases(1, 2), test_assigning_huge_biases(3, 17);
    test_assigning_huge_biases(40, 9);
    test_biases_without_a_cause(DEFAULTS, 1e9), test_biases_without_a_cause(DEFAULTS, 1e37);
    test_biases_without_a_cause(IMAGES, 1e9), test_biases_without_a_cause(LAGGING, 1e9);
    for (size_t index = 0; index < SCENARIOS; index++, clear_up())
        test_predicting_doubles(index, index % 2 ? 1 : ROWS);
}
