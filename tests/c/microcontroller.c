/* Trains and saves 8-16-3 with the defaults on a Cortex-M4, for tests/microcontroller.py. It has no
 * C runtime, so that QEMU can run it as a Linux program, and writes its `report` when it ends. */
#include "cmlp.h"

enum { WARM_UP_STEPS = 1024, COUNTED_STEPS = 256, PAINTED_WORDS = 4096, PAINT = 0x5A5A5A5A };

static struct {
    uint32_t status, arena, stack_for_steps, stack_for_saving, counted_steps, correct;
} report = {.counted_steps = COUNTED_STEPS};

static unsigned char arena[32 * 1024], saved[8 * 1024];

static void *take(size_t size, void *state) {
    (void)state;
    return (report.arena += size) > sizeof arena ? NULL : arena + report.arena - size;
}

/* Inputs in a sensor's units, and the class of the largest of the first three. */
__attribute__((noipa)) static size_t draw_sample(float x[8], float y[3]) {
    static uint32_t state;
    for (int i = 0; i < 8; i++) x[i] = (float)((state = state * 1664525u + 1013904223u) >> 20);
    const size_t largest = x[0] > x[1] && x[0] > x[2] ? 0 : x[1] > x[2] ? 1 : 2;
    for (size_t j = 0; j < 3; j++) y[j] = j == largest;
    return largest;
}

/* The trace is counted from the first call of this to the second. */
__attribute__((noipa)) static void mark(void) {}

/* Returns how many bytes below the caller's frame were written since the last call. */
__attribute__((noipa)) static uint32_t repaint_stack(void) {
    volatile uint32_t *top, *word;
    __asm__ volatile("mov %0, sp" : "=r"(top) : : "memory");
    uint32_t used = 0;
    for (word = top - 1; word >= top - PAINTED_WORDS; *word-- = PAINT)
        if (*word != PAINT) used = (uint32_t)(top - word) * sizeof *word;
    return used;
}

static cmlp_status work(void) {
    static const cmlp_layer layers[] = {{.units = 16, .activation = "relu"},
                                        {.units = 3, .activation = "softmax"}};
    cmlp_config config = cmlp_default_config(8, layers, 2);
    config.host.allocate = take;
    cmlp_network *net;
    cmlp_status status = cmlp_create(&config, &net);
    float x[8], y[3];
    repaint_stack();
    for (int i = 0; !status && i < WARM_UP_STEPS + COUNTED_STEPS; i++) {
        if (i == WARM_UP_STEPS) mark();
        draw_sample(x, y);
        status = cmlp_step_f32(net, x, y, NULL);
    }
    mark();
    report.stack_for_steps = repaint_stack();
    if (!status) status = cmlp_save_bytes(net, saved, sizeof saved, NULL);
    report.stack_for_saving = repaint_stack();
    for (int i = 0; !status && i < 100; i++) {
        const size_t wanted = draw_sample(x, y);
        status = cmlp_run_f32(net, NULL, x, y);
        report.correct += y[wanted] > 0.5f;
    }
    return status;
}

static void call_linux(uint32_t number, uint32_t first, const void *second, uint32_t third) {
    __asm__ volatile("mov r0, %1; mov r1, %2; mov r2, %3; mov r7, %0; svc 0"
                     :
                     : "r"(number), "r"(first), "r"(second), "r"(third)
                     : "r0", "r1", "r2", "r7", "memory");
}

__attribute__((used)) void _start(void) {
    enum { EXIT = 1, WRITE = 4 };
    report.status = work();
    call_linux(WRITE, 1, &report, sizeof report);
    call_linux(EXIT, 0, NULL, 0);
}
