/* Calls and settings that must agree with a longer way of doing the same. */
#include "support.h"

enum { ROWS = 40 };

/* Each column to within a share of its own range, as columns differ in their units. */
static void check_columns(const void *got, const void *wanted, size_t columns, double share) {
    for (size_t j = 0; j < columns; j++) {
        double low = INFINITY, high = -INFINITY;
        for (size_t i = j; i < ROWS * columns; i += columns)
            low = fmin(low, get(wanted, i)), high = fmax(high, get(wanted, i));
        for (size_t i = j; i < ROWS * columns; i += columns)
            CHECK(fabs(get(got, i) - get(wanted, i)) <= share * (high - low) + 1e-6 * fabs(high));
    }
}

static void test_typed_and_sparse_calls(void) {
    enum { INPUTS = 7, OUTPUTS = 3 };
    const cmlp_config config = scenario(DEFAULTS);
    const int32_t indices[] = {5, 1, 5};
    const float values[] = {1, -0.5f, 2}, x32[INPUTS] = {[1] = -0.5f, [5] = 3}, y32[] = {1, 2, 3};
    const double x64[INPUTS] = {[1] = -0.5, [5] = 3}, y64[] = {1, 2, 3};
    const bool single = dtype == CMLP_FLOAT32;
    const void *x = single ? (const void *)x32 : x64, *y = single ? (const void *)y32 : y64;
    cmlp_network *nets[4];
    double losses[4];
    const cmlp_data earlier = {.x = random_matrix(4, INPUTS, 1), .y = random_matrix(4, OUTPUTS, 1)};
    for (size_t i = 0; i < COUNT(nets); i++) /* a first sample is its own centre, and has no loss */
        OK(cmlp_train(nets[i] = create(&config), NULL, &earlier, 1, NULL, NULL));
    OK(cmlp_step(nets[0], x, y, &losses[0]));
    OK(cmlp_step_f32(nets[1], x32, y32, &losses[1]));
    OK(cmlp_step_f64(nets[2], x64, y64, &losses[2]));
    OK(cmlp_step_sparse(nets[3], indices, values, COUNT(indices), y32, &losses[3]));
    CHECK(matches(nets[1], snapshot_of(nets[0])) && matches(nets[2], snapshot_of(nets[0])));
    CHECK(losses[1] == losses[0] && losses[2] == losses[0] &&
          fabs(losses[3] / losses[0] - 1) < 1e-5);
    check_alike_reals(parameters_of(nets[3]), parameters_of(nets[0]),
                      cmlp_get_info(nets[0]).parameters);

    void *wanted = reals(OUTPUTS), *out = reals(OUTPUTS);
    OK(cmlp_run(nets[0], NULL, x, wanted));
    EXPECT(single ? CMLP_OK : CMLP_BAD_DTYPE, cmlp_run_f32(nets[0], NULL, x32, out));
    EXPECT(single ? CMLP_BAD_DTYPE : CMLP_OK, cmlp_run_f64(nets[0], NULL, x64, out));
    CHECK(same_reals(out, wanted, OUTPUTS));
    OK(cmlp_run_sparse(nets[0], NULL, indices, values, COUNT(indices), out = reals(OUTPUTS)));
    check_alike_reals(out, wanted, OUTPUTS);
    OK(cmlp_run_sparse(nets[0], NULL, NULL, NULL, 0, out));
    OK(cmlp_step_sparse(nets[0], NULL, NULL, 0, y32, NULL));
    EXPECT(CMLP_BAD_SPARSE, cmlp_step_sparse(nets[0], &(int32_t){INPUTS}, values, 1, y32, NULL));
    for (size_t i = 0; i < COUNT(nets); i++) cmlp_destroy(nets[i]);
}

/* The other network has another seed, and scalers that have seen other data. */
static void test_copying(size_t index) {
    cmlp_config config = scenario(index);
    config.bfloat16 = false;
    cmlp_network *other = create_trained(&config);
    config.seed++;
    cmlp_network *net = create(&config);
    const cmlp_data data = random_data(&config, ROWS, 0.9);
    OK(cmlp_train(net, NULL, &data, 1, NULL, NULL));
    const snapshot before = snapshot_of(net), others = snapshot_of(other);
    OK(cmlp_copy_from(net, other, 0));
    EXPECT(CMLP_BAD_ARGUMENT, cmlp_copy_from(net, other, NAN));
    CHECK(matches(net, before));

    const size_t count = cmlp_get_info(net).parameters;
    double *own = temporary(count * sizeof *own), *theirs = temporary(count * sizeof *theirs);
    cmlp_get_parameters_f64(net, own), cmlp_get_parameters_f64(other, theirs);
    for (size_t i = 0; i < count; i++) own[i] += 0.25 * (theirs[i] - own[i]);
    cmlp_network *assigned = copy_of(net);
    OK(cmlp_set_parameters_f64(assigned, own));
    OK(cmlp_copy_from(net, other, 0.25));
    const bool hides_all_scaling = index >= DEFAULTS || !config.scale;
    if (hides_all_scaling && !config.missing) /* an unknown value is the scaler's own centre */
        check_columns(predictions_of(net, data.x), predictions_of(assigned, data.x),
                      outputs_of(&config), 1e-3);

    OK(cmlp_copy_from(net, other, 1));
    check_columns(predictions_of(net, data.x), predictions_of(other, data.x), outputs_of(&config),
                  1e-4);
    CHECK(matches(other, others));
    OK(cmlp_train(net, NULL, &data, 1, NULL, NULL));
    cmlp_destroy(copy_of(net));
    cmlp_destroy(net), cmlp_destroy(other), cmlp_destroy(assigned);
}

