/* A matrix's memory, and how it grows. Room at least doubles when it runs out, so adding inputs or
 * units one at a time costs a constant amount for each new weight. */
#include <string.h>

#include "network.h"

/* Lines a multiple of 1 KB apart would compete for a few cache sets, so they get one line more. */
static size_t stride_for(const cmlp_network *net, size_t width) {
    size_t bytes = net->engine->real_bytes;
    return width * bytes % 1024 ? width : width + 64 / bytes;
}

static void copy_values(matrix *to, const matrix *from, size_t bytes) {
    for (size_t slot = 0; slot <= from->slots; slot++) {
        const size_t new_at = slot * to->slot_size * bytes, old_at = slot * from->slot_size * bytes;
        char *new_w = (char *)to->weights + new_at, *old_w = (char *)from->weights + old_at;
        memcpy((char *)to->biases + new_at, (char *)from->biases + old_at, from->units * bytes);
        const size_t run = to->by_unit != from->by_unit ? 1 : from->width;
        for (size_t line = 0; line < from->lines; line++)
            for (size_t i = 0; i < (from->by_unit ? from->inputs : from->units); i += run) {
                size_t place =
                    to->by_unit == from->by_unit ? line * to->stride + i : i * to->stride + line;
                memcpy(new_w + place * bytes, old_w + (line * from->stride + i) * bytes,
                       run * bytes);
            }
    }
    if (from->clock) memcpy(to->stamps, from->stamps, from->lines * sizeof *to->stamps);
}

static void describe_lines(const cmlp_network *net, matrix *m) {
    m->lines = m->by_unit ? m->units : m->inputs;
    m->width = whole_vectors(net, m->by_unit ? m->inputs : m->units);
}

cmlp_status cmlp_make_room_in_matrix(cmlp_network *net, matrix *m, size_t inputs, size_t units,
                                     bool by_unit) {
    const size_t lines = by_unit ? units : inputs, bytes = net->engine->real_bytes,
                 width = whole_vectors(net, by_unit ? inputs : units);
    const bool turns = !m->biases || by_unit != m->by_unit;
    if (!turns && lines <= m->capacity && width <= m->stride) return CMLP_OK;
    matrix roomy = *m;
    roomy.by_unit = by_unit;
    roomy.capacity = room_for(lines, turns ? 0 : m->capacity);
    roomy.capacity += -roomy.capacity % LINES_AT_ONCE;
    roomy.stride = stride_for(net, room_for(width, turns ? 0 : m->stride));
    const size_t bias_room = by_unit ? whole_vectors(net, roomy.capacity) : roomy.stride;
    const uint64_t slot_size = bias_room + (uint64_t)roomy.capacity * roomy.stride,
                   value_bytes = slot_size * (1 + m->slots) * bytes;
    char *memory =
        cmlp_allocate(&net->config.host, value_bytes + roomy.capacity * sizeof(uint32_t));
    if (!memory) return CMLP_OUT_OF_MEMORY;
    if (turns && m->biases) cmlp_settle(net, m), roomy.clock = 0;
    roomy.backlog = m->backlog;
    roomy.slot_size = (size_t)slot_size;
    roomy.biases = memory, roomy.weights = memory + bias_room * bytes;
    roomy.stamps = (void *)(memory + value_bytes);
    describe_lines(net, &roomy);
    if (m->biases) copy_values(&roomy, m, bytes);
    cmlp_release(&net->config.host, m->biases);
    *m = roomy;
    net->layout++;
    return CMLP_OK;
}

/* Within its room. New weights are 0. A backlog is allocated again when next needed. */
void cmlp_resize_matrix(cmlp_network *net, matrix *m, size_t inputs, size_t units) {
    if (inputs == m->inputs && units == m->units) return;
    if (m->backlog.count) cmlp_settle(net, m);
    cmlp_release(&net->config.host, m->backlog.x);
    m->backlog = (gradient_backlog){0};
    for (size_t i = m->inputs; m->clock && i < inputs; i++) m->stamps[i] = m->clock;
    m->inputs = inputs, m->units = units;
    describe_lines(net, m);
}

cmlp_status cmlp_allocate_backlog(cmlp_network *net, matrix *m) {
    if (m->backlog.x) return CMLP_OK;
    const size_t stride = stride_for(net, whole_vectors(net, m->inputs));
    const uint64_t step_bytes = BACKLOG_STEPS * net->engine->real_bytes,
                   x_bytes = step_bytes * stride, d_bytes = step_bytes * m->width;
    char *memory = cmlp_allocate(&net->config.host, x_bytes + d_bytes + stride * sizeof(uint32_t));
    if (!memory) return CMLP_OUT_OF_MEMORY;
    m->backlog = (gradient_backlog){.stride = stride,
                                    .x = memory,
                                    .d = memory + x_bytes,
                                    .nonzero = (void *)(memory + x_bytes + d_bytes)};
    return CMLP_OK;
}

void cmlp_release_matrix(const cmlp_host *host, matrix *m) {
    cmlp_release(host, m->biases);
    cmlp_release(host, m->backlog.x);
}
