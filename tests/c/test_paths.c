/* Each special path runs where it pays, in the scenarios that the other tests rely on for it. */
#include "support.h"

#if defined(CMLP_SCALAR) || !(defined(__x86_64__) || defined(__aarch64__))
#define HAS_VECTORS false
#else
#define HAS_VECTORS true
#endif

/* Lowers the flags, and trains. */
static void train(cmlp_config config, size_t rows, size_t batch, double density) {
#define AS_LOWERING(name) cmlp_took_##name = false;
    PATHS(AS_LOWERING)
    cmlp_network *net = create(&config);
    const cmlp_data data = random_data(&config, rows, density);
    OK(cmlp_train(net, NULL, &data, batch, NULL, NULL));
    cmlp_destroy(net);
}

static void test_online_paths(size_t index) {
    cmlp_config config = scenario(index);
    train(config, 80, 1, 0.5);
    CHECK(cmlp_took_backlog == HAS_VECTORS);
    CHECK(cmlp_took_look_ahead == HAS_VECTORS);
    CHECK(cmlp_took_by_unit);
    if (index != LARGE_SCALED) CHECK(cmlp_took_sweep == HAS_VECTORS);
    config.steady = true;
    train(config, 80, 1, 0.5);
    CHECK(!cmlp_took_backlog && !cmlp_took_look_ahead);
}

/* The inputs have no zeros, so the lines that are left out are those of inactive ReLUs. */
static void test_lines_of_inactive_units(size_t index) {
    train(scenario(index), 10, 1, 1);
    CHECK(cmlp_took_listed_lines);
}

static void test_batch_paths(void) {
    const cmlp_layer layers[] = {DENSE(128, "relu"), DENSE(2, "linear")};
    cmlp_config config = test_config(128, layers, COUNT(layers));
    config.threads = 1;
    describe("the paths of batches");
    train(config, 64, 64, 1);
    CHECK(!cmlp_took_skipping && !cmlp_took_skipping_in_gradient);
    CHECK(!cmlp_took_pairs && !cmlp_took_threads);
    train(config, 64, 64, 0.2);
    CHECK(!HAS_VECTORS || (cmlp_took_skipping && cmlp_took_skipping_in_gradient));

    config.threads = 2, config.bfloat16 = dtype == CMLP_FLOAT32;
    train(config, 64, 64, 1);
    bool has_pairs = false;
#ifdef __x86_64__
    has_pairs =
        HAS_VECTORS && !strcmp(cmlp_isa(), "avx512") && __builtin_cpu_supports("avx512bf16");
#endif
    CHECK(cmlp_took_pairs == (has_pairs && config.bfloat16));
    CHECK(cmlp_took_pairs_in_gradient == cmlp_took_pairs);
    CHECK(cmlp_took_threads);
}

static void test_narrow_paths(void) {
    const cmlp_layer layers[] = {DENSE(5, "relu"), DENSE(2, "softmax")};
    const cmlp_config config = test_config(2, layers, COUNT(layers));
    describe("the paths of narrow layers");
    train(config, 8, 1, 1);
    CHECK(cmlp_took_usual_step == HAS_VECTORS);
    train(config, 32, 32, 1);
    CHECK(cmlp_took_across_and_back == HAS_VECTORS);
}

/* Few rows keep to vectors of their own, and many go across the lanes, with the same bits. */
static void test_rows_across(size_t inputs, size_t outputs, const char *activation) {
    const cmlp_layer layers[] = {DENSE(11, "tanh"), DENSE(outputs, activation)};
    cmlp_config config = default_config(inputs, layers, COUNT(layers));
    config.missing = inputs == 2;
    describe("rows across %zu-11-%zu", inputs, outputs);
    cmlp_network *net = create_trained(&config);
    const cmlp_data data = random_data(&config, 128 + 14, 1);
    cmlp_took_across = false;
    const char *together = predictions_of(net, data.x);
    CHECK(cmlp_took_across == HAS_VECTORS);
    const size_t bytes = outputs * (dtype == CMLP_FLOAT32 ? sizeof(float) : sizeof(double));
    for (size_t row = 0; row < data.x.rows; row += 2)
        CHECK(same_reals(predictions_of(net, rows_of(data, row, 2).x), together + row * bytes,
                         2 * outputs));
    cmlp_destroy(net);
}

void test_paths(void) {
    test_narrow_paths();
    test_rows_across(2, 1, "linear");
    test_rows_across(19, 3, "linear");
    test_rows_across(5, 7, "softmax");
    test_rows_across(3, 19, "softmax");
    const size_t large[] = {LARGE_PLAIN, LARGE_SCALED, LARGE_DEFAULTS, LARGE_WITH_MOMENTUM};
    for (size_t i = 0; i < COUNT(large); i++) test_online_paths(large[i]);
    test_lines_of_inactive_units(LAGGING);
    test_lines_of_inactive_units(LARGE_DEFAULTS);
    test_batch_paths();
}
