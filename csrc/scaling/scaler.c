/* A scaler's memory, and its shifts and factors from outside the engine. */
#include "scaler.h"

#include "../platform/memory.h"

#define REAL_ARRAYS 6 /* from shift to sum_unit */

static void set_factors_to_one(column_scaler *scaler, size_t first) {
    for (size_t i = first; i < scaler->capacity; i++) {
        set_element(scaler->factor, scaler->reals.dtype, i, 1);
        if (scaler->link) set_element(scaler->sum_unit, scaler->reals.dtype, i, 1);
    }
}

/* All of a scaler's arrays, as bytes. */
typedef struct {
    char *start;
    size_t element_bytes;
} scaler_array;

enum { SCALER_ARRAYS = STATS + 1 + REAL_ARRAYS + 1 };

static scaler_array array_of(const column_scaler *scaler, size_t k) {
    const size_t n = scaler->capacity, bytes = scaler->reals.bytes;
    char *reals = (char *)(scaler->statistics + (STATS + 1) * n);
    if (k <= STATS) return (scaler_array){(char *)(scaler->statistics + k * n), sizeof(double)};
    k -= STATS + 1;
    return (scaler_array){reals + k * n * bytes, k < REAL_ARRAYS ? bytes : sizeof(uint32_t)};
}

static void copy_arrays(column_scaler *to, const column_scaler *from) {
    for (size_t k = 0; k < SCALER_ARRAYS; k++) {
        const scaler_array source = array_of(from, k);
        memcpy(array_of(to, k).start, source.start, from->columns * source.element_bytes);
    }
}

cmlp_status cmlp_make_room_in_scaler(column_scaler *scaler, const cmlp_host *host, size_t columns,
                                     uint64_t *layout) {
    if (!scaler->kind || columns <= scaler->capacity) return CMLP_OK;
    column_scaler roomy = *scaler;
    roomy.capacity = room_for(round_up(columns, scaler->reals.lanes), scaler->capacity);
    const size_t column_bytes =
        (STATS + 1) * sizeof(double) + REAL_ARRAYS * scaler->reals.bytes + sizeof(uint32_t);
    roomy.statistics = cmlp_allocate(host, (uint64_t)roomy.capacity * column_bytes);
    if (!roomy.statistics) return CMLP_OUT_OF_MEMORY;
    roomy.exact_shift = roomy.statistics + STATS * roomy.capacity;
    void **reals[] = {&roomy.shift,   &roomy.shift_error, &roomy.factor,
                      &roomy.typical, &roomy.sum_shift,   &roomy.sum_unit};
    for (size_t k = 0; k < REAL_ARRAYS; k++) *reals[k] = array_of(&roomy, STATS + 1 + k).start;
    roomy.shifted = (void *)array_of(&roomy, SCALER_ARRAYS - 1).start;
    roomy.is_active |= !roomy.is_stepwise;
    set_factors_to_one(&roomy, 0);
    if (scaler->statistics) copy_arrays(&roomy, scaler);
    cmlp_release(host, scaler->statistics);
    *scaler = roomy;
    ++*layout;
    return CMLP_OK;
}

void cmlp_copy_scaler(column_scaler *to, const column_scaler *from) {
    copy_arrays(to, from);
    to->state = from->state, to->is_active = from->is_active;
    to->origin = from->origin, to->last_fit = from->last_fit;
    to->rows = from->rows, to->shifted_count = from->shifted_count;
}

/* The new columns may have been padding, whose zeros were observed along with the rest. A frozen
 * scaler runs again, or it would never scale them. */
void cmlp_add_columns(column_scaler *scaler, size_t columns) {
    if (columns == scaler->columns) return;
    for (size_t i = scaler->columns; scaler->kind && i < columns; i++)
        store_statistics(scaler->statistics, scaler->capacity, i, (column_statistics){0});
    if (scaler->state == CMLP_FROZEN) scaler->state = CMLP_RUNNING;
    scaler->columns = scaler->channels = columns;
}

void cmlp_empty_scaler(column_scaler *scaler) {
    if (!scaler->kind) return;
    for (size_t k = 0; k < SCALER_ARRAYS; k++) {
        const scaler_array array = array_of(scaler, k);
        memset(array.start, 0, scaler->capacity * array.element_bytes);
    }
    set_factors_to_one(scaler, 0);
    scaler->state = CMLP_EMPTY;
    scaler->is_active = !scaler->is_stepwise;
    scaler->rows = scaler->last_fit = scaler->shifted_count = 0;
}

