#include "targets.h"

#if !defined(CMLP_NO_FLOAT64)
#define ENGINE cmlp_baseline_f64
#define ISA BASELINE_ISA
#define REAL_BYTES 8
#define VECTOR_BYTES BASELINE_VECTOR_BYTES
#include "../engine/engine.h"
#endif
