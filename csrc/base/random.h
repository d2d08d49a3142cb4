/* Counter-based random numbers: each is a function of the seed, a purpose and an index, so the
 * only state to save is how many samples and epochs have gone by. */
#pragma once

#include <stdint.h>

typedef enum { FOR_WEIGHTS = 1, FOR_SHUFFLING, FOR_DROPOUT, FOR_REPLAY } random_purpose;

/* Output number `index` of the SplitMix64 generator seeded with `stream`. */
static inline uint64_t random_at(uint64_t stream, uint64_t index) {
    uint64_t x = stream + (index + 1) * UINT64_C(0x9E3779B97F4A7C15);
    x = (x ^ x >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    x = (x ^ x >> 27) * UINT64_C(0x94D049BB133111EB);
    return x ^ x >> 31;
}

static inline uint64_t random_stream(uint64_t seed, random_purpose purpose, uint64_t index) {
    return random_at(random_at(seed, purpose), index);
}

/* Uniform in [0, 1). */
static inline double random_fraction(uint64_t stream, uint64_t index) {
    return (double)(int64_t)(random_at(stream, index) >> 11) * 0x1p-53;
}
