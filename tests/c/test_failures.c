/* A call that fails changes nothing: not the model, the floating-point mode or later results. */
#include <fenv.h>

#include "support.h"

enum { ROWS = 4 };

/* A network that meets failures, and a twin that does not. */
typedef struct {
    cmlp_config config;
    cmlp_network *net, *twin;
} twins;

static twins twins_of(size_t index) {
    cmlp_config config = scenario(index);
    return (twins){config, create_trained(&config), create_trained(&config)};
}

/* The steps find anything that a failure left in the scratch memory. */
static void check_alike(twins t) {
    CHECK(matches(t.net, snapshot_of(t.twin)));
    cmlp_data data = random_data(&t.config, ROWS, 0.5);
    OK(cmlp_predict(t.net, NULL, &data.x, reals(ROWS * outputs_of(&t.config))));
    OK(cmlp_train(t.net, NULL, &data, ROWS - 1, NULL, NULL));
    OK(cmlp_train(t.twin, NULL, &data, ROWS - 1, NULL, NULL));
    CHECK(matches(t.net, snapshot_of(t.twin)));
}

static void part(twins t) { cmlp_destroy(t.net), cmlp_destroy(t.twin); }

static void test_values_that_are_not_finite(twins t) {
    const cmlp_status statuses[] = {CMLP_X_NOT_FINITE, CMLP_Y_NOT_FINITE, CMLP_WEIGHT_NOT_FINITE};
    for (size_t i = t.config.missing; i < 6; i++) {
        cmlp_data data = random_data(&t.config, ROWS, 0.5);
        data.weights = random_weights(&t.config, ROWS);
        const cmlp_matrix *spoilt = i % 3 == 0 ? &data.x : i % 3 == 1 ? &data.y : &data.weights;
        set(spoilt->values, ROWS * spoilt->columns - 1, i < 3 ? NAN : -INFINITY);
        EXPECT(statuses[i % 3], cmlp_fit_epoch(t.net, NULL, &data, 2, true, NULL));
        EXPECT(statuses[i % 3], cmlp_train(t.net, NULL, &data, 1, NULL, NULL));
        cmlp_fault fault = cmlp_last_fault(t.net, NULL);
        CHECK(fault.row == ROWS - 1 && fault.column == spoilt->columns - 1);
        EXPECT(spoilt == &data.x ? CMLP_X_NOT_FINITE : CMLP_OK,
               cmlp_predict(t.net, NULL, &data.x, reals(ROWS * outputs_of(&t.config))));
        check_alike(t);
    }
}

/* The weight is finite, so the batch is refused only after the scalers have taken it in. */
static void test_divergence(twins t, size_t rows, bool sparse) {
    cmlp_data data = random_data(&t.config, rows, 0.5);
    data.weights = random_weights(&t.config, rows);
    set(data.weights.values, rows - 1, dtype == CMLP_FLOAT32 ? 3e38 : 1e308);
    if (sparse) data.x = as_sparse(data.x);
    void *out = reals(rows * outputs_of(&t.config));
    EXPECT(CMLP_DIVERGED, cmlp_train(t.net, NULL, &data, rows, out, NULL));
    check_alike(t);
}

/* The first rows are the ones that scalers take in beforehand. One input never varies. The others
 * have no zeros, as a leading one can be an outlier, whose step is excused. */
static void test_diverging_at_once(size_t index) {
    const cmlp_config config = scenario(index);
    twins t = {config, create(&config), create(&config)};
    cmlp_data data = random_data(&config, ROWS, 1);
    for (size_t i = 0; i < ROWS; i++) set(data.x.values, i * config.inputs, 0);
    data.weights = random_weights(&t.config, ROWS);
    for (size_t i = 0; i < ROWS; i++)
        set(data.weights.values, i, dtype == CMLP_FLOAT32 ? 3e38 : 1e308);
    EXPECT(CMLP_DIVERGED, cmlp_train(t.net, NULL, &data, ROWS, NULL, NULL));
    CHECK(matches(t.net, snapshot_of(t.twin)));
    EXPECT(CMLP_DIVERGED, cmlp_fit_epoch(t.net, NULL, &data, ROWS, false, NULL));
    check_alike(t);
    part(t);
}

/* The steps before the one that fails stand, although the call had looked ahead past it. */
static void test_diverging_midway(twins t) {
    enum { STEPS = 30, GOOD = 21 };
    cmlp_data data = random_data(&t.config, STEPS, 0.5);
    data.weights = random_weights(&t.config, STEPS);
    set(data.weights.values, GOOD, dtype == CMLP_FLOAT32 ? 3e38 : 1e308);
    EXPECT(CMLP_DIVERGED, cmlp_train(t.net, NULL, &data, 1, NULL, NULL));
    CHECK(cmlp_last_fault(t.net, NULL).row == GOOD);
    data = rows_of(data, 0, GOOD);
    OK(cmlp_train(t.twin, NULL, &data, 1, NULL, NULL));
    check_alike(t);
}

static bool always(void *state) { return (void)state, true; }

