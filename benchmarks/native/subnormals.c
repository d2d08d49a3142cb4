/* Flushes subnormal numbers to zero in this thread, for peers that cannot ask for it. */

#include <fenv.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

static fenv_t saved;

void start_flushing(void) {
    fegetenv(&saved);
#if defined(__x86_64__)
    enum { FLUSH_TO_ZERO = 1 << 15, DENORMALS_ARE_ZERO = 1 << 6 };
    _mm_setcsr(_mm_getcsr() | FLUSH_TO_ZERO | DENORMALS_ARE_ZERO);
#elif defined(__aarch64__)
    enum { FLUSH_TO_ZERO = 1 << 24 };
    unsigned long control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | FLUSH_TO_ZERO));
#endif
}

void stop_flushing(void) { fesetenv(&saved); }
