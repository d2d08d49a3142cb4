#include "targets.h"

#if defined(HAS_X86_TARGETS)
#define ENGINE cmlp_avx512_f32
#define ISA "avx512"
#define REAL_BYTES 4
#define VECTOR_BYTES 64
BEGIN_TARGET(AVX512_FEATURES)
#include "../engine/engine.h"
END_TARGET
#endif