static void test_interrupted_batch(twins t) {
    cmlp_data data = random_data(&t.config, 1, 0.5);
    data.x.rows = data.y.rows = 1000000;
    data.x.row_stride = data.y.row_stride = 0;
    data.checked = true;
    cmlp_set_interrupt(t.net, NULL, always, NULL);
    EXPECT(CMLP_INTERRUPTED, cmlp_train(t.net, NULL, &data, data.x.rows, NULL, NULL));
    cmlp_set_interrupt(t.net, NULL, NULL, NULL);
    check_alike(t);
}

static void test_malformed_sparse(twins t) {
    for (int flaw = 0; flaw < 6; flaw++) {
        cmlp_data data = random_data(&t.config, ROWS, 1);
        data.x = as_sparse(data.x);
        int32_t *starts = (int32_t *)data.x.starts, *indices = (int32_t *)data.x.indices;
        switch (flaw) {
        case 0: indices[data.x.stored - 1] = (int32_t)data.x.columns; break;
        case 1: indices[0] = -1; break;
        case 2: starts[0] = -1; break;
        case 3: starts[1] = starts[2] + 1; break;
        case 4: starts[ROWS]++; break;
        default: starts[2] = INT32_MAX;
        }
        EXPECT(CMLP_BAD_SPARSE, cmlp_train(t.net, NULL, &data, 1, NULL, NULL));
        EXPECT(CMLP_BAD_SPARSE, cmlp_evaluate(t.net, NULL, &data, NULL, NULL));
        EXPECT(CMLP_BAD_SPARSE,
               cmlp_predict(t.net, NULL, &data.x, reals(ROWS * outputs_of(&t.config))));
    }
    check_alike(t);
}

static void test_failing_optimizer(void) {
    twins t = twins_of(EXTENDED);
    OK(cmlp_set_learning_rate(t.net, 0.02));
    OK(cmlp_set_learning_rate(t.twin, 0.02));
    cmlp_data data = random_data(&t.config, 1, 1);
    heavy_ball_fails = true;
    EXPECT(CMLP_DIVERGED, cmlp_train(t.net, NULL, &data, 1, NULL, NULL));
    heavy_ball_fails = false;
    check_alike(t);
    part(t);
}

static void test_bad_arguments(void) {
    twins t = twins_of(STANDARDISED);
    cmlp_data data = random_data(&t.config, ROWS, 1), bad = data;
    EXPECT(CMLP_BAD_ARGUMENT, cmlp_train(t.net, NULL, &data, 0, NULL, NULL));
    EXPECT(CMLP_BAD_ARGUMENT, cmlp_step(t.net, NULL, data.y.values, NULL));
    EXPECT(CMLP_BAD_ARGUMENT, cmlp_predict(t.net, NULL, &data.x, NULL));
    bad.subset = (const int64_t[]){0, ROWS}, bad.subset_size = 2;
    EXPECT(CMLP_BAD_ARGUMENT, cmlp_train(t.net, NULL, &bad, 1, NULL, NULL));
    cmlp_workspace *anothers;
    OK(cmlp_create_workspace(t.twin, &anothers));
    EXPECT(CMLP_BAD_ARGUMENT, cmlp_train(t.net, anothers, &data, 1, NULL, NULL));
    cmlp_destroy_workspace(anothers);
    /* Without targets the weights have no use, and no shape to be checked against. */
    OK(cmlp_fit_scalers(t.net, NULL, &(cmlp_data){data.x, .weights = random_matrix(1, 1, 1)}));
    check_alike(t);
    part(t);
}

/* A program that rounds upwards and keeps subnormals gets the same model, and keeps its mode. */
static void test_floating_point_mode(void) {
    twins t = twins_of(NESTEROV);
    cmlp_data data = random_data(&t.config, ROWS, 0.5);
    OK(cmlp_train(t.twin, NULL, &data, 1, NULL, NULL));
    fesetround(FE_UPWARD);
    OK(cmlp_train(t.net, NULL, &data, 1, NULL, NULL));
    set(data.x.values, 0, NAN);
    EXPECT(CMLP_X_NOT_FINITE, cmlp_train(t.net, NULL, &data, 1, NULL, NULL));
    volatile double one = 1, subnormal = 0x1p-1060;
    CHECK(one + subnormal > 1 && subnormal * one > 0);
    fesetround(FE_TONEAREST);
    check_alike(t);
    part(t);
}

void test_failures(void) {
    for (size_t index = 0; index < SCENARIOS; index++, clear_up()) {
        test_diverging_at_once(index);
        twins t = twins_of(index);
        test_diverging_midway(t);
        test_values_that_are_not_finite(t);
        test_divergence(t, 1, false);
        test_divergence(t, ROWS, false);
        test_divergence(t, 260, false);
        if (takes_sparse(&t.config)) {
            test_divergence(t, 1, true);
            test_divergence(t, ROWS, true);
            test_malformed_sparse(t);
        }
        if (index == LAGGING || index == STANDARDISED || index == DEFAULTS)
            test_interrupted_batch(t);
        part(t);
    }
    test_failing_optimizer();
    test_bad_arguments();
    test_floating_point_mode();
}
