/* Takes as many online steps as its argument says, and fails if memory grows, steps slow down or
 * the network stops learning. One input falls silent early on: its velocities would turn
 * subnormal, and its row lags ever further. Another is constant and a third is collinear, along
 * which Kalman's covariances must stay positive. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "support.h"

enum { INPUTS = 8, ROWS = 10000, PERIODS = 10 };
#define SLOWDOWN_ALLOWED 1.25

typedef struct {
    double seconds_per_step; /* in the fastest pass, which other programs disturb least */
    double loss;
} period;

static cmlp_data stream_of(const cmlp_config *config, bool silent) {
    reseed(1);
    cmlp_data data = random_data(config, ROWS, 0.5);
    for (size_t row = 0, at = 0; row < ROWS; row++, at += INPUTS) {
        if (silent) set(data.x.values, at, 0);
        set(data.x.values, at + 3, get(data.x.values, at + 1) - get(data.x.values, at + 2));
        set(data.x.values, at + 4, 0.7);
        set(data.y.values, row, 3 * get(data.x.values, at + 1) * get(data.x.values, at + 2));
    }
    return data;
}

/* With the hidden layer frozen, this is the last layer's x^T P x alone, in which a negative value
 * shows as 0. Its units are nearly collinear too. */
static void check_doubt(cmlp_network *net, cmlp_matrix x) {
    static double deviations[ROWS];
    OK(cmlp_set_frozen_layers(net, 1));
    OK(cmlp_predict_std(net, NULL, &x, deviations));
    OK(cmlp_set_frozen_layers(net, 0));
    for (size_t row = 0; row < ROWS; row++) CHECK(deviations[row] > 0 && deviations[row] < 1);
}

static period run_period(cmlp_network *net, cmlp_data data, size_t passes) {
    period result = {INFINITY, 0};
    for (size_t pass = 0; pass < passes; pass++) {
        clock_t start = clock();
        double loss;
        OK(cmlp_train(net, NULL, &data, 1, NULL, &loss));
        double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
        result.seconds_per_step = fmin(result.seconds_per_step, seconds / ROWS);
        result.loss += loss / (double)passes;
    }
    return result;
}

static void endure(const char *optimizer, double memory, size_t passes) {
    describe("endurance of %s", optimizer);
    const cmlp_layer layers[] = {DENSE(48, "relu"), DENSE(1, "linear")};
    ledger books = {0};
    cmlp_config config = test_config(INPUTS, layers, COUNT(layers));
    config.host = test_host(&books);
    config.scale = CMLP_SCALE_MAXABS, config.scale_window = 100000;
    config.optimizer = optimizer, config.memory = memory,
    config.weight_decay = is_kalman(&config) ? 0 : 1e-6;
    cmlp_network *net = create(&config);
    const period start = run_period(net, stream_of(&config, false), 1);
    const size_t allocations = books.calls;
    const cmlp_data data = stream_of(&config, true);

    period first = {0};
    printf("%s, with a memory of %g\n", optimizer, memory);
    puts("      steps  ns a step      loss  bytes allocated");
    for (int i = 0; i < PERIODS; i++) {
        period now = run_period(net, data, passes);
        if (i == 0) first = now;
        printf("%11llu  %9.1f  %8.2e  %15zu\n", (unsigned long long)cmlp_get_info(net).samples,
               1e9 * now.seconds_per_step, now.loss, (size_t)books.bytes);
        CHECK(books.calls == allocations);
        CHECK(now.seconds_per_step < SLOWDOWN_ALLOWED * first.seconds_per_step);
        CHECK(now.loss < start.loss / 2);
        if (is_kalman(&config)) check_doubt(net, data.x);
    }
    CHECK(cmlp_get_info(net).samples == (1 + PERIODS * passes) * ROWS);
    snapshot saved = snapshot_of(net);
    OK(cmlp_restore(net, saved.bytes, saved.size));
    cmlp_destroy(net);
    clear_up();
}

int main(int count, char **arguments) {
    CHECK(count == 2);
    const size_t passes = strtoull(arguments[1], NULL, 10) / PERIODS / ROWS;
    endure("sgd", CMLP_AUTO, passes);
    endure("kalman", CMLP_AUTO, passes);
    endure("kalman", INFINITY, passes);
    return EXIT_SUCCESS;
}
