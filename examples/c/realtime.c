/* One thread learns y = x0 * x1. The other predicts, and never waits or allocates.
 *
 * Each holds one of three copies of the network, and swaps it for the spare one: the learner when
 * it has filled its own, the predictor when the spare is fresh. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "cmlp.h"

enum { FRESH = 4 }; /* added to the spare's number */

static cmlp_network *learner, *copies[3];
static atomic_int spare = 2, allocations;
static atomic_bool learning = true;

static void *counted(size_t bytes, void *state) {
    atomic_fetch_add((atomic_int *)state, 1);
    return malloc(bytes);
}
static void release(void *memory, void *state) { (void)state, free(memory); }

static void *learn(void *unused) {
    for (int i = 1, own = 1; i <= 20000; i++) {
        float x[2] = {(float)(i * 37 % 101) / 50 - 1, (float)(i * 61 % 103) / 51 - 1};
        if (cmlp_step_f32(learner, x, &(float){x[0] * x[1]}, NULL) != CMLP_OK) break;
        if (i % 100 == 0 && cmlp_copy_from(copies[own], learner, 1) == CMLP_OK)
            own = atomic_exchange(&spare, own + FRESH) % FRESH;
    }
    learning = false;
    return unused;
}

static cmlp_status predict(const float *x, float *y) {
    static int own = 0;
    if (spare >= FRESH) own = atomic_exchange(&spare, own) % FRESH;
    return cmlp_run_f32(copies[own], NULL, x, y);
}

int main(void) {
    const cmlp_layer layers[] = {{.units = 32, .activation = "relu"},
                                 {.units = 1, .activation = "linear"}};
    cmlp_config config = cmlp_default_config(2, layers, 2);
    config.host = (cmlp_host){.allocate = counted, .release = release, .state = &allocations};
    cmlp_network **networks[] = {&learner, &copies[0], &copies[1], &copies[2]};
    for (int i = 0; i < 4; i++)
        if (cmlp_create(&config, networks[i]) || cmlp_reserve(*networks[i], NULL)) return 1;
    allocations = 0;

    pthread_t thread;
    if (pthread_create(&thread, NULL, learn, NULL)) return 2;
    float x[2] = {0.8f, -0.5f}, y;
    for (bool more = true; more;) {
        more = learning;
        if (predict(x, &y) != CMLP_OK) return 3;
    }
    pthread_join(thread, NULL);
    for (int i = 0; i < 4; i++) cmlp_destroy(*networks[i]);
    return allocations == 0 && y > -0.5f && y < -0.3f ? 0 : 4;
}
