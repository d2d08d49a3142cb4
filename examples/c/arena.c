/* Learns y = x0 * x1 with no heap, files or threads, as on a microcontroller. Returns 0 if it has
 * learned. */
#include "cmlp.h"

typedef struct {
    size_t used;
    unsigned char bytes[24 * 1024]; /* see cmlp_arena_size */
} arena;

/* The library aligns what it is given, and an arena needs no `release`. */
static void *take(size_t size, void *state) {
    arena *from = state;
    if (size > sizeof from->bytes - from->used) return NULL;
    from->used += size;
    return from->bytes + from->used - size;
}

/* Stands in for a sensor: from -1 to 1. */
static float measure(void) {
    static uint32_t state;
    state = state * 1664525u + 1013904223u;
    return (float)(state >> 8) / (1 << 23) - 1;
}

int main(void) {
    static arena memory;
    const cmlp_layer layers[] = {{.units = 16, .activation = "relu"},
                                 {.units = 1, .activation = "linear"}};
    cmlp_config config = cmlp_default_config(2, layers, 2);
    config.host = (cmlp_host){.allocate = take, .state = &memory};
    cmlp_network *net;
    if (cmlp_create(&config, &net) || cmlp_reserve(net, NULL)) return 1; /* all that it will take */

    double loss, recent_loss = 0;
    for (int i = 0; i < 20000; i++) {
        float x[2] = {measure(), measure()}, y = x[0] * x[1];
        if (cmlp_step_f32(net, x, &y, &loss) != CMLP_OK) return 2;
        recent_loss += (loss - recent_loss) / 1000;
    }
    return recent_loss < 0.003 ? 0 : 3; /* always answering 0 scores 0.056 */
}
