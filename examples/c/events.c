/* Learns from events that each name 2 of 100,000 inputs: a user and an item. Only items with an
 * even number are liked. Returns 0 if it has learned that. */
#include "cmlp.h"

enum { USERS = 99900, ITEMS = 100 };

int main(void) {
    const cmlp_layer layers[] = {{.units = 8, .activation = "relu"},
                                 {.units = 1, .activation = "sigmoid"}};
    const cmlp_config config = cmlp_default_config(USERS + ITEMS, layers, 2);
    cmlp_network *net;
    cmlp_status status = cmlp_create(&config, &net);

    const float values[] = {1, 1};
    for (int32_t i = 0; i < 5000 && status == CMLP_OK; i++) {
        const int32_t item = i * 7 % ITEMS, indices[] = {i * 7919 % USERS, USERS + item};
        const float liked = item % 2 == 0;
        status = cmlp_step_sparse(net, indices, values, 2, &liked, NULL);
    }

    const int32_t even[] = {12345, USERS + 42}, odd[] = {12345, USERS + 43};
    float high = 0, low = 1;
    if (status == CMLP_OK) status = cmlp_run_sparse(net, NULL, even, values, 2, &high);
    if (status == CMLP_OK) status = cmlp_run_sparse(net, NULL, odd, values, 2, &low);
    cmlp_destroy(net);
    return status == CMLP_OK && high > 0.8f && low < 0.2f ? 0 : 1;
}
