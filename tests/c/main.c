/* Runs the suites that are named, or else all, for each instruction set and dtype. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>

#include "support.h"

static const struct {
    const char *name;
    void (*run)(void);
} suites[] = {{"maths", test_maths},         {"memory", test_memory},   {"saving", test_saving},
              {"failures", test_failures},   {"threads", test_threads}, {"team", test_team},
              {"runs", test_runs},           {"calls", test_calls},     {"paths", test_paths},
              {"guards", test_guards},       {"replay", test_replay},   {"digits", test_digits},
              {"reserving", test_reserving}, {"kalman", test_kalman}};

static bool is_chosen(const char *name, char **arguments) {
    for (char **argument = arguments; *argument; argument++)
        if (strcmp(*argument, name) == 0) return true;
    return !*arguments;
}

int main(int count, char **arguments) {
    const char *isas[] = {"baseline", "avx2", "avx512"};
    size_t runs = 0;
    for (size_t i = 0; count && i < COUNT(isas); i++) {
        setenv("CMLP_ISA", isas[i], true);
        if (strcmp(cmlp_isa(), isas[i]) != 0) continue;
        for (dtype = CMLP_FLOAT32; dtype <= CMLP_FLOAT64; dtype++)
            for (size_t s = 0; s < COUNT(suites); s++) {
                if (!is_chosen(suites[s].name, arguments + 1)) continue;
                suites[s].run();
                clear_up();
                runs++;
            }
        printf("%s: %s passed\n", arguments[0], isas[i]);
    }
    return runs ? EXIT_SUCCESS : EXIT_FAILURE;
}
