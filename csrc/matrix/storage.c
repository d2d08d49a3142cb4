/* A matrix's memory, and how it grows. Room at least doubles when it runs out, so adding inputs or
 * units one at a time costs a constant amount for each new weight. */
#include "storage.h"

#include "../platform/float_mode.h"
#include "../platform/memory.h"

BEGIN_MATRIX

#define MOST_UNITS_BY_UNIT 32
#define WIDEST_VECTOR 16 /* so that a network has the same layout on every CPU */

/* Whichever layout has less padding. Sparse inputs and patches need a line for each input. */
static bool suits_by_unit(const matrix *m, size_t inputs, size_t units) {
    return m->is_dense && !m->is_first && units <= MOST_UNITS_BY_UNIT && units < inputs &&
           units * round_up(inputs, WIDEST_VECTOR) <= inputs * round_up(units, WIDEST_VECTOR);
}

/* Lines a multiple of 1 KB apart would compete for a few cache sets, so they get one line more. */
static size_t stride_for(real_format reals, size_t width) {
    return width * reals.bytes % 1024 ? width : width + 64 / reals.bytes;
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

static void describe_lines(matrix *m) {
    m->lines = m->by_unit ? m->units : m->inputs;
    m->width = round_up(m->by_unit ? m->inputs : m->units, m->kernels->reals.lanes);
}

cmlp_status cmlp_make_room_in_matrix(matrix *m, const cmlp_host *host, size_t inputs, size_t units,
                                     uint64_t *layout) {
    const real_format reals = m->kernels->reals;
    const bool by_unit = suits_by_unit(m, inputs, units),
               turns = !m->biases || by_unit != m->by_unit;
    const size_t lines = by_unit ? units : inputs,
                 width = round_up(by_unit ? inputs : units, reals.lanes);
    if (!turns && lines <= m->capacity && width <= m->stride) return CMLP_OK;
    matrix roomy = *m;
    roomy.by_unit = by_unit;
    roomy.capacity = round_up(room_for(lines, turns ? 0 : m->capacity), LINES_AT_ONCE);
    roomy.stride = stride_for(reals, room_for(width, turns ? 0 : m->stride));
    const size_t bias_room = round_up(unit_room(&roomy), reals.lanes);
    const uint64_t slot_size = bias_room + (uint64_t)roomy.capacity * roomy.stride,
                   value_bytes = slot_size * (1 + m->slots) * reals.bytes;
    char *memory = cmlp_allocate(host, value_bytes + roomy.capacity * sizeof(uint32_t));
    if (!memory) return CMLP_OUT_OF_MEMORY;
    if (turns && m->biases) cmlp_settle(m), roomy.clock = 0;
    roomy.backlog = m->backlog;
    roomy.slot_size = (size_t)slot_size;
    roomy.biases = memory, roomy.weights = memory + bias_room * reals.bytes;
    roomy.stamps = (void *)(memory + value_bytes);
    roomy.norm = INFINITY;
    describe_lines(&roomy);
    if (m->biases) copy_values(&roomy, m, reals.bytes);
    cmlp_release(host, m->biases);
    *m = roomy;
    ++*layout;
    return CMLP_OK;
}

/* A backlog is allocated again when next needed. */
void cmlp_resize_matrix(matrix *m, const cmlp_host *host, size_t inputs, size_t units) {
    if (inputs == m->inputs && units == m->units) return;
    if (m->backlog.count) cmlp_settle(m);
    cmlp_release(host, m->backlog.x);
    m->backlog = (gradient_backlog){0};
    for (size_t i = m->inputs; m->clock && i < inputs; i++) m->stamps[i] = m->clock;
    m->inputs = inputs, m->units = units;
    describe_lines(m);
}

cmlp_status cmlp_allocate_backlog(matrix *m, const cmlp_host *host) {
    if (m->backlog.x) return CMLP_OK;
    const real_format reals = m->kernels->reals;
    const size_t stride = stride_for(reals, round_up(m->inputs, reals.lanes));
    const uint64_t step_bytes = BACKLOG_STEPS * reals.bytes, x_bytes = step_bytes * stride,
                   d_bytes = step_bytes * m->width;
    char *memory = cmlp_allocate(host, x_bytes + d_bytes + stride * sizeof(uint32_t));
    if (!memory) return CMLP_OUT_OF_MEMORY;
    m->backlog = (gradient_backlog){.stride = stride,
                                    .x = memory,
                                    .d = memory + x_bytes,
                                    .nonzero = (void *)(memory + x_bytes + d_bytes)};
    return CMLP_OK;
}

void cmlp_release_matrix(matrix *m, const cmlp_host *host) {
    cmlp_release(host, m->biases);
    cmlp_release(host, m->backlog.x);
}

void cmlp_settle(matrix *m) {
    uint64_t mode = start_flushing();
    m->kernels->settle(m);
    set_float_mode(mode);
}

void cmlp_clear_slots(matrix *m) {
    const size_t slot_bytes = m->slot_size * m->kernels->reals.bytes;
    cmlp_settle(m);
    if (slot_bytes) memset((char *)m->biases + slot_bytes, 0, m->slots * slot_bytes);
}

/* ---- Scaling ---- */

/* Only a scale at the very ends of the number range could overflow a weight. */
static void set_bounded(void *values, cmlp_type dtype, size_t i, double value) {
    set_element(values, dtype, i,
                greater(-LARGEST_STEP(dtype), lesser(value, LARGEST_STEP(dtype))));
}

/* Multiplies a stored weight, and its velocity, and returns what the weight was. Idle steps are
 * linear, so a line that lags can be multiplied as it is. */
static double scale_weight(matrix *m, size_t at, double ratio) {
    const cmlp_type dtype = m->kernels->reals.dtype;
    const double weight = element(m->weights, dtype, at);
    set_bounded(m->weights, dtype, at, weight * ratio);
    if (m->sgd && m->slots)
        set_bounded(m->weights, dtype, m->slot_size + at,
                    element(m->weights, dtype, m->slot_size + at) * ratio);
    return weight;
}

void cmlp_scale_inputs(matrix *m, size_t first, size_t step, double ratio, double offset) {
    const cmlp_type dtype = m->kernels->reals.dtype;
    if (m->backlog.count || offset != 0) cmlp_settle(m);
    for (size_t j = 0; j < m->units; j++) {
        double bias = element(m->biases, dtype, j);
        for (size_t i = first; i < m->inputs; i += step)
            bias += offset * scale_weight(m, weight_index(m, i, j), ratio);
        set_bounded(m->biases, dtype, j, bias);
    }
    m->version++, m->norm = INFINITY;
}

void cmlp_scale_unit(matrix *m, size_t unit, double ratio, double offset) {
    const cmlp_type dtype = m->kernels->reals.dtype;
    if (m->backlog.count) cmlp_settle(m);
    for (size_t i = 0; ratio != 1 && i < m->inputs; i++)
        scale_weight(m, weight_index(m, i, unit), ratio);
    set_bounded(m->biases, dtype, unit, element(m->biases, dtype, unit) * ratio + offset);
    m->version++, m->norm = INFINITY;
}

END_MATRIX
