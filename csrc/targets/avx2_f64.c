#include "targets.h"

#if defined(HAS_X86_TARGETS) && !defined(CMLP_NO_FLOAT64)
#define ENGINE cmlp_avx2_f64
#define ISA "avx2"
#define REAL_BYTES 8
#define VECTOR_BYTES 32
BEGIN_TARGET(AVX2_FEATURES)
#include "../engine/engine.h"
END_TARGET
#endif
