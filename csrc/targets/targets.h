/* Which engines this build has. Each file beside this one compiles engine/ for one of them. */
#pragma once

/* With all that the engine shares with the code that is compiled once. */
#include "../base/paths.h"
#include "../base/random.h"
#include "../engine/network.h"
#include "../platform/cpu.h"
#include "../platform/float_mode.h"
#include "../platform/sanitizer.h"
#include "../platform/team.h"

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

/* dispatch.c */
cmlp_status cmlp_choose_engine(cmlp_type dtype, const cmlp_engine **engine);
bool cmlp_cpu_has_bfloat16(void);

/* System headers must be read before a target begins. */
#ifdef HAS_X86_VECTORS
#include <immintrin.h>
#endif
