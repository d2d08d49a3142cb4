/* Which vector instructions this build can use. */
#pragma once

#if (defined(__GNUC__) || defined(__clang__)) && !defined(CMLP_SCALAR) && \
    (defined(__x86_64__) || defined(__aarch64__))
#define BASELINE_VECTOR_BYTES 16 /* SSE2 or NEON */
#else
#define BASELINE_VECTOR_BYTES 0
#endif

#if BASELINE_VECTOR_BYTES && defined(__x86_64__)
#define HAS_X86_TARGETS
#endif