affine cmlp_scale_of(const column_scaler *scaler, size_t channel) {
    if (!scaler->is_active) return (affine){0, 1};
    return (affine){scaler->exact_shift[channel],
                    element(scaler->factor, scaler->reals.dtype, channel)};
}

static double inverse_link(target_link link, double y) {
    return link == LOG_LINK ? log(y) : y + log(-expm1(-y));
}

/* One spread of the sums leads from the centre to a spread above it. Targets whose centre the
 * activation cannot reach leave its sums as they are. */
affine cmlp_folded_scale(const column_scaler *scaler, size_t channel) {
    const affine scale = cmlp_scale_of(scaler, channel);
    if (scaler->link <= PLAIN_LINK) return scale;
    const double centre = inverse_link(scaler->link, scale.shift),
                 unit = inverse_link(scaler->link, scale.shift + 1 / scale.factor) - centre;
    return scale.shift > 0 && unit > 0
               ? (affine){centre, 1 / usable_spread(unit, scaler->reals.dtype)}
               : (affine){0, 1};
}

/* Keeps the list of shifted channels in order. */
static void list_shift(column_scaler *scaler, size_t channel, bool is_shifted) {
    uint32_t *list = scaler->shifted;
    size_t at = scaler->shifted_count;
    while (at && list[at - 1] >= channel) at--;
    const size_t later = scaler->shifted_count - at;
    if (is_shifted) {
        memmove(list + at + 1, list + at, later * sizeof *list);
        list[at] = (uint32_t)channel, scaler->shifted_count++;
    } else {
        memmove(list + at, list + at + 1, (later - 1) * sizeof *list);
        scaler->shifted_count--;
    }
}

void cmlp_set_scale(column_scaler *scaler, size_t channel, affine scale) {
    const cmlp_type dtype = scaler->reals.dtype;
    if (fabs(scale.shift) < DBL_MIN) scale.shift = 0; /* as it is while subnormals are flushed */
    if (dtype == CMLP_FLOAT32) scale.factor = (float)scale.factor; /* as it is saved */
    if ((scale.shift != 0) != (scaler->exact_shift[channel] != 0))
        list_shift(scaler, channel, scale.shift != 0);
    const double typical =
        (*statistic(scaler, STAT_stand_in, channel) - scale.shift) * scale.factor;
    for (size_t i = channel; i < scaler->columns; i += scaler->channels) {
        scaler->exact_shift[i] = scale.shift;
        set_element(scaler->shift, dtype, i, scale.shift);
        set_element(scaler->shift_error, dtype, i, scale.shift - element(scaler->shift, dtype, i));
        set_element(scaler->factor, dtype, i, scale.factor);
        set_element(scaler->typical, dtype, i, typical);
    }
    scaler->changes++;
    scaler->is_active |= scale.shift != 0 || scale.factor != 1;
    if (!scaler->link) return;
    const affine of_sums = cmlp_folded_scale(scaler, channel);
    set_element(scaler->sum_shift, dtype, channel, of_sums.shift);
    set_element(scaler->sum_unit, dtype, channel, 1 / of_sums.factor);
}

void cmlp_make_stepwise(column_scaler *scaler) {
    for (size_t i = 0; i < scaler->channels; i++) {
        const affine scale = cmlp_scale_of(scaler, i);
        scaler->exact_shift[i] = 0;
        cmlp_set_scale(scaler, i, scale);
    }
    scaler->rows = (uint64_t)lesser(scaler->statistics[STAT_count], 0x1p62);
    scaler->origin = scaler->rows ? LEARNED : DRAWN;
}

cmlp_scaler cmlp_view_scaler(const column_scaler *scaler) {
    if (!scaler->kind) return (cmlp_scaler){.kind = CMLP_SCALE_NONE};
    const double *statistics = scaler->statistics;
    const size_t n = scaler->capacity;
    return (cmlp_scaler){.kind = scaler->kind,
                         .state = scaler->state,
                         .columns = scaler->channels,
                         .shift = scaler->shift,
                         .factor = scaler->factor,
                         .count = statistics + STAT_count * n,
                         .mean = statistics + STAT_mean * n,
                         .variance = statistics + STAT_variance * n,
                         .minimum = statistics + STAT_minimum * n,
                         .maximum = statistics + STAT_maximum * n,
                         .exact_shift = scaler->exact_shift,
                         .unknown = scaler->typical};
}
