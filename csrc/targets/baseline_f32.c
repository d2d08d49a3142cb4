#include "targets.h"

#define ENGINE cmlp_baseline_f32
#define ISA BASELINE_ISA
#define REAL_BYTES 4
#define VECTOR_BYTES BASELINE_VECTOR_BYTES
#include "../engine/engine.h"