static void test_unlike_networks(void) {
    const cmlp_config one = scenario(DEFAULTS), another = scenario(LAGGING);
    cmlp_network *a = create(&one), *b = create(&another);
    EXPECT(CMLP_UNLIKE_NETWORKS, cmlp_copy_from(a, b, 1));
    cmlp_destroy(a), cmlp_destroy(b);
}

/* A network without scalers, given the parameters, has the same predictions and losses. */
static void test_scaling_is_invisible(size_t index) {
    cmlp_config config = scenario(index);
    config.bfloat16 = false;
    cmlp_network *net = create_trained(&config);
    const cmlp_data data = random_data(&config, ROWS, 0.5);
    config.scale = CMLP_SCALE_NONE, config.scale_targets = false;
    cmlp_network *bare = create(&config);
    OK(cmlp_set_parameters(bare, parameters_of(net)));
    const double share =
        dtype == CMLP_FLOAT32 ? 0.02 : 1e-9; /* Unix time, unshifted, has few digits */
    check_columns(predictions_of(bare, data.x), predictions_of(net, data.x), outputs_of(&config),
                  share);
    void *losses[] = {reals(ROWS), reals(ROWS)},
         *slopes[] = {reals(ROWS * config.inputs), reals(ROWS * config.inputs)};
    for (size_t i = 0; i < 2; i++) {
        OK(cmlp_row_losses(i ? net : bare, NULL, &data, losses[i]));
        if (dtype == CMLP_FLOAT64) OK(cmlp_backpropagate(i ? net : bare, NULL, &data, slopes[i]));
    }
    check_columns(losses[0], losses[1], 1, share);
    if (dtype == CMLP_FLOAT64) check_columns(slopes[0], slopes[1], config.inputs, share);
    cmlp_destroy(net), cmlp_destroy(bare);
}

static void test_an_unknown_value_is_the_mean(void) {
    cmlp_config config = scenario(STANDARDISED);
    config.missing = true;
    cmlp_network *net = create_trained(&config);
    const cmlp_matrix unknown = random_matrix(1, config.inputs, 1),
                      usual = random_matrix(1, config.inputs, 1);
    for (size_t i = 0; i < config.inputs; i++) {
        set(unknown.values, i, i % 2 ? NAN : get(usual.values, i));
        if (i % 2) set(usual.values, i, cmlp_get_input_scaler(net).mean[i]);
    }
    check_alike_reals(predictions_of(net, unknown), predictions_of(net, usual),
                      outputs_of(&config));
    cmlp_destroy(net);
}

static void check_trained_alike(cmlp_config config, cmlp_config other, size_t batch, double share) {
    const cmlp_data data = random_data(&config, ROWS, 0.5);
    cmlp_network *nets[] = {create(&config), create(&other)};
    for (size_t i = 0; i < 2; i++) OK(cmlp_train(nets[i], NULL, &data, batch, NULL, NULL));
    check_columns(predictions_of(nets[1], data.x), predictions_of(nets[0], data.x),
                  outputs_of(&config), share);
    cmlp_destroy(nets[0]), cmlp_destroy(nets[1]);
}

static void test_settings_that_only_round(size_t index) {
    cmlp_config config = scenario(index), steady = config, rounded = config;
    steady.steady = rounded.bfloat16 = true;
    reseed(index);
    check_trained_alike(config, steady, 1, dtype == CMLP_FLOAT32 ? 0.01 : 1e-9);
    if (dtype == CMLP_FLOAT32) check_trained_alike(config, rounded, ROWS, 0.05);
}

static double distance(const void *a, const void *b, size_t count) {
    double squares = 0;
    for (size_t i = 0; i < count; i++) squares += pow(get(a, i) - get(b, i), 2);
    return sqrt(squares);
}

