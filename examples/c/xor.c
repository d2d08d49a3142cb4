/* Creates, trains, saves, loads and runs a network. */
#include <stdio.h>
#include <stdlib.h>

#include "cmlp.h"

static void check(cmlp_status status) {
    if (status == CMLP_OK) return;
    fprintf(stderr, "%s\n", cmlp_message(status));
    exit(EXIT_FAILURE);
}

int main(void) {
    const float x[4][2] = {{0, 0}, {0, 1}, {1, 0}, {1, 1}}, y[4] = {0, 1, 1, 0};
    const cmlp_layer layers[] = {{.units = 8, .activation = "tanh"},
                                 {.units = 1, .activation = "sigmoid"}};
    cmlp_config config = cmlp_default_config(2, layers, 2);
    cmlp_network *net;
    check(cmlp_create(&config, &net));
    for (int i = 0; i < 20000; i++) check(cmlp_step_f32(net, x[i % 4], &y[i % 4], NULL));
    check(cmlp_save(net, "xor.cmlp"));
    cmlp_destroy(net);

    check(cmlp_load("xor.cmlp", NULL, &net, NULL));
    for (int i = 0; i < 4; i++) {
        float answer;
        check(cmlp_run_f32(net, NULL, x[i], &answer));
        printf("%g xor %g = %f\n", x[i][0], x[i][1], answer);
    }
    cmlp_destroy(net);
}
