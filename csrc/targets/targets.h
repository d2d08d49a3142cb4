/* Which engines this build has. Each file beside this one compiles engine/ for one of them. */
#pragma once

#include "../network.h"

#if (defined(__GNUC__) || defined(__clang__)) && !defined(CMLP_SCALAR) && \
    (defined(__x86_64__) || defined(__aarch64__))
#define BASELINE_VECTOR_BYTES 16 /* SSE2 or NEON */
#else
#define BASELINE_VECTOR_BYTES 0
#endif

#if BASELINE_VECTOR_BYTES && defined(__x86_64__)
#define HAS_X86_TARGETS
#endif

/* Code between these two may use the named CPU features, whatever the compiler's flags. */
#define PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define BEGIN_TARGET(features) \
    PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
#else
#define BEGIN_TARGET(features) PRAGMA(GCC push_options) PRAGMA(GCC target(features))
#define END_TARGET PRAGMA(GCC pop_options)
#endif

#define AVX2_FEATURES "avx2,fma,bmi,popcnt"
#define AVX512_FEATURES "avx512f,avx512vl,avx512dq,avx512bw,avx2,fma,bmi,bmi2,popcnt"

extern const cmlp_engine cmlp_baseline_f32, cmlp_avx2_f32, cmlp_avx512_f32;
extern const cmlp_engine cmlp_baseline_f64, cmlp_avx2_f64, cmlp_avx512_f64;

/* System headers must be read before a target begins. */
#include <float.h>
#include <math.h>
#include <string.h>
#ifdef HAS_X86_TARGETS
#include <immintrin.h>
#endif