/* Only adaptive SGD has sums to calm. However often that is done, they stay finite. */
static void test_calming(size_t index, bool is_adaptive) {
    cmlp_config config = scenario(index);
    config.scale = CMLP_SCALE_NONE, config.scale_targets = false;
    cmlp_network *net = create_trained(&config), *calmed = copy_of(net);
    const size_t count = cmlp_get_info(net).parameters;
    const void *before = parameters_of(net);
    cmlp_calm_optimizer(calmed);
    CHECK(same_reals(parameters_of(calmed), before, count));
    CHECK(matches(calmed, snapshot_of(net)) == !is_adaptive);
    const cmlp_data data = random_data(&config, 1, 0.4);
    OK(cmlp_train(net, NULL, &data, 1, NULL, NULL));
    OK(cmlp_train(calmed, NULL, &data, 1, NULL, NULL));
    const double ratio = distance(parameters_of(calmed), before, count) /
                         distance(parameters_of(net), before, count);
    CHECK(is_adaptive ? ratio > 0.2 && ratio < 0.35 : ratio == 1);
    for (int i = 0; i < 300; i++) cmlp_calm_optimizer(calmed);
    OK(cmlp_train(calmed, NULL, &data, 1, NULL, NULL));
    cmlp_destroy(copy_of(calmed));
    cmlp_destroy(net), cmlp_destroy(calmed);
}

static void test_what_images_refuse(void) {
    const cmlp_config config = scenario(IMAGES);
    cmlp_network *net = create(&config);
    const cmlp_data data = in_sparse_rows(random_data(&config, 2, 0.5), true);
    EXPECT(CMLP_NEEDS_DENSE, cmlp_train(net, NULL, &data, 1, NULL, NULL));
    EXPECT(CMLP_NEEDS_DENSE, cmlp_grow(net, 1, 0));
    cmlp_destroy(net);
    cmlp_layer_shape shapes[3];
    ((cmlp_layer *)config.layers)[1].kernel[1] = 3;
    EXPECT(CMLP_BAD_LAYER, cmlp_get_shapes(&config, shapes));
    CHECK(shapes[0].height == 4 && shapes[0].width == 2 && shapes[0].fan_in == 18 &&
          !shapes[1].channels);
}

static void no_slope(const void *a, const void *z, void *slope, size_t n, void *state) {
    for (size_t i = 0; i < n; i++) set(slope, i, 0);
    (void)a, (void)z, (void)state;
}

static void test_checking_derivatives(void) {
    ledger books = {0};
    const cmlp_points points = {.outputs = 5, .parameter_count = 3, .host = test_host(&books)};
    for (size_t i = 0; i < points.host.extension_count; i++) {
        cmlp_extension e = points.host.extensions[i];
        describe("%s", e.name);
        EXPECT(e.optimizer ? CMLP_BAD_EXTENSION : CMLP_OK,
               cmlp_check_derivatives(&e, strcmp(e.name, "mix") ? NULL : &points, NULL));
        if (!e.slope) continue;
        cmlp_finding found;
        e.slope = no_slope;
        EXPECT(CMLP_WRONG_DERIVATIVE, cmlp_check_derivatives(&e, NULL, &found));
        CHECK(found.at == -4 && found.claimed == 0 && fabs(found.measured - 0.04) < 1e-3);
    }
    CHECK(books.calls && !books.blocks);
}

static void test_log_probabilities(size_t index) {
    const cmlp_config config = scenario(index);
    cmlp_network *net = create_trained(&config);
    const cmlp_matrix x = random_data(&config, 9, 1).x;
    const size_t count = x.rows * outputs_of(&config);
    void *logs = reals(count);
    OK(cmlp_predict_log_proba(net, NULL, &x, logs));
    for (size_t i = 0; i < count; i++) set(logs, i, exp(get(logs, i)));
    check_alike_reals(logs, predictions_of(net, x), count);
    cmlp_destroy(net);
}

void test_calls(void) {
    test_checking_derivatives();
    test_log_probabilities(LAGGING), test_log_probabilities(LOGISTIC);
    test_typed_and_sparse_calls();
    for (size_t index = 0; index < SCENARIOS; index++, clear_up()) {
        test_copying(index);
        if (index >= DEFAULTS && index != STEADY_WITH_GAPS) test_scaling_is_invisible(index);
        if (index == LARGE_PLAIN || index == LARGE_DEFAULTS || index == LARGE_WITH_MOMENTUM)
            test_settings_that_only_round(index);
    }
    test_unlike_networks();
    test_an_unknown_value_is_the_mean();
    test_calming(DEFAULTS, true), test_calming(IMAGES, true);
    test_calming(LAGGING, false), test_calming(CLIPPED_ADAM, false);
    test_what_images_refuse();
}
