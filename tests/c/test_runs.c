/* A run depends on its data alone: not on how that is cut into calls, nor on reads and saves. */
#include "support.h"

enum { ROWS = 90, JUMP = 50 };

/* One outlier, and later a column and a target that change their units. */
static cmlp_data eventful_data(const cmlp_config *config, bool sparse) {
    const cmlp_data data = random_data(config, ROWS, 0.4);
    const size_t n = config->inputs, outputs = outputs_of(config);
    const bool linear = !strcmp(config->layers[config->layer_count - 1].activation, "linear");
    if (config->scale) set(data.x.values, 20 * n + 1, 1e4);
    for (size_t row = JUMP; config->scale && row < ROWS; row++) {
        set(data.x.values, row * n + 3, 1e3 * get(data.x.values, row * n + 3) + 1e6);
        if (config->scale_targets && linear)
            set(data.y.values, row * outputs, 100 * get(data.y.values, row * outputs));
    }
    return in_sparse_rows(data, sparse);
}

static void read_everything(const cmlp_network *net, cmlp_data data) {
    void *gradient = reals(cmlp_get_info(net).parameters);
    predictions_of(net, data.x), parameters_of(net);
    OK(cmlp_evaluate(net, NULL, &data, NULL, gradient));
    OK(cmlp_input_gradient(net, NULL, &data.x, 0, reals(data.x.rows * data.x.columns)));
}

/* One network trains in a single call. The other takes a batch a call, and now and then is read,
 * restored from another state, or replaced by a copy. */
static void test_pieces_equal_the_whole(size_t index, size_t batch, bool sparse, bool trained) {
    const cmlp_config config = scenario(index);
    cmlp_network *whole = (trained ? create_trained : create)(&config), *pieced = copy_of(whole);
    const cmlp_data data = eventful_data(&config, sparse);
    const snapshot start = snapshot_of(whole);
    const size_t outputs = outputs_of(&config);
    void *all = reals(ROWS * outputs);
    OK(cmlp_train(whole, NULL, &data, batch, trained ? all : NULL, NULL));
    for (size_t first = 0; first < ROWS; first += batch) {
        describe("scenario %zu, batch %zu, sparse %d, row %zu", index, batch, sparse, first);
        const cmlp_data part = rows_of(data, first, batch);
        if (first % 15 == 0) read_everything(pieced, rows_of(data, 0, 1 + first % 2));
        if (first % 27 == 3) {
            const snapshot saved = snapshot_of(pieced);
            OK(cmlp_restore(pieced, start.bytes, start.size));
            OK(cmlp_restore(pieced, saved.bytes, saved.size));
        } else if (first % 27 == 6) {
            cmlp_network *old = pieced;
            pieced = copy_of(old), cmlp_destroy(old);
        }
        if (trained)
            CHECK(same_reals(predictions_of(pieced, part.x),
                             (char *)all + (ptrdiff_t)first * data.y.row_stride, batch * outputs));
        OK(batch == 1 && !sparse ? cmlp_step(pieced, part.x.values, part.y.values, NULL)
                                 : cmlp_train(pieced, NULL, &part, batch, NULL, NULL));
    }
    CHECK(matches(pieced, snapshot_of(whole)));
    cmlp_destroy(whole), cmlp_destroy(pieced);
    clear_up();
}

/* The targets follow one column in nanometres and one in Unix time. */
static void test_the_defaults_learn_in_wild_units(size_t batch, bool sparse) {
    enum { TRAINING = 3000, HELD_OUT = 100, INPUTS = 7 };
    const cmlp_layer layers[] = {DENSE(16, "relu"), DENSE(1, "linear")};
    const cmlp_config config = default_config(INPUTS, layers, 2);
    describe("wild units, batch %zu, sparse %d", batch, sparse);
    reseed(batch);
    cmlp_data data = random_data(&config, TRAINING + HELD_OUT, 0.6);
    double variance = 0, loss;
    for (size_t row = 0; row < data.x.rows; row++) {
        const double y =
            1e12 * get(data.x.values, row * INPUTS) + get(data.x.values, row * INPUTS + 2) - 1.7e9;
        set(data.y.values, row, 1e8 + y);
        variance += y * y / (double)data.x.rows;
    }
    data = in_sparse_rows(data, sparse);
    const cmlp_data training = rows_of(data, 0, TRAINING), rest = rows_of(data, TRAINING, HELD_OUT);
    cmlp_network *net = create(&config);
    OK(cmlp_train(net, NULL, &training, batch, NULL, NULL));
    OK(cmlp_evaluate(net, NULL, &rest, &loss, NULL));
    CHECK(2 * loss < 0.05 * variance);
    cmlp_destroy(net);
}

/* Errors so small that their squares are flushed to 0, between ordinary ones. */
static void test_vanishing_errors(void) {
    const cmlp_config config = test_config(1, &(cmlp_layer)DENSE(2, "linear"), 1);
    cmlp_network *net = create(&config);
    const cmlp_data data = random_data(&config, 1, 1);
    for (int exponent = 0; exponent < 200; exponent++) {
        describe("errors of 1e-%d", exponent);
        for (size_t turn = 0; turn < 2; turn++) {
            for (size_t j = 0; j < 2; j++) set(data.y.values, j, turn ? pow(10, -exponent) : 1);
            OK(cmlp_backward(net, NULL, &data, NULL));
        }
        CHECK(largest_magnitude(parameters_of(net), 4) < 1e3);
        cmlp_destroy(copy_of(net));
    }
    cmlp_destroy(net);
}

void test_runs(void) {
    for (size_t index = 0; index < SCENARIOS; index++)
        for (size_t form = 0; form < 4; form++) {
            const cmlp_config config = scenario(index);
            const bool sparse = form / 2;
            if (sparse && !takes_sparse(&config)) continue;
            test_pieces_equal_the_whole(index, form % 2 ? 3 : 1, sparse, false);
            if (form % 2 == 0) test_pieces_equal_the_whole(index, 1, sparse, true);
        }
    for (size_t form = 0; form < 4; form++)
        test_the_defaults_learn_in_wild_units(form % 2 ? 10 : 1, form / 2);
    test_vanishing_errors();
}
