/* What every folder uses. */
#pragma once

#include <float.h>
#include <math.h>
#include <string.h>

#include "../cmlp.h"

#if defined(__FAST_MATH__) || defined(_M_FP_FAST) || \
    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "-ffast-math and -ffinite-math-only remove cmlp's checks for NaN: add -fno-fast-math for it"
#endif

#ifdef CMLP_NO_BATCHES
#define HAS_BATCHES false
#else
#define HAS_BATCHES true
#endif

#ifdef CMLP_NO_KALMAN
#define HAS_KALMAN false
#else
#define HAS_KALMAN true
#endif

/* Sparse rows, and lines that lag because their input was 0. */
#ifdef CMLP_NO_SPARSE
#define HAS_SPARSE false
#else
#define HAS_SPARSE true
#endif

#ifdef CMLP_NO_EXTENSIONS
#define HAS_EXTENSIONS false
#else
#define HAS_EXTENSIONS true
#endif

#define TRY(call)                               \
    do {                                        \
        cmlp_status failure = (call);           \
        if (failure != CMLP_OK) return failure; \
    } while (0)

#ifdef CMLP_NO_THREADS
#define HAS_THREADS false
#else
#define HAS_THREADS true
#endif

/* Whether an extension has a function, under any of its types. */
#define PROVIDES(extension, function) \
    ((extension)->function || (extension)->f32.function || (extension)->f64.function)

static inline double greater(double a, double b) { return a > b ? a : b; }
static inline double lesser(double a, double b) { return a < b ? a : b; }
static inline size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static inline size_t larger(size_t a, size_t b) { return a > b ? a : b; }
static inline size_t round_up(size_t n, size_t unit) { return (n + unit - 1) / unit * unit; }

/* Not by strcmp, which takes 700 bytes of a microcontroller's flash. */
static inline bool same_name(const char *a, const char *b) {
    if (!a || !b) return false;
    while (*a && *a == *b) a++, b++;
    return *a == *b;
}

/* Room at least doubles when it runs out. */
static inline size_t room_for(size_t needed, size_t present) {
    return needed <= present ? present : larger(needed, 2 * present);
}

/* What a number must lie within. NaN never does. */
typedef struct {
    double low, high;
} bounds;

#define FINITE ((bounds){-DBL_MAX, DBL_MAX})
#define NOT_NEGATIVE ((bounds){0, DBL_MAX})

static inline bool is_within(double x, bounds b) { return x >= b.low && x <= b.high; }

/* A network's precision, and the width of its vectors. */
typedef struct {
    cmlp_type dtype;
    size_t bytes, lanes;
} real_format;

/* If no step's gradient, times the rate and the momentum's 1 / (1 - mu), exceeds this, then no
 * weight, velocity or squared gradient can overflow in 2^64 steps. */
#define LARGEST_STEP(dtype) ((dtype) == CMLP_FLOAT32 ? 1e18 : 1e150)
