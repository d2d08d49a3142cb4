/* Lines that lag behind the optimizer (see idle.h): by how much, and how they catch up.
 * Reading a matrix never moves a line, so reads cannot change a run.
 *
 * This is what makes a sparse step cost in proportion to its non-zeros. Leaving alone the lines of
 * inactive ReLUs also makes online steps of 784-512-512-10 26% faster. */
#pragma once

#include "../base/paths.h"
#include "../kernels/region.h"
#include "lines.h"

INLINE real *weights_of(const matrix *m) { return m->weights; }
INLINE real *biases_of(const matrix *m) { return m->biases; }
INLINE const lag_table *sgd_of(const matrix *m) { return m->sgd; }

INLINE line_set all_lines(const matrix *m) {
    return (line_set){weights_of(m), m->lines, m->width, m->stride,
                      m->slot_size,  NULL,     NULL,     false};
}

/* Fills in `lags` for the listed lines. */
INLINE void find_lags(const matrix *m, line_set *lines, idle_steps *lags) {
    const lag_table *sgd = sgd_of(m);
    const uint32_t *stamps = m->stamps, *indices = lines->indices, clock = m->clock;
    for (size_t k = 0, count = lines->count; k < count; k++)
        lags[k] = lag_of(sgd, clock - stamps[indices[k]]);
    lines->lags = lags;
}

/* Lines that lag alike, on their way to the present. Any backlog is added in. */
typedef struct {
    const matrix *m;
    idle_steps lag;
    size_t line, count;
    row_block new_w, new_v; /* for the first of those; `at` may be NULL, or the line itself */
} line_run;

#define CATCH_UP_VECTORS (LANES > 1 ? 8 : 1)

INLINE void catch_up_strip(const line_run *run, size_t column, size_t offset, const int vectors,
                           const bool has_velocity) {
    const matrix m = *run->m;
    const idle_steps lag = run->lag;
    const size_t oldest = BACKLOG_STEPS - m.backlog.count;
    const real *on_weight = sgd_of(&m)->on_weight + oldest,
               *on_velocity = sgd_of(&m)->on_velocity + oldest;
    const row_block new_w = run->new_w, new_v = run->new_v;
    for (size_t r = 0, line = run->line, count = run->count; r < count; r++, line++) {
        const real *w = weights_of(&m) + line * m.stride + column;
        vec change[CATCH_UP_VECTORS], velocity[CATCH_UP_VECTORS] = {0};
        UNROLL
        for (int k = 0; k < vectors; k++) {
            vec weight = in_register(load(w + k * LANES));
            change[k] = lag.w_by_w * weight;
            if (!has_velocity) continue;
            vec old = in_register(load(w + m.slot_size + k * LANES));
            change[k] = madd(splat(lag.w_by_v), old, change[k]);
            velocity[k] = madd(splat(lag.v_by_w), weight, lag.v_by_v * old);
        }
        for (uint32_t left = m.backlog.count ? m.backlog.nonzero[line] : 0; left;
             left &= left - 1) {
            const size_t j = lowest_bit(left);
            const real *deltas = (const real *)m.backlog.d + j * m.width + column;
            vec x = in_register(splat(((const real *)m.backlog.x)[j * m.backlog.stride + line]));
            vec to_w = x * on_weight[j], to_v = x * on_velocity[j];
            UNROLL
            for (int k = 0; k < vectors; k++) {
                vec d =
                    has_velocity ? in_register(load(deltas + k * LANES)) : load(deltas + k * LANES);
                change[k] = madd(to_w, d, change[k]);
                if (has_velocity) velocity[k] = madd(to_v, d, velocity[k]);
            }
        }
        w = onward(w, 0); /* read anew, or the weights take the registers that the sums need */
        UNROLL
        for (int k = 0; k < vectors; k++) {
            const size_t at = offset + k * LANES;
            if (new_w.at) store(row_of(new_w, r) + at, load(w + k * LANES) + change[k]);
            if (has_velocity && new_v.at) store(row_of(new_v, r) + at, velocity[k]);
        }
    }
}

