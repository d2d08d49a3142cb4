/* Which vector instructions this build can use. The baseline is the engine that needs no test of
 * the CPU. Under CMLP_ONE_ISA it is the best that the compiler's flags allow, and the only one. */
#pragma once

#if !(defined(__GNUC__) || defined(__clang__)) || defined(CMLP_SCALAR) || \
    !(defined(__x86_64__) || defined(__aarch64__))
#define BASELINE_VECTOR_BYTES 0
#elif !defined(CMLP_ONE_ISA) || !defined(__AVX2__) || !defined(__FMA__)
#define BASELINE_VECTOR_BYTES 16 /* SSE2 or NEON */
#elif defined(__AVX512VL__) && defined(__AVX512DQ__) && defined(__AVX512BW__)
#define BASELINE_VECTOR_BYTES 64
#else
#define BASELINE_VECTOR_BYTES 32
#endif

#define BASELINE_ISA \
    (BASELINE_VECTOR_BYTES == 64 ? "avx512" : BASELINE_VECTOR_BYTES == 32 ? "avx2" : "baseline")

#if BASELINE_VECTOR_BYTES && defined(__x86_64__)
#define HAS_X86_VECTORS
#ifndef CMLP_ONE_ISA
#define HAS_X86_TARGETS
#endif
#endif

/* GCC 9 does not know these instructions. */
#if defined(HAS_X86_VECTORS) && (defined(__clang__) || __GNUC__ >= 10)
#define KNOWS_BFLOAT16 1
#else
#define KNOWS_BFLOAT16 0
#endif
