/* Within a call, subnormal numbers are flushed to zero: an idle velocity decays into them within
 * a thousand steps, and many CPUs then slow to a crawl. The caller's mode is always put back. */
#pragma once

#include <stdint.h>

#if defined(__x86_64__) || defined(_M_X64)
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
#else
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
