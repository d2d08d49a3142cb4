/* Dropout. */
#pragma once

#include "vector.h"

/* Zeroes each of n units from `first` with probability p, and scales the rest by 1 / (1 - p). A
 * unit's fate is a hash of its index and the sample's key, so it does not depend on batches,
 * threads or lanes. */
static void drop_units(real *restrict z, real *restrict slope, size_t first, size_t n, double p,
                       uint64_t key) {
    uint32_t threshold = (uint32_t)(p * 0x1p32), low = (uint32_t)key, high = (uint32_t)(key >> 32);
    real kept = (real)(1 / (1 - p));
    for (size_t i = 0; i < n; i += LANES)
        for (uint32_t lane = 0; lane < LANES; lane++) {
            uint32_t hash = ((uint32_t)(first + i) + lane) * 0x9E3779B9u + low;
            hash = (hash ^ hash >> 16 ^ high) * 0x85EBCA6Bu;
            hash = (hash ^ hash >> 13) * 0xC2B2AE35u;
            real factor = hash < threshold ? 0 : kept;
            z[i + lane] *= factor;
            slope[i + lane] *= factor;
        }
}
