/* Within a call, subnormal numbers are flushed to zero: an idle velocity decays into them within
 * a thousand steps, and many CPUs then slow to a crawl. The caller's mode is always put back. */
#pragma once

#include <stdint.h>

#if defined(__SSE2_MATH__) || defined(_M_X64)
#include <xmmintrin.h>
#define FLUSHING_MODE 0x9FC0 /* flush inputs and results, round to nearest, trap nothing */
static inline uint64_t float_mode(void) { return _mm_getcsr(); }
static inline void set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
#elif defined(__aarch64__) && (defined(__GNUC__) || defined(__clang__))
#define FLUSHING_MODE (1 << 24)
static inline uint64_t float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static inline void set_float_mode(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" ::"r"(mode) : "memory");
}
#elif defined(__arm__) && defined(__ARM_FP) && (defined(__GNUC__) || defined(__clang__))
/* FPSCR's other bits stay as they are: on Armv8.1-M, some of them control loops. */
#define ROUNDING_AND_TRAPS 0x00C09F00u
#define FLUSHING_MODE ((float_mode() & ~ROUNDING_AND_TRAPS) | 1 << 24)
static inline uint64_t float_mode(void) { return __builtin_arm_get_fpscr(); }
static inline void set_float_mode(uint64_t mode) { __builtin_arm_set_fpscr((unsigned)mode); }
#else /* no such mode, as in WebAssembly or with floats in software */
#define FLUSHING_MODE 0
static inline uint64_t float_mode(void) { return 0; }
static inline void set_float_mode(uint64_t mode) { (void)mode; }
#endif

/* Returns the mode to put back. */
static inline uint64_t start_flushing(void) {
    uint64_t callers = float_mode();
    set_float_mode(FLUSHING_MODE);
    return callers;
}
