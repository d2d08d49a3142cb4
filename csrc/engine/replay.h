/* The recent samples that a network keeps, to learn them again. */
#pragma once

#include "../cmlp.h"

/* One sample as it was given, in doubles: its targets, its weights, then its inputs' values. */
typedef struct {
    double *numbers;  /* [room], and the start of one allocation */
    int32_t *columns; /* [room]; if it is sparse, the first `values` say where each belongs */
    size_t room;
    size_t targets, weights, values;
    size_t inputs, outputs; /* the network's at the time */
    bool is_sparse;
} kept_sample;

typedef struct {
    kept_sample *ring; /* [ring_room]; sample number n is at n % window */
    size_t ring_room;
    uint64_t kept;                               /* so far, the forgotten included */
    double overconfidence, recent_error, unrest; /* see replay.c */
    bool is_running; /* then neither the scalers nor the watch for drift take note */

    kept_sample spare; /* scratch: a sample, widened to the network's present size */
    size_t most_values;
    bool has_dense, has_sparse; /* whether room was ever made for such a sample */
} replay_memory;

#ifdef CMLP_NO_REPLAY
#define HAS_REPLAY false
#else
#define HAS_REPLAY true
#endif

#define DEFAULT_REPLAY_WINDOW 1000
#define LARGEST_REPLAY_WINDOW (UINT64_C(1) << 40)
#define LARGEST_REPLAY (HAS_REPLAY ? 1 << 20 : 0)

static inline uint64_t replay_window(const cmlp_config *config) {
    return config->replay_window ? config->replay_window : DEFAULT_REPLAY_WINDOW;
}
