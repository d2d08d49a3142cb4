/* Kalman's own calls, and backtests with late answers. The other suites have it as a scenario. */
#include "support.h"

enum { ROWS = 1000 };

static double *doubles(size_t count) { return temporary(count * sizeof(double)); }

/* For a bias alone, the filter is a mean in which the start counts as a fifth of a sample. */
static void test_it_averages(void) {
    describe("a running mean");
    const cmlp_layer layers[] = {DENSE(1, "linear")};
    cmlp_config config = test_config(1, layers, 1);
    config.optimizer = "kalman", config.memory = INFINITY;
    cmlp_network *net = create(&config);
    const cmlp_matrix zero = random_matrix(1, 1, 0), y = random_matrix(ROWS, 1, 1);
    double sum = get(predictions_of(net, zero), 0) / 5;
    for (size_t row = 0; row < ROWS; row++) {
        const double target = get(y.values, row);
        OK(cmlp_step_f64(net, &(double){0}, &target, NULL));
        sum += target;
    }
    CHECK(fabs(get(predictions_of(net, zero), 0) - sum / (ROWS + 0.2)) < 1e-4);
    cmlp_destroy(net);
}

static void test_intervals_cover(size_t index, bool sparse) {
    const cmlp_config config = scenario(index);
    const size_t outputs = outputs_of(&config), count = ROWS * outputs;
    cmlp_network *net = create(&config);
    const cmlp_data all = random_data(&config, 9 * ROWS, 0.5), fresh = rows_of(all, 8 * ROWS, ROWS),
                    past = in_sparse_rows(rows_of(all, 0, 8 * ROWS), sparse);
    const cmlp_matrix x = in_sparse_rows(fresh, sparse).x;
    OK(cmlp_train(net, NULL, &past, 1, NULL, NULL));
    const snapshot before = snapshot_of(net);
    double *low = doubles(count), *high = doubles(count), *deviations = doubles(count), inside = 0;
    OK(cmlp_predict_interval(net, NULL, &x, 0.8, low, high));
    OK(cmlp_predict_std(net, NULL, &x, deviations));
    for (size_t i = 0; i < count; i++) {
        inside += low[i] <= get(fresh.y.values, i) && get(fresh.y.values, i) <= high[i];
        CHECK(deviations[i] > 0 && isfinite(deviations[i]));
    }
    describe("a coverage of %g", inside / (double)count);
    CHECK(fabs(inside / (double)count - 0.8) < 0.1);
    EXPECT(CMLP_BAD_ARGUMENT, cmlp_predict_interval(net, NULL, &x, 1, low, high));
    EXPECT(CMLP_BAD_ARGUMENT, cmlp_predict_interval(net, NULL, &x, 0.8, low, NULL));
    CHECK(matches(net, before));
    cmlp_destroy(net);
}

static void test_refusals(void) {
    cmlp_config config = scenario(DEFAULTS);
    cmlp_network *net = create(&config);
    const cmlp_matrix x = random_matrix(1, config.inputs, 1);
    EXPECT(CMLP_NEEDS_KALMAN, cmlp_predict_std(net, NULL, &x, doubles(outputs_of(&config))));
    cmlp_destroy(net);
    config = scenario(EXTENDED), config.optimizer = "kalman";
    EXPECT(CMLP_UNSUITED_KALMAN, cmlp_create(&config, &net));
    config = scenario(KALMAN), config.memory = 0;
    EXPECT(CMLP_BAD_KALMAN, cmlp_create(&config, &net));
}

static void test_delay_changes_only_the_predictions(size_t index, size_t batch) {
    enum { LENGTH = 41, DELAY = 6 };
    const cmlp_config config = scenario(index);
    const size_t outputs = outputs_of(&config);
    cmlp_network *net = create_trained(&config), *plain = copy_of(net), *behind = copy_of(net);
    const cmlp_data data = random_data(&config, LENGTH, 0.5), early = rows_of(data, 0, 30);
    void *out = reals(LENGTH * outputs);
    OK(cmlp_train_delayed(net, NULL, &data, batch, DELAY, out, NULL));
    OK(cmlp_train(plain, NULL, &data, batch, NULL, NULL));
    CHECK(matches(net, snapshot_of(plain)));
    CHECK(isfinite(largest_magnitude(out, LENGTH * outputs)));
    OK(cmlp_train(behind, NULL, &early, batch, NULL, NULL));
    const void *wanted = predictions_of(behind, rows_of(data, 30 + DELAY, 1).x);
    void *got = reals(outputs);
    for (size_t j = 0; j < outputs; j++) set(got, j, get(out, (30 + DELAY) * outputs + j));
    if (!config.bfloat16) check_alike_reals(got, wanted, outputs);
    cmlp_destroy(net), cmlp_destroy(plain), cmlp_destroy(behind);
}

void test_kalman(void) {
    test_it_averages();
    test_intervals_cover(KALMAN, false), test_intervals_cover(KALMAN, true);
    test_refusals();
    for (size_t index = 0; index < SCENARIOS; index++) {
        test_delay_changes_only_the_predictions(index, 1);
        test_delay_changes_only_the_predictions(index, 5);
        clear_up();
    }
}
