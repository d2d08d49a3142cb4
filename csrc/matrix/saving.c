/* A matrix in a saved model, which has the same bytes for every layout. */
#include "storage.h"

BEGIN_MATRIX

void cmlp_move_slot(stream *s, matrix *m, size_t slot, bounds within) {
    const size_t bytes = m->kernels->reals.bytes, offset = slot * m->slot_size * bytes;
    if (s->mode == COUNTING || s->mode == CHECKING || !m->units) {
        if (m->units) cmlp_move_reals(s, NULL, matrix_size(m), bytes, within);
        return;
    }
    cmlp_move_reals(s, (char *)m->biases + offset, m->units, bytes, within);
    for (size_t i = 0, run = m->by_unit ? 1 : m->units; i < m->inputs; i++)
        for (size_t j = 0; j < m->units; j += run)
            cmlp_move_reals(s, (char *)m->weights + offset + weight_index(m, i, j) * bytes, run,
                            bytes, within);
}

void cmlp_move_parameters(stream *s, matrix *m, bounds within) {
    if (s->mode != SAVING || !m->clock) {
        cmlp_move_slot(s, m, 0, within);
        return;
    }
    const size_t bytes = m->kernels->reals.bytes;
    union {
        float narrow[PIECE];
        double wide[PIECE];
    } piece;
    cmlp_move_reals(s, m->biases, m->units, bytes, within);
    for (size_t i = 0; i < m->inputs; i++)
        for (size_t j = 0; j < m->units; j += PIECE) {
            m->kernels->read_piece(m, i, j, smaller(PIECE, m->units - j), &piece);
            cmlp_move_reals(s, &piece, smaller(PIECE, m->units - j), bytes, within);
        }
}

static void move_backlog(stream *s, matrix *m, uint32_t count) {
    const size_t bytes = m->kernels->reals.bytes;
    const double limit = 16 * LARGEST_STEP(m->kernels->reals.dtype);
    const bool has_arrays = s->mode == SAVING || s->mode == LOADING;
    for (size_t k = 0; k < count; k++)
        cmlp_move_reals(s, has_arrays ? (char *)m->backlog.x + k * m->backlog.stride * bytes : NULL,
                        m->inputs, bytes, (bounds){-limit, limit});
    for (size_t k = 0; k < count; k++)
        cmlp_move_reals(s, has_arrays ? (char *)m->backlog.d + k * m->width * bytes : NULL,
                        m->units, bytes, (bounds){-limit, limit});
}

static uint32_t move_clock(stream *s, const matrix *m, bool may_lag) {
    may_lag &= m->sgd && m->meets_zeros && !m->by_unit;
    if (s->counts_the_most) return (uint32_t)move_word(s, may_lag, 1);
    return (uint32_t)move_word(s, m->clock, may_lag ? CLOCK_LIMIT - 1 : 0);
}

/* Returns false if what was read makes no sense, or there is no memory for it. */
static bool take_clock(stream *s, matrix *m, const cmlp_host *host, uint32_t clock,
                       uint32_t waiting) {
    if (!is_reading(s)) return true;
    s->malformed |= waiting && (waiting != clock || !may_defer(m));
    if (!s->malformed && waiting && cmlp_allocate_backlog(m, host))
        s->malformed = s->lacks_memory = true;
    if (s->mode == LOADING && !s->malformed) {
        if (m->clock) memset(m->stamps, 0, m->lines * sizeof *m->stamps);
        m->clock = clock, m->backlog.count = waiting;
    }
    return !s->malformed;
}

/* Lines that lag are saved as they are too: catching up would change the rounding of the run. */
void cmlp_move_lag(stream *s, matrix *m, const cmlp_host *host, bool may_lag, bounds within) {
    const uint32_t clock = move_clock(s, m, may_lag || s->counts_the_most),
                   count =
                       s->counts_the_most && may_defer(m) ? BACKLOG_STEPS - 1 : m->backlog.count,
                   waiting = (uint32_t)move_word(s, count, BACKLOG_STEPS - 1);
    if (!take_clock(s, m, host, clock, waiting) || !clock) return;
    cmlp_move_stamps(s, m->stamps, m->inputs, waiting ? 0 : clock);
    cmlp_move_slot(s, m, 0, within);
    move_backlog(s, m, waiting);
}

void cmlp_read_old_lag(stream *s, matrix *m, const cmlp_host *host, bool may_lag,
                       uint32_t waiting) {
    if (take_clock(s, m, host, move_clock(s, m, may_lag), waiting))
        cmlp_move_stamps(s, m->stamps, m->inputs, waiting ? 0 : m->clock);
}

void cmlp_read_old_backlog(stream *s, matrix *m) { move_backlog(s, m, m->backlog.count); }

END_MATRIX
