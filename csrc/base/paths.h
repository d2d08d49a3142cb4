/* A special path gives the same results as the plain one, only sooner, so no result can show that
 * it still runs. In the tests' build it raises a flag, which tests/c/support.c defines. */
#pragma once

#ifdef CMLP_NOTE_PATHS
#define NOTE_PATH(name)                                           \
    do {                                                          \
        extern _Bool cmlp_took_##name;                            \
        __atomic_store_n(&cmlp_took_##name, 1, __ATOMIC_RELAXED); \
    } while (0)
#else
#define NOTE_PATH(name) ((void)0)
#endif
