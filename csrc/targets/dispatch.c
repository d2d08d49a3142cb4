/* Chooses the engine at run time. This file is built with baseline flags only. */
#include <stdlib.h>

#include "targets.h"

#ifdef CMLP_NO_FLOAT64
#define ENGINES(isa) {&cmlp_##isa##_f32, NULL}
#else
#define ENGINES(isa) {&cmlp_##isa##_f32, &cmlp_##isa##_f64}
#endif

typedef struct {
    const char *name;
    bool usable;
    const cmlp_engine *by_dtype[2];
} target;

cmlp_status cmlp_choose_engine(cmlp_type dtype, const cmlp_engine **engine) {
    if (dtype != CMLP_FLOAT32 && dtype != CMLP_FLOAT64) return CMLP_BAD_DTYPE;
#ifdef HAS_X86_TARGETS
#define HAS __builtin_cpu_supports
    __builtin_cpu_init();
    bool avx2 = HAS("avx2") && HAS("fma") && HAS("bmi");
    bool avx512 = avx2 && HAS("avx512f") && HAS("avx512vl") && HAS("avx512dq") && HAS("avx512bw") &&
                  HAS("bmi2");
#endif
    const target targets[] = {
        {"baseline", true, ENGINES(baseline)},
#ifdef HAS_X86_TARGETS
        {"avx2", avx2, ENGINES(avx2)},
        {"avx512", avx512, ENGINES(avx512)},
#else
        {"avx2", false, {NULL}},
        {"avx512", false, {NULL}},
#endif
    };
#if defined(CMLP_NO_FILES) && \
    !defined(HAS_X86_TARGETS) /* nothing to choose, and perhaps no system */
    const char *cap = NULL;
#else
    const char *cap = getenv("CMLP_ISA");
#endif
    bool capped = cap && *cap, reached = false;
    for (size_t i = 0; i < sizeof targets / sizeof *targets && !reached; i++) {
        if (targets[i].usable) *engine = targets[i].by_dtype[dtype];
        reached = capped && same_name(cap, targets[i].name);
    }
    if (capped && !reached) return CMLP_BAD_ISA;
    return *engine ? CMLP_OK : CMLP_BAD_DTYPE;
}

bool cmlp_cpu_has_bfloat16(void) {
#if KNOWS_BFLOAT16
    return __builtin_cpu_supports("avx512bf16");
#else
    return false;
#endif
}

const char *cmlp_isa(void) {
    const cmlp_engine *engine;
    return cmlp_choose_engine(CMLP_FLOAT32, &engine) == CMLP_OK ? engine->isa : NULL;
}

const char *cmlp_builtin_activation(size_t index, const char **formula) {
    const activation_info *info = cmlp_baseline_f32.activations;
    while (index-- && info->name) info++;
    if (formula) *formula = info->formula;
    return info->name;
}

const char *cmlp_builtin_layer(size_t index) {
    size_t kind = 0;
    while (kind < index && cmlp_baseline_f32.layer_name(kind)) kind++;
    return cmlp_baseline_f32.layer_name(kind);
}

const char *cmlp_builtin_loss(size_t index) {
    const loss_info *info = cmlp_baseline_f32.losses;
    while (index-- && info->name) info++;
    return info->name;
}

const char *cmlp_builtin_optimizer(size_t index) {
    optimizer_lister *list = cmlp_baseline_f32.optimizers;
    size_t kind = 0; /* entries that share a name stand together */
    for (; list(kind)->name; kind++)
        if (!same_name(list(kind)->name, list(kind + 1)->name) && !index--) break;
    return list(kind)->name;
}