INLINE void catch_up_columns(const line_run *run, size_t column, size_t width,
                             const bool has_velocity) {
    const int most =
        has_velocity && LANES > 1 ? REGISTERS / 4 : CATCH_UP_VECTORS; /* two sums each */
    size_t done = 0;
    for (; done + most * LANES <= width; done += most * LANES)
        catch_up_strip(run, column + done, done, most, has_velocity);
    UNROLL
    for (int vectors = most / 2; vectors > 0; vectors /= 2)
        if (done + vectors * LANES <= width) {
            catch_up_strip(run, column + done, done, vectors, has_velocity);
            done += vectors * LANES;
        }
}

/* Whether idle steps would leave these lines as they are. Inputs that were never seen are at rest,
 * and among sparse ones they are the most. */
INLINE bool is_at_rest(const line_run *run) {
    const matrix *m = run->m;
    return !m->backlog.count && run->lag.w_by_w == 0 && run->lag.v_by_w == 0 &&
           (!m->slots ||
            all_zero(weights_of(m) + m->slot_size + run->line * m->stride, run->count * m->stride));
}

/* Part of the lines as they stand now, into new_w and new_v. Either may be NULL, or the part
 * itself. */
OUTLINE void read_current(const matrix *m, region part, row_block new_w, row_block new_v) {
    const bool in_place = new_w.at == weights_of(m);
    line_run run = {.m = m};
    for (size_t done = 0; done < part.rows; done += run.count) {
        const uint32_t *stamps = m->stamps + (run.line = part.row + done);
        for (run.count = 1; done + run.count < part.rows && stamps[run.count] == *stamps;)
            run.count++;
        run.lag = lag_of(sgd_of(m), m->clock - *stamps);
        run.new_w = new_w.at ? rows_from(new_w, done) : new_w;
        run.new_v = new_v.at ? rows_from(new_v, done) : new_v;
        if (in_place && is_at_rest(&run)) continue;
        if (m->slots)
            catch_up_columns(&run, part.column, padded(part.columns), true);
        else
            catch_up_columns(&run, part.column, padded(part.columns), false);
    }
}

INLINE region whole_matrix(const matrix *m) { return (region){0, m->lines, 0, m->width}; }

INLINE void reset_clock(matrix *m) {
    memset(m->stamps, 0, m->lines * sizeof *m->stamps);
    m->clock = m->backlog.count = 0;
    m->version++;
}

/* Brings every line up to date. */
static void matrix_settle(matrix *m) {
    if (!m->clock) return;
    row_block w = {weights_of(m), m->stride},
              v = {m->slots ? w.at + m->slot_size : NULL, m->stride};
    read_current(m, whole_matrix(m), w, v);
    reset_clock(m);
}

/* Ends a step that left some lines behind. */
INLINE void tick(matrix *m) {
    extend_lags(m->sgd, ++m->clock);
    if (m->clock + 1 >= CLOCK_LIMIT) matrix_settle(m);
}

/* Before listed lines step, under a rule that moves idle lines too. If all have caught up since the
 * forward pass, its lags are gone. */
INLINE void begin_listed_step(const matrix *m, line_set *lines, idle_steps *lags,
                              const step_rule *by) {
    if (by->form != BARE_SGD && (!lines->lags || !m->clock)) find_lags(m, lines, lags);
}

INLINE void end_listed_step(matrix *m, const line_set *lines, const step_rule *by) {
    NOTE_PATH(listed_lines);
    m->version++;
    if (by->form == BARE_SGD) return;
    if (lines->count == m->lines) {
        reset_clock(m);
        return;
    }
    uint32_t *stamps = m->stamps, next = m->clock + 1;
    for (size_t k = 0, count = lines->count; k < count; k++) stamps[lines->indices[k]] = next;
    tick(m);
}
