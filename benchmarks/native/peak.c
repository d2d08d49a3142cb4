/* The most multiply-adds that one core can do: independent chains, held in registers. */

#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, CHAINS = 24 };
#else
enum { LANES = 4, CHAINS = 12 };
#endif

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

/* Volatile, so that the compiler can neither work out the result nor drop it. */
static volatile vector source, sink;

/* Returns the number of floating-point operations done, two for each multiply-add. */
double multiply_add(int repeats) {
    const vector factor = source + 0.001f;
    vector sums[CHAINS];
    for (int chain = 0; chain < CHAINS; chain++) {
        sums[chain] = source + 1.0f;
    }
    for (int repeat = 0; repeat < repeats; repeat++) {
#pragma GCC unroll 24
        for (int chain = 0; chain < CHAINS; chain++) {
            sums[chain] = sums[chain] * factor + factor;
        }
    }
    for (int chain = 0; chain < CHAINS; chain++) {
        sink = sums[chain];
    }
    return 2.0 * LANES * CHAINS * repeats;
}
